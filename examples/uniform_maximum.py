"""For the uniform on (0, theta), n (theta - max) / theta is exponential: the error falls as 1 / n."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import thetahat as th

theta = 3
study = th.simulate(
    th.families.uniform(low=0, high=theta),
    n=[20, 100, 500],
    reps=2000,
    fixed={"low": 0},
    estimators={"twice the mean": lambda y: 2 * y.mean()},
    intervals=None,
)
scaled = 500 * (theta - study.estimates["high"][-1]) / theta
rates = study.table().loc["high"].rate

assert stats.kstest(scaled, "expon").pvalue > 0.001
assert abs(rates["mle", 500] - 1) < 0.07 and abs(rates["twice the mean", 500] - 0.5) < 0.03

figure, (ax, errors) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
x = np.linspace(0, 7, 36)
ax.hist(scaled, x, density=True, color="lightgrey")
ax.plot(x, np.exp(-x), label="exp(-x)")
ax.set(xlabel="n (theta - max) / theta, n = 500", ylabel="density")
ax.legend()
study.plot("error", ax=errors)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
