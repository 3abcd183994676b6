"""Programs on both evaluators: layouts, tiles, hoisting and sufficient statistics."""

import math
import pickle

import numpy as np
import pytest
from scipy import special as sp

from thetahat.calculus import ONE, Program, evaluate, jet, primitive, refined, symbol
from thetahat.calculus.operations import C_FUNCTIONS, SCIPY_FUNCTIONS
from thetahat.calculus.program import FIRST, NO_CONSTANTS
from thetahat.calculus.reduction import Reduction
from thetahat.calculus.roughness import Roughness
from thetahat.calculus.stable import seam

A, B, C, X, W = map(symbol, "abcxw")
PROGRAM = Program([A, B], [C], [X, W], sums=[W * np.exp(A * X) + sp.gammaln(X + C), B], rows=[X * B])


@pytest.fixture(params=["numpy", "numba"])
def engine(request, monkeypatch):
    monkeypatch.setenv("THETAHAT_ENGINE", request.param)


@pytest.mark.parametrize(("count", "width"), [(1, 1), (5, 7), (3, 140_001), (9000, 20), (0, 4)])
def test_sums_and_rows_for_any_shape(engine, count, width):
    generator = np.random.default_rng(0)
    x, w, c = generator.random((3, width)), generator.random((1, width)), generator.random((3, 1))
    points, owners = (
        np.asfortranarray(generator.random((count, 2))),
        generator.integers(0, 3, count, np.int32),
    )
    columns = [np.asfortranarray(column) for column in PROGRAM.prepare(c, [x, w])]
    assert len(columns) == 3  # gammaln is hoisted
    sums, rows = PROGRAM.run(points, owners, c, columns)
    a, b = points.T[:, :, None]
    expected = (w * np.exp(a * x[owners]) + sp.gammaln(x + c)[owners]).sum(axis=1)
    np.testing.assert_allclose(sums, np.column_stack([expected, width * b]), rtol=1e-13)
    np.testing.assert_array_equal(rows[:, 0], x[owners] * b)


def test_a_program_that_has_run_can_be_pickled(engine):
    arguments = (
        np.ones((1, 2)),
        FIRST,
        np.ones((1, 1)),
        PROGRAM.prepare(np.ones((1, 1)), [np.ones((1, 3))] * 2),
    )
    before = PROGRAM.run(*arguments)[0]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(PROGRAM)).run(*arguments)[0], before)


def test_every_primitive_agrees_between_evaluators(monkeypatch):
    binary = {"arctan2", "hypot", "betaln", "beta", "iv", "ive", "kv", "kve", "jv", "yv", "owens_t"}
    binary |= {"power", "maximum", "minimum", "logaddexp"}
    names = sorted(
        {*C_FUNCTIONS, *SCIPY_FUNCTIONS, *binary, "sqrt", "floor", "ceil", "sign", "absolute", "log"}
    )
    names += ["expit", "softplus", "ndtr", "log_ndtr", "mills"]
    graphs = [primitive(name, *[A, B][: 1 + (name in binary)]) for name in names]
    grid = np.array([-np.inf, -30, -3, -1, -0.3, 0, 1e-200, 0.4, 1, 2, 5.5, 30, np.inf, np.nan])
    results = []
    for engine in ("numpy", "numba"):
        monkeypatch.setenv("THETAHAT_ENGINE", engine)
        results.append(evaluate(graphs, [A, B], [grid[:, None], grid]))
    for name, interpreted, compiled in zip(names, *results, strict=True):
        np.testing.assert_allclose(compiled, interpreted, rtol=1e-12, err_msg=name)


def test_no_user_text_enters_generated_source():
    name = 'x"]; import os  # __marker__'
    program = Program([symbol(name + "1")], [], [symbol(name)], [np.exp(symbol(name) * symbol(name + "1"))])
    assert "__marker__" not in program.recipe().text and "exp(" in program.recipe().text


def reduced_jet(term, x, point):
    reduction = Reduction(term, ONE, [], [X])
    known = reduction.measure(NO_CONSTANTS, [x[None]])
    if known is None:
        return None
    return Program([A, B], reduction.statistics, [], jet(reduction.total, [A, B])).run(
        point, FIRST, known, []
    )[0][0]


@pytest.mark.parametrize(
    ("term", "offset"),
    [(-(((X - A) / B) ** 2) - np.log(B), 1e9), (B * np.log(X / A) - X / A, 0.0), (X * np.log(A) - B, 0.0)],
)
def test_sufficient_statistics_lose_no_digits(term, offset):
    x, point = offset + np.random.default_rng(0).gamma(3, size=500), np.array([[offset + 2, 1.5]])
    rows = evaluate(jet(term, [A, B]), [X, A, B], [x, *point[0]])
    np.testing.assert_allclose(reduced_jet(term, x, point), [math.fsum(row) for row in rows], rtol=1e-12)


def test_no_reduction_where_there_is_none_or_it_would_cost_digits():
    assert not Reduction(np.log1p((X - A) ** 2), ONE, [], [X]).exists
    x, point = np.linspace(1, 2, 9), np.ones((1, 2))
    assert reduced_jet(B * np.log(X / A) - X / A, 1e6 + x, point) is None
    term = refined(X * np.log(A / X), X * np.log(A) - X * np.log(X))
    assert reduced_jet(term, x, point) is not None and reduced_jet(term, 1e9 * x, point) is None


@pytest.mark.parametrize(
    ("graph", "kinks", "edges"),
    [
        (abs(X - A), 1, 0),
        (np.maximum(X, A), 1, 0),
        (abs(X) * A, 0, 0),
        (np.where((X > A) & (X < B), A, -np.inf), 0, 2),
        (np.where(seam(X < A), A, X), 0, 0),
        (sp.i0(A * X), 0, 0),
    ],
)
def test_kinks_and_edges_are_found(graph, kinks, edges):
    found = Roughness(graph, ["a", "b"], ["x"])
    assert (len(found.kinks), len(found.edges)) == (kinks, edges)


@pytest.mark.parametrize(
    "term",
    [
        np.where((A <= X) & (X <= B), -np.log(B - A), -np.inf),
        np.where(A < X, B * np.log(A / X), -np.inf),
        np.where((X - A) / B >= 0, (A - X) / B, -np.inf),
    ],
)
@pytest.mark.parametrize(
    "point", [(0.5, 3.5), (1.0, 3.0), (1.0 + 1e-15, 3.0), (1.0, 3.0 - 1e-15), (2.0, 2.5)]
)
def test_the_extremes_decide_an_edge(term, point):
    x = np.random.default_rng(0).permutation(np.linspace(1, 3, 9001))
    expected = evaluate([term], [X, A, B], [x, *point])[0].sum()
    assert reduced_jet(term, x, np.array([point]))[0] == pytest.approx(expected, rel=1e-13)


def test_a_hole_in_the_support_is_not_decided_by_the_extremes():
    assert not Reduction(np.where((X - A) * (X - A) > 1, -B * X, -np.inf), ONE, [], [X]).exists


def test_an_outlier_among_the_centring_rows_costs_no_digits():
    x = np.random.default_rng(0).standard_normal(500_000)
    x[0], term, point = 1e7, -(((X - A) / B) ** 2) - np.log(B), np.array([[25.0, 1e4]])
    rows = evaluate(jet(term, [A, B]), [X, A, B], [x, *point[0]])
    np.testing.assert_allclose(reduced_jet(term, x, point), [math.fsum(row) for row in rows], rtol=1e-12)
