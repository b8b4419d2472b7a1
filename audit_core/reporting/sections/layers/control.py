"""Layer 5: the audit's response to injected drift."""

from dataclasses import replace

from audit_core.audit.names import MetricName
from audit_core.audit.result import CONTROL_LEVELS, Band, name_control_context
from audit_core.reporting import charts, labels
from audit_core.reporting.charts import MODEL_STYLES, Line
from audit_core.reporting.document import (
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    build_estimate_cell,
    build_number_cell,
)
from audit_core.reporting.formatting import (
    format_list,
    format_multiple,
    format_percent,
    format_signed,
    format_whole_percent,
)
from audit_core.reporting.gini import GINI_PER_AUROC, convert_difference, convert_to_gini
from audit_core.reporting.labels import format_feature
from audit_core.reporting.view_model import AuditViewModel

DIRECTIONS = {"reversed": "Reversed", "reinforcing": "Reinforcing"}


def add_evidence(view: AuditViewModel, section: Section) -> Section:
    """Return a copy of `section` with the positive control's charts, tables and notes from `view`."""
    shares, audit = list(CONTROL_LEVELS.values()), view.review.audit
    margin = GINI_PER_AUROC * view.protocol.thresholds.control_margin
    margin_rows: list[Row] = []
    response_rows: list[Row] = []
    curves, notes = {}, []
    for direction in sorted(
        view.rule_evaluation.controls,
        key=lambda candidate: candidate != view.rule_evaluation.deciding_control,
    ):
        control, name = view.rule_evaluation.controls[direction], DIRECTIONS[direction]
        curves[f"{name} drift"] = charts.build_chart(
            [
                charts.build_series(
                    MODEL_STYLES[model_id],
                    [0, *shares],
                    [0, *(GINI_PER_AUROC * estimate.value for estimate in control.curves[model_id].margins)],
                )
                for model_id in view.model_ids
            ],
            x=charts.build_axis(
                f"Share of loans with injected drift ({name.lower()})", ".0%", tickvals=[0, *shares]
            ),
            y=charts.build_axis("Increase in oracle gap (Gini)", ".2f"),
            y_lines=[Line(0), Line(margin, "Detected above this", Band.BENIGN)],
        )
        for index, (level, share) in enumerate(CONTROL_LEVELS.items()):
            row_header: Row = {
                "Injected drift": name,
                "Share of loans": build_number_cell(share, format_whole_percent),
            }
            context = name_control_context(direction, level)
            margin_rows.append(
                {
                    **row_header,
                    **{
                        labels.MODELS[model_id]: build_estimate_cell(
                            convert_difference(control.curves[model_id].margins[index]), format_signed
                        )
                        for model_id in view.model_ids
                    },
                    "Mean of fits": build_number_cell(
                        GINI_PER_AUROC * control.row_mean[index], format_signed
                    ),
                    "Mean of families": build_number_cell(
                        GINI_PER_AUROC * control.family_mean[index], format_signed
                    ),
                    "Result": build_badge_cell("Detected", Band.BENIGN)
                    if control.detected[index]
                    else build_badge_cell("Not detected", Band.INCONCLUSIVE),
                }
            )
            response_rows.append(
                {
                    **row_header,
                    "Outcomes changed": build_number_cell(
                        view.metrics.get_estimate(context, None, MetricName.CHANGED_SHARE).value,
                        format_percent,
                    ),
                    "Gini": build_number_cell(
                        convert_to_gini(
                            view.metrics.get_estimate(context, view.review.lead, MetricName.AUROC).value
                        )
                    ),
                    "Numeric instability": build_number_cell(
                        view.metrics.get_estimate(context, None, MetricName.NUMERIC_RATIO).value,
                        format_multiple,
                    ),
                    "Other layers that responded": ", ".join(
                        labels.LAYERS[layer] for layer in control.responded[index]
                    )
                    or "None",
                }
            )
        if direction != view.rule_evaluation.deciding_control:
            floor = f"about {format_whole_percent(control.floor)}" if control.floor else "above 30%"
            notes.append(
                "Rules E and F use the reversed drift, which is the harmful one. For drift that reinforces "
                f"the model's relationships, the minimum detectable drift is {floor}."
            )
    control_target = view.select_context(str(audit.control_context)).target
    notes.append(
        f"The drift was injected into {control_target}, through "
        f"{format_list(map(format_feature, audit.control_features))}. The actual outcomes are unchanged."
    )
    caption = (
        "In Gini. A level is detected when a deciding model's oracle gap exceeds its observed gap by "
        f"{margin:g} and its gaps rise with the injected share."
    )
    (_, main_chart), *other_charts = curves.items()
    return replace(
        section,
        chart=main_chart,
        more_charts=dict(other_charts),
        tables=[
            ReportTable("Increase in oracle gap", margin_rows, caption),
            ReportTable("Response of the other layers", response_rows),
        ],
        notes=notes,
    )
