"""The stored results of a model file: replication and attribution. They hold no loan id."""

from audit_core.base import FrozenModel
from audit_core.loans.scored_model import ModelFormat


class VintageReplication(FrozenModel):
    """The scored loans of one vintage, and those whose production score differs from the model file's."""

    vintage: str
    loan_count: int
    mismatch_count: int
    max_difference: float


class MismatchSource(FrozenModel):
    """A bin in which mismatches concentrate. `loan_count` covers the issue months that have a mismatch."""

    characteristic: str
    bin: str
    loan_count: int
    mismatch_count: int
    # Production score minus replicated score.
    median_difference: float


class Replication(FrozenModel):
    """The comparison of a production score with the model file's, to within `tolerance`."""

    tolerance: float
    loan_count: int
    mismatch_count: int
    max_difference: float
    vintages: list[VintageReplication]
    sources: list[MismatchSource]


class InputAttribution(FrozenModel):
    """One input's part of the change in mean score."""

    characteristic: str
    change: float
    # Its share of the mean absolute contribution in the reference vintage, about each input's mean.
    importance: float


class Attribution(FrozenModel):
    """The mean score of both vintages, in points or log-odds, and the `parts` of their difference."""

    reference_mean: float
    review_mean: float
    parts: list[InputAttribution]
    # Set if a vintage was sampled down to this many loans.
    sample_size: int | None = None


class ModelFileAnalysis(FrozenModel):
    """`replication` requires a production score, and `attribution` a review vintage."""

    file_name: str
    format: ModelFormat
    input_names: list[str]
    replication: Replication | None = None
    attribution: Attribution | None = None
