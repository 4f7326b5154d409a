"""The arrays that a declaration may ask for."""

from dataclasses import dataclass

from svmqp.data.arrays import Matrix, Vector, squared_norms
from svmqp.kernels.space import Space


@dataclass(frozen=True, eq=False)
class ProblemData:
    """The data of a literal problem. The points are measured in multiples of `unit`."""

    space: Space
    y: Vector
    price: Vector
    membership: Vector | None = None
    unit: float = 1.0

    @property
    def X(self) -> Matrix:
        return self.space.features / self.unit

    @property
    def K(self) -> Matrix:
        K = self.space.gram()
        return (K + K.T) / (2 * self.unit**2)

    @property
    def squared_norms(self) -> Vector:
        return squared_norms(self.X)
