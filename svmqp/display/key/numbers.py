"""Fractions, vectors and equations in LaTeX, short enough for a page."""

import re
from collections.abc import Iterator, Sequence
from decimal import ROUND_HALF_EVEN
from fractions import Fraction

from flint import fmpq

from svmqp.display.key.document import Block, Formula
from svmqp.proof.rationals import as_fraction, decimal_text

MOST_COORDINATES = 12
_LONGEST_FRACTION = 25  # characters
_LINE = 60  # characters


def number(value: fmpq | Fraction | float) -> str:
    if isinstance(value, float):
        return r"\infty" if value > 0 else r"-\infty"
    exact = as_fraction(value) if isinstance(value, fmpq) else value
    if len(str(exact)) > _LONGEST_FRACTION:
        return rf"{{\approx}}{{{decimal(exact, 7, ROUND_HALF_EVEN)}}}"
    above, below = exact.as_integer_ratio()
    return str(above) if below == 1 else rf"{'-' * (above < 0)}\frac{{{abs(above)}}}{{{below}}}"


def vector(values: Sequence[fmpq | Fraction]) -> str:
    shown = [*map(number, values[:MOST_COORDINATES])]
    while _width(",".join(shown)) > _LINE * 3 // 4:
        shown.pop()
    shown += [r"\dots"] * (len(shown) < len(values))
    return shown[0] if len(shown) == 1 else rf"\left({', '.join(shown)}\right)"


def cells(values: Sequence[fmpq | int]) -> list[str]:
    return [f"${number(fmpq(value))}$" for value in values]


def decimal(value: Fraction, digits: int, rounding: str) -> str:
    return re.sub(r"e\+?(.*)", r" \\cdot 10^{\1}", decimal_text(value, digits, rounding))


def equals(left: str, right: str) -> str:
    return f"{left} = {right}".replace(r"= {\approx}", r"{\approx} ")


def formulas(equations: Sequence[str]) -> Iterator[Block]:
    """Side by side if they are short, and otherwise one under the other."""
    joined = r", \qquad ".join(equations)
    yield from [Formula(joined)] if _width(joined) <= _LINE else map(Formula, equations)


def _width(formula: str) -> int:
    return len(re.sub(r"\\[a-zA-Z]+|[{}_^ ]", "", formula))
