"""The report's content, its renderers, and the escaping of user text in every format."""

import io
from html import unescape

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

from audit_core import Protocol, run_audit, run_stability
from audit_core.errors import InputError
from audit_core.protocol import StabilitySettings
from audit_core.reporting.document import Report, ReportTable, Section
from audit_core.reporting.renderers import render_report
from audit_core.reporting.renderers.csv import render_csv
from audit_core.reporting.report import build_report
from audit_core.reporting.sections.segments import build_segment_table
from audit_core.reporting.sections.walkthrough import build_walkthrough
from audit_core.runs.run_details import RunDetails
from audit_core.storage.workspace import Workspace
from tests.report_support import assert_charts_translate, assert_first_page_fits
from tests.support import MARKUP_COLUMN, MARKUP_LEVELS, QUICK_PROTOCOL, add_markup_column

MINIMAL_REPORT = Report(
    title="Cards",
    tags=["Synthetic data"],
    summary=None,
    opening_sections=[],
    limitations=[],
    chapters={
        "Outcomes": [Section("Ranking", "It holds.", tables=[ReportTable("Rates", [{"A": "printed"}])])]
    },
    detail_tables=[ReportTable("Bins", [{"A": "workbook-only"}])],
    manifest_tables=[],
    protocol_text="seed = 7",
)


def load_run_details(result, workspace_directory):
    return RunDetails.from_workspace(Workspace(workspace_directory), result.run)


def read_workbook_rows(content):
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    return [
        row
        for name in workbook.sheet_names
        for row in workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
    ]


def test_renderers_need_only_the_document():
    html = render_report(MINIMAL_REPORT, ".HTM").decode()
    assert "It holds." in html
    assert "seed = 7" in html
    assert "workbook-only" not in html
    assert read_workbook_rows(render_report(MINIMAL_REPORT, ".xlsx")) == [
        ["Section", "Finding"],
        ["Run", "Cards, Synthetic data"],
        ["Ranking", "It holds."],
        ["A"],
        ["printed"],
        ["A"],
        ["workbook-only"],
    ]


def test_unsupported_suffix_raises_an_error_that_lists_the_formats():
    with pytest.raises(InputError, match=r"\.html, \.htm or \.xlsx, not '\.pdf'"):
        render_report(MINIMAL_REPORT, ".pdf")


def test_html_report_contains_every_chapter_and_no_loan_id(loan_frame, workspace_directory):
    loans = loan_frame.assign(id=[f"LOAN-{number}-X" for number in loan_frame["id"]])
    result = run_audit(loans, protocol=QUICK_PROTOCOL, score="pd", workspace=workspace_directory)
    run_stability(
        loans,
        protocol=Protocol(stability=StabilitySettings(model="logreg")),
        score="pd",
        workspace=workspace_directory,
    )
    run_details = load_run_details(result, workspace_directory)
    html = render_report(build_report(run_details), ".html").decode()
    for expected_text in (
        "Conceptual soundness",
        "Ongoing monitoring",
        "Outcomes analysis",
        "Limitations",
        "structurally unstable",
    ):
        assert expected_text in html
    assert result.headline in unescape(html)
    assert result.protocol.hash in html
    assert "no claim of compliance" in html
    assert "LOAN-" not in html
    assert len(html) < 6e6
    assert "features" in build_walkthrough(run_details)
    assert_charts_translate(build_report(run_details).sections)


def test_user_text_is_escaped_in_html_xlsx_and_csv(loan_frame, workspace_directory):
    result = run_audit(
        add_markup_column(loan_frame),
        protocol=QUICK_PROTOCOL,
        segment=MARKUP_COLUMN,
        workspace=workspace_directory,
    )
    report = build_report(load_run_details(result, workspace_directory))
    html = render_report(report, ".html")
    assert b"<img src=x" not in html
    assert b"&lt;img src=x" in html
    rows = read_workbook_rows(render_report(report, ".xlsx"))
    assert {MARKUP_COLUMN, *MARKUP_LEVELS} <= {cell for row in rows for cell in row}
    assert b"\n'=1+1," in render_csv(
        build_segment_table(MARKUP_COLUMN, result.review.segments[MARKUP_COLUMN])
    )


LAYER_STEPS = {"transfer", "oracle", "calibration", "association", "control"}


@pytest.mark.parametrize(
    ("transform", "expected_steps"),
    [
        pytest.param(lambda loans: loans.drop(columns="issue_d"), LAYER_STEPS, id="no dates"),
        pytest.param(lambda loans: loans.drop(columns=["issue_d", "purpose"]), set(), id="no context"),
        pytest.param(
            lambda loans: loans.assign(Default=loans["Default"].where(loans.index < 5000)),
            {"borrowers"},
            id="no target outcomes",
        ),
        pytest.param(lambda loans: loans[:5100], LAYER_STEPS - {"oracle"} | {"cause"}, id="small target"),
        pytest.param(
            lambda loans: loans.assign(Default=loans["Default"] * (loans.index < 5000)),
            {"control"},  # The control is injected in the cross-segment context.
            id="no target defaults",
        ),
        pytest.param(
            lambda loans: loans[["issue_d", "pd", "Default"]],
            LAYER_STEPS - {"control"} | {"cause", "options"},
            id="no features",
        ),
        pytest.param(
            lambda loans: loans.assign(pd=np.where(loans["pd"] > 0.15, "B", "A")),
            LAYER_STEPS | {"cause", "options"},
            id="two grades",
        ),
    ],
)
def test_sparse_data_gives_a_report_and_only_the_steps_with_content(
    loan_frame, workspace_directory, transform, expected_steps
):
    result = run_audit(
        transform(loan_frame), protocol=QUICK_PROTOCOL, score="pd", workspace=workspace_directory
    )
    run_details = load_run_details(result, workspace_directory)
    steps, report = build_walkthrough(run_details), build_report(run_details)
    assert steps.keys() == expected_steps | {"status", "scope", "verdict", "limits", "decision"}
    for section in (*(build_step() for build_step in steps.values()), *report.sections):
        assert section.finding.endswith(".")
        assert " nan" not in section.finding
        assert "None" not in section.finding
    assert_first_page_fits(report)
    assert render_report(report, ".html").endswith(b"</html>")
    assert render_report(report, ".xlsx").startswith(b"PK")
