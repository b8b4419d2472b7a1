"""Run the early warning on a review's loans, and apply it to the verdict."""

from dataclasses import replace

import numpy as np
lazy from scipy.special import expit

from audit_core.audit.result import Band
from audit_core.execution import TaskExecutor
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.history import DEFAULT_DPD, DEFAULT_HORIZON
from audit_core.loans.horizons import get_outcome_horizon
from audit_core.loans.months import format_month
from audit_core.metrics.logistic import estimate_level_shift, to_log_odds
from audit_core.monitoring.early_warning.alarm import (
    accumulate_events,
    scan_windows,
    select_reported_assessment,
)
from audit_core.monitoring.early_warning.backtest import backtest_projection
from audit_core.monitoring.early_warning.groups import locate_excess
from audit_core.monitoring.early_warning.paths import LoanPaths, encode_history, encode_last_payments
from audit_core.monitoring.early_warning.projection import (
    MIN_REFERENCE_DEFAULT_COUNT,
    Projection,
    project_default_rate,
)
from audit_core.monitoring.early_warning.result import EarlyWarning, TrailingWindow
from audit_core.monitoring.inputs import DEFAULT_BENCHMARK, MonitoringInputs
from audit_core.monitoring.maturity import ObservationWindow
from audit_core.monitoring.verdict import Verdict
from audit_core.protocol import Protocol

# The estimated charge-off lag marks a month of which only a third may be recorded, so more are dropped.
LAG_MARGIN_MONTHS = 2


def assess_early_warning(
    loans: LoanDataset, inputs: MonitoringInputs, executor: TaskExecutor
) -> EarlyWarning | None:
    """Project the default rate of the review vintage, and rate it.

    Parameters
    ----------
    loans : LoanDataset
        All loans, with their label before maturity matching.
    inputs : MonitoringInputs
        The comparison. Its protocol has a target.
    executor : TaskExecutor
        Fits the benchmark model if the loans have no score.

    Returns
    -------
    EarlyWarning or None
        None if every window of the review vintage is complete, or if the loans have no dated events.
    """
    protocol = inputs.protocol
    if (encoded := _encode_loans(loans, protocol)) is None:
        return None
    paths, is_usable = encoded
    if paths.issued[inputs.target].max() + paths.horizon <= paths.as_of:
        return None
    source, target = (rows[is_usable[rows]] for rows in (inputs.source, inputs.target))
    warning = EarlyWarning(
        status="not_assessable",
        reason="small_reference",
        basis="history" if loans.history else "last_payment",
        horizon=paths.horizon,
        default_dpd=(protocol.default_dpd or DEFAULT_DPD) if loans.history else None,
        as_of=format_month(paths.as_of),
        loan_count=len(target),
        red_limit=protocol.policy.actual_over_expected_red[1],
    )
    if not loans.history and inputs.maturity and inputs.maturity.state == "ended_only":
        return warning.copy_with(reason="open_loans_missing")
    if np.nansum(paths.labels[source]) < MIN_REFERENCE_DEFAULT_COUNT:
        return warning

    probability, expected_from = _predict_at_horizon(loans, inputs, paths, source, executor)
    scored = replace(paths, probability=probability)
    reference, review = scored.select_rows(source), scored.select_rows(target)
    # The benchmark model has seen the outcomes of the mature vintages, so their backtest uses no score.
    backtest = backtest_projection((scored if inputs.scorer else paths).select_rows(is_usable))
    warning = warning.copy_with(expected_from=expected_from, backtest=backtest)
    projection = project_default_rate(reference, review, is_pd_fitted=expected_from != "pd")
    if not isinstance(projection, Projection):
        return warning.copy_with(reason=projection)

    segments = None
    if loans.schema.segment:
        names = loans.get_column(loans.schema.segment).astype("str").fillna("(missing)").to_numpy(dtype=str)
        segments = names[source], names[target]
    assessments = scan_windows(projection, review, warning.red_limit)
    reported, window = select_reported_assessment(assessments), None
    if reported.projection is not projection:
        window = TrailingWindow(
            first_month=format_month(reported.projection.first_month),
            last_month=format_month(int(review.issued.max())),
            vintage_projected=projection.rate,
            vintage_expected_rate=assessments[0].expected_rate,
        )
    return warning.copy_with(
        status=reported.status,
        reason="wide_interval" if reported.status == "not_assessable" else None,
        window=window,
        loan_count=int((review.issued >= reported.projection.first_month).sum()),
        projected=reported.projection.rate,
        low_basis=reported.projection.low_basis,
        observed_default_rate=reported.projection.observed_rate,
        expected_default_rate=reported.expected_rate,
        is_excess_significant=reported.is_significant,
        entry=reported.projection.entry,
        roll=reported.projection.roll,
        monthly=accumulate_events(reported.projection),
        groups=locate_excess(projection, reference, review, segments),
    )


def apply_early_warning(verdict: Verdict, warning: EarlyWarning | None) -> Verdict:
    """Return `verdict` without a green status or the action "monitor" if `warning` is red or amber."""
    if warning is None or not warning.is_raised:
        return verdict
    return verdict.copy_with(
        action="investigate" if verdict.action == "monitor" else verdict.action,
        status=Band.MIDDLE if verdict.status == Band.BENIGN else verdict.status,
    )


def _encode_loans(loans: LoanDataset, protocol: Protocol) -> tuple[LoanPaths, np.ndarray] | None:
    """Return the paths of all loans with a constant PD, and the mask of the usable ones."""
    if loans.issued is None:
        return None
    issued, outcome_horizon = loans.issued.astype(int), get_outcome_horizon(loans, protocol)
    if loans.history:
        as_of = loans.history.as_of
        states, is_usable = encode_history(
            loans.history,
            issued,
            protocol.default_dpd or DEFAULT_DPD,
            protocol.default_horizon or DEFAULT_HORIZON,
        )
    elif protocol.preset_config.match_maturity and (window := ObservationWindow.from_loans(loans, protocol)):
        as_of = window.as_of - window.lag - (LAG_MARGIN_MONTHS if protocol.charge_off_lag is None else 0)
        if outcome_horizon:
            # A fixed-horizon flag is blank until the window is complete, so it holds no early events.
            return None
        horizon = protocol.default_horizon or protocol.score_horizon or DEFAULT_HORIZON
        states, is_usable = encode_last_payments(loans.label, window.duration, horizon), issued >= 0
    else:
        return None
    weights = np.ones(len(loans)) if loans.weights is None else loans.weights
    paths = LoanPaths(states, issued, np.full(len(loans), 0.5), weights, as_of)
    return paths.censor_states(as_of), is_usable & (weights > 0)


def _predict_at_horizon(
    loans: LoanDataset, inputs: MonitoringInputs, paths: LoanPaths, source: np.ndarray, executor: TaskExecutor
) -> tuple[np.ndarray, str]:
    """Return every loan's PD at the horizon of `paths`, and its `EarlyWarning.expected_from`."""
    scorer, protocol, labels = inputs.scorer, inputs.protocol, paths.labels
    # An undeclared horizon is that of the label: the default definition's, or else the loan's lifetime.
    score_horizon = protocol.score_horizon or (paths.horizon if loans.history else None)
    if scorer and scorer.kind in ("pd", "percent") and score_horizon == paths.horizon:
        return scorer.values / (100 if scorer.kind == "percent" else 1), "pd"
    # A flexible benchmark would overstate the score's effect on the loans that it was trained on.
    linear_inputs = replace(inputs, protocol=protocol.copy_with(families=(DEFAULT_BENCHMARK.family,)))
    log_odds = to_log_odds(linear_inputs.predict_with_lead_model(executor))
    rows = source[~np.isnan(labels[source])]
    shift = estimate_level_shift(
        labels[rows].astype(np.int8), log_odds[rows], weights=loans.get_weights(rows)
    )
    return expit(log_odds + shift.value), "rescaled_score" if scorer else "benchmark"
