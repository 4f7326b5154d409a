"""The common dual in rationals, written in β = yα, and its optimality conditions.

    max  Σ gain_i β_i − ½ βᵀKβ    subject to  low ≤ β ≤ high,  Σβ = Δ,    with gain = yq

The slope along β_i is kink_i = gain_i − (Kβ)_i. A feasible β is optimal exactly if some b lies above the kink
of every row that can rise and below that of every row that can fall. Those b are the optimal offsets.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from flint import fmpq

from svmqp.data.arrays import Vector
from svmqp.optimality.exact.budget import Unproved
from svmqp.optimality.exact.rationals import decimal
from svmqp.optimality.task import Family, Task

Bound = fmpq | None  # None is no bound
_AT_PRICE = 1 - 1e-14


@dataclass(frozen=True, eq=False)
class Dual:
    signs: list[int]
    price: Sequence[Bound]
    gain: list[fmpq]
    total: int  # Δ
    scale: fmpq  # the textbook's α over this one: Σu for a collapsed SVDD, and otherwise 1

    def room(self, beta: list[fmpq], row: int, direction: int) -> Bound:
        """How far β_row can go up (+1) or down (−1)."""
        alpha, price = self.signs[row] * beta[row], self.price[row]
        if direction != self.signs[row]:
            return alpha
        return None if price is None else price - alpha

    def movable(self, beta: list[fmpq], direction: int, least: Bound = None) -> list[int]:
        """The rows that have room, or more room than `least`, in that direction."""
        rooms = (self.room(beta, row, direction) for row in range(len(beta)))
        return [row for row, room in enumerate(rooms) if room is None or room > (least or 0)]

    def free(self, beta: list[fmpq]) -> set[int]:
        return set(self.movable(beta, 1)) & set(self.movable(beta, -1))

    def is_feasible(self, beta: list[fmpq]) -> bool:
        rooms = (self.room(beta, row, way) for row in range(len(beta)) for way in (1, -1))
        return sum(beta) == self.total and all(room is None or room >= 0 for room in rooms)

    def kinks(self, scores: list[fmpq]) -> list[fmpq]:
        return [gain - score for gain, score in zip(self.gain, scores, strict=True)]

    def offsets(self, beta: list[fmpq], kinks: list[fmpq], least: Bound = None) -> tuple[Bound, Bound]:
        return (
            max((kinks[row] for row in self.movable(beta, 1, least)), default=None),
            min((kinks[row] for row in self.movable(beta, -1, least)), default=None),
        )

    def feasible_near(self, alpha: Vector) -> list[fmpq]:
        """An exactly feasible β: a bound where α is at one, with the equality restored on the others."""
        beta: list[fmpq] = []
        for sign, price, value in zip(self.signs, self.price, alpha / float(self.scale), strict=True):
            if price is not None and value >= float(price) * _AT_PRICE:
                beta.append(sign * price)
            else:
                beta.append(sign * decimal(max(value, 0)))
        missing = self.total - sum(beta, fmpq(0))
        free = self.free(beta)
        for row in sorted(range(len(beta)), key=lambda row: (row not in free, -alpha[row])):
            if not missing:
                break
            direction = 1 if missing > 0 else -1
            room = self.room(beta, row, direction)
            step = missing if room is None else direction * min(room, abs(missing))
            beta[row] += step
            missing -= step
        if not self.is_feasible(beta):
            raise Unproved("Read exactly, the dual has no feasible point.")
        return beta


def dual_of(task: Task, prices: list[fmpq] | None, diagonal: list[fmpq]) -> Dual:
    """Over `task.rows`. `prices` is None where there is no slack."""
    signs = [int(sign) for sign in task.sample.signs[task.rows]]
    scale = fmpq(1)
    if prices is not None and task.family is Family.SPHERE and sum(prices) < 1:
        if task.formulation == "svdd_dual":
            raise Unproved(
                "Each float is read as its shortest decimal, and then the prices sum to just under 1, so "
                "svdd_dual is infeasible. For a sum of exactly 1, give C=1 with reduction='mean'."
            )
        scale = sum(prices, fmpq(0))
    price: Sequence[Bound] = [None] * len(signs) if prices is None else [u / scale for u in prices]
    if task.family is Family.CLASSIFIER:
        return Dual(signs, price, [fmpq(sign) for sign in signs], 0, scale)
    gain = [square / 2 if task.family is Family.SPHERE else fmpq(0) for square in diagonal]
    return Dual(signs, price, gain, 1, scale)
