"""The templates. They share the report's charts, filters and its rule that nothing invisible is shown."""

import math
from functools import cache

import jinja2

from wayseal.browse.health import transactions_of
from wayseal.inputs import from_ms
from wayseal.report import page
from wayseal_cli.console.downloads import player_for
from wayseal_protocol.batch import record_id
from wayseal_protocol.fleet import is_standing


def _field_time(time_ms: int) -> str:
    """As a date and time field takes it."""
    return f"{from_ms(max(0, time_ms)):%Y-%m-%dT%H:%M:%S}"


def _sparkline(rates: list[float], width: int, height: int) -> str:
    top, step = max([1, *rates]), width / max(30, len(rates) - 1)
    return " ".join(
        f"{width - age * step:.1f},{height - 2 - rate / top * (height - 4):.1f}" for age, rate in enumerate(rates[::-1])
    )


def _ring(names: list[str], radius: int) -> dict[str, tuple[int, int]]:
    angles = {name: math.tau * (at - 0.5) / len(names) for at, name in enumerate(names)}
    return {name: (round(radius * math.sin(at)), round(-radius * math.cos(at))) for name, at in angles.items()}


@cache
def templates() -> jinja2.Environment:
    report = page.templates()
    assert report.loader
    environment = report.overlay(loader=jinja2.ChoiceLoader([jinja2.PackageLoader(__package__), report.loader]))
    environment.filters = report.filters | {
        "field_time": _field_time,
        "sparkline": _sparkline,
        "ring": _ring,
        "transactions": transactions_of,
        "sentence": lambda text: text[:1].upper() + text[1:] + ("" if text.endswith(".") else "."),
    }
    environment.tests = report.tests | {"standing": is_standing}
    environment.globals = report.globals | {"record_id": record_id, "player_for": player_for}
    return environment
