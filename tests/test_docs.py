"""The manual's examples run, and what it says they print is what they print."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block of code, and the block of output that may follow it at once.
EXAMPLE = r"^```{}\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"


def examples(page, language):
    return re.findall(EXAMPLE.format(language), page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A folder that looks like the repository's root, so that examples may write files."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THETAHAT_ENGINE", "auto")
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.filterwarnings("ignore::thetahat.FitWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, scratch, capsys):
    namespace = {"__name__": "manual"}
    for code, output in examples(page, "python"):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not output or printed == output


def test_the_readme_command_prints_what_is_shown(scratch):
    [(command, output)] = [pair for pair in examples(ROOT / "README.md", "sh") if pair[1]]
    arguments = shlex.split(command.removeprefix("./run thetahat"))
    assert subprocess.check_output([sys.executable, "-m", "thetahat", *arguments], text=True) == output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.[a-z]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
