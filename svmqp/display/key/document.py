"""A short mathematical document, written once and rendered as LaTeX or as Markdown.

Text is plain ASCII, with mathematics between dollar signs. Users' own words go in a `Verbatim`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from svmqp.display.text import printable

_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath,longtable}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
"""


class Verbatim(str):
    """Text in which nothing is markup."""


class Heading(str):
    pass


class Formula(str):
    pass


@dataclass(frozen=True)
class Table:
    columns: dict[str, list[str]]  # by heading


Paragraph: TypeAlias = list[str]
Block: TypeAlias = Heading | Formula | Table | Paragraph


def as_latex(blocks: Iterable[Block], *, standalone: bool) -> str:
    body = "\n\n".join(map(_latex, blocks)) + "\n"
    return f"{_PREAMBLE}\\begin{{document}}\n\n{body}\n\\end{{document}}\n" if standalone else body


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def _latex(block: Block) -> str:
    if isinstance(block, Heading):
        return rf"\subsection*{{{block}}}"
    if isinstance(block, Formula):
        return f"\\[\n{block}\n\\]"
    if isinstance(block, Table):
        head, *rows = (" & ".join(row) + r" \\" for row in _rows(block))
        start = rf"{{\renewcommand{{\arraystretch}}{{1.4}}\begin{{longtable}}{{{'c' * len(block.columns)}}}"
        return "\n".join(
            [start, rf"\hline {head} \hline \endhead \hline \endfoot", *rows, r"\end{longtable}}"]
        )
    return "".join(_typewriter(part) if isinstance(part, Verbatim) else part for part in block)


def _markdown(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {block}"
    if isinstance(block, Formula):
        return f"$$\n{block}\n$$"
    if isinstance(block, Table):
        head, *rows = (f"| {' | '.join(row)} |" for row in _rows(block))
        return "\n".join([head, "|:-:" * len(block.columns) + "|", *rows])
    return "".join(_code(part) if isinstance(part, Verbatim) else part for part in block)


def _rows(table: Table) -> list[Sequence[str]]:
    return [list(table.columns), *zip(*table.columns.values(), strict=True)]


def _typewriter(text: str) -> str:
    """pdfLaTeX has the letters of Latin-1. Any other is spelled as Python would."""
    known = "".join(c if c.isascii() or ("À" <= c <= "ÿ" and c.isalpha()) else ascii(c)[1:-1] for c in text)
    return r"\texttt{" + re.sub(r"[!-/:-@\[-`{-~]", _symbol, printable(known)) + "}"


def _symbol(found: re.Match[str]) -> str:
    return rf"{{\char{ord(found[0])}}}"


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
