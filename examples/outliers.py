"""A fit of Student's t resists outliers that ruin the mean."""

from pathlib import Path

import numpy as np

import thetahat as th

# One value in twenty comes from a distribution that is 30 times as wide.
truth = th.mixture("normal", "normal")(mean1=0, sd1=1, mean2=0, sd2=30, weight1=0.95)
study = th.simulate(truth, 50, reps=1000, model="student_t", fixed={"df": 3}, estimators=[np.mean, np.median])
mse = study.table().loc["loc"].mse

assert mse["mle"] < mse["median"] and mse["mle"] < mse["mean"] / 20

study.plot("histogram", "loc").savefig(Path(__file__).with_suffix(".png"), dpi=70)
