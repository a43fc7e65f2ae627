"""From a spoken command to the investigator's report."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from tests.ml.speaker.sounds import save
from wayseal import kinds
from wayseal.report.last_commands import crashes
from wayseal.report.observations import Noted, Observations
from wayseal_ml.speaker import History, audio
from wayseal_ml.speaker.track import place_at


async def test_a_user_and_a_stranger_are_in_the_accidents_verified_bundle(
    new_cluster, cli, pair, command, commands, tmp_path
):
    cluster = await new_cluster(nodes=1, vehicles=1)
    order, crash = await cluster.open_order("vehicle-1"), datetime.now(UTC).replace(microsecond=0)
    cli("spool", "sync", "--as", cluster.profile("vehicle-1"))
    pair.save(model := tmp_path / "users")
    (broken := tmp_path / "broken.wav").write_text("cut off")
    listen = (
        "speaker",
        "listen",
        model,
        "--order",
        order,
        "--as",
        cluster.profile("vehicle-1"),
        "--wait",
        300,
    )
    stranger, earlier = commands / "strangers" / "13_open_10.flac", crash - timedelta(seconds=12)
    (alias := tmp_path / "alias").symlink_to(model)
    with History.beside(alias):
        for second in (listen, ("speaker", "remove", model), ("speaker", "add", model, "Cy")):
            assert cli(*second, command, fails=True)["error"]["code"] == "busy"
    heard = cli(*listen, command, stranger, broken, "--lat", 48.1, "--lon", 11.5, "--at", earlier, fails=True)[
        "results"
    ]
    stream = save(tmp_path / "cabin.wav", np.pad(audio.read(command), audio.RATE)).read_bytes()
    heard += cli(*listen, "-", "--at", crash + timedelta(seconds=5), "--keep-audio", stdin=stream)["results"]
    decisions = [("Ana", None), (None, "unknown"), (None, "unreadable"), (None, "replay")]
    assert [(each["speaker"], each["refusal"]) for each in heard] == decisions

    async with cluster.connect("vehicle-1") as vehicle, cluster.connect("platform") as platform:
        accident = await vehicle.accidents.report(48.1, 11.5, 50, at=crash)
        records = [kinds.VoiceCommand.decode(await platform.fetch(each["record"])) for each in heard]
        assert len(audio.decode(await platform.fetch(records[3].audio.record), "it")) > audio.RATE / 2
        await platform.bundles.export(bundle := tmp_path / "bundle.zip", accident=accident.id)
    assert [(each.speaker, each.refusal) for each in records] == decisions
    assert {each.model_sha256 for each in records} == {pair.sha256}
    assert (records[0].time, records[0].lat, records[0].audio.record) == (earlier, 48.1, None)
    cli(
        "verify",
        bundle,
        "--genesis",
        cluster.genesis_file,
        "--report",
        report := tmp_path / "report.html",
    )
    last = re.search(f"vehicle-1 before accident {accident.id}(.*?)</table>", report.read_text(), re.DOTALL)[1]
    assert all(text in last for text in (">Ana<", "unknown", ">12.0<", "48.10000")) and "replay" not in last


def test_the_last_admitted_command_is_found_behind_refusals_and_other_vehicles():
    start, observations = datetime(2026, 3, 1, tzinfo=UTC), Observations()

    def note(vehicle, contents):
        observations.noted[contents.kind].append(Noted("id", vehicle, False, contents))

    for second in range(3000):
        speaker = {1990: "Ana", 2500: "Bo"}.get(second)
        note("truck", kinds.VoiceCommand(start + timedelta(seconds=second), speaker, command=str(second)))
    note("van", kinds.VoiceCommand(start + timedelta(seconds=1999), "Cy"))
    note("truck", kinds.Event("collision", start + timedelta(seconds=2000)))
    [crash] = crashes([], observations)
    assert [int(each.contents.command) for each in crash.commands] == [2000, 1999, 1998, 1997, 1996, 1990]


def test_a_place_is_the_nearest_fix_and_never_a_stale_one(tmp_path):
    (log := tmp_path / "gps.csv").write_text("time,lat,lon\n2026-03-01T12:00:00Z,48,11\n2026-03-01T12:00:05Z,49,12\n")
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert place_at(log, noon + timedelta(seconds=4)) == (49, 12)
    assert place_at(log, noon + timedelta(seconds=16)) == place_at(tmp_path / "absent", noon) == (None, None)
