"""The common shape over blocks that Dask holds: a `Program` for each block, and what is true of them all."""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple, cast

import numpy as np

from svmqp.cluster.blocks import DaskBlocks
from svmqp.cluster.sample import Place, SampleInBlocks
from svmqp.data.arrays import Dense, Indices, Vector, seeded_rows
from svmqp.data.blocks import UNBOUNDED, PerBlock, each, gather
from svmqp.errors import InputError
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.losses import Loss
from svmqp.optimality.program import Program
from svmqp.optimality.task import Task
from svmqp.optimality.witness import Witness, find_witness


class _Summary(NamedTuple):
    multipliers: int
    width: int
    sums: tuple[float, ...]
    hard: bool
    gap_floor: float
    longest: float  # the largest ‖x_i‖²
    loss: Loss | None


class ProgramInBlocks(DaskBlocks[Program]):
    """All that the linear engine and the certificate may ask of a program as a whole.

    They reach the rest through `svmqp.data.blocks`, which hands them one block's `Program` at a time.
    """

    is_linear = has_features = True
    combined, classes, class_offsets = 0, None, False

    def __init__(
        self, blocks: DaskBlocks[Program], terms: DaskBlocks[Program], summaries: list[_Summary]
    ) -> None:
        super().__init__(blocks.parts, blocks.client)
        self.terms = terms
        self.width, self.sums, self.loss = summaries[0].width, summaries[0].sums, summaries[0].loss
        self.hard = all(block.hard for block in summaries)
        self.gap_floor = min((block.gap_floor for block in summaries if block.gap_floor), default=0.0)
        self._multipliers = sum(block.multipliers for block in summaries)

    def as_program(self) -> Program:
        """For the functions that ask no more than this of their program."""
        return cast(Program, self)

    def __len__(self) -> int:
        return self._multipliers


@dataclass(frozen=True, eq=False)
class TaskInBlocks:
    """The rows are kept once, in `programs`. The `tasks` have all else, and `with_points` joins the two."""

    formulation: str
    tasks: DaskBlocks[Task]
    programs: DaskBlocks[Program]
    places: DaskBlocks[Place]
    starts: list[int]  # of the `places`, and then the number of rows
    counted: list[int]  # the blocks, among `places`, that have a task
    active: list[int]  # the tasks that have a multiplier
    program: ProgramInBlocks  # of those
    is_hard_margin: bool
    features: int
    longest: float  # the largest ‖x_i‖² in the programs

    @classmethod
    def of(cls, name: str, sample: SampleInBlocks, tasks: DaskBlocks[Task]) -> "TaskInBlocks":
        tasks = each(_centred_if_it_may_be, tasks, sample.mean.point)
        programs = each(_program, tasks, sample.points, entries=UNBOUNDED)
        described = each(_described, programs)
        terms, summaries = each(itemgetter(0), described), gather(itemgetter(1), described)
        if not (active := [at for at, block in enumerate(summaries) if block.multipliers]):
            raise refusal(name, "Every multiplier of its dual is 0.")
        program = ProgramInBlocks(
            programs.chosen(active), terms.chosen(active), [summaries[at] for at in active]
        )
        tasks = each(_with_program, tasks, terms)
        hard = program.hard and len(active) == len(sample.counted) and all(gather(_separates, tasks))
        layout = sample.places, sample.starts, sample.counted, active
        longest = max(block.longest for block in summaries)
        return cls(name, tasks, programs, *layout, program, hard, len(sample.mean.point), longest)


def refusal(name: str, reason: str) -> InputError:
    return InputError(f"{name} cannot be solved on Dask input. {reason} Solve it in memory, on X.compute().")


def with_points(task: Task, X: Dense) -> Task:
    return replace(task, sample=replace(task.sample, X=X))


def _centred_if_it_may_be(task: Task, origin: Vector) -> Task:
    return replace(task, sample=replace(task.sample, origin=origin)) if task.shape.can_move(task) else task


def _with_program(task: Task, terms: Program) -> Task:
    return task.keeping(program=terms)


def _program(task: Task, X: Dense) -> Program:
    origin = task.sample.origin
    return with_points(task, X - origin if origin is not None and origin.any() else X).program


def _described(block: Program) -> tuple[Program, _Summary]:
    # A sphere's floor is for points that all coincide, and those of one block may do so by chance.
    floor = 0.0 if block.linear_term.any() and not np.ptp(block.signs) else block.gap_floor
    assert isinstance(block.space, LinearSpace)
    terms = replace(block, space=replace(block.space, X=np.empty((len(block.space), 0))))
    return terms, _Summary(
        len(block), block.width, block.sums, block.hard, floor, float(block.space.diagonal.max()), block.loss
    )


def _separates(task: Task) -> bool:
    return task.program.separates(task.sample.signs)


# A witness is looked for among a few rows of each block, whose hulls lie inside those of all the rows.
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
