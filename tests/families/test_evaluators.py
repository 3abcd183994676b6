"""The two evaluators on every built-in family."""

import platform
import re

import numpy as np
import pytest
from textbook import TEXTBOOK

from thetahat.calculus import Program, evaluate, jet, substitute
from thetahat.calculus.program import NO_CONSTANTS
from thetahat.families import BUILT_IN, resolve
from thetahat.families.density import X


def working_jet(family):
    """In the coordinates that the solver uses."""
    size = len(family.parameters)
    linked = {
        symbol: domain.link.inverse(symbol)
        for symbol, domain in zip(family.symbols, family.parameters.values(), strict=False)
    }
    return jet(substitute([family.graph], linked)[0], family.symbols[:size])


def program_for(family):
    size = len(family.parameters)
    return Program(family.symbols[:size], family.symbols[size:], [X], working_jet(family))


@pytest.mark.parametrize("name", BUILT_IN)
def test_evaluators_agree(name, monkeypatch):
    family, values = resolve(name), TEXTBOOK[name].typical
    point = [
        domain.link.forward(value) for domain, value in zip(family.parameters.values(), values, strict=False)
    ]
    known = np.array([values[len(point) :]], dtype=float) if family.known else NO_CONSTANTS
    x, program = family(*values).sample((3, 101), seed=0), program_for(family)
    columns = program.prepare(known, [x])
    sizes = (
        abs(np.array(evaluate(working_jet(family), [X, *family.symbols], [x, *point, *known[0]])))
        .sum(axis=2)
        .T
    )
    results = []
    for engine in ("numpy", "numba"):
        monkeypatch.setenv("THETAHAT_ENGINE", engine)
        assert program.is_compiled(1) == (engine == "numba")
        results.append(program.run(np.tile(point, (3, 1)), np.arange(3), known, columns)[0])
    assert (abs(results[0] - results[1]) <= 1e-12 * sizes).all()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 assembly")
@pytest.mark.parametrize("name", ["weibull", "student_t", "mixture(normal, normal)"])
def test_compiled_loops_use_packed_instructions(name):
    from thetahat.native import compiler, loader

    module, _ = compiler.optimized_module(program_for(resolve(name)).recipe())
    assembly = loader.target_machine().emit_assembly(module)
    assert len(re.findall(r"\bv?(?:mul|fmadd\d+)pd\b", assembly)) > 20
    assert not re.search(r"\b(exp|log|log1p|pow)\b", assembly)
