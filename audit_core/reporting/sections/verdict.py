"""The rules panel and the threshold sensitivity."""

from collections.abc import Sequence
from dataclasses import dataclass

from audit_core.audit.names import ContextName, Layer
from audit_core.audit.result import Band, RuleResult
from audit_core.monitoring.verdict import Action
from audit_core.reporting import labels
from audit_core.reporting.document import Cell, ReportTable, Row, Section, build_badge_cell
from audit_core.reporting.formatting import (
    capitalize_first,
    format_list,
)
from audit_core.reporting.gini import GINI_PER_AUROC
from audit_core.reporting.sections.findings import format_level_clause, select_level_model
from audit_core.reporting.sections.rule_conditions import build_clause_row, format_deciding_metric
from audit_core.reporting.view_model import AuditViewModel


@dataclass(frozen=True)
class RuleText:
    """A rule's `meaning` and `band` when it fires, and the `guidance` that suits the verdict's `actions`."""

    meaning: str
    band: Band
    guidance: str
    actions: tuple[Action, ...] = ()


RULES = {
    "A": RuleText(
        "Nothing points to strong relationship drift", Band.BENIGN, "Keep monitoring.", ("monitor",)
    ),
    "B": RuleText(
        "The PDs miss the level of risk, and intercept recalibration removes most of their error",
        Band.ADVERSE,
        "Test a deployable recalibration before retraining.",
        ("recalibrate",),
    ),
    "C": RuleText(
        "Some relationships may have changed while others sustain discriminatory power",
        Band.ADVERSE,
        "Identify what changed before changing the model.",
        ("investigate",),
    ),
    "D": RuleText(
        "Both the level and the relationships may have changed",
        Band.ADVERSE,
        "Retrain or escalate.",
        ("retrain", "escalate"),
    ),
    "E": RuleText(
        "The audit has too little power to detect relationship drift on these loans",
        Band.MIDDLE,
        "Make no strong claim either way.",
    ),
    "F": RuleText(
        "Only large drift would be detected", Band.MIDDLE, "Treat the absence of an alarm with caution."
    ),
    "G": RuleText(
        "Little sign of harmful drift within these tests",
        Band.BENIGN,
        "Record the result with its limitations.",
        ("monitor",),
    ),
}


@dataclass(frozen=True)
class RulePanel:
    """The display data of one rule in one context, and the `layers` that hold its evidence."""

    rule: str
    context: str
    context_label: str
    meaning: str
    guidance: str
    status: Cell
    fired: bool
    clauses: ReportTable
    layers: list[Layer]


def build_rule_badge(result: RuleResult) -> Cell:
    """Return the badge that states whether the rule of `result` fired."""
    if result.fired is None:
        return build_badge_cell("Not assessable", Band.INCONCLUSIVE)
    return (
        build_badge_cell("Fired", RULES[result.rule].band)
        if result.fired
        else build_badge_cell("Not fired", Band.NOT_ASSESSABLE)
    )


def build_rule_panels(view: AuditViewModel) -> list[RulePanel]:
    """Return one panel for each rule result in `view`."""
    panels = []
    for result in view.rule_evaluation.rules:
        context_view = view if result.context == ContextName.OVERALL else view.select_context(result.context)
        clause_rows = [build_clause_row(context_view, clause) for clause in result.clauses]
        panels.append(
            RulePanel(
                rule=result.rule,
                context=result.context,
                context_label=labels.CONTEXTS[ContextName.OVERALL]
                if result.context == ContextName.OVERALL
                else f"{labels.CONTEXTS[result.context]}: {context_view.comparison_label}",
                meaning=RULES[result.rule].meaning,
                guidance=_format_guidance(context_view, result),
                status=build_rule_badge(result),
                fired=bool(result.fired),
                clauses=ReportTable(f"Rule {result.rule}", [row for row, _ in clause_rows]),
                layers=list(dict.fromkeys(layer for _, layers in clause_rows for layer in layers)),
            )
        )
    return panels


def _format_guidance(view: AuditViewModel, result: RuleResult) -> str:
    """Return the rule's own guidance only where the verdict agrees with it."""
    rule, verdict = RULES[result.rule], view.verdict
    if rule.band == Band.MIDDLE:
        is_alarm = verdict.status == Band.ADVERSE
        return (
            "The alarm stands: this limits only what a layer without an alarm shows."
            if is_alarm
            else rule.guidance
        )
    guidance = rule.guidance
    if verdict.action not in rule.actions:
        guidance = f"With all the evidence, the guidance is to {labels.format_action(verdict.action)}."
    if rule.band == Band.BENIGN and verdict.status != Band.BENIGN:
        title = labels.format_conclusion(verdict.conclusion).lower()
        return f"This rule alone is no all-clear: the verdict is '{title}'. {guidance}"
    if result.rule == "B" and result.fired and select_level_model(view) in result.models:
        model = capitalize_first(view.describe_model(select_level_model(view)))
        return f"{model} {format_level_clause(view)}. {guidance}"
    return guidance


def _explain_alarm_without_rule(view: AuditViewModel) -> str:
    """Return why an adverse verdict stands although none of rules B to D fired; otherwise ""."""
    verdict, fired_rules = view.verdict, view.rule_evaluation.list_fired_rules(view.context)
    if verdict.status != Band.ADVERSE or any(RULES[rule].band == Band.ADVERSE for rule in fired_rules):
        return ""
    evidence = f" It rests on {format_deciding_metric(view.deciding_metric)}." if view.deciding_metric else ""
    return (
        f" The verdict, '{labels.format_conclusion(verdict.conclusion).lower()}', needs no rule: rules "
        f"B to D cover only some combinations of faults, and the verdict covers them all.{evidence}"
    )


def format_fired_rules(view: AuditViewModel) -> str:
    """Return the fired rules of `view`, the count of unassessed ones, and any alarm without a rule."""
    fired = [
        f"{format_list(view.rule_evaluation.list_fired_rules(context))} {context_label}"
        for context, context_label in (
            *((name, labels.CONTEXTS[name].lower()) for name in view.rule_evaluation.contexts),
            (ContextName.OVERALL, "for the whole run"),
        )
        if view.rule_evaluation.list_fired_rules(context)
    ]
    unassessed_count = sum(result.fired is None for result in view.rule_evaluation.rules)
    unassessed_text = (
        f" {unassessed_count} of {len(view.rule_evaluation.rules)} rule checks could not be assessed."
        if unassessed_count
        else ""
    )
    return (
        (f"Rules fired: {'; '.join(fired)}." if fired else "No rule fired.")
        + unassessed_text
        + _explain_alarm_without_rule(view)
    )


def build_verdict_section(view: AuditViewModel) -> Section:
    """Return the rules, their conditions and the threshold sensitivity of `view`."""
    deciding_models_text = (
        "They are evaluated on your score alone; the benchmark models are supporting evidence."
    )
    if view.rule_evaluation.optimism:
        deciding_models_text = (
            "Your score's reference figures may carry in-sample optimism, so the benchmark models decide "
            "whether anything drifted."
        )
    elif not view.review.score:
        deciding_models_text = (
            "An alarm needs one model family to meet its whole condition; an all-clear needs every family."
        )
    return Section(
        "Verdict",
        format_fired_rules(view),
        f"Seven rules, fixed before any result was computed, name patterns in the five layers. "
        f"{deciding_models_text}",
        tables=[*build_rule_tables(build_rule_panels(view)), build_sensitivity_table(view)],
    )


def build_rule_tables(panels: Sequence[RulePanel]) -> list[ReportTable]:
    """Return the table of the rules in `panels` and the table of their conditions."""
    rules: list[Row] = [
        {
            "Rule": panel.rule,
            "Scope": panel.context_label,
            "Status": panel.status,
            "Meaning": panel.meaning,
            "Guidance": panel.guidance if panel.fired else "",
        }
        for panel in panels
    ]
    clauses = [
        {"Rule": panel.rule, "Scope": panel.context_label, **row}
        for panel in panels
        for row in panel.clauses.rows
    ]
    return [ReportTable("Rules", rules), ReportTable("Rule conditions", clauses)]


def build_sensitivity_table(view: AuditViewModel) -> ReportTable:
    """Return the diagnosis and fired rules of `view` under each alternative threshold."""
    names = {
        "auroc": "Fall in Gini",
        "gap": "Oracle gap in Gini",
        "ece": "ECE limit",
        "instability": "Instability ratio",
        "slope": "Slope between",
        "level": "Actual ÷ expected between",
    }
    rows = []
    for variant in view.review.audit.sensitivity:
        scale = GINI_PER_AUROC if variant.setting in ("auroc", "gap") else 1
        row = {
            "Threshold": (
                f"{names[variant.setting]} {' and '.join(f'{scale * cut:g}' for cut in variant.cuts)}"
                f"{' (locked)' if variant.locked else ''}"
            )
        }
        for context, diagnosis in variant.diagnosis.items():
            changed_count, row_count = variant.moved_rows[context]
            rules = ", ".join(variant.fired[context]) or "no rule"
            row[labels.CONTEXTS[context]] = f"{labels.DIAGNOSES[diagnosis][0]}; {rules}" + (
                f"; {changed_count} of {row_count} rows change band" if changed_count else ""
            )
        rows.append(
            row
            | {
                labels.CONTEXTS[ContextName.OVERALL]: ", ".join(variant.fired[ContextName.OVERALL])
                or "no rule"
            }
        )
    return ReportTable(
        "Threshold sensitivity (post-hoc)",
        rows,
        "The stored figures under alternative thresholds. This never alters the verdict.",
    )
