"""LightGBM text models and XGBoost JSON models. Each library is an optional dependency."""

import json
import re
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.scored_model import ModelFormat
from audit_core.model_files.categories import NO_MATCH, match_categories
from audit_core.model_files.errors import create_model_error

QUANTILE_BIN_COUNT = 10
PACKAGE_NAMES = {"lightgbm": "lightgbm", "xgboost": "xgboost-cpu"}


class TreeModel:
    """The encoding of a tree model's `input_names`. `categories` lists each input's levels in code order."""

    def __init__(self, input_names: list[str], categories: dict[str, Sequence[Any]]) -> None:
        self.input_names, self.categorical_names = input_names, set(categories)
        self._codes = {
            name: {str(level): code for code, level in enumerate(levels)}
            for name, levels in categories.items()
        }

    def assign_bins(self, inputs: pd.DataFrame) -> dict[str, pd.Categorical]:
        """Return the category or the decile of each row of `inputs`, by input name."""
        return {
            name: pd.Categorical(inputs[name]) if name in self._codes else _assign_quantile_bins(inputs[name])
            for name in self.input_names
        }

    def _encode_inputs(self, inputs: pd.DataFrame) -> np.ndarray:
        """A category that the model has not seen is a missing value."""
        matrix = np.empty((len(inputs), len(self.input_names)))
        for index, name in enumerate(self.input_names):
            if name in self._codes:
                codes = match_categories(inputs[name], self._codes[name])
                matrix[:, index] = np.where(codes == NO_MATCH, np.nan, codes)
            else:
                matrix[:, index] = inputs[name]
        return matrix


class LightGbmModel(TreeModel):
    """The `FittedModel` in the `text` of `file_name`. Raises InputError if it is invalid or unsupported."""

    format: ModelFormat = "lightgbm"

    def __init__(self, file_name: str, text: str) -> None:
        lightgbm = _import_library("lightgbm", file_name)
        text = text.replace("\r\n", "\n")
        if "\nend of parameters" not in text:
            raise create_model_error(file_name, "is a truncated LightGBM model.")
        objective = _search_value(r"^objective=(.*)", text)
        if not re.match(r"(binary|cross_entropy)( |$)", objective):
            raise create_model_error(file_name, f"has the objective '{objective}', which predicts no PD.")
        if re.search(r"(?m)^is_linear=1", text):
            raise create_model_error(file_name, "has linear trees, for which LightGBM has no SHAP values.")
        try:
            # With tree_sizes, trees are parsed in threads, where a parse error aborts the process.
            self._booster = lightgbm.Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text))
        except (lightgbm.basic.LightGBMError, ValueError) as error:
            raise create_model_error(file_name, f"is not a valid LightGBM model: {error}") from error
        self._log_odds_scale = float(_search_value(r"sigmoid:(\S+)", objective) or 1)
        if re.search(r"(?m)^average_output", text):
            self._log_odds_scale /= self._booster.num_trees()
        names = self._booster.feature_name()
        super().__init__(names, self._read_categories(file_name, text, names))

    def _read_categories(self, file_name: str, text: str, names: list[str]) -> dict[str, Sequence[Any]]:
        """The file lists the levels of each pandas category column in order, without the column's name."""
        if not (level_lists := self._booster.pandas_categorical):
            return {}
        indexes = sorted(map(int, re.findall(r"\d+", _search_value(r"^\[categorical_feature: (.*)\]", text))))
        if len(indexes) != len(level_lists):
            raise create_model_error(
                file_name,
                f"has the levels of {len(level_lists)} category columns but {len(indexes)} categorical "
                "inputs, so their codes are unknown. Train it with an unordered category dtype for each "
                "categorical input, and for no other input.",
            )
        return {names[index]: levels for index, levels in zip(indexes, level_lists, strict=True)}

    def predict_scores(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the PD of each row of `inputs`."""
        return self._booster.predict(self._encode_inputs(inputs))

    def compute_contributions(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the SHAP value of each cell of `inputs`, in log-odds."""
        values = self._booster.predict(self._encode_inputs(inputs), pred_contrib=True)
        return self._log_odds_scale * values[:, :-1]


class XgboostModel(TreeModel):
    """The `FittedModel` in the JSON `content` of `file_name`. Raises InputError if it is unsupported."""

    format: ModelFormat = "xgboost"

    def __init__(self, file_name: str, content: bytes) -> None:
        try:
            objective = json.loads(content)["learner"]["objective"]["name"]
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise create_model_error(file_name, "is not a JSON model from XGBoost's save_model.") from error
        if objective not in ("binary:logistic", "reg:logistic"):
            raise create_model_error(file_name, f"has the objective '{objective}', which predicts no PD.")
        xgboost = _import_library("xgboost", file_name)
        try:
            self._booster = xgboost.Booster(model_file=bytearray(content))
        except xgboost.core.XGBoostError as error:
            cause = str(error).splitlines()[0]
            raise create_model_error(file_name, f"is not a valid XGBoost model: {cause}") from error
        if not (names := self._booster.feature_names):
            raise create_model_error(file_name, "has no input names. Train it on a DataFrame.")
        # After early stopping, the file keeps the later trees, which XGBClassifier does not use.
        self._iteration_range = 0, int(self._booster.attr("best_iteration") or -1) + 1
        categories = self._booster.get_categories(export_to_arrow=True)
        level_arrays = [] if categories.empty() else categories.to_arrow()
        super().__init__(
            list(names), {name: levels.to_pylist() for name, levels in level_arrays if levels is not None}
        )

    def predict_scores(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the PD of each row of `inputs`."""
        return self._predict_values(inputs)

    def compute_contributions(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the SHAP value of each cell of `inputs`, in log-odds."""
        return self._predict_values(inputs, pred_contribs=True)[:, :-1]

    def _predict_values(self, inputs: pd.DataFrame, **options: bool) -> np.ndarray:
        matrix = import_module("xgboost").DMatrix(
            self._encode_inputs(inputs),
            feature_names=self.input_names,
            feature_types=self._booster.feature_types,
            enable_categorical=True,
        )
        return self._booster.predict(matrix, iteration_range=self._iteration_range, **options).astype(float)


def _import_library(name: str, file_name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f"The model file {file_name} requires {name}. Install it: pip install {PACKAGE_NAMES[name]}",
            code=ErrorCode.UNREADABLE_FILE,
            file_name=file_name,
        ) from error


def _search_value(pattern: str, text: str) -> str:
    return match[1] if (match := re.search(pattern, text, re.MULTILINE)) else ""


def _assign_quantile_bins(column: pd.Series) -> pd.Categorical:
    values = column.dropna().to_numpy()
    probabilities = np.linspace(0, 1, QUANTILE_BIN_COUNT + 1)[1:-1]
    edges = np.unique(np.quantile(values, probabilities, method="lower")) if len(values) else np.empty(0)
    bounds = [-np.inf, *edges, np.inf]
    labels = [f"({low:.12g}, {high:.12g}]" for low, high in pairwise(bounds)]
    codes = np.where(column.isna(), len(labels), np.searchsorted(edges, column))
    return pd.Categorical(np.array([*labels, "Missing"])[codes])
