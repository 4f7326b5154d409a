"""The common shape over blocks that Dask holds: a `Program` for each block, and what is true of them all."""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple, TypeVar, cast

import numpy as np

from svmqp.data.arrays import Dense, Vector
from svmqp.data.blocks import UNBOUNDED, each, gather
from svmqp.data.dask_blocks import DaskBlocks
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.program import Program
from svmqp.optimality.task import Task
from svmqp.solving.on_dask.sample import Place, SampleInBlocks

_Task = TypeVar("_Task", bound=Task)


class _Summary(NamedTuple):
    multipliers: int
    width: int
    sums: tuple[float, ...]
    hard: bool
    gap_floor: float


class ProgramInBlocks(DaskBlocks[Program]):
    """All that the linear engine and the certificate may ask of a program as a whole.

    They reach the rest through `svmqp.data.blocks`, which hands them one block's `Program` at a time.
    """

    is_linear = True

    def __init__(self, blocks: DaskBlocks[Program]) -> None:
        super().__init__(blocks.parts, blocks.client)
        described = each(_described, blocks)
        summaries: list[_Summary] = gather(itemgetter(1), described)
        self.terms: DaskBlocks[Program] = each(itemgetter(0), described)
        self.width, self.sums = summaries[0].width, summaries[0].sums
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

    @classmethod
    def of(
        cls, name: str, sample: SampleInBlocks, tasks: DaskBlocks[Task], active: list[int], *, centre: bool
    ) -> "TaskInBlocks":
        if centre:
            tasks = each(_measured_from, tasks, sample.mean.point)
        programs = each(_program, tasks, sample.points, entries=UNBOUNDED)
        program = ProgramInBlocks(programs.chosen(active))
        hard = program.hard and len(active) == len(sample.counted)
        hard = hard and all(gather(_is_margin, program.terms, tasks))
        return cls(name, tasks, programs, sample.places, sample.starts, sample.counted, active, program, hard)


def with_points(task: _Task, X: Dense) -> _Task:
    return replace(task, sample=replace(task.sample, X=X))


def _measured_from(task: Task, origin: Vector) -> Task:
    return replace(task, sample=replace(task.sample, origin=origin))


def _program(task: Task, X: Dense) -> Program:
    origin = task.sample.origin
    return with_points(task, X - origin if origin is not None and origin.any() else X).program


def _described(block: Program) -> tuple[Program, _Summary]:
    # A sphere's floor is for points that all coincide, and those of one block may do so by chance.
    floor = 0.0 if block.linear_term.any() and not np.ptp(block.signs) else block.gap_floor
    terms = replace(block, space=LinearSpace(np.empty((len(block.space), 0))))
    return terms, _Summary(len(block), block.width, block.sums, block.hard, floor)


def _is_margin(block: Program, task: Task) -> bool:
    return block.has_basic_shape and block.has_unit_margin and np.array_equal(block.signs, task.sample.signs)
