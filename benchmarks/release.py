"""This checkout against release 0.1.0, in one run: whole commands, a cold page and the partial result."""

import argparse
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from io import BytesIO
from itertools import count
from pathlib import Path

import pandas as pd
from playwright.sync_api import Browser, expect

from audit_core import generate_loans
from audit_core.datasets.synthetic_features import generate_features
from benchmarks import browsing
from benchmarks.features import FEATURE_COUNT, LOAN_COUNT
from benchmarks.timing import (
    SEED,
    create_scratch_directory,
    generate_benchmark_loans,
    measure_command,
    remove_review_outcomes,
)
from tests.browser.support import launch_chromium
from tests.support import ROOT

RELEASE_COMMIT = "1143cda"
# The release computes its demo beside any portfolio, which would slow its cold page.
CANCEL_RELEASE_DEMO = """
import sys
from audit_core.runs.demo import plan_demo
from audit_core.runs.jobs import Job
from audit_core.store.workspace import Workspace
workspace = Workspace(sys.argv[1])
for run in plan_demo(workspace):
    Job(workspace, run.id).cancel()
"""
MONTH_COUNT, LOANS_PER_MONTH = 36, 5_000


class ReleaseBenchmark:
    """Holds the release and the inputs in `directory`, and takes the median of `repeat_count` timings."""

    def __init__(self, directory: Path, repeat_count: int) -> None:
        self.directory, self.repeat_count = directory, repeat_count
        self.release = directory / "release"
        self._workspaces = (directory / f"workspace_{index}" for index in count())
        archive = subprocess.run(
            ["git", "archive", RELEASE_COMMIT], cwd=ROOT, check=True, capture_output=True
        )
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as tar_file:
            tar_file.extractall(self.release)
        for checkout in (self.release, ROOT):
            sources = [checkout / "audit_core", checkout / "pages"]
            subprocess.run([sys.executable, "-m", "compileall", "-q", *sources], check=True)

    def write_loans(self, name: str, loans: pd.DataFrame) -> Path:
        """Write `loans` to a CSV file called `name`, and return its path."""
        loans.to_csv(path := self.directory / f"{name}.csv", index=False)
        return path

    def print_ratio(self, title: str, measure: Callable[[Path], float]) -> None:
        """Print a row called `title` of the seconds that `measure` returns for each checkout, in turn."""
        pairs = [(measure(self.release), measure(ROOT)) for _ in range(self.repeat_count)]
        released, current = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {title} | {released:.1f} s | {current:.1f} s | {released / current:.2f} |")

    def compare_command(self, title: str, *arguments: object) -> None:
        """Print a row called `title` for the command in `arguments`, each time in a new workspace."""
        self.print_ratio(
            title,
            lambda checkout: (
                measure_command(*arguments, "--workspace", next(self._workspaces), checkout=checkout).seconds
            ),
        )

    def compare_stored_run(self, browser: Browser, file: Path) -> None:
        """Print the rows of `runs`, and of the first page that `browser` opens, with an audit of `file`."""
        workspaces = {checkout: next(self._workspaces) for checkout in (self.release, ROOT)}
        subprocess.run(
            [sys.executable, "-c", CANCEL_RELEASE_DEMO, workspaces[self.release]],
            cwd=self.release,
            check=True,
        )
        for checkout, workspace in workspaces.items():
            measure_command("audit", file, "--score", "pd", "--workspace", workspace, checkout=checkout)

        def time_cold_page(checkout: Path, name: str, selector: str) -> float:
            with browsing.create_server(workspaces[checkout], checkout) as server:
                page, start = browser.new_page(), time.perf_counter()
                page.goto(f"{server.url}/{name}")
                expect(page.locator(selector).first).to_be_attached()
                seconds = time.perf_counter() - start
                page.close()
            return seconds

        self.print_ratio(
            "`runs`",
            lambda checkout: (
                measure_command("runs", "--workspace", workspaces[checkout], checkout=checkout).seconds
            ),
        )
        self.print_ratio(
            "Cold page: overview", lambda checkout: time_cold_page(checkout, "overview", ".va-hero")
        )
        self.print_ratio(
            "Cold page with charts: calibration",
            lambda checkout: time_cold_page(checkout, "calibration", ".trace"),
        )

    def measure_partial_result(self, browser: Browser, file: Path) -> None:
        """Print when `browser` shows the partial results of an audit of `file`, and the final one."""
        with browsing.create_server_without_demo(next(self._workspaces)) as server:
            page = browsing.open_page(browser, server.url)
            browsing.time_upload(page, file)
            browsing.prepare_audit(page, score="pd")
            start = time.perf_counter()
            page.get_by_role("button", name="Lock the protocol and run").click()
            seconds = []
            for selector in (":text('Partial result')", ":text('Validation tests (partial)')", ".va-hero"):
                page.locator(selector).first.wait_for()
                seconds.append(time.perf_counter() - start)
            page.context.close()
        quality, tests, total = seconds
        print(
            f"On screen: data quality after {quality:.1f} s ({quality / total:.0%}), validation tests after "
            f"{tests:.1f} s ({tests / total:.0%}), the verdict after {total:.1f} s"
        )

    def measure_added_month(self) -> None:
        """Print the time of adding a month to a portfolio of `MONTH_COUNT`, and of a run from scratch."""
        loans = generate_loans(dict.fromkeys(range(2020, 2024), 12 * LOANS_PER_MONTH), seed=SEED, score=True)
        months = loans.groupby(pd.to_datetime(loans["issue_d"], format="%b-%Y").dt.strftime("%Y-%m"))
        *files, new_file = [self.write_loans(str(month), rows) for month, rows in months][: MONTH_COUNT + 1]
        options = "--score", "pd", "--portfolio", "Monthly", "--source", 2020, "--workspace"
        pairs = []
        for _ in range(self.repeat_count):
            measure_command("audit", *files, *options, workspace := next(self._workspaces))
            added = measure_command("audit", new_file, *options, workspace)
            from_scratch = measure_command("audit", *files, new_file, *options, next(self._workspaces))
            pairs.append((added.seconds, from_scratch.seconds))
        added_seconds, scratch_seconds = map(statistics.median, zip(*pairs, strict=True))
        print(
            f"Adding a month to {MONTH_COUNT}: {added_seconds:.1f} s; from scratch {scratch_seconds:.1f} s: "
            f"{added_seconds / scratch_seconds:.0%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    with create_scratch_directory() as directory:
        benchmark = ReleaseBenchmark(directory, parser.parse_args().repeats)
        scored_loans = generate_benchmark_loans(score=True)
        features = generate_features(LOAN_COUNT, features=FEATURE_COUNT, seed=SEED)
        print("| Work | 0.1.0 | This checkout | Times as fast |")
        for title, command, loans, options in (
            ("Audit, paper size", "audit", generate_benchmark_loans(), ()),
            ("Feature analysis, 57 features", "stability", features, ()),
            ("Audit, 10,000 loans", "audit", generate_benchmark_loans(10_000), ()),
            (
                "Population check, paper size",
                "audit",
                remove_review_outcomes(scored_loans),
                ("--score", "pd"),
            ),
        ):
            benchmark.compare_command(title, command, benchmark.write_loans("loans", loans), *options)
        with launch_chromium() as browser:
            benchmark.compare_stored_run(
                browser, scored_file := benchmark.write_loans("scored", scored_loans)
            )
            benchmark.measure_partial_result(browser, scored_file)
        benchmark.measure_added_month()


if __name__ == "__main__":
    main()
