"""Validating rows that Dask holds. Each block is checked where it is, and sends back a few totals."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import dask
import numpy as np

from svmqp.cluster.blocks import Collection, DaskBlocks, Part, matching_parts, placed, together
from svmqp.data.arrays import Dense, Label, Mask, Vector, as_matrix, as_vector, column_names, dense
from svmqp.data.blocks import UNBOUNDED, each, gather
from svmqp.data.labels import distinct_labels, read_labels, read_weights, regression_hint, row_weights
from svmqp.data.totals import Mean
from svmqp.errors import InputError
from svmqp.formulations.memberships import given_membership
from svmqp.formulations.table import Formulation
from svmqp.kernels import Linear
from svmqp.kernels.sample import Sample, Standardization, require_usable_size

_MOST_CLASSES = 100
_MOST_FEATURES = 5000  # a summary is then 200 MB
_FINGERPRINT_ROWS = 1000
_CHANGED = (
    "the rows changed from one reading to the next, as their order can after a merge, a shuffle or a sort. "
    "Call persist() on the frame before taking X and y from it, or write it to Parquet."
)


class Place(NamedTuple):
    """Where a block's points are among its rows as given."""

    counts: Mask  # of each row: weight 0 removes it
    membership: Vector | None = None  # as given, on every row


@dataclass(frozen=True, eq=False)
class SampleInBlocks:
    """Only `places` covers every block. The rest leave out the rows, and whole blocks, of weight 0."""

    points: DaskBlocks[Dense]  # standardised if that was asked. The local scheduler reads them at each use
    samples: DaskBlocks[Sample]  # all else about them: X has no columns here
    vectors: DaskBlocks[dict[str, Vector]]  # the other keywords that have a value for each point
    places: DaskBlocks[Place]
    starts: list[int]  # each block's first row, and then the number of rows
    counted: list[int]  # the blocks that have any weight
    mean: Mean  # of `points`
    classes: tuple[Label, Label] | None


class _Totals(NamedTuple):
    rows: int
    fault: str | None = None
    mean: Mean = Mean(np.empty(0), 0.0)
    size: float = 0.0
    class_weights: Mapping[Label, float] = {}
    fingerprint: int = 0


# What is kept of a block's first reading. Among the vectors, the labels say which are the block's largest.
_Reading: TypeAlias = tuple[_Totals, Place, Vector, dict[str, Vector]]


def read_blocks(
    X: Collection, y: object, vectors: Mapping[str, object], formulation: Formulation, *, standardize: bool
) -> SampleInBlocks:
    """`vectors` are the keywords that have a value for each row."""
    columns = {**vectors} if y is None else {"y": y, **vectors}
    has_classes, is_users = formulation.family.has_classes, formulation.user is not None
    for measure in (False, True):
        parts = matching_parts(X, columns, measure=measure)
        blocks = DaskBlocks.of([dask.delayed(together)(*block) for block in parts])
        readings = each(_first_reading, blocks, list(columns), has_classes, is_users)
        totals: list[_Totals] = gather(itemgetter(0), readings)
        if not any(block.fault == _CHANGED for block in totals):
            break
    starts = [0, *accumulate(block.rows for block in totals)]
    counted = _counted_blocks(totals, starts)
    mean = Mean.joined(totals[block].mean for block in counted)
    classes = _classes(totals) if has_classes else None
    places, readings = each(itemgetter(1), readings), readings.chosen(counted)
    numbers = readings.deal(counted)
    points = each(_points, blocks.chosen(counted), numbers, readings, entries=UNBOUNDED)
    del blocks  # a cluster can then let them go
    # A user's primal keeps its points of weight 0, and weighs them itself.
    own = is_users and "sample_weight" in vectors
    weights = each(_own_weights if own else itemgetter(2), readings)
    fitted = Standardization.fit(points, weights, None if own else mean) if standardize else None
    if fitted is not None:
        points, mean = each(fitted.apply, points, entries=UNBOUNDED), mean._replace(point=0 * mean.point)
    samples = each(_sample, readings, classes, column_names(X) if X.ndim == 2 else None, fitted)
    return SampleInBlocks(points, samples, each(_keywords, readings), places, starts, counted, mean, classes)


def _first_reading(block: list[Part], names: list[str], has_classes: bool, is_users: bool) -> _Reading:
    """A fault is returned, not raised: only the client knows how many rows come before this block."""
    m, given = block[0].shape[0], dict(zip(names, block[1:], strict=True))
    nothing = Place(np.empty(0, bool)), np.empty(0), dict[str, Vector]()
    try:
        if any(len(values) != m for values in given.values()):
            raise InputError(_CHANGED)
        if not m:
            return _Totals(0), *nothing
        X, vectors, class_weights = as_matrix(dense(block[0])), {}, {}
        # A user's primal gives its parameters their meaning, whatever their names.
        weights = row_weights(None if is_users else given.pop("sample_weight", None), m)
        if "membership" in given and not is_users:
            vectors["membership"] = given_membership(given.pop("membership"), m)
        if has_classes:
            labels, classes = distinct_labels(given.pop("y"), m)
            if len(classes) > _MOST_CLASSES:
                fault = f"y has {len(classes)} classes; a classifier needs exactly two."
                raise InputError(f"{fault} {regression_hint(classes)}".strip())
            class_weights = {label: float(weights @ (labels == label)) for label in classes}
            vectors["y"] = labels == classes[-1]  # more than two are refused before this is used
        for name, values in given.items():
            is_index = is_users and name != "y" and np.asarray(values).dtype.kind in "biu"
            vectors[name] = np.asarray(values) if is_index else as_vector(values, name, m)
    except InputError as error:
        return _Totals(m, str(error)), *nothing
    size, place = float(max(X.max(), -X.min())), Place(weights > 0, vectors.get("membership"))
    totals = _Totals(m, None, Mean.of(X, weights), size, class_weights, _fingerprint(X))
    return totals, place, weights[place.counts], {name: own[place.counts] for name, own in vectors.items()}


def _counted_blocks(totals: list[_Totals], starts: list[int]) -> list[int]:
    for at, block in enumerate(totals):
        if block.fault:
            raise placed(block.fault, at, starts[at])
    if not starts[-1]:
        raise InputError("X is empty: none of its blocks has a row.")
    weights = read_weights([block.mean.weight for block in totals], len(totals))
    require_usable_size(max(block.size for block in totals))
    if (width := max(len(block.mean.point) for block in totals)) > _MOST_FEATURES:
        raise InputError(
            f"X has {width:,} columns. With Dask input every step sends a d × d matrix from each "
            f"block, so the limit is {_MOST_FEATURES:,}. Solve in memory, where sparse rows stay sparse."
        )
    return np.flatnonzero(weights).tolist()


def _classes(totals: list[_Totals]) -> tuple[Label, Label]:
    labels, weights = zip(*(pair for block in totals for pair in block.class_weights.items()), strict=True)
    return read_labels(np.array(labels, dtype=object), np.array(weights))[1]


def _fingerprint(X: Dense) -> int:
    """Of evenly spaced rows, which any shuffle disturbs."""
    return zlib.crc32(X[:: 1 + len(X) // _FINGERPRINT_ROWS].tobytes(), len(X))


def _points(block: list[Part], number: int, reading: _Reading) -> Dense:
    """Signs and α are kept by position, so rows in another order would get the wrong labels."""
    totals, place, _, _ = reading
    with suppress(InputError):
        if _fingerprint(X := as_matrix(dense(block[0]))) == totals.fingerprint:
            return X if place.counts.all() else X[place.counts]
    raise placed(_CHANGED, number, None)


def _sample(
    reading: _Reading,
    classes: tuple[Label, Label] | None,
    names: tuple[str, ...] | None,
    fitted: Standardization | None,
) -> Sample:
    totals, _, weights, vectors = reading
    signs, y = np.ones(len(weights)), vectors.get("y")
    if classes is not None:
        signs, y = np.where(np.logical_and(vectors["y"], classes[1] in totals.class_weights), 1.0, -1.0), None
    return Sample(np.empty((len(weights), 0)), signs, weights, Linear(), classes, names, fitted, targets=y)


def _own_weights(reading: _Reading) -> Vector:
    return row_weights(reading[3]["sample_weight"], len(reading[2]))


def _keywords(reading: _Reading) -> dict[str, Vector]:
    return {name: values for name, values in reading[3].items() if name != "y"}
