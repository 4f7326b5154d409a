"""A step's sentences and displayed formulas, laid out as text, LaTeX or Markdown."""

import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from svmqp.duality.writing.formulas import BREAK
from svmqp.duality.writing.names import as_latex, escaped
from svmqp.errors import encodable

_PAGE, _FORMULA = 100, 74  # characters
VERBATIM = "\1"  # encloses users' own text in a sentence


class Row(NamedTuple):
    """One displayed line. `head` is a word such as "minimise" if `in_words`, and otherwise a formula."""

    head: str
    body: str
    note: str = ""
    in_words: bool = False


# A paragraph, with its formulas between dollar signs, or a display.
Block = str | list[Row]


def verbatim(text: object) -> str:
    return VERBATIM + "".join(c if c.isprintable() else " " for c in str(text)) + VERBATIM


def pieces(paragraph: str) -> Iterator[tuple[str, str]]:
    """Its parts, each marked "words", "formula" or "code"."""
    for at, part in enumerate(paragraph.replace(BREAK, "").split(VERBATIM)):
        if at % 2:
            yield "code", part
        else:
            yield from ((("words", "formula")[n % 2], text) for n, text in enumerate(part.split("$")))


def _lines(formula: str) -> list[str]:
    def width(text: str) -> int:
        return len(re.sub(r"\\([Bb]ig[lr]|frac|mathrm|operatorname)|[{}_^]", "", text.replace(r"\sum", "SS")))

    lines = [""]
    for term in formula.split(BREAK):
        if lines[-1] and width(lines[-1] + term) > _FORMULA:
            lines.append("")
        lines[-1] += term
    return lines


def latex_lines(rows: list[Row]) -> list[str]:
    lines = []
    for head, body, note, in_words in rows:
        first, *others = _lines(body)
        head = rf"\text{{{head}}}\quad" if in_words and head else head.replace(BREAK, "")
        lines += [f"{head} &{'{}' * (not in_words)} {first}", *(rf"&\quad {{}}{line}" for line in others)]
        lines[-1] += rf" && \quad {note.replace(BREAK, '')}" * bool(note)
    return [as_latex(line).strip() for line in lines]


def display_latex(rows: list[Row]) -> str:
    return "\\begin{aligned}\n" + " \\\\\n".join(latex_lines(rows)) + "\n\\end{aligned}"


def _display_text(rows: list[Row]) -> str:
    heads = [row.head.replace(BREAK, "") for row in rows]
    left = max(map(len, heads))
    noted = max((len(_lines(row.body)[-1]) for row in rows if row.note), default=0)
    lines = []
    for head, row in zip(heads, rows, strict=True):
        first, *others = _lines(row.body)
        start = (f"{head:<{left}}  " if row.in_words else f"{head:>{left}} ") * bool(left)
        parts = [first, *(f"  {line}" for line in others)]
        parts[-1] = f"{parts[-1]:<{noted}}    {row.note.replace(BREAK, '')}".rstrip()
        lines += ["    " + (start if at == 0 else " " * len(start)) + part for at, part in enumerate(parts)]
    return "\n".join(lines)


def _paragraph_text(paragraph: str) -> str:
    # A formula stays on one line.
    kept = "".join(t.replace(" ", "\xa0") if kind == "formula" else t for kind, t in pieces(paragraph))
    return textwrap.fill(kept, _PAGE, break_long_words=False, break_on_hyphens=False).replace("\xa0", " ")


def _paragraph_typeset(paragraph: str, markdown: bool) -> str:
    def code(text: str) -> str:
        return f"`{text.replace('`', chr(39))}`" if markdown else rf"\texttt{{{escaped(text)}}}"

    styles: dict[str, Callable[[str], str]] = {
        "words": str,
        "formula": lambda text: f"${as_latex(text)}$",
        "code": code,
    }
    return "".join(styles[kind](text) for kind, text in pieces(paragraph))


def as_text(blocks: list[Block]) -> str:
    return "\n\n".join(_paragraph_text(b) if isinstance(b, str) else _display_text(b) for b in blocks)


@dataclass(frozen=True, repr=False)
class Step:
    """One step of a derivation.

    Attributes
    ----------
    title : str
    text : str
        Its sentences and formulas, in Unicode.
    latex : str
        The same for the body of a LaTeX document. It needs the package amsmath.
    markdown : str
        The same, with the formulas between dollar signs.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.derive("hard_margin").steps[1].title
    'Lagrangian'
    """

    title: str
    text: str
    blocks: list[Block] = field(compare=False)  # with their formulas in LaTeX

    @property
    def latex(self) -> str:
        parts = (
            f"\n{_paragraph_typeset(b, False)}" if isinstance(b, str) else f"\\[\n{display_latex(b)}\n\\]"
            for b in self.blocks
        )
        return "\n".join(parts).strip()

    @property
    def markdown(self) -> str:
        return "\n\n".join(
            _paragraph_typeset(b, True) if isinstance(b, str) else f"$$\n{display_latex(b)}\n$$"
            for b in self.blocks
        )

    def _repr_markdown_(self) -> str:
        return f"**{self.title}**\n\n{self.markdown}"

    def __repr__(self) -> str:
        return encodable(f"{self.title}\n\n{self.text}")
