"""What a study draws from, and the model that it fits to the draws."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import ModelError, unknown_name
from thetahat.families import Distribution, Family
from thetahat.families.base import for_regression
from thetahat.families.domains import counts
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, UPPER, Y
from thetahat.model.measures import spread_rows
from thetahat.model.predictors import Fixed, Linear, Predictor, Scalar, fixed_name, layout_of, offset_name
from thetahat.model.rows import FamilyModel
from thetahat.resampling.replicates import moved_to

_OF_THE_DATA = (Y.data, UPPER.data, SEEN_ABOVE.data, SEEN_UP_TO.data)


def rows_are_alike(model: FamilyModel) -> bool:
    return not model.designs and set(model.columns) == {Y.data}


def is_plain_sample(model: FamilyModel) -> bool:
    """With no covariates, censoring or truncation."""
    return rows_are_alike(model) and not model.constants.keys() & {SEEN_ABOVE.data, SEEN_UP_TO.data}


def resized(model: FamilyModel, n: int) -> FamilyModel:
    """The model on n rows, spread evenly over its own."""
    if n == model.rows:
        return model
    if rows_are_alike(model):
        return replace(model, columns={Y.data: np.broadcast_to(model.y[:, :1], (1, n))})
    result = spread_rows(model, n)
    assert isinstance(result, FamilyModel)
    too_few = f"Of the fit's {model.rows:,} rows, {n:,} are too few to keep its"
    if model.is_censored and (result.y == result.columns[UPPER.data]).all():
        raise ModelError(f"{too_few} censoring. Take a larger n.")
    for design in result.designs if n < model.rows else ():
        if np.linalg.matrix_rank(design.matrix[0]) < design.size:
            raise ModelError(f"{too_few} design: some coefficients would be lost. Take a larger n.")
    return result


@dataclass(frozen=True)
class Population:
    """A model with no weights, at its true parameters. A distribution is one row, with all fixed."""

    model: FamilyModel
    values: Mapping[str, float]  # by name, fixed or not
    words: str

    @classmethod
    def of(cls, distribution: Distribution) -> "Population":
        family = distribution.family
        if any(np.ndim(value) for value in distribution.params.values()):
            raise ModelError(
                f"This takes one number for each parameter, but {distribution} has an array. "
                "For rows that differ, simulate from a regression fit."
            )
        values = {name: float(distribution.params[name]) for name in family.parameters}
        constants = {fixed_name(name): np.array([value]) for name, value in values.items()}
        constants |= {name: np.array([distribution.params[name]]) for name in family.known}
        typical = {Y.data: np.full((1, 1), distribution.quantile(0.5))}
        layout = layout_of(family, (Fixed(),) * len(values))
        return cls(FamilyModel(layout, typical, constants), values, repr(distribution))

    @property
    def point(self) -> Floats:
        return moved_to(self.model, self.parameters_of(self.model))[0]  # type: ignore[no-any-return]

    def parameters_of(self, model: FamilyModel) -> Floats:
        return np.array([self.values[name] for name in model.names])

    def estimands(self, model: FamilyModel) -> Floats:
        """The true parameters of a model that it lies in, in the order that their estimates come in."""
        parameters, canonical = self.parameters_of(model), model.family.canonical
        return canonical(parameters[None])[0] if canonical and model.layout.is_free else parameters

    def resized(self, n: int) -> "Population":
        return replace(self, model=resized(self.model, n))

    def draw(self, model: FamilyModel, generator: np.random.Generator, count: int) -> FamilyModel:
        """`count` data sets, as problems of a model that has the same rows."""
        drawn = self.model.simulate(self.point, generator, count)
        responses = {name: drawn.columns[name] for name in (Y.data, UPPER.data) if name in drawn.columns}
        return model.with_columns(responses, kinds=drawn.kinds)

    def lies_in(self, model: FamilyModel) -> bool:
        """Whether a model from `working_model` is this one's own, with nothing fixed at a false value."""
        held = model.origin.fixed.items()
        return model.family is self.model.family and all(self.values[name] == value for name, value in held)


def _with_family(source: FamilyModel, family: Family) -> FamilyModel:
    """The rows under another family, whose first parameter takes over the formula."""
    (old, leading), *others = source.layout.predictors.items()
    if not isinstance(leading, Linear | Fixed | Scalar) or not all(
        isinstance(predictor, Fixed | Scalar) for _, predictor in others
    ):
        raise ModelError(f"The fit's vary= does not carry over to {family.name}. Pass a fit as model=.")
    family = for_regression(family) if isinstance(leading, Linear) else family
    first, domain = next(iter(family.parameters.items()))
    predictors: list[Predictor] = [Scalar()] * len(family.parameters)
    names = {name: name for name in (*_OF_THE_DATA, *family.known)} | {offset_name(old): offset_name(first)}
    if isinstance(leading, Linear):
        same_range = domain == source.family.parameters[old]
        predictors[0] = leading if same_range else Linear(domain.link, leading.has_offset)
    columns, constants = (
        {names[name]: array for name, array in table.items() if name in names}
        for table in (source.columns, source.constants)
    )
    terms = {first: source.origin.terms[old]} if source.designs else {}
    origin = replace(source.origin, terms=terms, fixed={}, start={})
    layout = layout_of(family, tuple(predictors))
    return FamilyModel(layout, columns, constants, source.designs, source.kinds, origin)


def working_model(population: Population, family: Family | None, fixed: Mapping[str, float]) -> FamilyModel:
    """The model to fit to the population's rows: by default its own. A fit's fixed values stay fixed."""
    model = population.model
    if (
        family
        and family is not model.family
        and not (model.designs and for_regression(family) is model.family)
    ):
        model = _with_family(model, family)
    family = model.family
    scalars = [name for name, item in model.layout.predictors.items() if isinstance(item, Fixed | Scalar)]
    for name, value in fixed.items():
        if name not in (*scalars, *family.known):
            raise ModelError(unknown_name("parameter in fixed=", name, [*scalars, *family.known]))
        if not (domain := family.parameters.get(name, counts)).contains(value):
            raise ModelError(f"fixed= needs {domain.describe(name)}, but {name} = {value}.")
    held = {**model.origin.fixed, **{name: fixed[name] for name in scalars if name in fixed}}
    constants = {
        name: value for name, value in model.constants.items() if name not in map(fixed_name, scalars)
    }
    constants |= {fixed_name(name): np.array([held[name]]) for name in scalars if name in held}
    for name in family.known:
        if name not in (*constants, *model.columns):
            if name not in fixed:
                raise ModelError(f"{family.name} needs its {name}: give fixed={{'{name}': ...}}.")
            constants[name] = np.array([fixed[name]])
        elif name in fixed and ({**constants, **model.columns}[name] != fixed[name]).any():
            raise ModelError(f"The model takes its {name} from the truth. Leave it out of fixed=.")
    predictors = tuple(
        item if name not in scalars else Fixed() if name in held else Scalar()
        for name, item in model.layout.predictors.items()
    )
    origin = replace(model.origin, fixed=held)
    model = replace(model, layout=layout_of(family, predictors), constants=constants, origin=origin)
    if not model.names:
        raise ModelError("Every parameter is fixed, so there is nothing to estimate.")
    return model
