"""The record of a certified answer, in the user's rows and coordinates."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Indices, Vector
from svmqp.data.blocks import is_dask
from svmqp.data.json_values import json_ready
from svmqp.errors import InputError
from svmqp.kernels import Kernel
from svmqp.optimality.certificate import Certificate
from svmqp.optimality.families import Family
from svmqp.optimality.offset import Interval
from svmqp.optimality.predictor import Predictor

# Marks a field that other parts of svmqp work with, and that `to_dict` leaves out.
NOT_A_RESULT = {"result": False}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer:
    """A field that does not belong to the formulation's family is None."""

    formulation: str
    family: Family
    kernel: Kernel
    parameters: dict[str, Any]
    solver: str
    objective: float
    certificate: Certificate
    alpha: Vector
    support: Indices
    slack: Vector
    classes: tuple[Any, Any] | None = None
    feature_names: tuple[str, ...] | None = None
    membership: Vector | None = None
    w: Vector | None = None
    b: float | None = None
    b_interval: Interval | None = None
    margin: float | None = None
    center: Vector | None = None
    radius: float | None = None
    radius_squared_interval: Interval | None = None
    rho: float | None = None
    rho_interval: Interval | None = None
    predictor: Predictor = field(metadata=NOT_A_RESULT)

    def decision_function(self, X: Any, *, diagonal: Any = None) -> Vector:
        """⟨w, φ(x)⟩ + b for a classifier, R² − ‖φ(x) − c‖² for a sphere, ⟨w, φ(x)⟩ − ρ for one-class.

        `diagonal` holds each point's k(x, x), which a sphere needs under a precomputed kernel.
        A Dask collection gives a lazy Dask array.
        """
        return _over_rows(self.predictor.scores, X, diagonal, np.float64)

    def predict(self, X: Any, *, diagonal: Any = None) -> NDArray[Any]:
        """The user's labels; from a detector, +1 for a normal point and −1 for an anomaly."""
        labels = np.array(self.classes or (-1, 1))
        return _over_rows(partial(_labels, self.predictor, labels), X, diagonal, labels.dtype)

    def to_dict(self) -> dict[str, Any]:
        """Every field as plain lists, numbers and text, fit for JSON."""
        answer = self._computed()
        public = {item.name: getattr(answer, item.name) for item in fields(self) if not item.metadata}
        return json_ready(public | {"kernel": repr(self.kernel), "certificate": asdict(self.certificate)})

    def _computed(self) -> Self:
        """With the per-row fields in memory, where Dask held them."""
        values: dict[str, Any] = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays: dict[str, Any] = {name: np.asarray(value) for name, value in values.items() if is_dask(value)}
        return replace(self, **arrays)


def _labels(predictor: Predictor, labels: NDArray[Any], X: Any, diagonal: Any = None) -> NDArray[Any]:
    return np.take(labels, (predictor.scores(X, diagonal) >= 0).astype(np.intp))


def _over_rows(function: Callable[..., Any], X: Any, diagonal: Any, dtype: Any) -> Any:
    if not is_dask(X):
        return function(X, diagonal)
    if diagonal is not None:
        raise InputError("diagonal cannot go with a Dask collection: score its blocks one at a time.")
    from svmqp.data.dask_input import by_block

    return by_block(function, X, dtype)
