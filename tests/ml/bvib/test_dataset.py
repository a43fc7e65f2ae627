"""Data files as people save them."""

import gzip
import struct

import numpy as np
import pytest

from tests.ml.bvib.blobs import points
from wayseal_ml.bvib.dataset import load, load_features
from wayseal_protocol.errors import Refused

X, Y = points(60, 0).features, points(60, 0).labels
IMAGES = np.arange(12 * 4 * 4, dtype=np.uint8).reshape(12, 4, 4)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def write_idx(folder, ending="-idx{}-ubyte", pack=bytes):
    for part in ("train", "t10k"):
        (folder / f"{part}-images{ending.format(3)}").write_bytes(pack(idx(IMAGES)))
        (folder / f"{part}-labels{ending.format(1)}").write_bytes(pack(idx(Y[:12])))


def test_mnist_is_read_whole(data):
    mnist = load(data / "mnist")
    assert (mnist.train.features.shape, len(mnist.test), mnist.classes) == ((60_000, 28, 28), 10_000, (*"0123456789",))
    assert mnist.test.labels[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize(
    ("ending", "pack"),
    [("-idx{}-ubyte", bytes), (".idx{}-ubyte", bytes), ("-idx{}-ubyte.gz", gzip.compress), ("-idx{}-ubyte.gz", bytes)],
)
def test_idx_files_packed_or_not(tmp_path, ending, pack):
    write_idx(tmp_path, "-idx{}-ubyte.gz", gzip.compress)
    write_idx(tmp_path, ending, pack)
    (tmp_path / "._train-images-idx3-ubyte").write_bytes(b"a Mac's attributes")
    loaded = load(tmp_path)
    assert np.array_equal(loaded.train.features, IMAGES) and np.array_equal(loaded.test.labels, Y[:12])
    assert np.array_equal(load_features(tmp_path / f"t10k-images{ending.format(3)}"), IMAGES)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (idx(IMAGES)[:-1], "announces 192 bytes"),
        (gzip.compress(idx(IMAGES))[:-12], "cannot be read as an IDX file"),
        (b"<html>Not found</html>", "does not begin as one"),
        (b"", "cannot be read as an IDX file"),
        (struct.pack(">HBB3I", 0, 8, 3, 2**31, 28, 28), "the limit is"),
        (idx(IMAGES[:5]), "5 samples, but labels of shape"),
    ],
)
def test_a_bad_idx_file_is_named(tmp_path, contents, message):
    write_idx(tmp_path)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(contents)
    with pytest.raises(Refused, match=message):
        load(tmp_path)


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "y": Y},
        {"arr_0": X, "arr_1": Y},
        {"data": np.asfortranarray(X), "target": Y.astype(float), "feature_names": np.array(["a"])},
        {"features": X.astype(">f8"), "labels": Y[:, None]},
        {"train_images": X, "train_labels": np.eye(3)[Y]},
        {"x": X, "y": Y.astype("S1")},
    ],
)
def test_an_npz_gives_the_same_samples_however_it_is_named(tmp_path, arrays):
    np.savez(tmp_path / "clean", features=X, labels=Y)
    (tmp_path / "other").mkdir()
    np.savez_compressed(tmp_path / "other" / "saved", **arrays)
    clean, other = load(tmp_path / "clean.npz"), load(tmp_path / "other")
    assert (len(other.train), len(other.test), other.classes) == (50, 10, ("0", "1", "2"))
    assert np.array_equal(other.test.features, clean.test.features)
    assert np.array_equal(other.train.labels, clean.train.labels)
    assert sorted([*other.train.features[:, 0], *other.test.features[:, 0]]) == sorted(X[:, 0])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "no train labels"),
        ({"x": X, "y": Y, "x_test": X}, "no test labels"),
        ({"x": X, "features": X, "y": Y}, "both x and features"),
        ({"x": X, "y": Y[1:]}, "60 samples, but labels"),
        ({"x": X, "y": Y + 0.5}, "must name classes"),
        ({"x": X, "y": Y * 0}, "not 1"),
        ({"x": X, "y": Y.astype(object)}, "Python objects"),
        ({"x": X.astype(str), "y": Y}, "real numbers"),
        ({"x": np.where(np.arange(60)[:, None] == 7, np.nan, X), "y": Y}, "sample 7 .* NaN"),
        ({"x": X[:0], "y": Y[:0]}, "nothing in it"),
        ({"x": np.zeros((2, 20_000)), "y": Y[:2]}, "the limit is 16,384"),
        ({"x": X, "y": Y, "x_test": X[:, :2], "y_test": Y}, "have the shape"),
    ],
)
def test_a_bad_npz_is_refused_with_its_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "bad", **arrays)
    with pytest.raises(Refused, match=message):
        load(tmp_path / "bad.npz")


def test_validation_leaves_the_test_samples_out(tmp_path):
    np.savez(tmp_path / "data", x_train=X, y_train=Y, x_test=X + 100, y_test=Y)
    held = load(tmp_path / "data.npz").for_validation()
    assert sorted([*held.train.features[:, 0], *held.test.features[:, 0]]) == sorted(X[:, 0])
