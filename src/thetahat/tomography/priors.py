"""Penalties on differences between voxels that share a face."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.tomography import checks
from thetahat.tomography.checks import Array


@dataclass(frozen=True)
class Prior(ABC):
    """The log-likelihood loses `strength` times a potential for each pair of neighbours.

    Pairs that lie further apart than the closest ones count less, in inverse proportion.
    """

    strength: float

    def __post_init__(self) -> None:
        checks.number("The prior's strength", self.strength, 0, 1e12)

    @abstractmethod
    def stiffness(self, own: Array, other: Array) -> tuple[Any, Any]:
        """The potential's slope in each of the two voxels, over that voxel's excess above the other."""

    def parabola(self, image: Array, support: Array, spacing: tuple[float, ...]) -> tuple[Array, Array]:
        """The penalty's gradient, and a curvature that lets all voxels move at once.

        Doubling each pair's stiffness is De Pierro's separable bound, which is exact for `Quadratic`.
        """
        gradient, curvature = np.zeros_like(image), np.zeros_like(image)
        support = np.broadcast_to(support, image.shape)
        axes = [axis for axis in range(image.ndim) if image.shape[axis] > 1]
        for axis in axes:
            low, high = ((slice(None),) * axis + (ends,) for ends in (slice(-1), slice(1, None)))
            weight = self.strength * min(spacing[other] for other in axes) / spacing[axis]
            weights = (support[low] & support[high]) * image.dtype.type(weight)
            excess = image[low] - image[high]
            stiffnesses = self.stiffness(image[low], image[high])
            for side, sign, stiffness in zip((low, high), (1, -1), stiffnesses, strict=True):
                pull = weights * stiffness
                gradient[side] += sign * pull * excess
                curvature[side] += 2 * pull
        return gradient, curvature


@dataclass(frozen=True)
class Quadratic(Prior):
    """The potential (a - b)^2 / 2."""

    def stiffness(self, own: Array, other: Array) -> tuple[Any, Any]:
        return 1.0, 1.0


@dataclass(frozen=True)
class RelativeDifference(Prior):
    """The potential (a - b)^2 / (a + b + gamma |a - b|) of Nuyts and others. A larger gamma spares edges."""

    gamma: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("gamma", self.gamma, 0, 1e6)

    def stiffness(self, own: Array, other: Array) -> tuple[Any, Any]:
        size = own + other + float(self.gamma) * abs(own - other)
        inverse = 1 / np.maximum(size, np.sqrt(np.finfo(size.dtype).tiny))
        return (1 + 2 * other * inverse) * inverse, (1 + 2 * own * inverse) * inverse
