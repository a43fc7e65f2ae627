"""`wayseal video keyframes`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wayseal_cli.commands.video import app
from wayseal_cli.invocation import command
from wayseal_cli.output import Result, say, table

BackboneName = Literal["mobilenetv3-small", "mobilenetv3-large", "resnet18", "resnet34", "resnet50", "clip"]
StrategyOption = Annotated[Literal["cluster", "centre", "random"], typer.Option(help="How key frames are chosen.")]
EncoderOption = Annotated[BackboneName, typer.Option(help="Whose features are clustered.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32, metavar="N", help="For what is chosen at random.")]
WeightsOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Pretrained weights. Default: $WAYSEAL_WEIGHTS, or else the model hub."),
]


@command(app, extra="vision")
def keyframes(
    video: Annotated[Path, typer.Argument(metavar="IN", help="A video, or a folder of its frames.")],
    strategy: StrategyOption = "cluster",
    encoder: EncoderOption = "clip",
    weights: WeightsOption = None,
    seed: SeedOption = 0,
) -> Result:
    """Pick the frames that stand for a video. `--encoder mobilenetv3-small` is far quicker than CLIP."""
    from wayseal_ml.cabin.keyframes import key_frames

    found = key_frames(video, strategy, encoder=encoder, weights=weights, seed=seed)
    if found.damage:
        say(f"warning: {video}: {found.damage}", error=True)
    seconds = [f"{time_s:.3f}" for time_s in found.times_s] if found.times_s else ["-"] * len(found.frames)
    rows = table(zip(found.frames, seconds, strict=True), ("FRAME", "SECOND"))
    return Result(found, [*rows, f"{len(found.frames)} of {found.total:,} frames, counted from 0"])
