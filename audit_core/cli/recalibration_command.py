"""The command that exports a stored run's recalibration."""

from pathlib import Path
from typing import Annotated

import typer

from audit_core.cli.options import WorkspaceDirectory
from audit_core.cli.output import print_line, write_output_file
from audit_core.cli.workspace_commands import RunId
from audit_core.errors import ErrorCode, InputError
lazy from audit_core.reporting.recalibration_export import RecalibrationExport
lazy from audit_core.reporting.renderers.csv import render_csv
lazy from audit_core.runs.run_details import RunDetails
lazy from audit_core.storage.workspace import Workspace


def write_recalibration(
    run: RunId,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", description="A name that ends in .csv or .sql."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(description="A model's name. By default the decided one, else the champion.")
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            description="intercept, slope or isotonic. By default the decided one, else the recommended one."
        ),
    ] = None,
    table: Annotated[
        str, typer.Option(description="For a CSV file: scores, grades or parameters.")
    ] = "scores",
    workspace_directory: WorkspaceDirectory = None,
) -> None:
    """Write a run's recalibration as a table or as a SQL expression."""
    run_details = RunDetails.from_workspace(Workspace(workspace_directory), run)
    export = RecalibrationExport.from_run(run_details, model=model, method=method)
    output = output or Path(export.format_file_name(f"_{table}.csv"))
    match output.suffix.lower():
        case ".csv":
            write_output_file(output, render_csv(export.get_table(table)))
        case ".sql":
            write_output_file(output, export.to_sql().encode())
        case suffix:
            raise InputError(
                f"The output's name must end in .csv or .sql, not '{suffix}'.",
                code=ErrorCode.INVALID_SETTING,
                suffix=suffix,
            )
    if export.warning:
        print_line(export.warning)
