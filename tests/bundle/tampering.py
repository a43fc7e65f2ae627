"""Ways to change a bundle, as someone with a ZIP tool and no key would."""

from hashlib import sha256
from zipfile import ZIP_STORED, ZipFile

import pytest

from wayseal.bundle.findings import BundleFailed
from wayseal.bundle.verify import verify_bundle


def members_of(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(path, members, compression=ZIP_STORED):
    with ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def reindexed(members):
    """With the bundle's own index rewritten to match."""
    indexed = {name: data for name, data in members.items() if name != "SHA256SUMS" and not name.startswith("seals/")}
    index = "".join(f"{sha256(data).hexdigest()}  {name}\n" for name, data in indexed.items())
    return members | {"SHA256SUMS": index.encode()}


def without(members, *parts):
    return {name: data for name, data in members.items() if not any(part in name for part in parts)}


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def failure(path, members, genesis):
    with pytest.raises(BundleFailed) as failed:
        verify_bundle(pack(path, members), genesis)
    return failed.value.findings


def named(findings):
    return {record for problem in findings.problems for record in problem.records}


def statuses(findings):
    return {each.record: each.status for each in findings.records()}


def records_in(member, records):
    """Those of `records` that a member holds or proves."""
    if member.startswith("files/"):
        return {member.split("/")[1]}
    return {record for record in records if member.startswith(f"batches/{record[:64]}.")}


def assert_every_change_fails(bundle, genesis, scratch):
    """Change, drop and swap each member, with the index left alone and rewritten. The right records must be named."""
    members, path = members_of(bundle), scratch / "tampered.zip"
    records = set(statuses(verify_bundle(bundle, genesis)))
    names = list(members)
    for name, other in zip(names, names[1:] + names[:1], strict=True):
        changes = [
            members | {name: flipped(members[name], len(members[name]) // 2) if members[name] else b"x"},
            {each: data for each, data in members.items() if each != name},
            members | {name: members[other], other: members[name]},
        ]
        for changed in changes + [reindexed(each) for each in changes if name != "SHA256SUMS"]:
            if changed != members:
                blamed, own = named(failure(path, changed, genesis)), records_in(name, records)
                assert blamed & own if own and name.endswith(".records") else blamed >= own, name
