"""The positive-part James-Stein estimator."""

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import DataError


def james_stein(estimates: Floats, errors: Floats, target: Floats | None) -> Floats:
    """Along the last axis, toward the target or else the precision-weighted mean.

    Distances are in standard errors. An estimate with no value or no error stays as it is.
    """
    usable = np.isfinite(estimates) & np.isfinite(errors)
    spent = 2 if target is not None else 3
    if (fewest := int(usable.sum(axis=-1).min())) <= spent:
        raise DataError(
            f"Shrinking toward {'the mean' if target is None else 'a point'} gains only with {spent + 1} "
            f"estimates or more, but there {'is' if fewest == 1 else 'are'} {fewest}. Keep them as they are."
        )
    values, errors = np.where(usable, estimates, 0), np.where(usable, errors, np.inf)
    if target is None:
        weights = (errors.min(axis=-1, keepdims=True) / errors) ** 2
        target = np.average(values, axis=-1, weights=weights, keepdims=True)
    distance = (((values - target) / errors) ** 2).sum(axis=-1, keepdims=True)
    kept = np.maximum(1 - (usable.sum(axis=-1, keepdims=True) - spent) / distance, 0)
    return np.where(usable, target + kept * (values - target), estimates)
