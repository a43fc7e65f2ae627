"""A node's TOML configuration."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from wayseal_protocol.charter import Address, Document
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import Name

FILE_NAME = "node.toml"


class Config(Document, frozen=True, omit_defaults=True):
    name: Name
    listen: Address
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    reserve_mib: Annotated[int, Meta(ge=0)] = 256
    """Writes are refused while the disk has less room than this."""
    addresses: dict[Name, Address] = msgspec.field(default_factory=dict)
    """Where to reach other nodes, if not at the address that the charter gives."""


def read_config(path: Path) -> Config:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Config)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, UnicodeDecodeError) as error:
        raise Refused("bad-config", f"{path}: {error}") from None
