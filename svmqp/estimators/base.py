"""What the four estimators share: reading their input, calling the solver, and the common attributes."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from svmqp.data.arrays import Indices, Matrix, Vector, as_positive
from svmqp.data.frames import common_frame
from svmqp.errors import InputError
from svmqp.estimators.parameters import read_kernel
from svmqp.formulations.keywords import read_task
from svmqp.kernels import Linear, Precomputed
from svmqp.kernels.sample import read_weights
from svmqp.solving.engine_first import solve_engine_first
from svmqp.solving.progress import gap_display
from svmqp.solving.solution import Solution
from svmqp.solving.solve import read_control


class KernelEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        tags.input_tags.sparse = not self._is_precomputed
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    @property
    def _is_precomputed(self) -> bool:
        kernel = self.kernel
        return isinstance(kernel, Precomputed) or (isinstance(kernel, str) and kernel == "precomputed")

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Any, Vector]:
        """Validate the data, and settle the kernel. y is "no_validation" for a detector."""
        self.__dict__.pop("certificate_", None)  # a fit that fails must not leave half of the last model
        if not getattr(self, "shrinking", True):
            raise InputError(
                "shrinking=False cannot be honoured: the engine always sets settled rows aside. "
                "The certificate covers every row, so the answer is the same."
            )
        # A kernel matrix is checked to the precision that it came in.
        dtype = [np.float64, np.float32] if self._is_precomputed else np.float64
        checked = validate_data(self, common_frame(X), y, accept_sparse="csr", dtype=dtype)
        X, y = checked if isinstance(checked, tuple) else (checked, None)
        if self._is_precomputed and X.shape[0] != X.shape[1]:
            raise InputError(f"A precomputed kernel matrix must be square, but X has shape {X.shape}.")
        if sparse.issparse(X):
            X = sparse.csr_array(X, copy=True)
            X.sum_duplicates()
        if sample_weight is not None and np.isscalar(sample_weight):
            sample_weight = np.full(X.shape[0], sample_weight)
        weights = read_weights(sample_weight, X.shape[0])
        self._kernel = read_kernel(self.kernel, self.degree, self.gamma, self.coef0, X, weights)
        self._sparse = sparse.issparse(X)
        return X, y, weights

    def _read_points(self, X: Any) -> Matrix:
        check_is_fitted(self)
        X = validate_data(self, common_frame(X), accept_sparse="csr", dtype=np.float64, reset=False)
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _solve(self, name: str, X: Matrix, y: Any = None, **keywords: Any) -> tuple[Solution, int]:
        """The certified solution, and the engine's count of iterations."""
        unlimited = isinstance(self.max_iter, Integral) and self.max_iter == -1
        control = read_control(
            tol=self.tol,
            max_iter=None if unlimited else self.max_iter,
            cache_mb=as_positive(self.cache_size, "cache_size"),
        )
        task = read_task(name, X, y, keywords | {"kernel": self._kernel})
        with gap_display(name, control, enabled=bool(self.verbose)):
            solution = solve_engine_first(task, "auto", control)
        if self.verbose:
            print(solution)
        # The starting point counts, as it may already be the answer.
        return solution, max(control.iterations, 1)

    def _keep_support(self, X: Matrix, support: Indices, dual_coef: Matrix) -> None:
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self._is_precomputed else self._like_input(X[support])
        self.dual_coef_ = self._like_input(dual_coef)
        self.shape_fit_, self.fit_status_ = X.shape, 0

    def _like_input(self, matrix: Matrix) -> Matrix:
        """scikit-learn's attributes are sparse when the training data were."""
        if not self._sparse:
            return matrix
        as_array = get_config().get("sparse_interface") == "sparray"
        return (sparse.csr_array if as_array else sparse.csr_matrix)(matrix)

    def _require_linear(self, attribute: str) -> None:
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear):
            raise AttributeError(f"{attribute} exists only under the linear kernel.")
