"""A run's related run never changes once both have finished."""

from types import SimpleNamespace

import pytest

from audit_core.runs.run_details import RunDetails
from audit_core.storage.snapshot import WorkspaceSnapshot


def build_run(kind, locked_at, status="finished"):
    manifest = SimpleNamespace(kind=kind, portfolio="portfolio", inputs=["file"], locked_at=locked_at)
    finished_at = locked_at + 5 if status == "finished" else None
    return SimpleNamespace(id=locked_at, manifest=manifest, status=status, finished_at=finished_at)


@pytest.mark.parametrize(("kind", "related_kind"), [("audit", "stability"), ("stability", "audit")])
@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ({}, None),
        ({101: "finished", 200: "finished"}, 101),
        ({10: "finished", 20: "finished", 106: "finished"}, 20),
        ({10: "finished", 101: "pending"}, 101),
        ({200: "finished", 300: "finished"}, 200),
        ({101: "failed", 200: "finished"}, 200),
        ({101: "failed"}, 101),
    ],
)
def test_a_later_run_does_not_replace_the_related_run(kind, related_kind, statuses, expected):
    run = build_run(kind, 100)
    runs = [run, *(build_run(related_kind, locked_at, status) for locked_at, status in statuses.items())]
    snapshot = WorkspaceSnapshot(
        {}, {run.id: run for run in sorted(runs, key=lambda run: -run.id)}, {}, [], [], {}
    )
    related_run = RunDetails(None, snapshot, run).find_related_run(related_kind)
    assert (related_run and related_run.id) == expected
