"""Seeded synthetic features whose stability is known, over eight equal periods."""

import numpy as np
import pandas as pd
lazy from scipy.special import expit

UNSTABLE_FEATURES = ("reversing", "fading", "drifting")
STABLE_FEATURES = ("strong", "weak", "skewed", "zero_heavy", "u_shaped", "noise")
DUPLICATE_FEATURES = ("duplicate_1", "duplicate_2", "duplicate_3", "duplicate_4")


def generate_features(
    loans: int, *, features: int = 14, seed: int = 0, base_rate_trend: float = 0.0
) -> pd.DataFrame:
    """Generate unstable, stable and duplicate features, and `segment`.

    Parameters
    ----------
    loans : int
        The number of rows.
    features : int
        The number of features. Those beyond 14 are weak or noise.
    seed : int
        The random seed.
    base_rate_trend : float
        The change in the log-odds of default from the first period to the last.

    Returns
    -------
    DataFrame
        The features, `issue_d` and `Default`.
    """
    rng = np.random.default_rng([seed, loans])
    period = np.arange(loans) * 8 // loans
    time, salaried = period / 7, rng.random(loans) < 0.5
    z = dict(
        zip((*UNSTABLE_FEATURES, *STABLE_FEATURES, "shared"), rng.standard_normal((10, loans)), strict=True)
    )
    columns = {
        **{name: z[name] for name in (*UNSTABLE_FEATURES, *STABLE_FEATURES)},
        **{name: z["shared"] + 0.1 * rng.standard_normal(loans) for name in DUPLICATE_FEATURES},
        "drifting": z["drifting"] + time,
        "skewed": np.exp(1.5 * z["skewed"]),
        "zero_heavy": np.maximum(z["zero_heavy"] - 0.7, 0),
    }
    log_odds = (
        np.where(salaried, 0.35, -0.30) * z["reversing"]
        + 0.5 * (1 - time) * z["fading"]
        + 0.2 * columns["drifting"]
        + 0.7 * z["strong"]
        + 0.1 * z["weak"]
        + 0.3 * z["skewed"]
        + 0.5 * columns["zero_heavy"]
        + 0.2 * z["u_shaped"] ** 2
        + 0.35 * z["shared"]
        + base_rate_trend * (time - 0.5)
    )
    for number in range(features - len(columns) - 1):
        columns[f"other_{number + 1}"] = rng.standard_normal(loans)
        log_odds += (0.12 if number % 4 == 0 else 0.0) * columns[f"other_{number + 1}"]
    return pd.DataFrame(
        {
            "issue_d": [f"{2020 + quarter // 4}Q{quarter % 4 + 1}" for quarter in period],
            "segment": np.where(salaried, "salaried", "gig"),
            **{name: values.round(4) for name, values in columns.items()},
            "Default": (rng.random(loans) < expit(log_odds - 2.1)).astype(np.int8),
        }
    )
