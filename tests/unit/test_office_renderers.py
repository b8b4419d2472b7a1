"""The Word and PowerPoint renderers and the print layout, on documents with extreme user text."""

import io
import zipfile
from dataclasses import replace

import docx
import pytest
from docx.shared import Mm, Pt
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import get_data_path
from PIL import ImageFont

from audit_core.audit.result import Band
from audit_core.errors import InputError
from audit_core.reporting.document import ExecutiveSummary, Report, ReportTable, Section, build_badge_cell
from audit_core.reporting.renderers import docx_template, render_report
from audit_core.reporting.renderers.blocks import CONTENT_HEIGHT, Heading, Table, estimate_height
from audit_core.reporting.renderers.print_layout import build_print_layout
from audit_core.reporting.renderers.table_layout import TableLayout
from audit_core.reporting.renderers.text_metrics import measure_text, sanitize_text, wrap_text
from tests.report_support import assert_first_page_fits, load_slides

MARKUP = '=1+1 <w:p>&amp; "x" {{ y }} \x00\x1b\ud800'
SANITIZED_MARKUP = '=1+1 <w:p>&amp; "x" {{ y }} \ufffd\ufffd\ufffd'
LONG_TEXT = "https://example.org/" + "x" * 600 + " and more words" * 60


def build_document(text, row_count=2, section_count=1):
    """Return a report with `text` in every field that can hold a user's text."""
    rows = [
        {"Name": f"Row {index}", text[:40]: text, "Status": build_badge_cell("Green", Band.BENIGN)}
        for index in range(row_count)
    ]
    rows[-1]["Status"] = build_badge_cell("Red", Band.ADVERSE)
    table = ReportTable("Tests", rows)
    section = Section("Evidence", text, text, Band.ADVERSE, "Red", tables=[table], notes=[text, text])
    short_sections = [
        Section(f"Section {index}", "Finding.", tables=[ReportTable("Table", [{"A": "1"}] * 9)])
        for index in range(section_count)
    ]
    return Report(
        title=text,
        tags=["Synthetic data"],
        summary=ExecutiveSummary("Drift", Band.ADVERSE, text, "Cause", "monitor", text, "", "Certain", []),
        opening_sections=[],
        limitations=["A limitation"],
        chapters={"Outcomes": short_sections},
        detail_tables=[],
        manifest_tables=[],
        protocol_text=text,
        status_section=section,
        severity_table=replace(table, title="Findings by severity"),
        decision_summary=Section("Decision", "The committee decided.", tables=[table], notes=[text, text]),
        commentary=text,
        key_sections=short_sections,
        slides=[section, replace(section, tables=[])],
    )


def save_document(document):
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()


def render_word(template=None):
    return docx.Document(io.BytesIO(render_report(build_document(MARKUP), ".docx", template=template)))


def list_headings(document, level):
    return [paragraph.text for paragraph in document.paragraphs if paragraph.style.name == f"Heading {level}"]


def test_word_has_headings_repeating_headers_page_numbers_and_literal_text():
    document = render_word()
    assert list_headings(document, 2)[:3] == ["Finding", "Recommended action", "Decision"]
    headings = list_headings(document, 1)
    assert {"Findings by severity", "Reviewer's commentary"} <= set(headings[: headings.index("Sign-off")])
    assert headings[headings.index("Sign-off") + 1] == "Appendix"
    assert SANITIZED_MARKUP in [paragraph.text for paragraph in document.paragraphs]
    assert [cell.text for cell in document.tables[0].rows[2].cells] == ["Row 1", SANITIZED_MARKUP, "✕\xa0Red"]
    assert len(document.element.xpath("//w:tbl/w:tr[1]/w:trPr/w:tblHeader")) == len(document.tables)
    assert document.sections[0].footer.part.element.xpath(".//w:fldSimple/@w:instr") == ["PAGE"]


def test_a_template_gives_its_styles_header_and_page_size_but_not_its_text():
    template = docx.Document()
    template.styles["Heading 1"].font.size = Pt(31)
    template.styles["Heading 2"].delete()
    template.styles["List Bullet"].delete()
    template.add_paragraph("Placeholder text")
    template.sections[0].header.paragraphs[0].text = "Letterhead"
    template.add_section().page_width = Mm(150)
    document = render_word(save_document(template))
    (section,) = document.sections
    assert document.styles["Heading 1"].font.size == Pt(31)
    assert list_headings(document, 2)[0] == "Finding"
    assert document.styles["Heading 2"].element.xpath("w:pPr/w:outlineLvl/@w:val") == ["1"]
    assert "•\tA limitation" in [paragraph.text for paragraph in document.paragraphs]
    assert section.header.paragraphs[0].text == "Letterhead"
    assert "Placeholder text" not in document.element.xml
    text_width = section.page_width - section.left_margin - section.right_margin
    assert sum(column.width for column in document.tables[0].columns) == pytest.approx(text_width, rel=0.01)


def build_archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types")
    return content.getvalue()


@pytest.mark.parametrize(
    "build_template",
    [bytes, lambda: b"text", build_archive, lambda: render_report(build_document("Text"), ".xlsx")],
)
def test_an_invalid_template_raises_an_input_error(build_template):
    with pytest.raises(InputError, match="not a readable Word document"):
        render_word(build_template())


def test_an_oversized_template_is_refused(monkeypatch):
    monkeypatch.setattr(docx_template, "MAX_UNCOMPRESSED_BYTE_COUNT", 1000)
    with pytest.raises(InputError, match="The limit is 1,000"):
        render_word(save_document(docx.Document()))


def test_a_template_is_refused_for_another_format():
    with pytest.raises(InputError, match=r"only to a \.docx report, not to '\.pptx'"):
        render_report(build_document("Text"), ".pptx", template=b"")


def test_powerpoint_has_editable_tables_and_literal_text():
    _, table_slide, list_slide = load_slides(render_report(build_document(MARKUP), ".pptx"))
    table = next(shape.table for shape in table_slide.shapes if shape.has_table)
    assert table_slide.shapes.title.text == "Evidence"
    assert table.cell(1, 1).text == SANITIZED_MARKUP
    assert f"{SANITIZED_MARKUP}\n{SANITIZED_MARKUP}" in [shape.text for shape in list_slide.shapes]


def test_a_long_table_continues_on_further_slides_and_long_text_is_whole_in_the_notes():
    slides = load_slides(render_report(build_document(LONG_TEXT, row_count=7), ".pptx"))
    tables = [shape.table for slide in slides for shape in slide.shapes if shape.has_table]
    assert len(tables) > 1
    names = [row.cells[0].text for table in tables for row in list(table.rows)[1:]]
    assert names == [f"Row {index}" for index in range(7)]
    assert LONG_TEXT in slides[1].notes_slide.notes_text_frame.text


def test_the_main_body_stays_within_eight_pages_and_the_appendix_has_the_rest():
    report = build_document(LONG_TEXT, row_count=30, section_count=40)
    assert_first_page_fits(report)
    blocks = build_print_layout(report)
    second_page_index, appendix_index = (
        index for index, block in enumerate(blocks) if isinstance(block, Heading) and block.starts_page
    )
    assert estimate_height(blocks[second_page_index:appendix_index]) <= 7 * CONTENT_HEIGHT
    first_table = next(block.table for block in blocks if isinstance(block, Table))
    assert first_table.rows[-1]["Status"].verdict == "Red"
    appendix = blocks[appendix_index:]
    assert report.status_section.tables[0] in [block.table for block in appendix if isinstance(block, Table)]
    headings = {block.text for block in appendix if isinstance(block, Heading)}
    assert {section.title for section in report.key_sections} <= headings


@pytest.mark.parametrize(
    ("vintages", "expected_keys"),
    [(["2013", "2014"], ["Vintage"]), (["2013", "2013"], ["Vintage", "Grade"])],
)
def test_a_wide_table_is_split_and_repeats_the_columns_that_identify_a_row(vintages, expected_keys):
    shares = {f"To grade {index}": "100.0%" for index in range(30)}
    rows = [
        {"Vintage": vintage, "Grade": grade} | shares for vintage, grade in zip(vintages, "AB", strict=True)
    ]
    parts = TableLayout(ReportTable("Migration", rows), 510, 8).split_columns()
    key_count = len(expected_keys)
    assert len(parts) > 1
    assert [part.table.columns[:key_count] for part in parts] == [expected_keys] * len(parts)
    assert [name for part in parts for name in part.table.columns[key_count:]] == list(rows[0])[key_count:]


@given(st.text(), st.integers(10, 200))
def test_wrapping_keeps_every_character_within_the_width(text, width):
    lines = wrap_text(text, width, 10)
    assert "".join(lines) == sanitize_text(text)
    assert max(measure_text(line.rstrip(), 10) for line in lines) <= width + 1e-9


def test_the_width_estimate_is_close_to_a_real_font():
    text = "The review vintage's default rate is 12.4%, against 8.7% expected (Gini 0.33)."
    # DejaVu Sans is about an eighth wider than Arial.
    font_width = ImageFont.truetype(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", 100).getlength(text)
    assert 0.87 < measure_text(text, 100) / font_width < 1
