"""What `solve` returns."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from svmqp.blocks import is_dask
from svmqp.errors import InputError
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certified
from svmqp.optimality.recovery import recover
from svmqp.optimality.summary import summary_text
from svmqp.optimality.task import Task

if TYPE_CHECKING:
    from svmqp.files.dataset import Layout


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Answer):
    """A certified answer. Print it for a summary; docs/reference.md lists its fields."""

    _task: Task | None = None  # None once saved and loaded: a model file holds no training data
    _point: Certified | None = None
    _layout: "Layout | None" = None  # how the training file was read, if there was one

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `svmqp.load` reads."""
        from svmqp.files.model import write_model

        write_model(path, self._computed(), self._layout)

    def export_libsvm(self, path: str | PathLike[str]) -> None:
        """Write a classifier or a one-class model in LIBSVM's format."""
        from svmqp.files.libsvm_model import write_libsvm_model

        write_libsvm_model(path, self)

    def plot(self, kind: str = "auto", *, ax: Any = None) -> Any:
        """Draw the answer with its training rows on matplotlib axes, and return them."""
        from svmqp.plots.solution import plot_solution

        return plot_solution(self, *self._training("plot"), kind=kind, ax=ax)

    def _training(self, purpose: str) -> tuple[Task, Certified]:
        if self._task is None or self._point is None:
            if is_dask(self.alpha):
                raise InputError(f"Dask holds the training rows, so there are none here to {purpose}.")
            raise InputError(f"A loaded model has no training rows to {purpose}. Solve the problem again.")
        return self._task, self._point

    def _repr_html_(self) -> str:
        from svmqp.plots.tables import answer_html

        return answer_html(self)

    def __repr__(self) -> str:
        return summary_text(self)


def solution_of(task: Task, point: Certified, solver: str) -> Solution:
    return Solution(**recover(task, point), solver=solver, _task=task, _point=point)
