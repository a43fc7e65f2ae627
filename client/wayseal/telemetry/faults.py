"""How the readers name what is wrong with a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from wayseal.kinds import Sample
from wayseal_protocol.errors import Refused

DAMAGE = "wayseal: damage"
"""Among a sample's other columns: what was passed over next to it, because it was broken."""


def quoted(value: str) -> str:
    return repr(value if len(value) <= 60 else value[:57] + "...")


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise Refused(refusal.code, f"{place}: {refusal}") from None


def check_position(lat: float | None, lon: float | None) -> None:
    for name, degrees, limit in (("latitude", lat, 90), ("longitude", lon, 180)):
        if degrees is not None and not abs(degrees) <= limit:
            raise Refused("bad-position", f"the {name} {degrees} is not between -{limit} and {limit} decimal degrees")


def note_damage(samples: list[Sample], index: int, damage: str) -> None:
    """On the sample at `index`, or on the last if the damage comes after it. With no sample, the log is refused."""
    if not samples:
        raise Refused("damaged", f"nothing can be read: {damage}")
    other = samples[min(index, len(samples) - 1)].other
    other[DAMAGE] = f"{other[DAMAGE]}; {damage}" if DAMAGE in other else damage
