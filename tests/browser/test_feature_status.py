"""A feature's status on the Features pages, and the view switches in the URL."""

import re

from playwright.sync_api import expect

from audit_core import Drift, Protocol, generate_loans, run_stability
from audit_core.protocol import StabilitySettings
from tests.browser.support import click_menu_entry, open_address, wait_for_rerun, wait_until_rendered


def test_a_link_keeps_the_view_and_every_page_shows_the_status(
    shared_server, idle_workspace_directory, open_url
):
    result = run_stability(
        generate_loans({2013: 8000, 2014: 4000}, drift=Drift(reversed_feature="dti_n")),
        protocol=Protocol(stability=StabilitySettings(model="logreg")),
        target=2014,
        workspace=idle_workspace_directory,
    )
    page = open_url(f"{shared_server.url}/features?run={result.run}", height=1300)
    wait_until_rendered(page)
    for label, parameter in (("Core set alone", "core"), ("Median cut", "median")):
        page.get_by_text(label, exact=True).click()
        expect(page).to_have_url(re.compile(f"{parameter}=true"))
        wait_for_rerun(page)
    expect(page).to_have_url(re.compile(f"run={result.run}"))

    page.goto(f"{page.url}&feature=dti_n")
    expect(page.get_by_role("dialog")).to_contain_text("Moved out of time")
    expect(page.locator(".va-finding").first).to_contain_text("core set alone and at the median threshold")

    open_address(page, f"{shared_server.url}/selection?run={result.run}")
    expect(wait_until_rendered(page)).to_contain_text(re.compile("Gini-only set keeps [^.]*Debt-to-income"))
    click_menu_entry(page, "Out of time")
    expect(wait_until_rendered(page, "Out of time")).to_contain_text("changed for Debt-to-income")
