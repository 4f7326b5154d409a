"""The user's data, and the stated changes that let each group of claims run on them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.checker.claims.claim import Decided
from svmqp.checker.claims.scaled_data import ScaledData
from svmqp.data.arrays import Indices, Matrix, Vector, dense
from svmqp.formulations.building import ProblemData
from svmqp.formulations.keywords import price_parameters, read_membership
from svmqp.kernels import Linear
from svmqp.kernels.gram import factor
from svmqp.kernels.sample import Sample, Standardization
from svmqp.kernels.space import LinearSpace, Space, space_of
from svmqp.optimality.task import Family
from svmqp.optimality.witness import Witness, find_witness
from svmqp.solving.literal import natural_unit

MATRIX_ROWS = 600  # where a problem holds an m × m matrix
FACTOR_ROWS = 300  # where a primal holds an m × m factor
CONE_ROWS = 150  # where it holds one in each of m cones
LINEAR_ENTRIES = 400_000  # where it holds only the rows
_THIN_MARGIN = 1e-5


@dataclass(frozen=True, eq=False)
class Setting:
    """`sample` has no rows of weight 0. `keywords` are C, reduction and nu, as given."""

    sample: Sample
    solver: str
    keywords: dict[str, Any]
    membership: Vector | None = None
    _arenas: dict[Any, ScaledData] = field(default_factory=dict, init=False)

    def rows(self, *, matrix: bool, most: int | None = None) -> Indices:
        """Every row, or a seeded subsample that keeps both classes."""
        m, d = self.sample.X.shape
        if most is None and not isinstance(self.sample.kernel, Linear):
            most = FACTOR_ROWS
        elif most is None:
            most = max(LINEAR_ENTRIES // max(d, 20), FACTOR_ROWS)
            most = min(most, MATRIX_ROWS) if matrix else most
        order = np.random.default_rng(0).permutation(m)
        first_of_each_class = np.unique(self.sample.signs[order], return_index=True)[1]
        order = np.concatenate([order[first_of_each_class], np.delete(order, first_of_each_class)])
        return np.sort(order[:most])

    @cached_property
    def detector_rows(self) -> Indices:
        wide = not isinstance(self.sample.kernel, Linear) or self.sample.X.shape[1] > CONE_ROWS
        return self.rows(matrix=True, most=CONE_ROWS if wide else None)

    def subsampling(self, sample: Sample) -> tuple[str, ...]:
        """The change to state, if the sample is not all of the rows."""
        if len(sample) == len(self.sample):
            return ()
        return (f"on a seeded subsample of {len(sample):,} of {len(self.sample):,} rows",)

    def arena(self, family: Family, sample: Sample, *changes: str) -> ScaledData:
        """The sample centred where the family allows it, in units of its length, at the user's prices."""
        if family is Family.CLASSIFIER and sample.classes is None:
            raise Decided("not applicable", "needs labels")
        changes = (*self.subsampling(sample), *changes)
        space = _space(sample, centre=family is not Family.ONE_CLASS)
        unit = natural_unit(space)
        price = (
            price_parameters(family, float(sample.weights.sum()), **self.keywords)["price"] * sample.weights
        )
        if family is Family.CLASSIFIER:
            return ScaledData(
                ProblemData(space, sample.signs, price * unit**2, None, unit), family, self.solver, changes
            )
        return ScaledData(
            ProblemData(space, np.ones(len(sample)), price, None, unit), family, self.solver, changes
        )

    def plain(self, family: Family, *, matrix: bool = True) -> ScaledData:
        rows = self.rows(matrix=matrix) if family is Family.CLASSIFIER else self.detector_rows
        if (family, len(rows)) not in self._arenas:
            self._arenas[family, len(rows)] = self.arena(family, self.sample.subset(rows))
        return self._arenas[family, len(rows)]

    @property
    def soft(self) -> ScaledData:
        return self.plain(Family.CLASSIFIER, matrix=False)

    def memberships(self) -> Vector:
        rows = self.rows(matrix=False)
        return read_membership(
            None if self.membership is None else self.membership[rows], self.sample.subset(rows)
        )

    @cached_property
    def witness(self) -> Witness | None:
        """Separability is decided on all the rows: a subsample of classes that meet may not."""
        if self.sample.classes is None:
            raise Decided("not applicable", "needs labels")
        return find_witness(self.sample, quick=True) or find_witness(self.sample)

    @cached_property
    def hard(self) -> ScaledData:
        if self.witness is not None:
            raise Decided("not applicable", "the classes are not separable")
        arena = self.plain(Family.CLASSIFIER)
        if not isinstance(self.sample.kernel, Linear) or not _has_thin_margin(arena):
            return arena
        sample = standardised(self.sample.subset(self.rows(matrix=True)))
        return self.arena(Family.CLASSIFIER, sample, "columns standardised, as the margin is too thin")

    @cached_property
    def svdd(self) -> ScaledData:
        """Prices at which SVDD is neither a point nor the enclosing sphere."""
        return _with_real_slack(self.plain(Family.SPHERE))

    @cached_property
    def one_class(self) -> ScaledData:
        arena = self.plain(Family.ONE_CLASS)
        solved = arena.solve("one_class")
        if np.linalg.norm(solved["w"]) > 10 * solved.distance:
            return arena
        lifted = LinearSpace(np.column_stack([arena.X, np.ones(len(arena.X))]) * arena.givens.unit)
        return arena.varied("a constant feature added, as the data surround the origin", space=lifted)

    @cached_property
    def constant_norm(self) -> ScaledData:
        """Points of one length, not centred, at SVDD's prices."""
        arena = self.plain(Family.ONE_CLASS).varied(price=self.plain(Family.SPHERE).price)
        if np.ptp(arena.lengths) > 1e-13 * arena.lengths.max() or not arena.lengths.any():
            points = arena.X if arena.lengths.all() else np.column_stack([arena.X, np.ones(len(arena.X))])
            space = LinearSpace(points / np.linalg.norm(points, axis=1)[:, None])
            arena = arena.varied("rows scaled to unit norm", space=space, unit=0.5)
        return _with_real_slack(arena)


def standardised(sample: Sample) -> Sample:
    return replace(sample, X=Standardization.fit(sample.X, sample.weights).apply(sample.X))


def _space(sample: Sample, *, centre: bool) -> Space:
    if not isinstance(sample.kernel, Linear):
        return space_of(sample.kernel, sample.X)
    return space_of(sample.kernel, _narrowed(sample.X), centre=centre)


def _narrowed(X: Matrix) -> Matrix:
    """Very wide rows, rotated into as many coordinates as there are rows. No length or angle changes."""
    return (
        dense(X)
        if X.shape[0] * X.shape[1] <= LINEAR_ENTRIES or X.shape[0] > X.shape[1]
        else factor(dense(X @ X.T))
    )


def _has_thin_margin(arena: ScaledData) -> bool:
    try:
        solved = arena.solve("hard_margin")
    except Decided as decision:
        if decision.verdict == "refuted":
            raise
        return True
    return solved.error > 1e-6 * abs(solved.value) or 2 * solved.value > (2 / _THIN_MARGIN) ** 2


def _with_real_slack(arena: ScaledData) -> ScaledData:
    price = arena.price
    if price.sum() > 1 + 1e-6 and price.min() < 1:
        return arena
    total = min(10, (len(price) + 2) / 2.5)
    return arena.varied(f"prices rescaled to sum to {total:g}", price=price * total / price.sum())
