"""Stored decisions, their actions and the actions' completions."""

import secrets
from datetime import date, datetime

from pydantic import Field

from audit_core.base import FrozenModel
from audit_core.monitoring.result import RecalibrationMethod
from audit_core.monitoring.verdict import Action


def create_follow_up_id() -> str:
    """Return a random id for a new follow-up."""
    return secrets.token_hex(8)


class FollowUp(FrozenModel):
    """An action that a decision assigns. Its `id` is stable across corrections."""

    id: str = Field(default_factory=create_follow_up_id)
    what: str
    owner: str
    due: date


class RecalibrationPlan(FrozenModel):
    """The `method` chosen for the model named `model`, and the `lgd` and PD `cutoff` it is costed at."""

    model: str
    method: RecalibrationMethod
    lgd: float | None = Field(default=None, gt=0, le=1)
    cutoff: float | None = None


class Decision(FrozenModel):
    """An immutable decision on an audit. `corrects` is the id of the entry that it supersedes."""

    id: str
    run: str
    portfolio: str
    protocol_hash: str
    action: Action
    guidance: Action
    reason: str
    why_not_guidance: str = ""
    commentary: str = ""
    decided_by: str
    # The signed-in user who entered it, where there is sign-in.
    signed_in: str | None = None
    follow_ups: tuple[FollowUp, ...] = ()
    recalibration: RecalibrationPlan | None = None
    next_review: date
    corrects: str | None = None
    recorded_at: datetime


class Completion(FrozenModel):
    """A follow-up was marked as done on `completed_on`, or reopened if that is None."""

    # The id of the decision that was standing when this entry was recorded.
    decision: str
    follow_up_id: str
    portfolio: str
    completed_on: date | None
    signed_in: str | None = None
    recorded_at: datetime
