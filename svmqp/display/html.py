"""Answers, reports and documents as HTML. The templates escape every value: users' text stays text."""

import re
from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert
from markupsafe import Markup, escape

from svmqp.checker.report import Report
from svmqp.display.summary import bounds_text, summary_rows, summary_title
from svmqp.display.terminal import HEADINGS, LOOKS, figure, outcome
from svmqp.document import Block, Row, formula_latex, pieces, printable, rows_latex
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certificate

_INDEX = re.compile(r"_(ij|ii|[ij])\b")


def _subscripts(statement: str) -> Markup:
    """With the index of α_i or K_ij lowered. The text is escaped first."""
    return Markup(_INDEX.sub(r"<sub>\1</sub>", str(escape(printable(statement)))))


def _mathml(formula: str) -> Markup:
    # A user's names reach a formula only as letters and digits.
    simplified = re.sub(r"\\[Bb]ig[lr]", "", formula_latex(formula))
    simplified = simplified.replace("<", r"\lt ").replace(">", r"\gt ")
    return Markup(convert(simplified) if simplified.strip() else "")


_TEMPLATES = Environment(
    loader=PackageLoader("svmqp.display"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    finalize=lambda value: value if isinstance(value, Markup) else printable(value),
)
_TEMPLATES.filters |= {"figure": figure, "outcome": outcome, "subscripts": _subscripts, "mathml": _mathml}
_TEMPLATES.filters |= {"kind": lambda block: type(block).__name__, "base64": lambda b: b64encode(b).decode()}
_TEMPLATES.globals |= {"looks": LOOKS, "headings": HEADINGS}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def document_html(title: str, blocks: list[Block]) -> str:
    """One page that needs no other file, with the formulas in MathML."""

    def cells(rows: list[Row]) -> list[list[str]]:
        return [re.split("&+", line) for line in rows_latex(rows)]

    return render("document.html", title=title, blocks=blocks, pieces=pieces, cells=cells)


def answer_html(answer: Answer) -> str:
    return render("answer.html", title=summary_title(answer), rows=summary_rows(answer))


def report_html(report: Report) -> str:
    bounds = [f"{name}: {bounds_text(x)}" for name, x in vars(report).items() if isinstance(x, Certificate)]
    return render("report.html", report=report, notes=[*report.notes, *bounds])
