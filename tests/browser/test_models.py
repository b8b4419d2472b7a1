"""Declaring several models on the Upload page, and choosing between them."""

import re

from playwright.sync_api import expect

from audit_core.storage.workspace import Workspace
from pages.error_hints import SCHEMA_EDITOR_LABEL
from tests.browser.support import (
    click_menu_entry,
    fill_field,
    open_address,
    select_option,
    submit_audit_only,
    upload_files,
    upload_protocol,
    wait_for_rerun,
    wait_until_rendered,
)

CHALLENGER = "<b>half</b> *pd*"


def test_declared_challenger_is_compared_selected_and_remembered(
    shared_server, loan_frame, idle_workspace_directory, open_url, quick_protocol_file, tmp_path
):
    loans = loan_frame[::2]
    loans = loans.assign(**{CHALLENGER: loans["pd"] * (0.2 + loans.index % 7 / 10)})
    loans.to_csv(tmp_path / "loans.csv", index=False)
    page = open_url(f"{shared_server.url}/upload", height=2200)
    upload_files(page, tmp_path / "loans.csv")
    page.get_by_text(SCHEMA_EDITOR_LABEL).click()
    select_option(page, "Your own score", "pd")
    select_option(page, "Challengers", CHALLENGER)
    page.keyboard.press("Escape")
    wait_for_rerun(page)
    page.get_by_text("More settings").click()
    upload_protocol(page, quick_protocol_file)
    fill_field(page, "Gini at approval", "0.4")
    submit_audit_only(page)
    expect(page.locator(".va-hero").first).to_be_visible()
    wait_until_rendered(page, "Overview: pd")

    select_option(page, "Model", CHALLENGER)
    wait_until_rendered(page, f"Overview: {CHALLENGER}")
    click_menu_entry(page, "Champion and challenger")
    main = wait_until_rendered(page, "Champion and challenger")
    expect(main.locator(".va-finding")).to_contain_text(f"'{CHALLENGER}' ranks risk worse")
    expect(main.locator(".legend")).to_contain_text(CHALLENGER)
    click_menu_entry(page, "Calibration")
    wait_until_rendered(page, f"Calibration: {CHALLENGER}")

    url = page.url
    open_address(page, url.replace("/calibration?", "/walkthrough?step=models&"))
    expect(wait_until_rendered(page)).to_contain_text("ranks risk worse")
    expect(page.get_by_role("row").filter(has_text="Champion")).to_contain_text("Red")

    open_address(page, re.sub(r"model=[^&]+", "model=logreg", url))
    wait_until_rendered(page, "Calibration: pd")
    expect(page).to_have_url(re.compile("family=logreg"))
    snapshot = Workspace(idle_workspace_directory).load_snapshot()
    models = snapshot.find_portfolio("loans").protocol.models
    assert [(model.name, model.approved_gini) for model in models] == [("pd", None), (CHALLENGER, 0.4)]
