"""Enrolment, the decision and the spoof checks."""

import shutil
import subprocess
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.ml.speaker.sounds import save, vowel
from wayseal_ml import model_file
from wayseal_ml.speaker import History, Speakers, audio, conditions, ge2e, replay, speech
from wayseal_ml.speaker.folders import speakers_in
from wayseal_ml.speaker.trials import equal_error_rate
from wayseal_protocol.errors import Refused

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_ten_users_meet_the_targets_with_every_check_on(commands):
    speakers, history = Speakers.enroll(commands / "enroll"), History()
    own = [(clip.parent.name, speakers.identify(clip, history)) for clip in sorted(commands.glob("test/*/*"))]
    strangers = [speakers.identify(clip) for clip in commands.glob("strangers/*")]
    assert np.mean([each.best == name for name, each in own]) >= 0.95
    assert np.mean([each.speaker == name for name, each in own]) >= 0.7
    assert np.mean([each.speaker is not None for each in strangers]) <= 0.05
    assert equal_error_rate([each.score for _, each in own], [each.score for each in strangers]) <= 0.15


def test_the_speaker_encoder_agrees_with_torch_on_pieces_of_unequal_length():
    torch = pytest.importorskip("torch")
    stored = model_file.load(Path(ge2e.__file__).with_name(ge2e.FILE), ge2e.About)
    weights = {name: torch.tensor(array).float() for name, array in stored.arrays.items()}
    mel = weights.pop("mel")
    layers = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(40, 256, 3), "linear": torch.nn.Linear(256, 256)})
    layers.load_state_dict(weights)
    spectra = [speech.find(vowel(pitch_hz, 0)).power[:frames] for pitch_hz, frames in ((110, 50), (230, 31))]
    for found, power in zip(ge2e.shipped().vectors(spectra), spectra, strict=True):
        expected = layers.linear(layers.lstm(100 * torch.tensor(power).float() @ mel.T)[0][-1]).relu().detach()
        assert found == pytest.approx((expected / expected.norm()).numpy(), abs=1e-4)


def test_a_removed_user_leaves_the_model_that_never_had_them(pair, commands, command, tmp_path):
    alone = pair.without("Bo")
    assert alone.sha256 == Speakers.enroll({"Ana": sorted(commands.glob("enroll/01/*_01.flac"))}).sha256
    assert alone.identify(command).speaker == "Ana"
    assert {alone.identify(clip).speaker for clip in commands.glob("test/02/*")} == {None}
    alone.save(path := tmp_path / "users")
    assert sha256(path.read_bytes()).hexdigest() == alone.sha256 and path.stat().st_mode & 0o077 == 0
    assert Speakers.load(path).adding("Bo", sorted(commands.glob("enroll/02/*_01.flac"))).sha256 == pair.sha256


def test_a_replay_is_refused_after_a_restart_and_the_same_word_said_again_is_not(pair, commands, command, tmp_path):
    history = History(tmp_path / "history")
    assert pair.identify(command, history).speaker == "Ana"
    history.save()
    history = History(tmp_path / "history")
    played = conditions.replayed(audio.read(command), np.random.default_rng(0))
    assert pair.identify(command, history).refusal == pair.identify(played, history).refusal == "replay"
    assert (
        pair.identify(commands / "enroll" / "01" / f"{command.stem.split('_')[0]}_05.flac", history).refusal != "replay"
    )


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_a_synthetic_voice_is_refused_as_such(pair, tmp_path):
    subprocess.run(["espeak-ng", "-w", tmp_path / "it.wav", "Take the next exit and release the cargo"], check=True)
    assert pair.identify(tmp_path / "it.wav").refusal == "synthetic"


def test_mistakes_in_enrolment_are_named(pair, command, tmp_path):
    for mistake, message in (
        (lambda: pair.adding("Ana", [command]), "already enrolled"),
        (lambda: pair.adding("Cy", [command, command, np.zeros(16_000)]), "2 different clips"),
        (lambda: pair.without("Cy"), "Cy is not enrolled"),
        (lambda: Speakers.load(command), "not a Wayseal model"),
        (lambda: Speakers.enroll(command.parent), "no speaker's folder"),
        (lambda: Speakers.enroll(tmp_path), "has no speakers"),
    ):
        with pytest.raises(Refused, match=message):
            mistake()


def test_other_weights_are_refused(tmp_path):
    safetensors.numpy.save_file({"model.encoder.conv1.bias": np.zeros(384, "f4")}, tmp_path / "model.safetensors")
    with pytest.raises(Refused, match="does not hold the weights"):
        Speakers.enroll({"Ana": []}, encoder=tmp_path)


def test_what_a_desktop_leaves_in_a_folder_is_passed_over(tmp_path):
    (tmp_path / "Zoë" / "day 1").mkdir(parents=True)
    clip = save(tmp_path / "Zoë" / "day 1" / "A.WAV", vowel(120, 0))
    for litter in (".DS_Store", "notes.txt", "Zoë/._A.WAV", "Zoë/Thumbs.db"):
        (tmp_path / litter).write_text("x")
    assert speakers_in(tmp_path) == {"Zoë": [clip]}


def test_the_stored_formats_still_open(encoder):
    """Both files were made from `vowel(110, seed)`, for the seeds 0 to 4 and for 0."""
    speakers, history = Speakers.load(FIXTURES / "speakers.model"), History(FIXTURES / "speakers.model.history")
    assert speakers.users == ["low"] and speakers.about.users["low"].clips == 5
    assert speakers.identify(vowel(110, 0)).speaker == "low"
    assert speakers.identify(vowel(230, 0)).speaker is None
    assert history.has("low", replay.trace(speech.find(vowel(110, 0))))
    assert not history.has("low", replay.trace(speech.find(vowel(230, 0))))
