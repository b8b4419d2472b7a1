"""The metrics and diagnosis of every vintage."""

from collections.abc import Iterable

from audit_core.audit.result import Band, LimitationCode
from audit_core.base import Estimate
from audit_core.monitoring.result import VintageMetrics
from audit_core.monitoring.validation.statistics import estimate_gini
from audit_core.reporting import charts, labels
from audit_core.reporting.charts import Line, Style
from audit_core.reporting.document import (
    Cell,
    ChartSpec,
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    build_count_cell,
    build_estimate_cell,
    build_number_cell,
)
from audit_core.reporting.formatting import MISSING_TEXT, format_list, format_percent, format_two_decimals
from audit_core.reporting.gini import build_gini_cell
from audit_core.reporting.labels import format_vintage
from audit_core.reporting.sections.default_basis import format_default_window
from audit_core.reporting.sections.segments import build_level_lines
from audit_core.reporting.view_model import AuditViewModel

NOT_JUDGED_LABELS = {
    None: "Reference",
    LimitationCode.NO_OUTCOMES: "No outcomes yet",
    LimitationCode.TOO_FEW_DEFAULTS: "Too small to judge",
}


def _build_status_cell(period: VintageMetrics) -> Cell:
    if period.conclusion and period.status:
        return build_badge_cell(labels.format_conclusion(period.conclusion), period.status)
    return build_badge_cell(NOT_JUDGED_LABELS[period.not_judged], Band.NOT_ASSESSABLE)


def _build_matched_rate_chart(periods: list[VintageMetrics], names: list[str], style: Style) -> ChartSpec:
    """Pair each vintage with the source at that vintage's horizon: rates at other horizons differ."""
    named_periods = [
        (period, name) for period, name in zip(periods, names, strict=True) if period.role != "source"
    ]
    source = Style("The reference, at the same age", charts.GREY, dash="dot")
    return charts.build_chart(
        [
            charts.build_bars(source, [period.source_rate for period, _ in named_periods], None),
            charts.build_bars(
                Style("The vintage", style.colour), [period.rate.value for period, _ in named_periods], None
            ),
        ],
        x=charts.build_category_axis(
            [f"{name}\n{period.horizon} mo." if period.horizon else name for period, name in named_periods]
        ),
        y=charts.build_axis("Default rate", ".0%"),
        height=300,
    )


def _list_alarms(periods: Iterable[VintageMetrics]) -> list[str]:
    return [format_vintage(period.name) for period in periods if period.status == Band.ADVERSE]


def format_other_alarms(view: AuditViewModel) -> list[str]:
    """Return a sentence on adverse diagnoses outside the source and target of `view`, if any."""
    alarms = _list_alarms(period for period in view.review.timeline if period.role == "other")
    return [f"Other vintages: the timeline shows an alarm in {format_list(alarms)}."] if alarms else []


def build_timeline_section(view: AuditViewModel) -> Section | None:
    """Return the timeline section of `view`; None if the timeline is empty."""
    if not (periods := view.review.timeline):
        return None
    names, style = (
        [format_vintage(period.name) for period in periods],
        charts.MODEL_STYLES[view.review.lead],
    )

    def build_time_chart(
        estimates: list[Estimate], title: str, tickformat: str, lines: list[Line], height: int = 300
    ) -> ChartSpec:
        traces = []
        for is_small, series_style in (
            (False, style),
            (True, Style("Too small to judge", charts.GREY, "circle-open")),
        ):
            # A tiny vintage's interval would flatten the rest of the chart.
            points = [
                (index, estimate)
                for index, estimate in enumerate(estimates)
                if bool(periods[index].not_judged) == is_small and estimate.is_known
            ]
            error_bars = (
                {}
                if is_small
                else {
                    "error_y": charts.build_error_bars(
                        [estimate for _, estimate in points], series_style.colour
                    )
                }
            )
            traces += (
                [
                    charts.build_series(
                        series_style,
                        [index for index, _ in points],
                        [estimate.value for _, estimate in points],
                        mode="markers" if is_small else "lines+markers",
                        **error_bars,
                    )
                ]
                if points
                else []
            )
        return charts.build_chart(
            traces,
            x=charts.build_category_axis(names),
            y=charts.build_axis(title, tickformat),
            y_lines=lines,
            height=height,
        )

    names_by_title: dict[str, list[str]] = {}
    for name, period in sorted(
        zip(names, periods, strict=True), key=lambda pair: pair[1].status != Band.ADVERSE
    ):
        if period.role != "source":
            names_by_title.setdefault(_build_status_cell(period).verdict, []).append(name)
    finding = (
        f"Against {view.source}: "
        + "; ".join(
            f"in {format_list(vintage_names)}, {title.lower()}"
            for title, vintage_names in names_by_title.items()
        )
        + "."
    )
    maturity = view.review.maturity
    is_fixed = maturity is not None and maturity.state == "fixed_horizon"
    unmatched_basis = format_default_window(view).capitalize() if is_fixed else "To date, closed loans"
    rows: list[Row] = [
        {
            "Vintage": name,
            "Loans": build_count_cell(period.tally.loans),
            "Default rate": build_estimate_cell(period.rate, format_percent),
            "Defaults counted": f"Within {period.horizon} months" if period.horizon else unmatched_basis,
            "Gini": build_gini_cell(period.auroc),
            f"Actual ÷ expected{view.rescaled_suffix}": build_estimate_cell(
                period.level, format_two_decimals
            ),
            "Slope": build_estimate_cell(period.slope, format_two_decimals),
            "PSI": build_number_cell(period.psi),
            "Rules": ", ".join(period.rules) or MISSING_TEXT,
            "Diagnosis": _build_status_cell(period),
        }
        for name, period in zip(names, periods, strict=True)
    ]
    psi_lines = [
        Line(view.protocol.thresholds.psi_moderate, "Moderate", Band.MIDDLE),
        Line(view.protocol.thresholds.psi_large, "Large", Band.ADVERSE),
    ]
    return Section(
        "Timeline",
        finding,
        "Every vintage goes through the same layers and rules. The figures are those of "
        f"{labels.MODELS[view.review.lead].lower()}; another vintage with under 50 defaults is not judged. "
        "The positive control runs on the review vintage alone, so no other gets an all-clear.",
        chart=build_time_chart(
            [period.level for period in periods],
            f"Actual ÷ expected defaults{view.rescaled_suffix}",
            ".2f",
            build_level_lines(view),
            400,
        ),
        more_charts={
            "Default rate": _build_matched_rate_chart(periods, names, style)
            if any(period.horizon for period in periods)
            else build_time_chart(
                [period.rate for period in periods], f"Default rate {unmatched_basis.lower()}", ".0%", []
            ),
            "Discriminatory power": build_time_chart(
                [estimate_gini(period.auroc) for period in periods], "Gini", ".2f", []
            ),
            "Population stability": build_time_chart(
                [Estimate(value=period.psi) for period in periods], "PSI of the score", ".2f", psi_lines
            ),
        },
        tables=[ReportTable("Timeline", rows)],
    )
