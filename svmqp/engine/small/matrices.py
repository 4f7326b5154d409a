"""The kernel matrices of the pairs of classes, and the scores that they give."""

from itertools import pairwise

import numpy as np

from svmqp.data.arrays import Dense, Indices, Matrix, Vector, is_sparse
from svmqp.engine.small.steps import Formula
from svmqp.kernels import Gaussian, Kernel, Linear
from svmqp.kernels.compiled.threads import run_each
from svmqp.kernels.gram_blocks import GramBlocks
from svmqp.kernels.space import LinearSpace, space_of
from svmqp.optimality.batch import Batch

Pair = tuple[int, int]

_FEW_FEATURES = 32  # up to here, the rows that a solver asks for cost less than all rows from BLAS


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
