"""No file erases a known outcome or drops loans without consent, and a file can be withdrawn."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from audit_core import InputError, generate_loans, run_audit, withdraw_file
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.schema import SchemaOverrides
from audit_core.runs import portfolios
from audit_core.runs.jobs import delete_portfolio, load_loans
from audit_core.runs.planning import lock_run, plan_run
from audit_core.runs.preparation import RunRequest, prepare_run
from audit_core.storage.workspace import Workspace
from tests.support import QUICK_PROTOCOL, ingest_contents

LOANS = generate_loans({2013: 1000, 2014: 1000, 2015: 1000}, score=True)
HISTORY, RECENT = LOANS[:2000], LOANS[2000:]
BLANK = RECENT.assign(Default=np.nan)


@pytest.fixture
def workspace(workspace_directory):
    return Workspace(workspace_directory)


def make_file(frame, name):
    return LoanFile(name, frame.to_csv(index=False).encode())


def make_request(frames, **options):
    files = [make_file(frame, f"{name}.csv") for name, frame in frames.items()]
    return RunRequest(
        "audit", files, **{"portfolio": "Retail", "settings": {"families": ["logreg"]}, **options}
    )


def add_files(workspace, frames, **options):
    return plan_run(workspace, make_request(frames, **options))[0]


def get_file_names(workspace):
    return [file.name for file in workspace.load_snapshot().find_portfolio("Retail").files]


def list_losses(*frames, **overrides):
    losses = ingest_contents(*(frame.to_csv(index=False) for frame in frames), **overrides).losses
    return [(loss.kind, loss.file_name, loss.loan_count) for loss in losses]


@pytest.mark.parametrize("dropped_columns", [[], ["id"]], ids=["by id", "by content"])
@pytest.mark.parametrize(
    ("newer", "expected"),
    [
        (BLANK, {"erased_outcomes": 1000}),
        (RECENT.assign(Default="Current"), {"erased_outcomes": 1000}),
        (RECENT.drop(columns="Default"), {"erased_outcomes": 1000}),
        (RECENT.assign(Default=RECENT["Default"].mask(RECENT.index < 2007))[::-1], {"erased_outcomes": 7}),
        (RECENT.drop(columns="pd"), {"dropped_loans": 1000, "unusable_file": 1000}),
        (RECENT.assign(pd=RECENT["pd"].mask(RECENT.index < 2003)), {"dropped_loans": 3}),
        (RECENT.drop(columns="issue_d"), {"unusable_file": 1000}),
        (RECENT.assign(Default=RECENT["Default"].mask(RECENT.index < 2050, 1)), {}),
        (RECENT.assign(revenue=RECENT["revenue"].mask(RECENT.index < 2005, 12_345)), {}),
    ],
    ids=[
        "blank",
        "open",
        "no label",
        "7 blank",
        "no score",
        "3 unscored",
        "no date",
        "new outcome",
        "new value",
    ],
)
def test_each_loss_is_counted(newer, expected, dropped_columns):
    frames = [frame.drop(columns=dropped_columns) for frame in (HISTORY, RECENT, newer)]
    assert list_losses(*frames, score="pd") == [
        (kind, "file3.csv", count) for kind, count in expected.items()
    ]


def test_rows_omitted_by_a_whole_file_replacement_are_a_loss():
    older = LOANS.drop(columns="id")
    assert list_losses(older, older[40:]) == [("dropped_loans", "file2.csv", 40)]


def test_an_outcome_that_a_later_file_restores_is_no_loss():
    assert list_losses(LOANS, BLANK, RECENT) == []


def test_an_outcome_in_several_earlier_files_is_counted_once():
    assert list_losses(LOANS, RECENT, BLANK) == [("erased_outcomes", "file3.csv", 1000)]


def test_a_blank_duplicate_row_in_the_newer_file_is_no_loss():
    assert list_losses(LOANS, pd.concat([RECENT, BLANK])) == []


def test_a_loss_is_refused_and_nothing_is_stored(workspace):
    run = add_files(workspace, {"history": HISTORY, "recent": RECENT})
    with pytest.raises(InputError, match=r"blank\.csv would erase the known outcome of 1,000 loans"):
        add_files(workspace, {"blank": BLANK}, accept_changes=True)
    assert get_file_names(workspace) == ["history.csv", "recent.csv"]
    assert list(workspace.load_snapshot().runs) == [run.id]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (SchemaOverrides(score="new_pd"), "unusable_file"),
        (SchemaOverrides(label="status"), "unread_outcomes"),
    ],
)
def test_choosing_a_column_that_earlier_files_lack_is_a_loss(workspace, overrides, expected):
    add_files(workspace, {"history": HISTORY})
    recent = RECENT.assign(new_pd=RECENT["pd"], status=RECENT["Default"])
    (loss,) = prepare_run(workspace, make_request({"recent": recent}, overrides=overrides)).ingestion.losses
    assert (loss.kind, loss.file_name, loss.loan_count) == (expected, "history.csv", 2000)


def test_an_accepted_loss_needs_no_second_consent(workspace):
    add_files(workspace, {"loans": LOANS, "blank": BLANK}, accept_data_loss=True)
    assert add_files(workspace, {"again": BLANK[:500]}).manifest.summary.labelled == 2000


def test_adding_the_overwritten_file_again_restores_its_outcomes(workspace):
    add_files(workspace, {"history": HISTORY, "recent": RECENT})
    erased = add_files(workspace, {"blank": BLANK}, accept_data_loss=True)
    restored = add_files(workspace, {"recent": RECENT}, accept_data_loss=True)
    assert (erased.manifest.summary.labelled, restored.manifest.summary.labelled) == (2000, 3000)
    assert get_file_names(workspace) == ["history.csv", "blank.csv", "recent.csv"]
    assert np.isfinite(load_loans(workspace, erased.manifest).label).sum() == 2000


def test_adding_a_superseded_file_again_changes_nothing(workspace):
    add_files(workspace, {"history": HISTORY, "blank": BLANK})
    run = add_files(workspace, {"recent": RECENT})
    assert add_files(workspace, {"blank": BLANK}).id == run.id


def test_the_command_line_needs_consent_for_files_given_together(cli, tmp_path, quick_protocol_file):
    LOANS.to_csv(tmp_path / "loans.csv", index=False)
    BLANK.to_csv(tmp_path / "blank.csv", index=False)
    files = tmp_path / "loans.csv", tmp_path / "blank.csv"
    assert json.loads(cli("inspect", *files, "--json")[1])["losses"] == [
        {"kind": "erased_outcomes", "file_name": "blank.csv", "loan_count": 1000}
    ]
    assert cli("audit", *files, "--protocol", quick_protocol_file, "--accept-data-loss")[0] == 0
    code, _, error = cli("audit", *files, "--protocol", quick_protocol_file, "--accept-changes")
    assert code == 2
    assert "--accept-data-loss" in error


def test_python_needs_consent_without_a_workspace():
    with pytest.raises(InputError, match="would erase the known outcome"):
        run_audit([LOANS, BLANK], protocol=QUICK_PROTOCOL, accept_changes=True)
    with pytest.raises(InputError, match="must be True or False"):
        run_audit([LOANS, BLANK], protocol=QUICK_PROTOCOL, accept_data_loss="no")
    result = run_audit([LOANS, BLANK], protocol=QUICK_PROTOCOL, accept_data_loss=True)
    assert result.review.maturity.state == "no_outcomes"


def test_a_run_verifies_after_its_file_is_withdrawn(cli, workspace, workspace_directory, tmp_path):
    add_files(workspace, {"history": HISTORY})
    RECENT.to_csv(tmp_path / "recent.csv", index=False)
    result = run_audit(tmp_path / "recent.csv", workspace=workspace_directory, portfolio="Retail")
    assert cli("withdraw", "retail", "recent.csv")[0] == 0
    assert cli("verify", result.run)[0] == 0
    assert add_files(workspace, {}).manifest.summary.rows == 2000
    assert add_files(workspace, {"recent": RECENT}).manifest.summary.rows == 3000


def test_a_file_is_withdrawn_by_an_unambiguous_name_or_hash_prefix(workspace, workspace_directory):
    add_files(workspace, {"loans": HISTORY})
    prefix = add_files(workspace, {"loans": RECENT}).manifest.inputs[1].sha256[:12]
    options = {"portfolio": "Retail", "workspace": workspace_directory}
    with pytest.raises(InputError, match=f"matches 2 files.*{prefix}"):
        withdraw_file("loans.csv", **options)
    with pytest.raises(InputError, match="matches no files"):
        withdraw_file("", **options)
    assert withdraw_file(prefix, **options) == ["loans.csv"]
    with pytest.raises(InputError, match="the only file"):
        withdraw_file("loans.csv", **options)


def test_settings_that_need_the_withdrawn_file_are_reset(workspace):
    first = LOANS[:1000].assign(branch=np.where(LOANS.index[:1000] % 2, "north", "south"))
    settings = {"features": ["branch", "fico_n"], "source": "2013", "lgd": 0.4}
    run = add_files(workspace, {"first": first}, overrides=SchemaOverrides(score="pd"), settings=settings)
    add_files(workspace, {"later": LOANS[1000:].rename(columns=str.upper)}, accept_changes=True)
    portfolio = portfolios.withdraw_file(workspace, run.manifest.portfolio, run.manifest.inputs[0].sha256)
    assert (portfolio.columns.label, portfolio.columns.score) == ("DEFAULT", "PD")
    protocol = add_files(workspace, {}).manifest.protocol
    assert (protocol.source, protocol.target, protocol.lgd) == ("2014", "2015", 0.4)
    assert protocol.features == ("FICO_N",)


def test_the_only_file_with_outcomes_can_be_withdrawn_and_added_again(workspace, workspace_directory):
    add_files(workspace, {"history": HISTORY, "unlabelled": RECENT.drop(columns="Default")})
    withdraw_file("history.csv", portfolio="Retail", workspace=workspace_directory)
    assert add_files(workspace, {"history": HISTORY}).manifest.summary.labelled == 2000


@pytest.mark.parametrize("other", [HISTORY, LOANS], ids=["same file", "other file"])
def test_a_new_portfolio_never_merges_into_one_created_meanwhile(workspace, other):
    request = make_request({"loans": HISTORY})
    prepared_run = prepare_run(workspace, request)
    add_files(workspace, {"loans": other}, overrides=SchemaOverrides(score="pd"))
    with pytest.raises(InputError, match="was created meanwhile"):
        lock_run(workspace, request, prepared_run)
    assert workspace.load_snapshot().find_portfolio("Retail").columns.score == "pd"


@pytest.mark.parametrize("change", ["deleted", "recreated", "reconfigured"])
def test_a_prepared_run_is_refused_after_a_concurrent_portfolio_change(workspace, change):
    run = add_files(workspace, {"history": HISTORY})
    request = make_request({"recent": RECENT})
    prepared_run = prepare_run(workspace, request)
    if change != "reconfigured":
        delete_portfolio(workspace, run.manifest.portfolio)
    if change != "deleted":
        add_files(workspace, {"history": HISTORY}, overrides=SchemaOverrides(score="pd"))
    expected = workspace.load_snapshot().portfolios
    with pytest.raises(
        InputError, match="changed by someone else" if change == "reconfigured" else "deleted"
    ):
        lock_run(workspace, request, prepared_run)
    assert workspace.load_snapshot().portfolios == expected


def test_two_runs_are_locked_from_one_prepared_run(workspace):
    request = make_request({"loans": LOANS})
    prepared_run = prepare_run(workspace, request)
    audit = lock_run(workspace, request, prepared_run)
    stability = lock_run(workspace, replace(request, kind="stability"), prepared_run)
    assert stability.manifest.portfolio == audit.manifest.portfolio


def test_a_repeated_request_repairs_a_truncated_stored_copy(workspace):
    run = add_files(workspace, {"loans": LOANS})
    stored_copy = workspace.get_loan_file(run.manifest.portfolio, run.manifest.inputs[0]).content
    stored_copy.write_bytes(stored_copy.read_bytes()[:5000])
    assert add_files(workspace, {"loans": LOANS}).id == run.id
    assert len(load_loans(workspace, run.manifest)) == 3000
