"""The home page and `status` on a workspace of 20 portfolios with 24 audits each."""

import statistics
from datetime import timedelta
from pathlib import Path

from playwright.sync_api import Page

from audit_core import Drift, Protocol, generate_loans, run_audit
from audit_core.audit.names import ContextName
from audit_core.loans.months import format_month
from audit_core.monitoring.result import Review
from audit_core.protocol import ModelDefinition
from audit_core.reporting.sections.status import STATUS_BADGES
from audit_core.storage.database import connect_database
from audit_core.storage.model_summaries import insert_summaries
from audit_core.storage.schemas import Manifest
from audit_core.storage.workspace import Workspace
from benchmarks import browsing
from benchmarks.timing import SEED, create_scratch_directory, time_call
from tests.browser.support import launch_chromium, wait_until_rendered
from tests.support import run_json_command

PORTFOLIO_COUNT, RUN_COUNT, CLICK_COUNT = 20, 24, 5
FIRST_MONTH = 2023 * 12
RATE_FACTORS = (1.0, 1.15, 1.5)


def build_workspace(directory: Path) -> Path:
    """Return a workspace under `directory` whose runs are relabelled copies of three real audits.

    Every manifest and summary is distinct, so that no cache makes the copies cheaper than real runs.
    """
    template_workspace = Workspace(directory / "templates")
    for factor in RATE_FACTORS:
        loans = generate_loans(
            {2021: 12_000, 2022: 12_000}, drift=Drift(rate_factor=factor), seed=SEED, score=True
        )
        protocol = Protocol(families=("logreg",))
        run_audit(loans, score="pd", protocol=protocol, workspace=template_workspace.directory)
    snapshot = template_workspace.load_snapshot()
    templates = [(run.manifest, template_workspace.load_review(run)) for run in snapshot.runs.values()]
    workspace = Workspace(directory / "workspace")
    workspace.load_snapshot()  # Creates the database.
    # One transaction, because `finish_run` would open the database for each run.
    with connect_database(workspace.directory / "workspace.duckdb") as connection:
        connection.begin()
        for portfolio_index in range(PORTFOLIO_COUNT):
            for run_index in range(RUN_COUNT):
                template = templates[(portfolio_index + run_index // 12) % len(templates)]
                manifest, review = _relabel_audit(*template, portfolio_index, run_index)
                connection.execute(
                    "INSERT INTO runs VALUES ($1, $2, 'finished', $3, $4, $2, $5)",
                    [
                        manifest.run_id,
                        manifest.model_dump_json(),
                        review.verdict.conclusion.value,
                        manifest.locked_at.isoformat(),
                        review.verdict.model_dump_json(),
                    ],
                )
                connection.execute(
                    "INSERT INTO results VALUES ($1, $2, sha256($2))",
                    [manifest.run_id, review.model_dump_json()],
                )
                insert_summaries(connection, manifest.run_id, review)
            portfolio = snapshot.portfolios[template[0].portfolio].copy_with(
                id=manifest.portfolio,
                name=manifest.portfolio_name,
                protocol=manifest.protocol,
                files=manifest.inputs,
            )
            connection.execute(
                "INSERT INTO portfolios VALUES (?, ?)", [portfolio.id, portfolio.model_dump_json()]
            )
        connection.commit()
    return workspace.directory


def _relabel_audit(
    manifest: Manifest, review: Review, portfolio_index: int, run_index: int
) -> tuple[Manifest, Review]:
    target, name = format_month(FIRST_MONTH + run_index), f"PD model {portfolio_index + 1}"
    protocol = manifest.protocol.copy_with(target=target, models=[ModelDefinition(name=name, score="pd")])
    contexts = dict(review.audit.contexts)
    contexts[ContextName.TEMPORAL] = contexts[ContextName.TEMPORAL].copy_with(target=target)
    return (
        manifest.copy_with(
            portfolio=f"p-{portfolio_index:012x}",
            portfolio_name=f"Portfolio {portfolio_index + 1}",
            inputs=[manifest.inputs[0].copy_with(sha256="0" * 64)],
            protocol=protocol,
            protocol_hash=protocol.hash,
            locked_at=manifest.locked_at - timedelta(days=RUN_COUNT - run_index),
        ),
        review.copy_with(name=name, audit=review.audit.copy_with(contexts=contexts)),
    )


def time_home_page(page: Page) -> float:
    """Open another page on `page`, then return the seconds that a click on the home page takes."""
    browsing.time_navigation(page, "overview")
    return browsing.time_navigation(page, "inventory")


def read_rows(page: Page) -> list[list[str]]:
    """Return the status, model, portfolio and run id of each row of the home page on `page`."""
    return page.locator(".va-model-name").evaluate_all(
        """cells => cells.map(cell => [
            ...[...cell.children].map(child => child.lastChild.textContent),
            new URL(cell.querySelector('a').href).searchParams.get('run'),
        ])"""
    )


def measure_inventory(workspace_directory: Path) -> None:
    """Time the home page and `status` on `workspace_directory`, and check that they agree."""
    document, seconds = time_call(run_json_command, "status", "--workspace", workspace_directory)
    print(f"status --json, with start-up: {seconds:.1f} s")
    expected_rows = [
        [STATUS_BADGES[model["status"]][0], model["model"], model["portfolio"], model["run"]]
        for model in document["models"]
    ]
    with browsing.create_server(workspace_directory) as server, launch_chromium() as browser:
        page, seconds = time_call(browsing.open_page, browser, server.url)
        print(f"Opening the dashboard in a new browser: {seconds:.1f} s")
        timings = [time_home_page(page) for _ in range(CLICK_COUNT)]
        print(f"Home page: median {statistics.median(timings):.2f} s, slowest {max(timings):.2f} s")
        workspace = Workspace(workspace_directory)
        browsing.time_navigation(page, "overview")
        portfolio = next(iter(workspace.load_snapshot().portfolios.values()))
        workspace.save_portfolio(portfolio.copy_with(protocol=portfolio.protocol.copy_with(lgd=0.5)))
        print(f"Home page after a write: {browsing.time_navigation(page, 'inventory'):.2f} s")
        wait_until_rendered(page, "Model inventory")
        assert len(expected_rows) == PORTFOLIO_COUNT
        assert read_rows(page) == expected_rows
        print(f"status agrees with the page on all {len(expected_rows)} models")


if __name__ == "__main__":
    with create_scratch_directory() as scratch_directory:
        measure_inventory(build_workspace(scratch_directory))
