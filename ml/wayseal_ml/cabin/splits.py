"""Keeps each driver, or where drivers are not known each file, wholly on one side of every split."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from wayseal_ml.cabin.shots import Recording
from wayseal_protocol.errors import Refused

_FOLDS = 3
_TEST_EVERY = 5

Group = list[Recording]


@dataclass(frozen=True)
class Split:
    by_driver: bool
    folds: list[list[Recording]]
    """For training and validation."""
    test: list[Recording]


def _classes(group: Group) -> set[str]:
    return {name for recording in group for name in recording.classes}


def _counts(groups: Sequence[Group]) -> Counter[str]:
    return Counter(name for group in groups for name in _classes(group))


def _groups(recordings: Sequence[Recording], by_driver: bool, seed: int) -> list[Group]:
    """In an order that spreads each class evenly when they are dealt out."""
    found: dict[str | None, Group] = defaultdict(list)
    for recording in recordings:
        found[recording.driver if by_driver else recording.file_digest].append(recording)
    groups = list(found.values())
    shuffled = [groups[place] for place in np.random.default_rng(seed).permutation(len(groups))]
    return sorted(shuffled, key=lambda group: sorted(_classes(group)))


def split(recordings: Sequence[Recording], test_drivers: Collection[str] | None, seed: int) -> Split:
    """Without `test_drivers`, a fifth is held out, as far as each class can spare it."""
    drivers = {each.driver for each in recordings if each.driver}
    if unknown := set(test_drivers or ()) - drivers:
        known = ", ".join(sorted(drivers)) or "none, as the files are not in drivers' folders"
        raise Refused("bad-data", f"there is no driver {min(unknown)}; the drivers are {known}")
    groups = _groups(recordings, by_driver := len(drivers) > 1, seed)
    counts, training, test = _counts(groups), list[Group](), list[Recording]()
    for place, group in enumerate(groups, 1):
        if test_drivers is None:
            is_test = place % _TEST_EVERY == 0 and all(counts[name] > 2 for name in _classes(group))
        else:
            is_test = group[0].driver in test_drivers
        if is_test:
            test += group
            counts.subtract(_classes(group))
        else:
            training.append(group)
    if scarce := sorted(name for name, count in counts.items() if count < 2):
        unit = "drivers" if by_driver else "different files"
        raise Refused("too-few", f"training needs two or more {unit} of each class, and has fewer of {scarce[0]}")
    folds = [[each for group in training[first::_FOLDS] for each in group] for first in range(_FOLDS)]
    return Split(by_driver, [fold for fold in folds if fold], test)
