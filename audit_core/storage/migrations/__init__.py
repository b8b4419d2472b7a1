"""Upgrades of the workspace database: one step per format version, each in a transaction after a backup."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb

from audit_core.errors import ErrorCode, WorkspaceError
from audit_core.filesystem import write_atomically
from audit_core.storage.database import connect_database
from audit_core.storage.identity import get_identity_version
lazy from audit_core.storage.migrations import format_2, manifests

FORMAT_VERSION = 2
# By the format version that each step produces.
STEPS: dict[int, Callable[[duckdb.DuckDBPyConnection], None]] = {
    2: lambda connection: format_2.migrate_tables(connection),
}


def migrate_database(path: Path) -> None:
    """Bring the workspace database at `path` to `FORMAT_VERSION`. The caller holds its lock.

    Raises
    ------
    WorkspaceError
        If the format is newer than `FORMAT_VERSION` or unknown, or a record cannot be migrated.
    """
    with connect_database(path, read_only=True) as connection:
        [(stored_version,)] = connection.execute("SELECT max(version) FROM format").fetchall()
    if stored_version not in range(1, FORMAT_VERSION + 1):
        is_newer = (stored_version or 0) > FORMAT_VERSION
        raise WorkspaceError(
            f"{path} has format {stored_version}, and this release reads formats 1 to {FORMAT_VERSION}. "
            + (
                "It was written by a newer Vintage Audit: upgrade."
                if is_newer
                else "Restore it from a backup."
            ),
            code=ErrorCode.WORKSPACE_UNAVAILABLE,
            path=path,
            version=stored_version,
        )
    for version in range(stored_version + 1, FORMAT_VERSION + 1):
        _back_up_database(path, version - 1)
        try:
            with connect_database(path) as connection:
                connection.begin()
                STEPS[version](connection)
                connection.execute("UPDATE format SET version = ?", [version])
                connection.commit()
        except (LookupError, TypeError, ValueError) as error:
            raise WorkspaceError(
                f"{path} holds a corrupt record and was left at format {version - 1} ({error!r}).",
                code=ErrorCode.CORRUPT_DATA,
                path=path,
                version=version - 1,
            ) from error


def upgrade_manifest(locked: dict[str, Any]) -> dict[str, Any]:
    """Return what the migrations make of the `locked` manifest document."""
    return manifests.migrate_manifest(locked) if get_identity_version(locked) == 1 else locked


def _back_up_database(path: Path, version: int) -> None:
    with connect_database(path) as connection:
        connection.execute("CHECKPOINT")  # So that the one file holds every commit.
    with write_atomically(path.with_suffix(f".format-{version}.duckdb")) as temporary_path:
        shutil.copyfile(path, temporary_path)
