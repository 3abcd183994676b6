"""A family with extra probability on exactly 0."""

from functools import lru_cache

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.calculus import where
from thetahat.errors import ModelError
from thetahat.families.base import Family, for_regression
from thetahat.families.composition import every_start, inherited, joined, user_parts, with_extra
from thetahat.families.density import Nodes
from thetahat.families.domains import Domain, unit
from thetahat.families.sample import Sample


@lru_cache(maxsize=64)
def zero_inflated_of(base: Family) -> Family:
    if base.support.low != 0:
        raise ModelError(
            f"zero_inflated needs a family of counts or positive values, and {base.name} is neither."
        )
    parameters, split = with_extra(base, "zero", unit)
    discrete = base.support.discrete

    def logpdf(x: Value, *args: Value) -> Value:
        own, zero = split(args)
        rest = np.log1p(-zero) + base.logpdf(x, *own)
        return where(x == 0, np.logaddexp(np.log(zero), rest) if discrete else np.log(zero), rest)

    def logcdf(x: Value, *args: Value) -> Value:
        own, zero = split(args)
        return np.logaddexp(np.log(zero), np.log1p(-zero) + base.log_tail("below", x, *own))

    def quantile(q: Value, *args: Value) -> Value:
        own, zero = split(args)
        return where(q <= zero, 0, base.quantile_graph(np.maximum((q - zero) / (1 - zero), 1e-300), *own))

    def sampler(generator: np.random.Generator, size: tuple[int, ...], *args: Value) -> Value:
        own, zero = split(args)
        return np.where(generator.random(size) < zero, 0, base.draw(generator, size, own))

    def nodes(*args: Floats) -> Nodes:
        own, zero = split(args)
        at_zero = Nodes(np.arange(len(zero)), np.zeros(len(zero)), np.ones(len(zero)))
        return joined([(base.expectation_nodes(own), 1 - zero), (at_zero, zero)])

    def start(sample: Sample) -> list[tuple[Floats, ...]]:
        zeros = np.clip(sample.mean(lambda y: 1.0 * (y == 0)), 0.02, 0.98)
        if discrete:
            return [
                (*own, zeros / 2)
                for own in every_start(base, sample.reweighted(np.where(sample.y == 0, 0.5, 1)))
            ]
        rest = Sample(
            np.where(sample.y > 0, sample.y, sample.maximum[:, None]), sample.weights, sample.trials
        )
        return [(*own, zeros) for own in every_start(base, rest.reweighted(sample.y > 0))]

    return Family(
        f"zero_inflated({base.name})",
        logpdf,
        Domain(0.0, base.support.high, closed=True, discrete=discrete),
        parameters,
        base.known,
        logcdf=logcdf,
        logsf=lambda x, *args: np.log1p(-split(args)[1]) + base.log_tail("above", x, *split(args)[0]),
        quantile=quantile,
        mean=lambda *args: (1 - split(args)[1]) * base.mean_graph(*split(args)[0]),
        sampler=sampler,
        start=start,
        regression=lambda: zero_inflated_of(for_regression(base)),
        nodes=nodes,
        written_by_user=user_parts(base, lambda *args: split(args)[0]),
        multimodal=base.multimodal,
        has_atom=not discrete,
        **inherited(base),
    ).made_by(zero_inflated_of, base)
