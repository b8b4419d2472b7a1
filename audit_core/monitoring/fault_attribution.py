"""Separate a fault in the data from drift, and qualify the rules and verdicts accordingly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from audit_core.audit.diagnosis import diagnose_context
from audit_core.audit.names import ContextName
from audit_core.audit.oracle import MIN_ORACLE_DEFAULT_COUNT
from audit_core.audit.result import Audit, Band, Clause, Diagnosis, RuleResult
from audit_core.execution import TaskExecutor
from audit_core.ingestion.quality.vintages import compare_vintages
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.findings import DataQualityFinding, QualityCheck, select_warnings
from audit_core.modeling.estimators import is_benchmark
from audit_core.monitoring.inputs import DEFAULT_BENCHMARK, MonitoringInputs
from audit_core.monitoring.replication import compare_scores
from audit_core.monitoring.result import (
    NON_ALARM_DIAGNOSES,
    RANKING_FAULTS,
    FaultAttribution,
    Review,
    VintageMetrics,
)
from audit_core.monitoring.verdict import Cause, Conclusion, Verdict

# The names of the clauses that withhold a rule.
NO_DATA_FAULT, NO_MISPRICED_GROUP = "no_data_fault", "no_mispriced_group"
OUTCOME_CHECKS = (QualityCheck.REVERSED_LABEL, QualityCheck.UNRECORDED_DEFAULTS)
WHOLE_VINTAGE_CHECKS = (
    QualityCheck.EMPTY_COLUMN,
    QualityCheck.CONSTANT_COLUMN,
    QualityCheck.UNIT_CHANGE,
    QualityCheck.MISALIGNED_SCORE,
)


def exclude_faulty_features(loans: LoanDataset, findings: Sequence[DataQualityFinding]) -> LoanDataset:
    """Return `loans` without the features that `findings` warn of, unless no feature would be left."""
    faulty_names = {finding.column for finding in select_warnings(findings)}
    names = [name for name in loans.features.columns if name not in faulty_names]
    return loans.select_features(names) if 0 < len(names) < loans.features.shape[1] else loans


def attribute_alarm(
    inputs: MonitoringInputs, audit: Audit, findings: Sequence[DataQualityFinding], executor: TaskExecutor
) -> FaultAttribution | None:
    """Find the drift that remains apart from the faults in the data.

    Parameters
    ----------
    inputs : MonitoringInputs
        Built on the result of `exclude_faulty_features`.
    audit : Audit
        The layers on `inputs`.
    findings : Sequence[DataQualityFinding]
        The findings of the run.
    executor : TaskExecutor
        Runs and caches the fits.

    Returns
    -------
    FaultAttribution or None
        None without a warning.
    """
    if not (warnings := select_warnings(findings)):
        return None
    measured = audit.evaluation.diagnosis.get(ContextName.TEMPORAL, "inconclusive")
    if any(finding.check in OUTCOME_CHECKS for finding in warnings):
        return FaultAttribution(measured=measured, remaining="inconclusive", method="untestable")
    faulty_names = {finding.column for finding in warnings}
    has_sound_benchmarks = faulty_names.isdisjoint(inputs.loans.features.columns)
    attribution = FaultAttribution(measured=measured, remaining=measured, method="as_measured")
    # A score that a fault has weakened looks like one that was optimistic in the source.
    optimism = audit.evaluation.optimism
    has_alarm = measured not in NON_ALARM_DIAGNOSES or (optimism is not None and not optimism.is_declared)
    if not has_alarm or (inputs.scorer is None and has_sound_benchmarks):
        return attribution
    restricted_inputs = _restrict_to_unaffected_rows(inputs, warnings)
    if restricted_inputs is inputs:
        return attribution
    if restricted_inputs is not None:
        evaluation = restricted_inputs.run_layers(executor, with_control=False).evaluation
        return attribution.copy_with(
            remaining=evaluation.diagnosis[ContextName.TEMPORAL], method="unaffected_rows"
        )
    if not has_sound_benchmarks:
        return attribution.copy_with(remaining="inconclusive", method="untestable")
    assessment = audit.evaluation.contexts[ContextName.TEMPORAL]
    benchmark_ids = list(filter(is_benchmark, assessment.models))
    return attribution.copy_with(remaining=diagnose_context(assessment, benchmark_ids), method="benchmarks")


def _restrict_to_unaffected_rows(
    inputs: MonitoringInputs, warnings: Sequence[DataQualityFinding]
) -> MonitoringInputs | None:
    """`inputs` itself if no evaluated row is affected; None if too few rows are unaffected."""
    if any(finding.check in WHOLE_VINTAGE_CHECKS for finding in warnings):
        return None
    loans = inputs.loans
    # Unscored loans are in no metric in any case.
    masks = [
        _mask_unaffected_rows(loans, finding)
        for finding in warnings
        if finding.check != QualityCheck.UNSCORED_SHARE
    ]
    if not masks:
        return inputs
    is_unaffected = np.all(masks, axis=0)
    source, target = (rows[is_unaffected[rows]] for rows in (inputs.source, inputs.target))
    for rows in (source, target):
        if (
            np.bincount(loans.get_labels(loans.select_labelled(rows)), minlength=2).min()
            < MIN_ORACLE_DEFAULT_COUNT
        ):
            return None
    context = next(context for context in inputs.contexts if context.name == ContextName.TEMPORAL)
    families = (DEFAULT_BENCHMARK.family,) if inputs.scorer else inputs.protocol.families
    return replace(
        inputs,
        source=source,
        contexts=[replace(context, source=source, target=target)],
        protocol=inputs.protocol.copy_with(families=families),
    )


def _mask_unaffected_rows(loans: LoanDataset, finding: DataQualityFinding) -> np.ndarray:
    if finding.check == QualityCheck.PLACEHOLDER_SCORE:
        return np.asarray(loans.score) != finding.values["value"]
    if finding.check == QualityCheck.SCORE_MISMATCH and (comparison := compare_scores(loans)):
        return ~comparison.is_mismatch
    return loans.get_column(str(finding.column)).notna().to_numpy()


def qualify_audit(review: Review) -> Review:
    """Return `review` with no all-clear beside a fault or a mispriced group, and no alarm from a fault."""
    fault, evaluation = review.fault, review.audit.evaluation
    if fault is None and not review.mispriced_groups:
        return review
    withheld = {(ContextName.OVERALL, "G")}
    if fault and fault.explains_alarm:
        if evaluation.optimism and not evaluation.optimism.is_declared:
            evaluation = evaluation.copy_with(optimism=None)
        letters = "CD" if fault.has_drift else "BCD"
        withheld |= {
            (ContextName.TEMPORAL, rule) for rule in letters if fault.remaining not in RANKING_FAULTS
        }
    clause = Clause(name=NO_DATA_FAULT if fault else NO_MISPRICED_GROUP, holds=False)

    def qualify_rule(result: RuleResult) -> RuleResult:
        if (result.context, result.rule) not in withheld:
            return result
        return result.copy_with(fired=False, models=[], clauses=[*result.clauses, clause])

    def qualify_diagnoses(diagnoses: dict[str, Diagnosis]) -> dict[str, Diagnosis]:
        if fault and fault.explains_alarm:
            diagnoses = diagnoses | {ContextName.TEMPORAL: fault.remaining}
        return {
            context: "inconclusive"
            if diagnosis == "no_material_change" and (fault or context == ContextName.TEMPORAL)
            else diagnosis
            for context, diagnosis in diagnoses.items()
        }

    sensitivity = [
        variant.copy_with(
            diagnosis=qualify_diagnoses(variant.diagnosis),
            fired={
                context: [rule for rule in rules if (context, rule) not in withheld]
                for context, rules in variant.fired.items()
            },
        )
        for variant in review.audit.sensitivity
    ]
    evaluation = evaluation.copy_with(
        rules=list(map(qualify_rule, evaluation.rules)), diagnosis=qualify_diagnoses(evaluation.diagnosis)
    )
    return review.copy_with(audit=review.audit.copy_with(evaluation=evaluation, sensitivity=sensitivity))


def qualify_verdict(verdict: Verdict, review: Review) -> Verdict:
    """Return `verdict` with the fault or the mispriced new group of `review` as its conclusion or cause."""
    is_main = verdict.context == review.main_context
    has_alarm = verdict.diagnosis not in NON_ALARM_DIAGNOSES
    if review.fault:
        verdict = verdict.copy_with(cause=Cause.DATA_FAULT, action="correct_data")
        if is_main and review.fault.explains_alarm:
            # The score's figures are those of the fault.
            verdict = verdict.copy_with(is_miscalibrated=False, deciding_metric=None)
        if has_alarm and not is_main:
            return verdict
        return verdict.copy_with(
            conclusion=Conclusion.DATA_FAULT,
            status=Band.ADVERSE if has_alarm or verdict.is_miscalibrated else Band.MIDDLE,
        )
    if not review.mispriced_groups:
        return verdict
    if (
        not review.suspects
        and not review.has_ranking_fault
        and any(group.is_cause for group in review.new_groups)
    ):
        verdict = verdict.copy_with(cause=Cause.NEW_GROUP)
    if verdict.action == "monitor":
        verdict = verdict.copy_with(action="investigate")
    if is_main and verdict.conclusion == Conclusion.INCONCLUSIVE:
        return verdict.copy_with(conclusion=Conclusion.NEW_GROUP_MISPRICED, status=Band.ADVERSE)
    return verdict


def qualify_timeline(timeline: Sequence[VintageMetrics], loans: LoanDataset) -> list[VintageMetrics]:
    """Report a fault in another vintage as a fault.

    Parameters
    ----------
    timeline : Sequence[VintageMetrics]
        The vintages, each evaluated against the source.
    loans : LoanDataset
        All loans.

    Returns
    -------
    list[VintageMetrics]
        Copies, in the same order.
    """
    source_name = next(period.name for period in timeline if period.role == "source")

    def qualify_period(period: VintageMetrics) -> VintageMetrics:
        if period.role != "other" or not period.diagnosis:
            return period
        if not select_warnings(compare_vintages(loans, source_name, period.name)):
            return period
        return period.copy_with(
            diagnosis="inconclusive", rules=[], conclusion=Conclusion.DATA_FAULT, status=Band.MIDDLE
        )

    return list(map(qualify_period, timeline))
