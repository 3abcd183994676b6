"""`th.compare` and `th.rank`."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from thetahat._api.fitting import fit
from thetahat._api.result import Fit
from thetahat.diagnostics.assessment import CALIBRATING, TESTING_FIT
from thetahat.errors import DataError, FitWarning, ModelError
from thetahat.families import Family, resolve
from thetahat.families.names import BUILT_IN
from thetahat.inference.goodness import goodness_of_fit
from thetahat.inference.nesting import nested_test
from thetahat.model.assembly import assemble
from thetahat.model.comparison import same_data
from thetahat.model.reading import Options
from thetahat.model.rows import FamilyModel
from thetahat.resampling.chunks import checked_count

_WIDE_COUNTS = 20  # a spread at which whole numbers may as well be rounded measurements


def _label(fitted: Fit) -> str:
    title, *details = fitted._fitted.model.describe()
    return "; ".join([title.split(" fit to ")[0], *[line for line in details if "~" in line or "=" in line]])


def _criteria(fits: Sequence[Fit]) -> dict[str, Any]:
    aic = np.array([each.aic if each._fitted.solution.settled[0] else math.nan for each in fits])
    return {
        "parameters": [len(each._fitted.point) for each in fits],
        "loglik": [each.loglik for each in fits],
        "aic": aic,
        "delta_aic": aic - np.fmin.reduce(aic),
        "bic": [each.bic + 0 * value for each, value in zip(fits, aic, strict=True)],
    }


@np.errstate(all="ignore")
def compare(*fits: Fit) -> Any:
    """A pandas table of fits to the same data, with AIC, BIC and likelihood-ratio tests.

    Each fit is tested against the largest of the others that is nested in it. Nesting is checked, not
    assumed; a fit that holds no other has no test.
    """
    import pandas

    if len(fits) < 2 or not all(isinstance(each, Fit) for each in fits):
        raise ModelError("th.compare takes two or more fits, as in th.compare(small, large).")
    models = [each._estimation.peak("th.compare", plain=True).model for each in fits]
    with_rows = [model for model in models if isinstance(model, FamilyModel)]
    for model in with_rows[1:]:
        if not same_data(with_rows[0], model):
            raise DataError(
                f"Likelihoods can be compared only on the same data, but these differ ({with_rows[0].n:,} "
                f"and {model.n:,} observations). Check the response, weights and censoring, and drop rows "
                "with missing values before fitting."
            )
    if 0 < len(with_rows) < len(fits):
        raise ModelError(
            "A fit by th.maximize or to a Dask frame does not show its rows, so it cannot be compared with "
            "one that does."
        )
    if len(sizes := {model.n for model in models if model.n > 0}) > 1 and not with_rows:
        raise DataError(
            f"Likelihoods can be compared only on the same data, but these have {sorted(sizes)} rows."
        )
    tests = []
    by_size = sorted(range(len(fits)), key=lambda index: -len(fits[index]._fitted.point))
    for large in fits:
        streams = large._streams(None, None).for_purpose(CALIBRATING)
        found = (
            nested_test(fits[index]._estimation, large._estimation, str(index), streams) for index in by_size
        )
        tests.append(next(filter(None, found), None) if with_rows else None)
    table = {"model": [_label(each) for each in fits], **_criteria(fits)}
    table["against"] = pandas.array([test and int(test.hypothesis) for test in tests], dtype="Int64")
    for column in ("statistic", "df", "pvalue"):
        table[column] = [getattr(test, column, math.nan) for test in tests]
    return pandas.DataFrame(table | {"law": [test.law if test else "" for test in tests]})


def _suitable(data: Any, formula: str | None, options: dict[str, Any]) -> list[Family]:
    """The built-in families of the data's kind. Those whose support misses a value drop out when fitted."""
    reading = {name: value for name, value in options.items() if name in ("weights", "event", "upper")}
    y = assemble(resolve("normal"), data, formula, Options(**reading))[0].y
    y = y[np.isfinite(y)]
    whole = bool((y == np.floor(y)).all() and y.min() >= 0)
    measured = (
        not whole or "event" in reading or "upper" in reading or (y.min() > 0 and y.std() > _WIDE_COUNTS)
    )
    whole &= not (measured and reading.keys() - {"weights"})
    families = [
        resolve(name) for name in BUILT_IN if name != "von_mises"
    ]  # angles cannot be told from numbers
    if "trials" in options:
        return [family for family in families if family.known]
    return [
        family for family in families if (whole if family.support.discrete else measured) and not family.known
    ]


@np.errstate(all="ignore")
def rank(
    data: Any,
    formula: str | None = None,
    *,
    families: Sequence[Family | str] | None = None,
    reps: int = 500,
    **options: Any,
) -> Any:
    """The families that suit a sample's support, best first by AIC, as a pandas table.

    `pvalue` tests each one's goodness of fit, from `reps` refitted simulations; a small one rules the
    family out even if it ranks first. Other keywords go to `th.fit`.
    """
    import pandas

    reps, options = (
        checked_count("reps", reps, 0),
        {name: item for name, item in options.items() if item is not None},
    )
    fits, refusals = {}, []
    for family in _suitable(data, formula, options) if families is None else map(resolve, families):
        try:
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                fits[family.name] = fit(family, data, formula, **options)
        except (DataError, ModelError) as error:
            if families is not None:
                raise
            refusals.append(error)
    if not fits:
        raise refusals[0] if refusals else ModelError("families= names no family.")
    tests = [
        goodness_of_fit(each._fitted, reps, each._streams(None, None).for_purpose(TESTING_FIT))
        if reps
        else None
        for each in fits.values()
    ]
    table = _criteria(list(fits.values())) | {
        "pvalue": [test.pvalue if test else math.nan for test in tests],
        "findings": [
            ", ".join(dict.fromkeys(item.code for item in each._irregularities)) for each in fits.values()
        ],
        "estimates": [
            ", ".join(f"{name} = {value:.4g}" for name, value in each.params.items())
            for each in fits.values()
        ],
    }
    return pandas.DataFrame(table, index=pandas.Index(list(fits), name="family")).sort_values(
        "aic", kind="stable"
    )
