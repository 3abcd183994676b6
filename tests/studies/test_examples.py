"""Every example's assertions hold, and it draws the picture that the gallery shows."""

import runpy
import shutil
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda script: script.stem)
def test_example(script, tmp_path, monkeypatch):
    copy = shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("*.png"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name])
    monkeypatch.setenv("THETAHAT_ENGINE", "auto")
    matplotlib.use("Agg")
    runpy.run_path(str(copy / script.name), run_name="__main__")
    plt.close("all")
    picture = script.with_suffix(".png").name
    assert plt.imread(copy / picture).std() > 0
    assert f"({picture})" in (EXAMPLES / "README.md").read_text(encoding="utf-8")
