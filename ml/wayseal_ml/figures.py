"""Plots, drawn with no display and no global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from wayseal.files import StrPath, replacing
from wayseal_protocol.errors import Refused

_FORMATS = ("png", "svg", "pdf")


def format_of(path: StrPath) -> str:
    """Call it before long work, so that a wrong name is refused at once."""
    if (suffix := Path(path).suffix[1:].lower()) not in _FORMATS:
        raise Refused("bad-path", f"cannot draw {path}: its name must end in .png, .svg or .pdf")
    return suffix


@contextmanager
def drawing(path: StrPath, width_in: float = 7, height_in: float = 4.5) -> Iterator[Figure]:
    """The figure is written when the block ends. A `$` in a user's label stays text."""
    kind = format_of(path)
    with rc_context({"text.parse_math": False}):
        figure = Figure((width_in, height_in), dpi=130, layout="constrained")
        yield figure
        with replacing(Path(path), 0o644) as file:
            figure.savefig(file, format=kind)
