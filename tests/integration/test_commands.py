"""The command line, as scripts rely on it."""

import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from audit_core import InputError, Protocol, inspect_loans
from audit_core.datasets import lendingclub
from audit_core.protocol import StabilitySettings
from audit_core.runs import planning
from tests.support import ROOT


def test_inspect_prints_the_inferred_schema_and_stores_nothing(
    cli, loan_frame, loan_file, workspace_directory
):
    exit_code, stdout, _ = cli(
        "inspect", loan_file, "--score", "PD", "--exclude", "zip_code, addr_state", "--json"
    )
    document = json.loads(stdout)
    assert (exit_code, document["rows"], document["labelled"], document["defaults"]) == (
        0,
        10_000,
        10_000,
        loan_frame["Default"].sum(),
    )
    assert document["vintages"]["2013"] == {
        "rows": 5000,
        "labelled": 5000,
        "defaults": loan_frame["Default"][:5000].sum(),
    }
    assert document["columns"]["addr_state"] == {"role": "excluded", "reason": "Excluded by you"}
    assert document["columns"]["pd"]["role"] == "score"
    assert not workspace_directory.exists()


def test_audit_prints_one_object_and_reuses_the_stored_result(
    cli, loan_file, quick_protocol_file, monkeypatch
):
    arguments = "audit", loan_file, "--score", "pd", "--segment", "none", "--protocol", quick_protocol_file
    exit_code, stdout, stderr = cli(*arguments, "--json")
    document = json.loads(stdout, parse_constant=pytest.fail)
    assert exit_code == 0
    assert "Fitting the models" in stderr
    assert document["diagnosis"] == {"temporal": "level_changed", "cross_segment": None}
    assert "B" in document["rules"]["temporal"]
    assert "understates risk" in document["headline"]
    assert {"context", "model", "seed", "metric", "value"} <= document["measures"][0].keys()

    monkeypatch.setattr(planning, "prepare_run", lambda *_: pytest.fail("the file was read again"))
    assert cli(*arguments, "--json")[1] == stdout
    assert document["headline"] in cli(*arguments)[1]
    assert document["run"] in cli("runs")[1]
    assert [cli(*arguments, "--fail-on", rules)[0] for rules in ("b,C", "C,D", "level_changed", "Z")] == [
        1,
        0,
        1,
        2,
    ]


def test_stability_prints_every_feature(cli, loan_file, tmp_path):
    (tmp_path / "linear.toml").write_text(Protocol(stability=StabilitySettings(model="logreg")).to_toml())
    arguments = "stability", loan_file, "--exclude", "pd", "--protocol", tmp_path / "linear.toml"
    features = {
        feature["feature"]: feature for feature in json.loads(cli(*arguments, "--json")[1])["features"]
    }
    assert len(features) == 9
    assert features["fico_n"]["selected"] is True
    assert features["fico_n"]["quadrant"] == "trusted"
    assert features["fico_n"]["direction_consistency"] > 0.95
    assert "FICO score" in cli(*arguments)[1]


@pytest.mark.parametrize(
    ("transform", "options", "expected_message"),
    [
        (lambda loan_frame: loan_frame, ["--label", "bad"], "no column named 'bad'"),
        (lambda loan_frame: loan_frame, ["--source", "1999"], "'1999' is empty"),
        (lambda loan_frame: loan_frame.assign(Default=0), [], "only one class in 'Default'"),
        (lambda loan_frame: loan_frame.drop(columns="Default"), [], "--label"),
        (lambda loan_frame: loan_frame.assign(Default=loan_frame["Default"] + 1), [], "--default-values"),
        (lambda loan_frame: loan_frame, ["--protocol", "nowhere.toml"], "no protocol file"),
        (lambda loan_frame: loan_frame, ["--scheduler", "not an address://"], "No Dask scheduler"),
    ],
)
def test_bad_input_exits_with_two_and_names_the_cause(
    cli, loan_frame, tmp_path, transform, options, expected_message
):
    transform(loan_frame).to_csv(tmp_path / "loans.csv", index=False)
    exit_code, stdout, stderr = cli("audit", tmp_path / "loans.csv", *options, "--json")
    assert (exit_code, stdout) == (2, "")
    assert expected_message in stderr


def test_inspect_suggests_the_date_option_only_without_an_issue_date(cli, loan_frame, tmp_path):
    path = tmp_path / "loans.csv"
    loan_frame[:500].to_csv(path, index=False)
    assert "--date" not in cli("inspect", path)[1]
    loan_frame[:500].drop(columns="issue_d").to_csv(path, index=False)
    assert "--date" in cli("inspect", path)[1]


def test_the_python_api_notes_the_keyword_that_resolves_an_error(loan_frame):
    with pytest.raises(InputError, match="outcomes=") as raised:
        inspect_loans(loan_frame.assign(Default=loan_frame["Default"] + 1))
    assert "outcomes=" not in str(raised.value)


def test_serving_to_others_needs_a_sign_in(cli):
    exit_code, _, stderr = cli("--host", "0.0.0.0")
    assert exit_code == 2
    assert "--sign-in" in stderr


def test_generate_writes_loans_and_overwrites_nothing(cli, tmp_path):
    assert cli("generate", tmp_path / "new.csv", "--loans", 300)[0] == 0
    assert json.loads(cli("inspect", tmp_path / "new.csv", "--json")[1])["rows"] == 600
    assert cli("generate", tmp_path / "new.csv")[0] == 2


def test_generate_writes_a_performance_file(cli, tmp_path):
    loan_path, performance_path = tmp_path / "loans.csv", tmp_path / "performance.csv"
    assert cli("generate", loan_path, "--performance", performance_path, "--loans", 120)[0] == 0
    assert len(loan_path.read_text().splitlines()) == 1 + 30 * 10
    assert performance_path.read_text().startswith("loan_id,period,days_past_due,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--plant", "roll"], "needs --performance"),
        (["--performance", "new.csv", "--plant", "fading"], "cannot be used with"),
        (["--performance", "loans.csv"], "a file other than"),
        (["--performance", "new.txt"], "must end in"),
    ],
)
def test_generate_writes_nothing_for_invalid_options(cli, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    exit_code, _, stderr = cli("generate", "loans.csv", *options)
    assert exit_code == 2
    assert message in stderr
    assert not list(tmp_path.glob("*.csv"))


def test_the_sample_files_give_the_documented_diagnoses(cli):
    def audit_sample(name, *options):
        exit_code, stdout, stderr = cli(
            "audit", ROOT / "data" / name, "--portfolio", "Sample", *options, "--json"
        )
        assert exit_code == 0, stderr
        return json.loads(stdout)

    assert audit_sample("loans_2021_2022.csv", "--score", "pd")["diagnosis"]["temporal"] == "level_changed"
    assert "until there are outcomes" in audit_sample("loans_2023_no_outcomes.csv")["headline"]
    assert audit_sample("loans_2023_with_outcomes.csv")["diagnosis"]["temporal"] == "relationships_changed"
    assert (
        Protocol.from_toml((ROOT / "data" / "protocol.toml").read_bytes()).thresholds == Protocol().thresholds
    )


@pytest.fixture
def mirror_url(loan_file):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=loan_file.parent)
    ) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/{loan_file.name}"
        server.shutdown()


def test_fetch_keeps_only_a_file_with_the_right_checksum(cli, mirror_url, loan_file, tmp_path, monkeypatch):
    arguments = "fetch", "lendingclub", "--to", tmp_path / "downloads", "--url"
    exit_code, _, stderr = cli(*arguments, mirror_url)
    assert exit_code == 2
    assert "SHA-256" in stderr
    assert not list((tmp_path / "downloads").iterdir())
    assert "404" in cli(*arguments, mirror_url + ".gone")[2]

    monkeypatch.setattr(lendingclub, "DATASET_SHA256", hashlib.sha256(loan_file.read_bytes()).hexdigest())
    exit_code, stdout, stderr = cli(*arguments, mirror_url)
    assert exit_code == 0
    assert "100%" in stderr
    assert "--preset paper" in stdout
    assert (tmp_path / "downloads" / lendingclub.DATASET_NAME).read_bytes() == loan_file.read_bytes()
