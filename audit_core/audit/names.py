"""The names of contexts, layers and metrics. Their values are stored, and appear in the JSON output."""

from enum import StrEnum, auto


class ContextName(StrEnum):
    """The samples that a metric or rule refers to. `OVERALL` marks a rule that is evaluated once per run."""

    IN_DOMAIN = auto()
    TEMPORAL = auto()
    CROSS_SEGMENT = auto()
    OVERALL = auto()


class Layer(StrEnum):
    """The five layers of the audit, in order."""

    TRANSFER = auto()
    ORACLE = auto()
    CALIBRATION = auto()
    ASSOCIATION = auto()
    CONTROL = auto()


class MetricName(StrEnum):
    """Every metric that the audit measures."""

    AUROC = auto()
    AVERAGE_PRECISION = auto()
    BRIER = auto()
    ECE5 = auto()
    ECE10 = auto()
    ECE20 = auto()
    INTERCEPT = auto()
    SLOPE = auto()
    ACTUAL_OVER_EXPECTED = auto()
    MEAN_PROBABILITY = auto()
    RECALIBRATION_SHIFT = auto()
    ECE5_RECALIBRATED = auto()
    ECE10_RECALIBRATED = auto()
    ECE20_RECALIBRATED = auto()
    INTERCEPT_RECALIBRATED = auto()
    ORACLE_GAP = auto()
    ORACLE_AUROC = auto()
    ORACLE_GAP_AVERAGE_PRECISION = auto()
    ORACLE_GAP_BRIER = auto()
    CHALLENGER_LEAD = auto()
    CHALLENGER_GAP = auto()
    LEAD_OVER_SCORE = auto()
    NUMERIC_RATIO = auto()
    CATEGORICAL_RATIO = auto()
    NUMERIC_RATIO_UNWEIGHTED = auto()
    CATEGORICAL_RATIO_UNWEIGHTED = auto()
    EFFECTIVE_ROWS = auto()
    CHANGED_SHARE = auto()
    TRAIN_ROWS = auto()
    TEST_ROWS = auto()
    TRAIN_PREVALENCE = auto()
    TEST_PREVALENCE = auto()


def name_baseline_context(context: str) -> str:
    """Return the name under which the baseline of the transfer `context` is stored."""
    return f"{context}_baseline"
