"""Over 10,000 experiments of N tosses, the estimate's law approaches N(p, p(1 - p) / N)."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import thetahat as th

p, distances = 0.7, {}
figure, axes = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")
for tosses, column in zip((10, 1000), axes.T, strict=True):
    study = th.simulate(th.families.bernoulli(p), n=tosses, reps=10_000)
    z = (study.estimates["p"] - p) / np.sqrt(p * (1 - p) / tosses)
    assert abs(z.mean()) < 0.04 and abs(z.var() - 1) < 0.06  # four simulation errors
    distances[tosses] = stats.kstest(z, "norm").statistic
    study.plot("histogram", ax=column[0])
    study.plot("standardised", ax=column[1])

assert distances[1000] < 0.03 and distances[10] > 0.1
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
