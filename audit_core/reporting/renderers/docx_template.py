"""Opens a lender's Word template, or the built-in one, as an empty document with every required style."""

import copy
import io
import zipfile
from dataclasses import dataclass

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Mm, Pt, RGBColor

from audit_core.errors import ErrorCode, InputError
from audit_core.reporting.renderers.band_styles import BORDER_COLOUR, HEADER_FILL, MUTED_COLOUR, TEXT_COLOUR
from audit_core.reporting.renderers.table_layout import HORIZONTAL_PADDING, VERTICAL_PADDING

MAX_UNCOMPRESSED_BYTE_COUNT = 100_000_000
TWIPS_PER_POINT = 20
TABLE_STYLE = "Report Table"


@dataclass(frozen=True)
class ParagraphStyle:
    """The definition of a style that a template lacks. Lengths are in points; None inherits."""

    font_size: float | None = None
    space_before: float = 0
    space_after: float = 4
    is_bold: bool | None = None
    colour: str | None = None
    outline_level: int | None = None
    font_name: str | None = None


PARAGRAPH_STYLES = {
    "Normal": ParagraphStyle(10, colour=TEXT_COLOUR, font_name="Calibri"),
    "Title": ParagraphStyle(17, 0, 2, is_bold=True),
    "Subtitle": ParagraphStyle(9, colour=MUTED_COLOUR),
    "Heading 1": ParagraphStyle(14, 14, 5, is_bold=True, outline_level=0),
    "Heading 2": ParagraphStyle(12, 10, 4, is_bold=True, outline_level=1),
    "Heading 3": ParagraphStyle(10, 8, 3, is_bold=True, outline_level=2),
    "List Bullet": ParagraphStyle(space_after=3),
    "Caption": ParagraphStyle(8.5, 3, colour=MUTED_COLOUR),
    "Footer": ParagraphStyle(8, space_after=0, colour=MUTED_COLOUR),
    "Report Finding": ParagraphStyle(11, 6, 8),
    "Report Table Text": ParagraphStyle(8, space_after=0),
    "Report Code": ParagraphStyle(8, font_name="Courier New"),
}


def open_template(content: bytes | None) -> Document:
    """Return an empty document with the styles, page setup, headers and footers of a template.

    Parameters
    ----------
    content : bytes or None
        A .docx file, whose body is discarded. None selects the built-in template.

    Raises
    ------
    InputError
        If `content` is not a Word document, or is too large.
    """
    if content is None:
        return _add_missing_styles(_create_default_document())
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
        if byte_count <= MAX_UNCOMPRESSED_BYTE_COUNT:
            return _add_missing_styles(_clear_body(docx.Document(io.BytesIO(content))))
    except Exception as error:  # A damaged package raises from zipfile, zlib, lxml or python-docx.
        raise InputError(
            "The template is not a readable Word document. "
            "Open it in Word, and save it as a .docx file with no password and no macros.",
            code=ErrorCode.UNREADABLE_FILE,
        ) from error
    raise InputError(
        f"The template has {byte_count:,} bytes uncompressed. The limit is {MAX_UNCOMPRESSED_BYTE_COUNT:,}.",
        code=ErrorCode.LIMIT_EXCEEDED,
        byte_count=byte_count,
    )


def _create_default_document() -> Document:
    document = docx.Document()
    # Removing a style makes `_add_missing_styles` define it. List Bullet is kept for its numbering.
    styles = document.styles.element
    for style in styles.findall(qn("w:style")):
        is_kept = style.get(qn("w:default")) is not None or style.name_val == "List Bullet"
        if not is_kept or style.name_val == "Normal":
            styles.remove(style)
    for setting in document.settings.element.xpath("w:compat/w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(qn("w:val"), "15")
    section = document.sections[0]
    section.left_margin = section.right_margin = section.top_margin = Mm(15)
    section.bottom_margin, section.footer_distance = Mm(18), Mm(9)
    section.page_width, section.page_height = Mm(210), Mm(297)
    return document


def _clear_body(document: Document) -> Document:
    """Remove the content of `document`, keeping its last section and the headers that this inherits."""
    body = document.element.body
    section = body.get_or_add_sectPr()
    for reference in reversed(body.xpath("w:p/w:pPr/w:sectPr/*[@r:id and @w:type]")):
        reference_type = reference.get(qn("w:type"))
        if all(other.get(qn("w:type")) != reference_type for other in section.findall(reference.tag)):
            section.insert(0, copy.deepcopy(reference))
    body.clear_content()
    return document


def _add_missing_styles(document: Document) -> Document:
    for name, definition in PARAGRAPH_STYLES.items():
        if name not in document.styles:
            _add_paragraph_style(document, name, definition)
    if TABLE_STYLE not in document.styles:
        document.styles.element.append(parse_xml(_build_table_style()))
    return document


def _add_paragraph_style(document: Document, name: str, definition: ParagraphStyle) -> None:
    style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH, builtin=not name.startswith("Report"))
    style.quick_style = True
    if name == "Normal":
        style.element.default = True
    else:
        style.base_style = document.styles["Normal"]
    font, paragraph_format = style.font, style.paragraph_format
    font.name, font.bold = definition.font_name, definition.is_bold
    font.size = Pt(definition.font_size) if definition.font_size else None
    font.color.rgb = RGBColor.from_string(definition.colour) if definition.colour else None
    paragraph_format.space_before = Pt(definition.space_before)
    paragraph_format.space_after = Pt(definition.space_after)
    paragraph_format.line_spacing = 1.0
    if name == "List Bullet":
        paragraph_format.left_indent, paragraph_format.first_line_indent = Pt(12), Pt(-12)
    if definition.outline_level is not None:
        paragraph_format.keep_with_next = True
        style.element.pPr.append(
            parse_xml(f'<w:outlineLvl {nsdecls("w")} w:val="{definition.outline_level}"/>')
        )


def _build_table_style() -> str:
    borders = "".join(
        f'<w:{side} w:val="single" w:sz="4" w:space="0" w:color="{BORDER_COLOUR}"/>'
        for side in ("top", "bottom", "insideH")
    )
    paddings = (VERTICAL_PADDING, HORIZONTAL_PADDING) * 2
    margins = "".join(
        f'<w:{side} w:w="{round(padding * TWIPS_PER_POINT)}" w:type="dxa"/>'
        for side, padding in zip(("top", "left", "bottom", "right"), paddings, strict=True)
    )
    return (
        f'<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="ReportTable">'
        f'<w:name w:val="{TABLE_STYLE}"/>'
        f"<w:tblPr><w:tblBorders>{borders}</w:tblBorders><w:tblCellMar>{margins}</w:tblCellMar></w:tblPr>"
        '<w:tblStylePr w:type="firstRow"><w:rPr><w:b/></w:rPr>'
        f'<w:tcPr><w:shd w:val="clear" w:color="auto" w:fill="{HEADER_FILL}"/></w:tcPr>'
        "</w:tblStylePr></w:style>"
    )
