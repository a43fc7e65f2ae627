"""Cells: geohashes of five characters, about 4.9 km from north to south. Nodes work with them in integers only."""

from typing import Annotated

from msgspec import Meta

_ALPHABET = "0123456789bcdefghjkmnpqrstuvwxyz"
_BITS = 25
_COLUMNS, _ROWS = 1 << 13, 1 << 12

CELL_PATTERN = rf"\A[{_ALPHABET}]{{5}}\Z"
Cell = Annotated[str, Meta(pattern=CELL_PATTERN)]


def _cell(column: int, row: int) -> str:
    bits = [""] * _BITS
    bits[0::2], bits[1::2] = f"{column:013b}", f"{row:012b}"
    return "".join(_ALPHABET[int("".join(bits[at : at + 5]), 2)] for at in range(0, _BITS, 5))


def cell_at(lat: float, lon: float) -> str:
    return _cell(int((lon + 180) / 360 * _COLUMNS) % _COLUMNS, min(int((lat + 90) / 180 * _ROWS), _ROWS - 1))


def around(cell: str) -> list[str]:
    """The cell and those that touch it."""
    bits = "".join(f"{_ALPHABET.index(character):05b}" for character in cell)
    column, row = int(bits[0::2], 2), int(bits[1::2], 2)
    steps = (0, -1, 1)
    return [_cell((column + east) % _COLUMNS, row + up) for east in steps for up in steps if 0 <= row + up < _ROWS]
