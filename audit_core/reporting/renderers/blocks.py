"""The blocks of a paginated report, and their estimated heights on A4. Lengths are in points."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from audit_core.audit.result import Band
from audit_core.reporting.document import ChartSpec, ReportTable
from audit_core.reporting.renderers.table_layout import TableLayout
from audit_core.reporting.renderers.text_metrics import truncate_text, wrap_text

CONTENT_WIDTH, CONTENT_HEIGHT = 510.0, 745.0
FONT_SIZE, TABLE_FONT_SIZE, LINE_SPACING = 9.5, 7.5, 1.4
# In CSS pixels, the unit of a `ChartSpec`.
CHART_WIDTH, MAX_CHART_HEIGHT = 700, 760
FORM_ROW_HEIGHT = 30.0
# A taller table or row may be split across pages.
MAX_UNSPLIT_HEIGHT = CONTENT_HEIGHT / 3
HEADING_HEIGHTS = {1: 38.0, 2: 30.0, 3: 24.0}


@dataclass(frozen=True)
class Heading:
    """A heading of `level` 1 to 3, which stays on the page of the next block. `Contents` link to `anchor`."""

    kind: ClassVar = "heading"
    text: str
    level: int
    starts_page: bool = False
    anchor: str = ""


@dataclass(frozen=True)
class Paragraph:
    """A paragraph of `text` after the bold `lead`. A finding is shaded by `band`, which `lead` names."""

    kind: ClassVar = "paragraph"
    text: str
    style: Literal["title", "subtitle", "normal", "finding", "note", "bullet", "code"] = "normal"
    lead: str = ""
    band: Band | None = None

    @property
    def font_size(self) -> float:
        """The size that heights are estimated at."""
        return {"title": 16.0, "finding": 10.5, "note": 8.0}.get(self.style, FONT_SIZE)

    @property
    def line_width(self) -> float:
        """The width of a line, less a reserve for indentation and bold type."""
        return CONTENT_WIDTH - (45 if self.style in ("title", "finding") else 15)

    def truncate_lines(self, max_line_count: int) -> Paragraph:
        """Return the paragraph with `text` truncated so that it takes at most `max_line_count` lines."""
        text = truncate_text(f"{self.lead} {self.text}", self.line_width, self.font_size, max_line_count)
        return replace(self, text=text[len(self.lead) + 1 :])


@dataclass(frozen=True)
class Contents:
    """The headings of one `chapter`, as links where the format has them."""

    kind: ClassVar = "contents"
    chapter: str
    titles: Sequence[str]


@dataclass(frozen=True)
class Figure:
    """A chart, with the `description` that a screen reader reads."""

    kind: ClassVar = "figure"
    chart: ChartSpec
    description: str

    @property
    def pixel_height(self) -> int:
        """The printed height. Only a chart with a label for each row or point needs its on-screen height."""
        layout = self.chart["layout"]
        has_labels = "ticktext" in layout["yaxis"] or any(
            annotation.get("showarrow") for annotation in layout["annotations"]
        )
        return min(layout["height"], MAX_CHART_HEIGHT if has_labels else 290)


@dataclass(frozen=True)
class Table:
    """A table without its title and caption. If `is_form`, its rows have room for handwriting."""

    kind: ClassVar = "table"
    layout: TableLayout
    is_form: bool = False

    @property
    def table(self) -> ReportTable:
        """The rows to display."""
        return replace(self.layout.table, caption="")

    @property
    def is_unsplit(self) -> bool:
        """Whether the table is short enough to stay on one page."""
        return sum(self.layout.row_heights) < MAX_UNSPLIT_HEIGHT


type Block = Heading | Paragraph | Contents | Figure | Table


def create_table_layout(table: ReportTable) -> TableLayout:
    """Return `table` laid out across the page."""
    return TableLayout(table, CONTENT_WIDTH, TABLE_FONT_SIZE)


def estimate_height(blocks: Iterable[Block]) -> float:
    """Return an upper estimate of the height of `blocks` in the built-in styles."""
    return sum(map(_estimate_block_height, blocks))


def count_pages(groups: Iterable[Sequence[Block]]) -> int:
    """Return the estimated page count of `groups`, each of which moves to a new page if it does not fit."""
    page_count, used_height = 1, 0.0
    for height in map(estimate_height, groups):
        if used_height and used_height + height > CONTENT_HEIGHT:
            page_count, used_height = page_count + 1, 0.0
        full_page_count, used_height = divmod(used_height + height, CONTENT_HEIGHT)
        page_count += int(full_page_count)
    return page_count


def _estimate_block_height(block: Block) -> float:
    match block:
        case Heading():
            return HEADING_HEIGHTS[block.level]
        case Figure():
            return block.pixel_height * CONTENT_WIDTH / CHART_WIDTH + 6
        case Table():
            heights = block.layout.row_heights
            return (FORM_ROW_HEIGHT * len(heights) if block.is_form else sum(heights)) + 6
        case Contents():
            return _estimate_block_height(Paragraph(", ".join(block.titles), lead=block.chapter))
    lines = wrap_text(f"{block.lead} {block.text}", block.line_width, block.font_size)
    return len(lines) * block.font_size * LINE_SPACING + (18 if block.style == "finding" else 5)
