"""Reading from a user's problem the scores of many classes, or of several targets: a column for each.

1. A table with a row for each point proposes the scores, if each row depends on its own point alone, and all
   in the same way. It must hold every variable but the slacks, and all such tables must agree.
2. The loss must reward it. In a regression the table must be the residuals. With classes, moving a class
   towards its own column and away from another must lower the cost.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from svmqp.data.arrays import Dense, Vector
from svmqp.formulations.cvxpy_adapter import Values, assign, slack_variables
from svmqp.formulations.user import Trial, UserFunction
from svmqp.solving.rule import NoRule, ProblemParts, Rule, is_near

_STEP, _MOST_RIVALS = 1e-3, 3
_NO_TABLE = "it has no one table of scores, such as X @ W + b, with a column for each class or target"
_NO_RESIDUALS = "its loss does not compare the scores with y as you gave it"
_NOT_REWARDED = "its loss does not ask for each point's own class to have the largest score"


def read_columns(user: UserFunction, trial: Trial) -> Rule:
    """The rule that the function's loss rewards on these data. Raises `NoRule` if there is none."""
    with np.errstate(all="ignore"):
        tables = _Tables(user, trial)
        at, factor = tables.residuals() if trial.task == "regression" else tables.class_scores()
    return lambda values, Z: factor * tables.scores(at, values, Z)


class _Tables:
    """The parts of the problem that may be the scores, at random values of the variables."""

    def __init__(self, user: UserFunction, trial: Trial) -> None:
        self.user, self.trial, self.rng = user, trial, np.random.default_rng(0)
        self.y, self.m, self.problem = np.asarray(trial.y), len(trial.X), ProblemParts(user, trial)
        self.k = k = self.y.shape[1] if self.y.ndim == 2 else int(self.y.max()) + 1
        counts = set() if self.y.ndim == 2 else set(np.bincount(self.y).tolist()) - {k}
        self.slacks = slack_variables(self.problem.problem, {self.m, self.m * k, self.m * (k - 1), *counts})
        self.size = float(np.abs(trial.X).max()) or 1.0
        self.point = {name: self.rng.normal(size=v.shape) for name, v in self.problem.variables.items()}
        self.found = self._proposals()

    def called_at(self, X: Dense) -> ProblemParts:
        """Targets that are almost 0 cost no digits. CVXPY would drop a term that is exactly 0."""
        y = 1e-40 * self.y if self.y.ndim == 2 else self.y
        return ProblemParts(self.user, replace(self.trial, X=X, y=y), like=self.problem)

    def table(self, problem: ProblemParts, at: int, values: Values) -> Dense:
        """With a row for each point, and without slack."""
        assign(problem.variables, {name: v for name, v in values.items() if name not in self.slacks})
        table = np.asarray(problem.parts[at].value)
        return table if table.shape == (self.m, self.k) else table.T

    def varying(self, problem: ProblemParts, at: int, values: Values) -> Dense:
        """Without the table's constants, such as margins or targets."""
        return self.table(problem, at, values) - self.table(problem, at, {})

    def scores(self, at: int, values: Values, Z: Dense) -> Dense:
        blocks = (Z[start : start + self.m] for start in range(0, len(Z), self.m))
        problems = ((self.called_at(np.resize(block, self.trial.X.shape)), len(block)) for block in blocks)
        return np.vstack([self.varying(problem, at, values)[:count] for problem, count in problems])

    def _proposals(self) -> dict[int, Dense]:
        """Each table that holds the whole model, with its values on the user's points."""
        X, order = self.trial.X, self.rng.permutation(self.m)
        far = 1e3 * self.size * self.rng.normal(size=X.shape[1:])
        calls = [self.called_at(Z) for Z in (X, X[order], np.resize(X[0], X.shape), np.resize(far, X.shape))]
        model = {name for name, v in self.problem.variables.items() if v.size > 1} - self.slacks
        found, names = {}, {}
        for at, part in enumerate(self.problem.parts):
            if part.shape in ((self.m, self.k), (self.k, self.m)) and part.is_affine():
                real, moved, first, away = (self.varying(each, at, self.point) for each in calls)
                is_by_point = (
                    is_near(moved, real[order]) and is_near(first, real[0]) and is_near(away, away[0])
                )
                if is_by_point and not is_near(away, first):
                    found[at], names[at] = real, {v.name() for v in part.variables()} - self.slacks
        model = model.union(*names.values())
        if not (found := {at: table for at, table in found.items() if names[at] == model}):
            raise NoRule(_NO_TABLE)
        return found

    def residuals(self) -> tuple[int, Vector]:
        """A table that is a multiple of f − y, but for the ε of a tube. And what turns it into f."""
        factors, shifts = {}, []
        for at in self.found:
            added, whole = (self.table(each, at, {}) for each in (self.called_at(self.trial.X), self.problem))
            slopes = np.sum((whole - added) * self.y, axis=0) / np.sum(self.y**2, axis=0)
            if np.abs(slopes).min() > 0 and is_near(whole, slopes * self.y + added):
                factors[at] = -1 / slopes
                shifts.append(np.where(np.abs(added) > 1e-30 * np.abs(whole).max(), added / slopes, 0))
        if not factors or (np.min(shifts, axis=0) > 0).any() or (np.max(shifts, axis=0) < 0).any():
            raise NoRule(_NO_RESIDUALS)
        first = min(factors)
        if not all(
            is_near(factors[at] * self.found[at], factors[first] * self.found[first]) for at in factors
        ):
            raise NoRule(_NO_TABLE)
        return first, factors[first]

    def class_scores(self) -> tuple[int, Vector]:
        """The first table, and the sign with which the loss rewards it."""
        first = min(self.found)
        scores = self.found[first]
        for at, table in self.found.items():
            constants = self.table(self.problem, at, {})
            favours_a_class = is_near(constants, constants[0]) and not is_near(constants, constants[0, 0])
            if favours_a_class or not is_near(table, scores * np.sum(table * scores) / np.sum(scores**2)):
                raise NoRule(_NO_TABLE)
        tables = self
        if self.trial.X.shape[1] < self.k:  # too few coordinates to give a point any scores
            tables = _Tables(self.user, replace(self.trial, X=self.rng.normal(size=(self.m, self.k))))
        if first not in tables.found:
            raise NoRule(_NO_TABLE)
        return first, np.full(self.k, tables.rewarded_sign(first))

    def rewarded_sign(self, at: int) -> float:
        k, units = self.k, np.eye(self.k)
        directions = self.rng.normal(size=(k, self.trial.X.shape[1]))
        scores = partial(self.scores, at, self.point)
        offsets = scores(0 * directions[:1])
        if not np.isfinite(offsets).all():  # it may divide by ‖x‖
            raise NoRule(_NO_TABLE)
        inverse = np.linalg.lstsq(scores(directions) - offsets, directions)[0]
        point = {name: 0 * v if name in self.slacks else v for name, v in self.point.items()}
        # A slack of a point's own class may cost nothing. Its constraint then asks for nothing.
        for name in (name for name in self.slacks if point[name].shape == (self.m, k)):
            free = point | {name: 1e3 * units[self.y]}
            if self.problem.objective(free) == self.problem.objective(point):
                point = free

        def cost(own: int, step: Vector) -> float:
            problem = self.called_at((np.outer(self.y == own, step) - offsets) @ inverse)
            return problem.cost(point, np.ones(len(problem.parts), bool))

        rivals = range(1, min(k, _MOST_RIVALS + 1))
        steps = [(own, _STEP * (units[own] - units[(own + r) % k])) for own in range(k) for r in rivals]
        costs = np.array([[cost(own, -step), cost(own, step)] for own, step in steps])
        gains = costs[:, 0] - costs[:, 1]
        sign = float(np.sign(np.nan_to_num(gains[0])))
        if not (sign * gains).min() > 1e-6 * np.abs(gains).max() + 1e-13 * np.abs(costs).max():
            raise NoRule(_NOT_REWARDED)
        return sign
