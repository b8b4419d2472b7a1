"""The definition that accompanies each default count or rate of a review."""

from audit_core.reporting.view_model import AuditViewModel


def format_default_window(view: AuditViewModel) -> str:
    """Return the period over which the tests of `view` count defaults, such as "within 12 months"."""
    maturity = view.review.maturity
    if maturity and maturity.horizon and maturity.state in ("matched", "fixed_horizon"):
        return f"within {maturity.horizon} months"
    return "to date"


def format_default_basis(view: AuditViewModel) -> str:
    """Return a sentence on the numerator and the denominator of the default rates that `view` tests."""
    maturity, window = view.review.maturity, format_default_window(view)
    if maturity and maturity.state == "matched":
        return f"Defaults are counted {window} of origination, among all loans of that age, open or closed."
    return f"Defaults are counted {window}, among loans with an outcome."
