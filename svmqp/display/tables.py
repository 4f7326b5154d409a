"""Answers and reports as HTML tables, for notebooks. This needs no matplotlib."""

from dataclasses import fields
from typing import Any

from svmqp.display.summary import summary_rows, summary_title
from svmqp.display.text import html_text
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certificate

MARKS = {"confirmed": "✓", "refuted": "✗", "inconclusive": "?", "not applicable": "–"}
# Readable on a light theme and on a dark one.
_COLOURS = {"confirmed": "#00916a", "refuted": "#D55E00", "inconclusive": "#b07d00", "not applicable": "#888"}
_LEFT = "text-align:left;vertical-align:top"


def answer_html(answer: Answer) -> str:
    rows = [_cell(name, "th") + _cell(text) for name, text in summary_rows(answer)]
    return _block(_heading(summary_title(answer)), _table(rows))


def report_html(report: Any) -> str:
    header = "".join(_cell(name, "th") for name in ("check", "verdict", "measured", "limit", "statement"))
    notes = [*report.notes, *_certificates(report)]
    return _block(
        _heading(report.title),
        *(f"<p>{html_text(note)}</p>" for note in notes),
        _table([header, *map(_check_row, report.checks)]),
        _heading(f"{'ok' if report.ok else 'NOT ok'}: {report.tally}"),
    )


def _check_row(check: Any) -> str:
    verdict = f"{MARKS[check.verdict]} {check.verdict}"
    figures = ("" if value is None else f"{value:.1e}" for value in (check.measured, check.limit))
    detail = f"<br><small>{html_text(check.detail)}</small>" if check.detail else ""
    return "".join(
        [
            _cell(check.name, style="white-space:nowrap"),
            _cell(verdict, style=f"white-space:nowrap;font-weight:bold;color:{_COLOURS[check.verdict]}"),
            *(_cell(figure, style="white-space:nowrap") for figure in figures),
            f'<td style="{_LEFT}">{html_text(check.statement)}{detail}</td>',
        ]
    )


def _certificates(report: Any) -> list[str]:
    values = {item.name: getattr(report, item.name) for item in fields(report)}
    return [
        f"{name}: {value.lower:.12g} ≤ optimum ≤ {value.upper:.12g}, gap {value.gap:.1e}"
        for name, value in values.items()
        if isinstance(value, Certificate)
    ]


def _cell(text: object, tag: str = "td", style: str = "") -> str:
    return f'<{tag} style="{_LEFT};{style}">{html_text(text)}</{tag}>'


def _table(rows: list[str]) -> str:
    return "\n".join(
        ['<table style="margin-left:0;table-layout:auto">', *(f"<tr>{r}</tr>" for r in rows), "</table>"]
    )


def _heading(text: str) -> str:
    return f"<p><strong>{html_text(text)}</strong></p>"


def _block(*parts: str) -> str:
    # The classes keep MathJax from reading a $ in a label as mathematics.
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])
