"""The published preprocessing against a hand calculation."""

import numpy as np
import pandas as pd
import pytest

from audit_core.modeling.preprocessing import encode_one_hot

FEATURES = pd.DataFrame(
    {
        "grade": pd.Categorical(["b", "z", None, "z", "a", None], categories=["z", "a", "b"]),
        "empty": [np.nan] * 4 + [1.0, 2.0],
        "income": [1.0, 3.0, np.nan, 5.0, np.nan, 7.0],
        "constant": [2.0] * 5 + [3.0],
    }
)
ROOT_TWO = np.sqrt(2)
# Columns: income (median 3, mean 3, variance 2), constant, grade z (the mode), grade b.
EXPECTED = np.array(
    [
        [-ROOT_TWO, 0, 0, 1],
        [0, 0, 1, 0],
        [0, 0, 1, 0],
        [ROOT_TWO, 0, 1, 0],
        [0, 0, 0, 0],
        [2 * ROOT_TWO, 1, 1, 0],
    ]
)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [(list(FEATURES), EXPECTED), (["income"], EXPECTED[:, :1]), (["grade"], EXPECTED[:, 2:])],
)
def test_one_hot_encoding_is_sparse_and_fitted_on_training_rows(columns, expected):
    matrices = encode_one_hot(FEATURES[columns][:4], np.zeros(4), FEATURES[columns][4:])
    assert [matrix.format for matrix in matrices] == ["csr", "csr"]
    assert np.vstack([matrix.toarray() for matrix in matrices]) == pytest.approx(expected)
