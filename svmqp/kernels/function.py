"""A kernel that the user gives as a function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from svmqp.data.arrays import (
    Matrix,
    dense,
)
from svmqp.errors import InputError
from svmqp.kernels.base import Kernel

if TYPE_CHECKING:
    pass

KernelFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], ArrayLike]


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
