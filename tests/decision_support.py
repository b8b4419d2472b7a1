"""Builders for the unit and browser tests of decisions."""

from datetime import date, timedelta

from audit_core.runs.decisions import record_decision
from audit_core.storage.decision_schemas import Decision, FollowUp
from audit_core.storage.schemas import get_utc_now

FUTURE_DATE, PAST_DATE = date.today() + timedelta(days=90), date.today() - timedelta(days=3)
DECISION_FIELDS = {
    "action": "recalibrate",
    "reason": "Risk is understated",
    "decided_by": "Credit committee",
    "next_review": FUTURE_DATE,
}


def build_follow_up(what, due=FUTURE_DATE):
    return FollowUp(what=what, owner="Risk", due=due)


def record_entry(workspace, run, *follow_ups, **overrides):
    return record_decision(workspace, run, follow_ups=follow_ups, **DECISION_FIELDS | overrides)


def insert_past_entry(workspace, run, *follow_ups):
    """Store a decision recorded 100 days ago, whose dates may have passed since."""
    decision = Decision(
        **DECISION_FIELDS | {"next_review": PAST_DATE},
        id=f"past-{run.id}",
        run=run.id,
        portfolio=run.manifest.portfolio,
        protocol_hash=run.manifest.protocol_hash,
        guidance="recalibrate",
        follow_ups=follow_ups,
        recorded_at=get_utc_now() - timedelta(days=100),
    )
    workspace.add_decision(decision)
    return decision
