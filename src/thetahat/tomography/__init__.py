"""Poisson maximum likelihood for emission tomography and other large non-negative problems.

For research, not for clinical use.
"""

from thetahat.tomography.beam import ParallelBeam
from thetahat.tomography.files.projections import Projections
from thetahat.tomography.files.reading import read
from thetahat.tomography.priors import Quadratic, RelativeDifference
from thetahat.tomography.reconstruction import Reconstruction, mlem, osem
from thetahat.tomography.regions import RegionTotal

__all__ = [
    "ParallelBeam", "Projections", "Quadratic", "Reconstruction", "RegionTotal", "RelativeDifference",
    "mlem", "osem", "read",
]  # fmt: skip
