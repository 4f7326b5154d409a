"""An exact active-set method. It only proposes a point: `Optimum` checks it.

The working multipliers are independent, so their KKT system has one solution. Every other one is held where
it is, which need not be at a bound: that is how a degenerate problem keeps a feasible α.
"""

from collections.abc import Sequence

from flint import fmpq, fmpq_mat, fmpz, fmpz_mat, nmod_mat

from svmqp.optimality.program import NO_GROUP
from svmqp.proof.exact_dual import ExactDual
from svmqp.proof.exact_gram import Gram
from svmqp.proof.rationals import ZERO, Budget, Unproved, dot

_PRIME = 2**61 - 1
_EXERCISE_POINTS = 40  # up to here somebody may read α, so it is worth a solve per point to keep it short


def search(dual: ExactDual, gram: Gram, beta: list[fmpq], budget: Budget) -> list[fmpq]:
    """An optimal β, from a feasible one."""
    state = _ExactActiveSet(dual, gram, list(beta), budget)
    while True:
        budget.spend("correcting the active set")
        if state.advance() and not state.admit():
            break
    if len(gram) <= _EXERCISE_POINTS:
        state.reach_vertex()
    return state.beta


class _ExactActiveSet:
    def __init__(self, dual: ExactDual, gram: Gram, beta: list[fmpq], budget: Budget) -> None:
        self.dual, self.gram, self.beta, self.budget = dual, gram, beta, budget
        # The Hessian K + diag(d) is held in whole numbers, over `stretch` times the kernel's denominator.
        column, self.stretch = fmpq_mat([[d * gram.denominator] for d in dual.diagonal_term]).numer_denom()
        self.diagonal = column.entries()
        self.working = self._independent(dual.free(beta))
        self._require_affordable(len(self.working))
        self.slopes = self._slopes()
        self.stalled = False

    def advance(self) -> bool:
        """Move towards the optimum over the working multipliers. True once it is reached."""
        offsets = self._offsets()
        return all(self.slopes[k] == offsets[self.dual.groups[k]] for k in self.working) or self._step()

    def reach_vertex(self) -> None:
        """Among the optimal α, move to one that the data fix: a held multiplier has a float's digits."""
        for k in sorted(self.dual.free(self.beta) - set(self.working)):
            self.working.append(k)
            self._step()

    def admit(self) -> bool:
        """Add a multiplier that breaks the optimality conditions to the working ones. False if none does."""
        slopes, offsets = self.slopes, self._offsets()
        excess: dict[int, fmpq] = {}
        for group, members in self.dual.members.items():
            rising, falling = (self.dual.movable(self.beta, members, way) for way in (1, -1))
            if group in offsets or falling:
                b = offsets[group] if group in offsets else min(slopes[k] for k in falling)
                excess |= {k: slopes[k] - b for k in rising if slopes[k] > b}
                excess |= {k: b - slopes[k] for k in falling if slopes[k] < b}
        if excess:  # after a step of length 0, Bland's rule prevents cycling
            self.working.append(min(excess) if self.stalled else max(excess, key=excess.__getitem__))
        return bool(excess)

    def _slopes(self) -> list[fmpq]:
        return self.dual.slopes(
            self.beta, self.gram.scores(self.dual.coefficients(self.beta, len(self.gram)))
        )

    def _offsets(self) -> dict[int, fmpq]:
        """The offset of each group that has a working multiplier, if those are at their optimum."""
        return {self.dual.groups[k]: self.slopes[k] for k in self.working} | {NO_GROUP: ZERO}

    def _step(self) -> bool:
        change, endless = self._direction()
        reaches = [
            (room / abs(step), k)
            for k, step in zip(self.working, change, strict=True)
            if step and (room := self.dual.room(self.beta, k, 1 if step > 0 else -1)) is not None
        ]
        if endless and not reaches:
            if dot(change, [self.slopes[k] for k in self.working]):
                raise Unproved(
                    "Read exactly, the dual is unbounded: the classes cannot be separated, or the "
                    "constraints contradict each other."
                )
            # The whole ray is optimal. Follow it until the newest multiplier is 0.
            reaches = [(abs(self.beta[self.working[-1]]), self.working[-1])]
        blocked = bool(reaches) and (endless or min(reaches)[0] < 1)
        length = min(reaches)[0] if blocked else fmpq(1)
        for k, step in zip(self.working, change, strict=True):
            self.beta[k] += length * step
        if blocked:
            self.working.remove(min(reaches)[1])
        self.stalled = not length
        if length and not endless:
            self.slopes = self._slopes()
        return not blocked

    def _direction(self) -> tuple[list[fmpq], bool]:
        """Newton's step or, if the newest multiplier depends on the others, a ray that leaves w as it is."""
        H = self._hessian(self.working)
        slopes, newest = [self.slopes[k] for k in self.working], self.working[-1]
        try:
            return self._solve(H, [slope * self.gram.denominator * self.stretch for slope in slopes]), False
        except ZeroDivisionError:
            others = self._solve([row[:-1] for row in H[:-1]], [-value for value in H[-1][:-1]], newest)
            ray = [*others, fmpq(1)]
            uphill = dot(ray, slopes) or -self.beta[newest]
            return (ray if uphill > 0 else [-step for step in ray]), True

    def _hessian(self, chosen: list[int], *, definite: bool = False) -> list[list[fmpz]]:
        points = [self.dual.points[k] for k in chosen]
        K = self.gram.definite_block(points) if definite else self.gram.block(points, points)
        H: list[list[fmpz]] = (K * self.stretch).tolist()
        for place, k in enumerate(chosen):
            H[place][place] += self.diagonal[k]
        return H

    def _solve(
        self, H: list[list[fmpz]], right: Sequence[fmpq | fmpz], making_room_for: int | None = None
    ) -> list[fmpq]:
        """The x with Hx + b_G = right, over the first working multipliers, that keeps the sum of each group.

        With `making_room_for`, the sums are kept when that multiplier rises by 1.
        """
        n, groups = len(H), [self.dual.groups[k] for k in self.working[: len(H)]]
        if not n:
            return []
        present = sorted(set(groups) - {NO_GROUP})
        A = [[fmpz(int(own == group)) for own in groups] for group in present]
        sums = [-int(making_room_for is not None and self.dual.groups[making_room_for] == g) for g in present]
        column, below = fmpq_mat([[value] for value in [*right, *map(fmpz, sums)]]).numer_denom()
        self._require_affordable(n, below.bit_length())
        top = [[*row, *(line[place] for line in A)] for place, row in enumerate(H)]
        system = fmpz_mat([*top, *(line + [fmpz(0)] * len(A) for line in A)])
        return [value / below for value in system.solve(column).entries()[:n]]

    def _require_affordable(self, n: int, right_bits: int = 0) -> None:
        bits = self.gram.bits + self.stretch.bit_length() + 16
        length = n * bits + right_bits
        seconds = 4e-10 * n * n * length * (1 + bits / 64) + 2e-9 * n * length**1.5
        self.budget.spend(f"solving {n:,} equations exactly", seconds, n * length)

    def _independent(self, free: set[int]) -> list[int]:
        """Rows that are independent modulo a prime are independent. Those far from a bound come first."""
        if not free:
            return []
        n = len(free)
        job = f"ranking {n:,} free multipliers"
        self.budget.spend(job, 2e-6 * n * n + 1e-9 * n**3, n * n * (100 + self.gram.bits))
        chosen = sorted(free, key=self._clearance, reverse=True)
        groups = [self.dual.groups[k] for k in chosen]
        together = [[int(first == second != NO_GROUP) for second in groups] for first in groups]
        lifted = fmpz_mat(self._hessian(chosen, definite=True)) + fmpz_mat(together)
        reduced, rank = nmod_mat(lifted, _PRIME).rref()
        return [chosen[next(j for j in range(i, n) if int(reduced[i, j]))] for i in range(rank)]

    def _clearance(self, k: int) -> fmpq:
        rooms = (self.dual.room(self.beta, k, way) for way in (1, -1))
        return min((room for room in rooms if room is not None), default=abs(self.beta[k]))
