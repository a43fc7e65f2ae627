"""Whose the keys in a listing are: the charters name admins and nodes, and enrolments everyone else."""

from collections.abc import Iterable
from functools import partial

from wayseal.bundle.entries import Decided, Entry, read_entry
from wayseal.ledger import Ledger
from wayseal_protocol.api import Find
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Unproved
from wayseal_protocol.facts import Member
from wayseal_protocol.limits import PAGE_ROWS
from wayseal_protocol.trust import Trust
from wayseal_protocol.wire import encode


def member_in(entry: Entry) -> Member:
    if not (isinstance(entry.what, Decided) and isinstance(entry.what.fact, Member)):
        raise Unproved("bad-proof", "the leaf is not an enrolment")
    return entry.what.fact


class Signers:
    def __init__(self, trust: Trust) -> None:
        self._trust = trust
        self.names: dict[bytes, str] = {}
        self.members: dict[str, tuple[Member, Entry]] = {}
        """Each with the entry of its enrolment or, if it has been revoked, of that."""

    def unknown(self, entries: Iterable[Entry]) -> set[bytes]:
        for era in self._trust.eras["notary"] + self._trust.eras["key"]:
            self.names |= {each.admin_key: f"admin@{each.name}" for each in era.charter.organisations}
            self.names |= {node.key: f"node@{node.name}" for node in era.charter.nodes}
        return {key for entry in entries for key in entry.keys if key not in self.names}

    def add(self, entry: Entry) -> str:
        member = member_in(entry)
        name = self.names[member.identity.key] = member.identity.name
        self.members[name] = (member, entry)
        return name

    def name(self, key: bytes) -> str:
        return self.names.get(key) or f"key {key.hex()}"

    async def fetch(self, ledger: Ledger, topic: str, entries: Iterable[Entry]) -> dict[str, Proved]:
        """Add the enrolments that these entries need, and return their receipts by name."""

        def check(keys: list[bytes], found: list[Proved]) -> None:
            if [member_in(read_entry(each, ledger.network)).identity.key for each in found] != keys:
                raise Unproved("bad-answer", "the receipts are not for the enrolments asked for")

        # The greeting brings any newer charter, of either chain.
        await ledger.failover.attempt("notary", ledger.nodes.greet)
        wanted, receipts = sorted(self.unknown(entries)), {}
        for start in range(0, len(wanted), PAGE_ROWS):
            keys = wanted[start : start + PAGE_ROWS]
            request = Find("notary", "exports", "enrolments", encode((topic, keys)))
            for proved in (await ledger.find(request, partial(check, keys)))[0]:
                receipts[self.add(read_entry(proved, ledger.network))] = proved
        return receipts
