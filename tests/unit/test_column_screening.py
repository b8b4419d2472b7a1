"""Sampling weights, time proxies, model outputs and label polarity."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import read_table
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.findings import QualityCheck
from audit_core.loans.schema import SchemaOverrides
from tests.support import ingest_contents

ROW_COUNT = 2_000


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(4)
    bureau, dti = rng.normal(690, 45, ROW_COUNT).round(), rng.uniform(0.05, 0.45, ROW_COUNT).round(3)
    probability = expit(-1.8 - (bureau - 690) / 45 + dti).round(5)
    days = pd.to_timedelta(rng.integers(0, 730, ROW_COUNT), "D")
    return pd.DataFrame(
        {
            "issue_date": pd.Timestamp("2018-01-01") + days,
            "bureau": bureau,
            "dti": dti,
            "term": rng.integers(7, 90, ROW_COUNT),
            "pd": probability,
            "default": (rng.random(ROW_COUNT) < probability).astype(int),
        }
    )


def ingest_frame(frame, **overrides):
    return ingest_contents(frame.to_csv(index=False), **{"score": "pd"} | overrides).loans


def get_checks(loans):
    return {finding.column: finding.check for finding in loans.findings}


def count_days(dates):
    return (dates - pd.Timestamp("1899-12-30")).dt.days


def test_time_proxies_are_excluded_and_a_drifting_feature_is_not(frame):
    rng, dates = np.random.default_rng(0), frame["issue_date"]
    years = rng.choice([3, 5], ROW_COUNT)
    proxies = {
        "lagged_day": count_days(dates) + rng.integers(0, 45, ROW_COUNT),
        "seconds": (count_days(dates) - 25_569) * 86_400,
        "countdown": 44_000 - count_days(dates),
        "final_day": count_days(dates) + years * 365,
        "final_digits": (dates.dt.year + years) * 100 + dates.dt.month,
        "final_by_term": count_days(dates) + (frame["term"] * 30.44).round(),
        "batch": "b" + (count_days(dates) // 90).astype(str),
        "serial": np.cumsum(rng.integers(1, 40, ROW_COUNT)),
    }
    drifting = rng.normal(size=ROW_COUNT) + (count_days(dates) - 43_000) / 200
    loans = ingest_frame(frame.assign(**proxies, drifting=drifting, policy=dates.dt.year * 24 - 48_396))
    assert set(loans.features) == {"bureau", "dti", "term", "drifting", "policy"}
    assert get_checks(loans)["serial"] == QualityCheck.TIME_PROXY


@pytest.mark.parametrize("name", ["bureau", "dti", "size"])
def test_a_sort_key_stays_a_feature(frame, name):
    size = np.random.default_rng(0).lognormal(16, 0.6, ROW_COUNT).round()
    assert name in ingest_frame(frame.assign(size=size).sort_values(name)).features


def test_model_outputs_are_excluded_and_the_dominant_bureau_score_is_not(frame):
    log_odds, noise = logit(frame["pd"]), np.random.default_rng(0).normal(0, 0.3, ROW_COUNT)
    loans = ingest_frame(
        frame.assign(
            x1=(600 - 30 * log_odds).round(),
            x2=pd.qcut(frame["pd"], 5, labels=list("QWERT")),
            x3=expit(log_odds + noise),
            prob_vendor=100 * expit(log_odds + 3 * noise),
        )
    )
    assert list(loans.features) == ["bureau", "dti", "term"]
    assert get_checks(loans) == {
        "x1": QualityCheck.RESCALED_SCORE,
        "x2": QualityCheck.RESCALED_SCORE,
        "x3": QualityCheck.OTHER_MODEL_OUTPUT,
        "prob_vendor": QualityCheck.OTHER_MODEL_OUTPUT,
    }


def test_an_included_column_is_not_screened(frame):
    assert "x1" in ingest_frame(frame.assign(x1=-frame["pd"]), include=["x1"]).features


def test_stored_features_are_screened_against_a_new_score(frame):
    content = (
        frame.drop(columns="pd").assign(x1=logit(frame["pd"]), x2=-logit(frame["pd"])).to_csv(index=False)
    )
    schema = ingest_contents(content).loans.schema
    tables = [read_table(LoanFile("loans.csv", content.encode()))]
    loans = ingest_tables(tables, SchemaOverrides(score="x1"), schema, first_new_index=1).loans
    assert get_checks(loans) == {"x2": QualityCheck.RESCALED_SCORE}


def test_an_implausible_default_rate_is_asked_unless_declared(frame):
    flipped = frame.assign(default=1 - frame["default"])
    with pytest.raises(AmbiguityError, match="would be defaults") as error:
        ingest_frame(flipped)
    assert (error.value.code, error.value.parameters["values"]) == (ErrorCode.AMBIGUOUS_LABEL, ["0", "1"])
    assert ingest_frame(flipped, outcomes={"0": "default"}).label.sum() == frame["default"].sum()
    assert ingest_frame(flipped, outcomes={"1": "default"}).label.sum() == flipped["default"].sum()


def test_a_falling_pd_is_asked_and_a_repayment_probability_is_not(frame):
    with pytest.raises(AmbiguityError, match="higher PD in 'pd'"):
        ingest_frame(frame.assign(pd=(1 - frame["pd"]) / 4))
    assert len(ingest_frame(frame.assign(p_good=1 - frame["pd"]), score="p_good")) == ROW_COUNT


@pytest.mark.parametrize("name", ["Sampling Weight", "wgt"])
def test_sampling_weights_are_inferred(frame, name):
    weights = 4 - 3 * frame["default"]
    loans = ingest_frame(frame.assign(**{name: weights}))
    assert list(loans.weights) == list(weights)
    assert name not in loans.features
    assert get_checks(loans) == {name: QualityCheck.SAMPLING_WEIGHTS}


def test_body_weights_and_risk_weights_are_features(frame):
    rng = np.random.default_rng(0)
    loans = ingest_frame(
        frame.assign(weight=rng.normal(80, 10, ROW_COUNT), risk_weight=rng.choice([0.35, 0.75], ROW_COUNT))
    )
    assert loans.weights is None
    assert {"weight", "risk_weight"} <= set(loans.features)


def test_an_unconfirmed_weight_is_asked(frame):
    weighted = frame.assign(weight=frame.index % 3 + 1)
    with pytest.raises(AmbiguityError) as error:
        ingest_frame(weighted)
    assert error.value.code == ErrorCode.AMBIGUOUS_WEIGHT
    assert "weight" in ingest_frame(weighted, weight="none").features
    assert ingest_frame(weighted, weight="weight").weights.max() == 3


@pytest.mark.parametrize("value", [0, -2, np.nan, np.inf])
def test_an_invalid_weight_is_refused(frame, value):
    with pytest.raises(InputError, match="in 1 of 2,000 rows"):
        ingest_frame(frame.assign(sample_weight=np.where(frame.index == 5, value, 2)))


def test_role_names_ignore_annotations_and_branch_numbers_are_codes(frame):
    renamed = frame.rename(columns={"default": "Bad [1 = yes]"}).drop(columns="issue_date")
    columns = {
        "Funding Month (YYYYMM)": frame["issue_date"].dt.strftime("%Y%m"),
        "Branch No": frame.index % 30,
        "branch_visits": frame.index % 29,
    }
    schema = ingest_frame(renamed.assign(**columns)).schema
    assert schema.label == "Bad [1 = yes]"
    assert [schema.columns[name].role for name in columns] == ["date", "categorical", "numeric"]
