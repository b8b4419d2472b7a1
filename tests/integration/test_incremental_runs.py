"""Work that is shared: between consecutive runs of a portfolio, and between worker processes."""

import json
from unittest.mock import Mock

import pandas as pd
import pytest

from audit_core import generate_loans, run_audit
from audit_core.execution import MemoryCache, TaskExecutor
from audit_core.monitoring import inputs
from audit_core.runs.dispatch import complete_protocol, run_analysis
from tests.support import QUICK_PROTOCOL, build_environment, ingest_contents, run_command

LOANS = generate_loans({2020: 2500, 2021: 2500, 2022: 2500, 2023: 2500}, score=True)
PROTOCOL = QUICK_PROTOCOL.copy_with(source="2020", features=("purpose", "fico_n", "dti_n"))


def review_frame(frame, executor):
    loans = ingest_contents(frame.to_csv(index=False), score="pd").loans
    return run_analysis("audit", loans, complete_protocol("audit", loans, PROTOCOL), executor)


@pytest.fixture(scope="module")
def earlier_results():
    review_frame(LOANS[~LOANS["issue_d"].str.endswith("2023")], executor := TaskExecutor())
    return executor.cache.results


@pytest.mark.parametrize(
    ("column", "expected_targets"),
    [(None, ["2023", "2022"]), *((name, ["2023", "2021", "2022"]) for name in ("Default", "pd", "purpose"))],
)
def test_a_new_vintage_repeats_only_the_comparisons_that_changed(
    earlier_results, monkeypatch, column, expected_targets
):
    executor, is_new = TaskExecutor(MemoryCache(dict(earlier_results))), LOANS["issue_d"].str.endswith("2023")
    # A level that sorts first shifts the codes of every other.
    loans = LOANS.assign(
        purpose=LOANS["purpose"].astype(str).mask(is_new & (LOANS.index % 90 == 0), "a_new_level")
    )
    if column:
        values = loans.loc[loans["issue_d"].str.endswith("2021"), column]
        loans.loc[values.index[0], column] = values[values != values.iloc[0]].iloc[0]
    expected = review_frame(loans, TaskExecutor())
    monkeypatch.setattr(inputs, "run_audit_layers", spy := Mock(wraps=inputs.run_audit_layers))
    assert review_frame(loans, executor).model_dump_json() == expected.model_dump_json()
    assert [call.args[3].target for call in spy.call_args_list] == expected_targets


def test_the_partial_result_has_the_final_figures_and_precedes_the_fits():
    partials = []
    executor = TaskExecutor(
        report_partial=lambda partial: partials.append((partial, len(executor.cache.results)))
    )
    review = review_frame(LOANS[LOANS["issue_d"].str.contains("2020|2021")], executor)
    [(partial, fit_count)] = partials
    assert fit_count == 0
    assert partial.data_quality == review.data_quality
    assert [result.model_dump_json() for result in partial.tests] == [
        result.model_dump_json() for result in review.tests if result.test != "gini_change"
    ]


def test_worker_processes_give_the_figures_of_one_thread(tmp_path):
    loans = LOANS[LOANS["issue_d"].str.contains("2020|2021")]
    loans.drop(columns="purpose").to_csv(tmp_path / "loans.csv", index=False)  # One context is enough.
    environment = build_environment() | {"PYTHON_CPU_COUNT": "3"}
    process = run_command("audit", tmp_path / "loans.csv", "--score", "pd", "--json", env=environment)
    measures = pd.DataFrame(json.loads(process.stdout)["measures"])
    expected = run_audit(tmp_path / "loans.csv", score="pd").measures
    pd.testing.assert_series_equal(measures["value"], expected["value"], check_exact=True)
