"""Blocks of one table's kernel matrix, written where they are wanted, by BLAS and NumPy alone."""

import numpy as np
from scipy import sparse

from svmqp.data.arrays import EPS, Dense, Matrix, Vector, squared_norms
from svmqp.errors import SvmqpError
from svmqp.kernels.compiled.threads import run_each
from svmqp.kernels.formulas import Gaussian, Kernel, Precomputed, product_rounding
from svmqp.kernels.sums import product_in_runs

_FAR = 256.0  # the γ‖x‖² from which pairs are subtracted. Below it, `rounding` covers the expansion
_LEAST_EXPONENT = -80.0  # subnormal numbers are slow, and 2e-35 is below every rounding error here
_STRIP_ENTRIES = 1 << 16  # a strip stays in a core's own cache
_SCORED_ROWS = 128


class GramBlocks:
    """`rounding` is each row's error in a sum of values, in units of ε times the size of its terms."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self._kernel, self._X, self._far = kernel, X, None
        self._nonnegative = isinstance(kernel, Gaussian)
        self._expanded = self._nonnegative and not sparse.issparse(X)
        if not (self._expanded and isinstance(kernel, Gaussian)):
            self.rounding = np.ones(X.shape[0]) * kernel.rounding_of_sums(X, X)
            return
        # The exponent is the product of (2z, −‖z‖², −1) and (z, 1, ‖z‖²), where z = √γ (x − the mean).
        self._gamma, (m, d) = kernel.gamma, X.shape
        self._left, self._right = np.empty((2, m, d + 2))
        points = np.subtract(X, X.sum(axis=0) / m, out=self._right[:, :d])
        lengths = kernel.gamma * squared_norms(points)
        np.multiply(points, 2 * kernel.gamma, out=self._left[:, :d])
        self._left[:, d], self._left[:, d + 1] = -lengths, -1
        self._right[:, d], self._right[:, d + 1] = 1, lengths
        if lengths.max() > _FAR:
            self._far, lengths = lengths > _FAR, np.minimum(lengths, _FAR)
        self.rounding = 2 + product_rounding(X) * np.maximum(lengths, lengths.sum() / m)

    def checked_matrix(self) -> Dense:
        """All of K, with a few of its rows checked against the kernel's plain formula."""
        if isinstance(self._kernel, Precomputed):
            return np.array(self._X, order="C")
        m = self._X.shape[0]
        K, spots = np.empty((m, m)), [0, m // 2, m - 1]
        self.fill_square(K, slice(0, m))
        plain = self._kernel.matrix(self._X[spots], self._X)
        if np.abs(K[spots] - plain).max() > (1e-10 + 64 * EPS * self.rounding.max()) * np.abs(plain).max():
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
        support, parts, sizes = np.flatnonzero(beta.any(axis=0)), [], np.zeros(beta.shape)
        for start in range(0, len(support), _SCORED_ROWS):
            rows = support[start : start + _SCORED_ROWS]
            values, weights = K[rows], beta[:, rows]
            parts.append(product_in_runs(weights, values))
            sizes += np.abs(weights) @ (values if self._nonnegative else np.abs(values, out=values))
        while len(parts) > 1:  # in pairs, as within each part
            parts = [sum(parts[at + 1 : at + 2], parts[at]) for at in range(0, len(parts), 2)]
        floor = np.exp(_LEAST_EXPONENT) * np.abs(beta).sum() if self._expanded else 0.0
        return parts[0] if parts else sizes, EPS * rounding * sizes + floor

    def _strips(self, rows: int, columns: int) -> list[slice]:
        # With many features the product is the cost, and BLAS wants tall strips for it.
        height = max(_STRIP_ENTRIES // columns, min(self._X.shape[1], 256), 32) // 8 * 8
        return [slice(top, min(top + height, rows)) for top in range(0, rows, height)]

    def _values(self, rows: slice, columns: slice) -> Dense:
        if not self._expanded:
            return self._kernel.matrix(self._X[rows], self._X[columns])
        exponent = self._left[rows] @ self._right[columns].T
        if self._far is not None and self._far[rows].any() and self._far[columns].any():
            from scipy.spatial.distance import cdist

            down, across = self._far[rows], self._far[columns]
            distances = cdist(self._X[rows][down], self._X[columns][across], "sqeuclidean")
            exponent[np.ix_(down, across)] = -self._gamma * distances
        return np.exp(exponent.clip(_LEAST_EXPONENT, 0, out=exponent), out=exponent)


def _within(rows: slice, part: slice) -> slice:
    return slice(rows.start + part.start, rows.start + part.stop)
