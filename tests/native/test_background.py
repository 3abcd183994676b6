import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

CARS = Path(__file__).parents[2] / "examples" / "cars.csv"
FITS = "import thetahat as th\nfor _ in range({}): print(th.fit('exponential', range(1, 40)))"


def imports_numba(arguments, folder, engine="auto"):
    environment = {**os.environ, "THETAHAT_CACHE_DIR": str(folder), "THETAHAT_ENGINE": engine}
    command = [sys.executable, "-X", "importtime", "-W", "error", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "calibrated" in done.stdout and "Warning" not in done.stderr
    return " numba\n" in done.stderr


@pytest.mark.parametrize(
    "arguments", [["-m", "thetahat", "fit", CARS, "dist", "-f", "exponential"], ["-c", FITS.format(1)]]
)
def test_a_small_job_answers_without_numba_and_the_cache_fills_afterwards(tmp_path, arguments):
    assert not imports_numba(arguments, tmp_path)
    for _ in range(1200):
        if any(tmp_path.glob("*.kernel")):
            break
        time.sleep(0.1)
    assert any(tmp_path.glob("*.kernel"))


def test_a_program_that_goes_on_fitting_compiles_for_itself(tmp_path):
    assert imports_numba(["-c", FITS.format(5)], tmp_path)


def test_a_forced_engine_leaves_nothing_behind(tmp_path):
    assert not imports_numba(["-c", FITS.format(1)], tmp_path / "cache", "numpy")
    assert not any(tmp_path.iterdir())


def test_a_cache_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert imports_numba(["-c", FITS.format(2)], tmp_path / "file" / "cache")
