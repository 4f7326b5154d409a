"""What `prove` returns."""

from dataclasses import dataclass, fields
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any

from svmqp.data.json_values import json_ready
from svmqp.errors import encodable
from svmqp.optimality.exact.rationals import short_text

Fractions = tuple[Fraction, ...]
Interval = tuple[Fraction | float, Fraction | float]  # an end may be ±inf
_SHOWN_VALUES = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Proof:
    """`proved` says that lower ≤ the optimum ≤ upper with no tolerance, and that the solution agrees.

    The other fields describe the true optimum, never the solution. One that is not rational, does not
    belong to the family or was not found is None. `discrepancy` is the solution's largest relative error.
    """

    formulation: str
    proved: bool
    reason: str | None = None
    objective: Fraction | None = None
    lower: Fraction | None = None
    upper: Fraction | None = None
    w: Fractions | None = None
    b: Fraction | None = None
    b_interval: Interval | None = None
    margin_squared: Fraction | None = None
    center: Fractions | None = None
    radius_squared: Fraction | None = None
    radius_squared_interval: Interval | None = None
    rho: Fraction | None = None
    rho_interval: Interval | None = None
    alpha: Fractions | None = None
    slack: Fractions | None = None
    discrepancy: float | None = None
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.proved

    def to_dict(self) -> dict[str, Any]:
        """Every field, fit for JSON. A fraction is the text "43/18", in full."""
        return json_ready({item.name: getattr(self, item.name) for item in fields(self)})

    def __repr__(self) -> str:
        if not self.proved:
            headline = f"NOT proved. {self.reason}" + (" The true optimum:" if self.lower is not None else "")
        elif self.alpha is None:
            headline = "proved in interval arithmetic, between a feasible dual and a feasible primal point"
        else:
            headline = "proved in exact arithmetic: every KKT condition holds, with no tolerance"
        lines = [f"{self.formulation}: {headline}", *(f"  {name:<10} {text}" for name, text in self._rows())]
        if self.proved:
            lines.append(f"The solution agrees, to a relative {self.discrepancy:.1e}.")
        return encodable("\n".join([*lines, *self.notes]))

    def _rows(self) -> list[tuple[str, str]]:
        if self.lower is None or self.upper is None:
            return []
        bounds = f"in [{_rounded(self.lower, ROUND_FLOOR)}, {_rounded(self.upper, ROUND_CEILING)}]"
        rows = {
            "objective": bounds if self.objective is None else short_text(self.objective),
            "w": _listed(self.w),
            "b": _offset(self.b, self.b_interval),
            "margin²": self.margin_squared and short_text(self.margin_squared),
            "center": _listed(self.center),
            "radius²": _offset(self.radius_squared, self.radius_squared_interval),
            "rho": _offset(self.rho, self.rho_interval),
            "alpha": _listed(self.alpha),
        }
        return [(name, str(text)) for name, text in rows.items() if text]


def _rounded(value: Fraction, rounding: str) -> str:
    """Rounded outwards, so that what is printed is a bound too."""
    return f"{Context(prec=17, rounding=rounding).divide(value.numerator, value.denominator):g}"


def _listed(values: Fractions | None) -> str | None:
    if values is None:
        return None
    shown = values if len(values) <= 2 * _SHOWN_VALUES else values[:_SHOWN_VALUES]
    texts = [str(value) if len(str(value)) <= 20 else f"≈{float(value):.7g}" for value in shown]
    return f"({', '.join(texts)}{f', … {len(values):,} in all' if len(shown) < len(values) else ''})"


def _offset(value: Fraction | None, interval: Interval | None) -> str | None:
    if value is None or interval is None:
        return None
    ends = ", ".join(map(short_text, interval))
    return short_text(value) + (f", or anything in [{ends}]" if interval[0] != interval[1] else "")
