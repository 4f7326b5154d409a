"""What the estimators of any formulation share: its parameters, as scikit-learn's searches reach them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from svmqp.data.arrays import Indices, Labels, LabelsLike, Matrix, MatrixLike, Vector, VectorLike
from svmqp.errors import InputError
from svmqp.estimators.base import KernelEstimator
from svmqp.estimators.parameters import KernelLike
from svmqp.formulations.keywords import on_rows, read_formulation, with_fixed_defaults, with_params
from svmqp.formulations.table import Formulation
from svmqp.optimality.families import TaskName
from svmqp.optimality.task import Parameters
from svmqp.solving.solution import Solution
from svmqp.solving.solve import Primal

_PREFIX = "params__"
_MOST_COPIES = 100


class FormulationEstimator(KernelEstimator):
    _task: ClassVar[TaskName]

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
        return formulation, points, labels, keywords, rows

    def _model(
        self, formulation: Formulation, X: Matrix, y: Labels | None, keywords: Parameters, rows: Indices
    ) -> tuple[Solution, int]:
        """A solution on these rows that can score, without its points, and the count of iterations."""
        m = X.shape[0]
        if not np.array_equal(rows, np.arange(m)):
            X = X[np.ix_(rows, rows)] if self._is_precomputed else X[rows]
            y, keywords = None if y is None else y[rows], on_rows(keywords, rows, m)
        keywords = with_fixed_defaults(formulation, keywords, len(rows))
        solution, iterations = self._solve(formulation, X, y, **keywords)
        predictor = solution.predictor
        if predictor.refusal is not None:
            raise InputError(predictor.refusal)
        if predictor.columns is not None:  # of a precomputed kernel
            predictor = replace(predictor, columns=rows[predictor.columns], n_features=m)
        return replace(solution, predictor=predictor, task=None, point=None), iterations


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
