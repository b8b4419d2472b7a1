"""The questions about sampling weights and label polarity on the Upload page."""

from playwright.sync_api import expect

from tests.browser.support import select_option, upload_files, wait_for_rerun


def test_the_weight_and_polarity_questions_can_be_answered(shared_server, loan_frame, open_url, tmp_path):
    loans = loan_frame[::5]
    loans.assign(Default=1 - loans["Default"], weight=loans.index % 3 + 1).to_csv(
        tmp_path / "loans.csv", index=False
    )
    page = open_url(f"{shared_server.url}/upload")
    upload_files(page, tmp_path / "loans.csv")
    expect(page.get_by_role("alert").filter(has_text="could be a sampling weight")).to_be_visible()
    page.get_by_text("Correct the columns", exact=False).last.click()
    select_option(page, "Sampling weight", "weight")
    expect(page.get_by_role("alert").filter(has_text="may be reversed")).to_be_visible()
    wait_for_rerun(page)
    page.get_by_role("combobox", name="Meaning").first.click()
    page.get_by_role("option", name="Default").click()
    expect(page.locator(".va-finding")).to_contain_text(f"{loans['Default'].sum():,} defaulted")
    expect(page.get_by_role("row", name="weight Sampling weight")).to_be_attached()
