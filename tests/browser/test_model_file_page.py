"""A scorecard is uploaded beside the loans, and its page locates a wrong production score."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.browser.support import (
    click_menu_entry,
    select_option,
    submit_audit_only,
    upload_files,
    wait_for_rerun,
    wait_until_rendered,
)

SCORECARD = "variable,bin,points\nfico_n,< 700,280\nfico_n,>= 700,325\ndti_n,< 15,307\ndti_n,else,291\n"


def test_uploaded_scorecard_locates_a_wrong_bin(shared_server, loan_frame, open_url, tmp_path):
    loans = loan_frame.sample(2000, random_state=0)
    points = np.where(loans.fico_n < 700, 280, 325) + np.where(loans.dti_n < 15, 300, 291)
    loans.assign(points=points).to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "card.csv").write_text(SCORECARD)
    page = open_url(f"{shared_server.url}/upload")
    upload_files(page, tmp_path / "loans.csv")
    expect(page.get_by_text("What to compare")).to_be_visible()
    wait_for_rerun(page)
    page.get_by_text("Model files", exact=True).click()
    expect(page.get_by_text("Drop scorecard tables")).to_be_visible()
    wait_for_rerun(page)
    page.locator('.st-key-model-files input[type="file"]').set_input_files(tmp_path / "card.csv")
    expect(page.get_by_text("Champion: card")).to_be_attached()
    select_option(page, "Production score to replicate", "points")
    expect(page.get_by_text("Champion: points")).to_be_attached()
    submit_audit_only(page)
    expect(page.get_by_test_id("stMain")).to_contain_text("score that card.csv gives", timeout=120_000)
    wait_until_rendered(page)
    click_menu_entry(page, "Model file")
    expect(page.get_by_text("In the bin < 15 of 'dti_n', it differs")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Loans that differ").click()
    assert pd.read_csv(download.value.path())["Difference"].tolist() == [-7] * (loans.dti_n < 15).sum()
