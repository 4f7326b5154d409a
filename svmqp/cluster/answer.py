"""From the answer on each block to one `Solution`, whose per-row fields are lazy Dask arrays."""

from collections.abc import Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from svmqp.cluster.blocks import DaskBlocks
from svmqp.cluster.program import TaskInBlocks, with_points
from svmqp.cluster.sample import Place
from svmqp.data.arrays import Indices, Vector
from svmqp.data.blocks import each, gather
from svmqp.data.totals import with_totals
from svmqp.errors import InputError
from svmqp.optimality.answer import NOT_A_RESULT
from svmqp.optimality.certificate import Certified
from svmqp.optimality.predictor import Score
from svmqp.optimality.program import Program
from svmqp.optimality.put_back import Measured, measure, require_objective
from svmqp.optimality.recovery import Fields, Optimum, score_of_shape
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.solution import Solution

_LOST = (ValueError, CancelledError)  # from Dask, for a result on a cluster that it cannot reach
_PER_ROW = ("alpha", "slack", "support", "membership")
_VARIABLE = "variable "  # before its name, which may also be that of a field


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _DaskSolution(Solution):
    """A solution that can outlive the cluster that holds its per-row fields."""

    _text: str = field(metadata=NOT_A_RESULT)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str | None:
        try:
            return super()._repr_html_()
        except _LOST:
            return None  # a notebook then shows the text

    def _computed(self) -> Self:
        try:
            return super()._computed()
        except _LOST as error:
            raise InputError(
                "alpha, slack and support were held by a Dask cluster that is no longer connected. "
                "Call save or to_dict before the client closes."
            ) from error


class WrittenInBlocks:
    """What the formulation, as it is written, makes of the engine's answer. Here it is the textbook's."""

    @property
    def per_point(self) -> Mapping[str, tuple[int, ...]]:
        """The primal's variables that have an entry for each point, with their shapes."""
        return {}

    def can_use(self, point: Certified) -> bool:
        return True

    def score(self, task: TaskInBlocks, optima: DaskBlocks[Optimum], *, is_certified: bool) -> Score | str:
        return gather(score_of_shape, task.tasks, optima)[0]

    def put_back(
        self,
        solution: Solution,
        score: Score | str,
        task: TaskInBlocks,
        answers: DaskBlocks[Solution],
        points: DaskBlocks[Certified],
    ) -> None:
        reported = each(_with_own_slack, without_rows(solution), answers)
        measured = each(_measured, reported, task.tasks, task.programs, points)
        with_totals(require_objective, reported, task.tasks, points, measured)


def _with_own_slack(solution: Solution, own: Solution) -> Solution:
    return replace(solution, slack=own.slack)


def _measured(answer: Solution, task: Task, block: Program, point: Certified) -> tuple[Measured, Vector]:
    return measure(answer, with_points(task, block.space.X), point)


def joined_solution(
    task: TaskInBlocks,
    answers: DaskBlocks[Solution],
    variables: Mapping[str, tuple[int, ...]],
    parameters: Parameters,
) -> Solution:
    """`variables` are those of the primal that have an entry for each point, with their shapes."""
    # The blocks differ only in how near to 0 a score must be to count as 0, and the widest serves them all.
    _, common = max(gather(_common_part, answers, list(variables)), key=lambda block: block[0])
    names = [name for name in _PER_ROW if getattr(common, name) is not None]
    names += [_VARIABLE + name for name in variables]
    weightless = answers.deal([None] * (len(task.places.parts) - len(task.counted)))
    every, starts = answers.merged(task.counted, weightless), answers.deal(task.starts[:-1])
    lazy = each(_on_every_row, task.places, starts, every, names).arrays()
    own = {name: lazy.pop(_VARIABLE + name).reshape(shape) for name, shape in variables.items()}
    solution = replace(
        common,
        **lazy,
        parameters=parameters | common.parameters,
        primal_variables=common.primal_variables and common.primal_variables | own,
    )
    return with_text(solution)


def with_text(solution: Solution) -> Solution:
    own = {item.name: getattr(solution, item.name) for item in fields(Solution)}
    return _DaskSolution(**own, _text=repr(Solution(**own)))


def without_rows(solution: Solution) -> Solution:
    """Fit to be sent to a worker."""
    empty: Fields = {name: np.empty(0) for name in _PER_ROW if getattr(solution, name) is not None}
    return Solution(**{item.name: (vars(solution) | empty)[item.name] for item in fields(Solution)})


def _common_part(answer: Solution, variables: list[str]) -> tuple[tuple[float, int], Solution]:
    scalars = answer.primal_variables and answer.primal_variables | dict.fromkeys(variables, np.empty(0))
    common = replace(without_rows(answer), primal_variables=scalars)
    return (answer.predictor.boundary, len(answer.slack)), common


def _on_every_row(
    place: Place, start: int, answer: Solution | None, names: list[str]
) -> dict[str, Vector | Indices]:
    """On a row of weight 0 everything is 0, but for the membership."""

    def laid_out(name: str) -> Vector:
        if name == "membership" and place.membership is not None:
            return place.membership
        every = np.full(len(place.counts), float(name == "membership"))
        if answer is None:
            return every
        values = getattr(answer, name) if name in _PER_ROW else answer.variables[name.removeprefix(_VARIABLE)]
        if place.counts.all():
            return np.ravel(values)
        every[place.counts] = values
        return every

    vectors = {name: laid_out(name) for name in names if name != "support"}
    return {**vectors, "support": start + np.flatnonzero(vectors["alpha"])}
