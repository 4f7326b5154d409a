"""What `solve` returns."""

from dataclasses import dataclass

from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certified
from svmqp.optimality.recovery import recover
from svmqp.optimality.summary import summary_text
from svmqp.optimality.task import Task


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Answer):
    """A certified answer. Print it for a summary; docs/reference.md lists its fields."""

    _task: Task | None = None  # None once saved and loaded: a model file holds no training data
    _point: Certified | None = None

    def __repr__(self) -> str:
        return summary_text(self)


def solution_of(task: Task, point: Certified, solver: str) -> Solution:
    return Solution(**recover(task, point), solver=solver, _task=task, _point=point)
