"""Performance files as DuckDB relations. SQL names each column by its index, never by the user's text."""

import codecs
import glob
import tempfile
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
lazy import duckdb

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.readers import READERS, RawTable, parquet, read_table, text
from audit_core.ingestion.readers.table import find_header_index
from audit_core.ingestion.sources import HEAD_BYTES, ZIP_SIGNATURE, LoanFile, open_decompressed
from audit_core.loans.schema import Schema, SchemaOverrides, normalize_name

MAX_HISTORY_ROW_COUNT = 250_000_000
MEMORY_LIMIT = "2GB"
# An id's key ignores case, padding, leading zeros, and the fraction or exponent of a float.
ID_KEY_MACROS = r"""
CREATE MACRO strip_id(id) AS ltrim(upper(CASE
    WHEN NOT contains(id, '.') THEN id
    WHEN regexp_full_match(id, '\d\.\d+[eE]\+?\d\d?') THEN coalesce(try_cast(id AS HUGEINT)::VARCHAR, id)
    ELSE regexp_replace(id, '^(\d+)\.0*$', '\1') END), '0');
CREATE MACRO id_key(id) AS CASE
    -- Most ids have nothing to strip, and trimming every row is slow.
    WHEN id::VARCHAR >= '1' AND NOT contains(id::VARCHAR, '.') AND NOT ends_with(id::VARCHAR, ' ')
    THEN upper(id::VARCHAR) ELSE strip_id(nullif(trim(id::VARCHAR), '')) END;
"""


@dataclass(frozen=True)
class FileRelation:
    """One file. `relation` is an SQL table expression whose columns are c0, c1, ... in `names` order."""

    name: str
    names: list[str]
    relation: str
    # The types of a Parquet file. Any other source has text columns.
    types: list[pa.DataType] | None = None
    uses_1904_epoch: bool = False

    def find_index(self, name: str | None) -> int | None:
        """Return the index of the column `name`, or None if it is absent."""
        keys = list(map(normalize_name, self.names))
        return keys.index(normalize_name(name)) if name and normalize_name(name) in keys else None

    def get_expression(self, name: str | None) -> str:
        """Return the SQL expression of the column `name`, which is NULL if it is absent."""
        index = self.find_index(name)
        return "NULL::VARCHAR" if index is None else f"c{index}"

    def get_type(self, name: str | None) -> pa.DataType:
        """Return the type that the file gives the column `name`."""
        index = self.find_index(name)
        return pa.string() if index is None or self.types is None else self.types[index]

    def encode_column(self, name: str | None, values: pa.ChunkedArray) -> RawColumn:
        """Return `values`, which DuckDB read from the column `name`, with the file's own time zone."""
        data_type = self.get_type(name)
        return RawColumn.from_arrow(
            values.cast(data_type, safe=False) if pa.types.is_timestamp(data_type) else values
        )

    def parse_periods(self, name: str, values: RawColumn, options: Schema | SchemaOverrides) -> np.ndarray:
        """Return the month indexes of `values` of the column `name`, under the date `options`."""
        row_numbers = np.zeros(len(values.codes), dtype=int)
        table = RawTable(self.name, {name: values}, row_numbers, uses_1904_epoch=self.uses_1904_epoch)
        try:
            return ConcatenatedTables([table], date_format=options.date_format).parse_months(
                name, day_first=options.day_first
            )
        except InputError as error:
            # Aggregated values have no row number.
            message = str(error).replace(" in row 0 of ", " in ", 1)
            raise type(error)(message, code=error.code, **error.parameters) from None


@dataclass
class Database:
    """A DuckDB connection that spills to `directory`, and the files that it has opened."""

    connection: duckdb.DuckDBPyConnection
    directory: Path
    source_count: int = 0

    def scan_file[T](self, file: LoanFile, scan: Callable[[FileRelation], T]) -> T:
        """Return the result of `scan` on `file`. Raises InputError if it is unreadable or over a limit."""
        try:
            if source := self._open_directly(file):
                return scan(source)
        except duckdb.OutOfMemoryException as error:
            raise InputError(
                f"There is not enough memory or temporary disk space to read {file.name}. Split it.",
                code=ErrorCode.LIMIT_EXCEEDED,
                file_name=file.name,
            ) from error
        except duckdb.Error:
            pass  # The ordinary readers accept more irregularities, and name the row of any other.
        table = read_table(file)
        columns = [pa.array(column.texts).take(column.codes) for column in table.columns.values()]
        self.source_count += 1
        relation = f"source{self.source_count}"
        self.connection.register(relation, pa.table(columns, names=[f"c{i}" for i in range(len(columns))]))
        return scan(
            FileRelation(file.name, list(table.columns), relation, uses_1904_epoch=table.uses_1904_epoch)
        )

    def _open_directly(self, file: LoanFile) -> FileRelation | None:
        if (layout := read_layout(file)) is None:
            return None
        self.source_count += 1
        if isinstance(file.content, bytes):
            path = self.directory / f"source{self.source_count}"
            path.write_bytes(file.content)
        else:
            path = file.content
        literal = "'" + glob.escape(str(path.resolve())).replace("'", "''") + "'"
        aliases = [f"c{index}" for index in range(len(layout.names))]
        if layout.types is not None:
            relation = f"read_parquet({literal}, hive_partitioning = false) AS source({', '.join(aliases)})"
        else:
            relation = (
                f"read_csv({literal}, auto_detect = false, hive_partitioning = false, header = false, "
                f"quote = '\"', escape = '\"', {layout.csv_options}, "
                f"columns = {dict.fromkeys(aliases, 'VARCHAR')})"
            )
        return FileRelation(file.name, layout.names, relation, layout.types)


@contextmanager
def open_database() -> Generator[Database]:
    """Yield an in-memory database with a private temporary directory, which is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="vintage-audit-") as directory:
        config = {"memory_limit": MEMORY_LIMIT, "temp_directory": str(Path(directory, "spill"))}
        with duckdb.connect(config={**config, "autoinstall_known_extensions": False}) as connection:
            connection.execute(ID_KEY_MACROS + "SET enable_progress_bar = false;")
            # DuckDB takes an unsampled CSV file for a few rows, and would build a join's hash table from it.
            # Every query has the file on the left, which is streamed, and the small table on the right.
            connection.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
            yield Database(connection, Path(directory))


@dataclass(frozen=True)
class FileLayout:
    """The column names of a file, with its Parquet types or its `read_csv` options."""

    names: list[str]
    types: list[pa.DataType] | None = None
    csv_options: str = ""


def read_layout(file: LoanFile) -> FileLayout | None:
    """Return the layout of `file` from its head, or None if it needs one of the ordinary readers."""
    try:
        with file.open_stream() as stream:
            magic = stream.read(4)
            if parquet.matches_signature(magic):
                schema = pyarrow.parquet.read_schema(stream)
                return FileLayout([" ".join(name.split()) for name in schema.names], schema.types)
        if magic == ZIP_SIGNATURE:
            return None
        with open_decompressed(file, is_history=True) as open_stream:
            head = open_stream().read(HEAD_BYTES)
        if b"\0" in head or next(reader for reader in READERS if reader.matches_signature(head)) is not text:
            return None
        try:
            encoding, content = "utf-8", codecs.getincrementaldecoder("utf-8-sig")().decode(head)
        except UnicodeDecodeError:
            encoding, content = "latin-1", head.decode("cp1252", errors="replace")
        separator, rows = text.split_head(content)
        index = find_header_index(file.name, rows)
    except (pa.ArrowException, OSError, InputError, *text.PARSE_ERRORS):
        return None
    if separator == " ":
        return None
    compression = "gzip" if magic.startswith(b"\x1f\x8b") else "none"
    return FileLayout(
        [" ".join(name.split()) or f"Unnamed: {i}" for i, name in enumerate(rows[index])],
        csv_options=f"delim = '{separator}', skip = {index + 1}, encoding = '{encoding}', "
        f"compression = '{compression}'",
    )


def check_row_limit(file_name: str, row_count: int) -> None:
    """Raise InputError, naming `file_name`, if `row_count` exceeds `MAX_HISTORY_ROW_COUNT`."""
    if row_count > MAX_HISTORY_ROW_COUNT:
        raise InputError(
            f"{file_name} is over the limit of {MAX_HISTORY_ROW_COUNT:,} loan-months. Split it by period.",
            code=ErrorCode.LIMIT_EXCEEDED,
            file_name=file_name,
            limit=MAX_HISTORY_ROW_COUNT,
        )
