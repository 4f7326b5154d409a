"""Looking for a witness among a few rows of each block, whose hulls lie inside those of all the rows."""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Indices, Vector, seeded_rows
from svmqp.data.blocks import PerBlock, gather
from svmqp.kernels.sample import Sample
from svmqp.optimality.program import Program
from svmqp.optimality.task import Task
from svmqp.optimality.witness import Witness, find_witness
from svmqp.solving.on_dask.program import TaskInBlocks, with_points
from svmqp.solving.on_dask.sample import Place

_ROWS_PER_FEATURE = 50


def witness_in_blocks(task: TaskInBlocks, alpha: PerBlock[Vector] | None) -> Witness | None:
    """Tries seeded rows and, after a run that failed, those on which it put the most weight."""
    width, places = task.program.width, task.places.chosen(task.counted)
    most = _ROWS_PER_FEATURE * (width + 10) // len(task.counted) + width + 2
    rows, samples = zip(*gather(_chosen, task.tasks, task.programs, places, alpha, most), strict=True)
    signs, X = np.concatenate([own.signs for own in samples]), np.vstack([own.X for own in samples])
    witness = find_witness(replace(samples[0], X=X, signs=signs, weights=np.abs(signs)))
    if witness is None:
        return None
    weights = np.zeros(task.starts[-1])
    weights[np.concatenate([task.starts[at] + own for at, own in zip(task.counted, rows, strict=True)])] = (
        witness.weights
    )
    return replace(witness, weights=weights)


def _chosen(
    task: Task, block: Program, place: Place, alpha: Vector | None, most: int
) -> tuple[Indices, Sample]:
    chosen = []
    for sign in (-1, 1):
        members = np.flatnonzero(block.signs == sign)
        chosen.append(members[seeded_rows(len(members), most)])
        if alpha is not None:
            chosen.append(members[np.argsort(-alpha[members], kind="stable")[:most]])
    rows = np.unique(np.concatenate(chosen))
    few = with_points(task, block.space.X).sample.subset(rows)
    few = few if few.origin is None else replace(few, X=few.X + few.origin, origin=None)
    return np.flatnonzero(place.counts)[rows], few
