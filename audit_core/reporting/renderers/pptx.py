"""The PowerPoint renderer. Text is measured and fitted, because only PowerPoint's editor shrinks it."""

import html
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pptx
from pptx.dml.color import RGBColor
from pptx.enum.text import MSO_ANCHOR, MSO_AUTO_SIZE, PP_ALIGN
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Pt

from audit_core.reporting.document import Cell, Report, ReportTable, Section
from audit_core.reporting.renderers.band_styles import (
    BAND_FILLS,
    BORDER_COLOUR,
    HEADER_FILL,
    MUTED_COLOUR,
    TEXT_COLOUR,
    format_badge,
)
from audit_core.reporting.renderers.chart_image import render_chart_image
from audit_core.reporting.renderers.table_layout import (
    HORIZONTAL_PADDING,
    VERTICAL_PADDING,
    TableLayout,
    format_cell,
)
from audit_core.reporting.renderers.text_metrics import sanitize_text, truncate_text, wrap_text

# Lengths are in points.
SLIDE_WIDTH, SLIDE_HEIGHT, MARGIN, CONTENT_TOP, CONTENT_BOTTOM = 960, 540, 30, 60, 512
CONTENT_WIDTH, GAP, TEXT_INSET, LINE_SPACING = SLIDE_WIDTH - 2 * MARGIN, 6, 6, 1.22
TEXT_WIDTH, BULLET_INDENT = CONTENT_WIDTH - 2 * TEXT_INSET, 20
MIN_FONT_SIZE, TITLE_FONT_SIZE, TABLE_FONT_SIZES, MAX_CELL_LINE_COUNT = 11, 24, (16, 14, 12, 11), 6
PIXELS_PER_POINT, CHART_FONT_SIZE = 4 / 3, 18
TITLE_LAYOUT_INDEX, TITLE_ONLY_LAYOUT_INDEX = 0, 5
MAX_PROPERTY_LENGTH = 255


@dataclass(frozen=True)
class FittedText:
    """`paragraphs` that take `height` at `font_size`."""

    paragraphs: Sequence[str]
    font_size: int
    height: float


def render_pptx(report: Report) -> bytes:
    """Return a title slide, the slides of `report`, and the table behind each chart as a supporting slide."""
    writer = PresentationWriter(report)
    for section in report.slides:
        writer.write_section(section)
    displayed_tables = [section.main_table for section in report.slides if not section.chart]
    for section in report.slides:
        if (table := section.main_table) and table.rows and table not in displayed_tables:
            writer.write_supporting_table(section.title, table)
    content = io.BytesIO()
    writer.presentation.save(content)
    return content.getvalue()


def fit_text(paragraphs: Sequence[str], max_font_size: int, max_height: float) -> FittedText:
    """Return `paragraphs` at the largest font size that fits `max_height`, truncated if none does."""
    width = TEXT_WIDTH - BULLET_INDENT

    def measure_height(texts: Sequence[str], font_size: int) -> float:
        line_count = sum(len(wrap_text(text, width, font_size)) for text in texts)
        return line_count * font_size * LINE_SPACING + (len(texts) + 1) * GAP if texts else 0.0

    for font_size in range(max_font_size, MIN_FONT_SIZE - 1, -1):
        if (height := measure_height(paragraphs, font_size)) <= max_height:
            return FittedText(paragraphs, font_size, height)
    max_line_count = int((max_height - 2 * GAP) / (MIN_FONT_SIZE * LINE_SPACING))
    truncated = [truncate_text("\n".join(paragraphs), width, MIN_FONT_SIZE, max_line_count)]
    return FittedText(truncated, MIN_FONT_SIZE, measure_height(truncated, MIN_FONT_SIZE))


class PresentationWriter:
    """Builds the 16:9 `presentation` of `report`, starting with its title slide."""

    def __init__(self, report: Report) -> None:
        self.presentation = presentation = pptx.Presentation()
        width_ratio = Pt(SLIDE_WIDTH) / (presentation.slide_width or 1)
        for layout in (presentation.slide_master, *presentation.slide_layouts):
            for element in layout.element.xpath(".//p:spPr/a:xfrm"):
                element.x, element.cx = round(element.x * width_ratio), round(element.cx * width_ratio)
        presentation.slide_width, presentation.slide_height = Pt(SLIDE_WIDTH), Pt(SLIDE_HEIGHT)
        presentation.element.sldSz.attrib.pop("type", None)
        self.layout = presentation.slide_layouts[TITLE_ONLY_LAYOUT_INDEX]
        title = self.layout.placeholders[0]
        title.left, title.top, title.width, title.height = map(Pt, (MARGIN, 12, CONTENT_WIDTH, 44))
        self.footer = " · ".join(
            [truncate_text(report.title, 400, 10, 1), *report.references[:1], *report.tags]
        )
        properties = presentation.core_properties
        properties.title = sanitize_text(f"Model review: {report.title}")[:MAX_PROPERTY_LENGTH]
        properties.author, properties.last_modified_by, properties.comments = "Vintage Audit", "", ""
        properties.created = properties.modified = datetime.now(UTC)
        slide = presentation.slides.add_slide(presentation.slide_layouts[TITLE_LAYOUT_INDEX])
        slide.shapes.title.text = "Model review"
        subtitle = [truncate_text(report.title, 640, 20, 2), " · ".join([*report.references, *report.tags])]
        _set_paragraphs(
            slide.placeholders[1], [_build_paragraph(text, 20, MUTED_COLOUR) for text in subtitle]
        )

    def write_section(self, section: Section) -> None:
        """Add the slide of `section`, and further slides for table rows that do not fit on it."""
        table = section.main_table if section.main_table and section.main_table.rows else None
        lead = f"{format_badge(section.status, section.band)}. " if section.band else ""
        finding = fit_text([lead + section.finding], 20, 100)
        meaning = fit_text(section.meaning.splitlines(), *((14, 70) if section.chart else (16, 160)))
        top = CONTENT_TOP + finding.height + GAP
        height = CONTENT_BOTTOM - meaning.height - GAP - top
        pages = _paginate_table(table, height) if table and not section.chart else []
        for page_index, page in enumerate(pages or [None]):
            slide = self._add_slide(section.title + (" (continued)" if page_index else ""))
            _add_text(slide, finding, CONTENT_TOP, lead=lead, fill=BAND_FILLS[section.band])
            content_height = height
            if section.chart:
                size = round(CONTENT_WIDTH * PIXELS_PER_POINT), round(height * PIXELS_PER_POINT)
                image = io.BytesIO(render_chart_image(section.chart, *size, CHART_FONT_SIZE))
                picture = slide.shapes.add_picture(image, *map(Pt, (MARGIN, top, CONTENT_WIDTH, height)))
                picture.element.nvPicPr.cNvPr.set("descr", sanitize_text(section.finding))
            elif page:
                content_height = _add_table(slide, *page, top)
            else:
                notes = fit_text(section.notes, 20, height)
                _add_text(slide, notes, top, is_list=True)
                content_height = notes.height
            _add_text(slide, meaning, top + content_height + GAP)
            if page_index == 0:
                # The speaker notes hold any text that the slide truncates or omits.
                texts = [section.finding, section.meaning, *section.notes]
                slide.notes_slide.notes_text_frame.text = sanitize_text("\n".join(filter(None, texts)))

    def write_supporting_table(self, title: str, table: ReportTable) -> None:
        """Add the slides of `table`, which supports the slide with `title`."""
        caption = fit_text([f"{table.title}. {table.caption}"], 12, 60)
        for page in _paginate_table(table, CONTENT_BOTTOM - CONTENT_TOP - caption.height - GAP):
            slide = self._add_slide(f"Appendix: {title}")
            _add_text(slide, caption, CONTENT_TOP + _add_table(slide, *page, CONTENT_TOP) + GAP)

    def _add_slide(self, title: str) -> Any:
        slide = self.presentation.slides.add_slide(self.layout)
        title = truncate_text(title, TEXT_WIDTH - BULLET_INDENT, TITLE_FONT_SIZE, 1)
        _set_paragraphs(slide.shapes.title, [_build_paragraph("", TITLE_FONT_SIZE, lead=title)])
        slide.shapes.title.text_frame.paragraphs[0].alignment = PP_ALIGN.LEFT
        footer = slide.shapes.add_textbox(*map(Pt, (MARGIN, CONTENT_BOTTOM + 2, CONTENT_WIDTH, 20)))
        footer.text_frame.word_wrap = True
        slide_number = (
            '<a:fld id="{B6F15528-21DE-4FAA-801E-634DDDAF4B2B}" type="slidenum">'
            f"{_build_run_properties(10, MUTED_COLOUR)}<a:t>{len(self.presentation.slides)}</a:t></a:fld>"
        )
        _set_paragraphs(
            footer, [f"<a:p>{slide_number}{_build_runs(f' · {self.footer}', 10, MUTED_COLOUR)}</a:p>"]
        )
        return slide


def _paginate_table(table: ReportTable, max_height: float) -> list[tuple[TableLayout, range]]:
    """Return the layout and row indices of each slide, at the largest font size that needs only one."""
    for font_size in TABLE_FONT_SIZES:
        parts = TableLayout(table, CONTENT_WIDTH, font_size).split_columns()
        parts = [part.truncate_cells(MAX_CELL_LINE_COUNT) for part in parts]
        pages = [(part, indices) for part in parts for indices in part.paginate_rows(max_height)]
        if len(pages) == 1 and sum(parts[0].row_heights) <= max_height:
            break
    return pages


def _add_text(
    slide: Any, text: FittedText, top: float, *, lead: str = "", fill: str = "", is_list: bool = False
) -> None:
    """Add `text` at `top`, unless it is empty. `lead` is a prefix of it to set in bold."""
    if not text.paragraphs:
        return
    shape = slide.shapes.add_textbox(*map(Pt, (MARGIN, top, CONTENT_WIDTH, text.height)))
    frame = shape.text_frame
    frame.word_wrap, frame.auto_size, frame.vertical_anchor = True, MSO_AUTO_SIZE.NONE, MSO_ANCHOR.TOP
    if fill:
        shape.fill.solid()
        shape.fill.fore_color.rgb, frame.vertical_anchor = RGBColor.from_string(fill), MSO_ANCHOR.MIDDLE
    spacing = "" if fill else f'<a:spcAft><a:spcPts val="{GAP * 100}"/></a:spcAft>'
    properties = f"<a:pPr>{spacing}</a:pPr>"
    if is_list:
        indent = Pt(BULLET_INDENT)
        properties = f'<a:pPr marL="{indent}" indent="-{indent}">{spacing}<a:buChar char="•"/></a:pPr>'
    paragraphs = [
        _build_paragraph(paragraph.removeprefix(lead), text.font_size, lead=lead, properties=properties)
        for paragraph in text.paragraphs
    ]
    _set_paragraphs(shape, paragraphs)


def _add_table(slide: Any, layout: TableLayout, row_indices: range, top: float) -> float:
    """Add the header and the rows at `row_indices` of `layout` at `top`, and return their height."""
    widths, table = layout.column_widths, layout.table
    rows: list[Mapping[str, Cell | str]] = [{name: name for name in widths}]
    rows += [table.rows[index] for index in row_indices]
    heights = [layout.row_heights[0], *(layout.row_heights[index + 1] for index in row_indices)]
    shape = slide.shapes.add_table(1, len(widths), *map(Pt, (MARGIN, top, CONTENT_WIDTH, sum(heights))))
    shape.table.horz_banding = False
    for column, width in zip(shape.table.columns, widths.values(), strict=True):
        column.width = Pt(width)
    alignments = {name: "r" if table.is_numeric(name) else "l" for name in widths}
    rows_xml = "".join(
        f'<a:tr h="{Pt(height)}">'
        + "".join(
            _build_cell(row.get(name, ""), layout.font_size, alignments[name], index == 0) for name in widths
        )
        + "</a:tr>"
        for index, (row, height) in enumerate(zip(rows, heights, strict=True))
    )
    shape.element.xpath(".//a:tbl")[0][-1:] = list(parse_xml(f"<a:tbl {nsdecls('a')}>{rows_xml}</a:tbl>"))
    return sum(heights)


def _build_cell(cell: Cell | str, font_size: float, alignment: str, is_header: bool) -> str:
    text, fill = format_cell(cell), HEADER_FILL if is_header else "FFFFFF"
    if isinstance(cell, Cell) and cell.band:
        fill = BAND_FILLS[cell.band]
    lead, text = (text, "") if is_header else ("", text)
    paragraph = _build_paragraph(text, font_size, lead=lead, properties=f'<a:pPr algn="{alignment}"/>')
    borders = "".join(f'<a:ln{side} w="0"><a:noFill/></a:ln{side}>' for side in "LR") + "".join(
        f'<a:ln{side} w="6350">{_build_fill(BORDER_COLOUR)}</a:ln{side}>' for side in "TB"
    )
    horizontal, vertical = Pt(HORIZONTAL_PADDING), Pt(VERTICAL_PADDING)
    return (
        f'<a:tc><a:txBody><a:bodyPr/>{paragraph}</a:txBody><a:tcPr marL="{horizontal}" marR="{horizontal}" '
        f'marT="{vertical}" marB="{vertical}">{borders}{_build_fill(fill)}</a:tcPr></a:tc>'
    )


def _set_paragraphs(shape: Any, paragraphs: Sequence[str]) -> None:
    """Replace the one empty paragraph of `shape` with the XML `paragraphs`."""
    shape.element.txBody[-1:] = list(parse_xml(f"<a:txBody {nsdecls('a')}>{''.join(paragraphs)}</a:txBody>"))


def _build_paragraph(
    text: str, font_size: float, colour: str = TEXT_COLOUR, *, lead: str = "", properties: str = ""
) -> str:
    runs = _build_runs(lead, font_size, colour, is_bold=True) + _build_runs(text, font_size, colour)
    return f'<a:p>{properties}{runs}<a:endParaRPr sz="{round(font_size * 100)}"/></a:p>'


def _build_runs(text: str, font_size: float, colour: str, *, is_bold: bool = False) -> str:
    properties = _build_run_properties(font_size, colour, is_bold=is_bold)
    lines = html.escape(sanitize_text(text)).split("\n")
    return f"<a:br>{properties}</a:br>".join(
        f"<a:r>{properties}<a:t>{line}</a:t></a:r>" if line else "" for line in lines
    )


def _build_run_properties(font_size: float, colour: str, *, is_bold: bool = False) -> str:
    return f'<a:rPr sz="{round(font_size * 100)}" b="{int(is_bold)}">{_build_fill(colour)}</a:rPr>'


def _build_fill(colour: str) -> str:
    return f'<a:solidFill><a:srgbClr val="{colour}"/></a:solidFill>'
