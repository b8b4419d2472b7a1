"""The unsaved state of one session's decision form."""

import secrets
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import streamlit as st

from audit_core.storage.decision_schemas import Decision, FollowUp, RecalibrationPlan, create_follow_up_id
from pages.names import SessionKey

DEFAULT_DUE_INTERVAL = timedelta(days=30)
FIELD_LABELS = {
    "action": "Decision",
    "decided_by": "Decided by",
    "next_review": "Next review",
    "reason": "Reason",
    "why_not_guidance": "Reason for departing from the guidance",
    "commentary": "Reviewer's commentary",
}
ROW_FIELDS = ("what", "owner", "due")


@dataclass
class DecisionDraft:
    """A form opened on `base`: the decision to correct, or None for a run's first decision."""

    base: Decision | None
    # Part of every widget key, so that no draft inherits the values of a discarded one.
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    is_closed: bool = False
    # The latest stored entry whose values the unedited widgets hold.
    merged_decision: Decision | None = None
    rows: list[FollowUp] = field(default_factory=list)
    replacement_ids: dict[str, str] = field(default_factory=dict)
    # By widget name. A widget's key includes its revision, so a new revision resets it to its initial value.
    initial_values: dict[str, Any] = field(default_factory=dict)
    revisions: Counter[str] = field(default_factory=Counter)

    def bind_widget(self, name: str, default: object) -> dict[str, Any]:
        """Return the keyword arguments that keep the value of widget `name` across steps and pages.

        `default` is its initial value, unless a merged entry supplied one.
        """
        initial_value = self.initial_values.setdefault(name, default)
        return {"value": initial_value, "key": self._get_widget_key(name), "persist_state": "session"}

    def mark_closed(self) -> None:
        """End the draft, whether it was saved or discarded."""
        self.is_closed = True

    def is_modified(self) -> bool:
        """Return whether any widget differs from its initial value."""
        return any(map(self._is_edited, self.initial_values))

    def merge_decision(self, decision: Decision | None) -> None:
        """Give each unedited widget the value in `decision`, the run's standing entry.

        Its new actions get rows. The row of an action that it removed is dropped, unless it is edited.
        """
        if decision is None or decision == self.merged_decision:
            return
        values = {name: getattr(decision, name) for name in FIELD_LABELS}
        if self.base is None:
            # In a first decision, the action on display is this user's choice even if it is the default.
            del values["action"]
        for follow_up in decision.follow_ups:
            values |= {f"{name} {follow_up.id}": getattr(follow_up, name) for name in ROW_FIELDS}
        for name, value in values.items():
            if not self._is_edited(name) and self.initial_values.get(name) != value:
                self.initial_values[name] = value
                self.revisions[name] += 1
        self.rows = [
            row
            for row in self.rows
            if not row.what
            or f"what {row.id}" in values
            or any(self._is_edited(f"{name} {row.id}") for name in ROW_FIELDS)
        ]
        row_ids = {row.id for row in self.rows}
        if new_rows := [follow_up for follow_up in decision.follow_ups if follow_up.id not in row_ids]:
            if self.rows and self._is_empty(self.rows[-1]) and not self.rows[-1].what:
                self.rows.pop()
            self.rows += new_rows
        self.merged_decision = decision

    def update_rows(self) -> None:
        """End the rows with an empty one."""
        for row in self.rows:
            # Emptying a stored action removes it: text typed there afterwards must not inherit its state.
            if row.what and self._is_empty(row):
                self.replacement_ids.setdefault(row.id, create_follow_up_id())
        if not self.rows or not self._is_empty(self.rows[-1]):
            self.rows.append(FollowUp(what="", owner="", due=date.today() + DEFAULT_DUE_INTERVAL))

    def _is_edited(self, name: str) -> bool:
        return self._get_value(name) != self.initial_values.get(name)

    def _is_empty(self, row: FollowUp) -> bool:
        return not any((self._get_value(f"{name} {row.id}") or "").strip() for name in ("what", "owner"))

    def _get_value(self, name: str) -> Any:
        return st.session_state.get(self._get_widget_key(name), self.initial_values.get(name))

    def _get_widget_key(self, name: str) -> str:
        return f"{name} {self.id} {self.revisions[name]}"


def get_draft(run_id: str, effective_decision: Decision | None) -> DecisionDraft | None:
    """Return the session's open draft for `run_id`, or None.

    An unmodified draft is dropped once `effective_decision` differs from its base: it has nothing to keep.
    """
    draft: DecisionDraft | None = st.session_state.get(f"{SessionKey.DECISION_DRAFT} {run_id}")
    if draft is None or draft.is_closed:
        return None
    return draft if draft.base == effective_decision or draft.is_modified() else None


def open_draft(run_id: str, base: Decision | None) -> DecisionDraft:
    """Store and return a new draft for `run_id`, initialised from `base`."""
    draft = st.session_state[f"{SessionKey.DECISION_DRAFT} {run_id}"] = DecisionDraft(base)
    return draft


def get_chosen_plan(run_id: str) -> RecalibrationPlan | None:
    """Return the recalibration that this session chose for `run_id` and has not recorded, or None."""
    plan: RecalibrationPlan | None = st.session_state.get(f"{SessionKey.RECALIBRATION_PLAN} {run_id}")
    return plan


def set_chosen_plan(run_id: str, plan: RecalibrationPlan | None) -> None:
    """Store `plan` as this session's choice for `run_id`. None clears the choice."""
    st.session_state[f"{SessionKey.RECALIBRATION_PLAN} {run_id}"] = plan
