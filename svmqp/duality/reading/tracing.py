"""Stand-ins for X, y and the parameters. Each computes as its array does, and also keeps its formula."""

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.duality.algebra import Poly
from svmqp.duality.evaluation import Array
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.reading.constants import Ledger
from svmqp.duality.reading.numpy_rules import RULES, abbreviated
from svmqp.duality.reading.tensors import Tensor
from svmqp.duality.symbols import LABEL, Symbol

_METHODS = "sum mean dot transpose diagonal trace ravel squeeze copy max min std var all any clip".split()  # noqa: SIM905
_NOT_NEGATIVE = ("np.absolute(", "np.exp(", "np.std(", "np.var(", "np.linalg.norm(")
_NOT_A_FORMULA = (ValueError, TypeError, KeyError, ZeroDivisionError, AttributeError)


class Traced:
    """`form` is None if the algebra cannot express it. `code` is NumPy source for it, or None."""

    __array_priority__ = 1000

    def __init__(self, ledger: Ledger, value: object, form: Tensor | None, code: str | None) -> None:
        self.ledger, self.value, self.form, self.code = ledger, np.asarray(value), form, code
        self.handed = self.value
        if form is not None and self.value.dtype.kind in "fiub":
            marked = ledger.record(self.value.astype(float), form)
            self.handed = self.value if np.array_equal(marked, self.value) else marked

    def __array__(self, dtype: type | None = None, copy: bool | None = None) -> Array:
        return np.array(self.handed, dtype=dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **keywords: object) -> object:
        if method != "__call__" or "out" in keywords:
            return getattr(ufunc, method)(*_untraced(inputs), **_untraced(keywords))
        return self._call(ufunc, *inputs, **keywords)

    def __array_function__(self, function: Callable, _: object, args: tuple, keywords: dict) -> object:
        return self._call(function, *args, **keywords)

    def _call(self, function: Callable, *args: object, **keywords: object) -> object:
        value = function(*_untraced(args), **_untraced(keywords))
        if not isinstance(value, np.ndarray | np.generic):
            return value
        name = ("linalg." if "linalg" in getattr(function, "__module__", "") else "") + function.__name__
        written = [*map(self._code, args), *(self._code(item, f"{key}=") for key, item in keywords.items())]
        code = None if None in written else f"np.{name}({', '.join(map(str, written))})"
        keywords.pop("keepdims", None)
        if name in ("sum", "mean") and len(args) == 2:
            keywords["axis"], args = args[-1], args[:1]
        return self._result(value, code, lambda: RULES[name](*map(self._form, args), **keywords), args)

    def _result(self, value: object, code: str | None, rule: Callable[[], Tensor], args: tuple) -> "Traced":
        ledger, array, form = self.ledger, np.asarray(value), None
        with suppress(*_NOT_A_FORMULA):
            if array.dtype != bool:
                form = rule().reshaped(ledger.axes(array.shape))
        with suppress(*_NOT_A_FORMULA):
            axes = ledger.axes(array.shape)
            long = "".join(axis for axis in axes if axis != "1")
            forms = [item.form for item in args if isinstance(item, Traced)]
            if form is None and array.size > 1 and all(f and f.poly.symbols == (LABEL,) for f in forms):
                form = ledger.form(array.astype(float))  # y == 1, and any other function of the label
            elif form is None and any(f and "#" in "".join(f.poly.free) for f in forms):
                code = None  # it holds for one point only
            elif form is None and code and long in ("", "i", "k"):
                form = Tensor(
                    Poly.of(Symbol("", axes=long, sign=int(code.startswith(_NOT_NEGATIVE)), code=code)),
                    tuple(long),
                ).reshaped(axes)
        return Traced(ledger, array, form, code)

    def _form(self, item: object) -> object:
        if isinstance(item, Traced):
            return item.form
        if isinstance(item, int | float | np.ndarray | np.generic):
            with suppress(OutsideClassError):
                return self.ledger.form(np.asarray(item, dtype=float))
        return item

    def _code(self, item: object, prefix: str = "") -> str | None:
        if isinstance(item, Traced):
            return item.code and prefix + item.code
        if isinstance(item, tuple):
            parts = list(map(self._code, item))
            return None if None in parts else f"{prefix}({''.join(f'{part}, ' for part in parts)})"
        if item is None or isinstance(item, bool | str):
            return prefix + repr(item)
        if isinstance(item, int | float | np.number):
            return prefix + self.ledger.code(item.item() if isinstance(item, np.number) else item)
        return None

    def __getitem__(self, key: object) -> "Traced":
        def picked() -> Tensor:
            assert self.form is not None
            return self.form.pick(read_keys(_untraced(key), self.value.shape, self.ledger))

        value = self.value[_untraced(key)]
        if self.form is None:
            return Traced(self.ledger, value, None, None)
        keys = key if isinstance(key, tuple) else (key,)
        written = [":" if isinstance(k, slice) and k == slice(None) else self._code(k) for k in keys]
        code = f"{self.code}[{', '.join(map(str, written))}]" if self.code and None not in written else None
        return self._result(value, code, picked, ())

    def __setitem__(self, key: object, value: object) -> None:
        if np.asarray(key).dtype == bool and np.ndim(_untraced(value)) == 0:
            vars(self).update(vars(self._call(np.where, key, value, self)))
        else:
            self.value[_untraced(key)], self.form, self.code = _untraced(value), None, None

    def __getattr__(self, name: str) -> object:
        if name in _METHODS:
            return partial(self._call, getattr(np, name), self)
        if name.startswith("_") or name == "value":
            raise AttributeError(name)
        return getattr(self.value, name)

    @property
    def T(self) -> object:
        return self._call(np.transpose, self)

    def reshape(self, *shape: object) -> object:
        return self._call(np.reshape, self, shape[0] if len(shape) == 1 else shape)

    def flatten(self) -> object:
        return self._call(np.ravel, self)

    def copy(self) -> "Traced":
        return Traced(self.ledger, self.value.copy(), self.form, self.code)

    def astype(self, kind: type) -> "Traced":
        code = self.code and f"np.asarray({self.code}, {np.dtype(kind).name!r})"
        return Traced(self.ledger, self.value.astype(kind), self.form, code)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator["Traced"]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        if self.code:
            self.ledger.guards[self.code] = bool(self.value)
        return bool(self.value)

    def __float__(self) -> float:
        return float(self.handed)

    def __int__(self) -> int:
        return int(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __hash__(self) -> int:
        return hash(self.value.item())

    def __format__(self, style: str) -> str:
        return format(self.value, style)


def _operator(name: str, ufunc: np.ufunc, reflected: bool) -> Callable[..., object]:
    def method(self: Traced, *others: object) -> object:
        if others and isinstance(others[0], cp.Expression):
            pair = (cp.Constant(np.array(self.handed, dtype=float)), others[0])
            return getattr(operator, f"__{name}__")(*(pair[::-1] if reflected else pair))
        return ufunc(*others, self) if reflected else ufunc(self, *others)

    return method


_ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "pow": np.power,
}
_ARITHMETIC |= {"matmul": np.matmul, "and": np.bitwise_and, "or": np.bitwise_or, "mod": np.mod}
_ARITHMETIC |= {"floordiv": np.floor_divide}
_OTHERS: dict[str, np.ufunc] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
}
_OTHERS |= {"ne": np.not_equal, "neg": np.negative, "pos": np.positive, "abs": np.abs, "invert": np.invert}
for _name, _ufunc in (_ARITHMETIC | _OTHERS).items():
    setattr(Traced, f"__{_name}__", _operator(_name, _ufunc, False))
for _name, _ufunc in _ARITHMETIC.items():
    setattr(Traced, f"__r{_name}__", _operator(_name, _ufunc, True))


def _untraced(item: Any) -> Any:
    """The same nest of arguments, with arrays in place of their stand-ins."""
    if isinstance(item, tuple | list):
        return type(item)(map(_untraced, item))
    if isinstance(item, dict):
        return {key: _untraced(value) for key, value in item.items()}
    return item.value if isinstance(item, Traced) else item


def read_keys(key: object, shape: tuple[int, ...], ledger: Ledger) -> list[int | str | None]:
    """A NumPy index as the keys of `Tensor.pick`."""
    keys: list[int | str | None] = []
    sizes = iter(shape)
    for item in key if isinstance(key, tuple) else (key,):
        positions = None if item is None else np.arange(size := next(sizes))[item]
        if positions is None or positions.ndim == 0:
            keys.append(None if positions is None else int(positions))
        elif np.array_equal(positions, np.arange(size)):
            keys.append(":")
        elif ledger.y is not None and np.array_equal(positions, np.flatnonzero(ledger.y > 0)):
            keys.append("+")
        elif ledger.y is not None and np.array_equal(positions, np.flatnonzero(ledger.y < 0)):
            keys.append("-")
        else:
            raise OutsideClassError(
                "takes a part of an array that is not one entry, one class or a whole axis"
            )
    return keys


def named(vector: Array, name: str, by_code: bool = False) -> Array:
    """A positive vector that a derivation shows as `name`, with its definition beside it."""
    if isinstance(vector, Traced) and vector.form is not None:
        # Its own last digits, so that it is not taken for the formula that it abbreviates.
        value = vector.value * (1 + 2.0**-50 * (1 + np.arange(len(vector))))
        return Traced(
            vector.ledger, value, abbreviated(vector.form, name, (vector.code or "") * by_code), vector.code
        )
    return vector
