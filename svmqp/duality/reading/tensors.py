"""An array whose entries are one polynomial in its indices, with NumPy's rules for shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from svmqp.duality.algebra import ONE, ZERO, Poly
from svmqp.duality.functions import by_class
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.symbols import IDENTITY, SIZES, Factor

Key = int | str | None


@dataclass(frozen=True)
class Tensor:
    """An axis is "i" (points), "i+" or "i-" (one class), "k" (features) or "1" (length one).

    Indices are numbered from the last axis, as broadcasting aligns them: a matrix X has i1 and k0.
    """

    poly: Poly
    axes: tuple[str, ...] = ()

    @property
    def indices(self) -> list[str]:
        return _indices(self.axes)

    @property
    def long_axes(self) -> tuple[str, ...]:
        return tuple(axis for axis in self.axes if axis != "1")

    def moved(self, axes: tuple[str, ...], sources: Sequence[int | None]) -> "Tensor":
        """On new axes, each of which takes the index of an old one."""
        pairs = zip(sources, _indices(axes), strict=True)
        return Tensor(self.poly.renamed({self.indices[at]: new for at, new in pairs if at is not None}), axes)

    @property
    def T(self) -> "Tensor":
        return self.moved(self.axes[::-1], list(range(len(self.axes)))[::-1])

    def reshaped(self, axes: tuple[str, ...]) -> "Tensor":
        if tuple(axis for axis in axes if axis != "1") != self.long_axes:
            raise OutsideClassError("puts the points and the features on one axis")
        long = iter(at for at, axis in enumerate(self.axes) if axis != "1")
        return self.moved(axes, [None if axis == "1" else next(long) for axis in axes])

    def without(self, poly: Poly, gone: list[int]) -> "Tensor":
        kept = [at for at in range(len(self.axes)) if at not in gone]
        return Tensor(poly, self.axes).moved(tuple(self.axes[at] for at in kept), kept)

    def positions(self, axis: int | tuple[int, ...] | None) -> list[int]:
        chosen = range(len(self.axes)) if axis is None else [axis] if isinstance(axis, int) else axis
        return [at % len(self.axes) for at in chosen]

    def members(self, at: int) -> Poly:
        """1 for the points that are on this axis, and 0 for the rest."""
        return indicator(self.axes[at], self.indices[at])

    def sum(self, axis: int | tuple[int, ...] | None = None) -> "Tensor":
        poly, gone = self.poly, self.positions(axis)
        for at in gone:
            if self.axes[at] != "1":
                poly = (poly * self.members(at)).sum(self.indices[at])
        return self.without(poly, gone)

    def pick(self, keys: list[Key]) -> "Tensor":
        """A key is a position, None for a new axis, ":" for a whole axis, or "+" or "-" for one class."""
        keys = keys + [":"] * (len(self.axes) - sum(key is not None for key in keys))
        poly, old = self.poly, iter(range(len(self.axes)))
        axes: list[str] = []
        sources: list[int | None] = []
        for key in keys:
            at = None if key is None else next(old)
            if at is not None and isinstance(key, int):
                if self.axes[at] in ("i+", "i-"):
                    raise OutsideClassError("picks one point from one class")
                poly = poly.renamed({self.indices[at]: f"{self.axes[at]}#{key}"})
            else:
                axes.append("1" if at is None else self.axes[at] + str(key).strip(":"))
                sources.append(at)
        return Tensor(poly, self.axes).moved(tuple(axes), sources)

    def __matmul__(self, other: "Tensor") -> "Tensor":
        if not self.axes or not other.axes:
            return elementwise(Poly.__mul__, self, other)
        if len(other.axes) == 1:
            return elementwise(Poly.__mul__, self, other).sum(-1)
        return elementwise(Poly.__mul__, self.pick([*[":"] * len(self.axes), None]), other).sum(-2)

    def diag(self) -> "Tensor":
        if len(self.axes) == 2:
            return Tensor(self.poly.renamed({self.indices[0]: self.indices[1]}), self.axes[1:])
        kind = self.axes[0][0]
        return Tensor(
            self.poly * Poly.term([Factor(IDENTITY[kind], (f"{kind}0", f"{kind}1"))]), self.axes * 2
        )


def _indices(axes: tuple[str, ...]) -> list[str]:
    return [f"{axis[0]}{len(axes) - 1 - at}" for at, axis in enumerate(axes)]


def indicator(axis: str, index: str = "i0") -> Poly:
    if axis in ("i+", "i-"):
        return by_class(ONE, ZERO, index) if axis == "i+" else by_class(ZERO, ONE, index)
    return ONE


def length(axis: str) -> Poly:
    if axis in ("i+", "i-"):
        return indicator(axis).sum("i0")
    return ONE if axis == "1" else Poly.of(SIZES[axis])


def elementwise(function: Callable[..., Poly], *tensors: Tensor) -> Tensor:
    count = max(len(tensor.axes) for tensor in tensors)
    padded = (("1",) * (count - len(tensor.axes)) + tensor.axes for tensor in tensors)
    # "1" sorts before every other axis, so max picks the one that is broadcast to.
    axes = tuple(max(column) for column in zip(*padded, strict=True))
    return Tensor(function(*(tensor.poly for tensor in tensors)), axes)
