"""The values that the Python API prints."""

from audit_core import generate_loans, run_audit


def test_rules_and_diagnosis_have_plain_string_keys():
    loans = generate_loans({2020: 500})[["fico_n", "dti_n", "Default"]]
    audit = run_audit(loans, families=["logreg"])
    assert repr(list(audit.rules)) == "['temporal', 'cross_segment', 'overall']"
    assert repr(audit.diagnosis) == "{'temporal': None, 'cross_segment': None}"
