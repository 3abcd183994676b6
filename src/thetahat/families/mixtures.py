"""Finite mixtures of any families."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, combinations

import numpy as np

from thetahat.arrays import Flags, Floats, Value
from thetahat.calculus import evaluate, where
from thetahat.errors import ModelError
from thetahat.families.base import Family, for_regression
from thetahat.families.composition import depth_over, first_start, joined, user_parts
from thetahat.families.density import Nodes
from thetahat.families.domains import Domain, unit
from thetahat.families.sample import Sample

MAX_COMPONENTS = 10


class Mixture:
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

    def is_valid(self, *args: Value) -> Value:
        parts = self.split(args)
        own_rules = [part.constraint[1](*own) for part, own, _ in parts if part.constraint]
        return reduce(np.logical_and, own_rules, parts[-1][2] >= 0)

    def mean(self, *args: Value) -> Value:
        return sum(weight * part.mean_graph(*own) for part, own, weight in self.split(args))

    def sampler(self, generator: np.random.Generator, size: tuple[int, ...], *args: Value) -> Floats:
        choice, result = generator.random(size), np.empty(size)
        for part, own, weight in self.split(args):
            np.copyto(result, part.draw(generator, size, own), where=choice >= 0)
            choice = choice - weight
        return result

    def nodes(self, *args: Floats) -> Nodes:
        return joined([(part.expectation_nodes(own), weight) for part, own, weight in self.split(args)])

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
        return [self._from_labels(sample, label, 0.002) for label in labels]

    def further_starts(self, sample: Sample) -> list[tuple[Floats, ...]]:
        """One component on a tight cluster or on a tail, and the others on the rest by rank."""
        sample, count = sample.thinned, len(self.components)
        y, rows = sample.y, sample.y.shape[1]
        sizes = sorted(size for size in {2, 4, 7, 13, rows // 8, rows // 3} if 2 <= size < rows)
        ends = [cluster for size in sizes for cluster in sample.clusters(size, 7)]
        for size in sizes[:4]:
            low, high = sample.quantiles([size / rows, 1 - size / rows])
            ends += [(sample.minimum, low), (high, sample.maximum)]
        rest = sum(y > cut[:, None] for cut in sample.quantiles(np.arange(1, count) / (count - 1)))
        starts = []
        for turn, (low, high) in enumerate(ends):
            label = np.where((low[:, None] <= y) & (y <= high[:, None]), count - 1, rest)
            starts.append(self._from_labels(sample, (label + turn) % count, 1e-4 / rows))
        return starts

    def _from_labels(self, sample: Sample, label: Value, leak: float) -> tuple[Floats, ...]:
        """Each component starts from its rows. A `leak` of every other row keeps it off tied values."""
        y = np.broadcast_to(sample.y, (len(sample), sample.y.shape[1]))
        values, weights = [], []
        for k, part in enumerate(self.components):
            inside = part.support.contains(y)
            stand_in = np.where(inside, y, -np.inf).max(axis=1, keepdims=True)
            share = inside * np.where(label == k, 1, leak)
            own = Sample(np.where(inside, y, stand_in), sample.weights, sample.trials)
            values += first_start(part, own.reweighted(share))
            weights.append(sample.average(share))
        return (*values, *[weight / sum(weights) for weight in weights[:-1]])

    def _middles_and_spreads(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """(batch, components) each: locations, interquartile ranges (0 for counts) and weights."""
        known = [np.full(len(values), 1000.0)]  # any number of trials orders binomials alike
        rows = []
        for part, own, weight in self.split([*values.T, *known]):
            if part.support.discrete:  # medians of counts tie
                low = middle = high = evaluate([part.mean_graph(*part.symbols)], part.symbols, own)[0]
            else:
                low, middle, high = part.quantiles(np.array([[0.25], [0.5], [0.75]]), own)
            rows.append([middle, high - low, weight])
        middles, spreads, weights = np.transpose(rows, (1, 2, 0))
        return middles, spreads, weights

    def canonical(self, values: Floats) -> Floats:
        values = values.copy()
        for part, first_own, end in zip(self.components, self.ends, self.ends[1:], strict=False):
            if part.canonical:
                values[:, first_own:end] = part.canonical(values[:, first_own:end])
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
        sound = ((rows > 6) | (relative > 0.1)) & ((rows > 12) | (relative > 0.02)) & (relative > 1e-9)
        return ~sound.all(axis=1)  # type: ignore[no-any-return]


def _components_of(family: Family) -> tuple[Family, ...]:
    return family.origin[1] if family.origin and family.origin[0] is mixture_of else ()


@lru_cache(maxsize=64)
def mixture_of(*components: Family) -> Family:
    if any(map(_components_of, components)):  # a mixture of mixtures is one mixture
        return mixture_of(*[inner for part in components for inner in _components_of(part) or [part]])
    if any(part.has_atom for part in components):
        raise ModelError(
            "A mixture cannot weigh a probability at 0 against a density. Write zero_inflated(mixture(...))."
        )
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
    parameters |= {f"weight{k}": unit for k in range(1, len(components))}
    blend = Mixture(components)
    if len(parameters) < blend.size:
        raise ModelError(
            "Two of the mixture's parameters would get the same name. Rename any that is called weight or "
            "ends in a digit."
        )

    def logpdf(part: Family, x: Value, *own: Value) -> Value:
        if part.start and part.support == whole and not part.multimodal:
            return part.logpdf(x, *own)
        value = part.log_density(x, *own)
        return where(value == value, value, -math.inf)  # undefined past an end that moves

    rules = dict.fromkeys(part.constraint[0] for part in components if part.constraint)
    return Family(
        f"mixture({', '.join(part.name for part in components)})",
        blend.blend(logpdf),
        whole,
        parameters,
        max(part.known for part in components),
        logcdf=blend.blend(lambda part, *args: part.log_tail("below", *args)),
        logsf=blend.blend(lambda part, *args: part.log_tail("above", *args)),
        mean=blend.mean,
        sampler=blend.sampler,
        start=blend.start,
        further_starts=blend.further_starts,
        regression=lambda: mixture_of(*[for_regression(part) for part in components]),
        nodes=blend.nodes,
        canonical=blend.canonical,
        angles=tuple(f"{name}{k}" for k, part in enumerate(components, 1) for name in part.angles),
        spurious=None if whole.discrete else blend.spurious,
        multimodal=True,
        constraint=(" and ".join(["weights that sum to at most 1", *rules]), blend.is_valid),
        depth=depth_over(*components),
        written_by_user=sum(
            (
                user_parts(part, lambda *args, k=k: blend.split(args)[k][1])
                for k, part in enumerate(components)
            ),
            (),
        ),
    ).made_by(mixture_of, *components)
