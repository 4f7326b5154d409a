"""The common shape over blocks that Dask holds: a `Program` per block, and what is true of them all."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Vector, dense, squared_norms
from svmqp.data.blocks import add_up, each, gather
from svmqp.data.dask_blocks import DaskBlocks
from svmqp.formulations.keywords import membership_slope
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.program import Program
from svmqp.optimality.task import Family, Task, program_of
from svmqp.solving.on_dask.sample import UNBOUNDED, Rows, SpreadSample


class Prices(NamedTuple):
    """The sign and the price of every row of a block as given, those of weight 0 included."""

    signs: Vector
    price: Vector
    membership: Vector | None


class SpreadProgram(DaskBlocks):
    """Stands in for a `Program` wherever the rows are reached through `svmqp.data.blocks`."""

    is_linear = True

    def __init__(self, blocks: DaskBlocks, outline: Task) -> None:
        super().__init__(blocks.parts, blocks.client)
        terms_and_floors = each(_terms_and_floor, blocks, outline.family)
        self.terms = each(_terms, terms_and_floors)
        rows, floors = zip(*gather(_count_and_floor, terms_and_floors), strict=True)
        self.rows, self.gap_floor = sum(rows), min(filter(None, floors), default=0.0)
        self.width, self.hard, self.sums = outline.program.width, outline.program.hard, outline.program.sums

    def __len__(self) -> int:
        return int(self.rows)


@dataclass(frozen=True, eq=False)
class _Frame:
    """How a block's rows become points of the program. `outline` is the task on one row of all the weight."""

    outline: Task
    origin: Vector | None

    def points(self, rows: Rows) -> Vector:
        standardization = self.outline.sample.standardization
        X = rows.X if standardization is None else standardization.apply(rows.X)
        return X if self.origin is None else X - self.origin

    def signs(self, rows: Rows) -> Vector:
        classes = self.outline.sample.classes
        if classes is None:
            return np.ones(len(rows.X))
        return np.where(np.asarray(dense(rows.labels)).ravel() == classes[1], 1.0, -1.0)


def spread_program(sample: SpreadSample, outline: Task, *, by_distance: bool) -> tuple[Any, DaskBlocks]:
    """The program, and the `Prices` of its blocks. `by_distance` asks for fuzzy's own memberships."""
    # Standardised data are centred already.
    stays = not outline.family.can_move or outline.sample.standardization is not None
    frame = _Frame(outline, None if stays else sample.mean)
    memberships = _memberships(sample.rows, frame) if by_distance else None
    prices = each(_prices, sample.rows, frame, memberships)
    blocks = each(_block_program, sample.rows, prices, frame, entries=UNBOUNDED)
    return SpreadProgram(blocks, outline), prices


def _prices(rows: Rows, frame: _Frame, membership: Vector | None) -> Prices:
    price = frame.outline.parameters.get("price")
    prices = np.full(len(rows.X), np.inf) if price is None else price * rows.weights
    return Prices(frame.signs(rows), prices, rows.membership if membership is None else membership)


def _block_program(rows: Rows, prices: Prices, frame: _Frame) -> Program:
    price = prices.price if prices.membership is None else prices.price * prices.membership
    counted = slice(None) if prices.price.all() else prices.price > 0
    space, outline = LinearSpace(frame.points(rows)[counted], frame.origin), frame.outline
    return program_of(outline.family, space, prices.signs[counted], price[counted] / outline.alpha_scale)


def _terms_and_floor(block: Program, family: Family) -> tuple[Program, float]:
    no_columns = LinearSpace(np.empty((len(block), 0)))
    return replace(block, space=no_columns), 0.0 if family.can_move else block.gap_floor


def _terms(pair: tuple[Program, float]) -> Program:
    return pair[0]


def _count_and_floor(pair: tuple[Program, float]) -> tuple[int, float]:
    return len(pair[0]), pair[1]


def _memberships(rows: DaskBlocks, frame: _Frame) -> DaskBlocks:
    sums, weights = add_up(_class_sums, rows, frame)
    distances = each(_class_distances, rows, frame, sums / weights[:, None])
    return each(_membership, distances, np.max(gather(_farthest, distances), axis=0))


def _class_sums(rows: Rows, frame: _Frame) -> tuple[Vector, Vector]:
    weights = rows.weights * (frame.signs(rows) == [[-1], [1]])
    return weights @ frame.points(rows), weights.sum(axis=1)


def _class_distances(rows: Rows, frame: _Frame, means: Vector) -> Vector:
    """A row per class, with 0 for the other class's points, and for what is only rounding error."""
    positive = frame.signs(rows) > 0
    centres = means[positive.astype(np.intp)]
    squares = squared_norms(frame.points(rows) - centres)
    real = (rows.weights > 0) & (squares > 1e-26 * squared_norms(centres))
    return np.sqrt(squares) * real * np.array([~positive, positive])


def _farthest(distances: Vector) -> Vector:
    return distances.max(axis=1)


def _membership(distances: Vector, farthest: Vector) -> Vector:
    return 1 - membership_slope(farthest) @ distances
