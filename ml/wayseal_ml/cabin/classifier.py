"""A backbone with a small perceptron on it, which names a behaviour only when it has good reason."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wayseal_ml.cabin.backbones import DEVICE, Backbone, Features, nearest_distances
from wayseal_ml.cabin.pictures import Picture
from wayseal_ml.cabin.verdicts import Trained, Verdict

_HIDDEN = 256


class Head(torch.nn.Module):
    centre: torch.Tensor
    spread: torch.Tensor

    def __init__(self, features: Features, classes: int) -> None:
        """It centres and scales its input as befits `features`, since one cabin's pictures all lie close together."""
        super().__init__()
        centre = torch.from_numpy(features).mean(dim=0)
        self.register_buffer("centre", centre)
        self.register_buffer("spread", (torch.from_numpy(features) - centre).square().mean().sqrt() + 1e-6)
        self.hidden = torch.nn.Linear(features.shape[1], _HIDDEN)
        self.output = torch.nn.Linear(_HIDDEN, classes)
        self.to(DEVICE).eval()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden = self.hidden((features - self.centre) / self.spread).relu()
        logits: torch.Tensor = self.output(torch.nn.functional.dropout(hidden, 0.5, self.training))
        return logits

    @torch.inference_mode()
    def probabilities(self, features: Features) -> NDArray[np.float64]:
        """In double precision, where a confident answer does not round to one."""
        return self.forward(torch.from_numpy(features).to(DEVICE)).cpu().double().softmax(dim=1).numpy()


@dataclass(frozen=True)
class Classifier:
    backbone: Backbone
    head: Head
    exemplars: list[Features]
    """Of each class."""
    made: Trained

    @classmethod
    def from_arrays(cls, backbone: Backbone, made: Trained, arrays: Mapping[str, NDArray[Any]]) -> "Classifier":
        exemplars = [arrays[f"exemplars.{number}"].copy() for number in range(len(made.classes))]
        head = Head(np.concatenate(exemplars), len(made.classes))
        head.load_state_dict({key: torch.tensor(arrays[f"head.{key}"]) for key in head.state_dict()})
        return cls(backbone, head, exemplars, made)

    def arrays(self) -> dict[str, NDArray[Any]]:
        head = {f"head.{key}": value.cpu().numpy() for key, value in self.head.state_dict().items()}
        exemplars = {f"exemplars.{number}": each for number, each in enumerate(self.exemplars)}
        return self.backbone.arrays() | head | exemplars

    def judge(self, picture: Picture) -> Verdict:
        return self.verdict(self.backbone.features([picture])[0])

    def verdict(self, features: Features) -> Verdict:
        """A network is as confident about footage that it knows nothing of, so the picture must also be familiar."""
        (probabilities,) = self.head.probabilities(features[None])
        best, made = int(probabilities.argmax()), self.made
        score, name = float(probabilities[best]), made.classes[best]
        if nearest_distances(features[None], self.exemplars[best])[0] <= made.reach:
            if name == made.normal and score > 0.5:
                return Verdict("normal", None, score, features)
            if name != made.normal and score > made.confidence:
                return Verdict("behaviour", name, score, features)
        return Verdict("unsure", None, score, features)
