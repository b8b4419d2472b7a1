"""The commands on stored data: runs, report, verify, delete and withdraw."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from audit_core.cli.exit_codes import EXIT_ALARM
from audit_core.cli.options import AsJson, Scheduler, WorkspaceDirectory
from audit_core.cli.output import display_progress, print_json, print_line, print_table, write_output_file
from audit_core.errors import ErrorCode, InputError
lazy from audit_core.reporting.report_files import render_report_file
lazy from audit_core.reporting.sections.run_metadata import build_runs_table
lazy from audit_core.runs.jobs import delete_portfolio, list_runs
lazy from audit_core.runs.portfolios import withdraw_named_file
lazy from audit_core.runs.run_details import RunDetails
lazy from audit_core.runs.verification import verify_run
lazy from audit_core.storage.workspace import Workspace

MAX_PRINTED_DIFFERENCE_COUNT = 20
RunId = Annotated[str, typer.Argument(metavar="RUN", description="A run's id, or its first few characters.")]


def print_runs(as_json: AsJson = False, workspace_directory: WorkspaceDirectory = None) -> None:
    """List the stored runs, newest first."""
    runs = list_runs(Workspace(workspace_directory))
    if as_json:
        print_json({"runs": [run.model_dump(mode="json") for run in runs]})
    elif runs:
        print_table(build_runs_table(runs))
    else:
        print_line("This workspace has no runs yet.")


def write_report(
    run: RunId,
    output: Annotated[
        Path, typer.Option("--output", "-o", description="A name that ends in .docx, .pptx, .html or .xlsx.")
    ] = Path("pack.html"),
    template: Annotated[
        Path | None, typer.Option(description="A Word document whose styles a .docx report takes.")
    ] = None,
    workspace_directory: WorkspaceDirectory = None,
) -> None:
    """Write a run's report as a Word, PowerPoint or HTML file, or a workbook of all its tables."""
    run_details = RunDetails.from_workspace(Workspace(workspace_directory), run)
    write_output_file(output, render_report_file(run_details, output, template))


def verify_stored_run(
    run: RunId, scheduler: Scheduler = None, workspace_directory: WorkspaceDirectory = None
) -> None:
    """Recompute a run from its stored inputs and compare every metric. Exits with 1 if any differs."""
    workspace = Workspace(workspace_directory)
    stored_run = workspace.load_snapshot().find_run(run)
    with display_progress() as report_progress:
        result = verify_run(workspace, stored_run, scheduler=scheduler, report_progress=report_progress)
    if not (differences := result.differences):
        manifest = stored_run.manifest
        print_line(
            f"Run {stored_run.id} is verified: its inputs, its protocol and every figure match."
            if result.recomputed
            else f"Run {stored_run.id} is intact: its inputs, its protocol and its stored figures show no "
            f"damage. It was made with method version {manifest.method_version}, so it was not recomputed: "
            f"Vintage Audit {manifest.versions['vintage-audit']} recomputes it."
        )
        return
    print_line(f"Run {stored_run.id} is not verified.", style="bold")
    for difference in differences[:MAX_PRINTED_DIFFERENCE_COUNT]:
        print_line(difference)
    if len(differences) > MAX_PRINTED_DIFFERENCE_COUNT:
        print_line(f"And {len(differences) - MAX_PRINTED_DIFFERENCE_COUNT:,} more.")
    raise typer.Exit(EXIT_ALARM)


def delete_named_portfolio(
    portfolio: Annotated[str, typer.Argument(description="The portfolio's name.")],
    yes: Annotated[bool, typer.Option("--yes", description="Skip the confirmation.")] = False,
    workspace_directory: WorkspaceDirectory = None,
) -> None:
    """Remove a portfolio's loans and per-loan predictions. Its results and decisions stay."""
    workspace = Workspace(workspace_directory)
    snapshot = workspace.load_snapshot()
    if stored_portfolio := snapshot.find_portfolio(portfolio):
        if not yes:
            _confirm_deletion(stored_portfolio.name)
        delete_portfolio(workspace, stored_portfolio.id)
    elif snapshot.was_deleted(portfolio):
        workspace.finish_deletions()  # The first attempt may have been killed.
    else:
        raise InputError(
            f"There is no portfolio named '{portfolio}'.",
            code=ErrorCode.UNKNOWN_PORTFOLIO,
            portfolio=portfolio,
        )
    print_line(f"The loans of '{stored_portfolio.name if stored_portfolio else portfolio}' are deleted.")


def _confirm_deletion(name: str) -> None:
    # Typer's own abort exits with 1, which is reserved for an alarm.
    with suppress(typer.Abort):
        if typer.confirm(f"Delete the loans of '{name}' permanently?"):
            return
    raise InputError("The deletion was not confirmed, so nothing was deleted.", code=ErrorCode.CANCELLED)


def withdraw_portfolio_file(
    portfolio: Annotated[str, typer.Argument(description="The portfolio's name.")],
    file: Annotated[str, typer.Argument(description="The file's name, or a prefix of its SHA-256.")],
    workspace_directory: WorkspaceDirectory = None,
) -> None:
    """Exclude a file from a portfolio's future runs. Earlier runs keep it."""
    withdrawn, updated = withdraw_named_file(Workspace(workspace_directory), portfolio, file)
    print_line(f"{withdrawn.name} is withdrawn from '{updated.name}'. Earlier runs keep it.")
    print_line(f"The portfolio holds: {', '.join(stored_file.name for stored_file in updated.files)}.")
