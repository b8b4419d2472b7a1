"""The public Python API."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from audit_core.errors import ErrorCode, InputError
from audit_core.execution import TaskExecutor
from audit_core.filesystem import write_atomically
from audit_core.ingestion.pipeline import DatasetSummary
from audit_core.ingestion.readers import serialize_frame
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.schema import SchemaOverrides
from audit_core.model_files.scoring import score_frame
from audit_core.protocol import Protocol
from audit_core.reporting.recalibration_export import RecalibrationExport
from audit_core.results import AuditResult, StabilityResult
from audit_core.runs import portfolios
from audit_core.runs.dispatch import complete_protocol, run_analysis
from audit_core.runs.jobs import finish_run
from audit_core.runs.model_inputs import find_declared_files
from audit_core.runs.planning import plan_run
from audit_core.runs.preparation import DEFINITION_SETTINGS, RunRequest, prepare_run
from audit_core.runs.query_requests import QUERY_PARAMETERS, add_query_snapshots
from audit_core.runs.run_details import RunDetails
from audit_core.storage.schemas import RunKind
from audit_core.storage.workspace import Workspace
lazy from audit_core.reporting.report_files import render_report_file

type LoanSource = pd.DataFrame | str | PathLike[str]
type LoanSources = LoanSource | Sequence[LoanSource]
KEYWORD_REMEDIES = {
    ErrorCode.AMBIGUOUS_LABEL: 'Pass outcomes={value: "default", "repaid" or "open"} for each value.',
    ErrorCode.AMBIGUOUS_DATE_ORDER: "Pass day_first=True or day_first=False.",
    ErrorCode.AMBIGUOUS_DATE_FORMAT: 'Pass one of these formats as date_format="FORMAT".',
    ErrorCode.AMBIGUOUS_DECIMAL: 'Pass decimal="." or decimal=",".',
    ErrorCode.AMBIGUOUS_DATE_COLUMN: 'Name the issue date column with date="COLUMN".',
    ErrorCode.AMBIGUOUS_DPD_UNIT: 'Pass dpd_unit="days" or dpd_unit="months".',
    ErrorCode.MISSING_PERFORMANCE_COLUMN: "Name the columns with performance_id=, period=, dpd= or status=.",
    ErrorCode.NO_COMMON_ID: 'Name the two id columns with id="COLUMN" and performance_id="COLUMN".',
    ErrorCode.AMBIGUOUS_WEIGHT: 'Pass weight="COLUMN", or weight="none" to keep it as a feature.',
    ErrorCode.MISSING_AS_OF: 'Pass the month in which the outcomes were extracted as as_of="YYYY-MM".',
    ErrorCode.PERFORMANCE_TABLE: 'If each row is a loan of its own, pass id="none".',
    ErrorCode.AMBIGUOUS_SCORE_KIND: 'Pass score_kind="pd", "percent" or "points".',
    ErrorCode.MISSING_LABEL: 'Name the outcome column with label="COLUMN".',
    ErrorCode.MISSING_DATE: 'If a column holds the issue date, name it with date="COLUMN".',
    ErrorCode.SCHEMA_CHANGED: 'Pass renames={"NEW": "OLD"}, exclude=["COLUMN"] or accept_changes=True.',
    ErrorCode.DATA_LOSS: "If that is intended, pass accept_data_loss=True.",
}


@contextmanager
def _add_keyword_remedy() -> Iterator[None]:
    """Add a note to an InputError, naming the keyword arguments that resolve it."""
    try:
        yield
    except InputError as error:
        if error.code in KEYWORD_REMEDIES:
            error.add_note(KEYWORD_REMEDIES[error.code])
        raise


@_add_keyword_remedy()
def inspect_loans(
    loans: LoanSources = (), *, performance: LoanSources | None = None, **columns: Any
) -> DatasetSummary:
    """Return the row counts, column roles and exclusions of `loans`, without storing anything.

    `performance` and `columns` (column roles, `default_dpd` and `default_horizon`) are as in `run_audit`.
    Raises InputError if the loans cannot be parsed.
    """
    query_options = {name: columns.pop(name, None) for name in QUERY_PARAMETERS}
    settings = {name: columns.pop(name) for name in DEFINITION_SETTINGS if name in columns}
    model_files = _to_loan_files(columns.pop("model_file", None))
    request = RunRequest(
        "audit",
        _to_loan_files(loans),
        _parse_overrides(columns),
        settings=settings,
        model_files=model_files,
        performance_files=_to_loan_files(performance),
    )
    return prepare_run(None, add_query_snapshots(request, **query_options)).ingestion.summary


def run_audit(
    loans: LoanSources = (),
    *,
    performance: LoanSources | None = None,
    protocol: Protocol | None = None,
    estimator: Any = None,
    workspace: str | PathLike[str] | None = None,
    portfolio: str | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> AuditResult:
    """Compute the five layers, the rules and the monitoring metrics.

    Parameters
    ----------
    loans
        A DataFrame, a path, or a sequence of them, oldest first.
    performance
        Their monthly performance, given likewise. The outcomes then follow from `default_dpd` and
        `default_horizon`.
    protocol
        The settings and thresholds. By default, the portfolio's or the standard ones.
    estimator
        A fitted classifier with `predict_proba`, or a dict of them by model name. Each scores the
        DataFrames once, and is stored as a score column after those of `score`.
    workspace
        The directory to store the run in. Without it, nothing is written to disk.
    portfolio
        The name of a portfolio in `workspace` to add the loans to.
    scheduler
        The address of a Dask scheduler for the fits.
    **options
        Column roles (`label="Default"`, `score="pd"` or a list with the champion first, `grade="rating"`),
        protocol settings (`target=2011`), `accept_changes` and
        `accept_data_loss`. `model_file` is the path of a model file, or a list of them.
        To read from a database: `connection`, `query`, `performance_query` and
        `connections`.

    Returns
    -------
    AuditResult
        The result.

    Raises
    ------
    InputError
        If the loans or a setting are invalid, or a schema change or a data loss is not accepted.
    """
    estimators = estimator if isinstance(estimator, Mapping) else {type(estimator).__name__: estimator}
    if estimator is not None and estimators:
        loans = _score_frames(loans, estimators, options)
    return AuditResult(
        *_execute_request(
            _build_request("audit", loans, performance, protocol, portfolio, options), workspace, scheduler
        )
    )


def run_stability(
    loans: LoanSources = (),
    *,
    performance: LoanSources | None = None,
    protocol: Protocol | None = None,
    estimator: Any = None,
    workspace: str | PathLike[str] | None = None,
    portfolio: str | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> StabilityResult:
    """Compute the marginal and SHAP stability of each feature.

    Parameters
    ----------
    loans, performance, protocol, workspace, portfolio, scheduler, **options
        As in `run_audit`.
    estimator
        A scikit-learn classifier that replaces the protocol's model.

    Returns
    -------
    StabilityResult
        The result.

    Raises
    ------
    InputError
        As in `run_audit`, if both `estimator` and `workspace` are set, and if `estimator` cannot be refitted.
    """
    if estimator is not None and workspace is not None:
        raise InputError(
            "A run with a custom estimator could not be verified later, so it cannot be stored.",
            code=ErrorCode.INVALID_SETTING,
        )
    request = _build_request("stability", loans, performance, protocol, portfolio, options)
    return StabilityResult(*_execute_request(request, workspace, scheduler, estimator))


def load_recalibration(
    run: str, *, workspace: str | PathLike[str], model: str | None = None, method: str | None = None
) -> RecalibrationExport:
    """Load one recalibration method of a stored audit.

    Parameters
    ----------
    run, workspace
        The run's id or a prefix of it, and the workspace directory.
    model
        A model's name. By default the decided one, else the champion.
    method
        "intercept", "slope" or "isotonic". By default the decided one, else the recommended one.

    Returns
    -------
    RecalibrationExport
        Its `to_frame` returns a table, and its `to_sql` the SQL expression.

    Raises
    ------
    InputError
        If the run is unknown or unfinished, or has no such model or method.
    """
    run_details = RunDetails.from_workspace(Workspace(str(workspace)), run)
    return RecalibrationExport.from_run(run_details, model=model, method=method)


def write_report(
    run: str,
    output: str | PathLike[str],
    *,
    workspace: str | PathLike[str],
    template: str | PathLike[str] | None = None,
) -> None:
    """Write the report of a stored run.

    Parameters
    ----------
    run, workspace
        The run's id or a prefix of it, and the workspace directory.
    output
        The file to write. Its suffix selects the format: .docx, .pptx, .html or .xlsx.
    template
        A Word document whose styles a .docx report takes.

    Raises
    ------
    InputError
        If the run is unknown or unfinished, the suffix is unsupported, or `template` is invalid.
    OSError
        If `output` cannot be written.
    """
    run_details = RunDetails.from_workspace(Workspace(str(workspace)), run)
    content = render_report_file(run_details, Path(output), Path(template) if template else None)
    with write_atomically(Path(output)) as temporary_path:
        temporary_path.write_bytes(content)


def withdraw_file(file: str, *, portfolio: str, workspace: str | PathLike[str]) -> list[str]:
    """Exclude a file from a portfolio's future runs. Earlier runs keep it, and it can be added again.

    Parameters
    ----------
    file
        The file's name, or a prefix of its SHA-256.
    portfolio
        The portfolio's name.
    workspace
        The workspace directory.

    Returns
    -------
    list of str
        The names of the remaining files, oldest first.

    Raises
    ------
    InputError
        If the portfolio does not exist, or `file` does not identify exactly one of its files, or that is
        its only file.
    """
    _, updated = portfolios.withdraw_named_file(Workspace(str(workspace)), portfolio, file)
    return [stored_file.name for stored_file in updated.files]


def _to_loan_files(loans: LoanSources | None) -> list[LoanFile]:
    if loans is None:
        return []
    sources = [loans] if isinstance(loans, pd.DataFrame | str | PathLike) else list(loans)
    return [
        serialize_frame(source) if isinstance(source, pd.DataFrame) else LoanFile.from_path(str(source))
        for source in sources
    ]


def _parse_overrides(columns: dict[str, Any]) -> SchemaOverrides:
    for name in {"exclude", "include", "numeric", "categorical"} & columns.keys():
        columns[name] = [columns[name]] if isinstance(columns[name], str) else columns[name]
    if isinstance(columns.get("outcomes"), dict):
        columns["outcomes"] = {str(value): outcome for value, outcome in columns["outcomes"].items()}
    try:
        return SchemaOverrides(**columns)
    except ValidationError as error:
        raise InputError.from_validation_error(error) from error


def _build_request(
    kind: RunKind,
    loans: LoanSources,
    performance: LoanSources | None,
    protocol: Protocol | None,
    portfolio: str | None,
    options: dict[str, Any],
) -> RunRequest:
    accept_changes = options.pop("accept_changes", False)
    accept_data_loss = options.pop("accept_data_loss", False)
    if not isinstance(accept_data_loss, bool):
        raise InputError(
            f"accept_data_loss must be True or False, not {accept_data_loss!r}.",
            code=ErrorCode.INVALID_SETTING,
            value=accept_data_loss,
        )
    settings = {name: options.pop(name) for name in Protocol.model_fields if name in options}
    command = f"audit_core.run_{kind}"
    query_options = {name: options.pop(name, None) for name in QUERY_PARAMETERS}
    model_files = _to_loan_files(options.pop("model_file", None))
    request = RunRequest(
        kind,
        _to_loan_files(loans),
        _parse_overrides(options),
        portfolio,
        protocol,
        settings,
        accept_changes,
        command,
        accept_data_loss=accept_data_loss,
        performance_files=_to_loan_files(performance),
    )
    model_files += find_declared_files(request.build_protocol().models, Path())
    return add_query_snapshots(replace(request, model_files=model_files), **query_options)


def _score_frames(loans: LoanSources, estimators: Mapping[str, Any], options: dict[str, Any]) -> LoanSources:
    """Return `loans` with a column for each of `estimators`, and append their names to `options["score"]`."""
    frames = []
    for frame in [loans] if isinstance(loans, pd.DataFrame | str | PathLike) else loans:
        if not isinstance(frame, pd.DataFrame):
            raise InputError("An estimator requires the loans as DataFrames.", code=ErrorCode.INVALID_SETTING)
        for name, estimator in estimators.items():
            frame = score_frame(frame, name, estimator)
        frames.append(frame)
    scores = options.get("score") or []
    scores = [scores] if isinstance(scores, str) else list(scores)
    scores += [name for name in estimators if name not in scores]
    # One name sets only the champion, so that a portfolio keeps its challengers.
    options["score"] = scores if len(scores) > 1 else scores[0]
    return frames


@_add_keyword_remedy()
def _execute_request(
    request: RunRequest,
    workspace_directory: str | PathLike[str] | None,
    scheduler: str | None,
    estimator: Any = None,
) -> tuple[Any, Protocol, str | None, str | None]:
    if workspace_directory is not None:
        workspace = Workspace(str(workspace_directory))
        run = finish_run(workspace, *plan_run(workspace, request), scheduler=scheduler)
        stored_result = (
            workspace.load_review(run) if request.kind == "audit" else workspace.load_stability(run)
        )
        return stored_result, run.manifest.protocol, run.id, run.manifest.portfolio_name
    if request.portfolio:
        raise InputError(
            "A portfolio requires a workspace directory.",
            code=ErrorCode.INVALID_SETTING,
            portfolio=request.portfolio,
        )
    ingestion = prepare_run(None, request).ingestion
    request.require_consent(ingestion)
    protocol = complete_protocol(request.kind, ingestion.loans, request.build_protocol())
    result = run_analysis(
        request.kind, ingestion.loans, protocol, TaskExecutor(scheduler=scheduler), estimator=estimator
    )
    return result, protocol, None, None
