"""A model file's replication of the production score, and the attribution of its score shift."""

from audit_core.audit.result import Band
from audit_core.monitoring.model_file_result import InputAttribution, MismatchSource
from audit_core.reporting import charts
from audit_core.reporting.document import ReportTable, Row, Section, build_count_cell, build_number_cell
from audit_core.reporting.formatting import (
    format_plural,
    format_signed,
    format_three_decimals,
    format_whole_percent,
)
from audit_core.reporting.labels import format_vintage
from audit_core.reporting.view_model import AuditViewModel

MAX_BAR_COUNT = 12


def build_model_file_sections(view: AuditViewModel) -> list[Section]:
    """Return the replication and the attribution of the model of `view`, as far as it has them."""
    return list(filter(None, [build_replication_section(view), build_attribution_section(view)]))


def build_replication_section(view: AuditViewModel) -> Section | None:
    """Return the replication of the model of `view`. None unless it has a model file and a score column."""
    if (analysis := view.review.model_file) is None or (replication := analysis.replication) is None:
        return None
    loan_count, mismatch_count = replication.loan_count, replication.mismatch_count
    finding = (
        f"The production score differs from {analysis.file_name} "
        f"on {mismatch_count:,} of {loan_count:,} loans."
        if mismatch_count
        else f"{analysis.file_name} replicates the production score on all {loan_count:,} loans."
    )
    vintage_rows: list[Row] = [
        {
            "Vintage": format_vintage(vintage.vintage),
            "Loans": build_count_cell(vintage.loan_count),
            "Mismatches": build_count_cell(vintage.mismatch_count),
            "Largest difference": build_number_cell(vintage.max_difference, _format_difference),
        }
        for vintage in replication.vintages
    ]
    source_rows: list[Row] = [
        {
            "Characteristic": source.characteristic,
            "Bin": source.bin,
            "Loans": build_count_cell(source.loan_count),
            "Mismatches": build_count_cell(source.mismatch_count),
            "Median difference": build_number_cell(source.median_difference, _format_difference),
        }
        for source in replication.sources
    ]
    source_table = ReportTable(
        "Bins with mismatches",
        source_rows,
        "In the issue months that have a mismatch. A loan counts in the first bin that holds it. "
        "The difference is the production score less the replicated one.",
    )
    cause = _format_source(replication.sources[0]) if replication.sources else ""
    if mismatch_count and not cause:
        cause = "No single bin explains them: check the model's version and the score's scale."
    return Section(
        f"Replication of {view.review.model_name}",
        f"{finding} {cause}".strip(),
        f"Each score is recomputed from the loan file. A difference above {replication.tolerance:.2g}, "
        "which allows for the production score's rounding, is a mismatch.",
        band=Band.MIDDLE if mismatch_count else Band.BENIGN,
        status="Not replicated" if mismatch_count else "Replicated",
        tables=[
            ReportTable("Replication by vintage", vintage_rows),
            *([source_table] if source_rows else []),
        ],
    )


def build_attribution_section(view: AuditViewModel) -> Section | None:
    """Return the attribution for the model of `view`. None without a model file or a review vintage."""
    if (analysis := view.review.model_file) is None or (attribution := analysis.attribution) is None:
        return None
    unit = "points" if analysis.format == "scorecard" else "log-odds"
    change, largest = attribution.review_mean - attribution.reference_mean, attribution.parts[0]
    column = f"Change ({unit})"
    rows: list[Row] = [
        {
            "Characteristic": part.characteristic,
            column: build_number_cell(part.change, format_signed),
            "Importance": build_number_cell(part.importance, format_whole_percent),
        }
        for part in attribution.parts
    ]
    rows.append({"Characteristic": "Total", column: build_number_cell(change, format_signed)})
    bars = attribution.parts[:MAX_BAR_COUNT]
    reference, review = (format_vintage(name or "") for name in (view.protocol.source, view.protocol.target))
    method = "points on the scorecard's own bins" if analysis.format == "scorecard" else "SHAP value"
    return Section(
        f"Score shift of {view.review.model_name}",
        f"The mean score moved from {format_three_decimals(attribution.reference_mean)} in {reference} to "
        f"{format_three_decimals(attribution.review_mean)} {unit} in {review}. The largest contribution is "
        f"that of '{largest.characteristic}': {format_signed(largest.change)} of {format_signed(change)}.",
        f"Each contribution is the change in a characteristic's mean {method}, from {analysis.file_name}. "
        "The contributions add up to the total.",
        chart=charts.build_chart(
            [
                charts.build_bars(
                    charts.Style("", charts.GREY),
                    [part.change for part in bars],
                    format_signed,
                    horizontal=True,
                )
            ],
            x=charts.build_axis(f"Change in mean score ({unit})", range=_compute_axis_range(bars)),
            y=charts.build_category_axis([part.characteristic for part in bars], downward=True),
            height=max(130 + 32 * len(bars), 260),
        ),
        tables=[
            ReportTable(
                "Score shift by characteristic",
                rows,
                "Importance is the share of the mean absolute contribution in the reference vintage.",
            )
        ],
        notes=[f"Larger vintages are sampled at random, to {attribution.sample_size:,} loans."]
        if attribution.sample_size
        else [],
    )


def _compute_axis_range(parts: list[InputAttribution]) -> list[float]:
    """Leave a margin on both sides for the labels of the bars."""
    changes = [0.0, *(part.change for part in parts)]
    margin = 0.2 * (max(changes) - min(changes)) or 1.0
    return [min(changes) - margin, max(changes) + margin]


def _format_source(source: MismatchSource) -> str:
    return (
        f"In the bin {source.bin} of '{source.characteristic}', it differs on {source.mismatch_count:,} of "
        f"{format_plural(source.loan_count, 'loan')}."
    )


def _format_difference(value: float) -> str:
    return f"{value:.4g}".replace("-", "−")
