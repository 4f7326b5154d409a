"""The kinds of model. A family owns its program, its units, its geometry and its way of scoring a point."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Vector
from svmqp.kernels.sample import Standardization
from svmqp.kernels.space import Space
from svmqp.optimality.certificate import Certificate, Interval, enclose, midpoint
from svmqp.optimality.program import Program

TaskName: TypeAlias = Literal["classification", "multiclass", "unlabelled", "regression"]
Geometry: TypeAlias = dict[str, Vector | Interval | float | None]


@dataclass(frozen=True, eq=False)
class Level:
    """The function ⟨w, φ(x) − origin⟩ + offset, in the program's coordinates. w is None under a kernel."""

    w: Vector | None
    norm_squared: float
    offsets: Interval
    origin: Vector | None = None
    standardization: Standardization | None = None
    rounding: float = 0.0  # of a score at the boundary

    def hyperplane(self) -> tuple[Vector | None, Interval]:
        """w and the interval of b in the user's coordinates, with centring and standardising undone."""
        w, shift = self.w, 0.0
        if w is not None and self.origin is not None:
            shift -= float(w @ self.origin)
        if w is not None and self.standardization is not None:
            w = w / self.standardization.scale
            shift -= float(w @ self.standardization.mean)
        return None if w is None else w + 0.0, (self.offsets[0] + shift, self.offsets[1] + shift)

    def centre(self) -> tuple[Vector | None, float]:
        """w as a point in the user's coordinates, and its squared norm before standardising is undone."""
        if self.w is None:
            return None, self.norm_squared
        centre = self.w if self.origin is None else self.w + self.origin
        undone = centre if self.standardization is None else self.standardization.undo(centre)
        return undone, float(centre @ centre)


class Family(str):
    """A kind of model. It equals its name, such as "classifier", "sphere", "one-class" or "regression"."""

    CLASSIFIER: ClassVar["Family"]
    SPHERE: ClassVar["Family"]
    ONE_CLASS: ClassVar["Family"]
    REGRESSION: ClassVar["Family"]
    SPHERE_CLASSIFIER: ClassVar["Family"]
    MULTICLASS: ClassVar["Family"]
    ONE_AGAINST_ONE: ClassVar["Family"]

    task: TaskName = "unlabelled"
    # The names of the result's fields.
    direction = "w"
    offset = "b"
    interval = "b_interval"
    # The program has q_i = constant_term + diagonal_term · K_ii, and Σ y_i α_i = balance.
    constant_term = 0.0
    diagonal_term = 0.0
    balance = 1.0
    scale = 1  # the textbook's scores and ξ, over the program's
    unit_power = 1  # measuring x in a unit t times as long divides w by t to this power
    can_move = True  # whether moving every point by one vector leaves the problem as it is
    penalty_keyword = "C"

    def __reduce__(self) -> tuple[Callable[[str], "Family"], tuple[str]]:
        """There is one object for each family, also after a pickle or a copy."""
        return family_named, (str(self),)

    @property
    def has_classes(self) -> bool:
        """Exactly two, which y holds as ±1."""
        return self.task == "classification"

    @property
    def has_many_classes(self) -> bool:
        """Any number k, which y holds as 0, …, k − 1."""
        return self.task == "multiclass"

    @property
    def has_labels(self) -> bool:
        return self.has_classes or self.has_many_classes

    @property
    def has_targets(self) -> bool:
        return self.task == "regression"

    @property
    def is_detector(self) -> bool:
        return self.task == "unlabelled"

    @property
    def is_sphere(self) -> bool:
        """If so, a point's score depends on its k(x, x)."""
        return self.diagonal_term != 0

    def program(self, space: Space, signs: Vector, penalty: Vector) -> Program:
        ones = np.ones(len(space))
        terms = self.diagonal_term * space.diagonal if self.is_sphere else self.constant_term * ones
        return Program(space, signs if self.has_classes else ones, terms, penalty, (self.balance,))

    def default_penalty(self, total_weight: float) -> float:
        """The penalty of a point of weight 1 when C is not given."""
        return 1.0

    def collapses(self, total_penalty: float) -> bool:
        return False

    def score(self, level: Vector, diagonal: Vector | float) -> Vector:
        """The textbook's decision function, from ⟨w, φ(x)⟩ + offset and k(x, x)."""
        return self.scale * (level - self.diagonal_term * diagonal)

    def geometry(self, level: Level) -> Geometry:
        w, biases = level.hyperplane()
        return {"w": w, "b": midpoint(biases), "b_interval": biases}


class _Classifier(Family):
    task = "classification"
    constant_term, balance, unit_power = 1.0, 0.0, -1

    def geometry(self, level: Level) -> Geometry:
        margin = 2 / math.sqrt(level.norm_squared) if level.norm_squared > 0 else None
        return super().geometry(level) | {"margin": margin}


class _Regression(Family):
    task = "regression"
    balance, unit_power = 0.0, -1


class _Multiclass(Family):
    task = "multiclass"
    unit_power = -1


class _OneClass(Family):
    offset, interval, penalty_keyword = "rho", "rho_interval", "nu"
    can_move = False  # it measures from the origin

    def geometry(self, level: Level) -> Geometry:
        w, (lower, upper) = level.hyperplane()
        rhos = (0.0 - upper, 0.0 - lower)
        return {"w": w, "rho": midpoint(rhos), "rho_interval": rhos}


class _Sphere(Family):
    """The program's w is the centre c, and its offset is (R² − ‖c‖²)/2."""

    direction, offset, interval = "center", "radius", "radius_squared_interval"
    diagonal_term, scale = 0.5, 2

    def default_penalty(self, total_weight: float) -> float:
        return 10 / total_weight

    def collapses(self, total_penalty: float) -> bool:
        """With Σu < 1 the sphere shrinks to the weighted mean."""
        return total_penalty < 1 - 64 * EPS

    def geometry(self, level: Level) -> Geometry:
        lower, upper = (level.norm_squared + 2 * end for end in level.offsets)
        squares = (lower if lower > level.rounding else 0.0, upper if upper > level.rounding else 0.0)
        radius = math.sqrt(midpoint(squares))
        return {"center": level.centre()[0], "radius": radius, "radius_squared_interval": squares}


class _SphereClassifier(_Sphere):
    """A sphere that holds the positive class and leaves out the negative one."""

    task = "classification"


Family.CLASSIFIER, Family.SPHERE = _Classifier("classifier"), _Sphere("sphere")
Family.ONE_CLASS, Family.REGRESSION = _OneClass("one-class"), _Regression("regression")
Family.SPHERE_CLASSIFIER = _SphereClassifier("sphere-classifier")
Family.MULTICLASS = _Multiclass("multiclass")
Family.ONE_AGAINST_ONE = _Multiclass("one-against-one")  # of an answer: each pair has its own task
FAMILIES = {str(family): family for family in vars(Family).values() if isinstance(family, Family)}


def family_named(name: str) -> Family:
    return FAMILIES[name]


@dataclass(frozen=True, eq=False)
class Form:
    """How a formulation's own value and variables relate to those of its family's program."""

    name: str
    family: Family

    is_width = False  # whether the value is the margin 2/‖w‖, in place of a multiple of the program's
    gives_probabilities = False  # whether its scores are log-odds, or log-probabilities up to a constant

    @property
    def value_scale(self) -> float:
        """The formulation's value over the program's."""
        return self.family.scale

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the result's fields that this formulation fills."""
        family = self.family
        return (family.direction, family.offset, family.interval, *(["margin"] if family.has_classes else []))

    def value(self, program_value: float) -> float:
        return self.value_scale * program_value

    def bounds(self, certificate: Certificate) -> Certificate:
        return replace(certificate, lower=self.value(certificate.lower), upper=self.value(certificate.upper))

    def geometry(self, level: Level) -> Geometry:
        return self.family.geometry(level)

    def require_feasible(self, total_penalty: float) -> None:
        """Raise an InputError if these penalties leave the formulation with no feasible point."""


class Width(Form):
    """A formulation whose value is the margin 2/‖w‖, where the program's is ½‖w‖²."""

    is_width = True

    def value(self, program_value: float) -> float:
        return math.sqrt(2 / program_value) if program_value > 0 else math.inf

    def bounds(self, certificate: Certificate) -> Certificate:
        lower, upper = self.value(certificate.upper), self.value(certificate.lower)
        bounds = enclose(lower * (1 - 2 * EPS), upper * (1 + 2 * EPS))
        return replace(bounds, rounding=certificate.rounding / 2, assumption=certificate.assumption)
