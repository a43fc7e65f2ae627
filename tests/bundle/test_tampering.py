"""A bundle verifies as it was exported, however it is zipped, and in no other form."""

import asyncio
import json
import random
import shutil
import subprocess
import warnings
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import msgspec
import pytest

from tests.bundle.tampering import (
    assert_every_change_fails,
    failure,
    flipped,
    members_of,
    named,
    pack,
    reindexed,
    statuses,
    without,
)
from tests.chains import make_genesis
from wayseal import Refused, Unproved, WaysealError
from wayseal.bundle.verify import verify_bundle
from wayseal_protocol.batch import Opening

START = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def case(cluster, tmp_path_factory):
    """An order with ten readings and two files, exported whole, narrowed and again later, and another order."""
    folder = tmp_path_factory.mktemp("case")

    async def build():
        order, other = await cluster.open_order("vehicle-1"), await cluster.open_order("vehicle-1")
        async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
            times = [START + timedelta(seconds=n) for n in range(10)]
            readings = await vehicle.submit_many(order, [b"speed=%d" % (80 + n) for n in range(10)], at=times)
            files = [await vehicle.submit(order, b"%b footage" % side, "video", name="a.mp4") for side in (b"L", b"R")]
            stranger = await vehicle.submit(other, b"another order", name="other.txt")
            await platform.bundles.export(folder / "window.zip", order=order, since=times[3], until=times[6])
            await platform.bundles.export(folder / "whole.zip", order=order)
            await platform.bundles.export(folder / "other.zip", order=other)
        return SimpleNamespace(
            readings=[each.record for each in readings],
            files=[each.record for each in files],
            stranger=stranger.record,
            genesis=cluster.genesis_file,
            **{name: members_of(folder / f"{name}.zip") for name in ("whole", "window", "other")},
            path=folder / "whole.zip",
        )

    return asyncio.run(build())


@pytest.fixture
def fails(case, tmp_path):
    return lambda members: failure(tmp_path / "changed.zip", members, case.genesis)


@pytest.fixture(params=[dict, reindexed], ids=["index kept", "index rewritten"])
def index(request):
    return request.param


def test_changing_dropping_or_swapping_any_member_fails_and_names_its_records(case, tmp_path):
    assert set(statuses(verify_bundle(case.path, case.genesis)).values()) == {"intact"}
    assert_every_change_fails(case.path, case.genesis, tmp_path)


def test_no_byte_of_a_proof_is_spare(case, fails):
    """The seal cannot be in the index that it seals, so it has only its own strictness."""
    (seal,) = [name for name in case.whole if name.startswith("seals/")]
    proof = case.whole[seal]
    for at in [*range(0, len(proof), 23), *range(len(proof) - 120, len(proof), 3)]:
        fails(case.whole | {seal: flipped(proof, at)})
    fails(case.whole | {seal: proof + proof.splitlines(True)[-1].replace(b"wayseal/", b"other/")})


@pytest.mark.parametrize(
    ("old", "new", "wrong"),
    [
        (b"speed=84", b"speed=48", {4: "altered"}),
        (b"speed=84", b"speed=4", {4: "altered"}),
        (b"speed=84\n", b"", {4: "missing"}),
        (b"speed=84\nspeed=85", b"speed=85\nspeed=84", {4: "altered", 5: "altered"}),
    ],
)
def test_an_edit_among_small_records_is_blamed_on_those_alone(case, fails, index, old, new, wrong):
    member = f"batches/{case.readings[0][:64]}.records"
    findings = fails(index(case.whole | {member: case.whole[member].replace(old, new)}))
    expected = {case.readings[n]: status for n, status in wrong.items()}
    assert {record: status for record, status in statuses(findings).items() if status != "intact"} == expected
    assert named(findings) == set(expected)


@pytest.mark.parametrize("place", [b"speed=85\n", b"speed=89\n"])
def test_a_line_added_to_a_batch_fails(case, fails, index, place):
    member = f"batches/{case.readings[0][:64]}.records"
    changed = case.whole | {member: case.whole[member].replace(place, place + b"speed=0\n")}
    assert named(fails(index(changed))) >= {case.readings[6]}


def test_two_files_swapped_with_their_openings_are_both_named(case, fails, index):
    left, right = (record[:64] for record in case.files)
    changed = dict(case.whole)
    for pattern in ("files/{}-0/a.mp4", "batches/{}.json"):
        changed[pattern.format(left)], changed[pattern.format(right)] = (
            case.whole[pattern.format(right)],
            case.whole[pattern.format(left)],
        )
    assert named(fails(index(changed))) == set(case.files)


@pytest.mark.parametrize("which", ["readings", "files"])
def test_a_batch_removed_without_a_trace_is_still_named(case, fails, index, which):
    batch = getattr(case, which)[-1][:64]
    lost = {record for record in case.readings + case.files if record.startswith(batch)}
    findings = fails(index(without(case.whole, batch)))
    assert named(findings) == lost
    assert {statuses(findings)[record] for record in lost} == {"missing"}


def test_a_dropped_record_cannot_be_passed_off_as_withheld(case, fails, index):
    record = case.files[0]
    contents = json.loads(case.whole["bundle.json"]) | {"unopened": {record[:64]: "no-key"}}
    excused = without(case.whole, record, record[:64] + ".json") | {"bundle.json": json.dumps(contents).encode()}
    assert statuses(fails(index(excused)))[record] == "missing"
    member = f"batches/{record[:64]}.json"
    (opening,) = msgspec.json.decode(case.whole[member], type=list[Opening])
    hidden = msgspec.json.encode([{"commitment": opening.commitment(), "because": "unreadable"}])
    assert statuses(fails(index(without(case.whole, record) | {member: hidden})))[record] == "missing"


def test_the_scope_cannot_be_narrowed_by_borrowing_another_export(case, fails, index):
    """The narrower export is in the wider one's listing, so its proof is at hand. Its seal is of another index."""
    narrowed = without(case.whole, "seals/", *case.files) | {"bundle.json": case.window["bundle.json"]}
    narrowed |= {name: data for name, data in case.window.items() if name.startswith("seals/")}
    assert any("SHA256SUMS is altered" in problem.message for problem in fails(index(narrowed)).problems)
    assert named(fails(index(without(case.whole, *case.files)))) == set(case.files)


def test_true_records_from_outside_the_scope_cannot_be_added(case, fails, index):
    def take(source, part):
        return {name: data for name, data in source.items() if part in name}

    assert named(fails(index(case.whole | take(case.other, case.stranger[:64])))) == {case.stranger}
    assert case.files[0] in named(fails(index(case.window | take(case.whole, case.files[0][:64]))))
    assert case.readings[0] in named(fails(index(case.window | take(case.whole, case.readings[0][:64]))))


@pytest.mark.parametrize("name", ["genesis.json", "../notes.txt", f"files/{'0' * 64}-0/clip.mp4", "seals/notes.txt"])
def test_an_added_member_fails(case, fails, index, name):
    (problem, *_) = [each for each in fails(index(case.whole | {name: b"{}"})).problems if "SUMS" not in each.message]
    assert name in problem.message or problem.records == [f"{'0' * 64}-0"]


def test_a_missing_enrolment_names_what_that_vehicle_signed(case, fails):
    assert named(fails(without(case.whole, "member-vehicle-1"))) == {*case.readings, *case.files}


def test_only_the_verifiers_genesis_file_counts(case, fails, tmp_path):
    forged = make_genesis()
    (tmp_path / "genesis.json").write_bytes(forged.to_file())
    with pytest.raises(Unproved, match="the bundle is from network"):
        verify_bundle(case.path, tmp_path / "genesis.json")
    contents = json.loads(case.whole["bundle.json"]) | {"network": forged.digest.hex()}
    renamed = reindexed(case.whole | {"bundle.json": json.dumps(contents).encode()})
    assert "intact" not in statuses(failure(tmp_path / "b.zip", renamed, tmp_path / "genesis.json")).values()


@pytest.mark.parametrize("folder", ["", "./", "Case 12 \N{EN DASH} copy/", "a\\b\\"])
def test_a_bundle_zipped_again_still_verifies(case, tmp_path, folder):
    separator = "\\" if "\\" in folder else "/"
    members = {folder + name.replace("/", separator): case.whole[name] for name in sorted(case.whole, reverse=True)}
    litter = {f"{folder}files/": b"", f"{folder}.DS_Store": b"x", "__MACOSX/x/._report.html": b"x"}
    findings = verify_bundle(pack(tmp_path / "again.zip", members | litter, ZIP_DEFLATED), case.genesis)
    assert findings.counts()["intact"] == 12
    assert len(findings.ignored) == 2


@pytest.mark.skipif(not all(map(shutil.which, ["zip", "unzip", "sha256sum"])), reason="needs zip, unzip and sha256sum")
def test_ordinary_tools_unpack_check_and_pack_it(case, tmp_path):
    script = 'unzip -q "$0" -d case && (cd case && sha256sum -c --quiet SHA256SUMS) && zip -qr9 again.zip case'
    subprocess.run(["sh", "-c", script, case.path], cwd=tmp_path, check=True)
    assert verify_bundle(tmp_path / "again.zip", case.genesis).counts()["intact"] == 12


@pytest.mark.parametrize("respell", [str, str.upper, lambda name: name.replace("/", "\\")])
def test_two_members_of_one_name_are_refused(case, tmp_path, respell):
    path = pack(tmp_path / "twice.zip", case.whole)
    with warnings.catch_warnings(action="ignore"), ZipFile(path, "a") as archive:
        archive.writestr(respell(f"files/{case.files[0]}/a.mp4"), b"other footage")
    with pytest.raises(Refused, match="two members called"):
        verify_bundle(path, case.genesis)


def test_zip_bombs_are_refused(case, tmp_path):
    path, zeros = tmp_path / "bomb.zip", bytes(3 << 20)
    with pytest.raises(Refused, match="unpack to more than"):
        verify_bundle(
            pack(path, case.whole | {f"log/{n:064}.tlog-proof": zeros for n in range(30)}, ZIP_DEFLATED), case.genesis
        )
    with pytest.raises(Refused, match="neither stored nor deflated"):
        verify_bundle(pack(path, case.whole, ZIP_BZIP2), case.genesis)
    with ZipFile(pack(path, case.whole), "a") as archive:
        archive.writestr("copy", b"")
        archive.getinfo("copy").header_offset = archive.getinfo("report.html").header_offset
    with pytest.raises(Refused, match="overlap"):
        verify_bundle(path, case.genesis)


def test_damage_to_the_zip_itself_is_an_error_or_harmless(case, tmp_path):
    whole, rng, path = case.path.read_bytes(), random.Random(5), tmp_path / "damaged.zip"
    directory = whole.index(b"PK\x01\x02")
    damaged = [whole[:-40], b"", *(flipped(whole, rng.randrange(directory, len(whole))) for _ in range(150))]
    for data in damaged:
        path.write_bytes(data)
        try:
            verify_bundle(path, case.genesis)
        except WaysealError:
            continue
        assert members_of(path) == case.whole
    path.write_bytes(whole.replace(b"L footage", b"X footage"))
    with pytest.raises(Unproved, match=case.files[0]):
        verify_bundle(path, case.genesis)
