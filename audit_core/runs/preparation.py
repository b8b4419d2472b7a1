"""A run's request, and the ingestion of its files. Nothing is stored yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.inference.model_columns import apply_model_definitions
from audit_core.ingestion.performance.loan_months import read_loan_table
from audit_core.ingestion.pipeline import IngestionResult, ingest_tables
from audit_core.ingestion.readers import RawTable
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.schema import SchemaOverrides
from audit_core.loans.vintages import ALL_LOANS
from audit_core.model_files.pairing import PairedModelFile, fill_score_columns
from audit_core.protocol import Protocol
from audit_core.runs.input_files import load_input_files, require_stored_kinds
from audit_core.runs.model_inputs import (
    add_file_models,
    ingest_scored_tables,
    list_requested_scores,
    load_model_files,
    pair_model_files,
)
from audit_core.runs.restatement_losses import can_lose_outcomes, list_restatement_losses
from audit_core.runs.snapshot_replacement import add_replacement_losses, find_superseded_files
from audit_core.storage.schemas import Portfolio, RunKind, StoredFile
from audit_core.storage.workspace import Workspace

DEFINITION_SETTINGS = ("default_dpd", "default_horizon")


@dataclass(frozen=True)
class RunRequest:
    """What an interface asks to run.

    Parameters
    ----------
    kind, files, overrides
        The analysis, its loan files and the user's column roles.
    portfolio
        A portfolio name. `files` are appended to its files, and its stored settings apply.
    protocol, settings
        `protocol` replaces the portfolio's. `settings` then override single fields.
    accept_changes, accept_data_loss
        Consent to schema changes, and to `IngestionResult.losses`. Neither implies the other.
    command, synthetic
        Provenance, for the manifest.
    performance_files
        Monthly performance of the loans, oldest first.
    model_files, model_file_scores
        Model files and, by index, the score columns that they replicate: by default, those of `overrides`.
    """

    kind: RunKind
    files: Sequence[LoanFile]
    overrides: SchemaOverrides = field(default_factory=SchemaOverrides)
    portfolio: str | None = None
    protocol: Protocol | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    accept_changes: bool = False
    command: str = ""
    synthetic: bool = False
    accept_data_loss: bool = False
    performance_files: Sequence[LoanFile] = ()
    model_files: Sequence[LoanFile] = ()
    model_file_scores: Sequence[str | None] | None = None

    @property
    def all_files(self) -> list[LoanFile]:
        """The loan files, then the performance files and the model files."""
        return [*self.files, *self.performance_files, *self.model_files]

    def require_consent(self, ingestion: IngestionResult) -> None:
        """Raise InputError if `ingestion` has column differences or data losses that are not accepted."""
        if not self.accept_changes:
            ingestion.require_no_schema_change()
        if not self.accept_data_loss:
            ingestion.require_no_data_loss()

    def build_protocol(self) -> Protocol:
        """Return `protocol` with `settings` applied. Raises InputError if one is invalid."""
        return (self.protocol or Protocol()).apply_settings(**self.settings)


@dataclass(frozen=True)
class PreparedRun:
    """A request whose files are parsed. Nothing is stored yet."""

    portfolio: Portfolio | None
    files: list[LoanFile]
    new_files: list[LoanFile]
    ingestion: IngestionResult
    # What `lock_run` saved from this object, so that a second run locked from it does not conflict.
    saved_portfolios: list[Portfolio] = field(default_factory=list, compare=False)
    new_performance_files: Sequence[LoanFile] = ()
    # The portfolio's SQL snapshots that newer ones replace.
    superseded_files: tuple[StoredFile, ...] = ()
    # Of every model, whether stored or new.
    model_files: Sequence[PairedModelFile] = ()

    @property
    def all_new_files(self) -> list[LoanFile]:
        """The loan and performance files that locking this run adds to the portfolio."""
        return [*self.new_files, *self.new_performance_files]

    @property
    def inputs(self) -> tuple[StoredFile, ...]:
        """The portfolio's files once this run is locked, oldest first."""
        new_files = {
            file.sha256: StoredFile(name=file.name, sha256=file.sha256, kind=kind, query=file.query)
            for kind, files in (("loans", self.new_files), ("performance", self.new_performance_files))
            for file in files
        }
        stored_files = self.portfolio.files if self.portfolio else ()
        existing_files = [
            file
            for file in stored_files
            if file.kind != "model" and file not in self.superseded_files and file.sha256 not in new_files
        ]
        model_files = [
            StoredFile(name=paired.file.name, sha256=paired.file.sha256, kind="model", pairing=paired.pairing)
            for paired in self.model_files
        ]
        return *existing_files, *new_files.values(), *model_files

    def resolve_protocol(self, request: RunRequest) -> Protocol:
        """Return the protocol of `request` over the portfolio's, with unset fields left unset."""
        if request.protocol or not self.portfolio:
            return request.build_protocol()
        protocol = self.portfolio.protocol
        if self.all_new_files:
            protocol = protocol.copy_with(target=None, as_of=None)
        if request.kind == "stability" or protocol.source == ALL_LOANS:
            protocol = protocol.copy_with(source=None, target=None)
        if str(request.settings.get("development") or protocol.development) != str(protocol.development):
            protocol = protocol.copy_with(source=None)
        if self.ingestion.loans.schema.segment is None:
            protocol = protocol.copy_with(segments=None)
        return protocol.apply_settings(**request.settings)


def prepare_run(
    workspace: Workspace | None,
    request: RunRequest,
    read_file: Callable[[LoanFile], RawTable] = read_loan_table,
) -> PreparedRun:
    """Parse a request's files together with its portfolio's.

    Parameters
    ----------
    workspace
        Holds the portfolio. None if the request names none.
    request
        The files and the schema overrides.
    read_file
        Reads one file, so that a caller can add a cache.

    Returns
    -------
    PreparedRun
        The input of `lock_run`.

    Raises
    ------
    InputError
        If there is no file, or the files cannot be parsed.
    """
    portfolio = (
        workspace.load_snapshot().find_portfolio(request.portfolio)
        if workspace and request.portfolio
        else None
    )
    superseded = find_superseded_files(portfolio.files, request.all_files) if portfolio else {}
    if portfolio is None or not superseded:
        return _ingest_files(workspace, request, portfolio, read_file)
    read_file = cache(read_file)
    appended = _ingest_files(workspace, request, portfolio, read_file).ingestion
    remaining_files = tuple(file for file in portfolio.files if file not in superseded)
    replaced = _ingest_files(workspace, request, portfolio.copy_with(files=remaining_files), read_file)
    ingestion = add_replacement_losses(replaced.ingestion, appended, next(iter(superseded.values())).name)
    return replace(replaced, portfolio=portfolio, ingestion=ingestion, superseded_files=tuple(superseded))


def _ingest_files(
    workspace: Workspace | None,
    request: RunRequest,
    portfolio: Portfolio | None,
    read_file: Callable[[LoanFile], RawTable],
) -> PreparedRun:
    if workspace and portfolio:
        workspace.repair_files(portfolio.id, request.all_files)
    existing_files, existing_performance_files = (
        load_input_files(workspace, portfolio.id, portfolio.files) if workspace and portfolio else ([], [])
    )
    require_stored_kinds(portfolio, request.files, request.performance_files)
    new_files = select_new_files(request.files, portfolio)
    new_performance_files = select_new_files(request.performance_files, portfolio)
    if not existing_files and not new_files:
        raise InputError(
            f"There is no portfolio named '{request.portfolio}'."
            if request.portfolio
            else "At least one loan file is required.",
            code=ErrorCode.UNKNOWN_PORTFOLIO if request.portfolio else ErrorCode.FILE_NOT_FOUND,
            portfolio=request.portfolio,
        )
    tables = [read_file(file) for file in existing_files + new_files]
    protocol = (request.protocol or (portfolio.protocol if portfolio else Protocol())).apply_settings(
        **{name: request.settings[name] for name in DEFINITION_SETTINGS if name in request.settings}
    )

    known_schema = portfolio.columns if portfolio else None
    overrides, model_files = _resolve_models(workspace, request, portfolio, tables)

    def ingest_loan_tables(loan_tables: Sequence[RawTable], first_new_index: int) -> IngestionResult:
        ingest = partial(ingest_with_history, first_new_index=first_new_index)
        return ingest_scored_tables(ingest, loan_tables, model_files, overrides, known_schema)

    def ingest_with_history(loan_tables: Sequence[RawTable], first_new_index: int) -> IngestionResult:
        ingest_history = partial(
            ingest_tables,
            loan_tables,
            overrides,
            known_schema,
            first_new_index=first_new_index,
            default_dpd=protocol.default_dpd,
            default_horizon=protocol.default_horizon,
        )
        ingestion = ingest_history(performance_files=existing_performance_files + new_performance_files)
        if not (portfolio and new_performance_files and can_lose_outcomes(portfolio, ingestion)):
            return ingestion
        losses = list_restatement_losses(
            ingest_history(performance_files=existing_performance_files).loans.label,
            ingestion.loans.label,
            ", ".join(file.name for file in new_performance_files),
        )
        return replace(ingestion, losses=[*ingestion.losses, *losses])

    prepared_run = PreparedRun(
        portfolio,
        existing_files + new_files,
        new_files,
        ingest_loan_tables(tables, len(existing_files)),
        new_performance_files=new_performance_files,
        model_files=model_files,
    )
    return _reapply_overwritten_files(request, prepared_run, tables, ingest_loan_tables)


def _resolve_models(
    workspace: Workspace | None, request: RunRequest, portfolio: Portfolio | None, tables: Sequence[RawTable]
) -> tuple[SchemaOverrides, list[PairedModelFile]]:
    """Return the overrides of `request` with the columns of every model, and the models' files."""
    models = request.build_protocol().models
    stored_files = (
        load_model_files(workspace, portfolio.id, portfolio.files) if workspace and portfolio else []
    )
    scores = request.model_file_scores
    requested_files = pair_model_files(
        request.model_files,
        list_requested_scores(request.overrides) if scores is None else scores,
        models,
        stored_files,
        [name for table in tables for name in table.columns],
    )
    overrides = apply_model_definitions(request.overrides, fill_score_columns(models))
    known_schema = portfolio.columns if portfolio else None
    return add_file_models(overrides, known_schema, requested_files, stored_files)


def _reapply_overwritten_files(
    request: RunRequest,
    prepared_run: PreparedRun,
    tables: list[RawTable],
    ingest_loan_tables: Callable[[Sequence[RawTable], int], IngestionResult],
) -> PreparedRun:
    """Make a re-added file the newest, if a later file removed its outcomes or loans."""
    hashes = [file.sha256 for file in prepared_run.inputs if file.kind == "loans"]
    overwritten = {hashes[index] for index in prepared_run.ingestion.overwritten_files}
    requested_files = select_new_files(request.files, None)
    first_index = next(
        (index for index, file in enumerate(requested_files) if file.sha256 in overwritten), None
    )
    if prepared_run.portfolio is None or first_index is None:
        return prepared_run
    # The files after it move too, to preserve the request's order.
    new_files = (
        select_new_files(requested_files[:first_index], prepared_run.portfolio)
        + requested_files[first_index:]
    )
    moved_indexes = [hashes.index(file.sha256) for file in new_files]
    kept_indexes = [index for index in range(len(hashes)) if index not in moved_indexes]
    if kept_indexes + moved_indexes == list(range(len(hashes))):
        return prepared_run
    reordered = [tables[index] for index in kept_indexes]
    reordered += [
        replace(tables[index], name=file.name) for index, file in zip(moved_indexes, new_files, strict=True)
    ]
    return replace(
        prepared_run,
        files=[prepared_run.files[index] for index in kept_indexes] + new_files,
        new_files=new_files,
        ingestion=ingest_loan_tables(reordered, len(kept_indexes)),
    )


def select_new_files(files: Sequence[LoanFile], portfolio: Portfolio | None) -> list[LoanFile]:
    """Return the distinct `files`, by SHA-256, that `portfolio` does not hold."""
    files_by_hash: dict[str, LoanFile | None] = (
        {file.sha256: None for file in portfolio.files} if portfolio else {}
    )
    for file in files:
        files_by_hash.setdefault(file.sha256, file)
    return [file for file in files_by_hash.values() if file]
