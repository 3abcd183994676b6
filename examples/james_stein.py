"""For three normal means or more, James and Stein's estimate has less squared error than the MLE."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import thetahat as th

generator, distances = np.random.default_rng(0), np.linspace(0, 5, 11)
figure, ax = plt.subplots(layout="constrained")
for d in (3, 5, 10, 30):
    noise, ratios = generator.standard_normal((40_000, d)), []
    for distance in distances:
        means = np.full(d, distance / np.sqrt(d))
        shrunk = th.shrink(means + noise, se=1)  # each row by itself
        ratios.append(((shrunk - means) ** 2).sum() / (noise**2).sum())
    assert max(ratios) < 1
    ax.plot(distances, ratios, label=f"d = {d}")

ax.axhline(1, color="grey", label="MLE")
ax.set(xlabel="distance of the true means from 0", ylabel="risk / the MLE's risk", ylim=(0, 1.05))
ax.legend()
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
