"""Champion against challenger, from the loans to the outputs."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from audit_core import run_audit
from audit_core.reporting.sections.comparison import build_models_section, format_comparison
from tests.report_support import assert_charts_translate
from tests.support import QUICK_PROTOCOL


@pytest.fixture(scope="module")
def loans(loan_frame):
    """Challengers: points that fall with risk and are blank in every tenth row, and grades with A worst."""
    noise = np.random.default_rng(0).normal(size=len(loan_frame))
    points = (600 - 40 * (logit(loan_frame["pd"]) + noise)).round()
    return loan_frame.assign(
        points=points.mask(loan_frame.index % 10 == 0),
        rating=pd.qcut(loan_frame["pd"], 5, labels=list("EDCBA")).astype(str),
        sampling_weight=loan_frame.index % 3 + 1,
    )


@pytest.fixture(scope="module")
def result(loans):
    return run_audit(
        loans, protocol=QUICK_PROTOCOL, score=["pd", "points", "rating"], weight="sampling_weight"
    )


def test_differences_match_scikit_learn_on_the_loans_that_both_score(loans, result):
    target = loans[loans["issue_d"].astype(str).str.contains("2014")]
    risks = {"points": -target["points"].dropna(), "rating": -target["rating"].map(ord)}
    assert [record["challenger"] for record in result.comparisons] == list(risks)
    for record, risk in zip(result.comparisons, risks.values(), strict=True):
        rows = target.loc[risk.index]
        champion_auc, challenger_auc = (
            roc_auc_score(rows["Default"], score, sample_weight=rows["sampling_weight"])
            for score in (rows["pd"], risk)
        )
        assert record["gini_difference"] == pytest.approx(2 * (challenger_auc - champion_auc))


def test_section_lists_every_model_and_names_the_worse_one(result):
    section = build_models_section(result.review, result.protocol)
    assert_charts_translate([section])
    assert "'points' ranks risk worse than the champion 'pd'" in section.finding
    assert [row["Model"] for row in section.main_table.rows] == ["pd", "points", "rating"]
    assert section.main_table.rows[0]["Status"].verdict == "Red"


def test_significance_is_corrected_for_the_number_of_challengers(result):
    comparison = result.review.comparisons[0].copy_with(p_value=0.03)
    assert "do not differ significantly" in format_comparison(comparison, result.review)


def test_challenger_developed_on_the_review_vintage_gets_no_conclusion(loans, cli, tmp_path):
    loans.drop(columns=["rating", "sampling_weight"]).to_csv(tmp_path / "loans.csv", index=False)
    models = [{"name": "current", "score": "pd"}, {"name": "refit", "score": "points", "development": "2014"}]
    (tmp_path / "protocol.toml").write_text(QUICK_PROTOCOL.apply_settings(models=models).to_toml())
    arguments = "audit", tmp_path / "loans.csv", "--protocol", tmp_path / "protocol.toml"
    assert "'refit' cannot be fairly compared" in " ".join(cli(*arguments)[1].split())
    (record,) = json.loads(cli(*arguments, "--json")[1])["comparisons"]
    assert list(record) == ["champion", "challenger", "gini_difference", "low", "high", "p_value"]
    assert (record["champion"], record["challenger"]) == ("current", "refit")
