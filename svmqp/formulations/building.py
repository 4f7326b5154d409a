"""Handing a declaration the arrays that it asks for by name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from svmqp.data.arrays import Vector, dense, squared_norms
from svmqp.errors import InputError
from svmqp.formulations.keywords import read_task
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels.space import LinearSpace, Space

if TYPE_CHECKING:
    from svmqp.formulations.declaration import Declaration

# CVXPY and its solvers hold about 150 bytes for each number in a problem.
MOST_ENTRIES = 36_000_000


@dataclass(frozen=True, eq=False)
class ProblemData:
    """The data of a literal problem. The points are measured in multiples of `unit`."""

    space: Space
    y: Vector
    price: Vector
    membership: Vector | None = None
    unit: float = 1.0

    @property
    def X(self) -> Any:
        return self.space.features / self.unit

    @property
    def K(self) -> Any:
        K = self.space.gram()
        return (K + K.T) / (2 * self.unit**2)

    @property
    def squared_norms(self) -> Vector:
        return squared_norms(self.X)


def build(name: str, X: Any, y: Any = None, **keywords: Any) -> "Declaration":
    """The formulation as a `cvxpy.Problem` on the data as given, with its variables and constraints by name.

    The keywords are those of `solve` that define the problem: `C`, `reduction`, `nu`, `sample_weight`,
    `membership`, `kernel` and `standardize`. Under a kernel, a primal's X is a factor F with FFᵀ = K.
    """
    task = read_task(name, X, y, keywords)
    sample = task.sample
    return declare(name, ProblemData(sample.space(), sample.signs, task.price, task.membership))


def declare(name: str, data: ProblemData) -> "Declaration":
    require_small_enough(name, data.space)
    formulation = FORMULATIONS[name]
    arguments = {argument: getattr(data, argument) for argument in formulation.arguments}
    if formulation.holds == "dense points":
        arguments["X"] = dense(arguments["X"])
    declaration = formulation.declare(**arguments)
    declaration.formulation = name
    if not isinstance(data.space, LinearSpace):
        declaration.point_latex = r"\varphi(x_i)"
    return declaration


def require_small_enough(name: str, space: Space) -> None:
    entries = FORMULATIONS[name].entries(space)
    if entries > MOST_ENTRIES:
        raise InputError(
            f"{name} on {len(space):,} rows is too large to declare literally: it would hold {entries:,} "
            f"numbers, and the limit is {MOST_ENTRIES:,} (6,000 rows where there is an m × m matrix). "
            "solve with solver='engine' has no such limit."
        )
