"""The dual and the recovery rule as Python that needs only CVXPY and NumPy."""

import ast
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from svmqp.duality.algebra import (
    FEATURE,
    LABEL,
    POINT,
    SETS,
    SIZES,
    Factor,
    Monomial,
    Poly,
    Symbol,
    as_piecewise,
    class_values,
    indices_of,
    opened,
    sum_of,
    summed_in,
)
from svmqp.duality.arrangement import components, factor_order, factored, in_order, solved_sides
from svmqp.duality.derived import Derived
from svmqp.duality.lagrangian import least_point
from svmqp.duality.printer import filled, is_one_term
from svmqp.duality.problem import Names, OutsideClassError
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.reading.tensors import NEGATIVE, POSITIVE
from svmqp.duality.reading.tree import Unknown
from svmqp.optimality.losses import PIECEWISE

_RELATIONS = {"=": "==", "≤": "<=", "≥": ">="}
_WIDTH = 106
_SUM, _PRODUCT, _ATOM = range(3)
Axes = tuple[str, ...]


def source_of(derived: Derived, reading: TracedFunction) -> str:
    multipliers = [symbol.name for symbol in derived.dual.multipliers]
    head = "import cvxpy as cp\nimport numpy as np\n" + f'\ntask = "{reading.task}"\n'
    dual = _function("dual", [], _dual(derived), derived, reading)
    recover = _function("recover", multipliers, _recover(derived, reading), derived, reading)
    return f"{head}\n\n{dual}\n\n{recover}"


def literal(value: object) -> str | None:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return f'float("{value}")'
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        return None
    return repr(value)


def _function(name: str, first: list[str], body: list[str], derived: Derived, reading: TracedFunction) -> str:
    keywords = reading.user.keywords
    defaults = {
        key: literal(item.default) for key, item in keywords.items() if item.default is not item.empty
    }
    defaults |= {key: literal(value) or "None" for key, value in reading.fixed.items()}
    required = [key for key in reading.parameters if not defaults.get(key)]
    optional = [f"{key}={defaults[key]}" for key in reading.parameters if defaults.get(key)]
    whole = [key for key, kind in reading.dtypes.items() if kind != "f" and _mentions(body, key)]
    body = [*(f"{key} = np.asarray({key}, dtype=float)" for key in whole), *body]
    for symbol in derived.primal.having("data"):  # outermost first, so each goes above those that use it
        if (line := _definition(symbol)) and _mentions([*body], symbol.name):
            body = [line, *body]
    if tests := reading.conditions:
        message = "The primal takes another branch for these values, so its dual must be derived again."
        body = [f"if not ({' and '.join(tests)}):", f'    raise ValueError("{message}")', *body]
    given = [s for s in reading.symbols if _mentions(body, s.name)]
    for key in (s.name for s in given if s.is_mask):
        message = f"This dual was derived for a mask: each entry of {key} must be True or False."
        body = [f"if not np.isin({key}, (0, 1)).all():", f'    raise ValueError("{message}")', *body]
    shapes = {s.name: reading.layout.axes.get(s.name, (*s.axes,)) for s in given}
    for axes in sorted({*shapes.values()}, key=repr):
        keys, shape = [key for key in shapes if shapes[key] == axes], _shape(axes) + "," * (len(axes) == 1)
        member = SETS[axes[0]].member if axes in ((POINT,), (FEATURE,)) else ""
        kind = f"one value for each {member}" if member else f"the shape ({shape})" if axes else "one number"
        message = f"This dual was derived for {kind} in {' and in '.join(keys)}."
        test = " or ".join(f"np.shape({key}) != ({shape})" for key in keys)
        body = [f"if {test}:", f'    raise ValueError("{message}")', *body]
    for kind, code in reversed(reading.sets.items()):
        body = [f"{SIZES[kind].name} = {code}"] * _mentions(body, SIZES[kind].name) + body
    body = [
        f'{key} = np.asarray(getattr({key}, "points", {key}))'
        for key in sorted({*reading.layout.points, *reading.layout.positions})
    ] + body
    body = ["y = np.asarray(y, dtype=int)"] * (reading.task == "multiclass") + body
    if _mentions(body, "m") or _mentions(body, "d"):
        body = ["m, d = X.shape" if _mentions(body, "d") else "m = X.shape[0]", *body]
    for key, value in reading.fixed.items():
        if written := literal(value):
            message = f"This dual was derived for {key}={written}."
            body = [
                f"if {key} {'is not' if value is None else '!='} {written}:",
                f"    raise ValueError({message!r})",
                *body,
            ]
    lines = [f"def {name}({', '.join(['X', 'y', *first, *required, *optional])}):", *body]
    return "\n    ".join(lines) + "\n"


def _mentions(lines: list[str], name: str) -> bool:
    return any(re.search(rf"(?<![\w.]){re.escape(name)}\b", line.split("#")[0]) for line in lines)


def _definition(symbol: Symbol) -> str:
    if symbol.code and symbol != LABEL:
        flat = len(symbol.axes) == 1 and re.search("None|keepdims|reshape|expand_dims", symbol.code)
        code = f"np.ravel({symbol.code})" if flat else symbol.code
        # Booleans would not add or negate.
        is_boolean = symbol.is_mask and (symbol.source or symbol).role == "data"
        return f"{symbol.name} = {code}{'.astype(float)' * is_boolean}"
    if not symbol.args:
        return ""
    if values := class_values(symbol.args[0]):
        return f"{symbol.name} = np.where(y > 0, {_NUMPY(values[0]).text}, {_NUMPY(values[1]).text})"
    value = _NUMPY(symbol.args[0])
    return f"{symbol.name} = {value.text if value.axes else f'np.full(m, {value.text})'}"


def _listed(start: str, items: list[str], ends: str = "[]") -> list[str]:
    line = f"{start}{ends[0]}{', '.join(items)}{ends[1]}"
    return [line] if len(line) <= _WIDTH else [start + ends[0], *(f"    {item}," for item in items), ends[1]]


def _shape(axes: Iterable[str | int]) -> str:
    return ", ".join(SIZES[axis].name if isinstance(axis, str) else str(axis) for axis in axes)


def _declared(symbol: Symbol) -> str:
    shape = ("", "{}, ", "({}), ")[len(symbol.axes)].format(_shape(symbol.axes))
    return f'{symbol.name} = cp.Variable({shape}name="{symbol.name}")'


def _dual(derived: Derived) -> list[str]:
    problem, code = derived.problem, Coder(frozenset(derived.dual.multipliers))
    ordered = sorted(problem.constraints, key=lambda c: (not c.poly.free, c.equality, *map(repr, c.unknowns)))
    constraints = []
    for constraint in ordered:
        (left, sign, right), free = solved_sides(constraint), constraint.poly.free
        constraints.append(
            f"{code(left).broadcast(free).text} {_RELATIONS[sign]} {code(right).broadcast(free).text}"
        )
    return [
        *map(_declared, derived.dual.multipliers),
        f"objective = cp.{'Minimize' if problem.minimises else 'Maximize'}({code(problem.objective).text})",
        *_listed("constraints = ", constraints),
        "return cp.Problem(objective, constraints)",
    ]


def closed_forms(derived: Derived) -> dict[Symbol, Poly]:
    """The variables that stationarity gives. Not w = v/(2γ), because one multiplier γ can well be 0."""
    return {
        item.variable: least_point(item)
        for item in derived.dual.squares
        if any(term.is_data or summed_in(term.monomial) for term in item.curvature.each())
    }


def _recover(derived: Derived, reading: TracedFunction) -> list[str]:
    known = closed_forms(derived)
    lines = [f"{symbol.name} = {_NUMPY(value).text}" for symbol, value in known.items()]
    unknown = [symbol for symbol in derived.lagrangian.problem.variables if symbol not in known]
    if unknown:
        lines += _by_slackness(derived, unknown, Names({*reading.taken, *(s.name for s in unknown)}))
    codes = {u.name: _entries(u, unknown) for u in reading.unknowns}
    for radius in reading.substitution.radii:
        square = codes.pop(radius.new) + (f" + np.sum({codes[radius.centre]} ** 2)" if radius.centre else "")
        codes[radius.name] = f"np.sqrt(np.maximum({square}, 0))"
    items = [f"{json.dumps(name)}: {code}" for name, code in codes.items()]
    return lines + _listed("return ", items, "{}")


def _entries(unknown: Unknown, solved: list[Symbol]) -> str:
    parts = [symbol.name + ".value" * (symbol in solved) for symbol in unknown.symbols]
    is_matrix = len(unknown.symbol.axes) == 2
    code = f"np.{'vh'[not is_matrix]}stack([{', '.join(parts)}])" if unknown.extra else parts[0]
    if is_matrix:
        return code + ".T" * unknown.is_transposed
    code += "[y > 0]" if POSITIVE in unknown.axes else "[y < 0]" if NEGATIVE in unknown.axes else ""
    shape = tuple(1 if axis == "1" else -1 for axis in unknown.axes)
    return f"np.reshape({code}, {shape})" if 1 in shape else code


def _by_slackness(derived: Derived, unknown: list[Symbol], names: Names) -> list[str]:
    """A small problem whose value is least exactly where complementary slackness and the constraints hold."""
    dual, lagrangian = derived.dual, derived.lagrangian
    norms = [term for term in lagrangian.norms if {*term.norm.within} & {*unknown}]
    sizes = {term.norm: Symbol(names.fresh("size"), "variable", term.norm.axes) for term in norms}
    bounded = [symbol for term in lagrangian.terms for symbol in term.g.having("loss")]
    sizes |= {symbol: Symbol(names.fresh("loss"), "variable", symbol.axes) for symbol in bounded}
    code, lengths = Coder(frozenset([*unknown, *sizes.values()])), {n: Poly.of(s) for n, s in sizes.items()}
    pairs, zeros = [], []
    for term in lagrangian.terms:
        g = term.g.substitute(lengths)
        if not code(g).live:
            continue
        curved = any(
            f.symbol.role == "square" or f.power == 2
            for m in g.terms
            for f in m
            if {*f.symbol.within} & {*unknown}
        )
        if curved or term.constraint.equality:
            zeros.append(f"cp.pos({code(g).text})" if curved else code(g).text)
        else:
            multiplier = _NUMPY(Poly.of(term.multiplier).substitute(dual.eliminated)).broadcast(g.free)
            pairs.append(f"({multiplier.text}, {code(g).text})")
    for norm in norms:
        zeros.append(code((norm.weight * sizes[norm.norm] - norm.pairing).substitute(dual.eliminated)).text)
    limits = [f"{code(Poly.of(symbol)).text} <= {size.name}" for symbol, size in sizes.items()]
    zeros += [code(s.curvature * s.variable + s.slope).text for s in dual.squares if s.variable in unknown]
    conditions, largest, error, others = (names.fresh(n) for n in ("conditions", "largest", "error", "zeros"))
    lines = [*map(_declared, [*unknown, *sizes.values()])]
    if pairs:
        lines += [
            "# Complementary slackness: g <= 0 for each pair (a, g), and g = 0 wherever a > 0.",
            *_listed(f"{conditions} = ", pairs),
            f"{largest} = max(0.01, *(np.max(a) for a, g in {conditions}))  # so that rounding stays small",
            f"{error} = sum(cp.sum(cp.pos(g) + cp.abs(cp.multiply(a / {largest}, g))) for a, g in "
            f"{conditions})",
        ]
    if zeros:
        lines += ["# These must be 0 at an optimum.", *_listed(f"{others} = ", zeros)]
        lines += [f"{error} {'+=' if pairs else '='} sum(cp.norm1(g) for g in {others})"]
    if lagrangian.smooth:
        parts = sum_of(item.value for item in lagrangian.smooth).substitute(dual.eliminated | lengths)
        lines += [
            "# The Lagrangian is least at an optimum. These are its terms in the arguments of the losses."
        ]
        lines += [f"{error} += {code(parts).text}"]
    bounds = f", [{', '.join(limits)}]" if limits else ""
    # The answer only touches the cones, so the solver's default gap can be out of its reach.
    gap = ", tol_gap_abs=1e-7" * bool(limits)
    return [*lines, f'cp.Problem(cp.Minimize({error}){bounds}).solve(solver="CLARABEL"{gap})']


class Code(NamedTuple):
    text: str
    axes: Axes = ()  # the index that each of its axes stands for
    live: bool = False
    binding: int = _ATOM

    def at(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    @property
    def library(self) -> str:
        return "cp" if self.live else "np"

    def call(self, function: str, more: str = "", axes: Axes | None = None) -> "Code":
        return Code(
            f"{self.library}.{function}({self.text}{more})", self.axes if axes is None else axes, self.live
        )

    def broadcast(self, axes: Axes) -> "Code":
        """Ready to be broadcast against a matrix with these axes."""
        if len(axes) > 2:
            raise OutsideClassError("has a term with three indices")
        if len(axes) < 2 or self.axes in ((), axes):
            return self
        end = ".T" if len(self.axes) == 2 else "[:, None]" if self.axes == axes[:1] else "[None, :]"
        return Code(self.at(_ATOM) + end, axes, self.live)

    def beside(self, other: "Code") -> Axes:
        """The axes of an entrywise result."""
        both = {*self.axes, *other.axes}
        return next((code.axes for code in (self, other) if {*code.axes} == both), (*sorted(both),))

    def times(self, other: "Code") -> "Code":
        axes = self.beside(other)
        left, right, live = self.broadcast(axes), other.broadcast(axes), self.live or other.live
        if live and self.axes and other.axes:
            return Code(f"cp.multiply({left.text}, {right.text})", axes, True)
        return Code(f"{left.at(_PRODUCT)} * {right.at(_ATOM)}", axes, live, _PRODUCT)

    def dot(self, other: "Code", axes: Axes) -> "Code":
        return Code(f"{self.at(_ATOM)} @ {other.at(_ATOM)}", axes, self.live or other.live, _PRODUCT)


@dataclass(frozen=True)
class Coder:
    """A polynomial as Python: CVXPY where it holds one of the `live` variables, and NumPy elsewhere."""

    live: frozenset[Symbol]

    def __call__(self, poly: Poly) -> Code:
        terms = in_order(factored(poly))
        codes = [self._term(term.monomial, abs(term.lead)).broadcast(poly.free) for term in terms]
        if len(terms) == 1 and terms[0].lead > 0:
            return codes[0]
        signs = ("-" if term.lead < 0 else "+" for term in terms)
        text = " ".join(f"{sign} {code.at(_PRODUCT)}" for sign, code in zip(signs, codes, strict=True))
        text = text[0].strip("+") + text[2:] if text else "0"
        return Code(text, poly.free, any(code.live for code in codes), _SUM)

    def _is_live(self, factor: Factor) -> bool:
        return not self.live.isdisjoint(factor.symbol.within)

    def _term(self, monomial: Monomial, value: Fraction) -> Code:
        below = [f._replace(power=-f.power) for f in monomial if f.power < 0 and not summed_in((f,))]
        above = tuple(f for f in monomial if f.power > 0 or summed_in((f,)))
        if divisor := next(filter(self._is_live, below), None):
            below.remove(divisor)
            (square,) = filter(self._is_live, above)
            quotient = self._root(square).call("quad_over_lin", f", {self._factor(divisor).text}", ())
            codes = [*self._codes(tuple(f for f in above if f != square)), quotient]
        else:
            codes = self._codes(above)
        exact = value.denominator < 1000
        number = str(value.numerator) if exact else repr(float(value))
        result = reduce(Code.times, [Code(number)] * (number != "1" or not codes) + codes)
        under = [Code(str(value.denominator))] * (exact and value.denominator > 1) + self._codes(tuple(below))
        if not under:
            return result
        bottom = reduce(Code.times, under)
        axes = result.beside(bottom)
        return Code(
            f"{result.broadcast(axes).at(_PRODUCT)} / {bottom.broadcast(axes).at(_ATOM)}",
            axes,
            result.live,
            _PRODUCT,
        )

    def _codes(self, monomial: Monomial) -> list[Code]:
        parts = components(tuple(sorted(monomial, key=factor_order)))
        codes = [self._sum(part) if summed_in(part) else self._factor(part[0]) for part in parts]
        return sorted(codes, key=lambda code: (code.live, len(code.axes)))

    def _sum(self, part: Monomial) -> Code:
        """The outermost sum of these factors, as a product with a matrix or a vector."""
        free = [index for index in indices_of(part) if index[0].islower()]
        touching = tuple(f for f in part if {*f.indices} & {*free})
        candidates = sorted(summed_in(touching or part))
        if not free and len(part) == 1 and self._is_square(part[0]) and self._is_live(part[0]):
            return self._root(part[0]).call("sum_squares", axes=())
        if not free and len(candidates) == 2 and any({*f.indices} == {*candidates} for f in part):
            names = {index: opened(index) for index in candidates}
            return reduce(Code.times, self._codes(tuple(f.renamed(names) for f in part))).call("sum", axes=())
        for index in candidates:
            own = opened(index)
            opened_part = tuple(f.renamed({index: own}) for f in part)
            if all(sum(i[0].islower() for i in indices_of(item)) <= 2 for item in components(opened_part)):
                return self._contracted(self._codes(opened_part), own, sorted(free))
        raise OutsideClassError("has a term with three indices")

    def _contracted(self, codes: list[Code], own: str, free: list[str]) -> Code:
        """The sum over `own` of a product of vectors and matrices."""
        vectors = [code for code in codes if code.axes == (own,)]
        if not free:
            *weights, last = vectors
            return reduce(Code.times, weights).dot(last, ()) if weights else last.call("sum", axes=())
        matrix, *others = (
            reduce(Code.times, (code for code in codes if index in code.axes)) for index in free
        )
        if others:
            right = reduce(Code.times, vectors, others[0]).broadcast((own, free[-1]))
            return matrix.broadcast((free[0], own)).dot(right, (*free,))
        if not vectors:
            return matrix.call("sum", f", axis={matrix.axes.index(own)}", (*free,))
        return matrix.broadcast((free[0], own)).dot(reduce(Code.times, vectors), (*free,))

    def _is_square(self, factor: Factor) -> bool:
        return factor.power == (1 if factor.symbol.role == "square" else 2)

    def _root(self, square: Factor) -> Code:
        symbol = square.symbol
        root = replace(symbol, role="group") if symbol.role == "square" else symbol
        return self._factor(Factor(root, square.indices))

    def _factor(self, factor: Factor) -> Code:
        code, power = self._symbol(factor.symbol), Fraction(factor.power)
        names = dict(zip(factor.symbol.indices, factor.indices, strict=True))
        code = code._replace(axes=tuple(names[index] for index in code.axes))
        if len({*code.axes}) < len(code.axes):
            code = code.call("diag", axes=code.axes[:1])
        if power < 0:
            inverse = self._factor(factor._replace(power=-power))
            return Code(f"1 / {inverse.at(_ATOM)}", code.axes, code.live, _PRODUCT)
        if power in (2, Fraction(1, 2)):
            return code.call("square" if power == 2 else "sqrt")
        return code if power == 1 else code.call("power", f", {float(power):g}")

    def _symbol(self, symbol: Symbol) -> Code:
        if symbol.is_atomic:
            return Code(symbol.name, symbol.indices, symbol in self.live)
        if symbol.role == "delta":
            return Code(f"np.eye({SIZES[symbol.axes[0]].name})", symbol.indices)
        inside = tuple(sorted({index for arg in symbol.args for index in arg.free}))
        name, own = as_piecewise(symbol)
        first, *others = args = [self(arg).broadcast(inside) for arg in own or symbol.args]
        if name and (source := PIECEWISE[name].source):
            live = any(arg.live for arg in args)
            write = source[not live].format
            texts = [arg.text if symbol.role == "max" else arg.at(_PRODUCT) for arg in others]
            return Code(reduce(write, texts, first.text) if others else write(first.text), inside, live)
        along = f", axis={inside.index(f'{symbol.over}0')}" if symbol.over and symbol.axes else ""
        match symbol.role:
            case "norm":
                order = {"1": ", 1", "2": ", 2" * bool(along), "inf": ", np.inf"}.get(
                    symbol.name, f", {symbol.name}"
                )
                return first.call("norm" if first.live else "linalg.norm", order + along, symbol.indices)
            case "largest":
                return first.call("max", along, symbol.indices)
            case "group":
                return first
            case "loss" | "conjugate" if symbol.loss and first.live:
                text = (
                    symbol.loss.written.source
                    if symbol.role == "loss"
                    else symbol.loss.written_conjugate.source
                )
                binding = _ATOM if is_one_term(text) else _SUM
                text = filled(
                    text, symbol.args[0], lambda arg: self(arg).text, lambda arg: self(arg).at(_ATOM)
                )
                return Code(text, symbol.indices, True, binding)
        raise OutsideClassError(f"applies {symbol.role} to data alone")


_NUMPY = Coder(frozenset())
