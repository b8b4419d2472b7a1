"""Format 1 decisions keep their done and open actions through the migration."""

import json
from datetime import date
from types import SimpleNamespace

import duckdb
from hypothesis import example, given, settings
from hypothesis import strategies as st

from audit_core.runs.decisions import list_decision_actions, list_standing_actions, reopen_action
from audit_core.storage.decision_schemas import Completion, Decision
from audit_core.storage.migrations.decisions import migrate_decisions
from audit_core.storage.workspace import Workspace

TIMESTAMP = "2026-03-04T10:00:00Z"
# Each follow-up is (text, owner, has its own completion). Few values, so that texts collide.
FOLLOW_UPS = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), st.booleans()), max_size=3)
# Each entry is (distance back to the entry it corrects, follow-ups). A distance of 2 forks the history.
HISTORIES = st.lists(st.tuples(st.sampled_from([1, 1, 2]), FOLLOW_UPS), min_size=2, max_size=4)


def build_format_1_documents(history):
    decisions, completions = [], []
    common_fields = {"portfolio": "p", "signed_in": None, "recorded_at": TIMESTAMP}
    for number, (distance, follow_ups) in enumerate(history):
        decisions.append(
            common_fields
            | dict.fromkeys(("run", "protocol_hash", "reason", "why_not_guidance", "decided_by"), "text")
            | {
                "id": f"d{number}",
                "action": "monitor",
                "guidance": "monitor",
                "next_review": "2026-06-01",
                "corrects": f"d{number - distance}" if number >= distance else None,
                "follow_ups": [
                    {"what": what, "owner": owner, "due": "2026-04-01"} for what, owner, _ in follow_ups
                ],
            }
        )
        completions += [
            common_fields | {"decision": f"d{number}", "follow_up": index}
            for index, (_, _, is_completed) in enumerate(follow_ups)
            if is_completed
        ]
    return decisions, completions


def is_done_in_format_1(history, number, index):
    """Done directly, or equal to a done action of the corrected entry (by owner too, if texts repeat)."""
    distance, follow_ups = history[number]
    what, owner, is_completed = follow_ups[index]
    previous = history[number - distance][1] if number >= distance else []
    is_unique = [follow_up[0] for follow_up in previous].count(what) == 1
    return is_completed or any(
        previous_what == what
        and (is_unique or previous_owner == owner)
        and is_done_in_format_1(history, number - distance, previous_index)
        for previous_index, (previous_what, previous_owner, _) in enumerate(previous)
    )


def migrate_documents(decisions, completions):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("CREATE TABLE decisions (id VARCHAR PRIMARY KEY, document VARCHAR NOT NULL)")
        connection.execute("CREATE TABLE completions (document VARCHAR NOT NULL)")
        for document in decisions:
            connection.execute("INSERT INTO decisions VALUES (?, ?)", [document["id"], json.dumps(document)])
        for document in completions:
            connection.execute("INSERT INTO completions VALUES (?)", [json.dumps(document)])
        connection.begin()
        migrate_decisions(connection)
        connection.commit()

        def read_records(table, record_class):
            rows = connection.execute(f"SELECT document FROM {table} ORDER BY rowid").fetchall()
            return [record_class.model_validate_json(document) for (document,) in rows]

        return SimpleNamespace(
            decisions=read_records("decisions", Decision), completions=read_records("completions", Completion)
        )


@settings(max_examples=60)
@given(HISTORIES)
@example([(1, [("a", "x", True)]), (1, [("a", "x", False), ("a", "y", False)])])
@example([(1, [("a", "x", False), ("a", "x", True)]), (1, [("a", "x", False)])])
@example([(1, [("a", "x", False)]), (1, [("a", "x", True)]), (2, [("a", "x", False)])])
def test_every_entry_keeps_its_format_1_state(history):
    snapshot = migrate_documents(*build_format_1_documents(history))
    assert [decision.id for decision in snapshot.decisions] == [
        f"d{number}" for number in range(len(history))
    ]
    for number, decision in enumerate(snapshot.decisions):
        expected = [
            date(2026, 3, 4) if is_done_in_format_1(history, number, index) else None
            for index in range(len(history[number][1]))
        ]
        assert [action.completed_on for action in list_decision_actions(snapshot, decision)] == expected
    standing_ids = [action.follow_up.id for action in list_standing_actions(snapshot)]
    assert len(set(standing_ids)) == len(standing_ids)


def test_the_done_action_of_the_format_1_workspace_can_be_reopened(format_1_workspace):
    workspace = Workspace(format_1_workspace)
    (done_action,) = (
        action for action in list_standing_actions(workspace.load_snapshot()) if action.completed_on
    )
    reopen_action(workspace, done_action.follow_up.id)
    assert not any(action.completed_on for action in list_standing_actions(workspace.load_snapshot()))
