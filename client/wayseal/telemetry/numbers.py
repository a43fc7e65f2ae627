"""Numbers in a table's cells. One decimal mark holds for the whole table, and its own numbers must show which."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal["point", "comma"]

_MISSING = frozenset(("", "-", "--", "---", "\u2013", "\u2014", "?", "n/a", "na", "#n/a", "nan", "null", "none"))
_FORM = r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:[G ']\d{3})+)(?:[M]\d*)?|[M]\d+)(?:[eE][+-]?\d+)?"
"""M stands for the decimal mark, and G for the other one, which groups thousands."""
_FORMS = {
    "point": re.compile(_FORM.replace("M", ".").replace("G", ","), re.ASCII),
    "comma": re.compile(_FORM.replace("M", ",").replace("G", "."), re.ASCII),
}
_DIGITS = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
_MAX_CHARACTERS = 64


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def plain(cell: str) -> str:
    """Full-width digits, no-break spaces and the typographic minus as their ASCII forms."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")


def _value(text: str, mark: DecimalMark, may_group: bool) -> float | None:
    if len(text) > _MAX_CHARACTERS or not _FORMS[mark].fullmatch(text):
        return None
    digits = text.translate(_DIGITS[mark])
    value = float(digits)
    return value if math.isfinite(value) and (may_group or len(digits) == len(text)) else None


def find_mark(cells: Iterable[tuple[str, bool]]) -> DecimalMark | None:
    """From the first number that can be read only one way. Each comes with whether it may run into thousands."""
    for text, may_group in cells:
        point, comma = _value(text, "point", may_group), _value(text, "comma", may_group)
        if (point is None) != (comma is None):
            return "comma" if point is None else "point"
    return None


def readings(text: str, mark: DecimalMark | None, may_group: bool) -> list[float]:
    """What the text could mean: nothing if it is not a number, and two values if that hangs on the unknown mark."""
    if mark:
        return [] if (value := _value(text, mark, may_group)) is None else [value]
    return sorted({*readings(text, "point", may_group), *readings(text, "comma", may_group)})
