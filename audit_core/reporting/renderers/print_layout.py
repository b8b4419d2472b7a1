"""Arranges a `Report` as a first page, a main body and an appendix, for the HTML and Word renderers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from audit_core.reporting.document import Report, ReportTable, Section
from audit_core.reporting.renderers.blocks import (
    CONTENT_HEIGHT,
    Block,
    Contents,
    Figure,
    Heading,
    Paragraph,
    Table,
    count_pages,
    create_table_layout,
    estimate_height,
)
from audit_core.reporting.renderers.table_layout import TableLayout, format_cell

MAX_BODY_PAGE_COUNT = 8
# For the first page, and for one page of error in the height estimates.
RESERVED_PAGE_COUNT = 2
MAX_BODY_TABLE_HEIGHT, MAX_MODEL_TABLE_HEIGHT, CAPTION_HEIGHT = 400.0, 130.0, 24.0
MAX_CELL_LINE_COUNT, MAX_COMMENTARY_LINE_COUNT = 4, 45
APPENDIX_TITLE = "Appendix"
FRAMEWORK_NOTE = (
    "The evidence is arranged under the three elements of validation in SR 11-7, and in SR 26-2, which "
    "replaced it in April 2026. That arrangement is no claim of compliance with either."
)
SIGN_OFF_TABLE = ReportTable(
    "Sign-off",
    [
        {"Role": role, "Name": "", "Signature": "", "Date": ""}
        for role in ("Reviewer", "Model owner", "Committee chair")
    ],
)


def build_print_layout(report: Report) -> list[Block]:
    """Return the blocks of `report` in reading order. What the main body truncates is in the appendix."""
    first_page = _build_first_page(report)
    opening_groups = _build_opening_groups(report)
    closing_groups: list[list[Block]] = [
        [Heading("Limitations", 1), *_build_bullets(report.limitations)] if report.limitations else [],
        [Heading("Sign-off", 1), Table(create_table_layout(SIGN_OFF_TABLE), is_form=True)],
    ]
    evidence_groups: list[list[Block]] = []
    body_titles = set()
    for section in report.key_sections:
        group: list[Block] = [] if evidence_groups else [Heading("Key evidence", 1)]
        group += _build_section_summary(section)
        if section.main_table and not section.chart:
            group += _build_body_table(section.main_table)
        page_count = count_pages([*opening_groups, *evidence_groups, group, *closing_groups])
        if page_count <= MAX_BODY_PAGE_COUNT - RESERVED_PAGE_COUNT:
            evidence_groups.append(group)
            body_titles.add(section.title)
    first_heading, *body = chain(*opening_groups, *evidence_groups, *closing_groups)
    assert isinstance(first_heading, Heading)
    blocks = [*first_page, replace(first_heading, starts_page=True), *body]
    printed_tables = [block.layout.table for block in blocks if isinstance(block, Table)]
    return [*blocks, *_build_appendix(report, body_titles, printed_tables)]


def _build_first_page(report: Report) -> list[Block]:
    """Return the status, finding, action and decision. The status tables take the height that is left."""
    header: list[Block] = [
        Paragraph(f"Model review: {report.title}", "title").truncate_lines(2),
        Paragraph(" · ".join([*report.references, *report.tags]), "subtitle"),
    ]
    statements: list[Block] = []
    tables: list[tuple[ReportTable, float]] = []
    if status := report.status_section:
        header.append(_build_finding(status).truncate_lines(4))
        tables += [(report.model_table, MAX_MODEL_TABLE_HEIGHT)] if report.model_table else []
        tables += [(table, CONTENT_HEIGHT) for table in _list_status_tables(report)]
    if summary := report.summary:
        finding = " ".join(filter(None, [summary.headline, summary.cost]))
        statements += [
            Heading("Finding", 2),
            Paragraph(finding, "finding", summary.title, summary.band).truncate_lines(8),
            Heading("Recommended action", 2),
            Paragraph(summary.advice, lead=f"{summary.action_label}.").truncate_lines(6),
        ]
    elif report.key_sections:
        section = report.key_sections[0]
        header += [Heading("Finding", 2), _build_finding(section)]
        tables += [(table, CONTENT_HEIGHT) for table in section.tables[:1] if table.rows]
    if decision := report.decision_summary:
        statements += [Heading("Decision", 2), Paragraph(decision.finding)]
        statements += [Paragraph(" ".join(note.split())).truncate_lines(3) for note in decision.notes]
    for table, max_height in tables:
        title: list[Block] = [Heading(table.title, 3)]
        free_height = CONTENT_HEIGHT - estimate_height([*header, *title, *statements]) - CAPTION_HEIGHT
        if table is tables[0][0] or free_height > 2 * CAPTION_HEIGHT:
            layout = create_table_layout(replace(table, caption="")).truncate_cells(MAX_CELL_LINE_COUNT)
            header += _build_table(layout.truncate_rows(min(max_height, free_height), "the appendix"))
    return [*header, *statements]


def _list_status_tables(report: Report) -> Sequence[ReportTable]:
    """Return the table of validation tests or, for a run that has none, the table of layers."""
    status = report.status_section
    return status.tables if status and status.tables else list(filter(None, [report.layer_table]))


def _build_opening_groups(report: Report) -> list[list[Block]]:
    """Return the groups of blocks that precede the evidence. The first block is a heading."""
    groups: list[list[Block]] = []
    if table := report.severity_table:
        rows = _build_body_table(table)[1:] if table.rows else [Paragraph(table.caption)]
        groups.append([Heading(table.title, 1), *rows])
    if report.decision_summary and (actions := report.decision_summary.main_table) and actions.rows:
        groups.append([Heading(actions.title, 1), *_build_body_table(actions)[1:]])
    commentary = Paragraph(report.commentary).truncate_lines(MAX_COMMENTARY_LINE_COUNT).text
    paragraphs = [Paragraph(line) for line in commentary.splitlines() if line.strip()]
    if commentary != report.commentary:
        paragraphs.append(Paragraph("The whole commentary is in the appendix, under Decision.", "note"))
    groups.append([Heading("Reviewer's commentary", 1), *(paragraphs or [Paragraph("None is recorded.")])])
    if summary := report.summary:
        groups.append(
            [
                Heading("Assessment", 1),
                Paragraph(summary.cause, lead="Likely cause."),
                Paragraph(summary.certainty, lead="Confidence."),
                *_build_bullets(summary.other_findings),
            ]
        )
    if report.layer_table and report.layer_table not in _list_status_tables(report):
        groups.append(_build_body_table(report.layer_table))
    return groups


def _build_appendix(
    report: Report, body_titles: set[str], printed_tables: Sequence[ReportTable]
) -> list[Block]:
    """Return the appendix, without the charts of `body_titles` or the tables in `printed_tables`."""
    record_sections = list(report.opening_sections)
    if (status := report.status_section) and (summary := report.summary):
        # The first page may have truncated any of these.
        notes = [summary.headline, summary.cost, f"{summary.action_label}. {summary.advice}"]
        tables = [*_list_status_tables(report), *filter(None, [report.severity_table])]
        record_sections.insert(0, replace(status, notes=list(filter(None, notes)), tables=tables))
    chapters = {"Record of the review": record_sections, **report.chapters}
    chapters = {title: sections for title, sections in chapters.items() if sections}
    blocks: list[Block] = [Heading(APPENDIX_TITLE, 1, starts_page=True)]
    blocks += [
        Contents(title, [section.title for section in sections]) for title, sections in chapters.items()
    ]
    blocks.append(Paragraph(f"{FRAMEWORK_NOTE} The workbook of all tables has further detail.", "note"))
    printed_rows = [_list_filled_cells(table) for table in printed_tables]
    for title, sections in chapters.items():
        blocks.append(Heading(f"{APPENDIX_TITLE}: {title}", 1))
        for section in sections:
            is_in_body = section.title in body_titles
            blocks += _build_section_summary(
                replace(section, chart=None, meaning="") if is_in_body else section, anchor=section.title
            )
            blocks += _build_bullets(section.notes)
            for chart_title, chart in section.more_charts.items():
                blocks += [Heading(chart_title, 3), Figure(chart, chart_title)]
            for table in section.tables:
                if table.rows and table.printed and _list_filled_cells(table) not in printed_rows:
                    blocks += _build_table(create_table_layout(table))
    blocks.append(Heading(f"{APPENDIX_TITLE}: Protocol and manifest", 1))
    for table in report.manifest_tables:
        blocks += _build_table(create_table_layout(table))
    return [*blocks, Heading("Locked protocol", 3), Paragraph(report.protocol_text.strip(), "code")]


def _build_section_summary(section: Section, anchor: str = "") -> list[Block]:
    blocks: list[Block] = [Heading(section.title, 2, anchor=anchor), _build_finding(section)]
    if section.chart:
        blocks.append(Figure(section.chart, f"{section.title}. {section.finding}"))
    if section.meaning:
        blocks.append(Paragraph(section.meaning, "note"))
    return blocks


def _build_finding(section: Section) -> Paragraph:
    return Paragraph(section.finding, "finding", section.status, section.band)


def _build_bullets(notes: Sequence[str]) -> list[Block]:
    return [Paragraph(note, "bullet") for note in notes]


def _build_body_table(table: ReportTable) -> list[Block]:
    layout = create_table_layout(table).truncate_cells(MAX_CELL_LINE_COUNT)
    return _build_table(layout.truncate_rows(MAX_BODY_TABLE_HEIGHT, "the appendix"))


def _build_table(layout: TableLayout) -> list[Block]:
    """Return the title, rows and caption of `layout`, in several parts if it is wider than the page."""
    blocks: list[Block] = []
    for part in layout.split_columns():
        blocks += [Heading(part.table.title, 3), Table(part)]
        blocks += [Paragraph(part.table.caption, "note")] if part.table.caption else []
    return blocks


def _list_filled_cells(table: ReportTable) -> list[dict[str, object]]:
    """Return the displayed text of each non-empty cell of `table`, by row and column."""
    return [{name: text for name, cell in row.items() if (text := format_cell(cell))} for row in table.rows]
