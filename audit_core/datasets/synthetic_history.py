"""Seeded synthetic loans with monthly performance, with optional injected drift."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
lazy from scipy.optimize import brentq

from audit_core.datasets.delinquency_chain import (
    PD_HORIZON,
    ChainState,
    compute_default_probability,
    simulate_paths,
)
from audit_core.errors import ErrorCode, InputError
from audit_core.loans.history import PerformanceHistory, StateCode
from audit_core.loans.months import format_month, parse_month

# The log of the entry hazard, per standard deviation.
EFFECTS = {"fico": -0.60, "dti": 0.35, "income": -0.25, "loan_amount": 0.15}
# Level: (share, log of the entry hazard).
CHANNELS = {"branch": (0.40, -0.15), "online": (0.35, 0.0), "broker": (0.25, 0.20)}
GRADE_NAMES = ("A", "B", "C", "D", "E", "F", "G")
# The boundaries between grades, in the log of the entry hazard relative to an average borrower's.
GRADE_BOUNDARIES = np.array([-1.0, -0.5, 0.0, 0.5, 1.0, 1.5])
GRADE_VOLATILITY = 0.1
GRADE_SHIFT_PER_LATE_MONTH = 0.5
MIN_TERM_MONTHS = PD_HORIZON + 1
STATUS_NAMES = ("Current", "Late", "Late", "Late", "Late", "Charged Off", "Paid Off")


@dataclass(frozen=True)
class HistoryDrift:
    """The drift injected into the loans originated from a given month. The defaults inject none.

    Parameters
    ----------
    start : str, optional
        The first origination month affected, such as "2024-01". By default, every month is.
    entry_factor : float
        The multiplier of the monthly probability that a current loan becomes 30 days past due.
    roll_factor : float
        The multiplier of the monthly probability that a delinquent loan rolls to the next state.
    timing_shift : float
        Moves delinquency to earlier ages, or to later ages if negative, and keeps the 12-month default
        rate. The entry hazard at age 0 changes by the factor exp(`timing_shift`) relative to age 12.
    fico_shift : float
        The shift of the FICO score, in standard deviations. It changes the borrower mix only.
    channel : str, optional
        The only channel to which `entry_factor` and `roll_factor` apply: branch, online or broker.
    affects_live_loans : bool
        Whether `entry_factor` applies to all loans from the calendar month `start` on, whatever their
        origination month.
    """

    start: str | None = None
    entry_factor: float = 1.0
    roll_factor: float = 1.0
    timing_shift: float = 0.0
    fico_shift: float = 0.0
    channel: str | None = None
    affects_live_loans: bool = False


HISTORY_DRIFT_SCENARIOS = {
    "nothing": HistoryDrift("2024-01"),
    "mix": HistoryDrift("2024-01", fico_shift=-0.5),
    "level": HistoryDrift("2024-01", entry_factor=1.5),
    "roll": HistoryDrift("2024-01", roll_factor=1.3),
    "timing": HistoryDrift("2024-01", timing_shift=1.5),
    "segment": HistoryDrift("2024-01", entry_factor=3, channel="broker"),
}


@dataclass(frozen=True)
class SyntheticHistory:
    """Generated loans and their performance up to the as-of month.

    Attributes
    ----------
    loans : DataFrame
        One row per loan: `loan_id`, `origination_month`, features, `grade` and the lender's 12-month `pd`.
    origination_months : ndarray of int
        Each loan's origination month, as a month index.
    eventual_defaults : ndarray of bool
        Whether each loan reaches 90 days past due within 12 months, even if that is after the as-of month.
    as_of : int
        The month index of the latest period.
    """

    loans: pd.DataFrame
    origination_months: np.ndarray
    eventual_defaults: np.ndarray
    as_of: int
    # Both have the shape (n_loans, n_ages), and continue past `as_of`.
    _paths: np.ndarray
    _grades: np.ndarray

    @cached_property
    def performance(self) -> pd.DataFrame:
        """One row per loan and month: `loan_id`, `period`, `days_past_due`, `status`, `balance`, `grade`."""
        rows, ages = np.nonzero(self._is_observed)
        states = self._paths[rows, ages]
        is_repaid = states == ChainState.REPAID
        remaining_share = 1 - (ages - states) / (self._paths.shape[1] - 1)
        balances = np.where(is_repaid, 0, self.loans["loan_amount"].to_numpy()[rows] * remaining_share)
        return pd.DataFrame(
            {
                "loan_id": self.loans["loan_id"].to_numpy()[rows],
                "period": _format_months(self.origination_months[rows] + ages),
                "days_past_due": np.where(is_repaid, 0, 30 * states.astype(np.int16)),
                "status": pd.array(STATUS_NAMES, dtype="str").take(states),
                "balance": balances.round().astype(np.int32),
                "grade": pd.array(GRADE_NAMES, dtype="str").take(self._grades[rows, ages]),
            }
        )

    @cached_property
    def history(self) -> PerformanceHistory:
        """The same records as `performance`, as arrays."""
        codes = np.array([0, 30, 60, 90, 120, StateCode.CHARGED_OFF, StateCode.REPAID], dtype=np.int16)
        first_period = int(self.origination_months[0])
        states = np.where(self._is_observed, codes[self._paths], np.int16(StateCode.UNOBSERVED))
        ages = [0, PD_HORIZON]
        return PerformanceHistory(
            states=states[:, : self.as_of - first_period + 1],
            first_period=first_period,
            as_of=self.as_of,
            grades=np.where(self._is_observed[:, ages], self._grades[:, ages], -1).astype(np.int16),
            grade_names=GRADE_NAMES,
        )

    @cached_property
    def _is_observed(self) -> np.ndarray:
        is_observed = np.arange(self._paths.shape[1]) <= (self.as_of - self.origination_months)[:, None]
        is_observed[:, 1:] &= self._paths[:, :-1] < ChainState.CHARGED_OFF
        return is_observed


def generate_history(
    first_month: str = "2022-01",
    as_of: str = "2024-06",
    *,
    loans_per_month: int = 1500,
    last_month: str | None = None,
    drift: HistoryDrift | None = None,
    seed: int = 0,
    default_rate: float = 0.06,
    seasonality: float = 0.1,
    cohort_volatility: float = 0.04,
    term_months: int = 24,
) -> SyntheticHistory:
    """Generate loans and their monthly performance, with cures, prepayment and charge-off.

    Each origination month has its own random stream, so a later `as_of` only appends loans and records.

    Parameters
    ----------
    first_month, as_of : str
        The first origination month and the latest period, such as "2022-01".
    loans_per_month : int
        The number of loans originated in each month.
    last_month : str, optional
        The last origination month. By default, and at the latest, `as_of`.
    drift : HistoryDrift, optional
        The injected drift. The lender's `pd` reflects a change of borrower mix, and no other drift.
    seed : int
        The random seed.
    default_rate : float
        The share of loans that reach 90 days past due within 12 months without drift, up to 0.5.
    seasonality : float
        The relative amplitude of the entry hazard over the calendar year. It peaks in January.
    cohort_volatility : float
        The standard deviation of the log of each origination month's random entry hazard multiplier.
    term_months : int
        The age of a loan's last record, at least 13. A loan that is still current is then repaid.

    Returns
    -------
    SyntheticHistory
        The tables `loans` and `performance`, and each loan's eventual outcome.

    Raises
    ------
    InputError
        If a parameter is out of range.
    """
    drift = drift or HistoryDrift()
    as_of_index = _require_month("as_of", as_of)
    last_index = min(_require_month("last_month", last_month or as_of), as_of_index)
    months = np.arange(_require_month("first_month", first_month), last_index + 1)
    for is_valid, message in (
        (len(months) > 0, f"first_month ({first_month}) must not be after last_month or as_of."),
        (loans_per_month > 0, f"loans_per_month must be positive, not {loans_per_month}."),
        (0 < default_rate <= 0.5, f"default_rate must be above 0 and at most 0.5, not {default_rate}."),
        (
            term_months >= MIN_TERM_MONTHS,
            f"term_months must be at least {MIN_TERM_MONTHS}, not {term_months}.",
        ),
        (0 <= seasonality <= 1, f"seasonality must be from 0 to 1, not {seasonality}."),
        (drift.entry_factor >= 0, f"entry_factor must be at least 0, not {drift.entry_factor}."),
        (drift.roll_factor >= 0, f"roll_factor must be at least 0, not {drift.roll_factor}."),
        (drift.channel in (None, *CHANNELS), f"channel must be in {list(CHANNELS)}, not '{drift.channel}'."),
    ):
        if not is_valid:
            raise InputError(message, code=ErrorCode.INVALID_SETTING)

    origination_months = months.repeat(loans_per_month)
    ages = np.arange(term_months + 1)[:, None]
    cohorts = [_draw_cohort(seed, int(month), loans_per_month, len(ages)) for month in months]
    cohort_effects, channels, z, uniform_draws, grade_steps = (
        np.concatenate(arrays, axis=-1) for arrays in zip(*cohorts, strict=True)
    )
    start = _require_month("start", drift.start or first_month)
    is_drifted = origination_months >= start
    is_in_channel = channels == list(CHANNELS).index(drift.channel) if drift.channel else True
    is_affected = is_drifted & is_in_channel
    is_entry_affected = (
        is_in_channel & (origination_months + ages >= start) if drift.affects_live_loans else is_affected
    )
    z[0] += drift.fico_shift * is_drifted
    log_risks = np.array(list(EFFECTS.values())) @ z + np.array(list(CHANNELS.values()))[channels, 1]
    risks = np.exp(log_risks)

    age_curve = _calibrate_age_curve(ages, default_rate, timing_shift=0)
    entry_hazards = (
        np.where(is_drifted, _calibrate_age_curve(ages, default_rate, drift.timing_shift), age_curve)
        * (1 + seasonality * np.cos(2 * np.pi * (months + ages) / 12)).repeat(loans_per_month, axis=1)
        * (
            risks
            * np.exp(cohort_volatility * cohort_effects)
            * np.where(is_entry_affected, drift.entry_factor, 1)
        )
    )
    paths = simulate_paths(entry_hazards, np.where(is_affected, drift.roll_factor, 1), uniform_draws)

    grade_steps[0] = 0
    late_months = np.where(paths == ChainState.REPAID, 0, paths)
    grades = np.digitize(
        log_risks + GRADE_VOLATILITY * grade_steps.cumsum(axis=0) + GRADE_SHIFT_PER_LATE_MONTH * late_months,
        GRADE_BOUNDARIES,
    ).astype(np.int8)
    loans = pd.DataFrame(
        {
            "loan_id": np.arange(1, len(risks) + 1),
            "origination_month": _format_months(origination_months),
            "channel": pd.array(list(CHANNELS), dtype="str").take(channels),
            "fico": np.clip(700 + 35 * z[0], 300, 850).round().astype(int),
            "dti": np.clip(22 + 6 * z[1], 0, None).round(1),
            "income": np.exp(11.05 + 0.45 * z[2]).round(-2).astype(int),
            "loan_amount": np.exp(9.2 + 0.5 * z[3]).round(-2).astype(int),
            "grade": pd.array(GRADE_NAMES, dtype="str").take(grades[0]),
            "pd": compute_default_probability(risks, age_curve).round(5),
        }
    )
    eventual_defaults = (paths[: PD_HORIZON + 1] == ChainState.LATE_90).any(axis=0)
    return SyntheticHistory(loans, origination_months, eventual_defaults, as_of_index, paths.T, grades.T)


def _require_month(parameter: str, text: str) -> int:
    if (month := parse_month(text)) is None:
        raise InputError(
            f"{parameter} must be a month such as 2024-01, not '{text}'.", code=ErrorCode.INVALID_SETTING
        )
    return month


def _draw_cohort(seed: int, month: int, loan_count: int, age_count: int) -> tuple[np.ndarray, ...]:
    """Return one origination month's random numbers, with the loans on the last axis."""
    rng = np.random.default_rng([seed, month])
    return (
        np.full(loan_count, rng.standard_normal()),
        rng.choice(len(CHANNELS), loan_count, p=[share for share, _ in CHANNELS.values()]),
        rng.standard_normal((len(EFFECTS), loan_count)),
        rng.random((age_count, loan_count), dtype=np.float32),
        rng.standard_normal((age_count, loan_count), dtype=np.float32),
    )


def _calibrate_age_curve(ages: np.ndarray, default_rate: float, timing_shift: float) -> np.ndarray:
    """Return the entry hazard by age at which the undrifted borrower mix defaults at `default_rate`."""
    # The hazard rises to a peak near age 7, and then declines.
    shape = (ages + 2) * np.exp(-ages / 9 - timing_shift * np.minimum(ages, PD_HORIZON) / PD_HORIZON)
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    shares, channel_effects = np.array(list(CHANNELS.values())).T
    risks = np.exp(channel_effects[:, None] + np.linalg.norm(list(EFFECTS.values())) * nodes)

    def compute_excess_rate(log_scale: float) -> float:
        probabilities = compute_default_probability(risks, np.exp(log_scale) * shape)
        return shares @ probabilities @ weights / weights.sum() - default_rate

    return np.exp(brentq(compute_excess_rate, -30, 10, xtol=1e-6)) * shape


def _format_months(months: np.ndarray) -> pd.api.extensions.ExtensionArray:
    first_month = months.min()
    texts = [format_month(month) for month in range(first_month, months.max() + 1)]
    return pd.array(texts, dtype="str").take(months - first_month)
