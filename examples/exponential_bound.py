"""The exponential's rate has a variance near rate^2 / n, and its mean attains the Cramer-Rao bound."""

from pathlib import Path

import matplotlib.pyplot as plt

import thetahat as th

rate, truth = 2, th.families.exponential(rate=2)
study = th.simulate(truth, n=[5, 20, 400], reps=10_000, derive={"mean": lambda p: 1 / p["rate"]})
table = study.table()

assert abs(th.cramer_rao(truth, 400, "rate") / (rate**2 / 400) - 1) < 1e-9
assert abs(table.loc[("rate", 400), "variance"] / (rate**2 / 400) - 1) < 0.06
assert table.loc[("rate", 5), "efficiency"] < 0.5  # the rate gets there only in the limit
mean = table.loc["mean"]
assert (abs(mean.efficiency - 1) < 4 * mean.efficiency_se).all()  # the mean is there at every n

figure, axes = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
study.plot("error", ax=axes)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
