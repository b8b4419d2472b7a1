"""Portfolios, stored runs, verification and decisions."""

import json
import shutil

import duckdb
import numpy as np
import pytest

from audit_core import InputError, Thresholds, generate_loans, run_audit
from audit_core.storage.prediction_cache import PredictionCache
from audit_core.storage.workspace import Workspace
from tests.support import QUICK_PROTOCOL


@pytest.fixture(scope="module")
def stored_audit(loan_frame, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored_audit")
    return directory, run_audit(
        loan_frame, protocol=QUICK_PROTOCOL, score="pd", lgd=0.4, workspace=directory, portfolio="Retail"
    )


@pytest.fixture
def stored_result(stored_audit, workspace_directory):
    directory, result = stored_audit
    shutil.copytree(directory, workspace_directory)
    return result


def generate_next_vintage():
    return generate_loans({2015: 3000}, score=True).assign(id=lambda loans: loans["id"] + 50_000)


def test_a_stored_result_is_the_computed_one(loan_frame, stored_result):
    computed = run_audit(loan_frame, protocol=QUICK_PROTOCOL, score="pd", lgd=0.4)
    assert computed.review.model_dump_json() == stored_result.review.model_dump_json()


def test_a_portfolio_reuses_its_settings_and_ignores_a_duplicate_file(
    loan_frame, stored_result, workspace_directory
):
    assert run_audit(loan_frame, workspace=workspace_directory, portfolio="retail").run == stored_result.run
    later = run_audit(generate_next_vintage(), workspace=workspace_directory, portfolio="Retail")
    assert (later.protocol.source, later.protocol.target, later.protocol.lgd) == ("2013", "2015", 0.4)
    assert later.review.score.column == "pd"
    assert len(Workspace(workspace_directory).load_snapshot().find_portfolio("Retail").files) == 2


def test_a_changed_file_is_refused_before_anything_is_stored(stored_result, workspace_directory):
    with pytest.raises(InputError, match="may have been renamed 'fico'"):
        run_audit(
            generate_next_vintage().rename(columns={"fico_n": "fico"}),
            workspace=workspace_directory,
            portfolio="Retail",
        )
    snapshot = Workspace(workspace_directory).load_snapshot()
    assert list(snapshot.runs) == [stored_result.run]
    assert len(snapshot.find_portfolio("Retail").files) == 1


@pytest.mark.parametrize("portfolio", [None, "Retail"])
def test_a_file_corrected_in_one_cell_is_not_served_the_old_result(
    cli, loan_frame, stored_result, workspace_directory, portfolio
):
    corrected = loan_frame.copy()
    corrected.loc[corrected["Default"][5000:].idxmin(), "Default"] = 1
    corrected_result = run_audit(
        corrected,
        protocol=QUICK_PROTOCOL,
        score="pd",
        lgd=0.4,
        workspace=workspace_directory,
        portfolio=portfolio,
    )
    original_counts, corrected_counts = (
        result.review.maturity.ended[1] for result in (stored_result, corrected_result)
    )
    assert (corrected_counts.loans, corrected_counts.defaults) == (
        original_counts.loans,
        original_counts.defaults + 1,
    )
    assert cli("verify", stored_result.run)[0] == 0


def test_other_thresholds_on_the_same_loans_are_post_hoc(loan_frame, stored_result, workspace_directory):
    later = run_audit(
        loan_frame,
        protocol=QUICK_PROTOCOL.copy_with(thresholds=Thresholds(ece=0.09)),
        score="pd",
        workspace=workspace_directory,
    )
    runs = Workspace(workspace_directory).load_snapshot().runs
    assert (runs[stored_result.run].manifest.post_hoc, runs[later.run].manifest.post_hoc) == (False, True)


def test_verify_names_an_altered_metric(cli, stored_result, workspace_directory):
    assert cli("verify", stored_result.run[:6])[0] == 0
    with duckdb.connect(workspace_directory / "workspace.duckdb") as connection:
        document = json.loads(connection.execute("SELECT document FROM results").fetchone()[0])
        next(
            measure
            for measure in document["audit"]["measures"]
            if (measure["context"], measure["metric"]) == ("temporal", "auroc")
        )["value"] = 0.99
        connection.execute("UPDATE results SET document = ?", [json.dumps(document)])
    exit_code, stdout, _ = cli("verify", stored_result.run)
    assert exit_code == 1
    assert "[temporal score auroc].value: stored 0.99" in stdout


def test_verify_names_an_altered_input(cli, stored_result, workspace_directory):
    stored_copy = next(path for path in workspace_directory.glob("portfolios/*/*") if len(path.name) == 64)
    stored_copy.write_bytes(stored_copy.read_bytes() + b" ")
    exit_code, stdout, _ = cli("verify", stored_result.run)
    assert exit_code == 1
    assert "The stored copy of DataFrame is corrupt" in stdout


def test_deleting_a_portfolio_removes_its_loans_from_disk(cli, loan_frame, workspace_directory, tmp_path):
    loan_frame.assign(id=[f"LOAN-{index}-X" for index in loan_frame["id"]]).to_csv(
        tmp_path / "loans.csv", index=False
    )
    result = run_audit(tmp_path / "loans.csv", protocol=QUICK_PROTOCOL, workspace=workspace_directory)

    def find_files_with_loans():
        return [
            path
            for path in workspace_directory.rglob("*")
            if path.is_file() and b"LOAN-77-X" in path.read_bytes()
        ]

    assert find_files_with_loans()
    assert cli("delete", "loans", "--yes")[0] == 0
    assert not find_files_with_loans()
    assert not list((workspace_directory / "portfolios").iterdir())
    assert "The inputs were deleted" in cli("verify", result.run)[1]
    assert cli("report", result.run, "-o", tmp_path / "report.html")[0] == 0


def test_the_fit_cache_returns_each_batch_and_grows_with_its_content(tmp_path):
    results = np.random.default_rng(0).random((8, 400_000))
    for index, result in enumerate(results):
        with PredictionCache(tmp_path) as cache:
            cache.save_results({str(index): result})
    cached_results = PredictionCache(tmp_path).load_results(["0", "7", "unknown key"])
    assert cached_results.keys() == {"0", "7"}
    assert (cached_results["0"] == results[0]).all()
    assert (cached_results["7"] == results[7]).all()
    assert (tmp_path / "fits.duckdb").stat().st_size < 1.4 * results.nbytes
