"""The model that each model file belongs to, and the definitions of such models."""

from collections.abc import Sequence
from dataclasses import dataclass

from audit_core.base import FrozenModel
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.schema import normalize_name
from audit_core.protocol import ModelDefinition


class ModelPairing(FrozenModel):
    """The `score` column of a model file: a production score, or else the name of its predictions."""

    score: str
    has_production_score: bool


@dataclass(frozen=True)
class PairedModelFile:
    """A model `file` with its `pairing`."""

    file: LoanFile
    pairing: ModelPairing


def fill_score_columns(models: Sequence[ModelDefinition]) -> list[ModelDefinition]:
    """Return `models`, where one that has only a model file has its name as its score column."""
    return [
        model.copy_with(score=model.name) if model.model_file and not model.score else model
        for model in models
    ]


def describe_model_files(loans: LoanDataset, models: Sequence[ModelDefinition]) -> list[ModelDefinition]:
    """Return `models` with the name and inputs of their files in `loans`. It reverts `fill_score_columns`."""

    def describe_model(model: ModelDefinition) -> ModelDefinition:
        scored_model = loans.scored_models.get(normalize_name(model.score or ""))
        if scored_model is None:
            return model.copy_with(model_file=None)
        model = model.copy_with(model_file=scored_model.file_name, inputs=scored_model.model.input_names)
        if scored_model.has_production_score:
            return model
        return model.copy_with(
            score=None, kind="points" if scored_model.model.format == "scorecard" else "pd"
        )

    return list(map(describe_model, models))
