"""After 7 heads in 10 tosses, the likelihood peaks at p = 0.7."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import thetahat as th

fit = th.fit("binomial", [7], trials=10)
p = np.linspace(0, 1, 201)
likelihood = th.families.binomial(p=p, trials=10).pdf(7)

assert abs(fit.params["p"] - 0.7) < 1e-9
assert abs(p[likelihood.argmax()] - 0.7) < 1e-9

figure, ax = plt.subplots(layout="constrained")
ax.plot(p, likelihood)
ax.plot(fit.params["p"], np.exp(fit.loglik), "o")
ax.set(title="7 heads in 10 tosses", xlabel="p", ylabel="likelihood")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
