"""The dashboard: its first start, large uploads, and every page of a paper-size run, alone and under load."""

import random
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from playwright.sync_api import Browser, expect

from audit_core import run_audit, run_stability
from benchmarks import browsing
from benchmarks.timing import create_scratch_directory, generate_benchmark_loans, time_call
from pages.menu import TABS
from pages.names import PageName
from tests.browser.support import launch_chromium

# The walkthrough has no sidebar to click on from, so it comes last.
PAGES = [name for name in TABS if name != PageName.WALKTHROUGH]
BROWSER_COUNT, CLICK_COUNT = 10, 60
UPLOAD_ROW_COUNT = 1_350_000


def measure_first_start(browser: Browser, directory: Path) -> None:
    """Print the time until `browser` shows the demo's verdict, with a new workspace in `directory`."""
    start = time.perf_counter()
    with browsing.create_server(directory / "first") as server:
        page = browser.new_page()
        page.goto(f"{server.url}/{PageName.OVERVIEW}")
        expect(page.locator(".va-hero")).to_be_visible(timeout=browsing.TIMEOUT_MS)
        print(f"First start to the demo's verdict: {time.perf_counter() - start:.1f} s")
        page.close()


def format_timings(seconds: Sequence[tuple[float, str]]) -> str:
    """Format the median and the three largest of `seconds`, pairs of duration and page name."""
    slowest = ", ".join(f"{name} {duration:.2f} s" for duration, name in sorted(seconds, reverse=True)[:3])
    return f"median {statistics.median(duration for duration, _ in seconds):.2f} s; slowest {slowest}"


def measure_pages(browser: Browser, directory: Path) -> None:
    """Print the page render times in `browser`, idle and during a job. Files go in `directory`."""
    server, loans = (
        browsing.create_server_without_demo(directory / "pages"),
        generate_benchmark_loans(score=True, bureau=True),
    )
    run = run_audit(loans, score="pd", workspace=server.workspace_directory).run
    run_stability(loans, score="pd", target=2016, workspace=server.workspace_directory)
    generate_benchmark_loans(2_000_000).to_parquet(directory / "long_job.parquet")
    with server:
        page, open_seconds = time_call(browsing.open_page, browser, f"{server.url}/runs?run={run}")
        print(f"Opening the dashboard in a new browser: {open_seconds:.1f} s")
        for phase in ("First click on each page after a start", "Second click"):
            timings = [(browsing.time_navigation(page, name), name) for name in PAGES]
            print(f"{phase}: {format_timings(timings)}")
        print(f"Walkthrough: {browsing.time_navigation(page, 'walkthrough'):.2f} s")

        viewers = {
            browsing.open_page(browser, f"{server.url}/runs?run={run}"): "runs"
            for _ in range(BROWSER_COUNT - 1)
        }
        for viewer in viewers:
            browsing.time_navigation(viewer, "overview")
        page.goto(server.url)
        browsing.time_upload(page, directory / "long_job.parquet")
        browsing.time_button_click(page, "Lock the protocol and run", '[role="progressbar"]')
        viewers, rng, seconds = dict.fromkeys(viewers, "overview"), random.Random(0), []
        for index in range(CLICK_COUNT):
            viewer = list(viewers)[index % len(viewers)]
            viewers[viewer] = name = rng.choice([other for other in PAGES if other != viewers[viewer]])
            seconds.append((browsing.time_navigation(viewer, name), name))
        assert server.list_workers(), "The job ended before the clicks did."
        print(f"{BROWSER_COUNT} browsers open while a job runs, clicking in turn: {format_timings(seconds)}")
        for open_page in (page, *viewers):
            open_page.context.close()


def measure_uploads(browser: Browser, directory: Path) -> None:
    """Print the upload times in `browser` of two large CSV files, written to `directory`."""
    # A line of free text brings the file to the size of the audit paper's own.
    loans = generate_benchmark_loans(UPLOAD_ROW_COUNT).assign(
        desc=lambda frame: "To pay off my cards, as agreed in call " + frame["id"].astype("str")
    )
    loans.to_csv(directory / "large.csv", index=False)
    generate_benchmark_loans(6_500_000, bureau=True).assign(title="Pay off my cards and start afresh").to_csv(
        directory / "huge.csv", index=False
    )
    with browsing.create_server_without_demo(directory / "uploads") as server:
        for file in (directory / "large.csv", directory / "huge.csv"):
            page = browsing.open_page(browser, server.url)
            print(
                f"Upload and summary of {file.stat().st_size / 1e6:,.0f} MB: "
                f"{browsing.time_upload(page, file):.1f} s"
            )
            page.context.close()


if __name__ == "__main__":
    with create_scratch_directory() as directory, launch_chromium() as browser:
        for measure in (measure_first_start, measure_pages, measure_uploads):
            measure(browser, directory)
