"""What `prove` returns."""

import math
from dataclasses import dataclass, field, fields
from decimal import ROUND_CEILING, ROUND_FLOOR
from fractions import Fraction
from typing import Any

from svmqp.data.arrays import json_ready
from svmqp.document import Block, as_latex, as_markdown
from svmqp.errors import InputError, encodable
from svmqp.optimality.answer import NOT_A_RESULT
from svmqp.proof.answer_key import AnswerKey
from svmqp.proof.rationals import decimal_text, short_text

Fractions = tuple[Fraction, ...]
Interval = tuple[Fraction | float, Fraction | float]  # an end may be ±inf
_SHOWN_VALUES = 8
_NOTEBOOK_POINTS = 40


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Proof:
    """What `prove` returns. Print it for a summary; in a notebook it is typeset as an answer key.

    The fields describe the true optimum, never the solution. One that is not rational, does not belong to the
    model or was not found is None. Vectors are tuples of Fractions. Printing shortens long fractions, and
    `to_dict` gives them in full. A notebook leaves out the key's tables above 40 points.

    Attributes
    ----------
    proved : bool
        Whether `lower` ≤ the optimum ≤ `upper` with no tolerance, and the solution agrees.
    reason : str or None
        Why not.
    objective, lower, upper : Fraction or None
        The optimal value, and bounds on it. An irrational value of `max_margin` has bounds to 30 digits.
    w, b, margin_squared, center, radius_squared, rho
        As in a `Solution`, in Fractions.
    b_interval, radius_squared_interval, rho_interval : tuple or None
        Every optimal b, R² or ρ. The single value is the midpoint, or the finite end. None if a bound such
        as ε ≥ 0 excludes a part of the interval.
    alpha, slack : tuple of Fraction, or None
        Over all points. An optimal α need not be unique, so it may differ from the solution's. For up to 40
        points it is a vertex of the optimal set, which keeps its fractions short.
    variables : dict or None
        Of a variant or your own primal, by name: w or c, and each variable that is one number.
    discrepancy : float or None
        The solution's largest relative error.
    formulation : str
    notes : tuple of str
        How the problem was read.

    Examples
    --------
    >>> import svmqp
    >>> proof = svmqp.prove(svmqp.solve("hard_margin", [0, 3], [-1, 1]))
    >>> proof.w, proof.b
    ((Fraction(2, 3),), Fraction(-1, 1))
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
    variables: dict[str, Fraction | Fractions] | None = None
    discrepancy: float | None = None
    notes: tuple[str, ...] = ()
    working: AnswerKey | None = field(default=None, metadata=NOT_A_RESULT)

    def __bool__(self) -> bool:
        return self.proved

    def to_dict(self) -> dict[str, Any]:
        """Every field, fit for JSON. A fraction is the text "43/18", in full."""
        return json_ready({item.name: getattr(self, item.name) for item in fields(self) if not item.metadata})

    def to_latex(self, *, standalone: bool = True) -> str:
        r"""An answer key, which shows how to find the optimum. One pass of pdflatex typesets it, on A4.

        It has the primal, the Gram matrix, the dual with its numbers, the multipliers that are free, their
        linear system, the check of each point, and then w, b and f(x). The letters are those of `derive`.
        Points are numbered from 1, and those of weight 0 are left out.

        Above 12 points, the Gram matrix is cut and the dual stays a formula. The system is left out above 12
        free multipliers. A fraction with 10 digits or more is rounded, and marked with ≈. Under the Gaussian
        kernel, the method is shown for up to 12 points, on rounded values.

        Parameters
        ----------
        standalone : bool, default True
            Whether to give a whole document. Without it, yours must load `amsmath`.

        Returns
        -------
        str

        Examples
        --------
        >>> import svmqp
        >>> proof = svmqp.prove(svmqp.solve("hard_margin", [0, 3], [-1, 1]))
        >>> r"w = \frac{2}{3}" in proof.to_latex()
        True
        """
        return as_latex(key_blocks(self), standalone=standalone) + "\n"

    def to_markdown(self) -> str:
        """The answer key of `to_latex`, with its formulas between dollar signs.

        Returns
        -------
        str

        Examples
        --------
        >>> import svmqp
        >>> key = svmqp.prove(svmqp.solve("hard_margin", [0, 3], [-1, 1])).to_markdown()
        >>> [line[4:] for line in key.splitlines() if line.startswith("#")]
        ['Problem', 'Gram matrix', 'Dual', 'Support vectors', 'Linear system', 'Check', 'Answer']
        """
        return as_markdown(key_blocks(self)) + "\n"

    def to_html(self) -> str:
        """The answer key of `to_latex` as one page, which needs no network and no script.

        Returns
        -------
        str

        Examples
        --------
        >>> import svmqp
        >>> "<math" in svmqp.prove(svmqp.solve("hard_margin", [0, 3], [-1, 1])).to_html()
        True
        """
        from svmqp.display.html import document_html

        return document_html(f"Answer key: {self.formulation}", key_blocks(self))

    def _repr_markdown_(self) -> str | None:
        """A proof that failed is shown as text, which gives the reason."""
        return as_markdown(key_blocks(self, _NOTEBOOK_POINTS)) + "\n" if self.proved else None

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
        # Rounded outwards, so that what is printed is a bound too.
        bounds = (
            f"in [{decimal_text(self.lower, 17, ROUND_FLOOR)}, {decimal_text(self.upper, 17, ROUND_CEILING)}]"
        )
        rows = {
            "objective": bounds if self.objective is None else short_text(self.objective),
            "w": _listed(self.w),
            "b": _offset(self.b, self.b_interval),
            "margin²": self.margin_squared and short_text(self.margin_squared),
            "center": _listed(self.center),
            "radius²": _offset(self.radius_squared, self.radius_squared_interval),
            "rho": _offset(self.rho, self.rho_interval),
        }
        for name, value in (self.variables or {}).items():
            if not rows.get(name) and isinstance(value, Fraction):
                rows[name] = short_text(value)
        rows["alpha"] = _listed(self.alpha)
        return [(name, str(text)) for name, text in rows.items() if text]


def key_blocks(proof: Proof, most_points: float = math.inf) -> list[Block]:
    """Its answer key, for a larger document. The headings are of level 3."""
    if proof.working is None:
        raise InputError(f"There is no answer key, because the optimum was not found. {proof.reason}")
    return proof.working.document(proof, most_points)


def _listed(values: Fractions | None) -> str | None:
    if values is None:
        return None
    shown = values if len(values) <= 2 * _SHOWN_VALUES else values[:_SHOWN_VALUES]
    texts = [str(value) if len(str(value)) <= 20 else f"≈{float(value):.7g}" for value in shown]
    return f"({', '.join(texts)}{f', … {len(values):,} in all' if len(shown) < len(values) else ''})"


def _offset(value: Fraction | None, interval: Interval | None) -> str | None:
    if value is None:
        return None
    interval = interval or (value, value)
    ends = ", ".join(map(short_text, interval))
    return short_text(value) + (f", or anything in [{ends}]" if interval[0] != interval[1] else "")
