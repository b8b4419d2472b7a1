"""A portfolio's cache of per-loan predictions. It has a file of its own, so deleting it leaves no trace."""

import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from audit_core.errors import CorruptDatabaseError
from audit_core.storage.database import Database

SAVE_INTERVAL_SECONDS = 2.0


class PredictionCache:
    """A `ResultCache` in `portfolio_directory`.

    Opening the file takes longer than a small fit, so results are written in batches: use the cache as a
    context manager, which writes the last. Each batch has its own table: in a single one, DuckDB would
    rewrite and reread every earlier result.
    """

    def __init__(self, portfolio_directory: Path) -> None:
        self._database = Database(
            portfolio_directory / "fits.duckdb", "CREATE TABLE fits (key VARCHAR, save INTEGER)"
        )
        self._stored_keys: set[str] | None = None
        self._unsaved: dict[str, np.ndarray] = {}
        self._saved_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._flush_results()

    def load_results(self, keys: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the results of those `keys` that are cached. A corrupt cache is discarded."""
        results = {key: self._unsaved[key] for key in keys if key in self._unsaved}
        try:
            if self._stored_keys is None:
                self._stored_keys = self._read_keys()
            if stored_keys := [key for key in keys if key in self._stored_keys]:
                results |= self._read_results(stored_keys)
        except CorruptDatabaseError:
            self._database.remove_files()  # Every prediction can be recomputed.
        return results

    def save_results(self, results: dict[str, np.ndarray]) -> None:
        """Store `results` by key, within `SAVE_INTERVAL_SECONDS` of further calls."""
        self._unsaved |= results
        if time.monotonic() - self._saved_at > SAVE_INTERVAL_SECONDS:
            self._flush_results()

    def _flush_results(self) -> None:
        results, self._unsaved = self._unsaved, {}
        if not results:
            return
        try:
            self._write_results(results)
        except CorruptDatabaseError:
            self._database.remove_files()
            self._write_results(results)
        if self._stored_keys is not None:
            self._stored_keys |= results.keys()
        self._saved_at = time.monotonic()

    def _read_keys(self) -> set[str]:
        if not self._database.path.exists():
            return set()
        with self._database.open_reader() as connection:
            return {key for (key,) in connection.execute("SELECT key FROM fits").fetchall()}

    def _read_results(self, keys: Sequence[str]) -> dict[str, np.ndarray]:
        results: dict[str, np.ndarray] = {}
        with self._database.open_reader() as connection:
            batches = connection.execute(
                "SELECT save, list(key) FROM fits WHERE key IN ? GROUP BY save", [list(keys)]
            ).fetchall()
            for batch_id, batch_keys in batches:
                rows = connection.execute(
                    f"SELECT * FROM save_{batch_id} WHERE key IN ?", [batch_keys]
                ).fetchall()
                results |= {key: np.load(io.BytesIO(result), allow_pickle=False) for key, result in rows}
        return results

    def _write_results(self, results: dict[str, np.ndarray]) -> None:
        with self._database.open_transaction() as connection:
            [(batch_id,)] = connection.execute("SELECT count(*) FROM fits").fetchall()
            connection.execute(
                f"CREATE TABLE save_{batch_id} (key VARCHAR, result BLOB USING COMPRESSION uncompressed)"
            )
            blobs = pa.table(
                {
                    "key": list(results),
                    "result": pa.array(map(_serialize_array, results.values()), pa.large_binary()),
                }
            )
            connection.from_arrow(blobs).insert_into(f"save_{batch_id}")
            connection.execute("INSERT INTO fits SELECT unnest(?), ?", [list(results), batch_id])


def _serialize_array(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()
