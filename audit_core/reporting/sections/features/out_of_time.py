"""The out-of-time section: development floors against changes in the target vintage."""

import math

from audit_core.audit.result import Band
from audit_core.reporting import charts, formatting, labels
from audit_core.reporting.document import (
    ReportTable,
    Row,
    Section,
    build_estimate_cell,
    build_number_cell,
    format_interval,
)
from audit_core.reporting.sections.features.status import build_status_badge, group_by_status
from audit_core.stability.result import PredictiveValidity, Stability

MIN_RELIABLE_FEATURE_COUNT = 10


def _format_predictive_validity(validity: PredictiveValidity, change_kind: str) -> str:
    if not validity.floor_correlation.is_known:
        return (
            f"There are too few features with a floor to tell whether floors predict changes in "
            f"{change_kind}."
        )
    correlation_text = (
        f"rank correlation {formatting.format_signed_two_decimals(validity.floor_correlation.value)}, 95% "
        f"interval "
        f"{format_interval(validity.floor_correlation, formatting.format_signed_two_decimals)}"
    )
    if validity.floor_correlation.low > 0 and len(validity.change) >= MIN_RELIABLE_FEATURE_COUNT:
        return f"Higher floors predicted larger changes in {change_kind} ({correlation_text})."
    prefix = (
        "There are too few features to tell whether floors predicted"
        if len(validity.change) < MIN_RELIABLE_FEATURE_COUNT
        else "Floors did not clearly predict"
    )
    return f"{prefix} changes in {change_kind} ({correlation_text})."


def build_out_of_time_section(stability: Stability, target: str | None) -> Section:
    """Build the section that compares the floors of `stability` with the vintage named `target`."""
    meaning = (
        "A feature's floor is how much it differed between cohorts in the development window. Here it is "
        "compared with the change observed out of time. Where floors predict little, do not drop a feature "
        "on its floor alone."
    )
    if stability.out_of_time is None:
        return Section(
            "Out of time",
            "No later window was held out, so the floors have not been validated out of time. "
            "That takes a later vintage, chosen as the review vintage.",
            meaning,
            Band.NOT_ASSESSABLE,
            "Not assessable",
        )
    kinds = {
        "distribution": (stability.out_of_time.distribution, "ks"),
        "relationship": (stability.out_of_time.relationship, "somers"),
    }
    rows: dict[str, Row] = {
        name: {"Feature": labels.format_feature(name), "Status": build_status_badge(stability, name)}
        for name in stability.marginal
    }
    summary: list[Row] = []
    sentences, change_charts, notes = [], {}, []
    for change_kind, (validity, metric) in kinds.items():
        if validity is None:
            sentences.append(f"The later loans have too few outcomes to measure changes in {change_kind}.")
            continue
        sentences.append(_format_predictive_validity(validity, change_kind))
        if math.isfinite(validity.flagged_mean - validity.unflagged_mean):
            notes.append(
                f"The {change_kind} of features flagged in development moved by "
                f"{formatting.format_three_decimals(validity.flagged_mean)} "
                f"on average, and that of the others by "
                f"{formatting.format_three_decimals(validity.unflagged_mean)}."
            )
        instabilities = {
            name: instability
            for name, marginal in stability.marginal.items()
            if (instability := marginal.distribution if metric == "ks" else marginal.relationship)
        }
        traces = []
        flagged = [
            name
            for name in instabilities
            if instabilities[name].complexity > 1 or name in stability.moved_later
        ]
        largest = sorted(flagged, key=lambda name: -validity.change[name])[:3]
        for style, names in group_by_status(stability, list(instabilities)):
            texts = [charts.escape_label(labels.format_feature(name)) for name in names]
            point_labels = {
                "text": [text if name in largest else "" for name, text in zip(names, texts, strict=True)],
                "textposition": "middle left",
            }
            traces.append(
                charts.build_series(
                    style,
                    [instabilities[n].floor.value for n in names],
                    [validity.change[n] for n in names],
                    mode="markers+text",
                    hovertext=texts,
                    hoverinfo="text",
                    **point_labels,
                )
            )
        change_charts[f"Change in {change_kind}"] = charts.build_chart(
            traces,
            x=charts.build_axis(f"Floor of the {change_kind} in development"),
            y=charts.build_axis(
                f"Observed change in {charts.escape_label(labels.format_vintage(target or ''))}"
            ),
        )
        summary.append(
            {
                "Change in": change_kind,
                "Correlation with the floor": build_estimate_cell(
                    validity.floor_correlation, formatting.format_signed_two_decimals
                ),
                "Correlation with IV": build_estimate_cell(
                    validity.iv_correlation, formatting.format_signed_two_decimals
                ),
                "Mean change, flagged": build_number_cell(validity.flagged_mean),
                "Mean change, not flagged": build_number_cell(validity.unflagged_mean),
            }
        )
        for name, row in rows.items():
            row |= {
                f"Floor, {change_kind}": build_number_cell(
                    instabilities[name].floor.value if name in instabilities else math.nan
                ),
                f"Change, {change_kind}": build_number_cell(validity.change[name]),
            }
    if moved := formatting.format_list(map(labels.format_feature, stability.moved_later), max_count=3):
        sentences.insert(0, f"The association with default changed for {moved}.")
    (_, main_chart), *other_charts = change_charts.items()
    tables = [
        ReportTable(
            "Floors against IV", summary, "IV, the information value, is the usual screen for features."
        ),
        ReportTable("Change by feature", list(rows.values())),
    ]
    return Section(
        "Out of time",
        " ".join(sentences),
        meaning,
        chart=main_chart,
        more_charts=dict(other_charts),
        tables=tables,
        notes=notes,
    )
