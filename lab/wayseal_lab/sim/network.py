"""Links that lose, delay, repeat and reorder messages, and that can be cut in one direction."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product

import msgspec

from wayseal_consensus.messages import Append
from wayseal_lab.sim.world import World
from wayseal_node.replica.messages import Forward, Message, PeerMessage
from wayseal_protocol.wire import encode

_decode = msgspec.msgpack.Decoder(PeerMessage).decode


@dataclass(frozen=True, slots=True)
class Weather:
    loss: float = 0
    repeats: float = 0
    stragglers: float = 0
    """The share of messages that take up to `straggle_ms` longer."""
    straggle_ms: float = 600
    latency_ms: float = 4
    bytes_per_ms: float = 1e9
    """Of each link's lane for blocks. As between real nodes, other messages do not queue behind those."""


def describe(message: Message) -> str:
    def short(value: object) -> str:
        if isinstance(value, list):
            return f"[{len(value)}]"
        return f"<{len(value)} bytes>" if isinstance(value, bytes) else repr(value)

    fields = " ".join(f"{name}={short(value)}" for name, value in msgspec.structs.asdict(message).items())
    return f"{type(message).__name__} {fields}"


class Network:
    def __init__(self, world: World, deliver: Callable[[str, str, Message], None]) -> None:
        self._world = world
        self._deliver = deliver
        self.weather = Weather()
        self.drops: Callable[[str, str, Message], bool] | None = None
        """Picks messages to lose, by sender, recipient and content."""
        self.is_traced = False
        self._cut: set[tuple[str, str]] = set()
        self.clogged: set[tuple[str, str]] = set()
        """Links whose lane for blocks is down, while their other lane works."""
        self._bulk_free_ms: dict[tuple[str, str], float] = {}

    def cut(self, senders: Iterable[str], recipients: Iterable[str]) -> None:
        self._cut.update(product(senders, recipients))

    def mend(self, senders: Iterable[str], recipients: Iterable[str]) -> None:
        links = set(product(senders, recipients))
        self._cut -= links
        self.clogged -= links

    def connects(self, one: str, other: str) -> bool:
        return (one, other) not in self._cut and (other, one) not in self._cut

    def heal(self) -> None:
        self.weather, self.drops = Weather(), None
        self._cut.clear()
        self.clogged.clear()
        self._bulk_free_ms.clear()

    def send(self, sender: str, recipient: str, message: Message) -> None:
        world, weather, link = self._world, self.weather, (sender, recipient)
        luck, is_bulk = world.random.random(), isinstance(message, Append | Forward)
        lost = luck < weather.loss or link in self._cut or (is_bulk and link in self.clogged)
        lost = lost or (self.drops is not None and self.drops(sender, recipient, message))
        if self.is_traced:
            world.say(sender, f"{'-x' if lost else '->'} {recipient} {describe(message)}")
        if lost:
            world.reached["messages lost"] += 1
            return
        data, delay_ms = encode(message), weather.latency_ms * (0.25 + world.random.random())
        if is_bulk:
            free_ms = max(world.now_ms, self._bulk_free_ms.get(link, 0)) + len(data) / weather.bytes_per_ms
            self._bulk_free_ms[link] = free_ms
            delay_ms += free_ms - world.now_ms
        if luck < weather.loss + weather.repeats + weather.stragglers:
            repeated = luck < weather.loss + weather.repeats
            world.reach("messages repeated" if repeated else "messages delayed")
            if repeated:
                world.after(delay_ms, self._arrive, link, data)
            delay_ms += weather.straggle_ms * world.random.random()
        world.after(delay_ms, self._arrive, link, data)

    def _arrive(self, link: tuple[str, str], data: bytes) -> None:
        if link not in self._cut:
            self._deliver(*link, _decode(data))
