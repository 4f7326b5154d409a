"""An estimator for each task, around a formulation's name or a user's primal."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self, cast

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.metaestimators import available_if

from svmqp.data.arrays import (
    Dense,
    Indices,
    Labels,
    LabelsLike,
    Matrix,
    MatrixLike,
    Vector,
    VectorLike,
    columns_by_name,
)
from svmqp.data.labels import read_weights
from svmqp.errors import InputError, unknown_name
from svmqp.estimators.base import NO_LABELS, KernelEstimator, KernelLike, constant_reason
from svmqp.estimators.classifiers import Classifier
from svmqp.estimators.detectors import Detector
from svmqp.formulations.keywords import read_formulation, read_task, require_divisible, shape_of, with_params
from svmqp.formulations.table import COMMON_KEYWORDS, VARIANTS, Formulation
from svmqp.kernels.sample import Points
from svmqp.optimality.families import TaskName
from svmqp.optimality.predictor import Predictor, pairs_of, pairs_predictor, probabilities_of
from svmqp.optimality.task import Parameters
from svmqp.solving.one_against_one import joint_certificate
from svmqp.solving.solution import Solution
from svmqp.solving.solve import Primal

_PREFIX = "params__"
_MOST_COPIES = 100


class FormulationEstimator(KernelEstimator):
    """What they share: the formulation's parameters, as scikit-learn's searches reach them."""

    @property
    def _task(self) -> TaskName:
        raise NotImplementedError

    def __init__(
        self,
        formulation: str | Primal,
        *,
        params: Mapping[str, object] | None = None,
        kernel: KernelLike = "linear",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-8,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.formulation, self.params = formulation, params
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.verbose, self.max_iter = tol, cache_size, verbose, max_iter

    @property
    def coef_(self) -> Dense:
        """Under the linear kernel, a row w for each plane of scores."""
        self._require_linear("coef_")
        return self._planes()[0]

    @property
    def intercept_(self) -> Vector:
        """The b of each row of `coef_`."""
        self._require_linear("intercept_")
        return self._planes()[1]

    def _planes(self) -> tuple[Dense, Vector]:
        return _planes_of(self.solution_)

    def _as_solution(self) -> Solution:
        return self.solution_

    def get_params(self, deep: bool = True) -> Parameters:
        """With `deep`, each entry of `params` is listed too, as `params__NAME`."""
        nested = self.params if deep and isinstance(self.params, Mapping) else {}
        return super().get_params(deep) | {f"{_PREFIX}{name}": value for name, value in nested.items()}

    def set_params(self, **given: object) -> Self:
        """`params__C` sets one entry of `params`. So does `C`, as it is not the estimator's own name."""
        own = super().get_params(deep=False)
        super().set_params(**{name: value for name, value in given.items() if name in own})
        if nested := {name.removeprefix(_PREFIX): value for name, value in given.items() if name not in own}:
            self.params = with_params({}, self.params) | nested  # a new one: the old may be shared
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """`fit` also asks for each parameter of your own primal that `params` does not set."""
        routing = super().get_metadata_routing()
        if callable(self.formulation):
            settled = routing.fit.requests.keys() | with_params({}, self.params).keys()
            for name in set(read_formulation(self.formulation, task=self._task).keywords) - settled:
                routing.fit.add_request(param=name, alias=True)
        return routing

    def _read_problem(
        self,
        X: MatrixLike,
        y: LabelsLike,
        sample_weight: VectorLike | None,
        per_point: Mapping[str, VectorLike | None],
    ) -> tuple[Formulation, Matrix, Labels, Parameters, Indices]:
        """The formulation, the validated data, every keyword of the formulation, and the rows to solve on."""
        points, labels, weights = self._read_training(X, y, sample_weight)
        formulation = read_formulation(self.formulation, task=self._task)
        given: Parameters = {name: values for name, values in per_point.items() if values is not None}
        rows, user = np.arange(len(weights)), formulation.user
        if sample_weight is not None:
            if formulation.has_slack if user is None else user.takes("sample_weight"):
                given["sample_weight"] = weights
            else:
                rows = _repeated_rows(formulation, weights)
        keywords = with_params(given, self.params)
        if "kernel" in keywords:
            raise InputError(f"Give the kernel to {type(self).__name__} itself, not in params.")
        if hasattr(self, "feature_names_in_"):  # the solver gets X without its names
            names = tuple(self.feature_names_in_)
            marked = {name: value for name, value in keywords.items() if isinstance(value, Points)}
            keywords |= {
                name: Points(cast(MatrixLike, columns_by_name(value.points, names)))
                for name, value in marked.items()
            }
        family, classes = formulation.family, np.unique(labels)
        in_parts = not np.array_equal(rows, np.arange(len(weights))) or (
            family.has_labels and len(np.unique(labels[weights > 0])) < len(classes)
        )
        if user is not None and (in_parts or (family.has_classes and len(classes) > 2)):
            coded = None if family.is_detector else labels == classes[0] if family.has_classes else labels
            whole = read_task(formulation, points, coded, keywords | {"kernel": self._kernel}).sample
            own = {name: v for name, v in keywords.items() if name not in COMMON_KEYWORDS and v is not None}
            require_divisible(formulation, whole, own, given)
        return formulation, points, labels, keywords, rows

    def _model(
        self, formulation: Formulation, X: Matrix, y: Labels | None, keywords: Parameters, rows: Indices
    ) -> tuple[Solution, int, str | None]:
        """A solution that can score, without its points; the iterations; and why it is a constant, if so."""
        solution, iterations = self._solve(formulation, X, y, rows, **keywords)
        if solution.predictor.refusal is not None:
            raise InputError(solution.predictor.refusal)
        return replace(solution, task=None, point=None), iterations, constant_reason(solution)


def _planes_of(solution: Solution) -> tuple[Dense, Vector]:
    own = solution.predictor
    if solution.w is not None and not own.needs_diagonal:
        return solution.w[None], np.array([-(solution.rho or 0.0) if solution.b is None else solution.b])
    if own.mixed is None or own.mixed.code or own.needs_diagonal:
        raise AttributeError(f"The score of {solution.formulation} is no plane, so it has no coefficients.")
    W = own.mixed.multiples if own.w is None else np.outer(own.w, own.mixed.multiples)
    origin, scaling = np.zeros(len(W)) if own.origin is None else own.origin, own.standardization
    if scaling is not None:
        W, origin = W / scaling.scale[:, None], scaling.undo(origin)
    return W.T, own.mixed.offsets - origin @ W


def _repeated_rows(formulation: Formulation, weights: Vector) -> Indices:
    """For a formulation that takes no weights: a point of weight 2 is given twice, as bagging means it."""
    if formulation.user is None:  # without slack, a second copy of a point changes nothing
        return np.flatnonzero(weights)
    if (weights % 1).any() or weights.sum() > _MOST_COPIES * len(weights):
        raise InputError(
            f"{formulation.name} has no parameter 'sample_weight', so a weight can only repeat its point: "
            f"the weights must be whole numbers, with a mean of at most {_MOST_COPIES}. For other weights, "
            "add a parameter of that name, and multiply each point's loss by it."
        )
    return np.arange(len(weights)).repeat(weights.astype(np.intp))


class FormulationClassifier(Classifier, FormulationEstimator):
    """Any classifier that `svmqp.solve` takes, as an estimator.

    Parameters
    ----------
    formulation : str or function
        A name from ``svmqp.catalogue(variants=True)``, or your own primal ``f(X, y, **params)``.
    params : dict, optional
        Its parameters, with the meaning that they have in `svmqp.solve`. A search reaches one of them as
        ``params__C``, or just ``C`` if the estimator has no parameter of that name.
    task : {"classification", "multiclass"}, default "classification"
        With "classification" the primal gets y as ±1, and several classes are fitted one against one. With
        "multiclass" it is solved once, and gets y as 0, ..., k − 1. A variant for many classes always is,
        and so is "logistic" on more than two.
    kernel, degree, gamma, coef0, tol, cache_size, verbose, max_iter
        As in `SVC`, but the default kernel is "linear".

    Attributes
    ----------
    solutions_ : list of Solution
        One for each pair of classes, (0, 1), (0, 2), ..., in which the second class is +1. With
        "multiclass", only one.
    certificate_ : Certificate
        Bounds on the sum of their optima.
    coef_, intercept_ : array
        Under the linear kernel, a row for each plane of scores, so `RFE` and `SelectFromModel` work.

    Notes
    -----
    Each pair of classes is a problem of its own, with its own m. Arrays in `params` are divided among the
    pairs as `svmqp.tune` divides them among folds.

    If your primal has no parameter `sample_weight`, a point of weight 2 is given to it twice, so bagging
    works. Weights that are not whole, such as AdaBoost's, need the parameter. With metadata routing, ask for
    `sample_weight` or `membership` with `set_fit_request`; your primal's other parameters need no request.

    Examples
    --------
    >>> from svmqp.estimators import FormulationClassifier
    >>> model = FormulationClassifier("squared_hinge", params={"C": 100})
    >>> model.fit([[0], [1], [4], [5], [8], [9]], list("aabbcc")).predict([[3], [7]]).tolist()
    ['b', 'c']
    """

    task: TaskName = "classification"  # for a pickle that has none

    def __init__(
        self,
        formulation: str | Primal,
        *,
        params: Mapping[str, object] | None = None,
        task: TaskName = "classification",
        kernel: KernelLike = "linear",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-8,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.formulation, self.params, self.task = formulation, params, task
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.verbose, self.max_iter = tol, cache_size, verbose, max_iter

    @property
    def _task(self) -> TaskName:
        if self.task not in (tasks := ("classification", "multiclass")):
            raise unknown_name("task of a classifier", self.task, tasks)
        is_many = (
            isinstance(name := self.formulation, str)
            and name in VARIANTS
            and VARIANTS[name].family.has_many_classes
        )
        return "multiclass" if is_many else self.task

    def fit(
        self,
        X: MatrixLike,
        y: LabelsLike,
        sample_weight: VectorLike | None = None,
        *,
        membership: VectorLike | None = None,
        **per_point: VectorLike | None,
    ) -> Self:
        """Solve on X and y. The keywords are the formulation's with a value for each point."""
        per_point["membership"] = membership
        formulation, points, labels, keywords, rows = self._read_problem(X, y, sample_weight, per_point)
        self._read_classes(labels, read_weights(self.sample_weight_, len(labels)))
        formulation = formulation.for_many_classes if len(self.classes_) > 2 else formulation
        models, together = [], formulation.family.has_many_classes
        if together:
            own = rows[np.isin(labels[rows], self.classes_)]
            models.append(self._model(formulation, points, labels, keywords, own))
        for pair in () if together else pairs_of(len(self.classes_)):
            own = rows[np.isin(labels[rows], self.classes_[list(pair)])]
            try:
                models.append(self._model(formulation, points, labels, keywords, own))
            except InputError as error:
                if len(self.classes_) > 2:
                    error.add_note(f"This is for classes {self._named(pair)}.")
                raise
        solutions, iterations, reasons = zip(*models, strict=True)
        self.solutions_, self.n_iter_ = list(solutions), max(iterations)
        certificates = [solution.certificate for solution in solutions]
        self.certificate_ = joint_certificate(certificates)
        self._warn_if_short(certificates)
        self._warn_if_constant(*reasons)
        return self

    def decision_function(self, X: MatrixLike, *, diagonal: VectorLike | None = None) -> Matrix:
        """One score for two classes. Otherwise a column for each class, and the largest is the prediction.

        One against one, the columns are votes, with ties broken by the scores. With "multiclass" they are the
        primal's scores or, if it has `predict=`, minus each class's distance from the predicted one.
        """
        points = self._read_points(X)
        classes = len(self.classes_)
        if (solution := self.solutions_[0]).family.has_many_classes:
            mixed = solution.predictor.mixed
            if mixed is not None and mixed.predict is None and mixed.width == classes:
                table = solution.decision_function(points, diagonal=diagonal)
            else:
                codes = np.searchsorted(self.classes_, solution.predict(points, diagonal=diagonal))
                table = -np.abs(np.arange(classes, dtype=float) - codes[:, None])
            return table[:, 1] - table[:, 0] if classes == 2 else table
        if classes == 2:
            return solution.predictor.decisions(points, diagonal)
        return self._of_the_pairs().scores(points, diagonal)

    def _of_the_pairs(self) -> Predictor:
        predictors = [solution.predictor for solution in self.solutions_]
        return pairs_predictor(predictors, len(self.classes_), "votes and scores")

    def _as_solution(self) -> Solution:
        if len(self.solutions_) == 1:
            return self.solutions_[0]
        return self._solution_with(self._of_the_pairs(), [each.certificate for each in self.solutions_])

    def _planes(self) -> tuple[Dense, Vector]:
        """With several classes, a pair's plane is positive for its first class, as in `SVC`."""
        W, b = map(np.concatenate, zip(*map(_planes_of, self.solutions_), strict=True))
        if not self.solutions_[0].family.has_many_classes:
            return (W, b) if len(W) == 1 else (-W, -b)
        return (W[1:] - W[:1], b[1:] - b[:1]) if len(W) == len(self.classes_) == 2 else (W, b)

    def predict(self, X: MatrixLike, *, diagonal: VectorLike | None = None) -> Labels:
        """The class with the largest score. A precomputed sphere needs k(x, x) as `diagonal`."""
        scores = self.decision_function(X, diagonal=diagonal)
        if scores.ndim == 2:
            return self.classes_[scores.argmax(axis=1)]
        # A tie goes where `solve` sends it.
        is_second = scores > 0 if self.solutions_[0].family.has_many_classes else scores >= 0
        return self.classes_[is_second.astype(int)]

    def _gives_probabilities(self) -> bool:
        row = VARIANTS.get(self.formulation) if isinstance(self.formulation, str) else None
        return row is not None and row.gives_probabilities

    @available_if(_gives_probabilities)
    def predict_proba(self, X: MatrixLike) -> Matrix:
        """Only for "logistic": the probability of each class, in the order of `classes_`."""
        return probabilities_of(self.decision_function(X))


class FormulationRegressor(RegressorMixin, FormulationEstimator):
    """Any regression that `svmqp.solve` takes, as an estimator.

    Parameters
    ----------
    formulation, params, kernel, degree, gamma, coef0, tol, cache_size, verbose, max_iter
        As in `FormulationClassifier`. A named formulation has scikit-learn's defaults: u_i = 1, ε = 0.1.

    Attributes
    ----------
    solution_ : Solution
        With the primal's `variables`. It holds no training points, and can be saved.
    certificate_ : Certificate
        Bounds on the optimum.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from svmqp.estimators import FormulationRegressor
    >>> def ridge(X, y, C):
    ...     w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    ...     return cp.Problem(cp.Minimize(cp.sum_squares(w) + C * cp.sum_squares(y - X @ w - b)))
    >>> model = FormulationRegressor(ridge, params={"C": 0.5}).fit([[-1], [1]], [0, 4])
    >>> model.predict([[1]]).round(6).tolist()
    [3.0]
    """

    _task: TaskName = "regression"

    def _takes_targets(self, y: LabelsLike) -> bool:
        return callable(self.formulation) and shape_of(y)[1:] > (1,)

    def fit(
        self,
        X: MatrixLike,
        y: VectorLike | MatrixLike,
        sample_weight: VectorLike | None = None,
        **per_point: VectorLike | None,
    ) -> Self:
        """Solve on X and real targets, which may have several columns for your own primal.

        The keywords are the formulation's with a value for each point.
        """
        problem = self._read_problem(X, y, sample_weight, per_point)
        self.solution_, self.n_iter_, reason = self._model(*problem)
        self.certificate_ = self.solution_.certificate
        self._warn_if_short([self.certificate_])
        self._warn_if_constant(reason)
        return self

    def predict(self, X: MatrixLike) -> Vector:
        """⟨w, φ(x)⟩ + b for each point, with a column for each of several targets."""
        points = self._read_points(X)
        return self.solution_.predictor.decisions(points)


class FormulationDetector(Detector, FormulationEstimator):
    """Any sphere or one-class model that `svmqp.solve` takes, as an estimator. Its scores are the textbook's.

    Parameters
    ----------
    formulation, params, kernel, degree, gamma, coef0, tol, cache_size, verbose, max_iter
        As in `FormulationClassifier`. Your own primal receives None for y.

    Attributes
    ----------
    solution_ : Solution
        With the primal's `variables`. It holds no training points, and can be saved.
    offset_ : float
        ρ, or −R² for a sphere.
    certificate_ : Certificate
        Bounds on the optimum.

    Examples
    --------
    >>> from svmqp.estimators import FormulationDetector
    >>> FormulationDetector("svdd", params={"C": 2.5}).fit_predict([[-9], [-1], [0], [1], [9]]).tolist()
    [-1, 1, 1, 1, -1]
    """

    _task: TaskName = "unlabelled"

    def fit(
        self,
        X: MatrixLike,
        y: object = None,
        sample_weight: VectorLike | None = None,
        **per_point: VectorLike | None,
    ) -> Self:
        """Solve on X. y is ignored. The keywords are the formulation's with a value for each point."""
        formulation, points, _, keywords, rows = self._read_problem(X, NO_LABELS, sample_weight, per_point)
        solution, self.n_iter_, reason = self._model(formulation, points, None, keywords, rows)
        self.solution_, self._predictor, self._scale = solution, solution.predictor, 1.0
        self.offset_ = (solution.rho or 0.0) if solution.radius is None else -(solution.radius**2)
        self.certificate_ = solution.certificate
        self._warn_if_short([self.certificate_])
        self._warn_if_constant(reason)
        return self
