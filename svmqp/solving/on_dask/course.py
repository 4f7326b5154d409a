"""A course formulation on Dask: its task, its recovery and its last check, each run on every block."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from operator import methodcaller

from svmqp.data.blocks import each, gather
from svmqp.data.dask_blocks import DaskBlocks
from svmqp.engine.control import Control
from svmqp.formulations.formulation import Formulation
from svmqp.formulations.keywords import priced_task, read_parameters
from svmqp.formulations.memberships import default_membership
from svmqp.formulations.table import FORMULATIONS
from svmqp.optimality.certificate import Certified
from svmqp.optimality.program import Program
from svmqp.optimality.substitution import Substituted, require_agreement, substituted
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.on_dask.answer import joined_solution, without_rows
from svmqp.solving.on_dask.program import TaskInBlocks, with_points
from svmqp.solving.on_dask.route import DaskRoute
from svmqp.solving.on_dask.sample import SampleInBlocks
from svmqp.solving.route import Attempt
from svmqp.solving.solution import Solution, solution_of


def course_route(formulation: Formulation, sample: SampleInBlocks, given: Parameters) -> DaskRoute:
    parameters = read_parameters(formulation, sample.mean.weight, given)
    membership = each(methodcaller("get", "membership"), sample.vectors)
    if "membership" in formulation.keywords and "membership" not in given:
        membership = default_membership(sample.points, sample.samples, sample.classes)
    tasks = each(priced_task, formulation, sample.samples, parameters, membership, sample.mean.weight)
    every, centre = list(range(len(sample.counted))), formulation.family.can_move
    return _CourseRoute(TaskInBlocks.of(formulation.name, sample, tasks, every, centre=centre))


class _CourseRoute(DaskRoute):
    def attempt(self, point: Certified, points: DaskBlocks[Certified], control: Control) -> Iterator[Attempt]:
        task = self.task
        answers = cache(lambda: each(_answer, task.tasks, task.programs, points))

        def check(solution: Solution) -> None:
            reported, mass = without_rows(solution), sum(gather(_mass, answers()))
            blocks = gather(_substituted, reported, answers(), task.tasks, task.programs, points, mass)
            require_agreement(reported, FORMULATIONS[task.formulation], blocks)

        yield Attempt(point.certificate, lambda: joined_solution(task, answers(), {}, {}), check)


def _answer(task: Task, block: Program, point: Certified) -> Solution:
    return replace(solution_of(with_points(task, block.space.X), point, "engine"), task=None, point=None)


def _mass(answer: Solution) -> float:
    return float(answer.support_and_alpha()[1].sum())


def _substituted(
    reported: Solution, own: Solution, task: Task, block: Program, point: Certified, mass: float
) -> Substituted:
    return substituted(replace(reported, slack=own.slack), with_points(task, block.space.X), point, mass)
