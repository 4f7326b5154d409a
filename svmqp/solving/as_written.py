"""Solving a primal outside the common shape, or an edited declaration, as it is written."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from cvxpy.constraints import Constraint, Equality, Inequality

from svmqp.data.arrays import Vector, dense
from svmqp.engine.control import Control
from svmqp.errors import InputError, keyword
from svmqp.formulations.blackboard import why_not_convex
from svmqp.formulations.building import MOST_ENTRIES
from svmqp.formulations.cvxpy_adapter import (
    Values,
    assign,
    is_comparison,
    slack_variables,
)
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.table import Formulation, Variant
from svmqp.kernels.space import LinearSpace, Space
from svmqp.optimality.certificate import Certificate
from svmqp.optimality.conic import certify_conic
from svmqp.optimality.predictor import Score
from svmqp.optimality.put_back import require_same_scores
from svmqp.optimality.recovery import Direction, Optimum, answer_fields
from svmqp.optimality.task import Task, Variables
from svmqp.solving.cvxpy_solvers import Raw, conic_tries
from svmqp.solving.exact_zeros import Bounded, with_exact_zeros
from svmqp.solving.function import declared_on, foreign_matrix, score_of, trial_on, user_of
from svmqp.solving.no_optimum import no_optimum, ray_in, require_optimum
from svmqp.solving.representer import VECTOR, Representer
from svmqp.solving.rotation import KernelForm, require_edits_to_rotate
from svmqp.solving.route import Attempt, Route
from svmqp.solving.rule import NoRule
from svmqp.solving.score import Coordinates, Vectors, own_score, reflected, vectors_in, whole, with_predict
from svmqp.solving.solution import Solution, with_task
from svmqp.solving.solvers import is_installed, options_within
from svmqp.solving.typed_dual import Expansion, TypedDual, has_coordinates

_CERTIFIABLE = ("clarabel", "ecos", "osqp", "scs")
_DUST = 1e-6  # of the largest multiplier: an interior-point solver leaves none at exactly 0
# The constraints of svmqp's variants, and what the derivation calls their multipliers.
_AS_DERIVED = dict.fromkeys(("margin", "inside", "above"), "alpha")
_AS_DERIVED |= {"below": "alpha_star", "slack": "beta", "slack_star": "beta_star", "width": "gamma"}
_NO_FORM = (
    "it has no vector like w, and uses the inner products K of X neither as a dual does, in αᵀKα, nor as in "
    "K @ alpha. If it computes a kernel itself, use an argument K in its place, and give solve the kernel"
)


@dataclass(eq=False)
class ConicRoute(Route):
    """The declaration is on the features of `space`, which holds `task.points`."""

    task: Task
    declaration: Declaration
    space: Space
    why_not_engine: str
    kernel_form: KernelForm | None = None  # of a user's function under a kernel

    def solvers(self, solver: str) -> list[str]:
        if solver == "auto":
            return [name for name in _CERTIFIABLE[:2] if is_installed(name)]
        if solver not in _CERTIFIABLE:
            why = self.why_not_engine if solver == "engine" else "svmqp cannot read its multipliers"
            remedy = keyword("solver", "clarabel")
            raise InputError(
                f"{solver} cannot take {self.task.formulation}: {why.rstrip('.')}. Use {remedy}."
            )
        return [solver]

    def require_solvable(self, *, quick: bool) -> None:
        if not quick:
            require_optimum(self.task.formulation, self.declaration)

    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        answers = partial(self._answers, solver=solver, control=control)
        unit = 0.0 if self.task.family.is_detector else float(np.ptp(self.task.counted.y))
        X = self.space.features[: len(self.task.rows)] if self.task.more_points else self.space.features
        for answer in answers(self.declaration):
            raw, bounds = with_exact_zeros(self.declaration, answer, answers, X, unit, control.tol)
            yield Attempt(bounds, partial(self._solution, raw, bounds))

    def _answers(self, declaration: Declaration, solver: str, control: Control) -> Iterator[Bounded]:
        sense = 1 if declaration.objective.NAME == "minimize" else -1
        options_for = partial(options_within, solver, control)
        for raw in conic_tries(declaration, solver, options_for, control.out_of_time):
            if raw.status == "refused" and solver != "ecos":
                raise InputError(
                    f"{solver} cannot take {self.task.formulation}. Leave {keyword('solver')} out."
                )
            # With some of its weights set to 0, the problem may be infeasible.
            if declaration is self.declaration and (ray := ray_in(raw)) is not None:
                raise no_optimum(self.task.formulation, ray, declaration)
            if raw.has_point and raw.conic is not None:
                bounds = certify_conic(raw.conic, sense * raw.value)
                if sense < 0:
                    bounds = replace(bounds, lower=-bounds.upper, upper=-bounds.lower)
                yield raw, bounds
            if control.out_of_time():
                return

    def _solution(self, raw: Raw, bounds: Certificate) -> Solution:
        task, space = self.task, self.space
        if self.kernel_form is not None:
            self.kernel_form.confirm(self.declaration, space.features, raw.variables)
        try:
            optimum, score = self._in_coefficients(raw, bounds) or self._in_vectors(raw, bounds)
        except NoRule as cause:
            optimum, score = self._optimum(raw, bounds, {}, None), f"{cause}."
        solution = with_task(answer_fields(task, optimum, score), task, None, raw.solver)
        if isinstance(score, Score) and len(score.rows):
            require_same_scores(
                solution, score, task.sample.X[task.rows[score.rows]], space.diagonal[score.rows]
            )
        return replace(solution, known_multipliers=self._by_constraint(raw))

    def _by_constraint(self, raw: Raw) -> Variables:
        """With CVXPY's signs. A cone that is written as one has several parts, and is left out."""
        task, constraints, found = self.task, self.declaration.constraints, Variables()
        for name, given in raw.multipliers.items():
            value = np.reshape(given, constraints[name].shape) if is_comparison(constraints[name]) else given
            value = task.on_every_row(value) if np.shape(value) == task.rows.shape else value
            key = name
            if isinstance(task.form, Variant):  # its derivation turns an equality round
                key = _AS_DERIVED.get(name, name)
                value = -value if isinstance(constraints[name], Equality) else value
            found[key] = value if np.ndim(value) else float(value)
        return found

    def _shown(self, raw: Raw) -> Variables:
        """Under a kernel, coordinates mean nothing."""
        vectors = {} if isinstance(self.space, LinearSpace) else self._vectors()
        hidden = {part.variable for part in vectors.values()}
        return {name: value for name, value in raw.variables.items() if name not in hidden}

    def _optimum(
        self,
        raw: Raw,
        bounds: Certificate,
        directions: dict[str, Direction],
        alpha: Vector | None,
        vectors: Collection[str] = (),
    ) -> Optimum:
        """`vectors` are the variables that are no slacks, whatever their size."""
        m = len(self.task.rows)
        slacks = slack_variables(self.declaration.problem, [m]) - {*vectors}
        slack = sum((np.abs(np.ravel(raw.variables[name])) for name in slacks), np.zeros(m))
        variables = self._shown(raw)
        size = max((float(np.abs(v).max()) for v in variables.values() if np.ndim(v) == 0), default=0.0)
        error = _DUST * max(size, float(slack.max()))
        band = "delta" if user_of(self.task) is None and "delta" in variables else "rho"
        return Optimum(
            raw.value, bounds, variables, directions, alpha, slack * (slack > error), error, band=band
        )

    def _in_vectors(self, raw: Raw, bounds: Certificate, otherwise: str = "") -> tuple[Optimum, Score | str]:
        """A primal with variables such as w. `otherwise` is a better cause than the reader's, if it fails."""
        vectors, values = self._vectors(), raw.variables
        score = score_of(self.task, self.declaration, self.space.features, values, vectors, is_formula=False)
        if isinstance(score, str) and otherwise:
            raise NoRule(otherwise)
        vector = vectors[score.vectors[0]] if isinstance(score, Score) and len(score.vectors) == 1 else None
        parts = [vector] if isinstance(self.space, LinearSpace) else vectors.values()
        alpha, names = self._multipliers(raw, score, vector), [part.variable for part in parts if part]
        return self._optimum(raw, bounds, self._directions(vectors, values), alpha, names), score

    def _in_coefficients(self, raw: Raw, bounds: Certificate) -> tuple[Optimum, Score | str] | None:
        """A dual, or a primal in the form αᵀKα: w is no variable, but a combination of the points."""
        task, declared = self.task, self.declaration
        if user_of(task) is None:
            expansion = Expansion.of_textbook(task, declared) if "alpha" in raw.variables else None
        elif task.more_points or has_coordinates(task, declared, self.space.features.shape[1]):
            return None
        elif (why := foreign_matrix(task)) is not None:
            raise NoRule(why)
        elif declared.model is not None and declared.model.score is not None:
            return self._as_stated(raw, bounds)
        elif (found := self._representer(raw, bounds)) is not None:
            return found
        elif (expansion := Expansion.of_function(task) if task.has_one_column else None) is None:
            is_per_point = all(v.size == 1 or len(task.rows) in v.shape for v in declared.variables.values())
            return self._in_vectors(raw, bounds, _NO_FORM * is_per_point)
        if expansion is None:
            return None
        optimum, score = TypedDual(task, declared, self.space, expansion, raw).model(bounds, self._shown(raw))
        if (user := user_of(task)) is not None and declared.model is not None:
            trial = trial_on(task, self.space.features)
            score = with_predict(score, user, declared, trial, raw.variables, score.columns.offsets)
        return optimum, score

    def _representer(self, raw: Raw, bounds: Certificate) -> tuple[Optimum, Score | str] | None:
        task, X = self.task, dense(self.space.features)
        try:
            found = Representer.of(task, X) if len(X) ** 2 <= MOST_ENTRIES else None
        except NoRule:
            if not task.has_one_column or Expansion.of_function(task) is None:
                raise
            return None  # in a sphere's dual, Σ α_i K_ii looks like a product with K
        if found is None:
            return None
        beta = found.coefficients(raw.variables)
        values, columns = {**raw.variables, VECTOR: X.T @ beta}, beta.reshape(len(X), -1).T
        vectors = vectors_in(VECTOR, np.arange(values[VECTOR].size).reshape(X.shape[1], -1).T)
        is_linear = isinstance(self.space, LinearSpace)
        score = own_score(
            found.in_w, self.declaration, found.trial(X), values, X, vectors, is_linear=is_linear
        )
        directions = {
            name: Direction(X.T @ own) if is_linear else Direction(None, own)
            for name, own in zip(vectors, columns, strict=True)
        }
        alpha = None
        if isinstance(score, Score) and score.is_plain and len(columns) == 1:
            alpha = task.counted.signs * score.multiple * _without_dust(columns[0])
        return self._optimum(raw, bounds, directions, alpha, found.signs), score

    def _as_stated(self, raw: Raw, bounds: Certificate) -> tuple[Optimum, Score | str]:
        """A score such as Z @ X.T @ alpha is measured on the coordinates that the function was given."""
        task, X, user = self.task, dense(self.space.features), user_of(self.task)
        assert user is not None
        score = own_score(user, self.declaration, trial_on(task, X), raw.variables, X, {}, is_linear=True)
        assert isinstance(score, Score)
        directions = {}
        if not isinstance(self.space, LinearSpace):
            turned = reflected(X, np.random.default_rng(0).normal(size=X.shape[1:]))
            again = own_score(
                user,
                declared_on(task, turned),
                trial_on(task, turned),
                raw.variables,
                turned,
                {},
                is_linear=True,
            )
            assert isinstance(again, Score)
            size = np.abs(score.expected).max(initial=0)
            if (
                score.columns.code
                or again.columns.code
                or not np.allclose(score.expected, again.expected, 0, 1e-7 * size)
            ):
                raise NoRule(
                    "under a kernel its score must be a plane or a sphere, as Z @ X.T @ alpha + b is"
                )
            coefficients = np.linalg.lstsq(X.T, score.columns.multiples)[0].T
            directions = {f"{VECTOR}[{at}]": Direction(None, own) for at, own in enumerate(coefficients)}
            columns = replace(score.columns, multiples=np.eye(len(directions)))
            score = replace(score, vectors=tuple(directions), columns=columns)
        per_point = [name for name, variable in self.declaration.variables.items() if variable.size > 1]
        return self._optimum(raw, bounds, directions, None, per_point), score

    def _vectors(self) -> Vectors:
        """What has one entry for each feature."""
        variables, d = self.declaration.variables, self.space.features.shape[1]
        if self.kernel_form is not None:
            return self.kernel_form.vectors(self.declaration, d)
        if (
            user_of(self.task) is None and "W" in variables
        ):  # a column for each class; if linear, W is the model
            columns = np.arange(variables["W"].size).reshape(d, -1).T
            return {} if isinstance(self.space, LinearSpace) else vectors_in("W", columns)
        names = variables if user_of(self.task) else ("w", "c")
        return whole(
            name for name in names if name in variables and variables[name].ndim and variables[name].size == d
        )

    def _directions(self, vectors: Vectors, values: Values) -> dict[str, Direction]:
        if isinstance(self.space, LinearSpace) or not vectors:
            return {name: Direction(part.of(values)) for name, part in vectors.items()}
        columns = np.column_stack([part.of(values) for part in vectors.values()])
        coefficients = np.linalg.lstsq(self.space.features.T, columns)[0]
        return {name: Direction(None, coefficients[:, at]) for at, name in enumerate(vectors)}

    def _multipliers(self, raw: Raw, score: Score | str, vector: Coordinates | None) -> Vector | None:
        """Those of the constraints that have one entry for each point, with the signs that they have in w.

        None if there are none, or if for a user's primal they do not give the scores.
        """
        if vector is None or isinstance(score, str) or self.task.more_points or not self.task.has_one_column:
            return None
        alpha, is_sphere = np.zeros(len(self.space)), bool(score.columns.curvature[0])
        for name, constraint in self.declaration.constraints.items():
            names = {variable.name() for variable in constraint.variables()}
            uses_points = any(np.shape(data.value)[:1] == alpha.shape for data in constraint.constants())
            if vector.variable in names and constraint.size == len(alpha) and uses_points:
                multiplier = np.ravel(raw.multipliers.get(name, 0 * alpha))
                alpha += np.abs(multiplier) if is_sphere else multiplier * self._pull(raw, constraint, vector)
        alpha = np.sign(score.multiple) * _without_dust(alpha)
        wanted = self.space.features @ vector.of(raw.variables) * score.multiple / (1 + is_sphere)
        found = self.space.scores(self.task.counted.signs * alpha)
        gives_scores = (
            np.abs(found.values - wanted).max() <= 1e-5 * np.abs(wanted).max() + 1e6 * found.error.max()
        )
        return alpha if gives_scores or (alpha.any() and user_of(self.task) is None) else None

    def _pull(self, raw: Raw, constraint: Constraint, vector: Coordinates) -> Vector:
        """For each point, +1 if the constraint asks for a larger y_i ⟨w, x_i⟩, and −1 if for a smaller."""
        if not isinstance(constraint, Inequality | Equality):
            return np.ones(len(self.space))
        w = vector.of(raw.variables)
        step = 1e-7 * (np.abs(w).max() or 1) * np.random.default_rng(0).normal(size=w.shape)
        sides = []
        for value in (w + step, w):
            assign(self.declaration.variables, vector.set_to(value, raw.variables))
            sides.append(np.ravel(constraint.expr.value))
        change = (sides[0] - sides[1]) * self.task.counted.signs * (self.space.features @ step.ravel())
        return np.where(change > 0, -1.0, 1.0)


def _without_dust(alpha: Vector) -> Vector:
    return np.where(np.abs(alpha) > _DUST * np.abs(alpha).max(), alpha, 0.0)


# A declaration from `build` carries its data, and may have been edited.


class _EveryRow(Task):
    """`build` declares on all the rows as given, those of weight 0 included."""

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.sample))


def edited_route(declaration: object) -> ConicRoute:
    if not isinstance(declaration, Declaration) or declaration.task is None or declaration.space is None:
        raise InputError(
            f"This {type(declaration).__name__} does not know its data. Give solve a function of X and y "
            "that returns it, or a declaration from build."
        )
    for part in (declaration.problem.objective, *declaration.problem.constraints):
        if not part.is_dcp():
            what = "an objective" if part is declaration.problem.objective else "a constraint"
            raise InputError(
                f"The edited {declaration.formulation} has {what} that is not convex. {why_not_convex(part)}"
            )
    if declaration.task.sample.conditional:
        raise InputError(
            "This kernel is semidefinite only where Σ y_i α_i = 0, so solve the problem by name."
        )
    if not isinstance(declaration.space, LinearSpace):
        require_edits_to_rotate(declaration)
    built = declaration.task
    edited = {"": declaration.objective, **declaration.constraints}
    same = edited.keys() == declaration.textbook.keys() and all(
        edited[k] is declaration.textbook[k] for k in edited
    )
    name = built.formulation if same else f"{built.formulation} (edited)"
    form = Formulation(name, built.family, "an edited declaration")
    task = _EveryRow(form, built.sample, built.penalty, built.parameters, built.membership)
    why = "a declaration holds numbers, so it has no symbolic dual. Write the primal as a function of X and y"
    return ConicRoute(task, declaration, declaration.space, why)
