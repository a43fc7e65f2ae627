"""Both ledgers in this process, on real LevelDB and with no Raft, for tests of contracts and block processing."""

import secrets
from hashlib import sha256

import msgspec

from wayseal_contracts import runtime
from wayseal_contracts.builtin import register, topics
from wayseal_node.keys import NodeKeys
from wayseal_node.proposal import Proposal
from wayseal_node.store.database import LevelDb
from wayseal_node.store.journal import START
from wayseal_node.store.ledger import Ledger, Offer
from wayseal_protocol.charter import RULES, Charter, Limits, Organisation, SignedCharter
from wayseal_protocol.facts import Card
from wayseal_protocol.keys import SeedSigner
from wayseal_protocol.leaf import FACTS_TOPIC, Proof
from wayseal_protocol.merkle import Tree
from wayseal_protocol.note import Checkpoint, join_note
from wayseal_protocol.sealing import Opener
from wayseal_protocol.transaction import check_transaction, sign_call, transaction_id
from wayseal_protocol.wire import CHAINS, encode

ROLES = ("platform", "enterprise", "regulator", "insurer")
SEALING_KEY = Opener(bytes(32)).public_key


def seed(name):
    return sha256(name.encode()).digest()


def signer(name):
    """The key of a member, of `admin@ORGANISATION` or of `node@NODE`."""
    return NodeKeys(seed(name[5:])).identity if name.startswith("node@") else SeedSigner(seed(name))


def node_entry(name, number, voting=True):
    return NodeKeys(seed(name)).entry(name, ROLES[number % 4], f"127.0.0.1:{number + 1}", dict.fromkeys(CHAINS, voting))


def make_genesis(nodes=4, limits=None):
    organisations = tuple(Organisation(role, role, signer(f"admin@{role}").public_key) for role in ROLES)
    entries = tuple(node_entry(f"node-{number + 1}", number) for number in range(nodes))
    genesis = SignedCharter.draft(Charter(1, "test", 0, bytes(32), RULES, organisations, entries, limits or Limits()))
    for role in ROLES:
        genesis = genesis.with_signature(role, genesis.sign(signer(f"admin@{role}")))
    return genesis


class Chains:
    """Starts with one member of each role, named after it, and vehicle-1 and vehicle-2."""

    def __init__(self, path, limits=None):
        self.genesis = make_genesis(limits=limits)
        self.network = self.genesis.digest
        self.ledgers = {chain: Ledger(LevelDb(path / chain), self.genesis, chain) for chain in CHAINS}
        self.time_ms = 1_800_000_000_000
        self._vins = 0
        for role in ROLES:
            self.enrol(role, role)
        for name in ("vehicle-1", "vehicle-2"):
            self.enrol(name, "vehicle")

    def close(self):
        for ledger in self.ledgers.values():
            ledger.database.close()

    def sign(self, who, chain, function, *arguments, payload=None):
        """`function` is "contract.function"."""
        return sign_call(signer(who), self.network, chain, *function.split("."), encode(arguments), payload)

    def block(self, chain, transactions):
        """Execute one block with no admission, as a careless leader would."""
        proposal = Proposal(self.time_ms, transactions)
        return self.ledgers[chain].apply(1, proposal, [START] * len(transactions), START)

    def record(self, chain, transaction):
        """Admit and record a transaction, or raise why it is refused. Facts are then relayed."""
        offer = Offer(
            transaction_id(transaction.header), transaction, check_transaction(transaction, self.network, chain)
        )
        if refusal := self.ledgers[chain].try_out([offer], self.time_ms)[0]:
            raise refusal
        (recorded,) = self.block(chain, [transaction]).transactions
        assert not recorded.outcome.error, "admission let through a transaction that fails"
        if announced := self.ledgers[chain].announcement:
            self.call(self._voter(chain), chain, "nodes.hand_over", self.proof(chain, announced.position))
        if chain == "key":
            self.relay()
        return recorded

    def call(self, who, chain, function, *arguments, payload=None):
        """Returns the decoded result."""
        recorded = self.record(chain, self.sign(who, chain, function, *arguments, payload=payload))
        return msgspec.msgpack.decode(recorded.outcome.result)

    def view(self, who, chain, function, *arguments):
        ledger = self.ledgers[chain]
        reader = register.identify(ledger.state(), signer(who).public_key)
        result = runtime.view(
            ledger.state(), ledger.context(ledger.tip), reader, *function.split("."), encode(arguments)
        )
        return msgspec.msgpack.decode(result)

    def _voter(self, chain):
        return "node@" + self.ledgers[chain].current_era.nodes.voters[0]

    def proof(self, chain, position):
        """A receipt under the node set's last checkpoint if that is over, or else under the newest block."""
        ledger = self.ledgers[chain]
        if kept := ledger.proofs([position]):
            return kept[0]
        era, tip = ledger.current_era, ledger.tip
        text, time_s = Checkpoint(era.origin, tip.size, tip.root).text(), self.time_ms // 1000
        keys = {name: NodeKeys(seed(name)) for name in era.nodes.voters}
        leader = era.nodes.voters[0]
        lines = [era.logs[leader].sign(keys[leader].logs[chain], text, 0)]
        lines += [era.witnesses[name].sign(keys[name].witnesses[chain], text, time_s) for name in keys]
        path = Tree(ledger.subtree, tip.size).inclusion(position)
        return Proof(
            position, ledger.leaf(position), path, join_note(text, lines[: 1 + era.cosigners]), era.nodes.number
        )

    def relay(self):
        key, notary = self.ledgers["key"], self.ledgers["notary"]
        while position := topics.positions.get(
            key.state(), FACTS_TOPIC, topics.next_link(notary.state(), FACTS_TOPIC).count
        ):
            self.call(self._voter("notary"), "notary", "imports.relay", self.proof("key", position))

    def card(self, name):
        return Card.sign(self.network, name, signer(name), SEALING_KEY)

    def enrol(self, name, role):
        self._vins += 1
        labels = (f"TEST{self._vins:013d}", f"TEST {self._vins}") if role == "vehicle" else ("", "")
        self.call(
            f"admin@{'platform' if role == 'vehicle' else role}", "key", "members.enrol", self.card(name), role, *labels
        )

    def open_order(self, vehicles=("vehicle-1", "vehicle-2")):
        order = self.call("enterprise", "key", "orders.request", "platform", None, payload=secrets.token_bytes(8))
        self.call("platform", "key", "orders.accept", order, SEALING_KEY, vehicles, payload=secrets.token_bytes(8))
        return order
