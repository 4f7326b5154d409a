"""A smaller program that stands for a block: the rows near the margin, and the means of the settled ones.

A *class* is the rows of one sign in one equality. Those of a class on one side of the margin are *merged*
into their mean, whose price is the sum of theirs. Any α of the smaller program expands to a feasible α of the
same value, which is optimal if no merged row changed sides. This holds for the hinge loss only.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmqp.data.arrays import Indices, Matrix, Vector, is_sparse, row_blocks
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.program import NO_GROUP, Program

Places = NDArray[np.int8]
KEPT, BEYOND, INSIDE, LEFT_OUT = 0, -1, 1, 2  # a merged row's place is the sign of its shortfall
_RANKS = np.unique(np.geomspace(1, 2**40, 600).astype(np.int64))


class Survey(NamedTuple):
    shortfall: Vector
    distance: Vector  # from the margin, in units of the score's uncertainty; negative on the wrong side


def keep_all(program: Program) -> Places:
    return np.full(len(program), KEPT, np.int8)


def draw_sample(program: Program, share: float, least: int) -> Places:
    """A seeded share of each class, but `least` rows of a rare one."""
    places = np.full(len(program), LEFT_OUT, np.int8)
    random = np.random.default_rng(0)
    for members in _classes(program):
        rows = np.flatnonzero(members)
        count = min(len(rows), max(round(share * len(rows)), least))
        places[random.choice(rows, count, replace=False, shuffle=False)] = KEPT
    return places


def sampled(program: Program, places: Places) -> Program:
    """The kept rows, priced to make up for the rest of their class."""
    kept = np.flatnonzero(places == KEPT)
    price = program.upper[kept]
    for members in _classes(program):
        rows = members[kept]
        if rows.any() and np.isfinite(program.upper[members]).all():
            price[rows] *= program.upper[members].sum() / price[rows].sum()
    return replace(program.subset(kept), upper=price)


def reduced(program: Program, places: Places) -> Program:
    if not places.any():
        return program
    kept = program.subset(np.flatnonzero(places == KEPT))
    examples, shares, prices = _merged(program, places)
    weights = shares if program.points is None else np.array([program.per_point(share) for share in shares])
    means, X = weights @ program.space.X, kept.space.X
    return Program(
        LinearSpace(
            sparse.vstack([X, sparse.csr_array(means)], "csr") if is_sparse(X) else np.vstack([X, means])
        ),
        np.append(kept.signs, program.signs[examples]),
        np.append(kept.linear_term, shares @ program.linear_term),
        np.append(kept.upper, prices),
        program.sums,
        points=None if kept.points is None else np.append(kept.points, X.shape[0] + np.arange(len(means))),
        groups=None if program.groups is None else np.append(kept.group_of, program.groups[examples]),
    )


def expanded(program: Program, places: Places, alpha: Vector) -> Vector:
    """The α of every row, from that of the smaller program."""
    every, kept = np.zeros(len(program)), np.flatnonzero(places == KEPT)
    every[kept] = alpha[: len(kept)]
    _, shares, prices = _merged(program, places)
    for share, price, value in zip(shares, prices, alpha[len(kept) :], strict=True):
        if value:
            every += np.where(share > 0, program.upper, 0) if value == price else value * share
    return every


def survey(program: Program, places: Places, v: Vector, probes: Matrix, hard: bool) -> Survey:
    """`probes` are random changes of v, of the sizes that the normal matrix leaves open."""
    directions, offsets = np.split(np.column_stack([v, probes]), [program.width])
    X, offsets = program.space.X, np.vstack([offsets, np.zeros(offsets.shape[1])])
    of_points = None if program.points is None else X @ directions
    scores, doubt = np.empty((2, len(program)))
    for rows in row_blocks(len(program), directions.shape[1]):
        if of_points is not None and program.points is not None:
            moved = of_points[program.points[rows]]
        else:
            moved = (X if rows.stop - rows.start == len(program) else X[rows]) @ directions
        moved += offsets[0 if program.groups is None else program.groups[rows]]
        scores[rows], doubt[rows] = moved[:, 0], np.einsum("ij,ij->i", moved[:, 1:], moved[:, 1:])
    shortfall = program.linear_term - program.signs * scores
    room = -shortfall if hard else np.where(np.abs(places) == 1, places * shortfall, np.abs(shortfall))
    return Survey(shortfall, room / np.sqrt(doubt))


def survey_sums(program: Program, places: Places, seen: Survey, most: float) -> tuple[Vector, Matrix]:
    """What all the slack costs, and what that of misplaced rows does, at prices of at most `most`; and a
    sketch of the distances: a few of them, each with the number of rows that it stands for."""
    price, wrong = np.minimum(program.upper, most), np.flatnonzero((seen.distance < 0) & (places != KEPT))
    costs = np.array([price @ np.maximum(seen.shortfall, 0), price[wrong] @ np.abs(seen.shortfall[wrong])])
    ranks = _RANKS[: np.searchsorted(_RANKS, len(places), side="right")]
    return costs, np.array([np.sort(seen.distance)[ranks - 1], np.diff(ranks, prepend=0)])


def distance_holding(count: float, sketch: Matrix) -> float:
    """The distance within which about `count` rows lie, from the blocks' sketches."""
    distances, counts = sketch
    order = np.argsort(distances)
    place = np.searchsorted(np.cumsum(counts[order]), count)
    return float(distances[order[place]]) if place < len(order) else np.inf


def select(places: Places, seen: Survey, within: float, hard: bool, only_add: bool) -> Places:
    kept = ~(seen.distance > within) | (only_add & (places == KEPT))
    inside = (seen.shortfall > 0) & (not hard)
    return (2 * inside.view(np.int8) - 1) * ~kept


def band_sums(program: Program, places: Places, seen: Survey) -> tuple[int, float]:
    """How many rows are kept, and what taking each to the margin would be worth."""
    kept = np.flatnonzero(places == KEPT)
    return len(kept), float(program.upper[kept] @ np.abs(seen.shortfall[kept]))


def _classes(program: Program) -> list[NDArray[np.bool_]]:
    by_sign = [program.signs == sign for sign in (-1, 1)]
    if program.groups is None:
        return by_sign
    return [
        members & (program.groups == group)
        for group in range(NO_GROUP, len(program.sums))
        for members in by_sign
    ]


def _merged(program: Program, places: Places) -> tuple[Indices, Matrix, Vector]:
    """Of each mean: one of its rows, every row's share in it, and its price."""
    classes = _classes(program)
    members = np.array([(places == place) & rows for place in (BEYOND, INSIDE) for rows in classes])
    members = members[members.any(axis=1)]
    endless = bool(np.isinf(program.upper).any())  # then no price binds
    shares = members * (1.0 if endless else program.upper)
    sums = shares.sum(axis=1)
    shares /= sums[:, None]
    return members.argmax(axis=1), shares, sums * (np.inf if endless else 1)
