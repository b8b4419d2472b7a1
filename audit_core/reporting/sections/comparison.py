"""The lender's models side by side, and each challenger against the champion."""

from collections.abc import Sequence

import numpy as np

from audit_core.monitoring.comparison.result import ModelComparison
from audit_core.monitoring.result import Review
from audit_core.protocol import Protocol
from audit_core.reporting import charts, labels
from audit_core.reporting.document import (
    ChartSpec,
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    build_count_cell,
    build_estimate_cell,
    build_number_cell,
)
from audit_core.reporting.formatting import (
    format_list,
    format_p_value,
    format_percent,
    format_signed,
    format_whole_percent,
)
from audit_core.reporting.sections.default_basis import format_default_basis, format_default_window
from audit_core.reporting.sections.status import build_status_badge
from audit_core.reporting.summary import build_summary
from audit_core.reporting.view_model import AuditViewModel

# For all challengers together, by Bonferroni's correction.
SIGNIFICANCE_LEVEL = 0.05
CHALLENGER_COLOURS = (charts.BLUE, "#CC79A7", charts.SKY, "#E69F00")
CHALLENGER_DASHES = ("dash", "dashdot", "longdash")
NOTES = (
    "Each pair is compared on the review vintage's loans that have an outcome and both scores. A difference "
    "is significant if its p-value is below 0.05 divided by the number of challengers.",
    "Approval rates are shares of these loans, all of which were granted. Declined applicants are not seen.",
    "Loans tied at a cut-off are each approved by the same fraction.",
)


def serialize_comparisons(review: Review) -> list[dict[str, str | float | None]]:
    """Return the comparisons of `review` with their stable JSON keys. An unknown statistic is None."""
    keys = ("gini_difference", "low", "high", "p_value")
    records: list[dict[str, str | float | None]] = []
    for comparison in review.comparisons:
        difference = comparison.gini_difference
        values = charts.replace_non_finite(
            [difference.value, difference.low, difference.high, comparison.p_value]
        )
        records.append(
            {"champion": comparison.champion, "challenger": comparison.challenger}
            | dict(zip(keys, values, strict=True))
        )
    return records


def format_comparison(comparison: ModelComparison, review: Review) -> str:
    """Return the result of `comparison`, one of those in `review`, with its test statistics."""
    difference = comparison.gini_difference
    statistics = (
        f" (Gini difference {format_signed(difference.value)}, p-value {format_p_value(comparison.p_value)})"
        if difference.is_known
        else ""
    )
    return f"{_format_conclusion(comparison, review)}{statistics}."


def build_models_section(review: Review, protocol: Protocol) -> Section | None:
    """Return the section on the champion's `review` under `protocol`; None without a challenger."""
    if not review.challengers:
        return None
    assessed = [comparison for comparison in review.comparisons if comparison.gini_difference.is_known]
    tables, view = [_build_model_table(review, protocol)], AuditViewModel(review, protocol)
    if assessed:
        tables += [_build_gini_table(assessed, format_default_window(view)), _build_swap_table(assessed)]
    sentences = [
        format_comparison(comparison, review)
        if len(review.comparisons) == 1
        else f"{_format_conclusion(comparison, review)}."
        for comparison in review.comparisons
    ]
    return Section(
        "Champion against challenger",
        " ".join(sentences),
        "A higher gains curve puts more of the defaults among the loans that the model calls riskiest."
        if assessed
        else "",
        chart=_build_gains_chart(assessed) if assessed else None,
        tables=tables,
        notes=[
            *(
                f"The verdict on '{name}': {build_summary(AuditViewModel(model, protocol)).headline}"
                for name, model in review.challengers.items()
            ),
            *((format_default_basis(view), *NOTES) if assessed else ()),
        ],
    )


def _format_conclusion(comparison: ModelComparison, review: Review) -> str:
    challenger, champion = f"'{comparison.challenger}'", f"the champion '{comparison.champion}'"
    if not comparison.gini_difference.is_known:
        return (
            f"{challenger} cannot be compared with {champion}: "
            "that takes a review vintage with enough outcomes on loans that both score"
        )
    if comparison.in_sample_models:
        names = format_list(f"'{name}'" for name in comparison.in_sample_models)
        return (
            f"{challenger} cannot be fairly compared with {champion}: "
            f"the development sample of {names} includes the review vintage"
        )
    has_fault = review.fault or review.challengers[comparison.challenger].fault
    qualifier = ", on data with a quality warning" if has_fault else ""
    if comparison.p_value >= SIGNIFICANCE_LEVEL / len(review.comparisons):
        return f"{challenger} and {champion} do not differ significantly in Gini{qualifier}"
    direction = "better" if comparison.gini_difference.value > 0 else "worse"
    return f"{challenger} ranks risk {direction} than {champion}{qualifier}"


def _build_model_table(review: Review, protocol: Protocol) -> ReportTable:
    definitions = {definition.name: definition for definition in protocol.models}
    rows = []
    for name, model in review.list_models().items():
        title = labels.format_conclusion(model.verdict.conclusion, model.main_context)
        row: Row = {
            "Model": name,
            "Role": "Champion" if model is review else "Challenger",
            "Status": build_status_badge(model.status),
            "Diagnosis": build_badge_cell(title, model.verdict.status),
            "Guidance": labels.ACTIONS[model.verdict.action],
        }
        if definition := definitions.get(name):
            details = {"Owner": definition.owner, "Tier": definition.tier}
            row |= {column: text for column, text in details.items() if text}
        rows.append(row)
    return ReportTable("Models", rows)


def _build_gini_table(comparisons: Sequence[ModelComparison], default_window: str) -> ReportTable:
    rows: list[Row] = [
        {
            "Challenger": comparison.challenger,
            "Loans": build_count_cell(comparison.loan_count),
            f"Defaults {default_window}": build_count_cell(comparison.default_count),
            "Champion's Gini": build_estimate_cell(comparison.champion_gini),
            "Challenger's Gini": build_estimate_cell(comparison.challenger_gini),
            "Difference": build_estimate_cell(comparison.gini_difference, format_signed),
            "p-value": build_number_cell(comparison.p_value, format_p_value),
        }
        for comparison in comparisons
    ]
    return ReportTable(
        "Gini difference", rows, "The challenger's less the champion's, by paired DeLong test."
    )


def _build_swap_table(comparisons: Sequence[ModelComparison]) -> ReportTable:
    rows: list[Row] = [
        {
            "Challenger": comparison.challenger,
            "Approval rate": build_number_cell(swap_set.approval_rate, format_whole_percent),
            "Loans swapped": build_number_cell(swap_set.swapped_share, format_percent),
            "Swap-in default rate": build_number_cell(swap_set.swap_in_default_rate, format_percent),
            "Swap-out default rate": build_number_cell(swap_set.swap_out_default_rate, format_percent),
            "Champion's default rate": build_number_cell(swap_set.champion_default_rate, format_percent),
            "Challenger's default rate": build_number_cell(swap_set.challenger_default_rate, format_percent),
        }
        for comparison in comparisons
        for swap_set in comparison.swap_sets
    ]
    return ReportTable(
        "Swap sets",
        rows,
        "Only the challenger approves the swap-ins, and only the champion the swap-outs. "
        "The last two columns are of all the loans that each approves.",
    )


def _build_gains_chart(comparisons: Sequence[ModelComparison]) -> ChartSpec:
    shares = np.linspace(0, 1, len(comparisons[0].champion_gains)).tolist()
    champion_colour = charts.MODEL_STYLES["score"].colour
    curves: list[tuple[charts.Style, list[float]]] = []
    for index, comparison in enumerate(comparisons):
        dash = CHALLENGER_DASHES[index % len(CHALLENGER_DASHES)]
        name = comparison.challenger
        # A challenger that scores other loans is compared with another curve of the champion.
        if comparison.champion_gains not in [gains for _, gains in curves]:
            label = f"Champion on the loans of {name}" if curves else comparison.champion
            style = charts.Style(label, champion_colour, dash=dash if curves else "solid")
            curves.append((style, comparison.champion_gains))
        colour = CHALLENGER_COLOURS[index % len(CHALLENGER_COLOURS)]
        curves.append((charts.Style(name, colour, dash=dash), comparison.challenger_gains))
    curves.append((charts.Style("Random", charts.GREY, dash="dot"), shares))
    return charts.build_chart(
        [charts.build_series(style, shares, gains, mode="lines") for style, gains in curves],
        x=charts.build_axis("Share of loans, riskiest first", ".0%"),
        y=charts.build_axis("Share of defaults", ".0%"),
    )
