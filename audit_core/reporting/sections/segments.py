"""The model's errors by segment."""

from collections.abc import Sequence

from audit_core.audit.names import ContextName, Layer
from audit_core.audit.rating import LEVEL
from audit_core.audit.result import Band
from audit_core.base import Estimate
from audit_core.monitoring.result import SegmentMetrics
from audit_core.monitoring.validation.statistics import estimate_gini
from audit_core.reporting import charts
from audit_core.reporting.charts import Line
from audit_core.reporting.document import (
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    build_count_cell,
    build_rated_cell,
)
from audit_core.reporting.formatting import format_count, format_two_decimals
from audit_core.reporting.gini import build_gini_cell, convert_to_gini
from audit_core.reporting.labels import format_band, format_feature, format_level
from audit_core.reporting.sections.default_basis import format_default_window
from audit_core.reporting.sections.sampling import format_weight_notes
from audit_core.reporting.view_model import AuditViewModel

MAX_CHART_GROUP_COUNT = 10
MIN_GROUP_LOAN_COUNT = 10


def build_level_lines(view: AuditViewModel) -> list[Line]:
    """Return the reference lines of actual ÷ expected defaults, from the thresholds of `view`."""
    thresholds = view.protocol.thresholds
    return [
        Line(thresholds.level_low, "Risk overstated", Band.ADVERSE, is_label_before=True),
        Line(1),
        Line(thresholds.level_high, "Risk understated", Band.ADVERSE),
    ]


def _format_group_finding(view: AuditViewModel, groups: Sequence[SegmentMetrics], column: str) -> str:
    group = next((group for group in groups if group.judged and group.is_worse), None)
    if group is None:
        return (
            f"No group of {format_feature(column)} does clearly worse than the portfolio, "
            "allowing for the number of groups compared."
        )
    name = f"'{format_level(group.name)}' in {format_feature(column)}"
    metrics_text = f"Gini is {format_two_decimals(convert_to_gini(group.auroc.value))}"
    if group.level.band != Band.NOT_ASSESSABLE:
        metrics_text = (
            f"{group.defaults:,} loans defaulted {format_default_window(view)} where "
            f"{format_count(group.expected)} were expected{view.rescaled_suffix}, and {metrics_text}"
        )
    if group.severity <= 0:
        return (
            f"No group of {format_feature(column)} is clearly worse than expected. "
            f"The nearest is '{format_level(group.name)}': {metrics_text}."
        )
    return f"The model does worst on {name}: {metrics_text}."


def format_segment_outlier(view: AuditViewModel) -> str:
    """Return a sentence on a segment of `view` whose level differs materially from the overall level.

    The overall verdict would mask such a segment. The result is empty if there is none.
    """
    overall_level, thresholds = view.get_estimate(view.review.lead, LEVEL).value, view.protocol.thresholds
    column = view.review.segment_column
    outliers = [
        group
        for group in view.review.segments.get(column or "", [])
        if group.level_differs
        and group.level.band == Band.ADVERSE
        and (
            group.level.estimate.low > overall_level * thresholds.level_high
            or group.level.estimate.high < overall_level * thresholds.level_low
        )
    ]
    if not outliers or view.context != ContextName.TEMPORAL:
        return ""
    return (
        f"Look separately at '{format_level(outliers[0].name)}': its defaults are "
        f"{format_two_decimals(outliers[0].level.estimate.value)} times those expected"
        f"{view.rescaled_suffix}, against "
        f"{format_two_decimals(overall_level)} for "
        "all loans."
    )


def build_segment_section(view: AuditViewModel, column: str | None = None) -> Section | None:
    """Return the section of `view` grouped by `column` (default: the first); None without segments."""
    if not view.review.segments:
        return None
    column = column or next(iter(view.review.segments))
    groups = view.review.segments[column]
    charted_groups = [group for group in groups if group.judged][:MAX_CHART_GROUP_COUNT]
    names, bands = (
        [format_level(group.name) for group in charted_groups],
        dict.fromkeys(group.level.band for group in charted_groups),
    )
    estimates_by_style = {
        charts.get_band_style(band, format_band(Layer.CALIBRATION, band)): [
            group.level.estimate if group.level.band == band else Estimate() for group in charted_groups
        ]
        for band in bands
    }
    chart = charts.build_dot_plot(
        names,
        estimates_by_style,
        f"Actual ÷ expected defaults{view.rescaled_suffix}, with 95% interval",
        build_level_lines(view),
        dodge=False,
    )
    if Band.NOT_ASSESSABLE in bands:
        chart = charts.build_dot_plot(
            names,
            {charts.MODEL_STYLES[view.review.lead]: [estimate_gini(group.auroc) for group in charted_groups]},
            "Gini, with 95% interval",
            [],
            dodge=False,
        )
    return Section(
        "Segments",
        _format_group_finding(view, groups, column)
        if charted_groups
        else f"Every group of {format_feature(column)} is too small to judge.",
        "Groups are listed worst first, by the evidence of miscalibration or weak discriminatory power. "
        "This shows where errors fall; it makes no legal claim about fairness.",
        chart=chart if charted_groups else None,
        tables=[
            build_segment_table(
                column, groups, suffix=view.rescaled_suffix, default_window=format_default_window(view)
            )
        ],
        notes=format_weight_notes(view),
    )


def build_segment_table(
    column: str, groups: Sequence[SegmentMetrics], *, suffix: str = "", default_window: str = ""
) -> ReportTable:
    """Return the table of the `groups` of `column` that have at least `MIN_GROUP_LOAN_COUNT` loans.

    `suffix` qualifies the header of the expected counts, and `default_window` that of the defaults.
    """
    rows: list[Row] = [
        {
            "Group": format_level(group.name),
            "Loans": build_count_cell(group.loans),
            f"Defaults {default_window}".strip(): build_count_cell(group.defaults),
            f"Expected{suffix}": build_count_cell(group.expected),
            "Actual ÷ expected": build_rated_cell(group.level, Layer.CALIBRATION, format_two_decimals)
            if group.judged
            else build_badge_cell("Too small to judge", Band.NOT_ASSESSABLE),
            "Gini": build_gini_cell(group.auroc),
        }
        for group in groups
        if group.loans >= MIN_GROUP_LOAN_COUNT
    ]
    return ReportTable(
        f"By {format_feature(column)}",
        rows,
        "A group needs 20 defaults, actual or expected, to be judged. Groups of under ten loans are "
        "not listed.",
    )
