"""A million Weibull replicates, in time and in memory; and a study that loses a worker.

python benchmarks/studies.py [--reps 1000000] [--only speed,memory,loss]
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
from timing import duration, once, warm

import thetahat as th

TRUTH, N = th.families.weibull(scale=2, shape=1.5), 50
PEER_SAMPLES = 500
MOST_MEGABYTES, LEAST_RATIO = 500, 100

# Linux's high-water mark starts afresh in a new program, while getrusage's is inherited.
MEASURE = """
import pathlib, re, thetahat as th
th.simulate(th.families.{truth!r}, {n}, {reps}).table()
print(re.search(r"VmHWM:\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def speed(reps):
    from jobs_distributions import minuit
    from scipy import stats

    def loop(fit):
        generator = np.random.default_rng(0)
        return lambda: [fit(2 * generator.weibull(1.5, N)) for _ in range(PEER_SAMPLES)]

    peers = {
        "iminuit": lambda y: minuit("weibull", y),
        "scipy.stats": lambda y: stats.weibull_min.fit(y, floc=0),
    }
    times = {name: warm(loop(fit))[0] * reps / PEER_SAMPLES for name, fit in peers.items()}
    th.simulate(TRUTH, N, 20_000)
    ours, _ = once(lambda: th.simulate(TRUTH, N, reps).to_dict())
    print(f"{reps:,} replicates of n = {N}, with Wald intervals and the table: {duration(ours)}")
    for name, seconds in times.items():
        print(f"  {name} in a loop, timed on {PEER_SAMPLES}: {duration(seconds)}, {seconds / ours:.0f}x")
    return min(times.values()) / ours >= LEAST_RATIO


def memory(reps):
    code = MEASURE.format(truth=TRUTH, n=N, reps=reps)
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "THETAHAT_CACHE_DIR": cache}
        peaks = [
            int(subprocess.check_output([sys.executable, "-c", code], env=environment)) / 1024 for _ in "12"
        ]
    print(f"Peak memory of the process: {peaks[0]:.0f} MB when it compiles, and {peaks[1]:.0f} MB afterwards")
    return max(peaks) < MOST_MEGABYTES


def loss(reps):
    from distributed import Client, LocalCluster

    expected = th.simulate(TRUTH, N, reps).estimates
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        th.simulate(TRUTH, N, 40_000, executor=client)
        victim = cluster.workers[0]
        worker, finished, held = cluster.scheduler.workers[victim.worker_address], threading.Event(), []

        def kill_when_busy():
            while not (finished.is_set() or (len(worker.processing) > 1 and worker.has_what)):
                time.sleep(0.001)
            if not finished.is_set():
                held.append(len(worker.processing))
                os.kill(victim.pid, 9)

        killer = threading.Thread(target=kill_when_busy)
        killer.start()
        try:
            seconds, study = once(lambda: th.simulate(TRUTH, N, reps, executor=client))
        finally:
            finished.set()
            killer.join()
    gap = max(abs(study.estimates[name] / expected[name] - 1).max() for name in expected)
    fate = (
        f"one was killed with {held[0]} tasks in hand"
        if held
        else "the study ended before one could be killed"
    )
    print(f"On two Dask workers: {fate}; {duration(seconds)}; estimates differ from local ones by {gap:.0e}")
    return bool(held) and gap < 1e-12


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reps", type=int, default=1_000_000)
    parser.add_argument("--only", default="speed,memory,loss")
    arguments = parser.parse_args()
    parts = [part for part in (speed, memory, loss) if part.__name__ in arguments.only.split(",")]
    missed = [part.__name__ for part in parts if not part(arguments.reps)]
    return f"Missed: {', '.join(missed)}" if missed else None


if __name__ == "__main__":
    sys.exit(main())
