"""Screening of features for columns that describe no borrower: time proxies and model outputs."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from audit_core.ingestion.inference.dtypes import normalize_role_name
from audit_core.ingestion.inference.model_outputs import is_model_output, is_named_pd, is_rescaled_score
from audit_core.ingestion.inference.rank_agreement import select_sample_rows
from audit_core.ingestion.inference.time_proxies import (
    TERM_NAME_PATTERN,
    encodes_issue_date,
    encodes_maturity_date,
    encodes_row_order,
)
from audit_core.loans.schema import ReasonCode
from audit_core.metrics.binning import is_category


def find_time_proxies(
    features: Mapping[str, pd.Series], issued: np.ndarray | None, first_file_row_count: int
) -> Iterator[tuple[str, ReasonCode]]:
    """Yield the name and reason of each feature that encodes the issue date or the row order.

    Parameters
    ----------
    features
        The columns by name, each of shape (row_count,).
    issued
        Month indexes, shape (row_count,).
    first_file_row_count
        The row order is tested on these rows, because a numbering may restart in each file.
    """
    samples = {name: _sample_column(column) for name, column in features.items()}
    months = None if issued is None else _sample_column(pd.Series(issued))
    term = next(
        (
            sample
            for name, sample in samples.items()
            if re.search(TERM_NAME_PATTERN, normalize_role_name(name)) and not is_category(sample)
        ),
        None,
    )
    for name, sample in samples.items():
        is_numeric = not is_category(sample)
        if (is_numeric and encodes_row_order(name, features[name].to_numpy()[:first_file_row_count])) or (
            months is not None
            and (
                encodes_issue_date(sample, months)
                or (is_numeric and encodes_maturity_date(sample, months, term))
            )
        ):
            yield name, ReasonCode.TIME_PROXY


def find_model_outputs(
    features: Mapping[str, pd.Series], label: np.ndarray, score: pd.Series | None
) -> Iterator[tuple[str, ReasonCode]]:
    """Yield the name and reason of each feature that restates the audited score or another model's.

    Parameters
    ----------
    features
        The columns by name, each of shape (row_count,).
    label, score
        Shape (row_count,). The name of `score` is its column's.
    """
    samples = {name: _sample_column(column) for name, column in features.items()}
    labels, scores = _sample_column(pd.Series(label)), None if score is None else _sample_column(score)
    other_pds = {name: sample for name, sample in samples.items() if is_named_pd(name, sample)}
    for name, sample in samples.items():
        if scores is not None and is_rescaled_score(name, sample, str(scores.name), scores):
            yield name, ReasonCode.RESCALED_SCORE
        elif is_model_output(name, sample, labels, scores) or any(
            is_rescaled_score(name, sample, *other_pd) for other_pd in other_pds.items()
        ):
            yield name, ReasonCode.OTHER_MODEL_OUTPUT


def _sample_column(column: pd.Series) -> pd.Series:
    return column.iloc[select_sample_rows(len(column))]
