"""Rules A to G, in three-valued logic: fired, not fired, or not assessable."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from audit_core.audit.control_evaluation import assess_control
from audit_core.audit.diagnosis import diagnose_context
from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName
from audit_core.audit.optimism import detect_optimism, discount_optimism
from audit_core.audit.rating import ThresholdEvaluator
from audit_core.audit.result import (
    CONTROL_LEVELS,
    Band,
    Clause,
    ContextAssessment,
    ContextMetadata,
    ControlAssessment,
    Direction,
    ModelAssessment,
    OptionalBool,
    RuleEvaluation,
    RuleResult,
)
from audit_core.modeling.estimators import is_benchmark
from audit_core.protocol import Protocol


def evaluate_conjunction(values: Iterable[OptionalBool]) -> OptionalBool:
    """Return the three-valued conjunction of `values`, or None if there are none."""
    distinct_values = set(values)
    return (
        False
        if False in distinct_values
        else None
        if None in distinct_values or not distinct_values
        else True
    )


def evaluate_disjunction(values: Iterable[OptionalBool]) -> OptionalBool:
    """Return the three-valued disjunction of `values`, or None if there are none."""
    distinct_values = set(values)
    return (
        True if True in distinct_values else None if None in distinct_values or not distinct_values else False
    )


def _is_band(band: Band, expected: Band) -> OptionalBool:
    return None if band in (Band.INCONCLUSIVE, Band.NOT_ASSESSABLE) else band == expected


CLAUSES: dict[str, Callable[[ModelAssessment, Band], OptionalBool]] = {
    "stable": lambda reading, _: _is_band(reading.ranking.band, Band.BENIGN),
    "small_gap": lambda reading, _: _is_band(reading.gap.band, Band.BENIGN),
    "low_instability": lambda _, instability: _is_band(instability, Band.BENIGN),
    "poor": lambda reading, _: _is_band(reading.calibration, Band.ADVERSE),
    "fixes_most": lambda reading, _: reading.fixes_most,
    "gap_or_instability": lambda reading, instability: evaluate_disjunction(
        _is_band(band, Band.ADVERSE) for band in (reading.gap.band, instability)
    ),
    "still_poor": lambda reading, _: _is_band(reading.recalibrated, Band.ADVERSE),
    "large_gap": lambda reading, _: _is_band(reading.gap.band, Band.ADVERSE),
}
# Rule A requires every deciding model. B, C and D fire if one model satisfies all their clauses.
CONTEXT_RULES = {
    "A": (evaluate_conjunction, ("stable", "small_gap", "low_instability")),
    "B": (evaluate_disjunction, ("poor", "fixes_most")),
    "C": (evaluate_disjunction, ("stable", "gap_or_instability")),
    "D": (evaluate_disjunction, ("still_poor", "large_gap")),
}


def evaluate_rules(
    metrics: MetricIndex,
    contexts: Mapping[str, ContextMetadata],
    protocol: Protocol,
    control_context: str | None,
) -> RuleEvaluation:
    """Evaluate rules A to G. The first scorer decides alone; without one, all benchmarks decide.

    Where the scorer is evaluated in sample, the benchmarks decide every statement about drift.

    Parameters
    ----------
    metrics : MetricIndex
        The measured metrics.
    contexts : Mapping[str, ContextMetadata]
        The transfer contexts, by name.
    protocol : Protocol
        The thresholds and preset to apply.
    control_context : str | None
        The context on which the positive control ran.

    Returns
    -------
    RuleEvaluation
        The ratings, rule results and diagnoses.
    """
    evaluator = ThresholdEvaluator(protocol)
    deciding_ids = metrics.scorer_ids[:1] or metrics.model_ids
    assessments = {
        name: evaluator.assess_context(metrics, name, level_assessable=metadata.level_assessable)
        for name, metadata in contexts.items()
    }
    drift_ids, ids_by_rule = deciding_ids, dict.fromkeys(CONTEXT_RULES, deciding_ids)
    if optimism := detect_optimism(metrics, contexts, evaluator):
        assessments = {
            name: discount_optimism(
                assessment,
                contexts[name],
                deciding_ids[0],
                has_approved_gini=name == ContextName.TEMPORAL and protocol.approved_gini is not None,
            )
            for name, assessment in assessments.items()
        }
        drift_ids = [model_id for model_id in metrics.model_ids if is_benchmark(model_id)]
        deciding_ids = [*deciding_ids, *drift_ids]
        # A suspicion is no ground for an all-clear, so rule A then waits for the scorer's own ratings.
        stable_ids = drift_ids if optimism.is_declared else deciding_ids
        ids_by_rule = {"A": stable_ids, "B": deciding_ids, "C": drift_ids, "D": drift_ids}
    directions: tuple[Direction, ...] = ("reinforcing", "reversed")
    controls = {
        direction: control
        for direction in directions
        if control_context
        and (control := assess_control(metrics, evaluator, direction, control_context, drift_ids))
    }
    rules = [
        _evaluate_context_rule(rule, name, assessment, ids_by_rule[rule])
        for name, assessment in assessments.items()
        for rule in CONTEXT_RULES
    ]
    rule_e, rule_f = _evaluate_control_rules(
        controls.get("reversed") or controls.get("reinforcing"), drift_ids
    )
    rules += [rule_e, rule_f, _evaluate_no_change_rule(rules, assessments, rule_e.fired, deciding_ids)]
    return RuleEvaluation(
        deciding=deciding_ids,
        contexts=assessments,
        controls=controls,
        rules=rules,
        diagnosis={name: diagnose_context(assessment, drift_ids) for name, assessment in assessments.items()},
        optimism=optimism,
    )


def _evaluate_context_rule(
    rule: str, context: str, assessment: ContextAssessment, deciding_ids: Sequence[str]
) -> RuleResult:
    combine, names = CONTEXT_RULES[rule]
    values = {
        name: {
            model_id: CLAUSES[name](assessment.models[model_id], assessment.instability.band)
            for model_id in deciding_ids
        }
        for name in names
    }
    satisfied = {
        model_id: evaluate_conjunction(values[name][model_id] for name in names) for model_id in deciding_ids
    }
    return RuleResult(
        rule=rule,
        context=context,
        fired=combine(satisfied.values()),
        models=[model_id for model_id in deciding_ids if satisfied[model_id]],
        clauses=[
            Clause(name=name, holds=combine(values[name].values()), models=values[name]) for name in names
        ],
    )


def _evaluate_control_rules(
    control: ControlAssessment | None, deciding_ids: Sequence[str]
) -> tuple[RuleResult, RuleResult]:
    def build_clause(name: str, level: str, *, detected: bool) -> Clause:
        index = list(CONTROL_LEVELS).index(level)
        if control is None:
            return Clause(name=name, holds=None)
        by_model: dict[str, OptionalBool] = {
            model_id: control.curves[model_id].detected[index] == detected for model_id in deciding_ids
        }
        return Clause(name=name, holds=control.detected[index] == detected, models=by_model)

    missed_medium = build_clause("missed_medium", "medium", detected=False)
    return (
        _build_overall_result("E", [missed_medium, build_clause("missed_strong", "strong", detected=False)]),
        _build_overall_result("F", [missed_medium, build_clause("detected_strong", "strong", detected=True)]),
    )


def _evaluate_no_change_rule(
    rules: Sequence[RuleResult],
    assessments: Mapping[str, ContextAssessment],
    is_insensitive: OptionalBool,
    deciding_ids: Sequence[str],
) -> RuleResult:
    calibrated = {
        model_id: evaluate_conjunction(
            _has_no_new_fault(assessment.models[model_id], model_id) for assessment in assessments.values()
        )
        for model_id in deciding_ids
    }
    return _build_overall_result(
        "G",
        [
            Clause(
                name="a_everywhere",
                holds=evaluate_conjunction(result.fired for result in rules if result.rule == "A"),
            ),
            Clause(name="no_new_fault", holds=evaluate_conjunction(calibrated.values()), models=calibrated),
            Clause(name="sensitive", holds=None if is_insensitive is None else not is_insensitive),
        ],
    )


def _has_no_new_fault(assessment: ModelAssessment, model_id: str) -> OptionalBool:
    """A fault that is also present in domain is accepted for a benchmark, but not for a scorer."""
    if not is_benchmark(model_id):
        return _is_band(assessment.calibration, Band.BENIGN)
    acceptance_by_fault: dict[str, OptionalBool] = {"model": True, "drift": False, "unclear": None}
    return evaluate_conjunction(
        acceptance_by_fault[assessment.faults[name]]
        if name in assessment.faults
        else _is_band(check.band, Band.BENIGN)
        for name, check in assessment.checks.items()
    )


def _build_overall_result(rule: str, clauses: list[Clause]) -> RuleResult:
    clause_values = [clause.models for clause in clauses if clause.models]
    model_ids = [
        model_id
        for model_id in (clause_values[0] if clause_values else ())
        if all(values.get(model_id) for values in clause_values)
    ]
    fired = evaluate_conjunction(clause.holds for clause in clauses)
    return RuleResult(rule=rule, context=ContextName.OVERALL, fired=fired, models=model_ids, clauses=clauses)
