"""A scorecard table, with a row for each characteristic and bin."""

import re
from collections.abc import Generator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.readers import RawTable
from audit_core.loans.schema import normalize_name
from audit_core.loans.scored_model import ModelFormat
from audit_core.model_files.errors import create_model_error
from audit_core.model_files.scorecard_bins import LIST_PATTERN, BinError, Bins, parse_bins

HEADERS = {
    "characteristic": ("characteristic", "variable", "feature"),
    "bin": ("bin", "attribute"),
    "points": ("points", "score"),
}
BASE_POINTS_PATTERN = r"base_?(points|score)|\(?intercept\)?"


class Scorecard:
    """The `FittedModel` in `table`. `special_values` belong to its Special bins.

    Raises InputError if a column is absent, a row has no points, or bins overlap or leave a gap.
    """

    format: ModelFormat = "scorecard"

    def __init__(self, table: RawTable, special_values: Sequence[float] = ()) -> None:
        self._file_name, self._special_values = table.name, special_values
        rows = _read_rows(table)
        is_base = rows["characteristic"].map(
            lambda name: re.fullmatch(BASE_POINTS_PATTERN, normalize_name(name)) is not None
        )
        self._base_points = float(rows["points"][is_base].sum())
        self._bins: dict[str, Bins] = {}
        self._points: dict[str, np.ndarray] = {}
        for name, group in rows[~is_base].groupby("characteristic", sort=False):
            with self._translate_bin_error(str(name)):
                self._bins[str(name)] = parse_bins(group["bin"].tolist())
            self._points[str(name)] = group["points"].to_numpy()
        if not self._bins:
            raise create_model_error(table.name, "has no characteristic.")
        self.input_names = list(self._bins)
        self.categorical_names = {name for name, bins in self._bins.items() if not bins.intervals}

    def predict_scores(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the total points of each row of `inputs`. Raises InputError if a value is in no bin."""
        return self._base_points + self.compute_contributions(inputs).sum(axis=1)

    def compute_contributions(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the points of each cell of `inputs`."""
        return np.column_stack(
            [points[self._assign_indexes(name, inputs)] for name, points in self._points.items()]
        )

    def assign_bins(self, inputs: pd.DataFrame) -> dict[str, pd.Categorical]:
        """Return the bin of each row of `inputs`, by characteristic."""
        return {
            name: pd.Categorical.from_codes(
                self._assign_indexes(name, inputs),
                pd.Index([_format_label(label) for label in bins.labels]),
            )
            for name, bins in self._bins.items()
        }

    def _assign_indexes(self, name: str, inputs: pd.DataFrame) -> np.ndarray:
        with self._translate_bin_error(name):
            return self._bins[name].assign_indexes(inputs[name], self._special_values)

    @contextmanager
    def _translate_bin_error(self, name: str) -> Generator[None]:
        try:
            yield
        except BinError as error:
            raise create_model_error(self._file_name, f"has invalid bins for '{name}': {error}.") from error


def _read_rows(table: RawTable) -> pd.DataFrame:
    name_by_key = {normalize_name(name): name for name in table.columns}
    columns = {}
    for role, headers in HEADERS.items():
        name = next((name_by_key[header] for header in headers if header in name_by_key), None)
        if name is None:
            raise create_model_error(
                table.name,
                "is not a LightGBM text model, an XGBoost JSON model or a scorecard table: "
                f"it has no column named {' or '.join(headers)}.",
            )
        raw_column = table.columns[name]
        columns[role] = (
            ConcatenatedTables([table]).parse_numbers(name).values
            if role == "points"
            else raw_column.texts.to_numpy()[raw_column.codes]
        )
    rows = pd.DataFrame(columns)
    # A workbook may name each characteristic once, in a merged cell.
    rows["characteristic"] = rows["characteristic"].mask(rows["characteristic"] == "").ffill()
    if (is_incomplete := rows.isna().any(axis=1).to_numpy()).any():
        row_number = table.row_numbers[is_incomplete.argmax()]
        raise create_model_error(table.name, f"has no characteristic or no points in row {row_number}.")
    return rows


def _format_label(label: str) -> str:
    return f"[{match[1]}]" if (match := re.fullmatch(LIST_PATTERN, label)) else label
