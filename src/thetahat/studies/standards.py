"""What a study judges estimates by: the values that they aim at, and the variance that theory gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import ModelError
from thetahat.model.rows import FamilyModel
from thetahat.studies.bounds import least_covariance
from thetahat.studies.population import Population, resized, rows_are_alike
from thetahat.studies.projection import SIMULATED_ROWS, NoLimit, project


@dataclass(frozen=True)
class Standard:
    """For one n. What does not exist is NaN, and the note says why."""

    parameters: Floats
    covariance: Floats
    note: str = ""


def _for_one_row(population: Population, model: FamilyModel, is_right: bool) -> Standard:
    unknown = np.full((len(model.names),) * 2, np.nan)
    if is_right:
        parameters = population.estimands(model)
        try:
            covariance = least_covariance(model, parameters, 1)
        except ModelError as refusal:
            return Standard(parameters, unknown, str(refusal))
        return Standard(parameters, covariance, "The bound under censoring is simulated." * model.is_censored)
    try:
        projection = project(population, model)
    except NoLimit as refusal:
        return Standard(unknown[0], unknown, str(refusal))
    note = (
        "The model is not the truth's own. Estimates are judged against their pseudo-true values, and the "
        "sandwich variance stands in for the bound."
    )
    note += f" Both come from {SIMULATED_ROWS:,} simulated rows or more." * projection.is_simulated
    return Standard(projection.parameters, projection.covariance, note)


def standards(
    population: Population, model: FamilyModel, is_right: bool, sizes: Sequence[int]
) -> list[Standard]:
    by_rows: dict[int, Standard] = {}
    found = []
    for n in sizes:
        # Whole copies of the rows change nothing but the scale.
        rows = model.rows if rows_are_alike(model) or n % model.rows == 0 else n
        if rows not in by_rows:
            by_rows[rows] = _for_one_row(population.resized(rows), resized(model, rows), is_right)
        found.append(Standard(by_rows[rows].parameters, by_rows[rows].covariance / n, by_rows[rows].note))
    return found
