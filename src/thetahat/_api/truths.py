"""From what users pass as a truth, a model or a target to what a study works with."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from thetahat._api.deriving import Parameters
from thetahat._api.fitting import by_name
from thetahat._api.result import Fit
from thetahat.arrays import Floats
from thetahat.calculus import Node, trace
from thetahat.errors import ModelError
from thetahat.families import Distribution, resolve
from thetahat.families.domains import Domain, real
from thetahat.inference.quantity import Quantity, derived_quantity, parameter_quantities
from thetahat.model.penalised import unpenalised
from thetahat.model.rows import FamilyModel
from thetahat.model.simulation import one_row_each
from thetahat.studies.population import Population, working_model


def _rows_of(fit: Fit) -> FamilyModel:
    model = unpenalised(fit._fitted.rows_for("Simulation"))
    assert isinstance(model, FamilyModel)
    if model.unidentified:
        raise ModelError(
            f"The design cannot tell {', '.join(model.unidentified[:8])} apart. Drop a term first."
        )
    if (model := one_row_each(model)).weights is not None:
        raise ModelError(
            "Weights that are not whole numbers do not say how many rows to draw. Fit without them."
        )
    return model


def population_of(truth: Any) -> Population:
    if isinstance(truth, Distribution):
        return Population.of(truth)
    if not isinstance(truth, Fit):
        raise ModelError(
            "The truth is a distribution such as th.families.gamma(shape=2, scale=3), or a fit, "
            f"not {truth!r:.60}."
        )
    if truth._estimation.estimator.clusters is not None:
        raise ModelError(
            "A clustered fit does not say how its rows depend on each other, so it cannot be simulated."
        )
    if not truth._fitted.solution.settled[0]:
        raise ModelError(
            "The fit reached no maximum, so there is nothing to simulate from. See fit.findings."
        )
    model = _rows_of(truth)
    return Population(model, {**model.origin.fixed, **truth.params}, f"the {model.describe()[0]}")


def model_for(population: Population, model: Any, fixed: Any) -> tuple[FamilyModel, bool]:
    """The model to fit, and whether it is the truth's own."""
    held = by_name("fixed", fixed, numeric=True)
    if isinstance(model, Fit):
        rows = _rows_of(model)
        if rows.kinds != population.model.kinds or not np.array_equal(rows.y, population.model.y):
            raise ModelError(
                "A fit as the model needs a fit to the same responses as the truth. Or name a family."
            )
        return working_model(Population(rows, {}, ""), None, held), False
    if isinstance(model, Distribution):
        raise ModelError(
            f"The model is a family, such as {model.family.name!r}. Give known values in fixed=."
        )
    working = working_model(population, None if model is None else resolve(model), held)
    return working, population.lies_in(working)


def function_quantity(
    name: str, function: Callable[[Any], Any], model: FamilyModel, near: Floats
) -> Quantity:
    """A user's function of the parameters, free and fixed. `near` are typical values of the free ones."""

    def at(*values: Any) -> Any:
        return function(Parameters({**model.origin.fixed, **dict(zip(model.names, values, strict=True))}))

    def build(symbols: Mapping[str, Node]) -> tuple[Node, Domain]:
        return trace(at, *symbols.values()), real

    if not callable(function) or np.ndim(value := at(*near)) or np.asarray(value).dtype.kind not in "iuf":
        raise ModelError(f"{name} must be a function that gives one number, such as lambda p: 1 / p['rate'].")
    return derived_quantity(name, build, parameter_quantities(model), 0.1 * (abs(near) + (near == 0)))
