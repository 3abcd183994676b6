"""`th.simulate`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat._api.fitting import by_name
from thetahat._api.result import Fit
from thetahat._api.study import Study
from thetahat._api.truths import function_quantity, model_for, population_of
from thetahat.diagnostics.answers import INTERVAL_METHODS
from thetahat.errors import ModelError
from thetahat.families import Distribution, Family
from thetahat.inference.estimation import named
from thetahat.inference.laws import checked_level
from thetahat.inference.quantity import parameter_quantities
from thetahat.model.priors import with_prior
from thetahat.model.refusals import check_user_density
from thetahat.model.rows import FamilyModel
from thetahat.resampling.chunks import Streams, checked_count
from thetahat.resampling.executors import checked_executor
from thetahat.studies import estimators as rules
from thetahat.studies import trials
from thetahat.studies.matching import telling_orders
from thetahat.studies.population import is_plain_sample, resized
from thetahat.studies.standards import standards

MAX_N, MAX_SIZES = 10_000_000, 100
MAX_KEPT = 100_000_000  # estimates and ends of intervals
MAX_DRAWS = 100_000_000_000
_ESTIMATORS = ("mle", "moments", "firth", "map")
_PROBES, _PROBE_CELLS = 20, 200_000


def _several(value: Any) -> list[Any]:
    if value is None:
        return []
    is_many = isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    return list(value) if is_many else [value]


def _sizes(n: Any, truth: Any) -> list[int]:
    if n is None and isinstance(truth, Fit):
        n = truth.n
    if (
        isinstance(n, Sequence | np.ndarray)
        and not isinstance(n, str)
        and len(n[: MAX_SIZES + 1]) > MAX_SIZES
    ):
        raise ModelError(f"A study takes at most {MAX_SIZES} sample sizes.")
    sizes = [checked_count("n", size, 1, MAX_N) for size in _several(n)]
    if not sizes or len(set(sizes)) < len(sizes):
        raise ModelError(f"n takes a sample size, or a list of different ones, not {n!r:.60}.")
    return sizes


def _labelled(estimators: Any, prior: Any) -> dict[str, Any]:
    """Each estimator by its label, with maximum likelihood first."""
    is_mapping = isinstance(estimators, Mapping)
    found: dict[str, Any] = {"mle": "mle"}
    for label, item in estimators.items() if is_mapping else enumerate(_several(estimators)):
        if isinstance(item, str):
            reduced = item.lower().replace("_", "-") == "bias-reduced"
            label, item = (
                label if is_mapping else item,
                "firth" if reduced else named("estimator", item, _ESTIMATORS),
            )
        elif not is_mapping:
            name = getattr(item, "__name__", "<lambda>")
            label = f"estimator {label + 1}" if name == "<lambda>" or name in found else name
        if isinstance(item, str) and item == "mle":
            continue
        if label == "mle":
            raise ModelError("The label 'mle' is that of maximum likelihood. Choose another.")
        found[str(label)] = item
    if prior is not None and not any(isinstance(item, str) and item == "map" for item in found.values()):
        found.setdefault("map", "map")
    return found


def _rule(
    label: str, item: Any, prior: Mapping[str, Any], probe: FamilyModel, names: list[str]
) -> rules.Rule:
    """The estimator, tried on a few samples so that a fault shows at once."""
    if callable(item):
        return rules.Statistic.probed(item, label, probe.y, names, len(probe.names))
    keywords = prior if item == "map" else item
    if isinstance(keywords, Mapping) and keywords.keys() - {"jacobian"} == {"prior"}:
        if keywords["prior"] is None:
            raise ModelError(f"The estimator {label!r} needs prior=.")
        mode = rules.Mode(**keywords)
        with_prior(probe, mode.prior, mode.jacobian)
        return mode
    if item == "moments":
        if not is_plain_sample(probe):
            raise ModelError(
                "The method of moments needs a plain sample: no covariates, censoring or truncation."
            )
        return rules.Moments(telling_orders(probe))
    if item == "firth":
        if probe.objective.has_kinks or probe.objective.has_edges:
            raise ModelError(
                f"Bias reduction needs a smooth likelihood, but {probe.family.name} has a kink or an edge."
            )
        return rules.firth
    if item == "mle":
        return rules.maximum_likelihood
    raise ModelError(
        f"An estimator is one of {', '.join(_ESTIMATORS)}, a function of the sample, or "
        f"{{'prior': ..., 'jacobian': ...}}, not {item!r:.60}."
    )


def _refuse_too_large(sizes: Sequence[int], reps: int, kept_each: int) -> None:
    for amount, limit, what in (
        (reps * len(sizes) * kept_each, MAX_KEPT, "keep {:,} estimates and ends of intervals"),
        (reps * sum(sizes), MAX_DRAWS, "draw {:,} values"),
    ):
        if amount > limit:
            raise ModelError(
                f"This study would {what.format(amount)}, and the limit is {limit:,}. Take fewer reps, or "
                "split it into studies with different seeds."
            )


@np.errstate(all="ignore")
def simulate(
    truth: Distribution | Fit,
    n: int | Sequence[int] | None = None,
    reps: int = 1000,
    model: Family | str | Fit | None = None,
    *,
    fixed: Mapping[str, float] | None = None,
    estimators: Any = None,
    intervals: str | Sequence[str] | None = "wald",
    level: float = 0.95,
    derive: Mapping[str, Callable[[Any], Any]] | None = None,
    prior: Any = None,
    jacobian: bool = True,
    seed: int | None = 0,
    executor: Any = None,
) -> Study:
    """Draw `reps` samples of each size, and see how estimators and intervals do.

    Parameters
    ----------
    truth, n
        A distribution, or a fit with its design and censoring; and one size or several. A fit's own is
        the default.
    model, fixed
        The family to fit, or another fit to the truth's rows; and values by name that it takes as known.
        A wrong model is judged against its pseudo-true value.
    estimators
        What to compare with maximum likelihood, as a list or a dict by label: "moments", "firth", "map",
        `{"prior": ..., "jacobian": ...}`, or a function of the sample. That returns a dict by name, a number
        for each parameter, or one number, which estimates the parameter of its label or else the first.
    intervals, level
        Methods of `Estimate.interval`, for the maximum likelihood estimate.
    derive
        Further quantities by name, such as `{"mean": lambda p: 1 / p["rate"]}`.
    prior, jacobian
        Those of the estimator "map", as in `th.fit`.
    seed, executor
        The samples depend on the seed alone. A `concurrent.futures.Executor` or a Dask client shares out
        the work.
    """
    population, sizes, reps = population_of(truth), _sizes(n, truth), checked_count("reps", reps, 2)
    streams = Streams(checked_count("seed", seed or 0, 0, 2**64), executor=checked_executor(executor))
    methods = list(
        dict.fromkeys(named("interval method", item, INTERVAL_METHODS) for item in _several(intervals))
    )
    (working, is_right), functions = model_for(population, model, fixed), by_name("derive", derive)
    labelled, names, level = _labelled(estimators, prior), [*working.names, *functions], checked_level(level)
    if len(set(names)) < len(names):
        raise ModelError(f"derive= needs names other than the parameters': {', '.join(working.names)}.")
    _refuse_too_large(sizes, reps, len(names) * (len(labelled) + 2 * len(methods)))

    size = max(sizes)
    count = int(np.clip(_PROBE_CELLS // size, 1, _PROBES))
    probe = population.resized(size).draw(resized(working, size), streams.generator(), count)
    check_user_density(probe, probe.origin.start)
    judges = standards(population, working, is_right, sizes)
    derived = [function_quantity(*item, working, judges[0].parameters) for item in functions.items()]
    quantities = [*parameter_quantities(working), *derived]
    keywords = {"prior": prior, "jacobian": jacobian}
    chosen = {label: _rule(label, item, keywords, probe, names) for label, item in labelled.items()}
    plan = trials.Plan(population, working, quantities, chosen, methods, level)
    return Study(plan, sizes, judges, *trials.run(plan, sizes, reps, streams))
