"""The charters that are signed offline and passed from hand to hand: the genesis file, and recovery records."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from wayseal.files import StrPath, read_small, write_public
from wayseal.inputs import check_name
from wayseal.profile import Profile, load_genesis
from wayseal_protocol import amendment
from wayseal_protocol.amendment import Entry, Holdings
from wayseal_protocol.charter import Charter, Document, Organisation, OrganisationRole, SignedCharter
from wayseal_protocol.era import Recovery
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.tlog import read_proof
from wayseal_protocol.trust import Transitions, Trust
from wayseal_protocol.wire import CHAINS, decode_json, encode_json


@dataclass(frozen=True)
class Signing:
    digest: str
    changes: list[str]
    signed: list[str]
    needed: int


def new_organisation(
    path: StrPath, name: str, role: OrganisationRole, genesis: StrPath | None = None, passphrase: str | None = None
) -> Path:
    """Make an admin's profile. Returns the file with the organisation's public entry."""
    name = check_name(name, "organisation")
    admin = Profile.create(path, f"admin@{name}", load_genesis(genesis) if genesis else None, passphrase=passphrase)
    entry = admin.path / "entry.json"
    write_public(entry, amendment.write_entry(Organisation(name, role, admin.signer.public_key)))
    return entry


def _write_new(path: Path, contents: bytes) -> None:
    if path.exists():
        raise Refused("exists", f"{path} exists, and may hold signatures; choose another file")
    write_public(path, contents)


def _signed(charter: SignedCharter, authority: Charter, admin: Profile) -> SignedCharter:
    for organisation in authority.organisations:
        if organisation.admin_key == admin.signer.public_key:
            return charter.with_signature(organisation.name, charter.sign(admin.signer))
    raise Refused("not-allowed", f"the key of {admin.name} is not that of any organisation's admin")


def _read_draft(path: StrPath) -> SignedCharter:
    draft = SignedCharter.from_file(read_small(path, "a genesis file"), "genesis file")
    if draft.charter.number:
        raise Refused("bad-genesis", f"{path} is charter {draft.charter.number}, not a genesis file")
    return draft


def draft_genesis(
    path: StrPath, name: str, entries: Iterable[Entry], limits: Mapping[str, int] | None = None
) -> Signing:
    draft = amendment.first_charter(check_name(name, "network"), entries, secrets.token_bytes(32), limits or {})
    _write_new(Path(path), draft.to_file())
    return show_genesis(path)


def show_genesis(path: StrPath) -> Signing:
    draft = _read_draft(path)
    charter = draft.charter
    return Signing(
        draft.digest.hex(), amendment.contents(charter), draft.approvers(charter), len(charter.organisations)
    )


def sign_genesis(path: StrPath, admin: Profile) -> Signing:
    draft = _read_draft(path)
    write_public(Path(path), _signed(draft, draft.charter, admin).to_file(), force=True)
    return show_genesis(path)


class RecoveryFile(Document, frozen=True):
    format: Literal[1]
    transitions: Transitions
    """They lead from genesis to the charter whose organisations must sign."""
    record: SignedCharter

    @classmethod
    def read(cls, path: StrPath) -> "RecoveryFile":
        return decode_json(read_small(path, "a recovery record"), cls, "recovery record")

    def _trust(self, genesis: SignedCharter) -> Trust:
        trust = Trust(genesis)
        trust.learn(self.transitions)
        if self.record.charter.previous != trust.signed_charter.digest:
            raise Unproved("bad-recovery", "the recovery record does not follow this network's charter")
        return trust

    def signing(self, genesis: StrPath | SignedCharter) -> Signing:
        trust = self._trust(genesis if isinstance(genesis, SignedCharter) else load_genesis(genesis))
        points, old = Recovery((self.record,)), trust.charter
        for chain in CHAINS:
            note = points.point(chain).checkpoint.encode()
            trust.era_of(chain, note).check_note(note)
        changes = amendment.differences(old, self.record.charter)
        return Signing(self.record.digest.hex(), changes, self.record.approvers(old), old.majority())

    def verified(self, genesis: SignedCharter) -> Recovery:
        trust = self._trust(genesis)
        recovery = amendment.recovery_of(trust, self.record)
        for chain in CHAINS:
            trust.era_of(chain, recovery.point(chain).checkpoint.encode()).recovered(recovery)
        return recovery


def draft_recovery(
    path: StrPath,
    genesis: StrPath,
    sources: Iterable[StrPath],
    add: Iterable[Entry] = (),
    remove_nodes: Iterable[str] = (),
    remove_organisations: Iterable[str] = (),
    limits: Mapping[str, int] | None = None,
) -> Signing:
    """`sources` are nodes' holdings and, should anyone have a later one than those, exported receipts."""
    trust, notes = Trust(load_genesis(genesis)), {chain: list[bytes]() for chain in CHAINS}
    for source in sources:
        contents = read_small(source, "a node's holdings or a receipt")
        if Path(source).suffix == ".tlog-proof":
            notes["notary"].append(read_proof(contents).checkpoint)
        else:
            holdings = decode_json(contents, Holdings, f"holdings in {source}")
            trust.learn(holdings.transitions)
            for chain, note in holdings.checkpoints.items():
                notes[chain].append(note)
    points = amendment.recovery_points(trust, notes)
    record = amendment.amend(trust.signed_charter, add, remove_nodes, remove_organisations, limits, points)
    file = RecoveryFile(1, trust.transitions, record)
    _write_new(Path(path), encode_json(file))
    return file.signing(trust.genesis)


def sign_recovery(path: StrPath, admin: Profile) -> Signing:
    file = RecoveryFile.read(path)
    file = replace(file, record=_signed(file.record, file._trust(admin.genesis).charter, admin))
    signing = file.signing(admin.genesis)
    write_public(Path(path), encode_json(file))
    return signing
