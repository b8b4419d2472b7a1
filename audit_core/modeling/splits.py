"""Seeded, stratified splits of rows with a binary label."""

import math

import numpy as np


def split_stratified(label: np.ndarray, test_share: float = 0.2) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled training and test indices, stratified by `label`, with `test_share` of rows in test.

    Every layer uses this one split. It equals scikit-learn's `train_test_split` with `random_state=0`, on
    which the published figures depend, without the second that importing scikit-learn takes.
    """
    rng = np.random.RandomState(0)
    class_rows = [np.flatnonzero(label == outcome) for outcome in (0, 1)]
    train_count = len(label) - math.ceil(test_share * len(label))
    fractions, counts = np.modf([len(rows) / len(label) * train_count for rows in class_rows])
    if counts.sum() < train_count:
        counts[rng.permutation(np.flatnonzero(fractions == fractions.max()))[0]] += 1
    parts = [
        np.split(rng.permutation(rows), [int(count)]) for rows, count in zip(class_rows, counts, strict=True)
    ]
    train, test = (rng.permutation(np.concatenate(side)) for side in zip(*parts, strict=True))
    return train, test


def assign_stratified_folds(label: np.ndarray, fold_count: int) -> np.ndarray:
    """Return a random fold index below `fold_count` for each row, balanced within each class of `label`."""
    rows = np.random.default_rng(0).permutation(len(label))
    folds = np.empty(len(label), dtype=np.intp)
    folds[rows[np.argsort(label[rows], kind="stable")]] = np.arange(len(label)) % fold_count
    return folds
