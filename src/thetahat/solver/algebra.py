"""The small-matrix routines under the Newton step, by NumPy. `bindings` binds them for Numba."""

import numpy as np

from thetahat.arrays import Floats

# A pivot this far below its diagonal entry is rounding error.
SINGULAR = 2e-14


def unpack(jet: Floats, reach: Floats, gradient: Floats, curvature: Floats) -> bool:
    """The gradient and minus the Hessian, with held coordinates cut out. False if any is not finite."""
    size = len(reach)
    gradient[:] = jet[1 : size + 1]
    np.negative(jet[size + 1 :].reshape(size, size), out=curvature)
    if not reach.all():
        held = reach == 0
        gradient[held] = curvature[held] = curvature[:, held] = 0
        curvature[held, held] = 1
    return bool(np.isfinite(jet[0] + gradient.sum() + curvature.sum()))


def invert(matrix: Floats, inverse: Floats, pivots: Floats) -> bool:
    """Invert a symmetric matrix and keep its pivots. False if it is not clearly positive definite."""
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    pivots[:] = factor.diagonal() ** 2
    if not (pivots > SINGULAR * matrix.diagonal()).all():
        return False
    half = np.linalg.inv(factor.T)
    np.matmul(half, half.T, out=inverse)
    return True


def multiply(matrix: Floats, vector: Floats, out: Floats) -> float:
    """out = matrix @ vector. Returns vector @ out."""
    return float(vector @ np.matmul(matrix, vector, out=out))


def decompose(matrix: Floats, scale: Floats, values: Floats, vectors: Floats, scratch: Floats) -> None:
    """The eigenvalues of matrix / outer(scale, scale), and its eigenvectors as columns."""
    values[:], vectors[:] = np.linalg.eigh(matrix / scale / scale[:, None])


def project(vectors: Floats, vector: Floats, out: Floats) -> None:
    np.matmul(vector, vectors, out=out)


def copy(source: Floats, target: Floats) -> None:
    target[:] = source
