"""Sentences that qualify a verdict: a rescaled PD, in-sample optimism, and the bounds of the evidence."""

import math

from audit_core.audit.names import ContextName, MetricName
from audit_core.audit.result import Band, Optimism
from audit_core.reporting import labels
from audit_core.reporting.formatting import format_list, format_percent, format_two_decimals
from audit_core.reporting.gini import GINI_PER_AUROC, convert_to_gini
from audit_core.reporting.view_model import AuditViewModel

DECLARE_DEVELOPMENT = "Declare the score's development sample, and run the audit again."


def format_raw_comparison(view: AuditViewModel) -> str:
    """Return a sentence that compares the PD as given with the outcome, or "" if it is not rescaled."""
    score = view.review.score
    level = view.get_estimate(view.review.lead, MetricName.ACTUAL_OVER_EXPECTED)
    if score is None or view.context not in score.raw_rates or not level.is_known:
        return ""
    raw_rate = score.raw_rates[view.context]
    actual_rate = level.value * view.get_estimate(view.review.lead, MetricName.MEAN_PROBABILITY).value
    return (
        f"The PD was rescaled to the outcome's horizon; as given, it expected {format_percent(raw_rate)} "
        f"where {format_percent(actual_rate)} defaulted (actual ÷ expected "
        f"{format_two_decimals(actual_rate / max(raw_rate, 1e-12))})."
    )


def format_optimism(view: AuditViewModel) -> str:
    """Return sentences on the in-sample optimism of the score in `view`, or "" if there is none."""
    optimism = view.rule_evaluation.optimism
    if optimism is None or view.context != view.review.main_context:
        return ""
    source_gini, target_gini = (
        convert_to_gini(view.metrics.get_estimate(context, view.review.lead, MetricName.AUROC).value)
        for context in (ContextName.IN_DOMAIN, view.context)
    )
    change = (
        f"Your score's Gini went from {' to '.join(map(format_two_decimals, (source_gini, target_gini)))}"
    )
    if not optimism.is_declared:
        return (
            f"{change}. It beat cross-validated benchmark models in {view.source} and lost most of that "
            f"lead in {view.target}, as a score developed on {view.source} would: that suggests in-sample "
            "optimism, so the benchmarks judge drift."
        )
    judge = (
        "the benchmark models judge drift"
        if view.review.audit.contexts[view.context].has_features
        else "with no feature for a benchmark model, drift cannot be judged"
    )
    return (
        f"{change}. These loans include its development sample, so a fall is in-sample optimism, and {judge}."
    )


def format_underperformance(view: AuditViewModel, optimism: Optimism) -> str:
    """Return how far the score of `view` is behind the benchmark in `optimism`, or its approved Gini."""
    if optimism.target_lead.band == Band.ADVERSE:
        comparator = labels.MODELS[optimism.benchmark].lower()
        shortfall = optimism.target_lead.estimate.value
    else:
        comparator = "it was approved to"
        shortfall = view.assessments[view.review.lead].ranking.estimate.value
    return (
        f"Your score ranks the loans of {view.target} worse than {comparator}, by "
        f"{format_two_decimals(GINI_PER_AUROC * shortfall)} of Gini."
    )


def format_evidence_bounds(view: AuditViewModel) -> str:
    """Return what the inconclusive verdict of `view` rules out, or "" if it has no bounds."""
    if (bounds := view.verdict.bounds) is None:
        return ""
    clauses = []
    if bounds.max_level is not None:
        clauses.append(
            f"defaults are at most {format_two_decimals(bounds.max_level)} times those expected"
            f"{view.rescaled_suffix}"
        )
    if bounds.max_gini_drop is not None:
        clauses.append(
            f"Gini is down by at most {format_two_decimals(bounds.max_gini_drop)}"
            if bounds.max_gini_drop > 0
            else "Gini has not fallen"
        )
    return f"With 95% confidence, {' and '.join(clauses)}."


def format_required_defaults(view: AuditViewModel) -> str:
    """Return about how many more defaults would settle the verdict of `view`, or "" if none would."""
    if (bounds := view.verdict.bounds) is None:
        return ""
    shortfalls = [
        f"{_round_up_count(count):,} more defaults in {name}"
        for count, name in ((bounds.target_shortfall, view.target), (bounds.source_shortfall, view.source))
        if count
    ]
    return f"About {format_list(shortfalls)} would resolve it." if shortfalls else ""


def _round_up_count(count: int) -> int:
    """Round `count` up to two significant digits, and to a multiple of 10."""
    step = 10 ** max(1, len(str(count)) - 2)
    return math.ceil(count / step) * step
