"""The record of a certified answer, in the user's rows and coordinates."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from itertools import combinations
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Dense, Indices, Label, Labels, MatrixLike, Vector, VectorLike, json_ready
from svmqp.data.blocks import is_dask
from svmqp.errors import InputError
from svmqp.kernels import Kernel
from svmqp.optimality.certificate import Certificate, Interval
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import Predictor
from svmqp.optimality.task import Parameters, Variables

Scalar = TypeVar("Scalar", bound=np.generic)
# Marks a field that other parts of svmqp work with, and that `to_dict` leaves out.
NOT_A_RESULT = {"result": False}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer:
    """A field that does not belong to the formulation's family is None."""

    formulation: str
    family: Family
    kernel: Kernel
    parameters: Parameters
    solver: str
    objective: float
    certificate: Certificate
    alpha: Vector | None  # None where no multipliers are known that give the scores
    support: Indices | None
    slack: Vector
    classes: tuple[Label, ...] | None = None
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
    epsilon: float | None = None
    predictor: Predictor = field(metadata=NOT_A_RESULT)
    primal_variables: Variables | None = field(default=None, metadata=NOT_A_RESULT)  # if the fields lack any
    substitution: str | None = field(default=None, metadata=NOT_A_RESULT)  # what made a user's primal convex
    known_multipliers: Variables | None = field(default=None, metadata=NOT_A_RESULT)  # if no point gives them
    certificates: tuple[Certificate, ...] | None = field(default=None, metadata=NOT_A_RESULT)  # of the pairs

    @property
    def variables(self) -> Variables:
        """The primal's variables by name. Under a kernel, w or c is left out: it has no coordinates."""
        if self.primal_variables is not None:
            return dict(self.primal_variables)
        is_round = self.radius is not None and self.rho is None
        sphere = {"c": self.center, "t": (self.radius or 0.0) ** 2} if is_round else {}
        slack = self.slack if "price" in self.parameters else None
        named = {"w": self.w, "b": self.b, "rho": self.rho, **sphere, "xi": slack}
        return {name: value for name, value in named.items() if value is not None}

    @property
    def pairs(self) -> list[tuple[Label, Label]] | None:
        """One against one, the pairs of classes, in the order of `certificates` and the variables' rows."""
        return None if self.predictor.pairs is None else list(combinations(self.classes or (), 2))

    def support_and_alpha(self) -> tuple[Indices, Vector]:
        """The support vectors' numbers and their α, for a formulation that is known to have them."""
        assert self.alpha is not None
        assert self.support is not None
        return self.support, self.alpha[self.support]

    @property
    def is_constant(self) -> bool:
        """Whether w = 0, so that every point has the same score. A sphere's scores always vary."""
        predictor = self.predictor
        weights = predictor.w if predictor.coefficients is None else predictor.coefficients
        return weights is not None and not (weights.any() or predictor.needs_diagonal or predictor.mixed)

    @property
    def builtin_parameters(self) -> Parameters:
        """The parameters, with text in place of any that is not a number or an array."""
        builtin = (int, float, str, list, np.ndarray)
        return {name: v if isinstance(v, builtin) else repr(v) for name, v in self.parameters.items()}

    def decision_function(self, X: MatrixLike, *, diagonal: VectorLike | None = None) -> Vector:
        """⟨w, φ(x)⟩ + b for a classifier or a regression, R² − ‖φ(x) − c‖² for a sphere, and ⟨w, φ(x)⟩ − ρ
        for one-class. A `Model` gives the score that it states, which may have several columns.
        One against one, each class has its number of votes, moved by less than 1/3 by its scores.

        `diagonal` holds each point's k(x, x), which a sphere needs under a precomputed kernel.
        A Dask collection gives a lazy Dask array.
        """
        return _over_rows(self.predictor.scores, X, diagonal, np.dtype(np.float64), self.predictor.width)

    def predict(self, X: MatrixLike, *, diagonal: VectorLike | None = None) -> Labels:
        """Your own labels from a classifier, values from a regression, and from a detector +1 for a normal
        point and −1 for an anomaly."""
        predictor, labels = self.predictor, np.array(self.classes or (-1, 1))
        is_stated = predictor.mixed is not None and predictor.mixed.predict is not None
        if self.family.has_targets:
            width = predictor.decisions(np.zeros((1, predictor.n_features))).size if is_dask(X) else 1
            return _over_rows(predictor.decisions, X, diagonal, np.dtype(np.float64), width)
        width, needed = predictor.width, len(labels) if self.family.has_many_classes else 1
        if self.classes and width != needed and not (is_stated or predictor.refusal):
            raise InputError(
                f"The score of {self.formulation} has {width} column{'s' * (width > 1)}, for {len(labels)} "
                "classes. Say how it makes a prediction, with svmqp.Model(problem, score=..., predict=...)."
            )
        return _over_rows(partial(_labels, predictor, labels), X, diagonal, labels.dtype)

    def predict_proba(self, X: MatrixLike) -> Dense:
        """From `logistic`, the probability of each class: a column for each, in the order of `classes`."""
        if not self.predictor.gives_probabilities:
            raise InputError(
                f"The scores of {self.formulation} are not known to be probabilities. "
                'Solve svmqp\'s own "logistic" for those.'
            )
        return _over_rows(
            self.predictor.probabilities, X, None, np.dtype(np.float64), len(self.classes or ())
        )

    def to_dict(self) -> dict[str, Any]:
        """Every field as plain lists, numbers and text, fit for JSON."""
        answer = self._computed()
        public = {item.name: getattr(answer, item.name) for item in fields(self) if not item.metadata}
        if self.primal_variables is not None:
            public |= {"variables": answer.primal_variables, "parameters": self.builtin_parameters}
        public |= {"substitution": self.substitution} if self.substitution else {}
        if self.certificates is not None:
            public |= {"pairs": self.pairs, "certificates": list(map(asdict, self.certificates))}
        return json_ready(public | {"kernel": repr(self.kernel), "certificate": asdict(self.certificate)})

    def _computed(self) -> Self:
        """With the per-row fields in memory, where Dask held them."""
        values: dict[str, Any] = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays: dict[str, Any] = {name: np.asarray(value) for name, value in values.items() if is_dask(value)}
        if self.primal_variables is not None:
            variables = self.primal_variables.items()
            arrays["primal_variables"] = {name: np.asarray(v) if is_dask(v) else v for name, v in variables}
        return replace(self, **arrays)


def _labels(
    predictor: Predictor, labels: Labels, X: MatrixLike, diagonal: VectorLike | None = None
) -> Labels:
    decisions = predictor.decisions(X, diagonal)
    return np.take(
        labels, (decisions if predictor.family.has_many_classes else decisions >= 0).astype(np.intp)
    )


def _over_rows(
    function: Callable[..., NDArray[Scalar]],
    X: MatrixLike,
    diagonal: VectorLike | None,
    dtype: np.dtype[Scalar],
    width: int = 1,
) -> NDArray[Scalar]:
    if not is_dask(X):
        return function(X, diagonal)
    if diagonal is not None:
        raise InputError("diagonal cannot go with a Dask collection: score its blocks one at a time.")
    from svmqp.cluster.blocks import by_block

    return cast("NDArray[Scalar]", by_block(function, X, dtype, width))  # lazy, but used like NumPy's
