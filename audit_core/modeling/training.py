"""Model fits as cacheable tasks. Each training set is encoded once for all its estimators."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from audit_core.execution import Task, TaskExecutor
from audit_core.hashing import hash_values
from audit_core.metrics.binning import is_category
from audit_core.modeling.estimators import EstimatorSpec, fit_and_predict
from audit_core.modeling.preprocessing import Matrix, encode_compact, encode_one_hot
from audit_core.protocol import METHOD_VERSION, PresetConfig

Predictions = dict[EstimatorSpec, np.ndarray]


@dataclass(frozen=True, eq=False)
class TrainingSpec:
    """Fit `estimators` to `label` on the `train` rows of `features`, and score the `test` rows.

    `weights` are the sampling weights of the `train` rows, aligned with `label`.
    """

    features: pd.DataFrame
    train: np.ndarray
    label: np.ndarray
    test: np.ndarray
    estimators: Sequence[EstimatorSpec]
    method: PresetConfig
    weights: np.ndarray | None = None

    @cached_property
    def cache_key(self) -> str:
        """A hash of the data, the preset and the method and library versions."""
        features = hash_features(self.features, np.r_[self.train, self.test])
        return hash_values(
            METHOD_VERSION, _get_library_versions(), self.method, self.label, self.weights, features
        )

    def encode_features(self) -> tuple[Matrix, Matrix]:
        """Return the training and test matrices in the preset's encoding."""
        train, test = self.features.iloc[self.train], self.features.iloc[self.test]
        if self.method.encoding == "compact":
            return encode_compact(train, self.label, test, weights=self.weights)
        return encode_one_hot(train, self.label, test)


def hash_features(features: pd.DataFrame, rows: np.ndarray) -> str:
    """Return a hash of the `rows` of `features`, which a level that occurs in other rows does not affect."""
    parts: list[object] = []
    for _, column in features.items():
        if is_category(column):
            codes = column.cat.codes.to_numpy()[rows] + np.int32(1)
            is_used = np.r_[True, np.bincount(codes, minlength=len(column.cat.categories) + 1)[1:] > 0]
            parts += [
                np.cumsum(is_used, dtype=np.int32).take(codes),
                list(column.cat.categories[is_used[1:]]),
            ]
        else:
            parts.append(column.to_numpy()[rows])
    return hash_values(*parts)


@cache
def _get_library_versions() -> tuple[str, ...]:
    return version("numpy"), version("scikit-learn")


def build_fit_tasks(training_specs: Iterable[TrainingSpec]) -> list[Task]:
    """Return a task for each estimator of each of `training_specs`, in order."""
    encode_cached = lru_cache(maxsize=1)(TrainingSpec.encode_features)

    def build_arguments(training_spec: TrainingSpec, spec: EstimatorSpec) -> tuple[Any, ...]:
        train, test = encode_cached(training_spec)
        return spec, training_spec.method, train, training_spec.label, test, training_spec.weights

    return [
        Task(
            hash_values(training_spec.cache_key, spec),
            fit_and_predict,
            partial(build_arguments, training_spec, spec),
        )
        for training_spec in training_specs
        for spec in training_spec.estimators
    ]


def fit_training_specs[Key](
    training_specs: Mapping[Key, TrainingSpec], executor: TaskExecutor
) -> dict[Key, Predictions]:
    """Run every fit of `training_specs` on `executor`, and return the predictions under the same keys."""
    results = iter(executor.run_tasks(build_fit_tasks(training_specs.values())))
    return {
        name: {spec: next(results) for spec in training_spec.estimators}
        for name, training_spec in training_specs.items()
    }


def count_minority_class(label: np.ndarray) -> int:
    """Return the size of the smaller class of the binary `label`."""
    return int(np.bincount(label, minlength=2).min())
