"""End to end: upload, verdict, a later file, deletion, and recovery from killed processes."""

import random
import re
import time

from playwright.sync_api import expect

from audit_core.storage.workspace import Workspace
from tests.browser.support import (
    click_menu_entry,
    select_option,
    submit_audit_only,
    upload_files,
    upload_protocol,
    wait_for_rerun,
    wait_until,
    wait_until_rendered,
)
from tests.support import ROOT, run_json_command

DATA_DIRECTORY = ROOT / "data"
RUN_BUTTON_LABEL = "Lock the protocol and run"


def test_from_upload_to_verdict_and_on_to_the_next_file(
    shared_server, idle_workspace_directory, open_url, quick_protocol_file
):
    page = open_url(f"{shared_server.url}/upload")
    upload_files(page, DATA_DIRECTORY / "loans_2021_2022.csv")
    expect(page.locator(".va-finding")).to_contain_text("10,000 loans")
    page.get_by_text("Correct the columns").click()
    select_option(page, "Your own score", "pd")
    expect(page.get_by_role("row", name="pd Your score")).to_be_attached()
    page.get_by_text("More settings").click()
    upload_protocol(page, quick_protocol_file)
    submit_audit_only(page)
    expect(page.get_by_role("progressbar")).to_be_visible()
    click_menu_entry(page, "Runs")
    expect(page.locator(".va-finding")).to_contain_text("in progress")
    click_menu_entry(page, "Overview")
    expect(page.locator(".va-hero")).to_contain_text("understates risk")

    click_menu_entry(page, "Upload")
    wait_until_rendered(page, "Upload")
    upload_files(page, DATA_DIRECTORY / "loans_2023_no_outcomes.csv")
    expect(page.locator(".va-finding")).to_contain_text("includes the earlier files of loans_2021_2022")
    submit_audit_only(page)
    expect(page.locator(".va-hero")).to_contain_text("Population check (no outcomes yet)")

    click_menu_entry(page, "Runs")
    wait_until_rendered(page, "Runs")
    page.get_by_role("combobox", name="First run").click()
    page.get_by_role("option", name="2021 → 2022").click()
    expect(page.get_by_text("The diagnosis has changed")).to_be_visible()

    click_menu_entry(page, "Portfolios")
    portfolio = Workspace(idle_workspace_directory).load_snapshot().find_portfolio("loans_2021_2022").id
    page.locator(f".st-key-portfolio-{portfolio}").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("for good")
    assert (idle_workspace_directory / "portfolios" / portfolio).exists()
    page.get_by_role("button", name="Delete the loans").click()
    expect(page.locator(".va-finding")).to_contain_text("1 portfolio.")
    assert not (idle_workspace_directory / "portfolios" / portfolio).exists()


def test_ambiguous_values_and_schema_changes_block_the_run_until_resolved(
    shared_server, loan_frame, audit_result, open_url, tmp_path
):
    later_loans = loan_frame[5000:].assign(
        issue_d=[f"01/{index % 12 + 1:02d}/2015" for index in range(5000)],
        id=loan_frame["id"] + 50_000,
        Default=loan_frame["Default"].map({0: "0", 1: "Sold"}),
    )
    later_loans.rename(columns={"fico_n": "fico"}).to_csv(tmp_path / "later.csv", index=False)
    page = open_url(f"{shared_server.url}/upload")
    upload_files(page, tmp_path / "later.csv")
    expect(page.get_by_role("alert").filter(has_text="'Sold'")).to_be_visible()
    select_option(page, "Meaning", "Default")
    select_option(page, "How are the dates written?", "Day first")
    expect(page.get_by_text("it may have been renamed 'fico'")).to_be_visible()
    expect(page.get_by_role("button", name=RUN_BUTTON_LABEL)).to_be_disabled()
    page.get_by_role("button", name="It is the same column").click()
    wait_for_rerun(page)
    submit_audit_only(page)
    expect(page.locator(".va-hero")).to_contain_text("2015")
    expect(page.locator(".va-heading")).to_have_text(re.compile("→ 2015$"))


def test_a_run_resumes_after_kills_with_two_browsers_and_a_concurrent_command(
    shared_server, idle_workspace_directory, open_url, loan_file, quick_protocol_file
):
    rng = random.Random(0)
    first = open_url(f"{shared_server.url}/upload")
    upload_files(first, loan_file)
    first.get_by_text("More settings").click()
    upload_protocol(first, quick_protocol_file)
    first.get_by_role("button", name=RUN_BUTTON_LABEL).click()
    expect(first).to_have_url(re.compile("overview"))
    second = open_url(first.url)
    for kill_server in (False, True):
        wait_until(shared_server.list_workers, "a worker process")
        time.sleep(1 + 2 * rng.random())  # Varies the stage at which the worker is killed.
        shared_server.kill_workers()
        if kill_server:
            shared_server.kill()
            shared_server.start()
    command_output = run_json_command(
        "audit", loan_file, "--protocol", quick_protocol_file, "--workspace", idle_workspace_directory
    )
    for page in (first, second):
        page.reload()
        expect(page.locator(".va-hero")).to_contain_text("The level of risk has changed")
    click_menu_entry(second, "Runs")
    expect(second.get_by_role("link", name=command_output["run"])).to_be_visible()
