"""The rate at which a vehicle should extract data. Vehicles call this live, so it needs no numeric library."""

import math

from wayseal_protocol.errors import Refused

ENCODE_S = 0.010
SPACING_S = 0.003
TOP_RATE = 1000.0


def check_range(what: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise Refused("bad-setting", f"{what} must be from {low:g} to {high:g}, not {value:g}")


def contention_s(vehicles: int, spacing_s: float) -> float:
    """The paper's B: the spacing, once for each pair of vehicles."""
    return vehicles * (vehicles - 1) * spacing_s / 2


def optimal_rate(
    vehicles: int, *, encode_s: float = ENCODE_S, spacing_s: float = SPACING_S, top_rate: float = TOP_RATE
) -> float:
    """Extractions a second for each of the vehicles that share a server, at most `top_rate`.

    This is Eq. 28 with its numerator made rational, so that it also holds when encoding takes no time.
    """
    check_range("the number of vehicles", vehicles, 1, math.inf)
    check_range("the time to encode, in seconds,", encode_s, 0, math.inf)
    check_range("the spacing, in seconds,", spacing_s, 0, math.inf)
    if not top_rate > 0:
        raise Refused("bad-setting", f"the top rate must be above 0, not {top_rate:g}")
    if not (b := contention_s(vehicles, spacing_s)):
        return top_rate
    return min(top_rate, 2 / (b + math.sqrt(b * b + 4 * b * encode_s)))
