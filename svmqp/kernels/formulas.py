"""The kernels k(x, z), and their names. Calling a kernel on two tables gives the matrix of its values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from svmqp.data.arrays import (
    EPS,
    Dense,
    Indices,
    Matrix,
    Sparse,
    Vector,
    as_count,
    as_matrix,
    as_positive,
    dense,
    is_sparse,
    row_blocks,
    seeded_rows,
    squared_norms,
)
from svmqp.data.exact_input import exact_value, rounded
from svmqp.data.totals import moments
from svmqp.errors import InputError, SvmqpError, unknown_name

if TYPE_CHECKING:
    from svmqp.kernels.tiles import Tiles


_COLUMNS_AT_ONCE = 2048
_COMPILED_ENTRIES = 30_000_000  # from here a product repays the loading of Numba
_FEW_ROWS = 32
_UNTHREADED = 1 << 18  # the most multiplications in a matrix product that OpenBLAS keeps on one thread

_SPOTS = 12
_FEW_TERMS = 16  # up to here, equal terms lose about as much as others
_SAFETY = 64  # times the estimated rounding error

# Beyond this value of γ‖x‖², expanding ‖x − z‖² into three terms cancels too many digits.
_FAR = 16.0
_FAR_SPARSE = 500.0  # sparse rows are slow to subtract, so they may lose a few more
_LEAST_EXPONENT = -750.0  # below it, exp gives 0

KernelFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], ArrayLike]
_ALIASES = {"poly": "polynomial", "rbf": "gaussian"}
_PARAMETERS = {"polynomial": ("degree", "c", "gamma"), "gaussian": ("sigma", "gamma")}


class Kernel(ABC):
    """What every kernel offers: its matrix, its diagonal, products, and estimates of their rounding error."""

    def __call__(self, X: ArrayLike, Z: ArrayLike | None = None) -> Matrix:
        """The matrix k(x_i, z_j). Z defaults to X."""
        left = as_matrix(X)
        right = left if Z is None else as_matrix(Z, "Z")
        if left.shape[1] != right.shape[1]:
            raise InputError(f"X has {left.shape[1]} columns, but Z has {right.shape[1]}.")
        return self.matrix(left, right)

    @abstractmethod
    def matrix(self, X: Matrix, Z: Matrix) -> Matrix: ...

    def diagonal(self, X: Matrix) -> Vector:
        blocks = (X[start : start + 16] for start in range(0, X.shape[0], 16))
        return np.concatenate([np.diag(self.matrix(block, block)) for block in blocks])

    def product(self, X: Matrix, Z: Matrix, weights: Vector) -> Vector:
        """k(X, Z) @ weights, a block at a time."""
        total = np.zeros(X.shape[0])
        for start in range(0, len(weights), _COLUMNS_AT_ONCE):
            part = slice(start, start + _COLUMNS_AT_ONCE)
            for block in row_blocks(X.shape[0], min(len(weights), _COLUMNS_AT_ONCE)):
                total[block] += self.matrix(X[block], Z[part]) @ weights[part]
        return total

    def rounding(self, X: Matrix) -> float:
        """The relative error of one value on these data, in units of ε."""
        return 1.0

    def rounding_of_sums(self, X: Matrix, Z: Matrix) -> Vector | float:
        """For each row, the error of `matrix(X, Z) @ weights`, in units of ε times its terms' sizes."""
        return 1.0


class CompiledKernel(Kernel):
    """One whose large blocks come from compiled loops."""

    def tiles(self, X: Matrix, Z: Matrix) -> "Tiles":
        """Those loops. This loads Numba."""
        if is_sparse(X) != is_sparse(Z):
            X, Z = sparse.csr_array(X), sparse.csr_array(Z)
        return self._tiles(X, Z)

    @abstractmethod
    def _tiles(self, X: Matrix, Z: Matrix) -> "Tiles": ...

    @abstractmethod
    def worst_error(self, X: Matrix, Z: Matrix) -> Matrix:
        """How far two correct evaluations of `matrix(X, Z)` could differ, in units of ε."""

    def product(self, X: Matrix, Z: Matrix, weights: Vector) -> Vector:
        if X.shape[0] * len(weights) < _COMPILED_ENTRIES:
            return super().product(X, Z, weights)
        return checked_sums(self, X, Z, np.arange(len(weights)), weights)[0]


def checked_sums(kernel: CompiledKernel, X: Matrix, Z: Matrix, sources: Indices, weights: Vector) -> Matrix:
    """k(X, Z[sources]) @ weights and, in a second row, the same in absolute values.

    They come from the compiled loops, and some are compared with the plain formula. The engine uses the same
    loops: if they were wrong, a certificate that trusted them would agree with it.
    """
    m = X.shape[0]
    sums = kernel.tiles(X, Z).sums(sources, weights, np.arange(m), np.float64, sizes=True)
    # Loops go wrong at their ends, and under a narrow kernel only the sources have scores worth checking.
    spots = np.union1d(seeded_rows(m, _SPOTS), [0, m - 1, np.abs(sums[0]).argmax()])
    if Z is X and len(sources):
        spots = np.union1d(spots, sources[[0, -1]])
    points, (by_formula, allowed) = X[spots], np.zeros((2, len(spots)))
    for part in row_blocks(len(sources), X.shape[1] if isinstance(X, np.ndarray) else 64):
        vectors = Z[sources[part]]
        by_formula += kernel.matrix(points, vectors) @ weights[part]
        allowed += _SAFETY * EPS * kernel.worst_error(points, vectors) @ np.abs(weights[part])
    wrong = np.isfinite(by_formula) & ~(np.abs(sums[0, spots] - by_formula) <= allowed)
    if wrong.any():
        at = wrong.argmax()
        raise SvmqpError(
            f"The compiled code of {kernel!r} disagrees with its formula: point {spots[at]} has the score "
            f"{sums[0, spots[at]]:.17g} by one and {by_formula[at]:.17g} by the other. "
            "No answer is returned. Install svmqp and Numba again, and report this if it stays."
        )
    return sums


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

    def rounding_of_sums(self, X: Matrix, Z: Matrix) -> float:
        return 1 + _inner_rounding(X)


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
        base = _inner_products(X, Z)
        base *= self.gamma
        base += self.c
        return _power(base, self.degree)

    def diagonal(self, X: Matrix) -> Vector:
        return (self.gamma * squared_norms(X) + self.c) ** self.degree

    def rounding_of_sums(self, X: Matrix, Z: Matrix) -> float:
        """The power multiplies, by the degree, what adding up the inner product's terms has lost."""
        return 1 + self.degree * _inner_rounding(X)

    def worst_error(self, X: Matrix, Z: Matrix) -> Matrix:
        sizes = np.outer(np.sqrt(self.diagonal(X)), np.sqrt(self.diagonal(Z)))
        return self.degree * product_rounding(X) * sizes

    def _tiles(self, X: Matrix, Z: Matrix) -> "Tiles":
        from svmqp.kernels.tiles import PolynomialTiles

        return PolynomialTiles(self.degree, self.c, self.gamma, X, Z)


def _inner_products(X: Matrix, Z: Matrix) -> Dense:
    """A few rows gain nothing from BLAS's threads, which would spin and take a core from the next solve."""
    if is_sparse(X) or is_sparse(Z) or not 0 < len(X) <= _FEW_ROWS or len(X) * Z.size <= _UNTHREADED:
        return dense(X @ Z.T)
    step = max(_UNTHREADED // X.size, 8)
    return np.hstack([X @ Z[top : top + step].T for top in range(0, len(Z), step)])


def product_rounding(X: Matrix, origin: Vector | None = None) -> float:
    """The error of ‖x‖² − 2⟨x, x⟩ + ‖x‖² over ε‖x‖², where x is measured from the `origin`.

    Unequal terms round at random, so it grows like the root of their number. Equal terms all round one way.
    """
    return 2 + max(0.75 * _terms(X) ** 0.5, _equal_terms(X, origin) / 2)


def _inner_rounding(X: Matrix) -> float:
    """The same for ⟨x, x⟩, beyond the rounding of one term."""
    return max(_terms(X) ** 0.5 - 1, _equal_terms(X), 0) / 2


def _equal_terms(X: Matrix, origin: Vector | None = None) -> float:
    """How many terms of ‖x‖² are equal, at most, in some rows. Several sets of them add up in squares."""
    if _terms(X) <= _FEW_TERMS:
        return 0.0
    rows = X[:: X.shape[0] // _SPOTS + 1]
    if is_sparse(rows):
        lengths = np.diff(rows.indptr)
        values, rows = rows.data, np.zeros((len(lengths), lengths.max() + 1))
        rows[np.arange(rows.shape[1]) < lengths[:, None]] = values
    sizes = np.sort(np.abs(rows if origin is None else rows - origin))
    # A term that is lost whole in the sum has no more error than its size.
    is_repeat = (sizes[:, :-1] > (1 - 1e-9) * sizes[:, 1:]) & (sizes[:, 1:] > 1e-9 * sizes[:, -1:])
    repeats = is_repeat.cumsum(axis=1)
    equal_before = repeats - np.maximum.accumulate(repeats * ~is_repeat, axis=1)
    return float(2 * equal_before.sum(axis=1).max(initial=0)) ** 0.5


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
        exponent = _inner_products(2 * self.gamma * X, Z)
        exponent -= left[:, None]
        exponent -= right
        return exponent, left > _FAR, right > _FAR

    def _tiles(self, X: Matrix, Z: Matrix) -> "Tiles":
        from svmqp.kernels.tiles import GaussianTiles

        return GaussianTiles(self.gamma, X, Z, _FAR)

    def rounding_of_sums(self, X: Matrix, Z: Matrix) -> Vector:
        """The error of the expanded distance is the relative error of the value."""
        if is_sparse(X) or is_sparse(Z):
            origin, lengths = None, self.gamma * squared_norms(X)
        else:
            origin = Z.mean(axis=0)
            squares = np.concatenate([squared_norms(X[block] - origin) for block in row_blocks(*X.shape)])
            lengths = np.minimum(self.gamma * squares, _FAR)
        return 2 + product_rounding(X, origin) * np.maximum(lengths, lengths.mean())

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


@dataclass(frozen=True, repr=False)
class FunctionKernel(Kernel):
    """A user's function of two tables (it returns their matrix) or of two points (it returns a number)."""

    function: KernelFunction
    takes_tables: bool
    container: type | None = None  # the sparse class that it takes its tables in, if any

    @classmethod
    def probed(cls, function: KernelFunction, X: Matrix) -> "FunctionKernel":
        # Sizes that differ from each other and from d, so that no broadcast fits by accident.
        rows, columns = (2, 3) if X.shape[1] > 3 else (4, 5)
        left, right = (dense(X[np.arange(size) % X.shape[0]]) for size in (rows, columns))
        try:
            values = np.asarray(function(left, right))
        except Exception:
            return cls(function, False)
        return cls(function, values.shape == (rows, columns))

    def __repr__(self) -> str:
        return f"function {getattr(self.function, '__name__', type(self.function).__name__)}"

    def matrix(self, X: Matrix, Z: Matrix) -> Matrix:
        X, Z = (self.container(A, copy=True) if self.container else np.array(dense(A)) for A in (X, Z))
        shape = X.shape[0], Z.shape[0]
        try:
            if self.takes_tables:
                values = np.array(dense(self.function(X, Z)), dtype=float)
            else:
                values = np.array([[np.asarray(self.function(x, z), float).item() for z in Z] for x in X])
        except Exception as error:
            raise InputError(
                f"The kernel {self!r} failed: {error}. It must take two points and return a number, "
                "or take two tables and return the matrix of their values."
            ) from error
        if values.shape != shape:
            raise InputError(f"The kernel {self!r} returned shape {values.shape}, not {shape}.")
        if not np.isfinite(values).all():
            raise InputError(f"The kernel {self!r} returned NaN or infinity.")
        return values


KERNELS: dict[str, type[Kernel]] = {
    "linear": Linear,
    "polynomial": Polynomial,
    "gaussian": Gaussian,
    "precomputed": Precomputed,
}


# From a user's name, object or function to a kernel, and from a kernel back to words.


def named_kernel(name: str, /, **parameters: object) -> Kernel:
    key = _ALIASES.get(name.lower(), name.lower())
    if key not in KERNELS:
        raise unknown_name("kernel", name, KERNELS)
    for parameter in parameters:
        if parameter not in _PARAMETERS.get(key, ()):
            takers = " or ".join(kind for kind, known in _PARAMETERS.items() if parameter in known)
            hint = f" It belongs to the {takers} kernel." if takers else ""
            raise InputError(f"The {key} kernel has no parameter {parameter!r}.{hint}")
    return KERNELS[key](**parameters)


KernelLike: TypeAlias = str | Kernel | Callable[..., ArrayLike]


def as_kernel(kernel: object, X: Matrix | None, weights: Vector | None = None) -> Kernel:
    """The name "gaussian" takes its width from the points X."""
    if kernel is None:
        return Linear()
    if isinstance(kernel, Kernel) and not _has_new_formula(kernel):
        return kernel
    if isinstance(kernel, Precomputed):
        raise InputError(
            f"{type(kernel).__name__} gives Precomputed a formula. Pass it as a function instead."
        )
    if isinstance(kernel, str):
        named = named_kernel(kernel)
        return _gaussian_for(X, weights) if isinstance(named, Gaussian) and X is not None else named
    if isinstance(kernel, type) and kernel in KERNELS.values():
        return kernel()
    if callable(kernel):
        return FunctionKernel.probed(kernel, X)
    raise InputError(
        f"kernel must be a kernel, its name or a function, not {type(kernel).__name__}. "
        "To use a kernel matrix, pass it as X with kernel='precomputed'."
    )


def _gaussian_for(X: Matrix, weights: Vector | None) -> Gaussian:
    """2σ² is the mean of ‖x − x̄‖². On d standardised columns that is γ = 1/d, as in LIBSVM."""
    _, deviations = moments(X, np.ones(X.shape[0]) if weights is None else weights)
    variance = float(deviations @ deviations)
    return Gaussian(gamma=1 / variance) if variance > 1e-300 else Gaussian()  # equal points have no scale


def _has_new_formula(kernel: Kernel) -> bool:
    """Such a subclass is used as a function: the shortcuts of its parent would ignore the formula."""
    own = type(kernel)
    parents = [parent for parent in KERNELS.values() if isinstance(kernel, parent)]
    return own.__call__ is not Kernel.__call__ or any(own.matrix is not parent.matrix for parent in parents)


def describe_kernel(kernel: Kernel) -> str:
    match kernel:
        case Linear() | Precomputed():
            return f"{type(kernel).__name__.lower()} kernel"
        case Gaussian():
            return f"Gaussian kernel (σ = {kernel.sigma:.6g}, γ = {kernel.gamma:.6g})"
        case Polynomial():
            return f"polynomial kernel (degree {kernel.degree}, c = {kernel.c:g}, γ = {kernel.gamma:g})"
    return f"kernel {kernel!r}"
