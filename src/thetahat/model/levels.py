"""Each row's level in its own distribution. Under the right model the levels are uniform."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus import evaluate, symbol
from thetahat.families import Family
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, UPPER, Y

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel

_GOLDEN = (5**0.5 - 1) / 2
_ENDS = symbol("low"), symbol("high")


def _cdf(family: Family, x: Floats, arguments: list[Floats]) -> Floats:
    if family.logcdf or family.logsf or any(argument.shape[1] > 1 for argument in arguments):
        return np.exp(family.compute(partial(family.log_tail, "below"), x, arguments))
    # Integrals over the gaps between a distribution's values take far fewer nodes than its tails do.
    high = np.sort(x)
    low = np.column_stack([np.full(len(x), -np.inf), high[:, :-1]])
    graph = family.density.log_mass(*_ENDS, *family.symbols)
    [gaps] = evaluate([graph], [*_ENDS, *family.symbols], [low, high, *arguments])
    return np.take_along_axis(np.exp(gaps).cumsum(axis=1), x.argsort().argsort(), axis=1)


def _evenly_within(low: Floats, high: Floats) -> Floats:
    """A place in each span. Like spans take places spread evenly over them, whatever the rows' order."""
    ranks = np.lexsort((low, high, low < high)).argsort()
    return low + (high - low) * ((ranks + 0.5) * _GOLDEN % 1)  # type: ignore[no-any-return]


def levels(model: FamilyModel, points: Floats, owners: Ints) -> Floats:
    """(points, rows): the chance of a lower value, within the truncation limits. Ties count half."""
    family, arguments = model.family, list(model.arguments(points, owners).swapaxes(0, 1))
    known = {
        name: values.reshape(len(values), -1)[owners % len(values)]
        for name, values in {**model.constants, **model.columns}.items()
    }
    least, most = (
        _cdf(family, known[limit.data], arguments) if limit.data in known else end
        for limit, end in ((SEEN_ABOVE, 0), (SEEN_UP_TO, 1))
    )
    y, upper = known[Y.data], known.get(UPPER.data)
    below = _cdf(family, y, arguments)
    if upper is not None:
        up_to = np.where(y < upper, _cdf(family, np.where(y < upper, upper, np.inf), arguments), below)
        below = _evenly_within(np.clip(below, least, most), np.clip(up_to, least, most))
    if family.support.discrete:
        ties = np.exp(family.compute(family.logpdf, y, arguments))
        below -= (ties if upper is None else np.where(y < upper, 0, ties)) / 2
    return (below - least) / (most - least)
