"""The titles, scope, manifests and comparison of runs."""

from collections.abc import Sequence

from audit_core.audit.names import ContextName, Layer, MetricName
from audit_core.audit.rating import LEVEL
from audit_core.audit.result import Band
from audit_core.loans.schema import SPECIAL_ROLES
from audit_core.reporting import labels
from audit_core.reporting.document import (
    Cell,
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    build_number_cell,
)
from audit_core.reporting.formatting import (
    MISSING_TEXT,
    format_date,
    format_plural,
    format_signed,
    format_two_decimals,
)
from audit_core.reporting.gini import GINI_PER_AUROC, convert_to_gini
from audit_core.reporting.labels import format_vintage
from audit_core.reporting.sections.dataset import (
    build_column_table,
    build_vintage_chart,
    build_vintage_table,
    format_dataset_notes,
    format_row_counts,
)
from audit_core.reporting.sections.early_warning import format_verdict_badge
from audit_core.reporting.sections.status import build_status_badge
from audit_core.reporting.summary import format_default_definition, format_diagnosis_title
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.run_details import AuditRun
from audit_core.storage.schemas import Run

STATUSES = {"pending": "Running", "interrupted": "Interrupted", "failed": "Failed", "cancelled": "Cancelled"}


def format_run_title(run: Run) -> str:
    """Return the portfolio name and the compared vintages of `run`."""
    protocol = run.manifest.protocol
    window = " → ".join(format_vintage(name) for name in (protocol.source, protocol.target) if name)
    return (
        f"{run.manifest.portfolio_name}: {'features, ' if run.manifest.kind == 'stability' else ''}{window}"
    )


def list_run_tags(run: Run) -> list[str]:
    """Return the tags that qualify the result of `run`, such as "Synthetic data"."""
    manifest = run.manifest
    tag_conditions = {
        "Synthetic data": manifest.synthetic,
        "Post-hoc thresholds": manifest.post_hoc,
        "Paper preset": manifest.protocol.preset == "paper",
        "Portfolio deleted": run.portfolio_deleted,
    }
    return [tag for tag, applies in tag_conditions.items() if applies]


def build_status_cell(run: Run) -> Cell:
    """Return the verdict of `run` if it has finished, otherwise its status."""
    if run.status != "finished":
        return build_badge_cell(
            STATUSES[run.status], Band.ADVERSE if run.status == "failed" else Band.NOT_ASSESSABLE
        )
    if (verdict := run.verdict) is None:
        return Cell("Finished")
    return build_badge_cell(*format_verdict_badge(verdict))


def build_runs_table(runs: Sequence[Run]) -> ReportTable:
    """Return a table with one linked row for each of `runs`."""
    rows: list[Row] = [
        {
            "Run": Cell(
                run.id, link=f"{'overview' if run.manifest.kind == 'audit' else 'features'}?run={run.id}"
            ),
            "Loans": format_run_title(run),
            "Locked (UTC)": f"{run.manifest.locked_at:%Y-%m-%d %H:%M}",
            "Status": build_status_badge(run.verdict.model_status) if run.verdict else "",
            "Result": build_status_cell(run),
            "Tags": ", ".join(list_run_tags(run)),
        }
        for run in runs
    ]
    return ReportTable("Runs", rows)


def build_scope_section(audit_run: AuditRun) -> Section:
    """Return the section on the loans, columns and default definition of `audit_run`."""
    manifest, view = audit_run.run.manifest, AuditViewModel(audit_run.review, audit_run.protocol)
    subject = f"the score '{view.review.score.column}'" if view.review.score else "a model"
    finding = (
        f"This review covers {format_plural(manifest.summary.rows, 'loan')} of {manifest.portfolio_name}."
    )
    if view.context:
        sizes = (
            [sample.loans for sample in view.review.maturity.ended]
            if view.review.maturity
            else [view.get_estimate(None, f"{sample}_rows").value for sample in ("train", "test")]
        )
        finding = (
            f"This review tests whether {subject} that held on {view.source} ({sizes[0]:,.0f} loans) still "
            f"holds on {view.target} ({sizes[1]:,.0f} loans)."
        )
    meaning = (
        f"{format_default_definition(view, manifest.columns)} The thresholds were locked on "
        f"{format_date(manifest.locked_at)}, "
        f"{'after an earlier run on the same loans' if manifest.post_hoc else 'before any result'}."
    )
    return Section(
        "Scope and data",
        finding,
        meaning,
        chart=build_vintage_chart(manifest.summary),
        tables=[
            build_vintage_table(manifest.summary, manifest.columns),
            build_column_table(manifest.summary, manifest.columns),
        ],
        notes=[format_row_counts(manifest.summary), *format_dataset_notes(manifest.summary)],
    )


def build_manifest_table(run: Run) -> ReportTable:
    """Return the inputs, hashes, seeds and versions that reproduce `run`."""
    manifest = run.manifest
    entries = [
        ("Run", run.id),
        ("Portfolio", manifest.portfolio_name),
        *(
            (
                f"{'Input' if file.kind == 'loans' else 'Performance input'}: {file.name}",
                f"SHA-256 {file.sha256}",
            )
            for file in manifest.inputs
        ),
        ("Rows", format_row_counts(manifest.summary)),
        ("Protocol hash", manifest.protocol_hash),
        (
            "Locked",
            f"{manifest.locked_at:%Y-%m-%d %H:%M:%S} UTC" + (", post-hoc" if manifest.post_hoc else ""),
        ),
        (
            "Finished",
            f"{run.finished_at:%Y-%m-%d %H:%M:%S} UTC" if run.finished_at else MISSING_TEXT,
        ),
        (
            "Seeds",
            "; ".join(
                f"{purpose}: {', '.join(map(str, seeds))}" for purpose, seeds in manifest.seeds.items()
            ),
        ),
        ("Command", manifest.command),
        ("Versions", ", ".join(f"{name} {version}" for name, version in manifest.versions.items())),
    ]
    return ReportTable(
        "Manifest" if manifest.kind == "audit" else "Manifest of the feature analysis",
        [{"Item": item, "Value": value} for item, value in entries],
    )


def _build_summary_cells(audit_run: AuditRun) -> Row:
    view = AuditViewModel(audit_run.review, audit_run.protocol)
    lead, population = view.review.lead, view.review.population
    return {
        "Portfolio": audit_run.run.manifest.portfolio_name,
        "Comparison": view.comparison_label if view.context else MISSING_TEXT,
        "Status": build_status_badge(view.review.status),
        "Diagnosis": build_badge_cell(*format_diagnosis_title(view)),
        "Guidance": labels.ACTIONS[view.verdict.action],
        "Rules fired": ", ".join(
            view.rule_evaluation.list_fired_rules(view.context)
            + view.rule_evaluation.list_fired_rules(ContextName.OVERALL)
        )
        or "None",
        "Monitored model": labels.MODELS[lead] + view.rescaled_suffix,
        "Gini": build_number_cell(convert_to_gini(view.get_estimate(lead, MetricName.AUROC).value)),
        "Actual ÷ expected": build_number_cell(view.get_estimate(lead, LEVEL).value, format_two_decimals)
        if not view.explain_not_assessable(Layer.CALIBRATION)
        else MISSING_TEXT,
        "Calibration slope": build_number_cell(
            view.get_estimate(lead, MetricName.SLOPE).value, format_two_decimals
        ),
        "Oracle gap (Gini)": build_number_cell(
            GINI_PER_AUROC * view.get_estimate(lead, MetricName.ORACLE_GAP).value, format_signed
        ),
        "PSI of the score": build_number_cell(population.score.index) if population else MISSING_TEXT,
    }


def _flatten_settings(run: Run) -> dict[str, str]:
    settings: dict[str, object] = {}
    for name, value in run.manifest.protocol.model_dump(mode="json").items():
        settings |= (
            {f"{name}.{key}": nested_value for key, nested_value in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    models = run.manifest.protocol.models
    settings["models"] = [model.name for model in models] or None
    for model in models:
        definition = model.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
        settings |= {f"{key} of '{model.name}'": value for key, value in definition.items()}
    settings["files"] = [f"{file.name} ({file.sha256[:8]})" for file in run.manifest.inputs]
    schema = run.manifest.columns
    settings |= {f"{role} column": getattr(schema, role) for role in (*SPECIAL_ROLES, "grade")}
    settings["challenger columns"] = [model.score for model in schema.challengers] or None
    settings |= {f"Role of '{name}'": labels.ROLES[column.role] for name, column in schema.columns.items()}
    settings |= {
        f"Meaning of '{value}'": labels.OUTCOMES[outcome] for value, outcome in schema.outcomes.items()
    }
    return {
        name: ", ".join(map(str, value))
        if isinstance(value, list)
        else MISSING_TEXT
        if value is None
        else str(value)
        for name, value in settings.items()
    }


def build_comparison_section(
    first_run: AuditRun,
    second_run: AuditRun,
    *,
    title: str = "Two runs compared",
    names: tuple[str, str] = ("First run", "Second run"),
) -> Section:
    """Return a section that compares the diagnoses, metrics and settings of two runs.

    Parameters
    ----------
    first_run, second_run : AuditRun
        The runs, in display order.
    title : str
        The section title.
    names : tuple of str
        The column heading of each run.
    """
    cells = _build_summary_cells(first_run), _build_summary_cells(second_run)
    views = [AuditViewModel(audit_run.review, audit_run.protocol) for audit_run in (first_run, second_run)]
    descriptions = [
        f"'{format_diagnosis_title(view)[0].lower()}'" + (f" on {view.target}" if view.context else "")
        for view in views
    ]
    is_unchanged = format_diagnosis_title(views[0]) == format_diagnosis_title(views[1])
    finding = (
        f"The diagnosis {'has stayed the same' if is_unchanged else 'has changed'}: "
        f"it was {descriptions[0]}, and is {descriptions[1]}."
    )
    manifests = first_run.run.manifest, second_run.run.manifest
    is_same_portfolio = manifests[0].portfolio == manifests[1].portfolio
    if not is_same_portfolio:
        finding = (
            f"These runs are of different portfolios: {manifests[0].portfolio_name} has {descriptions[0]}, "
            f"and {manifests[1].portfolio_name} has {descriptions[1]}."
        )
    has_changed = is_same_portfolio and not is_unchanged
    metric_rows = [{"Figure": name, names[0]: cells[0][name], names[1]: cells[1][name]} for name in cells[0]]
    settings = _flatten_settings(first_run.run), _flatten_settings(second_run.run)
    setting_rows = [
        {"Setting": name, **dict(zip(names, values, strict=True))}
        for name in settings[0] | settings[1]
        if len(set(values := [run_settings.get(name, MISSING_TEXT) for run_settings in settings])) > 1
    ]
    return Section(
        title,
        finding,
        band=Band.MIDDLE if has_changed else None,
        status="Changed" if has_changed else "",
        tables=[ReportTable("Figures", metric_rows), ReportTable("Settings that differ", setting_rows)],
    )
