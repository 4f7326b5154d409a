"""The table of losses. A new loss is one row: `derive`, the certificate and the engine follow from it.

A row of `LOSSES` is a smooth convex function f, with its conjugate f*(a) = the maximum over t of a t − f(t).
A term c f(t) of a primal gives its dual a multiplier α, the term −c f*(α/c), and bounds that keep α/c where
f* is finite. At the optimum α = c f′(t).

A row of `PIECEWISE` is made of linear and quadratic pieces. It says how to write it with a slack variable, so
its conjugate is derived: that is the bounds and the diagonal term of a `Program`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, reduce
from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from svmqp.data.arrays import Vector

Entrywise: TypeAlias = Callable[[Vector], Vector]


class Formula(NamedTuple):
    """A function of `$x`, as text, LaTeX and CVXPY source. Put a name or a bracketed expression for `$x`."""

    text: str
    latex: str
    source: str


@dataclass(frozen=True, eq=False)
class Piecewise:
    """A function of t and of its `constants`. `terms` and `least_of` get formulas, and not arrays."""

    value: Callable[..., Vector]
    written: str  # with `$x` for the list of its arguments, in brackets
    terms: Callable[..., tuple[Any, ...]] | None = None  # it is `sign` times the largest of these,
    least_of: Callable[..., Any] | None = None  # or the least value of this over q, which is never negative
    reason: str = ""  # the same in words, for a derivation
    source: tuple[str, str] | None = None  # in CVXPY and in NumPy, if a dual can hold it
    constants: tuple[str, ...] = ()  # the attributes of CVXPY's atom that hold them
    sign: int = 1


def _huber(t: Vector, M: Vector) -> Vector:
    inner = np.minimum(np.abs(t), M)
    return inner * (2 * np.abs(t) - inner)


# By the name of CVXPY's atom. Every row ends as linear constraints and squares.
PIECEWISE = {
    "square": Piecewise(lambda t: t**2, "($x)", source=("cp.square({})", "np.square({})")),
    "pos": Piecewise(
        lambda t: np.maximum(t, 0),
        "[$x]₊",
        terms=lambda t: (t, 0),
        source=("cp.pos({})", "np.maximum({}, 0)"),
    ),
    "abs": Piecewise(
        np.abs,
        "|$x|",
        terms=lambda t: (t, -t),
        reason="$|a| ≤ r$ says $a ≤ r$ and $−a ≤ r$.",
        source=("cp.abs({})", "np.abs({})"),
    ),
    "maximum": Piecewise(
        lambda *t: reduce(np.maximum, t),
        "max($x)",
        terms=lambda *t: t,
        source=("cp.maximum({}, {})", "np.maximum({}, {})"),
    ),
    "minimum": Piecewise(
        lambda *t: reduce(np.minimum, t), "min($x)", terms=lambda *t: tuple(-each for each in t), sign=-1
    ),
    "huber": Piecewise(
        _huber,
        "huber($x)",
        least_of=lambda q, t, M: (t - q) ** 2 + 2 * M * abs(q),
        reason="The Huber loss of $a$ with width $M$ is the least value of $(a − q)² + 2M|q|$ over $q$",
        constants=("M",),
    ),
    # Only a dual has it. With CVXPY it is in a square or a norm, where its sign is lost.
    "shrink": Piecewise(
        lambda t, r: t - np.clip(t, -r, r),
        "S($x)",
        reason="$S(a, r)$ moves each coordinate of $a$ towards 0 by $r$, and stops at 0.",
        source=("cp.pos(cp.abs({0}) - {1})", "(np.sign({0}) * np.maximum(np.abs({0}) - {1}, 0))"),
    ),
}


@dataclass(frozen=True, eq=False)
class Loss:
    """One row. Each function is for arguments within its domain, where it may be infinite at an end."""

    key: tuple[str, Fraction | None]  # the arguments of `loss_named`
    value: Entrywise  # f
    slope: Entrywise  # f′
    curvature: Entrywise  # f″
    conjugate: Entrywise  # f*
    domain: tuple[float, float]  # of f*
    written: Formula
    written_slope: Formula
    written_conjugate: Formula
    argument: Entrywise  # the t at which f′(t) is this
    written_argument: tuple[str, str]  # as text and as LaTeX
    least_argument: float = -inf  # f is +∞ below this
    conjugate_factor: Fraction = Fraction(1)  # f* is this times `written_conjugate`
    sign: int = 1  # −1 if CVXPY's atom is concave, so that f is minus the atom

    @property
    def is_smooth(self) -> bool:
        """Whether no optimum can be at the edge of f's domain: there is no edge, or f′ is infinite there."""
        with np.errstate(divide="ignore"):
            return self.least_argument == -inf or bool(
                np.isinf(self.slope(np.array(self.least_argument, float)))
            )

    def __reduce__(self) -> tuple[object, ...]:
        return loss_named, self.key


# scipy.special has these two, but importing it would slow every command down.


def expit(t: Vector) -> Vector:
    """1/(1 + exp(−t)), without overflow."""
    small = np.exp(-np.abs(t))
    return np.where(t >= 0, 1, small) / (1 + small)


def _x_log_x(x: Vector) -> Vector:
    return x * np.log(np.where(x == 0, 1, x))


_ROWS = (
    Loss(
        ("logistic", None),
        value=lambda t: np.logaddexp(0, t),
        slope=expit,
        curvature=lambda t: expit(t) * expit(-t),
        conjugate=lambda a: _x_log_x(a) + (1 - a) * np.log1p(-np.where(a == 1, 0, a)),
        domain=(0, 1),
        argument=lambda a: np.log(a) - np.log1p(-a),
        written_argument=("log $x − log(1 − $x)", r"\log $x - \log(1 - $x)"),
        written=Formula("log(1 + exp($x))", r"\log(1 + \exp($x))", "cp.logistic($x)"),
        written_slope=Formula("1/(1 + exp(−$x))", r"\frac{1}{1 + \exp(-$x)}", "1 / (1 + np.exp(-$x))"),
        written_conjugate=Formula(
            "$x log $x + (1 − $x) log(1 − $x)",
            r"$x \log $x + (1 - $x) \log(1 - $x)",
            "-cp.entr($x) - cp.entr(1 - $x)",
        ),
    ),
    Loss(
        ("exp", None),
        value=np.exp,
        slope=np.exp,
        curvature=np.exp,
        conjugate=lambda a: _x_log_x(a) - a,
        domain=(0, inf),
        argument=np.log,
        written_argument=("log $x", r"\log $x"),
        written=Formula("exp($x)", r"\exp($x)", "cp.exp($x)"),
        written_slope=Formula("exp($x)", r"\exp($x)", "np.exp($x)"),
        written_conjugate=Formula("$x log $x − $x", r"$x \log $x - $x", "-cp.entr($x) - $x"),
    ),
    Loss(
        ("entr", None),
        value=_x_log_x,
        slope=lambda t: 1 + np.log(t),
        curvature=lambda t: 1 / t,
        conjugate=lambda a: np.exp(a - 1),
        domain=(-inf, inf),
        argument=lambda a: np.exp(a - 1),
        written_argument=("exp($x − 1)", r"\exp($x - 1)"),
        written=Formula("$x log $x", r"$x \log $x", "-cp.entr($x)"),
        written_slope=Formula("1 + log $x", r"1 + \log $x", "1 + np.log($x)"),
        written_conjugate=Formula("exp($x − 1)", r"\exp($x - 1)", "cp.exp($x - 1)"),
        least_argument=0,
        sign=-1,
    ),
    Loss(
        ("log", None),
        value=lambda t: -np.log(t),
        slope=lambda t: -1 / t,
        curvature=lambda t: 1 / t**2,
        conjugate=lambda a: -1 - np.log(-a),
        domain=(-inf, 0),
        argument=lambda a: -1 / a,
        written_argument=("1/(−$x)", "1/(-$x)"),
        written=Formula("−log $x", r"-\log $x", "-cp.log($x)"),
        written_slope=Formula("−1/$x", "-1/$x", "-1 / $x"),
        written_conjugate=Formula("−1 − log(−$x)", r"-1 - \log(-$x)", "-1 - cp.log(-$x)"),
        least_argument=0,
        sign=-1,
    ),
)
LOSSES = {row.key[0]: row for row in _ROWS}  # by the name of CVXPY's atom

_BASES: dict[str, tuple[Entrywise, Formula]] = {
    "itself": (lambda t: t, Formula("$x", "{$x}", "$x")),
    "minus": (lambda t: 0.0 - t, Formula("(−$x)", "(-$x)", "-$x")),
    "pos": (lambda t: np.maximum(t, 0), Formula("[$x]₊", "[$x]_+", "cp.pos($x)")),
    # For a multiplier α ≥ 0. A solver's α can be just below 0, where a power has no value.
    "rounded": (lambda t: np.maximum(t, 0), Formula("$x", "{$x}", "cp.pos($x)")),
    "abs": (np.abs, Formula("|$x|", "|$x|", "cp.abs($x)")),
}
# For p > 1: the base in f, the base in f*, and the domain of f*.
_POWERS = {
    "power": ("itself", "pos", (-inf, inf)),
    "pos_power": ("pos", "rounded", (0, inf)),
    "abs_power": ("abs", "abs", (-inf, inf)),
}


@cache
def loss_named(name: str, exponent: Fraction | None = None) -> Loss:
    """A row of `LOSSES`, or a power with an exponent p other than 0 and 1.

    "power" is tᵖ for t ≥ 0 (`inv_pos` has p = −1), or −tᵖ if 0 < p < 1. For p > 1, "pos_power" is [t]₊ᵖ and
    "abs_power" is |t|ᵖ, which is what CVXPY's `power` means for p = 2, 4, 8, ….
    """
    return LOSSES[name] if exponent is None else _power(name, Fraction(exponent))


def _power(name: str, exponent: Fraction) -> Loss:
    """f* is a power too: (p − 1)(a/p)^q, with 1/p + 1/q = 1."""
    inner, outer, domain = _POWERS[name] if exponent > 1 else ("itself", "minus", (-inf, 0))
    (base, written), (dual_base, dual_written) = _BASES[inner], _BASES[outer]
    sign, dual_exponent = -1 if 0 < exponent < 1 else 1, exponent / (exponent - 1)
    p, q, factor = float(exponent), float(dual_exponent), sign * (exponent - 1)
    side: Entrywise = np.sign if inner == "abs" else np.ones_like
    slope = _raised(written, exponent - 1, sign * exponent)
    if abs(exponent) != 1:
        divided = f"($x/{abs(exponent)})" if exponent.denominator == 1 else f"($x/({abs(exponent)}))"
        dual_written = Formula(*(form.replace("$x", divided) for form in dual_written))
    argument = _raised(dual_written, dual_exponent - 1, Fraction(1))
    if inner == "abs":
        signs = ("{} sign($x)", r"{} \operatorname{{sign}}($x)", "cp.multiply({}, np.sign($x))")
        slope, argument = (Formula(*map(str.format, signs, form)) for form in (slope, argument))
    return Loss(
        (name, exponent),
        value=lambda t: sign * base(t) ** p,
        slope=lambda t: sign * p * side(t) * base(t) ** (p - 1),
        curvature=lambda t: sign * p * (p - 1) * np.where(t > 0, 1, inner == "abs") * np.abs(t) ** (p - 2),
        conjugate=lambda a: float(factor) * (dual_base(a) / abs(p)) ** q,
        domain=domain,
        argument=lambda a: side(a) * (dual_base(a) / abs(p)) ** (q - 1),
        written_argument=argument[:2],
        written=_raised(written, exponent, Fraction(sign)),
        written_slope=slope,
        written_conjugate=_raised(dual_written, dual_exponent, Fraction(1)),
        conjugate_factor=factor,
        least_argument=0 if inner == "itself" else -inf,
        sign=sign,
    )


def _raised(base: Formula, exponent: Fraction, factor: Fraction) -> Formula:
    number = f"{factor} " if factor.denominator == 1 else f"({factor}) "
    times = number.removesuffix("1 ") if abs(factor) == 1 else number
    size, text, latex = abs(exponent), base.text, base.latex
    if size == Fraction(1, 2):
        text, latex = f"√{text}", rf"\sqrt{{{latex}}}"
    elif size != 1:
        text, latex = text + ("²" if size == 2 else f"^({size})"), f"{latex}^{{{size}}}"
    before = times if exponent > 0 else f"{number.strip()}/"
    return Formula(
        f"{before}{text}".replace("-", "−"),
        f"{before}{latex}",
        f"{times.replace(' ', ' * ')}cp.power({base.source}, {exponent})",
    )
