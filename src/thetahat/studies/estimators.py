"""The estimators that a study can compare. Each gives (problems, quantities), with NaN for a failure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import ModelError, unknown_name
from thetahat.inference.bias import bias_reduced
from thetahat.inference.fitted import Fitted
from thetahat.inference.quantity import Quantity
from thetahat.model.maximum import find_maximum
from thetahat.model.priors import with_prior
from thetahat.model.rows import FamilyModel
from thetahat.studies.matching import matched


class Rule(Protocol):
    def __call__(self, model: FamilyModel, fitted: Fitted, quantities: Sequence[Quantity]) -> Floats: ...


def _of_parameters(parameters: Floats, quantities: Sequence[Quantity]) -> Floats:
    return np.column_stack([quantity.at(parameters) for quantity in quantities])


def _finite_maxima(fitted: Fitted) -> Floats:
    """A maximum at the end of a range, such as p = 0, counts. One that runs off without end does not."""
    curvature = fitted.curvature
    lost = curvature.on_ridge | (curvature.at_limit & ~curvature.converged[:, None])
    return np.where(lost | ~fitted.solution.settled[:, None], np.nan, curvature.values)


def maximum_likelihood(model: FamilyModel, fitted: Fitted, quantities: Sequence[Quantity]) -> Floats:
    return _of_parameters(_finite_maxima(fitted), quantities)


def firth(model: FamilyModel, fitted: Fitted, quantities: Sequence[Quantity]) -> Floats:
    parameters = np.full(fitted.curvature.values.shape, np.nan)
    for index in np.flatnonzero(np.isfinite(fitted.solution.values))[:, None]:
        try:
            reduced = bias_reduced(Fitted.at(model.select(index), fitted.solution.take(index)))
        except ModelError:  # this sample's maximum is on an edge
            continue
        parameters[index] = _finite_maxima(reduced)
    return _of_parameters(parameters, quantities)


@dataclass(frozen=True)
class Moments:
    orders: Sequence[int]

    def __call__(self, model: FamilyModel, fitted: Fitted, quantities: Sequence[Quantity]) -> Floats:
        return _of_parameters(matched(model, self.orders), quantities)


@dataclass(frozen=True)
class Mode:
    prior: Any
    jacobian: bool = True

    def __call__(self, model: FamilyModel, fitted: Fitted, quantities: Sequence[Quantity]) -> Floats:
        weighted = with_prior(model, self.prior, self.jacobian)
        modes = Fitted.at(weighted, find_maximum(weighted, model.origin.start))
        return _of_parameters(_finite_maxima(modes), quantities)


# What a function may raise for an awkward sample. Anything else is a fault in it, and ends the study.
_FAILURES = (ArithmeticError, ValueError, RuntimeError)


@dataclass(frozen=True)
class Statistic:
    """A user's function of the responses, which estimates the named quantities."""

    function: Callable[[Floats], Any]
    names: Sequence[str]

    @classmethod
    def probed(
        cls, function: Callable[[Floats], Any], label: str, samples: Floats, names: Sequence[str], size: int
    ) -> "Statistic":
        """Its answer to a sample shows what it estimates. The first `size` names are the parameters."""
        for left, sample in zip(reversed(range(len(samples))), samples, strict=True):
            try:
                answer = function(sample.copy())
                break
            except _FAILURES:
                if not left:
                    raise
        if isinstance(answer, Mapping) and answer:
            for name in answer.keys() - set(names):
                raise ModelError(f"In the answer of {label}: {unknown_name('parameter', name, names)}")
            return cls(function, list(answer))
        if np.asarray(answer).dtype.kind not in "biuf" or np.shape(answer) not in ((), (size,)):
            raise ModelError(
                f"{label} must return a number, one for each of {', '.join(names[:size])}, or a dict by "
                f"name, not {answer!r:.60}."
            )
        return cls(function, names[:size] if np.ndim(answer) else [label if label in names else names[0]])

    def __call__(self, model: FamilyModel, fitted: Fitted, quantities: Sequence[Quantity]) -> Floats:
        answers = np.full((model.count, len(self.names)), np.nan)
        for index, sample in enumerate(np.array(model.y)):
            try:
                answer = self.function(sample)
            except _FAILURES:
                continue
            answers[index] = [answer[name] for name in self.names] if isinstance(answer, Mapping) else answer
        by_name, absent = dict(zip(self.names, answers.T, strict=True)), np.full(model.count, np.nan)
        return np.column_stack([by_name.get(quantity.name, absent) for quantity in quantities])
