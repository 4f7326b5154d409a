"""An optimisation problem in indexed symbols, and its standard form.

In the standard form, each piecewise loss gets a slack variable, and the argument of a square or of a
smooth loss gets a name.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

from svmqp.duality.algebra import (
    FEATURE,
    FEATURE_K,
    LABEL,
    ONE,
    SIZES,
    ZERO,
    Poly,
    Symbol,
    as_piecewise,
    axes_rank,
    by_class,
    collect,
    has_rows,
    inverse,
    is_curved,
    lone_symbol,
    loss_of,
    norm,
    power,
    sign_of,
    spelled_out,
    square,
)
from svmqp.duality.envelope import NoEnvelopeError, as_sum, has_parabola
from svmqp.errors import InputError
from svmqp.optimality.losses import PIECEWISE, Loss, loss_named

RESERVED = frozenset({"X", "y", "m", "d", "m_pos", "cp", "np", "objective", "constraints", "sum", "max"})
RESERVED |= {size.name for size in SIZES.values()}
_SPELLINGS = dict.fromkeys(("lam", "lamb", "lambd", "lamda", "lmbda", "lmbd", "λ"), "lambda") | {
    "eps": "epsilon"
}
_SPELLINGS |= {"α": "alpha", "β": "beta", "γ": "gamma", "ξ": "xi", "ksi": "xi", "μ": "mu", "η": "eta"}
_MAXIMA = ("max", "largest")


class OutsideClassError(InputError):
    """The problem may be sound, but its dual cannot be derived. `node` is the CVXPY object at fault."""

    def __init__(self, message: str, node: object = None) -> None:
        super().__init__(message)
        self.node = node


class MisfitError(Exception):
    """The dual can be derived, but does not have the common shape. The message says why."""


@dataclass(frozen=True)
class Bound:
    symbol: Symbol
    is_upper: bool
    value: Poly


@dataclass(frozen=True)
class Constraint:
    """left ≤ right, or left = right. In a dual, `origin` is the variable or multiplier that it comes from."""

    left: Poly
    right: Poly = ZERO
    equality: bool = False
    origin: Symbol | None = None
    label: str = field(default="", compare=False)  # that of the CVXPY constraint

    @cached_property
    def poly(self) -> Poly:
        return self.left - self.right

    @property
    def unknowns(self) -> list[Symbol]:
        return self.poly.having("variable", "multiplier")

    @cached_property
    def bound(self) -> Bound | None:
        """If it bounds each entry of one unknown by data. An equality counts as an upper bound."""
        if len(self.unknowns) != 1 or self.poly.axes != self.unknowns[0].axes:
            return None
        parts = self.poly.linear_in(self.unknowns[0])
        if parts is None or not sign_of(parts[0]):
            return None
        return Bound(self.unknowns[0], self.equality or sign_of(parts[0]) > 0, -parts[1] * inverse(parts[0]))

    def map(self, change: Callable[[Poly], Poly]) -> "Constraint":
        return replace(self, left=change(self.left), right=change(self.right))

    def substitute(self, values: dict[Symbol, Poly]) -> "Constraint":
        return self.map(lambda poly: poly.substitute(values))


@dataclass(frozen=True)
class Problem:
    minimises: bool
    objective: Poly
    constraints: tuple[Constraint, ...]

    @property
    def cost(self) -> Poly:
        return self.objective if self.minimises else -self.objective

    @property
    def polys(self) -> list[Poly]:
        return [self.objective, *(side for item in self.constraints for side in (item.left, item.right))]

    @property
    def symbols(self) -> list[Symbol]:
        return list(dict.fromkeys(symbol for poly in self.polys for symbol in poly.symbols))

    def having(self, *roles: str) -> list[Symbol]:
        return [symbol for symbol in self.symbols if symbol.role in roles]

    @property
    def variables(self) -> list[Symbol]:
        """Vectors of features, then numbers, then one for each point: w, b, ξ."""
        return sorted(self.having("variable"), key=lambda s: (axes_rank(s.axes), s.name != "b"))

    def map(self, change: Callable[[Poly], Poly]) -> "Problem":
        return Problem(self.minimises, change(self.objective), tuple(c.map(change) for c in self.constraints))

    def substitute(self, values: dict[Symbol, Poly]) -> "Problem":
        return self.map(lambda poly: poly.substitute(values))


def spoken(name: str) -> str:
    """The letter that a name stands for, so that two spellings of λ count as one."""
    return _SPELLINGS.get(name, name.strip("_") or name)


class Names:
    """Hands out names that nothing else has."""

    def __init__(self, taken: set[str]) -> None:
        self.taken = set(RESERVED | taken)

    def fresh(self, *wanted: str) -> str:
        numbered = (f"{wanted[0]}{number}" for number in range(2, len(self.taken) + 3))
        name = next(name for name in (*wanted, *numbered) if spoken(name) not in map(spoken, self.taken))
        self.taken.add(name)
        return name


@dataclass(frozen=True)
class Rewrite:
    """`kind` names the rule. The new `variable` stands for `replaced`, or comes in with it."""

    kind: str
    replaced: Poly
    variable: Symbol | None = None


def standard_form(problem: Problem, names: Names) -> tuple[Problem, list[Rewrite]]:
    """An equivalent problem that holds only norms, and squares and smooth losses of one variable."""
    rewrites: list[Rewrite] = []
    while found := (
        _envelope(problem)
        or _log_sum_exp(problem, names)
        or _argument(problem, names, rewrites)
        or _split(problem)
        or _radius(problem)
        or _masked(problem, names)
        or _slack(problem, names)
        or _least_of(problem, names)
        or _residual(problem, names)
    ):
        problem = found[0]
        rewrites.append(found[1])
    for symbol in problem.having("norm"):
        if _functions_in(symbol.args[0]):
            raise OutsideClassError("has a norm of a norm or of a square")
    return replace(problem, constraints=tuple(dict.fromkeys(problem.constraints))), rewrites


def _varying(problem: Problem, *roles: str) -> list[Symbol]:
    return [symbol for symbol in problem.having(*roles) if not symbol.is_data]


def _envelope(problem: Problem) -> tuple[Problem, Rewrite] | None:
    for symbol in filter(has_parabola, problem.symbols):
        try:
            return _with(problem, symbol, as_sum(symbol)), Rewrite("envelope", Poly.of(symbol))
        except NoEnvelopeError as error:
            cause = "their order depends on the data" if error.unknown else "they are not those of one score"
            raise OutsideClassError(
                f"has a maximum of squares and other pieces, and {cause}. Write it as a sum of pos, square "
                "and huber"
            ) from None
    return None


def require_an_order(problem: Problem) -> None:
    """A parameter that decides the order of the pieces of a maximum must be read as its value."""
    for symbol in filter(has_parabola, problem.symbols):
        try:
            as_sum(symbol)
        except NoEnvelopeError as error:
            for found in error.unknown.having("data"):
                if not (found.axes or found.code or found.name in RESERVED):
                    raise OutsideClassError(f"has a maximum whose pieces depend on {found.name}") from None


def _split(problem: Problem) -> tuple[Problem, Rewrite] | None:
    """max(a, b) ≤ c says a ≤ c and b ≤ c."""
    for at, constraint in enumerate(problem.constraints):
        outer = {factor.symbol for monomial in constraint.poly.terms for factor in monomial}
        maxima = [symbol for symbol in outer if symbol.role in _MAXIMA and not symbol.is_data]
        if len(maxima) != 1 or not constraint.poly.linear_in(maxima[0]):
            continue
        axes = constraint.poly.axes + maxima[0].over
        if (FEATURE in axes and has_rows(axes)) or len(set(axes)) < len(axes):
            continue
        if any(maxima[0] in symbol.within[1:] for symbol in outer):
            continue
        pieces = (constraint.substitute({maxima[0]: arg}) for arg in maxima[0].args)
        constraints = (*problem.constraints[:at], *pieces, *problem.constraints[at + 1 :])
        return replace(problem, constraints=constraints), Rewrite("split", Poly.of(maxima[0]))
    return None


def _radius(problem: Problem) -> tuple[Problem, Rewrite] | None:
    """‖w‖² ≤ r² says ‖w‖ ≤ r. If w is squared nowhere else, the dual would divide by a multiplier."""
    for symbol in (symbol for symbol in problem.variables if symbol.axes == FEATURE):
        w, terms = Poly.of(symbol), (term for poly in problem.polys for term in poly.each())
        squared, uses = square(w).sum(FEATURE_K), sum(is_curved(t) and symbol in t.symbols for t in terms)
        for item in (item for item in problem.constraints if item.left == squared and uses == 1):
            if item.right.is_data and not item.right.free and sign_of(item.right) > 0:
                new = replace(item, left=norm(w, "2", FEATURE), right=power(item.right, Fraction(1, 2)))
                constraints = tuple(new if each is item else each for each in problem.constraints)
                return replace(problem, constraints=constraints), Rewrite("radius", squared)
    return None


def _new(axes: str, names: Names, *wanted: str) -> Symbol:
    if FEATURE in axes and has_rows(axes):
        raise OutsideClassError("needs a slack variable for every feature of every point")
    return Symbol(names.fresh(*wanted), "variable", axes)


def _with(problem: Problem, replaced: Symbol, value: Poly, *constraints: Constraint) -> Problem:
    problem = problem.substitute({replaced: value})
    return replace(problem, constraints=(*problem.constraints, *constraints))


def _log_sum_exp(problem: Problem, names: Names) -> tuple[Problem, Rewrite] | None:
    """log Σ exp s_r is the least value of t − 1 + Σ exp(s_r − t) over t."""
    for symbol in problem.having("log_sum_exp"):
        level = _new(symbol.axes, names, "t", "s")
        value = loss_of(loss_named("exp"), symbol.args[0] - level).sum(f"{symbol.over}0") + level - 1
        return _with(problem, symbol, value), Rewrite("log_sum_exp", Poly.of(symbol), level)
    return None


def _argument(problem: Problem, names: Names, done: list[Rewrite]) -> tuple[Problem, Rewrite] | None:
    """f(t) becomes f(e). If f is monotone, then e needs a bound on one side only, like a slack."""
    for symbol in problem.having("loss"):
        if any(item.kind == "loss" and item.variable == lone_symbol(symbol.args[0]) for item in done):
            continue
        loss, arg = _unwrapped(symbol)
        low, high = loss.domain  # the range of its slope
        side = 1 if low >= 0 else -1 if high <= 0 else 0
        curved = [f.symbol for m in arg.terms for f in m if not f.symbol.is_data and not f.symbol.is_atomic]
        if not side and is_curved(arg):  # by DCP, f is monotone on the values that t takes
            side = sign_of(arg.derivative(curved[0])) if curved else 0
            if not side:
                raise OutsideClassError("has a smooth loss of a term that is not plainly convex or concave")
        new = _new(symbol.axes, names, "e", "r")
        definition = Constraint(Poly.of(new), arg) if side < 0 else Constraint(arg, Poly.of(new), not side)
        return _with(problem, symbol, loss_of(loss, Poly.of(new)), definition), Rewrite("loss", arg, new)
    return None


def _unwrapped(symbol: Symbol) -> tuple[Loss, Poly]:
    """[t]₊ᵖ and |t|ᵖ have rows of their own, so they need no slack."""
    assert symbol.loss is not None
    (name, args), exponent = as_piecewise(lone_symbol(symbol.args[0])), symbol.loss.key[1]
    if name in ("pos", "abs") and (exponent or 0) > 1:
        return loss_named(f"{name}_power", exponent), args[0]
    return symbol.loss, symbol.args[0]


def _masked(problem: Problem, names: Names) -> tuple[Problem, Rewrite] | None:
    """With a mask M of 0 and 1, M g² is the square of e = M g. Without e, the dual would divide by M."""
    cost = problem.objective
    for symbol in (s for s in cost.having("square", "variable") if has_rows(s.axes) and not s.is_data):
        g, squared, weight = Poly.of(symbol), Poly.of(symbol), cost.derivative(symbol)
        if symbol.role == "square":
            (g,) = symbol.args
        else:
            squared, weight = square(g), weight.derivative(symbol) * Fraction(1, 2)
        (outer, rest), (inner, g) = _mask_in(weight), _mask_in(g)
        if weight and weight.is_data and outer * inner != ONE:
            error = _new(symbol.axes, names, "e", "r")
            arg, definition = _defined(error, g, outer * inner)
            cost += (rest * square(Poly.of(error)) - weight * squared).sum(*symbol.indices)
            changed = Problem(problem.minimises, cost, (*problem.constraints, definition))
            return changed, Rewrite("residual", arg, error)
    return None


def _mask_in(poly: Poly) -> tuple[Poly, Poly]:
    """A factor M or 1 − M, or else 1; and the other factor. One class is a mask too."""
    whole = spelled_out(poly)
    for symbol in (symbol for symbol in whole.symbols if symbol.is_mask or symbol == LABEL):
        mask = by_class(ONE, ZERO) if symbol == LABEL else Poly.of(symbol)
        parts = collect(whole, Poly.of(symbol).monomial.__contains__)
        for factor in (mask, ONE - mask):
            rest = Poly((m, part.terms.get(factor.monomial, 0) / factor.lead) for m, part in parts.items())
            if rest * factor == whole:
                return factor, rest
    return ONE, poly


def _slack(problem: Problem, names: Names) -> tuple[Problem, Rewrite] | None:
    # The problem follows DCP, so it gains nothing from a slack above the maximum.
    for symbol in _varying(problem, *_MAXIMA):
        slack = _new(
            symbol.axes, names, *(("xi", "xi_star", "zeta") if has_rows(symbol.axes) else ("s", "t"))
        )
        bounded = _with(problem, symbol, Poly.of(slack), Constraint(Poly.of(symbol), Poly.of(slack)))
        return bounded, Rewrite("slack", Poly.of(symbol), slack)
    return None


def _least_of(problem: Problem, names: Names) -> tuple[Problem, Rewrite] | None:
    for symbol in _varying(problem, *PIECEWISE):
        if least_of := PIECEWISE[symbol.role].least_of:
            new = _new(symbol.axes, names, "q", "s")
            value = least_of(Poly.of(new), *symbol.args)
            return _with(problem, symbol, value), Rewrite("least", Poly.of(symbol), new)
    return None


def _residual(problem: Problem, names: Names) -> tuple[Problem, Rewrite] | None:
    for symbol in _varying(problem, "square"):
        (arg,) = symbol.args
        variables = arg.having("variable")
        if not _functions_in(arg) and len(variables) == 1 and arg.linear_in(variables[0]):
            continue
        error = _new(symbol.axes, names, "e", "r")
        arg, definition = _defined(error, arg)
        return _with(problem, symbol, square(Poly.of(error)), definition), Rewrite("residual", arg, error)
    return None


def _functions_in(poly: Poly) -> list[Symbol]:
    return [symbol for symbol in poly.symbols if not symbol.is_atomic and not symbol.is_data]


def _defined(error: Symbol, arg: Poly, mask: Poly = ONE) -> tuple[Poly, Constraint]:
    """What the variable stands for, if its square replaces that of `arg`, and its constraint."""
    if curved := _functions_in(arg):  # a convex function that is never negative, or its negative
        arg = arg * (sign_of(arg.derivative(curved[0])) or 1)
    return mask * arg, Constraint(mask * arg, Poly.of(error), equality=not curved)
