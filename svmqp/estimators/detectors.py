"""The detectors: the one-class SVM, SVDD and the enclosing sphere."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from svmqp.data.arrays import Matrix, Vector, as_positive
from svmqp.errors import InputError, SvmqpWarning
from svmqp.estimators.base import KernelEstimator
from svmqp.formulations.keywords import DEFAULT_NU, price_parameters
from svmqp.optimality.task import Family
from svmqp.solving.solution import Solution

_NO_LABELS = "no_validation"


class _Detector(OutlierMixin, KernelEstimator):
    def decision_function(self, X: Any, *, diagonal: Any = None) -> Vector:
        """Negative for an anomaly. `diagonal` is k(x, x), which a sphere needs under a precomputed kernel."""
        points = self._read_points(X)
        return self._scale * self._predictor.scores(points, diagonal)

    def score_samples(self, X: Any, *, diagonal: Any = None) -> Vector:
        """The decision function without its threshold, `offset_`."""
        return self.decision_function(X, diagonal=diagonal) + self.offset_

    def predict(self, X: Any, *, diagonal: Any = None) -> Any:
        """+1 for a normal point, which one on the boundary is, and −1 for an anomaly."""
        return np.where(self.decision_function(X, diagonal=diagonal) >= 0, 1, -1)

    def _keep(self, X: Matrix, solution: Solution, iterations: int, scale: float = 1.0) -> None:
        self._keep_support(X, solution.support, scale * solution.alpha[None, solution.support])
        self._predictor, self._scale = solution.predictor, scale
        self.n_support_, self.n_iter_ = np.array([len(solution.support)], np.int32), iterations
        self.certificate_ = solution.certificate


class OneClassSVM(_Detector):
    """scikit-learn's `OneClassSVM`, certified: it flags at most the fraction `nu` of its training points.

    The scores and attributes have scikit-learn's scale, νm times the textbook's. `certificate_` bounds the
    optimum of `one_class`, and `tol` is its relative gap.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-8,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.nu, self.shrinking = nu, shrinking
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.verbose, self.max_iter = tol, cache_size, verbose, max_iter

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X, _, weights = self._read_training(X, _NO_LABELS, sample_weight)
        solution, iterations = self._solve(
            "one_class", X, nu=as_positive(self.nu, "nu"), sample_weight=weights
        )
        scale = 1 / solution.parameters["price"]
        self._keep(X, solution, iterations, scale)
        self.offset_ = np.array([scale * solution.rho])
        self.intercept_ = -self.offset_
        if solution.w is not None and not solution.w.any():
            message = (
                "w = 0: the data surround the origin, so nothing is an anomaly. Use SVDD or kernel='rbf'."
            )
            warnings.warn(message, SvmqpWarning, stacklevel=2)
        return self

    @property
    def coef_(self) -> Matrix:
        self._require_linear("coef_")
        return self._like_input(self._scale * np.array([self._predictor.w]))


class _Sphere(_Detector):
    @property
    def center_(self) -> Vector | None:
        self._require_linear("center_")
        return self._center

    def fit_predict(self, X: Any, y: Any = None, **keywords: Any) -> Any:
        self.fit(X, **keywords)
        return self.predict(X, diagonal=self._read_points(X).diagonal() if self._is_precomputed else None)

    def _fit_sphere(self, name: str, X: Matrix, **keywords: Any) -> Self:
        solution, iterations = self._solve(name, X, **keywords)
        self._keep(X, solution, iterations)
        assert solution.radius is not None
        self._center, self.radius_, self.offset_ = solution.center, solution.radius, -(solution.radius**2)
        return self


class SVDD(_Sphere):
    """The smallest sphere that leaves out at most the fraction `nu` of the points, 0.1 by default.

    Or give `C`, the price of a unit of slack, as in `SVC`: C = 1/(νm). The decision function is
    R² − ‖φ(x) − c‖². It has `radius_`, `certificate_` and, under the linear kernel, `center_`.
    """

    def __init__(
        self,
        *,
        nu: float | None = None,
        C: float | None = None,
        kernel: Any = "linear",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-8,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.nu, self.C = nu, C
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.verbose, self.max_iter = tol, cache_size, verbose, max_iter

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if self.C is not None and self.nu is not None:
            raise InputError("Give SVDD nu or C, not both: C = 1/(nu m).")
        X, _, weights = self._read_training(X, _NO_LABELS, sample_weight)
        nu = DEFAULT_NU if self.nu is None else self.nu
        price = (
            price_parameters(Family.ONE_CLASS, weights.sum(), nu=nu)["price"] if self.C is None else self.C
        )
        if price == np.inf:
            price = 2 / weights[weights > 0].min()  # no row buys slack once its price is above 1
        return self._fit_sphere("svdd", X, C=price, reduction="sum", sample_weight=weights)


class EnclosingSphere(_Sphere):
    """The smallest sphere that holds every training point. Its attributes are those of `SVDD`."""

    def __init__(
        self,
        *,
        kernel: Any = "linear",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-8,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.verbose, self.max_iter = tol, cache_size, verbose, max_iter

    def fit(self, X: Any, y: Any = None) -> Self:
        X, _, _ = self._read_training(X, _NO_LABELS, None)
        return self._fit_sphere("enclosing_sphere", X)
