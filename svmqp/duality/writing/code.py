"""A polynomial as Python: CVXPY where it holds one of the `live` variables, and NumPy elsewhere."""

from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.functions import is_abs
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.symbols import Factor, Monomial, Symbol, indices_of, kind_of, summed_in
from svmqp.duality.writing.arranging import components, factor_order, factored, in_order

_SUM, _PRODUCT, _ATOM = range(3)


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
        raise OutsideClassError(f"applies {symbol.role} to data alone")
