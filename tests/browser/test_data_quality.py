"""A fault in the data is named before the run, and on the first screen of each view afterwards."""

from playwright.sync_api import expect

from audit_core import run_audit
from pages.error_hints import SCHEMA_EDITOR_LABEL
from tests.browser.support import fill_field, open_address, upload_files, wait_until_rendered

WARNING = "'dti_n' has the special value 25.123 in 25% of the loans of"


def test_declared_special_value_is_a_warning_on_every_first_screen(
    shared_server, loan_frame, idle_workspace_directory, open_url, tmp_path
):
    years = loan_frame.issue_d.astype(str).str.extract(r"(\d{4})")[0]
    is_coded = (years == years.max()) & (years.groupby(years).cumcount() % 4 == 0)
    loans = loan_frame.assign(dti_n=loan_frame.dti_n.mask(is_coded, 25.123))
    # The portfolio stores the first code, so the upload needs another.
    loans.replace({"dti_n": {25.123: 26.456}}).to_csv(tmp_path / "loans.csv", index=False)
    result = run_audit(
        loans, workspace=idle_workspace_directory, families=["logreg"], special_values=[25.123]
    )
    page = open_url(f"{shared_server.url}/runs")
    wait_until_rendered(page)
    for path in ("overview", "data-quality", "walkthrough"):
        open_address(page, f"{shared_server.url}/{path}?run={result.run}")
        expect(page.get_by_text(WARNING).first).to_be_in_viewport()
    open_address(page, f"{shared_server.url}/upload")
    upload_files(page, tmp_path / "loans.csv")
    page.get_by_text(SCHEMA_EDITOR_LABEL).click()
    fill_field(page, "Special values", "26.456")
    expect(page.get_by_role("alert").filter(has_text="special value 26.456 in 25%")).to_be_visible()
    fill_field(page, "Special values", "none")
    expect(page.get_by_role("alert").filter(has_text="must be numbers")).to_be_visible()
