"""Looking for a witness among a few rows of each block, whose hulls lie inside those of all the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import Indices, Matrix, Vector, seeded_rows
from svmqp.data.blocks import gather
from svmqp.optimality.task import Task
from svmqp.optimality.witness import Witness, find_witness
from svmqp.solving.on_dask.sample import Blocking

_ROWS_PER_FEATURE = 50


def spread_witness(outline: Task, blocking: Blocking, program: Any, alpha: Any = None) -> Witness | None:
    """Tries seeded rows and, after a run that failed, those on which it put the most weight."""
    most = _ROWS_PER_FEATURE * (program.width + 10) // len(blocking.counted) + program.width + 2
    rows, points, signs = zip(*gather(_chosen_rows, program, alpha, most), strict=True)
    signs_of_all = np.concatenate(signs)
    sample = replace(outline.sample, X=np.vstack(points), signs=signs_of_all, weights=np.abs(signs_of_all))
    witness = find_witness(sample)
    if witness is None:
        return None
    starts, weights = np.cumsum([0, *blocking.lengths]), np.zeros(sum(blocking.lengths))
    weights[np.concatenate([starts[at] + own for at, own in zip(blocking.counted, rows, strict=True)])] = (
        witness.weights
    )
    return replace(witness, weights=weights)


def _chosen_rows(block: Any, alpha: Vector | None, most: int) -> tuple[Indices, Matrix, Vector]:
    chosen = []
    for sign in (-1, 1):
        members = np.flatnonzero(block.signs == sign)
        chosen.append(members[seeded_rows(len(members), most)])
        if alpha is not None:
            chosen.append(members[np.argsort(-alpha[members], kind="stable")[:most]])
    rows, space = np.unique(np.concatenate(chosen)), block.space
    return rows, space.X[rows] + (0 if space.origin is None else space.origin), block.signs[rows]
