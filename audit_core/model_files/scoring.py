"""Scoring of raw tables. A model reads the files' own values, whatever role inference gives a column."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.readers import RawTable
from audit_core.loans.schema import normalize_name
from audit_core.loans.scored_model import FittedModel

BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}


def read_inputs(tables: ConcatenatedTables, model: FittedModel, file_name: str) -> pd.DataFrame:
    """Return the inputs of `model`, which was loaded from `file_name`, for every row of `tables`.

    Raises InputError if a table lacks an input, or a numeric input holds text.
    """
    for table in tables.raw_tables:
        keys = set(map(normalize_name, table.columns))
        if absent_names := [name for name in model.input_names if normalize_name(name) not in keys]:
            raise InputError(
                f"{table.name} lacks inputs of the model file {file_name}: "
                f"{', '.join(map(repr, absent_names))}. Add these columns to the loan file.",
                code=ErrorCode.UNKNOWN_COLUMN,
                column=absent_names[0],
                file_name=file_name,
            )
    return pd.DataFrame(
        {
            name: _read_texts(tables, name)
            if name in model.categorical_names
            else _read_numbers(tables, tables.resolve_name(name), file_name)
            for name in model.input_names
        }
    )


def append_score_column(tables: ConcatenatedTables, name: str, scores: np.ndarray) -> list[RawTable]:
    """Return the raw tables of `tables`, with `scores` as their column `name`."""
    offsets = np.cumsum([len(table) for table in tables.raw_tables])[:-1]
    return [
        replace(table, columns=table.columns | {name: RawColumn.from_arrow(pa.array(values))})
        for table, values in zip(tables.raw_tables, np.split(scores, offsets), strict=True)
    ]


def score_frame(frame: pd.DataFrame, name: str, estimator: Any) -> pd.DataFrame:
    """Return `frame` with the PDs from the fitted binary `estimator` as its column `name`.

    Raises InputError if `estimator` cannot score `frame`, or `frame` has that column.
    """
    try:
        if normalize_name(name) in {normalize_name(str(column)) for column in frame.columns}:
            raise ValueError("they have a column of that name")
        columns = list(getattr(estimator, "feature_names_in_", frame.columns))
        probabilities = np.asarray(estimator.predict_proba(frame[columns]), dtype=float)
        if probabilities.shape != (len(frame), 2):
            raise ValueError(f"predict_proba returned the shape {probabilities.shape}, not two classes")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The estimator '{name}' cannot score the loans: {error}",
            code=ErrorCode.INVALID_SCORE,
            column=name,
        ) from error
    return frame.assign(**{name: probabilities[:, 1]})


def _read_texts(tables: ConcatenatedTables, name: str) -> pd.Categorical:
    parts: Sequence[np.ndarray] = [
        raw_column.texts.to_numpy()[raw_column.codes] for _, raw_column in tables.iterate_raw_columns(name)
    ]
    return pd.Categorical(np.concatenate(parts))


def _read_numbers(tables: ConcatenatedTables, name: str, file_name: str) -> np.ndarray:
    column = tables.parse_numbers(name)
    if column.unparsed.empty:
        return column.values
    if texts := [text for text in column.unparsed.index if text.lower() not in BOOLEAN_VALUES]:
        raise InputError(
            f"The model file {file_name} reads '{name}' as a number, but the column holds text such as "
            f"'{texts[0][:60]}'.",
            code=ErrorCode.INVALID_COLUMN,
            column=name,
            file_name=file_name,
        )
    booleans = pd.Series(_read_texts(tables, name)).astype("str").str.lower().map(BOOLEAN_VALUES)
    return np.where(booleans.notna(), booleans, column.values)
