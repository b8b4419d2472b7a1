"""The stored comparison of a challenger with the champion."""

import math

from audit_core.base import Estimate, FrozenModel
from audit_core.metrics.swap_sets import SwapSet


class ModelComparison(FrozenModel):
    """Two models on the review vintage's labelled loans that both score.

    The statistics are unknown and the lists are empty if those loans cannot be ranked.
    """

    champion: str
    challenger: str
    loan_count: int = 0
    default_count: int = 0
    champion_gini: Estimate = Estimate()
    challenger_gini: Estimate = Estimate()
    # The challenger's less the champion's, with the interval and two-sided p-value of a paired DeLong test.
    gini_difference: Estimate = Estimate()
    p_value: float = math.nan
    # The share of defaults in the riskiest 0%, 1%, ... 100% of the loans.
    champion_gains: list[float] = []
    challenger_gains: list[float] = []
    swap_sets: list[SwapSet] = []
    # The names of the models whose development sample includes some of these loans.
    in_sample_models: list[str] = []
