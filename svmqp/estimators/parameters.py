"""From scikit-learn's kernel parameters to a kernel."""

from collections.abc import Callable
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from svmqp.data.arrays import Matrix, Vector, as_positive, is_sparse, row_blocks
from svmqp.errors import InputError, unknown_name
from svmqp.kernels import FunctionKernel, Gaussian, Kernel, Linear, Polynomial, Precomputed, as_kernel

KernelLike: TypeAlias = str | Kernel | Callable[..., ArrayLike]

_NAMES = ("linear", "poly", "rbf", "precomputed")
_NOT_CONVEX = "is not positive semidefinite, so the problem is not convex and no answer could be certified"


def read_kernel(
    kernel: object, degree: int, gamma: object, coef0: float, X: Matrix, weights: Vector
) -> Kernel:
    """As in scikit-learn, a kernel takes the parameters that it has, so that one grid can hold several."""
    if callable(kernel):
        return as_kernel(kernel, X)
    match kernel if isinstance(kernel, str) else None:
        case "linear":
            return Linear()
        case "precomputed":
            return Precomputed()
        case "rbf" | "gaussian":
            return Gaussian(gamma=_gamma(gamma, X, weights))
        case "poly" | "polynomial":
            if isinstance(coef0, Real) and float(coef0) < 0:
                raise InputError(f"The polynomial kernel with coef0 < 0 {_NOT_CONVEX}.")
            return Polynomial(degree, as_positive(coef0, "coef0", or_zero=True), _gamma(gamma, X, weights))
        case "sigmoid":
            raise InputError(f"The sigmoid kernel {_NOT_CONVEX}. Use kernel='rbf'.")
    raise unknown_name("kernel", kernel, _NAMES)


def given_sparse(function: Callable[..., ArrayLike], container: type, X: Matrix) -> Kernel:
    """A function gets sparse X in the class that it came in. One that cannot take that gets dense rows."""
    kernel = FunctionKernel(function, takes_tables=True, container=container)
    try:
        # Two unlike sizes, so that a function of two points does not fit by accident.
        kernel.matrix(X[np.arange(2) % X.shape[0]], X[np.arange(3) % X.shape[0]])
    except InputError:
        return as_kernel(function, X)
    return kernel


def _gamma(gamma: object, X: Matrix, weights: Vector) -> float:
    if gamma is None or (isinstance(gamma, str) and gamma not in ("scale", "auto")):
        raise InputError(f"gamma must be 'scale', 'auto' or a positive number, not {gamma!r}.")
    if not isinstance(gamma, str):
        return as_positive(gamma, "gamma")
    if gamma == "auto":
        return 1 / X.shape[1]
    variance = _variance(X, weights / weights.sum())
    return 1 / (X.shape[1] * variance) if variance > 0 else 1.0


def _variance(X: Matrix, shares: Vector) -> float:
    """Of all the cells together, each row counting for its share."""
    m, d = X.shape
    mean = float((shares @ X).sum()) / d
    if is_sparse(X):
        stored = np.diff(X.indptr)
        squares = np.repeat(shares, stored) @ (X.data - mean) ** 2 + shares @ (d - stored) * mean**2
    else:
        squares = sum((shares[block] @ (X[block] - mean) ** 2).sum() for block in row_blocks(m, d))
    # Constant data leave only the rounding of their mean.
    return float(squares) / d if squares / d > (1e-14 * mean) ** 2 else 0.0
