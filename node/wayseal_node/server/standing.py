"""Who this node is in the newest charter that it can prove, and who its peers are."""

from collections.abc import Sequence

from wayseal_node.config import Config
from wayseal_node.keys import Keyring, NodeKeys
from wayseal_node.server import tls
from wayseal_node.server.signals import Signals
from wayseal_protocol.charter import Charter, Node, SignedCharter
from wayseal_protocol.trust import Transition, Trust
from wayseal_protocol.wire import Chain

CHANGED = "standing"


class Standing:
    """Trust can run ahead of the ledgers: that is how a node that was away learns of a leader that it never knew."""

    def __init__(self, config: Config, genesis: SignedCharter, keyring: Keyring) -> None:
        self.config = config
        self.name = config.name
        self.keyring = keyring
        self.trust = Trust(genesis)
        self.signals = Signals()
        self.tls = tls.new_context()
        self.certificate = b""
        self.keys: NodeKeys = keyring.generations[-1]
        self.applied: dict[Chain, Charter] = {}
        """The charter that each hosted ledger has reached."""
        self._known = -1
        self.version = 0
        self.refresh()

    @property
    def entry(self) -> Node | None:
        return self.trust.charter.node(self.name)

    def adopt(self, chain: Chain, charter: Charter, transitions: Sequence[Transition]) -> None:
        self.applied[chain] = charter
        self.trust.extend(chain, transitions)
        self.refresh(force=True)

    def refresh(self, *, force: bool = False) -> None:
        """To be called when `trust` may have grown."""
        known = self.trust.version
        if known == self._known and not force:
            return
        self._known = known
        self.version += 1
        keys = self.keyring.of(self.entry) or self.keyring.generations[-1]
        if keys is not self.keys or not self.certificate:
            self.keys, self.certificate = keys, tls.load_key(self.tls, self.name, keys.tls_seed)
        self.signals.fire(CHANGED)

    def peers(self) -> dict[str, Node]:
        """The other nodes. A removed one may still have to vote, so it stays until every ledger has seen it go."""
        charters = [*self.applied.values(), *(eras[-1].charter for eras in self.trust.eras.values())]
        charters.sort(key=lambda charter: charter.number)
        return {node.name: node for charter in charters for node in charter.nodes if node.name != self.name}

    def entries(self, peer: str) -> list[Node]:
        return self.trust.entries(peer) or [entry for name, entry in self.peers().items() if name == peer]

    def peer_with(self, key: bytes) -> Node | None:
        return next((entry for name in self.peers() for entry in self.entries(name) if entry.key == key), None)

    def address(self, node: str) -> str | None:
        entry = self.peers().get(node)
        return self.config.addresses.get(node) or (entry.address if entry else None)
