import base64
import html
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import thetahat as th
from thetahat._api.showing import write_report
from thetahat.present import figures

NAME = "<script>alert(1)</script> 水位 $x$ " + "long" * 20
LEVEL = '"><b onclick=x>&amp;\x01'
Y = np.random.default_rng(2).normal(5, 1, 24)
DATA = {NAME: Y, "g": ["!", LEVEL] * 12}
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += [data] if data.strip() else []


def call_in(source):
    return html.unescape(re.search(r"fit = (.*)\nfit\.report", source, re.DOTALL)[1])


@pytest.fixture(scope="module", autouse=True)
def _interpreted():
    """The fixtures below are made before the one that does this for each test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THETAHAT_ENGINE", "numpy")
        yield


@pytest.fixture(scope="module")
def fit():
    return th.fit("normal", DATA, f"`{NAME}` ~ 0 + g", fixed={"sd": 1}, seed=7)


@pytest.fixture(scope="module")
def source(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "fit.html"
    fit.report(path)
    return path.read_text(encoding="utf-8")


def test_the_verdict_comes_first_and_the_numbers_are_the_printouts(fit, source):
    texts = Page(source).texts
    order = ["Verdict", fit.check().verdict, "Estimates", "Findings", "Plots", "Audit", "To reproduce"]
    assert sorted(order, key=texts.index) == order
    row = next(line for line in str(fit).splitlines() if line.startswith("g[!]")).split()
    for page in (texts, Page(fit._repr_html_()).texts):
        assert page[page.index("g[!]") :][: len(row)] == row
    assert f"numpy&nbsp;{np.__version__}" in source


def test_names_stay_text(fit, source):
    audit = fit.check(reps=20)
    for page in map(Page, (source, fit._repr_html_(), audit._repr_html_())):
        assert not [tag for tag, attributes in page.tags if tag == "script" or "onclick" in attributes]
        assert f"g[{LEVEL}]" in page.texts
        assert any(NAME in text for text in page.texts)
    assert audit.verdict in Page(audit._repr_html_()).texts


def test_estimates_and_bootstraps_show_their_printed_rows(fit):
    for result in (fit["g[!]"], fit.bootstrap(50)):
        row = next(line for line in str(result).splitlines() if line.startswith("g[!]")).split()
        texts = Page(result._repr_html_()).texts
        assert texts[texts.index("g[!]") :][: len(row)] == row


def test_the_page_holds_all_that_it_shows(source):
    links = [
        value for _, found in Page(source).tags for key, value in found.items() if key in ("src", "href")
    ]
    assert all(link.startswith("data:") for link in links)
    assert "url(" not in source and "@import" not in source
    pictures = [
        ElementTree.fromstring(base64.b64decode(link.split(",")[1])) for link in links if "svg" in link[:20]
    ]
    assert len(pictures) == 6 + 2 * 5
    assert "<script>" in "".join(pictures[0].itertext())


def test_the_call_reproduces_the_fit(fit, source):
    assert eval(call_in(source), {"th": th, "data": DATA}).to_dict() == fit.to_dict()


def line(x, a, b):
    return a + b * x


def peak(a):
    return 3 * np.log(a) - a


@pytest.mark.parametrize(
    "call",
    [
        "th.fit('gamma', data, 'y ~ x', weights='w', cov='HC1')",
        "th.fit('weibull', data, 'y', event=event, truncated=('x', float('inf')))",
        "th.fit('normal', data, 'y', vary={'mean': line}, start={'a': 1, 'b': 0.5})",
        "th.fit('exponential', data, 'y', prior={'rate': th.families.gamma(shape=2.0, scale=1.0)})",
        "th.maximize(peak, {'a': 1}, {'a': th.positive})",
        "th.maximize(peak, {'a': 1}, {'a': th.between(0.5, 9.0)})",
    ],
)
def test_a_call_is_recorded_as_it_was_written(call):
    data = {"y": Y, "x": np.linspace(0, 1, 24), "w": np.arange(24) % 2 + 1}
    fit = eval(call, {"th": th, "data": data, "event": Y < 6, "line": line, "peak": peak})
    assert "".join(fit._call.split()).replace(",)", ")") == "".join(call.split())


def test_a_report_without_an_audit_says_why(tmp_path):
    path = tmp_path / "fit.html"
    th.fit("exponential", np.random.default_rng(1).exponential(size=400_000)).report(path, level=0.9)
    assert all(text in path.read_text("utf-8") for text in ("run fit.check()", "90% low", "level=0.9)"))
    th.fit("bernoulli", [1, 1, 0], prior="jeffreys").report(path)
    assert "depend on the prior" in path.read_text("utf-8")
    with pytest.warns(th.FitWarning):
        th.maximize(lambda a: a, {"a": 0}).report(path)
    assert "Do not report this fit" in path.read_text("utf-8")


def test_the_verdict_covers_the_other_estimates_on_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "svg", lambda panel: b"")
    fit = th.fit("exponential", Y)
    write_report(fit, tmp_path / "fit.html", 0.95, "auto", [fit.quantile(0.9)])
    assert "<summary>quantile(0.9)</summary>" in (tmp_path / "fit.html").read_text("utf-8")


def test_a_failed_report_leaves_the_old_file(tmp_path, monkeypatch):
    fit, path = th.maximize(peak, {"a": 1}, {"a": th.positive}), tmp_path / "fit.html"
    path.write_text("old")

    def half_written(draft, text, **options):
        draft.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(figures, "svg", lambda panel: b"")
    monkeypatch.setattr(type(path), "write_text", half_written)
    with pytest.raises(OSError, match="No space"):
        fit.report(path)
    with pytest.raises(th.ModelError, match="level="):
        fit.report(path, level=95)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        fit.report(tmp_path / "absent" / "fit.html")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_the_page_fits_a_desktop_and_a_phone(source, tmp_path):
    # A window cannot be as narrow as a phone, but a frame can.
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(source)}"></iframe>' for width in (1280, 360)
    )
    script = """onload = () => { document.body.textContent = JSON.stringify(
        [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            broken: [...page.images].filter(image => !image.naturalWidth).length,
            across: new Set([...page.querySelector(".gallery").children].map(image => image.x)).size,
        }))) }"""
    (tmp_path / "frames.html").write_text(f"<meta charset=utf-8>{frames}<script>{script}</script>", "utf-8")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--disable-component-update"]
    command = [
        BROWSER,
        *options,
        f"--user-data-dir={tmp_path}",
        "--dump-dom",
        (tmp_path / "frames.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert json.loads(re.search(r"<body>(.*)</body>", shown)[1]) == [
        {"overflow": 0, "broken": 0, "across": 3},
        {"overflow": 0, "broken": 0, "across": 1},
    ]
