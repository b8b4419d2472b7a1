"""The format 1 to 2 step for decisions: follow-ups get ids, and completions refer to those ids.

Documents are plain dicts here, so that a later change of the record classes cannot alter this step.
"""

import json
from collections import defaultdict

import duckdb

from audit_core.storage.migrations.documents import Document


def migrate_decisions(connection: duckdb.DuckDBPyConnection) -> None:
    """Rewrite the `decisions` and `completions` documents, keeping each action's done or open state.

    Parameters
    ----------
    connection
        A format 1 database, inside the caller's transaction.
    """
    decisions = {decision["id"]: decision for decision in _read_documents(connection, "decisions")}
    completions = _read_documents(connection, "completions")
    # By decision id, then follow-up index: the format 1 completion that made the follow-up done.
    completion_index: defaultdict[str, dict[int, Document]] = defaultdict(dict)
    for completion in completions:
        completion_index[completion["decision"]][completion["follow_up"]] = completion
    inherited_keys: set[tuple[str, int]] = set()
    copied_completions = []
    # Rows are in insertion order, so a correction follows the entry that it corrects.
    for decision_id, decision in decisions.items():
        predecessor_id = decision["corrects"]
        previous_follow_ups = decisions[predecessor_id]["follow_ups"] if predecessor_id else []
        previous_completions = completion_index[predecessor_id]
        for index, follow_up in enumerate(decision["follow_ups"]):
            matches = _find_matching_indexes(follow_up, previous_follow_ups)
            available = [
                match_index for match_index in matches if (predecessor_id, match_index) not in inherited_keys
            ]
            source_index = available[0] if available else None
            if source_index is None:
                follow_up["id"] = f"{decision_id}-{index}"
            else:
                follow_up["id"] = previous_follow_ups[source_index]["id"]
                inherited_keys.add((predecessor_id, source_index))
            done_matches = [
                previous_completions[match_index]
                for match_index in matches
                if match_index in previous_completions
            ]
            if done_matches and index not in completion_index[decision_id]:
                completion_index[decision_id][index] = done_matches[0]
                # Format 1 applied one completion to every match, but an id has only one successor.
                if source_index not in previous_completions:
                    copied_completions.append(done_matches[0] | {"decision": decision_id, "follow_up": index})

    for decision_id, decision in decisions.items():
        connection.execute(
            "UPDATE decisions SET document = ? WHERE id = ?", [json.dumps(decision), decision_id]
        )
    connection.execute("DELETE FROM completions")
    for completion in sorted([*completions, *copied_completions], key=lambda entry: entry["recorded_at"]):
        follow_up = decisions[completion["decision"]]["follow_ups"][completion.pop("follow_up")]
        # Format 1 has no completion date. The closest value is the UTC date of the entry.
        completion |= {"follow_up_id": follow_up["id"], "completed_on": completion["recorded_at"][:10]}
        connection.execute("INSERT INTO completions VALUES (?)", [json.dumps(completion)])


def _read_documents(connection: duckdb.DuckDBPyConnection, table: str) -> list[Document]:
    rows = connection.execute(f"SELECT document FROM {table} ORDER BY rowid").fetchall()
    return [json.loads(document) for (document,) in rows]


def _find_matching_indexes(follow_up: Document, previous_follow_ups: list[Document]) -> list[int]:
    """Apply format 1's identity rule: equal text, and an equal owner if the text is not unique."""
    indexes = [
        index for index, previous in enumerate(previous_follow_ups) if previous["what"] == follow_up["what"]
    ]
    if len(indexes) == 1:
        return indexes
    return [index for index in indexes if previous_follow_ups[index]["owner"] == follow_up["owner"]]
