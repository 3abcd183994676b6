"""How estimates and intervals performed. Each measure comes with its simulation error, named `*_se`."""

import math
from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Floats


def _mean(values: Floats) -> tuple[float, float]:
    if len(values) < 2:
        return math.nan, math.nan
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values)))


def _share(count: int, total: int) -> tuple[float, float]:
    return count / total, math.sqrt(count * (total - count) / total**3)


def _named(**measures: tuple[float, float]) -> dict[str, float]:
    return {
        name + suffix: float(value)
        for name, pair in measures.items()
        for suffix, value in zip(("", "_se"), pair, strict=True)
    }


def accuracy(estimates: Floats, truth: float, bound: float) -> dict[str, float]:
    """Of the replicates that gave an estimate."""
    values = estimates[~np.isnan(estimates)]
    (mean, mean_error), failures = _mean(values), len(estimates) - len(values)
    variance, variance_error = np.array(_mean((values - mean) ** 2)) * len(values) / max(len(values) - 1, 1)
    return {
        "truth": truth,
        "mean": mean,
        **_named(bias=(mean - truth, mean_error), variance=(variance, variance_error)),
        **_named(mse=_mean((values - truth) ** 2)),
        "bound": bound,
        **_named(efficiency=(bound / variance, bound * variance_error / variance**2)),
        "failures": failures,
        "failures_se": _share(failures, len(estimates))[1] * len(estimates),
    }


def coverage(low: Floats, high: Floats, truth: float) -> dict[str, float]:
    """A replicate with no interval is a miss. The width is the median, since some may be infinite."""
    covered = _share(int(((low <= truth) & (truth <= high)).sum()), len(low))
    widths = high - low
    widths, middle = widths[~np.isnan(widths)], (math.nan, math.nan)
    if len(widths) > 1:
        # The median's rank has the standard deviation sqrt(count) / 2; this spans two either way.
        levels = np.clip(0.5 + np.array([-1, 0, 1]) / math.sqrt(len(widths)), 0, 1)
        below, median, above = np.quantile(widths, levels, method="nearest")
        middle = median, (above - below) / 4
    return _named(coverage=(math.nan, math.nan) if math.isnan(truth) else covered, width=middle)


def rate(sizes: Sequence[int], mse: Sequence[float], errors: Sequence[float]) -> dict[str, float]:
    """The r for which the root mean squared error falls as n^-r, by least squares on logs."""
    logs = np.log(sizes) - np.log(sizes).mean()
    weights = -logs / (2 * logs @ logs)
    return _named(rate=(weights @ np.log(mse), float(np.linalg.norm(weights * errors / mse))))
