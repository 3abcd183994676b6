"""Jeffreys' prior for a coin is Beta(1/2, 1/2), so 7 heads in 10 give the posterior Beta(7.5, 3.5)."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import thetahat as th

p = np.linspace(0.01, 0.99, 99)
root_information = np.sqrt([th.information(th.families.bernoulli(each))[0, 0] for each in p])
assert abs(root_information / np.pi - stats.beta(0.5, 0.5).pdf(p)).max() < 1e-9

fit = th.fit("binomial", [7], trials=10, prior="jeffreys")
posterior = fit.posterior()
assert abs(fit.params["p"] - 6.5 / 9) < 1e-8
assert abs(posterior["p"].cdf(p) - stats.beta(7.5, 3.5).cdf(p)).max() < 1e-7

figure, ax = plt.subplots(layout="constrained")
posterior.plot(ax=ax)
ax.plot(p, root_information / np.pi, "C1--", label="Jeffreys' prior")
ax.legend()
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
