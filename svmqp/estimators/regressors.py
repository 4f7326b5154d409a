"""SVR and NuSVR: `epsilon_svr` and `nu_svr`, with scikit-learn's parameters and attributes."""

from typing import Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from svmqp.data.arrays import Matrix, MatrixLike, Vector, VectorLike, as_positive
from svmqp.estimators.base import KernelEstimator
from svmqp.estimators.parameters import KernelLike
from svmqp.solving.solution import Solution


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
    ) -> Solution:
        points, targets, weights = self._read_training(X, y, sample_weight)
        penalties = {"C": as_positive(self.C, "C"), "reduction": "sum", "sample_weight": weights}
        solution, self.n_iter_ = self._solve(name, points, targets, **penalties, **tube)
        self._keep_support(points, solution.support, solution.alpha[None, solution.support])
        self._predictor, self._stretch = solution.predictor, solution.training("keep")[1].scale
        self.intercept_ = np.array([solution.b])
        self.n_support_ = np.array([len(solution.support)], np.int32)
        self.certificate_ = solution.certificate
        return solution


class SVR(_Regressor):
    """scikit-learn's `SVR`, with a certificate for every fit.

    Parameters
    ----------
    C : float, default 1
        The penalty on each point's distance from the tube, not divided by m.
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
        self._fit_tube("epsilon_svr", X, y, sample_weight, epsilon=epsilon)
        self._warn_if_short([self.certificate_])
        return self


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
        self.epsilon_ = self._fit_tube("nu_svr", X, y, sample_weight, nu=as_positive(self.nu, "nu")).epsilon
        self._warn_if_short([self.certificate_])
        return self
