"""Evaluate every vintage against the source, with the same layers and rules."""

from functools import partial

import numpy as np

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName, MetricName
from audit_core.audit.oracle import MIN_ORACLE_DEFAULT_COUNT
from audit_core.audit.result import Audit, LimitationCode
from audit_core.base import Estimate
from audit_core.execution import TaskExecutor
from audit_core.hashing import hash_values
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.development import mask_development_rows
from audit_core.loans.vintages import (
    ALL_LOANS,
    MONTH,
    QUARTER,
    YEAR,
    list_vintages,
    parse_month_span,
    select_vintage_rows,
)
from audit_core.metrics.calibration import estimate_label_rate
from audit_core.modeling.training import hash_features
from audit_core.monitoring.inputs import DEFAULT_BENCHMARK, MonitoringInputs
from audit_core.monitoring.population import compute_score_shift
from audit_core.monitoring.recommendation import decide_verdicts
from audit_core.monitoring.result import Review, VintageMetrics
from audit_core.protocol import METHOD_VERSION

MAX_PERIOD_COUNT = 24


def build_timeline(
    loans: LoanDataset, main_inputs: MonitoringInputs, review: Review, executor: TaskExecutor
) -> list[VintageMetrics]:
    """Evaluate the source, the target and up to `MAX_PERIOD_COUNT` other vintages.

    Parameters
    ----------
    loans : LoanDataset
        All loans with their original label, because maturity is matched per vintage.
    main_inputs : MonitoringInputs
        The inputs of the main comparison.
    review : Review
        The result of the main comparison.
    executor : TaskExecutor
        Runs and caches the fits.

    Returns
    -------
    list[VintageMetrics]
        The vintages in chronological order. The target has no conclusion: the review's verdict supplies it.
    """
    protocol, audit = main_inputs.protocol, review.audit
    probability = main_inputs.predict_with_lead_model(executor)
    vintages = _list_timeline_vintages(loans, main_inputs)
    # One family bounds the cost of a long history. A scorer decides alone in any case.
    families = (DEFAULT_BENCHMARK.family,) if main_inputs.scorer else (main_inputs.lead_model_id,)

    # Built on each use: every vintage has its own labels for all loans, too large to hold together.
    def build_inputs(name: str) -> MonitoringInputs:
        return MonitoringInputs.from_loans(
            loans, protocol.copy_with(target=name, segments=None, families=families)
        )

    def run_layers(name: str) -> Audit:
        return build_inputs(name).run_layers(executor, with_control=False)

    other_names = [name for name in vintages if name not in (protocol.source, protocol.target)]
    computations = {_compute_audit_key(build_inputs(name)): partial(run_layers, name) for name in other_names}
    other_audits = dict(zip(other_names, executor.load_records(computations, Audit), strict=True))
    periods = []
    for name, rows in vintages.items():
        if name == protocol.source:
            periods.append(
                _build_vintage_metrics(name, main_inputs, audit, ContextName.IN_DOMAIN).copy_with(
                    role="source", tally=loans.count_outcomes(rows)
                )
            )
            continue
        if name == protocol.target:
            period = _build_vintage_metrics(name, main_inputs, audit, ContextName.TEMPORAL).copy_with(
                role="target"
            )
        else:
            period = _evaluate_other_vintage(name, build_inputs(name), other_audits[name], review)
        psi = compute_score_shift(loans, probability, protocol.source or ALL_LOANS, name).index
        periods.append(period.copy_with(psi=psi, tally=loans.count_outcomes(rows)))
    return periods


def _evaluate_other_vintage(
    name: str, inputs: MonitoringInputs, audit: Audit, main_review: Review
) -> VintageMetrics:
    """Decide the verdict as for a target. No positive control runs, so it is never an all-clear."""
    period = _build_vintage_metrics(name, inputs, audit, ContextName.TEMPORAL)
    if period.not_judged:
        return period
    review = Review(
        audit=audit,
        lead=inputs.lead_model_id,
        source=main_review.source,
        features=main_review.features,
        score=main_review.score,
        maturity=inputs.maturity,
        data_quality=[finding for finding in main_review.data_quality if finding.vintage == name],
    )
    return period.apply_verdict(decide_verdicts(review, inputs.protocol.thresholds)[0])


def _compute_audit_key(inputs: MonitoringInputs) -> str:
    """Hash all that the layers read of the two vintages. Loans of any other month leave it unchanged."""
    loans, protocol, scorer = inputs.loans, inputs.protocol, inputs.scorer
    source, target = loans.select_labelled(inputs.source), loans.select_labelled(inputs.target)
    rows = np.r_[source, target]
    return hash_values(
        METHOD_VERSION,
        protocol,
        [(context.name, context.level_assessable, list(context.features)) for context in inputs.contexts],
        (loans.schema.score, len(source), scorer and scorer.is_rescaled),
        hash_features(loans.features, rows),
        loans.get_labels(rows),
        loans.get_weights(rows),
        scorer and scorer.predict_rows(source, rows),
        protocol.development
        and mask_development_rows(loans, protocol.development)[np.r_[inputs.source, inputs.target]],
    )


def _list_timeline_vintages(loans: LoanDataset, main_inputs: MonitoringInputs) -> dict[str, np.ndarray]:
    """The source, the target, and the other periods of the target's length, in order of time."""
    source, target = main_inputs.protocol.source or ALL_LOANS, str(main_inputs.protocol.target)
    span = parse_month_span(target)
    length = span[1] - span[0] + 1 if span else YEAR
    vintages = {source: main_inputs.source, target: main_inputs.target}
    compared_rows = np.concatenate(list(vintages.values()))
    for name in list_vintages(
        loans, next(month_count for month_count in (YEAR, QUARTER, MONTH) if month_count <= length)
    )[-MAX_PERIOD_COUNT:]:
        rows = select_vintage_rows(loans, name)
        if not np.isin(rows, compared_rows, kind="table").any():
            vintages[name] = rows
    order = loans.file if loans.issued is None else loans.issued
    return {name: vintages[name] for name in sorted(vintages, key=lambda name: order[vintages[name]].mean())}


def _build_vintage_metrics(name: str, inputs: MonitoringInputs, audit: Audit, context: str) -> VintageMetrics:
    metrics, maturity = MetricIndex(audit.measures), inputs.maturity
    assert maturity is not None
    counts = inputs.loans.count_outcomes(inputs.source if context == ContextName.IN_DOMAIN else inputs.target)
    rows = inputs.loans.select_labelled(inputs.source if context == ContextName.IN_DOMAIN else inputs.target)
    period = VintageMetrics(
        name=name,
        role="other",
        tally=counts,
        horizon=maturity.horizon if maturity.state == "matched" else None,
        rate=estimate_label_rate(inputs.loans.get_labels(rows), weights=inputs.loans.get_weights(rows)),
        source_rate=inputs.loans.count_outcomes(inputs.source).rate,
        auroc=metrics.get_estimate(context, inputs.lead_model_id, MetricName.AUROC),
        slope=metrics.get_estimate(context, inputs.lead_model_id, MetricName.SLOPE),
        level=metrics.get_estimate(context, inputs.lead_model_id, MetricName.ACTUAL_OVER_EXPECTED),
    )
    if context == ContextName.IN_DOMAIN:
        return period
    if not maturity.level_assessable:
        period = period.copy_with(level=Estimate())
    if not counts.labelled:
        return period.copy_with(not_judged=LimitationCode.NO_OUTCOMES)
    if min(counts.defaults, counts.labelled - counts.defaults) < MIN_ORACLE_DEFAULT_COUNT:
        return period.copy_with(not_judged=LimitationCode.TOO_FEW_DEFAULTS)
    return period.copy_with(
        rules=audit.evaluation.list_fired_rules(ContextName.TEMPORAL),
        diagnosis=audit.evaluation.diagnosis[ContextName.TEMPORAL],
    )
