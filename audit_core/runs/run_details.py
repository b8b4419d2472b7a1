"""Queries on one run: its result, the related run, the previous audit and the decisions."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from audit_core.monitoring.result import Review
from audit_core.protocol import Protocol
from audit_core.runs.decisions import TrackedAction, list_effective_decisions, list_open_actions
from audit_core.stability.result import Stability
from audit_core.storage.decision_schemas import Decision, RecalibrationPlan
from audit_core.storage.schemas import Run, RunKind
from audit_core.storage.snapshot import WorkspaceSnapshot
from audit_core.storage.workspace import Workspace


@dataclass(frozen=True)
class AuditRun:
    """A finished audit `run` with its `review`."""

    run: Run
    review: Review

    @property
    def protocol(self) -> Protocol:
        """The locked protocol."""
        return self.run.manifest.protocol


@dataclass(frozen=True)
class StabilityRun:
    """A finished stability `run` with its result."""

    run: Run
    stability: Stability

    @property
    def protocol(self) -> Protocol:
        """The locked protocol."""
        return self.run.manifest.protocol


@dataclass
class RunDetails:
    """A `run` and its related records, as of one `snapshot` of `workspace`.

    If `model_name` names a challenger, audits hold its review in place of the champion's.
    """

    workspace: Workspace
    snapshot: WorkspaceSnapshot
    run: Run
    model_name: str | None = None

    @classmethod
    def from_workspace(cls, workspace: Workspace, id_prefix: str) -> RunDetails:
        """Load the run with `id_prefix` from `workspace`. Raises InputError unless exactly one matches."""
        snapshot = workspace.load_snapshot()
        return cls(workspace, snapshot, snapshot.find_run(id_prefix))

    def find_related_run(self, kind: RunKind) -> Run | None:
        """Return this run if it is of `kind`, else its counterpart of `kind` on the same files, or None.

        That is the latest run locked before this one finished or, with none, the first locked afterwards,
        so a later analysis never changes what a link shows. A failed or cancelled run is the last choice.
        """
        if self.run.manifest.kind == kind:
            return self.run
        candidates = [
            run for run in self._list_portfolio_runs(kind) if run.manifest.inputs == self.run.manifest.inputs
        ]
        finished_at = self.run.finished_at
        later_runs = [run for run in candidates if finished_at and run.manifest.locked_at > finished_at]
        ordered_runs = [*(run for run in candidates if run not in later_runs), *reversed(later_runs)]
        return min(ordered_runs, key=lambda run: run.status in ("failed", "cancelled"), default=None)

    @cached_property
    def audit_run(self) -> AuditRun | None:
        """The related audit, or None unless it has finished."""
        return self._load_audit_run(self.find_related_run("audit"))

    @cached_property
    def stability_run(self) -> StabilityRun | None:
        """The related stability run, or None unless it has finished."""
        run = self.find_related_run("stability")
        return (
            StabilityRun(run, _load_cached_stability(self.workspace, run.id))
            if run and run.status == "finished"
            else None
        )

    @cached_property
    def previous_audit_run(self) -> AuditRun | None:
        """The latest earlier audit that has a decision or, failing that, other loans."""
        manifest = (self.find_related_run("audit") or self.run).manifest
        earlier_runs = [
            run
            for run in self._list_portfolio_runs("audit")
            if run.status == "finished" and run.manifest.locked_at < manifest.locked_at
        ]
        decided_run_ids = {decision.run for decision in self.snapshot.decisions}
        runs_on_other_loans = (
            run
            for run in earlier_runs
            if (run.manifest.inputs, run.manifest.protocol.target)
            != (manifest.inputs, manifest.protocol.target)
        )
        return self._load_audit_run(
            next((run for run in earlier_runs if run.id in decided_run_ids), next(runs_on_other_loans, None))
        )

    def list_decisions(self, run: Run | None = None) -> list[Decision]:
        """Return every decision on `run` (default: the related audit), superseded ones included."""
        run = run or self.find_related_run("audit") or self.run
        return [decision for decision in self.snapshot.decisions if decision.run == run.id]

    def find_effective_decision(self, run: Run | None = None) -> Decision | None:
        """Return the standing decision on `run` (default: the related audit), or None."""
        return next(
            (
                decision
                for decision in reversed(self.list_decisions(run))
                if decision in list_effective_decisions(self.snapshot)
            ),
            None,
        )

    @property
    def recalibration_plan(self) -> RecalibrationPlan | None:
        """The recalibration that the standing decision keeps, or None."""
        decision = self.find_effective_decision()
        return decision.recalibration if decision else None

    @property
    def open_actions(self) -> list[TrackedAction]:
        """The portfolio's open actions."""
        return list_open_actions(self.snapshot, self.run.manifest.portfolio)

    def _list_portfolio_runs(self, kind: RunKind) -> list[Run]:
        return self.snapshot.list_portfolio_runs(self.run.manifest.portfolio, kind)

    def _load_audit_run(self, run: Run | None) -> AuditRun | None:
        if run is None or run.status != "finished":
            return None
        review = _load_cached_review(self.workspace, run.id)
        return AuditRun(run, review.challengers.get(self.model_name or "", review))


# A finished run never changes, so its result is read once.
@lru_cache(maxsize=32)
def _load_cached_review(workspace: Workspace, run_id: str) -> Review:
    return workspace.load_review(workspace.load_snapshot().runs[run_id])


@lru_cache(maxsize=16)
def _load_cached_stability(workspace: Workspace, run_id: str) -> Stability:
    return workspace.load_stability(workspace.load_snapshot().runs[run_id])
