"""A fit to Parquet data larger than all the workers' memory, against the fit to the same data in memory.

    python benchmarks/cluster.py [--rows 7000000] [--workers 2] [--memory-mb 550]

The data go to a temporary folder. The local fit needs a little over twice their size.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

import thetahat as th

LIMIT = 1e-8
COVARIATES = [f"x{j}" for j in range(20)]
PARTITION_ROWS = 50_000
FORMULA = "time ~ " + " + ".join(COVARIATES)


def write(folder, rows):
    slopes = np.linspace(-0.2, 0.2, len(COVARIATES))
    for number, start in enumerate(range(0, rows, PARTITION_ROWS)):
        generator, length = np.random.default_rng(number), min(PARTITION_ROWS, rows - start)
        x = generator.normal(size=(length, len(COVARIATES)))
        life = np.exp(1 + x @ slopes) * generator.weibull(1.5, length)
        part = pd.DataFrame(x, columns=COVARIATES).assign(time=np.minimum(life, 5), failed=life < 5)
        part.to_parquet(folder / f"{number:05}.parquet", use_dictionary=False)


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )


def fit_on_cluster(folder, workers, memory_mb):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=workers, memory_limit=f"{memory_mb}MB", **options) as cluster,
        Client(cluster) as client,
    ):
        before = set(client.nthreads())
        fit = th.fit("weibull", dd.read_parquet(folder), FORMULA, event="failed")
        peaks = client.run(peak_mb)
    print(f"peak memory: workers {', '.join(f'{peak:.0f}' for peak in peaks.values())} MB", end="; ")
    print(f"client {peak_mb():.0f} MB; workers restarted: {len(before - set(peaks))}")
    return fit


def largest_gap(first, second):
    return max(abs(first[name] / second[name] - 1) for name in second)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=7_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory-mb", type=int, default=550)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name), given.rows)
        files = sorted(folder.iterdir())
        size_mb = sum(file.stat().st_size for file in files) / 1e6
        print(f"{given.rows:,} rows in {len(files)} files, {size_mb:,.0f} MB", end="; ")
        print(f"{given.workers} workers, each limited to {given.memory_mb} MB")
        summed = fit_on_cluster(folder, given.workers, given.memory_mb)
        columns = {
            column: np.concatenate([pq.read_table(file, columns=[column])[0].to_numpy() for file in files])
            for column in [*COVARIATES, "time", "failed"]
        }
    local = th.fit("weibull", columns, FORMULA, event="failed")
    gaps = {
        "estimates": largest_gap(summed.params, local.params),
        "standard errors": largest_gap(summed.se, local.se),
        "log-likelihood": abs(summed.loglik / local.loglik - 1),
    }
    print("largest relative difference:", ", ".join(f"{label} {gap:.1e}" for label, gap in gaps.items()))
    if size_mb <= given.workers * given.memory_mb:
        print("The data would fit in the workers' memory; ask for more rows.")
    return int(not max(gaps.values()) <= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
