"""Kernel matrices: computing one in blocks, whether it is valid, and explicit features F with K = FFᵀ."""

import math
from collections import Counter
from itertools import combinations_with_replacement
from typing import TypeVar

import numpy as np

from svmqp.data.arrays import (
    EPS,
    Dense,
    Indices,
    Matrix,
    Vector,
    is_sparse,
    product_in_runs,
    row_blocks,
    squared_norms,
)
from svmqp.errors import InputError, SvmqpError
from svmqp.kernels.formulas import Gaussian, Kernel, Polynomial, Precomputed, product_rounding
from svmqp.kernels.threads import run_each

Real = TypeVar("Real", float, Vector)

# How far rounding alone may take a valid matrix from symmetric and semidefinite, relative to its scale.
DOUBLE_TOLERANCE = 1e-10
SINGLE_TOLERANCE = 1e-6

_FAR = 256.0  # the γ‖x‖² from which pairs are subtracted. Below it, `rounding` covers the expansion
LEAST_EXPONENT = -430.0  # of 2: products of smaller values would be subnormal numbers, which are slow
_LOG2_E = 1 / math.log(2)
_SHIFTER = 1.5 * 2**52  # added to a number, it leaves the nearest whole number in the last bits
# 2^f ≈ p(f)/p(−f) for |f| ≤ ½, within 2e-19: Padé's approximant of degree 6.
_PADE = tuple(math.comb(6, k) / math.perm(12, k) * math.log(2) ** k for k in range(7))
_SPARE = 3.0  # ε. A generous estimate costs little here: what it blurs goes to the general engine
_PIECE = 8192  # values: for more, NumPy's temporary arrays would be fresh memory each time
_STRIP_ENTRIES = 1 << 16  # a strip stays in a core's own cache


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


# Blocks of one table's kernel matrix, written where they are wanted. Numba is not needed for them.


def exp2(t: Real) -> Real:
    """2^t for LEAST_EXPONENT ≤ t ≤ 0, from operations that give the same bits in NumPy and compiled."""
    shifted = t + _SHIFTER
    f = t - (shifted - _SHIFTER)
    square = f * f
    odd = ((square * _PADE[5] + _PADE[3]) * square + _PADE[1]) * f
    even = ((square * _PADE[6] + _PADE[4]) * square + _PADE[2]) * square + _PADE[0]
    value = odd / (even - odd) * 2 + 1
    bits = np.float64(value).view(np.int64) + (np.float64(shifted).view(np.int64) << 52)
    return np.int64(bits).view(np.float64)  # type: ignore[return-value]  # these also take arrays


def _exponentiate(t: Vector) -> None:
    """The twin of `tile_loops.exponentiate`."""
    for start in range(0, len(t), _PIECE):
        piece = t[start : start + _PIECE]
        piece[:] = exp2(piece.clip(LEAST_EXPONENT, 0))


class GramBlocks:
    """Of the rows X[order]. `rounding` is each one's error in a sum, in ε times the size of its terms.

    `compiled` loads Numba, and changes no bit.
    """

    def __init__(
        self, kernel: Kernel, X: Matrix, order: Indices | None = None, *, compiled: bool = False
    ) -> None:
        self._kernel, self._X, self._far, self._order = kernel, X, None, order
        self._nonnegative = isinstance(kernel, Gaussian)
        self._expanded = self._nonnegative and not is_sparse(X)
        if not (self._expanded and isinstance(kernel, Gaussian)):
            self._X = X if order is None else X[order]
            self.rounding = np.full(self._X.shape[0], _SPARE) + kernel.rounding_of_sums(self._X, self._X)
            return
        self._exponentiate = _exponentiate
        if compiled:
            from svmqp.kernels.tile_loops import exponentiate

            self._exponentiate = exponentiate
            exponentiate(np.zeros(1))  # any compiling happens here, in the thread that hears Ctrl-C
        # The exponent of e is the product of (2γz, −γ‖z‖², −1) and (z, 1, γ‖z‖²), where z = x − the mean.
        self._order = rows = np.arange(len(X)) if order is None else order
        self._gamma, m, d, mean = kernel.gamma, len(rows), X.shape[1], X.sum(axis=0) / len(X)
        self._right = np.empty((m, d + 2))

        def centre(block: slice) -> None:
            points = np.subtract(X[rows[block]], mean, out=self._right[block, :d])
            self._right[block, d], self._right[block, d + 1] = 1, self._gamma * squared_norms(points)

        run_each(centre, row_blocks(m, 4 * d))
        lengths = self._right[:, -1]
        if lengths.max() > _FAR:
            self._far, lengths = lengths > _FAR, np.minimum(lengths, _FAR)
        self.rounding = 2 + product_rounding(X, mean) * np.maximum(lengths, lengths.sum() / m)

    def checked_matrix(self) -> Dense:
        """All of K, if no `order` was given. A few rows are checked against the kernel's plain formula."""
        if isinstance(self._kernel, Precomputed):
            return np.array(self._X, order="C")
        m = self._X.shape[0]
        K, spots = np.empty((m, m)), [0, m // 2, m - 1]
        self.fill_square(K, slice(0, m))
        by_formula = self._kernel.matrix(self._X[spots], self._X)
        if (
            np.abs(K[spots] - by_formula).max()
            > (1e-10 + 64 * EPS * self.rounding.max()) * np.abs(by_formula).max()
        ):
            raise SvmqpError(
                f"The stored values of {self._kernel!r} disagree with its formula: a fault in svmqp."
            )
        return K

    def fill_square(self, out: Dense, rows: slice) -> None:
        """out = K[rows, rows]. Only its upper half is computed."""

        def fill(strip: slice) -> None:
            top, bottom = strip.start, strip.stop
            values = self._values(_within(rows, strip), slice(rows.start + top, rows.stop))
            out[strip, top:], out[bottom:, strip] = values, values[:, bottom - top :].T

        run_each(fill, self._strips(len(out), len(out)))

    def fill_mirrored(self, out: Dense, mirror: Dense, rows: slice, columns: slice) -> None:
        """out = K[rows, columns], and mirror = its transpose."""

        def fill(strip: slice) -> None:
            values = self._values(_within(rows, strip), columns)
            out[strip], mirror[:, strip] = values, values.T

        run_each(fill, self._strips(*out.shape))

    def scores(self, K: Dense, beta: Dense, rounding: Vector) -> tuple[Dense, Dense]:
        """βK for each row of β, and its rounding error. K is a matrix that was filled here."""
        values, sizes = self._sums(K, beta, np.flatnonzero(beta.any(axis=0)))
        return values, EPS * rounding * sizes

    def _sums(self, K: Dense, beta: Dense, rows: Indices) -> tuple[Dense, Dense]:
        if len(rows) > max(64, _STRIP_ENTRIES // len(K)):  # halves are added, which keeps their digits
            half = (len(rows) + 32) // 64 * 32
            (values, sizes), others = self._sums(K, beta, rows[:half]), self._sums(K, beta, rows[half:])
            return np.add(values, others[0], out=values), np.add(sizes, others[1], out=sizes)
        block, weights = K[rows], beta[:, rows]
        values = product_in_runs(weights, block)
        return values, np.abs(weights) @ (block if self._nonnegative else np.abs(block, out=block))

    def _strips(self, rows: int, columns: int) -> list[slice]:
        # With many features the product is the cost, and BLAS wants tall strips for it.
        height = max(_STRIP_ENTRIES // columns, min(self._X.shape[1], 256), 32) // 8 * 8
        return [slice(top, min(top + height, rows)) for top in range(0, rows, height)]

    def _values(self, rows: slice, columns: slice) -> Dense:
        if not self._expanded:
            return self._kernel.matrix(self._X[rows], self._X[columns])
        left = self._right[rows] * (2 * self._gamma * _LOG2_E)
        left[:, -2], left[:, -1] = -_LOG2_E * self._right[rows, -1], -_LOG2_E
        exponent = left @ self._right[columns].T
        if self._far is not None and self._order is not None:
            down, across = self._far[rows], self._far[columns]
            if down.any() and across.any():
                from scipy.spatial.distance import cdist

                ends = self._X[self._order[rows][down]], self._X[self._order[columns][across]]
                exponent[np.ix_(down, across)] = -self._gamma * _LOG2_E * cdist(*ends, "sqeuclidean")
        self._exponentiate(exponent.ravel())
        return exponent


def _within(rows: slice, part: slice) -> slice:
    return slice(rows.start + part.start, rows.start + part.stop)
