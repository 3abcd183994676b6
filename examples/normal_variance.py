"""The normal variance's estimate has the bias -sigma^2 / n, and the divisor n + 1 has the least MSE."""

from pathlib import Path

import matplotlib.pyplot as plt

import thetahat as th

n, variance = 10, 4
divisors = range(n - 1, n + 4)
study = th.simulate(
    th.families.normal(mean=0, sd=variance**0.5),
    n,
    reps=10_000,
    derive={"variance": lambda p: p["sd"] ** 2},
    estimators={str(d): lambda y, d=d: {"variance": ((y - y.sum() / n) ** 2).sum() / d} for d in divisors},
)
table = study.table().loc["variance"]
mle, others = table.loc["mle"], table.drop("mle")

assert abs(mle.bias + variance / n) < 4 * mle.bias_se
assert others.mse.idxmin() == str(n + 1)

figure, ax = plt.subplots(layout="constrained")
ax.plot(divisors, others.mse, "o-", label="MSE")
ax.plot(divisors, others.variance, "o--", label="variance")
ax.set(title=f"Estimates of a normal variance, n = {n}", xlabel="divisor", xticks=divisors)
ax.legend()
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
