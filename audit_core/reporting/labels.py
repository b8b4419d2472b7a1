"""Display labels for codes, columns and category levels."""

import re

from audit_core.audit.names import ContextName, Layer
from audit_core.audit.result import Band, Diagnosis, Limitation, LimitationCode
from audit_core.datasets.lendingclub import FEATURE_GROUPS
from audit_core.loans.schema import normalize_name
from audit_core.metrics.binning import UNSEEN_LEVELS_BIN
from audit_core.monitoring.verdict import Action, Conclusion
from audit_core.reporting.formatting import capitalize_first

MODELS = {
    "score": "Your score",
    "logreg": "Logistic regression",
    "hgb": "Gradient boosting",
    "rf": "Random forest",
}
CONTEXTS: dict[str, str] = {
    ContextName.IN_DOMAIN: "Reference vintage",
    ContextName.TEMPORAL: "Over time",
    ContextName.CROSS_SEGMENT: "Across segments",
    ContextName.OVERALL: "Whole run",
}
LAYERS = {
    Layer.TRANSFER: "Discriminatory power",
    Layer.ORACLE: "Oracle gap",
    Layer.CALIBRATION: "Calibration",
    Layer.ASSOCIATION: "Feature–label stability",
    Layer.CONTROL: "Positive control",
}
# The published method's name for each layer, beside the profession's term.
LAYER_TITLES = LAYERS | {
    Layer.TRANSFER: "Discriminatory power (transfer)",
    Layer.ORACLE: "Oracle gap (uplift from re-estimation)",
    Layer.CONTROL: "Positive control (power analysis)",
}
POPULATION_CHECK_TITLE = "Population check (no outcomes yet)"
DIAGNOSES: dict[Diagnosis, tuple[str, Band]] = {
    "relationships_changed": ("Relationships have changed", Band.ADVERSE),
    "ranking_degraded": ("Discriminatory power has fallen", Band.ADVERSE),
    "scale_changed": ("The calibration slope has changed", Band.ADVERSE),
    "level_changed": ("The level of risk has changed", Band.ADVERSE),
    "inconclusive": ("Inconclusive", Band.INCONCLUSIVE),
    "no_material_change": ("No material change", Band.BENIGN),
}
CONCLUSIONS = {Conclusion(diagnosis): title for diagnosis, (title, _) in DIAGNOSES.items()} | {
    Conclusion.NO_MATERIAL_CHANGE: "No material change{scope}",
    Conclusion.UNCHANGED_BUT_MISCALIBRATED: "The score is miscalibrated, as it was in the reference",
    Conclusion.UNDERPERFORMING: "Discriminatory power is too low",
    Conclusion.OPTIMISM_SUSPECTED: "No drift shown, but the score looks overfitted",
    Conclusion.SENSITIVITY_UNPROVEN: "No material change{scope} seen, sensitivity unproven",
    Conclusion.MISCALIBRATED: "The score is miscalibrated",
    Conclusion.POPULATION_CHECK: POPULATION_CHECK_TITLE,
    Conclusion.OUTSIDE_POLICY: "No drift diagnosed, but outside your policy",
    Conclusion.DATA_FAULT: "A data-quality fault",
    Conclusion.NEW_GROUP_MISPRICED: "A new group of loans is miscalibrated",
    Conclusion.NOTHING_TO_COMPARE: "Nothing to compare",
}
LIMITATIONS = {
    LimitationCode.NO_CONTEXT: "There is no second vintage or segment to compare with.",
    LimitationCode.NO_OUTCOMES: "The review vintage has no outcomes yet.",
    LimitationCode.TOO_FEW_DEFAULTS: (
        "The {sample} has {default_count:,} defaults and {repaid_count:,} non-defaults; "
        "this needs {min_count} of each."
    ),
    LimitationCode.NO_COMMON_SUPPORT: "The two populations overlap too little to be compared.",
    LimitationCode.NO_COMPARABLE_FEATURE: "No feature has enough defaults in both samples.",
    LimitationCode.UNEVEN_MATURITY: ("The two samples differ in maturity, which biases the default rate."),
    LimitationCode.DATA_FAULT: "A recalibration would be fitted to faulty data. Correct the data first.",
    LimitationCode.SUSPECTED_LEAK: "A retrained model would learn from suspected leakage. Resolve it first.",
    LimitationCode.TOO_FEW_DEFAULTS_PER_HALF: (
        "Each half of the review vintage needs {min_count} defaults, to fit on and to test on."
    ),
}
SAMPLES = {"source": "reference sample", "target": "review sample", "holdout": "holdout sample"}
ACTIONS: dict[Action, str] = {
    "monitor": "Monitor",
    "recalibrate": "Recalibrate",
    "investigate": "Investigate",
    "retrain": "Retrain",
    "escalate": "Escalate",
    "correct_data": "Correct the data",
}
OUTCOMES = {"default": "Default", "repaid": "Repaid", "open": "Open"}
ROLES = {
    "numeric": "Number",
    "categorical": "Category",
    "label": "Outcome",
    "date": "Issue date",
    "end_date": "End date",
    "score": "Your score",
    "id": "Loan id",
    "exposure": "Exposure",
    "weight": "Sampling weight",
    "excluded": "Excluded",
}
# The labels of the benign, middle and adverse bands of each quantity.
BAND_LABELS = {
    Layer.TRANSFER: ("Stable", "Borderline", "Degraded"),
    Layer.ORACLE: ("Small", "Moderate", "Large"),
    Layer.ASSOCIATION: ("Little change", "Some change", "Large change"),
    Layer.CALIBRATION: ("Acceptable", "Borderline", "Poor"),
    Layer.CONTROL: ("Sensitive", "Large shifts only", "Insensitive"),
    "shift": ("Little shift", "Moderate shift", "Large shift"),
}
COLUMNS = {name: label for group in FEATURE_GROUPS.values() for name, (label, _) in group.items()} | {
    "revenue": "Annual income",
    "dti_n": "Debt-to-income ratio",
    "fico_n": "FICO score",
    "fico_range_low": "FICO score, low end",
    "fico_range_high": "FICO score, high end",
    "emp_length": "Employment length",
    "home_ownership_n": "Home ownership",
    "addr_state": "State",
    "int_rate": "Interest rate",
    "installment": "Monthly instalment",
    "funded_amnt": "Funded amount",
    "funded_amnt_inv": "Amount funded by investors",
    "tot_cur_bal": "Total balance",
}
HOME_EQUITY_COLUMNS = {
    "LOAN": "Loan amount",
    "MORTDUE": "Mortgage still due",
    "VALUE": "Property value",
    "REASON": "Loan reason",
    "JOB": "Job",
    "YOJ": "Years in job",
    "DEROG": "Derogatory reports",
    "DELINQ": "Delinquent credit lines",
    "CLAGE": "Age of oldest credit line",
    "NINQ": "Recent inquiries",
    "CLNO": "Credit lines",
    "DEBTINC": "Debt-to-income ratio",
}


def format_conclusion(conclusion: Conclusion, main_context: str | None = None) -> str:
    """Return the title of `conclusion`, in a review whose headline is about `main_context`."""
    scope = " across segments" if main_context == ContextName.CROSS_SEGMENT else ""
    return CONCLUSIONS[conclusion].format(scope=scope)


def format_action(action: Action) -> str:
    """Return `action` as a verb phrase for use inside a sentence."""
    return ACTIONS[action].lower()


def format_feature(name: str) -> str:
    """Return the label of a known column `name`; snake_case gets spaces, and other names are unchanged."""
    if label := HOME_EQUITY_COLUMNS.get(name) or COLUMNS.get(normalize_name(name)):
        return label
    return capitalize_first(name.replace("_", " ")) if re.fullmatch(r"[a-z]+(_[a-z0-9]+)*", name) else name


def format_level(name: str) -> str:
    """Return the category level `name` with a period range or snake_case spelled out."""
    if name == UNSEEN_LEVELS_BIN:
        return "(not in the reference)"
    if re.fullmatch(r"[\dQ-]+\.\.[\dQ-]+", name):
        return name.replace("..", " to ")
    return name.replace("_", " ") if re.fullmatch(r"[a-z]+(_[a-z]+)+", name) else name


def format_vintage(name: str) -> str:
    """Return the display label of the vintage `name`."""
    return "all loans" if name == "all" else format_level(name)


def format_band(kind: str, band: Band) -> str:
    """Return the label of `band` for `kind`, a key of `BAND_LABELS`."""
    band_labels = dict(zip((Band.BENIGN, Band.MIDDLE, Band.ADVERSE), BAND_LABELS[kind], strict=True))
    return band_labels.get(band) or capitalize_first(band.value.replace("_", " "))


def format_limitation(limitation: Limitation) -> str:
    """Return the sentence that explains `limitation`."""
    sample = SAMPLES.get(limitation.sample or "")
    return LIMITATIONS[limitation.code].format(**dict(limitation) | {"sample": sample})
