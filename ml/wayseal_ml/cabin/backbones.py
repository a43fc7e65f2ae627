"""The pretrained networks that turn a picture into features, and where their weights come from."""

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import safetensors.torch
import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from timm.models.vision_transformer import checkpoint_filter_fn
from torch.nn import functional

from wayseal.files import StrPath
from wayseal_ml.cabin.pictures import Picture
from wayseal_protocol.errors import Refused

Features = NDArray[np.float32]
"""Of length one, so that the product of two is their cosine."""


class _Published(NamedTuple):
    architecture: str
    repository: str
    file: str = "model.safetensors"


LIGHT = "mobilenetv3-small"
CLIP = "clip"
_PUBLISHED = {
    LIGHT: _Published("mobilenetv3_small_100", "timm/mobilenetv3_small_100.lamb_in1k"),
    "mobilenetv3-large": _Published("mobilenetv3_large_100", "timm/mobilenetv3_large_100.ra_in1k"),
    "resnet18": _Published("resnet18", "timm/resnet18.a1_in1k"),
    "resnet34": _Published("resnet34", "timm/resnet34.a1_in1k"),
    "resnet50": _Published("resnet50", "timm/resnet50.a1_in1k"),
    CLIP: _Published(
        "vit_base_patch32_clip_quickgelu_224", "timm/vit_base_patch32_clip_224.openai", "open_clip_model.safetensors"
    ),
}
_CLIP_FEATURES = 512
_PREFIX = "backbone."
_BATCH = 8
_GRID = 4
_MIDDLE_STAGES = 4

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _published(name: str) -> _Published:
    if name not in _PUBLISHED:
        raise Refused("bad-backbone", f"there is no backbone {name!r}; there are {', '.join(_PUBLISHED)}")
    return _PUBLISHED[name]


def _weights_file(name: str, folder: StrPath | None) -> Path:
    _, repository, file = _published(name)
    within = Path(repository.partition("/")[2], file)
    fetch = f"`hf download {repository} {file} --local-dir DIR/{within.parent}`"
    if folder := folder or os.environ.get("WAYSEAL_WEIGHTS"):
        if not (path := folder / within).is_file():
            raise Refused("no-weights", f"the weights of {name} are not at {path}; get them with {fetch}")
        return path
    if isinstance(cached := try_to_load_from_cache(repository, file), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # The hub's client lets through the errors of whichever HTTP library it stands on.
        raise Refused(
            "no-weights",
            f"the weights of {name} could not be downloaded from the model hub ({type(error).__name__}). "
            f"On a machine that reaches it, run {fetch}, then copy DIR here and give `--weights DIR`",
        ) from None


class Backbone:
    """It runs on a GPU where there is one."""

    def __init__(self, name: str) -> None:
        """With random weights."""
        self.name = name
        outputs = _CLIP_FEATURES if name == CLIP else 0
        self.network = cast(Any, timm.create_model(_published(name).architecture, num_classes=outputs))
        self.network.to(DEVICE, memory_format=torch.channels_last).eval()
        self._mean, self._spread = (
            torch.tensor(self.network.pretrained_cfg[key], device=DEVICE).view(3, 1, 1) * 255 for key in ("mean", "std")
        )

    @classmethod
    def pretrained(cls, name: str, weights: StrPath | None = None) -> "Backbone":
        """From the folder `weights` or $WAYSEAL_WEIGHTS, and without either from the model hub or its cache."""
        path, backbone = _weights_file(name, weights), cls(name)
        try:
            state = safetensors.torch.load_file(path)
            state = checkpoint_filter_fn(state, backbone.network) if name == CLIP else state
            backbone.network.load_state_dict({key: state[key] for key in backbone.network.state_dict()})
        except (safetensors.SafetensorError, KeyError, RuntimeError):
            raise Refused("no-weights", f"{path} is damaged, or does not hold the weights of {name}") from None
        return backbone

    @classmethod
    def from_arrays(cls, name: str, arrays: Mapping[str, NDArray[Any]]) -> "Backbone":
        backbone = cls(name)
        network = backbone.network
        network.load_state_dict({key: torch.tensor(arrays[_PREFIX + key]) for key in network.state_dict()})
        return backbone

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {_PREFIX + key: value.cpu().numpy() for key, value in self.network.state_dict().items()}

    def _input(self, pictures: Iterable[Picture]) -> torch.Tensor:
        batch = torch.from_numpy(np.stack(list(pictures))).to(DEVICE).permute(0, 3, 1, 2)
        return (batch - self._mean) / self._spread

    def forward(self, pictures: Iterable[Picture]) -> torch.Tensor:
        return functional.normalize(self.network(self._input(pictures)))

    def features(self, pictures: Iterable[Picture]) -> Features:
        """A row for each of one or more pictures."""
        return _in_batches(self.forward, pictures)

    def cells(self, pictures: Iterable[Picture]) -> Features:
        """As pictures x cells x features: what a MobileNet sees in each cell of a grid.

        They come from the middle of the network, which still tells shapes apart and is not yet about named things.
        """

        def forward(batch: list[Picture]) -> torch.Tensor:
            stem = self.network.bn1(self.network.conv_stem(self._input(batch)))
            grid = functional.adaptive_avg_pool2d(self.network.blocks[:_MIDDLE_STAGES](stem), _GRID)
            return functional.normalize(grid).flatten(2).transpose(1, 2)

        return _in_batches(forward, pictures)


@torch.inference_mode()
def _in_batches(forward: Callable[[list[Picture]], torch.Tensor], pictures: Iterable[Picture]) -> Features:
    remaining, rows = iter(pictures), []
    while batch := list(islice(remaining, _BATCH)):
        rows.append(forward(batch).cpu().numpy())
    return np.concatenate(rows)


def nearest_distances(features: Features, exemplars: Features) -> NDArray[np.float32]:
    """From each row to its nearest exemplar, as one less their cosine. Leading axes are kept apart."""
    cosines = torch.from_numpy(features) @ torch.from_numpy(exemplars).transpose(-1, -2)
    return (1 - cosines.amax(dim=-1)).clamp(min=0).numpy()
