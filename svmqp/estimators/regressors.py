"""SVR and NuSVR: `epsilon_svr` and `nu_svr`, with scikit-learn's parameters and attributes."""

import math
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from svmqp.data.arrays import Labels, Matrix, MatrixLike, Vector, VectorLike, as_positive, as_vector
from svmqp.errors import InputError
from svmqp.estimators.base import KernelEstimator, KernelLike, Model, slack_penalties
from svmqp.formulations.keywords import read_formulation, read_nu
from svmqp.kernels.space import Space
from svmqp.optimality.families import Family
from svmqp.optimality.program import Program

if TYPE_CHECKING:
    import cvxpy as cp


class _Regressor(RegressorMixin, KernelEstimator):
    def predict(self, X: MatrixLike) -> Vector:
        """⟨w, φ(x)⟩ + b for each point."""
        points = self._read_points(X)
        return self._predictor.scores(points)

    @property
    def coef_(self) -> Matrix:
        """w, under the linear kernel."""
        self._require_linear("coef_")
        return self._read_only(np.array([self._predictor.w]))

    @property
    def primal_coef_(self) -> Matrix:
        """w as coefficients of the support vectors: `dual_coef_`, or zeros if the certified w is 0."""
        check_is_fitted(self)
        return self._read_only(self._stretch * self.dual_coef_)

    def _fit_tube(
        self, name: str, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None, **tube: float
    ) -> Model:
        points, labels, weights = self._read_training(X, y, sample_weight)
        C, targets = as_positive(self.C, "C"), as_vector(labels, "y", len(weights))
        penalties = slack_penalties(Family.REGRESSION, C, weights)
        model = self._solve_small(
            Family.REGRESSION,
            points,
            weights,
            lambda space, rows: tube_dual(space, targets[rows], penalties[rows], **tube),
        )
        if model is None:
            model = Model.of(
                *self._solve(name, points, targets, C=C, reduction="sum", sample_weight=weights, **tube)
            )
        self._keep(points, model)
        return model

    def _keep(self, X: Matrix, model: Model) -> None:
        self._keep_support(X, model.support, model.alpha[None])
        self._predictor, self._stretch, self.n_iter_ = model.predictor, model.stretch, model.iterations
        self.intercept_ = np.array([model.geometry["b"]])
        self.n_support_ = np.array([len(model.support)], np.int32)
        self.certificate_ = model.certificate


def tube_dual(
    space: Space, y: Vector, penalties: Vector, epsilon: float = 0.0, nu: float | None = None
) -> Program:
    """The dual of `epsilon_svr`, or of `nu_svr`: first the α of the points above the tube, then the α*."""
    m, upper = len(y), np.concatenate([penalties, penalties])
    signs, points = np.array([1.0, -1.0]).repeat(m), np.arange(2 * m) % m
    terms = np.concatenate([y, -y]) - epsilon
    if nu is None:
        return Program(space, signs, terms, upper, (0.0,), points=points)
    half = nu * float(penalties.sum()) / 2
    return Program(
        space, signs, terms, upper, (half, -half), points=points, groups=(signs < 0).astype(np.int8)
    )


def hard_tube(X: Matrix, y: Vector, epsilon: float) -> "cp.Problem":
    """`epsilon_svr` without slack."""
    import cvxpy as cp

    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    errors = y - X @ w - b
    inside = [errors <= epsilon, -errors <= epsilon] if epsilon else [errors == 0]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), inside)


class SVR(_Regressor):
    """scikit-learn's `SVR`, with a certificate for every fit.

    Parameters
    ----------
    C : float, default 1
        The penalty on each point's distance from the tube, not divided by m. With `math.inf`, every point
        must lie in the tube.
    epsilon : float, default 0.1
        Half the width of the tube, in the units of y.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter
        As in `SVC`.

    Attributes
    ----------
    certificate_ : Certificate
        Bounds on the optimum of `epsilon_svr`.
    kernel_, sample_weight_
        The kernel and the weights (or None) of the fit. The other attributes are scikit-learn's.

    Examples
    --------
    >>> from svmqp.estimators import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=1).fit([[0], [1], [2]], [0, 3, 6])
    >>> model.predict([[0], [2]]).round(6).tolist()
    [1.0, 5.0]
    """

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-8,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.C, self.epsilon, self.shrinking = C, epsilon, shrinking
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.verbose, self.max_iter = tol, cache_size, verbose, max_iter

    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Solve on X and the real targets y. A point's `sample_weight` multiplies its C."""
        epsilon = as_positive(self.epsilon, "epsilon", or_zero=True)
        if isinstance(self.C, Real) and math.inf == self.C:
            model = self._fit_hard_tube(*self._read_training(X, y, sample_weight), epsilon)
        else:
            model = self._fit_tube("epsilon_svr", X, y, sample_weight, epsilon=epsilon)
        self._warn_if_short([self.certificate_])
        self._warn_if_constant(model.constant_reason)
        return self

    def _fit_hard_tube(self, X: Matrix, y: Labels, weights: Vector, epsilon: float) -> Model:
        rows, primal = np.flatnonzero(weights), read_formulation(hard_tube, task="regression")
        primal = replace(primal, name=type(self).__name__)  # for messages
        try:
            model = Model.of(*self._solve(primal, X, y, rows, epsilon=epsilon), rows)
        except InputError as error:
            raise InputError(f"C=inf asks that no error exceed epsilon={epsilon:g}. {error}") from None
        self._keep(X, model)
        return model


class NuSVR(_Regressor):
    """scikit-learn's `NuSVR`, with a certificate for every fit. The width of the tube follows from `nu`.

    Parameters
    ----------
    nu : float in (0, 1], default 0.5
        The largest fraction of the training points outside the tube.
    C : float, default 1
        The penalty on each point's distance from the tube, not divided by m.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter
        As in `SVC`.

    Attributes
    ----------
    epsilon_ : float
        Half the width of the tube. `SVR` with this `epsilon` has the same w.
    certificate_ : Certificate
        Bounds on the optimum of `nu_svr`.
    kernel_, sample_weight_
        The kernel and the weights (or None) of the fit. The other attributes are scikit-learn's.

    Examples
    --------
    >>> from svmqp.estimators import NuSVR
    >>> model = NuSVR(kernel="linear", C=100, nu=0.3).fit([[0], [1], [2]], [0, 3, 2])
    >>> model.coef_.round(6).tolist(), round(model.epsilon_, 6)
    ([[1.0]], 1.0)
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-8,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.nu, self.C, self.shrinking = nu, C, shrinking
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.verbose, self.max_iter = tol, cache_size, verbose, max_iter

    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Solve on X and the real targets y. A point's `sample_weight` multiplies its C."""
        model = self._fit_tube("nu_svr", X, y, sample_weight, nu=read_nu(self.nu))
        self.epsilon_ = max(cast(float, model.geometry["epsilon"]), 0.0)  # only rounding makes it negative
        self._warn_if_short([self.certificate_])
        self._warn_if_constant(model.constant_reason)
        return self
