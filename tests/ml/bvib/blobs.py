"""Synthetic data that a few steps can learn: three clouds of points."""

import numpy as np

from wayseal_ml.bvib.dataset import Dataset, Samples

CLASSES = ("left", "right", "straight")


def points(count, seed):
    labels = np.arange(count) % 3
    return Samples(np.random.default_rng(seed).normal(size=(count, 6)) + 5 * np.eye(6)[labels], labels)


def blobs(count=240):
    return Dataset(points(count, 0), points(60, 1), CLASSES)


def save(path, count=240):
    train, test, names = points(count, 0), points(60, 1), np.array(CLASSES)
    np.savez(path, x_train=train.features, y_train=names[train.labels], x_test=test.features, y_test=names[test.labels])
    return path
