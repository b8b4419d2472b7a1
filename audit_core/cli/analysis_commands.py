"""The commands that read loan files: inspect, audit and stability.

`build_request` reads the column and protocol parameters from `context.params`.
"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from audit_core.cli import options
from audit_core.cli.exit_codes import EXIT_ALARM
from audit_core.cli.output import display_progress
lazy from audit_core.cli import analysis_output
lazy from audit_core.cli.fail_on import match_conditions, parse_conditions
lazy from audit_core.cli.requests import build_request
lazy from audit_core.results import AuditResult, StabilityResult
lazy from audit_core.runs.jobs import finish_run
lazy from audit_core.runs.planning import plan_run
lazy from audit_core.runs.preparation import RunRequest, prepare_run
lazy from audit_core.storage.schemas import Run
lazy from audit_core.storage.workspace import Workspace

FailOn = Annotated[
    list[str] | None,
    typer.Option(
        metavar="red,B,C",
        description="Exit with 1 on any of these: a model's status (red, or amber, which includes red), "
        "rules, diagnoses or conclusions.",
    ),
]


PROTOCOL_PARAMETERS = (
    "source",
    "target",
    "segments",
    "preset",
    "protocol",
    "as_of",
    "score_kind",
    "score_horizon",
    "outcome_horizon",
    "development",
    "approved_gini",
    "lgd",
    "pd_cutoff",
)
# Each command's help text, and the parameters of `analyse_files` that it does not accept.
COMMAND_DEFINITIONS = {
    "inspect": (
        "Show how loan files are parsed. Nothing is stored.",
        (*PROTOCOL_PARAMETERS, "fail_on", "scheduler"),
    ),
    "audit": ("Run the five layers and rules A-G on a reference and a review vintage.", ()),
    "stability": (
        "Find which features are unstable. With --target, validate that out of time.",
        ("fail_on",),
    ),
}


class AnalysisCommand(TyperCommand):
    """A command with the subset of the parameters of `analyse_files` that its name selects."""

    def __init__(self, name: str, **settings: Any) -> None:
        help_text, omitted_names = COMMAND_DEFINITIONS[name]
        parameters = [parameter for parameter in settings["params"] if parameter.name not in omitted_names]
        settings.update(help=help_text, params=parameters)
        super().__init__(name, **settings)


def analyse_files(
    context: typer.Context,
    files: options.Files = None,
    label: options.LabelOption = None,
    date: options.DateOption = None,
    segment: options.SegmentOption = None,
    score: options.ScoreOption = None,
    model_file: options.ModelFileOption = None,
    id: options.IdOption = None,
    end_date: options.EndDateOption = None,
    exposure: options.ExposureOption = None,
    weight: options.WeightOption = None,
    performance: options.PerformanceOption = None,
    performance_id: options.PerformanceIdOption = None,
    period: options.PeriodOption = None,
    dpd: options.DpdOption = None,
    dpd_unit: options.DpdUnitOption = None,
    status: options.StatusOption = None,
    balance: options.BalanceOption = None,
    grade: options.GradeOption = None,
    exclude: options.ExcludeOption = None,
    include: options.IncludeOption = None,
    numeric: options.NumericOption = None,
    categorical: options.CategoricalOption = None,
    default_values: options.DefaultValuesOption = None,
    repaid_values: options.RepaidValuesOption = None,
    open_values: options.OpenValuesOption = None,
    day_first: options.DayFirstOption = None,
    date_format: options.DateFormatOption = None,
    decimal: options.DecimalOption = None,
    special_values: options.SpecialValuesOption = None,
    rename: options.RenameOption = None,
    accept_changes: options.AcceptChangesOption = False,
    accept_data_loss: options.AcceptDataLossOption = False,
    source: options.SourceOption = None,
    target: options.TargetOption = None,
    segments: options.SegmentsOption = None,
    preset: options.PresetOption = None,
    protocol: options.ProtocolOption = None,
    as_of: options.AsOfOption = None,
    score_kind: options.ScoreKindOption = None,
    score_horizon: options.ScoreHorizonOption = None,
    outcome_horizon: options.OutcomeHorizonOption = None,
    development: options.DevelopmentOption = None,
    approved_gini: options.ApprovedGiniOption = None,
    default_dpd: options.DefaultDpdOption = None,
    default_horizon: options.DefaultHorizonOption = None,
    lgd: options.LgdOption = None,
    pd_cutoff: options.PdCutoffOption = None,
    connection: options.ConnectionOption = None,
    connections: options.ConnectionsOption = None,
    query: options.QueryOption = None,
    performance_query: options.PerformanceQueryOption = None,
    portfolio: options.PortfolioName = None,
    fail_on: FailOn = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Run the command that `context` names. Typer has no option groups, so all three share this signature."""
    if context.command.name == "inspect":
        request = build_request("audit", context.params)
        prepared_run = prepare_run(Workspace(workspace_directory) if portfolio else None, request)
        analysis_output.print_inspection(prepared_run.ingestion, as_json=as_json)
    elif context.command.name == "audit":
        _run_audit(context, workspace_directory, scheduler, fail_on=fail_on, as_json=as_json)
    else:
        _run_stability(context, workspace_directory, scheduler, as_json=as_json)


def _run_audit(
    context: typer.Context,
    workspace_directory: Path | None,
    scheduler: str | None,
    *,
    fail_on: list[str] | None,
    as_json: bool,
) -> None:
    conditions = parse_conditions(options.split_names(fail_on))
    workspace, run = _execute_request(build_request("audit", context.params), workspace_directory, scheduler)
    result = AuditResult(workspace.load_review(run), run.manifest.protocol, run.id)
    if as_json:
        analysis_output.print_audit_json(result, run)
    else:
        analysis_output.print_audit(result, run)
        analysis_output.print_footer(run, workspace_directory)
    if matches := match_conditions(conditions, result.review):
        print(f"Failing on: {', '.join(matches)}.", file=sys.stderr)
        raise typer.Exit(EXIT_ALARM)
    verdict = result.review.verdict
    if conditions and (verdict.status == "adverse" or verdict.action == "correct_data"):
        print(f"The verdict is an alarm that --fail-on does not name: {verdict.conclusion}.", file=sys.stderr)


def _run_stability(
    context: typer.Context, workspace_directory: Path | None, scheduler: str | None, *, as_json: bool
) -> None:
    workspace, run = _execute_request(
        build_request("stability", context.params), workspace_directory, scheduler
    )
    result = StabilityResult(workspace.load_stability(run), run.manifest.protocol, run.id)
    if as_json:
        analysis_output.print_stability_json(result, run)
    else:
        analysis_output.print_stability(result, run)
        analysis_output.print_footer(run, workspace_directory)


def _execute_request(
    request: RunRequest, workspace_directory: Path | None, scheduler: str | None
) -> tuple[Workspace, Run]:
    workspace = Workspace(workspace_directory)
    with display_progress() as report_progress:
        return workspace, finish_run(
            workspace, *plan_run(workspace, request), scheduler=scheduler, report_progress=report_progress
        )
