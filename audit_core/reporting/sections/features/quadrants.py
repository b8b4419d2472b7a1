"""The overview of all features: the finding, the quadrant scatter and its tables."""

from collections import Counter

from audit_core.loans.schema import normalize_name
from audit_core.monitoring.result import Review
from audit_core.reporting import formatting, labels
from audit_core.reporting.document import ReportTable, Row, Section, build_number_cell, format_interval
from audit_core.reporting.sections.features.advice import format_feature_advice
from audit_core.reporting.sections.features.cohort_labels import format_axis
from audit_core.reporting.sections.features.detail import build_floor_cell
from audit_core.reporting.sections.features.scatter import Canvas, build_quadrant_scatter
from audit_core.reporting.sections.features.status import DEFAULT_VIEW, ShapView, build_status_badge
from audit_core.stability.result import FeatureStatus, ShapAnalysis, SkipReason, Stability

SKIP_REASON_LABELS = {
    SkipReason.EMPTY: "Empty in the development window",
    SkipReason.NEAR_CONSTANT: "Hardly varies in the development window",
}


def format_features_finding(stability: Stability, view: ShapView = DEFAULT_VIEW) -> str:
    """Return the headline of `stability`, and what `view` shows differently."""
    names = list(stability.marginal)
    structural = sorted(
        (n for n in names if stability.marginal[n].structural),
        key=lambda n: -stability.marginal[n].complexity,
    )
    counts = Counter(stability.statuses.values())
    opening = f"None of the {len(names)} features is structurally unstable."
    if structural:
        opening = (
            f"{len(structural)} of {len(names)} features {'is' if len(structural) == 1 else 'are'} "
            f"structurally unstable: "
            f"{formatting.format_list(map(labels.format_feature, structural), max_count=3)}."
        )
    moved = formatting.format_list(map(labels.format_feature, stability.moved_later), max_count=3)
    out_of_time_sentence = f" Out of time, the association with default changed for {moved}." if moved else ""
    missed_risk_count = counts[FeatureStatus.MISSED_RISK]
    clauses = [f"{counts[FeatureStatus.TRUSTED] or 'none'} can be trusted"]
    if moved_count := len(set(stability.moved_later) - set(structural)):
        clauses.append(f"{moved_count} moved out of time")
    if untested_count := counts[FeatureStatus.UNTESTED]:
        clauses.append(f"{untested_count} could not be compared across cohorts")
    if missed_risk_count:
        clauses.append(
            f"{missed_risk_count} {'are' if missed_risk_count > 1 else 'is'} used inconsistently by refitted "
            f"models"
        )
    if no_signal_count := counts[FeatureStatus.NO_SIGNAL]:
        clauses.append(
            f"{no_signal_count} {'show' if no_signal_count > 1 else 'shows'} no association with default"
        )
    return (
        f"{opening} {'Of the rest' if structural else 'Of them'}, "
        f"{formatting.format_list(clauses)}.{out_of_time_sentence}{_format_view_sentence(stability, view)}"
    )


def _format_view_sentence(stability: Stability, view: ShapView) -> str:
    if not (condition := view.format_condition()):
        return ""
    names = formatting.format_list(map(labels.format_feature, view.list_reclassified(stability)), max_count=3)
    return f" {condition}, {names or 'no feature'} would cross the SHAP threshold; no status changes."


def _get_input_importances(review: Review | None, feature_names: list[str]) -> dict[str, float]:
    attribution = review.model_file.attribution if review and review.model_file else None
    name_by_key = {normalize_name(name): name for name in feature_names}
    return {
        name_by_key[key]: part.importance
        for part in (attribution.parts if attribution else ())
        if (key := normalize_name(part.characteristic)) in name_by_key
    }


def build_quadrant_section(
    stability: Stability,
    *,
    view: ShapView = DEFAULT_VIEW,
    canvas: Canvas | None = None,
    review: Review | None = None,
) -> Section:
    """Build the overview section.

    Parameters
    ----------
    stability : Stability
        The analysis result.
    view : ShapView
        The model and the cut on the SHAP axis.
    canvas : Canvas, optional
        The plot area for label layout.
    review : Review, optional
        The audit of the same loans. If its model has a file, the scatter marks that model's inputs.

    Returns
    -------
    Section
        The finding, scatter, tables and notes.
    """
    shap = view.select_analysis(stability)
    # Features with no signal come last.
    order = sorted(
        shap.usage,
        key=lambda n: (
            stability.statuses[n] == FeatureStatus.NO_SIGNAL,
            list(FeatureStatus).index(stability.statuses[n]),
            -shap.usage[n].complexity,
        ),
    )
    rows: list[Row] = [
        {
            "Feature": labels.format_feature(name),
            "Status": build_status_badge(stability, name),
            "Recommended": "Yes" if name in stability.recommended else "",
            "Marginal complexity": build_number_cell(
                stability.marginal[name].complexity, formatting.format_two_decimals
            ),
            "SHAP complexity": build_number_cell(shap.usage[name].complexity, formatting.format_two_decimals),
            "Advice": format_feature_advice(stability, name, view),
        }
        for name in order
    ]
    axis_names = formatting.format_list(map(format_axis, stability.axes)).lower()
    correlation = stability.axis_correlation
    notes = [
        (
            f"Cohorts: {axis_names or 'none could be formed'}, over "
            f"{stability.loans:,} closed loans. Large, bold points are the recommended set. "
            "Colour shows the status."
        ),
        "The SHAP threshold is the median, which always flags half the features."
        if view.median_cut
        else (
            f"The SHAP threshold, {formatting.format_two_decimals(shap.cut)}, is half the "
            "complexity of random-noise columns, added as a benchmark."
        ),
        "Inconsistent use may come from the model, and floors are only indicative for another population.",
    ]
    if view.core:
        core_name = "recommended" if stability.filtered_selection else "Gini-only"
        notes.append(f"The core set of this analysis is its {core_name} set.")
    if stability.derived:
        derived = formatting.format_list(map(labels.format_feature, stability.derived), max_count=8)
        notes.append(f"Derived from the file's columns: {derived}.")
    if correlation.is_known:
        notes.append(
            f"The rank correlation between the two axes is "
            f"{formatting.format_signed_two_decimals(correlation.value)} (95% "
            f"interval {format_interval(correlation, formatting.format_signed_two_decimals)})."
        )
    groups: list[Row] = [
        {
            "Near-duplicates": ", ".join(map(labels.format_feature, group.features)),
            "SHAP complexity as one": build_number_cell(group.complexity, formatting.format_two_decimals),
        }
        for group in shap.groups
    ]
    skipped = [
        {"Feature": labels.format_feature(name), "Reason": SKIP_REASON_LABELS[reason]}
        for name, reason in stability.skipped.items()
    ]
    return Section(
        "Feature stability",
        format_features_finding(stability, view),
        "To the right, a feature differs between periods or segments in a way that more data will not "
        "remove. Higher up, models refitted on resampled loans disagree on how to use it.",
        chart=build_quadrant_scatter(
            stability, shap, canvas or Canvas(), _get_input_importances(review, order)
        ),
        tables=[
            ReportTable("Features", rows),
            ReportTable(
                "Floors and SHAP terms",
                [_build_metrics_row(stability, shap, name) for name in order],
                printed=False,
            ),
            ReportTable("Near-duplicates", groups),
            ReportTable("Not analysed", skipped),
        ],
        notes=notes,
    )


def _build_metrics_row(stability: Stability, shap: ShapAnalysis, name: str) -> Row:
    marginal, usage = stability.marginal[name], shap.usage[name]
    return {
        "Column": name,
        "Status": build_status_badge(stability, name),
        "KS floor": build_floor_cell(marginal.distribution),
        "Somers' D floor": build_floor_cell(marginal.relationship),
        "Weighted floor": build_number_cell(marginal.weighted_floor),
        "IV": build_number_cell(marginal.iv),
        "Signal p-value": build_number_cell(marginal.signal_p_value, formatting.format_p_value),
        "Rank stability": build_number_cell(usage.rank_stability, formatting.format_two_decimals),
        "Direction consistency": build_number_cell(
            usage.direction_consistency, formatting.format_whole_percent
        ),
        "Magnitude spread": build_number_cell(usage.magnitude, formatting.format_two_decimals),
        "Unused": build_number_cell(usage.unused_share, formatting.format_whole_percent),
    }
