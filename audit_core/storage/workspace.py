"""The workspace: portfolios, runs, results and decisions in DuckDB, and the loan files beside it."""

import os
import shutil
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock
from platformdirs import user_data_path
from pydantic import ValidationError

from audit_core.errors import ErrorCode, InputError, WorkspaceError
from audit_core.hashing import hash_text
from audit_core.ingestion.sources import LoanFile
from audit_core.monitoring.result import Review
from audit_core.stability.result import Stability
from audit_core.storage.database import LOCK_TIMEOUT_SECONDS, Database, translate_storage_errors
from audit_core.storage.decision_schemas import Completion, Decision
from audit_core.storage.identity import parse_locked_manifest
from audit_core.storage.loan_files import check_copy, store_copy
from audit_core.storage.migrations import FORMAT_VERSION, migrate_database
from audit_core.storage.model_summaries import SUMMARY_TABLE_SQL, fill_missing_summaries, insert_summaries
from audit_core.storage.schemas import Manifest, Portfolio, Run, RunStatus, StoredFile, get_utc_now
from audit_core.storage.snapshot import WorkspaceSnapshot, read_snapshot

WORKSPACE_VARIABLE = "VINTAGE_AUDIT_WORKSPACE"
SCHEMA_SQL = f"""
CREATE TABLE format AS SELECT {FORMAT_VERSION} AS version;
CREATE TABLE portfolios (id VARCHAR PRIMARY KEY, document VARCHAR NOT NULL);
CREATE TABLE runs (
    id VARCHAR PRIMARY KEY, manifest VARCHAR NOT NULL, status VARCHAR NOT NULL,
    outcome VARCHAR, finished_at VARCHAR, locked_manifest VARCHAR, verdict VARCHAR
);
CREATE TABLE results (run VARCHAR PRIMARY KEY, document VARCHAR NOT NULL, sha256 VARCHAR);
CREATE TABLE requests (key VARCHAR PRIMARY KEY, run VARCHAR NOT NULL);
CREATE TABLE decisions (id VARCHAR PRIMARY KEY, document VARCHAR NOT NULL);
CREATE TABLE completions (document VARCHAR NOT NULL);
CREATE TABLE discarded_portfolios (id VARCHAR PRIMARY KEY, name VARCHAR);
{SUMMARY_TABLE_SQL}
"""


class Workspace:
    """The store in `directory`: by default `WORKSPACE_VARIABLE`, else the user's data directory.

    Every method that accesses it raises as `translate_storage_errors` does.
    """

    def __init__(self, directory: str | Path | None = None) -> None:
        configured_directory = (
            directory
            or os.environ.get(WORKSPACE_VARIABLE)
            or user_data_path("vintage-audit", appauthor=False)
        )
        self.directory = Path(configured_directory).expanduser().resolve()
        self.jobs_directory, self._portfolios_directory = (
            self.directory / "jobs",
            self.directory / "portfolios",
        )
        with translate_storage_errors(self.directory):
            for path in (self.directory, self.jobs_directory, self._portfolios_directory):
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._database = Database(
            self.directory / "workspace.duckdb",
            SCHEMA_SQL,
            before_create=self._check_is_new,
            migrate=_upgrade_database,
        )
        self._cached_snapshot: tuple[object, WorkspaceSnapshot] | None = None

    def load_snapshot(self) -> WorkspaceSnapshot:
        """Return the current records. They are read again only if the database has changed."""
        cached = self._cached_snapshot
        if cached and cached[0] == self._database.get_modification_signature():
            return cached[1]
        with self._database.open_reader() as connection:
            try:
                snapshot = read_snapshot(connection)
            except ValidationError as error:
                raise WorkspaceError(
                    f"A {error.title} record in {self._database.path} is corrupt. Restore it from a backup.",
                    code=ErrorCode.CORRUPT_DATA,
                    path=self._database.path,
                ) from error
            self._cached_snapshot = self._database.get_modification_signature(), snapshot
        return snapshot

    def load_locked_manifest(self, run: Run) -> dict[str, Any]:
        """Return the manifest of `run` as it was locked. Migrations never change that document."""
        with self._database.open_reader() as connection:
            [(document,)] = connection.execute(
                "SELECT locked_manifest FROM runs WHERE id = ?", [run.id]
            ).fetchall()
        return parse_locked_manifest(document)

    def read_result(self, run: Run) -> tuple[str, bool]:
        """Return the JSON result of `run`, and whether it still matches its checksum."""
        with self._database.open_reader() as connection:
            row = connection.execute(
                "SELECT document, sha256 FROM results WHERE run = ?", [run.id]
            ).fetchone()
        if row is None:
            raise InputError(
                f"Run {run.id} has no result: it has not finished.",
                code=ErrorCode.RUN_NOT_FINISHED,
                run_id=run.id,
            )
        return row[0], hash_text(row[0]) == row[1]

    def load_result_document(self, run: Run) -> str:
        """Return the JSON result of `run`.

        Raises InputError if it has not finished, and WorkspaceError if the checksum differs.
        """
        document, is_intact = self.read_result(run)
        if not is_intact:
            raise WorkspaceError(
                f"The stored result of run {run.id} does not match its checksum. "
                f"Restore {self._database.path} from a backup.",
                code=ErrorCode.CORRUPT_DATA,
                run_id=run.id,
                path=self._database.path,
            )
        return document

    def load_review(self, run: Run) -> Review:
        """Return the result of the audit `run`. Raises as `load_result_document` does."""
        return Review.model_validate_json(self.load_result_document(run))

    def load_stability(self, run: Run) -> Stability:
        """Return the result of the stability `run`. Raises as `load_result_document` does."""
        return Stability.model_validate_json(self.load_result_document(run))

    def get_portfolio_directory(self, portfolio_id: str) -> Path:
        """Return the directory of the loan files and predictions of `portfolio_id`."""
        return self._portfolios_directory / portfolio_id

    def get_loan_file(self, portfolio_id: str, file: StoredFile) -> LoanFile:
        """Return the stored copy of `file`. Raises WorkspaceError if it is missing or has another SHA-256."""
        path = self.get_portfolio_directory(portfolio_id) / file.sha256
        with translate_storage_errors(self.directory):
            check_copy(path, file.name)
        return LoanFile(file.name, path)

    def repair_files(self, portfolio_id: str, files: Sequence[LoanFile]) -> None:
        """Restore a portfolio's missing or corrupt stored copies from those of `files` that are identical."""
        if not files:
            return
        with self.lock_portfolios():
            snapshot = self.load_snapshot()
            if portfolio_id not in snapshot.portfolios:
                return
            manifests = [
                run.manifest for run in snapshot.runs.values() if run.manifest.portfolio == portfolio_id
            ]
            known_hashes = {file.sha256 for manifest in manifests for file in manifest.inputs}
            for file in files:
                if file.sha256 in known_hashes:
                    store_copy(file, self.get_portfolio_directory(portfolio_id))

    @contextmanager
    def lock_portfolios(self) -> Generator[None]:
        """Serialise changes to portfolios, then remove the directories that are recorded as discarded."""
        with translate_storage_errors(self.directory), FileLock(self.directory / "portfolios.lock"):
            try:
                yield
            finally:
                for portfolio_id in self.load_snapshot().discarded_portfolios:
                    if (directory := self.get_portfolio_directory(portfolio_id)).exists():
                        shutil.rmtree(directory)

    def finish_deletions(self) -> None:
        """Remove the loans that a killed process left behind."""
        with self.lock_portfolios():
            pass

    @contextmanager
    def lock_decisions(self) -> Generator[None]:
        """Serialise a check of the stored decisions and the insert that depends on it."""
        with (
            translate_storage_errors(self.directory),
            FileLock(self.directory / "decisions.lock", timeout=LOCK_TIMEOUT_SECONDS),
        ):
            yield

    def save_portfolio(self, portfolio: Portfolio) -> None:
        """Replace the stored record of `portfolio`. The caller is inside `lock_portfolios`."""
        with self._database.open_transaction() as connection:
            _upsert_portfolio(connection, portfolio)

    def lock_run(
        self, portfolio: Portfolio, files: Sequence[LoanFile], manifest: Manifest, request_key: str | None
    ) -> None:
        """Store the files, then the portfolio and a pending run atomically. An existing run is unchanged.

        Parameters
        ----------
        portfolio, files
            The record to save, and the files to copy into its directory.
        manifest
            Describes the run.
        request_key
            The hash under which an identical request finds this run, or None.
        """
        if portfolio.id not in self.load_snapshot().portfolios:
            # Discarded until the commit below, so that a crash leaves no loans outside any portfolio.
            with self._database.open_transaction() as connection:
                connection.execute(
                    "INSERT OR IGNORE INTO discarded_portfolios VALUES (?, NULL)", [portfolio.id]
                )
        for file in files:
            store_copy(file, self.get_portfolio_directory(portfolio.id))
        with self._database.open_transaction() as connection:
            _upsert_portfolio(connection, portfolio)
            connection.execute(
                "INSERT OR IGNORE INTO runs VALUES ($1, $2, 'pending', NULL, NULL, $2, NULL)",
                [manifest.run_id, manifest.model_dump_json()],
            )
            if request_key:
                connection.execute(
                    "INSERT OR REPLACE INTO requests VALUES (?, ?)", [request_key, manifest.run_id]
                )

    def finish_run(self, run_id: str, result: Review | Stability) -> None:
        """Store `result` with its summaries, and mark the run `run_id` as finished, atomically."""
        outcome = verdict_document = None
        if isinstance(result, Review):
            outcome, verdict_document = result.verdict.conclusion.value, result.verdict.model_dump_json()
        with self._database.open_transaction() as connection:
            connection.execute(
                "INSERT INTO results VALUES ($1, $2, sha256($2))", [run_id, result.model_dump_json()]
            )
            connection.execute(
                "UPDATE runs SET status = 'finished', outcome = ?, verdict = ?, finished_at = ? WHERE id = ?",
                [outcome, verdict_document, get_utc_now().isoformat(), run_id],
            )
            if isinstance(result, Review):
                insert_summaries(connection, run_id, result)

    def set_status(self, run_id: str, status: RunStatus, reason: str | None = None) -> None:
        """Update a run, unless it has finished.

        Parameters
        ----------
        run_id, status
            The run and its new status.
        reason
            The failure message, if any.
        """
        with self._database.open_transaction() as connection:
            connection.execute(
                "UPDATE runs SET status = ?, outcome = ? WHERE id = ? AND status <> 'finished'",
                [status, reason, run_id],
            )

    def discard_portfolio(self, portfolio_id: str) -> None:
        """Delete the record, the summaries and the directory of `portfolio_id`, if it exists."""
        with self.lock_portfolios():
            if (portfolio := self.load_snapshot().portfolios.get(portfolio_id)) is None:
                return
            with self._database.open_transaction() as connection:
                connection.execute(
                    "INSERT INTO discarded_portfolios VALUES (?, ?)", [portfolio_id, portfolio.name]
                )
                connection.execute("DELETE FROM portfolios WHERE id = ?", [portfolio_id])
                connection.execute("DELETE FROM model_summaries WHERE portfolio = ?", [portfolio_id])

    def add_decision(self, decision: Decision) -> None:
        """Append `decision`. The caller is inside `lock_decisions`."""
        with self._database.open_transaction() as connection:
            connection.execute(
                "INSERT INTO decisions VALUES (?, ?)", [decision.id, decision.model_dump_json()]
            )

    def add_completion(self, completion: Completion) -> None:
        """Append `completion`. The caller is inside `lock_decisions`."""
        with self._database.open_transaction() as connection:
            connection.execute("INSERT INTO completions VALUES (?)", [completion.model_dump_json()])

    def _check_is_new(self) -> None:
        """Refuse to create an empty database beside files that an earlier one listed."""
        orphaned_paths = [
            *self._portfolios_directory.glob("p-*"),
            *self.directory.glob("workspace.format-*.duckdb"),
        ]
        if orphaned_paths:
            names = ", ".join(sorted(str(path.relative_to(self.directory)) for path in orphaned_paths)[:3])
            raise WorkspaceError(
                f"{self._database.path} is missing, but the workspace still holds {names}. "
                "Nothing was changed. Restore the file from a backup, or use another workspace directory.",
                code=ErrorCode.WORKSPACE_UNAVAILABLE,
                path=self._database.path,
            )


def _upgrade_database(path: Path) -> None:
    migrate_database(path)
    fill_missing_summaries(path)


def _upsert_portfolio(connection: duckdb.DuckDBPyConnection, portfolio: Portfolio) -> None:
    connection.execute("DELETE FROM discarded_portfolios WHERE id = ?", [portfolio.id])
    connection.execute(
        "INSERT OR REPLACE INTO portfolios VALUES (?, ?)", [portfolio.id, portfolio.model_dump_json()]
    )
