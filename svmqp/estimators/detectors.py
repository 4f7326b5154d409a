"""The detectors: the one-class SVM, SVDD and the enclosing sphere."""

from dataclasses import replace
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from svmqp.data.arrays import Matrix, MatrixLike, Vector, VectorLike, as_positive
from svmqp.errors import InputError
from svmqp.estimators.base import NO_LABELS, KernelEstimator, KernelLike, Model, slack_penalties
from svmqp.formulations.keywords import DEFAULT_NU, price_parameters, read_formulation
from svmqp.optimality.families import Family
from svmqp.optimality.recovery import Direction
from svmqp.solving.solution import Solution


class Detector(OutlierMixin, KernelEstimator):
    def decision_function(self, X: MatrixLike, *, diagonal: VectorLike | None = None) -> Vector:
        """Negative for an anomaly. `diagonal` is k(x, x), which a sphere needs under a precomputed kernel."""
        points = self._read_points(X)
        return self._scale * self._predictor.decisions(points, diagonal)

    def score_samples(self, X: MatrixLike, *, diagonal: VectorLike | None = None) -> Vector:
        """The decision function without its threshold, `offset_`."""
        return self.decision_function(X, diagonal=diagonal) + self.offset_

    def predict(self, X: MatrixLike, *, diagonal: VectorLike | None = None) -> NDArray[np.int_]:
        """+1 for a normal point, which one on the boundary is, and −1 for an anomaly."""
        return np.where(self.decision_function(X, diagonal=diagonal) >= 0, 1, -1)

    def fit_predict(self, X: MatrixLike, y: object = None, **keywords: object) -> NDArray[np.int_]:
        """Fit, and say which training points are normal."""
        self.fit(X, **keywords)
        needs_diagonal = self._predictor.needs_given_diagonal
        return self.predict(X, diagonal=self._read_points(X).diagonal() if needs_diagonal else None)

    def _as_solution(self) -> Solution:
        """In the estimator's scale."""
        own, scale = self._predictor, self._scale
        w = Direction(own.w, own.coefficients, own.precise).times(scale)
        scaled = replace(own, w=w.w, coefficients=w.coefficients, precise=w.precise)
        return self._solution_with(replace(scaled, offset=scale * own.offset, boundary=scale * own.boundary))

    def _fit_model(self, name: str, X: Matrix, penalties: Vector, /, **keywords: object) -> Model:
        """The keywords give the formulation these penalties."""
        family = read_formulation(name).family
        model = self._solve_small(
            family,
            X,
            penalties,
            lambda space, rows: family.program(space, np.ones(len(rows)), penalties[rows]),
        )
        return model or Model.of(*self._solve(name, X, **keywords))

    def _keep(self, X: Matrix, model: Model, scale: float = 1.0) -> None:
        self._keep_support(X, model.support, scale * model.alpha[None])
        self._predictor, self._scale = model.predictor, scale
        self.n_support_, self.n_iter_ = np.array([len(model.support)], np.int32), model.iterations
        self.certificate_ = model.certificate


class OneClassSVM(Detector):
    """scikit-learn's `OneClassSVM`, certified. At most the fraction `nu` of its points are anomalies.

    Parameters
    ----------
    nu : float in (0, 1], default 0.5
        The largest fraction of anomalies among the training points.
    kernel, degree, gamma, coef0, tol, cache_size, verbose, max_iter
        As in `SVC`.
    shrinking : bool, default True
        For compatibility. It has no effect.

    Attributes
    ----------
    certificate_ : Certificate
        Bounds on the optimum of `one_class`. The scores and the other attributes have scikit-learn's
        scale, which is νm times the textbook's.

    Examples
    --------
    >>> from svmqp.estimators import OneClassSVM
    >>> model = OneClassSVM(nu=0.5, gamma=0.1).fit([[0], [1], [2], [3]])
    >>> model.predict([[1.5], [20]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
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

    def fit(self, X: MatrixLike, y: object = None, sample_weight: VectorLike | None = None) -> Self:
        """Solve on X. y is ignored."""
        X, _, weights = self._read_training(X, NO_LABELS, sample_weight)
        nu = as_positive(self.nu, "nu")
        price = price_parameters(Family.ONE_CLASS, weights.sum(), nu=nu)["price"]
        model = self._fit_model("one_class", X, price * weights, nu=nu, sample_weight=weights)
        self._keep(X, model, 1 / price)
        self.offset_ = np.array([model.geometry["rho"]]) / price
        self.intercept_ = -self.offset_
        self._warn_if_short([self.certificate_])
        self._warn_if_constant(model.constant_reason)
        return self

    @property
    def coef_(self) -> Matrix:
        self._require_linear("coef_")
        return self._read_only(self._scale * np.array([self._predictor.w]))


class _SphereDetector(Detector):
    @property
    def center_(self) -> Vector | None:
        self._require_linear("center_")
        return self._center

    def _fit_sphere(self, name: str, X: Matrix, penalties: Vector, /, **keywords: object) -> None:
        model = self._fit_model(name, X, penalties, **keywords)
        self._keep(X, model)
        self._center = cast("Vector | None", model.geometry["center"])
        self.radius_ = cast(float, model.geometry["radius"])
        self.offset_ = -(self.radius_**2)


class SVDD(_SphereDetector):
    """The smallest sphere that leaves out at most the fraction `nu` of the training points.

    Parameters
    ----------
    nu : float in (0, 1], optional
        That fraction. It is 0.1 if neither `nu` nor `C` is given.
    C : float, optional
        In place of `nu`, the penalty on each point's slack: C = 1/(νm).
    kernel, degree, gamma, coef0, tol, cache_size, verbose, max_iter
        As in `SVC`, but the default kernel is "linear".

    Attributes
    ----------
    radius_ : float
        R. The decision function is R² − ‖φ(x) − c‖².
    center_ : array
        c, under the linear kernel.
    offset_ : float
        −R², the threshold on `score_samples`, which is −‖φ(x) − c‖².
    support_, support_vectors_, dual_coef_
        The points with α > 0, and their α.
    certificate_ : Certificate
        Bounds on the optimum.

    Examples
    --------
    >>> from svmqp.estimators import SVDD
    >>> SVDD(nu=0.4).fit_predict([[-9], [-1], [0], [1], [9]]).tolist()
    [-1, 1, 1, 1, -1]
    """

    def __init__(
        self,
        *,
        nu: float | None = None,
        C: float | None = None,
        kernel: KernelLike = "linear",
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

    def fit(self, X: MatrixLike, y: object = None, sample_weight: VectorLike | None = None) -> Self:
        """Solve on X. y is ignored."""
        if self.C is not None and self.nu is not None:
            raise InputError("Give SVDD nu or C, not both: C = 1/(nu m).")
        X, _, weights = self._read_training(X, NO_LABELS, sample_weight)
        nu = DEFAULT_NU if self.nu is None else self.nu
        price = (
            price_parameters(Family.ONE_CLASS, weights.sum(), nu=nu)["price"] if self.C is None else self.C
        )
        if price == np.inf:
            price = 2 / weights[weights > 0].min()  # no point has slack once its penalty is above 1
        penalties = slack_penalties(Family.SPHERE, price, weights)
        self._fit_sphere("svdd", X, penalties, C=price, reduction="sum", sample_weight=weights)
        self._warn_if_short([self.certificate_])
        return self


class EnclosingSphere(_SphereDetector):
    """The smallest sphere that holds every training point.

    Parameters
    ----------
    kernel, degree, gamma, coef0, tol, cache_size, verbose, max_iter
        As in `SVC`, but the default kernel is "linear".

    Attributes
    ----------
    radius_ : float
        R. The decision function is R² − ‖φ(x) − c‖².
    center_ : array
        c, under the linear kernel.
    certificate_ : Certificate
        Bounds on the optimum.

    Examples
    --------
    >>> from svmqp.estimators import EnclosingSphere
    >>> sphere = EnclosingSphere().fit([[1], [3], [7]])
    >>> sphere.center_.round(6).tolist(), round(sphere.radius_, 6)
    ([4.0], 3.0)
    """

    def __init__(
        self,
        *,
        kernel: KernelLike = "linear",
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

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Solve on X. y is ignored."""
        X, _, weights = self._read_training(X, NO_LABELS, None)
        self._fit_sphere("enclosing_sphere", X, 2 * weights)  # no α can reach a penalty above 1
        self._warn_if_short([self.certificate_])
        return self
