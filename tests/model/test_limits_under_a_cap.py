"""Input past a stated limit is refused by a process that has little memory and processor time to spend."""

import os
import subprocess
import sys

import pytest

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))  # a stop for runaways; the whole script takes seconds
import numpy as np, thetahat as th

i = np.arange(100_000)
frame, y = {"y": np.sin(i), "name": i.astype(str), "j": i % 300, "k": i // 300}, np.sin(i[:20])

@th.family
def endless(x, a):
    while True:
        x = np.sin(x + a)

for job in [
    lambda: th.fit(endless, y),
    lambda: th.fit("normal", frame, "y ~ name"),
    lambda: th.fit("normal", frame, "y ~ C(j):C(k)"),
    lambda: th.fit("mixture(" * 10**6, y),
    lambda: th.fit("normal", y).bootstrap(10**12),
    lambda: th.tomography.ParallelBeam((4096, 4096, 4096), [0]),
]:
    try:
        job()
    except (th.ModelError, th.DataError) as error:
        print(repr(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_graphs_coefficients_replicates_and_voxels():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves memory
    done = subprocess.run([sys.executable, "-c", CAPPED], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    limits = ["50,000", "2,000", "2,000", "400", "reps must be", "134,217,728"]
    for limit, message in zip(limits, done.stdout.splitlines(), strict=True):
        assert limit in message
