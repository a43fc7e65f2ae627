"""Freeze whichever node leads, three times over.

wayseal chaos run --scenario examples/chaos/chase_the_leader.py
"""

import asyncio

from wayseal_lab.chaos.faults import Delay, Pause
from wayseal_lab.chaos.injector import Chaos
from wayseal_lab.chaos.scenario import Scenario

scenario = Scenario(nodes=3, seconds=20, faults=(Delay(nodes=("node-1",), ms=20),))


async def script(chaos: Chaos) -> None:
    for _ in range(3):
        await asyncio.sleep(1)
        frozen = chaos.leader()
        async with chaos.during(Pause(nodes=(frozen,))):
            while chaos.leader() == frozen:
                await asyncio.sleep(0.1)
