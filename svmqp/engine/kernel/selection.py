"""Which rows to work on next. Every function returns ascending places in a part."""

from collections.abc import Iterator

import numpy as np

from svmqp.data.arrays import Indices, Vector
from svmqp.engine.kernel.part import Standing
from svmqp.optimality.program import NO_GROUP


def unsettled(standing: Standing, margin: float) -> Indices:
    """The rows that are free, want to leave their bound, or are within `margin` of wanting to."""
    offset = standing.offset
    return np.flatnonzero((standing.rising >= offset - margin) | (standing.falling <= offset + margin))


def worst(standing: Standing, kept: Indices, fresh: int) -> Indices:
    """`kept`, and up to `fresh` other rows: half that most want to rise, and half that most want to fall."""
    chosen = np.zeros(len(standing.rising), bool)
    chosen[kept] = True
    sides = list(_sides(standing))
    for wish, least in sides:
        eager = np.flatnonzero((wish > least) & ~chosen)
        chosen[eager[largest(wish[eager], fresh // len(sides))]] = True
    return np.flatnonzero(chosen)


def _sides(standing: Standing) -> Iterator[tuple[Vector, float]]:
    """For each group and direction: how much every row wants to move so, and the least that is of use."""
    groups = standing.groups
    for group in [0] if groups is None else range(groups.min(), groups.max() + 1):
        up, down = standing.rising, -standing.falling
        if groups is not None:
            up, down = (np.where(groups == group, wish, -np.inf) for wish in (up, down))
        yield up, 0.0 if group == NO_GROUP else -down.max()
        yield down, 0.0 if group == NO_GROUP else -up.max()


def scattered(standing: Standing, kept: Indices, fresh: int, random: np.random.Generator) -> Indices:
    """`kept`, and up to `fresh` violators drawn at random: the worse the likelier.

    Far from the optimum the very worst rows resemble each other, and moving them together overshoots.
    """
    chosen = np.zeros(len(standing.rising), bool)
    chosen[kept] = True
    for wish in (standing.rising - standing.offset, standing.offset - standing.falling):
        eager = np.flatnonzero((wish > 0) & ~chosen)
        chosen[eager[largest(wish[eager] * random.random(len(eager)) ** 2, 7 * fresh // 16)]] = True
    return worst(standing, np.flatnonzero(chosen), fresh + len(kept) - int(chosen.sum()))


def neighbourhood(standing: Standing, cosines: Vector, size: int) -> Indices | None:
    """The free rows closest to one row, and some of the worst. None if no rows are notably close to it.

    Near the optimum, the error that fades most slowly lies between close rows that are seldom moved together.
    """
    angles = 1 - cosines[standing.free]
    nearest, middle = np.partition(angles, [3, len(angles) // 2])[[3, len(angles) // 2]]
    if nearest > 0.8 * middle:
        return None
    near = standing.free[largest(-angles, 3 * size // 4)]
    return worst(standing, near, size - len(near))


def largest(values: Vector, count: int) -> Indices:
    if len(values) <= count:
        return np.arange(len(values))
    return np.argpartition(-values, count)[: max(count, 0)]
