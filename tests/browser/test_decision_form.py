"""The decision form and the action controls, in one browser and in two at once."""

import re
from datetime import date
from pathlib import Path

import docx
import pytest
from playwright.sync_api import expect

from audit_core.runs.decisions import complete_action, list_standing_actions
from audit_core.storage.workspace import Workspace
from tests.browser.support import (
    click_download,
    click_menu_entry,
    fill_field,
    measure_overflow,
    select_option,
    upload_files,
    wait_for_rerun,
    wait_until_rendered,
)
from tests.decision_support import PAST_DATE, build_follow_up, insert_past_entry, record_entry


@pytest.fixture
def workspace(shared_server):
    return Workspace(shared_server.workspace_directory)


@pytest.fixture
def run(workspace, audit_result):
    return workspace.load_snapshot().runs[audit_result.run]


@pytest.fixture
def open_page(shared_server, run, open_url):
    def open_path(path="decisions?", **options):
        page = open_url(f"{shared_server.url}/{path}run={run.id}", **options)
        wait_until_rendered(page)
        return page

    return open_path


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    wait_for_rerun(page)


def fill_fields(page, values):
    for label, text in values.items():
        fill_field(page, label, text)


def get_field(page, label):
    return page.get_by_label(label, exact=True)


def get_actions(workspace, run):
    actions = list_standing_actions(workspace.load_snapshot(), run.manifest.portfolio)
    return [(action.follow_up.what, action.completed_on) for action in actions]


def select_only_option(page, label):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option").click()
    wait_for_rerun(page)


def type_year(page, label, keys):
    page.get_by_role("spinbutton", name=re.compile(f"year.*{label}")).click()
    for key in keys:
        page.keyboard.press(key)
    get_field(page, "Reason").click()
    wait_for_rerun(page)


def test_a_past_due_date_is_refused_and_emptying_its_row_keeps_the_later_rows(workspace, run, open_page):
    page = open_page()
    fill_fields(page, {"Reason": "As advised", "Decided by": "Committee"})
    for number, description in enumerate(("Deploy", "Brief", "Retest"), 1):
        fill_fields(page, {f"Action {number}": description, f"Owner {number}": "Risk"})
    type_year(page, "Due 1", ["Backspace"] * 4)
    type_year(page, "Due 1", str(date.today().year - 2))
    click_button(page, "Record the decision")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("due date of 'Deploy'.*is in the past"))
    fill_fields(page, {"Action 1": "", "Owner 1": ""})
    expect(get_field(page, "Action 3")).to_have_value("Retest")
    click_button(page, "Record the decision")
    expect(page.locator(".va-finding")).to_contain_text("Committee decided")
    assert get_actions(workspace, run) == [("Brief", None), ("Retest", None)]


def test_a_correction_has_no_abandoned_edits_and_keeps_an_edited_action_done(workspace, run, open_page):
    follow_ups = build_follow_up("Deplyo"), build_follow_up("Brief")
    record_entry(workspace, run, *follow_ups)
    for follow_up in follow_ups:
        complete_action(workspace, follow_up.id, completed_on=PAST_DATE)
    page = open_page()
    click_button(page, "Correct this decision")
    fill_fields(page, {"Reason": "Abandoned", "Action 3": "Abandoned"})
    click_button(page, "Keep it as it is")
    click_button(page, "Correct this decision")
    expect(get_field(page, "Reason")).to_have_value("Risk is understated")
    expect(get_field(page, "Action 3")).to_have_value("")

    fill_fields(page, {"Action 1": "Deploy", "Action 2": "", "Owner 2": ""})
    fill_fields(page, {"Action 2": "Retest", "Owner 2": "Audit"})
    click_button(page, "Record the correction")
    expect(page.get_by_role("button", name="Correct this decision")).to_be_visible()
    assert get_actions(workspace, run) == [("Deploy", PAST_DATE), ("Retest", None)]


def test_the_second_browser_to_save_gets_a_conflict_and_keeps_its_input(workspace, run, open_page):
    first, second = open_page(), open_page("walkthrough?step=decision&", width=1280, height=720)
    fill_fields(second, {"Reason": "Second reason", "Decided by": "Board"})
    fill_fields(second, {"Action 1": "Brief", "Owner 1": "Risk"})
    fill_fields(first, {"Reason": "First reason", "Decided by": "Committee"})
    fill_fields(first, {"Action 1": "Deploy", "Owner 1": "Risk"})
    click_button(first, "Record the decision")
    expect(first.locator(".va-finding")).to_contain_text("Committee decided")
    click_button(second, "Record the decision")
    expect(second.get_by_role("alert")).to_contain_text("Another entry was saved first, by Committee")
    for button_key, step in (("back", "Limitations"), ("next", "The decision")):
        second.locator(f".st-key-{button_key} button:visible").click()
        expect(second.locator(".va-step")).to_contain_text(step)
        wait_until_rendered(second)
    expect(get_field(second, "Reason")).to_have_value("Second reason")
    assert get_actions(workspace, run) == [("Deploy", None)]
    assert measure_overflow(second) <= 0

    # The same conflict between two corrections.
    click_button(first, "Correct this decision")
    fill_field(first, "Reason", "Third reason")
    click_button(second, "Record mine as a correction")
    expect(second.locator(".va-finding")).to_contain_text("Board decided")
    click_button(first, "Record the correction")
    expect(first.get_by_role("alert")).to_contain_text("Another entry was saved first, by Board")
    expect(get_field(first, "Reason")).to_have_value("Third reason")
    click_button(first, "Discard mine")
    expect(first.get_by_role("button", name="Correct this decision")).to_be_visible()
    reasons = [decision.reason for decision in workspace.load_snapshot().decisions if decision.run == run.id]
    assert reasons == ["First reason", "Second reason"]
    assert get_actions(workspace, run) == [("Brief", None), ("Deploy", None)]


def test_a_conflicting_correction_keeps_the_other_users_edits_to_other_fields(workspace, run, open_page):
    deploy, brief, retest = map(build_follow_up, ("Deploy", "Brief", "Retest"))
    first_entry = record_entry(workspace, run, deploy, brief, retest)
    page = open_page()
    click_button(page, "Correct this decision")
    fill_fields(page, {"Reason": "My reason\nin two lines", "Owner 1": "Audit"})
    other_edits = {"reason": "Their reason", "decided_by": "Board", "commentary": "Their commentary"}
    other_actions = deploy.copy_with(what="Deploy in May"), retest
    record_entry(workspace, run, *other_actions, corrects=first_entry.id, **other_edits)
    click_button(page, "Record the correction")
    expect(page.get_by_role("alert")).to_contain_text(
        "their reason 'Their reason' and action 'Deploy in May'."
    )
    expect(get_field(page, "Decided by")).to_have_value("Board")
    click_button(page, "Record mine as a correction")
    expect(page.get_by_role("button", name="Correct this decision")).to_be_visible()
    entry = workspace.load_snapshot().decisions[-1]
    assert entry.model_dump(include=set(other_edits)) == other_edits | {"reason": "My reason\nin two lines"}
    assert entry.follow_ups == (deploy.copy_with(what="Deploy in May", owner="Audit"), retest)


def test_many_long_actions_fit_the_slide_when_recorded_and_when_corrected(workspace, run, open_page):
    actions = [build_follow_up(f"Action {index} " + "with a long description " * 7) for index in range(9)]
    record_entry(workspace, run, *actions, reason="A long reason. " * 100)
    page = open_page("walkthrough?step=decision&", width=1280, height=720)
    assert measure_overflow(page) <= 0
    click_button(page, "Correct this decision")
    expect(get_field(page, "Action 9")).to_be_attached()
    assert measure_overflow(page) <= 0
    expect(page.get_by_role("button", name="Record the correction")).to_be_in_viewport(ratio=1)


def test_the_word_download_takes_an_uploaded_template(run, open_page, tmp_path):
    page, path = open_page(), tmp_path / "house.docx"
    page.get_by_text("Use your own Word template").click()
    path.write_text("Not a document")
    upload_files(page, path)
    expect(page.get_by_role("alert")).to_contain_text("not a readable Word document")
    template = docx.Document()
    template.styles["Normal"].font.name = "Georgia"
    template.save(path)
    upload_files(page, path)
    expect(page.get_by_text("takes the styles of house.docx")).to_be_visible()
    wait_for_rerun(page)
    download = click_download(page, "Word report")
    assert re.fullmatch(rf"review_retail[\w-]*_{run.id}\.docx", download.suggested_filename)
    assert docx.Document(str(download.path())).styles["Normal"].font.name == "Georgia"


def test_an_overdue_action_is_marked_then_completed_once_and_reopened(workspace, run, open_page):
    insert_past_entry(workspace, run, build_follow_up("Deploy", PAST_DATE))
    first, second = open_page(), open_page("?")
    expect(second.get_by_role("row", name="Deploy")).to_contain_text("Overdue")
    second.goto(first.url)
    for page in (first, second):
        wait_until_rendered(page)
        select_only_option(page, "An action that has been done")
    click_button(first, "Mark as done")
    expect(first.get_by_role("cell", name=f"Done on {date.today()}", exact=True)).to_be_visible()
    click_button(second, "Mark as done")
    expect(second.get_by_role("alert")).to_contain_text("'Deploy' is already marked as done")
    select_only_option(second, "An action marked as done by mistake")
    click_button(second, "Reopen")
    expect(second.get_by_role("cell", name="Reopened")).to_be_visible()
    assert get_actions(workspace, run) == [("Deploy", None)]


def test_chosen_recalibration_is_exported_and_kept_with_the_decision(open_page, workspace, run):
    page = open_page("recalibration?cutoff=0.2&lgd=invalid&")
    select_option(page, "Method", "Intercept and slope recalibration")
    fill_field(page, "Loss given default", "0.456")
    expect(page).to_have_url(re.compile(r"method=slope"))
    page.reload()
    wait_until_rendered(page)
    expect(get_field(page, "Loss given default")).to_have_value("0.456")
    expect(page.get_by_text("At a loss given default of 45.6%")).to_be_visible()
    download = click_download(page, "SQL expression")
    assert download.suggested_filename == f"recalibration_{run.id}_pd_slope.sql"
    assert "-- Recommended: no" in Path(download.path()).read_text()

    click_menu_entry(page, "Decisions and pack")
    expect(
        page.get_by_text("Intercept and slope recalibration for pd, LGD 45.6%, cut-off 20%")
    ).to_be_visible()
    fill_fields(page, {"Decided by": "Credit committee", "Reason": "The level moved"})
    click_button(page, "Record the decision")
    expect(page.get_by_text("Decided recalibration")).to_be_visible()
    decision = next(entry for entry in workspace.load_snapshot().decisions if entry.run == run.id)
    assert dict(decision.recalibration) == {"model": "pd", "method": "slope", "lgd": 0.456, "cutoff": 0.2}
