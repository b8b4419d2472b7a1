"""Outcomes that are blank for defaults alone, against the open loans of an immature vintage."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from audit_core.ingestion.quality.vintages import check_consecutive_vintages
from audit_core.loans.findings import QualityCheck
from tests.support import ingest_contents, require_shared_file

RNG = np.random.default_rng(0)
RISK, UNIFORM = RNG.normal(size=8000), RNG.random(8000)
IS_DEFAULT = expit(RISK - 2.2) > RNG.random(8000)
IS_REVIEW = np.arange(8000) % 2 == 1


def list_flagged_vintages(content):
    findings = check_consecutive_vintages(ingest_contents(content).loans)
    return [finding.vintage for finding in findings if finding.check == QualityCheck.UNRECORDED_DEFAULTS]


@pytest.mark.parametrize(
    ("is_open", "expected"),
    [
        pytest.param(IS_DEFAULT, ["2022"], id="every default"),
        pytest.param(IS_DEFAULT & (UNIFORM < 0.5), ["2022"], id="half of the defaults"),
        pytest.param(UNIFORM < 0.1, [], id="a random tenth"),
        pytest.param(~IS_DEFAULT & (UNIFORM < 0.5), [], id="surviving loans"),
        pytest.param(IS_DEFAULT | (UNIFORM < 0.9), [], id="no charge-off booked yet"),
        pytest.param(RISK > 0.5, [], id="riskier loans with longer terms"),
    ],
)
def test_only_blanked_defaults_are_flagged(is_open, expected):
    loans = pd.DataFrame(
        {
            "issue_date": np.where(IS_REVIEW, "2022-06-15", "2021-06-15"),
            "utilisation": RISK.round(2),
            "default": pd.Series(IS_DEFAULT, dtype="Int8").mask(IS_REVIEW & is_open),
        }
    )
    assert list_flagged_vintages(loans.to_csv(index=False)) == expected


@pytest.mark.parametrize("name", ["lendingclub_as_of_2012_12.parquet", "lendingclub_2007_2018_10k.csv"])
def test_real_immature_vintages_are_not_flagged(name):
    assert list_flagged_vintages(require_shared_file(f"data/{name}").read_bytes()) == []
