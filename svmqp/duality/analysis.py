"""From a user's primal to the arrays that the engine solves."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Dense, Matrix, Vector
from svmqp.duality.algebra import FEATURE, FURTHER, POINT, POINTS, has_rows
from svmqp.duality.classes import class_shape_of
from svmqp.duality.derived import Derived, derive_dual
from svmqp.duality.kernel_form import obstacle
from svmqp.duality.named import Primal
from svmqp.duality.problem import Bound, MisfitError, OutsideClassError, Problem
from svmqp.duality.reading.function import Params, TracedFunction, read, with_defaults
from svmqp.duality.reading.samples import Layout
from svmqp.duality.reading.tree import Unknown
from svmqp.duality.shape import DerivedShape, shape_of
from svmqp.duality.units import choice_of, combining_terms
from svmqp.duality.values import Values
from svmqp.errors import InputError
from svmqp.formulations.user import OWN, Trial, UserFunction, read_function

UNREAD = "It cannot be read on other samples"


@dataclass(frozen=True, eq=False)
class Matching:
    """A derived dual that has yet to meet the data. It holds formulas only, and not the user's function."""

    derived: Derived
    unknowns: list[Unknown]
    guards: dict[str, bool]
    bounds: tuple[Bound, ...]
    has_many_classes: bool

    @property
    def combines_points(self) -> bool:
        slopes = (item.slope for item in self.derived.dual.squares if item.variable.axes == FEATURE)
        return any(combining_terms(slope.derivative(POINTS)) for slope in slopes)

    def shape(self, values: Values, diagonal: Vector, more: Mapping[str, int]) -> DerivedShape | str:
        if any(values.run(test) != met for test, met in self.guards.items()):
            return "The function chooses its problem by the values of the data."
        if not all(size for kind, size in values.sizes.items() if kind in FURTHER):
            return "One of its index sets is empty on these data."
        try:
            if self.has_many_classes:
                return class_shape_of(self.derived, self.unknowns, values, diagonal)
            return shape_of(self.derived, self.unknowns, values, diagonal, self.bounds, more)
        except (OutsideClassError, MisfitError) as error:
            return _reason(error)


@dataclass(frozen=True, eq=False)
class Analysis:
    """What is known of a primal before it meets the data. Without a `reading`, `refusal` says why."""

    params: Params
    reading: TracedFunction | None
    refusal: str = ""
    more: Mapping[str, int] = field(default_factory=dict)  # the number of points in each set but X

    @property
    def use_of_coordinates(self) -> str:
        """What, in the formulas, needs more of the points than their inner products; "" if nothing does."""
        if self.reading is None:
            return ""
        if found := obstacle(self.reading.problem):
            return f"There is no kernel form, because {found}. A kernel gives only inner products."
        codes = [*map(choice_of, self.reading.problem.having("data")), *self.reading.subsets.values()]
        if {*re.findall(r"\w+", " ".join(codes))} & {POINTS.name, *self.reading.layout.points}:
            return (
                "It computes numbers from the coordinates of X, which a kernel replaces. Compute them "
                "beforehand, and pass them as a parameter with one value for each point."
            )
        return ""

    def shape(self, X: Matrix, y: Vector | None, diagonal: Vector) -> DerivedShape | str:
        """The dual on these data, or why it does not fit the engine's shape.

        A bound on a number, such as ρ ≥ 0, is left out, which makes an inequality of the dual an equality.
        If the answer breaks the bound, this shape is not the primal's dual: see `Shape.holds`.
        """
        if isinstance(matching := self.matching(), str):
            return matching
        assert self.reading is not None
        values = Values(X, y, self.params, self.reading.sets)
        shape = matching.shape(values, diagonal, self.more)
        return shape if isinstance(shape, str) else replace(shape, is_basic=self.reading.is_basic)

    def matching(self) -> Matching | str:
        """The part of `shape` that needs no data."""
        if self.reading is None:
            return self.refusal
        if found := obstacle(self.reading.problem):
            return _reason(MisfitError(f"it needs more than inner products, because {found}"))
        try:
            derived, bounds = _without_bounds(self.reading.problem, self.reading.taken)
        except (OutsideClassError, MisfitError) as error:
            return _reason(error)
        unknowns, has_many_classes = self.reading.unknowns, self.reading.task == "multiclass"
        if any(bound.symbol not in [unknown.symbol for unknown in unknowns] for bound in bounds):
            return _reason(MisfitError("it has a bound on one entry of a vector"))
        return Matching(derived, unknowns, self.reading.guards, bounds, has_many_classes)


def _reason(error: OutsideClassError | MisfitError) -> str:
    if isinstance(error, OutsideClassError):
        return f"The primal {error}."
    return f"The dual does not have the engine's shape: {error}."


class Given(NamedTuple):
    """What shows the index set of each array among the parameters."""

    y: Vector
    more: Mapping[str, Dense]  # the parameters that are marked as `Points`

    def layouts(self, task: str, params: Params) -> Iterator[Layout]:
        """A dual that fits has no array for the features. So they get a length that no array can have."""
        example = Trial(OWN, task, np.empty((len(self.y), 0)), self.y, {})
        yield (layout := Layout.of(task, example, params, frozenset(self.more)))
        # With as many pairs as points, their positions look like a whole number for each point.
        vectors = {name: np.asarray(params[name]) for name, axes in layout.axes.items() if axes == (POINT,)}
        if positions := {name: POINT for name, value in vectors.items() if value.dtype.kind in "iu"}:
            yield replace(layout, positions={**layout.positions, **positions})


def _reading(user: UserFunction, task: str, params: Params, layouts: Iterable[Layout]) -> TracedFunction:
    """In the first layout that allows one."""
    errors = []
    for layout in layouts:
        try:
            return read(user, task, params, layout)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def analyse(
    primal: Primal, task: str, params: Params, *, built_in: bool = False, given: Given | None = None
) -> Analysis:
    """A user's function is read anew each time, since a global that it uses may have changed.

    Without the data that are `given`, each array among the parameters has one value for each point.
    """
    user, more = read_function("primal", primal), given.more if given else {}
    params = with_defaults(user, {**params, **more})
    kept = _readings(primal) if built_in else [] if more else _kept.get([])
    if reading := next((item for item in list(kept) if item.task == task and item.covers(params)), None):
        return Analysis(params, reading)
    try:
        reading = _reading(user, task, params, given.layouts(task, params) if given else [Layout()])
    except OutsideClassError as error:
        return Analysis(params, None, str(error))
    except InputError as error:  # it may hold an array that fits only the user's data
        return Analysis(params, None, f"{UNREAD}: {error}")
    if any(sum(map(has_rows, symbol.axes)) > 1 for symbol in reading.problem.symbols):
        return Analysis(params, None, _reason(MisfitError("it has a coefficient for each pair of points")))
    kept[:] = [reading, *kept[:7]]
    return Analysis(params, reading, more={name: len(points) for name, points in more.items()})


_kept = ContextVar[list[TracedFunction]]("kept")


@contextmanager
def reading_once() -> Iterator[None]:
    """For many tasks of one function. Each is still compared with the reading on its own data."""
    token = _kept.set([])
    try:
        yield
    finally:
        _kept.reset(token)


@cache
def _readings(primal: Primal) -> list[TracedFunction]:
    """The list in which the readings of one of svmqp's own primals are kept."""
    return []


@lru_cache(maxsize=64)
def _without_bounds(problem: Problem, taken: frozenset[str]) -> tuple[Derived, tuple[Bound, ...]]:
    bounds = {item: b for item in problem.constraints if (b := item.bound) and not b.symbol.axes}
    if any(item.equality for item in bounds):
        raise MisfitError("a variable is set equal to a constant. Write the constant in its place")
    problem = replace(problem, constraints=tuple(item for item in problem.constraints if item not in bounds))
    return derive_dual(problem, taken), tuple(bounds.values())
