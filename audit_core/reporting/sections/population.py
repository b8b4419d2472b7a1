"""The population check: distribution shifts and forecasts, which need no target outcomes."""

from collections.abc import Sequence

from audit_core.audit.names import ContextName
from audit_core.audit.result import Band
from audit_core.metrics.binning import MISSING_BIN, UNSCORED_BIN
from audit_core.monitoring.population_result import DistributionShift, ShiftClass
from audit_core.protocol import Thresholds
from audit_core.reporting import charts
from audit_core.reporting.charts import Line, Style
from audit_core.reporting.document import (
    Cell,
    ChartSpec,
    ReportTable,
    Row,
    Section,
    build_count_cell,
    build_number_cell,
)
from audit_core.reporting.formatting import (
    format_list,
    format_percent,
    format_three_decimals,
    format_two_decimals,
)
from audit_core.reporting.gini import convert_to_gini
from audit_core.reporting.labels import format_band, format_feature, format_level, format_vintage
from audit_core.reporting.sections.data_quality import format_new_group
from audit_core.reporting.sections.default_basis import format_default_window
from audit_core.reporting.view_model import AuditViewModel

SHIFT_CLASS_LABELS: dict[ShiftClass, tuple[str, str]] = {
    "new_shift": ("New shift", "was stable before and has now shifted"),
    "known_fragile": ("Known fragile", "was already unstable before"),
    "volume": ("Volume", "is within sampling error at this sample size"),
}
NO_OUTCOMES_NOTE = "Whether the model still holds cannot be judged until there are outcomes."
MAX_CHART_FEATURE_COUNT = 7
# Below a half, because the rows that enter one bin also change the terms of the bins that they leave.
MIN_INCOMPLETE_PART = 0.4


def rate_shift(shift: DistributionShift, thresholds: Thresholds) -> Band:
    """Return the band of `shift` under `thresholds`; inconclusive where sampling noise could explain it."""
    if shift.index < thresholds.psi_moderate:
        return Band.BENIGN if shift.critical < thresholds.psi_large else Band.INCONCLUSIVE
    if shift.index < shift.critical:
        return Band.INCONCLUSIVE
    return Band.ADVERSE if shift.index >= thresholds.psi_large else Band.MIDDLE


def _describe_population(view: AuditViewModel) -> tuple[str, str]:
    """Return the finding on the score's distribution, and the forecast of the default rate."""
    population = view.review.population
    assert population is not None
    predicate = {
        Band.BENIGN: "score much like those",
        Band.MIDDLE: "score somewhat differently from those",
        Band.ADVERSE: "score very differently from those",
    }.get(rate_shift(population.score, view.protocol.thresholds), "are too few to compare with those")
    window = format_default_window(view)
    expected_rate, source_rate = map(format_percent, (population.expected_rate, population.source_rate))
    forecast = (
        f"If no relationship has changed, the expected default rate is {expected_rate}, against "
        f"{source_rate} {window} in {view.source}."
    )
    if population.forecast_vintage:
        forecast = (
            f"There has been an alarm since {view.source}, so the forecast rests on "
            f"{format_vintage(population.forecast_vintage)}, the latest vintage with enough outcomes: "
            f"the expected default rate is {expected_rate}, against {source_rate} {window} in {view.source}."
        )
    return (
        f"The borrowers of {view.target} {predicate} of {view.source} (PSI "
        f"{format_two_decimals(population.score.index)})."
    ), forecast


def format_incomplete_shifts(view: AuditViewModel) -> list[str]:
    """Return a sentence for each large index of `view` that comes mostly from bins without a quantity."""
    population = view.review.population
    assert population is not None
    sentences = []
    for shift in (population.score, *population.features):
        if origin := describe_incomplete_origin(shift, view.protocol.thresholds):
            subject = "The PSI" if shift is population.score else f"The CSI of {format_feature(shift.name)}"
            sentences.append(f"{subject} ({format_two_decimals(shift.index)}) comes mostly from {origin}.")
    return sentences


def describe_incomplete_origin(shift: DistributionShift, thresholds: Thresholds) -> str:
    """Return the missing, special or unscored values that drive a `shift` beyond `thresholds`, or ""."""
    origins = {MISSING_BIN: "missing values", UNSCORED_BIN: "unscored loans"} | {
        name: f"the special value {code:.12g}" for name, code in shift.special_bins.items()
    }
    terms = {name: term for name, *_, term in shift.bins if name in origins}
    if not shift.index >= thresholds.psi_moderate or sum(terms.values()) < MIN_INCOMPLETE_PART * shift.index:
        return ""
    return origins[max(terms, key=terms.__getitem__)]


def format_population_check(view: AuditViewModel) -> str:
    """Return the headline of a `view` whose target has no outcomes."""
    return " ".join([*_describe_population(view), NO_OUTCOMES_NOTE])


def format_shift_alerts(view: AuditViewModel) -> str:
    """Return the shifted features of `view`, grouped by shift class."""
    population = view.review.population
    assert population is not None
    groups = {
        kind: [format_feature(shift.name) for shift in population.features if shift.triage == kind]
        for kind in SHIFT_CLASS_LABELS
    }
    parts = [
        f"{SHIFT_CLASS_LABELS[kind][0]}: {format_list(names)}." for kind, names in groups.items() if names
    ]
    return " ".join([*parts, *format_incomplete_shifts(view)]) or (
        f"No feature's distribution has moved by a CSI of {view.protocol.thresholds.psi_moderate:g} or more."
    )


def build_population_section(view: AuditViewModel) -> Section | None:
    """Return the population section of `view`; None without a later vintage."""
    if (population := view.review.population) is None:
        return None
    view, thresholds = view.select_context(ContextName.TEMPORAL), view.protocol.thresholds
    shifts = {"Score (PSI)": population.score} | {
        format_feature(shift.name): shift for shift in population.features
    }
    charted_shifts = list(shifts.values())[: MAX_CHART_FEATURE_COUNT + 1]
    lines = [
        Line(thresholds.psi_moderate, "Moderate", Band.MIDDLE, is_label_before=True),
        Line(thresholds.psi_large, "Large", Band.ADVERSE),
    ]
    chart = charts.build_ranked_bar_chart(
        list(shifts)[: len(charted_shifts)],
        [shift.index for shift in charted_shifts],
        [rate_shift(shift, thresholds) for shift in charted_shifts],
        format_two_decimals,
        "PSI or CSI against the reference",
        lines,
    )
    rows: list[Row] = [
        {
            "Feature": name,
            "Index": Cell(
                format_three_decimals(shift.index),
                shift.index,
                band=rate_shift(shift, thresholds),
                verdict=format_band("shift", rate_shift(shift, thresholds)),
            ),
            "Critical value": build_number_cell(shift.critical),
            "Vintage separability (Gini)": build_number_cell(
                convert_to_gini(shift.separability), format_two_decimals
            ),
            "Triage": ": it ".join(SHIFT_CLASS_LABELS[shift.triage]) if shift.triage else "",
            **({"Mostly from": origin} if (origin := describe_incomplete_origin(shift, thresholds)) else {}),
        }
        for name, shift in shifts.items()
    ]
    estimate_rows: list[Row] = [
        {
            "Figure": f"Default rate {format_default_window(view)}",
            "Reference": build_number_cell(population.source_rate, format_percent),
            "Expected in the review vintage": build_number_cell(population.expected_rate, format_percent),
        },
        {
            "Figure": "Gini",
            "Reference": build_number_cell(convert_to_gini(population.source_auroc)),
            "Expected in the review vintage": build_number_cell(convert_to_gini(population.expected_auroc)),
        },
    ]
    notes = [format_shift_alerts(view), *map(format_new_group, view.review.new_groups)]
    if population.features:
        ranked_shifts = sorted(population.features, key=lambda shift: -shift.separability)
        top_features = [
            format_feature(shift.name)
            for shift in ranked_shifts[:3]
            if shift.index >= thresholds.psi_moderate / 2
        ]
        # The classifier excludes a column that one sample lacks, although it separates the vintages.
        auc = (
            ranked_shifts[0].separability
            if ranked_shifts[0].separability > 0.9
            else population.separability.value
        )
        notes.append(
            "A classifier separates the two vintages with a Gini of "
            f"{format_two_decimals(convert_to_gini(auc))}"
            + (f", mostly by {format_list(top_features)}." if top_features else ".")
        )
    finding, forecast = _describe_population(view)
    notes.append(f"{forecast} {NO_OUTCOMES_NOTE}" if view.review.is_population_check else forecast)
    band = rate_shift(population.score, thresholds)
    return Section(
        "Population stability",
        finding,
        "PSI and CSI measure how far the score and each feature have moved from the reference distribution. "
        "They need no outcomes, and say nothing of whether the model is still right.",
        # An unchanged population does not show that the model holds, so the band is never benign.
        Band.NOT_ASSESSABLE if band == Band.BENIGN else band,
        format_band("shift", band),
        chart,
        tables=[
            ReportTable(
                "Stability index", rows, "An index below its critical value is within sampling error."
            ),
            ReportTable(
                "Estimates without outcomes",
                estimate_rows,
                f"The default rate is calibrated on {format_vintage(population.forecast_vintage)}."
                if population.forecast_vintage
                else "They assume that no relationship has changed.",
            ),
        ],
        notes=notes,
    )


def _compute_shares(counts: Sequence[float]) -> list[float]:
    total = sum(counts)
    return [count / total for count in counts]


def build_bin_chart(view: AuditViewModel, shift: DistributionShift) -> ChartSpec:
    """Return the chart of the share of loans in each bin of `shift`, for the source and target of `view`."""
    names, source_counts, target_counts, _ = zip(*shift.bins, strict=True)
    return charts.build_chart(
        [
            charts.build_bars(
                Style(view.source, charts.GREY, dash="dot"), _compute_shares(source_counts), None
            ),
            charts.build_bars(Style(view.target, charts.BLUE), _compute_shares(target_counts), None),
        ],
        x=charts.build_category_axis([format_level(name) for name in names]),
        y=charts.build_axis("Share of loans", ".0%"),
        height=360,
    )


def build_bin_table(shift: DistributionShift) -> ReportTable:
    """Return the table of the bins of `shift`, from which its stability index can be recomputed."""
    names, source_counts, target_counts, contributions = zip(*shift.bins, strict=True)
    source_shares, target_shares = _compute_shares(source_counts), _compute_shares(target_counts)
    rows: list[Row] = [
        {
            "Bin": format_level(name),
            "Reference loans": build_count_cell(source_counts[index]),
            "Review loans": build_count_cell(target_counts[index]),
            "Reference share": build_number_cell(source_shares[index], format_percent),
            "Review share": build_number_cell(target_shares[index], format_percent),
            "Contribution": Cell(f"{contributions[index]:.4f}", contributions[index]),
        }
        for index, name in enumerate(names)
    ]
    return ReportTable(
        "Bins",
        rows,
        "Each contribution is (review share − reference share) × ln(review share ÷ reference share). "
        "An empty bin counts half a loan.",
    )
