"""Loan ids that restart, with a performance history."""

import pytest

from audit_core import InputError, generate_history, inspect_loans


@pytest.fixture(scope="module")
def history():
    return generate_history(loans_per_month=40)


def test_ids_that_restart_are_refused(history):
    old_ids = history.loans["loan_id"].to_numpy()
    new_ids = dict(zip(old_ids[-100:], old_ids[:100], strict=True))
    loans, performance = (
        frame.assign(loan_id=frame["loan_id"].replace(new_ids))
        for frame in (history.loans, history.performance)
    )
    with pytest.raises(InputError, match="100 loans have the 'loan_id' of a loan of another origination"):
        inspect_loans(loans, performance=performance, id="loan_id")


def test_loans_listed_again_in_a_later_file_are_accepted(history):
    summary = inspect_loans([history.loans, history.loans[-300:]], performance=history.performance)
    assert sum(counts.loans for counts in summary.vintages.values()) == len(history.loans)
