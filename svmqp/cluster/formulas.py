"""A variant or a user's primal on Dask. Its dual is derived once, and matched to the shape on every block.

A CVXPY problem on one block would have that block's m and totals. So the answer is put back into the formulas
that the function was read as, which get those of the whole.
"""

import re
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from operator import itemgetter

import numpy as np

from svmqp.cluster.answer import WrittenInBlocks
from svmqp.cluster.blocks import DaskBlocks
from svmqp.cluster.program import TaskInBlocks, refusal
from svmqp.cluster.sample import SampleInBlocks
from svmqp.data.arrays import Dense, Vector, seeded_rows, squared_norms
from svmqp.data.blocks import each, gather, is_dask
from svmqp.data.totals import largest, over_blocks, with_totals
from svmqp.duality.algebra import (
    FEATURE,
    POINT,
    POINTS,
    SIZES,
    Factor,
    Monomial,
    Poly,
    Symbol,
    indices_of,
    kind_of,
    summed_in,
)
from svmqp.duality.analysis import Matching, analyse
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.reading.samples import Layout, is_vector
from svmqp.duality.reading.tensors import is_entrywise
from svmqp.duality.reading.tree import Unknown, point_of
from svmqp.duality.shape import DerivedShape
from svmqp.duality.values import Array, Values
from svmqp.errors import InputError
from svmqp.formulations.substitution import Substitution
from svmqp.formulations.table import Formulation
from svmqp.formulations.user import OWN, Trial, declare
from svmqp.optimality.certificate import Certified
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import Score
from svmqp.optimality.program import Program
from svmqp.optimality.put_back import require_same_scores
from svmqp.optimality.recovery import Optimum
from svmqp.optimality.task import Parameters, Task, Variables
from svmqp.solving.function import (
    NOT_AS_READ,
    function_of,
    in_few_coordinates,
    require_fit,
)
from svmqp.solving.no_optimum import infeasible_nu, reach_of
from svmqp.solving.score import own_score, textbook_score, whole
from svmqp.solving.solution import Solution

_COMPARED_ROWS, _MOST_LOOPED = 200, 2000


def derived_in_blocks(
    formulation: Formulation, sample: SampleInBlocks, tasks: DaskBlocks[Task], parameters: Parameters
) -> tuple[TaskInBlocks, WrittenInBlocks, Substitution | None]:
    name, user = formulation.name, formulation.user
    m, d = sum(gather(len, sample.samples)), len(sample.mean.point)
    tasks = tasks if user else each(_with_prices, tasks)
    measured = each(_measured, tasks, sample.points, _COMPARED_ROWS // len(sample.counted) + 2)
    few = _joined(gather(itemgetter(1), measured), parameters)
    matching, reading = _matching(formulation, few, m)
    try:
        task = TaskInBlocks.of(name, sample, with_totals(_shaped, tasks, measured, matching, m, d))
    except BlockError as error:
        raise refusal(name, f"It cannot be split into blocks, because {error}.") from None
    if (reach := reach_of(task.program.as_program())) < 1 - 1e-12:
        too_large = None if user else infeasible_nu(formulation, parameters, reach)
        raise too_large or refusal(name, "It is unbounded, or its dual has an inequality that is not tight.")
    substitution = declare(user, few).substitution if user and reading.substitution else None
    return task, _Formulas(matching.unknowns, few, reading if user else None), substitution


def _with_prices(task: Task) -> Task:
    """A variant is called with the penalty of each point."""
    return replace(task, parameters=task.parameters | {"price": task.penalty})


def _measured(task: Task, X: Dense, most: int) -> tuple[Vector, Trial]:
    """The ‖x_i‖², and a few points: some of each class, and those at which a number is least or largest."""
    classes = (np.flatnonzero(task.sample.signs == sign) for sign in (-1, 1))
    norms, vectors = squared_norms(X), {k: value for k, value in task.parameters.items() if is_vector(value)}
    ends = [
        end(values) for values in (norms, task.sample.y, *vectors.values()) for end in (np.argmin, np.argmax)
    ]
    rows = np.unique(
        np.concatenate([ends, *(members[seeded_rows(len(members), most)] for members in classes)])
    )
    own = {name: value[rows] for name, value in vectors.items()}
    return norms, Trial(OWN, task.family.task, X[rows], task.sample.y[rows], own)


def _joined(few: list[Trial], parameters: Parameters) -> Trial:
    vectors = {name: np.concatenate([own.params[name] for own in few]) for name in few[0].params}
    y = None if few[0].task == "unlabelled" else np.hstack([np.asarray(own.y) for own in few])
    return replace(few[0], X=np.vstack([own.X for own in few]), y=y, params=parameters | vectors)


def _matching(formulation: Formulation, few: Trial, m: int) -> tuple[Matching, TracedFunction]:
    """The function is read as formulas, which are compared with an ordinary call on some of the real rows."""
    function, is_own = function_of(formulation), formulation.user is not None
    declared = declare(function, few) if is_own else None
    analysis = analyse(function.function, few.task, few.params, built_in=not is_own)
    if analysis.reading and not analysis.reading.is_basic:
        raise refusal(formulation.name, "It has an index set other than the points and the features.")
    if isinstance(matching := analysis.matching(), str):
        raise refusal(formulation.name, matching)
    if matching.combines_points:
        raise refusal(formulation.name, "One of its multipliers belongs to a combination of all the points.")
    assert analysis.reading is not None
    if declared is not None and not analysis.reading.agrees_near(None, declared, few):
        raise refusal(formulation.name, "The function chooses its problem by the values of the data.")
    # A loop can treat a late point in its own way, as with costs[i]. Only a call at full size shows it.
    sizes = (max(2, m // 2), max(2, m - m // 2), 2), (2, 3, d := few.X.shape[1])
    is_looped = is_own and analysis.reading.looped
    if is_looped and not (max(m, d) <= _MOST_LOOPED and analysis.reading.agrees(analysis.params, sizes)):
        raise refusal(
            formulation.name, "It has a Python loop over the points or features. Write it with arrays."
        )
    return matching, analysis.reading


def _shaped(task: Task, measured: tuple[Vector, Trial], matching: Matching, m: int, d: int) -> Task:
    y = None if task.family.is_detector else task.sample.y
    shape = matching.shape(BlockValues(task.sample.X, y, task.parameters, m, d), measured[0], {})
    if isinstance(shape, str):
        raise refusal(task.formulation, shape)
    _ = shape.structure  # its totals over the blocks can be had only here
    return replace(task, shape=shape)


@dataclass(frozen=True, eq=False)
class _Formulas(WrittenInBlocks):
    unknowns: list[Unknown]
    few: Trial
    reading: TracedFunction | None  # of a user's function

    @property
    def per_point(self) -> Mapping[str, tuple[int, ...]]:
        own = (unknown for unknown in self.unknowns if unknown.symbol.axes == POINT)
        return {unknown.name: tuple(1 if axis == "1" else -1 for axis in unknown.axes) for unknown in own}

    def can_use(self, point: Certified) -> bool:
        return bool(np.isfinite(point.certificate.gap))

    def put_back(
        self,
        solution: Solution,
        score: Score | str,
        task: TaskInBlocks,
        answers: DaskBlocks[Solution],
        points: DaskBlocks[Certified],
    ) -> None:
        shared = {name: value for name, value in solution.variables.items() if not is_dask(value)}
        planes = each(_plane, task.tasks, task.programs, shared)
        with_totals(_put_back, shared, answers, task.tasks, points, planes)
        if isinstance(score, Score):
            X = self.few.X[score.rows]
            require_same_scores(solution, score, X, squared_norms(X))

    def score(self, task: TaskInBlocks, optima: DaskBlocks[Optimum], *, is_certified: bool) -> Score | str:
        """From the variables that do not belong to the points, and the few points that are here."""
        families, variables, holds = zip(
            *gather(_shared, task.tasks, optima, list(self.per_point)), strict=True
        )
        if is_certified and not any(holds):
            raise refusal(task.formulation, "Its dual has an inequality that is not tight.")
        family, shared, few, reading = families[0], variables[0], self.few, self.reading
        vectors = whole(unknown.name for unknown in self.unknowns if unknown.symbol.axes == FEATURE)
        if reading is None:
            return textbook_score(family, shared, few.X, vectors)
        declared = declare(reading.user, few)
        slacks = {name: np.zeros(variable.shape) for name, variable in declared.variables.items()}
        if not reading.agrees_near(slacks | dict(shared), declared, few):
            raise refusal(task.formulation, NOT_AS_READ)
        score = own_score(reading.user, declared, few, shared, few.X, vectors, is_linear=True)
        if declared.model is None or isinstance(score, str):
            return score
        # A number such as the mean of y would be that of these few points. Others show whether there is one.
        other = Layout().sample(few.task, few.params, (5, 6, few.X.shape[1]), np.random.default_rng(0))
        again = own_score(
            reading.user, declare(reading.user, other), other, shared, few.X, vectors, is_linear=True
        )
        if isinstance(again, str) or not np.allclose(_outputs(score, few.X), _outputs(again, few.X), 1e-9, 0):
            raise refusal(
                task.formulation,
                "Its score or its predict uses a number that it computes from X or y. Compute that number "
                "first, and pass it as a parameter.",
            )
        return score


def _outputs(score: Score, X: Dense) -> Vector:
    columns = score.columns
    scores = score.expected if columns.code is None else columns.code(X[score.rows])
    return np.append(scores, columns.predict(scores) if columns.predict else [])


def _shared(task: Task, optimum: Optimum, per_point: list[str]) -> tuple[Family, Variables, bool]:
    """And whether the variables meet the bounds that the dual left out."""
    shared = {name: value for name, value in optimum.variables.items() if name not in per_point}
    return task.family, shared, task.shape.holds(optimum.variables)


def _plane(task: Task, block: Program, shared: Variables) -> tuple[Dense, Vector]:
    """Two numbers for each point, so that the rows are read only once."""
    w, origin = np.ravel(shared[task.shape.vector]), task.sample.origin
    X = block.space.X[:, : len(w)] + (0 if origin is None else origin)
    return in_few_coordinates(X @ w, float(w @ w), squared_norms(X), 1)


def _put_back(
    shared: Variables,
    own: Solution,
    task: Task,
    point: Certified,
    plane: tuple[Dense, Vector],
) -> None:
    assert isinstance(task.shape, DerivedShape)
    source, variables = task.shape.recovery, own.variables | shared | {task.shape.vector: plane[1]}
    values = copy(source.units.values)
    known = point_of(source.unknowns, variables, task.sample.y, len(task.sample))
    values.sizes, values.known = values.sizes | {FEATURE: 2}, values.known | known | {POINTS: plane[0]}
    primal, violations = source.derived.primal, {}
    given = float(values(primal.objective))
    for at, constraint in enumerate(primal.constraints, 1):
        excess = values(constraint.poly)
        violations[f"its constraint number {at}"] = np.max(np.abs(excess) if constraint.equality else excess)
    excesses = source.excesses({name: np.asarray(value) for name, value in variables.items()})
    violations[f"the bounds of {' or '.join(task.shape.relaxed)}"] = max(excesses, default=0.0)
    require_fit(own, task, point, given, violations)


# The value of a polynomial on one block of the points, with each sum over them taken over all blocks.


_REDUCTIONS = ("sum", "max", "min", "any", "all")


class BlockError(InputError):
    """The message says what the primal does that no block can do alone."""


class BlockValues(Values):
    """`m` and `d` are those of the whole problem. X has no columns unless the polynomials may read it."""

    def __init__(self, X: Array, y: Array | None, params: Mapping[str, object], m: int, d: int) -> None:
        super().__init__(X, y, params)
        self.data |= {"m": m, "d": d}
        self.known |= {SIZES[POINT]: self.array(m), SIZES[FEATURE]: self.array(d)}

    def __call__(self, poly: Poly, axes: str | None = None) -> Array:
        return super().__call__(Poly((self._summed(term), times) for term, times in poly.terms.items()), axes)

    def _summed(self, monomial: Monomial) -> Monomial:
        """With the value of each sum over the points in its place."""
        for index in [index for index in summed_in(monomial) if kind_of(index) == POINT]:
            inside = tuple(factor for factor in monomial if index in factor.indices)
            others = [other for other in indices_of(inside) if other != index]
            if any(kind_of(other) == POINT for other in others):
                raise BlockError("it has a term for each pair of points")
            names = {other: f"k{at}" for at, other in enumerate(others)} | {index: "I0"}
            part = Poly([(tuple(factor.renamed(names) for factor in inside), 1)])
            total = Symbol(part.key, axes=FEATURE * len(others))
            name = part.key if part.is_data else None
            self.known[total] = over_blocks(super().__call__(part, total.axes), name=name)
            monomial = (
                *(factor for factor in monomial if factor not in inside),
                Factor(total, tuple(others)),
            )
        return monomial

    def of(self, symbol: Symbol) -> Array:
        if symbol in self.known:
            return self.known[symbol]
        if symbol == POINTS and not self.sizes[FEATURE]:
            raise BlockError("its dual has coefficients that depend on the coordinates of X")
        if symbol.axes.count(POINT) + (symbol.over == POINT) > 1:
            raise BlockError("it has a term for each pair of points")
        if symbol.over != POINT:
            return super().of(symbol)
        combine = largest if symbol.role == "largest" else partial(np.linalg.norm, ord=symbol.order, axis=0)
        return over_blocks(super().of(symbol), combine)

    def run(self, code: str) -> object:
        if re.search(r"\bX\b", code):
            raise BlockError("it computes numbers of its own from the coordinates of X")
        if "[" in code:
            raise BlockError(f"it indexes an array, in {code}")
        return eval(code, {"np": _NumPy(code), **self.data})


class _NumPy:
    """The part of NumPy that works on vectors in blocks: entry by entry, or by one total over the points."""

    def __init__(self, code: str) -> None:
        self._code, self._numbers = code, count()

    def __getattr__(self, name: str) -> object:
        found = getattr(np, name, None)
        if name in ("ravel", "inf", "nan") or is_entrywise(found):
            return found
        if name in _REDUCTIONS:
            return partial(self._reduced, getattr(np, name))
        raise BlockError(f"np.{name} needs all the points at once, in {self._code}")

    def _reduced(
        self, reduce: Callable[..., Array], values: Array, *others: object, **named: object
    ) -> Array:
        if others or named:
            raise BlockError(f"np.{reduce.__name__} has more than one argument, in {self._code}")
        if not np.ndim(values):
            return reduce(values)
        return over_blocks(reduce(values), reduce, (self._code, next(self._numbers)))

    def mean(self, values: Array, *others: object, **named: object) -> Array:
        return self._reduced(np.sum, values, *others, **named) / self._reduced(
            np.sum, np.ones_like(values, float)
        )

    def var(self, values: Array, *others: object, **named: object) -> Array:
        return self.mean((values - self.mean(values, *others, **named)) ** 2)

    def std(self, values: Array, *others: object, **named: object) -> Array:
        return np.sqrt(self.var(values, *others, **named))
