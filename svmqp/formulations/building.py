"""Handing a declaration the arrays that it asks for by name."""

from typing import TYPE_CHECKING, Literal, Never, cast

from svmqp.data.arrays import LabelsLike, MatrixLike, Number, VectorLike, dense
from svmqp.data.labels import ClassWeight
from svmqp.errors import InputError
from svmqp.formulations.keywords import read_formulation, read_task
from svmqp.formulations.table import Formulation, ProblemData, formulation_named
from svmqp.kernels.formulas import KernelLike
from svmqp.kernels.space import Space
from svmqp.optimality.task import Parameters

if TYPE_CHECKING:
    from svmqp.formulations.declaration import Declaration

# CVXPY and its solvers hold about 150 bytes for each number in a problem.
MOST_ENTRIES = 36_000_000


def build(
    name: str,
    X: MatrixLike,
    y: LabelsLike | None = None,
    *,
    C: Number | None = None,
    reduction: Literal["mean", "sum"] | None = None,
    nu: Number | None = None,
    epsilon: Number | None = None,
    sample_weight: VectorLike | None = None,
    class_weight: ClassWeight | None = None,
    membership: VectorLike | None = None,
    kernel: KernelLike | None = None,
    standardize: bool | None = False,
    **mistyped: Never,
) -> "Declaration":
    """Write a formulation as a `cvxpy.Problem` on your data, without solving it.

    Parameters
    ----------
    name : str
        One of ``catalogue(variants=True)``.
    X, y, C, reduction, nu, epsilon, sample_weight, class_weight, membership, kernel, standardize
        As in `solve`. Under a kernel, a primal's X is a factor F with FFᵀ = K. A conditionally
        semidefinite kernel is replaced by k(x, z) − k(x, a) − k(a, z) + k(a, a), where a is a central point.
        That changes only b, and `solve` gives the b of your own kernel.

    Returns
    -------
    Declaration
        The problem, with its variables and constraints by name. `solve` takes it, edited or not.
        The variables are named after their symbols, such as `w`, `xi`, `xi_star`, `delta` and `rho`. ECOS
        and SCS refuse some singular kernel matrices: give them `factored()`.

    Examples
    --------
    >>> import svmqp
    >>> declared = svmqp.build("soft_margin", [0, 2], [-1, 1], C=4)
    >>> list(declared.constraints)
    ['margin', 'slack']
    >>> round(float(declared.problem.solve()), 4)
    0.5
    """
    keywords: Parameters = {"C": C, "reduction": reduction, "nu": nu, "epsilon": epsilon, **mistyped}
    keywords |= {"class_weight": class_weight}
    keywords |= {"sample_weight": sample_weight, "membership": membership}
    keywords |= {"kernel": kernel, "standardize": standardize}
    task = read_task(formulation_named(name), X, y, keywords)
    sample = task.sample
    space = sample.space()
    declaration = declare(
        cast(Formulation, task.form),
        ProblemData(space, sample.y, task.penalty, task.membership),
        task.parameters,
    )
    declaration.task, declaration.space = task, space
    return declaration


def declare(
    name: str | Formulation, data: ProblemData, parameters: Parameters | None = None
) -> "Declaration":
    """`parameters` holds any number that the declaration takes by name, such as `nu`."""
    formulation = read_formulation(name)
    require_small_enough(formulation.name, data.space)
    arguments = {
        argument: getattr(data, argument) if argument in dir(data) else (parameters or {})[argument]
        for argument in formulation.arguments
    }
    if formulation.holds == "dense points":
        arguments["X"] = dense(arguments["X"])
    declaration = formulation.declare(**arguments)
    declaration.formulation = formulation.name
    return declaration


def require_small_enough(name: str, space: Space) -> None:
    entries = formulation_named(name).entries(space)
    if entries > MOST_ENTRIES:
        raise InputError(
            f"{name} on {len(space):,} points is too large for CVXPY: it would hold {entries:,} "
            f"numbers, and the limit is {MOST_ENTRIES:,} (6,000 points where there is an m × m matrix). "
            "solve with solver='engine' has no such limit."
        )
