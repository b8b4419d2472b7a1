"""Layer 3: reliability curves, and calibration before and after the diagnostic shift."""

from dataclasses import replace

from audit_core.audit.names import Layer, MetricName
from audit_core.audit.rating import ECE, INTERCEPT, LEVEL, SLOPE
from audit_core.audit.result import Band
from audit_core.modeling.estimators import is_benchmark
from audit_core.reporting import charts, labels
from audit_core.reporting.charts import MODEL_STYLES, Line, Style
from audit_core.reporting.document import (
    ChartSpec,
    ReportTable,
    Row,
    Section,
    build_estimate_cell,
    build_number_cell,
    build_rated_cell,
)
from audit_core.reporting.formatting import (
    MISSING_TEXT,
    format_signed_two_decimals,
    format_three_decimals,
    format_two_decimals,
)
from audit_core.reporting.sections.default_basis import format_default_basis, format_default_window
from audit_core.reporting.sections.findings import select_level_model
from audit_core.reporting.view_model import AuditViewModel

CAUSES = {
    "drift": "Drift",
    "model": "The model: present in the reference too",
    "unclear": "Undetermined",
}


def build_reliability_chart(view: AuditViewModel, model_id: str) -> ChartSpec:
    """Return the reliability curve of `model_id` in `view`, before and after the diagnostic shift."""
    curve, style = view.review.audit.curves[view.context][model_id], MODEL_STYLES[model_id]
    axis_max = max(*curve.predicted, *curve.recalibrated, *curve.observed) * 1.08
    suffix = "" if is_benchmark(model_id) else view.rescaled_suffix
    traces = [
        charts.build_series(
            Style("Perfect", charts.GREY), [0, axis_max], [0, axis_max], mode="lines", hoverinfo="skip"
        ),
        charts.build_series(style, curve.predicted, curve.observed),
        charts.build_series(
            Style("After in-sample recalibration", charts.GREY, "circle-open", "dot"),
            curve.recalibrated,
            curve.observed,
        ),
    ]
    traces[0]["line"]["width"] = 1
    return charts.build_chart(
        traces,
        x=charts.build_axis(f"Mean PD{suffix}, by decile", ".0%", range=[0, axis_max]),
        y=charts.build_axis(f"Actual default rate {format_default_window(view)}", ".0%", range=[0, axis_max]),
        height=420,
    )


def add_evidence(view: AuditViewModel, section: Section) -> Section:
    """Return a copy of `section` with the calibration charts and tables of `view`."""
    thresholds = view.protocol.thresholds
    views = view.list_assessable_contexts(Layer.TRANSFER)
    rows: list[Row] = []
    shift_rows: list[Row] = []
    for context_view, model_id in (
        (context_view, model_id) for context_view in views for model_id in view.model_ids
    ):
        assessment = context_view.assessments[model_id]
        level = (
            build_rated_cell(assessment.checks[LEVEL], Layer.CALIBRATION, format_two_decimals)
            if LEVEL in assessment.checks
            else build_estimate_cell(context_view.get_estimate(model_id, LEVEL), format_two_decimals)
        )
        rows.append(
            {
                **context_view.build_row_header(model_id),
                "Actual ÷ expected": level,
                "Slope": build_rated_cell(assessment.checks[SLOPE], Layer.CALIBRATION, format_two_decimals),
                "Intercept": build_rated_cell(
                    assessment.checks[INTERCEPT], Layer.CALIBRATION, format_signed_two_decimals
                ),
                "ECE": build_rated_cell(assessment.checks[ECE], Layer.CALIBRATION),
                "Cause": "; ".join(dict.fromkeys(CAUSES[cause] for cause in assessment.faults.values()))
                or MISSING_TEXT,
            }
        )
        ece_cells = {
            f"ECE, {bin_count} bins{name}": build_number_cell(
                context_view.get_estimate(model_id, f"ece{bin_count}{suffix}").value
            )
            for bin_count in (5, 10, 20)
            for name, suffix in (("", ""), (", after", "_recalibrated"))
        }
        fixes_most_label = {True: "Yes", False: "No", None: MISSING_TEXT}[assessment.fixes_most]
        shift_rows.append(
            {
                **context_view.build_row_header(model_id),
                "Logit shift": build_estimate_cell(
                    context_view.get_estimate(model_id, MetricName.RECALIBRATION_SHIFT),
                    format_signed_two_decimals,
                ),
                **ece_cells,
                "Removes most ECE": fixes_most_label,
            }
        )
    ece_chart = charts.build_chart(
        [
            charts.build_bars(
                Style("Current", charts.BLUE),
                [view.get_estimate(model_id, ECE).value for model_id in view.model_ids],
                format_three_decimals,
            ),
            charts.build_bars(
                Style("After in-sample recalibration", charts.GREY, dash="dot"),
                [view.get_estimate(model_id, f"{ECE}_recalibrated").value for model_id in view.model_ids],
                format_three_decimals,
            ),
        ],
        x=charts.build_category_axis([labels.MODELS[model_id] for model_id in view.model_ids]),
        y=charts.build_axis(
            "Calibration error (ECE)",
            range=[
                0,
                1.25
                * max(
                    thresholds.ece, *(view.get_estimate(model_id, ECE).value for model_id in view.model_ids)
                ),
            ],
        ),
        y_lines=[Line(thresholds.ece, "Poor", Band.ADVERSE)],
        height=320,
    )
    caption = (
        "ECE (expected calibration error) is the mean absolute difference between PD and default rate by "
        f"decile; poor is above {thresholds.ece:g}. The slope should lie from {thresholds.slope_low:g} to "
        f"{thresholds.slope_high:g}, the intercept within ±{thresholds.intercept:g}, and actual ÷ expected "
        f"from {thresholds.level_low:g} to {thresholds.level_high:g}. {format_default_basis(view)}"
    )
    return replace(
        section,
        chart=build_reliability_chart(view, select_level_model(view)),
        more_charts={"Calibration error before and after in-sample recalibration": ece_chart},
        tables=[
            ReportTable("Calibration", rows, caption),
            ReportTable(
                "In-sample intercept recalibration",
                shift_rows,
                "The shift is fitted on the review vintage's own outcomes, so it is diagnostic, not "
                "deployable.",
            ),
        ],
    )
