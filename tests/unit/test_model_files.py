"""Model-file loaders against hand calculations and the libraries' own predictions."""

import io
import pickle
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

from audit_core.errors import InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.readers import read_table, serialize_frame
from audit_core.ingestion.sources import LoanFile
from audit_core.model_files.loading import load_model
from audit_core.model_files.scoring import read_inputs

LOANS = pd.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "term": 36,
        "Age": [25.9, 26, None, 9999],
        "home": ["own, paid", "RENT", "free", None],
    }
)
OPTBINNING_ROWS = [
    ("age", "(-inf, 26.00)", 1),
    ("age", "[26.00, inf)", 2),
    ("age", "Special", 3),
    ("age", "Missing", 4),
    ("home", "['own, paid' 'rent']", 10),
    ("home", "<ArrowStringArray>\n['free']\nLength: 1, dtype: str", 20),
    ("home", "Special", 0),
    ("home", "Missing", 30),
]
SCORECARDPY_ROWS = [
    ("basepoints", None, 500),
    ("age", "9999", 3),
    ("age", "[-inf,26.0)%,%missing", 1),
    ("age", "[26.0,inf)", 2),
    ("home", "own, paid%,%rent", 10),
    ("home", "free%,%missing", 20),
]


def serialize_scorecard(rows, suffix="csv"):
    frame, buffer = pd.DataFrame(rows, columns=["Variable", "Bin", "Points"]), io.BytesIO()
    frame.to_csv(buffer) if suffix == "csv" else frame.to_excel(buffer)
    return buffer.getvalue()


def score_loans(content, loans=LOANS, special_values=()):
    model = load_model(LoanFile("model", content), special_values)
    inputs = read_inputs(ConcatenatedTables([read_table(serialize_frame(loans))]), model, "model")
    return model.predict_scores(inputs), model.compute_contributions(inputs)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "special_values", "expected"),
    [
        (OPTBINNING_ROWS, [9999], [11, 12, 24, 33]),
        (OPTBINNING_ROWS, [], [11, 12, 24, 32]),
        (SCORECARDPY_ROWS, [], [511, 512, 521, 523]),
        ([("age", "<= 26", 1), ("age", "26 < x <= 99", 2), ("age", "else", 3)], [], [1, 1, 3, 3]),
    ],
)
def test_scorecard_points_match_a_hand_calculation(rows, special_values, expected, suffix):
    scores, _ = score_loans(serialize_scorecard(rows, suffix), special_values=special_values)
    assert scores.tolist() == expected


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("age", ["(-inf, 30)", "[26, inf)"], "overlap"),
        ("age", ["(-inf, 26]", "[26, inf)"], "overlap"),
        ("age", ["(-inf, 26)", "(26, inf)"], "gap between"),
        ("age", ["(-inf, 20)", "[21, inf)"], "gap between"),
        ("age", ["(-inf, 26)", "[26, inf)"], "no bin holds a missing value"),
        ("age", ["(-inf, 26)", "[26, 99)", "Missing"], "no bin holds the value '9999"),
        ("age", ["(-inf, 26)", "26 to 99"], "is not an interval"),
        ("home", ["rent%,%free", "free"], "overlap in 'free'"),
        ("home", ["rent", "free", "missing"], "no bin holds the value 'own, paid'"),
        ("home", ["(-inf, 26)", "[26, inf)"], "holds text such as"),
        ("income", ["(-inf, 26)", "[26, inf)"], "lacks inputs of the model file model: 'income'"),
    ],
)
def test_invalid_scorecard_is_an_error(name, labels, message):
    with pytest.raises(InputError, match=message):
        score_loans(serialize_scorecard([(name, label, 1) for label in labels]))


@pytest.mark.parametrize("protocol", range(6))
def test_pickle_is_rejected(protocol):
    with pytest.raises(InputError, match="is a pickle"):
        load_model(LoanFile("model.txt", pickle.dumps(LOANS, protocol)))


@pytest.mark.parametrize("compression", [0, "zlib", "gzip", "bz2", "xz"])
def test_joblib_file_is_rejected(compression):
    joblib.dump(LOANS, buffer := io.BytesIO(), compress=compression)
    with pytest.raises(InputError, match="never loaded"):
        load_model(LoanFile("model.json", buffer.getvalue()))


@pytest.fixture(scope="module")
def training_data():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "debt ratio": generator.choice([0.1, 0.5, np.nan, 9999], 600),
            # Not in alphabetical order, so that the codes cannot be derived from the loans.
            "purpose": pd.Categorical(generator.choice(list("abcd"), 600), list("dbca")),
            "is_joint": generator.random(600) < 0.5,
            "term": pd.Categorical(generator.choice([36, 60], 600)),
        }
    )
    risk = (
        frame.purpose.isin(["a", "d"]) + 1.0 * frame.is_joint + (frame.term == 60) + (frame["debt ratio"] > 1)
    )
    return frame, generator.random(600) < 0.05 + 0.2 * risk


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_tree_model_matches_its_library(library, training_data, tmp_path):
    module, (frame, label), path = pytest.importorskip(library), training_data, tmp_path / "model.json"
    if library == "lightgbm":
        estimator = module.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1, min_data_per_group=5)
        estimator.fit(frame, label).booster_.save_model(path)
    else:
        estimator = module.XGBClassifier(n_jobs=1, enable_categorical=True, early_stopping_rounds=3)
        estimator.fit(frame[:400], label[:400], eval_set=[(frame[400:], label[400:])], verbose=False)
        estimator.save_model(path)
    loans = frame[frame.purpose != "b"]
    scores, contributions = score_loans(path.read_bytes(), loans.iloc[:, ::-1].astype({"purpose": "str"}))
    np.testing.assert_allclose(scores, estimator.predict_proba(loans)[:, 1], atol=1e-7)
    assert np.abs(contributions).max(axis=0).min() > 0
    assert np.ptp(np.log(scores / (1 - scores)) - contributions.sum(axis=1)) < 1e-5
    with pytest.raises(InputError, match=r"truncated|not a JSON model"):
        score_loans(path.read_bytes()[:2000], loans)


def test_missing_library_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(InputError, match="pip install lightgbm"):
        load_model(LoanFile("model.txt", b"tree\nversion=v4\n"))
