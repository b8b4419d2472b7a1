"""Timed dashboard interactions in Chromium."""

import time
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import Browser, Page, expect

from audit_core.runs.demo import plan_demo
from audit_core.runs.jobs import Job
from audit_core.storage.workspace import Workspace
from benchmarks.timing import build_checkout_environment
from pages.data.portfolio_picker import NEW_PORTFOLIO
from pages.menu import TABS, find_menu_entry
from pages.names import PageName, QueryParameter
from tests.browser.support import Server, select_option, upload_files, wait_until_rendered
from tests.support import ROOT

TIMEOUT_MS = 1_200_000
# The browser's own clock, from the click until the new page's script has ended and its charts are drawn.
NAVIGATION_SCRIPT = """async (link, [name, timeout]) => {
    const start = performance.now();
    const getHeading = () => document.querySelector('.va-heading h1')?.textContent;
    const initialHeading = getHeading();
    link.click();
    const isBusy = () => getHeading() === initialHeading
        || !document.querySelector('[data-test-script-state=notRunning]')
        || document.querySelector('[data-stale=true], [data-testid=stSkeleton]')
        || document.querySelector("[data-testid=stPlotlyChart]:not(:has(.trace))");
    while (isBusy()) {
        if (performance.now() - start > timeout) throw new Error(`Timed out opening ${name}.`);
        await new Promise(resolve => setTimeout(resolve, 20));
    }
    return (performance.now() - start) / 1000;
}"""


def create_server(directory: Path, checkout: Path = ROOT) -> Server:
    """Return a server of `checkout`, not started, for the workspace `directory`. Its jobs use every core."""
    return Server(directory, environment=build_checkout_environment(checkout))


def create_server_without_demo(directory: Path) -> Server:
    """Return a server, not started, for the workspace `directory` with its demo runs cancelled."""
    workspace = Workspace(directory)
    for run in plan_demo(workspace):
        Job(workspace, run.id).request_cancellation()
    return create_server(directory)


def open_page(browser: Browser, url: str) -> Page:
    """Open `url` in a new context of `browser`, and return the rendered page."""
    page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
    page.set_default_timeout(TIMEOUT_MS)
    page.goto(url)
    wait_until_rendered(page)
    return page


def time_navigation(page: Page, name: str) -> float:
    """Open the page `name` by the sidebar and tabs of `page`; return the seconds after the last click."""
    tab, entry = TABS[PageName(name)], find_menu_entry(PageName(name))
    link = page.locator(".st-key-tabs").get_by_role("link", name=tab.title, exact=True)
    if tab is entry.tabs[0]:
        label = page.get_by_text(entry.title, exact=True)
        link = page.get_by_test_id("stSidebar").get_by_role("link").filter(has=label)
    elif not link.count():
        time_navigation(page, entry.tabs[0].name)
    return float(link.evaluate(NAVIGATION_SCRIPT, [name, TIMEOUT_MS]))


def time_upload(page: Page, *files: Path) -> float:
    """Upload `files` to a new portfolio on `page`; return the seconds until the run button is enabled."""
    page.goto(urljoin(page.url, f"{PageName.UPLOAD}?{QueryParameter.PORTFOLIO}={NEW_PORTFOLIO}"))
    wait_until_rendered(page, "Upload")
    start = time.perf_counter()
    upload_files(page, *files)
    expect(page.get_by_role("button", name="Lock the protocol and run")).to_be_enabled(timeout=TIMEOUT_MS)
    return time.perf_counter() - start


def prepare_audit(page: Page, *, score: str | None = None) -> None:
    """Set the `score` column of the upload on `page`, and decline the feature analysis."""
    if score:
        page.get_by_text("Correct the columns").click()
        select_option(page, "Your own score", score)
    page.get_by_text("Analyse the features' stability afterwards").click()
    page.wait_for_timeout(300)
    wait_until_rendered(page)


def time_audit(page: Page, *, score: str | None = None) -> float:
    """Submit the upload on `page` with the `score` column; return the seconds until the verdict."""
    prepare_audit(page, score=score)
    return time_button_click(page, "Lock the protocol and run", ".va-hero")


def time_button_click(page: Page, button: str, expected_selector: str) -> float:
    """Click `button` on `page`; return the seconds until `expected_selector` is visible."""
    start = time.perf_counter()
    page.get_by_role("button", name=button).click()
    expect(page.locator(expected_selector).first).to_be_visible(timeout=TIMEOUT_MS)
    return time.perf_counter() - start
