"""Makes the synthetic speech on which the shipped check is trained and measured: `python synthesise.py FOLDER`.

It needs the program espeak-ng and `pip install piper-tts`. Piper draws its own noise, so no two runs are identical.
"""

import random
import subprocess
import sys
import wave
from pathlib import Path

from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

WORDS = ["Stop", "Open", "Start", "Go back", "Slower", "Home", "Seven", "Unlock", "Turn left", "Cancel", "Park", "Four"]
OPENINGS = ["Please drive to", "We should stop near", "Find a way around", "How far is it to", "Wait for me behind"]
PLACES = ["the old harbour", "my sister's school", "a quiet village", "the northern bridge", "that yellow garage"]
ENDINGS = ["before it gets dark.", "and switch the heating off.", "if the road is clear.", "in about twenty minutes."]
ESPEAK_LANGUAGES = ["en-us", "en-gb", "de", "es", "fr", "it"]
ESPEAK_VARIANTS = ["m1", "m2", "m3", "m4", "m7", "f1", "f2", "f3", "f4", "f5", "klatt", "klatt2"]
PIPER_VOICES = ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"]

folder, chance = Path(sys.argv[1]), random.Random(0)


def place(generator: str, text: str, name: str) -> Path:
    """Single words are kept apart, for measuring only: the real speech in training has none."""
    (inner := folder / (generator + "-words" * (text in WORDS))).mkdir(parents=True, exist_ok=True)
    return inner / name


def texts(words: int, sentences: int) -> list[str]:
    made = [" ".join(map(chance.choice, (OPENINGS, PLACES, ENDINGS))) for _ in range(sentences)]
    return chance.sample(WORDS, words) + made


for variant in ESPEAK_VARIANTS:
    for number, text in enumerate(texts(4, 4)):
        voice, pitch, speed = f"{chance.choice(ESPEAK_LANGUAGES)}+{variant}", *chance.choices(range(30, 70), k=2)
        file = place("espeak-ng", text, f"{variant}-{number}.wav")
        subprocess.run(["espeak-ng", f"-v{voice}", f"-p{pitch}", f"-s{speed + 110}", "-w", file, text], check=True)

for name in PIPER_VOICES:
    model = f"en/{name.replace('-', '/')}/{name}.onnx"
    piper = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", model + suffix) for suffix in ("", ".json")))
    for number, text in enumerate(texts(12, 12)):
        with wave.open(str(place("piper", text, f"{name}-{number}.wav")), "wb") as sound:
            piper.synthesize_wav(text, sound, SynthesisConfig(length_scale=chance.uniform(0.9, 1.3)))
