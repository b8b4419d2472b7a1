"""The tested recalibration methods, and the monetary effect of the miscalibration."""

import math

from audit_core.audit.names import ContextName, Layer, MetricName
from audit_core.audit.rating import ECE, LEVEL, SLOPE, ThresholdEvaluator
from audit_core.audit.result import Band
from audit_core.base import Estimate
from audit_core.monitoring.result import Deployment, Recalibration, RecalibrationMethod
from audit_core.monitoring.validation.statistics import estimate_gini
from audit_core.reporting import charts, labels
from audit_core.reporting.charts import Line, Style
from audit_core.reporting.document import (
    ChartSpec,
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    build_estimate_cell,
    build_rated_cell,
)
from audit_core.reporting.formatting import (
    capitalize_first,
    format_exact_percent,
    format_list,
    format_money,
    format_signed,
    format_signed_two_decimals,
    format_three_decimals,
    format_two_decimals,
)
from audit_core.reporting.gini import GINI_PER_AUROC, build_gini_cell, convert_to_gini
from audit_core.reporting.labels import format_band, format_level, format_limitation
from audit_core.reporting.sections.default_basis import format_default_basis
from audit_core.reporting.sections.findings import format_check_value
from audit_core.reporting.view_model import AuditViewModel

METHOD_LABELS: dict[RecalibrationMethod, str] = {
    "none": "No change",
    "intercept": "Intercept recalibration",
    "slope": "Intercept and slope recalibration",
    "isotonic": "Isotonic regression",
    "retrain": "Retrain",
    "diagnostic": "In-sample fit (not deployable)",
}
UNREPORTED_DEFAULTS_WARNING = (
    "Before lowering any PD, check that the newer loans' defaults have all been recorded."
)
STOPGAP_WARNING = "No recalibration restores discriminatory power, so this one is an interim measure."


def _needs_no_recalibration(view: AuditViewModel) -> bool:
    """Require the overall diagnosis too: a pass on the test half alone does not show stability."""
    recalibration = view.review.recalibration
    passes = recalibration is not None and recalibration.get_candidate("none").calibration == Band.BENIGN
    return passes and view.review.verdict.status == Band.BENIGN


def format_retraining_notes(view: AuditViewModel) -> list[str]:
    """Return a note if retraining significantly improves Gini in `view` but is not recommended."""
    recalibration = view.review.recalibration
    if (
        recalibration is None
        or recalibration.recommended == "retrain"
        or not recalibration.retraining_gain.low > 0
    ):
        return []
    challenger_lead = view.metrics.get_estimate(
        ContextName.IN_DOMAIN, view.review.lead, MetricName.CHALLENGER_LEAD
    )
    source_clause = (
        f"; the benchmark models led by {format_three_decimals(GINI_PER_AUROC * challenger_lead.value)} on "
        "the reference too"
        if challenger_lead.low > 0
        else ""
    )
    return [
        (
            "A retrained model ranks the later loans better, by "
            f"{format_three_decimals(GINI_PER_AUROC * recalibration.retraining_gain.value)} of "
            f"Gini{source_clause}."
        )
    ]


def format_recalibration_warning(view: AuditViewModel, method: RecalibrationMethod | None = None) -> str:
    """Return the warning that must precede `method` (default: the recommended one) of `view`, or ""."""
    review, verdict = view.review, view.review.verdict
    recalibration = review.recalibration
    if recalibration is None or (method := method or recalibration.recommended) in (None, "none"):
        return ""
    is_mapping = method != "retrain"
    lowers_pds = is_mapping and recalibration.get_candidate("none").checks[LEVEL].estimate.value < 1
    is_maturity_unknown = review.maturity is not None and review.maturity.state == "unknown"
    warnings = []
    if verdict.may_have_unreported_defaults or (lowers_pds and is_maturity_unknown):
        warnings.append(UNREPORTED_DEFAULTS_WARNING)
    if is_mapping and verdict.action == "retrain":
        warnings.append(STOPGAP_WARNING)
    elif verdict.action != ("recalibrate" if is_mapping else "retrain"):
        warnings.append(
            f"The guidance is to {labels.format_action(verdict.action)}, so do not deploy this method yet."
        )
    if is_mapping and not recalibration.get_candidate(method).passes:
        warnings.append("This method's calibration is rated poor on the later loans.")
    return " ".join(warnings)


def _explain_rejected_mappings(view: AuditViewModel, recalibration: Recalibration) -> str:
    """State why no mapping is recommended, in agreement with the bands in the table of methods."""
    passing_labels = [
        f"'{METHOD_LABELS[candidate.remedy]}'"
        for candidate in recalibration.candidates
        if candidate.passes and candidate.remedy not in ("retrain", "diagnostic")
    ]
    if not passing_labels:
        return "No recalibration method was sufficient."
    if view.review.has_ranking_fault:
        return "The PDs can be kept calibrated, but no recalibration restores discriminatory power."
    return (
        f"Calibration is not rated poor under {format_list(passing_labels, last='or')}, but that does not "
        "correct the fault found in the whole vintage."
    )


def format_recalibration_finding(view: AuditViewModel) -> str:
    """Return the recommended method of `view` and its effect, or why none was tested."""
    recalibration = view.review.recalibration
    if recalibration is None:
        limitation = view.review.no_recalibration
        reason = format_limitation(limitation) if limitation else "That takes a later vintage with outcomes."
        return f"No recalibration could be tested. {reason}"
    test_sample_text = f"on later loans ({format_level(recalibration.tested_on or 'the second half')})"
    model_suffix = view.format_model_suffix(view.review.lead)
    if recalibration.recommended is None:
        return (
            f"{_explain_rejected_mappings(view, recalibration)} Retraining fails {test_sample_text}"
            f"{model_suffix}, so the drift may be continuing."
        )
    if recalibration.recommended == "none":
        return (
            f"No recalibration is {'needed' if _needs_no_recalibration(view) else 'clearly needed'} "
            f"{test_sample_text}{model_suffix}."
        )
    baseline, recommended = (
        recalibration.get_candidate("none"),
        recalibration.get_candidate(recalibration.recommended),
    )
    check = {"intercept": LEVEL, "slope": SLOPE}.get(recalibration.recommended, ECE)
    name = {LEVEL: "actual ÷ expected defaults", SLOPE: "the calibration slope", ECE: "calibration error"}[
        check
    ]
    baseline_text = format_check_value(check, baseline.checks[check].estimate.value)
    recommended_text = format_check_value(check, recommended.checks[check].estimate.value)
    change_text = f"{name} goes from {baseline_text} to {recommended_text}{model_suffix}"
    if recalibration.recommended == "retrain":
        caveat = (
            ""
            if recalibration.retraining_gain.low > 0
            else " On those loans alone, the gain in Gini is not significant."
        )
        return (
            f"{_explain_rejected_mappings(view, recalibration)} With a retrained model, Gini "
            f"{test_sample_text} goes from {format_three_decimals(convert_to_gini(baseline.auroc.value))} "
            f"to {format_three_decimals(convert_to_gini(recommended.auroc.value))}. "
            f"{capitalize_first(change_text)}.{caveat}"
        )
    parameters = {
        name: format_signed_two_decimals(estimate.value) for name, estimate in recommended.parameters.items()
    }
    shift = recommended.parameters.get("shift", Estimate()).value
    instruction = {
        "intercept": f"Multiply every loan's odds of default by {format_two_decimals(math.exp(shift))} "
        f"(a log-odds shift of {format_signed_two_decimals(shift)})",
        "slope": (
            f"Multiply every PD's log-odds by {parameters.get('slope', '').lstrip('+')} and add "
            f"{parameters.get('intercept')}"
        ),
        "isotonic": "Map the PDs through the tested isotonic curve",
    }[recalibration.recommended]
    return f"{instruction}. Tested {test_sample_text}, {change_text}."


def recommends_pd_mapping(recalibration: Recalibration) -> bool:
    """Return whether `recalibration` recommends a mapping of the existing PDs."""
    return recalibration.recommended in ("intercept", "slope", "isotonic")


def format_expected_loss(deployment: Deployment, lgd: float | None) -> str:
    """Return the current expected loss and its change under `deployment`; the exposure if `lgd` is None."""
    if deployment.exposure_at_risk is None:
        return "Name an exposure column to see the effect on expected loss."
    current_loss, recalibrated_loss = (exposure * (lgd or 1.0) for exposure in deployment.exposure_at_risk)
    subject = (
        f"At a loss given default of {format_exact_percent(lgd)}, expected loss"
        if lgd
        else "No loss given default is stated. The exposure expected to default"
    )
    direction = "understated" if recalibrated_loss > current_loss else "overstated"
    return (
        f"{subject} is {direction} by about {format_money(abs(recalibrated_loss - current_loss))}: "
        f"the current PDs give {format_money(current_loss)}."
    )


def format_approval_changes(deployment: Deployment, cutoff: float | None) -> str:
    """Return how many approvals `deployment` changes at `cutoff`; if None, at the most affected cut-off."""
    stored_cutoff, current_count, recalibrated_count, changed_count = deployment.get_approvals(cutoff)
    prefix = "At a" if cutoff else "No cut-off is stated. At the most affected"
    return (
        f"{prefix} PD cut-off of {format_exact_percent(stored_cutoff)}, "
        f"{changed_count:,} decisions would change. "
        f"{current_count:,} loans are approved now and {recalibrated_count:,} after recalibration."
    )


def _add_warning(rows: list[Row], warning: str) -> list[Row]:
    """Repeat `warning` on every row, so that any extract of a download retains it."""
    return [{**row, "Warning": warning} for row in rows] if warning else rows


def build_parameter_table(recalibration: Recalibration, warning: str = "") -> ReportTable:
    """Return the fitted parameters in `recalibration`, with a column for `warning` if it is set."""
    rows: list[Row] = [
        {
            "Method": METHOD_LABELS[candidate.remedy],
            "Recommended": "yes" if candidate.remedy == recalibration.recommended else "no",
            "Parameter": capitalize_first(name),
            "Value": build_estimate_cell(value, format_signed),
        }
        for candidate in recalibration.candidates
        for name, value in candidate.parameters.items()
    ]
    return ReportTable(
        "Parameters",
        _add_warning(rows, warning),
        "New log-odds = log-odds + shift, or intercept + slope × log-odds.",
    )


def _build_method_chart(view: AuditViewModel, recalibration: Recalibration, names: list[str]) -> ChartSpec:
    """Plot each method's slope if the uncorrected slope is adverse, otherwise its level."""
    check = SLOPE if recalibration.get_candidate("none").checks[SLOPE].band == Band.ADVERSE else LEVEL
    low, high = ThresholdEvaluator(view.protocol).get_limits(check)
    estimates_by_style = {
        charts.get_band_style(band, format_band(Layer.CALIBRATION, band)): [
            candidate.checks[check].estimate if candidate.calibration == band else Estimate()
            for candidate in recalibration.candidates
        ]
        for band in dict.fromkeys(candidate.calibration for candidate in recalibration.candidates)
    }
    title = "Calibration slope" if check == SLOPE else f"Actual ÷ expected defaults{view.rescaled_suffix}"
    lines = [Line(low, "Poor", Band.ADVERSE, is_label_before=True), Line(1), Line(high, "Poor", Band.ADVERSE)]
    return charts.build_dot_plot(
        names, estimates_by_style, f"{title} on the later loans (★ recommended)", lines, dodge=False
    )


def build_recalibration_section(view: AuditViewModel) -> Section:
    """Return the section that compares the recalibration methods of `view`."""
    meaning = (
        "Each method was fitted on the earlier part of the review vintage and tested out of time on the "
        "later part. The simplest that passes and corrects the vintage's fault is recommended, unless only "
        "retraining restores discriminatory power."
    )
    recalibration = view.review.recalibration
    if recalibration is None:
        return Section(
            "Recalibration", format_recalibration_finding(view), meaning, Band.NOT_ASSESSABLE, "Not tested"
        )
    names = [
        METHOD_LABELS[candidate.remedy] + (" ★" if candidate.remedy == recalibration.recommended else "")
        for candidate in recalibration.candidates
    ]
    chart = _build_method_chart(view, recalibration, names)
    if recalibration.recommended == "retrain":
        ginis = [estimate_gini(recalibration.get_candidate(method).auroc) for method in ("none", "retrain")]
        chart = charts.build_dot_plot(
            ["Any recalibration", "Retrain ★"],
            {Style("", charts.BLUE): ginis},
            "Gini on the later loans, with 95% interval",
            [],
        )
    rows: list[Row] = [
        {
            "Method": name,
            "Calibration": build_badge_cell(
                format_band(Layer.CALIBRATION, candidate.calibration), candidate.calibration
            ),
            "ECE": build_estimate_cell(candidate.checks[ECE].estimate),
            f"Actual ÷ expected{view.rescaled_suffix}": build_rated_cell(
                candidate.checks[LEVEL], Layer.CALIBRATION, format_two_decimals
            ),
            "Slope": build_rated_cell(candidate.checks[SLOPE], Layer.CALIBRATION, format_two_decimals),
            "Gini": build_gini_cell(candidate.auroc),
        }
        for name, candidate in zip(names, recalibration.candidates, strict=True)
    ]
    fit_counts, test_counts = recalibration.sizes
    notes = [
        (
            f"Fitted on {format_level(recalibration.fitted_on or 'the first half of its rows')} "
            f"({fit_counts.labelled:,} outcomes) and tested on "
            f"{format_level(recalibration.tested_on or 'the second half')} ({test_counts.labelled:,}). "
            f"{format_default_basis(view)}"
        )
    ]
    notes += format_retraining_notes(view)
    if recalibration.outcomes_needed:
        notes.append(
            f"It takes about {round(recalibration.outcomes_needed, -2):,} outcomes to know the recommended "
            "parameter to within ±0.1."
        )
    if not view.review.score:
        notes.append(
            f"These are the PDs of the {labels.MODELS[view.review.lead].lower()} benchmark model. "
            "Name your score column to recalibrate your own model."
        )
    if (deciding := view.deciding_metric) and deciding.model not in (None, view.review.lead):
        notes.append(
            f"The alarm comes from {labels.MODELS[str(deciding.model)].lower()}, whose PDs are not "
            "recalibrated here."
        )
    warning = format_recalibration_warning(view)
    tables = [ReportTable("Recalibration methods", rows), build_parameter_table(recalibration, warning)]
    band = (
        Band.ADVERSE
        if recalibration.recommended in (None, "retrain")
        else Band.MIDDLE
        if recommends_pd_mapping(recalibration)
        else Band.BENIGN
        if _needs_no_recalibration(view)
        else Band.INCONCLUSIVE
    )
    return Section(
        "Recalibration",
        f"{warning} {format_recalibration_finding(view)}".lstrip(),
        meaning,
        band,
        METHOD_LABELS[recalibration.recommended] if recalibration.recommended else "None recommended",
        chart,
        tables=tables,
        notes=notes,
    )


def format_cost_notes(view: AuditViewModel) -> list[str]:
    """Return the effects on expected loss and approvals in `view`; empty unless PDs change."""
    recalibration, protocol = view.review.recalibration, view.protocol
    if recalibration is None or (deployment := recalibration.recommended_deployment) is None:
        return []
    return [
        format_expected_loss(deployment, protocol.lgd),
        *([format_approval_changes(deployment, protocol.pd_cutoff)] if protocol.pd_cutoff else []),
    ]
