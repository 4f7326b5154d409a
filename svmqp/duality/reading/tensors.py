"""An array whose entries are one polynomial in its indices, and the formula for each NumPy call on it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from svmqp.duality.algebra import (
    FEATURE,
    FEATURE_K,
    IDENTITY,
    LABEL,
    ONE,
    POINT,
    POINT_I,
    SIZES,
    ZERO,
    Factor,
    Poly,
    Symbol,
    apply,
    by_class,
    class_values,
    inverse,
    kind_of,
    power,
    square,
    sum_of,
    summed_in,
    unbracketed,
)
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.values import Array


@dataclass(frozen=True)
class Choice:
    """Some members of a set, as a mask or a vector of positions chooses them. They form the set `kind`."""

    kind: str
    code: str
    via: str = "{}"  # how an index of the new set is printed as one of the old
    at: int | None = None  # if only this member of the new set is meant, as in a loop over pairs


Key = int | str | Choice | None
# An axis of the features and one more entry, as a column of ones makes it. EXTRA is 1 at that entry alone.
WIDENED, EXTRA = FEATURE + "+", Symbol("extra", axes=FEATURE)
POSITIVE, NEGATIVE = POINT + "+", POINT + "-"  # the axes that cover one class
Axis = int | tuple[int, ...] | None
# The length of what these return depends on the values that they are given.
CHOOSING = """unique unique_values unique_counts unique_all unique_inverse argwhere extract compress delete
    repeat trim_zeros bincount setdiff1d setxor1d intersect1d union1d histogram roots""".split()  # noqa: SIM905
OF_THE_VALUES_ALONE = ("unique", "max", "min", "all", "any")  # and not of their order or their number
_ENTRYWISE = ("where", "clip", "asarray", "copy", "isclose", "round", "around", "nan_to_num")


@dataclass(frozen=True)
class Tensor:
    """An axis is the kind of an index set, "i+" or "i-" (one class), `WIDENED` or "1" (length one).

    Indices are numbered from the last axis, as broadcasting aligns them: a matrix X has i1 and k0.
    """

    poly: Poly
    axes: tuple[str, ...] = ()

    @staticmethod
    def of(symbol: Symbol, axes: tuple[str, ...]) -> "Tensor":
        """The symbol's indices go to the axes of their kinds, in order."""
        own = [index for index in _indices(axes) if index[0] != "1"]
        names = zip(sorted(symbol.indices, key=kind_of), sorted(own, key=kind_of), strict=True)
        return Tensor(Poly.of(symbol).renamed(dict(names)), axes)

    @property
    def plain(self) -> Poly:
        """With its indices named as a symbol's are: i0 and k0."""
        return self.poly.renamed({index: f"{index[0]}0" for index in self.indices})

    def part(self, is_extra: bool) -> "Tensor":
        """The features of its widened axis, or the extra entry."""
        if self.axes.count(WIDENED) > 1:
            raise OutsideClassError("has a matrix whose two axes each hold the features and one more entry")
        poly = self.poly.substitute({EXTRA: Poly.of(int(is_extra))})
        poly = poly.map(lambda symbol: square(symbol.args[0]) if symbol.role == "square" else None)
        return Tensor(
            poly, tuple(("1" if is_extra else FEATURE) if axis == WIDENED else axis for axis in self.axes)
        )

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
        if any(self.axes[at] == WIDENED for at in gone):
            return elementwise(Poly.__add__, *(self.part(is_extra).sum(axis) for is_extra in (False, True)))
        for at in gone:
            if self.axes[at] != "1":
                poly = (poly * self.members(at)).sum(self.indices[at])
        return self.without(poly, gone)

    def pick(self, keys: list[Key]) -> "Tensor":
        """A key is a position, None for a new axis, ":" for a whole axis, or "+" or "-" for one class.

        Or it is a Choice. A widened axis has "features" and "extra". A last key "pairs" reads two axes
        side by side.
        """
        if keys[-1:] == ["pairs"]:
            return self.pick(keys[:-1]).diag()
        if "features" in keys or "extra" in keys:
            inside: list[Key] = [":" if key == "features" else 0 if key == "extra" else key for key in keys]
            return self.part("extra" in keys).pick(inside)
        keys = keys + [":"] * (len(self.axes) - sum(key is not None for key in keys))
        poly, old = self.poly, iter(range(len(self.axes)))
        axes: list[str] = []
        sources: list[int | None] = []
        names: dict[str, int] = {}
        for key in keys:
            at = None if key is None else next(old)
            if at is not None and isinstance(key, int):
                if self.axes[at] in (POSITIVE, NEGATIVE):
                    raise OutsideClassError("picks one point from one class")
                poly = poly.renamed({self.indices[at]: f"{self.axes[at]}#{key}"})
            elif at is not None and isinstance(key, Choice) and key.at is not None:
                poly = _chosen(poly, self.indices[at], f"{key.kind}#{key.at}", key)
            elif at is not None and isinstance(key, Choice):
                poly = _chosen(poly, self.indices[at], key.kind + "_", key)
                names[key.kind + "_"] = len(axes)
                axes.append(key.kind)
                sources.append(None)
            else:
                axes.append("1" if at is None else self.axes[at] + str(key).strip(":"))
                sources.append(at)
        found = Tensor(poly, self.axes).moved(tuple(axes), sources)
        return Tensor(found.poly.renamed({name: found.indices[at] for name, at in names.items()}), found.axes)

    def __matmul__(self, other: "Tensor") -> "Tensor":
        if not self.axes or not other.axes:
            return elementwise(Poly.__mul__, self, other)
        if len(other.axes) == 1:
            return elementwise(Poly.__mul__, self, other).sum(-1)
        return elementwise(Poly.__mul__, self.pick([*[":"] * len(self.axes), None]), other).sum(-2)

    def diag(self) -> "Tensor":
        if len(self.axes) == 2:
            return Tensor(self.poly.renamed({self.indices[0]: self.indices[1]}), self.axes[1:])
        if WIDENED in self.axes:
            raise OutsideClassError("has a matrix whose two axes each hold the features and one more entry")
        kind = self.axes[0][0]
        return Tensor(
            self.poly * Poly.term([Factor(IDENTITY[kind], (f"{kind}0", f"{kind}1"))]), self.axes * 2
        )


def _indices(axes: tuple[str, ...]) -> list[str]:
    return [f"{axis[0]}{len(axes) - 1 - at}" for at, axis in enumerate(axes)]


def _chosen(poly: Poly, old: str, new: str, choice: Choice) -> Poly:
    """Its entries at the chosen members. Data become data of their own, and a variable is picked by a sum."""

    def part(symbol: Symbol, at: int) -> Symbol:
        whole = (
            f"np.eye({SIZES[symbol.axes[0]].name})" if symbol.role == "delta" else symbol.code or symbol.name
        )
        whole = f"np.ravel({whole})" if not whole.isidentifier() and len(symbol.axes) == 1 else whole
        via = [*(symbol.via or ["{}"] * len(symbol.axes))]
        via[at] = via[at].format(choice.via)
        # A part of what has no name of its own on the page is shown by its code.
        is_shown = symbol.source or symbol.name or symbol.role == "delta"
        return Symbol(
            "",
            axes=symbol.axes[:at] + choice.kind + symbol.axes[at + 1 :],
            sign=symbol.sign * (symbol.role == "data"),
            code=f"{whole}[{':, ' * at}{choice.code}]",
            source=symbol.source or (symbol if is_shown else None),
            via=(*via,) if is_shown else (),
            is_mask=symbol.is_mask or symbol.role == "delta",
        )

    def entries(factor: Factor, summed: str) -> Factor:
        if factor.symbol.role == "delta" and factor.indices[0] != old:
            factor = factor._replace(indices=factor.indices[::-1])
        symbol, at = factor.symbol, factor.indices.index(old)
        if symbol.role in ("data", "delta") and not symbol.args and factor.indices.count(old) == 1:
            return factor.renamed({old: new})._replace(symbol=part(symbol, at))
        if symbol.is_atomic:
            return factor.renamed({old: summed})
        args = tuple(_chosen(arg, symbol.indices[at], new, choice) for arg in symbol.args)
        (found,) = apply(replace(symbol, args=args)).monomial
        return found.renamed(dict(zip(symbol.indices, factor.indices, strict=True)))._replace(
            power=factor.power
        )

    terms, summed = [], f"{old[0].upper()}_"
    for monomial, value in poly.terms.items():
        factors = [entries(f, summed) if old in f.indices else f for f in monomial]
        if summed in summed_in((*factors,)):
            factors.append(Factor(part(IDENTITY[kind_of(old)], 0), (new, summed)))
        terms.append(Poly.term(factors, value))
    return sum_of(terms)


def widened(features: Tensor, extra: Tensor) -> Tensor:
    """One array from the features and one more entry, such as X and a column of ones."""
    if features.axes.count(FEATURE) != 1:
        raise OutsideClassError("joins arrays, other than the features and one more entry")
    axes = tuple(WIDENED if axis == FEATURE else axis for axis in features.axes)
    marker = Poly.of(EXTRA).renamed({FEATURE_K: features.indices[axes.index(WIDENED)]})
    extra = extra.reshaped(tuple("1" if axis == FEATURE else axis for axis in features.axes))
    return Tensor(features.poly + marker * (extra.poly - features.poly), axes)


def indicator(axis: str, index: str = POINT_I) -> Poly:
    if axis in (POSITIVE, NEGATIVE):
        return by_class(ONE, ZERO, index) if axis == POSITIVE else by_class(ZERO, ONE, index)
    return ONE


def length(axis: str) -> Poly:
    if axis in (POSITIVE, NEGATIVE):
        return indicator(axis).sum(POINT_I)
    return ONE if axis == "1" else Poly.of(SIZES[axis[0]]) + (axis == WIDENED)


def elementwise(function: Callable[..., Poly], *tensors: Tensor) -> Tensor:
    count = max(len(tensor.axes) for tensor in tensors)
    padded = (("1",) * (count - len(tensor.axes)) + tensor.axes for tensor in tensors)
    # "1" sorts before every other axis, so max picks the one that is broadcast to.
    axes = tuple(max(column) for column in zip(*padded, strict=True))
    return Tensor(function(*(tensor.poly for tensor in tensors)), axes)


def is_entrywise(function: object) -> bool:
    if isinstance(function, np.ufunc):
        return function.signature is None and function.nout == 1
    return any(function is getattr(np, name) for name in _ENTRYWISE)


def of_the_label(function: Callable[..., Array], args: list[Poly], number: Callable[[float], Poly]) -> Poly:
    """An entrywise function of y_i is known by its two values, since y_i is +1 or −1."""
    (index,) = {index for arg in args for index in arg.free} or {POINT_I}
    labels = ({LABEL: Poly.of(label)} for label in (1, -1))
    if any({*arg.symbols} - {LABEL} or any(map(summed_in, arg.terms)) for arg in args):
        raise ValueError
    given = np.array([[arg.substitute(label).lead for arg in args] for label in labels], dtype=float)
    positive, negative = map(float, function(*given.T))
    if not math.isfinite(positive + negative):
        raise ValueError
    return by_class(number(positive), number(negative), index)


def raised(base: Poly, exponent: Poly | Fraction) -> Poly:
    number = exponent.number if isinstance(exponent, Poly) else exponent
    if number is None or abs(number) > 4 or number.denominator > 2:
        raise ValueError
    if number < 0:
        return inverse(raised(base, -number))
    if number.denominator == 2 and len(base.terms) > 1 and (values := class_values(base)):
        return by_class(raised(values[0], number), raised(values[1], number))
    return unbracketed(power(base, number))


def _mean(tensor: Tensor, axis: Axis = None) -> Tensor:
    count = math.prod((length(tensor.axes[at]) for at in tensor.positions(axis)), start=ONE)
    return elementwise(Poly.__mul__, tensor.sum(axis), Tensor(inverse(count)))


def _norm(tensor: Tensor, axis: Axis = None) -> Tensor:
    squares = elementwise(Poly.__mul__, tensor, tensor).sum(axis)
    return Tensor(power(squares.poly, Fraction(1, 2)), squares.axes)


def _einsum(subscripts: str, *tensors: Tensor) -> Tensor:
    if any(axis not in SIZES for tensor in tensors for axis in tensor.axes):
        raise ValueError
    inputs, output = subscripts.replace(" ", "").split("->")
    poly, axes = ONE, dict[str, str]()
    for letters, tensor in zip(inputs.split(","), tensors, strict=True):
        axes |= dict(zip(letters, tensor.axes, strict=True))
        poly *= tensor.poly.renamed({i: f"{i[0]}_{a}" for a, i in zip(letters, tensor.indices, strict=True)})
    poly = poly.sum(*(f"{axis[0]}_{letter}" for letter, axis in axes.items() if letter not in output))
    result = Tensor(ZERO, tuple(axes[letter] for letter in output))
    names = {f"{index[0]}_{letter}": index for letter, index in zip(output, result.indices, strict=True)}
    return Tensor(poly.renamed(names), result.axes)


def _entrywise(function: Callable[..., Poly]) -> Callable[..., Tensor]:
    return lambda *tensors: elementwise(function, *tensors)


def _same(tensor: Tensor, *_: object, **__: object) -> Tensor:
    return tensor


def _filled(value: Poly | None = None) -> Callable[..., Tensor]:
    """The tracer passes the axes of the result in place of a shape."""

    def rule(axes: tuple[str, ...], *fill: Tensor, dtype: object = None) -> Tensor:
        return Tensor(fill[0].poly if value is None else value, axes)

    return rule


def _identity(axes: tuple[str, ...]) -> Tensor:
    return Tensor(ONE, axes[:1]).diag()


def _flat(tensor: Tensor) -> Tensor:
    return tensor.reshaped(tensor.long_axes)


RULES: dict[str, Callable[..., Tensor]] = {
    "add": _entrywise(Poly.__add__),
    "subtract": _entrywise(Poly.__sub__),
    "multiply": _entrywise(Poly.__mul__),
    "negative": _entrywise(Poly.__neg__),
    "divide": _entrywise(lambda a, b: a * inverse(b)),
    "reciprocal": _entrywise(inverse),
    "power": _entrywise(raised),
    "square": _entrywise(lambda a: raised(a, Fraction(2))),
    "sqrt": _entrywise(lambda a: raised(a, Fraction(1, 2))),
    "where": _entrywise(lambda mask, a, b: mask * a + (ONE - mask) * b),
    "matmul": Tensor.__matmul__,
    "dot": Tensor.__matmul__,
    "inner": lambda a, b: a @ b.T,
    "outer": lambda a, b: elementwise(Poly.__mul__, _flat(a).pick([":", None]), _flat(b)),
    "einsum": _einsum,
    "sum": Tensor.sum,
    "mean": _mean,
    "linalg.norm": _norm,
    "transpose": lambda a: a.T,
    "diag": Tensor.diag,
    "diagonal": Tensor.diag,
    "trace": lambda a: a.diag().sum(),
    **dict.fromkeys(("ones", "ones_like"), _filled(ONE)),
    **dict.fromkeys(("zeros", "zeros_like", "empty", "empty_like"), _filled(ZERO)),
    **dict.fromkeys(("full", "full_like"), _filled()),
    **dict.fromkeys(("eye", "identity"), _identity),
    **dict.fromkeys(("positive", "copy", "reshape", "ravel", "squeeze", "expand_dims", "atleast_2d"), _same),
}


def abbreviated(tensor: Tensor, name: str, code: str = "") -> Tensor:
    """A positive vector, under a name of its own. It is defined by `code`, or else by its formula."""
    symbol = Symbol(name, axes=POINT, sign=1, args=() if code else (tensor.poly,), code=code)
    return Tensor(Poly.of(symbol), tensor.axes)
