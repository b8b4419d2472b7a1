"""The home page, and its Refresh button."""

import csv
import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from audit_core import generate_loans, run_audit
from audit_core.protocol import ModelDefinition
from tests.browser.support import Server, click_download, wait_for_rerun, wait_until_rendered
from tests.support import QUICK_PROTOCOL

MODEL_NAME = "=<b>PD</b> & *co*"


def test_the_home_page_refreshes_a_model_and_opens_its_overview(tmp_path, workspace_directory, open_url):
    def write_table(frame):
        with closing(sqlite3.connect(tmp_path / "book.db")) as connection:
            frame.to_sql("loans", connection, index=False, if_exists="replace")

    loans = generate_loans({2013: 1200, 2014: 1200, 2015: 1200}, score=True)
    loans = loans[["id", "issue_d", "fico_n", "dti_n", "Default"]].assign(pd=loans["pd"] / 2)
    connections = tmp_path / "connections.toml"
    connections.write_text('[connections.book]\nurl = "sqlite:///book.db"\n')
    write_table(loans[:2400])
    run_audit(
        connection="book",
        connections=connections,
        query="SELECT * FROM loans",
        protocol=QUICK_PROTOCOL.copy_with(
            models=[ModelDefinition(name=MODEL_NAME, score="pd", owner="Risk")]
        ),
        workspace=workspace_directory,
        portfolio="Retail",
    )
    with Server(workspace_directory, options=("--connections", connections)) as server:
        page = open_url(server.url, width=1280, height=720)
        main = wait_until_rendered(page, "Model inventory")
        expect(main).to_contain_text("1 of 1 model needs attention: 1 red.")
        [row] = csv.DictReader(click_download(page, "CSV").path().read_text("utf-8-sig").splitlines())
        assert (row["Model"], row["Status"], row["Owner"]) == (f"'{MODEL_NAME}", "Red", "Risk")

        write_table(loans)
        page.get_by_role("button", name="Refresh").click()
        page.get_by_role("button", name="Run the queries").click()
        wait_for_rerun(page)
        expect(main).to_contain_text("Audit started: Retail.")
        expect(main.locator(".va-model")).to_contain_text("Review vintage: 2015")
        main.get_by_role("link", name=MODEL_NAME).click()
        expect(wait_until_rendered(page, "Overview").locator(".va-heading").first).to_contain_text("2015")
