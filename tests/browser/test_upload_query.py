"""The upload page queries the operator's named connections."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from tests.browser.support import Server, wait_for_rerun


def submit_query(page, sql):
    page.get_by_label("Loan query").fill(sql)
    page.get_by_role("button", name="Run the query").click()
    wait_for_rerun(page)


def test_query_result_is_ingested_and_survives_a_failed_query(
    loan_frame, idle_workspace_directory, open_url, tmp_path
):
    with closing(sqlite3.connect(tmp_path / "book.db")) as database:
        loan_frame[::5].to_sql("loans", database, index=False)
    (tmp_path / "connections.toml").write_text('[connections.warehouse]\nurl = "sqlite:///book.db"')
    with Server(idle_workspace_directory, ("--connections", tmp_path / "connections.toml")) as server:
        page = open_url(f"{server.url}/upload")
        page.get_by_text("Or query a database").click()
        submit_query(page, "SELECT * FROM loans")
        expect(page.get_by_text("2,000 loans").first).to_be_visible()
        submit_query(page, "SELECT * FROM absent")
        expect(page.get_by_role("alert").filter(has_text="no such table: absent")).to_be_visible()
        expect(page.get_by_role("button", name="Lock the protocol and run")).to_be_enabled()
