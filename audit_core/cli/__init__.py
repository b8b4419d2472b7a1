"""The `vintage-audit` command."""

import gc
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import typer

from audit_core.cli import (
    analysis_commands,
    data_commands,
    inventory_commands,
    recalibration_command,
    serve,
    workspace_commands,
)
from audit_core.cli.exit_codes import EXIT_BAD_INPUT, EXIT_FAILURE
from audit_core.cli.remedies import OPTION_REMEDIES
from audit_core.errors import InputError, VintageAuditError
from audit_core.modeling import WORKER_MODULES
from audit_core.parallel import GC_THRESHOLD
from audit_core.protocol import PRODUCT_VERSION
from audit_core.workers import start_process_pool, stop_process_pool

FITTING_COMMANDS = {"audit", "stability"}
COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serve.serve_dashboard,
    **dict.fromkeys(analysis_commands.COMMAND_DEFINITIONS, analysis_commands.analyse_files),
    "status": inventory_commands.print_status,
    "refresh": inventory_commands.refresh_saved_queries,
    "runs": workspace_commands.print_runs,
    "report": workspace_commands.write_report,
    "recalibration": recalibration_command.write_recalibration,
    "verify": workspace_commands.verify_stored_run,
    "delete": workspace_commands.delete_named_portfolio,
    "withdraw": workspace_commands.withdraw_portfolio_file,
    "generate": data_commands.write_synthetic_loans,
    "fetch": data_commands.download_dataset,
}

app = typer.Typer(
    description="Does a credit model still hold on a new loan vintage? With no command, opens the dashboard.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in COMMANDS.items():
    is_analysis = name in analysis_commands.COMMAND_DEFINITIONS
    app.command(name, cls=analysis_commands.AnalysisCommand if is_analysis else None)(command)


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments` (default: `sys.argv`). An error becomes a message and an exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["--version"]:
        print(f"vintage-audit {PRODUCT_VERSION}")
        return
    try:
        app(_move_command_first(arguments), prog_name="vintage-audit")
    except InputError as error:
        _exit_with_error(f"{error} {OPTION_REMEDIES.get(error.code, '')}".rstrip(), EXIT_BAD_INPUT)
    except VintageAuditError as error:
        _exit_with_error(str(error), EXIT_FAILURE)
    except MemoryError:
        _exit_with_error(
            "There is not enough memory for these loans. Use fewer rows or columns.", EXIT_FAILURE
        )
    except Exception as error:
        # An uncaught exception would exit with 1, which a scheduled job reads as an alarm.
        package_directory = str(Path(__file__).parents[1])
        frames = reversed(traceback.extract_tb(error.__traceback__))
        frame = next(frame for frame in frames if frame.filename.startswith(package_directory))
        location = f"{Path(frame.filename).name}:{frame.lineno}"
        _exit_with_error(f"Unexpected {type(error).__name__} at {location}: {error}", EXIT_FAILURE)


def run_command() -> None:
    """Run `main` as the whole of a process."""
    gc.set_threshold(GC_THRESHOLD)
    if FITTING_COMMANDS & set(sys.argv[1:2]):
        start_process_pool(*WORKER_MODULES)  # The workers load their libraries while the files are read.
    try:
        main()
    finally:
        stop_process_pool()
        gc.freeze()


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(exit_code)


def _move_command_first(arguments: list[str]) -> list[str]:
    match arguments:
        case ["--workspace", workspace_directory, command, *rest] if command in COMMANDS:
            return [command, "--workspace", workspace_directory, *rest]
        case [first, *_] if not first.startswith("-") or first in ("-h", "--help"):
            return arguments
    return ["serve", *arguments]
