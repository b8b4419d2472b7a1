"""The summary table: one row per model and finished audit, so that listing models loads no result."""

import math
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

import duckdb
from pydantic import ValidationError

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName, MetricName
from audit_core.base import FrozenModel
from audit_core.loans.findings import DataQualityFinding, select_warnings
from audit_core.monitoring.result import Review
from audit_core.monitoring.validation.result import RAISED_STATUSES, ValidationName, ValidationResult
from audit_core.monitoring.verdict import Verdict
from audit_core.storage.database import connect_database
from audit_core.storage.schemas import PARSE_CACHE_SIZE, parse_manifest

ModelRole = Literal["champion", "challenger", "benchmark"]
SUMMARY_TABLE_SQL = """
CREATE TABLE IF NOT EXISTS model_summaries (
    run VARCHAR, model_index INTEGER, portfolio VARCHAR NOT NULL, document VARCHAR NOT NULL,
    PRIMARY KEY (run, model_index)
);
"""


class KeyMetrics(FrozenModel):
    """A model's metrics on one `vintage`. NaN means not assessable."""

    vintage: str | None
    gini: float = math.nan
    actual_over_expected: float = math.nan
    psi: float = math.nan


class ModelSummary(FrozenModel):
    """The part of one model's review that the inventory displays."""

    model: str
    role: ModelRole
    verdict: Verdict
    metrics: KeyMetrics
    # From the reference vintage up to, and excluding, the review vintage.
    earlier_metrics: list[KeyMetrics] = []
    # The tests of the whole portfolio, and the red or amber tests of single grades.
    tests: list[ValidationResult] = []
    warnings: list[DataQualityFinding] = []
    has_outcomes: bool
    # The data cannot show whether open loans bias the default rate.
    is_maturity_unknown: bool = False
    # The month of the extract, where the data show it.
    as_of: str | None = None
    # The default rates of the early warning.
    projected_default_rate: float = math.nan
    expected_default_rate: float = math.nan


def summarize_models(review: Review) -> list[ModelSummary]:
    """Return the summary of each model of `review`, the champion's first."""
    lead_role: ModelRole = "champion" if review.score else "benchmark"
    return [
        _summarize_model(name, model, lead_role if model is review else "challenger")
        for name, model in review.list_models().items()
    ]


def insert_summaries(connection: duckdb.DuckDBPyConnection, run_id: str, review: Review) -> None:
    """Store the summaries of `review`, the result of `run_id`, in the transaction of `connection`."""
    connection.executemany(
        "INSERT INTO model_summaries SELECT id, $2, manifest ->> 'portfolio', $3 FROM runs WHERE id = $1",
        [
            [run_id, index, summary.model_dump_json()]
            for index, summary in enumerate(summarize_models(review))
        ],
    )


def read_summaries(connection: duckdb.DuckDBPyConnection) -> dict[str, list[ModelSummary]]:
    """Return the summaries that `connection` holds, by run id. Raises ValidationError if one is corrupt."""
    summaries: dict[str, list[ModelSummary]] = {}
    rows = connection.execute("SELECT run, document FROM model_summaries ORDER BY model_index").fetchall()
    for run_id, document in rows:
        summaries.setdefault(run_id, []).append(_parse_summary(document))
    return summaries


def fill_missing_summaries(path: Path) -> None:
    """Summarize the audits of the database at `path` that have no summary. The caller holds its lock.

    A corrupt result is skipped, so that the other runs still open.
    """
    with connect_database(path, read_only=True) as connection:
        has_table = ("model_summaries",) in connection.execute("SHOW TABLES").fetchall()
        if has_table and not _list_unsummarized_runs(connection):
            return
    with connect_database(path) as connection:
        connection.begin()
        connection.execute(SUMMARY_TABLE_SQL)
        for run_id in _list_unsummarized_runs(connection):
            for (document,) in connection.execute(
                "SELECT document FROM results WHERE run = ? AND sha256 = sha256(document)", [run_id]
            ).fetchall():
                with suppress(ValidationError):
                    insert_summaries(connection, run_id, Review.model_validate_json(document))
        connection.commit()


def _list_unsummarized_runs(connection: duckdb.DuckDBPyConnection) -> list[str]:
    """Return the ids of the finished audits without a summary, except those of deleted portfolios."""
    portfolio_ids = {row[0] for row in connection.execute("SELECT id FROM portfolios").fetchall()}
    run_ids = []
    for run_id, document in connection.execute(
        "SELECT id, manifest FROM runs "
        "WHERE verdict IS NOT NULL AND id NOT IN (SELECT run FROM model_summaries)"
    ).fetchall():
        with suppress(ValidationError):
            if parse_manifest(document).portfolio in portfolio_ids:
                run_ids.append(run_id)
    return run_ids


@lru_cache(maxsize=PARSE_CACHE_SIZE)
def _parse_summary(document: str) -> ModelSummary:
    return ModelSummary.model_validate_json(document)


def _summarize_model(name: str, review: Review, role: ModelRole) -> ModelSummary:
    warning = review.early_warning
    as_of_sources = (review.performance, review.maturity, warning)
    return ModelSummary(
        model=name,
        role=role,
        verdict=review.verdict,
        metrics=_get_review_metrics(review),
        earlier_metrics=_list_earlier_metrics(review),
        tests=[
            result
            for result in review.tests
            if result.grade is None or (result.is_decisive and result.status in RAISED_STATUSES)
        ],
        warnings=select_warnings(review.data_quality),
        has_outcomes=ContextName.TEMPORAL in review.audit.contexts and not review.is_population_check,
        is_maturity_unknown=review.maturity is not None and review.maturity.state == "unknown",
        as_of=next((source.as_of for source in as_of_sources if source and source.as_of), None),
        projected_default_rate=warning.projected.value if warning else math.nan,
        expected_default_rate=warning.expected_default_rate if warning else math.nan,
    )


def _get_review_metrics(review: Review) -> KeyMetrics:
    """Prefer the values of the validation tests, because they decide the status."""
    if (context := review.audit.contexts.get(ContextName.TEMPORAL)) is None:
        return KeyMetrics(vintage=None)
    metrics = MetricIndex(review.audit.measures)
    auroc, level = (
        metrics.get_estimate(ContextName.TEMPORAL, review.lead, name).value
        for name in (MetricName.AUROC, MetricName.ACTUAL_OVER_EXPECTED)
    )
    tested = {result.test: result.estimate.value for result in review.tests if result.estimate.is_known}
    return KeyMetrics(
        vintage=context.target,
        gini=tested.get(ValidationName.GINI, 2 * auroc - 1),
        actual_over_expected=(
            tested.get(ValidationName.ACTUAL_OVER_EXPECTED, level) if context.level_assessable else math.nan
        ),
        psi=tested.get(ValidationName.PSI, review.population.score.index if review.population else math.nan),
    )


def _list_earlier_metrics(review: Review) -> list[KeyMetrics]:
    roles = [period.role for period in review.timeline]
    if "source" not in roles or "target" not in roles:
        return []
    # The timeline's PSI is over score bands, which is not comparable with a PSI over a grade column.
    has_grades = bool(review.score and review.score.backtests and review.score.backtests.has_grade_column)
    return [
        KeyMetrics(
            vintage=period.name,
            gini=math.nan if period.not_judged else 2 * period.auroc.value - 1,
            actual_over_expected=math.nan if period.not_judged else period.level.value,
            psi=math.nan if has_grades or period.role == "source" else period.psi,
        )
        for period in review.timeline[roles.index("source") : roles.index("target")]
    ]
