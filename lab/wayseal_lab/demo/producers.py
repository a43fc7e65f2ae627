"""Runs each producer that this installation has, on synthetic input. What it records is its own output."""

from importlib import import_module
from pathlib import Path
from threading import Event

from wayseal import Recorder
from wayseal_lab.demo.route import Route
from wayseal_protocol.errors import WaysealError

_PRODUCERS = {"dashcam": ("video", None), "cabin": ("vision", "no-weights"), "voice": ("speech", "no-encoder")}
"""By the module of this package that feeds it: its extra, and the error's code if it cannot get its weights."""


def produce(recorder: Recorder, route: Route, folder: Path, stop: Event) -> dict[str, str]:
    """Returns, by name, why any was left out."""
    left_out = {}
    for name, (extra, no_weights) in _PRODUCERS.items():
        if stop.is_set():
            break
        try:
            import_module(f"{__package__}.{name}").record(recorder, route, folder)
        except ModuleNotFoundError:
            left_out[name] = f"it needs the `{extra}` extra"
        except WaysealError as error:
            if error.code != no_weights:
                raise
            left_out[name] = "its weights cannot be had"
    return left_out
