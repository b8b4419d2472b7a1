"""The commands on all models of a workspace: status and refresh."""

import sys
from typing import Annotated, Literal

import typer

from audit_core.cli import options
from audit_core.cli.exit_codes import EXIT_ALARM, EXIT_BAD_INPUT, EXIT_FAILURE
from audit_core.cli.output import display_progress, print_json, print_line, print_table
from audit_core.cli.remedies import OPTION_REMEDIES
from audit_core.errors import ErrorCode, InputError
lazy from audit_core.cli.fail_on import FAILING_STATUSES
lazy from audit_core.reporting.sections import inventory
lazy from audit_core.runs.inventory import load_inventory
lazy from audit_core.runs.refresh import RefreshResult, refresh_portfolios
lazy from audit_core.storage.workspace import Workspace

REFRESH_REMEDIES = {
    ErrorCode.UNKNOWN_CONNECTION: "Give the file that defines the name with --connections FILE.",
    ErrorCode.MISSING_AS_OF: OPTION_REMEDIES[ErrorCode.MISSING_AS_OF],
}


def print_status(
    fail_on: Annotated[
        Literal["red", "amber"] | None,
        typer.Option(case_sensitive=False, description="Exit with 1 if a model has this status or worse."),
    ] = None,
    as_json: options.AsJson = False,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """List every model with its status, worst first."""
    entries = load_inventory(Workspace(workspace_directory))
    if as_json:
        print_json({"models": list(map(inventory.serialize_entry, entries))})
    elif entries:
        print_line(inventory.format_inventory_finding(entries)[0], style="bold")
        print_table(inventory.build_terminal_table(entries))
    else:
        print_line("This workspace has no models yet. Add one with: vintage-audit audit FILE --score COL")
    failing_statuses = FAILING_STATUSES[fail_on] if fail_on else ()
    if matches := [
        f"status {entry.status} of '{entry.model}' in '{entry.portfolio.name}'"
        for entry in entries
        if entry.is_current and entry.status in failing_statuses
    ]:
        print(f"Failing on: {', '.join(matches)}.", file=sys.stderr)
        raise typer.Exit(EXIT_ALARM)


def refresh_saved_queries(
    portfolios: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PORTFOLIO]...", description="By default, every one with a saved query."),
    ] = None,
    connections: options.ConnectionsOption = None,
    as_of: options.AsOfOption = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Run each saved query again, and audit what has changed. One failure does not stop the others."""
    with display_progress() as report_progress:
        results = list(
            refresh_portfolios(
                Workspace(workspace_directory),
                portfolios or (),
                command="vintage-audit refresh",
                connections_file=connections,
                as_of=as_of,
                scheduler=scheduler,
                report_progress=report_progress,
            )
        )
    if as_json:
        print_json({"portfolios": list(map(_serialize_result, results))})
    elif not results:
        print_line("No portfolio has a saved query, so there is nothing to refresh.")
    for result in results:
        if result.error:
            print(f"Error: {result.portfolio}: {_format_failure(result)}", file=sys.stderr)
        elif not as_json:
            print_line(
                f"audited as run {result.run}." if result.run else "unchanged.", prefix=result.portfolio
            )
    if errors := [result.error for result in results if result.error]:
        is_bad_input = all(isinstance(error, InputError) for error in errors)
        raise typer.Exit(EXIT_BAD_INPUT if is_bad_input else EXIT_FAILURE)


def _serialize_result(result: RefreshResult) -> dict[str, str | None]:
    return {
        "portfolio": result.portfolio,
        "outcome": result.outcome,
        "run": result.run,
        "error": result.error_message,
    }


def _format_failure(result: RefreshResult) -> str:
    """Only `audit` has the options that give consent, because `refresh` runs unattended."""
    remedy = ""
    if isinstance(result.error, InputError) and (code := result.error.code) in OPTION_REMEDIES:
        remedy = REFRESH_REMEDIES.get(
            code, f"Run the query once with `vintage-audit audit --portfolio NAME`. {OPTION_REMEDIES[code]}"
        )
    return f"{result.error_message} {remedy}".rstrip()
