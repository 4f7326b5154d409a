"""Random samples for a user's function, whose arrays have the index sets that its example data show."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from svmqp.duality.algebra import CLASSES, FEATURE, FURTHER, POINT, SETS
from svmqp.duality.reading.tensors import NEGATIVE, POSITIVE, WIDENED
from svmqp.duality.values import Array
from svmqp.errors import InputError
from svmqp.formulations.user import Trial

Params = Mapping[str, object]
Size = tuple[int, int, int]  # positive points, negative points and features
# NumPy and CVXPY keep only the length of an axis, and `len` gives a plain int. So on a sample that is traced,
# every index set has a length of its own. A length that is written in the function may be one of those in the
# first sample, so there is a second.
TRACED_SIZES = ((7, 22, 13), (19, 34, 23))
_MOST_LEVELS = 3
_WIDEST_TUPLE = 3  # columns of positions, as in pairs and triples


@dataclass(frozen=True)
class Layout:
    """The index set of each axis of each array. A vector that is not listed has one value for each point."""

    axes: Mapping[str, tuple[str | int, ...]] = field(default_factory=dict)  # a number is a fixed length
    points: frozenset[str] = frozenset()  # the parameters that hold more points
    positions: Mapping[str, str] = field(default_factory=dict)  # the set that their entries may number
    has_columns: bool = False  # whether y is a matrix

    @staticmethod
    def of(task: str, example: Trial | None, params: Params, points: frozenset[str]) -> "Layout":
        """Axes of one length run over one set. Without an example, only `points` have a known shape."""
        known: dict[str, int] = {}
        (m, d), has_columns = example.X.shape if example else (0, 0), False
        if example:
            known = {POINT: m, FEATURE: d}
            if example.y is not None and ((has_columns := example.y.ndim == 2) or task == "multiclass"):
                known[CLASSES] = example.y.shape[1] if has_columns else int(example.y.max()) + 1
        axes: dict[str, tuple[str | int, ...]] = {}
        positions, further = {}, dict[int, str]()

        def kind(name: str, length: int) -> str:
            found = [kind for kind, size in known.items() if size == length]
            if len(found) > 1:
                first, second = (SETS[kind].member for kind in found[:2])
                raise InputError(
                    f"The example does not show whether {name} has an entry for each {first} or for each "
                    f"{second}, since there are {length} of both. Give another example."
                )
            return found[0] if found else own_kind(name, length)

        def own_kind(name: str, length: int) -> str:
            if length not in further and len(further) == len(FURTHER):
                raise InputError(
                    f"With {name}, the arrays have more than {len(FURTHER)} lengths of their own."
                )
            return further.setdefault(length, FURTHER[len(further) % len(FURTHER)])

        for name, value in sorted(params.items(), key=lambda item: item[0] not in points):
            if not isinstance(value, np.ndarray) or value.ndim not in (1, 2) or not value.size:
                continue
            if name in points:
                axes[name] = (own_kind(name, len(value)), FEATURE)
            elif example:
                is_whole = value.dtype.kind in "iu" and value.min() >= 0 and value.max() < max(m, d)
                is_tuple = is_whole and value.ndim == 2 and value.shape[1] <= _WIDEST_TUPLE < len(value)
                is_tuple = is_tuple and value.max() > 1
                lengths = value.shape[: 1 if is_tuple else 2]
                found: list[str | int] = [1 if length == 1 < d else kind(name, length) for length in lengths]
                axes[name] = (*found, *value.shape[len(lengths) :])
                if is_tuple or (is_whole and value.ndim == 1 and str(found[0]) in FURTHER):
                    positions[name] = POINT if is_tuple or value.max() >= d else FEATURE
        return Layout(axes, points, positions, has_columns)

    def axes_of(self, name: str, value: object) -> tuple[str | int, ...]:
        """Empty for what is no array, or one whose shape is not understood."""
        return self.axes.get(name, (POINT,) * is_vector(value))

    def sets(self, task: str) -> dict[str, str]:
        """NumPy source for the size of each set, apart from the points and the features."""
        found = {CLASSES: "y.shape[1]"} if self.has_columns else {}
        found |= {CLASSES: "int(np.max(y)) + 1"} if task == "multiclass" else {}
        for name, axes in self.axes.items():
            for at, kind in enumerate(axes):
                if isinstance(kind, str) and kind in FURTHER:
                    found.setdefault(kind, f"np.shape({name})[1]" if at else f"len({name})")
        return found

    def sample(self, task: str, params: Params, size: Size, rng: np.random.Generator) -> Trial:
        """Random data. Each array among the parameters is drawn afresh."""
        (positives, negatives, d), sizes = size, lengths_of(size)
        signs = rng.permutation(np.repeat([1.0, -1.0], [positives, negatives]))
        X = rng.normal(size=(len(signs), d)) + 0.5 * signs[:, None] + rng.uniform(0.5, 1.5, d)
        columns = [sizes[CLASSES]] * self.has_columns
        targets = X @ rng.normal(size=[d, *columns]) + 1 + rng.normal(size=[len(X), *columns])
        targets += max(0, 0.5 - targets.min())  # so that they have a logarithm and a root
        y = {"classification": signs, "regression": targets}.get(task)
        if task == "multiclass":
            count = sizes[CLASSES]
            y = rng.permutation(np.concatenate([np.arange(count), rng.integers(count, size=len(X) - count)]))
            X += 2 * rng.normal(size=(count, d))[y]
        drawn = {
            name: self._drawn(name, v, sizes, rng) for name, v in params.items() if self.axes_of(name, v)
        }
        return Trial("random", task, X, y, {**params, **drawn})

    def _drawn(self, name: str, given: object, sizes: dict[str, int], rng: np.random.Generator) -> Array:
        value, axes = np.asarray(given), self.axes_of(name, given)
        shape = [sizes[axis] if isinstance(axis, str) else axis for axis in axes]
        if name in self.points:
            return rng.normal(size=shape) + 1
        if name in self.positions:
            count = min(sizes[POINT], sizes[self.positions[name]])
            return rng.integers(count, size=shape).astype(value.dtype)
        if (
            axes[0] == axes[-1]
            and value.ndim == 2
            and value.dtype.kind in "fiu"
            and np.allclose(value, value.T)
        ):
            if value.min() >= 0 and not value.trace():  # the weights of a graph
                upper = np.triu(rng.uniform(size=shape), 1)
                return upper + upper.T
            factor = rng.uniform(0 if value.min() >= 0 else -1, 1, size=shape)
            return factor @ factor.T / len(factor) + np.eye(len(factor)) / 4
        if name in self.axes and value.ndim == 1 and 1 < len(levels := np.unique(value)) <= _MOST_LEVELS:
            # Such as a group, which the function may test with ==. Each level occurs.
            return rng.permutation(np.concatenate([levels, rng.choice(levels, shape[0])])[: shape[0]])
        return drawn(value.ravel(), int(np.prod(shape)), rng).reshape(shape)


def lengths_of(size: Size) -> dict[str, int]:
    """Of each set."""
    positives, negatives, d = size
    further = {kind: positives + at for at, kind in enumerate(FURTHER, 1)}
    return {POINT: positives + negatives, FEATURE: d, CLASSES: 3 + d // 9 + d % 2, **further}


def axes_by_length(size: Size, sets: Iterable[str], with_classes: bool) -> dict[int, str]:
    """The axis that each length stands for, on a sample of one of `TRACED_SIZES`."""
    lengths = lengths_of(size)
    found = {lengths[kind]: kind for kind in (POINT, FEATURE, *sets)} | {lengths[FEATURE] + 1: WIDENED}
    return found | ({size[0]: POSITIVE, size[1]: NEGATIVE} if with_classes else {})


def is_vector(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1


def drawn(vector: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Floats from the vector's range. Truth values, whole numbers and names are taken from its entries."""
    if vector.dtype == bool and vector.any() != vector.all():  # so that two subsets can differ in size
        return rng.permutation(count) < rng.integers(count // 3 + 1, 2 * count // 3 + 2)
    if vector.dtype.kind != "f":
        return rng.permutation(np.resize(rng.permutation(np.unique(vector)), count))
    finite = vector[np.isfinite(vector)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    return rng.uniform(low if low < 0 else max(low, high / 4) * 0.9, high or 1.0, count)
