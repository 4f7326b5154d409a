"""A way from a task to certified answers, and the one loop that accepts or refuses them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.optimality.certificate import Certificate
from svmqp.optimality.task import Task
from svmqp.solving.failures import Posed, not_converged
from svmqp.solving.solution import Solution

FALLBACK_ENTRIES = 2_000_000  # past this, a CVXPY solver is too slow to be a second opinion
USABLE_GAP = 1e-3  # scikit-learn's default tol: a fit that misses `tol` but reaches this only warns


class Attempt(NamedTuple):
    """The solution is made only if it is wanted, and `check` raises if it contradicts the user's problem."""

    certificate: Certificate
    solution: Callable[[], Solution]
    check: Callable[[Solution], None] | None = None
    is_final: bool = False  # whether no other solver could do better

    def checked(self, usable_gap: float) -> Solution:
        """The solution, after its check if it is near enough to the optimum for anyone to use."""
        solution = self.solution()
        if self.check is not None and self.certificate.gap <= usable_gap:
            self.check(solution)
        return solution


@dataclass(eq=False)
class Route(ABC):
    task: Posed

    @property
    def program_task(self) -> Task | None:
        """The task, if its `program` is in memory and is the problem that is solved."""
        return self.task if isinstance(self.task, Task) else None

    @abstractmethod
    def solvers(self, solver: str) -> list[str]:
        """Those to try in turn, given the one that was asked for, which may be "auto"."""

    @abstractmethod
    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        """Certified answers from one solver, each costing more than the last."""

    @abstractmethod
    def require_solvable(self, *, quick: bool) -> None:
        """Raise if there is evidence that no optimum exists. The search is `quick` before any solver runs."""

    def solve(self, solver: str, control: Control, start: Vector | None = None) -> Solution:
        solvers = self.solvers(solver)
        self.require_solvable(quick=True)
        best: Attempt | None = None
        for tried, name in enumerate(solvers, 1):
            for attempt in self.attempts(name, control, start):
                if attempt.certificate.gap <= control.tol:
                    return attempt.checked(control.tol)
                if best is None or attempt.certificate.gap < best.certificate.gap:
                    best = attempt
            if control.stopped_by or (best is not None and best.is_final):
                solvers = solvers[:tried]
                break
        if not control.stopped_by:
            self.require_solvable(quick=False)
        raise not_converged(
            self.task, solvers, control, best and (best.checked(USABLE_GAP), best.certificate)
        )
