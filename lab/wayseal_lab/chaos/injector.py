"""Injecting faults into a local cluster and healing them. The cluster's folder remembers them between processes."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import psutil
from msgspec.structs import replace

from wayseal_lab import membership
from wayseal_lab.chaos import logs
from wayseal_lab.chaos.faults import (
    CLIENTS,
    AnyFault,
    Damage,
    FullDisk,
    Join,
    Kill,
    Launched,
    Leave,
    LinkFault,
    Pause,
    Present,
    Rotate,
    Skew,
    read_fault,
)
from wayseal_lab.chaos.proxy import HOST
from wayseal_lab.chaos.spoiling import spoil
from wayseal_lab.cluster import Cluster
from wayseal_lab.process import LAUNCHER, NodeProcess
from wayseal_node.home import Home
from wayseal_protocol.errors import Refused, Unavailable
from wayseal_protocol.wire import Chain

ROLES = ("leader", "key-leader", "follower")
_TAKE_EFFECT_S = 60.0


@dataclass
class Injected:
    fault: AnyFault
    """With names in the place of roles."""
    start_s: float
    end_s: float | None = None
    """Both since 1970."""
    detail: str = ""


class Chaos:
    def __init__(self, cluster: Cluster) -> None:
        addresses = [node.address for node in cluster.trust().charter.nodes]
        for config in (Home(node.folder).config() for node in cluster.nodes):
            addresses += [config.listen, *config.addresses.values()]
        if any(address.rpartition(":")[0] != HOST for address in addresses):
            raise Refused("not-local", f"faults are only for a cluster from `wayseal cluster up`, wholly on {HOST}")
        self.cluster = cluster
        self.injected: list[Injected] = []
        self.exits: list[str] = []
        """Nodes that `revive` found dead with no fault to explain it, and their last words."""
        self._handling = asyncio.Lock()
        """Held while processes stop and start."""
        self._voting = asyncio.Lock()
        self._not_members: set[str] = set()

    @property
    def present(self) -> Present:
        return Present.read(self.cluster.path)

    def members(self) -> list[NodeProcess]:
        return [node for node in self.cluster.nodes if node.name not in self._not_members]

    def leader(self, chain: Chain = "notary") -> str:
        """The last to have been elected, whether or not it still runs."""
        names = {node.name for node in self.members()}
        elected = [e.leader for e in logs.elections(self.cluster.path) if e.chain == chain and e.leader in names]
        if not elected:
            raise Unavailable("no-leader", f"no node has logged a leader of the {chain} chain")
        return elected[-1]

    def _resolve(self, fault: AnyFault) -> AnyFault:
        taken = {*fault.nodes, *(fault.others if isinstance(fault, LinkFault) else ())}

        def name_of(target: str) -> str:
            if target not in ROLES:
                return self.cluster.node(target).name
            leader = self.leader("key" if target == "key-leader" else "notary")
            if target != "follower":
                return leader
            followers = [node for node in self.members() if node.name not in (leader, *taken)]
            if not followers:
                raise Refused("unknown-node", f"{fault} names more followers than the cluster has")
            taken.add(name := next((node for node in followers if node.pid), followers[0]).name)
            return name

        fault = replace(fault, nodes=tuple(dict.fromkeys(map(name_of, fault.nodes))))
        if isinstance(fault, LinkFault):
            fault = replace(fault, others=tuple(each if each == CLIENTS else name_of(each) for each in fault.others))
            if fault.others and len({*fault.nodes, *fault.others}) == 1:
                raise Refused("bad-fault", f"a link needs two ends, but {fault} has only one")
        return fault

    async def inject(self, fault: AnyFault) -> Injected:
        """Returns once the fault is in effect. Damage and changes of members are over by then, and need no healing."""
        fault = read_fault(fault)
        if isinstance(fault, Join | Leave | Rotate):
            async with self._voting:
                return await self._change_members(self._resolve(fault))
        async with self._handling:
            if isinstance(fault, LinkFault | Skew | FullDisk):
                self._resolve(fault)  # A wrong name must not cost a restart, which can also move the lead.
                await self._put_under_launcher()
            injected = Injected(fault := self._resolve(fault), time.time())
            if isinstance(fault, Damage):
                injected.detail, injected.end_s = await self._damage(fault), time.time()
            else:
                await self._become([*self.present.faults, fault])
            self.injected.append(injected)
            return injected

    async def heal(self, injected: Injected | None = None) -> list[AnyFault]:
        """End one fault, or all. Killed nodes are started, but may not answer yet. Returns what was healed."""
        async with self._handling:
            faults = list(self.present.faults)
            if injected is None:
                healed, faults = faults, []
            elif injected.end_s is None and injected.fault in faults:
                healed = [faults.pop(faults.index(injected.fault))]
            else:
                return []
            await self._become(faults)
            for each in [injected] if injected else self.injected:
                each.end_s = each.end_s or time.time()
            return healed

    @asynccontextmanager
    async def during(self, fault: AnyFault) -> AsyncIterator[Injected]:
        injected = await self.inject(fault)
        try:
            yield injected
        finally:
            await self.heal(injected)

    async def revive(self) -> None:
        """Note and start each node that has exited by itself."""
        async with self._handling:
            for node in self.members():
                if not (node.pid or self.present.strikes(Kill, node.name)):
                    self.exits.append(f"{node.name} exited by itself: {node.last_words()}")
                    node.start()

    async def _become(self, faults: list[AnyFault]) -> None:
        before = self.present
        after = before.replace(self.cluster.path, faults)
        added = Present(faults=after.faults[len(before.faults) :])
        for node in self.cluster.nodes:
            if added.strikes(Kill, node.name):
                await node.stop(kill=True)
            elif before.strikes(Kill, node.name) and not after.strikes(Kill, node.name):
                node.start()
            with suppress(psutil.NoSuchProcess):
                if (process := node.find()) and after.strikes(Pause, node.name):
                    process.suspend()
                elif process and before.strikes(Pause, node.name):
                    process.resume()
        deadline = time.monotonic() + _TAKE_EFFECT_S
        while behind := [node.name for node in self.cluster.nodes if self._is_behind(node, after)]:
            if time.monotonic() > deadline:
                raise Unavailable("not-ready", f"the fault has not taken effect on {', '.join(behind)}")
            await asyncio.sleep(0.02)

    def _is_behind(self, node: NodeProcess, present: Present) -> bool:
        """One that is still starting reads the faults before it opens a link."""
        launched = Launched.read(self.cluster.path, node.name)
        is_behind = launched is not None and launched.serial < present.serial and launched.pid == node.pid
        return is_behind and not present.strikes(Pause, node.name)

    async def _put_under_launcher(self) -> None:
        """Restart ordinary nodes one by one, the leader last."""
        self.cluster.use_launcher()
        plain = [node for node in self.members() if (process := node.find()) and LAUNCHER not in process.cmdline()]
        if not plain:
            return
        if any(isinstance(fault, Pause) for fault in self.present.faults):
            raise Refused("paused", "the nodes must restart behind proxies for this fault; heal the paused one first")
        leader = self.leader()
        for node in sorted(plain, key=lambda node: node.name == leader):
            await node.stop()
            await self.cluster.start(node.name)
        if all(node.pid for node in self.members()):
            await self.cluster.ready()

    async def _damage(self, fault: Damage) -> str:
        done = []
        for node in map(self.cluster.node, fault.nodes):
            was_running = node.pid
            await node.stop(kill=True)
            try:
                what = spoil(node.folder, fault) or spoil(node.folder, replace(fault, part="journal", how="flip"))
                done.append(what or f"{node.name} has no file to damage")
            finally:
                if was_running:
                    node.start()
        return "; ".join(done)

    async def _change_members(self, fault: AnyFault) -> Injected:
        """Unlike `wayseal cluster add`, this waits for no node but a quorum, since others may be under faults."""
        cluster, start_s = self.cluster, time.time()
        if isinstance(fault, Join):
            entry = membership.new_node(cluster)
            self._not_members.add(entry.name)
            await membership.amend(cluster, [entry])
            cluster.node(entry.name).start()
            self._not_members.remove(entry.name)
            fault = replace(fault, nodes=(entry.name,))
        for name in fault.nodes:
            if isinstance(fault, Rotate):
                await membership.rotate_keys(cluster, name)
            elif isinstance(fault, Leave):
                await membership.amend(cluster, remove_nodes=[name])
                async with self._handling:
                    await membership.set_aside(cluster, name)
        self.injected.append(injected := Injected(fault, start_s, time.time()))
        return injected
