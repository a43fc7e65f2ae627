"""The block that opens a new epoch.

No quorum is left to order it, so each node writes it offline, and all must write the same bytes. Its transaction is
therefore signed by a key that anyone can derive. What authorises it is the organisations' signatures inside.
"""

from wayseal_contracts.builtin import nodes
from wayseal_contracts.call import Block
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_protocol.era import Era, Recovery
from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import SeedSigner
from wayseal_protocol.leaf import Event, Outcome
from wayseal_protocol.transaction import Header, Transaction, sign_call
from wayseal_protocol.wire import Chain, decode, encode

key_tenures = Table("recovery", "key-tenure", nodes.Tenure)
"""By epoch, on the notary chain: who signs the key chain once the facts of earlier epochs are imported."""


def transaction(network: bytes, chain: Chain, recovery: Recovery) -> Transaction:
    return sign_call(SeedSigner(network), network, chain, "nodes", "recover", encode((recovery,)), nonce=bytes(16))


def is_recovery(header: Header) -> bool:
    return header.function == "recover" and header.contract == "nodes"


def execute(state: State, block: Block, header: Header, position: int) -> Outcome:
    """Raises, with nothing changed, unless the recovery goes on from exactly this point of this chain."""
    (recovery,) = decode(header.arguments, tuple[Recovery], "recovery record")
    old = nodes.current_era(state, block)
    new = old.recovered(recovery)
    point = recovery.checkpoint(block.chain)
    if position != point.size or not block.checkpoint_time_ms(point.size, point.root):
        raise Refused("bad-recovery", "the recovery record is for another point of the chain")
    nodes.require_fresh(state, old.charter, new.charter)
    nodes.change(state, old, new, recovery)
    if block.chain == "notary":
        key_era = Era.after(block.network, "key", recovery)
        key_tenures.set(state, (key_era.nodes.epoch,), nodes.Tenure(key_era.nodes, key_era.start))
    return Outcome("", encode(None), (Event("nodes", "changed", encode(new.nodes.number)),), (), 0)
