"""Substitutes, for the length of one traced call, for the functions that would make a stand-in plain.

Python lets no object follow itself through `len`, `float`, `math.sqrt` or `np.asarray`. So those names are
replaced in the modules of the user's code. A substitute treats any other argument as the original does.
"""

import builtins
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.duality.reading.ledger import Ledger, Namespace
from svmqp.duality.reading.tensors import Tensor
from svmqp.duality.reading.tracing import Traced, converted, product, read_keys, sizes, traced_in, untraced
from svmqp.duality.reading.tree import rolled
from svmqp.formulations.cvxpy_adapter import STATISTICS, STORED_SHAPE, axis_size, hooked

_ONE_AT_A_TIME = threading.RLock()
_MISSING = object()
_CONVERTERS = ("asarray", "asanyarray", "ascontiguousarray", "array")
_MAKERS = ("ones", "zeros", "empty", "full", "eye", "identity", "arange", "linspace")
_MATH = ("sqrt", "exp", "log", "log2", "log10", "log1p", "fabs", "isfinite", "isnan", "isinf")


def _substitute(original: Callable, traced: Callable) -> Callable:
    def either(*args: Any, **keywords: Any) -> object:
        found = traced_in((args, keywords))
        return traced(found[0], *args, **keywords) if found else original(*args, **keywords)

    return either


def _convert(name: str, first: Traced, item: object, dtype: object = None, **keywords: Any) -> object:
    if keywords.keys() - {"copy", "order"}:
        return first.call(getattr(np, name), item, dtype, **keywords)
    result = converted(first.ledger, item, dtype)
    return result.copy() if keywords.get("copy", name == "array") else result


def _make(function: Callable, first: Traced, *args: object, **keywords: object) -> object:
    return first.call(function, *args, **keywords)


def _calculate(name: str, first: Traced, *args: object) -> object:
    if name == "pow":
        return first.call(np.power, converted(first.ledger, args[0], float), args[1])
    return first.call(getattr(np, name), first) if len(args) == 1 else getattr(math, name)(*args)


def _reduce(name: str, *args: Any, **keywords: Any) -> object:
    """Python's sum, min, max, any and all, which would otherwise go through the points one by one."""
    if len(args) == 1 and not keywords and isinstance(args[0], Traced) and args[0].array.ndim == 1:
        return getattr(np, name)(args[0])
    result = getattr(builtins, name)(*args, **keywords)
    if name == "sum" and isinstance(result, Traced) and (form := result.form):
        result = result.copy()
        result.known = Tensor(rolled(form.poly, result.ledger), form.axes)
        result.code = result.code if result.known == form else None
    return result


def _number(kind: type, *args: Any, **keywords: Any) -> object:
    if len(args) == 1 and isinstance(args[0], Traced) and args[0].array.size == 1:
        return converted(args[0].ledger, args[0].reshape(()) if args[0].array.ndim else args[0], kind)
    return kind(*args, **keywords)


def _counter(ledger: Ledger) -> type:
    """A loop's counter. Its test against a number that the sample does not reach would leave no trace."""

    def operate(name: str) -> Callable[[int, Any], object]:
        def method(self: int, other: Any) -> object:
            is_beyond = type(other) in (int, float) and min(int(self), other) >= ledger.shortest - 1
            if is_beyond and ledger.callers.running and ledger.callers.meet(sys._getframe(1)):
                ledger.refuse(f"treats the passes of a loop differently from number {other} on")
            return getattr(int, name)(self, other)

        return method

    names = (f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "mod", "floordiv"))
    return type("int", (int,), {"__hash__": int.__hash__} | {name: operate(name) for name in names})


class _Type(type):
    """A built-in type that is called through `make`. It is still itself as a dtype and in isinstance."""

    original: type
    make: Callable

    def __call__(cls, *args: object, **keywords: object) -> object:
        return cls.make(*args, **keywords)

    def __getattr__(cls, name: str) -> object:
        return getattr(cls.original, name)

    def __instancecheck__(cls, item: object) -> bool:
        return issubclass(item.kind if isinstance(item, Traced) else type(item), cls.original)


def _called_by(original: type, make: Callable) -> type:
    return _Type(original.__name__, (), {"original": original, "make": make, "dtype": np.dtype(original)})


class _Columns:
    """np.c_"""

    def __getitem__(self, key: object) -> object:
        return np.column_stack(key) if isinstance(key, tuple) and traced_in(key) else np.c_[key]


class _Module(ModuleType):
    def __init__(self, original: ModuleType, own: dict[str, Callable]) -> None:
        super().__init__(original.__name__)
        vars(self).update(own, __getattr__=partial(getattr, original))


_IN_NUMPY = {name: _substitute(getattr(np, name), partial(_convert, name)) for name in _CONVERTERS}
_IN_NUMPY |= {name: _substitute(getattr(np, name), partial(_make, getattr(np, name))) for name in _MAKERS}
_IN_NUMPY["c_"] = _Columns()  # type: ignore[assignment]
_IN_MATH = {name: _substitute(getattr(math, name), partial(_calculate, name)) for name in (*_MATH, "pow")}
_BY_ID: dict[int, object] = {id(np): _Module(np, _IN_NUMPY), id(math): _Module(math, _IN_MATH)}
_BY_ID |= {id(getattr(np, name)): own for name, own in _IN_NUMPY.items()}
_BY_ID |= {id(getattr(math, name)): own for name, own in _IN_MATH.items()}
_BUILT_IN: Namespace = {name: partial(_reduce, name) for name in ("min", "max", "any", "all")}
_BUILT_IN |= {kind.__name__: _called_by(kind, partial(_number, kind)) for kind in (float, int)}


@contextmanager
def substituting(ledger: Ledger) -> Iterator[None]:
    """In the modules that the ledger has met so far. Other threads get the originals' results."""
    thread, callers = threading.get_ident(), ledger.callers

    def counted(count: object) -> object:
        """What a loop has counted. If it is a size by coincidence, the samples of other sizes show that."""
        return sizes(ledger, (count,))[0] if type(count) is int and threading.get_ident() == thread else count

    counter = _counter(ledger)

    def positions(*ends: Any) -> object:
        if not traced_in(ends):
            return range(*ends)
        passes = [*map(counter, range(*ends))]
        for each in passes if len(ends) == 1 and ends[0].axis else ():
            each.end = ends[0]
        return passes

    def numbered(items: Any, start: int = 0) -> object:
        pairs = enumerate(items, start)
        return ((counter(at), item) for at, item in pairs) if threading.get_ident() == thread else pairs

    own = _BUILT_IN | {
        "range": _called_by(range, positions),
        "enumerate": _called_by(enumerate, numbered),
        "len": lambda item: item.shape[0] if isinstance(item, Traced) and item.ndim else counted(len(item)),
        "sum": lambda *args, **keywords: counted(_reduce("sum", *args, **keywords)),
    }

    with _ONE_AT_A_TIME, ExitStack() as stack:
        for names in list(callers.namespaces.values()):
            changes = {name: _BY_ID[id(value)] for name, value in list(names.items()) if id(value) in _BY_ID}
            changes |= {name: own[name] for name in own.keys() - names.keys()}
            stack.enter_context(_changed(names, changes))
        stack.enter_context(_watching_cvxpy(ledger, thread))
        callers.running = True
        try:
            yield
        finally:
            callers.running = False


@contextmanager
def _changed(names: Namespace, changes: Namespace) -> Iterator[None]:
    before = {name: names.get(name, _MISSING) for name in changes}
    names.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if names.get(name) is not changes[name]:
                continue  # the function has bound that name itself
            if value is _MISSING:
                del names[name]
            else:
                names[name] = value


@contextmanager
def _watching_cvxpy(ledger: Ledger, thread: int) -> Iterator[None]:
    """CVXPY's expressions forget formulas, give out sizes and values, and turn `xi[:1000]` into `xi[0:m]`."""
    take, make_constant, make_variable = cp.Expression.__getitem__, cp.Constant.__init__, cp.Variable.__init__

    def note(node: cp.Expression, value: object) -> None:
        if traced_in(value):
            ledger.constants[id(node)] = node, converted(ledger, value).form

    def constant(node: cp.Constant, value: Any, *args: Any, **keywords: Any) -> None:
        make_constant(node, value, *args, **keywords)
        if isinstance(value, list) and traced_in(value) and np.ndim(untraced(value)) == 2:
            value = [*zip(*value, strict=True)]  # CVXPY reads a list of columns
        note(node, value)

    def variable(node: cp.Variable, *args: Any, **keywords: Any) -> None:
        make_variable(node, *args, **keywords)
        if threading.get_ident() == thread and (ends := keywords.get("bounds")) is not None:
            ledger.bounds[id(node)] = node, [cp.Constant(end) if traced_in(end) else end for end in ends]

    def get(node: cp.Expression, name: str) -> object:
        value = object.__getattribute__(node, name)
        if name in ("shape", "size", "value") and threading.get_ident() == thread:
            frame = sys._getframe(1)
            if frame.f_globals.get("__name__") == STATISTICS or ledger.callers.meet(frame):
                if name != "value":
                    shape = sizes(ledger, object.__getattribute__(node, "shape"))
                    return shape if name == "shape" else product(shape)
                if value is not None:
                    ledger.refuse("reads the value of a CVXPY expression, which cannot be followed")
        return value

    def put(node: cp.Expression, name: str, value: Any) -> None:
        if name == "value" and isinstance(node, cp.Parameter):
            note(node, value)
        object.__setattr__(node, name, tuple(map(int, value)) if name == STORED_SHAPE and value else value)

    def part(node: cp.Expression, key: object) -> cp.Expression:
        result = take(node, untraced(key))
        if threading.get_ident() == thread:
            ledger.picks[id(result)] = result, read_keys(key, node.shape, ledger)
        return result

    def count(node: cp.Expression, axis: int | None = None) -> object:
        if threading.get_ident() != thread or isinstance(axis, tuple):
            return axis_size(node, axis)
        shape = sizes(ledger, node.shape)
        return product(shape) if axis is None else shape[axis]

    hooks: dict[tuple[type, str], Callable[..., object]] = {
        (cp.Expression, "__getattribute__"): get,
        (cp.Expression, "__setattr__"): put,
        (cp.Expression, "__getitem__"): part,
        (cp.Constant, "__init__"): constant,
        (cp.Variable, "__init__"): variable,
    }
    with hooked(count, hooks):
        yield
