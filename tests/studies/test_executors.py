"""Work that is shared out gives what it gives here."""

import io
import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import thetahat as th
from thetahat.resampling import progress
from thetahat.resampling.executors import run_each


def run_all(work, tasks, executor, label=""):
    run_each(work, tasks, lambda index, result: None, executor, False, label)


def own_family():
    power = 1.0

    @th.family(support=th.positive, scale=th.positive)
    def rayleigh(x, scale):
        return power * np.log(x) - 2 * np.log(scale) - (x / scale) ** 2 / 2

    return rayleigh


@pytest.fixture(scope="module", params=["threads", "processes", "client", "client's executor"])
def executor(request):
    if request.param == "threads":
        with ThreadPoolExecutor(3) as pool:
            yield pool
    elif request.param == "processes":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        client = request.getfixturevalue("cluster_client")
        yield client if request.param == "client" else client.get_executor()


def test_study_of_an_own_family(executor):
    options = {
        "estimators": {"scaled": lambda y: y.mean() / 1.25},
        "derive": {"twice": lambda p: 2 * p.scale},
    }
    here, there = (
        th.simulate(own_family()(2), [5, 20], 30, **options, executor=each) for each in (None, executor)
    )
    assert_array_equal(there.estimates["scale"], here.estimates["scale"])
    assert there.to_dict() == here.to_dict()


def test_bootstrap_of_an_own_family(executor):
    fit = th.fit(own_family(), np.random.default_rng(0).rayleigh(2, 4000))
    here, there = (fit.bootstrap(70, "cases", executor=each) for each in (None, executor))
    assert_array_equal(there.estimates["scale"], here.estimates["scale"])


def test_check_of_a_regression(cluster_client):
    generator = np.random.default_rng(2)
    x = generator.uniform(1, 3, 5000)
    fit = th.fit("poisson", {"x": x, "y": generator.poisson(x)}, "y ~ np.log(x)")
    slope = fit.derive(lambda p: p["np.log(x)"] / 2)
    here, there = (fit.check(slope, reps=30, executor=each) for each in (None, cluster_client))
    assert there.to_dict() == here.to_dict()


def test_fit_many_by_group(executor):
    generator = np.random.default_rng(1)
    groups = np.repeat(np.arange(6), [10, 10, 30, 30, 90, 300])
    data = pd.DataFrame({"g": groups, "x": generator.normal(size=470), "y": generator.rayleigh(2, 470)})
    here, there = (th.fit_many(own_family(), data, "y ~ x", "g", executor=each) for each in (None, executor))
    pd.testing.assert_frame_equal(there.table(), here.table(), check_exact=True)


def test_what_is_no_executor_is_refused():
    with pytest.raises(th.ModelError, match="executor= takes"):
        th.fit_many("normal", np.eye(3), executor=4)


def test_what_cannot_travel_is_named(cluster_client):
    lock = threading.Lock()
    with pytest.raises(th.ModelError, match=r"another process.*lock"):
        run_all(lambda task: lock.locked(), [0], cluster_client)


def test_an_interrupt_cancels_what_has_not_begun():
    begun, release = [], threading.Event()

    def work(task):
        begun.append(task)
        if task == 0:
            raise KeyboardInterrupt
        release.wait(30)

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt):
            run_all(work, range(100), pool)
        release.set()
    assert begun in ([0], [0, 1])


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_alone(monkeypatch, capsys, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "PATIENCE", -1)
    monkeypatch.setenv("TERM", "xterm")
    run_all(lambda task: run_all(abs, range(3), None, "Inner"), range(3), None, "Outer")
    assert ("Outer" in screen.getvalue()) == is_terminal
    assert "Inner" not in screen.getvalue()
    assert not capsys.readouterr().out
