"""A derivation as one HTML page, with its formulas in MathML."""

import re

from latex2mathml.converter import convert
from markupsafe import Markup

from svmqp.checker.derivation import Derivation
from svmqp.display.html import render
from svmqp.duality.writing.layout import Row, latex_lines, pieces
from svmqp.duality.writing.names import as_latex


def derivation_html(derivation: Derivation) -> str:
    return render("derivation.html", derivation=derivation, pieces=pieces, cells=_cells, mathml=_mathml)


def _cells(rows: list[Row]) -> list[list[str]]:
    return [re.split("&+", line) for line in latex_lines(rows)]


def _mathml(formula: str) -> Markup:
    # A user's names reach a formula only as letters and digits.
    simplified = re.sub(r"\\[Bb]ig[lr]", "", as_latex(formula)).replace("<", r"\lt ").replace(">", r"\gt ")
    return Markup(convert(simplified) if simplified.strip() else "")
