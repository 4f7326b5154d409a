"""Reading from a user's problem how it scores a point, whatever its variables are called.

1. The function is called with all its points at one place, near and far. A part of the problem *follows* a
   vector w if it is then g · level(x) + a constant, where the level is ⟨w, x⟩, or a distance from w.
2. The smallest such parts that hold a bias propose the score. They must have that value on the real points.
3. The loss must reward it: the points are moved to chosen scores, and the cost is compared.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.elementwise import Elementwise

from svmqp.data.arrays import Dense, Indices, Mask, Vector, dense, squared_norms
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import (
    Values,
    assign,
    atom_name,
    is_comparison,
    slack_variables,
    without_definitions,
)
from svmqp.formulations.user import Trial, UserFunction, call

Rule: TypeAlias = Callable[[Values, Dense], Dense]  # from the variables and new points, to their scores
Level: TypeAlias = Callable[[Dense, Vector], Vector]
_CLOSE, _STEP, _MOST_VECTORS = 1e-9, 1e-3, 12
_MOST_AXES, _MOST_NUMBERS = 200, 10**7  # a gradient takes one call, and one copy of X, for each feature
_BLUR = 1e-25  # of the data's size: what blurring leaves of a 0 is smaller
_OUTSIDE_THE_DOMAIN = (AssertionError, ValueError, cp.SolverError)  # as CVXPY's atoms report it
_NO_SHAPE = "it does not score its points by one plane or one sphere in the coordinates of X"
_NOT_REWARDED = {
    "classification": "its loss does not ask for positive scores on one class and negative ones on the other",
    "regression": "its loss does not compare the score with y as you gave it",
    "unlabelled": "its loss does not begin at one boundary, with the normal points on one side",
}


class NoRule(Exception):
    """The message says why it is not known how a new point is scored."""


def _plane(Z: Dense, w: Vector) -> Vector:
    return Z @ w


def _squared_distance(Z: Dense, c: Vector) -> Vector:
    return -squared_norms(Z - c)


def _distance(Z: Dense, c: Vector) -> Vector:
    return -np.linalg.norm(Z - c, axis=1)


def read_rule(user: UserFunction, trial: Trial) -> Rule:
    """The rule that the function's loss rewards on these data. Raises `NoRule` if there is none."""
    with np.errstate(all="ignore"):
        probes, refusal = _Probes(user, trial), NoRule(_NO_SHAPE)
        for vector in chain(probes.vectors(), probes.gradients()):
            for level in (_plane, _squared_distance, _distance):
                try:
                    if (reading := _Reading(probes, vector, level)).follows.any():
                        return reading.confirmed()
                except NoRule as error:
                    refusal = error
    raise refusal


@dataclass(frozen=True)
class _Vector:
    """What could be w or a centre."""

    names: set[str]  # the variables that it is made of
    value: Callable[[Values, list[Vector]], Vector]  # from the variables, and the parts there at the origin


class ProblemParts:
    """One call of the function, as the list of its parts that hold variables. Each comes after its own."""

    def __init__(self, user: UserFunction, trial: Trial, like: "ProblemParts | None" = None) -> None:
        """It must have the form of the call that it is `like`."""
        try:
            self.problem = without_definitions(call(user, trial), even_if_bounded=True).problem
        except InputError:
            raise NoRule("it fails on points other than yours") from None
        self.variables = {variable.name(): variable for variable in self.problem.variables()}
        self.parts: list[cp.Expression] = []
        self.within: list[list[int]] = []
        self._places: dict[int, int] = {}
        self._most = 4 * len(trial.X) + trial.X.shape[1] + 1
        self._add(self.problem.objective.expr)
        for item in self.problem.constraints:
            sides = [at for at in map(self._add, item.args) if at is not None]
            # CVXPY merges the two sides into one sum, in which the left one can no longer be seen.
            if is_comparison(item) and (whole := self._add(item.expr)) is not None and whole not in sides:
                self.within[whole] = sides
        if like is not None and [part.shape for part in self.parts] != [part.shape for part in like.parts]:
            raise NoRule("it builds another problem for other points")

    def _add(self, part: cp.Expression) -> int | None:
        if id(part) not in self._places and not part.is_constant():
            self.within.append([at for at in map(self._add, part.args) if at is not None])
            self._places[id(part)] = len(self.parts)
            self.parts.append(part)
        return self._places.get(id(part))

    def values(self, point: Values) -> list[Vector]:
        """Of every part. A large table is no score, and one number stands for it."""
        assign(self.variables, point)
        found: list[Dense] = []
        for part in self.parts:
            places = (self._places.get(id(arg)) for arg in part.args)
            args = [arg.value if at is None else found[at] for arg, at in zip(part.args, places, strict=True)]
            try:
                found.append(np.asarray(dense(part.numeric(args) if isinstance(part, Atom) else part.value)))
            except _OUTSIDE_THE_DOMAIN:
                found.append(np.full(part.shape, np.nan))
        return [value.ravel() if value.size <= self._most else value.sum().ravel() for value in found]

    def objective(self, point: Values) -> float:
        assign(self.variables, point)
        return float(self.problem.objective.value)

    def cost(self, point: Values, moves: Mask, counts: Mask | None = None) -> float:
        """The objective plus every violation of a constraint, less the terms that the points do not move.

        Of the constraints, and of the terms that are not affine, only those that are marked in `counts`.
        """
        counts = moves if counts is None else counts

        def is_marked(marks: Mask, part: cp.Expression) -> bool:
            return id(part) in self._places and marks[self._places[id(part)]]

        def is_fixed(part: cp.Expression) -> bool:
            if part.args and part.is_atom_affine() and not part.is_affine():
                return all(map(is_fixed, part.args))
            return not is_marked(moves if part.is_affine() else counts, part)

        def value(part: cp.Expression) -> Dense:
            if not part.args or part.is_constant() or not part.is_atom_affine():
                return part.value
            is_sum = atom_name(part) == "AddExpression"
            return part.numeric(
                [np.zeros(arg.shape) if is_sum and is_fixed(arg) else value(arg) for arg in part.args]
            )

        assign(self.variables, point)
        objective, constraints = self.problem.objective, self.problem.constraints
        for part in (objective.expr, *(side for item in constraints for side in item.args)):
            for item in part.domain:
                is_attribute = any(isinstance(side, cp.Variable) for side in item.args)
                if not is_attribute and np.any(item.violation()):
                    return np.inf
        moving = (item for item in constraints if any(is_marked(counts, side) for side in item.args))
        sense = 1 if isinstance(objective, cp.Minimize) else -1
        try:
            # `violation` has only the largest entry.
            broken = (np.abs(c.residual) if is_comparison(c) else c.violation() for c in moving)
            return float(sense * np.sum(value(objective.expr)) + sum(map(np.sum, broken)))
        except _OUTSIDE_THE_DOMAIN:
            return np.inf


class _Probes:
    """The function on other points, and its parts there at random values of the variables."""

    def __init__(self, user: UserFunction, trial: Trial) -> None:
        self.user, self.trial, self.rng = user, trial, np.random.default_rng(0)
        self.is_regression = trial.task == "regression"
        self.size = size = float(np.abs(trial.X).max()) or 1.0
        self.target = float(np.abs(np.asarray(trial.y)).max() or 1) if self.is_regression else 1.0
        near, unit, far = self.rng.normal(size=(3, trial.X.shape[1]))
        far *= 1e9 * max(size, 1)
        self.places = np.array([0 * unit, far, -far, size * near, unit])
        self.origin = self.called_at(self.places[0])
        self.points = [
            {name: self.rng.normal(size=v.shape) for name, v in self.origin.variables.items()} for _ in "12"
        ]
        problems = (self.called_at(place) if place.any() else self.origin for place in self.places)
        # By place, by value of the variables, and by part.
        self.seen = [[problem.values(point) for point in self.points] for problem in problems]
        self.at_origin = self.seen[0][0]
        self.moves = np.zeros(len(self.at_origin), bool)  # with the points
        for at, (new, old) in enumerate(zip(self.seen[-1][0], self.at_origin, strict=True)):
            inside = self.moves[self.origin.within[at]].any()
            self.moves[at] = inside or not np.allclose(new, old, _CLOSE, 1e-12, equal_nan=True)

    def called_at(self, X: Dense, y: Vector | float = 0.0) -> ProblemParts:
        """With the points at X, and the targets of a regression at y."""
        trial, m = self.trial, len(self.trial.X)

        def blurred(values: Dense | float, size: float, shape: tuple[int, ...]) -> Dense:
            """Equal points would make weights 0/0, and CVXPY drops a term that is exactly 0."""
            return values + (1e-14 * np.abs(values) + 1e-40 * size) * self.rng.uniform(0.1, 1, shape)

        targets = blurred(y, self.target, (m,)) if self.is_regression else trial.y
        moved = replace(trial, X=blurred(X, self.size, trial.X.shape), y=targets)
        return ProblemParts(self.user, moved, like=getattr(self, "origin", None))

    def vectors(self) -> Iterator[_Vector]:
        """The parts that could be w or a centre. With a column of ones, one more entry is the bias."""

        def entries(at: int, start: int, _: Values, parts: list[Vector]) -> Vector:
            return parts[at][start : start + d]

        d, parts, seen = self.trial.X.shape[1], self.origin.parts, set[bytes]()
        for at in sorted(range(len(parts)), key=lambda at: bool(parts[at].args)):
            value = self.at_origin[at]
            if self.moves[at] or parts[at].size not in (d, d + 1) or not parts[at].is_affine():
                continue
            if len(seen) < _MOST_VECTORS and (key := np.abs(value).tobytes()) not in seen:
                seen.add(key)
                names = {v.name() for v in parts[at].variables()}
                yield from (_Vector(names, partial(entries, at, k)) for k in range(len(value) - d + 1))

    def gradients(self) -> Iterator[_Vector]:
        """No part is w in X @ u − X @ v or (X * s) @ w. It is the gradient of the first whole plane."""
        problem, (m, d) = self.origin, self.trial.X.shape
        planes = np.zeros(len(self.moves), bool)
        for at in np.flatnonzero(self.moves).tolist():
            zero, far, opposite = (place[0][at] for place in self.seen[:3])
            is_odd = np.abs(far + opposite - 2 * zero).max() < _CLOSE * np.abs(far - zero).max()
            planes[at] = is_odd and problem.parts[at].is_affine()
        if not planes.any() or d > _MOST_AXES or m * d * d > _MOST_NUMBERS:
            return
        at, names = int(planes.argmax()), set[str]()
        for outer in np.flatnonzero(planes).tolist():
            if not self.moves[problem.within[outer]].any():
                names |= {variable.name() for variable in problem.parts[outer].variables()}
            at = outer if at in problem.within[outer] else at
        entry, step = np.abs(self.seen[1][0][at] - self.at_origin[at]).argmax(), 2.0**60 * max(self.size, 1)
        along = [self.called_at(step * unit) for unit in np.eye(d)]

        def gradient(values: Values, parts: list[Vector]) -> Vector:
            return np.array([each.values(values)[at][entry] - parts[at][entry] for each in along]) / step

        yield _Vector(names, gradient)

    @cached_property
    def with_one_class_moved(self) -> list[Vector]:
        return self.called_at(np.outer(np.asarray(self.trial.y) > 0, self.places[1])).values(self.points[0])

    @cached_property
    def with_targets(self) -> list[Vector]:
        """At variables of 0, where the targets lose no digits."""
        return self.called_at(self.places[0], self.target).values({})

    @cached_property
    def constants(self) -> list[Vector]:
        return self.origin.values({})

    @cached_property
    def constants_elsewhere(self) -> list[list[Vector]]:
        """At three places, and last on the user's points."""
        return [self.called_at(X).values({}) for X in (*self.places[1:4], self.trial.X)]


@dataclass(eq=False)
class _Reading:
    """The proposal that the points count through `level`, with this vector as its w."""

    probes: _Probes
    vector: _Vector
    level: Level

    def confirmed(self) -> Rule:
        self._require_one_model()
        self._require_real_points()
        factor = self._factor()
        if not self.probes.is_regression:
            factor *= self._rewarded_sign(factor)
        return lambda values, Z: factor * self._scores(values, Z)

    # Step 1: the parts that follow the level.

    @cached_property
    def _levels(self) -> Dense:
        """By value of the variables, and by place."""
        vectors = map(self.vector.value, self.probes.points, self.probes.seen[0])
        return np.array([self.level(self.probes.places, w) for w in vectors])

    @cached_property
    def slopes(self) -> dict[int, Vector]:
        """The g of each part that follows the level."""
        probes, levels, found = self.probes, self._levels.T[:, :, None], dict[int, Vector]()
        losses = set[int]()  # such as [level]₊, which seems to follow if all places are on one side
        for at in np.flatnonzero(probes.moves).tolist():
            part, within = probes.origin.parts[at], set(probes.origin.within[at])
            is_bent = isinstance(part, Elementwise) and not part.is_atom_affine()
            if (is_bent and found.keys() & within) or losses & within:
                losses.add(at)
                continue
            values = np.array([[parts[at] for parts in place] for place in probes.seen])
            g = (values[1, 0] - values[0, 0]) / (levels[1, 0] - levels[0, 0])
            g = np.where(np.abs(g - g.round()) < 1e-12 * np.abs(g).max(), g.round(), g)
            size = np.abs(values) + np.abs(values[0]) + np.abs(g).max() * (np.abs(levels) + np.abs(levels[0]))
            fits = np.abs(values - values[0] - g * (levels - levels[0])) <= _CLOSE * size
            if fits.all() and g.any() and len(g) == part.size:
                found[at] = g
        return found

    @cached_property
    def follows(self) -> Mask:
        return np.isin(np.arange(len(self.probes.moves)), list(self.slopes))

    def _holding(self, marked: Mask) -> Mask:
        """Which parts have a marked one inside them."""
        found = np.zeros(len(marked), bool)
        for at, within in enumerate(self.probes.origin.within):
            found[at] = any(found[inner] or marked[inner] for inner in within)
        return found

    @cached_property
    def _slacks(self) -> set[str]:
        trial, problem = self.probes.trial, self.probes.origin
        classes = np.unique(np.asarray(trial.y), return_counts=True)[1] if self._has_classes else ()
        return slack_variables(problem.problem, {len(trial.X), *classes}) - self.vector.names

    @property
    def _has_classes(self) -> bool:
        return self.probes.trial.task == "classification"

    def _variables(self, such_that: Callable[[cp.Variable], bool]) -> Mask:
        parts = self.probes.origin.parts
        return np.array([isinstance(part, cp.Variable) and such_that(part) for part in parts])

    # Step 2: the score that they propose.

    def _shares(self, at: int) -> Vector:
        """For each entry of a part: 1 if it belongs to the positive class, and 0 if to the negative."""
        probes = self.probes
        moved = probes.with_one_class_moved[at] - probes.at_origin[at]
        return np.round(moved / (probes.seen[1][0][at] - probes.at_origin[at]), 6)

    def _rows(self, at: int) -> Mask:
        """The entries of a part that score a point. One that mixes the classes, as a mean does, is none."""
        rows = self.slopes[at] != 0
        if self.probes.is_regression:
            return rows & (self._by_target(at) != 0)
        return rows & np.isin(self._shares(at), (0, 1)) if self._has_classes else rows

    def _by_target(self, at: int) -> Vector:
        change = self.probes.with_targets[at] - self.probes.constants[at]
        return np.where(np.abs(change) > _BLUR * self.probes.target, change, 0) / self.probes.target

    @cached_property
    def scoring(self) -> dict[int, Mask]:
        """The smallest parts that hold a bias; without one, the smallest sums. Each has its entries."""
        problem, rows = self.probes.origin, {at: self._rows(at) for at in self.slopes}
        usable = np.array([at in rows and rows[at].any() for at in range(len(problem.parts))])
        scalars = self._variables(
            lambda variable: variable.size == 1 and variable.name() not in self.vector.names
        )
        sums = [
            atom_name(part) == "AddExpression" and self.follows[within].sum() < len(part.args)
            for part, within in zip(problem.parts, problem.within, strict=True)
        ]
        for kind in (usable & self._holding(scalars), usable & sums, usable):
            if kind.any():
                found = {at: rows[at] for at in np.flatnonzero(kind & ~self._holding(kind)).tolist()}
                if self.probes.trial.task != "unlabelled":
                    return found
                # A detector's boundary is where its whole constraint is tight.
                above = self._around(found)
                inner = {inner for at in above for inner in problem.within[at]}
                return {at: entries for at, entries in above.items() if at not in inner}
        raise self._not_rewarded

    def _around(self, parts: Mapping[int, Mask]) -> dict[int, Mask]:
        """With the larger parts that still have an entry for each of theirs."""
        found = dict(parts)
        for at, g in self.slopes.items():
            if any(inner in found and len(found[inner]) == len(g) for inner in self.probes.origin.within[at]):
                found[at] = self._rows(at)
        return {at: rows for at, rows in found.items() if rows.any()}

    @property
    def _not_rewarded(self) -> NoRule:
        return NoRule(_NOT_REWARDED[self.probes.trial.task])

    def _in_levels(self, values: list[Vector], parts: Mapping[int, Mask] | None = None) -> Vector:
        """The scoring entries of these values, each divided by its g."""
        parts = self.scoring if parts is None else parts
        return np.concatenate([values[at][rows] / self.slopes[at][rows] for at, rows in parts.items()])

    def _centred(self, values: list[Vector]) -> list[Vector]:
        """`_in_levels`, by part. Each side of a tube gives way to its middle, where any ε_i cancels."""
        found = [self._in_levels(values, {at: rows}) for at, rows in self.scoring.items()]
        slopes = [self.slopes[at][rows] for at, rows in self.scoring.items()]
        is_pair = self.probes.is_regression and len(slopes) == 2 and len(slopes[0]) == len(slopes[1]) > 1
        return [(found[0] + found[1]) / 2] * 2 if is_pair and (slopes[0] * slopes[1] < 0).all() else found

    @cached_property
    def _sides(self) -> list[Indices]:
        """The scoring entries in sets, each of which must have one offset: by part, and by class."""
        shares = (self._shares(at) if self._has_classes else 0 * rows for at, rows in self.scoring.items())
        each = zip(self.scoring.items(), shares, strict=True)
        keys = np.concatenate([2 * at + share[rows] for (at, rows), share in each])
        if self._has_classes and len(np.unique(keys % 2)) < 2:
            raise self._not_rewarded
        return [np.flatnonzero(keys == key) for key in np.unique(keys)]

    def _offset(self, values: Values) -> tuple[Vector, float]:
        """w, and what is added to the level. A margin or a tube is added on one side only, and cancels."""
        probes = self.probes
        values = {name: v for name, v in values.items() if name not in self._slacks}
        parts = probes.origin.values(values)
        w = self.vector.value(values, parts)
        blur = _BLUR * (
            probes.size * (np.abs(w).sum() + probes.size * (self.level is not _plane)) + self._unit
        )
        centred = (np.concatenate(self._centred(each)) for each in (parts, probes.constants))
        whole, constant, ends = (
            np.where(abs(v) > blur, v, 0) for v in (*centred, self._in_levels(probes.constants))
        )
        size = np.abs(whole).max() + np.abs(ends).max()
        if not all(_same(whole[side], size) for side in self._sides):
            raise NoRule("it adds to each score something that is not the same for all points")
        varying, is_shared = whole - constant, _same(constant, np.abs(constant).max())
        is_even = _same([constant.max(), -constant.min()], np.abs(constant).max())
        if probes.trial.task == "unlabelled" and not _same(whole, size):
            raise self._not_rewarded
        if not (is_shared or is_even or (probes.trial.task != "unlabelled" and _same(varying, size))):
            raise self._not_rewarded
        offset = _middle(varying) + (_shift(ends) if probes.is_regression or is_shared else 0.0)
        return w, offset - float(self.level(probes.places[:1], w)[0])

    def _scores(self, values: Values, Z: Dense) -> Vector:
        with np.errstate(all="ignore"):
            w, offset = self._offset(values)
        if self.level is _distance:
            return offset * abs(offset) + _squared_distance(Z, w)
        return self.level(Z, w) + offset

    @cached_property
    def _per_target(self) -> float:
        """In a regression, the level that makes up for one unit of y."""
        found = -np.concatenate(self._centred([self._by_target(at) for at in range(len(self.probes.moves))]))
        if not _same(found, np.abs(found).max()):
            raise self._not_rewarded
        return _middle(found)

    @property
    def _unit(self) -> float:
        """The level that goes with the targets, or with a distance."""
        if self.probes.is_regression:
            return abs(self._per_target) * self.probes.target
        return self.probes.size * (self.level is _distance)

    def _factor(self) -> float:
        """The score over the level, but for its sign in a classifier or a detector."""
        if self.probes.is_regression:
            return simple(1 / self._per_target)
        sizes = np.concatenate([np.abs(self.slopes[at][rows]) for at, rows in self.scoring.items()])
        return simple(_middle(sizes)) if self.level is _plane and _same(sizes, sizes.max()) else 1.0

    def _require_one_model(self) -> None:
        """No point may meet the variables in another way."""
        probes, problem, follows = self.probes, self.probes.origin, self.follows
        covered = follows.copy()
        for at in reversed(range(len(follows))):
            covered[problem.within[at]] |= covered[at]
        scoring = np.isin(np.arange(len(follows)), list(self.scoring))
        holds_score, holds_level = self._holding(scoring), self._holding(follows)
        holds_model = self._holding(self._variables(lambda variable: variable.name() not in self._slacks))
        for at in np.flatnonzero(probes.moves & ~covered & ~holds_score & holds_model).tolist():
            part = problem.parts[at]
            if part.is_affine() and (not holds_level[at] or atom_name(part) == "AddExpression"):
                raise NoRule(_NO_SHAPE)
        self._offset(probes.points[0])
        self._require_no_other_term()

    def _require_no_other_term(self) -> None:
        """Numbers computed from a point may change its margin, beside y f(x), but not its score."""
        probes, around = self.probes, self._around(self.scoring)
        for at in set(np.flatnonzero(probes.moves).tolist()) - around.keys():
            inner = [self.slopes[each] for each in probes.origin.within[at] if each in around]
            if not inner or atom_name(probes.origin.parts[at]) != "AddExpression":
                continue
            is_margin = self._has_classes and all(g.min() < 0 < g.max() for g in inner)
            for parts in probes.constants_elsewhere[: -1 if is_margin else None]:
                added = parts[at] - probes.constants[at]
                added = np.where(np.abs(added) > _BLUR * probes.target, added, 0)
                size = np.abs([parts[at], probes.constants[at]]).max()
                if not _same(added if is_margin else np.append(added, 0), size):
                    raise NoRule(_NO_SHAPE)

    def _require_real_points(self) -> None:
        """On the user's data, each scoring entry must be that of one point, or of a mean of points."""
        probes, trial = self.probes, self.probes.trial
        # The vector is scaled so that the points count as much as the other terms.
        scale = probes.target / probes.size if self.level is _plane else probes.size
        point = {name: probes.points[0][name] * scale for name in self.vector.names}
        y = np.asarray(trial.y) if probes.is_regression else 0.0
        real, origin = probes.called_at(trial.X, y).values(point), probes.origin.values(point)
        w = self.vector.value(point, origin)
        levels = self.level(trial.X, w) - self.level(probes.places[:1], w)
        size = np.abs(levels).max()
        if probes.is_regression:
            levels, size = levels - self._per_target * y, size + self._unit
        groups = [levels[np.asarray(trial.y) == sign] for sign in (-1, 1)] if self._has_classes else []
        allowed = np.sort([*levels, *(group.mean() for group in (levels, *groups))])
        for on_data, at_origin in zip(self._centred(real), self._centred(origin), strict=True):
            found = np.sort(on_data - at_origin)
            error = _CLOSE * size + 1e-13 * np.abs(at_origin).max()
            nearest = allowed[np.minimum(np.searchsorted(allowed, found - error), len(allowed) - 1)]
            # With one feature, a clip can give a point the level of another.
            expected = np.sort(levels) if len(found) == len(levels) and len(w) == 1 else nearest
            if not (np.abs(found - expected) <= error).all():
                raise self._not_rewarded if probes.is_regression else NoRule(_NO_SHAPE)
        if probes.is_regression:
            self._require_a_tube(real, _CLOSE * size)

    def _require_a_tube(self, real: list[Vector], error: float) -> None:
        """What is added to a residual before the loss takes it, as ε is, may not all lie on one side."""
        within, constants = self.probes.origin.within, self.probes.constants
        shift, around = _shift(self._in_levels(constants)), self._around(self.scoring)
        residuals = {at: (real[at] - constants[at]) / self.slopes[at] + shift for at in self.scoring}
        for at in sorted(around.keys() - self.scoring.keys()):
            residuals[at] = next(residuals[inner] for inner in within[at] if inner in residuals)
        wrapped = {inner for at in around for inner in within[at]}
        wrapped -= {inner for at, parts in enumerate(within) if at not in around for inner in parts}
        added = [
            (real[at] / self.slopes[at] - residuals[at])[rows]
            for at, rows in around.items()
            if at not in wrapped
        ]
        error += _CLOSE * abs(shift)
        if min(each.max() for each in added) > error or max(each.min() for each in added) < -error:
            raise self._not_rewarded

    # Step 3: what the loss rewards.

    @cached_property
    def _pointwise(self) -> Mask:
        """The parts that hold a score in another way than through a weighted sum of many."""
        problem, found = self.probes.origin, np.isin(np.arange(len(self.follows)), list(self.scoring))
        for at, (part, within) in enumerate(zip(problem.parts, problem.within, strict=True)):
            sizes = [problem.parts[inner].size for inner in within if found[inner]]
            found[at] |= bool(sizes) and not (part.size == 1 < max(sizes) and part.is_affine())
        return found

    def _rewarded_sign(self, factor: float) -> int:
        """+1 or −1, whichever makes a positive score mean the positive class, or a normal point."""
        probes, variables = self.probes, self.probes.origin.variables
        length = np.linalg.norm(self.vector.value(probes.points[0], probes.at_origin))
        point = {name: np.full(v.shape, 0.25) for name, v in variables.items() if v.size == 1}
        point |= {name: probes.points[0][name] * 4 / length for name in self.vector.names}
        w = self._offset(point)[0]
        top = float(self._scores(point, w[None])[0])  # R², for a sphere
        positive = np.asarray(probes.trial.y) > 0 if self._has_classes else np.ones(len(probes.trial.X), bool)

        def placed(*scores: float) -> ProblemParts:
            """With the positive points at the first score, and the others at the last."""
            below = top - np.where(positive, scores[0], scores[-1]) / factor
            steps = below / (w @ w) if self.level is _plane else np.sqrt(np.maximum(below, 0) / (w @ w))
            return probes.called_at(np.outer(1 - steps, w))

        def costs(*scores: tuple[float, ...], counts: Mask = probes.moves) -> Vector:
            """Without slack, unless a term such as 1/(y f + ξ) needs some to be finite."""
            problems = [placed(*each) for each in scores]
            slack = {name: np.ones(variables[name].shape) for name in self._slacks}
            found = np.array([problem.cost(point, probes.moves, counts) for problem in problems])
            return (
                found
                if np.isfinite(found).all()
                else np.array([p.cost(point | slack, probes.moves, counts) for p in problems])
            )

        t, far = _STEP, 1e3 if self.level is _plane else top / 2
        if not self._has_classes:
            above, on, below, far_above, far_below = costs((t,), (0,), (-t,), (far,), (-far,))
            error = 1e-13 * abs(on)
            for sign, outside, inside in ((1, below, (above, far_above)), (-1, above, (below, far_below))):
                if outside - on > error and max(inside) - on <= error + _CLOSE * (outside - on):
                    return sign
            raise self._not_rewarded
        # A convex loss rewards the sign of a score if, at the score 0, it falls towards the point's class.
        # A limit on a total, as for fairness, may oppose that. So it counts only if nothing else does.
        for counts in (self._pointwise, probes.moves):
            found = costs((-t, 0), (t, 0), (0, t), (0, -t), counts=counts)
            if (gains := found[::2] - found[1::2]).any():
                break
        sign = int(np.sign(np.nan_to_num(gains[0])))
        if not (sign * gains).min() > 1e-6 * np.abs(gains).max() + 1e-13 * np.abs(found).max():
            raise self._not_rewarded
        # A loss that draws the scores to two targets has its boundary half way, which must be at 0.
        margins = self._in_levels(probes.constants, self._around(self.scoring))
        shared = self._in_levels(probes.constants)
        size = np.abs(margins).max() + 1e-15
        if not _same([_middle(margins), _middle(shared) * _same(shared, size)], size):
            far = sign * 1e3 * (1 + factor * size)
            nearer, further = costs((far, -far), (2 * far, -2 * far), counts=counts)
            if not further <= nearer + _CLOSE * abs(nearer):
                raise self._not_rewarded
        return sign


def _same(values: Vector | list[float], size: float) -> bool:
    return bool(np.ptp(values) <= _CLOSE * size)


def is_near(first: Dense, second: Dense | float) -> bool:
    return bool(np.abs(dense(first - second)).max() <= _CLOSE * np.abs(dense(first)).max())


def _middle(values: Vector) -> float:
    return float(values.max() + values.min()) / 2


def _shift(constants: Vector) -> float:
    """The middle of these constants. If 0 is between them, they are the two sides of a tube about 0."""
    return 0.0 if constants.min() <= 0 <= constants.max() else _middle(constants)


def simple(number: float) -> float:
    """A whole number, or one over a whole number, if it differs from that only by rounding error."""
    whole = np.round(number) if abs(number) >= 1 or not number else 1 / np.round(1 / number)
    return float(whole if abs(whole - number) <= 1e-13 * abs(number) else number)
