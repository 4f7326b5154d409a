"""The dual and the recovery rule as Python that needs only CVXPY and NumPy."""

import ast
import json
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from svmqp.duality.algebra import (
    LABEL,
    ZERO,
    Factor,
    Monomial,
    Poly,
    Symbol,
    class_values,
    indices_of,
    is_abs,
    kind_of,
    sum_of,
    summed_in,
)
from svmqp.duality.derived import Derived
from svmqp.duality.lagrangian import least_point
from svmqp.duality.printer import (
    components,
    factor_order,
    factored,
    filled,
    in_order,
    is_one_term,
    solved_sides,
)
from svmqp.duality.problem import Names, OutsideClassError
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.reading.tree import Unknown

_SHAPES = {"": "", "i": "m, ", "k": "d, ", "ik": "(m, d), "}
_RELATIONS = {"=": "==", "≤": "<=", "≥": ">="}
_WIDTH = 106
_SUM, _PRODUCT, _ATOM = range(3)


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
    tests = [code if met else f"not {code}" for code, met in reading.guards.items()]
    if tests:
        message = "The primal takes another branch for these values, so its dual must be derived again."
        body = [f"if not ({' and '.join(tests)}):", f'    raise ValueError("{message}")', *body]
    for axes, shape, kind in (("i", "(m,)", "one value for each point"), ("", "()", "one number")):
        if keys := [s.name for s in reading.symbols if s.axes == axes and _mentions(body, s.name)]:
            message = f"This dual was derived for {kind} in {' and in '.join(keys)}."
            test = " or ".join(f"np.shape({key}) != {shape}" for key in keys)
            body = [f"if {test}:", f'    raise ValueError("{message}")', *body]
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
        flat = symbol.axes and re.search("None|keepdims|reshape|expand_dims", symbol.code)
        return f"{symbol.name} = {f'np.ravel({symbol.code})' if flat else symbol.code}"
    if not symbol.args:
        return ""
    if values := class_values(symbol.args[0]):
        return f"{symbol.name} = np.where(y > 0, {_NUMPY(values[0]).text}, {_NUMPY(values[1]).text})"
    code = _NUMPY(symbol.args[0])
    return f"{symbol.name} = {code.text if code.axes else f'np.full(m, {code.text})'}"


def _listed(start: str, items: list[str], ends: str = "[]") -> list[str]:
    line = f"{start}{ends[0]}{', '.join(items)}{ends[1]}"
    return [line] if len(line) <= _WIDTH else [start + ends[0], *(f"    {item}," for item in items), ends[1]]


def _declared(symbol: Symbol) -> str:
    return f'{symbol.name} = cp.Variable({_SHAPES[symbol.axes]}name="{symbol.name}")'


def _dual(derived: Derived) -> list[str]:
    problem, code = derived.problem, Coder(frozenset(derived.dual.multipliers))
    ordered = sorted(problem.constraints, key=lambda c: (not c.poly.free, c.equality, *map(repr, c.unknowns)))
    relations = (solved_sides(constraint) for constraint in ordered)
    constraints = [
        f"{code(left).text} {_RELATIONS[sign]} {code(right).text}" for left, sign, right in relations
    ]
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
    codes = {u.name: _entries(u, u.symbol in unknown) for u in reading.unknowns}
    for radius in reading.substitution.radii:
        square = codes.pop(radius.new) + (f" + np.sum({codes[radius.centre]} ** 2)" if radius.centre else "")
        codes[radius.name] = f"np.sqrt(np.maximum({square}, 0))"
    items = [f"{json.dumps(name)}: {code}" for name, code in codes.items()]
    return lines + _listed("return ", items, "{}")


def _entries(unknown: Unknown, solved: bool) -> str:
    code = unknown.symbol.name + ".value" * solved
    code += "[y > 0]" if "i+" in unknown.axes else "[y < 0]" if "i-" in unknown.axes else ""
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
            pairs.append(
                f"({_NUMPY(Poly.of(term.multiplier).substitute(dual.eliminated)).text}, {code(g).text})"
            )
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
    axes: str = ""
    live: bool = False
    binding: int = _ATOM

    def at(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    @property
    def library(self) -> str:
        return "cp" if self.live else "np"

    def call(self, function: str, more: str = "", axes: str | None = None) -> "Code":
        return Code(
            f"{self.library}.{function}({self.text}{more})", self.axes if axes is None else axes, self.live
        )

    def broadcast(self, axes: str) -> "Code":
        """Ready to be broadcast against a matrix."""
        if axes != "ik" or len(self.axes) != 1:
            return self
        return Code(self.at(_ATOM) + ("[:, None]" if self.axes == "i" else "[None, :]"), axes, self.live)

    def times(self, other: "Code") -> "Code":
        axes = "".join(sorted({*self.axes, *other.axes}))
        left, right, live = self.broadcast(axes), other.broadcast(axes), self.live or other.live
        if live and self.axes and other.axes:
            return Code(f"cp.multiply({left.text}, {right.text})", axes, True)
        return Code(f"{left.at(_PRODUCT)} * {right.at(_ATOM)}", axes, live, _PRODUCT)

    def dot(self, other: "Code", axes: str) -> "Code":
        return Code(f"{self.at(_ATOM)} @ {other.at(_ATOM)}", axes, self.live or other.live, _PRODUCT)


@dataclass(frozen=True)
class Coder:
    """A polynomial as Python: CVXPY where it holds one of the `live` variables, and NumPy elsewhere."""

    live: frozenset[Symbol]

    def __call__(self, poly: Poly) -> Code:
        terms = in_order(factored(poly))
        codes = [self._term(term.monomial, abs(term.lead)).broadcast(poly.axes) for term in terms]
        if len(terms) == 1 and terms[0].lead > 0:
            return codes[0]
        signs = ("-" if term.lead < 0 else "+" for term in terms)
        text = " ".join(f"{sign} {code.at(_PRODUCT)}" for sign, code in zip(signs, codes, strict=True))
        text = text[0].strip("+") + text[2:] if text else "0"
        return Code(text, poly.axes, any(code.live for code in codes), _SUM)

    def _is_live(self, factor: Factor) -> bool:
        return not self.live.isdisjoint(factor.symbol.within)

    def _term(self, monomial: Monomial, value: Fraction) -> Code:
        below = [f._replace(power=-f.power) for f in monomial if f.power < 0 and not summed_in((f,))]
        above = tuple(f for f in monomial if f.power > 0 or summed_in((f,)))
        if divisor := next(filter(self._is_live, below), None):
            below.remove(divisor)
            (square,) = filter(self._is_live, above)
            quotient = self._root(square).call("quad_over_lin", f", {self._factor(divisor).text}", "")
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
        axes = "".join(sorted({*result.axes, *bottom.axes}))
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
        if len(free) > 1 or (free and (len(candidates) > 1 or kind_of(candidates[0]) == kind_of(free[0]))):
            raise OutsideClassError("has a sum over pairs of points that is not a squared norm")
        index, kind = candidates[0], kind_of(candidates[0])
        if not free and len(part) == 1 and self._is_square(part[0]) and self._is_live(part[0]):
            return self._root(part[0]).call("sum_squares", axes="")
        opened = {index: f"{kind}_"}
        codes = self._codes(tuple(f.renamed(opened) for f in part if f not in touching))
        if not free:
            *weights, last = codes
            return reduce(Code.times, weights).dot(last, "") if weights else last.call("sum", axes="")
        matrix = reduce(Code.times, map(self._factor, touching))
        if not codes:
            return matrix.call("sum", f", axis={'ik'.index(kind)}", kind_of(free[0]))
        matrix = Code(matrix.at(_ATOM) + ".T" * (kind == "i"), "ik", matrix.live)
        return matrix.dot(reduce(Code.times, codes), kind_of(free[0]))

    def _is_square(self, factor: Factor) -> bool:
        return factor.power == (1 if factor.symbol.role == "square" else 2)

    def _root(self, square: Factor) -> Code:
        is_function = square.symbol.role == "square"
        return self(square.symbol.args[0]) if is_function else self._factor(square._replace(power=1))

    def _factor(self, factor: Factor) -> Code:
        code, power = self._symbol(factor.symbol), Fraction(factor.power)
        if power < 0:
            inverse = self._factor(factor._replace(power=-power))
            return Code(f"1 / {inverse.at(_ATOM)}", code.axes, code.live, _PRODUCT)
        if power in (2, Fraction(1, 2)):
            return code.call("square" if power == 2 else "sqrt")
        return code if power == 1 else code.call("power", f", {float(power):g}")

    def _symbol(self, symbol: Symbol) -> Code:
        if symbol.is_atomic:
            return Code(symbol.name, symbol.axes, symbol in self.live)
        first, *others = args = [self(arg) for arg in symbol.args]
        along = f", axis={'ik'.index(symbol.over)}" if symbol.over and symbol.axes else ""
        match symbol.role:
            case "square":
                return first.call("square")
            case "norm":
                order = {"1": ", 1", "2": ", 2" * bool(along), "inf": ", np.inf"}[symbol.name]
                return first.call("norm" if first.live else "linalg.norm", order + along, symbol.axes)
            case "largest":
                return first.call("max", along, symbol.axes)
            case "max" if is_abs(symbol):
                return first.call("abs")
            case "max" if first.live and symbol.args[1:] == (ZERO,):
                return first.call("pos")
            case "max":
                library = "cp" if any(arg.live for arg in args) else "np"
                text = reduce(lambda a, b: f"{library}.maximum({a}, {b})", (arg.text for arg in args))
                return Code(text, symbol.axes, library == "cp")
            case "shrink" if first.live:  # it is then in a square or a norm, where its sign is lost
                return Code(f"cp.pos(cp.abs({first.text}) - {others[0].at(_PRODUCT)})", symbol.axes, True)
            case "shrink":
                size = f"np.maximum(np.abs({first.text}) - {others[0].at(_PRODUCT)}, 0)"
                return Code(f"np.sign({first.text}) * {size}", symbol.axes, False, _PRODUCT)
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
                return Code(text, symbol.axes, True, binding)
        raise OutsideClassError(f"applies {symbol.role} to data alone")


_NUMPY = Coder(frozenset())
