"""Does a credit model still hold on a new loan vintage?"""

# Lazy, so that a command or a worker imports only the modules that it uses.
lazy from audit_core.api import (
    inspect_loans,
    load_recalibration,
    run_audit,
    run_stability,
    withdraw_file,
    write_report,
)
lazy from audit_core.datasets.synthetic_history import HistoryDrift, generate_history
lazy from audit_core.datasets.synthetic_loans import Drift, generate_loans
lazy from audit_core.errors import InputError, VintageAuditError
lazy from audit_core.inventory_api import list_model_statuses, refresh_portfolios
lazy from audit_core.protocol import Protocol, Thresholds
lazy from audit_core.results import AuditResult, StabilityResult

__all__ = [
    "AuditResult",
    "Drift",
    "HistoryDrift",
    "InputError",
    "Protocol",
    "StabilityResult",
    "Thresholds",
    "VintageAuditError",
    "generate_history",
    "generate_loans",
    "inspect_loans",
    "list_model_statuses",
    "load_recalibration",
    "refresh_portfolios",
    "run_audit",
    "run_stability",
    "withdraw_file",
    "write_report",
]
