"""The disk cache, the choice of evaluator, and life among other threads and processes."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import thetahat as th
from thetahat.native import loader, store, threads
from thetahat.native.background import workshop
from thetahat.native.tier import PATIENCE, Recipe, Tier

KEY = "a" * 40
JOB = """
import sys, numpy as np
from thetahat.calculus import evaluate, primitive, symbol
x = symbol("x")
def job(_=None):
    return round(evaluate([primitive("gammaln", x) + np.exp(x)], [x], [np.ones(400_000)])[0].mean(), 9)
"""
REPORT = JOB + "print(job(), 'numba' in sys.modules)"
DIES_WHILE_WRITING = JOB + "import os\nos.replace = lambda *args: os._exit(9)\njob()"
CHILDREN = """
if __name__ == "__main__":
    import multiprocessing
    first = job()
    for method in set(multiprocessing.get_all_start_methods()) & {"fork", "spawn"}:
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(job, [0]) == [first]
    print(first)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("THETAHAT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def start(*arguments):
    environment = os.environ | {"THETAHAT_ENGINE": "numba", "THETAHAT_THREADS": "2"}
    return subprocess.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    with process:
        try:
            return process.communicate(timeout=120)[0].split()
        finally:
            process.kill()


def test_processes_share_one_cache(folder, tmp_path):
    killed = start("-c", DIES_WHILE_WRITING)
    assert output(killed) == [] and killed.returncode == 9 and not list(folder.glob("*.kernel"))
    [draft] = folder.iterdir()
    os.utime(draft, (0, time.time() - 7200))
    together = [start("-c", REPORT) for _ in range(2)]
    assert [output(process)[0] for process in together] == ["2.718281828"] * 2
    assert [entry.suffix for entry in folder.iterdir()] == [".kernel"]
    assert output(start("-c", REPORT)) == ["2.718281828", "False"]  # loaded without importing Numba
    (tmp_path / "children.py").write_text(JOB + CHILDREN)
    assert output(start(tmp_path / "children.py")) == ["2.718281828"]


def answer():
    return Recipe.from_source("def kernel(a):\n    return 42", 1)


def test_a_damaged_entry_is_rebuilt(folder):
    assert loader.obtain(answer(), build=False) is None
    loader.obtain(answer(), build=True)
    [entry] = folder.iterdir()
    good = entry.read_bytes()
    for damaged in (b"", good[:-9], good[:200] + bytes([good[200] ^ 1]) + good[201:]):
        entry.write_bytes(damaged)
        assert loader.obtain(answer(), build=False) is None
    assert loader.obtain(answer(), build=True)(None) == 42
    assert loader.obtain(answer(), build=False)(None) == 42


def test_a_folder_that_cannot_be_written_only_costs_speed(folder, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError

    folder.write_text("a file in the folder's place")
    assert loader.obtain(answer(), build=True)(None) == 42
    folder.unlink()
    monkeypatch.setattr(store.tempfile, "mkstemp", refuse)  # file modes would not stop a superuser
    store.write(KEY, b"code")
    assert store.read(KEY) is None


def test_readers_never_see_half_an_entry(folder):
    payloads = [bytes([k]) * 200_000 for k in range(4)]
    store.write(KEY, payloads[0])

    def write_and_read(k):
        store.write(KEY, payloads[k % 4])
        return store.read(KEY)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(60))) <= set(payloads)


def test_the_cache_is_bounded_and_leaves_other_files(folder, monkeypatch):
    monkeypatch.setattr(store, "MAX_ENTRIES", 6)
    folder.mkdir()
    for name in ("mine.kernel", "mine.draft"):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    for k in range(20):
        store.write(f"{k:040x}", b"code")
    assert len(list(folder.glob("0*"))) <= 6 and len(list(folder.glob("mine.*"))) == 2


def test_compiles_once_it_pays(folder, monkeypatch):
    monkeypatch.setenv("THETAHAT_ENGINE", "auto")
    monkeypatch.setattr(workshop, "is_open", False)
    tier = Tier(answer, compile_seconds=1)
    assert tier.compiled(0.5) is None
    tier.spent = 2 * PATIENCE
    assert tier.compiled(0)(None) == 42
    assert Tier(answer, compile_seconds=1).compiled(0.5)(None) == 42  # now from the cache
    monkeypatch.setenv("THETAHAT_ENGINE", "nunba")
    with pytest.raises(th.ModelError, match="Did you mean 'numba'"):
        tier.compiled(0)


def test_without_a_compiler_the_interpreter_carries_on(folder, monkeypatch):
    def missing():
        raise ImportError("numba")

    monkeypatch.setenv("THETAHAT_ENGINE", "auto")
    assert Tier(lambda: Recipe("", 1, missing), compile_seconds=1).compiled(5) is None


def test_threads_fit_at_once(monkeypatch):
    samples = np.random.default_rng(0).gumbel(size=(4, 140_000))
    alone = [th.fit("gumbel", y).loglik for y in samples]
    monkeypatch.setenv("THETAHAT_ENGINE", "numba")
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda y: th.fit("gumbel", y).loglik, samples))
    np.testing.assert_allclose(together, alone, rtol=1e-12)


def test_spread_keeps_order_nests_and_passes_errors_on():
    assert threads.spread(lambda k: sum(threads.spread(abs, range(k))), range(30)) == [
        k * (k - 1) // 2 for k in range(30)
    ]
    with pytest.raises(ZeroDivisionError):
        threads.spread(lambda k: 1 // (k - 20), range(30))
