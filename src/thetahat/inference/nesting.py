"""The likelihood-ratio test between two fits, where one model holds the other."""

from functools import partial

import numpy as np

from thetahat.arrays import Floats
from thetahat.inference import laws
from thetahat.inference.estimation import Estimation
from thetahat.inference.fitted import Fitted
from thetahat.inference.hypotheses import Test, corrected_ratio
from thetahat.model.comparison import imitation, on_responses_of
from thetahat.model.maximum import find_maximum
from thetahat.model.rows import FamilyModel
from thetahat.resampling.chunks import Streams, in_chunks
from thetahat.resampling.replicates import moved_to, refit

_REPLICATES = 500


def _embedding(small: Fitted, large: FamilyModel) -> Fitted | None:
    """The large model's copy of a typical member of the small one, if it has one."""
    assert isinstance(small.model, FamilyModel)
    if (small.model.designs or large.designs) and not np.array_equal(small.model.y, large.y):
        return None  # the rows are in another order, so they cannot be matched
    # Away from the estimate, which may happen to be a special case that both models share.
    point = small.point if small.is_regular else small.solution.starts[0]
    point = point + 0.3 * small.lengths * np.cos(np.arange(len(point)))
    if not (ideal := imitation(large, small.model, point)):
        return None
    copy = Fitted.at(ideal[0], find_maximum(ideal[0], {}))
    return copy if copy.loglik > ideal[1] - 1e-5 else None


def _chunk_of_ratios(small: Fitted, large: FamilyModel, generator: np.random.Generator, count: int) -> Floats:
    assert isinstance(small.model, FamilyModel)
    replicates = small.model.simulate(small.point, generator, count)
    under = refit(replicates, moved_to(replicates, small.parameters))
    over = find_maximum(on_responses_of(large, replicates), {})
    return np.where(under.settled & over.settled, np.maximum(2 * (over.values - under.values), 0), np.nan)


def _sandwich_weights(small: Fitted, large: Estimation, df: int) -> Floats:
    """The eigenvalues of Vuong (1989), which need no map from one model's parameters to the other's."""
    sums, clusters = [], large.estimator.clusters
    for fitted in (large.fitted, small):
        model = fitted.rows_for("A sandwich")
        rows = model.row_derivatives(fitted.point)
        weights = 1 if model.weights is None else model.weights[0]
        fractional = np.any(weights != np.floor(weights))
        scores = rows.first * (weights if clusters is not None or fractional else np.sqrt(weights))
        by_unit = rows.by_group(scores, np.arange(model.rows) if clusters is None else clusters)
        sums.append((by_unit, fitted.curvature.working_cov[0] @ by_unit))
    signed = np.vstack([sums[0][1], -sums[1][1]])
    values = np.linalg.eigvals(signed @ np.vstack([sums[0][0], sums[1][0]]).T).real
    units = signed.shape[1]
    return np.sort(values)[-df:] * units / (units - 1)  # type: ignore[no-any-return]


def nested_test(small: Estimation, large: Estimation, text: str, streams: Streams) -> Test | None:
    """None unless the large model holds the small one."""
    under, over = (each.peak("th.compare", plain=True) for each in (small, large))
    df = len(over.point) - len(under.point)
    assert isinstance(over.model, FamilyModel)
    if df <= 0 or not (under.solution.settled[0] and over.solution.settled[0]):
        return None
    if not (copy := _embedding(under, over.model)):
        return None
    statistic = 2 * (over.loglik - under.loglik)
    statistic = statistic if statistic > 1e-7 else 0.0
    at_limit = int(copy.curvature.at_limit.sum())
    if copy.is_regular and large.covariance.is_sandwich:
        return corrected_ratio(text, statistic, _sandwich_weights(under, large, df), large.covariance.df)
    if copy.is_regular:
        return Test(text, statistic, df, laws.chi_square_tail(statistic, df), "lr", f"chi-square, {df} df")
    if at_limit == 1 == df:
        return Test(text, statistic, df, laws.chi_bar_tail(statistic, df, 1), "lr", "chi-bar mixture")
    # Parameters that vanish under the small model, as a mixture's do, leave the ratio with no standard law.
    task = partial(_chunk_of_ratios, under, over.model)
    ratios = np.concatenate(in_chunks(task, _REPLICATES, under.rows_for("th.compare"), streams))
    usable = ratios[~np.isnan(ratios)]
    pvalue = laws.mid_tail(usable, statistic) if statistic else 1.0
    return Test(text, statistic, df, pvalue, "simulated", f"{len(usable)} of {_REPLICATES} replicates")
