"""One program from its kernel matrix: rounds of pair steps, and Newton's method where those crawl.

A round has two twins, `small_steps` and `small_loops`. A clock helps to choose between them. Every other
choice rests on counts, so the answer depends on neither.
"""

import math
import time
from collections.abc import Callable
from functools import cache
from itertools import combinations
from threading import Event
from types import SimpleNamespace

import numpy as np

from svmqp.data.arrays import Dense, Indices, Vector, aligned_empty
from svmqp.engine import small_steps
from svmqp.engine.small_steps import Formula, Round, Settings, Singles, State, Storage
from svmqp.engine.subproblem import Subproblem, newton_step
from svmqp.kernels.space import SMALL_ROWS
from svmqp.optimality.batch import is_soft_margin
from svmqp.optimality.program import NO_GROUP, Program

_POINT_NANOSECONDS = 0.4  # for one point in one step
_MOST_NUMPY_POINTS = 20_000  # in all problems together: NumPy then takes about as long as loading Numba
_NUMPY_SECONDS = 1.0  # loading Numba takes about half of this, and compiling, once, five times as long
_FINISHED_POINTS = 300  # up to here the last digits cost almost nothing, so they are taken
_MOST_ROUNDS = 400
_DUST = 1e-14  # of Σ|β|: what rounding leaves of a sum
_MOST_NEWTON_POINTS = 3000

_FILLED = np.zeros((0, 0)), 0.0
_numpy = SimpleNamespace(seconds=0.0)  # what NumPy's twin has taken in this process


def is_small(largest: int, in_all: int) -> bool:
    """Whether NumPy's twin may get a job, from the points of its largest problem and of all together."""
    return largest <= SMALL_ROWS and in_all <= _MOST_NUMPY_POINTS


def choose_compiled(largest: int, in_all: int) -> bool:
    """Whether loading Numba will pay: for a large job, or once NumPy's twin has used up its time."""
    if is_small(largest, in_all) and not _is_time_to_compile():
        return False
    _compiled_round()  # any compiling happens here, in the thread that hears Ctrl-C
    return True


def _is_time_to_compile() -> bool:
    return _numpy.seconds > _NUMPY_SECONDS or _compiled_round.cache_info().currsize > 0


def _numpy_round(K: Dense, state: State, settings: Settings, storage: Storage) -> Round:
    """The twins give the same bits, so a problem that turns out hard can pass from one to the other."""
    if _is_time_to_compile():
        return _compiled_round()(K, state, settings, storage)
    started = time.thread_time()
    found = small_steps.run_round(K, state, settings, storage)
    _numpy.seconds += time.thread_time() - started
    return found


@cache
def _compiled_round() -> Callable[[Dense, State, Settings, Storage], Round]:
    from svmqp.engine.small_loops import run_round

    state = np.zeros((6, 1)), np.zeros((2, 1), np.intp), np.zeros((3, 2))
    storage = np.zeros((2, 2), np.float32), np.zeros(2, bool), np.zeros(1, np.float32), _FILLED
    run_round(np.ones((1, 1)), state, (1.0, 1.0, 1.0, 1.0), storage)
    return run_round


def usual_patience(points: int) -> float:
    """The nanoseconds after which the general engine is the better hope."""
    return 3e7 + 100.0 * points**2


def all_distances(K: Dense) -> Singles:
    """The compiled twin's table, for solvers that share one K."""
    from svmqp.engine.small_loops import fill_distances

    n, diagonal = len(K) + 1, np.append(K.diagonal(), 0.0)
    table, size = aligned_empty(n * _padded(n), np.float32).reshape(n, -1), max(diagonal.max(), 1e-300)
    fill_distances(K, diagonal, size, table, 0, n)
    return table


class Solver:
    """Memory for problems of up to `points` points, and the last answer. `small_steps` explains the symbols.

    `matrix` is room for a K, which takes memory only once it is written. Solvers that share one K get its
    `distances`, and have no such room.
    """

    def __init__(
        self, points: int, *, compiled: bool, stop: Event | None = None, distances: Singles | None = None
    ) -> None:
        self._run_round, self._stop = _compiled_round() if compiled else _numpy_round, stop or Event()
        self._shares_table, own = distances is not None, points if distances is None else 0
        table, room = (own + 1) * _padded(own + 1), (2 * points // 3) * _padded(2 * points // 3)
        # One piece: the C library keeps a freed block for the next fit, but returns several to the system.
        memory = aligned_empty(table + room + 2 * own * own, np.float32)
        self._table = memory[:table] if distances is None else distances.ravel()
        self._room = memory[table : table + room]
        self.matrix = memory[table + room :].view(np.float64).reshape(own, own)
        self.rounds = 0

    def begin(
        self, K: Dense, program: Program, formula: Formula | None = None, start: Vector | None = None
    ) -> None:
        """Prepare for programs with these multipliers. K's rows may run on past its square.

        Given a `formula`, the compiled twin fills the rows of K that it needs: those whose β ever moves.
        """
        n, count, equalities = len(K), len(program), len(program.sums)
        # Multipliers in no equality get one, with a last multiplier at the origin that has no bounds.
        is_loose = not equalities if program.groups is None else program.groups.min() == NO_GROUP
        values, places = np.zeros((6, count + is_loose)), np.zeros((2, count + is_loose), np.intp)
        of_points = np.zeros((3, n + 1))
        self._K, self._state, self._start = K, (values, places, of_points), None
        self._beta, self._low, self._high, self._targets, self._curvature, self._slopes = values
        (self._points, self._groups), (self._scores, self._sums, diagonal) = places, of_points
        self._points[:count] = np.arange(count) if program.points is None else program.points
        if program.groups is not None:
            self._groups[:count] = np.where(program.groups == NO_GROUP, equalities, program.groups)
        if is_loose:
            self._points[-1], self._groups[-1], self._low[-1], self._high[-1] = n, equalities, -np.inf, np.inf
        diagonal[:n] = 1 if formula else K.diagonal()
        table = self._table[: (n + 1) * _padded(n + 1)].reshape(n + 1, -1)
        self._storage = table, np.full(n + 1, self._shares_table), self._room, formula or _FILLED
        self._siblings: list[tuple[Indices, Indices]] | None = None  # found when they are needed
        if start is not None:
            self._beta[:count] = program.signs * start
            self._update_slopes()
            self._start = self._beta.copy(), self._scores.copy(), self._sums.copy()

    def solve(self, program: Program, tol: float, patience: float) -> Vector | None:
        """α, if it converged. It begins at the `start`, or else at the last answer."""
        count, bound = len(program), program.signs * program.upper
        other = 0.0 if program.lower is None else program.signs * program.lower
        low, high = np.minimum(bound, other), np.maximum(bound, other)
        beta, is_plain = self._beta[:count], is_soft_margin(program)
        self._targets[:count] = program.signs * program.linear_term
        if program.diagonal_term is not None:
            self._curvature[:count] = program.diagonal_term
        self._curvature[count:] = program.space.constant  # a penalised bias is the origin's β
        if self._start is not None:
            self._beta[:], self._scores[:], self._sums[:] = self._start
        elif beta.any():
            self._grow(program, low, high)
        self._low[:count], self._high[:count] = low, high
        np.minimum(np.maximum(beta, low, out=beta), high, out=beta)
        if self._siblings != [] and beta.any():
            self._share_out()
        if not (self._restore_sums(program) and self._converge(program, tol, patience, is_plain=is_plain)):
            return None
        if not is_plain:
            dust = _DUST * np.abs(beta).sum()
            beta = np.where(beta - low < dust, low, np.where(high - beta < dust, high, beta))
        return program.signs * beta + 0.0

    def _grow(self, program: Program, low: Vector, high: Vector) -> None:
        """Where most of α is at its bound, it grows with the bound. Near a hard margin it hardly moves."""
        beta, old_low, old_high, targets, curvature, _ = self._state[0][:, : len(program)]
        at_high = beta == old_high
        paying, sizes = (at_high | (beta == old_low)) & (beta != 0), np.abs(beta)
        width = _widest(old_high - old_low)
        if width and (any(program.sums) or 2 * (sizes * paying).sum() > sizes.sum()):
            factor = _widest(high - low) / width
        elif not (width or any(program.sums)):  # with no bound in the way, the best multiple
            factor = (targets @ beta) / (self._norm_squared() + curvature @ beta**2)
        else:
            return
        grown = np.where(paying, np.where(at_high, high, low), factor * beta)
        if factor > 0 and np.isfinite(grown).all():
            beta[:] = grown
            self._scores *= factor
            self._sums *= factor

    def _norm_squared(self) -> float:
        used = self._sums != 0  # a point that is only scored may have any score
        return self._sums[used] @ self._scores[used]

    def _share_out(self) -> None:
        """Step between the multipliers of one point and group. That leaves w alone, and no round does it."""
        beta, low, high, targets, curvature, _ = self._state[0]
        if self._siblings is None:
            self._siblings = _siblings(self._points, self._groups)
        for i, j in self._siblings:
            drop = (targets[i] - curvature[i] * beta[i]) - (targets[j] - curvature[j] * beta[j])
            i, j = np.where(drop > 0, i, j), np.where(drop > 0, j, i)
            rise, fall, bend = high[i] - beta[i], beta[j] - low[j], curvature[i] + curvature[j]
            best = np.divide(np.abs(drop), bend, out=np.where(drop == 0, 0, np.inf), where=bend > 0)
            step = np.minimum(best, np.minimum(rise, fall))
            beta[i] = np.where(step == rise, high[i], np.minimum(beta[i] + step, high[i]))
            beta[j] = np.where(step == fall, low[j], np.maximum(beta[j] - step, low[j]))

    def _restore_sums(self, program: Program) -> bool:
        """Move the multipliers that gain the dual most until every equality holds, if it can."""
        beta, low, high, groups = self._beta, self._low, self._high, self._groups
        if len(beta) > len(program):
            beta[-1] -= beta[groups == groups[-1]].sum()
        for group, wanted in enumerate(program.sums):
            own = beta if program.groups is None else beta[groups == group]
            if abs(lack := wanted - own.sum()) <= _DUST * np.abs(own).sum():
                continue
            ends = high if lack > 0 else low
            movable = ((groups == group) & (beta != ends)).nonzero()[0]
            costs = np.sign(lack) * (self._scores[self._points] - self._targets)
            order = movable[costs[movable].argsort(kind="stable")]
            passed = np.abs(ends[order] - beta[order]).cumsum()
            if (full := passed.searchsorted(abs(lack))) == len(order):
                return False
            beta[order[:full]], last = ends[order[:full]], order[full]
            beta[last] = min(max(beta[last] + wanted - beta[groups == group].sum(), low[last]), high[last])
        return True

    def _converge(self, program: Program, tol: float, patience: float, *, is_plain: bool) -> bool:
        """The tolerance is on the violation, relative to a typical slope."""
        is_finished = len(self._K) <= _FINISHED_POINTS
        relative = tol ** (2 / 3) if program.has_smooth_loss else tol / 2
        relative = max(tol * 1e-4, min(tol / 2, 1e-13)) if is_finished else relative
        free, overshoot, spent, since_newton = int(np.count_nonzero(self._beta)) // 2, 1.0, 0.0, 0.0
        typical, least, after = 1.0, 0.0, np.inf
        if not is_plain:
            least = _deviation(self._targets) / 10  # the slopes of a perfect fit are all equal
            self._update_slopes()
        for self.rounds in range(1, _MOST_ROUNDS):
            if not is_plain and after > 1e-3 * typical:
                typical = max(_deviation(self._slopes), least) or 1.0
            work, tolerance = min(_newton_nanoseconds(free), 5e7) / _POINT_NANOSECONDS, relative * typical
            taken, active, free, before, after = self._run((tolerance, work, overshoot, typical))
            if not taken:
                excess = 0 if is_plain or is_finished or before > tolerance else self._excess(program, tol)
                if not 1 < excess < 1e30:
                    return True
                relative = before / typical / (2 * excess) ** (0.5 if program.has_smooth_loss else 1)
                continue
            if program.diagonal_term is not None:
                self._share_out()
            cost = taken * (active + small_steps.STEP_POINTS) * _POINT_NANOSECONDS
            spent, since_newton, newton = spent + cost, since_newton + cost, _newton_nanoseconds(free)
            if spent > patience or self._stop.is_set():
                return False
            if not after > tolerance:
                continue
            digits = math.log10(max(before / after, 1.1))
            # As in successive over-relaxation, longer steps pay once each point needs several for a digit.
            overshoot = 1.5 if taken > 2 * max(free, 20) * digits else 1.0
            worthwhile = (
                cost * math.log10(after / tolerance) / digits > newton and free <= _MOST_NEWTON_POINTS
            )
            # Newton's method does not free a point, so it waits until the free set has almost settled.
            wait = 0.1 if after < 0.01 * typical else 1 if after < 0.3 * typical else 2
            if worthwhile and since_newton > newton * wait:
                self._newton()
                spent, since_newton = spent + newton, 0.0
        return False

    def _excess(self, program: Program, tol: float) -> float:
        """An estimate of the gap, over half of what the certificate accepts."""
        count, norm = len(program), self._norm_squared()
        beta, low, high, targets, curvature, slopes = self._state[0][:, :count]
        groups = program.groups if program.sums else program.group_of
        if len(self._beta) > count:
            slopes = slopes - self._slopes[-1] * (program.group_of == NO_GROUP)
        part = Subproblem(np.arange(count), beta, low, high, slopes, groups, program.diagonal_term)
        value = abs(beta @ (targets - curvature * beta / 2) - norm / 2)
        gap = part.violations(np.abs(beta).sum(), moves_margin=False).gap
        return 2 * gap / (tol * min(value, 1000 * norm))

    def _run(self, settings: Settings) -> Round:
        return self._run_round(self._K, self._state, settings, self._storage)

    def _update_slopes(self) -> None:
        self._run((math.inf, 0.0, 1.0, 1.0))

    def _newton(self) -> None:
        self._update_slopes()
        (beta, low, high, _, curvature, slopes), (points, groups), _ = self._state
        free = np.flatnonzero((beta > low) & (beta < high))
        part = Subproblem(free, beta[free], low[free], high[free], slopes[free], groups[free].astype(np.int8))
        block = small_steps.block_of(self._K, points[free])
        block.flat[:: len(free) + 1] += curvature[free]
        newton_step(block, part, self._stop.is_set)
        beta[free] = part.beta


def _siblings(points: Indices, groups: Indices) -> list[tuple[Indices, Indices]]:
    """The pairs of multipliers that share a point and a group, in lists that name no multiplier twice."""
    keys = points * small_steps.MOST_GROUPS + groups
    order = keys.argsort(kind="stable")
    ranks = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return [
        (order[np.flatnonzero(ranks == second) - second + first], order[ranks == second])
        for first, second in combinations(range(ranks.max() + 1), 2)
    ]


def _widest(widths: Vector) -> float:
    """Of those that are finite."""
    return float(most if (most := widths.max()) < np.inf else widths[widths < np.inf].max(initial=0))


def _deviation(values: Vector) -> float:
    return float(np.abs(values - values.sum() / len(values)).sum()) / len(values)


def _newton_nanoseconds(free: int) -> float:
    return 2.5e5 + 3e3 * free + 5.0 * free**2 + 0.008 * free**3


def _padded(points: int) -> int:
    return -(-points // small_steps.LANES) * small_steps.LANES
