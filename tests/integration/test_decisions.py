"""Decisions and their actions: validation, corrections, completion, overdue status and concurrency."""

import multiprocessing
import shutil
import time
from contextlib import suppress
from datetime import date, timedelta

import pytest

from audit_core import InputError, generate_loans, run_audit
from audit_core.reporting.renderers import render_report
from audit_core.reporting.report import build_report
from audit_core.reporting.sections.decisions import build_decision_section, build_previous_review_section
from audit_core.reporting.sections.walkthrough import build_walkthrough
from audit_core.runs.decisions import (
    DecisionConflictError,
    complete_action,
    list_standing_actions,
    reopen_action,
)
from audit_core.runs.run_details import RunDetails
from audit_core.storage.workspace import Workspace
from tests.decision_support import FUTURE_DATE, PAST_DATE, build_follow_up, insert_past_entry, record_entry
from tests.support import QUICK_PROTOCOL


@pytest.fixture(scope="module")
def template_directory(loan_frame, tmp_path_factory):
    """A workspace with two consecutive reviews of one portfolio."""
    directory = tmp_path_factory.mktemp("decisions") / "workspace"
    run_audit(loan_frame, protocol=QUICK_PROTOCOL, score="pd", workspace=directory, portfolio="Retail")
    next_vintage = generate_loans({2015: 3000}, score=True, seed=1)
    next_vintage["id"] += 10**6
    run_audit(next_vintage, workspace=directory, portfolio="Retail")
    return directory


@pytest.fixture
def workspace(template_directory, tmp_path):
    return Workspace(shutil.copytree(template_directory, tmp_path / "copy"))


@pytest.fixture
def run(workspace):
    return list(workspace.load_snapshot().runs.values())[-1]


@pytest.fixture
def next_run(workspace):
    return next(iter(workspace.load_snapshot().runs.values()))


def get_completion_dates(workspace):
    return {
        action.follow_up.what: action.completed_on
        for action in list_standing_actions(workspace.load_snapshot())
    }


def get_column(table, name):
    return table.to_frame()[name].tolist()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"action": "monitor"}, r"The guidance is to recalibrate\. Say why"),
        ({"reason": " "}, "Give the reason"),
        ({"decided_by": ""}, "Say who decided"),
        ({"next_review": PAST_DATE}, "next review cannot be in the past"),
        ({"corrects": "unknown"}, "not a standing decision"),
    ],
)
def test_an_invalid_decision_is_not_stored(workspace, run, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        record_entry(workspace, run, **overrides)
    assert workspace.load_snapshot().decisions == []


def test_an_action_needs_an_owner_and_a_unique_id(workspace, run, next_run):
    follow_up = build_follow_up("Deploy")
    with pytest.raises(InputError, match="needs a description, an owner"):
        record_entry(workspace, run, follow_up.copy_with(owner=" "))
    with pytest.raises(InputError, match="already used"):
        record_entry(workspace, run, follow_up, follow_up)
    record_entry(workspace, run, follow_up)
    with pytest.raises(InputError, match="already used"):
        record_entry(workspace, next_run, follow_up, why_not_guidance="Policy")


def test_a_correction_is_appended_and_its_open_actions_reach_the_next_review(workspace, run, next_run):
    first = record_entry(workspace, run, action="monitor", why_not_guidance="The book is closed")
    follow_up = build_follow_up("Deploy the shift")
    second = record_entry(workspace, run, follow_up, corrects=first.id)
    assert workspace.load_snapshot().decisions == [first, second]
    assert second.protocol_hash == run.manifest.protocol_hash
    summary = build_previous_review_section(RunDetails.from_workspace(workspace, next_run.id)).meaning
    assert "decided to recalibrate. Still open: Deploy the shift" in summary
    complete_action(workspace, follow_up.id)
    assert RunDetails.from_workspace(workspace, next_run.id).open_actions == []


def test_completion_follows_the_id_through_edits_and_reordering(workspace, run):
    misspelled, other = build_follow_up("Deplyo"), build_follow_up("Brief")
    first = record_entry(workspace, run, misspelled, other)
    complete_action(workspace, misspelled.id, completed_on=PAST_DATE)
    edited = misspelled.copy_with(what="Deploy", owner="Modelling")
    second = record_entry(workspace, run, other, edited, corrects=first.id)
    record_entry(workspace, run, build_follow_up("Deplyo"), edited, other, corrects=second.id)
    assert get_completion_dates(workspace) == {"Deplyo": None, "Deploy": PAST_DATE, "Brief": None}


def test_undo_appends_an_entry_and_works_after_a_correction(workspace, run):
    follow_up = build_follow_up("Deploy")
    first = record_entry(workspace, run, follow_up)
    complete_action(workspace, follow_up.id, completed_on=PAST_DATE)
    record_entry(workspace, run, follow_up, corrects=first.id)
    reopen_action(workspace, follow_up.id, signed_in="analyst@bank.example")
    assert get_completion_dates(workspace) == {"Deploy": None}
    complete_action(workspace, follow_up.id)
    assert get_completion_dates(workspace) == {"Deploy": date.today()}
    history_table = build_decision_section(RunDetails.from_workspace(workspace, run.id)).tables[2]
    assert get_column(history_table, "Change") == [
        f"Done on {date.today()}",
        "Reopened\nEntered by analyst@bank.example",
        f"Done on {PAST_DATE}",
    ]


def test_a_stale_or_future_completion_is_refused(workspace, run):
    follow_up = build_follow_up("Deploy")
    first = record_entry(workspace, run, follow_up)
    with pytest.raises(InputError, match="in the future"):
        complete_action(workspace, follow_up.id, completed_on=date.today() + timedelta(days=1))
    with pytest.raises(DecisionConflictError, match="already open"):
        reopen_action(workspace, follow_up.id)
    complete_action(workspace, follow_up.id)
    with pytest.raises(DecisionConflictError, match="already marked as done"):
        complete_action(workspace, follow_up.id)
    record_entry(workspace, run, corrects=first.id)
    with pytest.raises(DecisionConflictError, match="no standing decision"):
        reopen_action(workspace, follow_up.id)
    assert len(workspace.load_snapshot().completions) == 1


def test_a_past_due_date_is_valid_only_if_a_correction_leaves_it_unchanged(workspace, run):
    overdue, pending = build_follow_up("Deploy", PAST_DATE), build_follow_up("Brief")
    with pytest.raises(InputError, match=f"'Deploy', {PAST_DATE}, is in the past"):
        record_entry(workspace, run, overdue)
    first = insert_past_entry(workspace, run, overdue, pending)
    for invalid in (
        pending.copy_with(due=PAST_DATE),
        overdue.copy_with(due=PAST_DATE - timedelta(days=1)),
        build_follow_up("Deploy", PAST_DATE),
    ):
        with pytest.raises(InputError, match="is in the past"):
            record_entry(workspace, run, invalid, corrects=first.id)
    follow_ups = overdue.copy_with(what="Deploy the shift"), pending.copy_with(due=date.today())
    second = record_entry(workspace, run, *follow_ups, corrects=first.id, next_review=PAST_DATE)
    assert workspace.load_snapshot().decisions == [first, second]


def test_only_open_actions_past_their_due_date_are_marked_overdue(workspace, run, next_run):
    done = build_follow_up("Done", PAST_DATE)
    pending = [build_follow_up("Today", date.today()), build_follow_up("A"), build_follow_up("B")]
    follow_ups = done, *pending, build_follow_up("Late", PAST_DATE)
    first = insert_past_entry(workspace, run, *follow_ups)
    record_entry(workspace, run, *follow_ups, corrects=first.id)
    complete_action(workspace, done.id)
    run_details = RunDetails.from_workspace(workspace, run.id)
    decisions_table, open_table, *_ = build_decision_section(run_details).tables
    for table in (open_table, build_walkthrough(run_details)["decision"]().tables[0]):
        assert get_column(table, "Status") == ["Open", "Open", "Open", "Overdue"]
    standing_text, superseded_text = get_column(decisions_table, "Actions")
    assert standing_text.splitlines() == [
        f"Done (Risk, done on {date.today()})",
        f"Today (Risk, by {date.today()})",
        f"A (Risk, by {FUTURE_DATE})",
        f"B (Risk, by {FUTURE_DATE})",
        f"Late (Risk, by {PAST_DATE}, overdue)",
    ]
    assert "overdue" not in superseded_text
    next_run_details = RunDetails.from_workspace(workspace, next_run.id)
    expected = f"Still open, 1 overdue: Late (Risk, due {PAST_DATE:%d %b %Y}, overdue)"
    assert expected in build_previous_review_section(next_run_details).meaning
    assert b"Overdue" in render_report(build_report(next_run_details), ".html")


def write_concurrently(directory, run, follow_up, barrier):
    """Race for three writes. A delay before each insert exposes a check that is outside the lock."""

    class SlowWorkspace(Workspace):
        def add_decision(self, decision):
            time.sleep(0.3)
            super().add_decision(decision)

        def add_completion(self, completion):
            time.sleep(0.3)
            super().add_completion(completion)

    workspace = SlowWorkspace(directory)
    for write in (
        lambda: record_entry(workspace, run, follow_up),
        lambda: record_entry(workspace, run, follow_up, corrects=workspace.load_snapshot().decisions[0].id),
        lambda: complete_action(workspace, follow_up.id),
    ):
        barrier.wait(timeout=60)
        with suppress(DecisionConflictError):
            write()


def test_only_one_of_two_concurrent_processes_stores_its_entry(workspace, run, tmp_path):
    context = multiprocessing.get_context("spawn")
    arguments = tmp_path / "copy", run, build_follow_up("Deploy"), context.Barrier(2)
    processes = [context.Process(target=write_concurrently, args=arguments, daemon=True) for _ in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(timeout=90)
    assert [process.exitcode for process in processes] == [0, 0]
    decisions = workspace.load_snapshot().decisions
    assert [decision.corrects for decision in decisions] == [None, decisions[0].id]
    assert len(workspace.load_snapshot().completions) == 1
