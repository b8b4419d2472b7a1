"""Replication of a production score from its model file."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy.stats import hypergeom

from audit_core.loans.dataset import LoanDataset
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.loans.scored_model import ScoredModel
from audit_core.loans.vintages import ALL_LOANS, list_vintages, select_vintage_rows
from audit_core.monitoring.model_file_result import MismatchSource, Replication, VintageReplication
from audit_core.protocol import Protocol

MIN_TOLERANCE, MAX_DECIMAL_COUNT = 1e-6, 6
MAX_SOURCE_COUNT = 5
# Of a bin's excess of mismatches, after Bonferroni's correction over all bins.
SOURCE_ALPHA = 0.001


@dataclass(frozen=True)
class ScoreComparison:
    """Each loan's `production` and `replicated` score, on the scale of the former."""

    production: np.ndarray
    replicated: np.ndarray
    tolerance: float

    @property
    def differences(self) -> np.ndarray:
        """The production scores minus the replicated ones."""
        return self.production - self.replicated

    @property
    def is_mismatch(self) -> np.ndarray:
        """Whether each difference exceeds the tolerance."""
        return np.abs(self.differences) > self.tolerance


def compare_scores(loans: LoanDataset) -> ScoreComparison | None:
    """Compare the score of `loans` with its model file's. None unless it has both."""
    scored_model = loans.scored_model
    if scored_model is None or not scored_model.has_production_score or loans.score is None:
        return None
    production, replicated = (
        loans.score.to_numpy(dtype=float),
        scored_model.predictions[loans.get_table_rows()],
    )
    is_percent = scored_model.model.format != "scorecard" and 50 < np.median(production / replicated) < 200
    scale = 100 if is_percent else 1
    # A production score that was stored with few decimals differs by up to half of the last one.
    rounding_error = next(
        (
            0.5 * 10.0**-decimal_count
            for decimal_count in range(MAX_DECIMAL_COUNT + 1)
            if np.allclose(production, production.round(decimal_count), rtol=1e-12, atol=0)
        ),
        0.0,
    )
    return ScoreComparison(production, scale * replicated, scale * MIN_TOLERANCE + rounding_error)


def check_replication(loans: LoanDataset, protocol: Protocol) -> list[DataQualityFinding]:
    """Return a warning for each locked vintage of `protocol` that has a mismatch among `loans`."""
    if (comparison := compare_scores(loans)) is None or loans.scored_model is None:
        return []
    return [
        DataQualityFinding(
            check=QualityCheck.SCORE_MISMATCH,
            column=loans.schema.score,
            vintage=name,
            severity="warning",
            values={
                "file_name": loans.scored_model.file_name,
                "row_count": int(is_mismatch.sum()),
                "loan_count": len(is_mismatch),
            },
        )
        for name in filter(None, (protocol.source or ALL_LOANS, protocol.target))
        if (is_mismatch := comparison.is_mismatch[select_vintage_rows(loans, name)]).any()
    ]


def replicate_score(loans: LoanDataset) -> Replication | None:
    """Count and locate the mismatches among `loans`. None unless its score has a model file too."""
    if (comparison := compare_scores(loans)) is None or loans.scored_model is None:
        return None
    distances, is_mismatch = np.abs(comparison.differences), comparison.is_mismatch
    return Replication(
        tolerance=comparison.tolerance,
        loan_count=len(loans),
        mismatch_count=int(is_mismatch.sum()),
        max_difference=distances.max(),
        vintages=[
            VintageReplication(
                vintage=name,
                loan_count=len(rows),
                mismatch_count=int(is_mismatch[rows].sum()),
                max_difference=distances[rows].max(),
            )
            for name in list_vintages(loans)
            if len(rows := select_vintage_rows(loans, name))
        ],
        sources=_find_sources(loans, loans.scored_model, comparison) if is_mismatch.any() else [],
    )


def _find_sources(
    loans: LoanDataset, scored_model: ScoredModel, comparison: ScoreComparison
) -> list[MismatchSource]:
    """Select the bin with the most significant excess of mismatches, remove its loans, and repeat."""
    is_mismatch = comparison.is_mismatch
    sources: list[MismatchSource] = []
    bins = scored_model.model.assign_bins(scored_model.inputs.iloc[loans.get_table_rows()])
    months = np.zeros(len(loans)) if loans.issued is None else loans.issued
    is_candidate = np.isin(months, months[is_mismatch])
    while len(sources) < MAX_SOURCE_COUNT and (mismatch_count := int(is_mismatch[is_candidate].sum())):
        flags = pd.Series(is_mismatch[is_candidate])
        counts = pd.concat(
            {
                name: flags.groupby(column.codes[is_candidate]).agg(["sum", "size"])
                for name, column in bins.items()
            }
        )
        # Above its mean, the hypergeometric probability falls with the excess, and does not underflow.
        log_probabilities = np.where(
            counts["sum"] / counts["size"] > flags.mean(),
            hypergeom.logpmf(counts["sum"], len(flags), mismatch_count, counts["size"]),
            0,
        )
        index = int(log_probabilities.argmin())
        (name, code), (bin_mismatch_count, loan_count) = counts.index[index], counts.iloc[index]
        p_value = hypergeom.sf(bin_mismatch_count - 1, len(flags), mismatch_count, loan_count)
        if p_value * len(counts) > SOURCE_ALPHA:
            break
        is_in_bin = is_candidate & (bins[name].codes == code)
        sources.append(
            MismatchSource(
                characteristic=name,
                bin=str(bins[name].categories[code]) or "Missing",
                loan_count=int(loan_count),
                mismatch_count=int(bin_mismatch_count),
                median_difference=float(np.median(comparison.differences[is_in_bin & is_mismatch])),
            )
        )
        is_candidate &= ~is_in_bin
    return sources
