"""A primal whose derived dual fits the common shape: its program, and the way back to its variables."""

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Vector
from svmqp.data.totals import largest, over_blocks
from svmqp.duality.shape import Shape
from svmqp.kernels.space import LinearSpace, space_of
from svmqp.optimality.certificate import Certificate, Certified
from svmqp.optimality.offset import midpoint
from svmqp.optimality.program import Program
from svmqp.optimality.recovery import anchor_shift, direction_and_bias
from svmqp.optimality.task import Task
from svmqp.solving.primal.model import Direction, Found


class Structure(NamedTuple):
    """What the programs of all the blocks have in common."""

    can_move: bool  # with Σ s_k α_k = 0, moving the points or the targets changes only the offsets
    level: float  # taken out of targets that are far from 0, which keeps their digits
    optional: tuple[bool, ...]  # whether they need lower, diagonal_term, points and groups


@dataclass(frozen=True, eq=False)
class ShapedTask(Task):
    shape: Shape = field(kw_only=True)
    whole: Structure | None = field(default=None, kw_only=True)  # if this task is one of several blocks

    @property
    def collapsed(self) -> bool:
        return False

    @cached_property
    def active(self) -> np.ndarray:
        """The shape's multipliers that are free to move, and so belong to the program."""
        return np.flatnonzero((self.shape.upper > self.shape.lower) | (self.shape.upper != 0))

    @cached_property
    def structure(self) -> Structure:
        if self.whole is not None:
            return self.whole
        shape, at = self.shape, self.active
        levels, sums = shape.signs * shape.linear, len(shape.totals)
        needs = (
            shape.lower[at].any(),
            shape.diagonal[at].any(),
            not np.array_equal(shape.rows[at], np.arange(len(self.rows))),
            sums > 1 or (shape.groups[at] != sums - 1).any(),
        )
        found = np.array([levels.max(), -levels.min(), (shape.groups < 0).any(), *needs])
        above, below, loose, *optional = over_blocks(found, largest).tolist()
        can_move, middle = not (loose or sum(shape.totals) or shape.kernel_constant), (above - below) / 2
        level = middle if can_move and abs(middle) > 10 * (above + below) else 0.0
        return Structure(can_move, level, tuple(map(bool, optional)))

    @cached_property
    def program(self) -> Program:
        shape, at, sample = self.shape, self.active, self.counted
        (can_move, level, optional), signs = self.structure, shape.signs[at]
        constant = shape.kernel_constant
        space = (
            space_of(sample.kernel, sample.X, constant=constant)
            if constant
            else sample.space(centre=can_move)
        )
        vectors = zip((shape.lower, shape.diagonal, shape.rows, shape.groups), optional, strict=True)
        lower, diagonal, rows, groups = (vector[at] if needed else None for vector, needed in vectors)
        linear, sums = shape.linear[at] - level * signs, tuple(map(float, shape.totals))
        return Program(space, signs, linear, shape.upper[at], sums, lower, diagonal, rows, groups)

    def bounds(self, point: Certified) -> Certificate:
        """The certificate in the primal's own scale."""
        shape, bounds = self.shape, point.certificate
        ends = sorted(shape.scale * end + shape.constant for end in (bounds.lower, bounds.upper))
        rounding = 2 * EPS * abs(shape.constant)
        return replace(bounds, lower=ends[0] - rounding + 0.0, upper=ends[1] + rounding)

    def scores(self, point: Certified) -> tuple[Vector, Vector | None, float, float]:
        """⟨v, φ(x_i)⟩, v under the linear kernel, ‖v‖², and what must be added to the program's offsets."""
        space = self.program.space
        v, bias = direction_and_bias(self.program, point)
        norm_squared = point.scores.norm_squared - (bias**2 / space.constant if space.constant else 0)
        origin = space.origin if isinstance(space, LinearSpace) else None
        shift = -anchor_shift(self, point) if origin is None or v is None else float(v @ origin)
        return point.scores.values - bias + shift, v, max(norm_squared, 0.0), self.structure.level - shift

    def _variables(
        self, point: Certified, offsets: tuple[float, ...], with_slacks: bool = True
    ) -> dict[str, Vector]:
        """The primal's variables at the certified primal point.

        The recovery rule takes a squared slack or a penalised bias from α, which is far less accurate than
        that point. So it is given the α that the point itself implies.
        """
        shape, program, constant = self.shape, self.program, self.shape.kernel_constant
        scores, _, norm_squared, shift = self.scores(point)
        bias = direction_and_bias(program, point)[1]

        def recovered(alpha: Vector, moved: float) -> dict[str, Vector]:
            every = np.zeros(len(shape.signs))
            every[self.active] = alpha
            own = shape.multiple * (scores + moved), shape.multiple**2 * norm_squared
            return shape.recovery(every, np.add(offsets, shift), *own, with_slacks)

        alpha = point.scale * point.alpha
        if (curvature := program.diagonal_term) is not None:
            best = self._shortfall(point, offsets) / np.where(curvature > 0, curvature, 1)
            alpha = np.where(curvature > 0, np.clip(best, program.least, program.price), alpha)
        if not constant:
            return recovered(alpha, 0.0)
        # The bias is Σ s_k α_k, which cancels. On a grid that sum is exact, and the rest is added after.
        grid = math.ulp(4 * over_blocks(float(np.abs(alpha).sum())))
        alpha = np.round(alpha / grid) * grid
        missed = bias - constant * over_blocks(float(program.signs @ alpha))
        variables = recovered(alpha, missed)
        if share := missed / constant / over_blocks(len(alpha)):
            step = math.ceil(abs(share) / grid) * grid
            for name, value in recovered(alpha + program.signs * step, 0.0).items():
                if np.ndim(value) == 0:
                    variables[name] = variables[name] + (value - variables[name]) * (share / step)
        return variables

    def _shortfall(self, point: Certified, offsets: tuple[float, ...]) -> Vector:
        program = self.program
        return program.signs * (program.breakpoints(point.scores.values) - program.offset_of(offsets))

    def found(self, point: Certified) -> Found:
        shape, program = self.shape, self.program
        v = self.scores(point)[1]
        middle = tuple(map(midpoint, point.intervals))
        ends = [[end for end in set(interval) if math.isfinite(end)] for interval in point.intervals]
        corners = (corner for corner in itertools.product(*ends) if corner != middle)
        others = (self._variables(point, corner, with_slacks=False) for corner in corners)
        coefficients = shape.multiple * program.coefficients(point.alpha)
        weights = point.scale * program.coefficients(point.alpha) if v is None else None
        direction = Direction(v, weights, point.precise).times(shape.multiple)
        vector = {} if direction.w is None else {shape.vector: direction.w}
        slack, boundary = self._slack(point, middle)
        return Found(
            shape.scale * point.value + shape.constant,
            self.bounds(point),
            {**vector, **self._variables(point, middle)},
            {shape.vector: direction},
            self.counted.signs * coefficients + 0.0,
            slack,
            tuple({**other} for other in others if shape.holds(other)),
            boundary,
            point,
        )

    def _slack(self, point: Certified, offsets: tuple[float, ...]) -> tuple[Vector, float]:
        """How far each point is from meeting its constraints, and the error of that at the boundary."""
        program, scale = self.program, abs(self.shape.multiple)
        offset, shortfall = program.offset_of(offsets), self._shortfall(point, offsets)
        rounding = program.at_multipliers(point.scores.error) + EPS * np.abs(program.linear_term + offset)
        # Without a diagonal term, a multiplier strictly between its bounds has no shortfall.
        curved = 0.0 if program.diagonal_term is None else program.diagonal_term
        exact = program.is_free(point.alpha) & (curved == 0)
        error = 2 * float(np.abs(shortfall[exact]).max(initial=0)) + 800 * float(
            np.median(rounding) if len(program) else 0
        )
        paid = np.where(np.asarray(program.least) < 0, np.abs(shortfall), shortfall)
        return scale * program.per_point(np.where(paid > error, paid, 0.0)), scale * error
