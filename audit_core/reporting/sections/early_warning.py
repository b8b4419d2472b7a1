"""The early warning's sentences, charts and tables."""

import math
from dataclasses import replace

from audit_core.audit.result import Band
from audit_core.monitoring.early_warning.result import EarlyWarning, GroupExcess, TrailingWindow
from audit_core.monitoring.result import Review
from audit_core.monitoring.verdict import Conclusion, Verdict
from audit_core.reporting import charts
from audit_core.reporting.document import (
    ChartSpec,
    ExecutiveSummary,
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    build_count_cell,
    build_estimate_cell,
    build_number_cell,
    format_interval,
)
from audit_core.reporting.formatting import format_list, format_percent, format_two_decimals
from audit_core.reporting.labels import format_conclusion, format_level

TITLE = "Early warning"
STATUSES = {
    "red": ("Early warning: red", Band.ADVERSE),
    "amber": ("Early warning: amber", Band.MIDDLE),
    "green": ("Early warning: green", Band.BENIGN),
    "not_assessable": ("Early warning: not assessable", Band.NOT_ASSESSABLE),
}
EXPECTED_FROM = {"pd": "your PD", "rescaled_score": "your rescaled score", "benchmark": "the benchmark model"}
REASONS = {
    "small_reference": "The reference vintage has too few defaults for a projection. Choose a wider one.",
    "too_few_events": "The review vintage is too young or too small for a projection. Add next month's data.",
    "open_loans_missing": "A projection needs the loans that are still open. Add them to the file.",
    "wide_interval": "Its interval holds both the expected rate and the red limit. Add next month's data.",
}
DIMENSIONS = {"origination_month": "Origination month", "score_band": "Score band", "segment": "Segment"}
TIMING_NOTE = (
    "A change in timing alone also raises the projection: loans that become delinquent earlier, but no "
    "more often, look the same at first."
)
# Why the interval of a red or amber warning includes the expected rate.
LOW_BOUND_CAUSES = {
    "timing": "the data cannot yet tell more delinquencies from earlier ones",
    "roll_rates": "the roll rates of the latest loans are not yet known",
    "sampling": "these loans' remaining months can still differ from the projection",
}
PROJECTION_NOTE = "This is a projection, not an outcome, and does not replace the five layers."


def serialize_early_warning(warning: EarlyWarning | None) -> dict[str, str | float | None] | None:
    """Return the status and rates of `warning`, with None for an undefined rate; None without a warning.

    The rates describe `origination_months`, or the whole review vintage if that is None.
    """
    if warning is None:
        return None
    rates = {
        "projected_default_rate": warning.projected.value,
        "low": warning.projected.low,
        "high": warning.projected.high,
        "expected_default_rate": warning.expected_default_rate,
    }
    window = warning.window
    return {
        "status": warning.status,
        **{name: rate if math.isfinite(rate) else None for name, rate in rates.items()},
        "origination_months": f"{window.first_month}..{window.last_month}" if window else None,
    }


def is_warning_headline(verdict: Verdict) -> bool:
    """Return whether `verdict` has a raised warning, and no alarm or data fault takes precedence."""
    return (
        verdict.warning_status is not None
        and verdict.status != Band.ADVERSE
        and verdict.conclusion != Conclusion.DATA_FAULT
    )


def format_verdict_badge(verdict: Verdict) -> tuple[str, Band]:
    """Return the title and band of the early warning if it is the headline, or else those of `verdict`."""
    if is_warning_headline(verdict):
        return STATUSES[str(verdict.warning_status)]
    return format_conclusion(verdict.conclusion, verdict.context), verdict.status


def format_warning_finding(warning: EarlyWarning) -> str:
    """Return the projection of `warning` against the expected rate, or why there is none."""
    reason = REASONS[warning.reason] if warning.reason else ""
    if not warning.projected.is_known:
        return reason
    subject = f"The review vintage's {warning.horizon}-month default rate"
    if warning.window:
        subject = f"The {warning.horizon}-month default rate of the {_format_window(warning.window)}"
    return (
        f"{subject} is projected at "
        f"{format_percent(warning.projected.value)}, against the "
        f"{format_percent(warning.expected_default_rate)} that {EXPECTED_FROM[warning.expected_from]} "
        f"expects. {reason}"
    ).strip()


def add_warning_to_summary(summary: ExecutiveSummary, review: Review) -> ExecutiveSummary:
    """Return `summary` with the early warning of `review` in its headline, if there is one."""
    if (warning := review.early_warning) is None:
        return summary
    (title, band), finding = STATUSES[warning.status], format_warning_finding(warning)
    if not is_warning_headline(review.verdict):
        line = f"{title}. {finding}"
        if warning.is_raised or (review.is_population_check and warning.projected.is_known):
            return replace(summary, headline=f"{summary.headline} {line}")
        return replace(summary, other_findings=[line, *summary.other_findings])
    return replace(
        summary,
        title=title,
        band=band,
        headline=finding,
        cause=_format_excess(warning),
        advice="Check for changes in underwriting and collections, and add next month's data. "
        "Do not recalibrate on a projection alone.",
        certainty=f"{_format_certainty(warning)} {PROJECTION_NOTE} {TIMING_NOTE}",
        other_findings=[f"{summary.title}. {summary.headline}", *summary.other_findings],
    )


def build_early_warning_section(review: Review) -> Section | None:
    """Return the early warning of `review`, or None if it has none."""
    if (warning := review.early_warning) is None:
        return None
    (status, band), finding = STATUSES[warning.status], format_warning_finding(warning)
    if not warning.projected.is_known:
        return Section(TITLE, finding, band=band, status=status)
    notes = [_format_excess(warning), TIMING_NOTE, _format_backtest(warning), _format_definition(warning)]
    if review.fault:
        notes.insert(0, "The data have a fault, which may distort the projection. See Data quality.")
    return Section(
        TITLE,
        finding,
        f"{_format_certainty(warning)} {PROJECTION_NOTE}",
        band,
        status,
        chart=_build_projection_chart(warning),
        more_charts=_build_secondary_charts(warning),
        tables=[_build_group_table(warning), _build_backtest_table(warning)],
        notes=notes,
    )


def _format_window(window: TrailingWindow) -> str:
    if window.first_month == window.last_month:
        return f"loans originated in {window.first_month}"
    return f"loans originated from {window.first_month} to {window.last_month}"


def _format_scope(warning: EarlyWarning) -> str:
    return f" for the {_format_window(warning.window)}" if warning.window else ""


def _format_definition(warning: EarlyWarning) -> str:
    event = f"{warning.default_dpd}+ days past due or a charge-off"
    if warning.basis == "last_payment":
        event = "a charge-off with the last payment"
    return f"A default is {event} within {warning.horizon} months. Events count up to {warning.as_of}."


def _format_certainty(warning: EarlyWarning) -> str:
    interval = (
        f"The 95% interval{_format_scope(warning)} is {format_interval(warning.projected, format_percent)}."
    )
    if warning.projected.value <= warning.expected_default_rate:
        return interval
    certainty = (
        f"{interval} The excess over the expected rate is {'' if warning.is_excess_significant else 'not '}"
        "significant, allowing for monthly looks and for the choice of origination months."
    )
    if warning.is_raised and warning.projected.low <= warning.expected_default_rate:
        return (
            f"{certainty} The status is {warning.status} because of the delinquencies so far. The interval "
            f"still includes the expected rate, because {LOW_BOUND_CAUSES[warning.low_basis]}."
        )
    return certainty


def _get_event_name(warning: EarlyWarning) -> str:
    return "First delinquencies" if warning.basis == "history" else "Defaults"


def _format_group(group: GroupExcess) -> str:
    name = f"'{format_level(group.name)}'" if group.dimension == "segment" else group.name
    return f"{DIMENSIONS[group.dimension].lower()} {name}"


def _format_excess(warning: EarlyWarning) -> str:
    sentences = []
    if warning.entry:
        sentences.append(
            f"{_get_event_name(warning)}{_format_scope(warning)} are "
            f"{format_two_decimals(warning.entry.ratio.value)} times the reference vintage's "
            "at the same age and score."
        )
    if warning.roll and warning.roll.is_significant:
        sentences.append(
            f"Roll rates are {format_two_decimals(warning.roll.ratio.value)} times the reference vintage's."
        )
    groups = format_list(map(_format_group, warning.significant_groups))
    if window := warning.window:
        sentences.append(
            f"The whole review vintage is projected at {format_percent(window.vintage_projected.value)} "
            f"(95% interval {format_interval(window.vintage_projected, format_percent)}), against an "
            f"expected {format_percent(window.vintage_expected_rate)}."
        )
    if groups:
        sentences.append(f"The excess sits in {groups}.")
    elif not window:
        sentences.append("No group of loans stands out.")
    return " ".join(sentences)


def _format_backtest(warning: EarlyWarning) -> str:
    if not warning.backtest:
        return "There is no backtest, which takes more mature vintages. Add older loans."
    covered_count = sum(point.is_covered for point in warning.backtest)
    return (
        f"On your mature vintages, {covered_count} of {len(warning.backtest)} backtest intervals contained "
        "the actual default rate."
    )


def _build_projection_chart(warning: EarlyWarning) -> ChartSpec:
    expected, window = warning.expected_default_rate, warning.window
    return charts.build_dot_plot(
        [f"{window.first_month} to {window.last_month}" if window else "Review vintage"],
        {charts.get_band_style(STATUSES[warning.status][1], "Projection"): [warning.projected]},
        f"Projected {warning.horizon}-month default rate, with its 95% interval",
        [
            charts.Line(expected, "Expected", is_label_before=True),
            charts.Line(expected * warning.red_limit, "Red limit", Band.ADVERSE),
        ],
        tickformat=".1%",
    )


def _build_secondary_charts(warning: EarlyWarning) -> dict[str, ChartSpec]:
    if not (monthly := warning.monthly):
        return {}
    series = {
        charts.Style("Observed", charts.BLUE): [point.observed for point in monthly],
        charts.Style("Expected", charts.GREY, "square"): [point.expected for point in monthly],
        charts.Style("Significance limit", charts.BAND_COLOURS[Band.ADVERSE], "triangle-up", "dash"): [
            point.boundary for point in monthly
        ],
    }
    chart = charts.build_chart(
        [charts.build_series(style, range(len(monthly)), counts) for style, counts in series.items()],
        x=charts.build_category_axis([point.month for point in monthly]),
        y=charts.build_axis("Cumulative count", ",.0f", rangemode="tozero"),
    )
    return {f"{_get_event_name(warning)} by month{_format_scope(warning)}": chart}


def _build_group_table(warning: EarlyWarning) -> ReportTable:
    rows: list[Row] = [
        {
            "Grouped by": DIMENSIONS[group.dimension],
            "Group": format_level(group.name),
            "Loans": build_count_cell(group.loan_count),
            "Observed": build_count_cell(group.observed),
            "Expected": build_count_cell(group.expected),
            "Observed ÷ expected": build_estimate_cell(group.ratio, format_two_decimals),
            "Finding": build_badge_cell("Stands out", Band.ADVERSE)
            if group.is_significant
            else "Does not stand out",
        }
        for group in warning.groups
    ]
    return ReportTable(
        "Where the excess sits",
        rows,
        f"{_get_event_name(warning)} in the whole review vintage. Score band 1 has the lowest PD.",
    )


def _build_backtest_table(warning: EarlyWarning) -> ReportTable:
    rows: list[Row] = [
        {
            "Vintage": point.vintage,
            "Projected at age": build_count_cell(point.age),
            "Loans": build_count_cell(point.loan_count),
            "Projected": build_estimate_cell(point.projected, format_percent),
            "Actual": build_number_cell(point.actual, format_percent),
            "Inside the interval": "Yes" if point.is_covered else "No",
        }
        for point in warning.backtest
    ]
    return ReportTable("Backtest of the projection", rows)
