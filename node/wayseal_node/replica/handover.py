"""The leader's part in a change of the node set: recording the old set's receipt for the announcement."""

from functools import partial
from hashlib import sha256

from wayseal_consensus.raft import Raft
from wayseal_node.keys import Keyring
from wayseal_node.proposal import Proposal
from wayseal_node.replica.execution import Execution
from wayseal_node.replica.host import TICK_MS, Host
from wayseal_node.replica.intake import Intake
from wayseal_node.replica.witness import Receipted
from wayseal_node.store.ledger import Ledger
from wayseal_protocol.leaf import Proof
from wayseal_protocol.transaction import sign_call
from wayseal_protocol.wire import encode

_RETRY_TICKS = 1000 // TICK_MS


class Handover:
    def __init__(
        self, raft: Raft[Proposal], keyring: Keyring, ledger: Ledger, execution: Execution, intake: Intake, host: Host
    ) -> None:
        self._raft = raft
        self._keyring = keyring
        self._ledger = ledger
        self._execution = execution
        self._intake = intake
        self._host = host
        self._tick = 0
        self._tried = (-1, 0)
        """The announcement's position, and when."""

    def tick(self) -> None:
        self._tick += 1

    def flush(self, receipted: Receipted) -> None:
        announcement = self._execution.announcement
        if announcement is None or receipted.height != announcement.height or not self._raft.accepts_proposals:
            return
        if self._tried[0] != announcement.position or self._tick - self._tried[1] >= _RETRY_TICKS:
            self._tried = (announcement.position, self._tick)
            self._host.run(partial(self._ledger.proofs, [announcement.position]), self._submit)

    def _submit(self, proofs: list[Proof] | None) -> None:
        era = self._execution.era
        keys = self._keyring.of(era.charter.node(self._raft.name))
        if proofs and keys:
            arguments = encode(proofs)
            nonce = sha256(arguments).digest()[:16]
            transaction = sign_call(keys.identity, era.network, era.chain, "nodes", "hand_over", arguments, nonce=nonce)
            self._intake.submit(transaction, lambda _: None)
