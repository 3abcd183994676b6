"""For normal and for Poisson data, the maximum likelihood estimate of the mean is the sample's mean."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import thetahat as th

figure, axes = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
for truth, ax in zip((th.families.normal(mean=4, sd=2), th.families.poisson(mean=4)), axes, strict=True):
    y = truth.sample(30, seed=1)
    fit = th.fit(truth.family, y)
    assert abs(fit.params["mean"] - y.mean()) < 1e-9

    means = np.linspace(2.5, 5.5, 200)
    members = truth.family(**fit.params | {"mean": means[:, None]})
    ax.plot(means, members.logpdf(y).sum(axis=1))
    ax.axvline(y.mean(), color="grey", label="sample mean")
    ax.set(title=truth.family.name, xlabel="mean", ylabel="log-likelihood")
    ax.legend()
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
