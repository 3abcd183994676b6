"""Families made from other families."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, combinations
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats, Value
from thetahat.calculus import where
from thetahat.errors import ModelError
from thetahat.families.base import Family
from thetahat.families.density import Nodes
from thetahat.families.domains import Domain, real, unit
from thetahat.families.sample import Sample
from thetahat.families.search import own_starts

MAX_COMPONENTS = 10


def _user_parts(family: Family, pick: Callable[..., Sequence[Value]]) -> Any:
    return tuple((part, lambda *args, its=its: its(*pick(*args))) for part, its in family.written_by_user)


def _first_start(family: Family, sample: Sample) -> list[Floats]:
    return list(own_starts(family, sample)[:, 0].T)


def _joined(parts: Sequence[tuple[Nodes, Floats]]) -> Nodes:
    return Nodes(
        np.concatenate([nodes.owner for nodes, _ in parts]),
        np.concatenate([nodes.x for nodes, _ in parts]),
        np.concatenate([nodes.probability * share[nodes.owner] for nodes, share in parts]),
    )


def _with_extra(base: Family, name: str, domain: Domain) -> tuple[dict[str, Domain], Callable[..., Any]]:
    """The base's parameters and one more, and a function that splits arguments into those two."""
    if name in base.arguments:
        raise ModelError(f"{base.name} already has a parameter called {name}.")
    size = len(base.parameters)
    return {**base.parameters, name: domain}, lambda args: ([*args[:size], *args[size + 1 :]], args[size])


class _Mixture:
    def __init__(self, components: Sequence[Family]) -> None:
        self.components = components
        self.ends = [0, *accumulate(len(part.parameters) for part in components)]
        self.size = self.ends[-1] + len(components) - 1

    def split(self, args: Sequence[Value]) -> list[tuple[Family, list[Value], Value]]:
        """Each component with its arguments and its weight."""
        weights = list(args[self.ends[-1] : self.size])
        weights.append(1 - reduce(lambda a, b: a + b, weights))
        return [
            (
                part,
                [*args[self.ends[k] : self.ends[k + 1]], *args[self.size :][: len(part.known)]],
                weights[k],
            )
            for k, part in enumerate(self.components)
        ]

    def blend(self, formula: Callable[..., Value]) -> Callable[..., Value]:
        def blended(x: Value, *args: Value) -> Value:
            terms = [np.log(weight) + formula(part, x, *own) for part, own, weight in self.split(args)]
            return reduce(np.logaddexp, terms)

        return blended

    def mean(self, *args: Value) -> Value:
        return sum(weight * part.mean_graph(*own) for part, own, weight in self.split(args))

    def sampler(self, generator: np.random.Generator, size: tuple[int, ...], *args: Value) -> Floats:
        choice, result = generator.random(size), np.empty(size)
        for part, own, weight in self.split(args):
            np.copyto(result, part.draw(generator, size, own), where=choice >= 0)
            choice = choice - weight
        return result

    def nodes(self, *args: Floats) -> Nodes:
        return _joined([(part.expectation_nodes(own), weight) for part, own, weight in self.split(args)])

    def start(self, sample: Sample) -> list[tuple[Floats, ...]]:
        """Several ways to deal the rows out to the components: by rank, and by distance from the middle."""
        sample, count = sample.thinned, len(self.components)
        y = np.broadcast_to(sample.y, (len(sample), sample.y.shape[1]))
        deviation = Sample(abs(y - sample.quantiles([0.5]).T), sample.weights)
        cuts = [
            np.arange(1, count) / count,
            *map(np.array, combinations(np.linspace(0.1, 0.9, count + 3), count - 1)),
        ]
        cuts = [cuts[0], *cuts[1 :: 1 + len(cuts) // 16]]
        labels = [(y > sample.quantiles(levels)[:, :, None]).sum(axis=0) for levels in cuts]
        span = (sample.maximum - sample.minimum)[:, None]
        labels.append(np.minimum(np.floor(count * (y - sample.minimum[:, None]) / span), count - 1))
        labels.append((deviation.y > deviation.quantiles(0.4 + 0.6 * cuts[0])[:, :, None]).sum(axis=0))
        if len(set(self.components)) > 1:
            labels += [count - 1 - label for label in labels]
        starts = []
        for label in labels:
            values, weights = [], []
            for k, part in enumerate(self.components):
                inside = part.support.contains(y)
                stand_in = np.where(inside, y, -np.inf).max(axis=1, keepdims=True)
                # A little of every row keeps a component from starting on tied values.
                share = inside * np.where(label == k, 1, 0.002)
                values += _first_start(
                    part,
                    Sample(np.where(inside, y, stand_in), sample.weights, sample.trials).reweighted(share),
                )
                weights.append(sample.average(share))
            starts.append((*values, *[weight / sum(weights) for weight in weights[:-1]]))
        return starts

    def _middles_and_spreads(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        known = [np.full(len(values), 1000.0)]  # any number of trials orders binomials alike
        parts = self.split([*values.T, *known])
        levels = np.array([[0.25], [0.5], [0.75]])
        quartiles = np.array([part.quantiles(levels, own) for part, own, _ in parts])
        located = [
            part.compute(lambda x, *args, part=part: part.mean(*args), 0, own)
            if part.support.discrete and part.mean
            else middle
            for (part, own, _), middle in zip(parts, quartiles[:, 1], strict=True)
        ]
        return (
            np.array(located).T,
            (quartiles[:, 2] - quartiles[:, 0]).T,
            np.array([part[2] for part in parts]).T,
        )

    def canonical(self, values: Floats) -> Floats:
        middles, _, weights = self._middles_and_spreads(values)
        order = np.tile(np.arange(len(self.components)), (len(values), 1))
        for kind in set(self.components):
            alike = np.flatnonzero([part is kind for part in self.components])
            order[:, alike] = alike[np.argsort(middles[:, alike], axis=1, kind="stable")]
        first = np.array(self.ends)[order]
        columns = [
            first[:, k] + j for k, part in enumerate(self.components) for j in range(len(part.parameters))
        ]
        moved = np.take_along_axis(values, np.column_stack(columns), axis=1)
        return np.hstack([moved, np.take_along_axis(weights, order, axis=1)[:, :-1]])

    def spurious(self, values: Floats, sample: Sample) -> Flags:
        """A narrow component that rests on a handful of rows: the foot of a spike, not a population."""
        _, spreads, weights = self._middles_and_spreads(values)
        rows = weights * (
            sample.y.shape[1] if sample.weights is None else sample.weights.sum(axis=1, keepdims=True)
        )
        relative = spreads / spreads.max(axis=1, keepdims=True)
        return ~(((rows > 6) | (relative > 0.1)) & ((rows > 12) | (relative > 0.02)) & (relative > 1e-9)).all(
            axis=1
        )  # type: ignore[no-any-return]


@lru_cache(maxsize=64)
def mixture_of(*components: Family) -> Family:
    if not 2 <= len(components) <= MAX_COMPONENTS:
        raise ModelError(f"A mixture takes 2 to {MAX_COMPONENTS} components, not {len(components)}.")
    supports = [part.support for part in components]
    if len({support.discrete for support in supports}) > 1:
        raise ModelError(
            "A mixture's components must be all discrete or all continuous; see th.zero_inflated."
        )
    low, high = min(support.low for support in supports), max(support.high for support in supports)
    closed = any(support.closed and support.low == low for support in supports)
    whole = Domain(low, high, closed, supports[0].discrete)
    parameters = {
        f"{name}{k}": domain
        for k, part in enumerate(components, 1)
        for name, domain in part.parameters.items()
    }
    blend = _Mixture(components)

    def logpdf(part: Family, x: Value, *own: Value) -> Value:
        if part.start and part.support == whole and not part.multimodal:
            return part.logpdf(x, *own)
        value = part.log_density(x, *own)
        return where(value == value, value, -math.inf)  # undefined past an end that moves

    return Family(
        f"mixture({', '.join(part.name for part in components)})",
        blend.blend(logpdf),
        whole,
        parameters | {f"weight{k}": unit for k in range(1, len(components))},
        max(part.known for part in components),
        logcdf=blend.blend(lambda part, *args: part.log_tail("below", *args)),
        logsf=blend.blend(lambda part, *args: part.log_tail("above", *args)),
        mean=blend.mean,
        sampler=blend.sampler,
        start=blend.start,
        regression=lambda: mixture_of(*[for_regression(part) for part in components]),
        nodes=blend.nodes,
        canonical=blend.canonical,
        spurious=None if whole.discrete else blend.spurious,
        multimodal=True,
        written_by_user=sum(
            (
                _user_parts(part, lambda *args, k=k: blend.split(args)[k][1])
                for k, part in enumerate(components)
            ),
            (),
        ),
    )


@lru_cache(maxsize=64)
def zero_inflated_of(base: Family) -> Family:
    if base.support.low != 0:
        raise ModelError(
            f"zero_inflated needs a family of counts or positive values, and {base.name} is neither."
        )
    parameters, split = _with_extra(base, "zero", unit)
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
        return _joined([(base.expectation_nodes(own), 1 - zero), (at_zero, zero)])

    def start(sample: Sample) -> tuple[Floats, ...]:
        zeros = np.clip(sample.mean(lambda y: 1.0 * (y == 0)), 0.02, 0.98)
        if discrete:
            return *_first_start(base, sample.reweighted(np.where(sample.y == 0, 0.5, 1))), zeros / 2
        rest = Sample(np.where(sample.y > 0, sample.y, sample.maximum[:, None]), sample.weights)
        return *_first_start(base, rest.reweighted(sample.y > 0)), zeros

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
        written_by_user=_user_parts(base, lambda *args: split(args)[0]),
    )


@lru_cache(maxsize=64)
def shifted_of(base: Family) -> Family:
    if base.support.discrete or base.support.low != 0:
        raise ModelError(f"shifted needs a continuous family that starts at 0, and {base.name} is not one.")
    parameters, split = _with_extra(base, "shift", real)

    def moved(formula: Callable[..., Value]) -> Callable[..., Value]:
        return lambda x, *args: formula(x - split(args)[1], *split(args)[0])

    def nodes(*args: Floats) -> Nodes:
        own, shift = split(args)
        plain = base.expectation_nodes(own)
        return Nodes(plain.owner, plain.x + shift[plain.owner], plain.probability)

    def start(sample: Sample) -> list[tuple[Floats, ...]]:
        shifts = [sample.minimum - gap * sample.median_and_spread()[1] for gap in (0.5, 0.05, 5)]
        return [(*_first_start(base, Sample(sample.y - at[:, None], sample.weights)), at) for at in shifts]

    return Family(
        f"shifted({base.name})",
        moved(base.log_density),
        real,
        parameters,
        base.known,
        logcdf=moved(lambda *args: base.log_tail("below", *args)),
        logsf=moved(lambda *args: base.log_tail("above", *args)),
        quantile=lambda q, *args: split(args)[1] + base.quantile_graph(q, *split(args)[0]),
        mean=lambda *args: split(args)[1] + base.mean_graph(*split(args)[0]),
        sampler=lambda generator, size, *args: split(args)[1] + base.draw(generator, size, split(args)[0]),
        start=start,
        regression=lambda: shifted_of(for_regression(base)),
        nodes=nodes,
        below_data=("shift",),
        multimodal=True,
        written_by_user=_user_parts(base, lambda *args: split(args)[0]),
    )


def for_regression(family: Family) -> Family:
    return family.regression() if family.regression else family
