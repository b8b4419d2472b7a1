"""Several models in one audit."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from audit_core import InputError, Protocol, inspect_loans, run_audit
from audit_core.reporting.model_summaries import format_model_lines
from audit_core.results import AuditResult
from audit_core.runs.planning import plan_run
from audit_core.runs.preparation import RunRequest
from audit_core.storage.workspace import Workspace
from tests.support import FORMAT_1_RUNS

QUICK = {"families": ["logreg"], "source": 2020, "target": 2021}


@pytest.fixture(scope="module")
def loans():
    rng, row_count = np.random.default_rng(0), 5000
    income, debt, noise = rng.normal(size=(3, row_count))
    is_review = np.arange(row_count) >= row_count // 2
    logit = -1.8 - 0.8 * income + 0.6 * debt
    return pd.DataFrame(
        {
            "issue_date": np.where(is_review, "2021-06-15", "2020-06-15"),
            "income": income,
            "debt": debt,
            "default": (rng.random(row_count) < expit(logit)).astype(int),
            "main": expit(logit),
            "rating": pd.qcut(logit, 7, labels=list("ABCDEFG")).astype(str),
            "decayed": expit(logit + 0.2 * noise - 0.9 * is_review),
            "partial": np.where(np.arange(row_count) % 100, expit(logit + 0.3 * noise), -999),
        }
    )


@pytest.fixture(scope="module")
def result(loans):
    return run_audit(loans, score=["main", "decayed", "partial"], grade="rating", **QUICK)


def test_each_model_has_its_own_verdict(result):
    assert list(result.models) == ["main", "decayed", "partial"]
    assert result.models["main"]["verdict"]["status"] != "adverse"
    assert result.models["decayed"]["verdict"]["status"] == "adverse"
    assert list(format_model_lines(result.review, result.protocol)) == list(result.models)
    assert json.loads(json.dumps(result.models))["decayed"]["role"] == "challenger"


def test_no_model_column_is_a_feature(result):
    assert result.review.features == ["income", "debt"]
    assert [(model.name, model.grade) for model in result.protocol.models] == [
        ("main", "rating"),
        ("decayed", None),
        ("partial", None),
    ]


@pytest.mark.parametrize(("model", "column"), [("score", "main"), ("decayed",) * 2, ("partial",) * 2])
def test_auroc_of_each_model_matches_scikit_learn(loans, result, model, column):
    rows = loans[(loans.issue_date > "2021") & (loans[column] >= 0)]
    measure = result.measures.query("context == 'temporal' and metric == 'auroc' and model == @model")
    assert measure.value.item() == pytest.approx(roc_auc_score(rows.default, rows[column]))


def test_challenger_review_equals_its_review_as_the_only_model(loans, result):
    alone = run_audit(loans[["issue_date", "income", "debt", "default", "decayed"]], score="decayed", **QUICK)
    fields = {"audit", "verdicts", "population", "timeline", "segments", "recalibration", "waterfall"}
    challenger = result.review.challengers["decayed"]
    assert challenger.model_dump_json(include=fields) == alone.review.model_dump_json(include=fields)


def test_portfolio_remembers_the_models_that_a_protocol_declares(loans, tmp_path):
    protocol = Protocol.from_toml(
        b'[[models]]\nname = "Application"\nscore = "main"\ngrade = "rating"\n'
        b'[[models]]\nname = "Next"\nscore = "Decayed"\napproved_gini = 0.5\n'
    )
    options = {"workspace": tmp_path, "portfolio": "retail"}
    first = run_audit(loans.drop(columns="partial"), protocol=protocol, **options, **QUICK)
    second = run_audit(**options)
    assert list(second.models) == ["Application", "Next"]
    assert second.protocol.models == first.protocol.models
    baselines = second.measures.query("metric == 'auroc' and value == 0.75")
    assert list(baselines.model) == ["Next"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": ["main", "Main"]}, "more than one model"),
        ({"score": ["main", "default"]}, "both the label and"),
        ({"score": ["main", "decayd"]}, "Did you mean 'decayed'"),
        ({"grade": "rating"}, "belongs to no score"),
        ({"models": [{"name": "a", "score": "main"}, {"name": "a", "score": "decayed"}]}, "the name 'a'"),
        ({"models": [{"name": "a", "score": "main"}, {"name": "rf", "score": "decayed"}]}, "named 'rf'"),
    ],
)
def test_invalid_models_are_rejected(loans, options, message):
    with pytest.raises(InputError, match=message):
        run_audit(loans, **options, **QUICK)


def test_grades_of_other_loans_are_rejected(loans):
    rating = loans.rating.mask(loans.issue_date > "2021", np.roll(loans.rating, 1))
    with pytest.raises(InputError, match="contradicts the grade 'rating' in 2021"):
        run_audit(loans.assign(rating=rating), score="main", grade="rating", **QUICK)


def test_copy_of_a_challenger_on_another_scale_is_no_feature(loans):
    summary = inspect_loans(loans.assign(band=600 - 20 * np.log(loans.decayed)), score=["main", "decayed"])
    assert summary.columns["band"].role == "excluded"


def test_grades_reversed_in_one_vintage_are_rejected(loans):
    names = sorted(loans.rating.unique())
    reversed_rating = loans.rating.map(dict(zip(names, reversed(names), strict=True)))
    rating = loans.rating.mask(loans.issue_date > "2021", reversed_rating)
    with pytest.raises(InputError, match="opposite order"):
        run_audit(loans.assign(rating=rating), score="main", grade="rating", **QUICK)


def test_swapped_grades_are_rejected(loans):
    swapped = loans.assign(rating=loans.rating.replace({"B": "E", "E": "B"}))
    with pytest.raises(InputError, match="rises from grade A to B, but falls from B to C"):
        run_audit(swapped, score="main", grade="rating", **QUICK)


def test_scores_far_from_their_grade_are_rejected(loans):
    rating = loans.rating.mask((loans.rating == "G") & (loans.index % 5 == 0), "A")
    with pytest.raises(InputError, match="more than 2 grades from their own"):
        run_audit(loans.assign(rating=rating), score="main", grade="rating", **QUICK)


def test_challenger_overwritten_after_default_is_rejected(loans):
    with pytest.raises(InputError, match="'decayed' is blank"):
        inspect_loans(
            loans.assign(decayed=loans.decayed.mask((loans.default == 1) & (loans.index % 2 == 0))),
            score=["main", "decayed"],
        )


@pytest.mark.parametrize("name", ["decayed", "partial"])
def test_benchmarks_are_fitted_once_for_all_models(result, name):
    def list_benchmark_aurocs(review):
        return [row for row in review.audit.measures if (row.model, row.metric) == ("logreg", "auroc")][:2]

    assert list_benchmark_aurocs(result.review.challengers[name]) == list_benchmark_aurocs(result.review)


def test_score_of_a_format_1_run_is_its_champion(format_1_workspace):
    workspace = Workspace(format_1_workspace)
    run = workspace.load_snapshot().runs[FORMAT_1_RUNS["audit"][0]]
    models = AuditResult(workspace.load_review(run), run.manifest.protocol).models
    assert {name: model["role"] for name, model in models.items()} == {"pd": "champion"}


def test_score_of_a_format_1_portfolio_is_its_champion(format_1_workspace):
    workspace = Workspace(format_1_workspace)
    name = workspace.load_snapshot().runs[FORMAT_1_RUNS["audit"][0]].manifest.portfolio_name
    run, _ = plan_run(workspace, RunRequest("audit", [], portfolio=name))
    assert [(model.name, model.score) for model in run.manifest.protocol.models] == [("pd", "pd")]


def test_single_setting_overrides_the_definition_of_the_champion():
    protocol = Protocol(models=[{"name": name, "score": name, "approved_gini": 0.5} for name in "ab"])
    protocol = protocol.apply_settings(approved_gini=0.6)
    assert [protocol.select_model(name).approved_gini for name in "ab"] == [0.6, 0.5]
