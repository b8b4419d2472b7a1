"""The document model: plain data that the pages and every report renderer display."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pandas as pd

from audit_core.audit.result import Band, RatedEstimate
from audit_core.base import Estimate
from audit_core.monitoring.verdict import Action
from audit_core.reporting import labels
from audit_core.reporting.formatting import MISSING_TEXT, Formatter, format_count, format_three_decimals
from audit_core.reporting.labels import format_band

# A Plotly figure as plain data, which is quick to build.
ChartSpec = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    """A table cell: its display `text`, and the unrounded `value` that CSV and xlsx files export."""

    text: str
    value: Estimate | float | None = None
    interval: str = ""
    band: Band | None = None
    verdict: str = ""
    link: str = ""


Row = dict[str, Cell | str]


@dataclass(frozen=True)
class ReportTable:
    """A titled table whose `rows` map column names to cells."""

    title: str
    rows: Sequence[Mapping[str, Cell | str]]
    caption: str = ""
    # If False, a printed report omits the table and only the workbook has it.
    printed: bool = True

    @property
    def columns(self) -> list[str]:
        """The column names, in order of first appearance."""
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def is_numeric(self, column: str) -> bool:
        """Return whether any cell in `column` has a numeric value."""
        return any(isinstance(cell := row.get(column), Cell) and cell.value is not None for row in self.rows)

    def to_frame(self) -> pd.DataFrame:
        """Return the unrounded values, with extra columns for interval bounds and band labels."""
        return pd.DataFrame(
            [
                {name: value for item in row.items() for name, value in _export_cell(*item).items()}
                for row in self.rows
            ]
        )


@dataclass(frozen=True)
class Section:
    """A finding with its charts, tables and notes. All text is unescaped: the renderer escapes it."""

    title: str
    finding: str
    meaning: str = ""
    band: Band | None = None
    status: str = ""
    chart: ChartSpec | None = None
    more_charts: Mapping[str, ChartSpec] = field(default_factory=dict)
    tables: Sequence[ReportTable] = ()
    notes: Sequence[str] = ()

    @property
    def main_table(self) -> ReportTable | None:
        """The table that stands for the section where only one is displayed; None if it has no tables."""
        return next(iter(self.tables), None)


@dataclass(frozen=True)
class ExecutiveSummary:
    """The verdict in sentences: the conclusion, its likely cause, the advised action and its certainty."""

    title: str
    band: Band
    headline: str
    cause: str
    action: Action
    advice: str
    # The monetary effect of the miscalibration; empty without an exposure column.
    cost: str
    certainty: str
    # One sentence for each context other than the headline's.
    other_findings: list[str]

    @property
    def action_label(self) -> str:
        """The display label of `action`."""
        return labels.ACTIONS[self.action]


@dataclass(frozen=True)
class LayerTile:
    """One layer's band, the band's label (`status`) and its main metric as text."""

    title: str
    band: Band
    status: str
    metric_text: str


@dataclass(frozen=True)
class Report:
    """A whole report as plain data, independent of the output format.

    Without an audit run, `summary` is None and `limitations` is empty. `chapters` maps
    each chapter title to its sections. `detail_tables` are too long to print, so only the workbook has them.
    """

    title: str
    tags: Sequence[str]
    summary: ExecutiveSummary | None
    opening_sections: Sequence[Section]
    limitations: Sequence[str]
    chapters: Mapping[str, Sequence[Section]]
    detail_tables: Sequence[ReportTable]
    manifest_tables: Sequence[ReportTable]
    protocol_text: str
    # The model's status and its table of tests, which precede `summary`.
    status_section: Section | None = None
    # What identifies the report, starting with its run's id.
    references: Sequence[str] = ()
    # One row for each model, if there are several.
    model_table: ReportTable | None = None
    severity_table: ReportTable | None = None
    layer_table: ReportTable | None = None
    # The standing decision, with its reasons as notes and the open actions as its table.
    decision_summary: Section | None = None
    commentary: str = ""
    # The sections of `chapters` that the main body displays as far as it has room, most important first.
    key_sections: Sequence[Section] = ()
    slides: Sequence[Section] = ()

    @property
    def sections(self) -> list[Section]:
        """Every section, in reading order."""
        leading_sections = [self.status_section] if self.status_section else []
        return [*leading_sections, *self.opening_sections, *chain.from_iterable(self.chapters.values())]


def build_number_cell(value: float, formatter: Formatter = format_three_decimals) -> Cell:
    """Return a cell that displays `value` through `formatter`."""
    return Cell(formatter(value), value)


def build_count_cell(value: float) -> Cell:
    """Return a cell that displays `value` as an integer with thousands separators."""
    return build_number_cell(value, format_count)


def build_estimate_cell(estimate: Estimate, formatter: Formatter = format_three_decimals) -> Cell:
    """Return a cell that displays `estimate` and its interval through `formatter`."""
    return Cell(formatter(estimate.value), estimate, format_interval(estimate, formatter))


def build_rated_cell(
    rated_estimate: RatedEstimate, kind: str, formatter: Formatter = format_three_decimals
) -> Cell:
    """Return a cell with an estimate, its interval and its band.

    Parameters
    ----------
    rated_estimate : RatedEstimate
        The estimate and band.
    kind : str
        The key of `labels.BAND_LABELS` that names the band.
    formatter : Formatter
        Formats the value and bounds.
    """
    cell = build_estimate_cell(rated_estimate.estimate, formatter)
    return Cell(
        cell.text, cell.value, cell.interval, rated_estimate.band, format_band(kind, rated_estimate.band)
    )


def build_badge_cell(text: str, band: Band) -> Cell:
    """Return a cell with only a badge, labelled `text` and coloured by `band`."""
    return Cell("", band=band, verdict=text)


def format_interval(
    estimate: Estimate, formatter: Formatter = format_three_decimals, *, separator: str = "to"
) -> str:
    """Return the bounds of `estimate` through `formatter` joined by `separator`; empty if unknown."""
    low, high = formatter(estimate.low), formatter(estimate.high)
    return "" if MISSING_TEXT in (low, high) else f"{low.removesuffix(' points')} {separator} {high}"


def _export_cell(name: str, cell: Cell | str) -> dict[str, object]:
    if isinstance(cell, str):
        return {name: cell}
    if cell.value is None:
        return {name: cell.text or cell.verdict}
    values: dict[str, object] = {name: cell.value.value if isinstance(cell.value, Estimate) else cell.value}
    if isinstance(cell.value, Estimate) and cell.interval:
        values |= {f"{name}, low": cell.value.low, f"{name}, high": cell.value.high}
    return values | ({f"{name}, reading": cell.verdict} if cell.verdict else {})
