"""The checks for a column whose coding differs between two vintages. Each returns a finding, or None."""

import numpy as np
import pandas as pd

from audit_core.ingestion.quality.checks import CRITICAL_Z, MIN_ROW_COUNT, Share
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.metrics.binning import is_category

# A numeric column with at least this many distinct values is continuous.
MIN_CONTINUOUS_VALUE_COUNT = 30
# A point mass is this many times as frequent as the value of frequency rank `REGULAR_VALUE_RANK`.
MIN_POINT_MASS_RATIO, REGULAR_VALUE_RANK = 5, 5
# Below 12, the ratio of an annual to a monthly amount, to allow for growth.
MIN_UNIT_RATIO = 8
# A change of unit preserves the interquartile range of the logarithms, to within this factor.
MAX_SPREAD_RATIO = 2
MAX_PREDICTOR_LEVEL_COUNT = 50
# A feature with this rank correlation is an input of the score; a misaligned score keeps little of it.
MIN_INPUT_CORRELATION, MAX_RETAINED_FRACTION = 0.3, 0.25
MAX_CORRELATION_ROW_COUNT = 20_000


def check_placeholder_scores(reference: pd.Series, review: pd.Series) -> list[DataQualityFinding]:
    """Warn of each material point mass in `review` that the continuous score `reference` does not have."""
    if is_category(reference) or reference.nunique() < MIN_CONTINUOUS_VALUE_COUNT:
        return []
    findings = []
    for value in _find_point_masses(review).difference(_find_point_masses(reference)):
        reference_share, share = (
            Share.from_mask((score == value).to_numpy()) for score in (reference, review)
        )
        if share.value > MIN_POINT_MASS_RATIO * reference_share.value and share.differs_from(reference_share):
            values = {"value": float(value), "reference_share": reference_share.value, "share": share.value}
            findings.append(
                DataQualityFinding(check=QualityCheck.PLACEHOLDER_SCORE, severity="warning", values=values)
            )
    return findings


def _find_point_masses(score: pd.Series) -> pd.Index:
    counts = score.value_counts()
    regular_count = counts.iloc[REGULAR_VALUE_RANK - 1] if len(counts) >= REGULAR_VALUE_RANK else 1
    return counts.index[counts >= MIN_POINT_MASS_RATIO * regular_count]


def check_score_alignment(
    loans: LoanDataset, reference: np.ndarray, review: np.ndarray
) -> DataQualityFinding | None:
    """Warn if the score of `loans` follows features in the rows `reference`, and nothing in `review`.

    Drift changes how the outcome depends on the features, but not how the score does.
    """
    score = loans.score
    if score is None or is_category(score):
        return None

    def estimate_correlation(column: pd.Series, rows: np.ndarray) -> tuple[float, float]:
        """The absolute rank correlation of `column` with the score, and its variance under independence."""
        rows = rows[:: len(rows) // MAX_CORRELATION_ROW_COUNT + 1]
        pairs = pd.DataFrame({"score": score.to_numpy()[rows], "other": column.to_numpy()[rows]}).dropna()
        correlation = pairs.corr(method="spearman", min_periods=MIN_ROW_COUNT).to_numpy()[0, 1]
        return abs(float(correlation)), 1 / max(len(pairs), 1)

    correlation, variance = estimate_correlation(pd.Series(loans.label), review)
    if correlation > CRITICAL_Z * np.sqrt(variance):
        return None
    lost_correlations = {}
    for name, column in loans.features.items():
        if is_category(column):
            continue
        reference_correlation, reference_variance = estimate_correlation(column, reference)
        if reference_correlation >= MIN_INPUT_CORRELATION:
            correlation, variance = estimate_correlation(column, review)
            if correlation > max(MAX_RETAINED_FRACTION * reference_correlation, 2 * np.sqrt(variance)):
                return None
            if reference_correlation - correlation > CRITICAL_Z * np.sqrt(reference_variance + variance):
                lost_correlations[str(name)] = reference_correlation, correlation
    if not lost_correlations:
        return None
    feature = max(lost_correlations, key=lambda name: lost_correlations[name])
    reference_correlation, correlation = (round(value, 2) for value in lost_correlations[feature])
    return DataQualityFinding(
        check=QualityCheck.MISALIGNED_SCORE,
        severity="warning",
        values={
            "feature": feature,
            "reference_correlation": reference_correlation,
            "correlation": correlation,
        },
    )


def check_unit_change(reference: pd.Series, review: pd.Series) -> DataQualityFinding | None:
    """Warn if `review` is distributed as `reference` times a factor of `MIN_UNIT_RATIO` or its inverse."""
    if is_category(reference):
        return None
    magnitudes = [np.abs(column.to_numpy()) for column in (reference, review)]
    magnitudes = [values[values > 0] for values in magnitudes]
    if min(map(len, magnitudes)) < MIN_ROW_COUNT:
        return None
    reference_quartiles, quartiles = (np.quantile(values, [0.25, 0.5, 0.75]) for values in magnitudes)
    shift = abs(np.log(quartiles[1] / reference_quartiles[1]))
    min_spread, max_spread = sorted(np.log(high / low) for low, _, high in (reference_quartiles, quartiles))
    if (
        shift < max(np.log(MIN_UNIT_RATIO), max_spread)
        or max_spread > MAX_SPREAD_RATIO * min_spread
        or max(len(np.unique(values)) for values in magnitudes) < MIN_CONTINUOUS_VALUE_COUNT
    ):
        return None
    values = {
        "reference_median": float(f"{reference_quartiles[1]:.3g}"),
        "median": float(f"{quartiles[1]:.3g}"),
    }
    return DataQualityFinding(check=QualityCheck.UNIT_CHANGE, severity="warning", values=values)


def check_label_reversal(
    loans: LoanDataset, reference: np.ndarray, review: np.ndarray
) -> DataQualityFinding | None:
    """Warn if the label of `loans` has opposite codings in the row indexes `reference` and `review`.

    The majority class and the predictors' direction must both reverse: an immature vintage can have a
    majority of defaults too, and drift can reverse a predictor.
    """
    reference, review = loans.select_labelled(reference), loans.select_labelled(review)
    if min(len(reference), len(review)) < MIN_ROW_COUNT:
        return None
    reference_rate, rate = (loans.count_outcomes(rows).rate for rows in (reference, review))
    if (reference_rate > 0.5) == (rate > 0.5):
        return None
    if compute_agreement(loans, loans.label, reference, review) > -CRITICAL_Z:
        return None
    values = {"reference_share": reference_rate, "share": rate}
    return DataQualityFinding(check=QualityCheck.REVERSED_LABEL, severity="warning", values=values)


def compute_agreement(
    loans: LoanDataset, label: np.ndarray, reference: np.ndarray, review: np.ndarray
) -> float:
    """Return the z-score of the correlation with `label` in the rows `review` of a risk index.

    The index combines the features and the score of `loans`, and is fitted on the rows `reference`.
    """
    predictors = [column for _, column in loans.features.items()]
    if loans.score is not None:
        predictors.append(loans.score)
    risk_index = np.zeros(len(review))
    for column in predictors:
        values = column
        if is_category(column):
            if column.nunique() > MAX_PREDICTOR_LEVEL_COUNT:
                continue
            codes = pd.Series(column.cat.codes.to_numpy())
            values = codes.map(pd.Series(label[reference]).groupby(codes.to_numpy()[reference]).mean())
        reference_ranks, ranks = (
            (values.iloc[rows].rank() / (values.iloc[rows].count() + 1) - 0.5).fillna(0).to_numpy()
            for rows in (reference, review)
        )
        risk_index += np.mean(reference_ranks * label[reference]) * ranks
    scale = risk_index.std() * label[review].std()
    return float(np.cov(risk_index, label[review])[0, 1] / scale * np.sqrt(len(review))) if scale else 0.0
