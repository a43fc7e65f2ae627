"""Taking up and laying down a node's part in a chain: promotion from learner, and handing over the lead."""

import asyncio

from wayseal_contracts.builtin import payloads
from wayseal_node.server.answers import read_current
from wayseal_node.server.room import Room
from wayseal_node.server.running import LEADER, RunningChain
from wayseal_node.server.signals import wait_for
from wayseal_node.store import schema
from wayseal_node.store.database import all_rows
from wayseal_node.store.reader import Reader
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.transaction import transaction_id

_LOOK_S = 0.25
_IDLE_S = 5.0
_HAND_OVER_S = 1.5


def _holds_everything(reader: Reader) -> bool:
    """A payload that is still pending has been promised to nobody, and its one holder may be gone."""
    for key, kind in all_rows(reader.store, schema.WANTED, schema.table_end(schema.WANTED)):
        if kind == schema.INLINE:
            return False
        id = transaction_id(reader.transaction(schema.number_of(key)).header)
        if (upload := payloads.uploads.get(reader.state(), id)) and upload.stored_at is not None:
            return False
    return True


async def keep_seat(room: Room, running: RunningChain) -> None:
    raft = running.replica.raft
    with running.signals.watch(LEADER) as changed:
        while True:
            is_joining = raft.role == "learner" and running.may_lead(raft.name)
            if is_joining:
                try:
                    if await read_current(running, _holds_everything):
                        await running.speak("governance", "ready")
                except WaysealError as error:
                    running.log.debug("not_promoted", reason=error.message)
            elif raft.leading and running.chain == "notary" and not room.has():
                # Under a leader with room, the chain goes on taking evidence.
                await asyncio.sleep(_IDLE_S / 2)
                await step_down(running)
            await wait_for(changed, _LOOK_S if raft.role == "learner" and running.may_lead(raft.name) else _IDLE_S)


async def step_down(running: RunningChain, successor: str | None = None) -> str | None:
    """If this node leads, hand over. Returns the leader as it then stands."""
    raft = running.replica.raft
    if raft.leading:
        running.step(raft.leading.hand_over, successor)
        with running.signals.watch(LEADER) as changed:
            while (raft.leader is None or (raft.leading and raft.leading.successor)) and await wait_for(
                changed, _HAND_OVER_S
            ):
                pass
    return raft.leader
