"""The study that users hold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import ModelError, unknown_name
from thetahat.inference.estimation import named
from thetahat.present import study_text
from thetahat.present.records import strict
from thetahat.studies import scores
from thetahat.studies.bounds import variance_of
from thetahat.studies.estimators import Statistic
from thetahat.studies.standards import Standard
from thetahat.studies.trials import Plan

_SPELLINGS = {"standardized": "standardised", "q-q": "qq", "hist": "histogram"}
_MOST_PLOTTED = 6  # parameters


class Draws(Mapping[Any, Floats]):
    """Arrays by (name, label). A name alone takes the first label, and a label alone its only name."""

    def __init__(self, arrays: Mapping[tuple[str, str], Floats]) -> None:
        self._arrays = arrays
        self._names = dict.fromkeys(name for name, _ in arrays)

    def __getitem__(self, key: Any) -> Floats:
        pairs = [pair for pair in self._arrays if key in (pair, pair[0])]
        if not pairs and len(pairs := [pair for pair in self._arrays if key in (pair[::-1], pair[1])]) != 1:
            raise KeyError(f"{key!r} is not one of {', '.join(map(str, [*self._names, *self._arrays][:30]))}")
        return self._arrays[pairs[0]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<arrays for {', '.join(map(str, self._arrays))}>"


class Study:
    """How estimators and intervals did in simulated samples. `print` it, or take its `table` or `plot`.

    `estimates[name]` has the maximum likelihood estimates, and `estimates[name, label]` another estimator's,
    with NaN for a failure. `intervals[name, method]` has the low ends and the high ends. Over several n,
    each of these has a row for each n.
    """

    def __init__(
        self, plan: Plan, sizes: Sequence[int], standards: Sequence[Standard], estimates: Floats, ends: Floats
    ) -> None:
        self._sizes, self.reps, self.level = list(sizes), estimates.shape[-1], plan.level
        self._estimates = {
            (quantity.name, label): estimates[row, column]
            for column, quantity in enumerate(plan.quantities)
            for row, (label, rule) in enumerate(plan.rules.items())
            if not isinstance(rule, Statistic) or quantity.name in rule.names
        }
        self._ends = {
            (quantity.name, method): ends[row, column]
            for column, quantity in enumerate(plan.quantities)
            for row, method in enumerate(plan.methods)
        }
        self._standards = {
            (quantity.name, n): (
                float(quantity.at(standard.parameters[None])[0]),
                variance_of(quantity, standard.parameters, standard.covariance),
            )
            for quantity in plan.quantities
            for n, standard in zip(sizes, standards, strict=True)
        }
        title, *details = plan.model.describe()
        self._about = {
            "truth": plan.population.words,
            "model": [title.removesuffix(f" fit to {plan.model.origin.response}"), *details],
            "notes": list(dict.fromkeys(standard.note for standard in standards if standard.note)),
        }
        rows = 0 if len(sizes) == 1 else slice(None)
        self.n = self._sizes[rows]
        self.estimates = Draws({key: values[rows] for key, values in self._estimates.items()})
        self.intervals = Draws({key: values[:, rows] for key, values in self._ends.items()})
        self.truth = {name: self._standards[name, max(sizes)][0] for name in self.estimates}

    @cached_property
    @np.errstate(all="ignore")
    def _scores(self) -> dict[str, list[dict[str, Any]]]:
        accuracy: dict[tuple[str, str], list[dict[str, Any]]] = {
            (name, label): [
                {"parameter": name, "estimator": label, "n": n}
                | scores.accuracy(row, *self._standards[name, n])
                for n, row in zip(self._sizes, values, strict=True)
            ]
            for (name, label), values in self._estimates.items()
        }
        coverage = [
            {"parameter": name, "method": method, "n": n}
            | scores.coverage(low, high, self._standards[name, n][0])
            for (name, method), ends in self._ends.items()
            for n, low, high in zip(self._sizes, *ends, strict=True)
        ]
        rates = [
            {"parameter": name, "estimator": label}
            | scores.rate(self._sizes, [row["mse"] for row in rows], [row["mse_se"] for row in rows])
            for (name, label), rows in accuracy.items()
            if len(self._sizes) > 1
        ]
        return {
            "estimators": [row for rows in accuracy.values() for row in rows],
            "intervals": coverage,
            "rates": rates,
        }

    def _record(self) -> dict[str, Any]:
        return {**self._about, "n": self._sizes, "reps": self.reps, "level": self.level, **self._scores}

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, with a list of rows for each of "estimators", "intervals" and "rates"."""
        return strict(self._record())  # type: ignore[no-any-return]

    def _joined(self) -> list[dict[str, Any]]:
        rows = {
            (row["parameter"], row["estimator"], row["n"]): dict(row) for row in self._scores["estimators"]
        }
        for row in self._scores["intervals"]:
            for measure in ("coverage", "width"):
                column = f"{measure}_{row['method']}"
                rows[row["parameter"], "mle", row["n"]] |= {
                    column: row[measure],
                    f"{column}_se": row[f"{measure}_se"],
                }
        for row in self._scores["rates"]:
            for n in self._sizes:
                rows[row["parameter"], row["estimator"], n] |= row
        return list(rows.values())

    def table(self) -> Any:
        """A pandas frame, indexed by parameter, then by estimator and by n where there are several.

        A measure's simulation error is in the column after it. Intervals are in the rows of "mle".
        """
        import pandas

        table = pandas.DataFrame(self._joined())
        return table.set_index(
            ["parameter", *[key for key in ("estimator", "n") if table[key].nunique() > 1]]
        )

    def plot(self, kind: str | None = None, parameter: str | None = None, *, ax: Any = None) -> Any:
        """A Matplotlib figure: an overview, or one kind of plot, with a panel for each parameter.

        The kinds are "histogram", "ecdf", "standardised", "qq" and, over several n, "error". `ax` is one
        or several axes, which take the first panels.
        """
        from thetahat.present import figures, study_panels

        if parameter is not None and parameter not in self.truth:
            raise ModelError(unknown_name("parameter", parameter, self.truth))
        kinds = [
            "histogram",
            "qq",
            *["error"] * any(np.isfinite(row["rate"]) for row in self._scores["rates"]),
        ]
        if kind is not None:
            kinds = [named("kind of plot", _SPELLINGS.get(str(kind), kind), tuple(study_panels.KINDS))]
        if "error" in kinds and len(self._sizes) == 1:
            raise ModelError("A plot of error against n needs a study of several n.")
        series: dict[str, list[study_panels.Series]] = {
            name: [] for name in ([parameter] if parameter else list(self.truth)[:_MOST_PLOTTED])
        }
        for row in self._joined():
            if (name := row["parameter"]) in series:
                values = self._estimates[name, row["estimator"]][self._sizes.index(row["n"])]
                series[name].append(study_panels.Series(row, np.sort(values[~np.isnan(values)])))
        panels = [study_panels.KINDS[each](*item) for item in series.items() for each in kinds]
        if ax is None:
            title = study_text.heading(self._record())[0]
            return figures.figure(panels, title, len(kinds) * (len(kinds) > 1))
        axes = figures.checked_axes(ax)
        for each, panel in zip(axes, panels, strict=False):
            figures.draw(each, panel)
        return axes[0].figure

    def __repr__(self) -> str:
        return study_text.study_text(self._record())

    def _repr_html_(self) -> str:
        from thetahat.present.html import card

        record = self._record()
        title, *details = study_text.heading(record)
        return card(title, study_text.sections(record), details=details, notes=study_text.notes(record))
