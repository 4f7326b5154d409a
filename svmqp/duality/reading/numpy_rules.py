"""The formula for the result of a NumPy call, from the formulas of its arguments."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from svmqp.duality.algebra import ONE, ZERO, Poly, power
from svmqp.duality.evaluation import Array
from svmqp.duality.functions import by_class, class_values, inverse, unbracketed
from svmqp.duality.reading.tensors import Tensor, elementwise, length
from svmqp.duality.symbols import LABEL, Symbol, summed_in

Axis = int | tuple[int, ...] | None
# The length of what these return depends on the values that they are given.
CHOOSING = """unique unique_values unique_counts unique_all unique_inverse argwhere extract compress delete
    repeat trim_zeros bincount setdiff1d setxor1d intersect1d union1d histogram roots""".split()  # noqa: SIM905
OF_THE_VALUES_ALONE = ("unique", "max", "min", "all", "any")  # and not of their order or their number
_ENTRYWISE = ("where", "clip", "asarray", "copy", "isclose", "round", "around", "nan_to_num")


def is_entrywise(function: object) -> bool:
    if isinstance(function, np.ufunc):
        return function.signature is None and function.nout == 1
    return any(function is getattr(np, name) for name in _ENTRYWISE)


def of_the_label(function: Callable[..., Array], args: list[Poly], number: Callable[[float], Poly]) -> Poly:
    """An entrywise function of y_i is known by its two values, since y_i is +1 or −1."""
    (index,) = {index for arg in args for index in arg.free} or {"i0"}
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
    symbol = Symbol(name, axes="i", sign=1, args=() if code else (tensor.poly,), code=code)
    return Tensor(Poly.of(symbol), tensor.axes)
