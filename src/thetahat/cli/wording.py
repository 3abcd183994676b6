"""The library's advice names Python keywords and methods. This puts it in the command's terms."""

import html
import re
from pathlib import Path

_KEYWORDS = (
    "vary|link|fixed|start|weights|offset|trials|event|upper|truncated|censoring|cov|cluster|correlation|bias"
    "|prior|by|at|estimators|intervals|model|level|method|reps|seed|window|arc|blur|background"
)
_TWO_WORDS = "pixel_mm|radius_mm|offset_mm|zero_angle|data_file|filter_fwhm"

# In order, the particular before the general. A space also matches the end of a wrapped line.
_PHRASES = (
    (r"pass at=\{.*? one row", "add --at NAME=VALUE"),
    (r"trials=: a number, an array or", "--trials: a number or"),
    (r"Recode the column as 0/1 or boolean", 'For other codes, write a comparison: --event "status == 2"'),
    (r"; see \.status| See fit\.findings for \d+ more\.|; name others in check\(\)", ""),
    (r"Use fit\.posterior\(\), or fit without", "Fit without"),
    (r"such as lambda scale: \S+\)", "as in --prior scale=file.py:name"),
    (r"\bfit\[.+?\]\.profile\(\)", "its profile in --plot"),
    (r"\bfit\.findings", "the findings of the fit alone"),
    (r"\b(fit\.posterior\(\)|th\.maximize)", r"Python's \1"),
    (r"\brun fit\.check\(\)", "add --check"),
    (r"\bfit\.check\(\)", "--check"),
    (r"\bfit\.(quantile|sf|mean)\b", r"--\1"),
    (r"\bth\.fit_many\b", "--by"),
    (r"\bth\.zero_inflated\b", "zero_inflated(NAME)"),
    (r"\bfamilies=", "--family"),
    (r"\bmethod='(lr|score|simulated)'", r"--test-method \1"),
    (r"\bblur=\((\w+), (\w+)\)", r"--blur \1 \2"),
    (r"\bfixed=\{'(\w+)': \.\.\.\}", r"--fixed \1=VALUE"),
    (rf"""(?<![\w-])({_KEYWORDS})=['"](\w+)['"]""", r"--\1 \2"),
    (rf"(?<![\w-])({_KEYWORDS})=(?=[\s,;:]|\.(?![.\d])|$)", r"--\1"),
    (rf"(?<![\w/'-])({_TWO_WORDS})(?:=| (?=must|of))", lambda m: "--" + m[0].replace("_", "-").rstrip("=")),
)


def for_the_shell(text: str) -> str:
    for pattern, replacement in _PHRASES:
        text = re.sub(pattern.replace(" ", r"\s+"), replacement, text, flags=re.DOTALL)
    return text


def reword_report(path: Path) -> None:
    """Its paragraphs only: the tables and the command line are the user's own words."""

    def reworded(paragraph: re.Match[str]) -> str:
        words = html.unescape(paragraph[0])
        return paragraph[0] if (new := for_the_shell(words)) == words else html.escape(new)

    path.write_text(re.sub(r"(?<=>)[^<>]+(?=</p>)", reworded, path.read_text("utf-8")), "utf-8")
