"""Text and JSON output of the inspect, audit and stability commands."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from audit_core.cli.output import print_json, print_line, print_table
from audit_core.cli.remedies import OPTION_REMEDIES
from audit_core.errors import ErrorCode
from audit_core.ingestion.pipeline import IngestionResult
from audit_core.loans.findings import DataQualityFinding
from audit_core.reporting import labels
from audit_core.reporting.document import ReportTable
from audit_core.reporting.model_summaries import format_model_lines, list_measures
from audit_core.reporting.sections import dataset, run_metadata
from audit_core.reporting.sections.backtests import format_score_notes
from audit_core.reporting.sections.comparison import format_comparison
from audit_core.reporting.sections.data_quality import format_finding, format_warnings, serialize_findings
from audit_core.reporting.sections.dataset import (
    format_column_reason,
    format_data_loss,
    format_dataset_notes,
    format_schema_change,
)
from audit_core.reporting.sections.features.out_of_time import build_out_of_time_section
from audit_core.reporting.sections.features.quadrants import build_quadrant_section
from audit_core.reporting.sections.features.selection import build_selection_section
from audit_core.reporting.sections.findings import format_layer_metric
from audit_core.reporting.sections.maturity import format_maturity_finding
from audit_core.reporting.sections.status import build_status_section
from audit_core.reporting.sections.verdict import format_fired_rules
from audit_core.reporting.view_model import AuditViewModel
from audit_core.results import AuditResult, StabilityResult
from audit_core.storage.schemas import Run

MAX_PRINTED_FINDING_COUNT = 5
TERMINAL_TEST_COLUMNS = ("Test", "Status", "Value", "p-value", "Detail")


def print_inspection(ingestion: IngestionResult, *, as_json: bool) -> None:
    """Print the vintages, column roles and warnings of `ingestion`, as one JSON object if `as_json`."""
    summary, schema = ingestion.summary, ingestion.loans.schema
    if as_json:
        vintages = {
            name: {"rows": counts.loans, **counts.model_dump(exclude={"loans"}, exclude_none=True)}
            for name, counts in summary.vintages.items()
        }
        roles = {
            name: {"role": column.role, "reason": format_column_reason(column)}
            for name, column in summary.columns.items()
        }
        schema_fields = schema.model_dump(include={"segment", "exposure", "outcomes", "performance"})
        print_json(
            summary.model_dump()
            | schema_fields
            | {"rows_read": summary.rows_read, "vintages": vintages, "columns": roles}
            | {"data_quality": serialize_findings(summary.data_quality)}
            | {"losses": [loss.model_dump() for loss in ingestion.losses]}
        )
        return
    print_line(dataset.format_loan_counts(summary, schema), style="bold")
    print_line(dataset.format_row_counts(summary))
    if history := ingestion.loans.history:
        print_line(dataset.format_history_span(history, summary.data_quality))
    _print_warnings(summary.data_quality)
    print_table(dataset.build_vintage_table(summary, schema))
    print_table(dataset.build_column_table(summary, schema))
    warnings = [
        *(format_schema_change(change) for change in summary.differences),
        *(format_data_loss(loss) for loss in ingestion.losses),
    ]
    for note in (
        *dataset.format_performance_roles(schema),
        *dataset.format_outcome_values(schema),
        *format_dataset_notes(summary),
        *warnings,
    ):
        print_line(note)
    _print_info_findings(summary.data_quality)
    if schema.date is None:
        print_line(OPTION_REMEDIES[ErrorCode.MISSING_DATE])


def print_audit_json(result: AuditResult, run: Run) -> None:
    """Print the `result` of an audit, with the protocol of `run`, as one JSON object."""
    summary = result.summary
    print_json(
        {
            "run": run.id,
            "status": result.status,
            "headline": summary.headline,
            "rules": result.rules,
            "diagnosis": result.diagnosis,
            "verdict": result.review.verdict.model_dump(),
            **{field: getattr(summary, field) for field in ("cause", "action", "advice")},
            "sureness": summary.certainty,
            **run.manifest.model_dump(include={"protocol", "protocol_hash", "post_hoc"}),
            "measures": [measure.model_dump() for measure in list_measures(result.review)],
            **result.review.model_dump(exclude={"audit", "tests", "challengers", "name"}),
            "data_quality": result.data_quality,
            "psi": result.psi,
            "comparisons": result.comparisons,
            "models": result.models,
            "early_warning": result.early_warning,
        }
    )


def print_stability_json(result: StabilityResult, run: Run) -> None:
    """Print the `result` of the stability `run` as one JSON object."""
    rows, extra_fields = (
        result.features.to_dict("records"),
        {"skipped", "selection", "filtered_selection", "out_of_time"},
    )
    print_json(
        {
            "run": run.id,
            "headline": result.headline,
            "features": rows,
            "data_quality": result.data_quality,
            **result.stability.model_dump(include=extra_fields),
        }
    )


def print_stability(result: StabilityResult, run: Run) -> None:
    """Print the feature table and the findings in the `result` of `run`."""
    _print_title(run)
    _print_warnings(result.stability.data_quality)
    print_line(result.headline, style="bold")
    table = build_quadrant_section(result.stability).tables[0]
    print_table(
        ReportTable(
            "", [{name: cell for name, cell in row.items() if name != "Advice"} for row in table.rows]
        )
    )
    print_line(
        "Marginal complexity above 1: the feature differs between cohorts. SHAP complexity above "
        f"{result.stability.shap.cut:.2f}: refitted models disagree on it, which alone is a missed risk.",
        style="dim",
    )
    selection = build_selection_section(result.stability)
    print_line(" ".join([selection.finding, *selection.notes]), prefix="Selection")
    print_line(
        build_out_of_time_section(result.stability, result.protocol.target).finding, prefix="Out of time"
    )


def print_audit(result: AuditResult, run: Run) -> None:
    """Print the verdict and the layers in the `result` of `run`."""
    view_model, summary = AuditViewModel(result.review, result.protocol), result.summary
    _print_title(run)
    status = build_status_section(view_model)
    print_line(status.finding, prefix=status.status.replace(": ", " "), style="bold")
    for table in status.tables:
        columns = [name for name in table.columns if name in TERMINAL_TEST_COLUMNS]
        print_table(ReportTable("", [{name: row.get(name, "") for name in columns} for row in table.rows]))
    if result.review.performance:
        print_line(result.review.performance.as_of, prefix="As-of month")
    print_line(summary.headline + "\n", prefix=summary.title, style="bold")
    print_line(summary.cause, prefix="Likely cause")
    if result.review.maturity and result.review.maturity.state in ("matched", "ended_only", "unmatched"):
        print_line(format_maturity_finding(view_model), prefix="Maturity")
    print_line(
        f"{labels.ACTIONS[summary.action]}. {summary.advice} {summary.cost}".strip(), prefix="What to do"
    )
    print_line(summary.certainty, prefix="How sure")
    layers = [
        {
            "Layer": name,
            "Result": labels.format_band(layer, view_model.get_layer_band(layer)),
            "Figure": format_layer_metric(view_model, layer),
        }
        for layer, name in labels.LAYERS.items()
    ]
    print_table(ReportTable("", layers))
    for name, line in format_model_lines(result.review, result.protocol).items():
        print_line(line, prefix=name)
    score_notes = format_score_notes(view_model.review.score) if view_model.review.score else []
    for line in (format_fired_rules(view_model), *summary.other_findings, *score_notes):
        print_line(line)
    for comparison in result.review.comparisons:
        print_line(format_comparison(comparison, result.review), prefix="Comparison")
    _print_info_findings(result.review.data_quality)


def _print_warnings(findings: Sequence[DataQualityFinding]) -> None:
    if warnings := format_warnings(findings):
        print_line(warnings, prefix="Data-quality warning", style="yellow")


def _print_info_findings(findings: Sequence[DataQualityFinding]) -> None:
    info_findings = [finding for finding in findings if finding.severity == "info"]
    for finding in info_findings[:MAX_PRINTED_FINDING_COUNT]:
        print_line(format_finding(finding), style="dim")
    if (other_count := len(info_findings) - MAX_PRINTED_FINDING_COUNT) > 0:
        print_line(f"Further data-quality findings: {other_count}. --json lists them all.", style="dim")


def _print_title(run: Run) -> None:
    summary = run.manifest.summary
    print_line(
        " · ".join([run_metadata.format_run_title(run), *run_metadata.list_run_tags(run)]), style="bold"
    )
    for line in (dataset.format_row_counts(summary), *format_dataset_notes(summary)):
        print_line(line, style="dim")
    print_line("")
    if performance := run.manifest.columns.performance:
        print_line(dataset.format_history_definition(performance))


def print_footer(run: Run, workspace_directory: Path | None) -> None:
    """Print the id of `run` and the command that opens `workspace_directory` (None: the default)."""
    command = shlex.join(
        ["vintage-audit", *(["--workspace", str(workspace_directory)] if workspace_directory else [])]
    )
    print_line(f"\nRun {run.id} is stored. See its evidence in the dashboard: {command}", style="dim")
