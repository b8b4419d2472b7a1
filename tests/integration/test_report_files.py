"""The report command and `write_report`, on the runs of a migrated format-1 workspace."""

import docx
import pytest

from audit_core import InputError, write_report
from audit_core.reporting.report import build_report
from audit_core.runs.run_details import RunDetails
from audit_core.storage.workspace import Workspace
from tests.decision_support import FUTURE_DATE, build_follow_up, record_entry
from tests.report_support import assert_charts_translate, assert_first_page_fits, load_slides
from tests.support import FORMAT_1_RUNS

RUN_ID = FORMAT_1_RUNS["audit"][0]


def test_the_command_writes_a_word_report_with_the_decision_in_the_template(
    format_1_workspace, cli, tmp_path
):
    workspace = Workspace(format_1_workspace)
    run_details = RunDetails.from_workspace(workspace, RUN_ID)
    record_entry(
        workspace,
        run_details.run,
        build_follow_up("Deploy"),
        why_not_guidance="Policy",
        commentary="The evidence is sufficient.",
        corrects=getattr(run_details.find_effective_decision(), "id", None),
    )
    template = docx.Document()
    template.styles["Normal"].font.name = "Georgia"
    template.save(tmp_path / "house.docx")
    assert cli("report", RUN_ID, "-o", tmp_path / "out.docx", "--template", tmp_path / "house.docx")[0] == 0
    document, report = docx.Document(tmp_path / "out.docx"), build_report(run_details)
    text = "\n".join(paragraph.text for paragraph in document.paragraphs)
    assert document.styles["Normal"].font.name == "Georgia"
    assert report.summary.headline in text
    assert "Reviewer's commentary\nThe evidence is sufficient." in text
    rows = [[cell.text for cell in row.cells][:3] for table in document.tables[:6] for row in table.rows]
    assert ["Deploy", "Risk", f"{FUTURE_DATE}"] in rows
    chart_count = sum(bool(section.chart) + len(section.more_charts) for section in report.sections)
    assert len(document.inline_shapes) == chart_count


def test_python_writes_a_slide_for_each_step(format_1_workspace, tmp_path):
    run_id = FORMAT_1_RUNS["no_outcomes"][0]
    write_report(run_id, tmp_path / "out.pptx", workspace=format_1_workspace)
    titles = [slide.shapes.title.text for slide in load_slides((tmp_path / "out.pptx").read_bytes())]
    report = build_report(RunDetails.from_workspace(Workspace(format_1_workspace), run_id))
    assert titles[1 : len(report.slides) + 1] == [section.title for section in report.slides]
    assert_first_page_fits(report)


def test_a_feature_analysis_without_an_audit_opens_with_its_finding(format_1_workspace):
    run_details = RunDetails.from_workspace(Workspace(format_1_workspace), FORMAT_1_RUNS["stability"][0])
    run_details.audit_run = None
    report = build_report(run_details)
    assert report.key_sections[0].chart
    assert report.slides[0] == report.key_sections[0]
    assert "no model status" in report.decision_summary.finding
    assert_first_page_fits(report)
    assert_charts_translate(report.sections)


def test_a_missing_template_or_one_that_is_the_output_is_refused(format_1_workspace, cli, tmp_path):
    path = tmp_path / "house.docx"
    exit_code, _, error_text = cli("report", RUN_ID, "-o", tmp_path / "out.docx", "--template", path)
    assert exit_code == 2
    assert "could not be read" in " ".join(error_text.split())
    path.write_bytes(b"template")
    with pytest.raises(InputError, match="would overwrite its template"):
        write_report(RUN_ID, path, workspace=format_1_workspace, template=path)
    assert path.read_bytes() == b"template"
