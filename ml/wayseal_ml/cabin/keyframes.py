"""The three ways to choose the frames that stand for a shot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from wayseal.files import StrPath
from wayseal_ml.cabin.clustering import adaptive_cluster
from wayseal_ml.cabin.footage import open_footage
from wayseal_ml.cabin.pictures import Picture, Thinned, is_near, picture_of
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal_ml.cabin.backbones import Backbone, Features

Strategy = Literal["random", "centre", "cluster"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
MAX_CLUSTERED = 900


@dataclass(frozen=True)
class KeyFrames:
    frames: list[int]
    """Counted from 0, in the order in which they are shown."""
    times_s: list[float] | None
    """None for a folder of images."""
    total: int
    damage: str | None


def features_of(encoder: "Backbone", pictures: Sequence[Picture]) -> "Features":
    """A picture that is near the last one encoded takes its features, so a still stretch keeps its weight for free."""
    distinct: list[Picture] = []
    rows = []
    for picture in pictures:
        if not distinct or not is_near(distinct[-1], picture):
            distinct.append(picture)
        rows.append(len(distinct) - 1)
    return encoder.features(distinct)[rows]


def choose(strategy: Strategy, count: int, features: Callable[[], "Features"], rng: np.random.Generator) -> list[int]:
    """Among `count` frames. Only clustering asks for their features."""
    if strategy not in STRATEGIES:
        raise Refused("bad-strategy", f"key frames are chosen by {', '.join(STRATEGIES)}, not by {strategy!r}")
    if strategy == "cluster":
        return adaptive_cluster(features())
    return [count // 2 if strategy == "centre" else int(rng.integers(count))]


def key_frames(
    video: StrPath,
    strategy: Strategy = "cluster",
    *,
    encoder: str = "clip",
    weights: StrPath | None = None,
    seed: int = 0,
) -> KeyFrames:
    """Of a file or a folder of images. A long video is clustered on an even sample of its frames."""
    times_s, sample = [], Thinned[tuple[int, Picture]](MAX_CLUSTERED)
    with open_footage(video, fps=1) as source:
        if source.is_live:
            raise Refused("bad-source", f"{source.name} has no end; key frames are picked from a file")
        for frame in source.frames():
            times_s.append(frame.time_s)
            if strategy == "cluster" and sample.wants_next():
                sample.items.append((frame.index, picture_of(frame)))

    def features() -> "Features":
        from wayseal_ml.cabin.backbones import Backbone  # The other strategies need not wait for torch.

        return features_of(Backbone.pretrained(encoder, weights), [picture for _, picture in sample.items])

    chosen = choose(strategy, len(times_s), features, np.random.default_rng(seed))
    frames = [sample.items[place][0] for place in chosen] if sample.items else chosen
    shown_s = None if Path(video).is_dir() else [round(times_s[index], 3) for index in frames]
    return KeyFrames(frames, shown_s, len(times_s), source.damage)
