"""The route for rows that Dask holds: the linear engine, then the answer on each block."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.blocks import each
from svmqp.data.dask_blocks import DaskBlocks
from svmqp.engine import linear
from svmqp.engine.control import Control
from svmqp.kernels.space import LinearSpace, Scores
from svmqp.optimality.certificate import Certified
from svmqp.optimality.program import Program
from svmqp.solving.failures import not_separable
from svmqp.solving.on_dask.program import TaskInBlocks
from svmqp.solving.on_dask.witness import witness_in_blocks
from svmqp.solving.route import Attempt, Route


@dataclass(eq=False)
class DaskRoute(Route):
    task: TaskInBlocks
    _alpha: Vector | None = field(default=None, init=False)  # where the engine ended, in blocks

    @abstractmethod
    def attempt(self, point: Certified, points: DaskBlocks[Certified], control: Control) -> Iterator[Attempt]:
        """`points` is `point` with each block's own α and scores."""

    def solvers(self, solver: str) -> list[str]:
        return ["engine"]

    def require_solvable(self, *, quick: bool) -> None:
        if self.task.is_hard_margin and (witness := witness_in_blocks(self.task, self._alpha)) is not None:
            raise not_separable(witness)

    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        task = self.task
        point = linear.solve(task.program.as_program(), control)
        self._alpha = point.alpha
        alpha, scores = cast("list[DaskBlocks[object]]", [point.alpha, point.scores])
        shared = replace(point, alpha=np.empty(0), scores=Scores(np.empty(0), np.empty(0), 0.0, 0.0))
        points = each(_own_part, shared, alpha, scores)
        if idle := sorted(set(range(len(task.counted))) - set(task.active)):
            points = points.merged(task.active, each(_without_alpha, shared, task.programs.chosen(idle)))
        yield from self.attempt(point, points, control)


def _own_part(point: Certified, alpha: Vector, scores: Scores) -> Certified:
    return replace(point, alpha=alpha, scores=scores)


def _without_alpha(point: Certified, block: Program) -> Certified:
    assert isinstance(block.space, LinearSpace)
    assert point.w is not None
    return replace(point, scores=block.space.scores_of(point.w))
