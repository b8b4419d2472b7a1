"""The inventory: the current status of every model, from the summary table."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import get_args

from audit_core.monitoring.validation.result import Status
from audit_core.protocol import ModelDefinition
from audit_core.runs.decisions import TrackedAction, list_effective_decisions, list_open_actions
from audit_core.runs.inventory_selection import (
    ModelReview,
    list_trend_metrics,
    order_reviews,
    select_standing_review,
)
from audit_core.runs.jobs import list_runs
from audit_core.storage.decision_schemas import Decision
from audit_core.storage.model_summaries import KeyMetrics
from audit_core.storage.schemas import Portfolio, Run
from audit_core.storage.snapshot import WorkspaceSnapshot
from audit_core.storage.workspace import Workspace

# A quarter between extracts, and one month to deliver the next.
MAX_DATA_AGE_MONTHS = 4


@dataclass(frozen=True)
class InventoryEntry:
    """One model of `portfolio`, as of the date `today`."""

    portfolio: Portfolio
    today: date
    # None until an audit has finished, if the portfolio declares no model.
    model: str | None = None
    # The review that gives the status, and the one on the latest review vintage. None without a result.
    standing: ModelReview | None = None
    latest: ModelReview | None = None
    trend: Sequence[KeyMetrics] = ()
    # The portfolio's newest audit, if that is unfinished or its result is corrupt.
    unfinished_run: Run | None = None
    # False if the portfolio's latest audits omit this model.
    is_current: bool = True
    # The standing decision on the portfolio's newest audit that has one.
    decision: Decision | None = None
    overdue_actions: Sequence[TrackedAction] = ()

    @property
    def status(self) -> Status:
        """The model's status: red, amber, green or not_assessable."""
        return self.standing.status if self.standing else "not_assessable"

    @property
    def run(self) -> Run | None:
        """The run that gives the status or, without one, the unfinished audit."""
        return self.standing.run if self.standing else self.unfinished_run

    @property
    def definition(self) -> ModelDefinition | None:
        """The model's definition in the portfolio's protocol, else in its run's."""
        models = (*self.portfolio.protocol.models, *(self.run.manifest.protocol.models if self.run else ()))
        return next((model for model in models if model.name == self.model), None)

    @property
    def is_stale(self) -> bool:
        """Whether the as-of date or, if it is unknown, the lock date is over `MAX_DATA_AGE_MONTHS` old."""
        if self.latest is None or self.portfolio.synthetic:  # The demo's dates are fixed.
            return False
        month = self.latest.as_of_month or _get_month_index(self.latest.run.manifest.locked_at)
        return _get_month_index(self.today) - month > MAX_DATA_AGE_MONTHS

    @property
    def is_review_overdue(self) -> bool:
        """Whether the date that `decision` set for the next review has passed."""
        return self.decision is not None and self.decision.next_review < self.today

    @property
    def is_overdue(self) -> bool:
        """Whether the next review or an action is overdue."""
        return self.is_review_overdue or bool(self.overdue_actions)

    @property
    def has_withdrawn_input(self) -> bool:
        """Whether the run that gives the status read a file that was withdrawn afterwards."""
        return self.standing is not None and _has_withdrawn_input(self.standing.run, self.portfolio)


def load_inventory(
    workspace: Workspace, *, is_running: Callable[[Run], bool] | None = None, today: date | None = None
) -> list[InventoryEntry]:
    """List every model of a workspace, worst first. No result is loaded.

    Parameters
    ----------
    workspace : Workspace
        Its synthetic portfolios are listed only if it has no other.
    is_running : callable, optional
        As in `list_runs`.
    today : date, optional
        The date against which data are stale and reviews overdue. By default, the current one.

    Returns
    -------
    list of InventoryEntry
        The current models by status, then those that the latest audits omit.
    """
    audits: dict[str, list[Run]] = defaultdict(list)
    for run in list_runs(workspace, is_running):
        if run.manifest.kind == "audit":
            audits[run.manifest.portfolio].append(run)
    snapshot = workspace.load_snapshot()
    entries = [
        entry
        for portfolio in snapshot.list_visible_portfolios()
        for entry in list_portfolio_entries(snapshot, portfolio, audits[portfolio.id], today or date.today())
    ]
    return sorted(
        entries,
        key=lambda entry: (
            not entry.is_current,
            get_args(Status).index(entry.status),
            not entry.is_overdue,
            entry.portfolio.name.casefold(),
        ),
    )


def list_portfolio_entries(
    snapshot: WorkspaceSnapshot, portfolio: Portfolio, audits: Sequence[Run], today: date
) -> list[InventoryEntry]:
    """Return the entries of `portfolio` in `snapshot` as of `today`. Its `audits` are newest first."""
    # If the data revert to an earlier snapshot, its run is the current one despite its lock time.
    audits = sorted(audits, key=lambda run: run.manifest.inputs != portfolio.files)
    decisions = {decision.run: decision for decision in list_effective_decisions(snapshot)}
    template = InventoryEntry(
        portfolio,
        today,
        unfinished_run=next((run for run in audits[:1] if run.id not in snapshot.model_summaries), None),
        decision=next((decisions[run.id] for run in audits if run.id in decisions), None),
        overdue_actions=[
            action for action in list_open_actions(snapshot, portfolio.id) if action.follow_up.due < today
        ],
    )
    finished_runs = [run for run in audits if run.id in snapshot.model_summaries]
    if not finished_runs:
        return [replace(template, model=model.name) for model in portfolio.protocol.models] or [template]
    if not _has_withdrawn_input(finished_runs[0], portfolio):
        finished_runs = [run for run in finished_runs if not _has_withdrawn_input(run, portfolio)]
    reviews = [
        ModelReview(run, summary, -index)
        for index, run in enumerate(finished_runs)
        for summary in snapshot.model_summaries[run.id]
    ]
    current_run_ids = {finished_runs[0].id, max(reviews, key=lambda review: review.sort_key).run.id}
    # The benchmark models share the key None, whichever family a run follows.
    reviews_by_model: dict[str | None, list[ModelReview]] = defaultdict(list)
    for review in reviews:
        reviews_by_model[None if review.summary.role == "benchmark" else review.summary.model].append(review)
    entries = []
    for name, model_reviews in reviews_by_model.items():
        is_current = any(review.run.id in current_run_ids for review in model_reviews)
        if name is None and not is_current:
            continue
        ordered_reviews = order_reviews(model_reviews)
        standing = select_standing_review(ordered_reviews)
        entries.append(
            replace(
                template,
                model=standing.summary.model,
                standing=standing,
                latest=ordered_reviews[-1],
                trend=list_trend_metrics(ordered_reviews, standing),
                is_current=is_current,
            )
        )
    return entries


def _has_withdrawn_input(run: Run, portfolio: Portfolio) -> bool:
    """A SQL snapshot or a model file that a newer one replaced is not withdrawn."""
    sources = {file.query or file.sha256 for file in portfolio.files}
    return any(
        file.kind != "model" and (file.query or file.sha256) not in sources for file in run.manifest.inputs
    )


def _get_month_index(day: date) -> int:
    return day.year * 12 + day.month - 1
