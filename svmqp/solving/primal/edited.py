"""The route for a declaration from `build`, which carries its data and may have been edited."""

import numpy as np

from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import set_value
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.table import Formulation
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.task import Task
from svmqp.solving.primal.conic_route import ConicRoute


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
