"""A folder of speakers, divided for an evaluation."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import TypeVar

from wayseal.files import StrPath
from wayseal_ml.speaker.folders import clips_in, speakers_in
from wayseal_protocol.errors import Refused

T = TypeVar("T")
Clips = dict[str, list[Path]]

_NUMBERED = re.compile(r"(\d+-\d+)-\d+")
"""Speaker, recording and clip, as LibriSpeech names its files."""


@dataclass(frozen=True)
class Corpus:
    enroll: Clips
    test: Clips
    """From other recordings, where a speaker has more than one."""
    strangers: list[Path]
    one_recording: list[str]
    """The speakers whose test clips had to come from the same recording."""


def recording(clip: Path) -> Hashable:
    return clip.parent, (match := _NUMBERED.fullmatch(clip.stem)) and match[1]


def hold_out(items: Sequence[T], group: Callable[[T], Hashable] = lambda item: item) -> tuple[list[T], list[T]]:
    """About a fifth of the groups is held out; if there is only one group, a fifth of the items."""
    if len(groups := [*dict.fromkeys(map(group, items))]) < 2 <= len(items):
        return hold_out(items)
    held = set(Random(0).sample(groups, max(1, round(len(groups) / 5))))
    return [item for item in items if group(item) not in held], [item for item in items if group(item) in held]


def read_corpus(folder: StrPath) -> Corpus:
    """Either `enroll/`, `test/` and perhaps `strangers/`, or just one folder a speaker."""
    if Path(folder, "enroll").is_dir() and Path(folder, "test").is_dir():
        enroll, test = speakers_in(Path(folder, "enroll")), speakers_in(Path(folder, "test"))
        if unknown := sorted(test.keys() - enroll.keys()):
            raise Refused("bad-folder", f"{unknown[0]} is in test/ but not in enroll/; strangers go in strangers/")
        strangers = clips_in(Path(folder, "strangers")) if Path(folder, "strangers").is_dir() else []
        return Corpus(enroll, test, strangers, [])
    speakers = speakers_in(folder)
    strangers = speakers.pop("strangers", [])
    if few := [name for name, clips in speakers.items() if len(clips) < 3]:
        raise Refused("too-little-speech", f"{few[0]} needs three clips: to train, to validate and to test")
    parts = {name: hold_out(clips, recording) for name, clips in speakers.items()}
    parts |= {name: hold_out(speakers[name]) for name, (kept, _) in parts.items() if len(kept) < 2}
    lone = [name for name, (kept, held) in parts.items() if {*map(recording, kept)} & {*map(recording, held)}]
    return Corpus(
        {n: kept for n, (kept, _) in parts.items()}, {n: held for n, (_, held) in parts.items()}, strangers, lone
    )
