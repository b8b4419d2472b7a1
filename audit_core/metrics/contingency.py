"""Statistics of contingency tables of shape (..., bin, label). Leading axes are batch axes."""

import numpy as np

# From this size on, a Poisson pool's total varies by about 3% or less.
MIN_POISSON_POOL_SIZE = 1_000


def build_contingency_table(
    bins: np.ndarray, label: np.ndarray, bin_count: int, *, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count the non-defaults and defaults in each bin.

    Parameters
    ----------
    bins, label : ndarray of shape (row,)
        Bin indices and binary labels.
    bin_count : int
        The number of bins.
    weights : ndarray of shape (row,), optional
        Row weights.

    Returns
    -------
    ndarray of shape (bin_count, 2)
        Counts, or sums of `weights`.
    """
    return np.bincount(bins.astype(np.intp) * 2 + label, weights, minlength=2 * bin_count).reshape(
        bin_count, 2
    )


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator` / `denominator` without warnings: 0 / 0 is NaN, and x / 0 is infinite."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return numerator / denominator


def accumulate_from_zero(totals: np.ndarray) -> np.ndarray:
    """Return the cumulative sums of `totals` as floats, after a leading zero."""
    return np.cumulative_sum(totals, dtype=float, include_initial=True)


def compute_shares(counts: np.ndarray) -> np.ndarray:
    """Normalise `counts` to sum to 1 along the last axis."""
    return divide_or_nan(counts, counts.sum(axis=-1, keepdims=True))


def compute_midrank_shares(counts: np.ndarray) -> np.ndarray:
    """Return, for each bin of `counts`, the share in lower bins plus half of its own."""
    share = compute_shares(counts)
    return np.cumsum(share, axis=-1) - share / 2


def compute_table_auc(table: np.ndarray) -> np.ndarray:
    """Return the AUC of the bin index in `table`; NaN if one class is absent."""
    return (compute_shares(table[..., 1]) * compute_midrank_shares(table[..., 0])).sum(axis=-1)


def compute_somers_d(table: np.ndarray) -> np.ndarray:
    """Return Somers' D (2 AUC - 1) of the bin index in `table`."""
    return 2 * compute_table_auc(table) - 1


def compute_table_spearman(table: np.ndarray) -> np.ndarray:
    """Return Spearman's correlation of bin index and label in `table`, corrected for ties."""
    loan_counts = table[..., 0] + table[..., 1]
    rate = divide_or_nan(table[..., 1].sum(axis=-1), loan_counts.sum(axis=-1))
    rank_variance = (1 - (compute_shares(loan_counts) ** 3).sum(axis=-1)) / 12
    return divide_or_nan(
        compute_somers_d(table) / 2 * np.sqrt(rate * (1 - rate)), np.sqrt(rank_variance.clip(0))
    )


def compute_woe(table: np.ndarray, *, prior_defaults: float = 1.0) -> np.ndarray:
    """Return each bin's log-odds of default minus those of the whole `table`.

    `prior_defaults` pseudo-counts shrink the result toward zero, so an empty bin scores zero.
    """
    totals = table.sum(axis=-2, keepdims=True) + 0.5
    odds = totals[..., 1] / totals[..., 0]
    return np.log((table[..., 1] + prior_defaults) / (table[..., 0] * odds + prior_defaults))


def compute_information_value(table: np.ndarray, woe: np.ndarray) -> np.ndarray:
    """Return the IV of `table` against a fixed `woe`. It is negative if the association reverses."""
    return ((compute_shares(table[..., 1]) - compute_shares(table[..., 0])) * woe).sum(axis=-1)


def draw_default_rates(
    loan_counts: np.ndarray, rates: np.ndarray, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw binomial default rates.

    Parameters
    ----------
    loan_counts, rates : ndarray of shape (bin,)
        Each bin's number of trials and probability of default.
    draw_count : int
        The number of draws.
    rng : Generator
        The source of randomness.

    Returns
    -------
    ndarray of shape (draw_count, bin)
        The rates; 0 in a bin without loans.
    """
    # Consecutive draws with equal parameters share the sampler's set-up.
    defaults = rng.binomial(loan_counts[:, None], rates[:, None], size=(len(rates), draw_count))
    return defaults.T / np.maximum(loan_counts, 1)


def resample_table(
    table: np.ndarray, pool_size: int, pool_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Resample a contingency table with replacement.

    Parameters
    ----------
    table : ndarray
        The counts to draw from.
    pool_size, pool_count : int
        The rows per pool, on average for a large one, and the number of pools.
    rng : Generator
        The source of randomness.

    Returns
    -------
    ndarray of shape (pool_count, *table.shape)
        The counts of each pool.
    """
    shares = table.ravel() / table.sum()
    if pool_size < MIN_POISSON_POOL_SIZE:
        return rng.multinomial(pool_size, shares, size=pool_count).reshape(pool_count, *table.shape)
    # Given their total, independent Poisson counts are multinomial, and they take a third of the time.
    return rng.poisson(pool_size * shares[:, None], (len(shares), pool_count)).T.reshape(
        pool_count, *table.shape
    )


def permute_table(table: np.ndarray, permutation_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw tables with the margins of a table, as if its rows' members were shuffled.

    Parameters
    ----------
    table : ndarray of shape (row, column)
        Integer counts. The time grows with the rows, so put the longer axis last.
    permutation_count : int
        The number of tables.
    rng : Generator
        The source of randomness.

    Returns
    -------
    ndarray of shape (permutation_count, row, column)
        The counts, as float32.
    """
    columns = np.flatnonzero(table.sum(axis=0))
    level_count = max(len(columns) - 1, 0).bit_length()
    remaining = np.zeros((permutation_count, 2**level_count), dtype=np.int64)
    remaining[:, : len(columns)] = table.sum(axis=0)[columns]
    rows = []
    for row_total in table.sum(axis=1)[:-1]:
        # The row's members are divided between the two halves of the columns, then within each half.
        drawn = np.full((permutation_count, 1), row_total)
        for level in range(level_count):
            halves = remaining.reshape(permutation_count, 2**level, 2, -1).sum(axis=-1)
            first_half = rng.hypergeometric(halves[..., 0], halves[..., 1], drawn)
            drawn = np.stack([first_half, drawn - first_half], axis=-1).reshape(permutation_count, -1)
        rows.append(drawn)
        remaining -= drawn
    tables = np.zeros((permutation_count, *table.shape), dtype=np.float32)
    tables[..., columns] = np.stack([*rows, remaining], axis=1)[..., : len(columns)]
    return tables


def compute_centred_interval(value: float, resampled: np.ndarray) -> tuple[float, float]:
    """Return the 95% percentile interval of `resampled`, recentred on `value`.

    Recentring removes the upward bias that resampling adds to a mean absolute change.
    """
    low, high = np.nanquantile(resampled, [0.025, 0.975]) - np.nanmean(resampled) + value
    return float(low), float(high)
