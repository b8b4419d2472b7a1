"""Column widths, row heights and splitting of tables on a page of fixed size. Lengths are in points."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from audit_core.audit.result import Band
from audit_core.reporting.document import Cell, ReportTable
from audit_core.reporting.formatting import format_count
from audit_core.reporting.renderers.band_styles import format_badge
from audit_core.reporting.renderers.text_metrics import measure_text, truncate_text, wrap_text

HORIZONTAL_PADDING, VERTICAL_PADDING, LINE_SPACING = 4.0, 2.5, 1.25
BOLD_WIDTH_FACTOR = 1.08
# In ems. A longer word is broken instead of widening its column.
MAX_WORD_WIDTH, MAX_PREFERRED_WIDTH, BADGE_PADDING = 11.0, 45.0, 2.6
# In ems, for a column that readers fill in.
BLANK_COLUMN_WIDTH = 7.0
SEVERITY_ORDER = (Band.ADVERSE, Band.MIDDLE, Band.INCONCLUSIVE, Band.NOT_ASSESSABLE, Band.BENIGN)


@dataclass(frozen=True)
class TableLayout:
    """`table` laid out across `width` at `font_size`."""

    table: ReportTable
    width: float
    font_size: float

    @cached_property
    def column_widths(self) -> dict[str, float]:
        """The width of each column. They sum to `width`."""
        ranges = self._width_ranges
        min_total, preferred_total = (sum(bounds) for bounds in zip(*ranges.values(), strict=True))
        if preferred_total <= self.width:
            extra_width = (self.width - preferred_total) / len(ranges)
            return {name: high + extra_width for name, (_, high) in ranges.items()}
        if min_total >= self.width:
            return {name: low * self.width / min_total for name, (low, _) in ranges.items()}
        # The total height is least if each column's share grows with the square root of its text length.
        weights = {
            name: math.sqrt(1 + sum(len(format_cell(row.get(name, ""))) for row in self.table.rows))
            for name in ranges
        }
        widths, spare_width = {}, self.width - min_total
        for name in sorted(ranges, key=lambda name: (ranges[name][1] - ranges[name][0]) / weights[name]):
            low, high = ranges[name]
            widths[name] = min(high, low + spare_width * weights[name] / sum(weights.values()))
            spare_width -= widths[name] - low
            del weights[name]
        return {name: widths[name] for name in ranges}

    @cached_property
    def row_heights(self) -> list[float]:
        """The height of the header, then of each row."""
        header = {name: name for name in self.column_widths}
        return [
            self._measure_row(header, self.font_size * BOLD_WIDTH_FACTOR),
            *(self._measure_row(row, self.font_size) for row in self.table.rows),
        ]

    def split_columns(self) -> list[TableLayout]:
        """Return layouts that each fit `width` without breaking words, and repeat the key columns."""
        columns = list(self._width_ranges)
        first_cells = {format_cell(row.get(columns[0], "")) for row in self.table.rows}
        key_count = 1 if len(first_cells) == len(self.table.rows) else 2
        groups = [columns[: key_count + 1]]
        for name in columns[key_count + 1 :]:
            if sum(self._width_ranges[column][0] for column in (*groups[-1], name)) > self.width:
                groups.append(columns[:key_count])
            groups[-1].append(name)
        if len(groups) == 1:
            return [self]
        tables = [
            ReportTable(
                f"{self.table.title} ({number} of {len(groups)})",
                [{name: row.get(name, "") for name in group} for row in self.table.rows],
                self.table.caption if number == len(groups) else "",
            )
            for number, group in enumerate(groups, 1)
        ]
        return [replace(self, table=table) for table in tables]

    def truncate_cells(self, max_line_count: int) -> TableLayout:
        """Return the layout with each plain-text cell truncated to `max_line_count` lines."""
        rows = [
            {
                name: truncate_text(cell, width - 2 * HORIZONTAL_PADDING, self.font_size, max_line_count)
                if isinstance(cell := row.get(name, ""), str)
                else cell
                for name, width in self.column_widths.items()
            }
            for row in self.table.rows
        ]
        return replace(self, table=replace(self.table, rows=rows))

    def truncate_rows(self, max_height: float, location: str) -> TableLayout:
        """Return the layout with the most severe rows that fit `max_height`, and at least one.

        Its caption counts the omitted rows, and says that they are in `location`.
        """
        rows, (height, *row_heights) = self.table.rows, self.row_heights
        kept_indices: list[int] = []
        for index in sorted(range(len(rows)), key=lambda index: _rank_severity(rows[index])):
            height += row_heights[index]
            if height > max_height and kept_indices:
                caption = f"{len(kept_indices)} of {format_count(len(rows))} rows. All are in {location}."
                kept_rows = [rows[kept_index] for kept_index in sorted(kept_indices)]
                return replace(self, table=replace(self.table, rows=kept_rows, caption=caption))
            kept_indices.append(index)
        return self

    def paginate_rows(self, max_height: float) -> Iterator[range]:
        """Yield the row indices of each page of `max_height`, which includes a header."""
        header_height, *row_heights = self.row_heights
        start_index, height = 0, header_height
        for index, row_height in enumerate(row_heights):
            if height + row_height > max_height and index > start_index:
                yield range(start_index, index)
                start_index, height = index, header_height
            height += row_height
        yield range(start_index, len(row_heights))

    @cached_property
    def _width_ranges(self) -> dict[str, tuple[float, float]]:
        """The minimum width of each column, and the width at which its cells would not wrap."""
        ranges = {name: self._measure_column(name, is_compact=False) for name in self.table.columns}
        if sum(low for low, _ in ranges.values()) <= self.width:
            return ranges
        return {name: self._measure_column(name, is_compact=True) for name in ranges}

    def _measure_column(self, name: str, *, is_compact: bool) -> tuple[float, float]:
        """Return the width range of column `name`. If `is_compact`, its intervals may wrap."""
        cells = [row.get(name, "") for row in self.table.rows]
        lines = [line for cell in cells for line in _list_cell_lines(cell)]
        word_widths = [measure_text(word, BOLD_WIDTH_FACTOR) for word in name.split()]
        word_widths += [measure_text(word, 1) + padding for text, padding in lines for word in text.split()]
        if not is_compact:
            word_widths += [
                measure_text(_format_interval(cell), 1) for cell in cells if isinstance(cell, Cell)
            ]
            word_widths += [] if any(map(format_cell, cells)) else [BLANK_COLUMN_WIDTH]
        word_width = max(word_widths, default=1.0)
        line_width = max([word_width, *(measure_text(text, 1) + padding for text, padding in lines)])
        margin = 2 * HORIZONTAL_PADDING + 1
        return (
            min(word_width, MAX_WORD_WIDTH) * self.font_size + margin,
            min(line_width, MAX_PREFERRED_WIDTH) * self.font_size + margin,
        )

    def _measure_row(self, row: Mapping[str, Cell | str], font_size: float) -> float:
        line_count = max(
            sum(
                len(wrap_text(text, width - 2 * HORIZONTAL_PADDING - padding * font_size, font_size))
                for text, padding in _list_cell_lines(row.get(name, ""))
            )
            for name, width in self.column_widths.items()
        )
        return max(line_count, 1) * self.font_size * LINE_SPACING + 2 * VERTICAL_PADDING + 1


def format_cell(cell: Cell | str) -> str:
    """Return the text of `cell`, with its value, its interval and its badge on separate lines."""
    if isinstance(cell, str):
        return cell
    badge = format_badge(cell.verdict, cell.band) if cell.band else ""
    return "\n".join(filter(None, [cell.text, _format_interval(cell), badge]))


def _format_interval(cell: Cell) -> str:
    return f"({cell.interval})" if cell.interval else ""


def _list_cell_lines(cell: Cell | str) -> list[tuple[str, float]]:
    """Return each line of `cell`, with the width in ems that its decoration adds."""
    if isinstance(cell, str):
        return [(line, 0.0) for line in cell.split("\n")]
    lines = [(text, 0.0) for text in (cell.text, _format_interval(cell)) if text]
    return [*lines, (cell.verdict, BADGE_PADDING)] if cell.band else lines


def _rank_severity(row: Mapping[str, Cell | str]) -> int:
    ranks = [SEVERITY_ORDER.index(cell.band) for cell in row.values() if isinstance(cell, Cell) and cell.band]
    return min(ranks, default=len(SEVERITY_ORDER))
