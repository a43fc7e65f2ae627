"""Labelled samples, from MNIST's IDX files or an `.npz`."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wayseal.files import StrPath, replacing
from wayseal_protocol.errors import Refused
from wayseal_protocol.training import MAX_CLASSES

Array = NDArray[Any]

MAX_DATA_BYTES = 4 << 30
MAX_FEATURES = 16_384
MAX_LABEL_CHARACTERS = 200
_HELD_OUT = 6
"""One sample in so many is set aside for a test or for validation."""
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_IDX_NAME = re.compile(r"(?:.*[-_])?(train|t10k|test)-(images|labels)[-.]idx[0-9]-ubyte(?:\.gz)?")
_ROLES = {
    "features": {"x", "features", "images", "data", "inputs"},
    "labels": {"y", "labels", "label", "target", "targets"},
}
_UNREADABLE = (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile, struct.error, MemoryError)


@dataclass(frozen=True)
class Samples:
    features: Array
    labels: Array
    """Each sample's place in the list of classes."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: slice | Array) -> "Samples":
        return Samples(self.features[which], self.labels[which])

    def set_aside(self) -> tuple["Samples", "Samples"]:
        """The rest and a sixth, spread evenly over the classes. Always the same sixth, whatever a run's seed."""
        shuffled = np.random.default_rng(0).permutation(len(self))
        by_class = shuffled[np.argsort(self.labels[shuffled], kind="stable")]
        is_aside = np.zeros(len(self), bool)
        is_aside[by_class[_HELD_OUT - 1 :: _HELD_OUT]] = True
        return self[~is_aside], self[is_aside]


@dataclass(frozen=True)
class Share:
    """All that one vehicle holds. It has no labels for its test samples."""

    train: Samples
    test: Array

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            np.savez(file, x_train=self.train.features, y_train=self.train.labels, x_test=self.test)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = _read_npz(path)
        return cls(Samples(arrays["x_train"], arrays["y_train"]), arrays["x_test"])


@dataclass(frozen=True)
class Dataset:
    train: Samples
    test: Samples
    classes: tuple[str, ...]
    is_images: bool = False
    """Whether a sample that is shifted by a pixel is known to keep its label."""

    def for_validation(self) -> Self:
        """Leaves the test samples out altogether, for choosing settings."""
        train, test = self.train.set_aside()
        return replace(self, train=train, test=test)

    def limited(self, count: int) -> Self:
        """With `count` of the training samples, drawn at random."""
        return replace(self, train=self.train[np.sort(np.random.default_rng(0).permutation(len(self.train))[:count])])

    def shares(self, count: int, seed: int) -> list[Share]:
        """Training samples are dealt at random, and test samples in turn."""
        order = np.random.default_rng(seed).permutation(len(self.train))
        return [Share(self.train[order[each::count]], self.test.features[each::count]) for each in range(count)]

    def digest(self) -> bytes:
        digest = sha256(repr((self.classes, self.train.features.shape, self.train.features.dtype.str)).encode())
        for array in (self.train.features, self.train.labels, self.test.features, self.test.labels):
            digest.update(array.tobytes())
        return digest.digest()


def _check_size(path: Path, size: int) -> None:
    if size > MAX_DATA_BYTES:
        raise Refused("too-large", f"{path} unpacks to {size:,} bytes; the limit is {MAX_DATA_BYTES:,}")


def _read_idx(path: Path) -> Array:
    with path.open("rb") as raw:
        # Browsers unpack a download and keep its name, so the name does not tell.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            zero, kind, rank = struct.unpack(">HBB", file.read(4))
            if zero or kind not in _IDX_TYPES or not 1 <= rank <= 8:
                raise ValueError("it does not begin as one")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_IDX_TYPES[kind])
            _check_size(path, size := math.prod(shape) * dtype.itemsize)
            if len(data := file.read(size + 1)) != size:
                raise ValueError(f"its header announces {size:,} bytes of data, and it has another number")
        except _UNREADABLE as error:
            raise Refused("bad-data", f"{path} cannot be read as an IDX file: {error}") from None
    return np.frombuffer(data, dtype).reshape(shape)


def _read_npz(path: Path) -> dict[str, Array]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
                _check_size(path, sum(each.file_size for each in members))
                return {each.filename[:-4]: np.lib.format.read_array(archive.open(each)) for each in members}
        except (*_UNREADABLE, RuntimeError) as error:
            pickled = "it holds Python objects; save numbers or plain strings"
            reason = pickled if "pickle" in str(error) else error
            raise Refused("bad-data", f"{path} cannot be read as an .npz file: {reason}") from None


def _by_role(arrays: dict[str, Array], path: Path) -> dict[tuple[str, str], Array]:
    """By part and role, from names such as `x_train`, `test_labels` or `features`."""
    found: dict[tuple[str, str], str] = {}
    for name in arrays:
        words = set(re.split(r"[_-]", name.lower()))
        for role, names in _ROLES.items():
            if len(rest := words - {"train", "test"}) == 1 and rest <= names:
                key = ("test" if "test" in words else "train", role)
                if found.setdefault(key, name) != name:
                    raise Refused("bad-data", f"{path} has both {found[key]} and {name}; keep one as the {role}")
    if not found and list(arrays) in (["arr_0"], ["arr_0", "arr_1"]):
        found = dict(zip((("train", "features"), ("train", "labels")), arrays, strict=False))
    return {key: arrays[name] for key, name in found.items()}


def _checked_features(array: Array, where: Path) -> Array:
    if array.dtype.kind not in "buif":
        raise Refused("bad-data", f"the features in {where} are of type {array.dtype}, and must be real numbers")
    if array.ndim == 0 or array.size == 0:
        raise Refused("bad-data", f"{where} has an array of features with nothing in it")
    if (count := array[0].size) > MAX_FEATURES:
        raise Refused("too-large", f"a sample in {where} has {count:,} features; the limit is {MAX_FEATURES:,}")
    if array.dtype.kind == "f":
        is_usable = (np.abs(array) <= np.float64(1e30)).reshape(len(array), -1).all(axis=1)
        if not is_usable.all():
            first = is_usable.argmin()
            raise Refused("bad-data", f"sample {first} in {where} has a feature that is NaN, infinite or beyond 1e30")
    return array


def _checked_labels(array: Array, count: int, where: Path) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and array.dtype.kind in "buif" and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
        array = array.argmax(axis=1)
    if array.shape != (count,):
        raise Refused("bad-data", f"{where} has {count:,} samples, but labels of shape {array.shape}")
    if array.dtype.kind == "f" and (np.abs(array) < np.float64(2**53)).all() and (array == array.round()).all():
        return array.astype(np.int64)
    if array.dtype.kind == "S":
        return np.char.decode(array, errors="replace")
    if array.dtype.kind not in "buiU":
        raise Refused("bad-data", f"the labels in {where} must name classes, as whole numbers or as text")
    return array


def _dataset(parts: dict[tuple[str, str], Array], where: Path, *, is_images: bool) -> Dataset:
    names = ["train", "test"] if any(part == "test" for part, _ in parts) else ["train"]
    for key in ((part, role) for part in names for role in _ROLES):
        if key not in parts:
            expected = "`features` and `labels`, or `x_train`, `y_train`, `x_test` and `y_test`"
            hint = "MNIST has four files" if is_images else f"name the arrays {expected}"
            raise Refused("bad-data", f"{where} has no {key[0]} {key[1]}: {hint}")
    features = [_checked_features(parts[name, "features"], where) for name in names]
    labels = [_checked_labels(parts[name, "labels"], len(parts[name, "features"]), where) for name in names]
    if features[0].shape[1:] != features[-1].shape[1:]:
        shapes = f"{features[0].shape[1:]} for training and {features[-1].shape[1:]} for the test"
        raise Refused("bad-data", f"the samples in {where} have the shape {shapes}")
    classes, numbers = np.unique(np.concatenate(labels), return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise Refused("bad-data", f"the labels in {where} must name 2 to {MAX_CLASSES:,} classes, not {len(classes):,}")
    if max(len(str(each)) for each in classes) > MAX_LABEL_CHARACTERS:
        raise Refused("too-large", f"a label in {where} has more than {MAX_LABEL_CHARACTERS} characters")
    train = Samples(features[0], numbers[: len(features[0])])
    train, test = (train, Samples(features[1], numbers[len(train) :])) if "test" in names else train.set_aside()
    return Dataset(train, test, tuple(map(str, classes)), is_images and train.features.ndim == 3)


def _idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """Where a file lies beside its packed copy, the unpacked one."""
    found: dict[tuple[str, str], Path] = {}
    for file in sorted(folder.iterdir()):
        if not file.name.startswith(".") and file.is_file() and (match := _IDX_NAME.fullmatch(file.name.lower())):
            key = ("train" if match[1] == "train" else "test", "labels" if match[2] == "labels" else "features")
            first = found.setdefault(key, file)
            if not first.name.startswith(file.name[: match.end(2)]):
                raise Refused("bad-data", f"{folder} has both {first.name} and {file.name}; keep one set in a folder")
    return found


def load(path: StrPath) -> Dataset:
    """A folder of IDX files, an `.npz`, or a folder with one `.npz`. If it has no test samples, a sixth become them."""
    path = Path(path)
    if path.is_dir():
        if files := _idx_files(path):
            return _dataset({key: _read_idx(file) for key, file in files.items()}, path, is_images=True)
        archives = [each for each in path.iterdir() if each.suffix.lower() == ".npz" and not each.name.startswith(".")]
        if len(archives) != 1:
            raise Refused("bad-data", f"{path} has no IDX files and {len(archives)} .npz files; name the one to read")
        path = archives[0]
    elif _IDX_NAME.fullmatch(path.name.lower()):
        raise Refused("bad-data", f"{path} is one IDX file; name the folder that holds the images and the labels")
    return _dataset(_by_role(_read_npz(path), path), path, is_images=False)


def load_features(path: StrPath) -> Array:
    """Samples with no need of labels: an IDX file of images, or an `.npz` with one array of features."""
    path = Path(path)
    if path.suffix.lower() != ".npz":
        return _checked_features(_read_idx(path), path)
    found = [array for (_, role), array in _by_role(_read_npz(path), path).items() if role == "features"]
    if len(found) != 1:
        raise Refused("bad-data", f"{path} must have one array of features, such as `features`, and has {len(found)}")
    return _checked_features(found[0], path)
