"""Users' cluster labels as numbers."""

from typing import Any

import numpy as np

from thetahat.arrays import Ints
from thetahat.errors import DataError
from thetahat.model.tables import Rows


def clusters_of(rows: Rows, length: int, source: Any) -> Ints:
    """The cluster of each of the `length` fitted rows, counted from 0."""
    labels, wanted = rows.table.groups(source)[0], length if rows.kept is None else len(rows.kept)
    if len(labels) != wanted:
        raise DataError(f"cluster= needs a label for each of the {wanted:,} rows, but has {len(labels):,}.")
    labels = rows.select(labels)
    rows.refuse(labels < 0, "Every row needs a cluster", {"cluster": np.nan}, "Fill it in, or drop that row.")
    distinct, clusters = np.unique(labels, return_inverse=True)
    if len(distinct) < 2:
        raise DataError(
            "All rows are in one cluster, so nothing shows how clusters vary. At least two are needed."
        )
    return clusters
