"""Seeded synthetic loans that resemble LendingClub's, with optional injected drift."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy.optimize import brentq
lazy from scipy.special import expit

from audit_core.loans.months import parse_month

# Log-odds of default per standard deviation.
EFFECTS = {"fico_n": -0.40, "dti_n": 0.30, "revenue": -0.20, "loan_amnt": 0.15}
# Level: (share, log-odds).
PURPOSES = {
    "debt_consolidation": (0.56, 0.0),
    "credit_card": (0.23, -0.05),
    "home_improvement": (0.07, -0.05),
    "other": (0.06, 0.10),
    "major_purchase": (0.03, -0.10),
    "small_business": (0.03, 0.50),
    "car": (0.02, -0.20),
}
HOME_OWNERSHIP = {"MORTGAGE": (0.50, -0.12), "RENT": (0.40, 0.14), "OWN": (0.10, 0.0)}
EMPLOYMENT = {
    "< 1 year": (0.09, 0.08),
    "1 year": (0.07, 0.05),
    **{f"{years} years": (0.055, 0.0) for years in range(2, 10)},
    "10+ years": (0.34, -0.06),
    "NI": (0.06, 0.25),
}
STATES = (
    "CA NY TX FL IL NJ PA OH GA VA NC MI MD AZ MA CO WA MN IN MO TN NV CT WI AL OR SC LA KY OK KS AR UT NM "
    "HI MS NH RI WV NE DE MT DC AK WY SD VT ME ID ND"
)
ZIP_CODE_COUNT = 900
TERM_MONTHS = 36
PD_HORIZON = 12


@dataclass(frozen=True)
class Drift:
    """The drift injected into a vintage. The defaults inject none.

    Parameters
    ----------
    fico_shift : float
        The shift of the FICO score, in standard deviations. It changes the borrower mix only.
    rate_factor : float
        The multiplier of the default rate, applied as one logit shift.
    logit_shift : float
        A further shift of the log-odds of default.
    reversed_feature : str, optional
        The key of `EFFECTS` whose effect changes sign.
    effect_scale : float
        The multiplier of every feature's effect.
    score_scale : float
        The multiplier of the score's logit. Outcomes are unchanged.
    failing_purpose : str, optional
        The purpose whose log-odds of default rise by 0.8.
    """

    fico_shift: float = 0.0
    rate_factor: float = 1.0
    logit_shift: float = 0.0
    reversed_feature: str | None = None
    effect_scale: float = 1.0
    score_scale: float = 1.0
    failing_purpose: str | None = None


DRIFT_SCENARIOS = {
    "nothing": Drift(),
    "mix": Drift(fico_shift=-0.5),
    "level": Drift(rate_factor=1.5),
    "scale": Drift(score_scale=0.6),
    "reversal": Drift(reversed_feature="dti_n"),
    "fading": Drift(effect_scale=0.5),
    "segment": Drift(failing_purpose="small_business"),
}


def generate_loans(
    vintages: Mapping[int, int],
    *,
    drift: Drift | Mapping[int, Drift] | None = None,
    seed: int = 0,
    default_rate: float = 0.156,
    score: bool = False,
    as_of: str | None = None,
    bureau: bool = False,
) -> pd.DataFrame:
    """Generate synthetic loans. Each year is drawn from its own random stream.

    Parameters
    ----------
    vintages : mapping of int to int
        The number of loans by issue year.
    drift : Drift or mapping of int to Drift, optional
        The drift by year. A single `Drift` applies to the last year.
    seed : int
        The random seed.
    default_rate : float
        The expected default rate without drift.
    score : bool
        Whether to include the lender's score, `pd`.
    as_of : str, optional
        The month at which outcomes are censored. A status and a last payment date replace `Default`, and
        `pd` predicts default within 12 months.
    bureau : bool
        Whether to include credit-bureau features, some of which are unstable.

    Returns
    -------
    DataFrame
        One row per loan.
    """
    drifts = {max(vintages): drift} if isinstance(drift, Drift) else drift or {}
    snapshot = parse_month(as_of) if as_of else None
    loans = pd.concat(
        [
            _generate_vintage(
                year,
                size,
                drifts.get(year, Drift()),
                seed,
                default_rate,
                snapshot,
                bureau,
                year - min(vintages),
            )
            for year, size in vintages.items()
        ],
        ignore_index=True,
    )
    loans.insert(0, "id", np.arange(1, len(loans) + 1))
    return loans if score else loans.drop(columns="pd")


def _generate_vintage(
    year: int,
    size: int,
    drift: Drift,
    seed: int,
    rate: float,
    snapshot: int | None,
    bureau: bool,
    years_elapsed: int,
) -> pd.DataFrame:
    rng = np.random.default_rng([seed, year])
    issued = year * 12 + np.sort(rng.integers(12, size=size))
    z = dict(zip(EFFECTS, rng.standard_normal((len(EFFECTS), size)), strict=True))
    z["loan_amnt"] = 0.4 * z["revenue"] + np.sqrt(0.84) * z["loan_amnt"]
    categories, other_log_odds = _generate_categories(rng, size)
    columns = {"issue_d": _format_months(issued), **categories}
    if bureau:
        bureau_columns, effect = _generate_bureau_features(
            rng, np.asarray(categories["purpose"]), years_elapsed + issued % 12 / 12
        )
        columns |= bureau_columns
        other_log_odds += effect

    # The intercept is set on the undrifted mix, so that a worse mix raises the default rate.
    intercept = _solve_intercept(other_log_odds + sum(EFFECTS[name] * z[name] for name in EFFECTS), rate)
    z["fico_n"] = z["fico_n"] + drift.fico_shift
    model_log_odds = other_log_odds + sum(EFFECTS[name] * z[name] for name in EFFECTS)
    true_log_odds = (
        model_log_odds - 2 * EFFECTS[name] * z[name] if (name := drift.reversed_feature) else model_log_odds
    )
    true_log_odds = true_log_odds * drift.effect_scale
    true_log_odds = (
        true_log_odds
        + _solve_intercept(true_log_odds, expit(intercept + model_log_odds).mean() * drift.rate_factor)
        + drift.logit_shift
    )
    true_log_odds = true_log_odds + 0.8 * (np.asarray(categories["purpose"]) == drift.failing_purpose)
    defaulted = rng.random(size) < expit(true_log_odds)

    columns |= {
        "revenue": np.round(np.exp(11.05 + 0.5 * z["revenue"]), -2),
        "dti_n": np.round(np.clip(18 + 7 * z["dti_n"], 0, None), 2),
        "loan_amnt": np.clip(np.round(np.exp(9.35 + 0.55 * z["loan_amnt"]) / 25) * 25, 1000, 40000),
        "fico_n": np.clip(np.round((700 + 30 * z["fico_n"]) / 5) * 5 + 2, 302, 847),
    }
    probability = expit(intercept + model_log_odds)
    if snapshot is None:
        columns["Default"] = defaulted.astype(np.int8)
    else:
        columns |= _censor_at_snapshot(rng, issued, defaulted, snapshot)
        probability = probability * _compute_default_timing()[: PD_HORIZON + 1].sum()
    columns["pd"] = np.round(expit(np.log(probability / (1 - probability)) * drift.score_scale), 5)
    return pd.DataFrame(columns)


def _solve_intercept(log_odds: np.ndarray, rate: float) -> float:
    return brentq(lambda shift: expit(log_odds + shift).mean() - rate, -15, 15, xtol=1e-6)


def _generate_categories(rng: np.random.Generator, size: int) -> tuple[dict[str, object], np.ndarray]:
    columns: dict[str, object] = {}
    effect = np.zeros(size)
    for name, levels in (
        ("emp_length", EMPLOYMENT),
        ("purpose", PURPOSES),
        ("home_ownership_n", HOME_OWNERSHIP),
    ):
        share, log_odds = np.array(list(levels.values())).T
        codes = rng.choice(len(levels), size, p=share / share.sum())
        columns[name] = pd.Categorical.from_codes(codes, list(levels))
        effect += log_odds[codes]
    geography_rng, states = np.random.default_rng(ZIP_CODE_COUNT), STATES.split()
    weight = geography_rng.lognormal(0, 1, ZIP_CODE_COUNT)
    state = (geography_rng.random(ZIP_CODE_COUNT) ** 2 * len(states)).astype(int)
    zip_effects = geography_rng.normal(0, 0.08, len(states))[state] + geography_rng.normal(
        0, 0.05, ZIP_CODE_COUNT
    )
    zip_code = rng.choice(ZIP_CODE_COUNT, size, p=weight / weight.sum())
    columns["addr_state"] = pd.Categorical.from_codes(state[zip_code], states)
    columns["zip_code"] = pd.Categorical.from_codes(
        zip_code, [f"{code + 10:03d}xx" for code in range(ZIP_CODE_COUNT)]
    )
    return columns, effect + zip_effects[zip_code]


def _generate_bureau_features(
    rng: np.random.Generator, purpose: np.ndarray, years: np.ndarray
) -> tuple[dict[str, object], np.ndarray]:
    """Four near-duplicates, a drifting mean, an effect that reverses by purpose, a censored count, noise."""
    size = len(purpose)
    usage, seeking, velocity = rng.standard_normal((3, size))
    delinquencies = rng.poisson(0.3, size)
    columns: dict[str, object] = {
        name: np.round(np.clip(55 + 20 * usage + rng.normal(0, 2, size), 0, None), 1)
        for name in ("revol_util", "bc_util", "il_util", "all_util")
    }
    columns |= {
        "mths_since_recent_inq": np.round(np.clip(14 - 2 * years - 4 * seeking, 0, None)),
        "spend_velocity": np.round(np.exp(0.4 * velocity), 2),
        "delinq_2yrs": delinquencies,
        "mths_since_last_record": np.where(rng.random(size) < 0.8, np.nan, rng.integers(1, 120, size)),
        "total_acc": rng.poisson(24, size),
    }
    refinancing = np.isin(purpose, ["debt_consolidation", "credit_card"])
    effect = (
        0.25 * usage + 0.12 * seeking + np.where(refinancing, 0.25, -0.30) * velocity + 0.2 * delinquencies
    )
    return columns, effect


def _compute_default_timing() -> np.ndarray:
    """Return the probability that a default's last payment falls in each month on book."""
    months = np.arange(TERM_MONTHS)
    weight = (months + 0.5) * np.exp(-months / 8)
    return weight / weight.sum()


def _censor_at_snapshot(
    rng: np.random.Generator, issued: np.ndarray, defaulted: np.ndarray, snapshot: int
) -> dict[str, object]:
    months_to_repayment = np.minimum(np.ceil(rng.gamma(2, 18, len(issued))), TERM_MONTHS).astype(int)
    closing_month = issued + np.where(
        defaulted, rng.choice(TERM_MONTHS, len(issued), p=_compute_default_timing()), months_to_repayment
    )
    status = np.where(closing_month > snapshot, 2, defaulted.astype(int))
    return {
        "loan_status": pd.Categorical.from_codes(status, ["Fully Paid", "Charged Off", "Current"]),
        "last_pymnt_d": _format_months(np.minimum(closing_month, snapshot)),
    }


def _format_months(months: np.ndarray) -> pd.Series:
    distinct, codes = np.unique(months, return_inverse=True)
    texts = pd.Series([f"{pd.Timestamp(month // 12, month % 12 + 1, 1):%b-%Y}" for month in distinct])
    return texts.take(codes).reset_index(drop=True)
