"""The model of a dual that a user typed or edited, from its KKT conditions. No variable is known by name.

As a minimisation over the entries z_j of its variables, a dual is ½‖Σ_j s_j z_j φ(x_r(j))‖² + h(z). With
g(x) for the inner product of that sum with φ(x), an entry that is not at a bound has

    g(x_r(j)) + o_j = t_j,    where t_j = −(∂h/∂z_j) / s_j,

and o_j comes from the multipliers of the constraints on sums. The targets t_j show the kind of model and the
scale of its score: they follow y, or k(x, x) for a sphere, or are constant. The o_j are b ± ρ, or b ± ε.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmqp.data.arrays import EPS, Indices, Mask, Sparse, Vector
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import (
    Values,
    assign,
    attribute_bounds,
    is_comparison,
    without_definitions,
)
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.user import call
from svmqp.kernels.space import LinearSpace, Space
from svmqp.optimality.certificate import Certificate, Interval, midpoint
from svmqp.optimality.predictor import Columns, Score
from svmqp.optimality.recovery import Direction, Optimum
from svmqp.optimality.task import Task, Variables
from svmqp.solving.cvxpy_solvers import Raw
from svmqp.solving.function import declared_on, primal_of, trial_on
from svmqp.solving.rule import NoRule

_DUST, _CLOSE = 1e-6, 1e-7
_NOT_QUADRATIC = (
    "its quadratic term is not αᵀKα with the inner products K of X. If it computes a kernel itself, use "
    "X @ X.T or an argument K in its place, and give solve the kernel"
)
_WRONG_TARGETS = {
    "classification": "its linear term and the signs in its quadratic term do not follow the labels, as they "
    "do in Σα_i − ½ ΣΣ α_i α_j y_i y_j K_ij",
    "regression": "its linear term is not Σ y_i (α_i − α*_i) − ε Σ (α_i + α*_i), with ε ≥ 0",
    "unlabelled": "its linear term is neither that of a sphere, Σ α_i K_ii, nor the same for every point",
}


class Expansion(NamedTuple):
    """The quadratic term, and the linear term −curvature · Σ s_j z_j k(x_r(j), x_r(j)) of a sphere."""

    points: Indices  # r
    weights: Vector  # s, which is 0 for an entry that has no part in w
    curvature: float = 0.0

    @classmethod
    def of_textbook(cls, task: Task, declared: Declaration) -> "Expansion":
        """Of one of svmqp's own duals, to which an edit may have added variables."""
        names = np.repeat(list(declared.variables), [v.size for v in declared.variables.values()])
        points, weights = np.zeros(len(names), np.intp), np.zeros(len(names))
        root = np.sqrt(task.family.scale)
        points[names == "alpha"] = np.arange(len(task.rows))
        weights[names == "alpha"] = root * task.counted.signs
        return cls(points, weights, task.family.is_sphere / root)

    @classmethod
    def of_function(cls, task: Task) -> "Expansion | None":
        """Proposed by calls on points of one coordinate. None if the function is no dual."""
        m = task.points.shape[0]
        ramp = 1 + np.arange(m) / m
        try:
            probes = [
                _Flat(without_definitions(declared_on(task, x[:, None])))
                for x in (ramp**0, 2 * ramp**0, ramp)
            ]
            z = np.random.default_rng(0).uniform(1, 2, probes[0].size)
            rows = [each.rows(z).matrix for each in probes[1:]]
            if rows[0].shape != rows[1].shape or (rows[0] != rows[1]).nnz:
                return None
            at_1, at_2, at_ramp = (np.array([each.gradient(z), each.gradient(0 * z)]) for each in probes)
        except (InputError, NoRule, ValueError):  # the last, if other points give other variables
            return None
        # The points add u ⟨u, z⟩ − curvature · s x² to the gradient, where u_j = s_j x_r(j).
        added = [(at_2 - at_1) / 3, at_ramp - (4 * at_1 - at_2) / 3]
        bent = [at_z - at_0 for at_z, at_0 in added]
        if not all(part @ z > 0 for part in bent):
            return None
        weights, along_ramp = (part / np.sqrt(part @ z) for part in bent)
        used = np.abs(weights) > _CLOSE * np.abs(weights).max()
        points = np.where(used, (np.abs(along_ramp) / np.where(used, np.abs(weights), 1) - 1) * m, 0)
        curvature = float(-added[0][1] @ weights / (weights @ weights))
        if np.abs(points - points.round()).max() > 0.01 or points.min() < -0.5 or points.max() > m - 0.5:
            return None
        is_curved = abs(curvature) * np.abs(weights).max() > _CLOSE * np.abs(weights).max() ** 2
        return cls(points.round().astype(np.intp), _tidy(weights * used), curvature * is_curved)


def _tidy(weights: Vector) -> Vector:
    """Sizes that differ only by rounding are made equal."""
    size = np.abs(weights).max()
    return np.where(np.abs(weights) > (1 - _CLOSE) * size, size * np.sign(weights), weights)


def has_coordinates(task: Task, declared: Declaration, d: int) -> bool:
    """Whether a free variable grows with the number of features, as w does. `declared` has d of them."""
    X = np.random.default_rng(0).normal(size=(task.points.shape[0], 2 if d == 1 else 1))
    try:
        both = declared, call(primal_of(task)[0], trial_on(task, X))
    except InputError:
        return True
    one, other = ({k: v.shape for k, v in without_definitions(each).variables.items()} for each in both)
    return one != other


class _Rows(NamedTuple):
    """The constraints near a point, a row each: excess + matrix @ step ≤ 0, or = 0."""

    matrix: Sparse
    excess: Vector
    is_equality: Mask
    multipliers: Vector


class _Flat:
    """A problem as a minimisation over one vector z."""

    def __init__(self, declared: Declaration) -> None:
        self.declared, self.variables = declared, declared.variables
        self.ends = np.cumsum([variable.size for variable in self.variables.values()])
        self.size = int(self.ends[-1])

    def joined(self, values: Values) -> Vector:
        return np.concatenate([np.ravel(values[name], "F") for name in self.variables])

    def _go_to(self, z: Vector) -> None:
        parts = zip(self.variables.items(), np.split(z, self.ends[:-1]), strict=True)
        assign(self.variables, {name: part.reshape(v.shape, order="F") for (name, v), part in parts})

    def _jacobian(self, expression: cp.Expression) -> Sparse:
        try:
            found = {variable.id: block for variable, block in expression.grad.items()}
        except (NotImplementedError, ValueError, TypeError):
            raise NoRule("CVXPY cannot differentiate it") from None
        if any(block is None for block in found.values()):
            raise NoRule("it has no gradient at α = 0")
        shapes = ((v.id, (v.size, expression.size)) for v in self.variables.values())
        blocks = (found.get(key, sparse.csr_array(shape)) for key, shape in shapes)
        return sparse.vstack(
            [sparse.csr_array(b if sparse.issparse(b) else np.atleast_2d(b)) for b in blocks]
        ).T

    def gradient(self, z: Vector) -> Vector:
        self._go_to(z)
        objective = self.declared.objective
        return (1 if objective.NAME == "minimize" else -1) * self._jacobian(objective.expr).toarray().ravel()

    def rows(self, z: Vector, multipliers: Values | None = None) -> _Rows:
        self._go_to(z)
        matrices, columns = [sparse.csr_array((0, self.size))], [np.empty((3, 0))]
        for name, item in self.declared.constraints.items():
            if not is_comparison(item):
                raise NoRule(f"its constraint {name!r} is not written with <=, >= or ==")
            matrices.append(self._jacobian(item.expr))
            parts = (
                item.expr.value,
                isinstance(item, cp.constraints.Equality),
                (multipliers or {}).get(name, 0),
            )
            columns.append(np.array([np.ravel(part, "F") + np.zeros(item.size) for part in parts]))
        matrix = sparse.vstack(matrices, format="csr")
        matrix.eliminate_zeros()
        excess, is_equality, found = np.hstack(columns)
        return _Rows(matrix, excess, is_equality > 0, found)


class _Offsets(NamedTuple):
    """o_j = bias + band · side_j."""

    bias: float
    band: float
    is_bias_free: bool  # whether a constraint lets the number move
    is_band_free: bool


@dataclass(eq=False)
class TypedDual:
    """The dual on the real points, which confirms the expansion, at the solver's answer."""

    task: Task
    declared: Declaration
    space: Space
    expansion: Expansion
    raw: Raw

    def model(self, bounds: Certificate, variables: Variables) -> tuple[Optimum, Score]:
        """Raises `NoRule` with the cause, unless the KKT conditions give one model."""
        task, family, is_sphere = self.task, self.task.family, bool(self.expansion.curvature)
        constant, (scale, level, tube) = self._kernel_constant(), self._targets_as_scores()
        offsets, beta = self._offsets(), scale * self._coefficients(self._z)
        (bias, band), ends = self._midpoints(offsets)
        offset = scale * bias + constant * beta.sum() - level
        alpha, scores = task.counted.signs * beta, self.space.scores(beta)
        if not is_sphere and self._cancels(beta):
            beta, scores = 0 * beta, self.space.scores(0 * beta)
            if not (constant or self._at_zero.any()):  # then only w sets the scale of b and ρ
                offset, band, ends = 0.0, 0.0, []
        f = scores.values + offset - is_sphere * self.space.diagonal
        numbers = {"offset": float(offset)}
        if family.has_targets:
            numbers["epsilon"] = tube = max(tube + abs(scale) * band * offsets.is_band_free, 0.0)
            slack = np.abs(task.counted.y - f) - tube
        else:
            if family.has_classes and not (tube or is_sphere):
                numbers["rho"] = tube = -scale * band * self._sides @ self._labels / np.abs(self._sides).sum()
            slack = tube - task.counted.signs * f
            slack = np.where(alpha < 0, np.abs(slack), slack)
        error = _DUST * max(abs(tube), float(np.abs(scores.values).max()) * (not family.has_classes))
        unit = 1 + is_sphere  # the score holds 2⟨c, x⟩
        w = self.space.combine(beta / unit)[0] if isinstance(self.space, LinearSpace) else None
        optimum = Optimum(
            self.raw.value,
            bounds,
            variables,
            {"w": Direction(w, beta / unit if w is None else None)},
            alpha / unit + 0.0,
            slack * (slack > error),
            error,
            alternatives=tuple({"offset": offset + scale * (end - bias)} for end in ends),
            recovered={name: float(value) for name, value in numbers.items()},
        )
        columns = Columns(np.array([[float(unit)]]), np.array([offset]), np.array([float(is_sphere)]), 1)
        return optimum, Score(("w",), columns, max(scores.norm_squared, 0.0), {"offset": 1.0}, 0.0)

    def _cancels(self, beta: Vector) -> bool:
        """Whether w = 0: ‖w‖² is lost in the rounding of βᵀKβ, so its direction is the solver's noise."""
        terms = np.abs(beta) @ np.sqrt(np.abs(self.space.diagonal))
        return bool(self.space.scores(beta).norm_squared <= EPS * terms**2)

    @cached_property
    def _flat(self) -> _Flat:
        return _Flat(without_definitions(self.declared) if self._is_typed else self.declared)

    @cached_property
    def _z(self) -> Vector:
        z = self._flat.joined(self.raw.variables)
        return np.where(np.abs(z) > _DUST * np.abs(z[self._used]).max(), z, 0.0)

    @cached_property
    def _used(self) -> Indices:
        return np.flatnonzero(self.expansion.weights)

    @cached_property
    def _points(self) -> Indices:
        return self.expansion.points[self._used]

    @cached_property
    def _weights(self) -> Vector:
        return self.expansion.weights[self._used]

    @cached_property
    def _labels(self) -> Vector:
        counted = self.task.counted
        return (counted.y if self.task.family.has_targets else counted.signs)[self._points]

    @cached_property
    def _sides(self) -> Vector:
        """Which edge of the margin or of the tube each entry belongs to."""
        if not self.task.family.has_targets:
            return self._labels * self.task.family.has_classes
        is_paired = np.bincount(self._points)[self._points] > 1
        z = self._z[self._used]
        return np.sign(self._weights) * np.where(is_paired, np.sign(z.sum()) or 1, np.sign(z))

    def _coefficients(self, z: Vector) -> Vector:
        return np.bincount(self.expansion.points, self.expansion.weights * z, len(self.space)).astype(float)

    @cached_property
    def _at_zero(self) -> Vector:
        return self._flat.gradient(np.zeros(self._flat.size))

    def _kernel_constant(self) -> float:
        """What the dual adds to K, for a penalised bias. Otherwise h must not tie two points together."""
        rng, found = np.random.default_rng(0), []
        size = np.abs(self._z).max() + np.abs(self._at_zero).max() / (self.space.diagonal.max() or 1)
        half = rng.permutation(len(self.space)) % 2 == 0
        for moves in (half[self.expansion.points], ~half[self.expansion.points]):
            signs = np.sign(self.expansion.weights)
            beta = self._coefficients(z := size * rng.uniform(1, 2, len(moves)) * moves * signs)
            if not (beta.any() and (still := ~moves[self._used]).any()):
                continue
            change = ((self._flat.gradient(z) - self._at_zero)[self._used] / self._weights)[still]
            rest = change / beta.sum() - self.space.scores(beta / beta.sum()).values[self._points[still]]
            found.append(rest)
        rest = np.concatenate(found or [[0.0]])
        allowed = _CLOSE * (self.space.diagonal.max() + np.abs(rest).max())
        if np.ptp(rest) > allowed or rest.mean() < -allowed:
            raise NoRule(_NOT_QUADRATIC)
        return float(rest.mean()) if rest.mean() > allowed else 0.0

    def _targets_as_scores(self) -> tuple[float, float, float]:
        """The score is scale · (g + bias) − level. The last number is the margin's 1, or the tube's ε."""
        family, targets, y = self.task.family, -self._at_zero[self._used] / self._weights, self._labels
        beta, wrong = self._coefficients(self._z), NoRule(_WRONG_TARGETS[family.task])
        if np.delete(self._at_zero, self._used).any() and self._is_typed:
            raise NoRule("its linear term has a variable that is not in its quadratic term")
        allowed, pull = _CLOSE * np.abs(targets).max(), float(self.task.counted.signs @ beta)
        if curvature := self.expansion.curvature:
            rest = targets - curvature * self.space.diagonal[self._points]
            if family.has_targets or np.ptp(rest) > allowed:
                raise wrong
            if self._is_typed and (abs(beta.sum() / (2 * curvature) - 1) > 1e-4 or pull * curvature < 0):
                raise NoRule(
                    "its centre is no weighted mean of the points, as in Σ α_i K_ii − αᵀKα, Σ α_i = 1"
                )
            return 1 / curvature, float(rest.mean()) / curvature, 0.0
        if family.has_targets:
            centres = (
                np.bincount(self._points, targets)[self._points] / np.bincount(self._points)[self._points]
            )
            slope, tubes = float(centres @ y / (y @ y or 1)), (centres - targets) * self._sides
            if not slope or np.abs(centres - slope * y).max() > allowed or tubes.min() < -allowed:
                raise wrong
            return 1 / slope, 0.0, self._tube() / abs(slope)
        if np.ptp(targets * y) > allowed:
            raise wrong
        slope = float(np.mean(targets * y))
        if self._is_typed and not (pull * (slope or pull) > 0 and self._has_moved):
            raise NoRule(
                "its optimum is α = 0, or has the wrong sign. Look for a wrong sign or a missing sum"
            )
        if slope:
            return (1 / slope, 0.0, 1.0) if family.has_classes else (1 / slope, 1.0, 0.0)
        scale = (np.sign(pull) or 1) / np.abs(self._weights).max()  # nothing sets it, so w = Σ α_i y_i x_i
        if self._is_typed and (scale * self.task.counted.signs * beta).min() < -_DUST * abs(scale * pull):
            raise wrong
        return float(scale), 0.0, 0.0

    @property
    def _is_typed(self) -> bool:
        return self.declared.task is None

    @property
    def _has_moved(self) -> bool:
        """Whether the answer is more than what a solver leaves of α = 0."""
        z = self._z[self._used]
        reach = np.abs(self._at_zero[self._used]).max() / np.abs(self._weights).max() ** 2
        rows = self._flat.rows(np.zeros(self._flat.size))
        widths = np.abs(rows.excess[rows.excess != 0]) / abs(rows.matrix).max() if rows.matrix.nnz else []
        least = min([reach / (self.space.diagonal.max() or 1) if reach else np.inf, *widths])
        return bool(np.isfinite(least) and np.abs(z).sum() > _DUST * least)

    def _tube(self) -> float:
        """The slope of ε Σ (α_i + α*_i), or of ε ‖α‖₁, at 0."""
        step = np.zeros(self._flat.size)
        step[self._used] = 1e-200 * (np.sign(self._z.sum()) or 1)
        right, left = (self._flat.gradient(sign * step)[self._used] / self._weights for sign in (1, -1))
        if np.bincount(self._points).max() == 1:
            return float(np.abs(right - left).mean() / 2)
        return float(np.mean(right * self._sides))

    @cached_property
    def _rows(self) -> _Rows:
        return self._flat.rows(self._z, self.raw.multipliers)

    @cached_property
    def _sums(self) -> Indices:
        """The rows that hold more than one point."""
        entries = self._rows.matrix[:, self._used].tocoo()
        pairs = np.unique(np.column_stack([entries.row, self._points[entries.col]]), axis=0)
        is_sum = np.bincount(pairs[:, 0], minlength=entries.shape[0]) > 1
        return np.flatnonzero(is_sum | (self._rows.is_equality & (len(self.space) == 1)))

    def _offsets(self) -> _Offsets:
        rows, basis = self._rows, np.column_stack([np.ones(len(self._used)), self._sides])
        total, free, uneven = np.zeros(2), np.zeros(2, bool), False
        patterns = []
        for at in self._sums:
            pattern = rows.matrix[[at]].toarray()[0, self._used] / self._weights
            size = np.abs(pattern).max()
            if not rows.is_equality[at] and -rows.excess[at] > _DUST * np.abs(pattern * self._weights) @ abs(
                self._z[self._used]
            ):
                continue
            parts = np.linalg.lstsq(basis, pattern)[0]
            parts[np.abs(parts) < _CLOSE * size] = 0
            fits = np.abs(basis @ parts - pattern).max() <= _CLOSE * size
            along = pattern * (self._sides if self._sides.any() else 1)
            if fits and (rows.is_equality[at] or not parts.all()):
                total += rows.multipliers[at] * parts
                patterns += [parts / size] * bool(rows.is_equality[at] or parts[1])
            elif rows.is_equality[at] or along.min() < 0 < along.max():
                raise NoRule("a constraint on a sum adds a term to the score that is unknown at a new point")
            else:  # it limits some of the multipliers together, as a slack that those points share does
                uneven = True
        if patterns:
            span = np.array(patterns).T
            free = np.abs(span @ np.linalg.pinv(span, _CLOSE) - np.eye(2)).max(axis=0) < _CLOSE
        if uneven and not free[0] and self._is_typed:
            raise NoRule(
                "its sums over some of the points may stand for a bias or for slack. Write them with =="
            )
        has_no_level = not (self.expansion.curvature or self._at_zero.any() or total.any())
        if has_no_level and self._is_typed:
            raise NoRule("it has neither a linear term nor a constraint on Σ α_i, so nothing sets a boundary")
        return _Offsets(float(total[0]), float(total[1]), bool(free[0]), bool(free[1]))

    def _midpoints(self, offsets: _Offsets) -> tuple[tuple[float, float], list[float]]:
        """The bias and the band in the middle of those that meet the KKT conditions, and the bias's ends."""
        rows, z, kept = self._rows, self._z, ((offsets.bias, offsets.band), list[float]())
        local = np.setdiff1d(np.arange(len(rows.excess)), self._sums)
        bounds = rows.matrix[local]
        is_linear = all(c.expr.is_affine() or c.size > 1 for c in self._flat.declared.constraints.values())
        if not (offsets.is_bias_free and is_linear) or np.diff(bounds.indptr).max(initial=0) > 1:
            return kept
        entries, near = bounds.tocoo(), _DUST * np.abs(z).max()
        lower, upper = (
            self._flat.joined({name: attribute_bounds(v)[end] for name, v in self._flat.variables.items()})
            for end in (0, 1)
        )
        can_fall, can_rise = z - lower > near, upper - z > near
        is_tight = -rows.excess[local][entries.row] <= near * np.abs(entries.data)
        is_fixed = rows.is_equality[local][entries.row]
        can_rise[entries.col[is_tight & ((entries.data > 0) | is_fixed)]] = False
        can_fall[entries.col[is_tight & ((entries.data < 0) | is_fixed)]] = False
        of_sums, step = rows.multipliers[self._sums] @ rows.matrix[self._sums], 1e-200 * (z == 0)
        # The change of o_j at which z_j would start to move. At a corner each direction has its own.
        rise, fall = (
            -(self._flat.gradient(z + s * step) + of_sums)[self._used] / self._weights for s in (1, -1)
        )
        can_rise, can_fall, positive = can_rise[self._used], can_fall[self._used], self._weights > 0
        rise, fall = np.where(can_rise, rise, np.nan), np.where(can_fall, fall, np.nan)
        least, most = np.where(positive, rise, fall), np.where(positive, fall, rise)

        def interval(members: Mask) -> Interval:
            ends = np.nanmax([-np.inf, *least[members]]), np.nanmin([np.inf, *most[members]])
            return (float(ends[0]), float(ends[1])) if ends[0] < ends[1] else (0.0, 0.0)

        groups = (
            [self._sides > 0, self._sides <= 0] if offsets.is_band_free else [np.ones(len(least), bool)] * 2
        )
        above, below = map(interval, groups)
        band = offsets.band + (midpoint(above) - midpoint(below)) / 2
        if band * offsets.band < 0:  # an inequality's multiplier has one sign
            return kept
        ends = [offsets.bias + (above[end] + below[end]) / 2 for end in (0, 1)]
        return (offsets.bias + (midpoint(above) + midpoint(below)) / 2, band), ends
