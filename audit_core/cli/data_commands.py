"""The commands that provide sample data: generate and fetch."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer
lazy import pandas as pd

from audit_core.cli.options import WorkspaceDirectory
from audit_core.cli.output import print_line, write_output_file
from audit_core.errors import ErrorCode, InputError
lazy from audit_core.datasets.lendingclub import DATASET_CREDIT, DATASET_URL, fetch_dataset
lazy from audit_core.datasets.synthetic_history import HISTORY_DRIFT_SCENARIOS, generate_history
lazy from audit_core.datasets.synthetic_loans import DRIFT_SCENARIOS, generate_loans

DriftScenario = Literal["nothing", "mix", "level", "scale", "reversal", "fading", "segment", "roll", "timing"]
MAX_YEARLY_LOANS_WITH_PERFORMANCE = 500_000


def write_synthetic_loans(
    output: Annotated[Path, typer.Argument(description="A new file whose name ends in .csv or .parquet.")],
    plant: Annotated[
        DriftScenario, typer.Option(description="The drift to inject into the last year.")
    ] = "level",
    loans: Annotated[int, typer.Option(ge=100, le=5_000_000, description="Loans per year.")] = 20_000,
    seed: Annotated[int, typer.Option(ge=0)] = 0,
    performance: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            description="A second new file, for monthly performance. The loans are then of January 2022 to "
            "June 2024, with no label.",
        ),
    ] = None,
    workspace_directory: WorkspaceDirectory = None,
) -> None:
    """Write synthetic loans of 2013 and 2016, with a lender's PD and injected drift."""
    _require_new_table_path(output)
    scenarios = HISTORY_DRIFT_SCENARIOS if performance else DRIFT_SCENARIOS
    if plant not in scenarios:
        raise InputError(
            f"--plant {plant} {'cannot be used with' if performance else 'needs'} --performance. "
            f"Choose from: {', '.join(scenarios)}.",
            code=ErrorCode.INVALID_SETTING,
        )
    command = ["vintage-audit", "audit", str(output), "--score", "pd"]
    if performance:
        _require_new_table_path(performance)
        if performance.resolve() == output.resolve():
            raise InputError(
                f"--performance must name a file other than {output}.", code=ErrorCode.INVALID_SETTING
            )
        if loans > MAX_YEARLY_LOANS_WITH_PERFORMANCE:
            raise InputError(
                f"With --performance, --loans must be at most {MAX_YEARLY_LOANS_WITH_PERFORMANCE}.",
                code=ErrorCode.INVALID_SETTING,
            )
        generated = generate_history(
            loans_per_month=round(loans / 12), drift=HISTORY_DRIFT_SCENARIOS[plant], seed=seed
        )
        _write_table(output, generated.loans)
        _write_table(performance, generated.performance)
        command += ["--performance", str(performance)]
    else:
        vintages = {2013: loans, 2016: loans}
        _write_table(output, generate_loans(vintages, drift=DRIFT_SCENARIOS[plant], seed=seed, score=True))
    print_line(f"Audit it with: {shlex.join(command)}")


def _require_new_table_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(
            f"The file's name must end in .csv or .parquet, not '{path.suffix}'.",
            code=ErrorCode.INVALID_SETTING,
            suffix=path.suffix,
        )
    if path.exists():
        raise InputError(
            f"{path} exists already. Choose another name.", code=ErrorCode.INVALID_SETTING, path=path
        )


def _write_table(path: Path, table: pd.DataFrame) -> None:
    is_csv = path.suffix.lower() == ".csv"
    write_output_file(path, table.to_csv(index=False).encode() if is_csv else table.to_parquet())


def download_dataset(
    name: Annotated[Literal["lendingclub"], typer.Argument(description="The data set.")],
    to: Annotated[Path, typer.Option(metavar="DIR", description="The directory to save it in.")] = Path(),
    url: Annotated[str | None, typer.Option(description="A mirror. The checksum is the same.")] = None,
    workspace_directory: WorkspaceDirectory = None,
) -> None:
    """Download the audit paper's LendingClub data set (167 MB) and check its SHA-256."""
    path = fetch_dataset(to, url or DATASET_URL)
    print_line(f"Saved {path}. The data are by {DATASET_CREDIT}.")
    command = f"vintage-audit audit {shlex.quote(str(path))} --source 2013 --target 2016 --preset paper"
    print_line(f"Reproduce the paper with: {command}")
