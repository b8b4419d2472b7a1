"""The loans whose production score is not replicated. They are listed on demand, and never stored."""

import numpy as np
import pandas as pd

from audit_core.ingestion.model_scores import select_challenger
from audit_core.loans.as_of import apply_as_of
from audit_core.loans.months import format_month
from audit_core.runs.jobs import load_tables_and_loans
from audit_core.storage.schemas import Manifest
from audit_core.storage.workspace import Workspace
lazy from audit_core.monitoring.replication import compare_scores


def list_mismatches(workspace: Workspace, manifest: Manifest, model_name: str | None = None) -> pd.DataFrame:
    """Return the id, position and both scores of each loan that a model file does not replicate.

    `model_name` selects a challenger of `manifest`. Raises as `load_loans` does on `workspace`.
    """
    tables, loans = load_tables_and_loans(workspace, manifest)
    if model_name in loans.challenger_scores:
        loans = select_challenger(loans, str(model_name))
    loans = apply_as_of(loans, manifest.protocol)
    if (comparison := compare_scores(loans)) is None:
        return pd.DataFrame()
    rows = np.flatnonzero(comparison.is_mismatch)
    table_rows, columns = loans.get_table_rows()[rows], {}
    if loans.schema.id:
        columns["Loan id"] = np.asarray(tables.parse_levels(loans.schema.id)[table_rows].astype(str))
    if loans.issued is not None:
        columns["Issue month"] = np.array([format_month(int(month)) for month in loans.issued[rows]])
    return pd.DataFrame(
        columns
        | {
            "File": np.array(loans.file_names)[loans.file[rows]],
            "Row": np.concatenate([table.row_numbers for table in tables.raw_tables])[table_rows],
            "Production score": comparison.production[rows],
            "Replicated score": comparison.replicated[rows],
            "Difference": comparison.differences[rows],
        }
    )
