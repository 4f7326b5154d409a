"""Whether a user's primal has a kernel form, decided on the primal itself.

It has one if nothing in it changes when the points and its vectors get one more coordinate, and are rotated
together. It then sees only inner products. By convexity its vectors lie in the span of the points, so it can
be solved on any F with FFᵀ = K. The values of its expressions are compared, since an optimum would miss a
constraint that is not active.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Dense, Indices, dense
from svmqp.errors import InputError, keyword
from svmqp.formulations.cvxpy_adapter import (
    Values,
    assign,
    atom_name,
    attribute_bounds,
    is_comparison,
    set_value,
    stored_numbers,
)
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.user import UserFunction
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.task import Task
from svmqp.solving.function import declared_on
from svmqp.solving.score import Vectors, reflected, stated_score, vectors_in

_FEW, _FAR, _MOST_PLACEMENTS = 3, 1e9, 16
_ONLY_INNER_PRODUCTS = "A kernel gives only inner products."


class NoKernelFormError(InputError):
    def __init__(self, task: Task, reason: str) -> None:
        remedy = keyword("kernel", "linear")
        super().__init__(f"{task.formulation} takes only the linear kernel. {reason} Use {remedy}.")

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        return InputError, (str(self),)


class Placement(NamedTuple):
    """Where a variable holds vectors of d coordinates. Its other entries, such as a bias, do not rotate."""

    axis: int
    blocks: int  # the vectors that follow each other along the axis,
    start: int  # after this many other entries,
    gap: int  # and with this many between them

    def entries(self, variable: cp.Variable, d: int) -> Indices:
        """A row of positions for each vector."""
        along = self.start + (d + self.gap) * np.arange(self.blocks)[:, None] + np.arange(d)
        positions = np.arange(variable.size).reshape(variable.shape)
        return np.moveaxis(positions, self.axis, -1)[..., along].reshape(-1, d)


@dataclass(frozen=True, eq=False)
class KernelForm:
    """What a trial on random points has shown. `confirm` repeats it on the real ones, around the answer."""

    task: Task
    placements: dict[str, Placement]
    numbers: tuple[int, int]  # that the problem holds for points with few coordinates, and with one more

    @classmethod
    def of(cls, task: Task) -> "KernelForm":
        X = np.random.default_rng(0).normal(size=(task.points.shape[0], _FEW))
        near = _Rotation(task, X)
        candidates = list(near.placements())
        changes = [near.change(placements, near.anywhere(1)) for placements in candidates]
        if all(changes):
            raise NoKernelFormError(task, changes[0])
        placements = candidates[changes.index("")]
        try:
            far = _Rotation(task, _FAR * X)  # where a clip acts, however wide it is
        except InputError:  # a weight such as exp(−‖x‖²) may have no meaning there
            far = near
        if change := far.change(placements, far.anywhere(1 / _FAR, _FAR)):
            raise NoKernelFormError(task, change)
        return cls(
            task, placements, (stored_numbers(near.before.problem), stored_numbers(near.after.problem))
        )

    def stored_numbers(self, d: int) -> int:
        """That the problem holds for points with d coordinates."""
        return self.numbers[0] + (self.numbers[1] - self.numbers[0]) * (d - _FEW)

    def confirm(self, declared: Declaration, X: Dense, answer: Values) -> None:
        rotation, rng = _Rotation(self.task, X, declared), np.random.default_rng(0)
        steps = {name: np.abs(v).max() * rng.normal(size=np.shape(v)) for name, v in answer.items()}
        around = ({name: v + size * steps[name] for name, v in answer.items()} for size in (1e-4, -1e-4, 0))
        if change := rotation.change(self.placements, around):
            raise NoKernelFormError(self.task, change)

    def vectors(self, declared: Declaration, d: int) -> Vectors:
        found: Vectors = {}
        for name, placement in self.placements.items():
            found |= vectors_in(name, placement.entries(declared.variables[name], d))
        return found


class _Rotation:
    """The primal on the points X, and on the same points in another basis, with one more coordinate."""

    def __init__(self, task: Task, X: Dense, declared: Declaration | None = None) -> None:
        self.task, self.d, self.rng = task, X.shape[1], np.random.default_rng(0)
        self.normal = self.rng.normal(size=self.d + 1)
        try:
            self.before, self.after = declared or declared_on(task, X), declared_on(task, self.turned(X))
        except InputError as error:
            raise NoKernelFormError(task, _needs_its_columns(task, error)) from None
        names = [(each.variables.keys(), each.constraints.keys()) for each in (self.before, self.after)]
        if names[0] != names[1]:
            reason = f"It has a variable or a constraint for each coordinate. {_ONLY_INNER_PRODUCTS}"
            raise NoKernelFormError(task, reason)

    def turned(self, rows: Dense) -> Dense:
        return reflected(np.column_stack([rows, np.zeros(len(rows))]), self.normal)

    def placements(self) -> Iterator[dict[str, Placement]]:
        """A variable that grows with d holds vectors. A column of ones may come first or last."""
        choices, wider = {}, self.after.variables
        for name, variable in self.before.variables.items():
            growth = np.subtract(wider[name].shape, variable.shape)
            if np.count_nonzero(growth) > 1:
                reason = f"{name} has an entry for each pair of coordinates. {_ONLY_INNER_PRODUCTS}"
                raise NoKernelFormError(self.task, reason)
            for axis in np.flatnonzero(growth).tolist():
                blocks = int(growth[axis])
                if blocks < 0 or (rest := variable.shape[axis] - blocks * self.d) < 0:
                    reason = f"{name} has entries for only some coordinates. {_ONLY_INNER_PRODUCTS}"
                    raise NoKernelFormError(self.task, reason)
                places = [(0, 0), (rest, 0), (min(rest, 1), 0), (0, rest // blocks), (rest // blocks,) * 2]
                choices[name] = [Placement(axis, blocks, *place) for place in dict.fromkeys(places)]
        for chosen in islice(product(*choices.values()), _MOST_PLACEMENTS):
            yield dict(zip(choices, chosen, strict=True))

    def anywhere(self, *sizes: float) -> Iterator[Values]:
        variables = self.before.variables.items()
        return ({name: size * self.rng.normal(size=v.shape) for name, v in variables} for size in sizes)

    def change(self, placements: dict[str, Placement], points: Iterator[Values]) -> str:
        """What the rotation changes at one of these values of the variables, or ""."""
        for name, placement in placements.items():
            variable = self.before.variables[name]
            bounds = np.reshape(attribute_bounds(variable), (2, -1))[:, placement.entries(variable, self.d)]
            if np.isfinite(bounds).any() or variable.attributes["sparsity"]:
                return f"A bound acts on each coordinate of {name}. {_ONLY_INNER_PRODUCTS}"
        for values in points:
            if what := _changed(self.before, values, self.after, self._turned_values(placements, values)):
                return (
                    f"{what} changes when the points are rotated, so it uses their coordinates, as a "
                    f"1-norm of w, a bound on its entries or one column of X does. {_ONLY_INNER_PRODUCTS}"
                )
        return ""

    def _turned_values(self, placements: dict[str, Placement], values: Values) -> Values:
        turned, before, after = dict(values), self.before.variables, self.after.variables
        for name, placement in placements.items():
            old, new = placement.entries(before[name], self.d), placement.entries(after[name], self.d + 1)
            value, wider = np.ravel(values[name]), np.empty(after[name].size)
            wider[new] = self.turned(value[old])
            wider[np.delete(np.arange(len(wider)), new)] = np.delete(value, old)
            turned[name] = wider
        return turned


def _needs_its_columns(task: Task, error: InputError) -> str:
    d, reason = task.sample.X.shape[1], "It works only with the coordinates of X, which a kernel replaces."
    shapes = {name: getattr(value, "shape", ()) for name, value in task.parameters.items()}
    if tables := [name for name, shape in shapes.items() if shape[1:] == (d,)]:
        marked = " or ".join(f"svmqp.Points({name})" for name in tables)
        return f"{reason} If a parameter holds more points, mark it: {marked}."
    if vectors := [name for name, shape in shapes.items() if shape == (d,)]:
        return f"{reason} {vectors[0]} has a value for each coordinate. {_ONLY_INNER_PRODUCTS}"
    cause = error.__cause__ or error  # the error itself names the trial's points as the user's
    return f"{reason} With another number of coordinates, it fails: {str(cause).strip().rstrip('.')}."


def moves_with_points(
    user: UserFunction, real: Declaration, centred: Declaration, space: LinearSpace, vector: str
) -> bool:
    """Whether moving the points only moves this vector with them, as it does the centre of a sphere."""
    assert space.origin is not None
    if (real.variables.keys(), real.constraints.keys()) != (
        centred.variables.keys(),
        centred.constraints.keys(),
    ):
        return False
    rng, length = np.random.default_rng(0), float(np.abs(space.X).max())
    score, Z = real.model and real.model.score, dense(space.X[:_FEW])
    for size in (length, -length, 1e3 * length):
        values = {name: size * rng.uniform(1, 2, v.shape) for name, v in real.variables.items()}
        moved = values | {vector: values[vector] + space.origin.reshape(np.shape(values[vector]))}
        if _changed(real, moved, centred, values):
            return False
        if score and not np.allclose(
            stated_score(user, real, moved, Z + space.origin), stated_score(user, centred, values, Z), 1e-6, 0
        ):
            return False
    return True


def require_edits_to_rotate(edited: Declaration) -> None:
    """Under a kernel the coordinates of w are arbitrary, so a new constraint must not change as w turns."""
    new = {name: item for name, item in edited.constraints.items() if item is not edited.textbook.get(name)}
    rng = np.random.default_rng(0)
    for name, constraint in new.items():
        alone = Declaration(cp.Minimize(0), {name: constraint})
        values = {key: rng.normal(size=variable.shape) for key, variable in alone.variables.items()}
        for vector in values.keys() & {"w", "c", "W"}:
            turned = reflected(values[vector].T, rng.normal(size=len(values[vector]))).T
            before = {variable: variable.value for variable in alone.variables.values()}
            is_changed = _changed(alone, values, alone, values | {vector: turned})
            for variable, value in before.items():
                set_value(variable, value)
            if is_changed:
                raise InputError(
                    f"The constraint {name!r} has no kernel form: it speaks of the coordinates of "
                    f"{vector}, which a kernel does not give. Use the linear kernel."
                )


def _changed(first: Declaration, values: Values, second: Declaration, others: Values) -> str:
    """The part that has another value in the second problem, by more than rounding, or ""."""
    rng = np.random.default_rng(0)
    nudged = {name: v + 1e-13 * np.abs(v).max() * rng.normal(size=np.shape(v)) for name, v in values.items()}
    after, near, before = _measured(second, others), _measured(first, nudged), _measured(first, values)
    for what, terms in before.items():
        sides = terms, after[what], near[what]
        # A large term could hide the change of a small one. A loop over the features adds a term.
        pairs = zip(*sides, strict=True) if len(terms) == len(after[what]) else [map(sum, sides)]
        if not all(_is_same(*map(np.asarray, pair)) for pair in pairs):
            return what
    return ""


def _measured(declared: Declaration, values: Values) -> dict[str, list[Dense]]:
    """The objective's terms, and each constraint's excess. An equality of vectors turns with them."""

    def excess(constraint: cp.Constraint) -> Dense:
        if isinstance(constraint, cp.constraints.Equality):
            return np.array(np.linalg.norm(np.ravel(constraint.expr.value)))
        if isinstance(constraint, cp.SOC):
            radius, vectors = (np.atleast_1d(side.value) for side in constraint.args)
            return np.linalg.norm(vectors, axis=constraint.axis if vectors.ndim > 1 else 0) - radius
        sides = [constraint.expr] if is_comparison(constraint) else constraint.args
        return np.concatenate([np.ravel(side.value) for side in sides])

    assign(declared.variables, values)
    objective = declared.objective.expr
    terms = objective.args if atom_name(objective) == "AddExpression" else [objective]
    with np.errstate(all="ignore"):
        found = {f"Its constraint {name!r}": [excess(item)] for name, item in declared.constraints.items()}
        return {"Its objective": [term.value for term in terms]} | found


def _is_same(before: Dense, after: Dense, nudged: Dense) -> bool:
    """`nudged` shows how much of a difference rounding can make."""
    with np.errstate(all="ignore"):
        size, noise = (np.abs(v[np.isfinite(v)]).max(initial=0) for v in (before, np.array(nudged - before)))
        allowed = 1e-9 * size + 10 * noise
        return before.shape == after.shape and np.allclose(before, after, 0, allowed, equal_nan=True)
