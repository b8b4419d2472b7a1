"""One feature: its two curves, its effect by cohort, its SHAP spread and its advice."""

import math

from audit_core.reporting import charts, formatting, labels
from audit_core.reporting.charts import Line, Style
from audit_core.reporting.document import (
    Cell,
    ChartSpec,
    ReportTable,
    Row,
    Section,
    build_count_cell,
    build_estimate_cell,
    build_number_cell,
)
from audit_core.reporting.sections.features.advice import format_feature_advice
from audit_core.reporting.sections.features.cohort_labels import format_axis, format_cohort
from audit_core.reporting.sections.features.status import DEFAULT_VIEW, ShapView, build_status_badge
from audit_core.stability.result import (
    CohortInstability,
    DistanceMetric,
    LearningCurve,
    MarginalStability,
    Stability,
)

METRIC_LABELS: dict[DistanceMetric, str] = {
    "ks": "KS distance",
    "wasserstein": "Wasserstein distance",
    "somers": "Change in Somers' D",
    "iv": "Change in IV",
}


def build_floor_cell(instability: CohortInstability | None) -> Cell | str:
    """Return the floor of `instability` as a cell, or the missing-value text for None."""
    return build_estimate_cell(instability.floor) if instability else formatting.MISSING_TEXT


def _build_curve_chart(sizes: list[int], curve: LearningCurve, title: str) -> ChartSpec:
    traces = [
        charts.build_series(Style("Random samples", charts.GREY, "circle-open", "dot"), sizes, curve.random)
    ]
    traces += (
        [charts.build_series(Style("Samples from one cohort", charts.BLUE), sizes, curve.cohort)]
        if curve.cohort
        else []
    )
    return charts.build_chart(
        traces,
        x=charts.build_axis("Sample size (loans)", "~s", type="log", dtick="D2"),
        y=charts.build_axis(title, rangemode="tozero"),
        height=320,
    )


def build_feature_section(stability: Stability, name: str, view: ShapView = DEFAULT_VIEW) -> Section:
    """Build the detail section of feature `name` of `stability`, with the SHAP values of `view`."""
    marginal = stability.marginal[name]
    usage = view.select_analysis(stability).usage.get(name, stability.shap.usage[name])
    feature_charts = {
        "Learning curve of its distribution": _build_curve_chart(
            stability.pool_sizes, marginal.curves["ks"], METRIC_LABELS["ks"]
        ),
        "Learning curve of its association with default": _build_curve_chart(
            stability.pool_sizes, marginal.curves["somers"], METRIC_LABELS["somers"]
        ),
    }
    if marginal.relationship:
        effects = marginal.effects[marginal.relationship.axis]
        feature_charts[f"Its effect by {format_axis(marginal.relationship.axis).lower()}"] = (
            charts.build_dot_plot(
                [format_cohort(effect.cohort) for effect in effects],
                {Style("", charts.BLUE): [effect.somers for effect in effects]},
                "Somers' D, with 95% interval",
                [Line(0)],
                dodge=False,
            )
        )
    importance_trace = charts.build_series(
        Style("", charts.BLUE),
        list(range(1, len(usage.importance) + 1)),
        sorted(usage.importance),
        mode="markers",
    )
    feature_charts["Its SHAP spread over the refits"] = charts.build_chart(
        [importance_trace],
        x=charts.build_axis("Refits, from least to most use"),
        y=charts.build_axis("Mean |SHAP|", rangemode="tozero"),
        height=320,
    )
    status = build_status_badge(stability, name)
    meaning = (
        "Somers' D is the feature's univariate Gini, from −1 to 1. The floor is the structural "
        "instability: the gap that remains between the two curves as the sample grows. SHAP is the "
        "feature's contribution to each prediction."
    )
    return Section(
        labels.format_feature(name),
        format_feature_advice(stability, name, view),
        meaning,
        status.band,
        status.verdict,
        more_charts=feature_charts,
        tables=_build_feature_tables(marginal),
    )


def _build_feature_tables(marginal: MarginalStability) -> list[ReportTable]:
    instabilities = {"ks": marginal.distribution, "somers": marginal.relationship}
    curves: list[Row] = [
        {
            "Metric": title,
            "Floor": build_floor_cell(instability)
            if (instability := instabilities.get(metric))
            else build_number_cell(curve.floor),
            "Threshold": build_number_cell(instability.cut if instability else math.nan),
            "p-value": build_number_cell(
                instability.p_value if instability else math.nan, formatting.format_p_value
            ),
            "Worst cohort": format_cohort(instability.cohort) if instability else "",
            "k": build_number_cell(curve.k, formatting.format_two_decimals),
            "Fitted floor, cohort samples": build_number_cell(curve.fitted_floor),
            "Fitted floor, random samples": build_number_cell(curve.random_floor),
            "Fit (R²)": build_number_cell(curve.fit_quality, formatting.format_two_decimals),
        }
        for metric, title in METRIC_LABELS.items()
        for curve in [marginal.curves[metric]]
    ]
    effects: list[Row] = [
        {
            "Axis": format_axis(axis),
            "Cohort": format_cohort(effect.cohort),
            "Loans": build_count_cell(effect.loans),
            "Somers' D": build_estimate_cell(effect.somers, formatting.format_signed),
            "Spearman": build_number_cell(effect.spearman, formatting.format_signed),
        }
        for axis, axis_effects in marginal.effects.items()
        for effect in axis_effects
    ]
    profile: list[Row] = [
        {
            "Bin": labels.format_level(woe_bin.name),
            "Loans": build_count_cell(woe_bin.loans),
            "Weight of evidence": build_number_cell(woe_bin.woe, formatting.format_signed_two_decimals),
            "Cohorts with the other sign": build_number_cell(
                woe_bin.sign_flips, formatting.format_whole_percent
            ),
        }
        for woe_bin in marginal.profile
    ]
    return [
        ReportTable(
            "Curves",
            curves,
            "k is the sampling part of the instability, which falls with more data. KS and Somers' D decide.",
        ),
        ReportTable("Effect by cohort", effects),
        ReportTable("Weight of evidence", profile, "Positive means riskier than the portfolio."),
    ]
