"""Attribution of the change in a model file's mean score to its inputs."""

import numpy as np
lazy from scipy.special import logit

from audit_core.loans.dataset import LoanDataset
from audit_core.loans.scored_model import ScoredModel
from audit_core.loans.vintages import ALL_LOANS, select_vintage_rows
from audit_core.monitoring.model_file_result import Attribution, InputAttribution, ModelFileAnalysis
from audit_core.monitoring.replication import replicate_score
from audit_core.protocol import Protocol

# Of each vintage, for a tree model.
MAX_SHAP_ROW_COUNT = 25_000


def analyze_model_file(loans: LoanDataset, protocol: Protocol) -> ModelFileAnalysis | None:
    """Replicate the score of `loans`, and attribute its change between the vintages of `protocol`.

    Returns None if the score has no model file.
    """
    if (scored_model := loans.scored_model) is None:
        return None
    return ModelFileAnalysis(
        file_name=scored_model.file_name,
        format=scored_model.model.format,
        input_names=scored_model.model.input_names,
        replication=replicate_score(loans),
        attribution=_attribute_change(loans, scored_model, protocol.source or ALL_LOANS, protocol.target)
        if protocol.target
        else None,
    )


def _attribute_change(loans: LoanDataset, scored_model: ScoredModel, source: str, target: str) -> Attribution:
    model, generator = scored_model.model, np.random.default_rng(0)
    is_scorecard, sample_size = model.format == "scorecard", None
    mean_scores, mean_contributions, mean_deviations = [], [], []
    for name in (source, target):
        rows = select_vintage_rows(loans, name)
        if not is_scorecard and len(rows) > MAX_SHAP_ROW_COUNT:
            sample_size = MAX_SHAP_ROW_COUNT
            rows = generator.choice(rows, sample_size, replace=False)
        weights, table_rows = loans.get_weights(rows), loans.get_table_rows()[rows]
        scores = scored_model.predictions[table_rows]
        contributions = model.compute_contributions(scored_model.inputs.iloc[table_rows])
        means = np.average(contributions, axis=0, weights=weights)
        mean_scores.append(np.average(scores if is_scorecard else logit(scores), weights=weights))
        mean_contributions.append(means)
        mean_deviations.append(np.average(np.abs(contributions - means), axis=0, weights=weights))
    importances = mean_deviations[0] / (mean_deviations[0].sum() or 1)
    parts = [
        InputAttribution(characteristic=name, change=change, importance=importance)
        for name, change, importance in zip(
            model.input_names, mean_contributions[1] - mean_contributions[0], importances, strict=True
        )
    ]
    return Attribution(
        reference_mean=mean_scores[0],
        review_mean=mean_scores[1],
        parts=sorted(parts, key=lambda part: -abs(part.change)),
        sample_size=sample_size,
    )
