"""`thetahat fit --by`: one batch where estimates and standard errors are enough, and else a full fit each."""

from typing import Any

import numpy as np

import thetahat as th
from thetahat.cli import console
from thetahat.cli.answers import Answers, Questions
from thetahat.cli.request import Request
from thetahat.present import text

_NOT_IN_A_BATCH = {"censoring", "cov", "cluster", "correlation", "bias", "prior", "jacobian", "seed"}


def _labels(by: list[str], groups: Any) -> list[dict[str, Any]]:
    return [dict(zip(by, key if isinstance(key, tuple) else [key], strict=True)) for key in groups.tolist()]


def _batch_text(records: list[dict[str, Any]], left_out: int) -> str:
    by, names = records[0]["group"], records[0]["params"]
    rows = [[*by, "n", *[x for name in names for x in (name, "std. error")], "loglik", "status"]]
    for item in records:
        estimates = [
            x for name in names for x in (text.number(item["params"][name]), text.number(item["se"][name], 4))
        ]
        loglik = f"{item['loglik']:.2f}".replace("nan", "-")
        rows.append([*map(str, item["group"].values()), f"{item['n']:,}", *estimates, loglik, item["status"]])
    note = f"Observations dropped, for missing values or a bad value in their group: {left_out:,}."
    lines = text.columns(rows, left=(*range(len(by)), len(rows[0]) - 1))
    return "\n".join(lines + text.remarks([note] if left_out else [], []))


def _batch(family: "th.Family", request: Request, as_json: bool) -> str:
    fits = th.fit_many(family, request.table, request.formula, **request.keywords)
    if np.isnan(fits.loglik).all():
        raise th.DataError("No group could be fitted. Are the groups too small?")
    statuses = fits.status.tolist()
    records = [
        {
            "group": label,
            "status": statuses[index],
            "n": int(fits.n[index]),
            "converged": bool(fits.converged[index]),
            "loglik": float(fits.loglik[index]),
            "params": {name: float(array[index]) for name, array in fits.params.items()},
            "se": {name: float(array[index]) for name, array in fits.se.items()},
        }
        for index, label in enumerate(_labels(request.keywords["by"], fits.groups))
    ]
    table = request.table
    weights = table.numbers(request.keywords.get("weights", 1.0), "weights")
    left_out = round(np.nansum(np.broadcast_to(weights, len(table.row.labels))) - fits.n.sum())
    return console.show(lambda: {"groups": records}, lambda: _batch_text(records, left_out), as_json)


def _within(value: Any, positions: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_within(item, positions) for item in value)
    return value[positions] if isinstance(value, np.ndarray) else value


def _one_by_one(family: "th.Family", request: Request, questions: Questions, as_json: bool) -> str:
    keywords, table = dict(request.keywords), request.table
    codes, groups = table.groups(by := keywords.pop("by"))
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes + 1)))[1:-1]
    records, texts, faults = [], [], []
    for label, positions in zip(_labels(by, groups), members, strict=True):
        title = ", ".join(f"{name} = {value}" for name, value in label.items())
        try:
            own = {name: _within(value, positions) for name, value in keywords.items()}
            answers = Answers(
                th.fit(family, table.part(positions), request.formula, **own), questions, request
            )
            if as_json:
                records.append({"group": label, **answers.record()})
            else:
                texts.append(f"== {title} ==\n{answers.text()}")
        except th.DataError as error:
            faults.append((title, error))
            records.append({"group": label, "converged": False, "error": str(error)})
    if len(faults) == len(members):
        raise faults[0][1] if faults else th.DataError("There are no groups: every label in --by is missing.")
    for title, fault in faults:
        console.say("warning", f"No fit for {title}. {fault}")
    return console.show(lambda: {"groups": records}, lambda: "\n\n".join(texts), as_json)


def by_groups(family: "th.Family", request: Request, questions: Questions, as_json: bool) -> str:
    if questions or _NOT_IN_A_BATCH & request.keywords.keys():
        return _one_by_one(family, request, questions, as_json)
    return _batch(family, request, as_json)
