"""Any text gives a family or a `ModelError`. The work is bounded by limits on length, depth and size."""

import random

import pytest

import thetahat as th
from thetahat.families.names import BUILT_IN, MAX_NAME_LENGTH, resolve

COMBINATORS = ["mixture", "shifted", "zero_inflated"]
DEBRIS = [
    *"(),  -_\t\n\0.='\"[{\\",
    "()",
    ",,",
    "İ",
    "ß",
    "\ud800",
    "😀",
    "9" * 50,
    "mixture(",
    "builtin.gamma",
]


def well_formed(generator, depth):
    if not depth or generator.random() < 0.3:
        return generator.choice(BUILT_IN)
    name = generator.choice(COMBINATORS)
    count = generator.choice([2, 2, 3, 1, 12] if name == "mixture" and depth < 3 else [1, 1, 1, 2])
    return f"{name}({', '.join(well_formed(generator, depth - 1) for _ in range(count))})"


def damaged(generator, text):
    for _ in range(generator.randrange(4)):
        at = generator.randrange(len(text) + 1)
        text = text[:at] + generator.choice([*DEBRIS, "", text[at:]]) + text[at + generator.randrange(3) :]
    return text


def is_read(text):
    try:
        family = resolve(text)
    except th.ModelError as error:
        assert len(str(error)) < 5000
        return False
    assert list(resolve(family.name).parameters) == list(family.parameters) and family.graph.symbols
    return True


def test_damaged_names():
    generator = random.Random(0)
    read = [is_read(damaged(generator, well_formed(generator, turn % 5))) for turn in range(4000)]
    assert 200 < sum(read) < 3000


@pytest.mark.parametrize("opening", ["(", "mixture(", "shifted(", "zero_inflated(", "mixture(gev,"])
@pytest.mark.parametrize("depth", [10, 30, 44, 199, 100_000])
def test_deep_nesting_is_refused(opening, depth):
    assert not is_read(opening * depth + "gamma" + ")" * depth)
    assert not is_read(opening * depth)


def test_the_widest_mixture_is_refused():
    assert not is_read(f"mixture({','.join(['gev'] * (MAX_NAME_LENGTH // 4 - 3))})")
