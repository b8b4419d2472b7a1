"""The Upload page: ingest files, edit the schema and protocol, and lock a run."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import streamlit as st

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.hashing import hash_values
from audit_core.ingestion.performance.loan_months import read_loan_table
from audit_core.ingestion.readers import RawTable
from audit_core.ingestion.readers.preview import read_preview
from audit_core.ingestion.sources import MAX_BYTES, MAX_COLUMN_COUNT, MAX_ROW_COUNT, LoanFile
from audit_core.loans.schema import PERFORMANCE_ROLES
from audit_core.reporting import formatting
from audit_core.reporting.document import Section
from audit_core.reporting.sections import dataset
from audit_core.reporting.sections.data_quality import build_finding_table, format_warnings
from audit_core.reporting.sections.dataset import (
    format_data_loss,
    format_dataset_notes,
    format_history_span,
)
from audit_core.runs.file_kinds import detect_file_kinds
from audit_core.runs.planning import estimate_seconds
from audit_core.runs.preparation import PreparedRun, RunRequest, prepare_run
from audit_core.runs.submission import Submission, lock_submission, prepare_submission
from audit_core.storage.schemas import FileKind
from pages import auth, components, navigation, resources
from pages.data import (
    model_file_form,
    performance_form,
    protocol_form,
    query_form,
    questions,
    schema_changes,
    schema_editor,
)
from pages.data.editor_state import SchemaEditorState, resolve_overrides
from pages.data.portfolio_picker import PortfolioSelection, select_portfolio
from pages.data.widget_binding import bind_widget
from pages.names import PageName, SessionKey

PREPARED_RUN_ENTRY = "prepared run"
STALE_CLICK_MESSAGE = (
    "Nothing was locked: the portfolio or the settings changed just before your click. "
    "Check the page as it stands, then click again."
)


@dataclass
class UploadForm:
    """Everything that the user has entered. It outlives changes of files, columns and portfolio."""

    portfolio: PortfolioSelection = field(default_factory=PortfolioSelection)
    editor_state: SchemaEditorState = field(default_factory=SchemaEditorState)
    protocol: protocol_form.ProtocolEdits = field(default_factory=protocol_form.ProtocolEdits)
    # The corrected kinds of files, by SHA-256.
    file_kinds: dict[str, FileKind] = field(default_factory=dict)
    include_stability: bool = True
    # The digest of the page content on which the run button was clicked.
    clicked_digest: str | None = None


def render_page() -> None:
    """Render the upload form. Raise InputError if a file, a setting or the submission is invalid."""
    components.render_macro("heading", "Upload", "", [])
    if not auth.can_edit():
        components.render_message(auth.READ_ONLY)
        return
    uploads = st.file_uploader(
        "Drop loan files, and any monthly performance files, as they came from the warehouse: "
        "CSV, TSV, Parquet, xlsx, SAS, SPSS or Stata, zipped or not.",
        accept_multiple_files=True,
        help=(
            f"Up to {MAX_BYTES // 1024**3} GB unpacked, {MAX_ROW_COUNT:,} rows "
            f"and {MAX_COLUMN_COUNT:,} columns a file."
        ),
    )
    file_ids = [upload.file_id for upload in uploads]
    files = _get_cached(
        "files", file_ids, lambda: [LoanFile(upload.name, upload.getvalue()) for upload in uploads]
    )
    query_snapshots = _get_cached("query snapshots", None, query_form.QuerySnapshots)
    query_form.render_form(query_snapshots)
    form = _get_cached("form", None, UploadForm)
    clicked_digest, form.clicked_digest = form.clicked_digest, None
    snapshot = resources.get_workspace().load_snapshot()
    detected_kinds = _get_cached(
        "file kinds",
        file_ids,
        lambda: detect_file_kinds(list(map(_read_cached_preview, files)), list(snapshot.portfolios.values())),
    )
    files, performance_files = performance_form.select_file_kinds(files, detected_kinds, form.file_kinds)
    files += query_snapshots.files
    performance_files += query_snapshots.performance_files
    with st.spinner("Reading the files"):
        tables = [_read_cached_columns(file) for file in files]
        previews = [table for file in performance_files if (table := _read_cached_preview(file)) is not None]
    form.portfolio.update_defaults(snapshot, [*files, *performance_files], tables, previews)
    if not (destination := select_portfolio(snapshot, form.portfolio)):
        return
    portfolio, name = destination
    if not files and not portfolio:
        components.render_message(
            "This is monthly performance. Drop the file of its loans too, or choose their portfolio.",
            "middle",
        )
        return
    definition = performance_form.resolve_definition(form.protocol, portfolio)
    model_file_container = st.container()
    # One container for content of varying length, so the expanders below keep their position and stay open.
    summary_container = st.container()
    with summary_container:
        overrides, column_names = resolve_overrides(form.editor_state, tables, portfolio)
        overrides = form.protocol.apply_file_models(overrides)
        with model_file_container:
            model_files, model_file_scores = model_file_form.render_form(column_names)
        user_name = auth.get_user_name()
        request = RunRequest(
            "audit",
            files,
            overrides,
            portfolio.name if portfolio else None,
            command=f"The upload page{f', by {user_name}' if user_name else ''}",
            performance_files=performance_files,
            model_files=model_files,
            model_file_scores=model_file_scores,
        )
        file_keys = [
            [(file.name, file.sha256) for file in group] for group in (files, performance_files, model_files)
        ]
        declared_models = form.protocol.read_file_models()
        settings = dict(definition) | (
            {"models": declared_models} if any(model.model_file for model in declared_models) else {}
        )
        preparation_key = file_keys, model_file_scores, portfolio, overrides, settings
        prepared_run = _prepare_cached_run(
            replace(request, settings=settings), preparation_key, form.editor_state
        )
    stored_schema = portfolio.columns if portfolio else None
    schema = prepared_run.ingestion.loans.schema if prepared_run else stored_schema
    performance_schema = schema.performance if schema else None
    has_performance_overrides = any(getattr(overrides, role) for role in PERFORMANCE_ROLES)
    with st.container():
        if performance_files or performance_schema or has_performance_overrides:
            performance_form.render_form(
                [name for table in previews for name in table.columns] or column_names,
                performance_schema,
                definition,
                form.editor_state,
                form.protocol,
            )
    if prepared_run is None:
        schema_editor.render_fallback_editor(column_names, stored_schema, form.editor_state)
        return
    if prepared_run.portfolio != portfolio:
        # Another process changed the portfolio between the two snapshots.
        form.clicked_digest = clicked_digest
        st.session_state[SessionKey.UPLOAD_CACHE].pop(PREPARED_RUN_ENTRY)
        st.rerun()
    with summary_container:
        _render_summary(prepared_run, form.editor_state, has_uploads=bool(request.all_files))
    schema_editor.render_editor(prepared_run.ingestion.loans.schema, form.editor_state)
    components.render_macro("subheading", "What to compare")
    protocol = protocol_form.render_form(prepared_run, request, form.protocol)
    if performance_schema:
        protocol = protocol.apply_settings(**definition)
    submission = _get_cached(
        "submission",
        (preparation_key, protocol),
        lambda: prepare_submission(prepared_run.ingestion.loans, protocol),
    )
    _render_submit(replace(request, portfolio=name), prepared_run, submission, form, clicked_digest)


def _get_cached[Value](name: str, key: object, compute: Callable[[], Value]) -> Value:
    """Return the session's cache entry `name`, calling `compute` only when `key` changes."""
    cache: dict[str, tuple[object, Any]] = st.session_state.setdefault(SessionKey.UPLOAD_CACHE, {})
    if name not in cache or cache[name][0] != key:
        cache.pop(name, None)
        cache[name] = key, compute()
    return cache[name][1]


def _read_cached_table(file: LoanFile) -> RawTable:
    # A stored file is named by its hash, so it need not be hashed again.
    content = file.sha256 if isinstance(file.content, bytes) else file.content.name
    return (
        _get_cached(f"table {file.name}", content, lambda: read_loan_table(file))
        if isinstance(file.content, bytes)
        else _get_cached(f"stored {content}", file.name, lambda: read_loan_table(file))
    )


def _read_cached_preview(file: LoanFile) -> RawTable | None:
    return _get_cached(f"preview {file.name}", file.sha256, lambda: read_preview(file))


def _read_cached_columns(file: LoanFile) -> RawTable:
    """Return a table with the columns of `file`. A loan-month file is left to DuckDB, so it is previewed."""
    table = _read_cached_table(file)
    return table if table.columns else _read_cached_preview(file) or table


def _prepare_cached_run(
    request: RunRequest, cache_key: object, editor_state: SchemaEditorState
) -> PreparedRun | None:
    try:
        with st.spinner("Working out the columns"):
            return _get_cached(
                PREPARED_RUN_ENTRY,
                cache_key,
                lambda: prepare_run(resources.get_workspace(), request, _read_cached_table),
            )
    except InputError as error:
        components.render_error(error)
        if isinstance(error, AmbiguityError):
            questions.render_question(error, editor_state)
        return None


def _render_summary(prepared_run: PreparedRun, editor_state: SchemaEditorState, *, has_uploads: bool) -> None:
    summary, schema = prepared_run.ingestion.summary, prepared_run.ingestion.loans.schema
    portfolio_note = ""
    if prepared_run.portfolio and has_uploads:
        portfolio_note = (
            f" That includes the earlier files of {prepared_run.portfolio.name}."
            if prepared_run.all_new_files
            else f" {prepared_run.portfolio.name} holds these files already, so nothing is added."
        )
    components.render_finding(
        Section(
            "",
            dataset.format_loan_counts(summary, schema) + portfolio_note,
            dataset.format_row_counts(summary),
        )
    )
    with st.container():
        if warnings := format_warnings(summary.data_quality):
            components.render_message(f"Data-quality warning: {warnings}", "middle")
        if history := prepared_run.ingestion.loans.history:
            components.render_text(format_history_span(history, summary.data_quality))
        components.render_table(build_finding_table(summary.data_quality), "upload", collapsed=True)
    schema_changes.render_schema_changes(summary.differences, editor_state)
    components.render_macro(
        "notes",
        [
            *dataset.format_performance_roles(schema),
            *dataset.format_outcome_values(schema),
            *format_dataset_notes(summary),
        ],
    )
    components.render_table(dataset.build_vintage_table(summary, schema), "upload")
    with st.container(key="columns"):
        columns = dataset.build_column_table(summary, schema)
        title = f"{len(columns.rows)} columns: {len(schema.features)} are features"
        components.render_table(replace(columns, title=title), "upload")


def _request_consents(request: RunRequest, prepared_run: PreparedRun) -> tuple[RunRequest, str | None]:
    """Return `request` with the user's consents, and the instruction to display if one is missing."""
    differences, losses = prepared_run.ingestion.summary.differences, prepared_run.ingestion.losses
    # Each checkbox's key covers what it consents to, so the checkbox is cleared when that changes.
    subject = (
        prepared_run.portfolio and prepared_run.portfolio.id,
        [(file.sha256, file.kind) for file in prepared_run.inputs],
    )
    accept_changes = bool(differences) and st.checkbox(
        "Go on with these columns as they are", key=f"accept changes {hash_values(subject, differences)}"
    )
    for loss in losses:
        components.render_message(format_data_loss(loss), "adverse")
    accept_data_loss = bool(losses) and st.checkbox(
        "I accept this loss of data", key=f"accept data loss {hash_values(subject, losses)}"
    )
    instruction = None
    if differences and not accept_changes:
        instruction = "Settle the changed columns above first."
    elif losses and not accept_data_loss:
        instruction = "Correct the files or the columns, or accept the loss of data."
    return replace(request, accept_changes=accept_changes, accept_data_loss=accept_data_loss), instruction


def _render_submit(
    request: RunRequest,
    prepared_run: PreparedRun,
    submission: Submission,
    form: UploadForm,
    clicked_digest: str | None,
) -> None:
    with st.container():
        request, instruction = _request_consents(request, prepared_run)
        can_analyse = submission.stability_error is None
        include_stability = st.checkbox(
            "Analyse the features' stability afterwards",
            disabled=not can_analyse,
            **bind_widget(
                SessionKey.INCLUDE_STABILITY,
                form.include_stability and can_analyse,
                partial(setattr, form, "include_stability"),
            ),
        )
        if submission.stability_error:
            components.render_text(submission.stability_error, "va-muted va-small")
    protocol = submission.audit_protocol
    page_digest = hash_values(
        request.portfolio,
        prepared_run.portfolio and prepared_run.portfolio.id,
        [(file.sha256, file.kind) for file in prepared_run.inputs],
        prepared_run.ingestion.loans.schema,
        protocol.hash,
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        # With the digest in the key, a click reports the content that the browser displayed.
        st.button(
            "Lock the protocol and run",
            key=f"lock {page_digest}",
            on_click=partial(setattr, form, "clicked_digest", page_digest),
            type="primary",
            disabled=instruction is not None,
            icon=":material/lock:",
        )
        duration = formatting.format_duration(estimate_seconds(prepared_run, protocol))
        components.render_text(
            instruction or f"The verdict takes about {duration}. Protocol {protocol.hash[:12]}.", "va-muted"
        )
    if clicked_digest is None:
        return
    if clicked_digest != page_digest or instruction:
        raise InputError(STALE_CLICK_MESSAGE, code=ErrorCode.CONCURRENT_CHANGE)
    auth.require_editor()
    with st.spinner("Storing the files"):
        runs = lock_submission(
            resources.get_workspace(), request, prepared_run, submission, include_stability=include_stability
        )
        resources.get_supervisor().start_runs(runs)
    navigation.switch_page(PageName.OVERVIEW, run=runs[0].id)
