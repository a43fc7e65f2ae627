"""Draws a comparison of encoders."""

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from wayseal.files import StrPath
from wayseal_ml.figures import drawing
from wayseal_ml.video.comparison import Comparison


def _draw_curves(axes: Axes, comparison: Comparison) -> None:
    for number, same_crf in enumerate(comparison.equal_crf):
        line = sorted((t.crf, t.kbit_per_s, t.psnr_db) for t in comparison.trials if t.encoder == same_crf.encoder)
        _, rates, decibels = zip(*line, strict=True)
        axes.plot(rates, decibels, ".-", color=f"C{number}")
        axes.plot(same_crf.kbit_per_s, same_crf.psnr_db, "s", color=f"C{number}", fillstyle="none", markersize=10)
    axes.axhline(comparison.target_psnr_db, color="grey", linestyle=":")
    title = f"Quality for size (a square marks CRF {comparison.crf})"
    axes.set(title=title, xlabel="kbit/s", ylabel="PSNR (dB)", xscale="log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)


def draw_comparison(comparison: Comparison, path: StrPath) -> None:
    trials = comparison.equal_psnr
    names = [f"{t.coding}\n{t.encoder}" + ("" if t.bytes_at_target else f"\nat {t.psnr_db:.1f} dB") for t in trials]
    with drawing(path, 12, 4.8) as figure:
        curves, sizes, speeds = figure.subplots(1, 3, width_ratios=(2, 1, 1))
        _draw_curves(curves, comparison)
        for axes, label, values in (
            (sizes, "times smaller than raw", [comparison.raw_bytes / (t.bytes_at_target or t.bytes) for t in trials]),
            (speeds, "frames a second", [t.fps for t in trials]),
        ):
            axes.bar_label(axes.barh(names, values, color=[f"C{n}" for n in range(len(trials))]), fmt="%.0f", padding=2)
            axes.set(title=f"At {comparison.target_psnr_db:g} dB", xlabel=label, xmargin=0.2)
            axes.invert_yaxis()
        speeds.set_yticks([])
