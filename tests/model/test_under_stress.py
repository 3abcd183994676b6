"""Quick slices of the stress and memory benchmarks, and NIST's certified nonlinear regressions."""

import importlib
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import thetahat as th

ROOT = Path(__file__).parents[2]
NIST = ROOT.parent / "shared" / "reference" / "nist.json"


def assert_no_faults(monkeypatch, script, seeds):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    stress = importlib.import_module(script)
    tally = importlib.import_module("stress_problems").run(seeds, stress.verdict, stress.FAULTS)
    assert tally.total() == len(seeds) and not tally.keys() & set(stress.FAULTS)


def test_random_problems_have_no_faults(monkeypatch):
    outrun_floats_or_hide_corners = [125, 139, 262, 486, 649, 1884, 3912, 8239]
    hide_peaks = [23830, 25193, 26154, 26725, 36028, 38862, 42028, 72591]
    assert_no_faults(monkeypatch, "stress", [*range(30), *outrun_floats_or_hide_corners, *hide_peaks])


def test_peaks_of_censored_data_are_found(monkeypatch):
    assert_no_faults(monkeypatch, "stress", [65090, 67124])


def test_random_problems_have_sound_intervals(monkeypatch):
    assert_no_faults(monkeypatch, "stress_intervals", [1, 2, 3])


@pytest.mark.filterwarnings("ignore::thetahat.FitWarning")
@pytest.mark.parametrize(("job", "rows"), [("gamma", 1e6), ("pareto", 1e6), ("negbin", 1e6), ("factor", 2e6)])
def test_memory_stays_within_twice_the_data(job, rows):
    memory = runpy.run_path(str(ROOT / "benchmarks" / "memory.py"))
    assert memory["peak_ratio"](job, int(rows)) <= 2


@pytest.mark.skipif(not NIST.exists(), reason="NIST's data are not part of the project")
@pytest.mark.parametrize("case", json.loads(NIST.read_text()) if NIST.exists() else [], ids=lambda c: c["id"])
def test_nist_to_six_digits(case):
    data = case["data"]
    frame = pd.read_csv(NIST.parent / "data" / data) if isinstance(data, str) else pd.DataFrame(data)
    columns = [name for name in frame if re.search(rf"\b{name}\b", case["mean"])]
    for start in case["starts"]:
        mean = eval(f"lambda {', '.join([*columns, *start])}: {case['mean']}", dict(vars(np)))
        fit = th.fit("normal", frame, "y ~ 1", vary={"mean": mean}, start=start)
        assert {name: fit.params[name] for name in start} == pytest.approx(
            case["expect"]["params"], rel=1e-6, abs=0
        )
