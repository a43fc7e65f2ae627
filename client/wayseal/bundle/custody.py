"""The custody log: who asked, who granted, who exported, and every other decision about an order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from wayseal.bundle.entries import AccidentCall, Begun, Decided, Entry
from wayseal.bundle.signers import Signers
from wayseal.bundle.wording import describe_scope, iso, some_records
from wayseal.inputs import from_ms
from wayseal_protocol.accident import CONTRACT, Disclosure, accident_in
from wayseal_protocol.batch import Notarised
from wayseal_protocol.export import Seal
from wayseal_protocol.facts import Access, Erasure, Hold, Order, Scope


@dataclass(frozen=True, slots=True)
class CustodyEntry:
    time: datetime
    """Of its block on the notary chain."""
    who: str
    action: str
    detail: str
    transaction: str


def is_custodial(entry: Entry) -> bool:
    what = entry.what
    if isinstance(what, AccidentCall):
        return what.function != "vote"
    return isinstance(what, Decided | Begun | Seal) or (isinstance(what, Notarised) and what.late is not None)


def _because(reason: str) -> str:
    return f": {reason}" if reason else ""


def _decision(decided: Decided) -> tuple[str, str]:
    match fact := decided.fact:
        case Order():
            vehicles = "vehicles: " + (", ".join(fact.vehicles) or "none")
            holders = f"; key held by {', '.join(fact.holders)}"
            return {
                "request": ("ordered", f"from {fact.platform}"),
                "assign": ("assigned", vehicles),
                "close": ("closed", ""),
            }.get(decided.function, ("opened", vehicles + holders))
        case Access():
            extent = describe_scope(fact.scope or Scope())
            return {
                "requested": ("asked", f"query {fact.id}, for {extent}{_because(fact.reason)}"),
                "granted": ("granted", f"query {fact.id}, to {fact.requester}, {extent}"),
                "refused": ("refused", f"query {fact.id}, of {fact.requester}{_because(fact.answer)}"),
            }[fact.status]
        case Erasure():
            target = f"batch {fact.batch.hex()}" if fact.batch else "the whole order"
            action = "erased" if fact.status == "erased" else "voted to erase"
            return action, f"{target}, approved by {', '.join(fact.approvals)}{_because(fact.reason)}"
        case Hold():
            return "placed hold" if fact.active else "lifted hold", f"for {fact.organisation}{_because(fact.reason)}"
    return decided.function, ""


def _action(entry: Entry) -> tuple[str, str]:
    match entry.what:
        case Decided() as decided:
            return _decision(decided)
        case AccidentCall(function, leaf) if accident := accident_in(leaf):
            return "reported" if function == "report" else "closed voting", f"accident {accident.id}"
        case AccidentCall(function, leaf):
            given = leaf.outcome.event(CONTRACT, "disclosure", Disclosure)
            return (
                ("granted", f"the measurements, to {given.member}{_because(given.reason)}") if given else (function, "")
            )
        case Begun(selection):
            return "exported", describe_scope(selection) + _because(selection.reason)
        case Seal() as seal:
            counts = f"{seal.disclosed:,} of {some_records(seal.listed)}"
            return "sealed bundle", f"of export {seal.export.hex()}, with {counts} and index {seal.index.hex()}"
    raise AssertionError("not a custodial entry")


def _actions(entries: Iterable[Entry]) -> Iterator[tuple[Entry, str, str]]:
    return ((entry, *_action(entry)) for entry in entries)


def _hand_ins(entries: Iterable[Entry]) -> Iterator[tuple[Entry, str, str]]:
    """One line for each spool, or its thousands of batches would bury the grants and exports."""
    spools: dict[tuple[bytes, str, str], list[tuple[Entry, int]]] = {}
    for entry in entries:
        what = entry.what
        assert isinstance(what, Notarised) and what.late
        spools.setdefault((entry.signer, what.accepted.vehicle, what.late.reason), []).append((entry, what.batch.count))
    for (_, vehicle, reason), batches in spools.items():
        (first, _), (last, _) = batches[0], batches[-1]
        detail = f"{some_records(sum(count for _, count in batches))} of {vehicle}, late ({reason})"
        until = f", the last at {iso(from_ms(last.time_ms))}" if last.time_ms != first.time_ms else ""
        yield first, "handed in", detail + until


def custody_log(entries: Iterable[Entry], signers: Signers) -> list[CustodyEntry]:
    lines: list[tuple[Entry, str, str]] = []
    for are_batches, run in groupby(filter(is_custodial, entries), lambda entry: isinstance(entry.what, Notarised)):
        lines += (_hand_ins if are_batches else _actions)(run)
    return [
        CustodyEntry(from_ms(entry.time_ms), signers.name(entry.signer), action, detail, entry.id.hex())
        for entry, action, detail in lines
    ]
