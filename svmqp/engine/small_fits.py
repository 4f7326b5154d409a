"""Programs whose kernel matrix fits in memory: a small fit, its pairs of classes, or a search's folds.

Threads solve and certify them in batches. These methods never raise and never insist: what they do not
certify goes to the general engine.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations, pairwise
from threading import Event
from types import SimpleNamespace
from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Dense, Indices, Matrix, Vector, aligned_empty, is_sparse, squared_norms
from svmqp.engine import small_steps
from svmqp.engine.control import Control
from svmqp.engine.small_steps import Formula, Round, Settings, Singles, State, Storage
from svmqp.engine.subproblem import Subproblem, newton_step
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial
from svmqp.kernels.gram import GramBlocks
from svmqp.kernels.space import SMALL_ROWS, KernelSpace, LinearSpace, Scores, Space, space_of
from svmqp.kernels.threads import run_each, team, team_if
from svmqp.optimality.batch import certify_batch, is_soft_margin
from svmqp.optimality.certificate import Certified, certify, midpoint
from svmqp.optimality.finish import with_accurate_w
from svmqp.optimality.program import NO_GROUP, Program

_BATCH_POINTS = 3000  # smaller batches of pairs spend their time in the interpreter
_BLAS_WORK, _THREADED_WORK = 8e6, 4e7  # kernel values × (32 + features)
_THREADED_POINTS = 200  # in a typical pair
_STIFF = 2e4  # of C‖x‖² under the linear kernel: beyond it, the interior-point method is faster
_MOST_ALONE = 3000  # points, past which the general engine is as fast for two classes, in far less memory

Pair = tuple[int, int]
Classes: TypeAlias = tuple[int, ...]  # a pair, or the one class that holds all the points
# From its classes; and from the sign and the penalty of each of its points. Its space is not read.
ProgramOf: TypeAlias = Callable[[Classes, Vector, Vector], Program]

_FEW_FEATURES = 64  # up to here, the rows that a solver asks for cost less than all rows from BLAS

_BYTES_PER_ENTRY = 14  # of K: 8 for its value, and 6 in a solver's own storage
_POINT_NANOSECONDS = 0.4  # for one point in one step
_MOST_NUMPY_POINTS = 20_000  # in all problems together: NumPy then takes about as long as loading Numba
_NUMPY_SECONDS = 1.0  # loading Numba takes about half of this, and compiling, once, five times as long
_FINISHED_POINTS = 300  # up to here the last digits cost almost nothing, so they are taken
_MOST_ROUNDS = 400
_DUST = 1e-14  # of Σ|β|: what rounding leaves of a sum
_MOST_NEWTON_POINTS = 3000

NO_POINTS = LinearSpace(np.empty((0, 0)))
_FILLED = np.zeros((0, 0)), 0.0
_numpy = SimpleNamespace(seconds=0.0)  # what NumPy's twin has taken in this process


@dataclass(frozen=True, eq=False)
class Answer:
    """A pair's is over the first class's points and then the second's, which is the positive class."""

    point: Certified
    beta: Vector  # the weight of each point in w, before the certificate's `scale`
    b: float  # the mean of the offsets, in the caller's coordinates
    rounds: int

    @property
    def decisions(self) -> Vector:
        return self.point.scores.values + _mean_offset(self.point)


def _mean_offset(point: Certified) -> float:
    return sum(map(midpoint, point.intervals)) / max(len(point.intervals), 1)


def suits(kernel: Kernel) -> bool:
    return type(kernel) in (Gaussian, Polynomial, Linear)


def takes(program: Program) -> bool:
    """Whether the loss is of linear and quadratic pieces, with no hard constraint, on single points."""
    if program.loss is not None or program.run > 1 or program.combined:
        return False
    widths = program.upper - program.least
    return bool(
        (widths if program.diagonal_term is None else widths[program.diagonal_term == 0]).sum() < 1e35
    )


def matrices_in_memory(points: int, control: Control) -> int:
    """How many such problems fit in `cache_mb` at once. None under limits, which this method lacks."""
    if points > small_steps.MOST_POINTS or control.max_iter is not None or control.time_limit is not None:
        return 0
    return int(control.cache_mb * 2**20 / (_BYTES_PER_ENTRY * points**2))


def soft_margin(_classes: Classes, signs: Vector, penalties: Vector) -> Program:
    return Program(NO_POINTS, signs, np.ones(len(signs)), penalties, (0.0,))


def solve_small(program: Program, control: Control, most_alone: int = _MOST_ALONE) -> Answer | None:
    """One program on its own space, if this method certifies it."""
    space = program.space
    if type(space) not in (KernelSpace, LinearSpace) or not takes(program):
        return None
    kernel, m = space.kernel if isinstance(space, KernelSpace) else Linear(), len(space)
    if isinstance(space, LinearSpace):  # its constant is a column of X
        program = replace(program, space=NO_POINTS)
    # The most weight that a point gets in w, in the units of a slope: this decides what is stiff.
    targets, widest = program.signs * program.linear_term, min((program.upper - program.least).max(), 1e29)
    size = np.ptp(targets) / 2 if isinstance(kernel, Linear) else 1.0
    penalties = np.full(m, widest / size if size else 1e-29)
    return solve_pairs(
        kernel, space.X, np.arange(m), [m], penalties, control, lambda *_: program, most_alone
    ).get((0,))


def solve_pairs(
    kernel: Kernel,
    X: Matrix,
    order: Indices,
    sizes: list[int],
    penalties: Vector,
    control: Control,
    program_of: ProgramOf = soft_margin,
    most_alone: int = _MOST_ALONE,
) -> dict[Classes, Answer]:
    """The pairs that were certified. `order` lists X's points class by class, and `penalties` follows it."""
    if not (suits(kernel) and 1e-30 < penalties.min() <= penalties.max() < 1e30):
        return {}
    # Larger linear problems belong to the interior-point method, and sparse ones to the compiled tiles.
    most = SMALL_ROWS if is_sparse(X) or isinstance(kernel, Linear) else small_steps.MOST_POINTS
    most = min(most, most_alone) if len(sizes) <= 2 else most
    pairs = combinations(range(len(sizes)), min(len(sizes), 2))
    points = {pair: sum(sizes[at] for at in pair) for pair in pairs}
    points = {pair: n for pair, n in points.items() if n <= most and matrices_in_memory(n, control)}
    if not points:
        return {}
    with np.errstate(over="ignore"):
        if isinstance(kernel, Polynomial) and not kernel.diagonal(X).max() < 1e100:
            return {}
    if isinstance(kernel, Linear) and penalties.max() * _spread(X) > _STIFF:
        return {}
    largest, in_all, batches = max(points.values()), sum(points.values()), _batches(points)
    compiled = choose_compiled(largest, in_all)
    entries = sum(n * n for n in points.values())
    # BLAS would start its own threads on products that are too small to repay them.
    work_size = entries * (32 + X.shape[1])
    with team_if(work_size > _BLAS_WORK, alone=work_size < _THREADED_WORK) as allowed:
        # NumPy's twin and tiny problems hold the interpreter's lock, so they gain nothing from threads.
        helps = compiled and entries > _THREADED_POINTS * in_all
        threads = min(allowed, len(batches), matrices_in_memory(largest, control)) if helps else 1
        is_large = not is_small(largest, in_all)
        matrices = PairMatrices(kernel, X, order, sizes, may_compile=is_large, compiled=compiled)
        if len(points) > 1:
            matrices.store_classes(control.cache_mb * 2**20 - threads * _BYTES_PER_ENTRY * largest**2)
        work = _Work(matrices, penalties, program_of, control.tol, largest, compiled)
        try:
            answers = run_each(work.solve, batches, at_once=threads)
        finally:
            work.stop.set()
    return {pair: answer for batch in answers for pair, answer in batch.items()}


def _spread(X: Matrix) -> float:
    """The mean of ‖x − the mean‖², or of ‖x‖² for sparse rows, which are not centred."""
    return float(squared_norms(X).mean() if is_sparse(X) else X.var(axis=0).sum())


def _batches(points: dict[Classes, int]) -> list[list[Classes]]:
    """They depend on the data alone: a certificate's last bits depend on the size of its batch."""
    batches: list[list[Classes]] = []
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
    program_of: ProgramOf
    tol: float
    largest: int
    compiled: bool
    stop: Event = field(default_factory=Event)
    # Memory passes from one batch to the next, as fresh pages cost as much as filling them.
    spare: list["Solver"] = field(default_factory=list)

    @np.errstate(all="ignore")  # what is not finite fails the certificate
    def solve(self, pairs: list[Classes]) -> dict[Classes, Answer]:
        try:
            solver = self.spare.pop()
        except IndexError:
            solver = Solver(self.largest, compiled=self.compiled, stop=self.stop)
        K, matrices, solved, entries = solver.matrix, self.matrices, [], []
        for at, pair in enumerate(pairs):
            if self.stop.is_set():
                return {}
            penalties = matrices.of_pair(self.penalties, pair)
            signs, n = np.ones(len(penalties)), len(penalties)
            signs[: matrices.sizes[pair[0]]] = -1
            program = self.program_of(pair, signs, penalties)
            solver.begin(K[:n], program, matrices.fill(K[:n, :n], pair, pairs[at - 1] if at else None))
            patience = usual_patience(n) if matrices.linear is None else 2e6 + 4e3 * n
            if (alpha := solver.solve(program, self.tol, patience)) is not None:
                beta = _coefficients(program, alpha, n)
                w, scores = matrices.scores(pair, K[:n, :n], beta, program.space)
                solved.append((pair, beta, w, solver.rounds))
                entries.append((program, alpha, scores))
        self.spare.append(solver)
        return {
            pair: self._answer(point, beta, w, rounds)
            for (pair, beta, w, rounds), point in zip(solved, certify_batch(entries, self.tol), strict=True)
            if point is not None
        }

    def _answer(self, point: Certified, beta: Vector, w: Vector | None, rounds: int) -> Answer:
        b, space = _mean_offset(point), self.matrices.linear
        if w is not None and space is not None:
            point = replace(point, w=(w := point.scale * w))
            b -= 0.0 if space.origin is None else float(w @ space.origin)
        return Answer(point, beta, b, rounds)


def _coefficients(program: Program, alpha: Vector, points: int) -> Vector:
    beta = program.signs * alpha
    return beta if program.points is None else np.asarray(np.bincount(program.points, beta, points), float)


def _scores(beta: Vector, values: Vector, errors: Vector, space: Space) -> Scores:
    """From βK and its error, with the constant that the space adds to its kernel."""
    if space.constant:
        _, bias = space.split(None, beta)
        values, errors = values + bias, errors + 2 * EPS * abs(bias)
    used = (beta != 0).nonzero()[0]  # a point that is only scored may have any score
    beta = beta[used]
    return Scores(values, errors, float(beta @ values[used]), float(np.abs(beta) @ errors[used]))


class PairMatrices:
    """A pair's points are its first class's and then its second's. `may_compile` allows rows on demand."""

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        order: Indices,
        sizes: list[int],
        *,
        may_compile: bool,
        compiled: bool = False,
    ) -> None:
        space = space_of(kernel, X[order], centre=len(sizes) > 1) if isinstance(kernel, Linear) else None
        self.linear = space if isinstance(space, LinearSpace) else None
        self._gram = GramBlocks(kernel, space.X) if space else GramBlocks(kernel, X, order, compiled=compiled)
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

    def of_pair(self, values: Dense, pair: Classes) -> Dense:
        """The pair's part of values that have a last axis over all points."""
        return np.concatenate([values[..., self._classes[at]] for at in pair], axis=-1)

    def fill(self, K: Dense, pair: Classes, before: Classes | None) -> Formula | None:
        """Write the pair's matrix over that of the pair `before`, or return the formula for its rows."""
        if self._formula is not None:
            return self.of_pair(self._formula[0], pair), self._formula[1]
        a, split = pair[0], self.sizes[pair[0]]
        if before is None or before[0] != a:
            self._fill_class(K[:split, :split], a)
        for b in pair[1:]:
            self._fill_class(K[split:, split:], b)
            self._gram.fill_mirrored(K[:split, split:], K[split:, :split], self._classes[a], self._classes[b])
        return None

    def _fill_class(self, out: Dense, at: int) -> None:
        if at in self._stored:
            out[...] = self._stored[at]
        else:
            self._gram.fill_square(out, self._classes[at])

    def scores(self, pair: Classes, K: Dense, beta: Vector, own: Space) -> tuple[Vector | None, Scores]:
        """Fresh scores. Under the linear kernel they are those of w, which is returned too."""
        if self.linear is None:
            values, errors = self._gram.scores(K, beta[None], self.of_pair(self._gram.rounding, pair))
            return None, _scores(beta, values[0], errors[0], own)
        space = self.linear.subset(np.r_[tuple(self._classes[at] for at in pair)])
        w, error = space.combine(beta)
        scores = space.scores_of(w)
        return w, replace(
            scores, norm_squared_error=scores.norm_squared_error + (2 * np.abs(w) + error) @ error
        )


class StoredMatrix:
    """The kernel matrix of X, for many programs on its points. Threads may share it."""

    def __init__(self, kernel: Kernel, X: Matrix, *, compiled: bool) -> None:
        self._gram, self._compiled = GramBlocks(kernel, X, compiled=compiled), compiled
        self._space, self._K = KernelSpace(kernel, X), self._gram.checked_matrix()
        self._distances = _all_distances(self._K) if compiled else None

    def solve(
        self,
        programs: Sequence[Program],
        tol: float,
        start: Certified | None = None,
        stop: Event | None = None,
    ) -> list[Certified | None]:
        """The answers that were certified, with the scores of all points of X.

        The programs have the same multipliers, whose `points` are rows of X. A multiplier whose bounds are 0
        is left out. Each program begins at `start`, or else at the answer before it.
        """
        K, solver, solved = self._K, Solver(len(self._K), compiled=self._compiled, stop=stop), {}
        points: list[Certified | None] = [None] * len(programs)
        with team(), np.errstate(all="ignore"):  # a point that is only scored may be wild
            for at, program in enumerate(programs):
                if at == 0:
                    solver.begin(K, program, distances=self._distances, start=start.alpha if start else None)
                if (alpha := solver.solve(program, tol, usual_patience(len(K)))) is not None:
                    solved[at] = alpha
                elif start is None:  # the rest of a path would only be harder
                    break
            if not solved:
                return points
            betas = np.array([_coefficients(programs[at], alpha, len(K)) for at, alpha in solved.items()])
            values, errors = self._gram.scores(K, betas, self._gram.rounding)
            entries = [
                (programs[at], alpha, _scores(betas[row], values[row], errors[row], programs[at].space))
                for row, (at, alpha) in enumerate(solved.items())
            ]
            for at, point in zip(solved, certify_batch(entries, tol), strict=True):
                points[at] = point or self._certified_alone(programs[at], solved[at], tol)
        return points

    def _certified_alone(self, program: Program, alpha: Vector, tol: float) -> Certified | None:
        """The general certificate also measures an optimum that is near 0."""
        program = replace(program, space=replace(self._space, constant=program.space.constant))
        point = with_accurate_w(program, certify(program, alpha), tol, lambda: False)
        is_usual = point.scale > 0 and np.isfinite(point.intervals).all()
        return point if is_usual and point.certificate.gap <= tol else None


# One program from its kernel matrix: rounds of pairs, and Newton's method where those crawl. A round has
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


def _all_distances(K: Dense) -> Singles:
    """The compiled twin's table, for solvers that share one K."""
    from svmqp.engine.small_loops import fill_distances

    n, diagonal = len(K) + 1, np.append(K.diagonal(), 0.0)
    table, size = aligned_empty(n * _padded(n), np.float32).reshape(n, -1), max(diagonal.max(), 1e-300)
    fill_distances(K, diagonal, size, table, 0, n)
    return table


class Solver:
    """Memory for problems of up to `points` points, and the last answer.

    `matrix` is room for a K, which takes memory only once it is written.
    """

    def __init__(self, points: int, *, compiled: bool, stop: Event | None = None) -> None:
        self._run_round, self._stop = _compiled_round() if compiled else _numpy_round, stop or Event()
        table, room = (points + 1) * _padded(points + 1), (2 * points // 3) * _padded(2 * points // 3)
        # One piece: the C library keeps a freed block for the next fit, but returns several to the system.
        memory = aligned_empty(table + room + 2 * points * points, np.float32)
        self._table, self._room = memory[:table], memory[table : table + room]
        self.matrix = memory[table + room :].view(np.float64).reshape(points, points)
        self.rounds = 0

    def begin(
        self,
        K: Dense,
        program: Program,
        formula: Formula | None = None,
        distances: Singles | None = None,
        start: Vector | None = None,
    ) -> None:
        """Prepare for programs with these multipliers. K's rows may run on past its square.

        Given a `formula`, the compiled twin fills the rows of K that it needs: those whose β ever moves.
        """
        n, count, equalities = len(K), len(program), len(program.sums)
        # Multipliers in no equality get one, with a last multiplier at the origin that has no bounds.
        is_loose = not equalities if program.groups is None else program.groups.min() == NO_GROUP
        values, places = np.zeros((6, count + is_loose)), np.zeros((2, count + is_loose), np.intp)
        places[0, :count] = np.arange(count) if program.points is None else program.points
        if program.groups is not None:
            places[1, :count] = np.where(program.groups == NO_GROUP, equalities, program.groups)
        if is_loose:
            places[:, count], values[1:3, count] = (n, equalities), (-np.inf, np.inf)
        self._K, self._state, self._start = K, (values, places, np.zeros((3, n + 1))), None
        self._state[2][2, :n] = 1 if formula else K.diagonal()
        table = self._table[: (n + 1) * _padded(n + 1)].reshape(n + 1, -1) if distances is None else distances
        self._storage = table, np.full(n + 1, distances is not None), self._room, formula or _FILLED
        is_single = program.points is None or np.bincount(program.points).max() == 1
        self._siblings: list[tuple[Indices, Indices]] | None = [] if is_single else None
        if start is not None:
            values[0, :count] = program.signs * start
            self._update_slopes()
            self._start = values[0].copy(), self._state[2].copy()

    def solve(self, program: Program, tol: float, patience: float) -> Vector | None:
        """α, if it converged. It begins at the `start`, or else at the last answer."""
        values, count, bound = self._state[0], len(program), program.signs * program.upper
        other = 0.0 if program.lower is None else program.signs * program.lower
        low, high = np.minimum(bound, other), np.maximum(bound, other)
        beta, is_plain = values[0, :count], is_soft_margin(program)
        values[3, :count] = program.signs * program.linear_term
        if program.diagonal_term is not None:
            values[4, :count] = program.diagonal_term
        values[4, count:] = program.space.constant  # a penalised bias is the origin's β
        if self._start is not None:
            values[0], self._state[2][:] = self._start
        elif beta.any():
            self._grow(program, low, high)
        values[1, :count], values[2, :count] = low, high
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
        (beta, lower, upper, targets, curvature, _), (scores, sums, _) = (
            self._state[0][:, : len(low)],
            self._state[2],
        )
        at_upper = beta == upper
        paying, sizes = (at_upper | (beta == lower)) & (beta != 0), np.abs(beta)
        old = _widest(upper - lower)
        if old and (any(program.sums) or 2 * (sizes * paying).sum() > sizes.sum()):
            factor = _widest(high - low) / old
        elif not (old or any(program.sums)):  # with no bound in the way, the best multiple
            factor = (targets @ beta) / (sums[sums != 0] @ scores[sums != 0] + curvature @ beta**2)
        else:
            return
        grown = np.where(paying, np.where(at_upper, high, low), factor * beta)
        if factor > 0 and np.isfinite(grown).all():
            beta[:] = grown
            self._state[2][:2] *= factor

    def _share_out(self) -> None:
        """Step between the multipliers of one point and group. That leaves w alone, and no round does it."""
        (beta, low, high, targets, curvature, _), (points, groups), _ = self._state
        if self._siblings is None:
            keys = points * small_steps.MOST_GROUPS + groups
            order = keys.argsort(kind="stable")
            ranks = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
            self._siblings = [
                (order[np.flatnonzero(ranks == second) - second + first], order[ranks == second])
                for first, second in combinations(range(ranks.max() + 1), 2)
            ]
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
        (beta, low, high, targets, *_), (points, groups), (scores, _, _) = self._state
        if len(beta) > len(program):
            beta[-1] -= beta[groups == groups[-1]].sum()
        for group, wanted in enumerate(program.sums):
            own = beta if program.groups is None else beta[groups == group]
            if abs(lack := wanted - own.sum()) <= _DUST * np.abs(own).sum():
                continue
            ends = high if lack > 0 else low
            order = np.flatnonzero((groups == group) & (beta != ends))
            order = order[(np.sign(lack) * (scores[points] - targets)[order]).argsort(kind="stable")]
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
        free, overshoot, spent, since_newton = int(np.count_nonzero(self._state[0][0])) // 2, 1.0, 0.0, 0.0
        typical, least, after = 1.0, 0.0, np.inf
        if not is_plain:
            least = _deviation(self._state[0][3]) / 10  # the slopes of a perfect fit are all equal
            self._update_slopes()
        for self.rounds in range(1, _MOST_ROUNDS):
            if not is_plain and after > 1e-3 * typical:
                typical = max(_deviation(self._state[0][5]), least) or 1.0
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
        values, count, (scores, sums, _) = self._state[0], len(program), self._state[2]
        beta, low, high, targets, curvature, slopes = values[:, :count]
        groups = program.groups if program.sums else program.group_of
        if values.shape[1] > count:
            slopes = slopes - values[5, count] * (program.group_of == NO_GROUP)
        part = Subproblem(np.arange(count), beta, low, high, slopes, groups, program.diagonal_term)
        norm = sums[sums != 0] @ scores[sums != 0]
        value = abs(beta @ (targets - curvature * beta / 2) - norm / 2)
        return (
            2 * part.violations(np.abs(beta).sum(), moves_margin=False).gap / (tol * min(value, 1000 * norm))
        )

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


def _widest(widths: Vector) -> float:
    """Of those that are finite."""
    return float(most if (most := widths.max()) < np.inf else widths[widths < np.inf].max(initial=0))


def _deviation(values: Vector) -> float:
    return float(np.abs(values - values.sum() / len(values)).sum()) / len(values)


def _newton_nanoseconds(free: int) -> float:
    return 2.5e5 + 3e3 * free + 5.0 * free**2 + 0.008 * free**3


def _padded(points: int) -> int:
    return -(-points // small_steps.LANES) * small_steps.LANES
