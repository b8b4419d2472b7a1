"""The Upload and Portfolios pages keep the user's input and act only on what they display."""

import re

import pytest
from playwright.sync_api import expect

from audit_core import generate_loans
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.schema import SchemaOverrides
from audit_core.runs.jobs import Job, delete_portfolio
from audit_core.runs.planning import lock_run
from audit_core.runs.preparation import RunRequest, prepare_run
from audit_core.storage.workspace import Workspace
from tests.browser.support import (
    fill_field,
    select_option,
    submit_audit_only,
    upload_files,
    upload_protocol,
    wait_for_rerun,
    wait_until_rendered,
)
from tests.support import QUICK_PROTOCOL

SOURCE, TARGET = "Reference vintage", "Review vintage"
HORIZON, LGD = "Your PD's horizon, in months", "Loss given default"
COLUMNS = ["id", "issue_d", "revenue", "fico_n", "dti_n", "emp_length", "addr_state", "pd", "Default"]
DATA_LOSS_CONSENT = "I accept this loss of data"


@pytest.fixture
def workspace(shared_server):
    return Workspace(shared_server.workspace_directory)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("loan_files")
    loans = generate_loans(dict.fromkeys(range(2012, 2016), 1000), score=True)[COLUMNS]
    history, latest = loans[:3000], loans[3000:]
    frames = {
        "history": history,
        "latest": latest,
        "no_outcomes": latest.drop(columns="Default"),
        "fewer_no_outcomes": latest[:900].drop(columns="Default"),
        "no_date": latest.drop(columns="issue_d"),
        "no_score": latest.drop(columns="pd"),
        "renamed": latest.rename(columns={"pd": "model_output", "issue_d": "orig_date"}),
    }
    for name, frame in frames.items():
        frame.to_csv(directory / f"{name}.csv", index=False)
    return {name: directory / f"{name}.csv" for name in frames}


@pytest.fixture
def page(shared_server, workspace, open_url):
    page = open_url(f"{shared_server.url}/upload", height=1800)
    wait_until_rendered(page, "Upload")
    return page


def add_files(workspace, portfolio_name, *paths):
    """Store `paths` as another user would, and cancel the run so that no model is fitted."""
    loan_files = [LoanFile.from_path(path) for path in paths]
    request = RunRequest("audit", loan_files, SchemaOverrides(score="pd"), portfolio_name, QUICK_PROTOCOL)
    Job(workspace, lock_run(workspace, request, prepare_run(workspace, request)).id).request_cancellation()
    return workspace.load_snapshot().find_portfolio(portfolio_name)


def list_file_names(workspace, portfolio_name):
    return [file.name for file in workspace.load_snapshot().find_portfolio(portfolio_name).files]


def get_run_button(page):
    return page.get_by_role("button", name="Lock the protocol and run")


def get_alert(page, text):
    return page.get_by_role("alert").filter(has_text=text)


def get_combobox(page, label):
    return page.get_by_role("combobox", name=label).first


def click_text(page, text):
    page.get_by_text(text).click()
    wait_for_rerun(page)


def upload_file(page, path):
    upload_files(page, path)
    expect(page.locator(".va-finding")).to_be_visible()
    wait_for_rerun(page)


def read_displayed_hash(page):
    return re.search(r"Protocol (\w{12})", page.get_by_text("The verdict takes about").inner_text())[1]


def wait_for_manifest(page, workspace):
    expect(page).to_have_url(re.compile(r"overview\?run="))
    return workspace.load_snapshot().runs[re.search(r"run=(\w+)", page.url)[1]].manifest


def test_erasing_outcomes_requires_consent_for_the_displayed_files(page, workspace, files):
    add_files(workspace, "Retail", files["history"], files["latest"])
    upload_file(page, files["fewer_no_outcomes"])
    expect(get_run_button(page)).to_be_disabled()
    expect(get_alert(page, "900")).to_be_visible()
    click_text(page, DATA_LOSS_CONSENT)
    expect(get_run_button(page)).to_be_enabled()

    upload_files(page, files["no_outcomes"])
    expect(page.get_by_role("checkbox", name=DATA_LOSS_CONSENT)).not_to_be_checked()
    expect(get_run_button(page)).to_be_disabled()
    click_text(page, DATA_LOSS_CONSENT)
    submit_audit_only(page)
    assert wait_for_manifest(page, workspace).summary.labelled == 3000


def test_a_file_is_withdrawn_only_after_confirmation(shared_server, workspace, open_url, files):
    portfolio = add_files(workspace, "Retail", files["history"], files["latest"])
    page = open_url(f"{shared_server.url}/portfolios")
    row = wait_until_rendered(page).locator(f".st-key-file-{portfolio.id}-{portfolio.files[1].sha256}")
    expect(row).to_contain_text("latest.csv")
    row.get_by_role("button", name="Withdraw").click()
    expect(page.get_by_role("dialog")).to_contain_text("latest.csv")
    assert list_file_names(workspace, "Retail") == ["history.csv", "latest.csv"]
    page.get_by_role("button", name="Withdraw the file").click()
    expect(row).to_have_count(0)
    assert list_file_names(workspace, "Retail") == ["history.csv"]


def test_deletion_is_refused_if_a_file_was_added_after_the_dialog_opened(
    shared_server, workspace, open_url, files
):
    portfolio = add_files(workspace, "Retail", files["history"])
    page = open_url(f"{shared_server.url}/portfolios")
    page.locator(f".st-key-portfolio-{portfolio.id}").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("for good")
    add_files(workspace, "Retail", files["latest"])
    page.get_by_role("button", name="Delete the loans").click()
    expect(get_alert(page, "Nothing was done")).to_be_visible()
    assert list_file_names(workspace, "Retail") == ["history.csv", "latest.csv"]


def test_several_matching_portfolios_require_a_choice(page, workspace, files):
    for name in ("Cards", "Retail"):
        add_files(workspace, name, files["history"])
    upload_files(page, files["latest"])
    expect(get_alert(page, "Several portfolios have these columns")).to_be_visible()
    expect(get_run_button(page)).to_have_count(0)
    select_option(page, "Portfolio", "Cards")
    get_run_button(page).click()
    assert wait_for_manifest(page, workspace).portfolio_name == "Cards"
    assert list_file_names(workspace, "Retail") == ["history.csv"]


@pytest.mark.parametrize("option", ["Cards", "A new portfolio"])
def test_dropping_a_file_keeps_the_selected_portfolio(shared_server, workspace, open_url, files, option):
    for name in ("Cards", "Retail"):
        add_files(workspace, name, files["history"])
    page = open_url(f"{shared_server.url}/upload")
    select_option(page, "Portfolio", option)
    upload_file(page, files["latest"])
    expect(get_combobox(page, "Portfolio")).to_have_value(option)


def test_one_click_adds_to_the_only_match_although_another_appears(page, workspace, files):
    add_files(workspace, "Cards", files["history"])
    upload_file(page, files["latest"])
    add_files(workspace, "Retail", files["history"])
    get_run_button(page).click()
    assert wait_for_manifest(page, workspace).portfolio_name == "Cards"
    runs = workspace.load_snapshot().runs.values()
    cards = workspace.load_snapshot().find_portfolio("Cards")
    locked_kinds = {run.manifest.kind for run in runs if run.manifest.inputs == cards.files}
    assert locked_kinds == {"audit", "stability"}


def test_the_click_is_refused_if_the_portfolio_was_deleted(page, workspace, files):
    portfolio = add_files(workspace, "Cards", files["history"])
    upload_file(page, files["latest"])
    add_files(workspace, "Retail", files["history"])
    delete_portfolio(workspace, portfolio.id)
    get_run_button(page).click()
    expect(get_alert(page, "has been deleted")).to_be_visible()
    assert list_file_names(workspace, "Retail") == ["history.csv"]


def test_the_click_is_refused_if_the_portfolio_received_another_file(page, workspace, files):
    add_files(workspace, "Retail", files["history"])
    upload_file(page, files["latest"])
    add_files(workspace, "Retail", files["fewer_no_outcomes"])
    get_run_button(page).click()
    expect(get_alert(page, "Nothing was locked")).to_be_visible()
    assert list_file_names(workspace, "Retail") == ["history.csv", "fewer_no_outcomes.csv"]


def test_the_picker_matches_a_renamed_date_and_score(page, workspace, files):
    add_files(workspace, "Retail", files["history"])
    upload_file(page, files["renamed"])
    pickers = page.get_by_role("combobox", name="Its name in the new file")
    expect(pickers).to_have_count(2)
    for index, new_name in enumerate(("orig_date", "model_output")):
        pickers.nth(index).click()
        page.get_by_role("option", name=new_name, exact=True).click()
        wait_for_rerun(page)
    for known_name in ("issue_d", "pd"):
        page.get_by_role("button", name="It is the same column").first.click()
        expect(get_alert(page, f"'{known_name}' is missing")).to_have_count(0)
        wait_for_rerun(page)
    submit_audit_only(page)
    manifest = wait_for_manifest(page, workspace)
    assert manifest.columns.renames == {"orig_date": "issue_d", "model_output": "pd"}
    assert manifest.summary.rows == 4000


@pytest.mark.parametrize(("file_key", "label"), [("no_score", "Your own score"), ("no_date", "Issue date")])
def test_setting_a_column_aside_clears_its_role(page, workspace, files, file_key, label):
    add_files(workspace, "Retail", files["history"])
    upload_file(page, files[file_key])
    click_text(page, "Exclude it")
    expect(get_alert(page, "is missing")).to_have_count(0)
    expect(page.locator(".va-finding")).to_contain_text("4,000 loans")
    click_text(page, "Correct the columns")
    expect(get_combobox(page, label)).to_have_value("None")


def test_accepting_changed_columns_is_not_consent_to_drop_loans(page, workspace, files):
    add_files(workspace, "Retail", files["history"])
    upload_file(page, files["no_date"])
    click_text(page, "Go on with these columns as they are")
    expect(get_run_button(page)).to_be_disabled()
    expect(get_alert(page, "1,000")).to_contain_text("no_date.csv")


def test_entries_survive_corrections_and_the_displayed_hash_is_locked(
    page, workspace, files, quick_protocol_file
):
    upload_file(page, files["history"])
    fill_field(page, "Name of the new portfolio", "Typed name")
    select_option(page, SOURCE, "2012")
    select_option(page, TARGET, "2013")
    click_text(page, "More settings")
    fill_field(page, HORIZON, "24")
    fill_field(page, LGD, "0.4")
    fill_field(page, "Your score's development sample", "2008..2009")
    fill_field(page, "Your score's approved Gini", "0.35")
    select_option(page, "The outcome's horizon, in months", "24")
    upload_protocol(page, quick_protocol_file)
    click_text(page, "Correct the columns")
    select_option(page, "Your own score", "pd")
    expect(get_combobox(page, SOURCE)).to_have_value("2012")

    # The invalid role removes the protocol form from the page until it is corrected.
    select_option(page, "Another column", "addr_state")
    select_option(page, "Its role", "Number")
    expect(get_alert(page, "cannot be numeric")).to_be_visible()
    expect(get_combobox(page, "Its role")).to_have_value("Number")
    select_option(page, "Its role", "Excluded")
    expect(get_run_button(page)).to_be_enabled()
    displayed_hash = read_displayed_hash(page)
    submit_audit_only(page)
    manifest = wait_for_manifest(page, workspace)
    protocol = manifest.protocol
    assert manifest.portfolio_name == "Typed name"
    assert (protocol.source, protocol.target) == ("2012", "2013")
    assert (protocol.score_horizon, protocol.lgd) == (24, 0.4)
    assert (protocol.development, protocol.approved_gini, protocol.outcome_horizon) == (
        "2008..2009",
        0.35,
        24,
    )
    assert protocol.families == QUICK_PROTOCOL.families
    assert "addr_state" not in protocol.features
    assert manifest.protocol_hash[:12] == displayed_hash


def test_each_correction_updates_the_displayed_hash(page, files):
    upload_file(page, files["history"])
    click_text(page, "Correct the columns")
    hashes = [read_displayed_hash(page)]
    for column in ("addr_state", "emp_length", "dti_n", "revenue"):
        select_option(page, "Another column", column)
        select_option(page, "Its role", "Excluded")
        hashes.append(read_displayed_hash(page))
    assert len(set(hashes)) == len(hashes)


def test_the_click_is_refused_if_an_uncommitted_entry_changes_the_hash(page, workspace, files):
    upload_file(page, files["history"])
    click_text(page, "More settings")
    page.get_by_label(LGD, exact=True).fill("0.4")
    # The click follows the blur at once, before the resulting script run reaches the browser.
    get_run_button(page).evaluate(
        "button => { document.activeElement.blur(); setTimeout(() => button.click()); }"
    )
    expect(get_alert(page, "Nothing was locked")).to_be_visible()
    assert workspace.load_snapshot().find_portfolio("history") is None


def test_a_correction_without_its_column_is_reported_and_others_are_kept(page, workspace, files):
    add_files(workspace, "Retail", files["history"])
    upload_file(page, files["renamed"])
    click_text(page, "Correct the columns")
    for column in ("dti_n", "model_output"):
        select_option(page, "Another column", column)
        select_option(page, "Its role", "Category" if column == "model_output" else "Excluded")
    page.get_by_role("button", name="Remove renamed.csv").click()
    upload_file(page, files["latest"])
    expect(get_alert(page, "corrections to 'model_output' are not applied")).to_be_visible()
    expect(page.get_by_role("row", name="dti_n")).to_contain_text("Excluded by you")
