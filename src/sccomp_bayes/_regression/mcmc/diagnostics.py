"""Split R-hat, effective sample size and Monte Carlo error, for all effects at once.

These are the rank-normalised (bulk) estimators of Vehtari et al. (2021). ArviZ has them too, but
takes milliseconds a parameter, and the sampler asks after every round.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from ..problem import Convergence

MOST_R_HAT = 1.01
LEAST_ESS = 400
MOST_PPI_ERROR = 0.02
_BATCH = 256


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Each parameter's draws as the normal quantiles of their ranks. The zeros share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    size = flat.shape[1]
    quantiles = ndtri((np.arange(1, size + 1) - 3 / 8) / (size + 1 / 4)).astype(np.float32)
    scores = np.empty(flat.shape, np.float32)
    for values, row in zip(flat, scores, strict=True):
        present = np.flatnonzero(values)
        n_below, n_zeros = np.count_nonzero(values < 0), size - len(present)
        row[:] = quantiles[min(n_below + n_zeros // 2, size - 1)]
        if len(present) and np.ptp(values) > 0:
            row[present[values[present].argsort()]] = np.r_[quantiles[:n_below], quantiles[n_below + n_zeros :]]
    return (scores - scores[:, :1]).reshape(draws.shape)  # a constant is exactly 0


def _r_hat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For parameters × chains × draws. A constant has an R-hat of 1, and all its draws count."""
    n_parameters, n_chains, n_draws = draws.shape
    length = n_draws // 2
    halves = np.concatenate([draws[..., :length], draws[..., n_draws - length :]], axis=1, dtype=np.float32)
    means = halves.mean(axis=2)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(halves - means[..., None], padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, padded)[:, :length].astype(float) / length

    within = covariance[:, 0] * length / (length - 1)
    total = covariance[:, 0] + means.var(axis=1, ddof=1)
    varies = total > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.where(varies, np.sqrt(total / within), 1)
        correlation = np.where(varies[:, None], 1 - (within[:, None] - covariance) / total[:, None], 0)
    correlation[:, 0] = 1
    # Geyer's rule: sums of neighbouring lags are positive and falling until noise takes over.
    pairs = correlation[:, : length // 2 * 2].reshape(n_parameters, -1, 2).sum(axis=2)
    time = 2 * np.minimum.accumulate(pairs, axis=1).clip(0).sum(axis=1) - 1
    return r_hat, 2 * n_chains * length / time.clip(1)


def diagnose(effects: np.ndarray, votes: np.ndarray | None = None) -> Convergence:
    """Diagnostics of chains × draws × any shape of effects. The mean of `votes`, if there are any, is their PPI."""
    n_chains, n_draws, *shape = effects.shape
    columns = effects.reshape(n_chains, n_draws, -1)
    r_hat, ess, ppi_error = np.full((3, columns.shape[2]), np.nan)
    for start in range(0, columns.shape[2] if n_draws >= 4 else 0, _BATCH):
        batch = slice(start, start + _BATCH)
        draws = np.ascontiguousarray(columns[..., batch].transpose(2, 0, 1))
        r_hat[batch], ess[batch] = _r_hat_and_ess(_normal_scores(draws))
        ppi_error[batch] = 0
        if votes is not None:
            cast = np.ascontiguousarray(votes.reshape(columns.shape)[..., batch].transpose(2, 0, 1))
            ppi_error[batch] = np.sqrt(cast.var(axis=(1, 2)) / _r_hat_and_ess(cast)[1])
    return judged(np.reshape([r_hat, ess, ppi_error], (3, *shape)))[0]


def judged(diagnostics: np.ndarray, shares: np.ndarray | float = 1.0) -> tuple[Convergence, np.ndarray]:
    """From `Convergence.stacked`: whether the effects have converged, and the `shortfall` of each.

    `shares` is each cell type's part in a reported effect: the errors of a node's layers average out.
    """
    r_hat, ess, ppi_error = diagnostics
    with np.errstate(divide="ignore"):
        need = shortfall(np.where(shares, r_hat, 1), ess / shares, ppi_error * np.sqrt(shares))
    return Convergence(r_hat, ess, ppi_error, bool((need <= 1).all())), np.nan_to_num(need, nan=0, posinf=1e6)


def shortfall(r_hat: np.ndarray, ess: np.ndarray, ppi_error: np.ndarray) -> np.ndarray:
    """About how many times the present sweeps each effect needs: at most 1 once it has converged."""
    needs = [(r_hat - 1) / (MOST_R_HAT - 1), LEAST_ESS / ess, (ppi_error / MOST_PPI_ERROR) ** 2]
    return np.max(needs, axis=0)
