"""One row's log-likelihood as a graph: a family, its predictors, censoring and truncation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from thetahat.arrays import Flags, Floats, Value
from thetahat.calculus import (
    ONE,
    Node,
    NoDerivative,
    Program,
    derivative,
    has_call,
    jet,
    primitive,
    substitute,
    symbol,
    weigh,
    where,
)
from thetahat.calculus.reduction import Reduction
from thetahat.calculus.roughness import Roughness
from thetahat.calculus.stable import log1m_exp, seam
from thetahat.families import Family
from thetahat.model.predictors import LEAST_VALUE

LEAST = symbol(LEAST_VALUE)
Y, UPPER, WEIGHT = symbol("y"), symbol("upper"), symbol("weight")
SEEN_ABOVE, SEEN_UP_TO = symbol("seen above"), symbol("seen up to")

Kind = Literal["exact", "right", "left", "interval"]


def kinds_of(low: Floats, high: Floats) -> frozenset[Kind]:
    right = high == np.inf
    left = (low == -np.inf) & ~right
    present: dict[Kind, Flags] = {
        "exact": low == high,
        "right": right,
        "left": left,
        "interval": (low < high) & ~right & ~left,
    }
    return frozenset(kind for kind, flags in present.items() if flags.any())


@dataclass(frozen=True)
class Form:
    """All that decides the graph. Two models with one form share their compiled code.

    `arguments` are the family's arguments in terms of `scalars` (coordinates), `predictors` (linear
    predictors), and named `constants` and `columns`. `estimates` has each scalar on the user's scale.
    """

    family: Family
    graph: Node
    arguments: tuple[Node, ...]
    scalars: tuple[Node, ...]
    estimates: tuple[Node, ...]
    predictors: tuple[Node, ...]
    nonlinear: tuple[Node, ...]  # the arguments that are users' functions
    unconfined: tuple[str, ...]  # the parameters that only the likelihood can keep in range
    constants: tuple[str, ...]
    columns: tuple[str, ...]
    kinds: frozenset[Kind]


def _log_less(whole: Node, part: Node) -> Node:
    """log(exp(whole) - exp(part)). A part that lies outside the support has no derivatives to speak of."""
    return where(seam(part == -math.inf), whole, whole + log1m_exp(part - whole))


def _log_between(family: Family, low: Value, high: Value, arguments: Sequence[Node]) -> Node:
    """log P(low < X <= high), from whichever tail is smaller."""
    if family.logcdf is None and family.logsf is None:
        return family.density.log_mass(low, high, *arguments)
    below, above = family.log_tail("below", high, *arguments), family.log_tail("above", low, *arguments)
    from_below = _log_less(below, family.log_tail("below", low, *arguments))
    from_above = _log_less(above, family.log_tail("above", high, *arguments))
    return where(seam(below < above), from_below, from_above)


class Likelihood:
    """A form's graph, with the programs made from it on first use."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self.constants = [symbol(name) for name in form.constants]
        self.columns = [symbol(name) for name in form.columns]
        self.variables = [*form.predictors, *form.scalars]
        self.weight = WEIGHT if WEIGHT.data in form.columns else ONE
        self.term = self._confined(self._with_exact_gaps(self._observed() - self.log_seen()))
        moving = [node.data for node in self.variables]
        self.roughness = Roughness(
            self.term, moving, [*form.columns, *[node.data for node in form.predictors]]
        )
        # A parameter that is kept below the data never reaches the edge that it sets.
        kept_clear = {Y.data, UPPER.data, LEAST.data, *[scalar.data for scalar, _ in self._below_data()]}
        self.has_edges = any(not edge.symbols <= kept_clear for edge in self.roughness.edges)
        try:
            self.jet, self.numerical = jet(self.term, self.variables), ""
        except NoDerivative as error:
            self.jet, self.numerical = [], str(error)

    @cached_property
    def is_slow(self) -> bool:
        """Whether a row takes quadrature or differences."""
        return bool(self.numerical) or has_call([self.term])

    def _below_data(self) -> list[tuple[Node, Node]]:
        pairs = zip(self.form.scalars, self.form.estimates, strict=True)
        return [(scalar, estimate) for scalar, estimate in pairs if LEAST.data in estimate.symbols]

    def _with_exact_gaps(self, term: Node) -> Node:
        """y - (least - gap) as (y - least) + gap, which keeps its digits however small the gap."""
        exact = {
            end - estimate: (end - LEAST) + np.exp(scalar)
            for scalar, estimate in self._below_data()
            for end in (Y, UPPER)
        }
        return substitute([term], exact)[0] if exact else term

    def _confined(self, term: Node) -> Node:
        """A formula may be finite out of range, as the Poisson's is for a count of 0 and a negative mean."""
        form = self.form
        for (name, domain), value in zip(form.family.parameters.items(), form.arguments, strict=False):
            if name in form.unconfined and domain.low > -math.inf:
                term = where(value >= domain.low, term, -math.inf)
            if name in form.unconfined and domain.high < math.inf:
                term = where(value <= domain.high, term, -math.inf)
        return term

    def _observed(self) -> Node:
        family, arguments, kinds = self.form.family, self.form.arguments, self.form.kinds
        y, upper = Y, UPPER
        rows: dict[Kind, Node] = {
            "exact": y == upper,
            "right": upper == math.inf,
            "left": y == -math.inf,
            "interval": (y < upper) & (y > -math.inf) & (upper < math.inf),
        }

        def term(kind: Kind, low: Node, high: Node) -> Value:
            if kind == "exact":
                return family.logpdf(low, *arguments)
            if kind == "interval":
                return _log_between(family, low, high, arguments)
            return (
                family.log_tail("above", low, *arguments)
                if kind == "right"
                else family.log_tail("below", high, *arguments)
            )

        total: Node | None = None
        for kind in sorted(kinds):
            part = term(kind, Y, UPPER)
            if len(kinds) > 1 and kind != "exact" and has_call([part]):
                part = term(kind, where(rows[kind], Y, math.nan), where(rows[kind], UPPER, math.nan))
            total = part if total is None else where(rows[kind], part, total)
        assert total is not None
        return total

    def log_seen(self) -> Value:
        """The log of the chance that a row falls within its truncation limits."""
        form = self.form
        has_low, has_high = (node.data in form.constants + form.columns for node in (SEEN_ABOVE, SEEN_UP_TO))
        if has_low and has_high:
            return _log_between(form.family, SEEN_ABOVE, SEEN_UP_TO, form.arguments)
        if has_low:
            return form.family.log_tail("above", SEEN_ABOVE, *form.arguments)
        return form.family.log_tail("below", SEEN_UP_TO, *form.arguments) if has_high else 0

    def program(
        self, sums: Sequence[Node] = (), rows: Sequence[Node] = (), extra: Sequence[Node] = ()
    ) -> Program:
        form = self.form
        return Program(form.scalars, self.constants, self.columns, sums, rows, form.predictors, extra)

    def runs_in_threads(self, cells: int) -> bool:
        return not self.numerical and self.for_jets.is_compiled(cells)

    def jet_program(self, jets: Sequence[Node], extra: Sequence[Node] = ()) -> Program:
        """Sums: the jet in the scalars. Rows: for each predictor, its first derivative and then its
        second ones with every variable up to itself and every scalar."""
        count, size = len(self.form.predictors), len(self.variables)
        jets = [weigh(self.weight, node) for node in jets]
        scalars = range(count, size)
        sums = [
            jets[0],
            *[jets[1 + j] for j in scalars],
            *[jets[1 + size * (j + 1) + k] for j in scalars for k in scalars],
        ]
        rows = []
        for j in range(count):
            rows += [jets[1 + j], *[jets[1 + size * (j + 1) + k] for k in (*range(j + 1), *scalars)]]
        return self.program(sums, rows, extra)

    @cached_property
    def for_jets(self) -> Program:
        return self.jet_program(self.jet)

    @cached_property
    def _straight_jet(self) -> list[Node]:
        """The jet without nonlinear predictors' bending, which misleads in one row or far from the top."""
        flattened = {}
        for graph in self.form.nonlinear:
            slopes = [
                (derivative(graph, scalar), scalar)
                for scalar in self.form.scalars
                if scalar.data in graph.symbols
            ]
            moves = [primitive("hold", slope) * primitive("change", scalar) for slope, scalar in slopes]
            flattened[graph] = sum(moves, primitive("hold", graph))
        return jet(substitute([self.term], flattened)[0], self.variables)

    @cached_property
    def for_gauss_newton(self) -> Program:
        return self.jet_program(self._straight_jet)

    @cached_property
    def for_straight_row_jets(self) -> Program:
        return self.program(rows=self._straight_jet)

    @cached_property
    def for_values(self) -> Program:
        return self.program([weigh(self.weight, self.term)])

    @cached_property
    def for_row_jets(self) -> Program:
        return self.program(rows=self.jet or [self.term])

    @cached_property
    def for_arguments(self) -> Program:
        return self.program(rows=self.form.arguments)

    @cached_property
    def for_estimates(self) -> Program:
        """Each scalar on the user's scale, then the first derivatives, then the second."""
        pairs = list(zip(self.form.estimates, self.form.scalars, strict=True))
        sums = [derivative(estimate, *[scalar] * order) for order in range(3) for estimate, scalar in pairs]
        return Program(self.form.scalars, self.constants, [], sums)

    @cached_property
    def for_kink_sizes(self) -> Program:
        sizes = [
            where(abs(kink) < math.inf, abs(kink), 0) for kink in self.roughness.kinks
        ]  # an end may be open
        return self.program([weigh(self.weight, node) for node in (ONE, *sizes)])

    @cached_property
    def for_smoothed_jets(self) -> Program:
        """It takes further constants: the barrier's strength, then each kink's width."""
        barrier = symbol("barrier")
        widths = {kink: symbol(f"width {index}") for index, kink in enumerate(self.roughness.kinks)}
        smoothed = self.roughness.smoothed(widths, barrier)
        return self.jet_program(jet(smoothed, self.variables), [barrier, *widths.values()])

    @cached_property
    def reduced(self) -> tuple[Reduction, Program] | None:
        """The sufficient statistics, and the program for the jet in terms of them, if there are any."""
        if self.form.predictors or self.numerical:
            return None
        reduction = Reduction(self.term, self.weight, self.constants, self.columns)
        if not reduction.exists:
            return None
        return reduction, Program(
            self.form.scalars, reduction.statistics, [], jet(reduction.total, self.form.scalars)
        )


likelihood_of = lru_cache(maxsize=256)(Likelihood)
