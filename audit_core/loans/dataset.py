"""Typed loans, ready for analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.counts import OutcomeCounts, count_outcomes
from audit_core.loans.exclusions import ExclusionReason
from audit_core.loans.findings import DataQualityFinding
from audit_core.loans.history import PerformanceHistory
from audit_core.loans.schema import Schema, normalize_name
from audit_core.loans.scored_model import ScoredModel


@dataclass(frozen=True)
class LoanDataset:
    """One row per loan, in file order. Features are floats or categories; dates are month indexes."""

    schema: Schema
    features: pd.DataFrame
    # Columns that are not features, but that results may be grouped by.
    groups: pd.DataFrame
    label: np.ndarray
    file: np.ndarray
    file_names: tuple[str, ...]
    issued: np.ndarray | None
    ended: np.ndarray | None
    score: pd.Series | None
    exposure: np.ndarray | None
    excluded_row_counts: dict[ExclusionReason, int]
    # Sampling weights, or None if every row is one loan.
    weights: np.ndarray | None = None
    findings: tuple[DataQualityFinding, ...] = ()
    # By feature: each row's special value, or NaN. The feature itself is NaN in those rows.
    special_codes: dict[str, np.ndarray] = field(default_factory=dict)
    # The loans that are excluded only for lack of a score.
    unscored: LoanDataset | None = None
    # Whether the newest file added or changed each loan's outcome.
    has_new_outcome: np.ndarray | None = None
    history: PerformanceHistory | None = None
    # The lender's grade for `score`, as a category.
    grade: pd.Series | None = None
    # By model name: the scores of the lender's other models, NaN where a loan is unscored.
    challenger_scores: dict[str, pd.Series] = field(default_factory=dict)
    challenger_grades: dict[str, pd.Series] = field(default_factory=dict)
    # By normalized score column: the model file that gives or replicates it.
    scored_models: dict[str, ScoredModel] = field(default_factory=dict)
    # None until a row is excluded. See `get_table_rows`.
    table_rows: np.ndarray | None = None
    # The findings of each (reference, review) pair that was compared. A modified copy starts without any.
    vintage_comparisons: dict[tuple[str, str], list[DataQualityFinding]] = field(
        default_factory=dict, init=False, repr=False
    )

    def __len__(self) -> int:
        return len(self.label)

    @property
    def scored_model(self) -> ScoredModel | None:
        """The model file of `score`, if it has one."""
        return self.scored_models.get(normalize_name(self.schema.score or ""))

    def get_table_rows(self) -> np.ndarray:
        """Return each loan's index among all rows of the files, including the excluded ones."""
        return np.arange(len(self)) if self.table_rows is None else self.table_rows

    def get_column(self, name: str) -> pd.Series:
        """Return the feature or grouping column `name`."""
        return self.features[name] if name in self.features else self.groups[name]

    def get_coded_column(self, name: str) -> pd.Series:
        """Return the column `name` with its special values in place, to be binned and never modelled."""
        column = self.get_column(name)
        return (
            column.where(column.notna(), self.special_codes[name]) if name in self.special_codes else column
        )

    def list_special_values(self, name: str) -> tuple[float, ...]:
        """Return the special values of the column `name`, in ascending order."""
        codes = self.special_codes.get(name, np.empty(0))
        return tuple(np.unique(codes[~np.isnan(codes)]).tolist())

    def select_labelled(self, rows: np.ndarray) -> np.ndarray:
        """Return the indexes among `rows` of the loans that have an outcome."""
        return rows[~np.isnan(self.label[rows])]

    def get_labels(self, rows: np.ndarray) -> np.ndarray:
        """Return the labels of the labelled `rows` as integers."""
        return self.label[rows].astype(np.int8)

    def get_weights(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the sampling weights of the row indexes `rows`, or None if the loans are unweighted."""
        return None if self.weights is None else self.weights[rows]

    def count_outcomes(self, rows: np.ndarray) -> OutcomeCounts:
        """Count the outcomes of the row indexes `rows`. The rates are weighted."""
        return count_outcomes(self.label[rows], weights=self.get_weights(rows))

    def require_label(self) -> None:
        """Raise InputError with code MISSING_LABEL if the schema has no label column and no history."""
        if not self.schema.label and self.history is None:
            raise InputError(
                "No column looks like the outcome. It must be a default flag or a loan status.",
                code=ErrorCode.MISSING_LABEL,
            )

    def select_features(self, names: Sequence[str] | None) -> LoanDataset:
        """Return the dataset with only the features in `names` (all if None); the rest become groups.

        Raises InputError if one of `names` is not a feature.
        """
        if names is None or list(names) == list(self.features.columns):
            return self
        name_by_key = {normalize_name(name): name for name in self.features.columns}
        if unknown_names := [name for name in names if normalize_name(name) not in name_by_key]:
            raise InputError(
                f"The protocol's feature '{unknown_names[0]}' is missing from these loans, or was excluded.",
                code=ErrorCode.UNKNOWN_COLUMN,
                column=unknown_names[0],
            )
        selected_names = [name_by_key[normalize_name(name)] for name in names]
        return replace(
            self,
            features=self.features[selected_names],
            groups=self.groups.join(self.features.drop(columns=selected_names)),
        )

    def exclude_rows(self, exclusions: dict[ExclusionReason, np.ndarray]) -> LoanDataset:
        """Return the dataset without the rows masked in `exclusions`, each counted under its first reason."""
        is_kept, excluded_row_counts = np.ones(len(self), dtype=bool), dict(self.excluded_row_counts)
        for reason, mask in exclusions.items():
            if count := int((mask & is_kept).sum()):
                excluded_row_counts[reason] = count
                is_kept &= ~mask
        if is_kept.all():
            return self
        return replace(
            self,
            features=self.features[is_kept].reset_index(drop=True),
            groups=self.groups[is_kept].reset_index(drop=True),
            label=self.label[is_kept],
            file=self.file[is_kept],
            table_rows=self.get_table_rows()[is_kept],
            issued=None if self.issued is None else self.issued[is_kept],
            ended=None if self.ended is None else self.ended[is_kept],
            score=None if self.score is None else self.score[is_kept].reset_index(drop=True),
            exposure=None if self.exposure is None else self.exposure[is_kept],
            weights=self.get_weights(is_kept),
            has_new_outcome=None if self.has_new_outcome is None else self.has_new_outcome[is_kept],
            history=None if self.history is None else self.history.select_rows(is_kept),
            grade=None if self.grade is None else self.grade[is_kept].reset_index(drop=True),
            challenger_scores={
                name: scores[is_kept].reset_index(drop=True)
                for name, scores in self.challenger_scores.items()
            },
            challenger_grades={
                name: grades[is_kept].reset_index(drop=True)
                for name, grades in self.challenger_grades.items()
            },
            special_codes={name: codes[is_kept] for name, codes in self.special_codes.items()},
            excluded_row_counts=excluded_row_counts,
        )
