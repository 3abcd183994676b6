"""Newton's method from 1 solves x = 2 exp(-x), where -x^2 / 2 - 2 exp(-x) has its maximum."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import thetahat as th


def slope(x):
    return 2 * np.exp(-x) - x


fit = th.maximize(lambda x: -(x**2) / 2 - 2 * np.exp(-x), start={"x": 1})
path = np.array([step.params["x"] for step in fit.trace])

assert path[0] == 1 and abs(path[1] - (1 + slope(1) / (1 + 2 / np.e))) < 1e-6
assert abs(fit.params["x"] - 0.852605502) < 1e-9

figure, (ax, errors) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
x = np.linspace(0.8, 1.03, 100)
ax.axhline(0, color="grey", linewidth=0.8)
ax.plot(x, slope(x), label="2 exp(-x) - x")
ax.plot(np.repeat(path, 2), np.ravel([0 * path, slope(path)], "F"), "o--", label="Newton's path")
ax.set(xlabel="x")
ax.legend()
errors.semilogy(abs(slope(path)), "o-")
errors.set(xlabel="step", ylabel="|2 exp(-x) - x|", xticks=range(len(path)))
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
