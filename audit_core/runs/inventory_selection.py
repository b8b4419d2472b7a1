"""Selection of the audit that stands for a model, among all audits of its portfolio."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from audit_core.loans.vintages import parse_month_span
from audit_core.monitoring.validation.result import RAISED_STATUSES, Status, ValidationName
from audit_core.monitoring.validation.status import select_worst_status
from audit_core.storage.model_summaries import KeyMetrics, ModelSummary
from audit_core.storage.schemas import Run

MAX_TREND_LENGTH = 12


@dataclass(frozen=True)
class ModelReview:
    """A finished audit `run` with the `summary` of one of its models."""

    run: Run
    summary: ModelSummary
    # Of `run` among its portfolio's audits, of which the most recent has the highest.
    recency_rank: int

    @property
    def status(self) -> Status:
        """The model's status in this run."""
        return self.summary.verdict.model_status

    @property
    def is_conclusive(self) -> bool:
        """Whether the review vintage has enough outcomes for a diagnosis or a test of the default rate."""
        statuses = [
            self.summary.verdict.status_sources.get("diagnosis"),
            *(test.status for test in self.summary.tests if test.test == ValidationName.ACTUAL_OVER_EXPECTED),
        ]
        return self.summary.has_outcomes and any(
            status not in (None, "not_assessable") for status in statuses
        )

    @cached_property
    def as_of_month(self) -> int | None:
        """The month index of the data's as-of date, or None if it is neither stated nor inferred."""
        return _get_last_month(self.run.manifest.protocol.as_of or self.summary.as_of or "")

    @cached_property
    def sort_key(self) -> tuple[int, int, int]:
        """Orders reviews by the review vintage's last month, else by its file's index, then by recency."""
        manifest = self.run.manifest
        target = manifest.protocol.target or ""
        file_names = [file.name for file in manifest.inputs if file.kind == "loans"]
        file_index = file_names.index(target) if target in file_names else -1
        if file_index == len(file_names) - 1:
            target = next(reversed(manifest.summary.vintages), "")
        if (month := _get_last_month(target)) is None:
            return -1, file_index, self.recency_rank
        # The name of a year that was incomplete at the as-of date overstates its last month.
        return min(month, self.as_of_month or month), 0, self.recency_rank


def order_reviews(reviews: Sequence[ModelReview]) -> list[ModelReview]:
    """Return one model's `reviews` by ascending review vintage, without those that a re-run supersedes."""
    by_recency = sorted(reviews, key=lambda review: review.recency_rank)
    latest = {
        (review.run.manifest.protocol.target, review.summary.has_outcomes): review for review in by_recency
    }
    return sorted(latest.values(), key=lambda review: review.sort_key)


def select_standing_review(reviews: Sequence[ModelReview]) -> ModelReview:
    """Return the review that gives the model its status, from the result `reviews` of `order_reviews`.

    That is the latest one with outcomes, unless the latest conclusive one or the very latest is red or amber
    and worse. A review that cannot judge the model therefore never clears an alarm.
    """
    standing = next((review for review in reversed(reviews) if review.summary.has_outcomes), reviews[-1])
    conclusive = next((review for review in reversed(reviews) if review.is_conclusive), standing)
    for candidate in (conclusive, reviews[-1]):
        is_worse = select_worst_status([standing.status, candidate.status]) != standing.status
        if is_worse and candidate.status in RAISED_STATUSES:
            standing = candidate
    return standing


def list_trend_metrics(reviews: Sequence[ModelReview], standing: ModelReview) -> list[KeyMetrics]:
    """Return the metrics up to `standing`, oldest first.

    They are those of the earlier `reviews` against the same reference vintage and default definition or,
    with none, those of the earlier vintages in the timeline of `standing`.
    """

    def get_basis(review: ModelReview) -> tuple[object, ...]:
        protocol = review.run.manifest.protocol
        return protocol.source, protocol.default_dpd, protocol.default_horizon

    earlier_metrics = {
        review.summary.metrics.vintage: review.summary.metrics
        for review in reviews
        if review.sort_key[:2] < standing.sort_key[:2]
        and get_basis(review) == get_basis(standing)
        and review.summary.has_outcomes == standing.summary.has_outcomes
    }
    trend = [*(earlier_metrics.values() or standing.summary.earlier_metrics), standing.summary.metrics]
    return trend[-MAX_TREND_LENGTH:]


@lru_cache(maxsize=1024)
def _get_last_month(period: str) -> int | None:
    span = parse_month_span(period)
    return span[1] if span else None
