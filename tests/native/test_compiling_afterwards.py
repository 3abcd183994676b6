import os
import subprocess
import sys
import time
from pathlib import Path

CARS = Path(__file__).parents[2] / "examples" / "cars.csv"


def test_a_small_command_answers_without_numba_and_the_cache_fills_afterwards(tmp_path):
    environment = {**os.environ, "THETAHAT_CACHE_DIR": str(tmp_path), "THETAHAT_ENGINE": "auto"}
    command = [sys.executable, "-X", "importtime", "-m", "thetahat", "fit", CARS, "dist", "-f", "exponential"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "calibrated" in done.stdout
    assert " numba\n" not in done.stderr
    for _ in range(1200):
        if any(tmp_path.glob("*.kernel")):
            break
        time.sleep(0.1)
    assert any(tmp_path.glob("*.kernel"))
