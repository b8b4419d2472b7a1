"""An audit of a generated performance history."""

from audit_core import run_audit
from audit_core.datasets.synthetic_history import HistoryDrift, generate_history
from tests.support import QUICK_PROTOCOL


def run_deteriorated_audit(**options):
    """Audit loans whose 2024 vintage has 2.5 times the entry hazard and no outcomes."""
    generated = generate_history(loans_per_month=300, drift=HistoryDrift("2024-01", entry_factor=2.5))
    protocol = QUICK_PROTOCOL.copy_with(source="2022", target="2024")
    return run_audit(
        generated.loans, performance=generated.performance, protocol=protocol, score="pd", **options
    )
