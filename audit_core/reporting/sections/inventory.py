"""The inventory as rows for the home page, as a table and as JSON records."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from audit_core.audit.result import Band
from audit_core.loans.months import format_month
from audit_core.monitoring.validation.result import RAISED_STATUSES, Status, ValidationName
from audit_core.monitoring.validation.status import select_worst_status
from audit_core.reporting import labels
from audit_core.reporting.document import ReportTable, Row, build_number_cell
from audit_core.reporting.formatting import (
    MISSING_TEXT,
    format_date,
    format_list,
    format_plural,
    format_two_decimals,
)
from audit_core.reporting.sections.inventory_reasons import (
    format_diagnosis,
    format_next_step,
    format_reason,
    list_notes,
)
from audit_core.reporting.sections.run_metadata import list_run_tags
from audit_core.reporting.sections.status import STATUS_BADGES, build_status_badge
from audit_core.runs.inventory import InventoryEntry

# By field of `KeyMetrics`: its label, the tests that rate it, and the least range of its trend's axis.
METRICS = {
    "gini": ("Gini", (ValidationName.GINI, ValidationName.GINI_CHANGE), 0.1),
    "actual_over_expected": ("Actual ÷ expected", (ValidationName.ACTUAL_OVER_EXPECTED,), 0.4),
    "psi": ("PSI", (ValidationName.PSI,), 0.15),
}


@dataclass(frozen=True)
class MetricTrend:
    """A metric's value as `text`, with its change since the previous vintage."""

    label: str
    text: str
    # Set if a test of the metric is red or amber.
    band: Band | None = None
    change: str = ""
    # The values over time, scaled to the interval from 0 to 1. Empty without an earlier value.
    heights: Sequence[float] = ()


@dataclass(frozen=True)
class LabelledValue:
    """A labelled value. `alert` is the text of its badge, such as "Overdue"."""

    label: str
    text: str
    alert: str = ""
    band: Band = Band.MIDDLE

    @property
    def value(self) -> str:
        """`text` and `alert` as one string."""
        return f"{self.text} ({self.alert.lower()})" if self.text and self.alert else self.text or self.alert

    @property
    def is_raised(self) -> bool:
        """Whether the badge is red or amber."""
        return bool(self.alert) and self.band in (Band.MIDDLE, Band.ADVERSE)


@dataclass(frozen=True)
class InventoryRow:
    """The display text of one model. Links are relative to the dashboard's root."""

    model: str
    portfolio: str
    link: str
    status: str
    band: Band
    tags: Sequence[str]
    diagnosis: str
    reason: str
    next_step: str
    # Each note with its link, which may be empty.
    notes: Sequence[tuple[str, str]]
    trends: Sequence[MetricTrend]
    facts: Sequence[LabelledValue]


def format_inventory_finding(entries: Sequence[InventoryEntry]) -> tuple[str, Band]:
    """Return the sentences that count the current `entries` by status and lateness, and their band."""
    current_entries = [entry for entry in entries if entry.is_current]
    counts = Counter(entry.status for entry in current_entries)
    total = format_plural(counts.total(), "model")
    if raised_count := counts["red"] + counts["amber"]:
        colours = format_list(f"{counts[status]} {status}" for status in RAISED_STATUSES if counts[status])
        finding = (
            f"{raised_count} of {total} {'needs' if raised_count == 1 else 'need'} attention: {colours}."
        )
    elif unassessed_count := counts["not_assessable"]:
        finding = f"No model is red or amber, but {unassessed_count} of {total} cannot be assessed yet."
    else:
        finding = "The model is green." if counts.total() == 1 else f"All {total} are green."
    late_counts = {
        "stale data": sum(entry.is_stale for entry in current_entries),
        "an overdue review or action": sum(entry.is_overdue for entry in current_entries),
    }
    band = STATUS_BADGES[select_worst_status([*counts, "green"])][1]
    if clauses := [
        f"{count} {'has' if count == 1 else 'have'} {name}" for name, count in late_counts.items() if count
    ]:
        return f"{finding} {format_list(clauses)}.", Band.MIDDLE if band == Band.BENIGN else band
    return finding, band


def build_inventory_row(entry: InventoryEntry) -> InventoryRow:
    """Return the display text of `entry`."""
    status, band = STATUS_BADGES[entry.status]
    summary = entry.standing.summary if entry.standing else None
    tags = list_run_tags(entry.run) if entry.run else []
    return InventoryRow(
        model=_format_model(entry),
        portfolio=entry.portfolio.name,
        link=_build_link(entry, entry.run.id) if entry.run else f"upload?portfolio={entry.portfolio.id}",
        status=status if entry.is_current else f"Was {status.lower()}",
        band=band if entry.is_current else Band.NOT_ASSESSABLE,
        tags=["Challenger", *tags] if summary and summary.role == "challenger" else tags,
        diagnosis=format_diagnosis(summary) if summary else "",
        reason=format_reason(entry),
        next_step=format_next_step(entry),
        notes=[(text, _build_link(entry, run_id) if run_id else "") for text, run_id in list_notes(entry)],
        trends=[_build_trend(entry, name) for name in METRICS] if summary else [],
        facts=_list_facts(entry),
    )


def serialize_entry(entry: InventoryEntry) -> dict[str, Any]:
    """Return `entry` as a record of JSON values, with None for what is unknown."""
    summary = entry.standing.summary if entry.standing else None
    return {
        "portfolio": entry.portfolio.name,
        "model": entry.model,
        "status": entry.status,
        "run": entry.run and entry.run.id,
        "role": summary and summary.role,
        "current": entry.is_current,
        "synthetic": entry.portfolio.synthetic,
        "reason": format_reason(entry),
        "diagnosis": summary and summary.verdict.diagnosis,
        "conclusion": summary and summary.verdict.conclusion.value,
        "action": summary and summary.verdict.action,
        "review_vintage": summary and summary.metrics.vintage,
        **{name: None if math.isnan(value := _get_metric(entry, name)) else value for name in METRICS},
        "early_warning": _get_warning_status(entry),
        "as_of": _format_as_of(entry),
        "stale": entry.is_stale,
        "owner": entry.definition and entry.definition.owner,
        "next_review": entry.decision and entry.decision.next_review.isoformat(),
        "review_overdue": entry.is_review_overdue,
        "overdue_actions": len(entry.overdue_actions),
        "latest_run": entry.latest and entry.latest.run.id,
        "unfinished_run": (run := entry.unfinished_run) and {"run": run.id, "status": run.status},
    }


def build_inventory_table(entries: Sequence[InventoryEntry]) -> ReportTable:
    """Return a table with everything that the home page displays of `entries`."""
    rows: list[Row] = []
    for entry in entries:
        row = build_inventory_row(entry)
        cells: Row = {
            "Portfolio": row.portfolio,
            "Model": row.model,
            "Status": build_status_badge(entry.status) if entry.is_current else row.status,
            "Reason": row.reason,
            "Diagnosis": row.diagnosis,
            "Next step": row.next_step,
        }
        for name, (label, *_) in METRICS.items():
            cells[label] = build_number_cell(_get_metric(entry, name), format_two_decimals)
            cells[f"{label}, trend"] = _build_trend(entry, name).change
        cells |= {fact.label: fact.value for fact in row.facts}
        cells["Notes"] = " ".join([*(f"{tag}." for tag in row.tags), *(text for text, _ in row.notes)])
        cells["Run"] = entry.run.id if entry.run else ""
        rows.append(cells)
    return ReportTable("Model inventory", rows)


def build_terminal_table(entries: Sequence[InventoryEntry]) -> ReportTable:
    """Return a table of `entries` that is narrow enough for a terminal."""
    rows: list[Row] = []
    for entry in entries:
        row = build_inventory_row(entry)
        alerts = [f"{fact.label}: {fact.value}." for fact in row.facts if fact.is_raised]
        rows.append(
            {
                "Model": "\n".join([row.model, row.portfolio, *row.tags]),
                "Status": row.status,
                "Reason": "\n".join([row.reason, row.next_step, *(text for text, _ in row.notes), *alerts]),
                **{trend.label: trend.text for trend in (_build_trend(entry, name) for name in METRICS)},
                "Run": entry.run.id if entry.run else "",
            }
        )
    return ReportTable("Model inventory", rows)


def _format_model(entry: InventoryEntry) -> str:
    if entry.standing and entry.standing.summary.role == "benchmark":
        return "Benchmark model"
    return entry.model or "First audit"


def _build_link(entry: InventoryEntry, run_id: str) -> str:
    query = {"run": run_id}
    if entry.standing and entry.standing.summary.role != "benchmark":
        query["model"] = entry.standing.summary.model
    return f"overview?{urlencode(query)}"


def _get_metric(entry: InventoryEntry, name: str) -> float:
    return getattr(entry.standing.summary.metrics, name) if entry.standing else math.nan


def _get_warning_status(entry: InventoryEntry) -> Status | None:
    """The latest vintage's early warning, else that of the vintage that gives the status."""
    sources = [review.summary.verdict.status_sources for review in (entry.latest, entry.standing) if review]
    return next((statuses["early_warning"] for statuses in sources if "early_warning" in statuses), None)


def _format_as_of(entry: InventoryEntry) -> str | None:
    return format_month(month) if entry.latest and (month := entry.latest.as_of_month) else None


def _build_trend(entry: InventoryEntry, name: str) -> MetricTrend:
    label, test_names, min_range = METRICS[name]
    if entry.standing is None or not math.isfinite(value := _get_metric(entry, name)):
        return MetricTrend(label, MISSING_TEXT)
    statuses = [result.status for result in entry.standing.summary.tests if result.test in test_names]
    status = select_worst_status([*statuses, "green"])
    text, band = format_two_decimals(value), STATUS_BADGES[status][1] if status in RAISED_STATUSES else None
    points = [metrics for metrics in entry.trend if math.isfinite(getattr(metrics, name))]
    if len(points) < 2:
        return MetricTrend(label, text, band)
    values = [getattr(metrics, name) for metrics in points]
    # The least range keeps sampling noise from looking like a swing.
    middle, axis_range = (min(values) + max(values)) / 2, max(max(values) - min(values), min_range)
    return MetricTrend(
        label,
        text,
        band,
        f"{format_two_decimals(values[-2])} in {labels.format_vintage(points[-2].vintage or 'all')}",
        [0.5 + (point - middle) / axis_range for point in values],
    )


def _list_facts(entry: InventoryEntry) -> list[LabelledValue]:
    vintage = entry.standing.summary.metrics.vintage if entry.standing else None
    warning = LabelledValue("Early warning", "not available")
    if warning_status := _get_warning_status(entry):
        warning = LabelledValue("Early warning", "", *STATUS_BADGES[warning_status])
    as_of = _format_as_of(entry) or MISSING_TEXT
    if entry.latest and not entry.latest.as_of_month:
        as_of = f"not stated, loaded {format_date(entry.latest.run.manifest.locked_at)}"
    actions = [action.follow_up for action in entry.overdue_actions]
    return [
        LabelledValue("Review vintage", labels.format_vintage(vintage) if vintage else MISSING_TEXT),
        warning,
        LabelledValue("Data as of", as_of, "Stale" if entry.is_stale else ""),
        LabelledValue("Owner", (entry.definition.owner if entry.definition else None) or "not set"),
        LabelledValue(
            "Next review",
            format_date(entry.decision.next_review) if entry.decision else "not set",
            "Overdue" if entry.is_review_overdue else "",
            Band.ADVERSE,
        ),
        LabelledValue(
            "Overdue actions",
            format_list((f"{action.what} ({action.owner})" for action in actions), max_count=2) or "none",
            f"{len(actions)} overdue" if actions else "",
            Band.ADVERSE,
        ),
    ]
