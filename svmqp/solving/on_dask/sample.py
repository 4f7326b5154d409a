"""Validating rows that Dask holds. Each block is checked where it is, and sends back a few totals."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

import dask
import numpy as np

from svmqp.data.arrays import Dense, Label, Mask, Vector, as_matrix, as_vector, dense
from svmqp.data.blocks import UNBOUNDED, each, gather
from svmqp.data.dask_blocks import DaskBlocks
from svmqp.data.dask_input import Collection, Part, matching_parts, placed, together
from svmqp.data.frames import column_names
from svmqp.data.labels import distinct_labels, read_labels, read_weights, row_weights
from svmqp.data.means import Mean
from svmqp.errors import InputError
from svmqp.formulations.formulation import Formulation
from svmqp.formulations.memberships import given_membership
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
    """Where a block's points are among the rows as given."""

    block: int
    start: int
    counts: Mask  # of each row: weight 0 removes it
    membership: Vector | None  # as given, on every row
    fingerprint: int


@dataclass(frozen=True, eq=False)
class SampleInBlocks:
    """Only `places` covers every block. The rest leave out the rows, and whole blocks, of weight 0."""

    points: DaskBlocks[Dense]  # standardised if that was asked. The local scheduler reads them at each use
    samples: DaskBlocks[Sample]  # all else about them: X has no columns here
    vectors: DaskBlocks[dict[str, Vector]]  # the other keywords that have a value for each point
    places: DaskBlocks[Place]
    counted: list[int]  # the blocks that have any weight
    mean: Mean  # of `points`
    classes: tuple[Label, Label] | None
    is_standardised: bool


@dataclass(frozen=True)
class _Totals:
    rows: int
    fault: str | None = None
    mean: Mean = field(default=Mean(np.empty(0), 0.0))
    size: float = 0.0
    class_weights: dict[Label, float] = field(default_factory=dict)


class _Reading(NamedTuple):
    """What is kept of a block's first reading. Of the labels, y says which are the block's largest."""

    totals: _Totals
    weights: Vector
    vectors: dict[str, Vector]
    fingerprint: int = 0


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
        totals = gather(attrgetter("totals"), readings)
        if not any(block.fault == _CHANGED for block in totals):
            break
    starts = [0, *accumulate(block.rows for block in totals)]
    counted = _counted_blocks(totals, starts)
    mean = Mean.joined(totals[block].mean for block in counted)
    classes = _classes(totals) if has_classes else None
    places = each(_place, readings, readings.deal(list(enumerate(starts[:-1]))))
    readings, own_places = readings.chosen(counted), places.chosen(counted)
    points = each(_points, blocks.chosen(counted), own_places, entries=UNBOUNDED)
    del blocks  # a cluster can then let them go
    samples = each(_sample, readings, own_places, classes, column_names(X) if X.ndim == 2 else None)
    if standardize:
        standardization = Standardization.fit(points, each(attrgetter("weights"), samples), mean)
        points = each(standardization.apply, points, entries=UNBOUNDED)
        samples, mean = each(_standardised, samples, standardization), mean._replace(point=0 * mean.point)
    return SampleInBlocks(
        points, samples, each(_vectors, readings, own_places), places, counted, mean, classes, standardize
    )


def _first_reading(block: list[Part], names: list[str], has_classes: bool, is_users: bool) -> _Reading:
    """A fault is returned, not raised: only the client knows how many rows come before this block."""
    m, given = block[0].shape[0], dict(zip(names, block[1:], strict=True))
    try:
        if any(len(values) != m for values in given.values()):
            raise InputError(_CHANGED)
        if not m:
            return _Reading(_Totals(0), np.empty(0), {})
        X, vectors, class_weights = as_matrix(dense(block[0])), {}, {}
        # A user's primal gives its parameters their meaning, whatever their names.
        weights = row_weights(None if is_users else given.pop("sample_weight", None), m)
        if "membership" in given and not is_users:
            vectors["membership"] = given_membership(given.pop("membership"), m)
        if has_classes:
            labels, classes = distinct_labels(given.pop("y"), m)
            if len(classes) > _MOST_CLASSES:
                raise InputError(f"y has {len(classes)} classes; a classifier needs exactly two.")
            class_weights = {label: float(weights @ (labels == label)) for label in classes}
            vectors["y"] = labels == classes[-1]  # more than two are refused before this is used
        vectors |= {name: as_vector(values, name, m) for name, values in given.items()}
    except InputError as error:
        return _Reading(_Totals(m, str(error)), np.empty(0), {})
    totals = _Totals(m, None, Mean.of(X, weights), float(max(X.max(), -X.min())), class_weights)
    return _Reading(totals, weights, vectors, _fingerprint(X))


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


def _place(reading: _Reading, block_and_start: tuple[int, int]) -> Place:
    counts = reading.weights > 0
    return Place(*block_and_start, counts, reading.vectors.get("membership"), reading.fingerprint)


def _counted(values: Dense, place: Place) -> Dense:
    return values if place.counts.all() else values[place.counts]


def _points(block: list[Part], place: Place) -> Dense:
    """Signs and α are kept by position, so rows in another order would get the wrong labels."""
    try:
        X = as_matrix(dense(block[0]))
    except InputError:
        X = np.empty((0, 0))
    if _fingerprint(X) != place.fingerprint:
        raise placed(_CHANGED, place.block, None)
    return _counted(X, place)


def _sample(
    reading: _Reading, place: Place, classes: tuple[Label, Label] | None, names: tuple[str, ...] | None
) -> Sample:
    weights, y = _counted(reading.weights, place), reading.vectors.get("y")
    y = None if y is None else _counted(y, place)
    sample = Sample(np.empty((len(weights), 0)), np.ones(len(weights)), weights, Linear(), classes, names)
    if y is None or classes is None:
        return replace(sample, targets=y)
    return replace(
        sample, signs=np.where(y, 1.0 if classes[1] in reading.totals.class_weights else -1.0, -1.0)
    )


def _standardised(sample: Sample, standardization: Standardization) -> Sample:
    return replace(sample, standardization=standardization)


def _vectors(reading: _Reading, place: Place) -> dict[str, Vector]:
    others = reading.vectors.keys() - {"y"}
    return {name: _counted(reading.vectors[name], place) for name in others}
