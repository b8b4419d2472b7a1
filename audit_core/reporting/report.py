"""Builds the `Report` document of a run. The modules in `renderers` turn it into files."""

from collections.abc import Sequence
from dataclasses import replace

from audit_core.audit.names import Layer
from audit_core.audit.result import Band
from audit_core.errors import ErrorCode, InputError
from audit_core.reporting.document import Report, ReportTable, Row, Section, build_number_cell
from audit_core.reporting.formatting import format_date
from audit_core.reporting.labels import format_feature
from audit_core.reporting.recalibration_export import list_export_tables
from audit_core.reporting.sections.backtests import build_backtest_section
from audit_core.reporting.sections.comparison import build_models_section
from audit_core.reporting.sections.data_quality import build_run_quality_section
from audit_core.reporting.sections.decisions import (
    build_decision_section,
    build_decision_summary,
    build_previous_review_section,
    list_cost_tables,
)
from audit_core.reporting.sections.default_basis import format_default_window
from audit_core.reporting.sections.early_warning import build_early_warning_section
from audit_core.reporting.sections.features.out_of_time import build_out_of_time_section
from audit_core.reporting.sections.features.quadrants import build_quadrant_section
from audit_core.reporting.sections.features.scatter import Canvas
from audit_core.reporting.sections.features.selection import build_selection_section
from audit_core.reporting.sections.layers import build_layer_section, build_layer_tiles
from audit_core.reporting.sections.maturity import build_cause_section, build_maturity_section
from audit_core.reporting.sections.model_files import build_model_file_sections
from audit_core.reporting.sections.population import build_bin_table, build_population_section
from audit_core.reporting.sections.recalibration import (
    build_recalibration_section,
    format_cost_notes,
)
from audit_core.reporting.sections.run_metadata import (
    build_manifest_table,
    build_scope_section,
    format_run_title,
    list_run_tags,
)
from audit_core.reporting.sections.segments import build_segment_section, build_segment_table
from audit_core.reporting.sections.severity import build_layer_table, build_severity_table
from audit_core.reporting.sections.status import build_status_section
from audit_core.reporting.sections.timeline import build_timeline_section
from audit_core.reporting.sections.verdict import build_verdict_section
from audit_core.reporting.sections.vintage_curves import build_all_curves_table, build_performance_sections
from audit_core.reporting.sections.walkthrough import build_slides
from audit_core.reporting.summary import build_summary, list_limitations
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.run_details import RunDetails, StabilityRun

PRINT_CANVAS = Canvas(width=620, height=520, font_size=10)
SOUNDNESS, MONITORING, OUTCOMES = "Conceptual soundness", "Ongoing monitoring", "Outcomes analysis"


def build_report(run_details: RunDetails) -> Report:
    """Return the report of the audit run and the stability run in `run_details`; either may be absent.

    Raises `InputError` if `run_details.run` has not finished.
    """
    if run_details.run.status != "finished":
        raise InputError(
            f"Run {run_details.run.id} has not finished, so it has no report yet.",
            code=ErrorCode.RUN_NOT_FINISHED,
            run_id=run_details.run.id,
        )
    audit_run, stability_run = run_details.audit_run, run_details.stability_run
    runs = [analysis.run for analysis in (audit_run, stability_run) if analysis]
    main_run = audit_run.run if audit_run else run_details.run
    view = AuditViewModel(audit_run.review, audit_run.protocol) if audit_run else None
    if view and (plan := run_details.recalibration_plan) and plan.lgd:
        view = replace(view, protocol=view.protocol.copy_with(lgd=plan.lgd))
    chapters: dict[str, list[Section | None]] = {SOUNDNESS: [], MONITORING: [], OUTCOMES: []}
    models_section = None
    if audit_run and view:
        chapters[SOUNDNESS] += [build_scope_section(audit_run), build_layer_section(view, Layer.CONTROL)]
        chapters[MONITORING] += _build_monitoring_sections(run_details, view)
        for model_review in view.review.list_models().values():
            chapters[MONITORING] += build_model_file_sections(AuditViewModel(model_review, view.protocol))
        models_section = build_models_section(audit_run.review, audit_run.protocol)
        chapters[OUTCOMES] += [
            models_section,
            *_build_challenger_sections(view),
            *_build_outcome_sections(view),
        ]
    chapters[SOUNDNESS] += _build_stability_sections(stability_run, view)
    sections = [section for chapter in chapters.values() for section in chapter if section]
    quality_section, decision = build_run_quality_section(run_details), run_details.find_effective_decision()
    slides = build_slides(run_details) if view else [*sections, quality_section]
    return Report(
        title=format_run_title(main_run),
        tags=list_run_tags(main_run),
        status_section=_build_champion_section(view) if view else None,
        summary=build_summary(view) if view else None,
        opening_sections=[build_decision_section(run_details), quality_section],
        limitations=list_limitations(view, main_run.manifest.columns) if view else [],
        chapters={title: list(filter(None, sections)) for title, sections in chapters.items()},
        detail_tables=[
            *list_cost_tables(run_details),
            *list_export_tables(run_details),
            *_build_detail_tables(view),
        ]
        if view
        else [],
        manifest_tables=[build_manifest_table(run) for run in runs],
        protocol_text=main_run.manifest.protocol.to_toml(),
        references=[f"Run {main_run.id}", f"Protocol locked on {format_date(main_run.manifest.locked_at)}"],
        model_table=models_section.main_table if models_section else None,
        severity_table=build_severity_table(audit_run, decision) if audit_run else None,
        layer_table=build_layer_table(list(build_layer_tiles(view).values())) if view else None,
        decision_summary=build_decision_summary(run_details),
        commentary=decision.commentary if decision else "",
        key_sections=_select_key_sections([*sections, quality_section], slides) if view else slides,
        slides=slides,
    )


def _select_key_sections(sections: Sequence[Section], slides: Sequence[Section]) -> list[Section]:
    """Return the `sections` that have evidence and a slide, in slide order, but red and amber ones first."""
    # A slide may retitle its section, but keeps the finding.
    sections_by_finding = {
        section.finding: section for section in sections if section.chart or section.tables
    }
    findings = dict.fromkeys(slide.finding for slide in slides if slide.finding in sections_by_finding)
    return sorted(
        map(sections_by_finding.__getitem__, findings),
        key=lambda section: (section.band != Band.ADVERSE, section.band != Band.MIDDLE),
    )


def _build_champion_section(view: AuditViewModel) -> Section:
    """Return the status section, which names the champion if there are challengers."""
    section, subject = build_status_section(view), f"the champion '{view.review.model_name}'"
    if not view.review.challengers:
        return section
    tables = [replace(table, title=f"{table.title} of {subject}") for table in section.tables]
    return replace(section, finding=f"{section.finding} This is the status of {subject}.", tables=tables)


def _build_challenger_sections(view: AuditViewModel) -> list[Section]:
    return [
        replace(build_status_section(AuditViewModel(review, view.protocol)), title=f"Status of '{name}'")
        for name, review in view.review.challengers.items()
    ]


def _build_monitoring_sections(run_details: RunDetails, view: AuditViewModel) -> list[Section | None]:
    return [
        build_previous_review_section(run_details),
        build_early_warning_section(view.review),
        *build_performance_sections(view.review.performance),
        build_population_section(view),
        build_timeline_section(view),
        build_layer_section(view, Layer.ASSOCIATION),
        build_maturity_section(view),
    ]


def _build_outcome_sections(view: AuditViewModel) -> list[Section | None]:
    recalibration_section = build_recalibration_section(view)
    return [
        build_verdict_section(view),
        *(build_layer_section(view, layer) for layer in (Layer.TRANSFER, Layer.ORACLE, Layer.CALIBRATION)),
        build_backtest_section(view),
        build_cause_section(view),
        build_segment_section(view),
        replace(recalibration_section, notes=[*format_cost_notes(view), *recalibration_section.notes]),
    ]


def _build_stability_sections(
    stability_run: StabilityRun | None, view: AuditViewModel | None
) -> list[Section | None]:
    if stability_run is None:
        return [Section("Feature stability", "No feature-stability analysis has been run on these files.")]
    return [
        build_quadrant_section(
            stability_run.stability, canvas=PRINT_CANVAS, review=view.review if view else None
        ),
        build_selection_section(stability_run.stability),
        build_out_of_time_section(stability_run.stability, stability_run.protocol.target),
    ]


def _build_detail_tables(view: AuditViewModel) -> list[ReportTable]:
    review, population = view.review, view.review.population
    shifts = [population.score, *population.features] if population else []
    group_rows = [
        {"Column": format_feature(column), **row}
        for column, groups in review.segments.items()
        for row in build_segment_table(
            column, groups, suffix=view.rescaled_suffix, default_window=format_default_window(view)
        ).rows
    ]
    bin_rows = [
        {"Feature": format_feature(shift.name), **row}
        for shift in shifts
        for row in build_bin_table(shift).rows
    ]
    measure_rows: list[Row] = [
        {
            "context": measure.context,
            "model": measure.model or "",
            "seed": "" if measure.seed is None else str(measure.seed),
            "metric": measure.metric,
            "value": build_number_cell(measure.value),
            "low": build_number_cell(measure.low),
            "high": build_number_cell(measure.high),
        }
        for measure in review.audit.measures
    ]
    tables = [ReportTable("All groups", group_rows), ReportTable("All bins", bin_rows)]
    if review.performance:
        tables.append(build_all_curves_table(review.performance))
    return [*tables, ReportTable("All measures", measure_rows)]
