"""Under p = u^2 the coin's MLE stays where it was, but its MAP moves. The gap closes as n grows."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import thetahat as th

in_p = th.families.binomial
in_u = in_p.reparameterize(lambda u: {"p": u**2}, u=th.unit)
flat_in_p = {"p": th.families.beta(a=1, b=1)}

tosses = np.array([10, 30, 100, 300, 1000])
mle_u, map_p, map_u = np.empty((3, len(tosses)))
for i, n in enumerate(tosses):
    heads = [7 * n // 10]
    mle_u[i] = th.fit(in_u, heads, trials=n).params["u"] ** 2
    map_p[i] = th.fit(in_p, heads, trials=n, prior=flat_in_p).params["p"]
    map_u[i] = th.fit(in_u, heads, trials=n, prior=flat_in_p).params["u"] ** 2

assert abs(mle_u - 0.7).max() < 1e-9 and abs(map_p - 0.7).max() < 1e-9
assert abs(map_u - (0.7 * tosses + 0.5) / (tosses + 0.5)).max() < 1e-9
gaps = map_u - map_p
assert gaps[0] > 0.01 and (np.diff(gaps) < 0).all() and gaps[-1] < 2e-4

figure, ax = plt.subplots(layout="constrained")
ax.semilogx(tosses, map_u, "o-", label="MAP in u, squared")
ax.semilogx(tosses, map_p, "o-", label="MAP in p, and the MLE in either")
ax.set(title="70% heads, with a flat prior on p", xlabel="tosses", ylabel="estimate of p")
ax.legend()
figure.savefig(Path(__file__).with_suffix(".png"), dpi=70)
