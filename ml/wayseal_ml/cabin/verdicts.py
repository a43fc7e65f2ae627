"""What a model says of one picture, and how the two kinds of model are described in their files."""

from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from wayseal.files import StrPath
from wayseal.kinds import CabinOutcome
from wayseal_ml import model_file
from wayseal_ml.cabin.backbones import Features
from wayseal_ml.cabin.keyframes import Strategy
from wayseal_protocol.errors import Refused

MAX_CLASSES = 200
MAX_SHOT_FRAMES = 256


class Verdict(NamedTuple):
    outcome: CabinOutcome
    behaviour: str | None
    score: float | None
    features: Features
    """One row, by which key frames are chosen."""

    @property
    def finding(self) -> tuple[CabinOutcome, str | None]:
        return self.outcome, self.behaviour


class Calibrated(Struct, frozen=True, tag="calibrated"):
    footage_s: float
    pictures: int


class Recipe(Struct, frozen=True):
    """How shots become key frames, and how a model learns from them."""

    frames: Annotated[int, Meta(ge=1, le=MAX_SHOT_FRAMES)] = 16
    """Every shot is brought to this many frames."""
    strategy: Strategy = "cluster"
    encoder: str = "mobilenetv3-small"
    """Whose features are clustered."""
    fixed_choice: bool = False
    """Always take the middle key frame of a shot, where otherwise each epoch draws one."""
    fine_tune: bool = False
    epochs: Annotated[int, Meta(ge=1, le=1000)] = 20
    seed: Annotated[int, Meta(ge=0)] = 0


class Trained(Struct, frozen=True, tag="trained"):
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_CLASSES)]
    normal: str
    confidence: float
    """A behaviour is named only above this probability."""
    reach: float
    """A picture farther than this from its class's exemplars is unlike the training footage."""
    recipe: Recipe
    seen: tuple[str, ...]
    """The drivers, or the files, that it was trained on, as digests."""


class About(model_file.About, frozen=True, tag="cabin-model/1"):
    backbone: str
    made: Calibrated | Trained


def check_destination(model: StrPath) -> None:
    """Before the long work. A slip of the hand must not put a model in the place of footage."""
    if not (path := Path(model)).parent.is_dir():
        raise Refused("bad-path", f"cannot write to {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise Refused("bad-path", f"cannot write to {path}: it is a folder")
    if path.is_file() and path.stat().st_size:
        try:
            model_file.load(path, About)
        except Refused:
            raise Refused("bad-path", f"will not write over {path}, which is not a cabin model") from None
