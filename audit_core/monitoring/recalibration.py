"""Out-of-time recalibration: fitted on the target's earlier loans and tested on its later ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.optimize import isotonic_regression
lazy from scipy.special import expit

from audit_core.audit.calibration import compute_calibration_metrics
from audit_core.audit.evaluation_plan import FitRole
from audit_core.audit.rating import LEVEL, SLOPE, ThresholdEvaluator, select_worst_band
from audit_core.audit.result import Band, Diagnosis
from audit_core.base import Z95, Estimate
from audit_core.execution import TaskExecutor
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.horizons import get_outcome_horizon
from audit_core.loans.vintages import format_month_range
from audit_core.metrics.binning import compute_quantile_edges
from audit_core.metrics.calibration import compute_relative_rate_error
from audit_core.metrics.logistic import estimate_level_shift, fit_logistic, to_log_odds
from audit_core.metrics.ranking import Ranking, estimate_auroc_difference
from audit_core.metrics.weighting import normalize_weights
from audit_core.modeling.estimators import EstimatorSpec
from audit_core.modeling.training import TrainingSpec, count_minority_class, fit_training_specs
from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.recalibration_deployment import (
    build_deployment,
    build_score_grid,
    derive_score_formula,
)
from audit_core.monitoring.result import (
    RANKING_FAULTS,
    Recalibration,
    RecalibrationCandidate,
    RecalibrationMethod,
)
from audit_core.protocol import PRESET_CONFIGS

MIN_RECALIBRATION_DEFAULT_COUNT = 30
# The half-width to which a parameter should be known before it is deployed.
TARGET_PRECISION = 0.1
RETRAINED_ESTIMATORS = (EstimatorSpec(family="logreg"), EstimatorSpec(family="hgb"))
METHODS_BY_COMPLEXITY: tuple[RecalibrationMethod, ...] = ("none", "intercept", "slope", "isotonic")


@dataclass(frozen=True)
class Calibrator:
    """A fitted mapping of PDs, `apply`, with its estimated `parameters` or its curve's `knots`."""

    apply: Callable[[np.ndarray], np.ndarray]
    parameters: dict[str, Estimate]
    knots: list[tuple[float, float]] = field(default_factory=list)


def fit_calibrators(
    label: np.ndarray, probability: np.ndarray, *, weights: np.ndarray | None = None
) -> dict[RecalibrationMethod, Calibrator]:
    """Return a calibrator per method, fitted on the 0/1 `label` and the PDs `probability`.

    `weights` are sampling weights. The slope and isotonic methods need a positive fitted slope.
    """
    shift = estimate_level_shift(label, to_log_odds(probability), weights=weights)
    calibrators: dict[RecalibrationMethod, Calibrator] = {
        "none": Calibrator(lambda p: p, {}),
        "intercept": Calibrator(lambda p: expit(to_log_odds(p) + shift.value), {"shift": shift}),
    }
    regression = fit_logistic(to_log_odds(probability)[:, None], label, weights=weights)
    if np.ptp(probability) > 1e-9 and regression.converged and regression.coefficients[1] > 0:
        parameters = {"intercept": regression.get_estimate(0), "slope": regression.get_estimate(1)}
        calibrators["slope"] = Calibrator(
            lambda p: regression.predict_probability(to_log_odds(p)[:, None]), parameters
        )
        bins = np.searchsorted(
            compute_quantile_edges(probability, int(np.clip(label.sum() // 40, 3, 30))), probability
        )
        row_weights = np.ones(len(label)) if weights is None else normalize_weights(label, weights)
        loan_counts = np.bincount(bins, row_weights)
        bin_rates = isotonic_regression(
            (np.bincount(bins, label * row_weights) + 0.5) / (loan_counts + 1), weights=loan_counts
        ).x
        centres = np.bincount(bins, probability * row_weights) / loan_counts
        calibrators["isotonic"] = Calibrator(
            lambda p: np.interp(p, centres, bin_rates), {}, list(zip(centres, bin_rates, strict=True))
        )
    return calibrators


def split_by_time(loans: LoanDataset, rows: np.ndarray) -> tuple[np.ndarray, str | None, str | None]:
    """Return a mask of the earlier half of `rows` in `loans`, and the period of each half.

    Without distinct issue months, the split is by row order and both periods are None.
    """
    if loans.issued is None or np.ptp(loans.issued[rows]) == 0:
        return np.arange(len(rows)) < len(rows) // 2, None, None
    issued = loans.issued[rows].astype(int)
    months, counts = np.unique(issued, return_counts=True)
    split_index = int(np.argmin(np.abs(np.cumsum(counts)[:-1] - len(rows) / 2)))
    return (
        issued <= months[split_index],
        format_month_range(months[0], months[split_index]),
        format_month_range(months[split_index + 1], months[-1]),
    )


def evaluate_recalibrations(
    inputs: MonitoringInputs,
    probability: np.ndarray,
    diagnosis: Diagnosis,
    executor: TaskExecutor,
) -> Recalibration | None:
    """Test each recalibration method and retraining out of time, and recommend one.

    Parameters
    ----------
    inputs : MonitoringInputs
        The loans with the label to evaluate, and the locked protocol.
    probability : ndarray of shape (n_target,)
        The target's current PDs, open loans included.
    diagnosis : Diagnosis
        The diagnosis of the temporal context.
    executor : TaskExecutor
        Runs and caches the fits.

    Returns
    -------
    Recalibration | None
        None if either half has under `MIN_RECALIBRATION_DEFAULT_COUNT` loans of a class.
    """
    loans, target, protocol = inputs.loans, inputs.target, inputs.protocol
    rows, labelled_probability = loans.select_labelled(target), probability[~np.isnan(loans.label[target])]
    is_early, fitted_on, tested_on = split_by_time(loans, rows)
    early_label, late_label = loans.get_labels(rows[is_early]), loans.get_labels(rows[~is_early])
    if (
        min(count_minority_class(early_label), count_minority_class(late_label))
        < MIN_RECALIBRATION_DEFAULT_COUNT
    ):
        return None
    early_weights, late_weights = loans.get_weights(rows[is_early]), loans.get_weights(rows[~is_early])
    calibrators, late_probability = (
        fit_calibrators(early_label, labelled_probability[is_early], weights=early_weights),
        labelled_probability[~is_early],
    )
    training_spec = TrainingSpec(
        loans.features,
        rows[is_early],
        early_label,
        rows[~is_early],
        RETRAINED_ESTIMATORS,
        PRESET_CONFIGS["standard"],
        early_weights,
    )
    predicted = {method: calibrator.apply(late_probability) for method, calibrator in calibrators.items()}
    predicted["retrain"] = np.mean(
        list(fit_training_specs({FitRole.RETRAINED: training_spec}, executor)[FitRole.RETRAINED].values()),
        axis=0,
    )
    predicted["diagnostic"] = expit(
        to_log_odds(late_probability)
        + estimate_level_shift(late_label, to_log_odds(late_probability), weights=late_weights).value
    )

    evaluator, candidates = ThresholdEvaluator(protocol.copy_with(preset="standard")), {}
    for method, candidate_probability in predicted.items():
        ranking = Ranking.from_scores(late_label, candidate_probability, weights=late_weights)
        level_error = (
            0.0
            if method in ("none", "diagnostic")
            else compute_relative_rate_error(early_label, weights=early_weights)
        )
        metrics = compute_calibration_metrics(
            ranking, candidate_probability, level_error=level_error, is_slope_fitted=method != "intercept"
        )
        checks = evaluator.rate_checks(metrics)
        calibration = select_worst_band(check.band for check in checks.values())
        candidates[method] = RecalibrationCandidate(
            remedy=method,
            checks=checks,
            calibration=calibration,
            auroc=ranking.estimate_auroc(),
            passes=calibration != Band.ADVERSE,
            parameters=calibrators[method].parameters if method in calibrators else {},
        )
    gain = estimate_auroc_difference(
        [Ranking.from_scores(late_label, predicted["retrain"], weights=late_weights)],
        Ranking.from_scores(late_label, late_probability, weights=late_weights),
    )
    recommended = _recommend_method(candidates, gain, diagnosis)
    selected = calibrators[recommended if recommended in calibrators else "none"]
    standard_errors = [
        parameter.standard_error for name, parameter in selected.parameters.items() if name != "intercept"
    ]
    if recommended == "isotonic":
        standard_errors = [2 * calibrators["slope"].parameters["slope"].standard_error]
    score_grid = build_score_grid(inputs, probability)
    horizons = inputs.maturity.horizon if inputs.maturity else None, get_outcome_horizon(loans, protocol)
    return Recalibration(
        fitted_on=fitted_on,
        tested_on=tested_on,
        sizes=(loans.count_outcomes(rows[is_early]), loans.count_outcomes(rows[~is_early])),
        candidates=list(candidates.values()),
        retraining_gain=gain,
        recommended=recommended,
        outcomes_needed=math.ceil(len(early_label) * (Z95 * standard_errors[0] / TARGET_PRECISION) ** 2)
        if standard_errors
        else None,
        horizon=min(filter(None, horizons), default=None),
        score_formula=derive_score_formula(inputs),
        deployments={
            method: build_deployment(inputs, probability, score_grid, calibrator.apply).copy_with(
                knots=calibrator.knots
            )
            for method, calibrator in calibrators.items()
            if method != "none"
        },
    )


def _recommend_method(
    candidates: dict[RecalibrationMethod, RecalibrationCandidate], gain: Estimate, diagnosis: Diagnosis
) -> RecalibrationMethod | None:
    """A monotonic mapping cannot restore discriminatory power, so a ranking fault favours retraining."""
    simplest = _find_simplest_passing(candidates, diagnosis)
    is_calibrated = simplest is not None and candidates[simplest].calibration == Band.BENIGN
    if diagnosis in RANKING_FAULTS and (gain.low if is_calibrated else gain.value) > 0:
        return "retrain"
    return simplest


def _find_simplest_passing(
    candidates: dict[RecalibrationMethod, RecalibrationCandidate], diagnosis: Diagnosis
) -> RecalibrationMethod | None:
    failed_check = {"level_changed": LEVEL, "scale_changed": SLOPE}.get(diagnosis)
    for method in (method for method in METHODS_BY_COMPLEXITY if method in candidates):
        # A fault in the whole vintage stands even if the later half is too small to confirm it.
        is_uncorrected = failed_check is not None and (
            method == "none" or (method == "intercept" and failed_check == SLOPE)
        )
        if candidates[method].passes and not (
            is_uncorrected and _is_fault_persistent(candidates[method], failed_check)
        ):
            return method
    return "retrain" if candidates["retrain"].passes else None


def _is_fault_persistent(candidate: RecalibrationCandidate, check: str | None) -> bool:
    rated = candidate.checks[str(check)]
    return rated.band != Band.BENIGN or rated.estimate.excludes_value(1.0)
