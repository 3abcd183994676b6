"""The cluster jackknife, with one Newton step for each cluster that is left out (CR3).

Few clusters pull the fit toward themselves, so their scores understate its spread. Leaving each out in turn
undoes that (Mancl and DeRouen, 2001; MacKinnon, Nielsen and Webb, 2023).
"""

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.inference.sandwich import Covariance
from thetahat.model.protocol import RowDerivatives

# Fifty clusters is the customary end of "few". The work is their number times the coordinates cubed.
_MOST_CLUSTERS, _MOST_WORK = 50, 2e9


def is_worthwhile(clusters: Ints, coordinates: int) -> bool:
    count = int(clusters.max()) + 1
    return count <= _MOST_CLUSTERS and count * coordinates**3 <= _MOST_WORK


def jackknife(rows: RowDerivatives, weights: Floats | float, clusters: Ints) -> Covariance:
    scores, whole = rows.by_group(rows.first * weights, clusters).T, -rows.total(rows.second * weights)
    scale, weights = np.sqrt(abs(whole.diagonal())), np.broadcast_to(weights, len(clusters))
    members = np.split(np.argsort(clusters, kind="stable"), np.bincount(clusters).cumsum()[:-1])
    moves = np.empty(scores.shape)
    for cluster, places in enumerate(members):
        own = rows.take(places)
        rest = (whole + own.total(own.second * weights[places])) / np.outer(scale, scale)
        # What only this cluster decides, such as its own level, stays where it is.
        moves[cluster] = np.linalg.pinv(rest, 1e-10, hermitian=True) @ (scores[cluster] / scale) / scale
    count = len(members)
    return Covariance(
        f"jackknife, {count:,} clusters", (count - 1) / count * moves.T @ moves, True, count - 1
    )
