"""Drafting the next charter, and saying how it differs from the last."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Literal

import msgspec
from msgspec.structs import asdict

from wayseal_protocol.charter import RULES, Charter, Document, Limits, Node, Organisation, RecoveryPoint, SignedCharter
from wayseal_protocol.era import Recovery
from wayseal_protocol.errors import Refused
from wayseal_protocol.gas import NEWEST_SCHEDULE
from wayseal_protocol.note import split_note
from wayseal_protocol.trust import Transitions, Trust
from wayseal_protocol.wire import CHAINS, Chain, decode_json, encode_json

Entry = Organisation | Node


class _EntryFile(Document, frozen=True, omit_defaults=True):
    format: Literal[1]
    organisation: Organisation | None = None
    node: Node | None = None


class Holdings(Document, frozen=True):
    """What a stopped node can prove, for drafting a recovery record."""

    format: Literal[1]
    transitions: Transitions
    checkpoints: dict[Chain, bytes]


def write_entry(entry: Entry) -> bytes:
    """The public file with which an organisation or a node asks for its place in a charter."""
    return encode_json(_EntryFile(1, node=entry) if isinstance(entry, Node) else _EntryFile(1, entry))


def read_entry(contents: bytes, what: str) -> Entry:
    file = decode_json(contents, _EntryFile, what)
    if entry := file.organisation or file.node:
        return entry
    raise Refused("malformed", f"{what} holds neither an organisation nor a node")


def _draft(fields: Mapping[str, object], entries: Iterable[Entry]) -> SignedCharter:
    """Checked by the same decoding that every node will apply."""
    entries = list(entries)
    organisations = [entry for entry in entries if isinstance(entry, Organisation)]
    nodes = [entry for entry in entries if isinstance(entry, Node)]
    text = msgspec.json.encode({**fields, "organisations": organisations, "nodes": nodes})
    charter = SignedCharter(text).charter
    if charter.limits.gas_schedule > NEWEST_SCHEDULE:
        raise Refused("bad-charter", f"there is no gas schedule above {NEWEST_SCHEDULE}")
    return SignedCharter.draft(charter)


def _entries(charter: Charter) -> list[Entry]:
    return [*charter.organisations, *charter.nodes]


def _by_name(entries: Iterable[Entry]) -> dict[tuple[type, str], Entry]:
    return {(type(entry), entry.name): entry for entry in entries}


def _known(limits: Mapping[str, int]) -> dict[str, int]:
    for name in limits:
        if name not in Limits.__struct_fields__:
            raise Refused("malformed", f"there is no limit {name!r}; there are {', '.join(Limits.__struct_fields__)}")
    return dict(limits)


def first_charter(name: str, entries: Iterable[Entry], nonce: bytes, limits: Mapping[str, int]) -> SignedCharter:
    return _draft(
        {"format": 1, "name": name, "number": 0, "previous": nonce, "rules": RULES, "limits": _known(limits)}, entries
    )


def amend(
    current: SignedCharter,
    add: Iterable[Entry] = (),
    remove_nodes: Iterable[str] = (),
    remove_organisations: Iterable[str] = (),
    limits: Mapping[str, int] | None = None,
    recovery: Mapping[Chain, RecoveryPoint] | None = None,
) -> SignedCharter:
    """An added entry replaces one of the same name: that is how a key, an address or a seat changes."""
    old = current.charter
    entries = _by_name(_entries(old))
    for kind, names in ((Node, remove_nodes), (Organisation, remove_organisations)):
        for name in names:
            if entries.pop((kind, name), None) is None:
                raise Refused("not-found", f"the charter has no {kind.__name__.lower()} {name}")
    entries |= _by_name(add)
    changes = {"number": old.number + 1, "previous": current.digest, "recovery": recovery}
    return _draft(asdict(old) | changes | {"limits": asdict(old.limits) | _known(limits or {})}, entries.values())


def recovery_points(trust: Trust, notes: Mapping[Chain, Sequence[bytes]]) -> dict[Chain, RecoveryPoint]:
    """For each chain, the largest of these checkpoints, which are verified."""
    points = {}
    for chain in CHAINS:
        if not notes[chain]:
            raise Refused("no-checkpoint", f"none of the files holds a checkpoint of the {chain} chain")
        cosigned = [trust.era_of(chain, note).check_note(note) for note in notes[chain]]
        best = max(cosigned, key=lambda each: each.checkpoint.size)
        if any(
            each.checkpoint.size == best.checkpoint.size and each.checkpoint != best.checkpoint for each in cosigned
        ):
            raise Refused("fork", f"the files hold two histories of the {chain} chain; give only those of one")
        number, epoch = trust.era_of(chain, best.note).nodes.number, trust.eras[chain][-1].nodes.epoch
        points[chain] = RecoveryPoint(best.note.decode(), number + 1, epoch + 1)
    return points


def recovery_of(trust: Trust, record: SignedCharter) -> Recovery:
    """A recovery record, behind the charters that lead to it from each chain's recovery point."""
    points = Recovery((record,))
    oldest = min(trust.era_of(chain, points.point(chain).checkpoint.encode()).charter.number for chain in CHAINS)
    known = {era.charter.number: era.nodes.charter for eras in trust.eras.values() for era in eras}
    return Recovery((*(known[number] for number in sorted(known) if oldest < number < record.charter.number), record))


def _seats(node: Node) -> str:
    return ", ".join(f"{chain} {'voter' if seat.voting else 'archive'}" for chain, seat in sorted(node.seats.items()))


def fingerprint(entry: Entry) -> str:
    """Covers all of an entry's keys. Its owner reads it out, so that signers know the entry to be the owner's."""
    return "fingerprint " + sha256(write_entry(entry)).hexdigest()[:32]


def _about(entry: Entry) -> str:
    if isinstance(entry, Node):
        return f"node {entry.name} of {entry.organisation} at {entry.address} ({_seats(entry)}), {fingerprint(entry)}"
    return f"organisation {entry.name} ({entry.role}), {fingerprint(entry)}"


def _settings(charter: Charter) -> dict[str, int]:
    return {"rules": charter.rules, **asdict(charter.limits)}


def contents(charter: Charter) -> list[str]:
    return [*map(_about, _entries(charter)), *(f"{name} {value:,}" for name, value in _settings(charter).items())]


def differences(old: Charter, new: Charter) -> list[str]:
    """Everything that a signer agrees to."""
    before, after = _by_name(_entries(old)), _by_name(_entries(new))
    lines = [f"remove {_about(entry)}" for key, entry in before.items() if key not in after]
    lines += [f"{'change' if key in before else 'add'} {_about(e)}" for key, e in after.items() if before.get(key) != e]
    lines += [f"set {name} to {value:,}" for name, value in _settings(new).items() if _settings(old)[name] != value]
    for chain, point in (new.recovery or {}).items():
        checkpoint = split_note(point.checkpoint.encode())[0]
        lines.append(f"restart the {chain} chain after leaf {checkpoint.size:,}, root {checkpoint.root.hex()}")
    return lines
