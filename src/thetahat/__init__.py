"""Maximum likelihood whose error bars can be trusted.

Names are imported on first use, so that `import thetahat` and `thetahat --help` load nothing heavy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from thetahat.errors import DataError, FitWarning, ModelError

if TYPE_CHECKING:
    from thetahat import families, tomography
    from thetahat._api.audits import Audit
    from thetahat._api.batches import Fits, fit_many
    from thetahat._api.bayes import Posterior
    from thetahat._api.comparing import compare, rank
    from thetahat._api.estimates import Estimate
    from thetahat._api.fitting import fit, maximize
    from thetahat._api.resampled import Bootstrap
    from thetahat._api.result import Fit
    from thetahat._api.simulating import simulate
    from thetahat._api.study import Study
    from thetahat._api.theory import cramer_rao, information, moments, pseudo_true, shrink
    from thetahat.diagnostics.maxima import Finding
    from thetahat.families import Distribution, Family
    from thetahat.families.domains import between, counts, nonnegative, positive, real, unit
    from thetahat.families.names import mixture, shifted, zero_inflated
    from thetahat.families.rewriting import family
    from thetahat.inference.hypotheses import Test
    from thetahat.inference.intervals import Interval

__version__ = "0.1.0"

__all__ = [
    "Audit", "Bootstrap", "DataError", "Distribution", "Estimate", "Family", "Finding", "Fit", "FitWarning",
    "Fits", "Interval", "ModelError", "Posterior", "Study", "Test", "between", "compare", "counts",
    "cramer_rao", "families", "family", "fit", "fit_many", "information", "maximize", "mixture", "moments",
    "nonnegative", "positive", "pseudo_true", "rank", "real", "shifted", "shrink", "simulate", "tomography",
    "unit", "zero_inflated",
]  # fmt: skip

_HOMES = {
    "_api.batches": ("Fits", "fit_many"),
    "_api.fitting": ("fit", "maximize"),
    "_api.audits": ("Audit",),
    "_api.bayes": ("Posterior",),
    "_api.comparing": ("compare", "rank"),
    "_api.estimates": ("Estimate",),
    "_api.resampled": ("Bootstrap",),
    "_api.result": ("Fit",),
    "_api.simulating": ("simulate",),
    "_api.study": ("Study",),
    "_api.theory": ("cramer_rao", "information", "moments", "pseudo_true", "shrink"),
    "diagnostics.maxima": ("Finding",),
    "inference.hypotheses": ("Test",),
    "inference.intervals": ("Interval",),
    "families": ("Distribution", "Family"),
    "families.domains": ("between", "counts", "nonnegative", "positive", "real", "unit"),
    "families.names": ("mixture", "shifted", "zero_inflated"),
    "families.rewriting": ("family",),
}


def __getattr__(name: str) -> Any:
    if name in ("families", "tomography"):
        return importlib.import_module(f"thetahat.{name}")
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"thetahat.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'thetahat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
