"""The demo portfolios: synthetic loans with injected drift, so that every page has a known finding."""

from dataclasses import replace

import pandas as pd

from audit_core.datasets.synthetic_history import HISTORY_DRIFT_SCENARIOS, generate_history
from audit_core.datasets.synthetic_loans import PD_HORIZON, Drift, generate_loans
from audit_core.ingestion.readers import serialize_frame
from audit_core.loans.schema import SchemaOverrides
from audit_core.protocol import ModelDefinition
from audit_core.runs.planning import lock_run
from audit_core.runs.preparation import RunRequest, prepare_run
from audit_core.storage.schemas import Run, RunKind, RunStatus
from audit_core.storage.snapshot import WorkspaceSnapshot
from audit_core.storage.workspace import Workspace

DEMO_PORTFOLIO_NAME = "Demo lender"
HISTORY_DEMO_PORTFOLIO_NAME = "Demo early warning"
CHALLENGER_DEMO_PORTFOLIO_NAME = "Demo challenger"
DEMO_COMMAND = "The dashboard's first start"
# One forest is enough beside a score, and halves the start-up time.
SHARED_SETTINGS = {"forest_seeds": [0], "score_horizon": PD_HORIZON, "lgd": 0.85, "pd_cutoff": 0.1}
VINTAGE_SIZES = {2012: 600, 2013: 28_000, 2014: 12_000, 2015: 12_000, 2016: 28_000}
VINTAGE_DRIFT = {
    2015: Drift(fico_shift=-0.1, rate_factor=1.12),
    2016: Drift(fico_shift=-0.25, rate_factor=1.4, failing_purpose="small_business"),
}
CHALLENGER_VINTAGE_SIZES = {2022: 20_000, 2023: 20_000}
# With seed 0, one grade of the true PDs is amber by chance, which the demo would present as a fault.
CHALLENGER_SEED = 1
# Between the default policy's amber and red limits for actual ÷ expected.
CHAMPION_UNDERSTATEMENT = 1.15


def generate_demo_loans() -> pd.DataFrame:
    """Return the demo's loans, with a PD and bureau features."""
    return generate_loans(VINTAGE_SIZES, drift=VINTAGE_DRIFT, score=True, as_of="2018-12", bureau=True)


def plan_demo(workspace: Workspace) -> list[Run]:
    """Lock and return the demo runs, one of each kind, that `workspace` does not have yet.

    Nothing is planned in a workspace that has runs on a lender's own loans, or whose demo was deleted.
    """
    snapshot = workspace.load_snapshot()
    settings_by_kind: dict[RunKind, dict[str, object]] = {
        "audit": {"source": "2013", "target": "2016"},
        "stability": {"target": "2016"},
    }
    existing_kinds = {run.manifest.kind for run in snapshot.runs.values()}
    if not _accepts_demo(snapshot) or existing_kinds >= settings_by_kind.keys():
        return []
    file = serialize_frame(generate_demo_loans(), "demo_loans.parquet")
    requests = [
        RunRequest(
            kind,
            [file],
            SchemaOverrides(score="pd"),
            portfolio=DEMO_PORTFOLIO_NAME,
            settings=settings | SHARED_SETTINGS | {"models": [_define_model("Personal loan PD")]},
            command=DEMO_COMMAND,
            synthetic=True,
        )
        for kind, settings in settings_by_kind.items()
        if kind not in existing_kinds
    ]
    prepared_run = prepare_run(workspace, requests[0])
    return [lock_run(workspace, request, prepared_run) for request in requests]


def plan_other_demo_portfolios(workspace: Workspace) -> list[Run]:
    """Lock and return the audits of the smaller demo portfolios that `workspace` does not have yet.

    Nothing is planned until the runs of `plan_demo` have finished, so that it does not delay them.
    """
    snapshot = workspace.load_snapshot()
    if not is_demo_incomplete(snapshot) or _get_main_statuses(snapshot) != {"finished"}:
        return []
    request_builders = {
        CHALLENGER_DEMO_PORTFOLIO_NAME: build_challenger_request,
        HISTORY_DEMO_PORTFOLIO_NAME: _build_history_request,
    }
    requests = [
        replace(build_request(), portfolio=name, command=DEMO_COMMAND, synthetic=True)
        for name, build_request in request_builders.items()
        if snapshot.find_portfolio(name) is None
    ]
    # All are parsed first: the supervisor would start a second worker for a run that is locked early.
    prepared_runs = [prepare_run(workspace, request) for request in requests]
    return [lock_run(workspace, *arguments) for arguments in zip(requests, prepared_runs, strict=True)]


def is_demo_incomplete(snapshot: WorkspaceSnapshot) -> bool:
    """Return whether demo portfolios are still to be added to the workspace of `snapshot`."""
    names = (CHALLENGER_DEMO_PORTFOLIO_NAME, HISTORY_DEMO_PORTFOLIO_NAME)
    return (
        _accepts_demo(snapshot)
        and _get_main_statuses(snapshot) <= {"pending", "finished"}
        and not all(map(snapshot.find_portfolio, names))
    )


def _get_main_statuses(snapshot: WorkspaceSnapshot) -> set[RunStatus]:
    return {
        run.status for run in snapshot.runs.values() if run.manifest.portfolio_name == DEMO_PORTFOLIO_NAME
    }


def build_challenger_request() -> RunRequest:
    """Return an audit with no drift, whose challenger has the true PDs and whose champion has lower ones."""
    loans = generate_loans(CHALLENGER_VINTAGE_SIZES, score=True, seed=CHALLENGER_SEED)
    loans = loans.drop(columns=["zip_code", "addr_state"])
    loans = loans.assign(pd=(loans["pd"] / CHAMPION_UNDERSTATEMENT).round(5), pd_recalibrated=loans["pd"])
    models = [_define_model("Car loan PD"), _define_model("Car loan PD, recalibrated", "pd_recalibrated")]
    return RunRequest(
        "audit",
        [serialize_frame(loans, "demo_loans.parquet")],
        SchemaOverrides(score="pd"),
        settings=SHARED_SETTINGS | {"families": ["logreg"], "as_of": "2024-12", "models": models},
    )


def _build_history_request() -> RunRequest:
    """A young vintage with monthly performance, whose broker loans deteriorate."""
    generated = generate_history(loans_per_month=800, drift=HISTORY_DRIFT_SCENARIOS["segment"])
    return RunRequest(
        "audit",
        [serialize_frame(generated.loans, "demo_loans.parquet")],
        SchemaOverrides(score="pd"),
        performance_files=[serialize_frame(generated.performance, "demo_performance.parquet")],
        settings=SHARED_SETTINGS | {"families": ["logreg"], "models": [_define_model("Instalment loan PD")]},
    )


def _define_model(name: str, score: str = "pd") -> ModelDefinition:
    return ModelDefinition(name=name, score=score, owner="Retail credit risk")


def _accepts_demo(snapshot: WorkspaceSnapshot) -> bool:
    return all(run.manifest.synthetic and not run.portfolio_deleted for run in snapshot.runs.values())
