"""A fault in the data is reported as a fault, and drift beside it is still reported."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from audit_core import inspect_loans, run_audit, run_stability
from tests.support import LINEAR_PROTOCOL

VINTAGE_ROW_COUNT = 4000


def build_loans(years=(2021, 2022), *, shift=lambda loans: 0.0):
    """`shift` gives each loan's change in the log odds of default, which the PD does not know."""
    rng, year = np.random.default_rng(3), np.repeat(years, VINTAGE_ROW_COUNT)
    loans = pd.DataFrame(
        {
            "issue_date": [f"{value}-06-15" for value in year],
            "bureau": rng.normal(690, 40, len(year)).round(),
            "dti": rng.uniform(1, 40, len(year)).round(2),
            "tenor": np.where((year == 2022) & (rng.random(len(year)) < 0.15), 84, 48),
        }
    )
    log_odds = -1.5 - (loans.bureau - 690) / 50 + (loans.dti - 20) / 25 + rng.normal(0, 0.4, len(year))
    return loans.assign(
        pd=expit(log_odds), default=(rng.random(len(year)) < expit(log_odds + shift(loans))) * 1
    )


def select_year(loans, year=2022):
    return loans.issue_date.str.startswith(str(year))


def audit_loans(loans, **options):
    return run_audit(loans, families=["logreg"], **{"score": "pd"} | options)


def list_warnings(findings):
    return [(finding["check"], finding["column"]) for finding in findings if finding["severity"] == "warning"]


@pytest.fixture(scope="module")
def loans():
    return build_loans()


def test_sound_loans_get_an_all_clear_beside_a_new_group(loans):
    result = audit_loans(loans)
    assert list_warnings(result.data_quality) == []
    assert result.diagnosis["temporal"] == "no_material_change"
    assert result.psi["tenor"] > 0.25


def test_empty_column_rules_out_the_all_clear(loans):
    result = audit_loans(loans.assign(dti=loans.dti.mask(select_year(loans))))
    assert list_warnings(result.data_quality) == [("empty_column", "dti")]
    assert result.diagnosis["temporal"] == "inconclusive"
    assert "G" not in result.rules["overall"]
    assert "'dti' is empty in 2022" in result.headline
    assert set(result.psi) == {"pd", "bureau", "dti", "tenor"}


def test_constant_score_is_the_cause_and_no_drift(loans):
    result = audit_loans(loans.assign(pd=loans.pd.mask(select_year(loans), 0.1)))
    assert result.diagnosis["temporal"] == "inconclusive"
    assert not {"B", "C", "D"} & set(result.rules["temporal"])
    assert result.summary.action == "correct_data"
    assert result.review.recalibration is None


@pytest.mark.parametrize(("shift", "diagnosis"), [(0.0, "inconclusive"), (0.7, "level_changed")])
def test_alarm_is_tested_again_on_the_unaffected_loans(shift, diagnosis):
    loans = build_loans(shift=lambda loans: shift * select_year(loans))
    is_affected = select_year(loans) & (loans.index % 5 < 2)
    loans.loc[is_affected, ["bureau", "pd"]] = 9999, 0.01
    result = audit_loans(loans)
    assert list_warnings(result.data_quality) == [("placeholder_score", "pd"), ("special_share", "bureau")]
    assert result.review.fault.method == "unaffected_rows"
    assert result.diagnosis["temporal"] == diagnosis
    assert ("drift too" in result.headline) == bool(shift)


def test_unscored_loans_have_their_own_psi_bin(loans):
    result = audit_loans(loans.assign(pd=loans.pd.mask(select_year(loans) & (loans.index % 4 == 0), -1)))
    assert list_warnings(result.data_quality) == [("unscored_share", "pd")]
    assert result.review.population.score.bins[0][:3] == ("(unscored)", 0, 1000)


def test_mispriced_new_group_is_the_cause():
    loans = build_loans(shift=lambda loans: 0.8 * (loans.tenor == 84))
    result, group = audit_loans(loans), loans[loans.tenor == 84]
    assert result.review.verdict.cause == "new_group"
    assert result.review.new_groups[0].level.value == pytest.approx(group.default.sum() / group.pd.sum())
    assert result.diagnosis["temporal"] != "no_material_change"


def test_fault_in_another_vintage_is_info_and_no_drift():
    loans = build_loans((2019, 2020, 2021))
    loans["pd"] = loans.pd.mask(select_year(loans, 2020), 0.1)
    result = audit_loans(loans, source=2019, target=2021)
    assert [
        finding.vintage
        for finding in inspect_loans(loans, score="pd").data_quality
        if finding.severity == "warning"
    ] == ["2020"]
    assert list_warnings(result.data_quality) == []
    assert result.review.timeline[1].conclusion == "data_fault"


def test_field_that_was_not_collected_yet_is_info(loans):
    summary = inspect_loans(loans.assign(dti=loans.dti.where(select_year(loans))), score="pd")
    assert [finding.severity for finding in summary.data_quality if finding.column == "dti"] == ["info"]


def test_first_look_forecasts_from_the_latest_vintage_after_an_alarm():
    loans = build_loans((2019, 2020, 2021), shift=lambda loans: 0.8 * ~select_year(loans, 2019))
    expected_rate = loans.default[select_year(loans, 2021)].mean()
    loans["default"] = loans.default.mask(select_year(loans, 2021))
    result = audit_loans(loans, source=2019, target=2021)
    assert result.review.population.expected_rate == pytest.approx(expected_rate, abs=0.025)
    assert "rests on 2020" in result.headline


def test_stability_reports_the_fault(loans):
    faulty_loans = loans.assign(bureau=loans.bureau.mask(select_year(loans) & (loans.index % 5 == 0), 9999))
    result = run_stability(faulty_loans[::3], protocol=LINEAR_PROTOCOL, score="pd", target=2022)
    assert list_warnings(result.data_quality) == [("special_share", "bureau")]


def test_unscored_loans_after_the_as_of_date_are_no_fault():
    loans = build_loans((2020, 2021, 2022))
    result = audit_loans(loans.assign(pd=loans.pd.mask(loans.index % 4 == 0)), as_of="2021-12")
    assert list_warnings(result.data_quality) == []
