"""Who this node is in the newest charter that it can prove, and who its peers are."""

from collections.abc import Sequence
from contextlib import suppress
from ssl import DER_cert_to_PEM_cert

import structlog

from wayseal_node.home import Home
from wayseal_node.keys import NodeKeys
from wayseal_node.server import tls
from wayseal_node.server.signals import Signals
from wayseal_protocol.charter import Charter, Node
from wayseal_protocol.errors import Unavailable, WaysealError
from wayseal_protocol.trust import Transition, Trust
from wayseal_protocol.wire import CHAINS, Chain

CHANGED = "standing"

log = structlog.get_logger()


class Standing:
    """Trust can run ahead of the ledgers: that is how a node that was away learns of a leader that it never knew."""

    def __init__(self, home: Home, passphrase: str | None) -> None:
        self.home = home
        self._passphrase = passphrase
        self.config = home.config()
        self.name = self.config.name
        self.trust = Trust(home.genesis())
        self.keyring = home.keyring(passphrase)
        home.destroy_retired_keys()
        self.signals = Signals()
        self.tls = tls.new_context()
        self.certificate = b""
        self.keys: NodeKeys = self.keyring.generations[-1]
        self.limits = self.trust.charter.limits
        self._applied: dict[Chain, Charter] = {}
        """The charter that each hosted ledger has reached."""
        self._trust_version = -1
        self.version = 0
        self.refresh()
        if self.entry is None and not any(map(home.has_run, CHAINS)):
            log.warning("not_in_genesis", name=self.name, advice="the node waits for a charter that adds this name")

    @property
    def entry(self) -> Node | None:
        return self.trust.charter.node(self.name)

    def require_keys(self) -> Node:
        """The node's entry in the charter, if it holds that entry's keys."""
        if (entry := self.entry) is None:
            raise Unavailable("not-in-charter", f"the charter has no node {self.name}")
        if self.keyring.of(entry) is None:
            raise Unavailable("wrong-keys", f"no file in `keys` has the keys that the charter gives for {self.name}")
        return entry

    def adopt(self, chain: Chain, charter: Charter, transitions: Sequence[Transition]) -> None:
        self._applied[chain] = charter
        self.trust.extend(chain, transitions)
        self.refresh(force=True)

    def refresh(self, *, force: bool = False) -> None:
        """To be called when `trust` may have grown."""
        if self.trust.version == self._trust_version and not force:
            return
        self._trust_version, self.version = self.trust.version, self.version + 1
        self.limits, entry = self.trust.charter.limits, self.entry
        if entry and self.keyring.of(entry) is None:
            self._reload_keys()
        keys = self.keyring.of(entry) or self.keyring.generations[-1]
        if keys.tls_key != self.keys.tls_key or not self.certificate:
            self.certificate = tls.load_key(self.tls, self.name, keys.tls_seed)
            file, text = self.home.certificate_file, DER_cert_to_PEM_cert(self.certificate)
            # Left alone if it is right, since a full disk might not take it again.
            with suppress(OSError):
                if not file.exists() or file.read_bytes() != text.encode():
                    file.write_text(text)
        self.keys = keys
        self._retire_keys()
        self.signals.fire(CHANGED)

    def _reload_keys(self) -> None:
        try:
            self.keyring.generations = self.home.keyring(self._passphrase).generations
        except (WaysealError, OSError) as error:
            log.error("keys_unreadable", reason=str(error))

    def _retire_keys(self) -> None:
        """Once every chain here has gone on to the newest keys, the older ones have no more to sign."""
        entry, generations = self.entry, self.keyring.generations
        if entry is None or self.keyring.of(entry) is not self.keys or not (older := generations.index(self.keys)):
            return
        if all(
            chain in self._applied and self.keyring.of(self._applied[chain].node(self.name)) is self.keys
            for chain in entry.seats
        ):
            self.home.destroy_oldest_keys(older)
            self.keyring.generations = generations[older:]
            log.info("keys_retired", count=older)

    def peers(self) -> dict[str, Node]:
        """The other nodes. A removed one may still have to vote, so it stays until every ledger has seen it go."""
        charters = [*self._applied.values(), *(eras[-1].charter for eras in self.trust.eras.values())]
        charters.sort(key=lambda charter: charter.number)
        return {node.name: node for charter in charters for node in charter.nodes if node.name != self.name}

    def entries(self, peer: str) -> list[Node]:
        return self.trust.entries(peer) or [entry for name, entry in self.peers().items() if name == peer]

    def peer_with(self, key: bytes) -> Node | None:
        return next((entry for name in self.peers() for entry in self.entries(name) if entry.key == key), None)

    def address(self, node: str) -> str | None:
        entry = self.peers().get(node)
        return self.config.addresses.get(node) or (entry.address if entry else None)
