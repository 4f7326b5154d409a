"""The ways from a task to certified answers, and the one loop that accepts or refuses them.

A task that has a shape takes the `ShapeRoute`. One that has none is solved as written, in `as_written.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from svmqp import engine
from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.engine.precise import is_beyond_double_precision
from svmqp.errors import NotConvergedError, NotSeparableError
from svmqp.formulations.building import require_small_enough
from svmqp.formulations.table import FORMULATIONS
from svmqp.optimality.certificate import Certificate, Certified
from svmqp.optimality.finish import with_accurate_w
from svmqp.optimality.put_back import put_back
from svmqp.optimality.task import Task
from svmqp.optimality.witness import Witness, find_witness
from svmqp.solving.solution import Solution, solution_of, undo_substitution
from svmqp.solving.solvers import TESTED, can_take, is_installed

if TYPE_CHECKING:
    from svmqp.formulations.substitution import Substitution

FALLBACK_ENTRIES = 2_000_000  # past this, a CVXPY solver is too slow to be a second opinion
_CONE_ENTRIES = 25_000  # past this, one cone per point takes a CVXPY solver seconds
USABLE_GAP = 1e-3  # scikit-learn's default tol: a fit that misses `tol` but reaches this only warns


class NamedTask(Protocol):
    """What is said of a task that failed, whether its rows are in memory or in blocks."""

    @property
    def formulation(self) -> str: ...

    @property
    def is_hard_margin(self) -> bool: ...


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
    task: NamedTask
    # What made a user's primal convex. The attempts answer the convex problem, and `solve` the written one.
    substitution: "Substitution | None" = field(default=None, kw_only=True)

    @abstractmethod
    def solvers(self, solver: str) -> list[str]:
        """Those to try in turn, given the one that was asked for, which may be "auto"."""

    @abstractmethod
    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        """Certified answers from one solver, each costing more than the last."""

    @abstractmethod
    def require_solvable(self, *, quick: bool) -> None:
        """Raise if there is evidence that no optimum exists. The search is `quick` before any solver runs."""

    def solve(
        self, solver: str, control: Control, start: Vector | None = None, *, engine_first: bool = False
    ) -> Solution:
        """`engine_first` is for many small problems, which take longer to build in CVXPY than to solve."""
        solvers = sorted(self.solvers(solver), key=lambda name: engine_first and name != "engine")
        self.require_solvable(quick=True)
        best: Attempt | None = None
        for tried, name in enumerate(solvers, 1):
            for attempt in self.attempts(name, control, start):
                if self._gap(attempt.certificate) <= control.tol:
                    return self._unsubstituted(attempt.checked(control.tol))
                if best is None or attempt.certificate.gap < best.certificate.gap:
                    best = attempt
            if control.stopped_by or (best is not None and best.is_final):
                solvers = solvers[:tried]
                break
        if not control.stopped_by:
            self.require_solvable(quick=False)
        found = best and (
            self._unsubstituted(best.checked(USABLE_GAP)),
            replace(best.certificate, gap=self._gap(best.certificate)),
        )
        raise not_converged(self.task, solvers, control, found)

    def _unsubstituted(self, solution: Solution) -> Solution:
        return undo_substitution(solution, self.substitution)

    def _gap(self, bounds: Certificate) -> float:
        """That of the objective as written, if it is the larger."""
        rescaling = self.substitution.objective if self.substitution else None
        return max(bounds.gap, rescaling.bounds(bounds).gap) if rescaling else bounds.gap


class Confirmation(NamedTuple):
    """The solution at a certified point, and its last check."""

    solution: Callable[[], Solution]
    put_back: Callable[[Solution], None]


class Written(ABC):
    """A formulation as it is written in CVXPY, which the engine never sees."""

    @abstractmethod
    def solvers(self, task: Task, solver: str) -> list[str]: ...

    @abstractmethod
    def points(self, task: Task, solver: str, control: Control) -> Iterator[Certified]:
        """From a CVXPY solver, each costing more than the last."""

    def instead(self, task: Task) -> Route | None:
        """The route for a CVXPY solver, if that is not by way of the shape."""
        return None

    @abstractmethod
    def at(self, task: Task, point: Certified, solver: str, tol: float) -> Confirmation | Route | None:
        """Or another route, if the shape is not this primal's there. None if the point is of no use."""

    @abstractmethod
    def require_optimum(self, task: Task, *, quick: bool) -> None:
        """As `Route.require_solvable`, for a primal that is not a hard margin."""


@dataclass(eq=False)
class ShapeRoute(Route):
    """Shape → engine or CVXPY → certify → recover → put back."""

    task: Task
    written: Written

    def solvers(self, solver: str) -> list[str]:
        return self.written.solvers(self.task, solver)

    def require_solvable(self, *, quick: bool) -> None:
        if not self.task.program.separates(self.task.counted.signs):
            self.written.require_optimum(self.task, quick=quick)
        elif (witness := find_witness(self.task.sample, quick=quick)) is not None:
            raise not_separable(witness)

    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        task, program, is_engine = self.task, self.task.program, solver == "engine"
        if not is_engine and (other := self.written.instead(task)) is not None:
            yield from other.attempts(other.solvers(solver)[0], control, None)
            return
        points = (
            self._engine_points(control, start) if is_engine else self.written.points(task, solver, control)
        )
        if task.has_one_column:  # as the active-set finish and higher precision need
            points = (with_accurate_w(program, each, control.tol, control.out_of_time) for each in points)
        for point in points:
            found = self.written.at(task, point, solver, control.tol)
            if isinstance(found, Route):
                if not control.out_of_time():  # a solver cannot be interrupted while it sets up
                    yield from found.attempts(found.solvers("auto")[0], control, None)
                return
            if found is not None:
                is_final = is_engine and task.has_one_column
                is_final = is_final and is_beyond_double_precision(program, point, control.tol)
                yield Attempt(task.shape.value(task, point)[1], *found, is_final)

    def _engine_points(self, control: Control, start: Vector | None) -> Iterator[Certified]:
        """A constant in the objective may cancel digits. The program then needs a smaller gap."""
        yield (point := engine.solve(self.task.program, control, start))
        reached, gap = point.certificate.gap, self.task.shape.value(self.task, point)[1].gap
        if reached <= control.tol < gap:
            yield engine.solve(
                self.task.program, replace(control, tol=control.tol * reached / gap / 2), point.alpha
            )


class Declared(Written):
    """One of the course formulations, which a CVXPY solver gets exactly as its file declares it."""

    def solvers(self, task: Task, solver: str) -> list[str]:
        solvers = _automatic_order(task) if solver == "auto" else [solver]
        if solvers[0] != "engine":
            require_small_enough(task.formulation, task.program.space)
        return solvers

    def points(self, task: Task, solver: str, control: Control) -> Iterator[Certified]:
        from svmqp.solving.literal import literal_points  # this loads CVXPY

        return literal_points(task, solver, control)

    def at(self, task: Task, point: Certified, solver: str, tol: float) -> Confirmation:
        return Confirmation(
            partial(solution_of, task, point, solver), partial(put_back, task=task, point=point)
        )

    def require_optimum(self, task: Task, *, quick: bool) -> None:
        """Each of them has one."""


def _automatic_order(task: Task) -> list[str]:
    formulation, program = FORMULATIONS[task.formulation], task.program
    literal = [name for name in TESTED if is_installed(name) and can_take(name, formulation)]
    entries = formulation.entries(program.space)
    if entries > FALLBACK_ENTRIES:
        return ["engine"]
    if engine.is_faster(program) or (formulation.quadratic_constraints and entries > _CONE_ENTRIES):
        return ["engine", literal[0]]
    return [literal[0], "engine", *literal[1:]]


def not_separable(witness: Witness) -> NotSeparableError:
    rows = witness.weights.nonzero()[0]
    listed = ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8} more" if len(rows) > 8 else "")
    return NotSeparableError(
        f"The classes cannot be separated: one point lies in both their convex hulls, "
        f"as a convex combination of the points {listed} (counting from 0). "
        "Allow slack with soft_margin.",
        witness,
    )


def not_converged(
    task: NamedTask, solvers: list[str], control: Control, best: tuple[Solution, Certificate] | None
) -> NotConvergedError:
    if best is not None and best[0].solver not in solvers:  # the engine handed over to it
        solvers = [*solvers, best[0].solver]
    who = f"{task.formulation} with {', '.join(solvers)}"
    stopped = f" It stopped at {control.stopped_by}." if control.stopped_by else ""
    advice = stopped or " Try standardize, a larger tol or, in memory, another solver."
    if not stopped and task.is_hard_margin:
        advice = " The margin may be too small for floating point: try standardize, or soft_margin."
    if best is None:
        return NotConvergedError(f"{who} found no answer.{advice}")
    solution, certificate = best
    gap, rounding = certificate.gap, certificate.rounding
    if not stopped and gap < min(0.05, 30 * rounding):
        advice = (
            f" Rounding error allows no better on these data: ask for tol={1.5 * gap:.0e}, or standardize."
        )
    message = f"{who} reached a gap of {gap:.1e}, not tol={control.tol:g}.{advice}"
    return NotConvergedError(message, solution, gap)
