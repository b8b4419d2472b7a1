"""The step from format 1 to format 2. Documents are rewritten as plain JSON values."""

import json
from collections.abc import Callable

import duckdb

from audit_core.storage.migrations.decisions import migrate_decisions
from audit_core.storage.migrations.documents import Document
from audit_core.storage.migrations.manifests import migrate_manifest, migrate_portfolio
from audit_core.storage.migrations.reviews import migrate_review
from audit_core.storage.migrations.stability import migrate_stability


def migrate_tables(connection: duckdb.DuckDBPyConnection) -> None:
    """Rewrite every format-1 table through `connection`, inside the caller's transaction."""
    connection.execute("CREATE TABLE discarded_portfolios (id VARCHAR PRIMARY KEY, name VARCHAR)")
    connection.execute("DELETE FROM requests")  # Only a cache, and keyed by format-1 hashes.
    portfolio_ids = {row[0] for row in connection.execute("SELECT id FROM portfolios").fetchall()}
    manifests = {
        run_id: json.loads(text)
        for run_id, text in connection.execute("SELECT id, manifest FROM runs").fetchall()
    }
    for manifest in manifests.values():
        # A portfolio and its first run are stored together, so only a deletion separates them.
        if manifest["portfolio"] not in portfolio_ids:
            connection.execute(
                "INSERT OR IGNORE INTO discarded_portfolios VALUES (?, ?)",
                [manifest["portfolio"], manifest["portfolio_name"]],
            )
    connection.execute("ALTER TABLE runs ADD COLUMN locked_manifest VARCHAR")
    connection.execute("ALTER TABLE runs ADD COLUMN verdict VARCHAR")
    connection.execute("ALTER TABLE results ADD COLUMN sha256 VARCHAR")
    connection.execute("UPDATE runs SET locked_manifest = manifest")
    _rewrite_documents(connection, "runs", "manifest", migrate_manifest)
    _rewrite_documents(connection, "portfolios", "document", migrate_portfolio)
    for run_id, manifest in manifests.items():
        _rewrite_result(connection, run_id, manifest)
    migrate_decisions(connection)


def migrate_result(result: Document, manifest: Document) -> Document:
    """Return the format-2 form of the `result` of the run with the format-1 `manifest`."""
    if manifest["kind"] == "audit":
        return migrate_review(result, manifest["protocol"]["thresholds"])
    return migrate_stability(result)


def _rewrite_documents(
    connection: duckdb.DuckDBPyConnection, table: str, column: str, migrate: Callable[[Document], Document]
) -> None:
    for row_id, text in connection.execute(f"SELECT id, {column} FROM {table}").fetchall():
        document = json.dumps(migrate(json.loads(text)))
        connection.execute(f"UPDATE {table} SET {column} = ? WHERE id = ?", [document, row_id])


def _rewrite_result(connection: duckdb.DuckDBPyConnection, run_id: str, manifest: Document) -> None:
    for (text,) in connection.execute("SELECT document FROM results WHERE run = ?", [run_id]).fetchall():
        try:
            result = migrate_result(json.loads(text), manifest)
        except LookupError, TypeError, ValueError:
            continue  # With no checksum it is reported as corrupt, and the other runs still open.
        connection.execute(
            "UPDATE results SET document = $1, sha256 = sha256($1) WHERE run = $2",
            [json.dumps(result), run_id],
        )
        if manifest["kind"] == "audit":
            verdict = result["verdicts"][0]
            connection.execute(
                "UPDATE runs SET outcome = ?, verdict = ? WHERE id = ?",
                [verdict["conclusion"], json.dumps(verdict), run_id],
            )
