"""With a mean for each pair of observations, the variance's estimate tends to half the truth."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import thetahat as th

generator, counts, shares = np.random.default_rng(0), [4, 16, 64], []
for pairs in counts:
    pair = np.repeat(np.arange(pairs), 2)
    truth = th.fit("normal", {"pair": pair, "y": generator.normal(pair)}, "y ~ C(pair)")
    study = th.simulate(truth, reps=300, intervals=None)
    shares.append((study.estimates["sd"] / truth.params["sd"]) ** 2)

for pairs, share in zip(counts, shares, strict=True):  # it is chi-squared on `pairs` df, over 2 pairs
    assert abs(share.mean() - 0.5) < 4 / np.sqrt(2 * pairs * study.reps)
assert shares[-1].std() < shares[0].std() / 3 and shares[-1].max() < 1

figure, ax = plt.subplots(layout="constrained")
ax.boxplot(shares, tick_labels=counts)
ax.axhline(1, color="grey", label="truth")
ax.axhline(0.5, color="grey", linestyle="--", label="half the truth")
ax.set(xlabel="pairs", ylabel="estimated variance / true variance")
ax.legend()
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
