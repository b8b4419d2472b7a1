"""Serialization of a query's rows to Parquet. Equal rows in equal order give equal bytes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.sources import check_limits

TIMESTAMP_TYPE = pa.timestamp("us")


def serialize_rows(
    description: str,
    column_names: Sequence[str],
    batches: Iterable[Sequence[Sequence[Any]]],
    *,
    limit_rows: bool,
) -> bytes:
    """Write batches of rows as one Parquet file. Only one batch is uncompressed at a time.

    Parameters
    ----------
    description
        Names the query in error messages.
    column_names, batches
        The result set. A column's type may vary between rows and between batches.
    limit_rows
        Whether the row and cell limits of a loan table apply. The byte limit always does.

    Returns
    -------
    bytes

    Raises
    ------
    InputError
        If there is no row, a column name is repeated or a limit is exceeded.
    """
    if repeated_names := [name for name in column_names if column_names.count(name) > 1]:
        raise InputError(
            f"{description} returned two columns named '{repeated_names[0]}'. Give one an alias.",
            code=ErrorCode.MALFORMED_TABLE,
        )
    # The schema is known only after the last batch, so batches are buffered with their own types.
    buffers: list[pa.Buffer] = []
    column_types: list[set[pa.DataType]] = [set() for _ in column_names]
    row_count = byte_count = 0
    for rows in batches:
        table = pa.table([_build_array(values) for values in zip(*rows, strict=True)], names=column_names)
        for types, column in zip(column_types, table.columns, strict=True):
            types.add(column.type)
        buffers.append(_write_parquet(table.schema, [table]))
        row_count += len(rows)
        byte_count += buffers[-1].size
        check_limits(
            description,
            byte_count=byte_count,
            row_count=row_count if limit_rows else 0,
            column_count=len(column_names),
        )
    if not row_count:
        raise InputError(f"{description} returned no rows.", code=ErrorCode.QUERY_FAILED)
    schema = pa.schema(zip(column_names, map(_unify_types, column_types), strict=True))
    tables = (pyarrow.parquet.ParquetFile(buffer).read().cast(schema, safe=False) for buffer in buffers)
    return _write_parquet(schema, tables).to_pybytes()


def _write_parquet(schema: pa.Schema, tables: Iterable[pa.Table]) -> pa.Buffer:
    stream = pa.BufferOutputStream()
    with pyarrow.parquet.ParquetWriter(stream, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)
    return stream.getvalue()


def _build_array(values: Sequence[Any]) -> pa.Array:
    value_types = set(map(type, values)) - {NoneType}
    if Decimal in value_types:
        values = [_convert_decimal(value) if isinstance(value, Decimal) else value for value in values]
        value_types = set(map(type, values)) - {NoneType}
    if value_types == {int, float}:
        return pa.array([value if value is None else float(value) for value in values], pa.float64())
    if value_types == {datetime}:
        # The session's local time decides the month of a loan, as it does in the database's own reports.
        local_times = [
            value.replace(tzinfo=None) if isinstance(value, datetime) else None for value in values
        ]
        return pa.array(local_times, TIMESTAMP_TYPE)
    if len(value_types) <= 1 and value_types <= {bool, int, float, str, date}:
        with suppress(OverflowError):  # An id beyond 64 bits stays exact as text.
            return pa.array(values)
    return pa.array([value if value is None else _format_value(value) for value in values], pa.string())


def _convert_decimal(value: Decimal) -> int | float:
    return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)


def _format_value(value: object) -> str:
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)


def _unify_types(types: set[pa.DataType]) -> pa.DataType:
    types = types - {pa.null()}
    if types == {pa.int64(), pa.float64()}:
        return pa.float64()
    return types.pop() if len(types) == 1 else pa.string()
