"""R-hat and effective sample sizes (Vehtari et al. 2021, Bayesian Analysis 16, 667).

They are ArviZ's, but for all the parameters at once: a sampler asks for them after every batch of
draws, and ArviZ takes longer to load than a small calibration takes to sample. Draws are by parameter,
chain and draw.
"""

import numpy as np
from scipy.special import ndtri

from ..irt.maths import Floats

_TAILS = (0.05, 0.95)


def _split(draws: Floats) -> Floats:
    """Each half of a chain as a chain, so that a drift shows."""
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: Floats) -> Floats:
    """Of the ranks among all the chains. Equal draws, which rejections leave, share their mean rank."""
    pooled = draws.reshape(len(draws), -1)
    count = pooled.shape[1]
    order = np.argsort(pooled, axis=1)
    is_step = np.diff(np.take_along_axis(pooled, order, axis=1), axis=1) != 0
    places = np.arange(count)
    starts = np.pad(is_step, ((0, 0), (1, 0))) * places
    ends = np.where(np.pad(is_step, ((0, 0), (0, 1))), places, count - 1)
    first = np.maximum.accumulate(starts, axis=1)
    last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    by_half_rank = ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))  # Blom's
    scores = np.empty(pooled.shape)
    np.put_along_axis(scores, order, by_half_rank[first + last], axis=1)
    return scores.reshape(draws.shape)


def _variances(draws: Floats) -> tuple[Floats, Floats]:
    """The mean within a chain, and the estimate of the posterior's."""
    length = draws.shape[-1]
    within = draws.var(axis=-1, ddof=1).mean(axis=-1)
    between = draws.mean(axis=-1).var(axis=-1, ddof=1)
    return within, within * (length - 1) / length + between


def _rhat(draws: Floats) -> Floats:
    within, overall = _variances(draws)
    return np.asarray(np.sqrt(overall / within))


def _ess(draws: Floats) -> Floats:
    """The draws over their autocorrelation time, by Geyer's initial monotone sequence."""
    _, chains, length = draws.shape
    within, overall = _variances(draws)
    spectrum = np.fft.rfft(draws - draws.mean(axis=-1, keepdims=True), 2 * length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = np.fft.irfft(power)[:, : max((length - 1) // 2 * 2, 2)] / length
    correlation = 1 - (within[:, None] - covariance) / overall[:, None]
    correlation[:, 0] = 1

    even = correlation[:, ::2]
    pairs = even + correlation[:, 1::2]
    is_summed = np.minimum.accumulate(pairs > 0, axis=1)
    is_summed[:, -1] = False
    first_left_out = np.arange(len(draws)), is_summed.sum(axis=1)
    last_term = np.where(pairs >= 0, even, np.maximum(even, 0))[first_left_out]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * is_summed).sum(axis=1) - 1 + last_term
    size = chains * length
    return np.where(overall > 0, size / np.maximum(time, 1 / np.log10(size)), size)


def mixing(draws: Floats) -> dict[str, Floats]:
    """By parameter, the rank-normalised `rhat`, `ess_bulk` and `ess_tail`. NaN if they are unknown."""
    if draws.shape[1] < 2 or draws.shape[2] < 4:
        return dict.fromkeys(("rhat", "ess_bulk", "ess_tail"), np.full(len(draws), np.nan))
    halves = _split(draws)
    scores = _normal_scores(halves)
    folded = _normal_scores(abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    quantiles = np.quantile(draws, _TAILS, axis=(1, 2), keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        found = {
            "rhat": np.maximum(_rhat(scores), _rhat(folded)),
            "ess_bulk": _ess(scores),
            "ess_tail": np.min([_ess(1.0 * (halves <= each)) for each in quantiles], axis=0),
        }
    has_nan = np.isnan(draws).any(axis=(1, 2))
    return {name: np.where(has_nan, np.nan, values) for name, values in found.items()}
