"""The estimate under a prior."""

from collections.abc import Mapping
from typing import Any, cast

from thetahat.errors import ModelError
from thetahat.inference.estimation import Estimation, Estimator
from thetahat.model.maximum import find_maximum
from thetahat.model.penalised import unpenalised
from thetahat.model.priors import WithPrior, with_prior
from thetahat.model.protocol import Model
from thetahat.model.refusals import check_result
from thetahat.model.rows import FamilyModel
from thetahat.solver import Status


def posterior_mode(model: Model, prior: Any, jacobian: bool, given: Mapping[str, float]) -> Estimation:
    weighted = with_prior(model, prior, jacobian)
    words, solution = cast(WithPrior, weighted).prior.words, find_maximum(weighted, given)
    if solution.status[0] == Status.INFEASIBLE:
        if isinstance(model, FamilyModel):
            check_result(model, find_maximum(model, given))
        raise ModelError(
            f"No values were found that both the data and {words} allow. Check the prior's support, or "
            "pass start= inside it."
        )
    if isinstance(likelihood := unpenalised(weighted), FamilyModel) and solution.status[0] <= Status.CORNER:
        likelihood.check_mass(solution.points[0])
    return Estimation(weighted, solution, Estimator(prior=words))
