"""Solving one soft margin from its kernel matrix: rounds of pairs, and Newton's method where those crawl.

A clock helps to choose the twin. Every other choice rests on counts, so the answer depends on neither.
"""

import math
import time
from collections.abc import Callable
from functools import cache
from threading import Event
from types import SimpleNamespace

import numpy as np

from svmqp.data.arrays import Dense, Vector
from svmqp.engine.kernel.newton import newton_step
from svmqp.engine.kernel.part import Part
from svmqp.engine.small import steps
from svmqp.kernels.compiled.layout import aligned_empty
from svmqp.kernels.space import SMALL_ROWS

BYTES_PER_ENTRY = 6  # of K, in a solver's own storage
_POINT_NANOSECONDS = 0.4  # for one point in one step
_MOST_NUMPY_POINTS = 20_000  # in all problems together: NumPy then takes about as long as loading Numba
_NUMPY_SECONDS = 1.0  # loading Numba takes about half of this, and compiling, once, five times as long
_FINISHED_POINTS = 300  # up to here the last digits cost almost nothing, so they are taken
_MOST_ROUNDS = 400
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


def _numpy_round(K: Dense, state: Dense, settings: steps.Settings, storage: steps.Storage) -> steps.Round:
    """The twins give the same bits, so a problem that turns out hard can pass from one to the other."""
    if _is_time_to_compile():
        return _compiled_round()(K, state, settings, storage)
    started = time.thread_time()
    found = steps.run_round(K, state, settings, storage)
    _numpy.seconds += time.thread_time() - started
    return found


@cache
def _compiled_round() -> Callable[[Dense, Dense, steps.Settings, steps.Storage], steps.Round]:
    from svmqp.engine.small.compiled_steps import run_round

    storage = np.zeros((1, 1), np.float32), np.zeros(1, bool), np.zeros(1, np.float32), _FILLED
    run_round(np.ones((1, 1)), np.zeros((6, 1)), (1.0, 1.0, 1.0), storage)
    return run_round


def usual_patience(points: int) -> float:
    """The nanoseconds after which the general engine is the better hope."""
    return 3e7 + 100.0 * points**2


def all_distances(K: Dense) -> steps.Singles:
    """The compiled twin's table, for solvers that share one K."""
    from svmqp.engine.small.compiled_steps import fill_distances

    n, diagonal = len(K), K.diagonal().copy()
    table, size = aligned_empty(n * _padded(n), np.float32).reshape(n, -1), max(diagonal.max(), 1e-300)
    fill_distances(K, diagonal, size, table, 0, n)
    return table


class Solver:
    """Memory for problems of up to `points` points, and the last answer.

    `matrix` is room for a K, which takes memory only once it is written.
    """

    def __init__(self, points: int, *, compiled: bool, stop: Event | None = None) -> None:
        self._run_round, self._stop = _compiled_round() if compiled else _numpy_round, stop or Event()
        table, room = points * _padded(points), (2 * points // 3) * _padded(2 * points // 3)
        # One piece: the C library keeps a freed block for the next fit, but returns several to the system.
        memory = aligned_empty(table + room + 2 * points * points, np.float32)
        self._table, self._room = memory[:table], memory[table : table + room]
        self.matrix = memory[table + room :].view(np.float64).reshape(points, points)
        self.rounds = 0

    @property
    def beta(self) -> Vector:
        return self._state[0]

    def solve(
        self,
        K: Dense,
        bounds: Vector,
        tol: float,
        patience: float,
        formula: steps.Formula | None = None,
        distances: steps.Singles | None = None,
    ) -> bool:
        """β lies between 0 and `bounds`, which is y_i u_i. K's rows may run on past its square.

        Given a `formula`, the compiled twin fills the rows of K that it needs: those whose β ever moves.
        """
        n = len(K)
        self._K, self._state = K, np.zeros((6, n))
        table = self._table[: n * _padded(n)].reshape(n, -1) if distances is None else distances
        self._storage = table, np.full(n, distances is not None), self._room, formula or _FILLED
        self._state[3], self._state[5] = np.sign(bounds), 1 if formula else K.diagonal()
        return self._converge(bounds, tol, patience)

    def raise_penalty(self, factor: float, bounds: Vector, tol: float, patience: float) -> bool:
        """Go on from the last answer, which had converged within these bounds over `factor`."""
        beta, low, high, slopes, synced, _ = self._state
        at_penalty = (beta == low + high) & (beta != 0)
        # Where most of α is at its bound, it grows with the bound. Near a hard margin it hardly moves.
        if 2 * np.abs(beta[at_penalty]).sum() > np.abs(beta).sum():
            grown = np.clip(factor * beta, np.minimum(bounds, 0), np.maximum(bounds, 0))
            signs = np.sign(bounds)
            slopes[:] = signs - factor * (signs - slopes)
            beta[:] = synced[:] = np.where(at_penalty, bounds, grown)
        return self._converge(bounds, tol, patience)

    def _converge(self, bounds: Vector, tol: float, patience: float) -> bool:
        """The relative gap is about the violation or less, once the certificate has stretched w."""
        self._state[1], self._state[2] = np.minimum(bounds, 0), np.maximum(bounds, 0)
        tolerance = max(tol * 1e-4, min(tol / 2, 1e-13)) if len(bounds) <= _FINISHED_POINTS else tol / 2
        free, overshoot, spent, since_newton = int(np.count_nonzero(self.beta)) // 2, 1.0, 0.0, 0.0
        for self.rounds in range(1, _MOST_ROUNDS):
            work = min(_newton_nanoseconds(free), 5e7) / _POINT_NANOSECONDS
            taken, active, free, before, after = self._run((tolerance, work, overshoot))
            if not taken:
                return True
            cost = taken * (active + steps.STEP_POINTS) * _POINT_NANOSECONDS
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
            if worthwhile and since_newton > newton * (0.1 if after < 0.01 else 1 if after < 0.3 else 2):
                self._newton()
                spent, since_newton = spent + newton, 0.0
        return False

    def _run(self, settings: steps.Settings) -> steps.Round:
        return self._run_round(self._K, self._state, settings, self._storage)

    def _newton(self) -> None:
        self._run((math.inf, 0.0, 1.0))  # only brings the slopes up to date
        beta, low, high = self._state[:3]
        free = np.flatnonzero((beta > low) & (beta < high))
        part = Part(free, *self._state[:4, free])
        newton_step(self._K.ravel().take(self._K.shape[1] * free[:, None] + free), part, self._stop.is_set)
        beta[free] = part.beta


def _newton_nanoseconds(free: int) -> float:
    return 2.5e5 + 3e3 * free + 5.0 * free**2 + 0.008 * free**3


def _padded(points: int) -> int:
    return -(-points // steps.LANES) * steps.LANES
