"""`wayseal video`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, group, interruptible
from wayseal_cli.output import Result, progress_bar, table
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal_ml.video.comparison import Trial

app = group("Compress video, compare encoders and pick key frames.")

InputArgument = Annotated[str, typer.Argument(metavar="IN", help="A video file.")]


@command(app, extra="video")
def compress(
    path: InputArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="An .mp4, .mkv or .webm file.")],
    crf: Annotated[int, typer.Option(metavar="N", help="From 1 to 63. Lower is better and larger.")] = 38,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: av1_nvenc where it opens, else libsvtav1.")
    ] = None,
    track: Annotated[
        int | None, typer.Option(metavar="N", help="Which video track, from 1, if there are several.")
    ] = None,
    measure: Annotated[bool, typer.Option("--measure", help="Also give PSNR and SSIM against the input.")] = False,
) -> Result:
    """Compress a video to AV1, keeping its timing, rotation and sound."""
    from wayseal_ml.video import compression

    with interruptible(), progress_bar(in_bytes=False) as progress:
        done = compression.compress(
            path, output, crf=crf, encoder=encoder, track=track, measured=measure, progress=progress
        )
    video, size = done.video, done.output_bytes
    data = asdict(video) | {
        "output": output,
        "input_bytes": done.input_bytes,
        "output_bytes": size,
        "raw_bytes": video.raw_bytes,
        "ratio": video.raw_bytes / size,
        "seconds": done.seconds,
        "fps": video.frames / done.seconds,
        "psnr_db": done.quality and done.quality.psnr_db,
        "ssim": done.quality and done.quality.ssim,
        "left_out": done.left_out,
        "damage": done.damage,
    }
    lines = [
        f"wrote {output}: {video.frames} frames of {video.width}x{video.height}, {video.duration_s:.1f} s, "
        f"by {video.encoder} at {data['fps']:.0f} frames a second",
        f"{size:,} bytes: {size / done.input_bytes:.0%} of the input, {data['ratio']:.0f} times smaller than raw",
    ]
    if done.quality:
        lines.append(f"PSNR {done.quality.psnr_db:.2f} dB, SSIM {done.quality.ssim:.4f}")
    if done.left_out:
        lines.append(f"tracks that are only in the input: {', '.join(done.left_out)}")
    return Result(data, lines, done.damage and f"{path} is not whole: {done.damage}. {output} holds what could be read")


_HEADING = ("coding", "encoder", "CRF", "bytes", "ratio", "kbit/s", "time s", "fps", "PSNR dB", "SSIM")


def _row(trial: "Trial") -> tuple[object, ...]:
    sizes = (f"{trial.bytes:,}", f"{trial.ratio:.0f}", f"{trial.kbit_per_s:.0f}")
    speeds = (f"{trial.seconds:.2f}", f"{trial.fps:.0f}")
    return (trial.coding, trial.encoder, trial.crf, *sizes, *speeds, f"{trial.psnr_db:.2f}", f"{trial.ssim:.4f}")


@command(app, extra="video")
def compare(
    path: InputArgument,
    crf: Annotated[int, typer.Option(metavar="N", help="For the table at equal CRF.")] = 30,
    psnr: Annotated[float, typer.Option(metavar="DB", help="In decibels, for the table at equal PSNR.")] = 40,
    seconds: Annotated[
        float, typer.Option("--seconds", metavar="SECONDS", help="How much of the video to use; 0 for all of it.")
    ] = 10,
    encoder: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this encoder. Repeatable.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it in a .png, .svg or .pdf file.")] = None,
) -> Result:
    """Compare the encoders on this machine, at equal CRF and at equal PSNR."""
    from wayseal_ml.figures import format_of
    from wayseal_ml.video import comparison
    from wayseal_ml.video.plot import draw_comparison

    if plot:
        format_of(plot)
        if not plot.parent.is_dir():
            raise Refused("bad-path", f"cannot write to {plot}: there is no folder {plot.parent}")
    with interruptible(), progress_bar(in_bytes=False) as progress:
        found = comparison.compare(
            path, crf=crf, psnr_db=psnr, seconds=seconds, encoders=encoder or (), progress=progress
        )
        if plot:
            draw_comparison(found, plot)
    at_psnr = [
        (*_row(each), f"{each.bytes_at_target:,}" if each.bytes_at_target else "out of range")
        for each in found.equal_psnr
    ]
    lines = [
        f"{'all' if found.is_whole_file else 'the first'} {found.duration_s:.1f} s: {found.frames} frames of "
        f"{found.width}x{found.height}, {found.raw_bytes:,} bytes raw",
        "",
        f"At CRF {crf}",
        *table(map(_row, found.equal_crf), _HEADING),
        "",
        f"At {psnr:g} dB",
        *table(at_psnr, (*_HEADING, f"bytes at exactly {psnr:g} dB")),
    ]
    if found.absent:
        lines += ["", f"did not open here: {', '.join(found.absent)}"]
    if found.damage:
        lines.append(f"{path} is not whole: {found.damage}")
    if plot:
        lines.append(f"wrote {plot}")
    return Result(found, lines)
