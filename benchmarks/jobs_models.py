"""Regressions, censoring and mixtures, from a data frame and a formula, with standard errors."""

import numpy as np
import pandas as pd
from jobs_distributions import with_errors
from timing import Job

import thetahat as th


def table(family, n, covariates):
    generator = np.random.default_rng(n + covariates)
    frame = pd.DataFrame({f"x{j}": generator.normal(j % 3, 1, n) for j in range(covariates)})
    columns = list(frame)
    predictor = 0.3 + (frame - frame.mean()).to_numpy() @ generator.normal(
        0, 0.7 / covariates**0.5, covariates
    )
    if family == "bernoulli":
        frame["y"] = (generator.random(n) < 1 / (1 + np.exp(-predictor))).astype(float)
    elif family == "weibull":
        life, stop = np.exp(predictor) * generator.weibull(1.4, n), generator.exponential(3, n)
        frame["y"], frame["event"] = np.minimum(life, stop), (life <= stop).astype(int)
    else:
        frame["y"] = generator.poisson(
            np.exp(predictor) * (generator.gamma(2, 0.5, n) if family == "negbin" else 1)
        )
    return frame, columns


def _score(family, frame, predictor):
    from scipy.special import gammaln

    y = frame["y"].to_numpy()
    return (
        y * predictor
        - (np.logaddexp(0, predictor) if family == "bernoulli" else np.exp(predictor) + gammaln(y + 1))
    ).sum()


def statsmodels_fit(family, frame, formula):
    import statsmodels.formula.api as smf

    model = {"bernoulli": smf.logit, "poisson": smf.poisson, "negbin": smf.negativebinomial}[family](
        formula, frame
    )
    result = model.fit(disp=0, maxiter=200)
    assert len(result.bse)
    return result.llf


def sklearn_model(family):
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    if family == "bernoulli":
        return LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    return PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-8)


def glm(family):
    frame, columns = table(family, 10**6, 20)
    formula = "y ~ " + " + ".join(columns)

    def scored(model):
        # Neither standard errors nor this check of the answer count against the peer.
        model.fit(frame[columns], frame["y"])
        return lambda: _score(
            family, frame, frame[columns].to_numpy() @ np.ravel(model.coef_) + model.intercept_
        )

    def glum():
        from glum import GeneralizedLinearRegressor

        return scored(
            GeneralizedLinearRegressor(family="binomial" if family == "bernoulli" else family, alpha=0)
        )

    peers = {
        "scikit-learn": lambda: scored(sklearn_model(family)),
        "glum": glum,
        "statsmodels": lambda: statsmodels_fit(family, frame, formula),
    }
    return Job(lambda: with_errors(th.fit(family, frame, formula)), peers, 2)


def beside_statsmodels(family, n, covariates, target, factor=False):
    frame, columns = table(family, n, covariates)
    frame["g"] = np.random.default_rng(0).choice(["a", "b", "c"], n)
    formula = "y ~ " + " + ".join(columns) + " * g" * factor
    return Job(
        lambda: with_errors(th.fit(family, frame, formula)),
        {"statsmodels": lambda: statsmodels_fit(family, frame, formula)},
        target,
    )


def survival():
    frame, columns = table("weibull", 10**5, 5)

    def lifelines():
        from lifelines import WeibullAFTFitter

        return WeibullAFTFitter().fit(frame, "y", "event").log_likelihood_

    def surpyval():
        from surpyval import AFT, Weibull

        model = AFT(Weibull).fit(
            x=frame["y"].to_numpy(), Z=frame[columns].to_numpy(), c=1 - frame["event"].to_numpy()
        )
        return -model.neg_ll()

    formula = "y ~ " + " + ".join(columns)
    return Job(
        lambda: with_errors(th.fit("weibull", frame, formula, event="event")),
        {"lifelines": lifelines, "SurPyval": surpyval},
        10,
    )


def mixture():
    generator = np.random.default_rng(3)
    x = np.where(
        generator.random(10**6) < 0.35, generator.normal(0, 1, 10**6), generator.normal(4, 1.5, 10**6)
    )

    def sklearn():
        from sklearn.mixture import GaussianMixture

        model = GaussianMixture(
            2, covariance_type="spherical", tol=1e-9, reg_covar=0, max_iter=2000, random_state=0
        )
        return model.fit(x[:, None]).lower_bound_ * len(x)

    return Job(lambda: with_errors(th.fit("mixture(normal, normal)", x)), {"scikit-learn": sklearn}, 2)


JOBS = {
    "logistic, n=1e6, 20 covariates": (glm, "bernoulli"),
    "poisson, n=1e6, 20 covariates": (glm, "poisson"),
    "negbin, n=2e5, 10 covariates": (beside_statsmodels, "negbin", 200_000, 10, 5),
    "censored weibull, n=1e5, 5 covariates": (survival,),
    "two normals, n=1e6": (mixture,),
    "logistic, n=200": (beside_statsmodels, "bernoulli", 200, 4, 1),
    "poisson with a factor, n=200": (beside_statsmodels, "poisson", 200, 4, 1, True),
}
