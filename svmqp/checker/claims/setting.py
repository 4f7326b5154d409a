"""What a claim is checked on: the user's data, scaled versions of them, and the solvers' answers there."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypedDict

import numpy as np

from svmqp.checker.report import Comparison, Decided, compare, is_well_scaled
from svmqp.data.arrays import EPS, Indices, Matrix, Number, Vector, dense, is_sparse
from svmqp.formulations.keywords import price_parameters
from svmqp.formulations.memberships import read_membership
from svmqp.formulations.table import FORMULATIONS, Formulation, ProblemData
from svmqp.kernels import Linear
from svmqp.kernels.gram import factor
from svmqp.kernels.sample import Sample, Standardization
from svmqp.kernels.space import KernelSpace, LinearSpace, Space, space_of
from svmqp.optimality.certificate import Certificate, Certified, offset_interval
from svmqp.optimality.families import Family
from svmqp.optimality.recovery import recover
from svmqp.optimality.task import Task
from svmqp.optimality.witness import Witness, find_witness
from svmqp.solving.cvxpy_solvers import SAFETY, OnData, Raw, most_accurate, natural_unit, tries
from svmqp.solving.solvers import can_take, options

MATRIX_ROWS = 600  # where a problem holds an m × m matrix
FACTOR_ROWS = 300  # where a primal holds an m × m factor
CONE_ROWS = 150  # where it holds one in each of m cones
FEW_ROWS = 60  # where a claim solves every formulation
LINEAR_ENTRIES = 400_000  # where it holds only the rows
_THIN_MARGIN = 1e-5  # of the points' typical length
_CHEAP_ENTRIES = 12_000
_PER_POINT = ("alpha", "xi", "margin", "inside", "slack")


class Penalties(TypedDict, total=False):
    C: Number
    reduction: str
    nu: Number


@dataclass(frozen=True, eq=False)
class Setting:
    """The user's data, and the stated changes that let each group of claims run on them.

    `given` is in the user's coordinates, and has no points of weight 0.
    """

    given: Sample
    solver: str
    penalties: Penalties
    membership: Vector | None = None
    standardize: bool = False
    changes: tuple[str, ...] = ()  # what was done to data that were beyond the solver
    quick: bool = False  # whether eight digits are enough
    _scaled: dict[tuple[Family, int], ScaledData] = field(default_factory=dict, init=False)
    _versions: dict[tuple[str, ...] | bool, Setting] = field(default_factory=dict, init=False)

    @cached_property
    def sample(self) -> Sample:
        return standardised(self.given) if self.standardize else self.given

    @cached_property
    def is_well_scaled(self) -> bool:
        return is_well_scaled(self.sample.X, within=100)

    def simplified(self) -> Iterator[Setting]:
        """Versions of the data that a solver finds easier, each farther from the user's than the last."""
        easy = self
        if not self.given.is_precomputed:
            if is_sparse(easy.given.X):  # standardising makes it dense
                easy = easy._on_rows(self.rows(matrix=False))
                easy = replace(easy, changes=self.subsampling(easy.given))
            yield (easy := self._version(easy, "columns standardised", standardised(easy.given)))
        if self.penalties or np.any(self.given.weights != 1):
            unweighted = replace(easy.given, weights=np.ones(len(easy.given)))
            yield (
                easy := self._version(
                    replace(easy, penalties=Penalties()), "default C, ν and weights", unweighted
                )
            )
        if not isinstance(self.given.kernel, Linear):
            few = easy.few(standardize=False)
            features = space_of(few.given.kernel, few.given.X).features
            explicit = standardised(replace(few.given, X=features, kernel=Linear()))
            yield self._version(
                few, f"on the kernel's standardised features for {len(explicit)} points", explicit
            )
        else:
            ranks = np.column_stack([np.unique(x, return_inverse=True)[1] for x in easy.given.X.T])
            ranked = standardised(replace(easy.given, X=ranks.astype(float)))
            yield self._version(easy, "values replaced by their ranks", ranked)

    def _version(self, base: Setting, change: str, sample: Sample) -> Setting:
        """Kept, so that the claims share its answers."""
        version = replace(base, given=sample, standardize=False, changes=(*base.changes, change))
        return self._versions.setdefault(version.changes, version)

    def few(self, *, standardize: bool) -> Setting:
        """At most FEW_ROWS of the points."""
        if len(self.given) <= FEW_ROWS and standardize == self.standardize:
            return self
        part = self._on_rows(self.rows(matrix=True, most=FEW_ROWS))
        return self._versions.setdefault(standardize, replace(part, standardize=standardize, quick=True))

    def _on_rows(self, rows: Indices) -> Setting:
        membership = None if self.membership is None else self.membership[rows]
        part = self.given.subset(rows)
        if is_sparse(part.X):  # most columns are empty on a few rows
            part = replace(part, X=part.X[:, np.union1d(part.X.indices, [0])])
        return replace(self, given=part, membership=membership)

    def rows(self, *, matrix: bool, most: int | None = None) -> Indices:
        """Every row, or a seeded subsample that keeps both classes."""
        m, d = self.sample.X.shape
        if most is None and not isinstance(self.sample.kernel, Linear):
            most = FACTOR_ROWS
        elif most is None:
            most = max(LINEAR_ENTRIES // max(d, 20), FACTOR_ROWS)
            most = min(most, MATRIX_ROWS) if matrix else most
        order = np.random.default_rng(0).permutation(m)
        first_of_each_class = np.unique(self.sample.signs[order], return_index=True)[1]
        order = np.concatenate([order[first_of_each_class], np.delete(order, first_of_each_class)])
        return np.sort(order[:most])

    @cached_property
    def detector_rows(self) -> Indices:
        wide = not isinstance(self.sample.kernel, Linear) or self.sample.X.shape[1] > CONE_ROWS
        return self.rows(matrix=True, most=CONE_ROWS if wide else None)

    def subsampling(self, sample: Sample) -> tuple[str, ...]:
        """The change to state, if the sample is not all of the rows."""
        if len(sample) == len(self.sample):
            return ()
        return (f"on a seeded subsample of {len(sample):,} of {len(self.sample):,} points",)

    def scaled(self, family: Family, sample: Sample, *changes: str) -> ScaledData:
        """The sample centred where the family allows it, in units of its length."""
        if family.has_classes and sample.classes is None:
            raise Decided("not applicable", "needs labels")
        space = _space(sample, centre=family.can_move)
        unit = natural_unit(space)
        penalty = price_parameters(family, float(sample.weights.sum()), **self.penalties)["price"]
        penalty = penalty * sample.weights * unit ** (1 - family.unit_power)
        arrays = ProblemData(
            space, sample.signs if family.has_classes else np.ones(len(sample)), penalty, None, unit
        )
        return ScaledData(arrays, family, self.solver, (*self.subsampling(sample), *changes), self.quick)

    def as_given(self, family: Family, *, matrix: bool = True) -> ScaledData:
        rows = self.rows(matrix=matrix) if family.has_classes else self.detector_rows
        if (family, len(rows)) not in self._scaled:
            self._scaled[family, len(rows)] = self.scaled(family, self.sample.subset(rows))
        return self._scaled[family, len(rows)]

    @property
    def soft(self) -> ScaledData:
        return self.as_given(Family.CLASSIFIER, matrix=False)

    @cached_property
    def witness(self) -> Witness | None:
        """Separability is decided on all the rows: a subsample of classes that meet may not."""
        if self.sample.classes is None:
            raise Decided("not applicable", "needs labels")
        return find_witness(self.sample, quick=True) or find_witness(self.sample)

    @property
    def hard(self) -> ScaledData:
        if self.witness is not None:
            raise Decided("not applicable", "the classes are not separable")
        data = self.as_given(Family.CLASSIFIER)
        primal = data.solve("hard_margin")
        # A solver would spend long on the dual, and in vain.
        if isinstance(self.given.kernel, Linear) and not self.changes and primal.value > 2 / _THIN_MARGIN**2:
            raise Decided("inconclusive", "the margin is too small for the solver")
        return data

    @cached_property
    def fuzzy(self) -> ScaledData:
        data, rows = self.soft, self.rows(matrix=False)
        given = None if self.membership is None else self.membership[rows]
        return data.varied(membership=read_membership(given, self.sample.subset(rows)))

    def data_for(self, formulation: Formulation) -> ScaledData:
        return self.fuzzy if "membership" in formulation.keywords else self.as_given(formulation.family)

    @cached_property
    def svdd(self) -> ScaledData:
        """Penalties at which SVDD is neither a point nor the enclosing sphere."""
        return _with_real_slack(self.as_given(Family.SPHERE))

    @cached_property
    def one_class(self) -> ScaledData:
        data = self.as_given(Family.ONE_CLASS)
        solved = data.solve("one_class")
        if np.linalg.norm(solved["w"]) > 10 * solved.distance:
            return data
        lifted = LinearSpace(np.column_stack([data.X, np.ones(len(data.X))]) * data.unit)
        return data.varied("a constant feature added, as the data surround the origin", space=lifted)

    @cached_property
    def constant_norm(self) -> ScaledData:
        """Points of one length, not centred, with SVDD's penalties."""
        data = self.as_given(Family.ONE_CLASS).varied(price=self.as_given(Family.SPHERE).penalty)
        if np.ptp(data.lengths) > 1e-13 * data.lengths.max() or not data.lengths.any():
            points = data.X if data.lengths.all() else np.column_stack([data.X, np.ones(len(data.X))])
            space = LinearSpace(points / np.linalg.norm(points, axis=1)[:, None])
            data = data.varied("points scaled to unit norm", space=space, unit=0.5)
        return _with_real_slack(data)


def standardised(sample: Sample) -> Sample:
    return replace(sample, X=Standardization.fit(sample.X, sample.weights).apply(sample.X))


def _space(sample: Sample, *, centre: bool) -> Space:
    if not isinstance(sample.kernel, Linear):
        return space_of(sample.kernel, sample.X)
    return space_of(sample.kernel, _narrowed(sample.X), centre=centre)


def _narrowed(X: Matrix) -> Matrix:
    """Very wide rows, rotated into as many coordinates as there are rows. No length or angle changes."""
    return (
        dense(X)
        if X.shape[0] * X.shape[1] <= LINEAR_ENTRIES or X.shape[0] > X.shape[1]
        else factor(dense(X @ X.T))
    )


def _with_real_slack(data: ScaledData) -> ScaledData:
    penalty = data.penalty
    if penalty.sum() > 1 + 1e-6 and penalty.min() < 1:
        return data
    total = min(10, (len(penalty) + 2) / 2.5)
    return data.varied(f"penalties rescaled to sum to {total:g}", price=penalty * total / penalty.sum())


@dataclass(frozen=True, eq=False)
class ScaledData:
    """One set of points on which declarations are solved, centred and in units of their length.

    `changes` says what was done to the user's data, beyond centring and a change of units.
    """

    arrays: ProblemData
    family: Family
    solver: str
    changes: tuple[str, ...] = ()
    quick: bool = False  # whether eight digits are enough
    _answers: dict[str, Solved | Decided] = field(default_factory=dict, init=False)

    @cached_property
    def X(self) -> Matrix:
        return dense(self.arrays.X)

    @property
    def y(self) -> Vector:
        return self.arrays.y

    @property
    def unit(self) -> float:
        return self.arrays.unit

    @property
    def penalty(self) -> Vector:
        return self.arrays.price

    @cached_property
    def lengths(self) -> Vector:
        return np.linalg.norm(self.X, axis=1)

    def varied(self, *changes: str, **arrays: Any) -> ScaledData:
        return replace(self, arrays=replace(self.arrays, **arrays), changes=(*self.changes, *changes))

    def on_rows(self, rows: Indices) -> ScaledData:
        """Some of the points, in the same coordinates and with the same penalties."""
        membership = None if self.arrays.membership is None else self.arrays.membership[rows]
        space = LinearSpace(self.X[rows] * self.unit)
        return self.varied(space=space, y=self.y[rows], price=self.penalty[rows], membership=membership)

    def solve(self, name: str) -> Solved:
        if name not in self._answers:
            try:
                self._answers[name] = self._allowing_for_the_factor(
                    raw_answer(name, self.arrays, self.solver, quick=self.quick)
                )
            except Decided as decision:
                self._answers[name] = decision
        answer = self._answers[name]
        if isinstance(answer, Decided):
            raise answer
        return answer

    def task(self, formulation: Formulation) -> Task:
        m = len(self.y)
        penalty = self.penalty if formulation.has_slack else np.full(m, np.inf)
        return Task(
            formulation, Sample(self.X, self.y, np.ones(m), Linear()), penalty, {}, self.arrays.membership
        )

    def recovered(self, name: str, *, alpha: Vector | None = None, w: Vector | None = None) -> dict[str, Any]:
        """What `solve` would report from this α or this w, if it refined nothing."""
        task = self.task(FORMULATIONS[name])
        program, alpha = task.program, np.zeros(len(self.y)) if alpha is None else alpha
        space = program.space
        assert isinstance(space, LinearSpace)
        if w is None:
            w = space.combine(program.signs * alpha)[0]
        elif self.family.is_detector and space.origin is not None:
            w = w - space.origin
        scores = space.scores_of(w)
        offsets = offset_interval(program, scores.values)
        return recover(task, Certified(alpha, w, 1.0, scores, (offsets,), math.nan, Certificate(0, 0, 0)))

    def shown(self, value: float) -> str:
        """An objective value in the user's units."""
        return f"{value * self.unit ** (2 * self.family.unit_power):.7g}"

    def value_scale(self, *values: float) -> float:
        """A detector's value can be 0, so it is measured against a small part of the points' length."""
        floor = 0 if self.family.has_classes else 1e-3 * float(np.mean(self.lengths**2))
        return max(floor, *map(abs, values)) or 1.0

    def vector_scale(self, solved: Solved, *vectors: Vector) -> float:
        size = max(float(np.linalg.norm(vector)) for vector in vectors)
        if self.family.is_detector:
            return max(size, float(self.lengths.max())) or 1.0
        # Where w = 0, its scale is the length that the value would allow.
        return size if size > solved.distance else math.sqrt(2 * abs(solved.value)) or 1.0

    def same_value(self, first: Solved, second: Solved, quantity: str = "the value") -> Comparison:
        scale = self.value_scale(first.value, second.value)
        return compare(quantity, first.value - second.value, first.error + second.error, scale)

    def same_vector(self, quantity: str, first: Solved, u: Vector, second: Solved, v: Vector) -> Comparison:
        limit = first.distance + second.distance
        return compare(quantity, np.linalg.norm(u - v), limit, self.vector_scale(first, u, v))

    def _allowing_for_the_factor(self, solved: Solved) -> Solved:
        """FFᵀ is K only to rounding, so a problem on K differs by that much from one on F."""
        if not isinstance(self.arrays.space, KernelSpace) or "K" not in FORMULATIONS[solved.name].arguments:
            return solved
        alpha = solved["alpha"]
        difference = (self.y * alpha) @ (self.arrays.K - self.X @ self.X.T) @ (self.y * alpha)
        extra = abs(float(difference)) + EPS * float(np.abs(alpha) @ self.lengths) ** 2
        return replace(solved, raw=replace(solved.raw, error=solved.raw.error + extra))


@dataclass(frozen=True)
class Solved:
    """A declaration's raw answer, as accurate as its solver can make it, and never refined by svmqp.

    `solved["w"]` is a variable's value. Every accuracy here is that of the problem as it was declared.
    """

    name: str
    raw: Raw

    @property
    def value(self) -> float:
        return self.raw.value

    @property
    def error(self) -> float:
        return SAFETY * self.raw.error

    @property
    def infeasibility(self) -> float:
        return SAFETY * self.raw.infeasibility

    @property
    def residual(self) -> float:
        return SAFETY * self.raw.residual

    @property
    def distance(self) -> float:
        """How far w or c can be from the optimum: the value grows as ½‖w − w*‖², or as ‖c − c*‖²."""
        return math.sqrt(2 * self.error / FORMULATIONS[self.name].value_scale)

    def __getitem__(self, variable: str) -> Vector:
        if variable not in self.raw.variables:
            raise Decided("refuted", f"{self.name} has no variable {variable}")
        return self.raw.variables[variable]

    def number(self, variable: str) -> float:
        return float(self[variable])

    def multiplier(self, constraint: str) -> Vector:
        if constraint not in self.raw.multipliers:
            raise Decided("refuted", f"{self.name} has no constraint {constraint!r}")
        return self.raw.multipliers[constraint]


def raw_answer(name: str, arrays: ProblemData, solver: str, *, quick: bool) -> Solved:
    """The most accurate of a few tries at different scalings."""
    formulation = FORMULATIONS[name]
    solver = solver if can_take(solver, formulation) else "clarabel"
    # Cones stall sooner than quadratic programs, and a matrix makes each try slow.
    enough = 1e-8 if formulation.quadratic_constraints else 1e-9 if "K" in formulation.arguments else 1e-10
    if formulation.entries(arrays.space) <= _CHEAP_ENTRIES:
        enough /= 100
    problem = OnData(formulation, arrays)
    best = most_accurate(tries(problem, solver, partial(options, solver), 1e-12), 1e-8 if quick else enough)
    if not best.error <= 1e-4 * abs(best.value) + 1e-10:
        # Asked for every digit, a solver may run off along a ray without saying that there is one.
        last = best if best.has_no_optimum else problem.solve("clarabel", options("clarabel", 1e-9), 1.0, 1.0)
        if last.has_no_optimum:
            raise Decided("refuted", f"{last.solver} reports that {name} is {last.status}")
    if not best.has_point:
        raise Decided("inconclusive", f"{solver} found no answer to {name} ({best.status})")
    for part, values in (best.variables | best.multipliers).items():
        if part in _PER_POINT and np.size(values) != len(arrays.y):
            raise Decided("refuted", f"{name} has {part} for {np.size(values)} of {len(arrays.y)} points")
    return Solved(name, best)
