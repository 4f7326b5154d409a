"""LinearSVC and LinearSVR: LIBLINEAR's problems, with scikit-learn's parameters and attributes."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin

from svmqp.data.arrays import (
    Dense,
    Labels,
    LabelsLike,
    Matrix,
    MatrixLike,
    Vector,
    VectorLike,
    as_positive,
    is_sparse,
)
from svmqp.data.labels import class_weights
from svmqp.errors import InputError, unknown_name
from svmqp.estimators.base import KernelEstimator
from svmqp.estimators.classifiers import Classifier
from svmqp.formulations.table import VARIANTS, Formulation, Variant
from svmqp.kernels import Linear
from svmqp.kernels.sample import require_flag
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import Columns, Predictor
from svmqp.solving.one_against_one import joint_certificate

if TYPE_CHECKING:
    from svmqp.formulations.declaration import Declaration


class _ThroughOrigin(Variant):
    @property
    def declare(self) -> Callable[..., "Declaration"]:
        return getattr(import_module(f"{self.package}.through_origin"), self.name)


_PRICED = VARIANTS["no_bias"].keywords
_CLASSIFIERS = {
    ("l2", "hinge"): VARIANTS["no_bias"],
    ("l2", "squared_hinge"): _ThroughOrigin("squared_hinge", Family.CLASSIFIER, "", _PRICED),
    ("l1", "squared_hinge"): _ThroughOrigin("l1_squared_hinge", Family.CLASSIFIER, "", _PRICED),
}
_REGRESSIONS = {
    loss: _ThroughOrigin(loss, Family.REGRESSION, "", (*_PRICED, "epsilon"))
    for loss in ("epsilon_insensitive", "squared_epsilon_insensitive")
}


class _LinearEstimator(KernelEstimator):
    kernel, degree, gamma, coef0, cache_size = "linear", 1, 1.0, 0.0, 200.0

    def _fit_planes(
        self, formulation: Formulation, X: Matrix, problems: list[tuple[Labels, Vector]], **keywords: float
    ) -> tuple[Dense, Vector]:
        """The rows w and their biases, from the labels and the weights of each problem."""
        (m, d), keywords = X.shape, keywords | {"C": as_positive(self.C, "C")}
        if has_bias := require_flag(self.fit_intercept, "fit_intercept"):
            column = np.full((m, 1), as_positive(self.intercept_scaling, "intercept_scaling"))
            X = (
                sparse.hstack([X, sparse.csr_array(column)], "csr")
                if is_sparse(X)
                else np.hstack([X, column])
            )
        fits = [
            self._solve(formulation, X, y, np.flatnonzero(u), reduction="sum", sample_weight=u, **keywords)
            for y, u in problems
        ]
        self.certificates_ = [solution.certificate for solution, _ in fits]
        self.certificate_, self.n_iter_ = joint_certificate(self.certificates_), max(n for _, n in fits)
        self._warn_if_short(self.certificates_)
        W = np.vstack([np.transpose(fit.variables["W"] if fit.w is None else fit.w) for fit, _ in fits])
        return W[:, :d], self.intercept_scaling * W[:, d] if has_bias else np.zeros(len(W))

    def _scores(self, X: MatrixLike) -> Dense:
        points = self._read_points(X)
        return self._predictor.scores(points)

    @property
    def _predictor(self) -> Predictor:
        """From `coef_` and `intercept_`, which may be set, as in scikit-learn."""
        W, d = np.atleast_2d(self.coef_), self.n_features_in_
        b = np.zeros(len(W)) + self.intercept_
        if len(W) > 1:
            return Predictor(Family.MULTICLASS, Linear(), d, 0.0, mixed=Columns(W.T, b, 0 * b, len(b)))
        family = Family.CLASSIFIER if hasattr(self, "classes_") else Family.REGRESSION
        return Predictor(family, Linear(), d, float(b[0]), w=W[0])


class LinearSVC(Classifier, _LinearEstimator):
    """scikit-learn's `LinearSVC`, certified. The bias is penalised like a weight.

    Parameters
    ----------
    penalty : "l2" or "l1", default "l2"
        ½‖w‖², or ‖w‖₁, which sets some weights to 0.
    loss : "squared_hinge" or "hinge", default "squared_hinge"
        "hinge" needs the penalty "l2".
    C : float, default 1
        The penalty on each point's loss, not divided by m.
    multi_class : "ovr" or "crammer_singer", default "ovr"
        Each class against the rest, or all in one problem, which ignores `penalty` and `loss`.
    fit_intercept : bool, default True
    intercept_scaling : float, default 1
        The constant feature whose weight gives the bias. A larger one penalises the bias less.
    class_weight : dict or "balanced", optional
        A factor on C for each class. Against the rest, only the one class has its factor.
    tol, verbose, max_iter
        As in `SVC`.
    dual, random_state
        For compatibility. They have no effect.

    Attributes
    ----------
    certificate_ : Certificate
        Bounds on the optimum. Against the rest, on the sum over the classes.
    certificates_ : list of Certificate
        One for each problem. The other attributes are scikit-learn's.

    Examples
    --------
    >>> from svmqp.estimators import LinearSVC
    >>> LinearSVC().fit([[-1], [1]], ["no", "yes"]).coef_.round(6).tolist()
    [[0.8]]
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-8,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: object = None,
        max_iter: int = -1,
    ) -> None:
        self.penalty, self.loss, self.C, self.multi_class = penalty, loss, C, multi_class
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.class_weight, self.tol, self.verbose, self.max_iter = class_weight, tol, verbose, max_iter
        self.dual, self.random_state = dual, random_state

    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: VectorLike | None = None) -> Self:
        """Solve on X and y. A point's `sample_weight` multiplies its C."""
        formulation = self._formulation()
        points, labels, given = self._read_training(X, y, sample_weight)
        codes, weights = self._read_classes(labels, given)
        k, given = len(self.classes_), given * (codes >= 0)
        if isinstance(self.class_weight, str):  # unlike SVC's, "balanced" counts the sample's weights
            totals = np.bincount(codes + 1, given)[1:]
            self.class_weight_ = np.array(class_weights("balanced", self.classes_.tolist(), totals))
            weights = given * self.class_weight_[codes]
        problems: list[tuple[Labels, Vector]] = [(codes, weights)]
        if k > 2 and self.multi_class == "ovr":
            problems = [(codes == own, np.where(codes == own, weights, given)) for own in range(k)]
        W, b = self._fit_planes(formulation, points, problems)
        W, b = (W[1:] - W[:1], b[1:] - b[:1]) if len(W) == 2 else (W, b)
        self.coef_, self.intercept_ = W, b if self.fit_intercept else 0.0
        self._warn_if_constant(None if W.any() else "w = 0, so every point gets the same label. Raise C.")
        return self

    def _formulation(self) -> Formulation:
        allowed = {"multi_class": ("ovr", "crammer_singer"), "penalty": ("l2", "l1")}
        for name, values in (allowed | {"loss": ("squared_hinge", "hinge")}).items():
            if getattr(self, name) not in values:
                raise unknown_name(name, getattr(self, name), values)
        if self.multi_class == "crammer_singer":
            return VARIANTS["crammer_singer"]
        if (self.penalty, self.loss) not in _CLASSIFIERS:
            raise InputError("penalty='l1' needs loss='squared_hinge'. For the hinge, solve l1_margin.")
        return _CLASSIFIERS[self.penalty, self.loss]

    def decision_function(self, X: MatrixLike) -> Dense:
        """⟨w, x⟩ + b: one score for two classes, and otherwise one for each class."""
        return self._scores(X)

    def predict(self, X: MatrixLike) -> Labels:
        """The class with the largest score."""
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]


class LinearSVR(RegressorMixin, _LinearEstimator):
    """scikit-learn's `LinearSVR`, certified. The bias is penalised like a weight.

    Parameters
    ----------
    epsilon : float, default 0
        Half the width of the tube, in the units of y.
    loss : "epsilon_insensitive" or "squared_epsilon_insensitive", default "epsilon_insensitive"
        The distance from the tube, or its square.
    C, fit_intercept, intercept_scaling, tol, verbose, max_iter, dual, random_state
        As in `LinearSVC`.

    Attributes
    ----------
    certificate_ : Certificate
        Bounds on the optimum. The other attributes are scikit-learn's.

    Examples
    --------
    >>> from svmqp.estimators import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(6).tolist()
    [7.0]
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-8,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: object = None,
        max_iter: int = -1,
    ) -> None:
        self.epsilon, self.loss, self.C = epsilon, loss, C
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.tol, self.verbose, self.max_iter = tol, verbose, max_iter
        self.dual, self.random_state = dual, random_state

    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Solve on X and the real targets y. A point's `sample_weight` multiplies its C."""
        if self.loss not in tuple(_REGRESSIONS):
            raise unknown_name("loss", self.loss, _REGRESSIONS)
        points, targets, weights = self._read_training(X, y, sample_weight)
        W, b = self._fit_planes(_REGRESSIONS[self.loss], points, [(targets, weights)], epsilon=self.epsilon)
        self.coef_, self.intercept_ = W[0], b if self.fit_intercept else 0.0
        return self

    def predict(self, X: MatrixLike) -> Vector:
        """⟨w, x⟩ + b for each point."""
        return self._scores(X)
