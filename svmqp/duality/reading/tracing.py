"""Stand-ins for X, y, their sizes and the parameters. Each computes as its array does, and keeps its formula.

No value leaves a stand-in unnoticed. CVXPY gets it as a noted constant, a test of it becomes a guard, and any
other use is refused.
"""

import operator
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

from svmqp.duality.algebra import CLASSES, FEATURE, FURTHER, LABEL, POINT, SETS, SIZES, TARGET, Poly, Symbol
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.reading.ledger import Ledger, is_reader
from svmqp.duality.reading.tensors import (
    CHOOSING,
    NEGATIVE,
    OF_THE_VALUES_ALONE,
    POSITIVE,
    RULES,
    WIDENED,
    Choice,
    Key,
    Tensor,
    abbreviated,
    indicator,
    is_entrywise,
    length,
    of_the_label,
    widened,
)
from svmqp.duality.values import Array

_METHODS = """sum mean dot transpose diagonal trace ravel squeeze max min std var all any clip round
    prod cumsum argmax argmin argsort nonzero""".split()  # noqa: SIM905
_NOT_NEGATIVE = ("np.absolute(", "np.exp(", "np.std(", "np.var(", "np.linalg.norm(")
_NOT_A_FORMULA = (ValueError, TypeError, KeyError, ZeroDivisionError, AttributeError, OverflowError)
_SIZE_CODE = {kind: size.name for kind, size in SIZES.items()}
_SIZE_CODE |= {POSITIVE: "np.sum(y > 0)", NEGATIVE: "np.sum(y < 0)", WIDENED: "(d + 1)"}
_JOINING = ("hstack", "column_stack", "concatenate", "append")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_CLASSES = {indicator(POSITIVE): "+", indicator(NEGATIVE): "-"}
_THRESHOLDS = Tensor(length(CLASSES) - 1)
_LONGEST_CODE = 5000
PARTS = "one entry, one class, a whole axis, or chosen by a parameter"


class Traced:
    """`form` is None if the algebra cannot express it. `code` is NumPy source for it, or None."""

    __array_priority__ = 1000
    kind: type = object  # of the value that it stands for

    def __init__(self, ledger: Ledger, value: object, form: Tensor | None, code: str | None) -> None:
        self.ledger, self.kind, self.array = ledger, type(value), np.asarray(value).view()
        self.array.flags.writeable = False  # so that no function of NumPy changes it unseen
        self.known, self.code = form, code if code and len(code) < _LONGEST_CODE else None
        self.lost = f"uses {code}", ""  # the operation that made it, or the first without a form; its line
        self.shaped = True  # False if its shape depends on the values of the data
        self.part = ""  # ":", "+" or "-", if it lists the positions of a whole axis or of one class
        self.entry_of: tuple[Traced, tuple[int, ...]] | None = None  # of whole numbers, and its place there
        self.is_handed = False  # to CVXPY
        self.entries: NDArray[Any] | None = None  # the formulas of entries that were written one by one
        self.views: list[weakref.ref[Traced]] = [weakref.ref(self)]  # all that share its memory

    @property
    def form(self) -> Tensor | None:
        if self.known is None and self.entries is not None:
            with suppress(OutsideClassError):
                self.known = self.ledger.form(self.entries)
        return self.known

    @property
    def axis(self) -> str:
        """The axis that it is the length of, or ""."""
        axis = self.ledger.sizes.get(self.array.item(), "") if self.kind in (int, np.int64) else ""
        counts = (mask.sum() for mask, choice in self.ledger.subsets.items() if choice.kind == axis)
        is_length = axis and self.form in (self.ledger.lengths.get(axis, Tensor(length(axis))), *counts)
        return axis if is_length else ""

    @property
    def is_of_one_pass(self) -> bool:
        """Whether its formula names one member of a set, as in a loop."""
        return self.form is not None and "#" in "".join(self.form.poly.free)

    def _as_a_length(self) -> None:
        """The number of thresholds between the classes, or of groups of points, makes an index set."""
        if self.form is None or self.code is None or self.array.ndim or self.array < 2:
            return
        is_of_groups = re.search(r"np\.(max|unique)\(", self.code) and not _mentions("[Xy]", self.code)
        kinds = FURTHER if self.form == _THRESHOLDS else CLASSES if is_of_groups else ""
        if kind := self.ledger.new_set(self.array.item(), self.code, kinds):
            self.ledger.lengths[kind] = self.form

    # Where a value leaves

    def handed(self) -> Array:
        """Its value, for a use that needs its formula."""
        if self.form is None:
            cause, place = self.lost
            self.ledger.refuse(f"{cause}, and the result cannot be followed as a formula", place)
        elif self.code and self.array.ndim == 2:
            self.ledger.codes[self.form.poly] = self.code
        self.is_handed = True
        return self.array

    def _formulas(self) -> NDArray[Any]:
        """One for each entry."""
        found, form = self.handed().astype(object), self.form
        for at in np.ndindex(found.shape) if form else ():
            try:
                found[at] = form.pick([*at]).poly  # type: ignore[union-attr]
            except OutsideClassError as error:
                self.ledger.refuse(str(error))
        return found

    def _revealed(self) -> bool:
        """Whether Python may see the value: a constant, or what one point's label decides."""
        poly = self.form.poly if self.form else None
        if poly is None or not {*poly.symbols} <= {LABEL} or not all("#" in i for i in poly.free):
            return False
        for point in poly.free:
            self.ledger.labels_read.setdefault(point, self.ledger.callers.place())
        return True

    def _plain(self, kind: str) -> Array:
        callers = self.ledger.callers
        if callers.in_cvxpy():
            return self.handed()
        if not self._revealed():
            library = callers.library()
            use = f"passes {self} to {library}" if library else f"turns {self} into a plain {kind}"
            self.ledger.refuse(f"{use}, after which it cannot be followed")
        return self.array

    def __array__(self, dtype: type | None = None, copy: bool | None = None) -> Array:
        return np.array(self._plain("array"), dtype=dtype)

    def __float__(self) -> float:
        return float(self._plain("number"))

    def __int__(self) -> int:
        return self.__index__() if self.array.dtype.kind in "iu" else int(self._plain("number"))

    def __index__(self) -> int:
        number, callers = operator.index(self.array), self.ledger.callers
        self._as_a_length()
        if callers.in_cvxpy():
            if number in self.ledger.sizes and not self.axis:  # any other length is refused as an axis
                self.ledger.refuse(f"{self.lost[0]}, and takes a size from the result", self.lost[1])
        elif self.axis and callers.library() in ("", "numpy"):
            self.ledger.looped = True  # as in range(m)
        else:
            self._plain("number")
        return number

    def __len__(self) -> int:
        # The user's own `len` does not come here, but list(X) and zip(X, y) do.
        callers = self.ledger.callers
        if not callers.in_cvxpy() and (callers.library() or not self.shaped):
            self._plain("list")
        return len(self.array)

    def __iter__(self) -> Iterator[object]:
        self.ledger.looped = True
        if self.part:
            self._show_classes()
            return iter(self.array)
        if not self.shaped:
            self.ledger.refuse(f"loops over {self}, whose length depends on the data")
        return (self[at] for at in range(len(self.array)))

    def _show_classes(self) -> None:
        if self.part != ":" and self.ledger.y is not None:
            self.ledger.labels_read |= {f"{POINT}#{at}": "" for at in range(len(self.ledger.y))}

    def __bool__(self) -> bool:
        ledger, outcome = self.ledger, bool(self.array)
        if self._revealed():
            return outcome
        if self.code:
            ledger.guards[self.code] = outcome
            ledger.places.setdefault(self.code, ledger.callers.place())
        else:
            ledger.refuse("branches on a value that cannot be followed, such as that of one point")
        return outcome

    def __hash__(self) -> int:
        return hash(self._plain("number").item())

    def __format__(self, style: str) -> str:
        return str(self) if is_reader(sys._getframe(1)) else format(self.array, style)

    def __repr__(self) -> str:
        return self.code if self.code and len(self.code) < 60 else "a part of the data"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """A test such as isinstance(X, np.ndarray) must take the same branch as in an ordinary call."""
        return Traced if is_reader(sys._getframe(1)) else self.kind

    # Operations

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **keywords: object) -> object:
        if method == "__call__":
            return self.call(ufunc, *inputs, **keywords)
        return self.call(getattr(ufunc, method), *inputs, **keywords)

    def __array_function__(self, function: Callable, _: object, args: tuple, keywords: dict) -> object:
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not keywords:
            return getattr(self, function.__name__)
        return self.call(function, *args, **keywords)

    def call(self, function: Callable, *args: object, **keywords: Any) -> Any:
        ledger, name = self.ledger, _name_of(function)
        if ledger.callers.in_cvxpy():
            if name == "equal" and not self.axis and not self.array.ndim and not self._revealed():
                ledger.refuse(f"lets {self} choose one of CVXPY's functions")  # as in norm(w, p)
            return function(*nested(args, Traced.handed), **nested(keywords, Traced.handed))
        if (target := keywords.pop("out", None)) is not None:
            target = target[0] if isinstance(target, tuple) else target
            if "where" in keywords:
                result = np.where(keywords.pop("where"), self.call(function, *args, **keywords), target)
            else:
                result = self.call(function, *args, **keywords)
            target[...] = result
            return target
        counter: Any = args[1] if name in _COMPARISONS and self.array.ndim == 1 else None
        if hasattr(counter, "end"):  # in a loop over a set, y == r is a column of the table for all the r
            table = self.call(function, self[:, None], counter.end.call(np.arange, counter.end))
            return table[:, int(counter)]
        for size in traced_in(args) if name in ("arange", "eye", "zeros", "ones") else ():
            size._as_a_length()
        value = function(*untraced(args), **untraced(keywords))
        operands = traced_in((args, keywords))
        if name in OF_THE_VALUES_ALONE and len(args) == 1 and not keywords and self._is_of_both_labels():
            return value
        is_of_classes = ledger.task == "multiclass" and len(args) == 1 and not keywords
        if is_of_classes and name in ("max", "unique") and self.form == Tensor(Poly.of(TARGET), (POINT,)):
            (count,) = sizes(ledger, (int(self.array.max()) + 1,))  # y holds 0, …, count − 1
            return count - 1 if name == "max" else count.call(np.arange, count)
        written = [*map(_code, args), *(_code(item, f"{key}=") for key, item in keywords.items())]
        code = None if None in written or not name else f"np.{name}({', '.join(map(str, written))})"
        result = self._result(value, code, f"uses {function.__name__} on {operands[0]}", operands)
        lists_positions = name in ("nonzero", "flatnonzero") or (name == "where" and len(args) == 1)
        is_a_set = lists_positions and self._chooses_a_set()
        for item in traced_in(result):
            item.shaped &= is_a_set or not (item.array.ndim and (lists_positions or name in CHOOSING))
            if lists_positions or (name == "arange" and len(args) == 1 and self.axis):
                item.part = "" if is_a_set else _class_of(self) if lists_positions else ":"
            item._describe(partial(self._rule, name, function, args, keywords, item), operands)
        return result

    def _chooses_a_set(self) -> bool:
        """Whether its true entries, such as the pairs with y_i > y_j, now form an index set."""
        ledger = self.ledger
        if not (self.form and self.code and self.array.dtype == bool) or _mentions("X", self.code):
            return False
        if self.array.ndim > 1:
            return ledger.subset(self.form, self.code, self.array.ravel()) is not None
        return not _key(self, len(self.array), ledger) and bool(_choice(self, len(self.array), ledger))

    def _is_of_both_labels(self) -> bool:
        """Whether its entries are the same two numbers for all data, since both classes have a point."""
        form = self.form
        return (
            form is not None
            and form.long_axes == (POINT,)
            and form.poly.symbols == (LABEL,)
            and (len(form.poly.free) == 1 and "#" not in form.poly.free[0])
        )

    def _result(self, value: object, code: str | None, cause: str, operands: list["Traced"]) -> Any:
        """Stand-ins, still without a form, for what an operation returned."""
        if isinstance(value, tuple | list):
            codes = (code and f"{code}[{at}]" for at in range(len(value)))
            return tuple(self._result(v, c, cause, operands) for v, c in zip(value, codes, strict=True))
        if not isinstance(value, np.ndarray | np.generic | int | float):
            if not isinstance(value, np.dtype | str):
                self.ledger.refuse(f"{cause}, and the result cannot be followed")
            return value
        result = Traced(self.ledger, value, None, code)
        result.lost = next((o.lost for o in operands if o.form is None), (cause, self.ledger.callers.place()))
        result.shaped = not result.array.ndim or all(item.shaped for item in operands)
        for item in operands:
            if np.may_share_memory(result.array, item.array):
                item.views.append(weakref.ref(result))
                result.views = item.views
        return result

    def _describe(self, rule: Callable[[], Tensor], operands: list["Traced"]) -> None:
        """Give it the rule's form, or else a symbol that its code defines."""
        with suppress(*_NOT_A_FORMULA):
            if self.shaped:
                self.known = rule().reshaped(self.ledger.axes(self.array.shape))
                return
        if any(item.is_of_one_pass for item in operands):
            self.code = None  # it holds for one point only
            if not self.array.ndim and all(item._revealed() for item in operands):
                self.known = Tensor(self.ledger.number(float(self.array)))  # as in y[i] == y[j]
        with suppress(OutsideClassError):
            axes = self.ledger.axes(self.array.shape)
            long = [axis for axis in axes if axis != "1"]
            is_known = self.code and self.shaped and {*long} <= {*SETS} and self.array.dtype.kind in "fiub"
            # A matrix that is computed from the points could not take a kernel, nor be told from them.
            if (
                self.code
                and is_known
                and (len(long) < 2 or (self.array.ndim == 2 and not _mentions("X", self.code)))
            ):
                sign = int(self.code.startswith(_NOT_NEGATIVE))
                symbol = Symbol(
                    "", axes="".join(long), sign=sign, code=self.code, is_mask=self.array.dtype == bool
                )
                self.known = Tensor.of(symbol, axes)

    def _rule(self, name: str, function: Callable, args: tuple, keywords: dict, result: "Traced") -> Tensor:
        axes, dtype = self.ledger.axes(result.array.shape), result.array.dtype
        forms: list[Any] = [self._form(item) for item in args]
        if name in ("equal", "not_equal") and forms[0] is not None and forms[0] == forms[1]:
            return Tensor(Poly.of(int(name == "equal")), axes)  # as in len(X) == len(y)
        if name in ("equal", "not_equal") and (own := self._own_class(args, axes)) is not None:
            return Tensor(own if name == "equal" else -own + 1, axes)
        if name in _JOINING and WIDENED in axes and dtype == np.float64:
            joined = args[:2] if name == "append" else args[0]
            parts: list[Any] = [self._form(part if traced_in(part) else np.asarray(part)) for part in joined]
            first, second = parts
            self.ledger.place_extra(FEATURE not in first.axes)
            return widened(first, second) if FEATURE in first.axes else widened(second, first)
        if name in ("sum", "mean") and len(args) == 2:
            forms[1] = args[1]  # the axis
        if name in ("ones", "zeros", "empty", "eye", "identity", "full") or name.endswith("_like"):
            forms = [axes, *forms[1:]]
        # The algebra knows neither rounding nor truth values.
        is_whole = all(np.asarray(item).dtype.kind != "f" for item in untraced(args) if item is not None)
        is_exact = dtype == np.float64 or (dtype == np.int64 and is_whole)
        if name == "where":  # the branch that is not chosen may be NaN, which a factor 0 would not remove
            mask, has_numbers = args[0], not traced_in(args[1:])
            is_exact &= isinstance(mask, Traced) and bool(
                _class_of(mask) or (mask.dtype == bool and mask.is_of_one_pass and has_numbers)
            )
        with suppress(*_NOT_A_FORMULA):
            if is_exact:
                return RULES[name](*forms, **{k: v for k, v in keywords.items() if k != "keepdims"})
        if not is_entrywise(function) or traced_in(keywords):
            raise ValueError
        chosen = [at for at, item in enumerate(args) if isinstance(item, Traced)]

        def at_labels(*values: Array) -> Array:
            given = {at: v.astype(args[at].array.dtype) for at, v in zip(chosen, values, strict=True)}
            return function(*(given.get(at, item) for at, item in enumerate(args)), **keywords)

        return Tensor(of_the_label(at_labels, [forms[at].poly for at in chosen], self.ledger.number), axes)

    def _own_class(self, sides: tuple, axes: tuple[str, ...]) -> Poly | None:
        """Kronecker's δ, if the two sides are y[:, None] and the list of the classes."""
        if self.ledger.task != "multiclass" or axes != (POINT, CLASSES) or len(traced_in(sides)) != 2:
            return None
        column, row = sorted(traced_in(sides), key=lambda side: side.array.ndim, reverse=True)
        if row.part != ":" or column.form != Tensor.of(TARGET, (POINT, "1")):
            return None
        return RULES["eye"]((CLASSES,)).pick([self.ledger.positions("y", CLASSES, POINT)]).poly

    def _form(self, item: object) -> object:
        if isinstance(item, Traced):
            return item.form
        if isinstance(item, int | float | np.ndarray | np.generic):
            with suppress(OutsideClassError):
                return self.ledger.form(np.asarray(item, dtype=float))
        return item

    def __getitem__(self, key: object) -> object:
        if self.ledger.callers.in_cvxpy():
            return self.handed()[untraced(key)]
        keys = read_keys(key, self.array.shape, self.ledger) if self.shaped else None
        written = _code(key if isinstance(key, tuple) else (key,))
        code = self.code and written and f"{self.code}[{written[1:-1].rstrip(', ')}]"
        cause = f"takes a part of {self} that is not {PARTS}"
        if any(item.array.dtype == bool and item.is_of_one_pass for item in traced_in(key)):
            cause = f"takes other rows of {self} in each pass of a loop (write (y == r) @ loss instead)"
        result = self._result(self.array[untraced(key)], code, cause, [self, *traced_in(key)])
        result.shaped = keys is not None or not result.array.ndim
        if self.array.dtype.kind in "iu" and keys and all(isinstance(each, int) for each in keys):
            whole, place = self.entry_of or (self.copy(), ())
            result.entry_of = whole, (*place, *keys)

        def picked() -> Tensor:
            if self.known is None and self.entries is not None:
                return self.ledger.form(np.asarray(self.entries[untraced(key)]))
            if keys is None or self.form is None:
                raise ValueError
            return self.form.pick(keys)

        result._describe(picked, [])
        return result

    def __setitem__(self, key: object, new: object) -> None:
        ledger, value = self.ledger, self.array.copy()
        value[untraced(key)] = untraced(new)
        keys = read_keys(key, value.shape, ledger, may_choose=False)
        mask = key if isinstance(key, Traced) and key.array.dtype == bool else None
        result = Traced(ledger, value, None, None)
        if keys is not None and {*keys} <= {":"}:
            is_whole = isinstance(new, Traced) and new.array.shape == value.shape
            result = converted(ledger, new if is_whole else self.call(np.full_like, self, new), value.dtype)
        elif mask is not None and mask.array.shape == value.shape and not np.ndim(untraced(new)):
            result = converted(ledger, self.call(np.where, mask, new, self), value.dtype)
        elif (ones := self._one_hot(key)) is not None and not np.ndim(untraced(new)) and value.dtype == float:
            result = self.call(np.add, self * (1 - ones), ones * new)
        elif (
            keys is not None
            and {*keys}.isdisjoint(("+", "-", "features", "extra", "pairs"))
            and value.dtype == float
        ):
            is_constant = self.known is not None and self.known.poly.number is not None
            blank = self.array if is_constant else np.full(value.shape, np.nan)
            result.entries = blank.astype(object) if self.entries is None else self.entries
            result.entries[untraced(key)] = _entries(new)
        lost = (f"writes into {self}", ledger.callers.place())
        for view in (view for ref in self.views if (view := ref()) is not None):
            if view.is_handed and view.array.ndim:  # CVXPY does not copy its constants
                ledger.refuse(f"writes into {self} after it has become part of the problem")
            view.known, view.code, view.entries, view.entry_of, view.lost = None, None, None, None, lost
        self.array, self.known = result.array, result.known
        self.code, self.entries = result.code, result.entries
        self.lost, self.part = result.lost if result.lost[1] else lost, ""

    def _one_hot(self, key: object) -> Any:
        """The matrix with a 1 at each entry of a key such as [np.arange(m), y], or None for another key."""
        match read_keys(key, self.array.shape, self.ledger) if isinstance(key, tuple) else None:
            case [":", Choice(), "pairs"] if isinstance(key, tuple):
                return self.call(np.eye, self.shape[1])[key[1]]
        return None

    # The rest of an array's interface

    def __getattr__(self, name: str) -> object:
        if name in _METHODS:
            return partial(self.call, getattr(np, name), self)
        if name.startswith("_") or not hasattr(self.array, name):
            raise AttributeError(name)
        if name not in ("ndim", "dtype") and not self.ledger.callers.in_cvxpy():
            self.ledger.refuse(f"uses .{name} of {self}, which cannot be followed")
        return getattr(self.array if name in ("ndim", "dtype") else self.handed().copy(), name)

    @property
    def shape(self) -> tuple:
        if self.ledger.callers.in_cvxpy():
            return self.array.shape
        return sizes(self.ledger, self.array.shape) if self.shaped or self.part else self.call(np.shape, self)

    @property
    def size(self) -> object:
        return product(self.shape)

    @property
    def T(self) -> object:
        return self.call(np.transpose, self)

    def reshape(self, *shape: object, **keywords: object) -> object:
        return self.call(np.reshape, self, shape[0] if len(shape) == 1 else shape, **keywords)

    def flatten(self) -> object:
        return self.call(np.ravel, self.copy())

    def copy(self, order: str = "C") -> "Traced":
        copied = Traced(self.ledger, self.array.copy(), self.form, self.code)
        copied.kind, copied.lost, copied.shaped, copied.part = self.kind, self.lost, self.shaped, self.part
        return copied

    def astype(self, dtype: type, copy: bool = True) -> object:
        if self.ledger.callers.in_cvxpy():
            return self.handed().astype(dtype)
        return converted(self.ledger, self.copy() if copy else self, dtype)

    def item(self) -> object:
        return self.reshape(())

    def tolist(self) -> object:
        return [item.tolist() if isinstance(item, Traced) else item for item in self] if self.ndim else self

    def __round__(self, digits: int | None = None) -> object:
        return self.call(np.round, self, digits or 0)


def _operator(name: str, ufunc: np.ufunc, reflected: bool) -> Callable[..., object]:
    def method(self: Traced, *others: object) -> object:
        if others and isinstance(others[0], cp.Expression):
            pair = (cp.Constant(self), others[0])
            return getattr(operator, f"__{name}__")(*(pair[::-1] if reflected else pair))
        if others and isinstance(others[0], list | tuple) and self.kind is int:  # as in [0] * m
            return getattr(operator, f"__{name}__")(others[0], self.__index__())
        return self.call(ufunc, *others, self) if reflected else self.call(ufunc, self, *others)

    return method


def _in_place(name: str) -> Callable[..., object]:
    def method(self: Traced, other: object) -> object:
        result = getattr(self, f"__{name}__")(other)
        if not self.array.ndim or not isinstance(result, Traced):
            return result
        self[...] = result
        return self

    return method


_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}
_ARITHMETIC |= {"matmul": "matmul", "mod": "mod", "floordiv": "floor_divide"}
_ARITHMETIC |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_OTHERS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal"}
_OTHERS |= {"ne": "not_equal", "neg": "negative", "pos": "positive", "abs": "abs", "invert": "invert"}
for _name, _ufunc in (_ARITHMETIC | _OTHERS).items():
    setattr(Traced, f"__{_name}__", _operator(_name, getattr(np, _ufunc), False))
for _name, _ufunc in _ARITHMETIC.items():
    setattr(Traced, f"__r{_name}__", _operator(_name, getattr(np, _ufunc), True))
    setattr(Traced, f"__i{_name}__", _in_place(_name))


def nested(item: Any, change: Callable[[Traced], object]) -> Any:
    """The same nest of arguments, with each stand-in changed."""
    if type(item) in (tuple, list):
        return type(item)(nested(part, change) for part in item)
    if type(item) is dict:
        return {key: nested(value, change) for key, value in item.items()}
    if type(item) is slice:
        return slice(*nested((item.start, item.stop, item.step), change))
    return change(item) if type(item) is Traced else item


def _entries(item: object) -> Any:
    """The same nest of lists, with a polynomial for each entry of a stand-in."""
    return nested(item, lambda traced: traced._formulas().tolist())


def untraced(item: Any) -> Any:
    return nested(item, lambda traced: traced.array[()] if not traced.array.ndim else traced.array)


def traced_in(item: object) -> list[Traced]:
    found: list[Traced] = []
    nested(item, found.append)
    return found


def _name_of(function: Callable) -> str:
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return f"{ufunc.__name__}.{function.__name__}"
    found = (
        f"{part}{function.__name__}"
        for part, module in (("", np), ("linalg.", np.linalg))
        if getattr(module, function.__name__, None) is function
    )
    return next(found, "")


def _code(item: object, prefix: str = "") -> str | None:
    if isinstance(item, Traced):
        return item.code and prefix + item.code
    if isinstance(item, tuple | list):
        parts, ends = list(map(_code, item)), "()" if isinstance(item, tuple) else "[]"
        return None if None in parts else f"{prefix}{ends[0]}{''.join(f'{p}, ' for p in parts)}{ends[1]}"
    if isinstance(item, slice):
        bounds = ["" if end is None else _code(end) for end in (item.start, item.stop, item.step)]
        return None if None in bounds else ":".join(map(str, bounds)).removesuffix(":")
    if isinstance(item, type | np.dtype):
        return prefix + repr(np.dtype(item).name)
    if isinstance(item := item.item() if isinstance(item, np.generic) else item, float):
        return prefix + repr(item).replace("inf", "np.inf").replace("nan", "np.nan")
    return prefix + repr(item) if item is None or isinstance(item, int | str) else None


def _mentions(name: str, code: str) -> bool:
    return bool(re.search(rf"\b{name}\b", code))


def _class_of(mask: Traced) -> str:
    """ "+" or "-" if it is true for just that class; otherwise ""."""
    form = mask.form
    if form is None or mask.array.dtype != bool or form.long_axes != (POINT,):
        return ""
    return _CLASSES.get(form.reshaped((POINT,)).poly, "")


def sizes(ledger: Ledger, shape: tuple[int, ...]) -> tuple:
    """A shape, with a stand-in for each length that is the data's."""
    axes = (ledger.sizes.get(size) for size in shape)
    return tuple(
        Traced(ledger, size, Tensor(length(axis)), _SIZE_CODE[axis]) if axis else size
        for size, axis in zip(shape, axes, strict=True)
    )


def product(shape: tuple) -> object:
    long = [size for size in shape if isinstance(size, Traced) or size != 1]
    return long[0] * product(tuple(long[1:])) if len(long) > 1 else [*long, 1][0]


def converted(ledger: Ledger, item: object, dtype: Any = None) -> Traced:
    """`np.asarray`, of a stand-in or of a list that holds some."""
    if not isinstance(item, Traced):
        result = Traced(ledger, np.array(untraced(item)), None, None)
        result.lost = ("makes an array from a list", ledger.callers.place())
        result.entries = np.array(_entries(item), dtype=object)
        item = result
    if dtype is None or np.dtype(dtype) == item.array.dtype:
        return item
    result = item.call(np.asarray, item, np.dtype(dtype))
    if item.form is not None:
        result.lost = (f"converts {item} to {np.dtype(dtype)}", result.lost[1])
    if np.dtype(dtype) == float or item.array.dtype == bool:
        result.known = item.form
    return result


def read_keys(
    key: object, shape: tuple[int, ...], ledger: Ledger, may_choose: bool = True
) -> list[Key] | None:
    """A NumPy index as the keys of `Tensor.pick`, if each is one of `PARTS`."""
    items = [*key] if isinstance(key, tuple) else [key]
    for at in [at for at, item in enumerate(items) if item is Ellipsis]:
        items[at : at + 1] = [slice(None)] * (len(shape) - sum(item is not None for item in items) + 1)
    keys: list[Key] = []
    lengths = iter(shape)
    for item in items:
        size = 0 if item is None else next(lengths)
        found = None if item is None else _key(item, size, ledger)
        keys.append((_choice(item, size, ledger) or "") if found == "" and may_choose else found)
    arrays = [item for item in items if isinstance(item, Traced) and item.array.ndim]
    if len(arrays) > 1:  # NumPy reads them side by side
        is_whole = len(items) == 2 and all(item.array.dtype != bool for item in arrays)
        keys.append("pairs" if is_whole and ":" in keys else "")
    return None if "" in keys else keys


def _choice(item: object, size: int, ledger: Ledger) -> Choice | None:
    """By a mask or by positions that come from the labels and the parameters."""
    axis = ledger.sizes.get(size, "")
    if isinstance(item, Traced) and item.entry_of and not item.array.ndim:  # X[y[i]] is X[y][i]
        whole, (at, *column) = item.entry_of
        choice = _choice(whole[:, *column] if column else whole, size, ledger)
        return choice and replace(choice, at=at)
    if not (isinstance(item, Traced) and item.array.ndim == 1 and item.code and item.form and axis in SETS):
        return None
    if _mentions("X", item.code):
        return None
    if item.array.dtype == bool:
        if item.is_of_one_pass or (ledger.task == "regression" and _mentions("y", item.code)):
            return None
        return ledger.subset(item.form, item.code, item.array.astype(bool))
    return ledger.positions(item.code, axis, item.form.axes[0]) if item.form.axes[0] in SETS else None


def _in_widened(item: object, ledger: Ledger) -> str:
    """w[:-1] and w[-1], w[:d] and w[d], or w[1:] and w[0]."""

    def end(value: Any) -> Any:
        return (-1 if value.axis == FEATURE else "") if isinstance(value, Traced) else value

    if isinstance(item, slice) and item.step is None:
        ends = (end(item.start) if item.start is not None else 0, end(item.stop))
        if ends == (0, None):
            return ":"
        key, is_first = {(0, -1): ("features", False), (1, None): ("features", True)}.get(ends, ("", False))
    elif isinstance(item, Traced) or type(item) is int:
        key, is_first = {-1: ("extra", False), 0: ("extra", True)}.get(end(item), ("", False))
    else:
        return ""
    if key:
        ledger.place_extra(is_first)
    return key


def _key(item: object, size: int, ledger: Ledger) -> int | str:
    axis = ledger.sizes.get(size)
    if axis == WIDENED:
        return _in_widened(item, ledger)
    if isinstance(item, Traced):
        part = item.part or (_class_of(item) if item.array.ndim == 1 else "")
        is_class = axis == POINT and part != ":" and POSITIVE in ledger.sizes.values()
        return part if is_class or (part == ":" and len(item.array) == size) else ""
    if isinstance(item, slice):
        stop = None if isinstance(item.stop, Traced) and item.stop.axis == axis else item.stop
        if traced_in((item.start, stop, item.step)) or item.step not in (None, 1):
            return ""
        if stop is None:
            return "" if item.start else ":"
        return (item.start or 0) if 0 < stop == (item.start or 0) + 1 <= size else ""
    if traced_in(item) or np.ndim(item) > 1:  # type: ignore[arg-type]
        return ""
    positions = np.arange(size)[item]  # type: ignore[call-overload]
    if positions.ndim == 0:
        return int(positions)
    found = (sign for sign, members in ledger.classes.items() if np.array_equal(positions, members))
    return next(found, "") if axis == POINT else ""


def named(vector: Array, name: str, by_code: bool = False) -> Array:
    """A positive vector that a derivation shows as `name`, with its definition beside it."""
    if isinstance(vector, Traced) and vector.form is not None:
        form = abbreviated(vector.form, name, (vector.code or "") * by_code)
        return Traced(vector.ledger, vector.array, form, vector.code)
    return vector
