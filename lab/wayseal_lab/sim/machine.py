"""A simulated node: a machine with a drive and a clock, and the process on it that hosts a real replica."""

import errno
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from traceback import extract_tb
from typing import TYPE_CHECKING, Any, TypeVar

from wayseal_consensus.state import Settings
from wayseal_lab.sim import cast
from wayseal_lab.sim.disk import Drive, Interrupted
from wayseal_lab.sim.duties import Duties
from wayseal_lab.sim.world import START_MS, Violation
from wayseal_node.errors import Damage
from wayseal_node.keys import Keyring
from wayseal_node.proposal import EPOCH_SHIFT
from wayseal_node.replica.host import TICK_MS
from wayseal_node.replica.messages import Message
from wayseal_node.replica.replica import Replica
from wayseal_node.store.chain import ChainStore
from wayseal_node.store.ledger import Applied
from wayseal_node.store.pledges import Pledges

if TYPE_CHECKING:
    from wayseal_lab.sim.simulation import Simulation

T = TypeVar("T")
_Step = tuple[Callable[..., None], tuple[object, ...]]

_REOPEN_MS = 300
_HONEST_ALARMS = {
    "bad_block": "blocks refused",
    "store_stalled": "stalled stores",
    "backdated_block": "suspicions",
    "unanswered": "suspicions",
}
"""Those that a wrong clock, a bad link or a bad disk can cause, and what each counts as."""


@dataclass(frozen=True, slots=True)
class Build:
    """What all the machines of a run share."""

    settings: Settings = Settings()  # noqa: RUF009 (frozen)
    segment_bytes: int = 1 << 20
    job_ms: float = 2
    """How long a job on the store takes, on average."""


class Machine:
    def __init__(self, sim: "Simulation", name: str) -> None:
        self.sim = sim
        self.name = name
        self.drive = Drive(sim.world)
        Pledges.create(self.drive.home)
        self.keyring = Keyring([cast.node_keys(name)])
        self.process: Process | None = None
        self.is_on = False
        self.is_scrapped = False
        self.skew_ms = 0
        self.tick_ms: float = TICK_MS
        self.job_ms = sim.build.job_ms
        self._latest_clock_ms = 0
        self._rebuild = False

    def clock_ms(self) -> int:
        return START_MS + int(self.sim.world.now_ms) + self.skew_ms

    def latest_clock_ms(self) -> int:
        """The latest time that the clock has ever shown."""
        return max(self._latest_clock_ms, self.clock_ms())

    def set_skew(self, skew_ms: int) -> None:
        self._latest_clock_ms, self.skew_ms = self.latest_clock_ms(), skew_ms
        self.sim.world.say(self.name, f"clock is {skew_ms / 1000:+.1f} s off")

    def start(self) -> None:
        self.is_on = not self.is_scrapped
        self._open()

    def _open(self) -> None:
        if not self.is_on or self.process:
            return
        sim = self.sim
        try:
            disk = self.drive.disk(sim.build.segment_bytes)
            store = ChainStore(disk, sim.genesis, cast.CHAIN, rebuild=self._rebuild)
            self._rebuild = False
            for reason in store.repairs:
                sim.world.reach("damage found", self.name, f"finds damage: {reason}")
            self.process = Process(self, store)
            sim.referee.opened(self.process)
        except (Exception, Interrupted) as error:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        """As a real node does, open the chain again after its disk has failed."""
        world = self.sim.world
        if isinstance(error, Violation):
            raise error
        if isinstance(error, Interrupted):
            world.reach("crashes inside a job", self.name, "is stopped inside a disk operation")
            self.stop(power_cut=world.chance(0.8))
            world.after(world.random.expovariate(1 / 150), self.start)
        elif isinstance(error, Damage) or (isinstance(error, OSError) and error.errno == errno.ENOSPC):
            self._rebuild |= isinstance(error, Damage)
            world.reach("reopenings", self.name, f"closes the chain: {error}")
            self._end_process()
            world.after(_REOPEN_MS, self._open)
        else:
            where = extract_tb(error.__traceback__)[-1]
            raise Violation("no-crash", f"{self.name} raised {error!r} in {where.name}") from error

    def _end_process(self) -> None:
        if process := self.process:
            self.process, process.is_open = None, False

    def stop(self, *, power_cut: bool) -> None:
        """Without a power cut, unsynced writes stay in the page cache, and peers see the connections close."""
        self.sim.world.reach("power cuts" if power_cut else "kills", self.name, "loses power" if power_cut else "dies")
        self._end_process()
        self.is_on, self._rebuild = False, False
        self.drive.light_fuse(0)
        if power_cut:
            self.drive.lose_power()
        else:
            self.reset_connections()

    def scrap(self) -> None:
        """It never starts again."""
        self.stop(power_cut=True)
        self.is_scrapped = True

    def reset_connections(self) -> None:
        for peer in self.sim.processes():
            peer.later(2, peer.replica.raft.suspect, self.name)


class Process:
    """The `Host` of one replica, from the opening of its store until it fails."""

    def __init__(self, machine: Machine, store: ChainStore) -> None:
        self.machine = machine
        self.name = machine.name
        self.store = store
        self.is_open = True
        self._sim = sim = machine.sim
        self._world = sim.world
        self.draw = sim.world.random.randint
        self.now_ms = machine.clock_ms
        self._jobs: deque[tuple[Callable[[], Any], Callable[[Any], None]]] = deque()
        self._results: list[_Step] = []
        self._backlog: list[_Step] | None = None
        self.replica = Replica(self.name, machine.keyring, store, self, sim.build.settings)
        self.duties = Duties(self)
        self.later(self._world.random.random() * TICK_MS, self._tick)

    # What the replica asks for.

    def send(self, peer: str, message: Message) -> None:
        self._sim.referee.sent(self, peer, message)
        self._sim.network.send(self.name, peer, message)

    def run(self, job: Callable[[], T], then: Callable[[T], None], light: bool = False) -> None:
        self._jobs.append((job, then))
        if len(self._jobs) == 1:
            self._work_later()

    def may_lead(self, peer: str) -> bool:
        return peer in self.duties.charter.voting(cast.CHAIN)

    def newest_epoch(self) -> int:
        return self._sim.referee.committed[-1][0] >> EPOCH_SHIFT

    def require_room(self) -> None:
        """The key chain asks for none."""

    def on_applied(self, blocks: list[Applied]) -> None:
        self._sim.referee.applied(self, blocks)
        self.duties.on_applied(blocks)

    def on_checkpoint(self) -> None:
        self._sim.referee.check_note(self.name, self.replica.cosigning.receipted.note)

    def alarm(self, event: str, **details: object) -> None:
        if event not in _HONEST_ALARMS:
            raise Violation("no-false-alarm", f"nobody lies, but {self.name} reports {event}: {details}")
        self._world.reach(_HONEST_ALARMS[event], self.name, f"reports {event}: {details}")

    # Driving it.

    def later(self, delay_ms: float, action: Callable[..., None], *arguments: object) -> None:
        self._world.after(delay_ms, self.step, action, *arguments)

    def step(self, action: Callable[..., None], *arguments: object) -> None:
        if not self.is_open:
            return
        if self._backlog is not None:
            self._backlog.append((action, arguments))
            return
        try:
            action(*arguments)
            self._sim.referee.observe(self)
            self.replica.flush()
        except (Exception, Interrupted) as error:
            self.machine.fail(error)

    def _take_all(self, steps: list[_Step]) -> None:
        """Several changes before one flush, as in a busy turn of an event loop."""
        for action, arguments in steps:
            action(*arguments)
            self._sim.referee.observe(self)

    def _tick(self) -> None:
        self._world.after(self.machine.tick_ms, self.step, self._tick)
        self.replica.tick()

    def _work_later(self) -> None:
        self._world.after(self._world.random.expovariate(1 / self.machine.job_ms), self.step, self._work)

    def _work(self) -> None:
        """The store's thread may run ahead of the loop that takes its results."""
        job, then = self._jobs[0]
        self._results.append((then, (job(),)))
        self._jobs.popleft()
        if self._jobs:
            self._work_later()
        if self._world.chance(0.1):
            self.later(self.machine.job_ms, self._take_results)
        else:
            self._take_results()

    def _take_results(self) -> None:
        results, self._results = self._results, []
        self._take_all(results)

    @property
    def is_paused(self) -> bool:
        return self._backlog is not None

    def pause(self) -> None:
        if self._backlog is None:
            self._world.reach("pauses", self.name, "pauses")
            self._backlog = []

    def resume(self) -> None:
        if (backlog := self._backlog) is not None and self.is_open:
            self._world.say(self.name, "resumes")
            self._backlog = None
            self.step(self._take_all, backlog)
