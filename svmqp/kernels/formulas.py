"""The kernels k(x, z). Calling one on two tables gives the matrix of its values."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmqp.data.arrays import (
    EPS,
    Dense,
    Matrix,
    Sparse,
    Vector,
    as_count,
    as_positive,
    dense,
    is_sparse,
    row_blocks,
    squared_norms,
)
from svmqp.data.exact_input import exact_value, rounded
from svmqp.errors import InputError
from svmqp.kernels.base import CompiledKernel, Kernel

if TYPE_CHECKING:
    from svmqp.kernels.compiled.blocks import Tiles

# Beyond this value of γ‖x‖², expanding ‖x − z‖² into three terms cancels too many digits.
_FAR = 16.0
_FAR_SPARSE = 500.0  # sparse rows are slow to subtract, so they may lose a few more
_LEAST_EXPONENT = -750.0  # below it, exp gives 0


@dataclass(frozen=True)
class Linear(Kernel):
    """k(x, z) = ⟨x, z⟩. Calling a kernel on two tables gives the matrix of its values.

    Examples
    --------
    >>> svmqp.Linear()([[1, 2]], [[3, 4], [1, 0]]).tolist()
    [[11.0, 1.0]]
    """

    def matrix(self, X: Matrix, Z: Matrix) -> Matrix:
        return dense(X @ Z.T)

    def diagonal(self, X: Matrix) -> Vector:
        return squared_norms(X)


@dataclass(frozen=True)
class Polynomial(CompiledKernel):
    """k(x, z) = (γ⟨x, z⟩ + c)^degree.

    Parameters
    ----------
    degree : int, default 2
    c : number, default 1
        It cannot be negative, or the kernel would not be positive semidefinite.
    gamma : number, default 1
        The positive factor γ.

    Examples
    --------
    >>> svmqp.Polynomial(degree=2, c=1)([[1, 2]], [[3, 4]]).tolist()
    [[144.0]]
    """

    degree: int = 2
    c: float = 1.0
    gamma: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", as_count(self.degree, "degree"))
        object.__setattr__(self, "c", as_positive(self.c, "The polynomial kernel's c", or_zero=True))
        object.__setattr__(self, "gamma", as_positive(self.gamma, "gamma"))

    def matrix(self, X: Matrix, Z: Matrix) -> Matrix:
        base = dense(X @ Z.T)
        base *= self.gamma
        base += self.c
        return _power(base, self.degree)

    def diagonal(self, X: Matrix) -> Vector:
        return (self.gamma * squared_norms(X) + self.c) ** self.degree

    def rounding_of_sums(self, X: Matrix, Z: Matrix) -> float:
        """The power multiplies, by the degree, what adding up the inner product's terms has lost."""
        return 1 + self.degree * 0.5 * max(_terms(X) ** 0.5 - 1, 0)

    def worst_error(self, X: Matrix, Z: Matrix) -> Matrix:
        sizes = np.outer(np.sqrt(self.diagonal(X)), np.sqrt(self.diagonal(Z)))
        return self.degree * product_rounding(X) * sizes

    def _tiles(self, X: Matrix, Z: Matrix) -> "Tiles":
        from svmqp.kernels.compiled.blocks import PolynomialTiles

        return PolynomialTiles(self.degree, self.c, self.gamma, X, Z)


def product_rounding(X: Matrix) -> float:
    """The error of ‖x‖² − 2⟨x, x⟩ + ‖x‖² over ε‖x‖², which grows like the root of the number of terms."""
    return 2 + 0.75 * _terms(X) ** 0.5


def _terms(X: Matrix) -> float:
    return float(X.nnz / X.shape[0] if is_sparse(X) else X.shape[1])


def _power(base: Matrix, degree: int) -> Matrix:
    """By repeated squaring: NumPy's own power is many times slower beyond degree 2."""
    result = base if degree == 1 else base.copy()
    for digit in f"{degree:b}"[1:]:
        result *= result
        if digit == "1":
            result *= base
    return result


@dataclass(frozen=True, init=False)
class Gaussian(CompiledKernel):
    """k(x, z) = exp(−‖x − z‖²/(2σ²)) = exp(−γ‖x − z‖²).

    Parameters
    ----------
    sigma : number, default 1
        The width σ.
    gamma : number, optional
        In place of `sigma`: γ = 1/(2σ²), as in scikit-learn.

    Examples
    --------
    >>> kernel = svmqp.Gaussian(sigma=2)
    >>> kernel.gamma, kernel([[0]], [[0], [2]]).round(4).tolist()
    (0.125, [[1.0, 0.6065]])
    """

    gamma: float

    def __init__(self, sigma: float | None = None, *, gamma: float | None = None) -> None:
        if sigma is not None and gamma is not None:
            raise InputError("Give the Gaussian kernel sigma or gamma, not both: gamma = 1/(2 sigma²).")
        if gamma is None:
            sigma = 1.0 if sigma is None else as_positive(sigma, "sigma")
            gamma = rounded(0.5 / sigma / sigma, 1 / (2 * exact_value(sigma) ** 2))
        object.__setattr__(self, "gamma", as_positive(gamma, "gamma = 1/(2 sigma²)" if sigma else "gamma"))

    @property
    def sigma(self) -> float:
        return float(np.sqrt(0.5 / self.gamma))

    def __repr__(self) -> str:
        return f"Gaussian(gamma={self.gamma!r})"

    def matrix(self, X: Matrix, Z: Matrix) -> Matrix:
        if is_sparse(X) or is_sparse(Z):
            exponent, _, _ = self._expanded_exponent(X, Z)
            if self._are_far_and_sparse(X, Z):
                self._subtract_near_pairs(exponent, sparse.csr_array(X), sparse.csr_array(Z))
        else:
            origin = Z.mean(axis=0)
            exponent, far_rows, far_columns = self._expanded_exponent(X - origin, Z - origin)
            if far_rows.any() and far_columns.any():
                from scipy.spatial.distance import cdist

                distances = cdist(X[far_rows], Z[far_columns], "sqeuclidean")
                exponent[np.ix_(far_rows, far_columns)] = -self.gamma * distances
        return np.exp(np.minimum(exponent, 0, out=exponent), out=exponent)

    def product(self, X: Matrix, Z: Matrix, weights: Vector) -> Vector:
        if self._are_far_and_sparse(X, Z):  # the compiled loops would only expand
            return Kernel.product(self, X, Z, weights)
        return super().product(X, Z, weights)

    def _are_far_and_sparse(self, X: Matrix, Z: Matrix) -> bool:
        """Sparse rows cannot be centred, so those far from the origin lose digits in the expansion."""
        return (is_sparse(X) or is_sparse(Z)) and all(
            self.gamma * squared_norms(rows).max(initial=0) > _FAR_SPARSE for rows in (Z, X)
        )

    def _subtract_near_pairs(self, exponent: Dense, X: Sparse, Z: Sparse) -> None:
        """Write −γ‖x − z‖² itself wherever the expansion lost digits of a value that may not be 0."""
        lengths = self.gamma * np.add.outer(squared_norms(X), squared_norms(Z))
        may_count = exponent + X.shape[1] * 4 * EPS * lengths > _LEAST_EXPONENT
        rows, columns = np.nonzero(may_count & (lengths > 2 * _FAR_SPARSE))
        for part in row_blocks(len(rows), 4 * int(_terms(X) + _terms(Z) + 1)):
            exponent[rows[part], columns[part]] = -self.gamma * squared_norms(
                X[rows[part]] - Z[columns[part]]
            )

    def _expanded_exponent(self, X: Matrix, Z: Matrix) -> tuple[Matrix, NDArray[np.bool_], NDArray[np.bool_]]:
        left, right = self.gamma * squared_norms(X), self.gamma * squared_norms(Z)
        exponent = dense((2 * self.gamma * X) @ Z.T)
        exponent -= left[:, None]
        exponent -= right
        return exponent, left > _FAR, right > _FAR

    def _tiles(self, X: Matrix, Z: Matrix) -> "Tiles":
        from svmqp.kernels.compiled.blocks import GaussianTiles

        return GaussianTiles(self.gamma, X, Z, _FAR)

    def rounding_of_sums(self, X: Matrix, Z: Matrix) -> Vector:
        """The error of the expanded distance is the relative error of the value."""
        if is_sparse(X) or is_sparse(Z):
            lengths = self.gamma * squared_norms(X)
        else:
            origin = Z.mean(axis=0)
            squares = np.concatenate([squared_norms(X[block] - origin) for block in row_blocks(*X.shape)])
            lengths = np.minimum(self.gamma * squares, _FAR)
        return 2 + product_rounding(X) * np.maximum(lengths, lengths.mean())

    def worst_error(self, X: Matrix, Z: Matrix) -> Matrix:
        if is_sparse(X) or is_sparse(Z):
            lengths = self.gamma * np.add.outer(squared_norms(X), squared_norms(Z))
            return 1 + product_rounding(X) * lengths
        return np.full((X.shape[0], Z.shape[0]), product_rounding(X) * _FAR)

    def diagonal(self, X: Matrix) -> Vector:
        return np.ones(X.shape[0])

    def rounding(self, X: Matrix) -> float:
        if is_sparse(X):
            return 1 + 2 * self.gamma * float(squared_norms(X).mean())
        origin = X.mean(axis=0)
        variance = sum(squared_norms(X[block] - origin).sum() for block in row_blocks(*X.shape)) / len(X)
        return 1 + 2 * min(self.gamma * float(variance), _FAR)


@dataclass(frozen=True)
class Precomputed(Kernel):
    """X is the kernel matrix itself. A new point is a row of its values against every training point.

    Examples
    --------
    >>> solution = svmqp.solve("kernel_dual", [[1, 0], [0, 1]], ["no", "yes"], kernel=svmqp.Precomputed())
    >>> solution.predict([[0.1, 0.9]]).tolist()
    ['yes']
    """

    def matrix(self, X: Matrix, Z: Matrix) -> Matrix:
        raise InputError("A precomputed kernel has no formula: pass its matrix as X.")
