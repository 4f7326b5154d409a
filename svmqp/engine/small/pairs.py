"""The soft margin between every two classes. The kernel values within a class serve all its pairs."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise
from threading import Event, local

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Dense, Indices, Matrix, Vector
from svmqp.engine.control import Control
from svmqp.engine.small import method, steps
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial
from svmqp.kernels.compiled.threads import run_each, team_if
from svmqp.kernels.gram_blocks import GramBlocks
from svmqp.kernels.space import SMALL_ROWS, LinearSpace, space_of
from svmqp.optimality.batch import Batch, Verdict, certify_batch

Pair = tuple[int, int]

_BATCH_POINTS = 3000  # smaller batches of pairs spend their time in the interpreter
_THREADED_ENTRIES = 400_000  # of all pairs' matrices together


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
    most = SMALL_ROWS if sparse.issparse(X) or isinstance(kernel, Linear) else steps.MOST_POINTS
    most = min(most, int((room / (8 + method.BYTES_PER_ENTRY)) ** 0.5))
    points = {(a, b): sizes[a] + sizes[b] for a, b in combinations(range(len(sizes)), 2)}
    points = {pair: count for pair, count in points.items() if count <= most}
    if not points:
        return {}
    largest, threaded = max(points.values()), sum(n * n for n in points.values()) > _THREADED_ENTRIES
    with np.errstate(over="ignore"):
        if isinstance(kernel, Polynomial) and not kernel.diagonal(X).max() < 1e100:
            return {}
    compiled = method.choose_compiled(largest, sum(points.values()))
    with team_if(threaded) as threads:
        each = (8 + method.BYTES_PER_ENTRY) * largest**2
        # NumPy's twin holds the interpreter's lock, so it gains nothing from threads.
        threads = max(1, min(threads, int(room / each))) if compiled else 1
        batches = _batches(points)
        shared = _Pairs(kernel, X, order, sizes, penalties, control.tol, largest, compiled=compiled)
        shared.store_classes(room - min(threads, len(batches)) * each if len(points) > 1 else 0)
        try:
            answers = run_each(shared.solve, batches, at_once=threads)
        finally:
            shared.stop.set()
    return {pair: answer for batch in answers for pair, answer in batch.items()}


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


class _Pairs:
    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        order: Indices,
        sizes: list[int],
        penalties: Vector,
        tol: float,
        largest: int,
        *,
        compiled: bool,
    ) -> None:
        space = space_of(kernel, X[order], centre=True) if isinstance(kernel, Linear) else None
        self._linear = space if isinstance(space, LinearSpace) else None
        self._gram = GramBlocks(kernel, X, order) if space is None else GramBlocks(kernel, space.X)
        self._penalties, self._largest, self._own = penalties, largest, local()
        self._classes = [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]
        self._sizes, self._tol, self._compiled = sizes, tol, compiled
        self._stored: dict[int, Dense] = {}
        self.stop = Event()

    def store_classes(self, room: float) -> None:
        """Keep as many classes' own matrices as fit. The rest are computed again for each pair."""
        for at, size in enumerate(self._sizes):
            if 8 * size * size <= room:
                self._stored[at], room = np.empty((size, size)), room - 8 * size * size
        run_each(lambda at: self._gram.fill_square(self._stored[at], self._classes[at]), self._stored)

    def solve(self, pairs: list[Pair]) -> dict[Pair, PairAnswer]:
        counts = [self._sizes[a] + self._sizes[b] for a, b in pairs]
        if not hasattr(self._own, "K"):  # a thread keeps its memory: fresh pages cost as much as filling them
            self._own.K = np.empty((self._largest, self._largest))
            self._own.solver = method.Solver(self._largest, compiled=self._compiled, stop=self.stop)
        K, solver, batch = self._own.K, self._own.solver, Batch.empty(len(pairs), max(counts))
        details, in_corner = {}, None
        for at, ((a, b), n) in enumerate(zip(pairs, counts, strict=True)):
            if self.stop.is_set():
                return {}
            first, second, split = self._classes[a], self._classes[b], self._sizes[a]
            if in_corner != a:
                self._fill_class(K[:split, :split], in_corner := a)
            self._fill_class(K[split:n, split:n], b)
            self._gram.fill_mirrored(K[:split, split:n], K[split:n, :split], first, second)
            bounds = np.concatenate([-self._penalties[first], self._penalties[second]])
            patience = 2e6 + 4e3 * n if self._linear else method.usual_patience(n)
            if solver.solve(K[:n], bounds, self._tol, patience):
                details[at] = (
                    solver.rounds,
                    self._score(batch, at, K[:n, :n], solver.beta, bounds, first, second),
                )
        verdicts = certify_batch(batch, self._tol)
        answer = partial(self._answer, batch)
        return {
            pairs[at]: answer(at, counts[at], verdicts[at], *found)
            for at, found in details.items()
            if verdicts[at].accepted
        }

    def _fill_class(self, out: Dense, at: int) -> None:
        if at in self._stored:
            out[...] = self._stored[at]
        else:
            self._gram.fill_square(out, self._classes[at])

    def _score(
        self, batch: Batch, at: int, K: Dense, beta: Vector, bounds: Vector, first: slice, second: slice
    ) -> Vector | None:
        """Enter fresh scores in the batch. Under the linear kernel they are those of w, which is returned."""
        if self._linear is None:
            rounding = np.concatenate([self._gram.rounding[first], self._gram.rounding[second]])
            batch.enter(at, beta, bounds, *self._gram.scores(K, beta[None], rounding))
            return None
        space = self._linear.subset(np.r_[first, second])
        w, error = space.combine(beta)
        scores = space.scores_of(w)
        norm_error = scores.norm_squared_error + (2 * np.abs(w) + error) @ error
        batch.enter(at, beta, bounds, scores.values, scores.error, (scores.norm_squared, norm_error))
        return w

    def _answer(
        self, batch: Batch, at: int, n: int, verdict: Verdict, rounds: int, w: Vector | None
    ) -> PairAnswer:
        decisions, b = verdict.scale * batch.scores[at, :n] + verdict.b, verdict.b
        if w is not None and self._linear is not None:
            w = verdict.scale * w
            b -= 0.0 if self._linear.origin is None else float(w @ self._linear.origin)
        return PairAnswer(batch.beta[at, :n], verdict, w, b, decisions, batch.errors[at, :n], rounds)
