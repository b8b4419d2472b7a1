"""The upload page asks for an ambiguous date format, and names each sheet of a workbook."""

import pandas as pd
from playwright.sync_api import expect

from tests.browser.support import select_option, upload_files


def test_an_ambiguous_epoch_is_a_question_and_each_sheet_is_named(
    shared_server, loan_frame, open_url, tmp_path
):
    loans = loan_frame[:600].assign(issue_d=range(17_600, 18_200))
    with pd.ExcelWriter(tmp_path / "loans.xlsx") as writer:
        loans.to_excel(writer, sheet_name="loans", index=False)
        loans[:50].to_excel(writer, sheet_name="draft", index=False)
        writer.sheets["draft"].hide()
    page = open_url(f"{shared_server.url}/upload")
    upload_files(page, tmp_path / "loans.xlsx")
    expect(page.get_by_role("alert").filter(has_text="date format is ambiguous")).to_be_visible()
    select_option(page, "Which format do the dates have?", "Unix: counted from 1970")
    expect(page.get_by_text("Sheet 'draft' of loans.xlsx was not read: it is hidden.")).to_be_visible()
