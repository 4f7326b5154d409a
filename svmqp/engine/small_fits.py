"""Many soft margins whose kernel matrix fits in memory: the pairs of classes of a fit, or a search's folds.

Threads solve and certify them in batches. These methods never raise and never insist: what they do not
certify goes to the general engine.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, pairwise
from threading import Event
from types import SimpleNamespace

import numpy as np

from svmqp.data.arrays import Dense, Indices, Matrix, Vector, aligned_empty, is_sparse, squared_norms
from svmqp.engine import small_steps
from svmqp.engine.control import Control
from svmqp.engine.small_steps import Formula
from svmqp.engine.subproblem import Subproblem, newton_step
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial
from svmqp.kernels.gram import GramBlocks
from svmqp.kernels.space import SMALL_ROWS, LinearSpace, space_of
from svmqp.kernels.threads import run_each, team_if
from svmqp.optimality.batch import Batch, Verdict, certify_batch, checked_decisions

_BATCH_POINTS = 3000  # smaller batches of pairs spend their time in the interpreter
_BLAS_WORK, _THREADED_WORK = 2.5e6, 4e7  # kernel values × (32 + features)
_THREADED_POINTS = 200  # in a typical pair
_STIFF = 2e4  # of C‖x‖² under the linear kernel: beyond it, the interior-point method is faster
_MOST_ALONE = 3000  # points, past which the general engine is as fast for two classes, in far less memory

Pair = tuple[int, int]

_FEW_FEATURES = 32  # up to here, the rows that a solver asks for cost less than all rows from BLAS

BYTES_PER_ENTRY = 6  # of K, in a solver's own storage
_POINT_NANOSECONDS = 0.4  # for one point in one step
_MOST_NUMPY_POINTS = 20_000  # in all problems together: NumPy then takes about as long as loading Numba
_NUMPY_SECONDS = 1.0  # loading Numba takes about half of this, and compiling, once, five times as long
_FINISHED_POINTS = 300  # up to here the last digits cost almost nothing, so they are taken
_MOST_ROUNDS = 400
_MOST_NEWTON_POINTS = 3000

_FILLED = np.zeros((0, 0)), 0.0
_numpy = SimpleNamespace(seconds=0.0)  # what NumPy's twin has taken in this process


@dataclass(frozen=True, eq=False)
class PairAnswer:
    """Over the first class's points and then the second's. The second class is the positive one."""

    beta: Vector
    verdict: Verdict
    w: Vector | None
    b: float  # in the caller's coordinates
    decisions: Vector  # of the certified w and b
    errors: Vector
    rounds: int
    is_constant: bool  # whether w = 0, up to rounding


def solve_pairs(
    kernel: Kernel, X: Matrix, order: Indices, sizes: list[int], penalties: Vector, control: Control
) -> dict[Pair, PairAnswer]:
    """The pairs that were certified. `order` lists X's points class by class, and `penalties` follows it."""
    if (
        type(kernel) not in (Gaussian, Polynomial, Linear)
        or not 1e-30 < penalties.min() <= penalties.max() < 1e30
    ):
        return {}
    room = control.cache_mb * 2**20
    # Larger linear problems belong to the interior-point method, and sparse ones to the compiled tiles.
    most = SMALL_ROWS if is_sparse(X) or isinstance(kernel, Linear) else small_steps.MOST_POINTS
    most = min(most, _MOST_ALONE if len(sizes) == 2 else most, int((room / (8 + BYTES_PER_ENTRY)) ** 0.5))
    points = {(a, b): sizes[a] + sizes[b] for a, b in combinations(range(len(sizes)), 2)}
    points = {pair: count for pair, count in points.items() if count <= most}
    if not points:
        return {}
    with np.errstate(over="ignore"):
        if isinstance(kernel, Polynomial) and not kernel.diagonal(X).max() < 1e100:
            return {}
    if isinstance(kernel, Linear) and penalties.max() * _spread(X) > _STIFF:
        return {}
    largest, in_all, batches = max(points.values()), sum(points.values()), _batches(points)
    compiled, each = choose_compiled(largest, in_all), (8 + BYTES_PER_ENTRY) * largest**2
    entries = sum(n * n for n in points.values())
    # BLAS would start its own threads on products that are too small to repay them.
    work_size = entries * (32 + X.shape[1])
    with team_if(work_size > _BLAS_WORK, alone=work_size < _THREADED_WORK) as allowed:
        # NumPy's twin and tiny problems hold the interpreter's lock, so they gain nothing from threads.
        helps = compiled and entries > _THREADED_POINTS * in_all
        threads = max(1, min(allowed, len(batches), int(room / each))) if helps else 1
        matrices = PairMatrices(kernel, X, order, sizes, may_compile=not is_small(largest, in_all))
        matrices.store_classes(room - threads * each if len(points) > 1 else 0)
        work = _Work(matrices, penalties, control.tol, largest, compiled)
        try:
            answers = run_each(work.solve, batches, at_once=threads)
        finally:
            work.stop.set()
    return {pair: answer for batch in answers for pair, answer in batch.items()}


def _spread(X: Matrix) -> float:
    """The mean of ‖x − the mean‖², or of ‖x‖² for sparse rows, which are not centred."""
    return float(squared_norms(X).mean() if is_sparse(X) else X.var(axis=0).sum())


def _batches(points: dict[Pair, int]) -> list[list[Pair]]:
    """They depend on the data alone: a certificate's last bits depend on the size of its batch."""
    batches: list[list[Pair]] = []
    filled = limit = max(_BATCH_POINTS, min(sum(points.values()) // 32, 8 * _BATCH_POINTS))
    for pair, count in points.items():
        if filled >= limit:
            batches.append([])
            filled = 0
        batches[-1].append(pair)
        filled += count
    return batches


@dataclass(frozen=True)
class _Work:
    matrices: "PairMatrices"
    penalties: Vector
    tol: float
    largest: int
    compiled: bool
    stop: Event = field(default_factory=Event)
    # Memory passes from one batch to the next, as fresh pages cost as much as filling them.
    spare: list["Solver"] = field(default_factory=list)

    def solve(self, pairs: list[Pair]) -> dict[Pair, PairAnswer]:
        try:
            solver = self.spare.pop()
        except IndexError:
            solver = Solver(self.largest, compiled=self.compiled, stop=self.stop)
        K, matrices, sizes, solved = solver.matrix, self.matrices, self.matrices.sizes, {}
        batch = Batch.empty(len(pairs), max(sizes[a] + sizes[b] for a, b in pairs))
        for at, pair in enumerate(pairs):
            if self.stop.is_set():
                return {}
            bounds = matrices.of_pair(self.penalties, pair)
            bounds[: sizes[pair[0]]] *= -1
            n = len(bounds)
            formula = matrices.fill(K[:n, :n], pair, pairs[at - 1] if at else None)
            patience = usual_patience(n) if matrices.linear is None else 2e6 + 4e3 * n
            if solver.solve(K[:n], bounds, self.tol, patience, formula):
                solved[at] = n, solver.rounds, matrices.enter(batch, at, pair, K[:n, :n], solver.beta, bounds)
        self.spare.append(solver)
        verdicts = certify_batch(batch, self.tol)
        decisions = checked_decisions(batch, verdicts)
        return {
            pairs[at]: self._answer(batch, at, verdicts[at], decisions[at], *found)
            for at, found in solved.items()
            if verdicts[at].accepted
        }

    def _answer(
        self,
        batch: Batch,
        at: int,
        verdict: Verdict,
        decisions: Vector,
        n: int,
        rounds: int,
        w: Vector | None,
    ) -> PairAnswer:
        b, space = verdict.b, self.matrices.linear
        if w is not None and space is not None:
            w = verdict.scale * w
            b -= 0.0 if space.origin is None else float(w @ space.origin)
        (norm, norm_error), errors = batch.norms[at], batch.errors[at, :n]
        is_constant = bool(norm <= 16 * norm_error and np.ptp(batch.scores[at, :n]) <= 16 * errors.max())
        return PairAnswer(batch.beta[at, :n], verdict, w, b, decisions[:n], errors, rounds, is_constant)


class PairMatrices:
    """A pair's points are its first class's and then its second's. `may_compile` allows rows on demand."""

    def __init__(
        self, kernel: Kernel, X: Matrix, order: Indices, sizes: list[int], *, may_compile: bool
    ) -> None:
        space = space_of(kernel, X[order], centre=True) if isinstance(kernel, Linear) else None
        self.linear = space if isinstance(space, LinearSpace) else None
        self._gram = GramBlocks(kernel, X, order) if space is None else GramBlocks(kernel, space.X)
        self.sizes, self._stored = sizes, dict[int, Dense]()
        self._classes = [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]
        self._formula: Formula | None = None
        if may_compile and isinstance(kernel, Gaussian) and not is_sparse(X) and X.shape[1] <= _FEW_FEATURES:
            features = np.zeros((-(-X.shape[1] // 4) * 4, len(order)))
            features[: X.shape[1]] = X[order].T
            self._formula = features, float(kernel.gamma)

    def store_classes(self, room: float) -> None:
        """Keep as many classes' own matrices as fit in these bytes: each serves all that class's pairs."""
        for at, size in enumerate(self.sizes):
            if self._formula is None and 8 * size * size <= room:
                self._stored[at], room = np.empty((size, size)), room - 8 * size * size
        run_each(lambda at: self._gram.fill_square(self._stored[at], self._classes[at]), self._stored)

    def of_pair(self, values: Dense, pair: Pair) -> Dense:
        """The pair's part of values that have a last axis over all points."""
        return np.concatenate([values[..., self._classes[at]] for at in pair], axis=-1)

    def fill(self, K: Dense, pair: Pair, before: Pair | None) -> Formula | None:
        """Write the pair's matrix over that of the pair `before`, or return the formula for its rows."""
        if self._formula is not None:
            return self.of_pair(self._formula[0], pair), self._formula[1]
        (a, b), split = pair, self.sizes[pair[0]]
        if before is None or before[0] != a:
            self._fill_class(K[:split, :split], a)
        self._fill_class(K[split:, split:], b)
        self._gram.fill_mirrored(K[:split, split:], K[split:, :split], self._classes[a], self._classes[b])
        return None

    def _fill_class(self, out: Dense, at: int) -> None:
        if at in self._stored:
            out[...] = self._stored[at]
        else:
            self._gram.fill_square(out, self._classes[at])

    def enter(
        self, batch: Batch, at: int, pair: Pair, K: Dense, beta: Vector, bounds: Vector
    ) -> Vector | None:
        """Put fresh scores in the batch. Under the linear kernel they are those of w, which is returned."""
        if self.linear is None:
            rounding = self.of_pair(self._gram.rounding, pair)
            batch.enter(at, beta, bounds, *self._gram.scores(K, beta[None], rounding))
            return None
        space = self.linear.subset(np.r_[self._classes[pair[0]], self._classes[pair[1]]])
        w, error = space.combine(beta)
        scores = space.scores_of(w)
        norm_error = scores.norm_squared_error + (2 * np.abs(w) + error) @ error
        batch.enter(at, beta, bounds, scores.values, scores.error, (scores.norm_squared, norm_error))
        return w


# One soft margin from its kernel matrix: rounds of pairs, and Newton's method where those crawl. A round has
# two twins, `small_steps` and `small_loops`. A clock helps to choose between them. Every other choice rests
# on counts, so the answer depends on neither.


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


def _numpy_round(
    K: Dense, state: Dense, settings: small_steps.Settings, storage: small_steps.Storage
) -> small_steps.Round:
    """The twins give the same bits, so a problem that turns out hard can pass from one to the other."""
    if _is_time_to_compile():
        return _compiled_round()(K, state, settings, storage)
    started = time.thread_time()
    found = small_steps.run_round(K, state, settings, storage)
    _numpy.seconds += time.thread_time() - started
    return found


@cache
def _compiled_round() -> Callable[
    [Dense, Dense, small_steps.Settings, small_steps.Storage], small_steps.Round
]:
    from svmqp.engine.small_loops import run_round

    storage = np.zeros((1, 1), np.float32), np.zeros(1, bool), np.zeros(1, np.float32), _FILLED
    run_round(np.ones((1, 1)), np.zeros((6, 1)), (1.0, 1.0, 1.0), storage)
    return run_round


def usual_patience(points: int) -> float:
    """The nanoseconds after which the general engine is the better hope."""
    return 3e7 + 100.0 * points**2


def all_distances(K: Dense) -> small_steps.Singles:
    """The compiled twin's table, for solvers that share one K."""
    from svmqp.engine.small_loops import fill_distances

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
        formula: small_steps.Formula | None = None,
        distances: small_steps.Singles | None = None,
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
            if worthwhile and since_newton > newton * (0.1 if after < 0.01 else 1 if after < 0.3 else 2):
                self._newton()
                spent, since_newton = spent + newton, 0.0
        return False

    def _run(self, settings: small_steps.Settings) -> small_steps.Round:
        return self._run_round(self._K, self._state, settings, self._storage)

    def _newton(self) -> None:
        self._run((math.inf, 0.0, 1.0))  # only brings the slopes up to date
        beta, low, high = self._state[:3]
        free = np.flatnonzero((beta > low) & (beta < high))
        part = Subproblem(free, *self._state[:4, free])
        newton_step(self._K.ravel().take(self._K.shape[1] * free[:, None] + free), part, self._stop.is_set)
        beta[free] = part.beta


def _newton_nanoseconds(free: int) -> float:
    return 2.5e5 + 3e3 * free + 5.0 * free**2 + 0.008 * free**3


def _padded(points: int) -> int:
    return -(-points // small_steps.LANES) * small_steps.LANES
