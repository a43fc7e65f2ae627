"""Breaking a local cluster by hand, one node or link at a time, and seeing what it makes of that."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wayseal import Profile
from wayseal.profile import load_genesis
from wayseal_lab.chaos import logs
from wayseal_lab.chaos.faults import AnyFault, Kill, Partition, Pause
from wayseal_lab.chaos.injector import Chaos, Injected
from wayseal_lab.cluster import Cluster
from wayseal_protocol.errors import Refused

_ELECTIONS = 12


@dataclass(frozen=True)
class Condition:
    running: dict[str, bool]
    """By node."""
    faults: tuple[AnyFault, ...]
    elections: list[logs.Election]
    """The last few, newest first."""

    def is_cut(self, one: str, other: str) -> bool:
        partitions = (fault for fault in self.faults if isinstance(fault, Partition))
        return any(fault.covers(one, other) or fault.covers(other, one) for fault in partitions)


class Workbench:
    def __init__(self, folder: Path, profile: Profile) -> None:
        self.cluster = Cluster(folder)
        if load_genesis(self.cluster.genesis_file).digest != profile.load_trust().network:
            raise Refused("wrong-network", f"the cluster in {folder} is not the network of {profile.name}")
        self._chaos = Chaos(self.cluster)

    @classmethod
    def beside(cls, profile: Profile) -> Self | None:
        """That of the local cluster in whose folder the profile lies, if there is one."""
        try:
            return cls(profile.path.resolve().parent.parent, profile)
        except Refused:
            return None

    async def condition(self) -> Condition:
        elections = sorted(await asyncio.to_thread(logs.elections, self.cluster.path), reverse=True)
        running = {node.name: node.pid is not None for node in self.cluster.nodes}
        return Condition(running, self._chaos.present.faults, elections[:_ELECTIONS])

    async def _inject(self, fault: AnyFault) -> None:
        if fault not in self._chaos.present.faults:
            await self._chaos.inject(fault)

    async def stop(self, node: str) -> None:
        """As a crash does."""
        await self._inject(Kill(nodes=(self.cluster.node(node).name,)))
        await self.cluster.node(node).stop(kill=True)

    async def start(self, node: str) -> None:
        """Also starts any that one fault stopped with it."""
        for fault in self._chaos.present.faults:
            if isinstance(fault, Kill | Pause) and node in fault.nodes:
                await self._chaos.heal(Injected(fault, 0))
        self.cluster.node(node).start()

    async def cut(self, node: str, other: str | None) -> None:
        """From one node, or from all. The first cut restarts the nodes in turn, behind proxies."""
        await self._inject(Partition(nodes=(node,), others=(other,) if other else ()))

    async def heal(self, described: str | None) -> None:
        """The fault that reads so, or all of them."""
        if described is None:
            await self._chaos.heal()
        for fault in self._chaos.present.faults:
            if str(fault) == described:
                await self._chaos.heal(Injected(fault, 0))
