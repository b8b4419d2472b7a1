"""Every page, from the first start on."""

import re
import time

import pytest
from playwright.sync_api import expect

from audit_core import Protocol, run_audit, run_stability
from audit_core.protocol import StabilitySettings
from audit_core.runs.demo import (
    CHALLENGER_DEMO_PORTFOLIO_NAME,
    DEMO_PORTFOLIO_NAME,
    HISTORY_DEMO_PORTFOLIO_NAME,
)
from audit_core.storage.workspace import Workspace
from pages.menu import TABS
from tests.browser.support import (
    Server,
    click_download,
    click_menu_entry,
    open_address,
    select_option,
    upload_files,
    wait_for_rerun,
    wait_until,
    wait_until_rendered,
)
from tests.history_audit_support import run_deteriorated_audit
from tests.support import MARKUP_COLUMN, MARKUP_LEVELS, QUICK_PROTOCOL, add_markup_column, require_shared_file

PAGES = {name: tab.title for name, tab in TABS.items() if name != "inventory"}
DEMO_TIMEOUT_MS = 300_000
# What each page says where the demo lacks its input.
EMPTY_STATES = {
    "early-warning": "Upload a monthly performance file",
    "vintage-curves": "Upload a monthly performance file",
    "models": "name a challenger",
    "model-file": "This takes a model file",
}
PAGES_WITHOUT_CHART = {"overview", "verdict", "walkthrough", "decisions", "upload", "runs", "portfolios"}
PLOT_WIDTH_SCRIPT = "document.querySelector('.nsewdrag')?.getBoundingClientRect().width ?? 0"
OVERLAPPING_LABELS_SCRIPT = """() => {
    const labels = [...document.querySelectorAll('.annotation-text')];
    const overlaps = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
    return labels.filter(label => labels.some(
        other => other !== label && overlaps(label.getBoundingClientRect(), other.getBoundingClientRect())
    )).map(label => label.textContent);
}"""


def find_demo_audit(server):
    snapshot = Workspace(server.workspace_directory).load_snapshot()
    return snapshot.list_portfolio_runs(snapshot.find_portfolio(DEMO_PORTFOLIO_NAME).id, "audit")[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("first start") / "workspace") as server:
        yield server


def test_a_deep_link_on_the_first_start_shows_progress_and_then_the_demo(server, open_url):
    page = open_url(f"{server.url}/calibration")
    expect(page.get_by_role("progressbar")).to_be_visible()
    # The partial result remains until the finished page has replaced it.
    expect(page.locator(".va-finding").first).to_contain_text(
        "Your score understates risk", timeout=DEMO_TIMEOUT_MS
    )
    click_menu_entry(page, "Quadrants")
    expect(page.locator(".va-finding")).to_contain_text(
        "Spend velocity and Months since an inquiry", timeout=DEMO_TIMEOUT_MS
    )


def test_the_second_demo_portfolio_has_a_red_early_warning(server, open_url):
    workspace = Workspace(server.workspace_directory)

    def find_finished_run():
        runs = workspace.load_snapshot().runs.values()
        newest_run = next(iter(runs), None)
        is_demo = newest_run and newest_run.manifest.portfolio_name == HISTORY_DEMO_PORTFOLIO_NAME
        return newest_run if is_demo and newest_run.status != "pending" else None

    wait_until(find_finished_run, "the second demo run", sleep=lambda _: time.sleep(0.5))
    run = find_finished_run()
    assert {finding.severity for finding in run.manifest.summary.data_quality} <= {"info"}
    warning = workspace.load_review(run).early_warning
    assert warning.status == "red"
    assert [group.name for group in warning.significant_groups if group.dimension == "segment"] == ["broker"]
    main = wait_until_rendered(open_url(f"{server.url}/early-warning?run={run.id}"))
    expect(main.locator(".va-heading").first).to_contain_text("Synthetic data")
    expect(main).to_contain_text("broker")


def test_every_page_opens_by_its_link(server, open_url):
    page = open_url(f"{server.url}/overview", color_scheme="dark")
    expect(page.locator(".va-hero")).to_contain_text("The level of risk has changed")
    run = re.search(r"run=(\w+)", page.url)[1]
    for name, title in PAGES.items():
        main = open_address(page, f"{server.url}/{name}?run={run}")
        expect(page).to_have_title(re.compile(re.escape(title)))
        if name in EMPTY_STATES:
            expect(main).to_contain_text(EMPTY_STATES[name])
            continue
        if name not in ("upload", "portfolios"):
            expect(main.locator(".va-finding").first).to_be_visible()
            expect(main.locator(".va-heading").first).to_contain_text("Synthetic data")
        if name not in PAGES_WITHOUT_CHART:
            expect(main.locator(".js-plotly-plot:visible :is(.trace, .hm)").first).to_be_attached()
    page.goto(f"{server.url}/overview?run=nonsense")
    expect(wait_until_rendered(page)).to_contain_text("no run 'nonsense'")


def test_the_evidence_is_at_most_two_clicks_from_home(server, open_url):
    page = open_url(server.url)
    evidence = {
        ("Performance", None): "th:text('Fall in Gini')",
        ("Performance", "Calibration"): ".legend:has-text('Perfect')",
        ("Performance", "Recalibration"): ".ytick:has-text('Isotonic')",
        ("Drift", "Positive control"): ".annotation:has-text('Detected above this')",
        ("Features", None): ".annotation:has-text('Confirmed risk')",
        ("Overview", "Verdict and rules A–G"): ".va-rule:has-text('guidance')",
    }
    sidebar_links = page.get_by_test_id("stSidebar").get_by_role("link")
    for (entry_title, tab_title), selector in evidence.items():
        wait_until_rendered(page, "Model inventory")
        expect(sidebar_links).to_have_count(8)
        sidebar_links.filter(has_text=entry_title).click()
        if tab_title:
            page.get_by_role("link", name=tab_title, exact=True).click()
        expect(page.locator(selector).first).to_be_visible()
        sidebar_links.filter(has_text="Inventory").click()


def test_the_root_with_a_short_run_id_fills_the_pickers_and_the_first_screen(server, open_url):
    run = find_demo_audit(server)
    page = open_url(f"{server.url}/?run={run.id[:6]}", width=1280, height=720)
    main = wait_until_rendered(page, "Overview")
    expect(page.get_by_role("combobox", name="Portfolio")).to_have_value(DEMO_PORTFOLIO_NAME)
    expect(page.get_by_role("combobox", name="Review")).to_have_value(re.compile(f"^2016 .*{run.id[:6]}$"))
    expect(main.locator(".va-lead")).to_have_text(
        ["Risk has risen", "Recalibrate", re.compile(r"1\.3\d to 1\.4\d")]
    )
    expect(main.get_by_role("link", name="See the rules")).to_be_in_viewport(ratio=1)
    assert not page.evaluate(
        "performance.getEntriesByType('resource').filter(entry => /Plotly/.test(entry.name))"
    )
    select_option(page, "Portfolio", CHALLENGER_DEMO_PORTFOLIO_NAME)
    expect(main.locator(".va-heading").first).to_contain_text(CHALLENGER_DEMO_PORTFOLIO_NAME)
    click_menu_entry(page, "Inventory")
    wait_until_rendered(page, "Model inventory")


def test_the_url_and_the_downloads_name_the_view(server, open_url):
    run = find_demo_audit(server)
    page = open_url(f"{server.url}/calibration?run={run.id}")
    select_option(page, "Score or benchmark model", "Random forest")
    expect(page.locator(".va-finding")).to_contain_text("for random forest")
    expect(page).to_have_url(re.compile("family=rf"))
    assert click_download(page, "CSV").suggested_filename == (
        f"calibration_demo-lender_{run.id}_over-time-2013-2016_random-forest.csv"
    )
    click_menu_entry(page, "Quadrants")
    for label in ("Core set alone", "Median cut"):
        page.get_by_text(label, exact=True).click()
        wait_for_rerun(page)
    page.reload()
    for label in ("Core set alone", "Median cut"):
        expect(page.get_by_label(label, exact=True)).to_be_checked()
    assert "_core-set_median-cut" in click_download(page, "CSV").suggested_filename


def test_a_phone_has_wide_plots_and_a_sidebar_that_closes(server, open_url):
    page = open_url(f"{server.url}/recalibration", width=390, height=844)
    wait_until(
        lambda: page.evaluate(PLOT_WIDTH_SCRIPT) > 190,
        "a wide plot",
        sleep=lambda _: page.wait_for_timeout(100),
    )
    page.get_by_test_id("stExpandSidebarButton").click()
    click_menu_entry(page, "Quadrants")
    expect(page.get_by_test_id("stSidebar")).to_have_attribute("data-collapsed", "true")
    wait_until_rendered(page, "Quadrants")
    expect(page.locator(".annotation:has-text('Spend velocity')")).to_be_visible()
    assert page.evaluate(OVERLAPPING_LABELS_SCRIPT) == []


def test_the_role_table_of_a_wide_file_has_short_rows(server, open_url):
    path = require_shared_file("data/lendingclub_raw_2k.csv")
    page = open_url(f"{server.url}/upload", width=1280, height=720)
    upload_files(page, path)
    rows = page.locator(".st-key-columns tbody tr")
    expect(rows).to_have_count(151)
    # Two lines of text.
    assert max(rows.evaluate_all("rows => rows.map(row => row.offsetHeight)")) < 60


def test_a_click_on_a_point_opens_its_feature(server, open_url):
    page = open_url(f"{server.url}/features", height=1100)
    points = page.locator(".scatterlayer .point")
    dialog = page.get_by_role("dialog")

    def click_rightmost_point():
        if dialog.count():
            return True
        box = max((point.bounding_box() for point in points.all()), key=lambda bounds: bounds["x"])
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=5)
        if "Spend velocity" in "".join(page.locator(".hovertext").all_text_contents()):
            page.mouse.down()
            page.mouse.up()
            wait_for_rerun(page)
        return False

    for _ in range(2):
        wait_for_rerun(page)
        expect(points).to_have_count(18)
        # A click can be lost while Plotly draws the chart. The interval exceeds its double-click delay.
        wait_until(click_rightmost_point, "the feature's dialog", sleep=lambda _: page.wait_for_timeout(400))
        expect(dialog).to_contain_text("Its association with default reverses by purpose")
        expect(dialog.locator(".js-plotly-plot")).to_have_count(4)
        wait_for_rerun(page)
        # The dialog handles only the key events inside it, and the chart's remount can take the focus away.
        dialog.get_by_role("button", name="Close", exact=True).press("Escape")
        expect(dialog).to_have_count(0)
        expect(page).not_to_have_url(re.compile("feature="))


def test_an_api_run_without_dates_or_segments_appears_and_stays_selected(server, open_url, loan_frame):
    result = run_audit(
        loan_frame.drop(columns=["issue_d", "purpose"]),
        protocol=QUICK_PROTOCOL,
        workspace=server.workspace_directory,
    )
    page = open_url(f"{server.url}/overview")
    expect(wait_until_rendered(page)).to_contain_text(result.headline)
    for name, title in PAGES.items():
        if name != "walkthrough":
            click_menu_entry(page, title)
            expect(page).to_have_url(re.compile(f"/{name}\\?run={result.run}"))
            wait_until_rendered(page, title)


def test_markup_in_user_text_is_escaped(server, open_url, loan_frame):
    options = {
        "segment": MARKUP_COLUMN,
        "workspace": server.workspace_directory,
        "portfolio": "<i>R&D</i> _book_",
    }
    run_stability(
        add_markup_column(loan_frame),
        protocol=Protocol(stability=StabilitySettings(model="logreg")),
        **options,
    )
    result = run_audit(add_markup_column(loan_frame), protocol=QUICK_PROTOCOL, **options)
    page = open_url(f"{server.url}/segments?run={result.run}")
    main = wait_until_rendered(page)
    expect(main.locator(".ytick")).to_have_count(3)
    assert set(main.locator(".ytick").all_text_contents()) == set(MARKUP_LEVELS)
    assert set(main.locator("tbody td:first-child").all_inner_texts()) == set(MARKUP_LEVELS)
    assert "'=1+1" in click_download(page, "CSV").path().read_text()
    select_option(page, "Group by", "FICO score")
    select_option(page, "Group by", MARKUP_COLUMN)
    for name in ("association", "new-vintage", "features", "selection", "runs"):
        main = open_address(page, f"{server.url}/{name}?run={result.run}")
        assert MARKUP_COLUMN in main.text_content()
        assert "<i>R&D</i> _book_" in main.text_content()
        assert not main.locator("img, b, .katex").count()


def test_a_history_leads_to_the_early_warning_and_to_curves_selected_in_the_url(server, open_url):
    result = run_deteriorated_audit(workspace=server.workspace_directory, portfolio="History")
    page = open_url(f"{server.url}/overview?run={result.run}")
    expect(page.locator(".va-hero")).to_contain_text("Early warning: red")
    click_menu_entry(page, "Early warning")
    expect(wait_until_rendered(page, "Early warning")).to_contain_text("A change in timing alone")
    page.goto(f"{server.url}/vintage-curves?run={result.run}&dpd=60")
    wait_until_rendered(page)
    select_option(page, "Origination", "By month")
    expect(page).to_have_url(re.compile("period=month"))
    expect(page.locator(".va-finding").first).to_contain_text("of 2024-01 had been 60+ days past due")
