"""Every page of a workspace of format 1."""

import pytest
from playwright.sync_api import expect

from pages.menu import TABS
from tests.browser.support import click_menu_entry, wait_until_rendered
from tests.support import FORMAT_1_RUNS


@pytest.fixture
def server(shared_server, format_1_workspace):
    shared_server.replace_workspace(format_1_workspace)
    return shared_server


def test_every_page_renders(server, open_url):
    page = open_url(f"{server.url}/overview?run={FORMAT_1_RUNS['audit'][0]}")
    expect(wait_until_rendered(page)).to_contain_text("61% more defaults")
    for name in sorted(TABS, key=lambda name: name == "walkthrough"):  # It hides the sidebar.
        click_menu_entry(page, TABS[name].title)
        heading = {"inventory": "Model inventory", "walkthrough": "Model review"}.get(name, TABS[name].title)
        expect(
            wait_until_rendered(page, heading)
            .locator(".va-message.va-adverse")
            .filter(has_not_text="attention")
        ).to_have_count(0)


def test_a_deleted_portfolio_is_marked_and_offers_no_verification(server, open_url):
    main = wait_until_rendered(open_url(f"{server.url}/runs?run={FORMAT_1_RUNS['deleted'][0]}"))
    expect(main.locator(".va-heading")).to_contain_text("Portfolio deleted")
    expect(main).to_contain_text("cannot be recomputed")
    expect(main).not_to_contain_text("vintage-audit verify")
