"""A derived dual in the common shape, and the way back to the primal's variables."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Dense, Indices, Mask, Vector
from svmqp.data.totals import largest, over_blocks
from svmqp.duality.algebra import FEATURE, POINT, POINTS, ZERO, Poly, Symbol, expanded, has_rows
from svmqp.duality.derived import Derived
from svmqp.duality.kernel_form import inner
from svmqp.duality.lagrangian import SPARE, Stationary, least_point
from svmqp.duality.parts import Column, Part, limits_of, part_of, with_smooth_loss
from svmqp.duality.pieces import inverses
from svmqp.duality.problem import Bound, Constraint, MisfitError, Names, Problem
from svmqp.duality.reading.tree import Unknown
from svmqp.duality.units import Places, Units, inner_products, units_of
from svmqp.duality.values import Array, Values, are_equal, scalar, without_dust
from svmqp.kernels.space import Combinations, LinearSpace, space_of
from svmqp.optimality.certificate import Certificate, Certified, best_alpha, enclose, midpoint
from svmqp.optimality.predictor import Score
from svmqp.optimality.program import NO_GROUP, PER_MULTIPLIER, Program
from svmqp.optimality.recovery import Accuracy
from svmqp.optimality.task import ExactData, ExactShape, Shape, Task, Variables, Weights


class Structure(NamedTuple):
    """What the programs of all the blocks have in common."""

    can_move: bool  # with Σ s_k α_k = 0, moving the points or the targets changes only the offsets
    level: float  # taken out of targets that are far from 0, which keeps their digits
    unused: set[str]  # the program's vectors that are as in the basic shape


@dataclass(frozen=True, eq=False, kw_only=True)
class DerivedShape(Shape):
    dual: Program  # with every vector written out, and points that have no coordinates
    kernel_constant: float  # to be added to every value of the kernel
    scale: float  # the primal's value is scale × the program's value + constant
    constant: float
    relaxed: tuple[str, ...]  # the variables whose bounds were left out
    recovery: Recovery
    combinations: Combinations | None  # the rows of the program's space, unless those are just the points
    rule: Score | str = "it has not been solved."  # the score at the answer, once there is one
    is_basic: bool = True  # whether the primal has no index set but the points and the features

    @property
    def unknown(self) -> Unknown:
        """The user's variable that holds `vector`."""
        return next(unknown for unknown in self.recovery.unknowns if unknown.name == self.vector)

    @cached_property
    def is_sphere(self) -> bool:
        """Whether v is a weighted mean of the points, and the dual has their squared lengths."""
        return bool(sum(self.dual.sums)) and POINTS in self.recovery.derived.dual.linear.symbols

    @cached_property
    def active(self) -> Indices:
        """The multipliers that are free to move, and so belong to the program."""
        return np.flatnonzero((self.dual.upper > self.dual.least) | (self.dual.upper != 0))

    @cached_property
    def structure(self) -> Structure:
        dual, at = self.dual, self.active
        levels, sums, groups = dual.signs * dual.linear_term, len(dual.sums), dual.group_of
        needs = {
            "lower": np.asarray(dual.lower)[at].any(),
            "diagonal_term": np.asarray(dual.diagonal_term)[at].any(),
            "points": not np.array_equal(np.asarray(dual.points)[at], np.arange(len(dual.space))),
            "groups": sums > 1 or (groups[at] != sums - 1).any(),
            "loss_weight": dual.loss is not None,
            "loss_rate": dual.loss_rate is not None and (dual.loss_rate[at] != 1).any(),
            "loss_shift": dual.loss_shift is not None and dual.loss_shift[at].any(),
            "loss_start": dual.loss_start is not None and np.isfinite(dual.loss_start).any(),
            "loss_end": dual.loss_end is not None and np.isfinite(dual.loss_end).any(),
        }
        # A row moves with the points by the sum of its weights, and only an offset can make up for that.
        rows = self.combinations
        moves = 1 if rows is None else rows.applied(np.ones(rows.means.shape[1]))[dual.points]
        stays = np.abs(moves - (groups != NO_GROUP))[at] <= 256 * EPS
        found = np.array([levels.max(), -levels.min(), not stays.all(), *needs.values()])
        above, below, loose, *needed = over_blocks(found, largest).tolist()
        can_move, middle = not (loose or sum(dual.sums) or self.kernel_constant), (above - below) / 2
        level = middle if can_move and abs(middle) > 10 * (above + below) else 0.0
        return Structure(
            can_move, level, {name for name, need in zip(needs, needed, strict=True) if not need}
        )

    def can_move(self, task: Task) -> bool:
        return self.structure.can_move and not (self.combinations and task.sample.conditional)

    def level(self) -> float:
        return self.structure.level

    def program(self, task: Task) -> Program:
        sample, dual, at = task.whole, self.dual, self.active
        if self.kernel_constant:
            space = space_of(sample.kernel, sample.X, constant=self.kernel_constant)
        else:
            space = sample.space(centre=self.structure.can_move or self.is_centred)
        space = self.combinations.of(space) if self.combinations else space
        names = (name for name in (*PER_MULTIPLIER, "points") if name not in self.structure.unused)
        vectors = {name: getattr(dual, name)[at] for name in names}
        vectors["linear_term"] -= self.level() * vectors["signs"] * (dual.group_of[at] != NO_GROUP)
        if "lower" in vectors:  # the engine needs room for a fixed multiplier too: its rounding error
            lower, upper = vectors["lower"], vectors["upper"]
            vectors["lower"] = np.where(lower == upper, lower - 4 * EPS * np.abs(lower), lower)
        sums, combined = tuple(map(float, dual.sums)), len(space) - len(sample)
        return Program(space, sums=sums, combined=combined, loss=dual.loss, **vectors)

    def in_fractions(self, task: Task, data: ExactData) -> ExactShape | str:
        if self.dual.loss is not None:
            return "the loss is not made of linear and quadratic pieces, and only those have an exact method"
        if self.combinations:
            return "a multiplier belongs to a combination of points, and the exact method needs single points"
        if not self.is_basic:
            return "it has a subset, more points or a column of ones, and the exact method takes none of them"
        source = self.recovery
        if len(self.dual) > sum(part.directions[..., 0].size for part in source.parts):
            return "some points have a fixed weight in w, and the exact method needs a multiplier for each"
        values = data.values(source.units.values)
        try:
            exact = shape_of(source.derived, source.unknowns, values, data.diagonal, source.bounds, {})
        except (MisfitError, ZeroDivisionError) as error:
            return f"the dual does not have the engine's shape: {error}"
        if len(exact.dual) != len(self.dual):
            return "its loss has a piece that is too short for floating point"
        return ExactShape(
            exact.dual,
            exact.scale,
            numbers=lambda *point: {**exact.variables_of(*map(values.array, map(list, point)), slacks=False)},
            constant=exact.constant,
            kernel_constant=exact.kernel_constant,
            multiple=exact.multiple,
            active=self.active,
            relaxed=exact.relaxed,
            excesses=exact.recovery.excesses,
            slack=exact.recovery.slack,
        )

    def value(self, task: Task, point: Certified) -> tuple[float, Certificate]:
        bounds, rounding = point.certificate, 2 * EPS * abs(self.constant)
        lower, upper = sorted(self.scale * end + self.constant for end in (bounds.lower, bounds.upper))
        bounds = replace(bounds, lower=lower - rounding + 0.0, upper=upper + rounding)
        if math.isfinite(bounds.gap) and (self.constant or self.is_sphere):
            # The program's gap does not show the digits that cancel in the primal's value.
            floor = abs(self.constant) if max(-lower, upper) < 1e-4 * abs(self.constant) else 0.0
            if self.is_sphere and lower <= 0 <= upper:
                floor = max(floor, abs(self.scale) * _size_of_sphere(task.program, point))
            own = enclose(bounds.lower, bounds.upper, floor=floor).gap
            if own > bounds.gap or self.is_sphere:
                bounds = replace(bounds, gap=own, rounding=bounds.rounding * own / (bounds.gap or own or 1))
            if floor:
                bounds = replace(
                    bounds, assumption=f"the optimum is near 0, so the gap is relative to {floor:.3g}"
                )
        return self.scale * point.value + self.constant, bounds

    def score(self, task: Task, variables: Variables, norm_squared: float) -> Score | str:
        return self.rule

    def multipliers(self, task: Task, point: Certified) -> Variables:
        units, derived = self.recovery.units, self.recovery.derived
        values = copy(units.values)
        values.known = values.known | self.derived_multipliers(point.alpha)
        found: Variables = {
            s.name: values(inner_products(derived.dual.eliminated.get(s, Poly.of(s))), s.axes) + 0.0
            for s in derived.lagrangian.multipliers
        }
        # A bound on a number was left out, and holds all the same. Such constraints are named last.
        names = Names({*found, *task.parameters, *(unknown.name for unknown in self.recovery.unknowns)})
        return found | {names.fresh(*SPARE): 0.0 for _ in self.recovery.bounds}

    def derived_multipliers(self, alpha: Vector) -> dict[Symbol, Vector]:
        """From the program's α."""
        every = np.zeros(len(self.dual))
        every[self.active] = alpha
        return self.recovery.multipliers(every)

    def with_vector(self, variables: Variables, w: Dense | None) -> Variables:
        """A variable that goes with a column of ones holds the bias too. One for many classes may be Wᵀ."""
        unknown, extra = self.unknown, self.unknown.extra
        if w is None or (extra is None and w.ndim == 1):
            return super().with_vector(variables, w)
        parts = {unknown.symbol: w} | ({extra: np.asarray(variables[extra.name])} if extra else {})
        return {self.vector: unknown.at(parts, None)} | variables

    def coefficients(self, task: Task, alpha: Vector) -> Vector:
        of_rows = task.program.coefficients(alpha)
        return self.combinations.on_points(of_rows) if self.combinations else of_rows

    def weights(self, task: Task, point: Certified) -> Weights:
        found = super().weights(task, point)
        return found._replace(scores=found.scores[: len(found.scores) - task.program.combined])

    def slack(self, task: Task, shortfalls: Vector) -> Vector:
        every = np.zeros(len(self.dual))
        # A loss such as the logistic one has no range in which it is 0, so nothing is measured from there.
        if self.dual.loss is None or self.dual.loss.key[0] in ("pos_power", "abs_power"):
            every[self.active] = shortfalls
        return self.recovery.slack(every)

    def holds(self, variables: Variables) -> bool:
        arrays = {name: np.asarray(value) for name, value in variables.items()}
        size = max((float(np.abs(value).max(initial=0)) for value in arrays.values()), default=0.0)
        return all(excess <= 1e-9 * size for excess in self.recovery.excesses(arrays))

    def alternatives(self, task: Task, point: Certified) -> list[Variables]:
        middle = tuple(map(midpoint, point.intervals))
        ends = [[end for end in set(interval) if math.isfinite(end)] for interval in point.intervals]
        corners = (corner for corner in itertools.product(*ends) if corner != middle)
        return list(filter(self.holds, (self.variables(task, point, at, slacks=False) for at in corners)))

    def variables(
        self, task: Task, point: Certified, offsets: tuple[float, ...], slacks: bool = True
    ) -> Variables:
        """The recovery rule takes a squared slack or a penalised bias from α, which is far less accurate than
        the certified primal point. So it is given the α that this point implies."""
        program, constant, weights = task.program, self.kernel_constant, self.weights(task, point)

        def recovered(alpha: Vector, moved: float) -> Variables:
            own = self.multiple * (weights.scores + moved), self.multiple**2 * weights.norm_squared
            numbers = self.recovery.offsets(np.add(offsets, weights.lift))
            return {**self.recovery(self.derived_multipliers(alpha) | numbers | arguments, *own, slacks)}

        arguments = self._arguments(point, offsets) if slacks and self.dual.loss else {}
        alpha = self.implied_alpha(program, point, offsets)
        if not constant:
            return recovered(alpha, 0.0)
        # The bias is Σ s_k α_k, which cancels. On a grid that sum is exact, and the rest is added after.
        grid = math.ulp(4 * over_blocks(float(np.abs(alpha).sum())))
        alpha = np.round(alpha / grid) * grid
        missed = float(weights.bias) - constant * over_blocks(float(program.signs @ alpha))
        variables = recovered(alpha, missed)
        if share := missed / constant / over_blocks(len(alpha)):
            step = math.ceil(abs(share) / grid) * grid
            for name, value in recovered(alpha + program.signs * step, 0.0).items():
                if np.ndim(value) == 0:
                    variables[name] = variables[name] + (value - variables[name]) * (share / step)
        return variables

    def implied_alpha(self, program: Program, point: Certified, offsets: tuple[float, ...]) -> Vector:
        """Under a squared loss, the α that goes with the certified primal point."""
        if (curvature := program.diagonal_term) is None:
            return point.scale * point.alpha
        shortfall = program.signs * (program.breakpoints(point.scores.values) - program.offset_of(offsets))
        return np.where(curvature > 0, best_alpha(program, shortfall), point.scale * point.alpha)

    def _arguments(self, point: Certified, offsets: tuple[float, ...]) -> dict[Symbol, Array]:
        """Of each smooth loss. Where it is cut, a slack variable makes up the rest of the shortfall."""
        dual = self.dual
        b = dual.offset_of(np.add(offsets, self.level()))
        t = dual.uncut(dual.smooth_terms[2] * dual.signs * (dual.breakpoints(point.scores.values) - b))
        t = np.maximum(t, self.recovery.derived.lagrangian.smooth[0].loss.least_argument)
        return {part.argument: own[0] for part, own in self.recovery.split(t) if part.argument}

    def variables_of(
        self, alpha: Vector, offsets: Vector, scores: Vector, *, slacks: bool = True
    ) -> dict[str, Array]:
        """From α over all of `dual`, in any arithmetic. The scores are ⟨v, φ(x_i)⟩ alone."""
        squared_norm = scalar((alpha * self.dual.signs) @ self.dual.at_multipliers(scores))
        given = self.recovery.multipliers(alpha) | self.recovery.offsets(np.asarray(offsets))
        return self.recovery(given, self.multiple * scores, self.multiple**2 * squared_norm, slacks)


def _size_of_sphere(program: Program, point: Certified) -> float:
    """What the gap is relative to if the optimum may be 0: a typical |‖x_i − c‖² − R²|/2.

    Far from the origin, ‖x_i‖² would make any answer look accurate. It serves only where all the points on
    the boundary are one point, which is then the sphere.
    """
    shortfall = Accuracy.of(program, point, tuple(map(midpoint, point.intervals))).shortfall
    width = point.certificate.upper - point.certificate.lower
    lengths = (program.signs * program.linear_term)[(np.abs(shortfall) <= width) | (point.alpha != 0)]
    own = [lengths.max(initial=-np.inf), -lengths.min(initial=np.inf), np.median(np.abs(shortfall))]
    longest, shortest, typical = over_blocks(np.array(own), largest)
    return float(max(typical, longest if longest == -shortest else 0.0))


def shape_of(
    derived: Derived,
    unknowns: list[Unknown],
    values: Values,
    diagonal: Vector,
    bounds: tuple[Bound, ...],
    more: Mapping[str, int],
) -> DerivedShape:
    """`diagonal` has k(x, x) of all the points, and `more` the number of them in each further set."""
    dual, places = derived.dual, Places.of(derived.primal, values, more)
    values.known |= {inner(points): diagonal[rows] for points, rows in places.rows.items()}
    if any(len(symbol.axes) != has_rows(symbol.axes) for symbol in dual.multipliers):
        raise MisfitError("it has a multiplier that does not belong to a point or to a combination of points")
    vector = vector_of(derived, FEATURE)
    sums = [
        c
        for c in dual.constraints
        if c.poly and not c.poly.free and (c.equality or not _is_of_numbers(c.poly))
    ]
    biases = [item for item in dual.squares if not item.variable.axes and not _is_of_numbers(item.slope)]
    units, signs, rows, combinations, fixed = units_of(dual.multipliers, vector, values, sums, places)
    if combinations and biases:
        raise MisfitError("it has both a squared bias and a multiplier of a combination of points")
    require_determined(derived, unknowns, sums)
    linear, constant = units.affine(dual.linear.select(lambda term: not term.having("conjugate")))
    kernel_constant, first = scalar(values.array(0)), int(np.abs(signs).argmax())
    for item in biases:  # −(e Σ α_k s_k + g)²/(2 curvature)
        curvature, (a, g) = units.data(item.curvature, ""), units.affine(item.slope)
        if curvature <= 0 or not are_equal(a, signs * over_blocks(a[first] * signs[first], max)).all():
            raise MisfitError(f"{item.variable.name} is squared, but it does not act as a bias")
        kernel_constant += scalar(a[first] ** 2 / curvature)
        linear, constant = linear - a * g / curvature, constant - g**2 / (2 * curvature)
    groups, totals, mixing = _groups(sums, units, signs, rows >= places.total)
    squares = tuple(item for item in dual.squares if item not in (*biases, vector))
    limits = list(limits_of(replace(dual.without(*sums), squares=squares), units))
    if not all(np.all(np.abs(part) < np.inf) for part in (linear, constant, *(it.softness for it in limits))):
        raise MisfitError("a coefficient is not finite")
    parts, columns = list[Part](), list[Column]()
    for symbols in _joined(dual.multipliers, [limit.slopes for limit in limits]):
        own = [limit for limit in limits if limit.slopes.keys() & {*symbols}]
        part, found, gain = part_of(
            symbols, own, units, *(units.table(each, symbols) for each in (signs, linear, groups, rows))
        )
        parts, columns, constant = [*parts, part], columns + found, constant + over_blocks(gain.sum())
    for at, weight in fixed:
        if derived.lagrangian.smooth:
            raise MisfitError("it mixes a smooth loss with a linear term in other points")
        none = np.zeros(len(at))
        columns.append(
            Column(np.sign(weight), none, none, abs(weight), abs(weight), np.full(len(at), NO_GROUP), at)
        )
    signs, linear, curved, lower, upper, groups, points = map(np.concatenate, zip(*columns, strict=True))
    if not (lower <= upper).all():
        raise MisfitError("its bounds contradict each other")
    if not derived.lagrangian.smooth and np.any((lower == -np.inf) & (upper == np.inf) & (curved == 0)):
        raise MisfitError("the primal has an equality for each point, with no slack")
    sense, scale = 1 if derived.primal.minimises else -1, units.scale
    name = next(unknown.name for unknown in unknowns if unknown.symbol == vector.variable)
    relaxed = tuple(u.name for bound in bounds for u in unknowns if u.symbol == bound.symbol)
    space = LinearSpace(np.empty((combinations.mixing.shape[0] if combinations else places.total, 0)))
    program = Program(space, signs, linear / scale, upper, totals, lower, curved / scale, points, groups)
    if derived.lagrangian.smooth:
        program, parts = with_smooth_loss(program, parts, derived, units)
    numbers = [c.origin for c in sums if c.origin]
    recovery = Recovery(derived, unknowns, units, parts, numbers, -scale * mixing, bounds, places)
    return DerivedShape(
        dual=program,
        kernel_constant=kernel_constant / scale,
        scale=sense * scale,
        constant=sense * scalar(constant),
        vector=name,
        multiple=units.scale / units.size,
        relaxed=relaxed,
        combinations=combinations,
        recovery=recovery,
    )


def vector_of(derived: Derived, axes: str) -> Stationary:
    """The square of w, or of a matrix W with these axes."""
    vectors = [item for item in derived.dual.squares if item.variable.axes == axes]
    if len(vectors) != 1 or sum(FEATURE in v.axes for v in derived.lagrangian.problem.variables) != 1:
        raise MisfitError(
            "the primal needs exactly one vector like w, with its squared norm in the objective"
        )
    return vectors[0]


def require_determined(derived: Derived, unknowns: list[Unknown], sums: list[Constraint]) -> None:
    """Each variable but the slacks must come from one of the equalities, or from a square."""
    recovered = {c.origin for c in sums} | {item.variable for item in derived.dual.squares}
    for unknown in unknowns:
        if any(not has_rows(symbol.axes) and symbol not in recovered for symbol in unknown.symbols):
            raise MisfitError(f"it does not determine {unknown.name}")


def _is_of_numbers(poly: Poly) -> bool:
    """Whether it holds multipliers, and each is one number."""
    return {symbol.axes for symbol in poly.having("multiplier")} == {""}


def _groups(
    sums: list[Constraint], units: Units, signs: Vector, combined: Mask
) -> tuple[Indices, tuple[float, ...], Array]:
    """Equalities as sums of s_k α_k over disjoint groups. The last array turns offsets into variables."""
    if len(sums) > 2 or not all(item.equality and item.origin for item in sums):
        raise MisfitError("it has an inequality on a sum, or more than two equalities")
    if not sums:
        return np.full(len(signs), -1, dtype=np.intp), (), np.zeros((0, 0))
    coefficients, constants = zip(*(units.affine(item.poly) for item in sums), strict=True)
    if np.any(np.array(coefficients)[:, signs == 0]):
        raise MisfitError("an equality holds a multiplier that has no part in the primal's vector")
    patterns = (np.array(coefficients) * signs).T
    if combined.any():  # weights that sum to 0 leave a rounding error
        patterns[combined] = without_dust(patterns[combined], np.abs(patterns).max(axis=0))
    found = over_blocks(_distinct([patterns]), _distinct)
    groups = np.full(len(signs), -1, dtype=np.intp)
    for group, pattern in enumerate(found):
        groups[are_equal(patterns, pattern).all(axis=1)] = group
    if len(found) != len(sums) or np.linalg.matrix_rank(np.array(found, float)) < len(sums):
        raise MisfitError("its equalities are not sums over separate groups of multipliers")
    inverse = inverses(found[None])[0][0]
    return groups, tuple((-np.array(constants) @ inverse + 0).tolist()), inverse


def _distinct(tables: list[Array]) -> Array:
    """The first three different rows that are not 0, which is one more than there may be groups."""
    rows = np.concatenate(tables)
    left, found = (rows != 0).any(axis=1), list[int]()
    while len(found) < 3 and left.any():
        found.append(int(left.argmax()))
        left &= ~are_equal(rows, rows[found[-1]]).all(axis=1)
    return rows[found]


@dataclass(frozen=True, eq=False)
class Recovery:
    """The primal's variables, from the engine's answer to a derived dual."""

    derived: Derived
    unknowns: list[Unknown]
    units: Units
    parts: list[Part]
    numbers: list[Symbol]  # the variables, such as b and ρ, that the equalities come from
    mixing: Array  # those variables are this matrix times the offsets
    bounds: tuple[Bound, ...]
    places: Places

    def split(self, values: Vector) -> Iterator[tuple[Part, Array]]:
        """One value for each multiplier of the shape: each part with its own, in a row for each piece."""
        ends = np.cumsum([part.directions[..., 0].size for part in self.parts])
        for part, own in zip(self.parts, np.split(values, ends), strict=False):  # the fixed ones are last
            yield part, own.reshape(len(part.directions), -1)

    def multipliers(self, alpha: Vector) -> dict[Symbol, Vector]:
        """Those of the derived dual."""
        return {s: value for part, own in self.split(alpha) for s, value in part.multipliers(own).items()}

    def offsets(self, offsets: Vector) -> dict[Symbol, Array]:
        """The variables that the program's offsets stand for."""
        return dict(zip(self.numbers, self.mixing @ offsets[: len(self.numbers)], strict=True))

    def slack(self, shortfalls: Vector) -> Vector:
        """Of each point of X. That of a pair, or of any other row, belongs to none of them."""
        total = np.zeros(self.units.values.sizes[POINT], shortfalls.dtype)
        for part, own in self.split(shortfalls):
            is_point = part.rows < len(total)
            np.add.at(total, part.rows[is_point], part.slack(own)[is_point])
        return total

    def __call__(
        self, given: dict[Symbol, Array], scores: Array, squared_norm: Array | float, with_slacks: bool = True
    ) -> dict[str, Array]:
        """From the derived multipliers and the offsets, and the scores and norm of the primal's vector."""
        problem, values = self.derived.lagrangian.problem, copy(self.units.values)
        vector = problem.variables[0]
        known = values.known = values.known | {inner(vector): np.array(squared_norm)}
        for points, rows in self.places.rows.items():
            known |= {inner(points, vector): scores[rows], inner(vector, points): scores[rows].T}
        others = [symbol for u in self.unknowns for symbol in u.symbols if symbol != vector]
        known |= {s: values.array(np.zeros([values.sizes[kind] for kind in s.axes])) for s in others} | given
        wanted = {v for v in problem.variables[1:] if v not in given and (with_slacks or not v.axes)}
        squared = [item for item in self.derived.dual.squares if item.variable in wanted]
        with np.errstate(divide="ignore", invalid="ignore"):
            for item in squared:
                value = values(inner_products(least_point(item)), item.variable.axes)
                known[item.variable] = np.where(np.abs(value) < np.inf, value, 0)
        for symbol, gain in self.derived.dual.absorbed:
            if symbol is not None and (with_slacks or not symbol.axes):
                known[symbol] = known[symbol] - values(inner_products(gain))
        # The bias within a vector that goes with a column of ones has a name only in the formulas.
        found = {u.extra.name: known[u.extra] for u in self.unknowns if u.extra}
        if not with_slacks:
            return found | {u.name: known[u.symbol] for u in self.unknowns if not u.symbol.axes}
        slacks = [symbol for symbol in problem.variables if has_rows(symbol.axes)]
        solved = {item.variable for item in squared}
        # Stationarity gives a squared slack only as accurately as α. Moving it makes its constraints hold.
        for symbol in solved.intersection(slacks):
            alone = [c for c in problem.constraints if {*c.unknowns} & {*slacks} == {symbol}]
            known[symbol] = np.clip(known[symbol], *_range(symbol, alone, values))
        unsolved = [symbol for symbol in slacks if symbol not in solved and symbol not in given]
        arguments = [part.argument for part in self.parts if part.argument]
        for together in _joined(unsolved, [item.unknowns for item in problem.constraints]):
            if any(unknown.symbol in together for unknown in self.unknowns):
                known |= _cheapest(together, problem, values, arguments)
        y = values.data["y"]
        return found | {u.name: u.entries(known[u.symbol], y) for u in self.unknowns if u.symbol != vector}

    def excesses(self, variables: dict[str, Array]) -> list[float]:
        """By how much each bound that was left out is broken."""
        return [
            (scalar(variables[unknown.name]) - scalar(self.units.values(bound.value)))
            * (1 if bound.is_upper else -1)
            for bound in self.bounds
            for unknown in self.unknowns
            if unknown.symbol == bound.symbol
        ]


def _rows(
    symbols: list[Symbol], constraints: Iterable[Constraint], values: Values, arguments: Container[Symbol]
) -> Iterator[tuple[Array, Array]]:
    """The constraints on these slacks, each as a z + g ≤ 0. The last axis of a is that of the symbols."""
    for constraint in constraints:
        if any(symbol in constraint.unknowns for symbol in symbols):
            poly, axes = inner_products(expanded(constraint.poly)), constraint.poly.axes
            a = np.stack([values(poly.derivative(symbol), axes) for symbol in symbols], axis=-1)
            g = values(poly.substitute(dict.fromkeys(symbols, ZERO)), axes)
            # Where a smooth loss takes the whole shortfall, g is 0. A large price would magnify its rounding.
            if any(symbol in arguments for symbol in constraint.unknowns):
                sizes = [np.abs(values(term, axes)).max(initial=0) for term in poly.each()]
                g = without_dust(g, np.sum(sizes))
            yield from [(a, g), (-a, -g)] if constraint.equality else [(a, g)]


def _range(
    symbol: Symbol, constraints: Iterable[Constraint], values: Values, arguments: Container[Symbol] = ()
) -> tuple[Array, Array]:
    """The values that the constraints allow a slack. That of a point may have a constraint for each class."""
    lower = np.full(values.known[symbol].shape, -np.inf)
    upper = -lower
    for a, g in _rows([symbol], constraints, values, arguments):
        a, g = a.reshape(*lower.shape, -1), g.reshape(*lower.shape, -1)
        edges = -g / np.where(a != 0, a, 1)
        lower = np.maximum(lower, edges.max(axis=-1, where=a < 0, initial=-np.inf))
        upper = np.minimum(upper, edges.min(axis=-1, where=a > 0, initial=np.inf))
    return lower, upper


def _joined(symbols: Iterable[Symbol], ties: Iterable[Iterable[Symbol]]) -> list[list[Symbol]]:
    """The symbols, in sets that share no tie."""
    sets = [[symbol] for symbol in symbols]
    for tie in ties:
        joined = [found for found in sets if {*found} & {*tie}]
        if joined:
            sets = [[s for found in joined for s in found] if each is joined[0] else each for each in sets]
            sets = [found for found in sets if found not in joined[1:]]
    return sets


def _cheapest(
    symbols: list[Symbol], problem: Problem, values: Values, arguments: Container[Symbol]
) -> dict[Symbol, Array]:
    """Each point has a tiny linear program in its slacks. Its answer is the cheapest feasible vertex."""
    costs = [values(inner_products(problem.cost.derivative(s)), s.axes) for s in symbols]
    if len(symbols) == 1:
        lower, upper = _range(symbols[0], problem.constraints, values, arguments)
        end = np.where((costs[0] < 0) | np.isinf(lower), upper, lower)
        return {symbols[0]: np.where(np.isinf(end), 0, end) + 0.0}
    rows, cost = list(_rows(symbols, problem.constraints, values, arguments)), np.column_stack(costs)
    A, g = np.stack([a for a, _ in rows], axis=1), np.column_stack([g for _, g in rows])
    best, least = np.zeros(cost.shape), np.full((2, len(cost)), np.inf)
    rounding = 1e-13 * np.abs(g).max(axis=1)
    for chosen in map(list, itertools.combinations(range(len(rows)), len(symbols))):
        regular = np.linalg.det(A[:, chosen]) != 0
        matrices = np.where(regular[:, None, None], A[:, chosen], np.eye(len(symbols)))
        vertex = np.linalg.solve(matrices, -g[:, chosen, None])
        excess = np.maximum(((A @ vertex)[..., 0] + g).max(axis=1), rounding)
        value = (cost * vertex[..., 0]).sum(axis=1)
        better = regular & ((excess < least[0]) | ((excess == least[0]) & (value < least[1])))
        best[better], least[:, better] = vertex[better, :, 0], (excess[better], value[better])
    return dict(zip(symbols, best.T + 0.0, strict=True))
