"""A seed's few seconds of work and faults.

Each seed draws its own mix: some kinds of fault are left out so that others go deep. Faults come at random, and also
at the moments when they hurt most. Only as many nodes as the chain can do without have a rotten journal or a wild
clock, since beyond that Wayseal promises no progress.
"""

from collections.abc import Callable
from functools import partial

from wayseal_consensus.state import Settings
from wayseal_lab.sim import cast
from wayseal_lab.sim.machine import Build, Machine
from wayseal_lab.sim.network import Weather
from wayseal_lab.sim.simulation import Simulation
from wayseal_lab.sim.world import World
from wayseal_node.replica.host import TICK_MS

_STORM_MS = 3000
_MAX_WAITING = 8
_MAX_MACHINES = 6
_AMBUSH_ODDS = {"inherited": 2, "elected": 1, "proposed": 0.6, "voted": 0.15, "committed": 0.2, "acknowledged": 0.1}


def draw_simulation(world: World) -> Simulation:
    """Short timeouts and tiny windows put many elections and catch-ups into a short run."""
    choice = world.random.choice
    heartbeat_ticks, election_ticks, haste_ticks = choice(
        [(1, 3, 1), (1, 3, 2), (2, 4, 2), (2, 4, 2), (2, 6, 3), (3, 16, 5)]
    )
    settings = Settings(
        heartbeat_ticks,
        election_ticks,
        haste_ticks,
        message_weight=choice([1, 1, 10_000, 2 << 20]),
        in_flight_messages=choice([1, 1, 3, 64]),
        keep_entries=choice([0, 2, 256]),
    )
    build = Build(settings, choice([2000, 1 << 20]), choice([1, 3, 8]))
    nodes = choice([1, 2, 3, 3, 3, 3, 3, 4, 4, 5, 5])
    world.say("seed", f"{nodes} nodes, {build}")
    return Simulation(world, nodes, build)


class Storm:
    def __init__(self, sim: Simulation) -> None:
        self._sim = sim
        self._world = world = sim.world
        self._random = random = world.random
        self._end_ms = world.now_ms + _STORM_MS
        changes_members = world.chance(0.35)
        self._min_voters = max(1, len(sim.machines) - (changes_members and world.chance(0.7)))
        self._suspects = list(sim.machines.values())[: (self._min_voters - 1) // 2]
        faults: list[Callable[[Machine], None]] = [
            *(self._crash, self._crash_in_a_job, self._tear_a_write, self._tear_a_write, self._black_out),
            *(self._isolate, self._cut_links, self._clog, self._change_weather, self._pause, self._slow_down),
            *(self._fill_disk, self._rot_journal, self._rot_journal, self._rot_elsewhere, self._skew, self._transfer),
        ]
        self._faults = random.sample(faults, random.randint(2, 8))
        self._ambush = random.choice([0, 0.2, 0.5, 0.7])
        self._ambushes = random.sample([self._isolate, self._exile, self._crash, self._clog, self._pause], 2)
        # Where entries travel one at a time, a new leader can be stopped between an inherited entry and its own.
        if sim.build.settings.message_weight == sim.build.settings.in_flight_messages == 1 and world.chance(0.5):
            self._faults, self._ambushes, self._ambush = self._faults[:1], [self._exile], 0.5
        self._outage_ms = random.choice([100, 200, 400])
        sim.clients.patience_ms = random.choice([30, 150, 400])
        sim.referee.on_moment = self._on_moment
        self._every(random.choice([120, 250, 500]), self._strike)
        self._every(random.choice([60, 120]), self._work)
        if changes_members:
            self._every(200, self._change_members)
        self._change_weather()

    def blow(self) -> None:
        self._world.run(self._end_ms - self._world.now_ms)

    def _soon(self, delay_ms: float, action: Callable[..., None], *arguments: object) -> None:
        if self._world.now_ms + delay_ms < self._end_ms:
            self._world.after(delay_ms, action, *arguments)

    def _every(self, mean_ms: float, action: Callable[[], None]) -> None:
        def again() -> None:
            action()
            self._every(mean_ms, action)

        self._soon(self._random.expovariate(1 / mean_ms), again)

    def _undo(self, action: Callable[..., None], *arguments: object) -> None:
        self._soon(self._random.expovariate(1 / self._outage_ms), action, *arguments)

    def _work(self) -> None:
        clients = self._sim.clients
        if len(clients.waiting) < _MAX_WAITING:
            operations: list[Callable[[], object]] = [clients.write, clients.read, clients.close_order, clients.repeat]
            self._random.choices(operations, [5, 5, 2, 1])[0]()

    def _strike(self) -> None:
        leader, machines = self._sim.leader(), list(self._sim.machines.values())
        victim = leader.machine if leader and self._world.chance(0.4) else self._random.choice(machines)
        self._random.choice(self._faults)(victim)

    def _on_moment(self, moment: str, name: str) -> None:
        if self._world.chance(self._ambush * _AMBUSH_ODDS[moment]):
            delay_ms = self._random.choice([0, 0, 0, self._random.uniform(0, 15)])
            self._soon(delay_ms, self._random.choice(self._ambushes), self._sim.machines[name])
        if moment in ("acknowledged", "elected"):
            self._soon(0, self._ask_who_may_not_know, name if moment == "acknowledged" else None)

    def _ask_who_may_not_know(self, who_knows: str | None) -> None:
        """A deposed or a new leader is the likeliest to answer from stale state."""
        clients = self._sim.clients
        for process in self._sim.processes():
            if process.replica.raft.leading and process.name != who_knows and len(clients.waiting) < 2 * _MAX_WAITING:
                is_settled = who_knows and process is self._sim.leader()
                if not is_settled:
                    clients.read(process.name)
                    clients.close_order(process.name)

    def _change_members(self) -> None:
        sim, era = self._sim, self._sim.referee.era
        if sim.admins.are_busy:
            return
        leader, admins = sim.leader(), sim.admins
        names = [node.name for node in era.charter.nodes]
        name = (
            leader.name if leader and leader.name in names and self._world.chance(0.4) else self._random.choice(names)
        )
        changes: list[Callable[[], object]] = [partial(admins.rotate, name)]
        if len(sim.machines) < _MAX_MACHINES:
            changes += [admins.add, admins.add]
        if name not in era.charter.voting(cast.CHAIN):
            changes += 3 * [partial(admins.set_voting, name, True)]
        elif len(set(era.nodes.voters) - {name}) >= self._min_voters:
            changes += 2 * [partial(admins.remove, name), partial(admins.set_voting, name, False)]
        self._random.choice(changes)()

    # The faults.

    def _crash(self, machine: Machine) -> None:
        machine.stop(power_cut=self._world.chance(0.7))
        self._soon(self._random.expovariate(1 / self._random.choice([10, self._outage_ms])), machine.start)

    def _crash_in_a_job(self, machine: Machine) -> None:
        machine.drive.light_fuse(self._random.randint(1, 8))

    def _tear_a_write(self, victim: Machine) -> None:
        for machine in self._sim.machines.values() if self._world.chance(0.4) else [victim]:
            machine.drive.light_fuse(1, appends_only=True)

    def _black_out(self, _: Machine) -> None:
        self._world.reach("power cuts on all nodes")
        for machine in self._sim.machines.values():
            machine.stop(power_cut=True)
            self._soon(self._random.uniform(0, 150), machine.start)

    def _isolate(self, machine: Machine) -> None:
        sim, everyone = self._sim, list(self._sim.machines)
        names = list(dict.fromkeys([machine.name, *self._random.sample(everyone, self._world.chance(0.25))]))
        sim.isolate(*names)
        if self._world.chance(0.6):
            machine.reset_connections()
        self._undo(self._mend, names)

    def _exile(self, machine: Machine) -> None:
        """The last one returns as this one goes, so leaders keep changing with logs that others never saw."""
        self._mend(list(self._sim.machines))
        self._sim.isolate(machine.name)
        machine.reset_connections()

    def _cut_links(self, machine: Machine) -> None:
        everyone = list(self._sim.machines)
        ends = [[machine.name], self._random.sample(everyone, self._random.randint(1, len(everyone)))]
        self._random.shuffle(ends)
        self._world.reach("one-way partitions", "network", f"cuts {', '.join(ends[0])} to {', '.join(ends[1])}")
        self._sim.network.cut(*ends)
        self._undo(self._mend, [machine.name])

    def _clog(self, machine: Machine) -> None:
        everyone = list(self._sim.machines)
        peers = self._random.sample(everyone, max(1, len(everyone) - self._random.randint(0, 2)))
        self._world.reach("lanes blocked", "network", f"passes no blocks from {machine.name} to {', '.join(peers)}")
        self._sim.network.clogged.update((machine.name, peer) for peer in peers)
        self._undo(self._mend, [machine.name])

    def _mend(self, names: list[str]) -> None:
        self._world.say("network", f"mends the links of {', '.join(names)}")
        self._sim.network.mend(names, self._sim.machines)
        self._sim.network.mend(self._sim.machines, names)

    def _change_weather(self, _: Machine | None = None) -> None:
        choice = self._random.choice
        weather = self._sim.network.weather = Weather(
            loss=choice([0, 0, 0.03, 0.2]),
            repeats=choice([0, 0.02, 0.15]),
            stragglers=choice([0, 0.02, 0.15]),
            latency_ms=choice([1, 4, 15]),
            bytes_per_ms=choice([1e9, 1e9, 40]),
        )
        self._world.say("network", str(weather))

    def _pause(self, machine: Machine) -> None:
        if process := machine.process:
            process.pause()
            self._undo(process.resume)

    def _transfer(self, successor: Machine) -> None:
        if (leader := self._sim.leader()) and (leading := leader.replica.raft.leading) and not leader.is_paused:
            self._world.reach("leadership transfers", leader.name, f"is told to hand over to {successor.name}")
            leader.step(leading.hand_over, successor.name)

    def _slow_down(self, machine: Machine) -> None:
        machine.job_ms = self._random.choice([25, 80])
        self._world.reach("slow disks", machine.name, f"takes {machine.job_ms} ms a job")
        self._undo(setattr, machine, "job_ms", self._sim.build.job_ms)

    def _fill_disk(self, machine: Machine) -> None:
        machine.drive.is_full = True
        self._world.reach("full disks", machine.name, "has a full disk")
        self._undo(self._make_room, machine)

    def _make_room(self, machine: Machine) -> None:
        machine.drive.is_full = False
        self._world.say(machine.name, "has room again")

    def _rot_journal(self, _: Machine) -> None:
        if self._suspects:
            machine, from_end = self._random.choice(self._suspects), int(self._random.expovariate(1 / 1500))
            self._world.reach("bit flips", machine.name, f"has a bit flip {from_end} bytes before its journal's end")
            machine.drive.flip_journal(from_end)
            if self._world.chance(0.7):
                self._crash(machine)

    def _rot_elsewhere(self, machine: Machine) -> None:
        if self._world.chance(0.7):
            self._world.reach("bit flips", machine.name, "has bits flip in its database")
            machine.drive.flip_database()
        else:
            self._world.reach("bit flips", machine.name, "has a bit flip in its pledges")
            machine.drive.flip_pledges()

    def _skew(self, machine: Machine) -> None:
        self._world.reach("clock skews")
        bound_ms = 3_600_000 if machine in self._suspects else 12_000
        machine.set_skew(self._random.randint(-bound_ms, bound_ms))
        machine.tick_ms = TICK_MS * self._random.uniform(0.5, 2)
