"""A smaller program that stands for a block: the rows near the margin, and the mean of each settled group.

A group is the rows of one class on one side of the margin, and its price is the sum of theirs. Any α of the
smaller program spreads to a feasible α of the same value, which is optimal if no grouped row changed sides.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmqp.data.arrays import Matrix, Vector, row_blocks
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.program import Program

Places = NDArray[np.int8]
KEPT, BEYOND, INSIDE, LEFT_OUT = 0, -1, 1, 2  # a grouped row's place is the sign of its shortfall
_GROUPS = [(place, sign) for place in (BEYOND, INSIDE) for sign in (-1, 1)]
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
    for sign in (-1, 1):
        rows = np.flatnonzero(program.signs == sign)
        count = min(len(rows), max(round(share * len(rows)), least))
        places[random.choice(rows, count, replace=False, shuffle=False)] = KEPT
    return places


def sampled(program: Program, places: Places) -> Program:
    """The kept rows, priced to make up for the rest of their class."""
    sample = program.subset(np.flatnonzero(places == KEPT))
    price = sample.price.copy()
    for sign in (-1, 1):
        rows = sample.signs == sign
        if rows.any() and not program.hard:
            price[rows] *= program.price @ (program.signs == sign) / price[rows].sum()
    return replace(sample, price=price)


def reduced(program: Program, places: Places) -> Program:
    if not places.any():
        return program
    kept = program.subset(np.flatnonzero(places == KEPT))
    signs, shares, prices = _groups(program, places)
    means, X = shares @ program.space.X, kept.space.X
    return Program(
        LinearSpace(
            sparse.vstack([X, sparse.csr_array(means)], "csr")
            if sparse.issparse(X)
            else np.vstack([X, means])
        ),
        np.append(kept.signs, signs),
        np.append(kept.linear_term, shares @ program.linear_term),
        np.append(kept.price, prices),
        program.sums,
    )


def spread(program: Program, places: Places, alpha: Vector) -> Vector:
    """The α of every row, from that of the smaller program."""
    every, kept = np.zeros(len(program)), np.flatnonzero(places == KEPT)
    every[kept] = alpha[: len(kept)]
    _, shares, prices = _groups(program, places)
    for share, price, value in zip(shares, prices, alpha[len(kept) :], strict=True):
        if value:
            every += np.where(share > 0, program.price, 0) if value == price else value * share
    return every


def survey(program: Program, places: Places, v: Vector, probes: Matrix, hard: bool) -> Survey:
    """`probes` are random changes of v, of the sizes that the normal matrix leaves open."""
    X, directions = program.space.X, np.column_stack([v, probes])
    scores, doubt = np.empty((2, len(program)))
    for rows in row_blocks(len(program), directions.shape[1]):
        moved = (X if rows.stop - rows.start == len(program) else X[rows]) @ directions[:-1] + directions[-1]
        scores[rows], doubt[rows] = moved[:, 0], np.einsum("ij,ij->i", moved[:, 1:], moved[:, 1:])
    shortfall = program.linear_term - program.signs * scores
    room = -shortfall if hard else np.where(np.abs(places) == 1, places * shortfall, np.abs(shortfall))
    return Survey(shortfall, room / np.sqrt(doubt))


def survey_sums(program: Program, places: Places, seen: Survey, most: float) -> tuple[Vector, Matrix]:
    """What all the slack costs, and what that of misplaced rows does, at prices of at most `most`; and a
    sketch of the distances: a few of them, each with the number of rows that it stands for."""
    price, wrong = np.minimum(program.price, most), np.flatnonzero((seen.distance < 0) & (places != KEPT))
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
    return len(kept), float(program.price[kept] @ np.abs(seen.shortfall[kept]))


def _groups(program: Program, places: Places) -> tuple[Vector, Matrix, Vector]:
    """Of each group that has rows: its sign, every row's share in it, and its price."""
    members = np.array([(places == place) & (program.signs == sign) for place, sign in _GROUPS])
    present = members.any(axis=1)
    shares = members[present] * (1.0 if program.hard else program.price)
    sums = shares.sum(axis=1)
    shares /= sums[:, None]
    return np.array(_GROUPS, float)[present, 1], shares, sums * (np.inf if program.hard else 1)
