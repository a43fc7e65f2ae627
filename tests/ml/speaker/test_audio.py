"""Real files give one answer, and what is not speech is refused with the reason."""

from io import BytesIO

import numpy as np
import pytest

from tests.ml.speaker.sounds import save, vowel
from wayseal_ml.speaker import audio, speech
from wayseal_ml.speaker.audio import RATE
from wayseal_ml.speaker.conditions import with_noise
from wayseal_ml.speaker.utterances import utterances
from wayseal_protocol.errors import Refused

TIMES = np.arange(2 * RATE) / RATE


@pytest.mark.parametrize(
    ("name", "codec", "rate", "gains"),
    [
        ("a.wav", "pcm_s24le", 44_100, (1, -1)),
        ("a.wav", "pcm_f32le", 96_000, (0, 0.1)),
        ("a.wav", "pcm_s16le", 8000, (1,)),
        ("a.flac", "flac", 22_050, (1, 1)),
        ("a.mp3", "libmp3lame", 44_100, (1, 1)),
        ("a.m4a", "aac", 48_000, (1,)),
        ("a.opus", "libopus", 48_000, (1,)),
    ],
)
def test_every_format_gives_the_same_answer(pair, command, commands, tmp_path, name, codec, rate, gains):
    for clip, speaker in ((command, "Ana"), (commands / "strangers" / "13_open_10.flac", None)):
        assert pair.identify(save(tmp_path / name, audio.read(clip), codec, rate, gains)).speaker == speaker


def test_silence_around_a_command_changes_nothing(pair, command):
    padded = pair.identify(np.pad(audio.read(command), 5 * RATE))
    assert padded.speaker == "Ana" and padded.score == pytest.approx(pair.identify(command).score, abs=0.03)


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (np.zeros(0), "too-short"),
        (vowel(120, 0)[6000:9000], "too-short"),
        (np.zeros(RATE), "silence"),
        (np.full(RATE, 0.3), "silence"),
        (np.sin(2 * np.pi * 200 * TIMES), "noise"),
        *((with_noise(vowel(120, 0), -40, slope, np.random.default_rng(0)) / 100, "noise") for slope in (0, 1, 2)),
        (np.random.default_rng(0).normal(0, 0.1, len(TIMES)) * (TIMES % 0.5 < 0.2), "noise"),
    ],
)
def test_what_is_not_speech_is_named(samples, reason):
    assert speech.examine(samples.astype(np.float32)) == reason


def test_bad_files_are_refused_by_name(tmp_path):
    sound = save(tmp_path / "long.wav", np.zeros(3 * RATE))
    for data in (b"", b"words", sound.read_bytes()[:20], f"ffconcat version 1.0\nfile {sound}\n".encode()):
        with pytest.raises(Refused, match="it is not WAV"):
            audio.decode(data, "it")
    with pytest.raises(Refused, match="longer than 2 seconds"):
        audio.read(sound, 2)
    with pytest.raises(Refused, match="not numbers"):
        audio.read(save(tmp_path / "nan.wav", np.full(RATE, np.nan), "pcm_f32le"))


def test_a_stream_is_cut_at_its_pauses(tmp_path):
    drive = np.concatenate([np.pad(vowel(120, seed), RATE) for seed in range(3)])
    data = save(tmp_path / "drive.wav", with_noise(drive, 15, 1, np.random.default_rng(0))).read_bytes()
    found = [*utterances(audio.stream(BytesIO(data), "it"))]
    assert [each.start_s for each in found] == pytest.approx([1, 4, 7], abs=0.2)
    assert all(isinstance(speech.examine(each.samples), speech.Speech) for each in found)
