"""Model files as inputs of a run: their pairing with score columns, and ingestion with their predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.inference.schema import build_score_column
from audit_core.ingestion.pipeline import IngestionResult, concatenate_tables
from audit_core.ingestion.readers import RawTable
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.schema import NO_COLUMN, ModelColumns, Schema, SchemaOverrides, normalize_name
from audit_core.loans.scored_model import ScoredModel
from audit_core.metrics.binning import is_category
from audit_core.model_files.loading import load_model
from audit_core.model_files.pairing import ModelPairing, PairedModelFile
from audit_core.model_files.scoring import append_score_column, read_inputs
from audit_core.protocol import ModelDefinition
from audit_core.storage.schemas import StoredFile
from audit_core.storage.workspace import Workspace


def load_model_files(
    workspace: Workspace, portfolio_id: str, stored_files: Sequence[StoredFile]
) -> list[PairedModelFile]:
    """Return the copies of the model files among `stored_files`, of `portfolio_id` in `workspace`.

    Raises WorkspaceError if a copy is missing or corrupt.
    """
    return [
        PairedModelFile(workspace.get_loan_file(portfolio_id, file), file.pairing)
        for file in stored_files
        if file.pairing
    ]


def find_declared_files(models: Sequence[ModelDefinition], directory: Path) -> list[LoanFile]:
    """Return the files that `models` name, relative to `directory`. A portfolio may hold the absent ones."""
    paths = [directory / model.model_file for model in models if model.model_file]
    return [LoanFile.from_path(path) for path in paths if path.is_file()]


def pair_model_files(
    files: Sequence[LoanFile],
    scores: Sequence[str | None],
    models: Sequence[ModelDefinition],
    stored_files: Sequence[PairedModelFile],
    column_names: Sequence[str],
) -> list[PairedModelFile]:
    """Decide the score column of each requested model file.

    Parameters
    ----------
    files, scores
        The requested files and, by index, their production scores. `scores` may be shorter.
    models
        The requested definitions. One that names a file takes precedence over `scores`.
    stored_files
        The portfolio's. A file without a score takes the pairing of a stored file of the same name.
    column_names
        The columns of the loan files.

    Raises
    ------
    InputError
        If a declared file is absent, or two different files have one name or one score.
    """
    column_keys = set(map(normalize_name, column_names))
    stored_by_name = {stored.file.name: stored for stored in stored_files}
    file_by_name: dict[str, LoanFile] = {}
    for file in files:
        if file_by_name.setdefault(file.name, file).sha256 != file.sha256:
            raise _create_setting_error(f"Two different model files are named {file.name}. Rename one.")
    paired_files = []
    for model in (model for model in models if model.model_file):
        name = Path(model.model_file or "").name
        if name not in file_by_name and name not in stored_by_name:
            raise InputError(
                f"The model file {model.model_file} of model '{model.name}' was not found or uploaded.",
                code=ErrorCode.FILE_NOT_FOUND,
                file_name=name,
            )
        pairing = ModelPairing(score=model.score or model.name, has_production_score=bool(model.score))
        paired_files.append(PairedModelFile(file_by_name.get(name) or stored_by_name[name].file, pairing))
    paired_names = {paired.file.name for paired in paired_files}
    for index, file in enumerate(files):
        if file.name in paired_names:
            continue
        paired_names.add(file.name)
        score, stem = scores[index] if index < len(scores) else None, Path(file.name).stem
        if score and (normalize_name(score) in column_keys or score != stem):
            pairing = ModelPairing(score=score, has_production_score=True)
        elif file.name in stored_by_name:
            pairing = stored_by_name[file.name].pairing
        else:
            pairing = ModelPairing(score=stem, has_production_score=False)
        paired_files.append(PairedModelFile(file, pairing))
    keys = [normalize_name(paired.pairing.score) for paired in paired_files]
    for key, paired in zip(keys, paired_files, strict=True):
        if keys.count(key) > 1:
            raise _create_setting_error(f"More than one model file belongs to '{paired.pairing.score}'.")
        if key in column_keys and not paired.pairing.has_production_score:
            raise _create_setting_error(
                f"The model in {paired.file.name} has the name of the column '{paired.pairing.score}'. "
                "Give that column as its score to replicate it, or rename the model."
            )
    return paired_files


def list_requested_scores(overrides: SchemaOverrides) -> list[str | None]:
    """Return the score columns that `overrides` name, the champion's first."""
    champion = None if (overrides.score or NO_COLUMN).lower() == NO_COLUMN else overrides.score
    return [champion, *(model.score for model in overrides.challengers or ())]


def add_file_models(
    overrides: SchemaOverrides,
    known_schema: Schema | None,
    requested_files: Sequence[PairedModelFile],
    stored_files: Sequence[PairedModelFile],
) -> tuple[SchemaOverrides, list[PairedModelFile]]:
    """Return `overrides` with a model for each of `requested_files`, and the files of all their models.

    The models of `known_schema` apply unless `overrides` replace them. `stored_files` are their files.
    """
    known_schema = known_schema or Schema(columns={})
    champion = known_schema.score if overrides.score is None else list_requested_scores(overrides)[0]
    challengers = overrides.challengers
    if challengers is None:
        challengers = tuple(model for model in known_schema.challengers if model.score != champion)
    keys = {normalize_name(name) for name in (champion, *(model.score for model in challengers)) if name}
    for score in (paired.pairing.score for paired in requested_files):
        if normalize_name(score) in keys:
            continue
        if champion is None:
            champion, overrides = score, overrides.copy_with(score=score)
        else:
            challengers = (*challengers, ModelColumns(score=score))
            overrides = overrides.copy_with(challengers=challengers)
        keys.add(normalize_name(score))
    file_by_key = {
        normalize_name(paired.pairing.score): paired for paired in (*stored_files, *requested_files)
    }
    return overrides, [paired for key, paired in file_by_key.items() if key in keys]


def score_tables(
    tables: ConcatenatedTables, model_files: Sequence[PairedModelFile], special_values: Sequence[float]
) -> tuple[ConcatenatedTables, dict[str, ScoredModel]]:
    """Return `tables` with the predictions that stand for a score, and `LoanDataset.scored_models`.

    `special_values` belong to the Special bins. Raises InputError if one of `model_files` is invalid, or
    cannot score a row.
    """
    scored_models = {}
    for paired in model_files:
        name, pairing = paired.file.name, paired.pairing
        model = load_model(paired.file, special_values)
        inputs = read_inputs(tables, model, name)
        predictions = model.predict_scores(inputs)
        if not pairing.has_production_score:
            raw_tables = append_score_column(tables, pairing.score, predictions)
            tables = ConcatenatedTables(raw_tables, decimal=tables.decimal, date_format=tables.date_format)
        elif is_category(build_score_column(tables, tables.resolve_name(pairing.score))):
            raise _create_setting_error(
                f"The model file {name} cannot replicate '{pairing.score}', which holds grades, not numbers."
            )
        scored_models[normalize_name(pairing.score)] = ScoredModel(
            name, model, inputs, predictions, pairing.has_production_score
        )
    return tables, scored_models


def ingest_scored_tables(
    ingest: Callable[[Sequence[RawTable]], IngestionResult],
    raw_tables: Sequence[RawTable],
    model_files: Sequence[PairedModelFile],
    overrides: SchemaOverrides,
    known_schema: Schema | None,
) -> IngestionResult:
    """Score `raw_tables` with `model_files`, and return the result of `ingest` on them.

    `overrides` and `known_schema` give the parsing options. Raises as `score_tables` and `ingest` do.
    """
    if not model_files:
        return ingest(raw_tables)
    options: Schema | SchemaOverrides = overrides
    if known_schema:
        options = known_schema.copy_with(
            renames=known_schema.renames | overrides.renames,
            decimal=overrides.decimal or known_schema.decimal,
            special_values=overrides.special_values or known_schema.special_values,
        )
    tables, scored_models = score_tables(
        concatenate_tables(raw_tables, options), model_files, options.special_values
    )
    ingestion = ingest(tables.raw_tables)
    return replace(ingestion, loans=replace(ingestion.loans, scored_models=scored_models))


def _create_setting_error(message: str) -> InputError:
    return InputError(message, code=ErrorCode.INVALID_SETTING)
