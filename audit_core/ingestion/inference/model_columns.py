"""Resolution of the score and grade columns of the lender's models."""

from collections import Counter
from collections.abc import Mapping, Sequence

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.loans.schema import NO_COLUMN, ModelColumns, Schema, SchemaOverrides, normalize_name
from audit_core.protocol import ModelDefinition


def apply_model_definitions(overrides: SchemaOverrides, models: Sequence[ModelDefinition]) -> SchemaOverrides:
    """Return `overrides` with the columns that `models` declare, wherever `overrides` name none."""
    if not models or _is_declined(overrides.score):
        return overrides
    declared = {
        normalize_name(model.score): ModelColumns(name=model.name, score=model.score, grade=model.grade)
        for model in models
        if model.score
    }
    score = overrides.score or models[0].score or NO_COLUMN
    champion = declared.get(normalize_name(score)) if overrides.score else models[0]
    if overrides.challengers is None:
        other_keys = [normalize_name(model.score) for model in models[1:] if model.score]
        challengers = [declared[key] for key in other_keys if key != normalize_name(score)]
    else:
        challengers = [
            model if model.name else declared.get(normalize_name(model.score), model)
            for model in overrides.challengers
        ]
    return overrides.copy_with(
        score=score,
        challengers=challengers,
        score_grade=overrides.score_grade or (champion and (champion.grade or NO_COLUMN)),
    )


def resolve_model_columns(
    tables: ConcatenatedTables,
    overrides: SchemaOverrides,
    known_schema: Schema | None,
    special_columns: Mapping[str, str | None],
) -> tuple[str | None, tuple[ModelColumns, ...]]:
    """Return the champion's grade column and the challengers, spelled as in `tables`.

    Those of `known_schema` apply unless `overrides` replace or exclude them. Raises InputError if a column
    is unknown or has another role in `special_columns`.
    """
    score, excluded_names = special_columns["score"], set(map(tables.resolve_name, overrides.exclude))
    known_models = {model.score: model for model in known_schema.challengers} if known_schema else {}
    known_grades = {name: model.grade for name, model in known_models.items()}
    if known_schema and known_schema.score:
        known_grades[known_schema.score] = known_schema.grade

    def resolve_grade(grade: str | None, score_name: str | None) -> str | None:
        if grade is None:
            known_grade = known_grades.get(score_name or "")
            return None if known_grade in excluded_names else known_grade
        return None if _is_declined(grade) else tables.resolve_name(grade)

    def resolve_challenger(model: ModelColumns) -> ModelColumns:
        column = tables.resolve_name(model.score)
        name = model.name or known_models.get(column, model).name or column
        return ModelColumns(name=name, score=column, grade=resolve_grade(model.grade, column))

    requested = overrides.challengers
    if requested is None:
        requested = tuple(
            model.copy_with(grade=None)
            for model in known_models.values()
            if score and model.score not in {score, *excluded_names}
        )
    grade, challengers = (
        resolve_grade(overrides.score_grade, score),
        tuple(map(resolve_challenger, requested)),
    )
    scores = Counter(name for name in (score, *(model.score for model in challengers)) if name)
    if repeated_names := [name for name, count in scores.items() if count > 1]:
        raise InputError(
            f"Column '{repeated_names[0]}' is named as the score of more than one model.",
            code=ErrorCode.INVALID_COLUMN,
            column=repeated_names[0],
        )
    model_names = {*scores, grade, *(model.grade for model in challengers)} - {score, None}
    for role in ("label", "date", "id", "end_date", "weight"):
        if (name := special_columns[role]) in model_names:
            raise InputError(
                f"Column '{name}' cannot be both the {role.replace('_', ' ')} and a model's score or grade.",
                code=ErrorCode.INVALID_COLUMN,
                column=name,
                role=role,
            )
    return grade, challengers


def route_grade_override(
    tables: ConcatenatedTables,
    overrides: SchemaOverrides,
    varying_names: frozenset[str],
    *,
    has_history: bool,
) -> SchemaOverrides:
    """Return `overrides` with `grade` as the champion's, unless only the monthly history can have it."""
    if overrides.grade is None:
        return overrides
    static_keys = {normalize_name(name) for name in tables.names if name not in varying_names}
    if has_history and normalize_name(overrides.grade) not in static_keys:
        return overrides
    return overrides.copy_with(score_grade=overrides.grade, grade=None)


def _is_declined(name: str | None) -> bool:
    return name is not None and name.lower() in (NO_COLUMN, "")
