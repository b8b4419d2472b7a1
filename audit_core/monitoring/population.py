"""The population check: distribution shifts and expected performance, without target outcomes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
lazy from scipy.special import expit

from audit_core.base import Estimate
from audit_core.ingestion.quality.vintages import VintageRows, concatenate_weights
from audit_core.loans.counts import compute_kish_size
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import select_vintage_rows
from audit_core.metrics.binning import UNSCORED_BIN, Bins, is_category, name_special_bin
from audit_core.metrics.contingency import compute_table_auc, compute_woe
from audit_core.metrics.logistic import estimate_level_shift, to_log_odds
from audit_core.metrics.psi import compute_psi_critical_value, compute_psi_terms
from audit_core.metrics.ranking import compute_expected_auroc
from audit_core.metrics.unseen_groups import find_new_groups
from audit_core.monitoring.population_result import DistributionShift, Population
from audit_core.monitoring.result import NON_ALARM_DIAGNOSES, VintageMetrics
from audit_core.monitoring.verdict import Conclusion
from audit_core.parallel import map_in_threads

NUMERIC_BIN_COUNT, CATEGORY_BIN_COUNT = 10, 20
type WeightPair = tuple[np.ndarray | None, np.ndarray | None]


def compute_distribution_shift(
    name: str,
    source: pd.Series,
    target: pd.Series,
    *,
    weights: WeightPair = (None, None),
    special_values: tuple[float, ...] = (),
    missing_bin_name: str | None = None,
) -> DistributionShift:
    """Compute the stability index, on bins that are fitted on the source.

    A material group outside the source's support has its own bin.

    Parameters
    ----------
    name : str
        The name of the feature or score.
    source, target : Series
        Its values in each sample.
    weights : tuple of ndarray or None
        The sampling weights, as (source, target).
    special_values : tuple of float
        The codes that each have their own bin.
    missing_bin_name : str, optional
        Replaces the name of the bin of missing values.

    Returns
    -------
    DistributionShift
        The index, its critical value and the non-empty bins.
    """
    bin_count = CATEGORY_BIN_COUNT if is_category(source) else NUMERIC_BIN_COUNT
    bins = Bins.from_column(source, bin_count, weights=weights[0], special_values=special_values)
    names, target_indexes = [missing_bin_name or bins.names[0], *bins.names[1:]], bins.transform(target)
    # The bins of a categorical column have one for unseen levels already.
    if not is_category(source):
        quantities = (column.mask(column.isin(special_values)) for column in (source, target))
        for group, mask in find_new_groups(*quantities).items():
            target_indexes[mask] = len(names)
            names.append(f"{group} (new)")
    source_counts = np.bincount(bins.transform(source), weights[0], minlength=len(names))
    target_counts = np.bincount(target_indexes, weights[1], minlength=len(names))
    sizes = _count_effective_rows(source, weights[0]), _count_effective_rows(target, weights[1])
    # In effective rows, the half loan of an empty bin and the critical value ignore the weights' unit.
    effective_counts = [
        counts * (size / counts.sum())
        for counts, size in zip((source_counts, target_counts), sizes, strict=True)
    ]
    terms, table = compute_psi_terms(*effective_counts), np.column_stack(effective_counts)
    return DistributionShift(
        name=name,
        index=terms.sum(),
        critical=compute_psi_critical_value(*effective_counts),
        separability=float(compute_table_auc(table[np.argsort(compute_woe(table), kind="stable")])),
        bins=[
            (bin_name, source_count, target_count, term)
            for bin_name, source_count, target_count, term in zip(
                names, source_counts.tolist(), target_counts.tolist(), terms, strict=True
            )
            if source_count + target_count
        ],
        effective_sizes=None if weights[0] is None else sizes,
        special_bins={name_special_bin(code): code for code in special_values},
    )


def _count_effective_rows(column: pd.Series, weights: np.ndarray | None) -> float:
    return len(column) if weights is None else compute_kish_size(weights)


def compute_score_shift(
    loans: LoanDataset, probability: np.ndarray, source_name: str, target_name: str
) -> DistributionShift:
    """Compute the PSI of the monitored model, with a bin for the unscored loans.

    Parameters
    ----------
    loans : LoanDataset
        All loans.
    probability : ndarray of shape (n_loans,)
        Their PDs.
    source_name, target_name : str
        The two vintages.

    Returns
    -------
    DistributionShift
        The shift, named "score".
    """
    source, target = (VintageRows.from_name(loans, name) for name in (source_name, target_name))
    source_values, target_values = (
        pd.Series(np.r_[probability[vintage.rows], np.full(len(vintage.unscored_rows), np.nan)])
        for vintage in (source, target)
    )
    weights = concatenate_weights(loans, source), concatenate_weights(loans, target)
    return compute_distribution_shift(
        "score", source_values, target_values, weights=weights, missing_bin_name=UNSCORED_BIN
    )


def describe_population(
    loans: LoanDataset,
    feature_names: Sequence[str],
    probability: np.ndarray,
    vintage_names: tuple[str, str],
    *,
    in_domain_slope: Estimate,
) -> Population:
    """Compare two populations. The expected values assume that no association with default changed.

    Parameters
    ----------
    loans : LoanDataset
        All loans.
    feature_names : Sequence[str]
        The columns to compare.
    probability : ndarray of shape (n_loans,)
        The PDs of the monitored model.
    vintage_names : tuple[str, str]
        The source and the target.
    in_domain_slope : Estimate
        The calibration slope on the source's holdout.

    Returns
    -------
    Population
        The shifts by descending index, with `separability` unknown.
    """
    source, target = (select_vintage_rows(loans, name) for name in vintage_names)
    weights, labelled = (loans.get_weights(source), loans.get_weights(target)), loans.select_labelled(source)
    # Calibrate on the source: apply the holdout slope if it differs significantly from 1, then fit the level.
    slope = in_domain_slope.value if in_domain_slope.excludes_value(1.0) else 1.0
    calibrated = _calibrate_level(loans, slope * to_log_odds(probability), labelled)

    def compute_feature_shift(name: str) -> DistributionShift:
        column, special_values = loans.get_coded_column(name), loans.list_special_values(name)
        return compute_distribution_shift(
            name, column.iloc[source], column.iloc[target], weights=weights, special_values=special_values
        )

    shifts = map_in_threads(compute_feature_shift, feature_names, row_count=len(target))
    return Population(
        score=compute_score_shift(loans, probability, *vintage_names),
        features=sorted(shifts, key=lambda feature_shift: -feature_shift.index),
        separability=Estimate(),
        source_rate=np.average(loans.label[labelled], weights=loans.get_weights(labelled)),
        expected_rate=np.average(calibrated[target], weights=weights[1]),
        source_auroc=compute_expected_auroc(calibrated[labelled], weights=loans.get_weights(labelled)),
        expected_auroc=compute_expected_auroc(calibrated[target], weights=weights[1]),
    )


def _calibrate_level(loans: LoanDataset, log_odds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The PDs of all loans, shifted to the default rate of the labelled `rows`."""
    shift = estimate_level_shift(loans.label[rows], log_odds[rows], weights=loans.get_weights(rows))
    return expit(log_odds + shift.value)


def update_forecast(
    population: Population, timeline: Sequence[VintageMetrics], loans: LoanDataset, probability: np.ndarray
) -> Population:
    """Forecast from the latest vintage with outcomes, if one since the source has raised an alarm.

    Parameters
    ----------
    population : Population
        Its forecast rests on the source.
    timeline : Sequence[VintageMetrics]
        The vintages in chronological order.
    loans : LoanDataset
        All loans, with their original label.
    probability : ndarray of shape (n_loans,)
        The PDs of the monitored model.

    Returns
    -------
    Population
        With `forecast_vintage` set if the forecast was replaced.
    """
    roles = [period.role for period in timeline]
    between = timeline[roles.index("source") + 1 : roles.index("target")]
    judged = [
        period
        for period in between
        if period.diagnosis and period.level.is_known and period.conclusion != Conclusion.DATA_FAULT
    ]
    if not judged or all(period.diagnosis in NON_ALARM_DIAGNOSES for period in between):
        return population
    latest = judged[-1]
    source, rows, target = (
        select_vintage_rows(loans, period.name)
        for period in (timeline[roles.index("source")], latest, timeline[roles.index("target")])
    )
    log_odds = to_log_odds(probability)
    if latest.horizon is None:
        calibrated = _calibrate_level(loans, log_odds, loans.select_labelled(rows))
        expected_rate = np.average(calibrated[target], weights=loans.get_weights(target))
    else:
        # The closed loans of an immature vintage are biased, so its rate counts at the matched horizon.
        calibrated = _calibrate_level(loans, log_odds, loans.select_labelled(source))
        source_mean, latest_mean = (
            np.average(calibrated[sample], weights=loans.get_weights(sample)) for sample in (source, rows)
        )
        level = (latest.rate.value / latest.source_rate) / (latest_mean / source_mean)
        expected_rate = min(population.expected_rate * level, 1.0)
    return population.copy_with(expected_rate=float(expected_rate), forecast_vintage=latest.name)
