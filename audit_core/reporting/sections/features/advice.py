"""The advice text of one feature."""

from audit_core.reporting import formatting, labels
from audit_core.reporting.sections.features.cohort_labels import format_axis, format_cohort
from audit_core.reporting.sections.features.status import DEFAULT_VIEW, ShapView
from audit_core.stability.result import FeatureStatus, MarginalStability, Stability

LOW_DIRECTION = 0.85


def format_feature_advice(stability: Stability, name: str, view: ShapView = DEFAULT_VIEW) -> str:
    """Return the advice for feature `name` of `stability`, and what `view` shows differently."""
    advice = _format_status_advice(stability, name)
    if name not in view.list_reclassified(stability):
        return advice
    shap = view.select_analysis(stability)
    return (
        f"{advice} {view.format_condition()}, its SHAP complexity of "
        f"{formatting.format_two_decimals(shap.usage[name].complexity)} is "
        f"{'above' if shap.exceeds_cut(name) else 'within'} the threshold, which does not change its status."
    )


def _format_status_advice(stability: Stability, name: str) -> str:
    marginal, usage = stability.marginal[name], stability.shap.usage[name]
    status, has_moved = stability.statuses[name], name in stability.moved_later
    sentences = _format_structural_advice(marginal, association_holds=status.is_eligible)
    if status in (FeatureStatus.NO_SIGNAL, FeatureStatus.NO_SIGNAL_WITH_DRIFT):
        no_signal = (
            f"It shows no significant association with default (IV "
            f"{formatting.format_three_decimals(marginal.iv)}), so it is a candidate to drop."
        )
        return " ".join([no_signal, *sentences])
    if has_moved:
        sentences.insert(
            0, "Out of time its association with default changed, so do not rely on it as it is."
        )
    duplicates = [
        labels.format_feature(other)
        for group in stability.shap.groups
        if name in group.features
        for other in group.features
        if other != name
    ]
    if stability.shap.exceeds_cut(name):
        explanation = (
            f"it is interchangeable with {formatting.format_list(duplicates, max_count=3)}. Keep one of them"
            if duplicates
            else (
                "its effect is too weak or too collinear to estimate reliably. Keep it only with a "
                "business reason"
            )
        )
        sentences.append(
            f"Refitted models disagree on it (SHAP complexity "
            f"{formatting.format_two_decimals(usage.complexity)}): {explanation}."
        )
    elif not sentences:
        prefix = (
            "It is stable across cohorts, and refitted"
            if marginal.relationship
            else "There were too few defaults to compare cohorts, but refitted"
        )
        sentences.append(
            f"{prefix} models use it consistently (SHAP complexity "
            f"{formatting.format_two_decimals(usage.complexity)})."
        )
    if duplicates and not stability.shap.exceeds_cut(name):
        sentences.append(
            f"It shares its signal with {formatting.format_list(duplicates, max_count=3)}, so keep one of "
            f"them."
        )
    if usage.direction_consistency < LOW_DIRECTION:
        sentences.append(
            f"Its effect keeps its direction only "
            f"{formatting.format_whole_percent(usage.direction_consistency)} of the "
            "time, so take care giving it as an adverse-action reason."
        )
    if marginal.censored:
        sentences.append(
            f"{formatting.format_whole_percent(max(marginal.censoring))} of loans are at or just inside an "
            f"extreme; "
            "a policy cut-off can make a feature look stable."
        )
    return " ".join(sentences)


def _format_structural_advice(marginal: MarginalStability, *, association_holds: bool) -> list[str]:
    sentences = []
    if (instability := marginal.relationship) and instability.complexity > 1:
        effects = sorted(marginal.effects[instability.axis], key=lambda effect: effect.somers.value)
        low, high = effects[0], effects[-1]
        verb = "reverses" if low.somers.high < 0 < high.somers.low else "differs"
        recommendation = (
            "That is material: model the cohorts separately, or drop it."
            if verb == "reverses" or instability.floor.low > instability.cut
            else (
                "That is only just over the threshold, but material: check it in each cohort before using it."
            )
        )
        sentences.append(
            f"Its association with default {verb} by {format_axis(instability.axis).lower()}, from a "
            f"Somers' D of {formatting.format_signed_two_decimals(low.somers.value)} in "
            f"{format_cohort(low.cohort)} to {formatting.format_signed_two_decimals(high.somers.value)} in "
            f"{format_cohort(high.cohort)}. {recommendation}"
        )
    if (instability := marginal.distribution) and instability.complexity > 1:
        qualifier = ", though its association with default holds" if association_holds else ""
        sentences.append(
            f"Its distribution shifts over time, most in {format_cohort(instability.cohort)} (floor "
            f"{formatting.format_two_decimals(instability.floor.value)}){qualifier}. Expect drift alerts "
            f"on it."
        )
    return sentences
