"""The faults that the lab can inject, and the file in which a cluster's present ones are kept."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta

from wayseal_protocol.errors import Refused

MAX_SECONDS = 3600
CLIENTS = "clients"
"""As one end of a link: everything that is not a node."""

Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]


class Fault(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="kind"
):
    nodes: tuple[str, ...] = ()
    """Names, or `leader`, `key-leader` or `follower`, which are looked up when the fault begins."""
    at: Seconds = 0
    seconds: Seconds | None = None
    """When a scenario begins it, and for how long. With no length it lasts until the run heals."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def __str__(self) -> str:
        settings = [
            f"{name}={','.join(value) if isinstance(value, tuple) else value}"
            for name, value in msgspec.structs.asdict(self).items()
            if name not in ("nodes", "at", "seconds", "seed") and value not in ((), "both") and value is not False
        ]
        return " ".join([self.kind, *self.nodes, *settings])


class Kill(Fault, frozen=True, tag="kill"):
    """SIGKILL. Healing starts the node again."""


class Pause(Fault, frozen=True, tag="pause"):
    """SIGSTOP."""


class LinkFault(Fault, frozen=True):
    others: tuple[str, ...] = ()
    """The far ends, which may include `clients`. By default, all other nodes."""
    direction: Literal["both", "out", "in"] = "both"
    """As seen from `nodes`."""

    def _separates(self, near: str, far: str) -> bool:
        return near in self.nodes and (far in self.others if self.others else far not in (*self.nodes, CLIENTS))

    def covers(self, source: str, target: str) -> bool:
        return (self.direction != "in" and self._separates(source, target)) or (
            self.direction != "out" and self._separates(target, source)
        )


class Partition(LinkFault, frozen=True, tag="partition"):
    """Nothing passes and nothing is refused. As with TCP, what was sent arrives once the link heals."""


class Delay(LinkFault, frozen=True, tag="delay"):
    ms: Annotated[int, Meta(ge=1, le=60_000)] = 200


class Throttle(LinkFault, frozen=True, tag="throttle"):
    kib_per_s: Annotated[int, Meta(ge=1, le=1 << 30)] = 64


class Cut(LinkFault, frozen=True, tag="cut"):
    """The link's connections are reset, again and again."""

    every_ms: Annotated[int, Meta(ge=50, le=MAX_SECONDS * 1000)] = 500


class Skew(Fault, frozen=True, tag="skew"):
    offset_s: Annotated[float, Meta(ge=-86_400, le=86_400)] = 120


class FullDisk(Fault, frozen=True, tag="full-disk"):
    """The node sees no free space."""

    writes_fail: bool = False
    """The kernel also fails its writes, those of LevelDB and of its log included."""


class Damage(Fault, frozen=True, tag="damage"):
    """Kill the node, spoil one of its files, and start it again."""

    part: Literal["journal", "ledger", "payloads"] = "journal"
    how: Literal["flip", "truncate", "delete"] = "flip"
    chain: Literal["key", "notary"] = "notary"
    seed: int = 0
    """Chooses the file and the place in it."""


class Join(Fault, frozen=True, tag="join"):
    """Vote in a new node, which is given the next name."""


class Leave(Fault, frozen=True, tag="leave"):
    """Vote the node out."""


class Rotate(Fault, frozen=True, tag="rotate"):
    """Give the node new keys."""


AnyFault = Kill | Pause | Partition | Delay | Throttle | Cut | Skew | FullDisk | Damage | Join | Leave | Rotate


def explain(error: Exception) -> str:
    kinds = ", ".join(str(each.__struct_config__.tag) for each in get_args(AnyFault))
    return f"{error}; the kinds are {kinds}" if str(error).endswith("kind`") else str(error)


def read_fault(settings: object) -> AnyFault:
    """From a table such as a scenario's, or from a fault made in Python, whose constructor checks nothing."""
    try:
        fault: AnyFault = msgspec.convert(msgspec.to_builtins(settings), AnyFault)
    except (msgspec.ValidationError, TypeError) as error:
        raise Refused("bad-fault", f"that is not a fault: {explain(error)}") from None
    if isinstance(fault, Join) == bool(fault.nodes):
        need = "takes no node: the new one gets the next name" if fault.nodes else "needs a node, such as `leader`"
        raise Refused("bad-fault", f"{fault.kind} {need}")
    return fault


class Present(msgspec.Struct, frozen=True):
    """What is wrong with a cluster now. Nodes under the launcher watch the file."""

    format: Literal[1] = 1
    serial: int = 0
    faults: tuple[AnyFault, ...] = ()

    @classmethod
    def read(cls, cluster: Path) -> "Present":
        try:
            return msgspec.json.decode((cluster / "chaos" / "faults.json").read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()

    def replace(self, cluster: Path, faults: Iterable[AnyFault]) -> "Present":
        following = Present(1, self.serial + 1, tuple(faults))
        _write(cluster / "chaos" / "faults.json", following)
        return following

    def strikes(self, kind: type[Fault], node: str) -> bool:
        return any(isinstance(fault, kind) and node in fault.nodes for fault in self.faults)


class Launched(msgspec.Struct, frozen=True):
    """What a node under the launcher says of itself."""

    pid: int
    port: int
    """Where it listens, behind its proxy."""
    serial: int
    """Of the faults that it has put into effect."""

    @classmethod
    def read(cls, cluster: Path, node: str) -> "Launched | None":
        try:
            return msgspec.json.decode((cluster / "chaos" / f"{node}.json").read_bytes(), type=cls)
        except FileNotFoundError:
            return None

    def write(self, cluster: Path, node: str) -> None:
        _write(cluster / "chaos" / f"{node}.json", self)


def _write(path: Path, value: object) -> None:
    """Whole, but not synced: faults do not outlast the machine."""
    path.parent.mkdir(exist_ok=True)
    scratch = path.with_suffix(".new")
    scratch.write_bytes(msgspec.json.encode(value))
    scratch.replace(path)
