"""Kernel matrices: whether one is valid, and explicit features F with K = FFᵀ."""

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np

from svmqp.data.arrays import EPS, Dense, Vector, row_blocks
from svmqp.errors import InputError
from svmqp.kernels.formulas import Polynomial

# How far rounding alone may take a valid matrix from symmetric and semidefinite, relative to its scale.
DOUBLE_TOLERANCE = 1e-10
SINGLE_TOLERANCE = 1e-6


def rounding_tolerance(K: Dense) -> float:
    """Values that all fit single precision were probably computed in it, whatever now holds them."""
    with np.errstate(over="ignore"):
        single = all(np.array_equal(K[block].astype(np.float32), K[block]) for block in row_blocks(*K.shape))
    return SINGLE_TOLERANCE if single else DOUBLE_TOLERANCE


def require_symmetric(K: Dense) -> None:
    scale, tolerance = max(K.max(), -K.min()), rounding_tolerance(K)
    for block in row_blocks(*K.shape):
        asymmetry = np.abs(K[block] - K[:, block].T)
        if asymmetry.max() > 10 * tolerance * scale:
            i, j = divmod(int(asymmetry.argmax()), len(K))
            i += block.start
            raise InputError(
                f"The kernel matrix is not symmetric: K[{i}, {j}] = {K[i, j]:.10g}, "
                f"but K[{j}, {i}] = {K[j, i]:.10g}."
            )


def negative_part(K: Dense) -> float:
    """The most negative eigenvalue as a fraction of the largest, with the diagonal scaled to 1."""
    roots = _diagonal_roots(K)
    spectrum = np.linalg.eigvalsh(K / roots / roots[:, None])
    return float(max(0.0, -spectrum[0]) / (np.abs(spectrum).max() or 1.0))


def factor(K: Dense) -> Dense:
    """F with FFᵀ = K, and as few columns as K's numerical rank."""
    roots = _diagonal_roots(K)
    spectrum, vectors = np.linalg.eigh(K / roots / roots[:, None])
    kept = spectrum > 4 * EPS * spectrum[-1]
    kept[-1] = True
    return roots[:, None] * vectors[:, kept] * np.sqrt(np.maximum(spectrum[kept], 0))


def monomial_count(kernel: Polynomial, dimension: int) -> int:
    return math.comb(dimension + (kernel.c > 0) + kernel.degree - 1, kernel.degree)


def monomials(kernel: Polynomial, X: Dense) -> Dense:
    """The polynomial kernel's feature map written out, by the multinomial theorem."""
    base = math.sqrt(kernel.gamma) * X
    if kernel.c > 0:
        base = np.column_stack([np.full(len(X), math.sqrt(kernel.c)), base])
    columns = []
    for chosen in combinations_with_replacement(range(base.shape[1]), kernel.degree):
        repeats = math.prod(math.factorial(power) for power in Counter(chosen).values())
        columns.append(math.sqrt(math.factorial(kernel.degree) // repeats) * base[:, chosen].prod(axis=1))
    return np.column_stack(columns)


def _diagonal_roots(K: Dense) -> Vector:
    # The floor stops a diagonal entry that is only rounding error from magnifying its row.
    diagonal = np.abs(np.diag(K))
    return np.sqrt(np.maximum(diagonal, 1e-6 * diagonal.max() or 1.0))
