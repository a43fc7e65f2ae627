"""Damaging a stopped node's files."""

import os
import random
from pathlib import Path

from wayseal_lab.chaos.faults import Damage

_HOLD_DATA = {"journal": ("*.journal",), "ledger": ("*.log", "*.ldb", "MANIFEST-*"), "payloads": ("?" * 64,)}


def spoil(node: Path, fault: Damage) -> str | None:
    """Says what it did, or None if the node has no such file yet."""
    folder, draw = node / fault.chain / fault.part, random.Random(fault.seed)
    files = sorted(file for pattern in _HOLD_DATA[fault.part] for file in folder.glob(pattern) if file.stat().st_size)
    if not files:
        return None
    file = draw.choice(files)
    name = file.relative_to(node.parent)
    if fault.how == "delete":
        file.unlink()
        return f"deleted {name}"
    # A journal is made longer than its contents, and damage to the spare room would test nothing.
    contents = file.read_bytes().rstrip(b"\0") or b"\0"
    offset = int(draw.random() * len(contents))
    if fault.how == "truncate":
        os.truncate(file, offset)
        return f"cut {name} from {len(contents):,} to {offset:,} bytes"
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(bytes([contents[offset] ^ 1 << draw.randrange(8)]))
    return f"flipped a bit in byte {offset:,} of {len(contents):,} in {name}"
