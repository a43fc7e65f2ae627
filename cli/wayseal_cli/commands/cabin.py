"""`wayseal cabin`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.commands.keyframes import BackboneName, EncoderOption, SeedOption, StrategyOption, WeightsOption
from wayseal_cli.invocation import command, group
from wayseal_cli.output import Result, progress_bar, say, table

if TYPE_CHECKING:
    from wayseal_ml.cabin.keyframes import Strategy
    from wayseal_ml.cabin.scoring import Figures, Scores

app = group("Train, evaluate and calibrate the models that watch a cabin.")

DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of CLASS/[DRIVER/]FILE, or Drive&Act.")]
OutputOption = Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help="The file to write.")]
ViewOption = Annotated[str, typer.Option(metavar="NAME", help="Which of Drive&Act's cameras.")]
PlotOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the confusion matrix: PNG, SVG or PDF.")]
FpsOption = Annotated[float | None, typer.Option(metavar="N", help="Frames a second, of a folder of images.")]


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}", error=True)


def _three(figures: "Figures") -> list[str]:
    return [f"{value:.3f}" for value in (figures.precision, figures.recall, figures.f1)]


def _top3(scores: "Scores") -> str:
    return "-" if scores.top3 is None else f"{scores.top3:.3f}"


def _check_plot(plot: Path | None) -> None:
    if plot:
        from wayseal_ml.figures import format_of

        format_of(plot)


def _report(scores: "Scores", ablation: "dict[Strategy, Scores]", plot: Path | None) -> list[str]:
    from wayseal_ml.cabin.scoring import plot_confusion

    if plot:
        plot_confusion(scores, plot)
    named = [*scores.classes.items(), ("(macro)", scores.macro), ("(weighted)", scores.weighted)]
    rows = [(name, *_three(figures), f"{figures.shots:,}") for name, figures in named]
    lines = ["", *table(rows, ("CLASS", "PRECISION", "RECALL", "F1", "SHOTS")), "", f"Top-3: {_top3(scores)}"]
    verdicts = scores.key_frames
    lines.append(
        f"Key frames, as the monitor judges them: {verdicts.right:,} right, {verdicts.unsure:,} unsure, "
        f"{verdicts.missed:,} missed, {verdicts.misnamed:,} misnamed, {verdicts.falsely_accused:,} falsely accused"
    )
    if ablation:
        heading = ("KEY FRAMES", "MACRO P", "R", "F1", "WEIGHTED P", "R", "F1", "TOP-3")
        rows = [(name, *_three(each.macro), *_three(each.weighted), _top3(each)) for name, each in ablation.items()]
        lines += ["", *table(rows, heading)]
    return lines


@command(app, extra="vision")
def calibrate(
    footage: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Files, folders of images, a camera or a stream.")
    ],
    output: OutputOption,
    start: Annotated[float, typer.Option("--from", min=0, metavar="SECOND", help="Skip what comes before.")] = 0,
    end: Annotated[float | None, typer.Option("--to", min=0, metavar="SECOND", help="Stop there.")] = None,
    fps: FpsOption = None,
    weights: WeightsOption = None,
) -> Result:
    """Learn one cabin's normal look from unlabelled footage. The monitor then records what is unusual."""
    from wayseal_ml.cabin import calibration

    done = calibration.calibrate(footage, output, start_s=start, end_s=end, fps=fps, weights=weights)
    _warn(done.warnings)
    return Result(done, [f"Wrote {output} from {done.footage_s:,.1f} s of footage", f"SHA-256 {done.sha256}"])


@command(app, extra="vision")
def train(
    data: DataArgument,
    output: OutputOption,
    backbone: Annotated[BackboneName, typer.Option(help="The pretrained network.")] = "mobilenetv3-small",
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Train the backbone too. It wants a GPU.")] = False,
    normal: Annotated[str, typer.Option(metavar="CLASS", help="The class that raises no event.")] = "normal",
    test_driver: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Hold out this one; repeat it. Default: a fifth of them.")
    ] = None,
    no_test: Annotated[bool, typer.Option("--no-test", help="Hold nothing out for a test.")] = False,
    strategy: StrategyOption = "cluster",
    encoder: EncoderOption = "mobilenetv3-small",
    fixed_choice: Annotated[
        bool, typer.Option("--fixed-choice", help="Take each shot's middle key frame, not one at random.")
    ] = False,
    frames: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Each shot is brought to so many.")] = 16,
    epochs: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Passes over the shots.")] = 20,
    ablation: Annotated[bool, typer.Option("--ablation", help="Also train and test the other strategies.")] = False,
    plot: PlotOption = None,
    view: ViewOption = "kinect_color",
    weights: WeightsOption = None,
    seed: SeedOption = 0,
) -> Result:
    """Train a model that names behaviours, and test it on drivers that it has not seen."""
    if no_test and (test_driver or plot or ablation):
        raise typer.BadParameter("--test-driver, --plot and --ablation need the test that --no-test leaves out.")
    _check_plot(plot)
    from wayseal_ml.cabin import training
    from wayseal_ml.cabin.verdicts import Recipe

    with progress_bar(in_bytes=False) as progress:
        done = training.train(
            data,
            output,
            Recipe(frames, strategy, encoder, fixed_choice, fine_tune, epochs, seed),
            backbone=backbone,
            normal=normal,
            test_drivers=() if no_test else test_driver or None,
            ablation=ablation,
            view=view,
            weights=weights,
            progress=progress,
        )
    _warn(done.warnings + ([f"with no test, {plot} is not drawn"] if plot and not done.test else []))
    lines = [
        f"Wrote {output} from {done.shots:,} shots of {', '.join(done.classes)}",
        f"SHA-256 {done.sha256}",
        f"It names a behaviour above a probability of {done.confidence:.4f}.",
        *([f"Tested on drivers {', '.join(done.test_drivers)}"] if done.test_drivers else []),
    ]
    return Result(done, lines + (_report(done.test, done.ablation, plot) if done.test else []))


@command(app, extra="vision")
def evaluate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `wayseal cabin train`.")],
    data: DataArgument,
    plot: PlotOption = None,
    view: ViewOption = "kinect_color",
    weights: WeightsOption = None,
) -> Result:
    """Score a model on labelled footage, leaving out the drivers or files that it was trained on."""
    _check_plot(plot)
    from wayseal_ml.cabin import training

    with progress_bar(in_bytes=False) as progress:
        done = training.evaluate(model, data, view=view, weights=weights, progress=progress)
    first = f"Tested on {done.test.macro.shots:,} shots; {done.left_out:,} files known from training were left out"
    return Result(done, [first, *_report(done.test, done.ablation, plot)])
