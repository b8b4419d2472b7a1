import json

import numpy as np
import pandas as pd
import pytest

from audit_core import run_audit
from audit_core.reporting.sections.status import NO_MODEL_NOTE, format_status_reason
from benchmarks.policy import GRADE_NAMES, draw_sample
from tests.support import QUICK_PROTOCOL


@pytest.fixture(scope="module")
def graded_loans():
    """A model that is calibrated, except that grade C defaults at 2.5 times its PD in both vintages."""
    rng = np.random.default_rng(0)
    sample = draw_sample(rng, 40_000)
    rate = sample.probability * np.where(sample.grade == 2, 2.5, 1)
    return pd.DataFrame(
        {
            "issue_date": rng.choice(["2018-03-01", "2019-03-01"], len(rate)),
            "fico": (800 - 15 * sample.grade + rng.normal(0, 3, len(rate))).round(),
            "dti": (sample.grade + rng.normal(20, 1, len(rate))).round(1),
            "rating": np.array(GRADE_NAMES)[sample.grade],
            "pd": sample.probability,
            "default": (rng.random(len(rate)) < rate).astype(int),
        }
    ).sample(frac=1, random_state=0)


def test_failing_grade_rules_out_the_all_clear(graded_loans, cli, quick_protocol_file, tmp_path):
    graded_loans.to_csv(path := tmp_path / "loans.csv", index=False)
    arguments = "audit", path, "--score", "pd", "--grade", "rating", "--protocol", quick_protocol_file
    exit_code, stdout, stderr = cli(*arguments, "--json", "--fail-on", "amber")
    document = json.loads(stdout)
    assert (exit_code, document["status"], document["models"]["pd"]["status"]) == (1, "amber", "amber")
    assert "status amber of 'pd'" in stderr
    tests = document["models"]["pd"]["tests"]
    assert [test["grade"] for test in tests if (test["test"], test["status"]) == ("jeffreys", "amber")] == [
        "C"
    ]
    assert document["diagnosis"]["temporal"] == "no_material_change"
    assert document["action"] == "investigate"
    exit_code, stdout, _ = cli(*arguments, "--fail-on", "red")
    assert exit_code == 0
    assert "Status Amber" in stdout
    assert "No material change" not in stdout + cli("runs")[1]


def test_run_without_a_score_has_no_tests(graded_loans):
    result = run_audit(graded_loans.drop(columns=["pd", "rating"]).head(4_000), protocol=QUICK_PROTOCOL)
    assert result.review.tests == []
    assert NO_MODEL_NOTE in format_status_reason(result.review)
