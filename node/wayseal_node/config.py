"""A node's TOML configuration."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from wayseal_protocol.charter import Address, Document
from wayseal_protocol.settings import read_settings
from wayseal_protocol.wire import Name

FILE_NAME = "node.toml"


class BucketConfig(Document, frozen=True):
    endpoint: Annotated[str, Meta(pattern=r"\Ahttps?://[^\s/]+")]
    bucket: Annotated[str, Meta(min_length=1)]
    access_key_id: Annotated[str, Meta(min_length=1)]
    secret_access_key: Annotated[str, Meta(min_length=1)]
    region: str = "us-east-1"


class Config(Document, frozen=True, omit_defaults=True):
    name: Name
    listen: Address
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    reserve_mib: Annotated[int, Meta(ge=0)] = 256
    """Writes are refused while the disk has less room than this."""
    scrub_hours: Annotated[float, Meta(gt=0, le=1e6)] = 24.0
    segment_mib: Annotated[int, Meta(ge=1, le=1024)] = 64
    """The size at which a file of the journal is finished."""
    s3: BucketConfig | None = None
    addresses: dict[Name, Address] = msgspec.field(default_factory=dict)
    """Where to reach other nodes, if not at the address that the charter gives."""


def read_config(path: Path) -> Config:
    return read_settings(path.read_bytes(), Config, path, "bad-config")
