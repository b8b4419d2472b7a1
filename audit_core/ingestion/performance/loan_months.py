"""Files with one row per loan and month, which are both the loan table and the performance history."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.inference.special_columns import ROLE_NAME_PATTERNS
from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.performance.roles import list_stated_roles, match_name, suggest_roles
from audit_core.ingestion.performance.sources import Database, FileRelation, open_database, read_layout
from audit_core.ingestion.readers import RawTable, read_table
from audit_core.ingestion.sources import LoanFile, check_limits
from audit_core.loans.schema import NO_COLUMN, Schema, SchemaOverrides, normalize_name

AGE_PATTERN = r"loan_?age|mob|months?_?on_?books?"
MIN_ROWS_PER_ID = 1.5


@dataclass(frozen=True)
class FileTable(RawTable):
    """A table with its `file`. A loan-month file has no rows here, because DuckDB reads it later."""

    file: LoanFile | None = None
    names: tuple[str, ...] = ()
    is_loan_month: bool = False


@dataclass(frozen=True)
class OriginationTable(RawTable):
    """Each loan's first row in some loan-month files."""

    # Empty if the files have an outcome column in place of a period and a delinquency.
    performance_files: tuple[LoanFile, ...] = ()
    roles: dict[str, str | None] = field(default_factory=dict)
    varying_names: frozenset[str] = frozenset()


def read_loan_table(file: LoanFile) -> RawTable:
    """Return the table of `file` as `read_table` does, but leave a loan-month file unread."""
    layout = read_layout(file)
    table = None if layout else read_table(file)
    names = tuple(layout.names if layout else table.columns if table else ())
    if _has_repeated_loans(file, names):
        return FileTable(file.name, {}, np.empty(0, dtype=int), file=file, names=names, is_loan_month=True)
    return FileTable(**vars(table or read_table(file)), file=file, names=names)


def _suggest_loan_month_roles(names: Sequence[str], stated: dict[str, str | None]) -> dict[str, str | None]:
    roles = suggest_roles(names, stated)
    return roles | {"order": roles["period"] or match_name(names, [AGE_PATTERN])}


def _has_repeated_loans(file: LoanFile, names: Sequence[str]) -> bool:
    """Return whether most loans of `file` have several periods or ages, with one issue date."""
    roles = _suggest_loan_month_roles(names, {})
    date_name = match_name([name for name in names if name != roles["order"]], ROLE_NAME_PATTERNS["date"])
    if not (roles["performance_id"] and roles["order"] and date_name):
        return False

    def count_rows_per_id(source: FileRelation) -> float:
        id_column, order, date = map(
            source.get_expression, (roles["performance_id"], roles["order"], date_name)
        )
        ((ratio,),) = database.connection.sql(
            f"SELECT avg(CASE WHEN is_varying THEN row_count ELSE 1 END) FROM (SELECT count(*) AS row_count, "
            f"min({order}) <> max({order}) AS is_varying FROM {source.relation} "
            f"WHERE {id_column} IS NOT NULL GROUP BY {id_column}, {date})"
        ).fetchall()
        return ratio or 0

    with open_database() as database:
        return database.scan_file(file, count_rows_per_id) >= MIN_ROWS_PER_ID


def merge_loan_month_tables(tables: Sequence[RawTable], options: Schema | SchemaOverrides) -> list[RawTable]:
    """Replace the loan-month files among `tables` with one `OriginationTable`.

    Parameters
    ----------
    tables
        The results of `read_loan_table`, oldest first.
    options
        The column settings. A file that has the stated period and delinquency is a loan-month file too.

    Returns
    -------
    list of RawTable

    Raises
    ------
    InputError
        If loan-month files are mixed with loan files, or are unreadable.
    """
    file_tables = [table for table in tables if isinstance(table, FileTable) and table.file]
    if isinstance(options, Schema):
        stated = list_stated_roles(SchemaOverrides(), options.performance)
        is_id_declined = options.id is None
    else:
        stated = list_stated_roles(options, None)
        is_id_declined = options.id is not None and options.id.lower() in (NO_COLUMN, "")
    if is_id_declined:
        return [
            read_table(t.file) if isinstance(t, FileTable) and t.file and t.is_loan_month else t
            for t in tables
        ]
    if options.id:
        stated = {"performance_id": options.id} | stated
    detected = [table for table in file_tables if table.is_loan_month]
    if not file_tables or not (detected or stated.get("period") or stated.get("dpd")):
        return list(tables)
    roles = _suggest_loan_month_roles((detected or file_tables)[0].names, stated)
    required_names = [roles["performance_id"], roles["order"], *([] if detected else [roles["dpd"]])]
    required_keys = {normalize_name(name or "") for name in required_names}
    lacking = [table for table in file_tables if not required_keys <= set(map(normalize_name, table.names))]
    if lacking and not detected:
        return list(tables)
    if lacking:
        raise InputError(
            f"{lacking[0].name} needs the columns {', '.join(map(repr, required_names))}, because "
            f"{detected[0].name} has one row per loan and month.",
            code=ErrorCode.MALFORMED_TABLE,
            file_name=lacking[0].name,
        )
    files = tuple(table.file for table in file_tables if table.file)
    return [_collapse_files(files, file_tables[0].name, roles, options)]


def _collapse_files(
    files: tuple[LoanFile, ...], name: str, roles: dict[str, str | None], options: Schema | SchemaOverrides
) -> OriginationTable:
    names: dict[str, str] = {}
    has_history = bool(roles["period"] and roles["dpd"])
    with open_database() as database:
        parts = [
            database.scan_file(
                file,
                partial(_select_rows, database, file_index=index, roles=roles, options=options, names=names),
            )
            for index, file in enumerate(files)
        ]
        label_name = (
            None
            if has_history
            else options.label or match_name([*names.values()], ROLE_NAME_PATTERNS["label"])
        )
        aggregates = []
        for index, key in enumerate(names):
            value, first = f"v{index}", f"arg_min_null(v{index}, position)"
            if key == normalize_name(label_name or ""):
                # A default flag that was ever set, or else the latest status.
                first = f"CASE WHEN max({value}) IN ('1', '1.0', 'true') THEN max({value}) "
                first += f"ELSE arg_max({value}, position) END"
            aggregates.append(
                f"{first} AS first{index}, min({value}) IS DISTINCT FROM {first} "
                f"OR max({value}) IS DISTINCT FROM {first} AS varies{index}"
            )
        table = database.connection.sql(
            f"SELECT {', '.join(aggregates)} FROM ({' UNION ALL BY NAME '.join(parts)}) "
            "WHERE key IS NOT NULL GROUP BY key ORDER BY length(key), key"
        ).to_arrow_table()
    check_limits(name, row_count=len(table), column_count=len(names))
    return OriginationTable(
        name,
        {name: RawColumn.from_arrow(table[f"first{index}"]) for index, name in enumerate(names.values())},
        np.arange(1, len(table) + 1),
        performance_files=files if has_history else (),
        roles=roles,
        varying_names=frozenset(
            name for index, name in enumerate(names.values()) if table[f"varies{index}"].to_numpy().any()
        ),
    )


def _select_rows(
    database: Database,
    source: FileRelation,
    file_index: int,
    roles: dict[str, str | None],
    options: Schema | SchemaOverrides,
    names: dict[str, str],
) -> str:
    """Return a query of the rows of `source` with their key and position, and add its columns to `names`."""
    order_name, order = str(roles["order"]), source.get_expression(roles["order"])
    # The count reads every column, so that a malformed row is found here and not in the union.
    periods = database.connection.sql(
        f"SELECT {order} AS period, {order}::VARCHAR AS period_text, count(COLUMNS('^c\\d+$')) "
        f"FROM {source.relation} GROUP BY {order} HAVING trim({order}::VARCHAR) <> $header",
        params={"header": order_name},
    ).to_arrow_table()
    values = source.encode_column(order_name, periods["period"])
    if roles["period"]:
        months = source.parse_periods(order_name, values, options)
    else:
        months = values.texts.str.extract(r"(-?\d+)")[0].astype(float).to_numpy()[values.codes]
    # Within a period, the latest file comes first.
    positions = pa.array(months - file_index / 1e6, from_pandas=True)
    database.connection.register(
        f"periods{file_index}", pa.table({"period_text": periods["period_text"], "position": positions})
    )
    columns = []
    for index, name in enumerate(source.names):
        if not name.startswith(("__index_level_", "Unnamed: ")):
            names.setdefault(normalize_name(name), name)
            value_index = list(names).index(normalize_name(name))
            # A zero fraction is dropped, so that a number has one text in every file format.
            text = f"nullif(trim(c{index}::VARCHAR), '')"
            columns.append(
                f"CASE WHEN ends_with({text}, '.0') THEN {text}[:-3] ELSE {text} END AS v{value_index}"
            )
    return (
        f"SELECT id_key({source.get_expression(roles['performance_id'])}) AS key, position, "
        f"{', '.join(columns)} FROM {source.relation} "
        f"JOIN periods{file_index} ON {order}::VARCHAR = period_text WHERE position IS NOT NULL"
    )


def list_performance_files(tables: Sequence[RawTable], files: Sequence[LoanFile]) -> list[LoanFile]:
    """Return the loan-month files behind `tables`, followed by the performance `files`."""
    origination_tables = [table for table in tables if isinstance(table, OriginationTable)]
    return [*(file for table in origination_tables for file in table.performance_files), *files]
