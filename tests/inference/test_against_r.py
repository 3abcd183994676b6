import json
from pathlib import Path

import pytest

import thetahat as th

CASES = json.loads((Path(__file__).parent / "data" / "from_r.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_estimates_errors_and_profiles_match_r(case, read):
    fit, expect = (
        th.fit(case["family"], read(case["data"]), case["formula"], **case["options"]),
        case["expect"],
    )
    for name, value in expect["params"].items():
        assert fit.params[name] == pytest.approx(value, rel=1e-6, abs=1e-6 * fit.se[name])
    for name, error in expect.get("se", {}).items():
        assert fit.se[name] == pytest.approx(error, rel=1e-4)
    for name, (low, high) in expect.get("profile", {}).items():
        assert [*fit[name].interval(method="profile")] == pytest.approx([low, high], abs=1e-4 * (high - low))
