"""The walkthrough's steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from audit_core.audit.names import Layer
from audit_core.audit.result import Band
from audit_core.reporting.document import ExecutiveSummary, Section
from audit_core.reporting.formatting import format_plural
from audit_core.reporting.labels import format_action
from audit_core.reporting.sections.comparison import build_models_section
from audit_core.reporting.sections.data_quality import build_run_quality_section
from audit_core.reporting.sections.decisions import (
    build_actions_table,
    build_decision_summary,
    build_previous_review_section,
    format_decision,
    format_excerpt,
)
from audit_core.reporting.sections.early_warning import build_early_warning_section
from audit_core.reporting.sections.features.quadrants import build_quadrant_section
from audit_core.reporting.sections.features.scatter import PROJECTOR_CANVAS
from audit_core.reporting.sections.layers import build_layer_section, build_layer_tiles
from audit_core.reporting.sections.maturity import build_cause_section
from audit_core.reporting.sections.population import build_population_section
from audit_core.reporting.sections.recalibration import (
    build_recalibration_section,
    format_cost_notes,
    format_retraining_notes,
)
from audit_core.reporting.sections.run_metadata import build_scope_section
from audit_core.reporting.sections.segments import build_segment_section, format_segment_outlier
from audit_core.reporting.sections.severity import build_layer_table
from audit_core.reporting.sections.status import build_status_section
from audit_core.reporting.summary import build_summary, list_limitations
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.run_details import RunDetails

MAX_REASON_LENGTH = 240
STEPS = {
    "status": "Status",
    "quality": "Data quality",
    "scope": "Scope",
    "since": "Last review",
    "verdict": "Verdict",
    "warning": "Early warning",
    "borrowers": "Population",
    "transfer": "Gini",
    "oracle": "Oracle",
    "calibration": "Calibration",
    "association": "Stability",
    "control": "Control",
    "cause": "Cause",
    "segments": "Segments",
    "models": "Models",
    "gains": "Gains",
    "features": "Features",
    "options": "Options",
    "limits": "Limitations",
    "decision": "Decision",
}


def build_walkthrough(run_details: RunDetails) -> dict[str, Callable[[], Section | None]]:
    """Return the section builder of each step that has content, by the step's name in the URL.

    `run_details` must have an audit run. The builders defer the work until a step is displayed.
    """
    audit_run = run_details.audit_run
    assert audit_run is not None
    view, review = AuditViewModel(audit_run.review, audit_run.protocol), audit_run.review
    summary = build_summary(view)
    steps: dict[str, tuple[object, Callable[[], Section | None]]] = {
        # The slide has no room for the note under the table.
        "status": (True, lambda: replace(build_status_section(view), meaning="")),
        "quality": (review.fault, partial(build_run_quality_section, run_details)),
        "scope": (True, partial(build_scope_section, audit_run)),
        "since": (run_details.previous_audit_run, partial(build_previous_review_section, run_details)),
        "verdict": (
            True,
            lambda: Section("The verdict", summary.headline, summary.certainty, summary.band, summary.title),
        ),
        "warning": (review.early_warning, partial(build_early_warning_section, review)),
        "borrowers": (
            review.is_population_check or review.mispriced_groups,
            partial(build_population_section, view),
        ),
        **{
            layer: (
                view.control if layer == Layer.CONTROL else not view.explain_not_assessable(layer),
                partial(build_layer_section, view, layer),
            )
            for layer in Layer
        },
        "cause": (review.waterfall, partial(build_cause_section, view)),
        "segments": (format_segment_outlier(view), partial(build_segment_section, view)),
        "models": (review.challengers, partial(_build_models_step, view)),
        "gains": (
            any(comparison.champion_gains for comparison in review.comparisons),
            partial(build_models_section, review, audit_run.protocol),
        ),
        "features": (run_details.stability_run, partial(_build_features_step, run_details)),
        "options": (review.recalibration, partial(_build_options_step, view)),
        "limits": (
            True,
            lambda: Section(
                "Limitations",
                "What this review cannot tell you.",
                notes=list_limitations(view, audit_run.run.manifest.columns),
            ),
        ),
        "decision": (True, partial(_build_decision_step, run_details, summary)),
    }
    return {name: build_step for name, (has_content, build_step) in steps.items() if has_content}


def build_slides(run_details: RunDetails) -> list[Section]:
    """Return the walkthrough's steps of `run_details` for a presentation, and any commentary."""
    assert run_details.audit_run is not None
    view = AuditViewModel(run_details.audit_run.review, run_details.audit_run.protocol)
    summary, decision = build_summary(view), run_details.find_effective_decision()
    slides = {
        name: step for name, build_step in build_walkthrough(run_details).items() if (step := build_step())
    }
    slides["verdict"] = replace(
        slides["verdict"],
        meaning=f"What to do: {summary.action_label}. {summary.advice}\nConfidence: {summary.certainty}",
        tables=[build_layer_table(list(build_layer_tiles(view).values()))],
    )
    if decision and decision.commentary:
        paragraphs = list(filter(str.strip, decision.commentary.splitlines()))
        slides["commentary"] = Section("Reviewer's commentary", format_decision(decision), notes=paragraphs)
    return list(slides.values())


def _build_models_step(view: AuditViewModel) -> Section | None:
    """Return the comparison without its chart, so that the slide displays the table of models."""
    section = build_models_section(view.review, view.protocol)
    return section and replace(section, chart=None, meaning="")


def _build_features_step(run_details: RunDetails) -> Section:
    assert run_details.stability_run is not None
    return replace(
        build_quadrant_section(run_details.stability_run.stability, canvas=PROJECTOR_CANVAS),
        title="Features at risk",
    )


def _build_decision_step(run_details: RunDetails, summary: ExecutiveSummary) -> Section:
    if (decision := run_details.find_effective_decision()) is None:
        return Section("The decision", f"The guidance is to {format_action(summary.action)}.", summary.advice)
    actions = build_actions_table(
        [action for action in run_details.open_actions if action.decision == decision]
    )
    reason = "\n".join(
        format_excerpt(note, MAX_REASON_LENGTH) for note in build_decision_summary(run_details).notes
    )
    # The table may continue beyond the slide.
    action_count = f" It has {format_plural(len(actions.rows), 'open action')}." if actions.rows else ""
    return Section(
        "The decision",
        format_decision(decision) + action_count,
        reason,
        Band.BENIGN,
        "Recorded",
        tables=[actions],
    )


def _build_options_step(view: AuditViewModel) -> Section:
    section = build_recalibration_section(view)
    return replace(
        section,
        title="The options",
        meaning=" ".join(format_cost_notes(view) or format_retraining_notes(view)) or section.meaning,
    )
