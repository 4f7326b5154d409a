"""Solving a primal outside the common shape, or an edited declaration, as it is written."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Literal, TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Constraint, Equality, Inequality
from numpy.typing import NDArray
from scipy import sparse

from svmqp.data.arrays import Dense, Matrix, Vector, dense
from svmqp.engine.control import Control
from svmqp.errors import InputError, keyword
from svmqp.formulations.cvxpy_adapter import (
    Values,
    assign,
    atom_name,
    attribute_bounds,
    nodes,
    set_value,
    slack_variables,
)
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.substitution import substitution_of
from svmqp.formulations.table import Formulation
from svmqp.kernels.space import LinearSpace, Space
from svmqp.optimality.certificate import Certificate, enclose
from svmqp.optimality.conic import certify_conic, shows_infeasible, shows_unbounded
from svmqp.optimality.predictor import Score
from svmqp.optimality.put_back import require_same_scores
from svmqp.optimality.recovery import Direction, Optimum, answer_fields
from svmqp.optimality.task import Task, Variables
from svmqp.solving.cvxpy_solvers import Raw, conic_tries
from svmqp.solving.function import in_few_coordinates, score_of, user_of
from svmqp.solving.rotation import KernelForm
from svmqp.solving.route import Attempt, Route
from svmqp.solving.score import Part, Vectors, whole
from svmqp.solving.solution import Solution, with_task
from svmqp.solving.solvers import is_installed, options, options_within

Ray: TypeAlias = Literal["infeasible", "unbounded"]
_CERTIFIABLE = ("clarabel", "ecos", "osqp", "scs")
_DUST = 1e-6  # of the largest multiplier: an interior-point solver leaves none at exactly 0
Bounded: TypeAlias = tuple[Raw, Certificate]
Mask: TypeAlias = NDArray[np.bool_]
_SHARES = (1e-6, 1e-9)  # of the scores' size: a weight that adds less may be 0
_NO_NORM = 1e-18  # of the objective: with a smaller ‖w‖², all of w may be 0 even without a corner
_CORNER_IN_EACH_ENTRY = ("abs", "norm1", "maximum", "minimum")
_CORNER_IN_A_GROUP = ("Pnorm", "norm_inf")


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
        for raw in conic_tries(declaration, solver, partial(options_within, solver, control)):
            if raw.status == "refused" and solver != "ecos":
                raise InputError(
                    f"{solver} cannot take {self.task.formulation}. Leave {keyword('solver')} out."
                )
            # With some of its weights set to 0, the problem may be infeasible.
            if declaration is self.declaration and (ray := _ray_in(raw)) is not None:
                raise no_optimum(self.task.formulation, ray, declaration)
            if raw.has_point and raw.conic is not None:
                bounds = certify_conic(raw.conic, sense * raw.value)
                if sense < 0:
                    bounds = replace(bounds, lower=-bounds.upper, upper=-bounds.lower)
                yield raw, bounds
            if control.out_of_time():
                return

    def _solution(self, raw: Raw, bounds: Certificate) -> Solution:
        task, space, user = self.task, self.space, user_of(self.task)
        is_linear, values = isinstance(space, LinearSpace), dict[str, Dense | float](raw.variables)
        if is_dual := user is None and "alpha" in values:
            alpha = _without_dust(raw.variables["alpha"])
            X, directions = self._from_the_dual(raw, alpha, values)
            vectors = whole(directions)
        else:
            X, vectors = space.features, self._vectors()
            directions = self._directions(vectors, values)
        if self.kernel_form is not None:
            self.kernel_form.confirm(self.declaration, X, values)
        score = score_of(task, self.declaration, X, values, vectors, is_formula=False)
        vector = vectors[score.vectors[0]] if isinstance(score, Score) and len(score.vectors) == 1 else None
        m = len(task.rows)
        slacks = slack_variables(self.declaration.problem, [m]) - {vector and vector.variable}
        # Under a kernel, coordinates mean nothing.
        hidden = set() if is_linear and not is_dual else {part.variable for part in vectors.values()}
        parts = [np.ravel(values[name]) for name in slacks - hidden]
        slack = sum(map(np.abs, [raw.multipliers.get("box", 0.0)] if is_dual else parts), np.zeros(m))
        variables: Variables = {name: value for name, value in values.items() if name not in hidden}
        size = max((float(np.abs(v).max()) for v in variables.values() if np.ndim(v) == 0), default=0.0)
        error = _DUST * max(size, float(slack.max()))
        multipliers = alpha if is_dual else self._multipliers(raw, score, vector)
        slack, band = slack * (slack > error), "delta" if user is None and "delta" in values else "rho"
        optimum = Optimum(raw.value, bounds, variables, directions, multipliers, slack, error, band=band)
        solution = with_task(answer_fields(task, optimum, score), task, None, raw.solver)
        if isinstance(score, Score):
            require_same_scores(
                solution, score, task.sample.X[task.rows[score.rows]], space.diagonal[score.rows]
            )
        return solution

    def _vectors(self) -> Vectors:
        """What has one entry for each feature."""
        variables, d = self.declaration.variables, self.space.features.shape[1]
        if self.kernel_form is not None:
            return self.kernel_form.vectors(self.declaration, d)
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

    def _from_the_dual(
        self, raw: Raw, alpha: Vector, values: dict[str, Dense | float]
    ) -> tuple[Matrix, dict[str, Direction]]:
        """Add w or c, and the offset, to the values of an edited dual. Returns the points in w's coordinates.

        The multiplier of the dual's equality is b, −ρ or R² − ‖c‖². Without the equality it is 0.
        """
        family, coefficients = self.task.family, self.task.counted.signs * alpha
        if isinstance(self.space, LinearSpace):
            X, w = self.space.X, self.space.combine(coefficients)[0]
            direction = Direction(w)
        else:
            scores, direction = self.space.scores(coefficients), Direction(None, coefficients)
            X, w = in_few_coordinates(scores.values, max(scores.norm_squared, 0), self.space.diagonal)
        multiplier = float(np.sum(raw.multipliers.get("balance", raw.multipliers.get("total", 0.0))))
        if family.is_sphere:
            values |= {"c": w, "t": multiplier + w @ w}
            return X, {"c": direction}
        values |= {"w": w} | ({"rho": -multiplier} if family.is_detector else {"b": multiplier})
        return X, {"w": direction}

    def _multipliers(self, raw: Raw, score: Score | str, vector: Part | None) -> Vector | None:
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

    def _pull(self, raw: Raw, constraint: Constraint, vector: Part) -> Vector:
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


def require_optimum(name: str, declaration: Declaration) -> None:
    if (ray := ray_of(declaration)) is not None:
        raise no_optimum(name, ray, declaration)


def ray_of(declaration: Declaration) -> Ray | None:
    """If Clarabel finds evidence that the problem has no optimum, and the evidence holds."""
    tries = islice(conic_tries(declaration, "clarabel", lambda _: options("clarabel", 1e-9)), 2)
    return next(filter(None, map(_ray_in, tries)), None)


def _ray_in(raw: Raw) -> Ray | None:
    if raw.conic is not None and raw.status.startswith("infeasible") and shows_infeasible(raw.conic):
        return "infeasible"
    if raw.conic is not None and raw.status.startswith("unbounded") and shows_unbounded(raw.conic):
        return "unbounded"
    return None


def no_optimum(name: str, ray: Ray, declaration: Declaration) -> InputError:
    if ray == "unbounded" and (relaxed := [r for r in substitution_of(declaration).radii if r.centre]):
        return relaxed[0].refusal(name)
    if ray == "infeasible":
        return InputError(f"{name} is infeasible on these data: no point meets all of its constraints.")
    return InputError(
        f"{name} is unbounded on these data: its objective improves without limit. "
        "Look for a missing constraint, a wrong sign, or a parameter outside its range."
    )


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
    if not declaration.problem.is_dcp():
        raise InputError(f"The edited {declaration.formulation} breaks CVXPY's rules of convexity (DCP).")
    if declaration.task.sample.conditional:
        raise InputError(
            "This kernel is semidefinite only where Σ y_i α_i = 0, so solve the problem by name."
        )
    if not isinstance(declaration.space, LinearSpace):
        _require_kernel_form(declaration)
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


def _require_kernel_form(declaration: Declaration) -> None:
    """Under a kernel the coordinates of w are arbitrary, so a new constraint must not change as w turns."""
    rng = np.random.default_rng(0)
    for name, constraint in declaration.constraints.items():
        vectors = [variable for variable in constraint.variables() if variable.name() in ("w", "c")]
        if not vectors or constraint is declaration.textbook.get(name):
            continue
        before = [(variable, variable.value) for variable in constraint.variables()]
        for variable in constraint.variables():
            set_value(variable, rng.normal(size=variable.shape))
        first = [np.array(side.value) for side in constraint.args]
        turned = rng.normal(size=vectors[0].shape)
        set_value(vectors[0], turned * np.linalg.norm(vectors[0].value) / np.linalg.norm(turned))
        unchanged = all(
            np.allclose(side.value, was) for side, was in zip(constraint.args, first, strict=True)
        )
        for variable, value in before:
            set_value(variable, value)
        if not unchanged:
            raise InputError(
                f"The constraint {name!r} has no kernel form: it speaks of the coordinates of "
                f"{vectors[0].name()}, which a kernel does not give. Use the linear kernel."
            )


# An interior-point solver leaves no weight at exactly 0. A small one need not be 0, as its feature may have
# large units or little use. So a weight is set to 0 only if it adds almost nothing to any score, and the
# problem has a corner there, as |w_j| and w_j ≥ 0 do.
# The other variables are then solved for again, and the first lower bound must certify the new point.


def with_exact_zeros(
    declaration: Declaration,
    answer: Bounded,
    solve: Callable[[Declaration], Iterable[Bounded]],
    X: Matrix,
    unit: float,
    tol: float,
) -> Bounded:
    """The answer with zeros in w, if it still meets `tol`. `unit` is the size of the labels or targets."""
    (raw, bounds), slacks = answer, slack_variables(declaration.problem, X.shape[:1])
    fitting = (
        v for name, v in declaration.variables.items() if v.shape[:1] == X.shape[1:] and name not in slacks
    )
    if bounds.gap > tol or (w := next(fitting, None)) is None:
        return answer
    weights = raw.variables[w.name()]
    shares = (np.abs(weights).T * np.ravel(dense(abs(X).max(axis=0)))).T
    tried = np.zeros(w.shape, bool)
    for most in _SHARES:
        zeros = shares <= most * max(shares.max(), unit)
        if zeros.any() and not (zeros.all() and np.sum(weights**2) <= _NO_NORM * abs(raw.value)):
            zeros &= _at_a_corner(declaration, w, zeros)
        if not weights[zeros].any() or np.array_equal(zeros, tried):
            break
        tried = zeros
        for other, own in solve(_without(declaration, w, zeros)):
            if own.gap <= tol:
                if (joint := _joined(declaration, bounds, own)).gap > tol:
                    break
                variables = other.variables | {w.name(): np.where(zeros, 0.0, other.variables[w.name()])}
                return replace(raw, value=other.value, variables=variables), joint
    return answer


def _at_a_corner(declaration: Declaration, w: cp.Variable, small: Mask) -> Mask:
    """The weights in an argument of |·|, of a norm or of ≤ that is 0 once the small weights are."""
    lower, upper = attribute_bounds(w)
    found = (lower == 0) | (upper == 0)
    set_value(w, np.where(small, 0.0, np.random.default_rng(0).uniform(1, 2, w.shape)))
    for argument, is_zero in _corners(declaration, w):
        if is_zero.any():
            jacobian = argument.grad[w]  # CVXPY gives a number for a 1 × 1 matrix
            uses = abs(sparse.csr_array(jacobian if sparse.issparse(jacobian) else np.atleast_2d(jacobian)))
            found = found | (uses @ is_zero.ravel("F") > 0).reshape(w.shape, order="F")
    return found & (lower <= 0) & (upper >= 0)


def _corners(declaration: Declaration, w: cp.Variable) -> Iterator[tuple[cp.Expression, Mask]]:
    """Each affine function of w alone that has a corner at 0, and which of its entries are there."""
    for part in (declaration.objective.expr, *declaration.constraints.values()):
        for node in nodes(part):
            is_bound = isinstance(node, Inequality)
            name = "abs" if is_bound else atom_name(node)
            if name not in (*_CORNER_IN_EACH_ENTRY, *_CORNER_IN_A_GROUP):
                continue
            for argument in [node.expr] if is_bound else node.args:
                if [each.id for each in argument.variables()] != [w.id] or not argument.is_affine():
                    continue
                is_zero = np.asarray(argument.value == 0)
                if name in _CORNER_IN_A_GROUP:  # all of w is no group: ‖w‖ may be squared
                    whole = is_zero.all(axis=node.axis, keepdims=True) & w.value.any()
                    is_zero = np.broadcast_to(whole, is_zero.shape)
                yield argument, is_zero


def _without(declaration: Declaration, w: cp.Variable, zeros: Mask) -> Declaration:
    """The same problem, in which these weights are multiplied by 0 wherever they appear."""
    masked = {id(w): cp.multiply(1.0 * ~zeros, w)}
    constraints = {name: each.tree_copy(masked) for name, each in declaration.constraints.items()}
    return Declaration(declaration.objective.tree_copy(masked), constraints)


def _joined(declaration: Declaration, whole: Certificate, part: Certificate) -> Certificate:
    """The dual's bound holds only from the whole problem. The primal's is that of the new point."""
    is_minimum = declaration.objective.NAME == "minimize"
    lower, upper = (whole.lower, part.upper) if is_minimum else (part.lower, whole.upper)
    gap = max(enclose(lower, upper).gap, part.gap)
    return Certificate(lower, upper, gap, part.rounding, whole.assumption or part.assumption)
