"""An exact active-set method. It only proposes a point: `optimum.py` checks it.

The working rows are affinely independent in feature space, so their KKT system has one solution. Every other
row is held where it is, which need not be at a bound: that is how a degenerate problem keeps a feasible α.
"""

from flint import fmpq, fmpq_mat, fmpz_mat, nmod_mat

from svmqp.optimality.exact.budget import Budget, Unproved
from svmqp.optimality.exact.dual import Dual
from svmqp.optimality.exact.gram import Gram

_PRIME = 2**61 - 1
_EXERCISE_ROWS = 40  # up to here somebody may read α, so it is worth a solve per row to keep it short


def search(dual: Dual, gram: Gram, beta: list[fmpq], budget: Budget) -> list[fmpq]:
    """An optimal β, from a feasible one."""
    state = _ActiveSet(dual, gram, list(beta), budget)
    while True:
        budget.spend("correcting the active set")
        if state.advance() and not state.admit():
            break
    if len(beta) <= _EXERCISE_ROWS:
        state.reach_vertex()
    return state.beta


class _ActiveSet:
    def __init__(self, dual: Dual, gram: Gram, beta: list[fmpq], budget: Budget) -> None:
        self.dual, self.gram, self.beta, self.budget = dual, gram, beta, budget
        self.working = self._independent(dual.free(beta))
        self._require_affordable(len(self.working))
        self.kinks = dual.kinks(gram.scores(beta))
        self.stalled = False

    def advance(self) -> bool:
        """Move towards the optimum over the working rows. True once it is reached."""
        return len({self.kinks[row] for row in self.working}) < 2 or self._step()

    def reach_vertex(self) -> None:
        """Among the optimal α, move to one that the data fix: a held row still has a float's digits."""
        for row in sorted(self.dual.free(self.beta) - set(self.working)):
            self.working.append(row)
            self._step()

    def _step(self) -> bool:
        change, endless = self._direction()
        reaches = [
            (room / abs(step), row)
            for row, step in zip(self.working, change, strict=True)
            if step and (room := self.dual.room(self.beta, row, 1 if step > 0 else -1)) is not None
        ]
        if endless and not reaches:
            raise Unproved("Read exactly, the classes cannot be separated: the dual is unbounded.")
        blocked = bool(reaches) and (endless or min(reaches)[0] < 1)
        length = min(reaches)[0] if blocked else fmpq(1)
        for row, step in zip(self.working, change, strict=True):
            self.beta[row] += length * step
        if blocked:
            self.working.remove(min(reaches)[1])
        self.stalled = not length
        if length and not endless:
            self.kinks = self.dual.kinks(self.gram.scores(self.beta))
        return not blocked

    def admit(self) -> bool:
        """Add a row that breaks the optimality conditions to the working ones. False if none does."""
        rising, falling = self.dual.movable(self.beta, 1), self.dual.movable(self.beta, -1)
        if not (rising and falling):
            return False
        top, bottom = max(rising, key=self.kinks.__getitem__), min(falling, key=self.kinks.__getitem__)
        if self.kinks[top] <= self.kinks[bottom]:
            return False
        b = self.kinks[self.working[0] if self.working else bottom]
        if self.stalled:  # Bland's rule, against cycling
            wanting = [row for row in rising if self.kinks[row] > b]
            self.working.append(min(wanting + [row for row in falling if self.kinks[row] < b]))
        else:
            self.working.append(top if self.kinks[top] - b >= b - self.kinks[bottom] else bottom)
        return True

    def _direction(self) -> tuple[list[fmpq], bool]:
        """Newton's step or, if the newest row depends on the others, a ray along which w stays the same."""
        K = self.gram.block(self.working, self.working).tolist()
        slopes = [self.kinks[row] for row in self.working]
        try:
            return self._solve(K, [slope * self.gram.denominator for slope in slopes], 0), False
        except ZeroDivisionError:
            ray = [*self._solve([row[:-1] for row in K[:-1]], [-value for value in K[-1][:-1]], -1), fmpq(1)]
            return (ray if slopes[-1] > slopes[0] else [-step for step in ray]), True

    def _solve(self, K: list[list], right: list, total: int) -> list[fmpq]:
        """The x with Kx + b = right and Σx = total, for some b."""
        column, below = fmpq_mat([[value] for value in [*right, total]]).numer_denom()
        self._require_affordable(len(K), below.bit_length())
        system = fmpz_mat([*([*row, 1] for row in K), [1] * len(K) + [0]])
        return [value / below for value in system.solve(column).entries()[:-1]]

    def _require_affordable(self, n: int, right_bits: int = 0) -> None:
        bits = self.gram.bits + 16
        length = n * bits + right_bits
        seconds = 4e-10 * n * n * length * (1 + bits / 64) + 2e-9 * n * length**1.5
        self.budget.spend(f"solving {n:,} equations exactly", seconds, n * length)

    def _independent(self, free: set[int]) -> list[int]:
        """Rows that are independent modulo a prime are independent. Those far from a bound come first."""
        if not free:
            return []
        n = len(free)
        self.budget.spend(
            f"ranking {n:,} free rows", 2e-6 * n * n + 1e-9 * n**3, n * n * (100 + self.gram.bits)
        )
        rows = sorted(free, key=self._clearance, reverse=True)
        lifted = nmod_mat(self.gram.block(rows, rows), _PRIME) + nmod_mat(n, n, [1] * (n * n), _PRIME)
        reduced, rank = lifted.rref()
        return [rows[next(j for j in range(i, n) if int(reduced[i, j]))] for i in range(rank)]

    def _clearance(self, row: int) -> fmpq:
        return min(room for way in (1, -1) if (room := self.dual.room(self.beta, row, way)) is not None)
