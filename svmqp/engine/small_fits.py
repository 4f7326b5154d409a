"""Programs whose kernel matrix fits in memory: a small fit, its pairs of classes, or a search's folds.

Threads solve and certify them in batches. What is not certified here goes to the general engine.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, combinations, pairwise
from threading import Event
from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Dense, Indices, Matrix, Vector, is_sparse, squared_norms
from svmqp.engine import small_steps
from svmqp.engine.control import Control
from svmqp.engine.small_solver import Solver, all_distances, choose_compiled, is_small, usual_patience
from svmqp.engine.small_steps import Formula
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial
from svmqp.kernels.gram import GramBlocks
from svmqp.kernels.space import SMALL_ROWS, KernelSpace, LinearSpace, Scores, Space, space_of
from svmqp.kernels.threads import run_each, team, team_if
from svmqp.optimality.batch import certify_batch
from svmqp.optimality.certificate import Certified, certify, midpoint
from svmqp.optimality.finish import with_accurate_w
from svmqp.optimality.program import Program

_BATCH_POINTS = 3000  # smaller batches of pairs spend their time in the interpreter
_BLAS_WORK, _THREADED_WORK = 8e6, 4e7  # kernel values × (32 + features)
_THREADED_POINTS = 200  # in a typical pair
_STIFF = 2e4  # of C‖x‖² under the linear kernel: beyond it, the interior-point method is faster
_MOST_ALONE = 3000  # points, past which the general engine is as fast for two classes, in far less memory
_FEW_FEATURES = 64  # up to here, the rows that a solver asks for cost less than all rows from BLAS
_BYTES_PER_ENTRY = 14  # of K: 8 for its value, and 6 in a solver's own storage

Pair = tuple[int, int]
Classes: TypeAlias = tuple[int, ...]  # a pair, or the one class that holds all the points
# From its classes; and from the sign and the penalty of each of its points. Its space is not read.
ProgramOf: TypeAlias = Callable[[Classes, Vector, Vector], Program]

NO_POINTS = LinearSpace(np.empty((0, 0)))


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
    widest = min((program.upper - program.least).max(), 1e29)
    size = np.ptp(program.signs * program.linear_term) / 2 if isinstance(kernel, Linear) else 1.0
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
    total, batches, before = sum(points.values()), dict[int, list[Classes]](), 0
    size = max(_BATCH_POINTS, min(total // 32, 8 * _BATCH_POINTS))
    count = 2 ** max(round(math.log2(total / size)), 0)  # a power of 2, which threads share evenly
    for pair, own in points.items():
        batches.setdefault(before * count // total, []).append(pair)
        before += own
    return list(batches.values())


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
    spare: list[Solver] = field(default_factory=list)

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
        self._classes = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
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
        self._distances = all_distances(self._K) if compiled else None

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
        K, solved = self._K, {}
        solver = Solver(len(K), compiled=self._compiled, stop=stop, distances=self._distances)
        points: list[Certified | None] = [None] * len(programs)
        with team(), np.errstate(all="ignore"):  # a point that is only scored may be wild
            for at, program in enumerate(programs):
                if at == 0:
                    solver.begin(K, program, start=start.alpha if start else None)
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
