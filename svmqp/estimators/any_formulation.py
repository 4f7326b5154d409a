"""What the estimators of any formulation share: its parameters, as scikit-learn's searches reach them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

from svmqp.data.arrays import Labels, LabelsLike, Matrix, MatrixLike, VectorLike
from svmqp.errors import InputError
from svmqp.estimators.base import KernelEstimator
from svmqp.estimators.parameters import KernelLike
from svmqp.formulations.formulation import Formulation
from svmqp.formulations.keywords import read_formulation, with_params
from svmqp.optimality.families import TaskName
from svmqp.optimality.task import Parameters
from svmqp.solving.solution import Solution
from svmqp.solving.solve import Primal

_PREFIX = "params__"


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

    def _read_problem(
        self, X: MatrixLike, y: LabelsLike, per_point: Mapping[str, VectorLike | None]
    ) -> tuple[Formulation, Matrix, Labels, Parameters]:
        """The formulation, the validated data, and every keyword of the formulation."""
        points, labels, weights = self._read_training(X, y, per_point.get("sample_weight"))
        formulation = read_formulation(self.formulation, task=self._task)
        given: Parameters = {name: values for name, values in per_point.items() if values is not None}
        keywords = with_params(
            given | ({"sample_weight": weights} if "sample_weight" in given else {}), self.params
        )
        if "kernel" in keywords:
            raise InputError(f"Give the kernel to {type(self).__name__} itself, not in params.")
        return formulation, points, labels, keywords

    def _model(
        self, formulation: Formulation, X: Matrix, y: LabelsLike | None, keywords: Parameters
    ) -> tuple[Solution, int]:
        """A solution that can score, without the training points, and the count of iterations."""
        solution, iterations = self._solve(formulation, X, y, **keywords)
        if solution.predictor.refusal is not None:
            raise InputError(solution.predictor.refusal)
        return replace(solution, task=None, point=None), iterations
