"""A model file together with its inputs and predictions for the loans."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import pandas as pd

ModelFormat = Literal["scorecard", "lightgbm", "xgboost"]


class FittedModel(Protocol):
    """A loaded model file. Each `inputs` frame has the columns `input_names`, as floats or categories."""

    format: ModelFormat
    input_names: list[str]
    # The inputs that are read as text.
    categorical_names: set[str]

    def predict_scores(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the points or the PD of each row of `inputs`."""

    def compute_contributions(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the additive part of each cell of `inputs`: in points, or in log-odds for a PD."""

    def assign_bins(self, inputs: pd.DataFrame) -> dict[str, pd.Categorical]:
        """Return the bin of each row of `inputs`, by input name."""


@dataclass(frozen=True)
class ScoredModel:
    """A model's `inputs` and `predictions` for every row of the files. See `LoanDataset.table_rows`."""

    file_name: str
    model: FittedModel
    inputs: pd.DataFrame
    predictions: np.ndarray
    # Whether the loan files have a production score, which `predictions` should replicate.
    has_production_score: bool
