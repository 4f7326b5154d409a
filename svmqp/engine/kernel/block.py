"""Solving one working set, whose kernel matrix is at hand."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from svmqp.data.arrays import Matrix, Vector
from svmqp.engine.kernel.newton import newton_nanoseconds, newton_step
from svmqp.engine.kernel.part import Part
from svmqp.optimality.program import NO_GROUP, Groups

_ROUNDS = 12
_CACHED_ROWS = 1200  # in a larger working set, a pair step waits for memory and takes three times as long
_LONGEST_CALL = 2e8  # nanoseconds


def step_pairs(
    K: Matrix,
    beta: Vector,
    low: Vector,
    high: Vector,
    slopes: Vector,
    groups: Groups,
    tolerance: float,
    most: int,
) -> int:
    """Sequential minimal optimisation, in place, until no violation exceeds `tolerance`. Returns the steps.

    Each step raises a group's row with the highest slope, and lowers the partner with which the dual gains
    most. The groups, numbered from 0, take turns.
    """
    diagonal, solved = np.diag(K), 0
    least = 1e-14 * max(diagonal.max(), 1e-250)
    members = groups == np.arange(groups.max() + 1)[:, None]
    bars = np.where(members & (beta < high), 0, -np.inf), np.where(members & (beta > low), 0, np.inf)
    for count, (rise_bar, fall_bar) in zip(range(most), cycle(zip(*bars, strict=True))):
        heights = slopes + rise_bar
        i = heights.argmax()
        drop = np.maximum(heights[i] - (slopes + fall_bar), 0)
        solved = solved + 1 if drop.max() <= tolerance else 0
        if solved == len(members):
            return count
        if solved:
            continue
        bend = np.maximum(diagonal - 2 * K[i] + diagonal[i], least)
        j = (drop / np.sqrt(bend)).argmax()
        rise, fall = high[i] - beta[i], beta[j] - low[j]
        step = min(drop[j] / bend[j], rise, fall)
        beta[i] = high[i] if step == rise else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == fall else max(beta[j] - step, low[j])
        slopes -= step * (K[i] - K[j])
        for k in (i, j):
            rise_bar[k] = 0 if beta[k] < high[k] else -np.inf
            fall_bar[k] = 0 if beta[k] > low[k] else np.inf
    return most


@dataclass(frozen=True)
class BlockSolver:
    compiled: bool
    out_of_time: Callable[[], bool]

    def step_nanoseconds(self, rows: int) -> float:
        return 50 + 1.2 * rows if self.compiled else 15_000 + 10.0 * rows

    def pairs(self, K: Matrix, part: Part, tolerance: float, most: int) -> int:
        loop = step_pairs
        if self.compiled:
            from svmqp.engine.compiled import pairs

            loop = pairs.step_pairs
        most = min(most, int(_LONGEST_CALL / self.step_nanoseconds(len(part))))
        groups = part.group_of
        if groups.min() > NO_GROUP:
            return loop(
                K, part.beta, part.low, part.high, part.slopes, groups - groups.min(), tolerance, most
            )
        # Rows in no equality get one, with an extra row that has no bounds and no effect on the dual.
        vectors = (part.beta, part.low, part.high, part.slopes)
        beta, low, high, slopes = map(np.append, vectors, (0, -np.inf, np.inf, 0))
        groups = np.append(groups - NO_GROUP, np.int8(0))
        steps = loop(np.pad(K, (0, 1)), beta, low, high, slopes, groups, tolerance, most)
        part.beta[:], part.slopes[:] = beta[:-1], slopes[:-1]
        return steps

    def pairs_and_newton(self, K: Matrix, part: Part, tolerance: float) -> None:
        """Give each method the same time in turn: pairs choose the free rows, and Newton settles them."""
        for _ in range(_ROUNDS):
            share = newton_nanoseconds(len(part.free())) / self.step_nanoseconds(len(part))
            share /= 3 if len(part) > _CACHED_ROWS else 1
            most = min(int(share) + 20, int(_LONGEST_CALL / self.step_nanoseconds(len(part))))
            if self.pairs(K, part, tolerance, most) < most or self.out_of_time():
                return
            newton_step(K, part, self.out_of_time)
