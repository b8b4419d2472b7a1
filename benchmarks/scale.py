"""The speed table: every feature through each interface, from ten thousand loans to 4.3 million."""

import argparse
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from playwright.sync_api import Browser

from audit_core import (
    generate_history,
    inspect_loans,
    list_model_statuses,
    run_audit,
    run_stability,
    write_report,
)
from audit_core.storage.workspace import Workspace
from benchmarks import browsing
from benchmarks.models import SCORES, add_challengers
from benchmarks.timing import (
    SEED,
    ResourceUsage,
    create_scratch_directory,
    generate_benchmark_loans,
    measure_command,
    remove_review_outcomes,
    time_call,
)
from pages.meeting.report_downloads import BUTTON_LABELS
from pages.names import PageName
from tests.browser.support import click_download, launch_chromium

SIZES = (10_000, 430_000, 4_300_000)
INTERFACES = ("command", "python", "dashboard")
HISTORY_MONTH_COUNT = 30
MODEL_NAMES = SCORES[:3]


@dataclass(frozen=True)
class Inputs:
    """The input files of one size, in `directory`."""

    directory: Path

    @classmethod
    def from_size(cls, size: int, directory: Path) -> Inputs:
        """Write the files of `size` loans to `directory`."""
        inputs, loans = cls(directory), generate_benchmark_loans(size, score=True)
        directory.mkdir()
        loans.to_csv(inputs.get_path("loans.csv"), index=False)
        remove_review_outcomes(loans).to_csv(inputs.get_path("open.csv"), index=False)
        add_challengers(loans, MODEL_NAMES[1:]).to_parquet(inputs.get_path("models.parquet"))
        with closing(sqlite3.connect(inputs.get_path("loans.db"))) as connection:
            loans.to_sql("loans", connection, index=False, chunksize=100_000)
        history = generate_history(loans_per_month=size // HISTORY_MONTH_COUNT, seed=SEED)
        history.loans.to_parquet(inputs.get_path("originations.parquet"))
        history.performance.to_parquet(inputs.get_path("performance.parquet"))
        return inputs

    def get_path(self, name: str) -> Path:
        """Return the path of the file or workspace `name`."""
        return self.directory / name


def measure_commands(inputs: Inputs) -> dict[str, ResourceUsage]:
    """Return the resource usage of each feature's command on `inputs`."""
    get_path, score = inputs.get_path, ("--score", "pd")
    loans, workspace = get_path("loans.csv"), get_path("workspace")

    def measure_in_workspace(*arguments: object) -> ResourceUsage:
        return measure_command(*arguments, "--workspace", workspace)

    usages = {
        "inspect": measure_in_workspace("inspect", loans),
        "audit": measure_in_workspace("audit", loans, *score),
    }
    run_id = next(iter(Workspace(workspace).load_snapshot().runs))
    query = "--connection", f"sqlite:///{get_path('loans.db')}", "--query", "SELECT * FROM loans"
    return usages | {
        "audit again": measure_in_workspace("audit", loans, *score),
        "population check": measure_in_workspace("audit", get_path("open.csv"), *score),
        "features": measure_in_workspace("stability", loans, *score, "--target", 2016),
        **{
            f"report{suffix}": measure_in_workspace("report", run_id, "-o", get_path(f"report{suffix}"))
            for suffix in BUTTON_LABELS
        },
        "status": measure_in_workspace("status"),
        "early warning": measure_in_workspace(
            "audit",
            get_path("originations.parquet"),
            "--performance",
            get_path("performance.parquet"),
            *score,
        ),
        "three models": measure_in_workspace(
            "audit", get_path("models.parquet"), *(f"--score={name}" for name in MODEL_NAMES)
        ),
        "audit from SQLite": measure_in_workspace("audit", *query, *score, "--portfolio", "SQL"),
        "refresh, unchanged": measure_in_workspace("refresh", "SQL"),
        "verify": measure_in_workspace("verify", run_id),
    }


def measure_python(inputs: Inputs) -> dict[str, float]:
    """Return the seconds of each feature's function, on data frames read from `inputs`."""
    get_path, workspace = inputs.get_path, inputs.get_path("python_workspace")
    loans = pd.read_csv(get_path("loans.csv"))
    result, audit_seconds = time_call(run_audit, loans, score="pd", workspace=workspace)
    history = [pd.read_parquet(get_path(name)) for name in ("originations.parquet", "performance.parquet")]
    return {
        "inspect": time_call(inspect_loans, loans)[1],
        "audit": audit_seconds,
        "population check": time_call(run_audit, remove_review_outcomes(loans), score="pd")[1],
        "features": time_call(run_stability, loans, score="pd", target=2016, workspace=workspace)[1],
        **{
            f"report{suffix}": time_call(
                write_report, result.run, get_path(f"python{suffix}"), workspace=workspace
            )[1]
            for suffix in BUTTON_LABELS
        },
        "status": time_call(list_model_statuses, workspace=workspace)[1],
        "early warning": time_call(run_audit, history[0], performance=history[1], score="pd")[1],
        "three models": time_call(run_audit, pd.read_parquet(get_path("models.parquet")), score=MODEL_NAMES)[
            1
        ],
    }


def measure_dashboard(inputs: Inputs, browser: Browser) -> dict[str, float]:
    """Return the seconds of each feature in `browser`, from the upload of `inputs` or from the click."""
    get_path = inputs.get_path
    with browsing.create_server_without_demo(get_path("dashboard_workspace")) as server:
        page = browsing.open_page(browser, server.url)
        seconds = {
            "inspect": browsing.time_upload(page, get_path("loans.csv")),
            "audit": browsing.time_audit(page, score="pd"),
        }
        browsing.time_navigation(page, PageName.FEATURES)
        seconds["features"] = browsing.time_button_click(page, "Run the feature analysis", ".va-finding")
        browsing.time_navigation(page, PageName.DECISIONS)
        for suffix, label in BUTTON_LABELS.items():
            seconds[f"report{suffix}"] = time_call(click_download, page, label)[1]
        for name, files in (
            ("population check", ["open.csv"]),
            ("early warning", ["originations.parquet", "performance.parquet"]),
        ):
            browsing.time_upload(page, *map(get_path, files))
            seconds[name] = browsing.time_audit(page, score="pd")
        page.context.close()
    return seconds


def print_rows(size: int, interfaces: list[str], browser: Browser, directory: Path) -> None:
    """Print the table's rows for `size` loans and `interfaces`, using `browser` and `directory`."""
    inputs = Inputs.from_size(size, directory / str(size))
    commands = measure_commands(inputs) if "command" in interfaces else {}
    timings = [
        measure_python(inputs) if "python" in interfaces else {},
        measure_dashboard(inputs, browser) if "dashboard" in interfaces else {},
    ]
    shutil.rmtree(inputs.directory)
    for name in {**commands, **timings[0], **timings[1]}:
        cells = (f"{seconds[name]:.1f} s" if name in seconds else "" for seconds in timings)
        print("|", " | ".join([f"{size:,}", name, str(commands.get(name, "")), *cells]), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=SIZES)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    arguments = parser.parse_args()
    with create_scratch_directory() as scratch_directory, launch_chromium() as chromium:
        run_audit(generate_benchmark_loans(2000, score=True), score="pd")  # Loads the lazy imports.
        print("| Loans | Feature | Command | Python | Dashboard |")
        for loan_count in arguments.sizes:
            print_rows(loan_count, arguments.interfaces, chromium, scratch_directory)
