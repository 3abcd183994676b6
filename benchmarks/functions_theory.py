"""Studies, theory and distributions."""

import numpy as np
from functions_data import ALL, MIDDLE, SHORT, arrays, scipy_stats
from functions_inference import PART, alone
from timing import Job

import thetahat as th

SHAPE, SCALE = 2.5, 3


def gamma():
    return th.families.gamma(shape=SHAPE, scale=SCALE)


def simulate(n):
    generator = np.random.default_rng(0)

    def loop():
        for sample in generator.gamma(SHAPE, SCALE, (PART, n)):
            scipy_stats().gamma.fit(sample, floc=0)

    return Job(
        lambda: th.simulate(gamma(), n, 1000).estimates,
        {"scipy.stats loop": loop},
        1,
        {"scipy.stats loop": 1000 / PART},
    )


def moments(n):
    [y] = arrays(n, "life")
    peers = {
        "scipy.stats": lambda: scipy_stats().weibull_min.fit(
            y, 1.3, floc=0, scale=2.2, method="MM", superfit=True
        )[0]
    }
    return Job(lambda: th.moments("weibull", y)["shape"], peers, 1)


def shrink(n):
    estimates, errors = arrays(n, "real", "weight")
    return Job(lambda: th.shrink(estimates, errors), {}, 1)


def of_distribution(family, name, peer_name):
    def make(n):
        own = getattr(getattr(th.families, family)(shape=SHAPE, scale=SCALE), name)
        generator = np.random.default_rng(n)
        points = generator.random(n) if name == "quantile" else generator.gamma(2, 1, n)

        def peer():
            law = scipy_stats().gamma if family == "gamma" else scipy_stats().weibull_min
            return getattr(law, peer_name)(points, SHAPE, scale=SCALE)[0]

        return Job(lambda: own(points)[0], {"scipy.stats": peer}, 1)

    return make


def sample(n):
    truth, generator = gamma(), np.random.default_rng(0)

    def peer():
        scipy_stats().gamma.rvs(SHAPE, scale=SCALE, size=n, random_state=generator)

    return Job(lambda: truth.sample(n, generator), {"scipy.stats": peer}, 1)


JOBS = {
    "simulate 1,000": (simulate, SHORT),
    "information": (alone(lambda n: th.information(gamma(), n)), (MIDDLE,)),
    "cramer_rao": (alone(lambda n: th.cramer_rao(gamma(), n, "shape")), (MIDDLE,)),
    "pseudo_true": (alone(lambda n: th.pseudo_true("weibull", gamma())), (MIDDLE,)),
    "moments": (moments, ALL),
    "shrink": (shrink, ALL),
    "gamma logpdf": (of_distribution("gamma", "logpdf", "logpdf"), ALL),
    "gamma cdf": (of_distribution("gamma", "cdf", "cdf"), ALL),
    "gamma quantile": (of_distribution("gamma", "quantile", "ppf"), ALL),
    "weibull cdf": (of_distribution("weibull", "cdf", "cdf"), ALL),
    "weibull quantile": (of_distribution("weibull", "quantile", "ppf"), ALL),
    "gamma sample": (sample, ALL),
}
