"""The lender's score: infer its kind, and convert it to a probability of default."""

import re
import typing
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy.optimize import isotonic_regression
lazy from scipy.special import expit

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.horizons import get_outcome_horizon
from audit_core.metrics.binning import is_category
from audit_core.metrics.contingency import build_contingency_table
from audit_core.metrics.logistic import estimate_level_shift, fit_logistic, to_log_odds
from audit_core.metrics.ranking import estimate_auroc
from audit_core.metrics.weighting import normalize_weights, select_weights
from audit_core.modeling.score_kind import infer_score_kind
from audit_core.protocol import Protocol, ScoreKind

AGENCY_SCALE = ("aaa", "aa", "a", "bbb", "bb", "b", "ccc", "cc", "c", "d")
MAX_GRADE_COUNT = 200


# The model id of the lender's main model in every result.
CHAMPION_ID = "score"


class Scorer(typing.Protocol):
    """A lender's model, which the audit evaluates but does not train."""

    @property
    def model_id(self) -> str:
        """The key of this model's results. It differs from every benchmark family."""

    @property
    def is_rescaled(self) -> bool:
        """Whether its PDs are calibrated on the source rows, so that its own level is not tested."""

    def predict_rows(self, source: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the PDs of `rows`, calibrated on the labelled `source` rows if `is_rescaled`."""


@dataclass(frozen=True)
class ColumnScorer:
    """A `Scorer` for a column of the loan file.

    Attributes
    ----------
    values : ndarray of shape (n_loans,)
        The scores; for grades, each loan's index in `grades`.
    label : ndarray of shape (n_loans,)
        The outcomes; NaN for open loans.
    sign : int
        1 if risk rises with the score, else -1.
    grades : list[str] | None
        The grade names by ascending risk; None for a numeric score.
    weights : ndarray of shape (n_loans,) or None
        The sampling weights.
    """

    values: np.ndarray
    label: np.ndarray
    kind: ScoreKind
    sign: int
    is_rescaled: bool
    grades: list[str] | None = None
    model_id: str = CHAMPION_ID
    weights: np.ndarray | None = None

    @classmethod
    def from_column(
        cls,
        loans: LoanDataset,
        source: np.ndarray,
        protocol: Protocol,
        *,
        outcome_horizon: int | None,
        lacks_open_loans: bool,
    ) -> ColumnScorer:
        """Interpret the score column.

        Parameters
        ----------
        loans : LoanDataset
            Loans that have a score.
        source : ndarray of shape (n_source,)
            The row indexes on which the kind and direction are inferred.
        protocol : Protocol
            May state the score's kind and horizon.
        outcome_horizon : int | None
            The horizon at which maturity matching relabelled the loans; None if the label is as filed.
        lacks_open_loans : bool
            Whether the open loans of a young vintage are absent from the file.

        Returns
        -------
        ColumnScorer
            The scorer.

        Raises
        ------
        InputError
            If the score's kind is ambiguous or does not match its values, or
            there are over `MAX_GRADE_COUNT` grades.
        """
        assert loans.score is not None
        name, rows = str(loans.schema.score), loans.select_labelled(source)
        label, weights = loans.get_labels(rows), loans.get_weights(rows)
        if is_category(loans.score):
            if protocol.score_kind not in (None, "grade"):
                raise InputError(
                    f"The score '{name}' holds text, so it can only be a grade.",
                    code=ErrorCode.INVALID_SCORE,
                    column=name,
                )
            values, grades = _order_grades(name, loans.score, rows, label, weights)
            return cls(
                values, loans.label, "grade", 1, is_rescaled=True, grades=grades, weights=loans.weights
            )
        values = loans.score.to_numpy()
        auroc = estimate_auroc(label, values[rows], weights=weights)
        kind = protocol.score_kind or infer_score_kind(
            name, values, rows, label, decreases_with_risk=auroc.high < 0.5, weights=loans.get_weights(rows)
        )
        if kind in ("points", "grade"):
            return cls(
                values,
                loans.label,
                "points",
                -1 if auroc.value < 0.5 else 1,
                is_rescaled=True,
                weights=loans.weights,
            )
        if values.min() < 0 or values.max() > (1 if kind == "pd" else 100):
            raise InputError(
                f"The score '{name}' runs from {values.min():g} to {values.max():g}, "
                f"outside the range of score kind '{kind}'.",
                code=ErrorCode.INVALID_SCORE,
                column=name,
                minimum=float(values.min()),
                maximum=float(values.max()),
                kind=kind,
            )
        # The level of a PD is tested only against outcomes at the horizon that it predicts.
        has_open_loans = loans.count_outcomes(source).open_share > protocol.thresholds.open_share_gap
        is_immature = has_open_loans or lacks_open_loans
        is_rescaled = _has_other_horizon(loans, protocol, outcome_horizon, is_immature=is_immature)
        return cls(values, loans.label, kind, 1, is_rescaled=is_rescaled, weights=loans.weights)

    def predict_rows(self, source: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the PDs of `rows`, calibrated on the labelled `source` rows if `is_rescaled`."""
        return self.predict_values(source, self.values[rows])

    def predict_values(self, source: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the PDs of score `values`, calibrated on the labelled `source` rows if `is_rescaled`."""
        label, source_values = self.label[source].astype(np.int8), self.values[source]
        weights = normalize_weights(label, select_weights(self.weights, source))
        if self.grades is not None:
            return _fit_grade_rates(source_values.astype(int), label, weights, len(self.grades))[
                values.astype(int)
            ]
        if self.kind == "points":
            centre, signed_std = source_values.mean(), self.sign * (source_values.std() or 1.0)
            source_values, values = (source_values - centre) / signed_std, (values - centre) / signed_std
            slope = max(
                fit_logistic(source_values[:, None], label, weights=weights, penalty=1e-6).coefficients[1],
                1e-3,
            )
            return expit(
                slope * values + estimate_level_shift(label, slope * source_values, weights=weights).value
            )
        scale = 100 if self.kind == "percent" else 1
        if not self.is_rescaled:
            return values / scale
        return expit(
            to_log_odds(values / scale)
            + estimate_level_shift(label, to_log_odds(source_values / scale), weights=weights).value
        )


def _has_other_horizon(
    loans: LoanDataset, protocol: Protocol, matched_horizon: int | None, *, is_immature: bool
) -> bool:
    """Whether the evaluated outcome is declared or shown to cover another horizon than the PD predicts."""
    filed_horizon = get_outcome_horizon(loans, protocol)
    horizon = min(filter(None, (matched_horizon, filed_horizon)), default=None)
    # The closed loans of an immature vintage do not cover the loan's life.
    return horizon != (protocol.score_horizon or filed_horizon) or (horizon is None and is_immature)


def _order_grades(
    name: str, column: pd.Series, rows: np.ndarray, label: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    names, codes = list(column.cat.categories), column.cat.codes.to_numpy()
    if len(names) > MAX_GRADE_COUNT:
        raise InputError(
            f"The score '{name}' has {len(names):,} distinct text values; "
            f"at most {MAX_GRADE_COUNT} grades are supported.",
            code=ErrorCode.INVALID_SCORE,
            column=name,
            value_count=len(names),
            max_count=MAX_GRADE_COUNT,
        )
    keys = [grade.lower().replace(" ", "") for grade in names]
    stems = [key.rstrip("+-") for key in keys]
    if len({re.sub(r"[a-z]{0,3}\d*$", "", stem, count=1) for stem in stems}) == 1 and _are_grade_codes(stems):
        is_agency_scale = set(stems) <= set(AGENCY_SCALE)
        order = sorted(
            range(len(names)), key=lambda i: _get_grade_sort_key(keys[i], stems[i], is_agency_scale)
        )
        if estimate_auroc(label, np.argsort(order)[codes[rows]], weights=weights).value < 0.5:
            order.reverse()
    else:  # Names such as "low" and "high" are ordered by their default rates.
        table = build_contingency_table(
            codes[rows], label, len(names), weights=normalize_weights(label, weights)
        )
        order = list(
            np.argsort(
                (table[:, 1] + np.average(label, weights=weights)) / (table.sum(axis=1) + 1), kind="stable"
            )
        )
    return np.argsort(order)[codes].astype(float), [names[i] for i in order]


def _are_grade_codes(stems: list[str]) -> bool:
    """Whether all `stems` are codes such as A, B2, AAA or "grade 3", rather than words such as "low"."""
    return all(re.search(r"\d", stem) or len(set(stem)) == 1 or len(stem) <= 2 for stem in stems)


def _get_grade_sort_key(key: str, stem: str, is_agency_scale: bool) -> tuple[int, str, int]:
    notch = key.count("-") - key.count("+")
    padded = re.sub(r"\d+", lambda number: number[0].zfill(6), stem)
    return AGENCY_SCALE.index(stem) if is_agency_scale else 0, padded, notch


def _fit_grade_rates(
    grade: np.ndarray, label: np.ndarray, weights: np.ndarray | None, grade_count: int
) -> np.ndarray:
    """Return increasing default rates per grade. Small and unseen grades shrink to the logistic trend."""
    table, grade_indexes = (
        build_contingency_table(grade, label, grade_count, weights=weights),
        np.arange(grade_count),
    )
    trend = fit_logistic(
        grade[:, None].astype(float), label, weights=weights, penalty=1.0
    ).predict_probability(grade_indexes[:, None])
    totals = table.sum(axis=1) + 5 / trend
    rates = isotonic_regression((table[:, 1] + 5) / totals, weights=totals).x
    return expit(to_log_odds(rates) + 1e-6 * grade_indexes)  # Pooled grades keep their order.
