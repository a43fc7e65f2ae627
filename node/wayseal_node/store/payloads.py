"""Where payloads lie: small ones in the journal, and any other in a file named after its transaction.

Such a file holds the payload, then the hash of each of its chunks. So any chunk can be checked before it is served.
"""

import errno
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import NamedTuple

from wayseal_contracts.builtin import register
from wayseal_node.errors import Damage
from wayseal_node.store.folder import Folder
from wayseal_node.store.frames import Place
from wayseal_node.store.journal import Journal
from wayseal_node.store.partial import SOURCES
from wayseal_node.store.reader import Reader
from wayseal_protocol.batch import Notarised, is_hand_in
from wayseal_protocol.leaf import TransactionLeaf
from wayseal_protocol.limits import CHUNK_BYTES
from wayseal_protocol.merkle import HASH_BYTES, Tree, leaf_hash
from wayseal_protocol.payload import PayloadHasher, PayloadRef
from wayseal_protocol.transaction import read_header, transaction_id


class Named(NamedTuple):
    """A payload that the chain has accepted."""

    transaction: bytes
    position: int
    ref: PayloadRef
    place: Place | None
    is_erased: bool

    @classmethod
    def by(cls, reader: Reader, position: int, leaf: TransactionLeaf) -> "Named | None":
        header = read_header(leaf.header)
        ref, id = header.payload, transaction_id(leaf.header)
        if ref is None or leaf.outcome.error:
            return None
        names = {id, Notarised.read(leaf).signed_id} if is_hand_in(header) else {id}
        orders = [
            order for kind, _, order in (link.topic.partition(":") for link in leaf.outcome.links) if kind == "order"
        ]
        is_erased = any(register.is_erased(reader.state(), order, name) for order in orders for name in names)
        return cls(id, position, ref, reader.place(position) if ref.inline else None, is_erased)

    @property
    def file_name(self) -> str:
        return self.transaction.hex()


class Payloads:
    """Safe from any thread."""

    def __init__(self, journal: Journal, files: Folder) -> None:
        self._journal = journal
        self.files = files

    def holds(self, named: Named) -> bool:
        """Whether there is a copy, sound or not."""
        try:
            if named.place is None:
                self.files.open(named.file_name).close()
        except FileNotFoundError:
            return False
        return True

    def chunks(self, named: Named, first: int = 0) -> Generator[bytes, None, None]:
        """The payload from its chunk `first` on, checked. Raises `FileNotFoundError` or `Damage`."""
        try:
            yield from self._chunks(named, first)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            raise Damage(f"payload {named.file_name} lies on a part of the disk that cannot be read") from None

    def _chunks(self, named: Named, first: int) -> Generator[bytes, None, None]:
        ref = named.ref
        damage = Damage(f"payload {named.file_name} does not match its digest")
        if named.place:
            payload = self._journal.read(named.place, ref.size)
            if not ref.names(payload):
                raise damage
            yield payload[first * CHUNK_BYTES :]
            return
        with closing(self.files.open(named.file_name)) as file:
            count = -(-ref.size // CHUNK_BYTES)
            trailer = file.read(ref.size, count * HASH_BYTES + 1)
            hashes = [trailer[at : at + HASH_BYTES] for at in range(0, len(trailer), HASH_BYTES)]
            if len(trailer) != count * HASH_BYTES or Tree.of(hashes).root() != ref.digest:
                raise damage
            for index in range(first, count):
                chunk = file.read(index * CHUNK_BYTES, min(CHUNK_BYTES, ref.size - index * CHUNK_BYTES))
                if leaf_hash(chunk) != hashes[index]:
                    raise damage
                yield chunk

    def read_inline(self, named: Named) -> bytes | None:
        try:
            return b"".join(self.chunks(named))
        except (OSError, Damage):
            return None

    def copy_to_file(self, named: Named) -> None:
        """Give an inline payload a file of its own, if the journal's copy is sound."""
        if payload := self.read_inline(named):
            hasher = PayloadHasher()
            hasher.update(payload)
            hasher.finish()
            with closing(self.files.create(named.file_name)) as file:
                file.write(0, [payload, *hasher.chunk_hashes])
                file.sync()

    def remove_files(self, payloads: Iterable[Named]) -> None:
        """Unfinished transfers too."""
        for named in payloads:
            for suffix in ("", *(f".{source}" for source in SOURCES)):
                self.files.remove(named.file_name + suffix)
