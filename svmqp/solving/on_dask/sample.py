"""Validating rows that Dask holds. Each block is checked where it is, and sends back a few totals."""

import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import numpy as np

from svmqp.data.arrays import Matrix, Vector, as_matrix, column_names, dense
from svmqp.data.blocks import each, gather
from svmqp.data.dask_blocks import DaskBlocks
from svmqp.data.dask_input import matching_parts, placed, together
from svmqp.data.labels import distinct_labels, read_labels, read_weights, row_weights
from svmqp.errors import InputError
from svmqp.formulations.keywords import read_membership
from svmqp.kernels import Linear
from svmqp.kernels.sample import Sample, Standardization, require_usable_size

UNBOUNDED = 1 << 62  # the `entries` of anything as large as the data
_MOST_CLASSES = 100
_FINGERPRINT_ROWS = 1000
_CHANGED = (
    "the rows changed from one reading to the next, as their order can after a merge, a shuffle or a sort. "
    "Call persist() on the frame before taking X and y from it, or write it to Parquet."
)


class Rows(NamedTuple):
    """One block, validated."""

    X: Matrix
    labels: Any  # as given: the local scheduler makes `Rows` again for each pass, and few need labels
    weights: Vector
    membership: Vector | None


class _Totals(NamedTuple):
    rows: int
    fault: str | None = None
    weight: float = 0.0
    mean: Any = None
    size: float = 0.0
    classes: Any = None
    class_weights: Any = None
    fingerprint: int | None = None


class Blocking(NamedTuple):
    lengths: list[int]  # of all the blocks
    counted: list[int]  # the blocks that have any weight
    idle_memberships: dict[int, Any]  # lazy, as given, for the other blocks that have rows


@dataclass(frozen=True, eq=False)
class SpreadSample:
    rows: DaskBlocks  # the `Rows` of the counted blocks
    blocking: Blocking
    total_weight: float
    mean: Vector
    classes: tuple[Any, Any] | None
    feature_names: tuple[str, ...] | None

    def standardization(self) -> Standardization:
        scale = np.sqrt(sum(gather(_squared_deviations, self.rows, self.mean)) / self.total_weight)
        return Standardization(self.mean, np.where(scale > 0, scale, 1.0))


def read_spread_sample(X: Any, y: Any, sample_weight: Any, membership: Any) -> SpreadSample:
    columns = {"y": y, "sample_weight": sample_weight, "membership": membership}
    for measure in (False, True):
        blocks = [dask.delayed(together)(*block) for block in matching_parts(X, columns, measure=measure)]
        rows = each(_validated, DaskBlocks.of(blocks), entries=UNBOUNDED)
        totals = gather(_totals, rows)
        if not any(block.fault == _CHANGED for block in totals):
            break
    lengths = [block.rows for block in totals]
    for place, block in enumerate(totals):
        if block.fault:
            raise placed(block.fault, place, sum(lengths[:place]))
    if not sum(lengths):
        raise InputError("X is empty: none of its blocks has a row.")
    weights = read_weights([block.weight for block in totals], len(totals))
    require_usable_size(max(block.size for block in totals))
    counted = np.flatnonzero(weights).tolist()
    mean = _weighted_mean(np.array([totals[block].mean for block in counted]), weights[counted])
    classes = None if y is None else _classes([block for block in totals if block.rows])
    idle = [] if membership is None else [at for at in np.flatnonzero(weights == 0).tolist() if lengths[at]]
    blocking = Blocking(lengths, counted, _lazy_memberships(rows, idle, lengths))
    first_readings = rows.deal([(place, block.fingerprint) for place, block in enumerate(totals)])
    rows = each(_unchanged, rows.chosen(counted), first_readings.chosen(counted), entries=UNBOUNDED)
    names = column_names(X) if X.ndim == 2 else None
    return SpreadSample(rows, blocking, float(weights.sum()), mean, classes, names)


def _validated(columns: list[Any]) -> Rows | _Totals:
    """A fault is returned, not raised: only the client knows how many rows come before this block."""
    X, y, weights, membership = columns
    m = X.shape[0]
    try:
        if any(values is not None and len(values) != m for values in columns[1:]):
            raise InputError(_CHANGED)
        if not m:
            return _Totals(0)
        matrix = as_matrix(dense(X))
        sample = Sample(matrix, np.ones(m), row_weights(weights, m), Linear())
        return Rows(
            matrix,
            y,
            sample.weights,
            None if membership is None else read_membership(membership, sample),
        )
    except InputError as error:
        return _Totals(m, str(error))


def _totals(rows: Rows | _Totals) -> _Totals:
    if isinstance(rows, _Totals):
        return rows
    X, weights = rows.X, rows.weights
    mean = _weighted_mean(X, weights) if weights.any() else None
    size = float(max(X.max(), -X.min()))
    totals = _Totals(len(X), None, float(weights.sum()), mean, size, fingerprint=_fingerprint(rows))
    if rows.labels is None:
        return totals
    try:
        labels, classes = distinct_labels(rows.labels, len(X))
    except InputError as error:
        return _Totals(len(X), str(error))
    if len(classes) > _MOST_CLASSES:
        return _Totals(len(X), f"y has {len(classes)} classes; a classifier needs exactly two.")
    return totals._replace(classes=classes, class_weights=[weights @ (labels == label) for label in classes])


def _fingerprint(rows: Rows) -> int:
    """Of evenly spaced rows, which any shuffle disturbs."""
    step = 1 + len(rows.X) // _FINGERPRINT_ROWS
    return zlib.crc32(rows.X[::step].tobytes() + rows.weights[::step].tobytes(), len(rows.X))


def _unchanged(rows: Rows | _Totals, first_reading: tuple[int, int]) -> Rows:
    """Signs and α are kept by position, so rows in another order would get the wrong labels."""
    place, fingerprint = first_reading
    if isinstance(rows, _Totals) or _fingerprint(rows) != fingerprint:
        raise placed(_CHANGED, place, None)
    return rows


def _lazy_memberships(rows: DaskBlocks, blocks: list[int], lengths: list[int]) -> dict[int, Any]:
    if not blocks:
        return {}
    held = each(_membership_entry, rows.chosen(blocks))
    return dict(zip(blocks, held.arrays("membership", [lengths[at] for at in blocks]), strict=True))


def _membership_entry(rows: Rows) -> dict[str, Any]:
    return {"membership": rows.membership}


def _classes(totals: list[_Totals]) -> tuple[Any, Any]:
    labels = np.array([label for block in totals for label in block.classes], dtype=object)
    return read_labels(labels, np.concatenate([block.class_weights for block in totals]))[1]


def _weighted_mean(X: Matrix, weights: Vector) -> Vector:
    """Exact for a constant column, which must come out as 0 once it is centred."""
    mean, row = weights @ X / weights.sum(), X[np.argmax(weights)]
    for column in np.flatnonzero(np.abs(mean - row) <= 1e-9 * np.abs(row)):
        mean[column] = row[column] + weights @ (X[:, column] - row[column]) / weights.sum()
    return mean


def _squared_deviations(rows: Rows, mean: Vector) -> Vector:
    return rows.weights @ (rows.X - mean) ** 2
