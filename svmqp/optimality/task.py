"""A task is one formulation on one sample. Its shape is its dual in the common shape, and the way back.

The course formulations have the `TextbookShape` below, which is written by hand. Any other primal gets a
shape from its derived dual, in `duality/shape.py`. What comes after a shape does not ask which it is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias, cast

import numpy as np

from svmqp.data.arrays import Dense, Indices, Matrix, Vector, dense
from svmqp.kernels.sample import Points, Sample, read_sample
from svmqp.kernels.space import KernelSpace, LinearSpace
from svmqp.optimality.certificate import Certificate, Certified, Interval
from svmqp.optimality.families import Family, Form
from svmqp.optimality.predictor import Columns, Score
from svmqp.optimality.program import Program

Parameters: TypeAlias = dict[str, Any]  # a user's formulation may take values of any type
Variables: TypeAlias = dict[str, Vector | float]


@dataclass(frozen=True, eq=False)
class Task:
    form: Form
    sample: Sample
    penalty: Vector  # of every row as given, before any membership; infinite where there is no slack
    parameters: Parameters = field(default_factory=dict)  # C, reduction, nu, and price per unit weight
    membership: Vector | None = None
    whole_penalty: float | None = None  # Σ u_i over all the blocks, if this task is one of several
    shape: "Shape" = field(default_factory=lambda: TextbookShape(), kw_only=True)

    @property
    def formulation(self) -> str:
        return self.form.name

    @property
    def family(self) -> Family:
        return self.form.family

    @cached_property
    def rows(self) -> Indices:
        """The rows that count: weight 0 removes a row."""
        return np.flatnonzero(self.penalty > 0)

    @cached_property
    def counted(self) -> Sample:
        """The sample over `rows`."""
        return self.sample if len(self.rows) == len(self.sample) else self.sample.subset(self.rows)

    @cached_property
    def more_points(self) -> dict[str, Dense]:
        """The parameters that are marked as `Points`, in the coordinates of the sample."""
        marked = {name: value for name, value in self.parameters.items() if isinstance(value, Points)}
        return {name: points.beside(self.sample, name) for name, points in marked.items()}

    @cached_property
    def points(self) -> Matrix:
        """All that the kernel sees: the points that count, and then `more_points`."""
        X = self.counted.X
        return np.vstack([dense(X), *self.more_points.values()]) if self.more_points else X

    @cached_property
    def whole(self) -> Sample:
        """The sample of `points`. The kernel must be valid on them all."""
        return read_sample(self.points, kernel=self.sample.kernel) if self.more_points else self.counted

    @property
    def is_pairwise(self) -> bool:
        """Whether a formulation for two classes has more, and so stands for one task on each pair."""
        return self.family.has_classes and len(self.sample.classes or ()) > 2

    @property
    def has_one_column(self) -> bool:
        """Whether y, if there is one, asks for one score of each point."""
        return self.sample.y.ndim == 1 and not self.family.has_many_classes

    @cached_property
    def total_penalty(self) -> float:
        return self.whole_penalty or float(self.penalty.sum())

    @property
    def is_hard_margin(self) -> bool:
        return self.family.has_classes and bool(np.isinf(self.penalty).all())

    @property
    def counted_penalty(self) -> Vector:
        """The u_i of `rows`."""
        return (self.penalty if self.membership is None else self.penalty * self.membership)[self.rows]

    @property
    def alpha_scale(self) -> float:
        return self.shape.alpha_scale(self)

    @property
    def collapsed(self) -> bool:
        return self.alpha_scale != 1

    @cached_property
    def program(self) -> Program:
        """The common shape, over `rows`."""
        return self.shape.program(self)

    def keeping(self, **changes: object) -> Self:
        """With these fields or this `program` changed, and with all else that has been computed."""
        changed = copy(self)
        vars(changed).update(changes)
        return changed

    def on_every_row(self, values: Vector) -> Vector:
        """Values over `rows`, laid out over every row as given."""
        if len(self.rows) == len(self.sample):  # as always in a user's primal, which may have other sets
            return np.array(values, float)
        every = np.zeros((len(self.sample), *np.shape(values)[1:]))
        every[self.rows] = values
        return every


class Weights(NamedTuple):
    """v = Σ α_k s_k φ(x_r(k)) at a certified point, in the primal's coordinates.

    With a vector for each class, each field has one more axis, and the norm is the matrix of ⟨v_a, v_b⟩.
    """

    v: Vector | None  # under the linear kernel
    scores: Vector  # ⟨v, φ(x_i)⟩
    norm_squared: Dense | float
    bias: Vector | float  # that a constant in the kernel stands for
    lift: Vector | float  # what must be added to the program's offsets


class ExactData(NamedTuple):
    """A task's data in Fractions, as `prove` reads them."""

    diagonal: Vector  # k(x_i, x_i)
    penalty: Vector | None  # None where there is no slack, or where a user's function has its own
    values: Callable[[Any], Any]  # from the `Values` of `duality/`, a later folder, to the same in Fractions


class ExactShape(NamedTuple):
    """A shape with a Fraction for every finite number. The names are those of `DerivedShape`."""

    dual: Program
    scale: float
    # The variables that are numbers, from α, the offsets and the scores ⟨v, φ(x_i)⟩.
    numbers: Callable[[Iterable[Fraction], Vector, Iterable[Fraction]], Variables]
    constant: float = 0
    kernel_constant: float = 0
    multiple: float = 1
    alpha_scale: float = 1
    active: Indices | slice = slice(None)
    relaxed: tuple[str, ...] = ()
    excesses: Callable[[dict[str, Any]], list[float]] = lambda numbers: []
    slack: Callable[[Vector], Vector] | None = None  # as `Shape.slack`, if that is not a plain sum
    has_radius: bool = False  # whether its offset is (R² − ‖v‖²)/2, where R² ≥ 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Shape(ABC):
    vector: str = "w"  # the name of w or c,
    multiple: float = 1.0  # which is this multiple of v

    is_centred: bool = False  # whether its vector measures from the program's origin, which keeps its digits
    names_its_variables = True  # if not, the fields of the answer say all

    @abstractmethod
    def program(self, task: Task) -> Program: ...

    @abstractmethod
    def value(self, task: Task, point: Certified) -> tuple[float, Certificate]:
        """The primal's value, and the bounds on its optimum."""

    @abstractmethod
    def variables(
        self, task: Task, point: Certified, offsets: tuple[float, ...], slacks: bool = True
    ) -> Variables:
        """Every variable but `vector`, at these offsets of the program. Without `slacks`, only numbers."""

    @abstractmethod
    def alternatives(self, task: Task, point: Certified) -> list[Variables]:
        """The variables that are numbers, at the ends of the optimal offsets."""

    @abstractmethod
    def score(self, task: Task, variables: Variables, norm_squared: float) -> Score | str:
        """How the primal scores a new point, or why that is not known."""

    @abstractmethod
    def multipliers(self, task: Task, point: Certified) -> Variables:
        """Those of the primal's Lagrangian, over `rows`, by the names that its derivation prints."""

    @abstractmethod
    def in_fractions(self, task: Task, data: ExactData) -> ExactShape | str:
        """The shape without rounding, or why these data do not give one."""

    def can_move(self, task: Task) -> bool:
        """Whether moving every point by one vector changes only the offsets."""
        return task.family.can_move

    def optimal_offsets(self, task: Task, point: Certified) -> tuple[Interval, ...]:
        return point.intervals

    def alpha_scale(self, task: Task) -> float:
        """The primal's multipliers over those that give its vector."""
        return 1.0

    def level(self) -> float:
        """What the program has taken out of the targets."""
        return 0.0

    def coefficients(self, task: Task, alpha: Vector) -> Vector:
        """The weight of each point in v."""
        return task.program.coefficients(alpha)

    def alpha(self, task: Task, point: Certified) -> Vector:
        """The α of each point that counts, as the answer shows it."""
        coefficients = self.coefficients(task, point.alpha)[: len(task.rows)]
        return task.alpha_scale * self.multiple * task.counted.signs * coefficients + 0.0

    def with_vector(self, variables: Variables, w: Dense | None) -> Variables:
        """The other variables, and `vector` if it has coordinates."""
        return variables if w is None else {self.vector: w} | variables

    def slack(self, task: Task, shortfalls: Vector) -> Vector:
        """Of each point, from the shortfall of each multiplier of the program."""
        return task.program.per_point(shortfalls)

    def holds(self, variables: Variables) -> bool:
        """Whether they meet the constraints that the common shape leaves out."""
        return True

    def weights(self, task: Task, point: Certified) -> Weights:
        program, space = task.program, task.program.space
        if point.precise is not None:
            v, bias = None, space.constant * float(point.precise.coefficients.sum().high)
        else:
            v, bias = space.split(point.w, point.scale * program.coefficients(point.alpha))
        norm_squared = point.scores.norm_squared - (bias**2 / space.constant if space.constant else 0)
        origin = space.origin if isinstance(space, LinearSpace) and not self.is_centred else None
        shift = -_anchor_shift(task, point) if origin is None or v is None else float(v @ origin)
        return Weights(
            v, point.scores.values - bias + shift, max(norm_squared, 0.0), bias, self.level() - shift
        )


def _anchor_shift(task: Task, point: Certified) -> float:
    """b for the user's own kernel, less the program's b. They differ if the kernel is conditional."""
    if not task.sample.conditional:
        return 0.0
    coefficients = task.program.coefficients(point.alpha)
    support, near = np.flatnonzero(coefficients), task.program.space.diagonal.argmin()
    values = KernelSpace(task.sample.kernel, task.sample.X).gram(task.rows[[near]], task.rows[support])
    own = point.scale * values[0] @ coefficients[support]
    return float(point.scores.values[near] - own)


@dataclass(frozen=True, eq=False, kw_only=True)
class TextbookShape(Shape):
    """One multiplier for each point, 0 ≤ α ≤ u, and one equality, whose multiplier is the only offset.

                 s    q        Δ   offset
    classifier   y    1        0   b
    one-class    1    0        1   −ρ
    sphere       1    K_ii/2   1   (R² − ‖c‖²)/2, with w = c and half the sphere's value
    """

    is_centred: bool = True
    names_its_variables = False

    def program(self, task: Task) -> Program:
        family, sample = task.family, task.counted
        return family.program(
            sample.space(centre=family.can_move), sample.signs, task.counted_penalty / task.alpha_scale
        )

    def in_fractions(self, task: Task, data: ExactData) -> ExactShape:
        family, penalty = task.family, data.penalty
        exact = cast(Callable[[float], float], Fraction)  # a `Program` is typed for floats, and holds either
        # In floats the test for Σu < 1 has a tolerance. Here it has none.
        mass = min(penalty.sum(), 1) if penalty is not None and family.collapses(0.0) else 1
        if family.is_sphere:
            terms = exact(family.diagonal_term) * data.diagonal
        else:
            terms = np.full(len(data.diagonal), exact(family.constant_term))
        upper = task.program.upper if penalty is None else penalty if mass == 1 else penalty / mass
        dual = replace(task.program, linear_term=terms, upper=upper, sums=(exact(family.balance),))
        return ExactShape(
            dual,
            scale=mass * exact(task.form.value_scale),
            numbers=lambda alpha, offsets, scores: {"offset": offsets[0]},
            alpha_scale=mass,
            has_radius=family.is_sphere,
        )

    def multipliers(self, task: Task, point: Certified) -> Variables:
        alpha, penalty = self.alpha_scale(task) * point.alpha, task.counted_penalty
        if task.form.is_width:  # there Σα = 2, and γ belongs to ‖w‖ ≤ 1
            return {"alpha": 2 * alpha / alpha.sum(), "gamma": self.value(task, point)[0]}
        if np.isinf(penalty).all():
            return {"alpha": alpha}
        of_the_radius: Variables = {"gamma": 1 - self.alpha_scale(task)} if task.family.is_sphere else {}
        return {"alpha": alpha, "beta": np.maximum(penalty - alpha, 0)} | of_the_radius

    def alpha_scale(self, task: Task) -> float:
        """A collapsed SVDD is Σu times the one with Σu = 1."""
        return task.total_penalty if task.family.collapses(task.total_penalty) else 1.0

    def value(self, task: Task, point: Certified) -> tuple[float, Certificate]:
        bounds, scale = point.certificate, self.alpha_scale(task)
        bounds = replace(bounds, lower=scale * bounds.lower, upper=scale * bounds.upper)
        return task.form.value(scale * point.value), task.form.bounds(bounds)

    def optimal_offsets(self, task: Task, point: Certified) -> tuple[Interval, ...]:
        if not task.family.is_sphere:
            return point.intervals
        no_radius = -point.scores.norm_squared / 2  # R² = ‖c‖² + 2 · offset cannot be negative
        lower, upper = (no_radius if task.collapsed else max(end, no_radius) for end in point.offsets)
        return ((lower, upper),)

    def variables(
        self, task: Task, point: Certified, offsets: tuple[float, ...], slacks: bool = True
    ) -> Variables:
        return {"offset": offsets[0] + _anchor_shift(task, point)}

    def alternatives(self, task: Task, point: Certified) -> list[Variables]:
        return [self.variables(task, point, (end,)) for end in self.optimal_offsets(task, point)[0]]

    def score(self, task: Task, variables: Variables, norm_squared: float) -> Score:
        scale, curvature = float(task.family.scale), float(task.family.is_sphere)
        columns = Columns(
            np.array([[scale]]), np.array([scale * variables["offset"]]), np.array([curvature]), 1
        )
        return Score((self.vector,), columns, scale**2 * norm_squared, {"offset": scale}, 0.0)
