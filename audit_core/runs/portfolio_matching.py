"""Finding the portfolios that new files could belong to, by their column names."""

from collections.abc import Iterable, Sequence

from audit_core.ingestion.readers import RawTable
from audit_core.loans.schema import normalize_name
from audit_core.storage.schemas import Portfolio

MIN_JACCARD_SIMILARITY = 0.6


def find_matching_portfolios(portfolios: Iterable[Portfolio], tables: Sequence[RawTable]) -> list[Portfolio]:
    """Find every non-synthetic portfolio that shares most of its columns with `tables`.

    Parameters
    ----------
    portfolios : iterable of Portfolio
        The candidates. A candidate's stored renames apply to `tables` before the comparison.
    tables : sequence of RawTable
        The new files.

    Returns
    -------
    list of Portfolio
        The matches, in input order. They are not ranked: columns cannot distinguish a lender's portfolios.
    """
    column_keys = {normalize_name(name) for table in tables for name in table.columns}
    return [
        portfolio
        for portfolio in portfolios
        if not portfolio.synthetic and _compute_similarity(portfolio, column_keys) >= MIN_JACCARD_SIMILARITY
    ]


def find_history_portfolios(portfolios: Iterable[Portfolio], tables: Sequence[RawTable]) -> list[Portfolio]:
    """Return the non-synthetic `portfolios` whose history's id, period and state columns are in `tables`."""
    column_keys = {normalize_name(name) for table in tables for name in table.columns}
    return [
        portfolio
        for portfolio in portfolios
        if not portfolio.synthetic
        and (schema := portfolio.columns.performance)
        and column_keys.issuperset(
            map(normalize_name, (schema.performance_id, schema.period, schema.dpd or schema.status or ""))
        )
    ]


def _compute_similarity(portfolio: Portfolio, column_keys: set[str]) -> float:
    renames = {normalize_name(new): normalize_name(old) for new, old in portfolio.columns.renames.items()}
    renamed_keys = {renames.get(key, key) for key in column_keys}
    known_keys = set(map(normalize_name, portfolio.columns.columns))
    return len(known_keys & renamed_keys) / len(known_keys | renamed_keys)
