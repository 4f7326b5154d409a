"""A primal in the form αᵀKα. With K = XXᵀ it is a primal in w = Xᵀβ, where β is α, yα or α − α*.

Its products Kβ are the parts that become 4 times as large when X is doubled. With X @ w written in their
place it is a function whose score `rule.py` can read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Dense, Matrix, Vector
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import (
    Values,
    all_nodes,
    assign,
    atom_name,
    replaced,
    without_definitions,
)
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.user import Trial, UserFunction, call
from svmqp.optimality.task import Task
from svmqp.solving.function import primal_of, trial_on
from svmqp.solving.rule import NoRule, is_near

VECTOR = "Xᵀβ"  # no variable of the user's has this name
_OTHER_USE = "it uses K otherwise than in K @ alpha and in a term such as αᵀKα"


def _called(task: Task, X: Matrix, y: Vector | None = None) -> Declaration:
    trial = trial_on(task, X)
    return without_definitions(call(primal_of(task)[0], trial if y is None else replace(trial, y=y)))


def _roots(declared: Declaration) -> list[cp.Expression | cp.Constraint]:
    return [declared.objective.expr, *declared.constraints.values()]


@dataclass(frozen=True, eq=False)
class Representer:
    task: Task
    places: list[int]  # of the products Kβ, among the problem's nodes
    signs: dict[str, Dense]  # β is the sum of these variables, each times its signs

    @classmethod
    def of(cls, task: Task, X: Matrix) -> "Representer | None":
        """None if it has no product Kβ. Raises `NoRule` if it has, but is no primal in w."""
        identity, rng = np.eye(X.shape[0]), np.random.default_rng(0)
        try:
            unit, doubled, real = (_called(task, points) for points in (identity, 2 * identity, X))
        except InputError:
            return None
        calls = unit, doubled, real
        if (
            len(
                {
                    (len(all_nodes(each.problem)), *(v.shape for v in each.variables.values()))
                    for each in calls
                }
            )
            > 1
        ):
            return None
        values = {name: rng.normal(size=v.shape) for name, v in unit.variables.items()}
        for each in calls:
            assign(each.variables, values)
        uses = [list(_uses(*pair)) for pair in zip(_roots(unit), _roots(doubled), strict=True)]
        products = {id(node) for found in uses for kind, node in found if kind == "product"}
        if not products:
            return None
        kinds = [{kind for kind, _ in found} for found in uses]
        if "other" in kinds[0] or any("other" in found or len(found) > 1 for found in kinds[1:]):
            raise NoRule(_OTHER_USE)
        every, on_real = all_nodes(unit.problem), all_nodes(real.problem)
        places = [at for at, node in enumerate(every) if id(node) in products]
        names = list(dict.fromkeys(v.name() for at in places for v in every[at].variables()))
        shapes = {unit.variables[name].shape for name in names}
        if len(shapes) > 1 or len(names) > 2 or (shape := shapes.pop())[:1] != (len(identity),):
            raise NoRule("what it multiplies K by is not α, yα or α − α*, with one entry for each point")
        labels = task.counted.signs.reshape(-1, *[1] * (len(shape) - 1))
        for first, second in product((np.ones_like(labels), labels), (-1, 1)):
            found = cls(task, places, dict(zip(names, (first, second * first), strict=False)))
            # Where K is the identity, the product is β itself.
            assign(unit.variables, {names[0]: first * (X @ (X.T @ found.coefficients(values)))})
            if all(is_near(every[at].value, on_real[at].value) for at in places):
                return found
        raise NoRule(_OTHER_USE)

    def coefficients(self, values: Values) -> Dense:
        return np.sum([signs * values[name] for name, signs in self.signs.items()], axis=0)

    @property
    def in_w(self) -> UserFunction:
        return replace(primal_of(self.task)[0], function=partial(Representer._in_w, self))

    def trial(self, X: Matrix) -> Trial:
        """For `in_w`, which has its parameters already."""
        return replace(trial_on(self.task, X), params={})

    def _in_w(self, X: Dense, y: Vector | None) -> Declaration:
        declared = _called(self.task, np.eye(len(X)), y)
        (name, signs), *others = self.signs.items()
        first, every = declared.variables[name], all_nodes(declared.problem)
        w = cp.Variable((X.shape[1], *first.shape[1:]), name=VECTOR)
        scores = X @ w if (signs == 1).all() else cp.multiply(signs, X @ w)
        zeros = {id(declared.variables[other]): cp.Constant(np.zeros(first.shape)) for other, _ in others}
        inside = {id(first): scores} | zeros
        return replaced(declared, {id(every[at]): every[at].tree_copy(inside) for at in self.places})


def _uses(
    node: cp.Expression, doubled: cp.Expression, *, in_vector: bool = False
) -> Iterator[tuple[str, object]]:
    """The parts that change with X: each is a "product" Kβ, a "norm" of w, or something "other"."""
    if isinstance(node, cp.Expression):
        if node.is_constant():
            yield from [] if is_near(node.value, doubled.value) else [("other", node)]
            return
        name = atom_name(node)
        is_square = name in ("MulExpression", "multiply") and not any(arg.is_constant() for arg in node.args)
        is_norm = name in ("quad_over_lin", "Pnorm") and is_near(
            2 * node.args[0].value, doubled.args[0].value
        )
        if is_square or is_norm or name == "QuadForm":
            if not is_near(node.value, doubled.value):
                yield "other" if in_vector else "norm", node
            return
        if name == "MulExpression" and node.is_affine() and is_near(4 * node.value, doubled.value):
            inner = [use for pair in zip(node.args, doubled.args, strict=True) for use in _uses(*pair)]
            yield from [use for use in inner if use[0] == "product"] or [("product", node)]
            return
    for pair in zip(node.args, doubled.args, strict=True):
        yield from _uses(*pair, in_vector=in_vector or node.size > 1)
