"""An optimisation problem in indexed symbols."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.functions import inverse, sign_of
from svmqp.duality.symbols import Symbol
from svmqp.errors import InputError

RESERVED = frozenset({"X", "y", "m", "d", "m_pos", "cp", "np", "objective", "constraints", "sum", "max"})
_SPELLINGS = dict.fromkeys(("lam", "lamb", "lambd", "lamda", "lmbda", "lmbd", "λ"), "lambda") | {
    "eps": "epsilon"
}
_SPELLINGS |= {"α": "alpha", "β": "beta", "γ": "gamma", "ξ": "xi", "ksi": "xi", "μ": "mu", "η": "eta"}


class OutsideClassError(InputError):
    """The problem may be sound, but its dual cannot be derived. `node` is the CVXPY object at fault."""

    def __init__(self, message: str, node: object = None) -> None:
        super().__init__(message)
        self.node = node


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

    @property
    def poly(self) -> Poly:
        return self.left - self.right

    @property
    def unknowns(self) -> list[Symbol]:
        return self.poly.having("variable", "multiplier")

    @property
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
        return sorted(self.having("variable"), key=lambda s: (("k", "", "i").index(s.axes), s.name != "b"))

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
