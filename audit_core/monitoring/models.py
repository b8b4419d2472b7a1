"""Review each of the lender's models. They share every result that does not depend on the score."""

from dataclasses import replace

from audit_core.errors import ErrorCode, InputError
from audit_core.execution import TaskExecutor
from audit_core.ingestion.model_scores import select_challenger
from audit_core.loans.as_of import apply_as_of
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.development import mask_development_rows
from audit_core.loans.schema import ModelColumns, normalize_name
from audit_core.modeling.estimators import is_benchmark
from audit_core.modeling.scorers import CHAMPION_ID
from audit_core.monitoring.comparison.pipeline import compare_models
from audit_core.monitoring.grade_consistency import check_grade_consistency
from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.pipeline import review_loans
from audit_core.monitoring.result import Review
from audit_core.protocol import ModelDefinition, Protocol

# A challenger's review time, as a fraction of the champion's. It only scales the progress.
CHALLENGER_COST = 0.1


def list_model_definitions(loans: LoanDataset, protocol: Protocol) -> tuple[ModelDefinition, ...]:
    """Return a definition for every model of `loans`, the champion's first, with `protocol`'s settings.

    Raises InputError if a challenger's name is reserved.
    """
    schema = loans.schema
    declared = {normalize_name(model.score): model for model in protocol.models if model.score}

    def define_model(columns: ModelColumns) -> ModelDefinition:
        definition = declared.get(normalize_name(columns.score)) or ModelDefinition(
            name=columns.name or columns.score
        )
        return definition.copy_with(
            name=columns.name or definition.name, score=columns.score, grade=columns.grade
        )

    champion = [define_model(ModelColumns(score=schema.score, grade=schema.grade))] if schema.score else []
    from_files = [model for model in protocol.models if not model.score]
    models = (*champion, *from_files, *map(define_model, schema.challengers))
    for model in models[1:]:
        if model.name == CHAMPION_ID or is_benchmark(model.name):
            raise InputError(
                f"A challenger cannot be named '{model.name}', which identifies the champion or a benchmark "
                "model in the results. Give it another name under [[models]] in the protocol.",
                code=ErrorCode.INVALID_SETTING,
                model=model.name,
            )
    return models


def select_model_inputs(
    loans: LoanDataset, protocol: Protocol, name: str | None = None
) -> tuple[LoanDataset, Protocol]:
    """Return the loans, as of `protocol.as_of`, and the protocol of the challenger `name` or the champion."""
    if name is not None:
        loans, protocol = select_challenger(loans, name), protocol.select_model(name)
    return apply_as_of(loans, protocol), protocol


def validate_models(loans: LoanDataset, protocol: Protocol) -> None:
    """Raise InputError if a grade or a challenger of `loans` is invalid under the completed `protocol`."""
    check_grade_consistency(loans)
    for name in loans.challenger_scores:
        try:
            model_loans, model_protocol = select_model_inputs(loans, protocol, name)
            check_grade_consistency(model_loans)
            if model_protocol.development:
                mask_development_rows(model_loans, model_protocol.development)
            MonitoringInputs.from_loans(model_loans, model_protocol)
        except InputError as error:
            # The remedies of the original code name the champion's settings.
            is_ambiguous = error.code == ErrorCode.AMBIGUOUS_SCORE_KIND
            raise InputError(
                f"Model '{name}': {error}"
                + (" Set its kind under [[models]] in the protocol." * is_ambiguous),
                code=ErrorCode.INVALID_SCORE if is_ambiguous else error.code,
                **{**error.parameters, "model": name},
            ) from error


def review_models(loans: LoanDataset, protocol: Protocol, executor: TaskExecutor) -> Review:
    """Return the champion's review of `loans` under the completed `protocol`, with its `challengers`.

    `executor` fits each benchmark model once. Raises RunCancelledError if the run is cancelled.
    """
    if loans.challenger_scores:
        executor = replace(executor, shared_results={})
    champion_share = 1 / (1 + CHALLENGER_COST * len(loans.challenger_scores))
    champion_loans, _ = select_model_inputs(loans, protocol)
    review = review_loans(champion_loans, protocol, _scale_progress(executor, 0, champion_share))
    challengers = {}
    for index, name in enumerate(loans.challenger_scores):
        start = champion_share * (1 + CHALLENGER_COST * index)
        model_executor = _scale_progress(executor, start, champion_share * CHALLENGER_COST)
        model_executor.report_partial = None
        is_scored = champion_loans.challenger_scores[name].notna().to_numpy()
        model_executor.is_scored = None if is_scored.all() else is_scored
        challenger = review_loans(*select_model_inputs(loans, protocol, name), model_executor)
        challengers[name] = _name_review(challenger, name)
    if protocol.models and review.score:
        review = _name_review(review, protocol.models[0].name)
    review = review.copy_with(challengers=challengers)
    return review.copy_with(comparisons=compare_models(*select_model_inputs(loans, protocol), review))


def _name_review(review: Review, name: str) -> Review:
    return review if name == review.model_name else review.copy_with(name=name)


def _scale_progress(executor: TaskExecutor, start: float, share: float) -> TaskExecutor:
    """Return an executor with the caches of `executor`, whose progress spans `share` from `start`."""
    return replace(
        executor,
        report_progress=lambda stage, fraction: executor.report_progress(
            stage, min(start + share * fraction, 1)
        ),
    )
