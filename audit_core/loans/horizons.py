"""The horizon of the label: the months on book within which it counts a default."""

import re

import numpy as np

from audit_core.loans.dataset import LoanDataset
from audit_core.loans.schema import normalize_name
from audit_core.protocol import Protocol

HORIZON_NAME_PATTERN = (
    r"(?<!\d)(?P<months>\d{1,2})_?(m|mo|mos|mth|mths|months?|mob)(?![a-z])"
    r"|(?<![a-z])mob_?(?P<months_on_book>\d{1,2})(?!\d)"
    r"|(?<!\d)(?P<years>\d)_?(y|yrs?|years?)(?![a-z])"
)
# The values of a flag. A status such as "Fully Paid" describes the loan's whole life.
FLAG_VALUE_PATTERN = r"[\d.,]+|t(rue)?|f(alse)?|y(es)?|no?|g(ood)?|b(ad)?|(no[nt]?_?)?default(ed)?"
MAX_LATE_DEFAULT_SHARE = 0.10


def parse_label_horizon(name: str | None) -> int | None:
    """Return the months that the column `name` states, such as 12 for `bad_12m`, or None."""
    if not (match := re.search(HORIZON_NAME_PATTERN, normalize_name(name or ""))):
        return None
    return int(match["months"] or match["months_on_book"] or 12 * int(match["years"])) or None


def get_outcome_horizon(loans: LoanDataset, protocol: Protocol) -> int | None:
    """Return the horizon of the label column as filed, before any maturity matching.

    Parameters
    ----------
    loans
        The dataset.
    protocol
        Without a history's default definition, its `outcome_horizon` takes precedence, then the label's
        name. A plain default flag has `score_horizon`, unless the end dates show later defaults.

    Returns
    -------
    int or None
        Months, or None for the loan's lifetime.
    """
    if loans.schema.performance:
        return loans.schema.performance.default_horizon
    if protocol.outcome_horizon is not None:
        return None if protocol.outcome_horizon == "lifetime" else protocol.outcome_horizon
    if horizon := parse_label_horizon(loans.schema.label):
        return horizon
    is_flag = all(
        re.fullmatch(FLAG_VALUE_PATTERN, normalize_name(value))
        for value, outcome in loans.schema.outcomes.items()
        if outcome != "open"
    )
    if protocol.score_horizon and is_flag and not _has_late_defaults(loans, protocol.score_horizon):
        return protocol.score_horizon
    return None


def _has_late_defaults(loans: LoanDataset, horizon: int) -> bool:
    if loans.issued is None or loans.ended is None:
        return False
    durations = (loans.ended - loans.issued)[loans.label == 1]
    return bool(np.sum(durations > horizon) > MAX_LATE_DEFAULT_SHARE * len(durations))
