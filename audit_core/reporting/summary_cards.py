"""The overview's three cards: the cause, the action and the certainty, each in one sentence."""

import heapq
import math
import re
from dataclasses import dataclass

from audit_core.audit.names import Layer
from audit_core.audit.rating import LEVEL, SLOPE
from audit_core.audit.result import Band
from audit_core.monitoring.result import RecalibrationMethod
from audit_core.monitoring.validation.result import RAISED_STATUSES, ValidationName
from audit_core.monitoring.verdict import Cause, Conclusion
from audit_core.reporting.document import ExecutiveSummary, format_interval
from audit_core.reporting.formatting import (
    format_multiple,
    format_percent,
    format_three_decimals,
    format_two_decimals,
    format_whole_percent,
)
from audit_core.reporting.gini import convert_difference
from audit_core.reporting.key_figures import estimate_ginis
from audit_core.reporting.labels import format_feature
from audit_core.reporting.sections.default_basis import format_default_window
from audit_core.reporting.sections.early_warning import is_warning_headline
from audit_core.reporting.sections.findings import get_slope, select_level_model
from audit_core.reporting.sections.recalibration import recommends_pd_mapping
from audit_core.reporting.sections.status import is_psi_only_breach
from audit_core.reporting.sections.verdict_qualifiers import format_required_defaults
from audit_core.reporting.small_charts import Bar, build_bars
from audit_core.reporting.view_model import AuditViewModel

MAX_BAR_COUNT = 3
# The lead and the sentence of each cause. Without a sentence, the summary's first is used.
CAUSES = {
    Cause.NO_COMPARISON: ("Nothing to compare", ""),
    Cause.POPULATION_SHIFT: (
        "Population shift",
        "Its effect on the model is unknown until there are outcomes.",
    ),
    Cause.SUSPECTED_LEAK: ("Suspected leakage", ""),
    Cause.ASSOCIATION_CHANGE: ("Risk drivers have changed", ""),
    Cause.SCORE_SCALE: ("The spread of the PDs", "Check whether the score's inputs or scaling were changed."),
    Cause.DISCRIMINATION_LOSS: (
        "No single feature",
        "The borrowers may be more alike, or the model's inputs may have changed.",
    ),
    Cause.DEFAULT_RATE_CHANGE: ("The default rate", ""),
    Cause.OVERFITTING: ("In-sample optimism", "A score fits its development sample better than later loans."),
    Cause.MODEL_CALIBRATION: (
        "The model's calibration",
        "It was as far out in the reference vintage, so the loans have not changed it.",
    ),
    Cause.DATA_FAULT: ("The data extract", ""),
    Cause.NEW_GROUP: ("A new group of loans", ""),
    Cause.EARLY_DELINQUENCY: ("Early delinquency", ""),
    Cause.NO_CHANGE: ("No material change", "There is no drift to explain."),
    Cause.UNKNOWN: ("Not identified", ""),
}
POLICY_CAUSE = ("A policy limit", "A validation test is beyond your limit, though no drift is diagnosed.")
PSI_CAUSE = ("The scores have shifted", "Check the borrower mix and the score's inputs.")


@dataclass(frozen=True)
class SummaryCard:
    """A `lead` of a few words or a figure, one `sentence`, and `bars` whose metric is `bar_title`."""

    title: str
    lead: str
    sentence: str
    bar_title: str = ""
    bars: tuple[Bar, ...] = ()


def get_headline_cause(view: AuditViewModel) -> Cause:
    """Return the cause of what the headline of `view` states, which can be the early warning."""
    return Cause.EARLY_DELINQUENCY if is_warning_headline(view.verdict) else view.verdict.cause


def is_policy_breach(view: AuditViewModel) -> bool:
    """Return whether only a policy limit explains the headline of `view`."""
    is_unexplained = get_headline_cause(view) in (Cause.NO_CHANGE, Cause.UNKNOWN)
    has_raised_test = view.verdict.status_sources.get("tests") in RAISED_STATUSES
    return is_unexplained and has_raised_test and view.verdict.conclusion == Conclusion.OUTSIDE_POLICY


def build_cause_card(view: AuditViewModel, summary: ExecutiveSummary) -> SummaryCard:
    """Return the card on the likely cause in `view`, whose executive summary is `summary`."""
    cause = get_headline_cause(view)
    lead, sentence = CAUSES[cause]
    if is_policy_breach(view) and is_psi_only_breach(view.review):
        (lead, sentence), cause = PSI_CAUSE, Cause.POPULATION_SHIFT
    elif is_policy_breach(view):
        lead, sentence = POLICY_CAUSE
        is_level_breach = any(
            result.test == ValidationName.ACTUAL_OVER_EXPECTED and result.status in RAISED_STATUSES
            for result in view.review.tests
        )
        # Selects the bars: actual ÷ expected in both vintages, or none.
        cause = Cause.MODEL_CALIBRATION if is_level_breach else Cause.UNKNOWN
    elif cause == Cause.DEFAULT_RATE_CHANGE:
        lead, sentence = _explain_default_rate(view)
    elif cause == Cause.POPULATION_SHIFT and not _has_population_shift(view):
        lead, sentence = "No material shift", "The model itself cannot be judged until there are outcomes."
    return SummaryCard(
        "Likely cause", lead, sentence or _get_first_sentence(summary.cause), *_build_cause_bars(view, cause)
    )


def build_action_card(view: AuditViewModel, summary: ExecutiveSummary) -> SummaryCard:
    """Return the card on the advised action in `view`, whose executive summary is `summary`."""
    recalibration, bar_title, values = view.review.recalibration, "", {}
    if (
        summary.action == "recalibrate"
        and recalibration
        and recalibration.recommended
        and recommends_pd_mapping(recalibration)
    ):
        check, name = (
            (SLOPE, "Calibration slope")
            if recalibration.recommended == "slope"
            else (LEVEL, "Actual ÷ expected")
        )
        bar_title = f"{name}, tested on later loans"
        methods: dict[str, RecalibrationMethod] = {
            "Current": "none",
            "Recalibrated": recalibration.recommended,
        }
        values = {
            label: rated.estimate.value
            for label, method in methods.items()
            if (rated := recalibration.get_candidate(method).checks.get(check))
        }
    # The advice starts with its most urgent step.
    return SummaryCard(
        "What to do",
        summary.action_label,
        _get_first_sentence(summary.advice),
        bar_title,
        build_bars(values, format_two_decimals),
    )


def build_certainty_card(view: AuditViewModel, summary: ExecutiveSummary) -> SummaryCard:
    """Return the card on the certainty of the verdict in `view`, whose executive summary is `summary`."""
    review, title = view.review, "How sure"
    if is_warning_headline(view.verdict) and (warning := review.early_warning):
        return SummaryCard(
            title,
            format_interval(warning.projected, format_percent),
            "That is the 95% interval of a projection, not an outcome, and the excess is "
            f"{'' if warning.is_excess_significant else 'not '}significant.",
        )
    is_fault_decisive = review.fault and (review.fault.explains_alarm or not review.fault.has_drift)
    if is_fault_decisive or review.is_population_check or view.explain_not_assessable(Layer.TRANSFER):
        return SummaryCard(title, "Cannot be judged yet", _get_first_sentence(summary.certainty))
    if is_policy_breach(view):
        return SummaryCard(
            title,
            "Significant",
            "The deviation is too large for sampling error, allowing for the number of tests.",
        )
    variants = [variant for variant in review.audit.sensitivity if not variant.locked]
    agreeing_count = sum(variant.diagnosis[view.context] == review.diagnosis for variant in variants)
    counts = {"Same diagnosis": agreeing_count, "Another": len(variants) - agreeing_count}
    return SummaryCard(
        title, *_describe_certainty(view), "Under nearby thresholds", build_bars(counts, "{:.0f}".format)
    )


def _describe_certainty(view: AuditViewModel) -> tuple[str, str]:
    """Return the lead and the sentence for a review with outcomes."""
    review, maturity = view.review, view.review.maturity
    if review.diagnosis == "inconclusive":
        return "Not settled", format_required_defaults(view) or "There is no alarm, and no all-clear."
    if review.diagnosis == "no_material_change" and not view.verdict.is_miscalibrated:
        if not (floor := view.control.floor if view.control else None):
            return "Sensitivity unproven", "The positive control did not show that drift would be detected."
        return (
            f"About {format_whole_percent(floor)} of loans",
            "That is the minimum detectable drift: less could be missed.",
        )
    if review.diagnosis == "relationships_changed" and view.get_layer_band(Layer.ASSOCIATION) == Band.ADVERSE:
        estimate = view.rule_evaluation.contexts[view.context].instability.estimate
        name, formatter = "the change in association ÷ noise", format_multiple
    elif review.diagnosis == "relationships_changed":
        estimate = convert_difference(view.find_worst(lambda model: model.gap)[1].estimate)
        name, formatter = "the Gini uplift from re-estimation", format_three_decimals
    elif review.diagnosis == "ranking_degraded":
        estimate = convert_difference(view.find_worst(lambda model: model.ranking)[1].estimate)
        name, formatter = "the fall in Gini", format_three_decimals
    elif review.diagnosis == "scale_changed" or _has_only_slope_fault(view):
        estimate = view.find_worst(get_slope, ideal_value=1)[1].estimate
        name, formatter = "the calibration slope", format_two_decimals
    else:
        estimate = view.get_estimate(select_level_model(view), LEVEL)
        name, formatter = f"actual ÷ expected{view.rescaled_suffix}", format_two_decimals
    is_maturity_open = maturity and (maturity.state == "unknown" or not maturity.level_assessable)
    caveat = ", but open loans may bias it" if is_maturity_open else ""
    if interval := format_interval(estimate, formatter):
        return interval, f"That is the 95% interval of {name}{caveat}."
    return formatter(estimate.value), f"That is {name}, which has no interval{caveat}."


def _has_only_slope_fault(view: AuditViewModel) -> bool:
    return view.assessments[select_level_model(view)].faults.keys() == {SLOPE}


def _has_population_shift(view: AuditViewModel) -> bool:
    population = view.review.population
    shifts = [population.score, *population.features] if population else []
    return any(shift.index >= view.protocol.thresholds.psi_moderate for shift in shifts)


def _explain_default_rate(view: AuditViewModel) -> tuple[str, str]:
    decomposition, maturity = view.review.waterfall, view.review.maturity
    assert decomposition is not None
    assert maturity is not None
    if not maturity.level_assessable:
        return "Risk or maturity", "The file cannot tell a change in risk from the effect of open loans."
    if not decomposition.rest.excludes_value(0):
        explained = "borrower mix and maturity" if decomposition.maturity.is_known else "borrower mix"
        return "No clear change in risk", f"Apart from {explained}, the change is within the margin of error."
    if not decomposition.maturity.is_known:
        return "Risk or maturity", "Borrower mix does not explain the change, but open loans might."
    return (
        f"Risk has {'risen' if decomposition.rest.value > 0 else 'fallen'}",
        "Borrower mix and maturity do not explain the whole change.",
    )


def _build_cause_bars(view: AuditViewModel, cause: Cause) -> tuple[str, tuple[Bar, ...]]:
    """Return the title and the bars of the evidence for `cause`; both are empty if it has none."""
    review = view.review
    match cause:
        case Cause.DEFAULT_RATE_CHANGE | Cause.NO_CHANGE if (
            review.maturity and not review.is_population_check
        ):
            maturity = review.maturity
            counts = (
                maturity.at_horizon if maturity.state == "matched" and maturity.at_horizon else maturity.ended
            )
            rates = {view.source: counts[0].rate, view.target: counts[1].rate}
            return f"Default rate {format_default_window(view)}", build_bars(rates, format_percent)
        case Cause.POPULATION_SHIFT | Cause.DATA_FAULT if review.population:
            indices = {format_feature(shift.name): shift.index for shift in review.population.features}
            return "Largest CSI", build_bars(_select_largest(indices), format_three_decimals)
        case Cause.ASSOCIATION_CHANGE | Cause.SUSPECTED_LEAK:
            changes = review.audit.associations.get(view.context, [])
            ratios = {format_feature(change.feature): change.ratio for change in changes}
            return "Change in association ÷ noise", build_bars(_select_largest(ratios), format_multiple)
        case Cause.DISCRIMINATION_LOSS | Cause.OVERFITTING:
            reference, current = estimate_ginis(view)
            return "Gini", build_bars(
                {"Reference": reference.value, "Review": current.value}, format_three_decimals
            )
        case Cause.SCORE_SCALE | Cause.MODEL_CALIBRATION:
            is_slope = cause == Cause.SCORE_SCALE or _has_only_slope_fault(view)
            model_id = view.find_worst(get_slope, ideal_value=1)[0] if is_slope else select_level_model(view)
            metric, title = (SLOPE, "Calibration slope") if is_slope else (LEVEL, "Actual ÷ expected")
            values = {
                "Reference": view.metrics.get_baseline(view.context, model_id, metric).value,
                "Review": view.get_estimate(model_id, metric).value,
            }
            return title, build_bars(values, format_two_decimals)
        case Cause.NEW_GROUP:
            group = review.mispriced_groups[0]
            levels = {"New group": group.level.value, "Other loans": group.other_level.value}
            return "Actual ÷ expected", build_bars(levels, format_two_decimals)
        case Cause.EARLY_DELINQUENCY if warning := review.early_warning:
            rates = {"Expected": warning.expected_default_rate, "Projected": warning.projected.value}
            return f"Default rate within {warning.horizon} months", build_bars(rates, format_percent)
    return "", ()


def _select_largest(values: dict[str, float]) -> dict[str, float]:
    known_items = (item for item in values.items() if math.isfinite(item[1]))
    return dict(heapq.nlargest(MAX_BAR_COUNT, known_items, key=lambda item: item[1]))


def _get_first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) (?=[A-Z])", text, maxsplit=1)[0]
