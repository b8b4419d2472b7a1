"""Detection of performance tables, which have one row per loan and reporting period."""

import re

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.deduplication import is_time_varying
from audit_core.ingestion.inference.dtypes import normalize_role_name
from audit_core.ingestion.inference.special_columns import ROLE_NAME_PATTERNS
from audit_core.ingestion.readers import RawTable
from audit_core.loans.schema import normalize_name

MIN_ROW_COUNT = 20
# Rows per id. Two snapshots are deduplicated if only time-varying columns differ; a longer history never is.
MIN_SNAPSHOT_RATIO, MIN_HISTORY_RATIO = 1.5, 2.5
MIN_CONSTANT_DATE_SHARE = 0.95
MAX_ID_COUNT = 2_000


def check_one_row_per_loan(table: RawTable, special_columns: dict[str, str | None]) -> None:
    """Check that a file is not a performance table.

    Parameters
    ----------
    table
        One file.
    special_columns
        The column of each role. Without an id, a column that is named like one is tested.

    Raises
    ------
    InputError
        If most ids recur with one issue date (or mostly equal values) on rows that differ.
    """
    name_by_key = {normalize_name(name): name for name in table.columns}
    names = {role: name_by_key.get(normalize_name(name or "")) for role, name in special_columns.items()}
    id_name = names["id"] or next(
        (
            name
            for name in table.columns
            if re.fullmatch(ROLE_NAME_PATTERNS["id"][0], normalize_role_name(name))
        ),
        None,
    )
    if id_name is None:
        return
    ids = table.columns[id_name]
    id_codes = np.flatnonzero(ids.is_filled & (ids.counts > 0))
    row_count = int(ids.counts[id_codes].sum())
    if row_count < max(MIN_ROW_COUNT, MIN_SNAPSHOT_RATIO * len(id_codes)):
        return
    repeated_codes = id_codes[ids.counts[id_codes] > 1]
    rows = np.flatnonzero(np.isin(ids.codes, repeated_codes[:: len(repeated_codes) // MAX_ID_COUNT + 1]))
    codes = pd.DataFrame({name: raw_column.codes[rows] for name, raw_column in table.columns.items()})
    constant_shares = (codes.groupby(id_name).nunique() == 1).mean()
    if names["date"] and names["date"] != id_name:
        is_same_loan = constant_shares[names["date"]] >= MIN_CONSTANT_DATE_SHARE
    else:
        is_same_loan = (constant_shares >= MIN_CONSTANT_DATE_SHARE).mean() >= 0.5
    varying_names = [
        str(name)
        for name in constant_shares.index[constant_shares < 0.5]
        if row_count >= MIN_HISTORY_RATIO * len(id_codes)
        or not (is_time_varying(str(name)) or name in (names["label"], names["end_date"]))
    ]
    if is_same_loan and varying_names:
        raise InputError(
            f"{table.name} looks like a performance table, with one row per loan and period: {row_count:,} "
            f"rows have {len(id_codes):,} values of '{id_name}', and the rows of a loan differ in "
            f"'{varying_names[0]}'. Such a file needs a loan id, an issue date, a period and a delinquency "
            "column. Otherwise export one row per loan, with its values at application and its outcome.",
            code=ErrorCode.PERFORMANCE_TABLE,
            file_name=table.name,
            column=id_name,
            row_count=row_count,
            loan_count=len(id_codes),
        )
