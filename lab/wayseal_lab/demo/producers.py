"""Runs each producer that this installation has, on synthetic input. What it records is its own output."""

from importlib import import_module
from pathlib import Path
from threading import Event

from wayseal import Recorder
from wayseal_lab.demo.route import Route
from wayseal_protocol.errors import WaysealError

_PRODUCERS = {"dashcam": "video", "cabin": "vision", "voice": "speech"}
"""By the module of this package that feeds it: its extra."""


def produce(recorder: Recorder, route: Route, folder: Path, stop: Event) -> dict[str, str]:
    """Returns, by name, why any was left out."""
    left_out = {}
    for name, extra in _PRODUCERS.items():
        if stop.is_set():
            break
        try:
            import_module(f"{__package__}.{name}").record(recorder, route, folder)
        except ModuleNotFoundError:
            left_out[name] = f"it needs the `{extra}` extra"
        except WaysealError as error:
            if error.code != "no-weights":
                raise
            left_out[name] = "its weights cannot be had"
    return left_out
