"""A consistent, in-memory copy of the workspace's records."""

from dataclasses import dataclass, field
from functools import cached_property

import duckdb

from audit_core.errors import ErrorCode, InputError
from audit_core.monitoring.verdict import Verdict
from audit_core.storage.decision_schemas import Completion, Decision
from audit_core.storage.model_summaries import ModelSummary, read_summaries
from audit_core.storage.schemas import Portfolio, Run, RunKind, parse_manifest


@dataclass(frozen=True)
class WorkspaceSnapshot:
    """Everything but the results, read at one moment. Runs are newest first; entries are oldest first."""

    portfolios: dict[str, Portfolio]
    runs: dict[str, Run]
    requests: dict[str, str]
    decisions: list[Decision]
    completions: list[Completion]
    # By id, the name of each deleted portfolio, or None for one whose creation was interrupted.
    discarded_portfolios: dict[str, str | None]
    # By run id, the champion's first. The runs of a deleted portfolio have none.
    model_summaries: dict[str, list[ModelSummary]] = field(default_factory=dict)

    def list_portfolio_runs(self, portfolio_id: str, kind: RunKind) -> list[Run]:
        """Return the runs of `kind` in the portfolio `portfolio_id`, newest first."""
        return list(self._runs_by_portfolio.get((portfolio_id, kind), ()))

    @cached_property
    def _runs_by_portfolio(self) -> dict[tuple[str, RunKind], list[Run]]:
        runs: dict[tuple[str, RunKind], list[Run]] = {}
        for run in self.runs.values():
            runs.setdefault((run.manifest.portfolio, run.manifest.kind), []).append(run)
        return runs

    def list_visible_portfolios(self) -> list[Portfolio]:
        """Return the portfolios of the lender's own loans or, if there is none, the synthetic ones."""
        portfolios = list(self.portfolios.values())
        return [portfolio for portfolio in portfolios if not portfolio.synthetic] or portfolios

    def find_portfolio(self, name: str) -> Portfolio | None:
        """Return the portfolio called `name`, ignoring case and outer spaces, or None."""
        normalized_name = name.strip().casefold()
        return next(
            (
                portfolio
                for portfolio in self.portfolios.values()
                if portfolio.name.casefold() == normalized_name
            ),
            None,
        )

    def was_deleted(self, name: str) -> bool:
        """Whether a portfolio called `name` has been deleted."""
        return name.strip().casefold() in (
            deleted_name.casefold() for deleted_name in self.discarded_portfolios.values() if deleted_name
        )

    def find_run(self, id_prefix: str) -> Run:
        """Return the run whose id starts with `id_prefix`. Raises InputError unless exactly one does."""
        matches = [run for run in self.runs.values() if id_prefix and run.id.startswith(id_prefix)]
        if len(matches) != 1:
            raise InputError(
                f"{'Several runs begin with' if matches else 'This workspace has no run'} '{id_prefix}'.",
                code=ErrorCode.UNKNOWN_RUN,
                id_prefix=id_prefix,
            )
        return matches[0]


def read_snapshot(connection: duckdb.DuckDBPyConnection) -> WorkspaceSnapshot:
    """Read the records through `connection`. Raises ValidationError if one is corrupt."""

    def read_documents(table: str) -> list[str]:
        return [
            row[0] for row in connection.execute(f"SELECT document FROM {table} ORDER BY rowid").fetchall()
        ]

    portfolios = {
        portfolio.id: portfolio
        for portfolio in map(Portfolio.model_validate_json, read_documents("portfolios"))
    }
    runs = []
    for run_id, document, status, outcome, verdict, finished_at in connection.execute(
        "SELECT id, manifest, status, outcome, verdict, finished_at FROM runs"
    ).fetchall():
        manifest = parse_manifest(document)
        runs.append(
            Run(
                id=run_id,
                manifest=manifest,
                status=status,
                outcome=outcome,
                verdict=Verdict.model_validate_json(verdict) if verdict else None,
                finished_at=finished_at,
                portfolio_deleted=manifest.portfolio not in portfolios,
            )
        )
    return WorkspaceSnapshot(
        portfolios=portfolios,
        runs={run.id: run for run in sorted(runs, key=lambda run: run.manifest.locked_at, reverse=True)},
        requests=dict(connection.execute("SELECT key, run FROM requests").fetchall()),
        decisions=list(map(Decision.model_validate_json, read_documents("decisions"))),
        completions=list(map(Completion.model_validate_json, read_documents("completions"))),
        discarded_portfolios=dict(connection.execute("SELECT id, name FROM discarded_portfolios").fetchall()),
        model_summaries=read_summaries(connection),
    )
