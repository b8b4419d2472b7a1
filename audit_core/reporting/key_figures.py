"""The overview's key figures: Gini, actual ÷ expected, PSI, and the projected default rate or the cost."""

import math
from dataclasses import dataclass, replace

from audit_core.audit.names import Layer, MetricName
from audit_core.audit.rating import LEVEL
from audit_core.audit.result import Band
from audit_core.base import Estimate
from audit_core.monitoring.validation.rating import get_tolerated_range
from audit_core.monitoring.validation.result import ValidationName
from audit_core.monitoring.validation.statistics import estimate_gini
from audit_core.monitoring.validation.status import select_worst_status
from audit_core.reporting.formatting import (
    MISSING_TEXT,
    Formatter,
    format_exact_percent,
    format_money,
    format_percent,
    format_three_decimals,
    format_two_decimals,
)
from audit_core.reporting.sections.default_basis import format_default_window
from audit_core.reporting.sections.findings import select_level_model
from audit_core.reporting.sections.status import REASONS, STATUS_BADGES
from audit_core.reporting.small_charts import Bar, Gauge, build_bars, build_gauge
from audit_core.reporting.view_model import AuditViewModel

Range = tuple[float, float]


@dataclass(frozen=True)
class KeyFigure:
    """A metric's `value` as text. `badge` is its status and band, if the lender's policy rates it."""

    title: str
    value: str
    caption: str
    badge: tuple[str, Band] | None = None
    gauge: Gauge | None = None
    bars: tuple[Bar, ...] = ()


def list_key_figures(view: AuditViewModel) -> list[KeyFigure]:
    """Return the key figures of `view`. Without a review sample the list is empty."""
    if not view.context:
        return []
    figures = [_build_gini(view), _build_level(view), _build_psi(view)]
    projection = _build_projection(view)
    if projection and view.review.is_population_check:
        return [projection, *figures]
    return [*figures, *filter(None, [projection or _build_cost(view)])]


def estimate_ginis(view: AuditViewModel) -> tuple[Estimate, Estimate]:
    """Return the reference and review Gini of the lender's score or, without one, the worst benchmark."""
    model_id = view.review.lead if view.review.score else view.find_worst(lambda model: model.ranking)[0]
    reference, review = (
        estimate_gini(auroc)
        for auroc in (
            view.metrics.get_baseline(view.context, model_id, MetricName.AUROC),
            view.get_estimate(model_id, MetricName.AUROC),
        )
    )
    return reference, review


def _build_gini(view: AuditViewModel) -> KeyFigure:
    if view.explain_not_assessable(Layer.TRANSFER):
        return _build_missing_figure(view, "Gini")
    reference, review = estimate_ginis(view)
    caption = f"Reference {format_three_decimals(reference.value)}" if reference.is_known else "No reference"
    change = next((test for test in view.review.tests if test.test == ValidationName.GINI_CHANGE), None)
    baseline = change.baseline if change else math.nan
    if view.review.score and view.protocol.approved_gini and change:
        caption = f"Approved {format_three_decimals(baseline)}"
    ranges = []
    for colour in ("amber", "red"):
        floor = get_tolerated_range(view.protocol.policy, ValidationName.GINI, colour)
        relative_floor = get_tolerated_range(view.protocol.policy, ValidationName.GINI_CHANGE, colour)
        floors = [floor[0]] if floor else []
        floors += [baseline * (1 + relative_floor[0])] if relative_floor and baseline > 0 else []
        ranges.append((max(floors), math.inf) if floors else None)
    figure = KeyFigure("Gini", format_three_decimals(review.value), caption)
    return _rate_figure(view, figure, review, [ValidationName.GINI_CHANGE, ValidationName.GINI], ranges)


def _build_level(view: AuditViewModel) -> KeyFigure:
    title = f"Actual ÷ expected{view.rescaled_suffix}"
    if view.explain_not_assessable(Layer.CALIBRATION):
        return _build_missing_figure(view, title)
    level = view.get_estimate(view.review.lead if view.review.score else select_level_model(view), LEVEL)
    caption = f"Defaults {format_default_window(view)}"
    return _build_tested_figure(
        view, ValidationName.ACTUAL_OVER_EXPECTED, title, level, caption, format_two_decimals
    )


def _build_psi(view: AuditViewModel) -> KeyFigure:
    if (population := view.review.population) is None:
        return KeyFigure("PSI", MISSING_TEXT, "No review vintage")
    psi = Estimate(value=population.score.index)
    return _build_tested_figure(
        view, ValidationName.PSI, "PSI", psi, "Score distribution", format_three_decimals
    )


def _build_tested_figure(
    view: AuditViewModel,
    test: ValidationName,
    title: str,
    fallback: Estimate,
    caption: str,
    formatter: Formatter,
) -> KeyFigure:
    """Return the figure of `test`, or of `fallback` if the review has no such test."""
    estimate = next(
        (result.estimate for result in view.review.tests if result.test == test and result.estimate.is_known),
        fallback,
    )
    ranges = [get_tolerated_range(view.protocol.policy, test, colour) for colour in ("amber", "red")]
    return _rate_figure(view, KeyFigure(title, formatter(estimate.value), caption), estimate, [test], ranges)


def _rate_figure(
    view: AuditViewModel,
    figure: KeyFigure,
    estimate: Estimate,
    tests: list[ValidationName],
    ranges: list[Range | None],
) -> KeyFigure:
    """Add the worst status of `tests`, and a gauge of `estimate` with the amber and red `ranges`."""
    results = [result for result in view.review.tests if result.test in tests]
    if not results:
        return figure if view.review.score else replace(figure, caption=f"{figure.caption}; benchmark model")
    rated_results = [
        result
        for result in results
        if get_tolerated_range(view.protocol.policy, result.test, "amber")
        or get_tolerated_range(view.protocol.policy, result.test, "red")
    ]
    if not rated_results:
        return figure
    status = select_worst_status(result.status for result in rated_results)
    reason = next((result.reason for result in rated_results if result.status == status), None)
    return replace(
        figure,
        caption=f"{figure.caption}; {REASONS[reason]}" if reason else figure.caption,
        badge=STATUS_BADGES[status],
        gauge=build_gauge(estimate, *ranges),
    )


def _build_missing_figure(view: AuditViewModel, title: str) -> KeyFigure:
    if view.review.is_population_check:
        return KeyFigure(title, MISSING_TEXT, "No outcomes yet")
    reason = "too_few_outcomes" if view.explain_not_assessable(Layer.TRANSFER) else "uneven_maturity"
    return KeyFigure(title, MISSING_TEXT, f"Not assessable: {REASONS[reason]}")


def _build_projection(view: AuditViewModel) -> KeyFigure | None:
    warning = view.review.early_warning
    if warning is None or not warning.projected.is_known:
        return None
    if not (warning.is_raised or view.review.is_population_check):
        return None
    scope = ", latest originations" if warning.window else ""
    return KeyFigure(
        "Projected default rate",
        format_percent(warning.projected.value),
        f"Within {warning.horizon} months{scope}; expected {format_percent(warning.expected_default_rate)}",
        STATUS_BADGES[warning.status],
    )


def _build_cost(view: AuditViewModel) -> KeyFigure | None:
    recalibration, lgd = view.review.recalibration, view.protocol.lgd
    deployment = recalibration.recommended_deployment if recalibration else None
    if deployment is None or deployment.exposure_at_risk is None or view.verdict.action == "monitor":
        return None
    current, recalibrated = (exposure * (lgd or 1.0) for exposure in deployment.exposure_at_risk)
    direction = "understated" if recalibrated > current else "overstated"
    return KeyFigure(
        f"{'Loss' if lgd else 'Exposure × PD'} {direction} by",
        format_money(abs(recalibrated - current)),
        f"Expected loss, at LGD {format_exact_percent(lgd)}" if lgd else "No LGD is stated",
        bars=build_bars({"Current": current, "Recalibrated": recalibrated}, format_money),
    )
