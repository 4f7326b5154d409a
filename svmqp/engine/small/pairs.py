"""The soft margin between every two classes, in batches that threads solve and certify."""

from dataclasses import dataclass, field
from itertools import combinations
from threading import Event

import numpy as np

from svmqp.data.arrays import Indices, Matrix, Vector, is_sparse, squared_norms
from svmqp.engine.control import Control
from svmqp.engine.small import method, steps
from svmqp.engine.small.matrices import Pair, PairMatrices
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial
from svmqp.kernels.compiled.threads import run_each, team_if
from svmqp.kernels.space import SMALL_ROWS
from svmqp.optimality.batch import Batch, Verdict, certify_batch, checked_decisions

_BATCH_POINTS = 3000  # smaller batches of pairs spend their time in the interpreter
_BLAS_WORK, _THREADED_WORK = 2.5e6, 4e7  # kernel values × (32 + features)
_THREADED_POINTS = 200  # in a typical pair
_STIFF = 2e4  # of C‖x‖² under the linear kernel: beyond it, the interior-point method is faster
_MOST_ALONE = 3000  # points, past which the general engine is as fast for two classes, in far less memory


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
    most = SMALL_ROWS if is_sparse(X) or isinstance(kernel, Linear) else steps.MOST_POINTS
    most = min(
        most, _MOST_ALONE if len(sizes) == 2 else most, int((room / (8 + method.BYTES_PER_ENTRY)) ** 0.5)
    )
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
    compiled, each = method.choose_compiled(largest, in_all), (8 + method.BYTES_PER_ENTRY) * largest**2
    entries = sum(n * n for n in points.values())
    # BLAS would start its own threads on products that are too small to repay them.
    work_size = entries * (32 + X.shape[1])
    with team_if(work_size > _BLAS_WORK, alone=work_size < _THREADED_WORK) as allowed:
        # NumPy's twin and tiny problems hold the interpreter's lock, so they gain nothing from threads.
        helps = compiled and entries > _THREADED_POINTS * in_all
        threads = max(1, min(allowed, len(batches), int(room / each))) if helps else 1
        matrices = PairMatrices(kernel, X, order, sizes, may_compile=not method.is_small(largest, in_all))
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
    matrices: PairMatrices
    penalties: Vector
    tol: float
    largest: int
    compiled: bool
    stop: Event = field(default_factory=Event)
    # Memory passes from one batch to the next, as fresh pages cost as much as filling them.
    spare: list[method.Solver] = field(default_factory=list)

    def solve(self, pairs: list[Pair]) -> dict[Pair, PairAnswer]:
        try:
            solver = self.spare.pop()
        except IndexError:
            solver = method.Solver(self.largest, compiled=self.compiled, stop=self.stop)
        K, matrices, sizes, solved = solver.matrix, self.matrices, self.matrices.sizes, {}
        batch = Batch.empty(len(pairs), max(sizes[a] + sizes[b] for a, b in pairs))
        for at, pair in enumerate(pairs):
            if self.stop.is_set():
                return {}
            bounds = matrices.of_pair(self.penalties, pair)
            bounds[: sizes[pair[0]]] *= -1
            n = len(bounds)
            formula = matrices.fill(K[:n, :n], pair, pairs[at - 1] if at else None)
            patience = method.usual_patience(n) if matrices.linear is None else 2e6 + 4e3 * n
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
        return PairAnswer(batch.beta[at, :n], verdict, w, b, decisions[:n], batch.errors[at, :n], rounds)
