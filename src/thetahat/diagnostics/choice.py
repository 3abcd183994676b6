"""Which method `auto` takes: the cheapest that the evidence supports, within a budget of work."""

from dataclasses import dataclass

from thetahat.diagnostics.assessment import Assessment
from thetahat.diagnostics.shape import CLEARLY_BENT, PROFILE_BUDGET, QUADRATIC
from thetahat.inference.delta import delta
from thetahat.inference.quantity import Quantity
from thetahat.model.measures import pass_cost
from thetahat.model.protocol import has_rows

SLIGHTLY_BENT = 0.06
AMPLE, SPARSE = 75, 10  # events for each parameter
HARMLESS_SHIFT = 0.15  # standard errors; it costs a quarter of a point of coverage
# In the units of `pass_cost`, times the number of like parameters: a few seconds on one core.
CALIBRATION_BUDGET = 40_000
MANY_PARAMETERS_ALLOWANCE = 8  # times the budget, where nothing cheaper comes near the level
AT_ENDS_COST = 6
# Replicates with no ordinary maximum take many more passes. This bounds them all.
WORK_BUDGET = 1e9
PAST_BUDGET = "is past the budget of work; ask for method='calibrated' if you can wait."


@dataclass(frozen=True)
class Choice:
    method: str
    note: str = ""


def _alike(assessment: Assessment, quantity: Quantity) -> int:
    """The number of parameters that it shares a budget with."""
    return assessment.size if assessment.is_coefficient(quantity) else max(1, len(assessment.others))


def _affords(assessment: Assessment, quantity: Quantity, rounds: int) -> bool:
    budget = CALIBRATION_BUDGET * (MANY_PARAMETERS_ALLOWANCE if assessment.has_many_parameters else 1)
    return pass_cost(assessment.model, simulated=True) * _alike(assessment, quantity) * rounds <= budget


def work_allowed(assessment: Assessment, quantity: Quantity) -> float:
    return WORK_BUDGET / _alike(assessment, quantity)


def is_sparse(assessment: Assessment) -> bool:
    """Whether the root's law changes quickly with the parameters: few events, or a fit at a limit."""
    evidence = assessment.evidence
    few = evidence.unit != "observations" and evidence.count < SPARSE * assessment.size
    return few or bool(assessment.fitted.curvature.at_limit.any())


def affords_ends(assessment: Assessment, quantity: Quantity) -> bool:
    return _affords(assessment, quantity, AT_ENDS_COST)


def choose(assessment: Assessment, quantity: Quantity) -> Choice:
    """The method if the model is right. `doubts` says whether a sandwich should then have its say."""
    estimation, fitted = assessment.estimation, assessment.fitted
    if not fitted.solution.settled[0]:
        return Choice("none")
    if estimation.estimator.correlation:
        return Choice("sandwich")
    if estimation.estimator.bias and not estimation.covariance.is_sandwich:
        return (
            Choice("profile", "Profiles are of the penalised likelihood.")
            if estimation.penalised
            else Choice("wald")
        )
    meaningless = delta(fitted, quantity).meaningless[0]
    if (meaningless and fitted.curvature.on_ridge[0, quantity.reads].any()) or assessment.is_flat(quantity):
        return Choice("profile")
    if estimation.covariance.is_sandwich:
        return Choice("profile" if meaningless else "sandwich")
    [asymmetry] = assessment.asymmetries([quantity])
    scarce = assessment.evidence.count < AMPLE * assessment.size
    shifted = not assessment.is_coefficient(quantity) and assessment.dispersion_shift > HARMLESS_SHIFT
    if asymmetry <= QUADRATIC and not (scarce or shifted):
        return Choice("wald")
    affords_profile = pass_cost(fitted.model) * assessment.size <= PROFILE_BUDGET
    if asymmetry <= SLIGHTLY_BENT and affords_profile and not (scarce or shifted):
        return Choice("profile")  # simulation would add more error than it removes
    if not has_rows(fitted.model):
        return Choice("profile", "With no data to simulate, profile intervals are not calibrated.")
    at_limit = fitted.curvature.at_limit.any()
    if _affords(assessment, quantity, AT_ENDS_COST if at_limit else 1):
        return Choice("calibrated")
    if asymmetry > CLEARLY_BENT or affords_profile:
        return Choice("profile", f"Calibrating the profile intervals {PAST_BUDGET}")
    return Choice("wald", f"Checking the Wald intervals by profile and simulation {PAST_BUDGET}")


def doubts(assessment: Assessment, quantity: Quantity) -> str:
    """When the sandwich replaces the model's answer: "never", "always" or "if wider"."""
    if not assessment.can_doubt_the_model or assessment.is_flat(quantity):
        return "never"
    if assessment.has_many_parameters:  # calibration comes first; without it, HC3 allows for overfitting
        uncalibrated = assessment.is_coefficient(quantity) and not _affords(assessment, quantity, 1)
        return "if wider" if uncalibrated else "never"
    if assessment.is_coefficient(quantity):  # a test is too weak a gate for these
        return "if wider"
    [(ratio, pvalue)] = assessment.identity([quantity])
    if pvalue < 0.001 and ratio < 0.8 and assessment.model.n >= AMPLE * assessment.size:
        return "always"
    return "if wider" if pvalue < 0.02 and ratio > 1 else "never"
