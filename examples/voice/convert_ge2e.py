"""Makes the shipped speaker encoder from Resemblyzer's: `python convert_ge2e.py WHEEL OUTPUT`. It needs torch.

Resemblyzer is by Corentin Jemine and Resemble AI, under Apache-2.0. Its weights are only rounded to float16.
"""

import io
import sys
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

import librosa
import torch

from wayseal_ml import model_file
from wayseal_ml.speaker import audio, ge2e, speech

CHECKPOINT_SHA256 = "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e"
CREDIT = "Resemblyzer 0.1.4, by Corentin Jemine and Resemble AI (Apache-2.0), rounded to float16"

with ZipFile(sys.argv[1]) as wheel:
    checkpoint = wheel.read("resemblyzer/pretrained.pt")
if sha256(checkpoint).hexdigest() != CHECKPOINT_SHA256:
    sys.exit(f"{sys.argv[1]} does not hold the weights of Resemblyzer 0.1.4")
state = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)["model_state"]
arrays = {name: each.half().numpy() for name, each in state.items() if name.startswith(("lstm.", "linear."))}
arrays["mel"] = librosa.filters.mel(sr=audio.RATE, n_fft=speech.WINDOW, n_mels=40)
Path(sys.argv[2]).write_bytes(model_file.encode(ge2e.About(CREDIT), arrays))
