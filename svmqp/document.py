"""A mathematical document, written once and laid out as text, Markdown or LaTeX.

A document is a list of blocks. A paragraph is a string, with its formulas between dollar signs and users' own
words in `verbatim`. A formula may be typed as it reads, α_i ≤ C, and may hold LaTeX where it is only typeset.
display/html.py lays out the same blocks as HTML.
"""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

BREAK = "\0"  # where a long formula may go on to the next line
_VERBATIM = "\1"  # encloses users' own text
_PAGE, _FORMULA = 100, 74  # characters
_TABLE_ROWS = 20  # of one tabular, which cannot go on to the next page
_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\emergencystretch}{3em}
"""
GREEK = {
    name: unicodedata.lookup(f"GREEK SMALL LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")
    for name in (
        *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "kappa", "lambda"),
        *("mu", "nu", "xi", "pi", "rho", "sigma", "tau", "phi", "chi", "psi", "omega"),
    )
}
_COMMANDS = {letter: f"\\{name} " for name, letter in GREEK.items()} | {
    **{"ε": r"\varepsilon ", "φ": r"\varphi ", "−": "-", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne "},
    **{"‖": r"\Vert ", "⟨": r"\langle ", "⟩": r"\rangle ", "∞": r"\infty ", "±": r"\pm ", "…": r"\dots "},
    **{"²": "^2", "½": r"\tfrac12 ", "∂": r"\partial ", "⇒": r"\Rightarrow ", "·": r"\cdot "},
    **{"Σ": r"\sum ", "ᵀ": r"^\top ", "₊": "_+"},
    **{small: f"_{digit}" for digit, small in enumerate("₀₁₂₃₄₅₆₇₈₉")},
}


@dataclass(frozen=True)
class Heading:
    text: str
    level: int


class Row(NamedTuple):
    """One of several aligned lines. `head` is a word such as "minimise" if `in_words`, or else a formula."""

    head: str
    body: str
    note: str = ""
    in_words: bool = False


@dataclass(frozen=True)
class Table:
    columns: dict[str, list[str]]  # by heading; each heading and each cell is written like a paragraph

    @property
    def rows(self) -> list[Sequence[str]]:
        return [list(self.columns), *zip(*self.columns.values(), strict=True)]


@dataclass(frozen=True)
class Footnote:
    text: str


@dataclass(frozen=True)
class Picture:
    """LaTeX and Markdown refer to `file`, where the caller writes `png`. HTML holds the picture itself."""

    file: str  # relative to the document; letters, digits and - _ . / only
    png: bytes
    description: str  # plain words, for a reader who cannot see it


@dataclass(frozen=True)
class PageBreak:
    """What follows starts a new page on paper."""


Prose: TypeAlias = str | list[Row]  # the blocks that can be plain text too
Block: TypeAlias = Prose | Heading | Table | Footnote | Picture | PageBreak


def printable(value: object) -> str:
    """Control characters are spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def shortened(value: object, most: int) -> str:
    text = printable(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def verbatim(text: object) -> str:
    """A part of a paragraph in which nothing is markup."""
    return _VERBATIM + printable(text) + _VERBATIM


def pieces(paragraph: str) -> Iterator[tuple[str, str]]:
    """Its parts, each marked "words", "formula" or "code"."""
    for at, part in enumerate(paragraph.replace(BREAK, "").split(_VERBATIM)):
        if at % 2:
            yield "code", part
        else:
            yield from ((("words", "formula")[n % 2], text) for n, text in enumerate(part.split("$")))


def as_text(blocks: Iterable[Prose]) -> str:
    return "\n\n".join(_paragraph_text(b) if isinstance(b, str) else _rows_text(b) for b in blocks)


def _paragraph_text(paragraph: str) -> str:
    # A formula stays on one line.
    kept = "".join(t.replace(" ", "\xa0") if kind == "formula" else t for kind, t in pieces(paragraph))
    return textwrap.fill(kept, _PAGE, break_long_words=False, break_on_hyphens=False).replace("\xa0", " ")


def _rows_text(rows: list[Row]) -> str:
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


def _lines(formula: str) -> list[str]:
    def width(text: str) -> int:
        return len(re.sub(r"\\([Bb]ig[lr]|frac|mathrm|operatorname)|[{}_^]", "", text.replace(r"\sum", "SS")))

    lines = [""]
    for term in formula.split(BREAK):
        if lines[-1] and width(lines[-1] + term) > _FORMULA:
            lines.append("")
        lines[-1] += term
    return lines


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks))


def _markdown(block: Block) -> str:
    match block:
        case str():
            return _typeset(block, _code_markdown)
        case Heading(text, level):
            return f"{'#' * level} {_markdown(text)}"
        case Footnote(text):
            return f"*{_markdown(text)}*"
        case Picture(file, _, description):
            return f"![{description}]({file})"
        case PageBreak():
            return '<div style="break-after: page"></div>'
        case Table():
            head, *rows = (f"| {' | '.join(map(_markdown, row))} |" for row in block.rows)
            return "\n".join([head, "|:-:" * len(block.columns) + "|", *rows])
    return f"$$\n{aligned(rows_latex(block))}\n$$"


def _code_markdown(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def as_latex(blocks: Iterable[Block], *, standalone: bool) -> str:
    """For one pass of pdflatex. A part that is not `standalone` needs amsmath, and graphicx for a picture."""
    # A displayed formula or a table belongs to the paragraph before it.
    body = "\n".join("\n" * (not isinstance(b, list | Table)) + _latex(b) for b in blocks).strip()
    return f"{_PREAMBLE}\\begin{{document}}\n\n{body}\n\n\\end{{document}}" if standalone else body


def _latex(block: Block) -> str:
    match block:
        case str():
            return _typeset(block, _code_latex)
        case Heading(text, level):
            return rf"\{'sub' * (level > 1)}section*{{{_latex(text)}}}"
        case Footnote(text):
            return rf"\bigskip{{\footnotesize {_latex(text)}\par}}"
        case Picture(file):
            size = r"width=0.7\linewidth,height=0.4\textheight,keepaspectratio"
            return rf"\begin{{center}}\includegraphics[{size}]{{{file}}}\end{{center}}"
        case PageBreak():
            return r"\clearpage"
        case Table(columns):
            # A longtable would find the widths of its columns only in a second pass.
            head, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in block.rows)
            start = rf"\[\renewcommand{{\arraystretch}}{{1.4}}\begin{{tabular}}{{{'c' * len(columns)}}}"
            end = r"\hline \end{tabular}\]"
            parts = (rows[at : at + _TABLE_ROWS] for at in range(0, len(rows), _TABLE_ROWS))
            return "\n".join(line for part in parts for line in (start, rf"\hline {head} \hline", *part, end))
    return f"\\[\n{aligned(rows_latex(block))}\n\\]"


def _code_latex(text: str) -> str:
    """Punctuation that is markup, or that a font or a language may change, is given by its code."""

    def escaped(found: re.Match[str]) -> str:
        return f"\\{found[0]}" if found[0] in "_&" else rf"{{\char{ord(found[0])}}}"

    # LaTeX's own fonts have these letters of Latin-1. Any other is spelled as Python would.
    known = re.sub("[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]", lambda found: ascii(found[0])[1:-1], text)
    return r"\texttt{" + re.sub(r"_|[^\w .()\[\]=+*/]", escaped, known) + "}"


def _typeset(paragraph: str, code: Callable[[str], str]) -> str:
    return "".join(
        code(text) if kind == "code" else f"${formula_latex(text)}$" if kind == "formula" else text
        for kind, text in pieces(paragraph)
    )


def aligned(lines: Iterable[str]) -> str:
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def rows_latex(rows: list[Row]) -> list[str]:
    lines = []
    for head, body, note, in_words in rows:
        first, *others = _lines(body)
        head = rf"\text{{{head}}}\quad" if in_words and head else head.replace(BREAK, "")
        lines += [f"{head} &{'{}' * (not in_words)} {first}", *(rf"&\quad {{}}{line}" for line in others)]
        lines[-1] += rf" && \quad {note.replace(BREAK, '')}" * bool(note)
    return [formula_latex(line.strip()) for line in lines]


def formula_latex(formula: str) -> str:
    """Each symbol becomes its command, K_ij becomes K_{ij}, and a gap of two spaces or more a quad."""
    grouped = re.sub(r"(?<!\\)_(i[ij])\b", r"_{\1}", re.sub("  +", r"\\quad ", formula))
    return re.sub(r"(\\[a-zA-Z]+) +(?=[ _^}),]|$)", r"\1", grouped.translate(str.maketrans(_COMMANDS)))


def name_in_formula(name: str) -> str:
    """A user's name for LaTeX's mathematics. What is markup there is escaped, or else given by its code."""

    def escaped(found: re.Match[str]) -> str:
        return f"\\{found[0]}" if found[0] in "_#%&{} " else f"[U{ord(found[0]):04X}]"

    return re.sub(r"_|[^\w.()+-]", escaped, name)
