"""A monthly Markov chain of delinquency: its simulation, and its exact probability of default."""

from enum import IntEnum

import numpy as np

PD_HORIZON = 12
MAX_ENTRY_HAZARD = 0.9
PREPAYMENT_HAZARD = 0.012
# The monthly probabilities of rolling forward and of curing, indexed by `ChainState`. The remainder stays.
ROLL_RATES = np.array([0, 0.45, 0.68, 0.80, 0.85, 0, 0])
CURE_RATES = np.array([0, 0.40, 0.17, 0.08, 0.04, 0, 0])
MAX_ROLL_RATE = 0.98


class ChainState(IntEnum):
    """A loan's state. Up to `CHARGED_OFF`, the value is the number of months in arrears."""

    CURRENT = 0
    LATE_30 = 1
    LATE_60 = 2
    LATE_90 = 3
    LATE_120 = 4
    CHARGED_OFF = 5
    REPAID = 6


def simulate_paths(
    entry_hazards: np.ndarray, roll_factors: np.ndarray, uniform_draws: np.ndarray
) -> np.ndarray:
    """Simulate each loan's states. A loan that is current at the last age is repaid.

    Parameters
    ----------
    entry_hazards : ndarray, shape (n_ages, n_loans)
        The probability that a current loan is 30 days past due at each age. Age 0 is ignored.
    roll_factors : ndarray, shape (n_loans,)
        The multiplier of `ROLL_RATES`. Cures and stays share the remainder in their original proportion.
    uniform_draws : ndarray, shape (n_ages, n_loans)
        Random numbers in [0, 1).

    Returns
    -------
    ndarray of int8, shape (n_ages, n_loans)
        Values of `ChainState`.
    """
    paths = np.zeros(entry_hazards.shape, dtype=np.int8)
    for age in range(1, len(paths)):
        previous, draw = paths[age - 1], uniform_draws[age]
        is_current = previous == ChainState.CURRENT
        roll_rate = np.minimum(ROLL_RATES[previous] * roll_factors, MAX_ROLL_RATE)
        cure_rate = CURE_RATES[previous] * (1 - roll_rate) / (1 - ROLL_RATES[previous])
        worsens = draw < np.where(is_current, np.minimum(entry_hazards[age], MAX_ENTRY_HAZARD), roll_rate)
        repayment_hazard = 1 if age == len(paths) - 1 else PREPAYMENT_HAZARD
        paths[age] = np.select(
            [worsens, is_current & (draw >= 1 - repayment_hazard), draw >= 1 - cure_rate],
            [previous + 1, ChainState.REPAID, ChainState.CURRENT],
            previous,
        )
    return paths


def compute_default_probability(risks: np.ndarray, age_curve: np.ndarray) -> np.ndarray:
    """Return the probability of reaching 90 days past due by `PD_HORIZON`.

    A loan's entry hazard at an age is its element of `risks` times `age_curve[age]`.
    """
    current, late_30, late_60, defaulted = np.ones_like(risks), 0.0, 0.0, np.zeros_like(risks)
    stay_rates = 1 - ROLL_RATES - CURE_RATES
    for age in range(1, PD_HORIZON + 1):
        hazard = np.minimum(risks * age_curve[age], MAX_ENTRY_HAZARD)
        current, late_30, late_60, defaulted = (
            current * (1 - hazard - PREPAYMENT_HAZARD) + late_30 * CURE_RATES[1] + late_60 * CURE_RATES[2],
            current * hazard + late_30 * stay_rates[1],
            late_30 * ROLL_RATES[1] + late_60 * stay_rates[2],
            defaulted + late_60 * ROLL_RATES[2],
        )
    return defaulted
