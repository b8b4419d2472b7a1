"""Loan and performance files on the Upload page."""

from pathlib import Path

from playwright.sync_api import expect

from audit_core.storage.workspace import Workspace
from tests.browser.support import (
    click_menu_entry,
    select_option,
    submit_audit_only,
    upload_files,
    wait_for_rerun,
    wait_until,
    wait_until_rendered,
)

DATA_DIRECTORY = Path(__file__).parents[2] / "data"


def test_two_files_give_an_early_warning_and_a_snapshot_takes_one_click(
    shared_server, idle_workspace_directory, open_url
):
    workspace = Workspace(idle_workspace_directory)

    def list_audits():
        runs = workspace.load_snapshot().runs.values()
        return [
            run.manifest
            for run in runs
            if (run.manifest.kind, run.manifest.portfolio_name) == ("audit", "loans_2022_2024")
        ]

    page = open_url(f"{shared_server.url}/upload")
    upload_files(
        page, DATA_DIRECTORY / "performance_to_2024_06.parquet", DATA_DIRECTORY / "loans_2022_2024.csv"
    )
    expect(page.get_by_text("Read as 1 loan file and 1 performance file")).to_be_visible()
    expect(page.locator(".va-finding")).to_contain_text("12,000 loans, of which 7,200 have an outcome")
    page.get_by_text("Correct the columns", exact=False).last.click()
    select_option(page, "Your own score", "pd")
    wait_for_rerun(page)
    submit_audit_only(page)
    expect(page.get_by_test_id("stMain")).to_contain_text("projected", ignore_case=True, timeout=120_000)
    wait_until_rendered(page)
    click_menu_entry(page, "Upload")
    wait_until_rendered(page, "Upload")
    upload_files(page, DATA_DIRECTORY / "performance_2024_07.csv")
    expect(page.locator(".va-finding")).to_contain_text("7,600 have an outcome")
    expect(page.get_by_text("to the as-of month 2024-07")).to_be_visible()
    wait_for_rerun(page)
    page.get_by_role("button", name="Lock the protocol and run").click()
    wait_until(lambda: len(list_audits()) == 2, "the second audit is locked")
    assert [manifest.protocol.target for manifest in list_audits()] == [
        "2023-08..2024-06",
        "2023Q3..2024Q2",
    ]
