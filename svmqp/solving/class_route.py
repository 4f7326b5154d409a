"""The variants for many classes in the common shape: one multiplier for each point and each rival class.

Their constraint is ⟨w_y − w_c, x_i⟩ ≥ 1 − ξ, so its row is φ(x_i) in the vector of the class y, and −φ(x_i)
in that of c. The declaration says whether a point's rivals share their slack. The answer is put back into it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from svmqp import engine
from svmqp.data.arrays import EPS, Dense, Vector, seeded_rows
from svmqp.engine.control import Control
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import violations
from svmqp.kernels.space import ClassSpace, LinearSpace, Space
from svmqp.optimality.certificate import Certified
from svmqp.optimality.predictor import Columns, Score
from svmqp.optimality.program import Program
from svmqp.optimality.put_back import last_check, require_same_scores
from svmqp.optimality.recovery import Direction, Optimum, answer_fields
from svmqp.optimality.task import Task, Variables
from svmqp.solving.function import declared_on
from svmqp.solving.route import Attempt, Route
from svmqp.solving.solution import Solution, with_task

_CHECKED_POINTS = 20


@dataclass(eq=False)
class ClassRoute(Route):
    task: Task
    space: Space  # of the points
    as_written: Callable[[], Route]  # for any solver but the engine
    has_fallback: bool  # whether it is small enough for CVXPY to be a second opinion

    def solvers(self, solver: str) -> list[str]:
        if solver == "auto":
            return ["engine", "clarabel"] if self.has_fallback else ["engine"]
        return [solver] if solver == "engine" else self.as_written().solvers(solver)

    def require_solvable(self, *, quick: bool) -> None:
        classes, present = self.task.sample.classes or (), self.task.counted.y
        for code in np.setdiff1d(np.arange(len(classes)), present):
            raise InputError(f"The class {classes[code]!r} has no point with a positive weight.")

    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        if solver != "engine":
            yield from self.as_written().attempts(solver, control, None)
            return
        point = engine.solve(self.program, control)
        if np.isfinite(point.certificate.gap):
            yield Attempt(point.certificate, partial(self._solution, point), partial(self._put_back, point))

    @cached_property
    def is_rival(self) -> np.ndarray:
        return self.task.counted.y[:, None] != np.arange(len(self.task.sample.classes or ()))

    @cached_property
    def shares_slack(self) -> bool:
        return declared_on(self.task, np.zeros((len(self.space), 1))).variables["xi"].ndim == 1

    @cached_property
    def program(self) -> Program:
        (points, rivals), k = np.nonzero(self.is_rival), self.is_rival.shape[1]
        space = ClassSpace(self.space, points, self.task.counted.codes[points], rivals, k)
        ones, penalty = np.ones(len(points)), self.task.counted_penalty[points]
        return Program(space.as_space(), ones, ones, penalty, (), run=k - 1 if self.shares_slack else 1)

    def _table(self, values: Vector) -> Dense:
        """With a row for each point, and 0 in the column of its own class."""
        table = np.zeros(self.is_rival.shape)
        table[self.is_rival] = values
        return table

    def _scores(self, point: Certified) -> Dense:
        """The margins give them, since the w_c sum to 0."""
        margins = self._table(point.scores.values)
        return margins.mean(axis=1, keepdims=True) - margins

    def _slack(self, shortfalls: Vector) -> Dense:
        table = self._table(np.maximum(shortfalls, 0))
        return table.max(axis=1) if self.shares_slack else table

    def _solution(self, point: Certified) -> Solution:
        task, program, k = self.task, self.program, self.is_rival.shape[1]
        rivals = cast(ClassSpace, program.space)
        coefficients, shortfalls = point.scale * rivals.by_class(point.alpha), 1 - point.scores.values
        alpha, penalty = self._table(point.alpha), task.counted_penalty[:, None]
        # Complementary slackness: what is left where the penalty is not reached is the answer's own error.
        pays = program.run_sums(point.alpha) >= program.upper * (1 - 4 * k * EPS)
        xi = self._slack(np.where(pays & (shortfalls > point.certificate.gap**0.5), shortfalls, 0))
        variables, directions = Variables(xi=xi if self.shares_slack else task.on_every_row(xi)), {}
        if isinstance(self.space, LinearSpace):
            variables["W"] = multiples = np.reshape(cast(Vector, point.w), (k, -1)).T
        else:
            multiples, directions = np.eye(k), {f"W[{c}]": Direction(None, coefficients[c]) for c in range(k)}
        rows, columns = (
            seeded_rows(len(alpha), _CHECKED_POINTS),
            Columns(multiples, np.zeros(k), np.zeros(k), k),
        )
        score = Score(
            tuple(directions),
            columns,
            point.scores.norm_squared,
            rows=rows,
            expected=self._scores(point)[rows],
        )
        slack, total = xi.reshape(len(alpha), -1).sum(axis=1), alpha.sum(axis=1)
        optimum = Optimum(point.value, point.certificate, variables, directions, total, slack)
        solution = with_task(answer_fields(task, optimum, score), task, None, "engine")
        require_same_scores(solution, score, task.sample.X[task.rows[rows]], self.space.diagonal[rows])
        left = np.maximum(penalty - (total[:, None] if self.shares_slack else alpha), 0)
        named = (
            {"alpha": np.where(self.is_rival, alpha, left)}
            if self.shares_slack
            else {"alpha": alpha, "beta": left}
        )
        return replace(solution, known_multipliers={name: task.on_every_row(v) for name, v in named.items()})

    def _put_back(self, point: Certified, solution: Solution) -> None:
        """The primal sees only X W and ‖W‖. A multiple of the identity can stand for W, under any kernel."""
        k, bounds = self.is_rival.shape[1], point.certificate
        length = np.sqrt(max(point.scores.norm_squared, 0) / k)
        declared = declared_on(self.task, self._scores(point) / (length or 1))
        broken = violations(declared, {"W": length * np.eye(k), "xi": self._slack(1 - point.scores.values)})
        for what, violation in broken.items():
            if violation > 1e-9 * (1 + np.abs(point.scores.values).max()):
                raise last_check(solution, f"miss {what} by {violation:.3g}")
        if (
            not abs((value := float(declared.objective.value)) - point.value)
            <= 1e-9 * abs(value) + bounds.upper - bounds.lower
        ):
            raise last_check(solution, f"give it the objective {value:.9g}, not {point.value:.9g}")
