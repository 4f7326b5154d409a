"""The record of a certified answer, in the user's rows and coordinates."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.arrays import Indices, Vector
from svmqp.kernels import Kernel
from svmqp.optimality.certificate import Certificate
from svmqp.optimality.offset import Interval
from svmqp.optimality.predictor import Predictor
from svmqp.optimality.task import Family
from svmqp.plain import plain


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
    _predictor: Predictor = field(repr=False)

    def decision_function(self, X: Any, *, diagonal: Any = None) -> Vector:
        """⟨w, φ(x)⟩ + b for a classifier, R² − ‖φ(x) − c‖² for a sphere, ⟨w, φ(x)⟩ − ρ for one-class.

        `diagonal` holds each point's k(x, x), which a sphere needs under a precomputed kernel.
        """
        return self._predictor.scores(X, diagonal)

    def predict(self, X: Any, *, diagonal: Any = None) -> NDArray[Any]:
        """The user's labels; from a detector, +1 for a normal point and −1 for an anomaly."""
        labels = np.array(self.classes or (-1, 1))
        return np.take(labels, (self.decision_function(X, diagonal=diagonal) >= 0).astype(np.intp))

    def to_dict(self) -> dict[str, Any]:
        """Every field as plain lists, numbers and text, fit for JSON."""
        public = {item.name: getattr(self, item.name) for item in fields(self) if item.name[0] != "_"}
        return plain(public | {"kernel": repr(self.kernel), "certificate": asdict(self.certificate)})
