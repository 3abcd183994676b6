import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

from thetahat.cli import run
from thetahat.cli.files import delimited, grids

EXAMPLES = Path(__file__).parents[2] / "examples"


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=_not_json)

    @property
    def error(self):
        """The one line with which a failed run ends."""
        assert self.status != 0 and not self.out
        *notes, last = self.err.splitlines()
        assert last.startswith("error: ") and "Unexpected" not in last, self.err
        assert all(line.startswith(("note: ", "warning: ")) for line in notes)
        return last


@pytest.fixture
def thetahat(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder that has the examples."""
    monkeypatch.chdir(tmp_path)
    Path("examples").mkdir()
    for source in EXAMPLES.glob("*.csv"):
        Path("examples", source.name).write_bytes(source.read_bytes())
    return lambda line: Outcome(run(shlex.split(line)), *capsys.readouterr())


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """Large files take another road, on which these small ones can be sent."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "ARROW_FROM_BYTES", 0)
        monkeypatch.setattr(grids, "_PIECE", 7)
