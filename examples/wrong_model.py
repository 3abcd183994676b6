"""An exponential fit to gamma data reaches its pseudo-true rate, with the sandwich's variance."""

from pathlib import Path

import thetahat as th

shape, scale, n = 3, 2, 400
truth = th.families.gamma(shape, scale)
rate = th.pseudo_true("exponential", truth)["rate"]
study = th.simulate(truth, n, reps=2000, model="exponential", intervals=["wald", "sandwich"])
row = study.table().loc["rate"]

sandwich = rate**2 / (shape * n)  # the model's own variance, rate^2 / n, is three times this
assert abs(rate - 1 / (shape * scale)) < 1e-9 and abs(row.bound / sandwich - 1) < 1e-6
assert abs(row.bias) < 4 * row.bias_se and abs(row.variance - sandwich) < 4 * row.variance_se
assert abs(row.coverage_sandwich - 0.95) < 0.02 and row.coverage_wald > 0.99

study.plot().savefig(Path(__file__).with_suffix(".png"), dpi=70)
