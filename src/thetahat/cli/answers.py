"""What `thetahat fit` prints: the fit, and its answers to the questions asked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import thetahat as th
from thetahat._api.estimates import CountQuantile
from thetahat.cli import values
from thetahat.cli.request import Request
from thetahat.present import text

_FEW_PARAMETERS = 6


@dataclass(frozen=True)
class Questions:
    features: list[tuple[str, tuple[float, ...]]]  # methods of a fit, with their arguments
    places: list[dict[str, Any]]
    tests: list[dict[str, float]]
    test_method: str
    check: bool
    level: float
    method: str

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Questions":
        features: list[tuple[str, tuple[float, ...]]] = []
        for kind in ("quantile", "sf"):
            for item in values.listed(given[kind]):
                if (number := values.number(item)) is None:
                    raise th.ModelError(f"--{kind} takes numbers, not {item!r:.60}.")
                features.append((kind, (number,)))
        features += [("mean", ())] * given["mean"]
        if given["at"] and not features:
            raise th.ModelError("--at says where to take --quantile, --sf or --mean. Add one of those.")
        places = [values.pairs("--at", [item], "age=60,sex=male") for item in given["at"] or ()]
        tests = [values.numbers("--test", [item]) for item in given["test"] or ()]
        return cls(
            features, places, tests, *[given[key] for key in ("test_method", "check", "level", "method")]
        )

    def __bool__(self) -> bool:
        return bool(self.features or self.tests or self.check or (self.level, self.method) != (0.95, "auto"))


def _estimate(
    fit: "th.Fit", kind: str, arguments: tuple[float, ...], written: dict[str, str], request: Request
) -> tuple["th.Estimate", dict[str, Any] | None]:
    """The estimate, named for the place where it was asked, and the covariates there."""
    at = request.place(written)
    try:
        estimate = getattr(fit, kind)(*arguments, at=at)
    except th.DataError as error:
        if absent := re.match(r"Unknown column '(.+?)'\.", str(error)):
            raise th.ModelError(f"--at needs a value for {absent[1]}.") from None
        raise
    estimate.name += " at " * bool(at) + ", ".join(map("=".join, written.items()))
    estimate._quantity = replace(estimate._quantity, name=estimate.name)  # the audit's label
    return estimate, at


class Answers:
    def __init__(self, fit: "th.Fit", questions: Questions, request: Request) -> None:
        self._fit, self._how = fit, (questions.level, questions.method)
        self._estimates = [
            _estimate(fit, kind, arguments, written, request)
            for written in questions.places or [{}]
            for kind, arguments in questions.features
        ]
        self._tests = [fit.test(hypothesis, questions.test_method) for hypothesis in questions.tests]
        # Of many parameters, the audit picks its own, but only if nothing is named.
        audited: list[Any] = [*fit.params] if len(fit.params) <= _FEW_PARAMETERS else []
        # A count's quantile moves in steps, so it has no error bar to audit.
        audited += [estimate for estimate in self.estimates if not isinstance(estimate, CountQuantile)]
        self._audit = fit.check(*audited, level=questions.level) if questions.check else None

    @property
    def estimates(self) -> list["th.Estimate"]:
        return [estimate for estimate, _ in self._estimates]

    def record(self) -> dict[str, Any]:
        asked = {
            "estimates": [estimate.to_dict(*self._how) | {"at": at} for estimate, at in self._estimates],
            "tests": [test.to_dict() for test in self._tests],
            "check": self._audit and self._audit.to_dict(),
        }
        return self._fit.to_dict(*self._how) | {key: value for key, value in asked.items() if value}

    def _estimates_text(self) -> str:
        records = [estimate._record(*self._how) for estimate in self.estimates]
        intervals = {record["name"]: record["interval"] for record in records}
        rows = text.estimate_rows({item["name"]: item["value"] for item in records}, intervals, self._how[0])
        said = {interval.note for interval in self._fit.intervals(*self._how).values()}
        notes = [
            note for note in dict.fromkeys(each["note"] for each in intervals.values()) if note not in said
        ]
        findings = [finding for record in records for finding in record["findings"]]
        return "\n".join(text.columns(rows, left=(0, 5)) + text.remarks(notes, findings))

    def text(self) -> str:
        asked = [self._estimates_text() if self._estimates else "", "\n".join(map(str, self._tests))]
        blocks = [self._fit.summary(*self._how), *asked, str(self._audit or "")]
        return "\n\n".join(filter(None, blocks))
