"""The Word renderer. Blocks are written as XML, because python-docx's table API is quadratic in the cells."""

import html
import io
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from docx.document import Document
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.oxml.shape import CT_Inline
from docx.shared import Pt

from audit_core.reporting.document import Cell, Report
from audit_core.reporting.renderers.band_styles import BAND_FILLS, format_badge
from audit_core.reporting.renderers.blocks import (
    CHART_WIDTH,
    CONTENT_WIDTH,
    FORM_ROW_HEIGHT,
    MAX_UNSPLIT_HEIGHT,
    Block,
    Contents,
    Figure,
    Heading,
    Paragraph,
    Table,
)
from audit_core.reporting.renderers.chart_image import render_chart_image
from audit_core.reporting.renderers.docx_template import (
    PARAGRAPH_STYLES,
    TABLE_STYLE,
    TWIPS_PER_POINT,
    open_template,
)
from audit_core.reporting.renderers.print_layout import build_print_layout
from audit_core.reporting.renderers.table_layout import TableLayout, format_cell
from audit_core.reporting.renderers.text_metrics import sanitize_text, truncate_text

STYLE_NAMES = {
    "title": "Title",
    "subtitle": "Subtitle",
    "normal": "Normal",
    "finding": "Report Finding",
    "note": "Caption",
    "bullet": "List Bullet",
    "code": "Report Code",
}
# Relative to Arial, whose widths `text_metrics` estimates.
CALIBRI_WIDTH_FACTOR = 0.93
MAX_PROPERTY_LENGTH = 255
KEEP_WITH_NEXT = "<w:keepNext/>"


def render_docx(report: Report, template: bytes | None = None) -> bytes:
    """Return `report` as a Word document in the styles of the .docx file `template`, if there is one.

    Raises `InputError` if `template` is not a Word document.
    """
    document = open_template(template)
    writer, blocks = DocumentWriter(document), build_print_layout(report)
    for block, next_block in zip(blocks, [*blocks[1:], None], strict=True):
        writer.write_block(block, next_block)
    writer.write_footer(
        " · ".join([truncate_text(report.title, 250, 8, 1), *report.references[:1], *report.tags])
    )
    properties = document.core_properties
    properties.title = sanitize_text(f"Model review: {report.title}")[:MAX_PROPERTY_LENGTH]
    properties.author, properties.last_modified_by, properties.comments = "Vintage Audit", "", ""
    properties.created = properties.modified = datetime.now(UTC)
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()


class DocumentWriter:
    """Appends blocks to `document`, which has every style in `PARAGRAPH_STYLES`."""

    def __init__(self, document: Document) -> None:
        self.document, self.picture_count = document, 0
        self.style_ids = {
            name: html.escape(document.styles[name].style_id) for name in (*PARAGRAPH_STYLES, TABLE_STYLE)
        }
        self.has_list_numbering = bool(document.styles["List Bullet"].element.xpath("w:pPr/w:numPr"))
        normal_font = document.styles["Normal"].font
        font_size = document.styles["Report Table Text"].font.size or normal_font.size or Pt(11)
        self.table_font_size = font_size.pt * (CALIBRI_WIDTH_FACTOR if normal_font.name == "Calibri" else 1)
        section = document.sections[-1]
        margins = (section.left_margin or 0) + (section.right_margin or 0) + (section.gutter or 0)
        self.width = (section.page_width - margins) / Pt(1) if section.page_width else CONTENT_WIDTH

    def write_block(self, block: Block, next_block: Block | None) -> None:
        """Append `block`. `next_block` decides whether a page break may follow it."""
        match block:
            case Heading():
                properties = KEEP_WITH_NEXT + ("<w:pageBreakBefore/>" if block.starts_page else "")
                self._append_xml(
                    self._build_paragraph(f"Heading {block.level}", _build_run(block.text), properties)
                )
            case Contents():
                self._write_paragraph(Paragraph(", ".join(block.titles), lead=f"{block.chapter}:"))
            case Paragraph():
                self._write_paragraph(block, keep_with_next=isinstance(next_block, Figure))
            case Figure():
                self._write_figure(block)
            case Table():
                # A template may have a narrower page or a larger font than `block` was laid out for.
                layout = TableLayout(block.table, self.width, self.table_font_size)
                for index, part in enumerate(layout.split_columns()):
                    if index:
                        self._write_paragraph(Paragraph("Continued", "note"), keep_with_next=True)
                    self._write_table(replace(block, layout=part))

    def write_footer(self, text: str) -> None:
        """Add `text` to the footers, with the page number unless the template displays one."""
        section = self.document.sections[-1]
        page_parts = [(section.header, section.footer)]
        if section.different_first_page_header_footer:
            page_parts.append((section.first_page_header, section.first_page_footer))
        if self.document.settings.odd_and_even_pages_header_footer:
            page_parts.append((section.even_page_header, section.even_page_footer))
        for header, footer in page_parts:
            runs = _build_run(text)
            field_codes = [
                code
                for container in (header, footer)
                for code in container.part.element.xpath(".//w:instrText/text() | .//w:fldSimple/@w:instr")
            ]
            if not any(code.split()[:1] == ["PAGE"] for code in field_codes):
                runs += f'{_build_run(" · Page ")}<w:fldSimple w:instr="PAGE">{_build_run("1")}</w:fldSimple>'
            paragraph = self._build_paragraph("Footer", runs)
            footer.part.element.extend(parse_xml(f"<w:ftr {nsdecls('w')}>{paragraph}</w:ftr>"))

    def _append_xml(self, xml: str) -> None:
        for element in parse_xml(f"<w:body {nsdecls('w')}>{xml}</w:body>"):
            self.document.element.body[-1].addprevious(element)

    def _build_paragraph(self, style: str, runs: str, properties: str = "") -> str:
        return f'<w:p><w:pPr><w:pStyle w:val="{self.style_ids[style]}"/>{properties}</w:pPr>{runs}</w:p>'

    def _write_paragraph(self, block: Paragraph, *, keep_with_next: bool = False) -> None:
        lead, properties = block.lead, KEEP_WITH_NEXT if keep_with_next else ""
        if block.style == "finding":
            lead = f"{format_badge(lead, block.band)}." if block.band else ""
            borders = "".join(
                f'<w:{side} w:val="single" w:sz="4" w:space="4" w:color="{BAND_FILLS[block.band]}"/>'
                for side in ("top", "left", "bottom", "right")
            )
            properties += f"<w:keepLines/><w:pBdr>{borders}</w:pBdr>{_build_shading(BAND_FILLS[block.band])}"
            properties += '<w:ind w:left="90" w:right="90"/>'
        runs = (_build_run(f"{lead} ", is_bold=True) if lead else "") + _build_run(block.text)
        if block.style == "bullet" and not self.has_list_numbering:
            runs = f"<w:r><w:t>•</w:t><w:tab/></w:r>{runs}"
        self._append_xml(self._build_paragraph(STYLE_NAMES[block.style], runs, properties))

    def _write_figure(self, block: Figure) -> None:
        image = render_chart_image(block.chart, CHART_WIDTH, block.pixel_height)
        relationship_id, _ = self.document.part.get_or_add_image(io.BytesIO(image))
        self.picture_count += 1
        width = min(self.width, CONTENT_WIDTH)
        size = Pt(width), Pt(width * block.pixel_height / CHART_WIDTH)
        picture = CT_Inline.new_pic_inline(self.picture_count, relationship_id, "chart.png", *size)
        picture.docPr.set("descr", sanitize_text(block.description))
        # An exact line height in a template would crop the picture.
        spacing = '<w:spacing w:line="240" w:lineRule="auto"/><w:ind w:left="0" w:firstLine="0"/>'
        self._append_xml(self._build_paragraph("Normal", "<w:r/>", spacing))
        self.document.element.body[-2][-1].add_drawing(picture)

    def _write_table(self, block: Table) -> None:
        layout, table = block.layout, block.layout.table
        widths = {name: round(width * TWIPS_PER_POINT) for name, width in layout.column_widths.items()}
        alignments = {name: '<w:jc w:val="right"/>' if table.is_numeric(name) else "" for name in widths}
        rows: list[Mapping[str, Cell | str]] = [{name: name for name in widths}, *table.rows]
        row_elements = []
        for index, (row, height) in enumerate(zip(rows, layout.row_heights, strict=True)):
            properties = "<w:cantSplit/>" if height < MAX_UNSPLIT_HEIGHT else ""
            if index == 0:
                properties += "<w:tblHeader/>"
            elif block.is_form:
                properties += f'<w:trHeight w:val="{round(FORM_ROW_HEIGHT * TWIPS_PER_POINT)}"/>'
            keep = KEEP_WITH_NEXT if index == 0 or (block.is_unsplit and index < len(rows) - 1) else ""
            cells = "".join(
                self._build_cell(row.get(name, ""), width, keep + alignments[name])
                for name, width in widths.items()
            )
            row_elements.append(f"<w:tr><w:trPr>{properties}</w:trPr>{cells}</w:tr>")
        grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths.values())
        self._append_xml(
            f'<w:tbl><w:tblPr><w:tblStyle w:val="{self.style_ids[TABLE_STYLE]}"/>'
            f'<w:tblW w:w="{sum(widths.values())}" w:type="dxa"/><w:tblLayout w:type="fixed"/>'
            '<w:tblLook w:val="0420" w:firstRow="1" w:noVBand="1"/></w:tblPr>'
            f"<w:tblGrid>{grid}</w:tblGrid>{''.join(row_elements)}</w:tbl>"
        )

    def _build_cell(self, cell: Cell | str, width: int, properties: str) -> str:
        shading = _build_shading(BAND_FILLS[cell.band]) if isinstance(cell, Cell) and cell.band else ""
        paragraph = self._build_paragraph("Report Table Text", _build_run(format_cell(cell)), properties)
        return f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{shading}</w:tcPr>{paragraph}</w:tc>'


def _build_run(text: str, *, is_bold: bool = False) -> str:
    lines = html.escape(sanitize_text(text)).split("\n")
    content = "<w:br/>".join(f'<w:t xml:space="preserve">{line}</w:t>' for line in lines)
    return f"<w:r>{'<w:rPr><w:b/></w:rPr>' if is_bold else ''}{content}</w:r>"


def _build_shading(fill: str) -> str:
    return f'<w:shd w:val="clear" w:color="auto" w:fill="{fill}"/>'
