"""The scan of one performance file: the loans that share each combination of period and values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.performance.sources import Database, FileRelation, check_row_limit
from audit_core.loans.schema import Schema

VALUE_ROLES = ("period", "dpd", "status", "grade")


@dataclass(frozen=True)
class FileAggregate:
    """One file, with one entry per distinct combination of `VALUE_ROLES`."""

    values: dict[str, RawColumn]
    # The month index of each entry; NaN if the period is blank.
    months: np.ndarray
    # The key indexes of each entry's loans.
    members: pa.ChunkedArray
    unmatched_hashes: np.ndarray
    incomplete_row_count: int
    duplicate_row_count: int

    def iterate_months(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each month index, with the key index and the entry index of each of its rows."""
        for month in np.unique(self.months[~np.isnan(self.months)]):
            yield int(month), *self.select_month(month)

    def select_month(self, month: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the key index and the entry index of each row of the month index `month`."""
        return _flatten_entries(self.members, np.flatnonzero(self.months == month))


def register_loan_ids(database: Database, ids: pa.Array) -> np.ndarray:
    """Create the table `loan_keys` in `database`, and return the key index of each of the distinct `ids`."""
    database.connection.register("loan_ids", pa.table({"id": ids, "id_index": np.arange(len(ids))}))
    database.connection.execute(
        "CREATE TABLE loan_keys AS SELECT id_key(id) AS key, min(id_index)::INTEGER AS key_index "
        "FROM loan_ids GROUP BY ALL"
    )
    return database.connection.sql(
        "SELECT key_index FROM loan_ids JOIN loan_keys ON id_key(id) IS NOT DISTINCT FROM key "
        "ORDER BY id_index"
    ).fetchnumpy()["key_index"]


def aggregate_file(
    database: Database, source: FileRelation, roles: dict[str, str | None], schema: Schema
) -> FileAggregate:
    """Aggregate a file in one scan, or in two if it repeats a loan and period.

    Parameters
    ----------
    database
        It has the table `loan_keys`.
    source, roles
        The file, and its column of each role.
    schema
        The date settings.

    Returns
    -------
    FileAggregate

    Raises
    ------
    InputError
        If a period is not a date, or the file is over the row limit.
    """
    table = _query_entries(database, source, roles, keep_last=False)
    row_count = _count_members(table)
    check_row_limit(source.name, int(pc.sum(table["row_count"]).as_py() or 0))
    unmatched_hashes = pc.unique(pc.list_flatten(table["unmatched"])).to_numpy()
    periods = source.encode_column(roles["period"], table["period"])
    has_period = periods.is_filled[periods.codes]
    incomplete_row_count = np.where(has_period, table["blank_count"], table["row_count"]).sum()
    for code in np.flatnonzero(periods.is_filled):
        keys, _ = _flatten_entries(table["members"], np.flatnonzero(periods.codes == code))
        if len(keys) and np.bincount(keys).max() > 1:
            table = _query_entries(database, source, roles, keep_last=True)
            break
    values = {role: source.encode_column(roles[role], table[role]) for role in VALUE_ROLES}
    return FileAggregate(
        values,
        source.parse_periods(str(roles["period"]), values["period"], schema) if len(table) else np.empty(0),
        table["members"],
        unmatched_hashes,
        int(incomplete_row_count),
        row_count - _count_members(table),
    )


def _query_entries(
    database: Database, source: FileRelation, roles: dict[str, str | None], *, keep_last: bool
) -> pa.Table:
    id_column = source.get_expression(roles["performance_id"])
    key, loan_key = f"id_key({id_column})", "key"
    key_hash = "hash(row_key)"
    if pa.types.is_integer(source.get_type(roles["performance_id"])):
        # Joining integers spares a conversion to text in every row.
        key, loan_key = id_column, "CASE WHEN key SIMILAR TO '\\d*' THEN try_cast('0' || key AS HUGEINT) END"
        key_hash = "hash(id_key(row_key))"
    columns = ", ".join(f"{source.get_expression(roles[role])} AS {role}" for role in VALUE_ROLES)
    rows = f"SELECT {key} AS row_key, {columns} FROM {source.relation}"
    if keep_last:
        rows = f"""
            SELECT * FROM (SELECT *, row_number() OVER () AS row_index FROM ({rows}))
            QUALIFY period IS NULL
                OR row_number() OVER (PARTITION BY row_key, period ORDER BY row_index DESC) = 1"""
    table = database.connection.sql(
        f"""
        SELECT period, dpd, status, grade, count(*) AS row_count, count(*) - count(row_key) AS blank_count,
            list(key_index) FILTER (key_index IS NOT NULL) AS members,
            list(CASE WHEN key_index IS NULL THEN {key_hash} END)
                FILTER (key_index IS NULL AND row_key IS NOT NULL AND period IS NOT NULL) AS unmatched
        FROM ({rows}) LEFT JOIN loan_keys ON row_key = {loan_key}
        GROUP BY period, dpd, status, grade
        """
    ).to_arrow_table()
    if pa.types.is_string(table["period"].type):
        # Header rows recur in concatenated exports. In SQL, this filter would be pushed down to every row.
        is_header = pc.equal(pc.utf8_trim_whitespace(table["period"]), roles["period"]).fill_null(False)
        if pc.any(is_header).as_py():
            table = table.filter(pc.invert(is_header))
    # A take from several chunks would concatenate them on every call.
    return table.combine_chunks()


def _count_members(table: pa.Table) -> int:
    return pc.sum(pc.list_value_length(table["members"])).as_py() or 0


def _flatten_entries(members: pa.ChunkedArray, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lists = members.take(entries)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    # NumPy converts any other type of index on each use.
    return pc.list_flatten(lists).to_numpy().astype(np.intp), np.repeat(entries, lengths)
