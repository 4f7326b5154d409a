"""Answers and reports as HTML. Every value is escaped by the templates, so users' text stays text."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from svmqp.checker.report import Report
from svmqp.display.report import HEADINGS, LOOKS, figure, outcome
from svmqp.display.summary import bounds_text, summary_rows, summary_title
from svmqp.display.text import printable
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certificate

_INDEX = re.compile(r"_(ij|ii|[ij])\b")


def _subscripts(statement: str) -> Markup:
    """With the index of α_i or K_ij lowered. The text is escaped first."""
    return Markup(_INDEX.sub(r"<sub>\1</sub>", str(escape(printable(statement)))))


_TEMPLATES = Environment(
    loader=PackageLoader("svmqp.display"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    finalize=lambda value: value if isinstance(value, Markup) else printable(value),
)
_TEMPLATES.filters |= {"figure": figure, "outcome": outcome, "subscripts": _subscripts}
_TEMPLATES.globals |= {"looks": LOOKS, "headings": HEADINGS}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def answer_html(answer: Answer) -> str:
    return render("answer.html", title=summary_title(answer), rows=summary_rows(answer))


def report_html(report: Report) -> str:
    bounds = [f"{name}: {bounds_text(x)}" for name, x in vars(report).items() if isinstance(x, Certificate)]
    return render("report.html", report=report, notes=[*report.notes, *bounds])
