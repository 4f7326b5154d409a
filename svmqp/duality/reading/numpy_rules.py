"""The formula for the result of a NumPy call, from the formulas of its arguments."""

import math
from collections.abc import Callable
from fractions import Fraction

from svmqp.duality.algebra import ONE, ZERO, Poly, power
from svmqp.duality.functions import by_class, class_values, inverse, unbracketed
from svmqp.duality.reading.tensors import Tensor, elementwise, length
from svmqp.duality.symbols import Symbol

Axis = int | tuple[int, ...] | None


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
    **dict.fromkeys(("positive", "copy", "reshape", "ravel", "squeeze", "expand_dims", "atleast_2d"), _same),
}


def abbreviated(tensor: Tensor, name: str, code: str = "") -> Tensor:
    """A positive vector, under a name of its own. It is defined by `code`, or else by its formula."""
    symbol = Symbol(name, axes="i", sign=1, args=() if code else (tensor.poly,), code=code)
    return Tensor(Poly.of(symbol), tensor.axes)
