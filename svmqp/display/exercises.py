"""exercises: a small problem for each student, with its question sheet, its key and its problem file."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Integral
from pathlib import Path

from svmqp.data.arrays import as_count
from svmqp.display.declaration_latex import stated_lines
from svmqp.display.html import document_html
from svmqp.document import (
    Block,
    Footnote,
    Heading,
    PageBreak,
    Picture,
    Row,
    Table,
    as_latex,
    as_markdown,
    verbatim,
)
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.files.atomic import FilePath, replacing
from svmqp.files.problem_file import problem_text
from svmqp.formulations.table import PRIMAL_OF, Formulation, formulation_named
from svmqp.optimality.task import Parameters
from svmqp.proof.drawing import Whole, tidy_problems
from svmqp.proof.proof import Proof, key_blocks
from svmqp.solving.solution import Solution

MOST_EXERCISES = 500
_ENDINGS = {"latex": "tex", "markdown": "md", "html": "html"}
_LAYOUTS: dict[str, Callable[[str, list[Block]], str]] = {
    "tex": lambda title, blocks: as_latex(blocks, standalone=True) + "\n",
    "md": lambda title, blocks: as_markdown(blocks) + "\n",
    "html": document_html,
}
# The answer of these formulations is given in the variables and the multipliers of another.
_PRIMALS = PRIMAL_OF | {"max_margin": "hard_margin", "hinge": "soft_margin"}
_ON_A_SHEET = {
    r"\bt\b": "R²",
    r"K_ij": "⟨x_i, x_j⟩",
    r"αᵀKα": "Σ_{i,j} α_i α_j ⟨x_i, x_j⟩",
    r"K_ii": "‖x_i‖²",
    r"Σ_i (μ_i )?u_i ": r"u_i Σ_i \1",  # every point has the same penalty
}
_REMARKS = {
    "max_margin": "Dividing its $w$ and $b$ by $δ$ gives those of the first problem. Answer for the first.",
    "fuzzy": "Here $μ_i$ is the membership of point $i$ in its class.",
    "elzinga_hearn": "The sphere has the centre $c = w$, and $R² = ‖w‖² − 2ρ$.",
    "svdd_negatives": "The sphere has the centre $c$, and $R² = ρ + ‖c‖²$.",
}
_WITH = {
    "classification": ", with their classes $y_i$",
    "regression": ", with their targets $y_i$",
    "unlabelled": "",
}
_SYMBOLS = {"center": "c", "radius_squared": "R²", "rho": "ρ", "epsilon": "ε", "nu": "ν", "C": "C"}


@dataclass(frozen=True, eq=False)
class Exercise:
    """`solve(formulation, X, y, **params)` gives `solution`, and `proof` has its answer in fractions."""

    number: int
    formulation: str
    X: Whole
    y: Whole | None
    params: Parameters
    solution: Solution = field(repr=False)
    proof: Proof = field(repr=False)

    @property
    def stem(self) -> str:
        return f"{self.number:02}"

    @property
    def unknowns(self) -> list[str]:
        """What the sheet asks for, beside the multipliers."""
        family = self.solution.family
        if family.is_sphere:
            return [family.direction, "radius_squared"]
        variables = self.proof.variables or (family.direction, family.offset)
        return [name for name in ("w", "b", "rho", "epsilon") if name in variables]


class Exercises(tuple[Exercise, ...]):
    """What `exercises` returns."""

    __slots__ = ()

    def write(self, folder: FilePath, *, format: str = "latex") -> None:
        """Write the files that `exercises` lists. `format` is "latex", "markdown" or "html"."""
        ending = ending_of(format)
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise InputError(f"The output must be a folder's name, not {folder!r}.")
        files = {"answers.csv": _blank_answers(self).encode()}
        for each in self:
            text = problem_text(each.formulation, each.X, each.y, each.params)
            files[f"problems/{each.stem}.toml"] = text.encode()
        _require_no_loss(Path(folder), files)  # before the pictures, which take time
        for name, page in (("questions", _question), ("keys", _key)):
            blocks = [block for each in self for block in (PageBreak(), *page(each))][1:]
            files[f"{name}.{ending}"] = _LAYOUTS[ending](name.capitalize(), blocks).encode()
            if ending != "html":  # which holds its pictures
                files |= {block.file: block.png for block in blocks if isinstance(block, Picture)}
        _require_no_loss(Path(folder), files)
        for name, content in files.items():
            path = Path(folder, name)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot make the folder {path.parent}: {error.strerror}.") from None
            with replacing(path) as stream:
                stream.write(content)


def exercises(name: str, *, count: int = 20, seed: int = 0) -> Exercises:
    """Different small problems that can be solved by hand, one for each student.

    Each has five points in the plane, with whole coordinates. (`least_squares` has four. A regression has
    one feature and whole targets.) The variables and the multipliers are unique, with denominators of at most
    20. Some multipliers are 0, up to three are free, and some are at their upper bound, as far as the
    formulation has such bounds.

    Parameters
    ----------
    name : str
        Any formulation that `prove` solves in fractions: all but `l1_margin`, `logistic` and those for many
        classes. The kernel is linear.
    count : int, default 20
        At most 500. A larger count adds problems at the end, and changes none.
    seed : int, default 0
        The same name and seed give the same problems on every computer.

    Returns
    -------
    sequence
        Each item has `X`, `y` (None without labels), `params`, `solution`, `proof` and its `number`, from 1.
        The sequence's `write(folder, format="latex")`, or "markdown" or "html", writes these files. If one
        exists with other content, it writes nothing.

        - `questions.tex` and `pictures/`: a page for each problem, with no answers.
        - `keys.tex` and `key-pictures/`: the method and the answer of each.
        - `problems/01.toml`, …: the problem files, with no answers.
        - `answers.csv`: a blank table for `svmqp mark`.

    Examples
    --------
    >>> import svmqp
    >>> sheet = svmqp.exercises("soft_margin", count=2, seed=1)
    >>> first = sheet[0]
    >>> first.X.shape, first.params
    ((5, 2), {'C': 10})
    >>> svmqp.prove(svmqp.solve("soft_margin", first.X, first.y, **first.params)).w == first.proof.w
    True
    >>> sheet.write("week3", format="html")
    """
    form, count = formulation_named(name), as_count(count, keyword("count"))
    if count > MOST_EXERCISES:
        raise InputError(
            f"{keyword('count')} can be at most {MOST_EXERCISES}, not {count:,}: "
            "problems that are so small and have a tidy answer are limited in number."
        )
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise InputError(f"{keyword('seed')} must be a whole number, not {seed!r}.")
    problems = enumerate(itertools.islice(tidy_problems(form, int(seed)), count), 1)
    return Exercises(Exercise(n, name, *drawn, solution, proof) for n, (drawn, solution, proof) in problems)


def ending_of(format: object) -> str:
    if not isinstance(format, str) or format not in _ENDINGS:
        raise unknown_name("format", format, _ENDINGS)
    return _ENDINGS[format]


def _require_no_loss(folder: Path, files: dict[str, bytes]) -> None:
    """A file with the same content may stay, so that a second format can join the first."""
    for name, content in files.items():
        path = folder / name
        if os.path.lexists(path) and not (
            os.access(path, os.R_OK) and path.is_file() and path.read_bytes() == content
        ):
            raise InputError(f"{path} exists, with other content. Nothing was written: choose a new folder.")


def _blank_answers(sheet: Exercises) -> str:
    (m, features), (direction, *others) = sheet[0].X.shape, sheet[0].unknowns
    columns = [f"{_SYMBOLS.get(direction, direction)}{j + 1}" for j in range(features)]
    multipliers = ["alpha", "alpha_star"] if sheet[0].solution.family.has_targets else ["alpha"]
    columns += [*others, *(f"{name}{i + 1}" for name in multipliers for i in range(m))]
    rows = [["student", "problem", *columns], *(["", each.stem, *[""] * len(columns)] for each in sheet)]
    return "".join(",".join(row) + "\n" for row in rows)


def _question(exercise: Exercise) -> Iterator[Block]:
    form = formulation_named(exercise.formulation)
    primal, family = formulation_named(_PRIMALS.get(form.name, form.name)), form.family
    yield Heading(f"Problem {exercise.number}", 1)
    yield f"Solve {verbatim(form.name)} on these $m = {len(exercise.X)}$ points{_WITH[family.task]}."
    yield _points(exercise)
    yield _picture(exercise, "pictures", "data", "The points, with their numbers")
    numbers = {_SYMBOLS[key]: value for key, value in exercise.params.items() if key in _SYMBOLS}
    if form.has_slack:
        formula = "C/m" if "C" in numbers else "1/(νm)" if family.is_detector else "1/m"
        given = " and ".join(f"${symbol} = {value}$" for symbol, value in numbers.items())
        numbers["u_i"] = Fraction(exercise.solution.parameters["price"]).limit_denominator(1000)
        penalty = "$μ_i C/m$, with $" if "membership" in exercise.params else "$u_i = "
        yield f"Take {given}. The penalty on slack is {penalty}{formula} = {numbers['u_i']}$."
    yield "The primal problem, with its constraints for each point $i$, is"
    yield _stated(primal, numbers)
    if primal is not form:
        yield "Its dual is" if form.name.endswith("dual") else "Another way to write it is"
        yield _stated(form, numbers)
    if form.name in _REMARKS:
        yield _REMARKS[form.name]
    symbols = [_SYMBOLS.get(name, name) for name in exercise.unknowns]
    if family.has_targets:
        multipliers, weight = "multipliers $α_i$ and $α^*_i$ of each point's two constraints", "(α_i − α^*_i)"
    else:
        multipliers, weight = (
            "multiplier $α_i$ of each point's constraint",
            "α_i" + " y_i" * family.has_classes,
        )
    yield Heading("Questions", 3)
    yield f"(a) Find the {multipliers}, with ${symbols[0]} = Σ_i {weight} x_i$."
    yield "(b) Find " + " and ".join(", ".join(f"${s}$" for s in symbols).rsplit(", ", 1)) + "."
    yield "(c) Check the KKT conditions at each point, and draw your answer on the picture."
    yield "Give exact fractions. The answer is unique."
    yield Footnote(
        f"In a spreadsheet, write the zeros too. Type {verbatim('=1/2')}, since 1/2 becomes a date."
    )


def _points(exercise: Exercise) -> Table:
    """A column for each point, which leaves room on the page."""
    points = [str(tuple(x)) if len(x) > 1 else str(x[0]) for x in exercise.X.tolist()]
    rows: dict[str, list[str]] = {"x_i": points}
    if exercise.y is not None:
        rows["y_i"] = [f"{y:{'+' * exercise.solution.family.has_classes}}" for y in exercise.y]
    if "membership" in exercise.params:
        rows["μ_i"] = list(map(str, exercise.params["membership"]))
    columns = {"i": list(rows)} | {str(i + 1): [row[i] for row in rows.values()] for i in range(len(points))}
    return Table({f"${head}$": [f"${cell}$" for cell in cells] for head, cells in columns.items()})


def _stated(form: Formulation, numbers: dict[str, int | Fraction]) -> list[Row]:
    """The problem in the formulation's docstring, with an exercise's numbers."""
    rows = []
    for head, text in stated_lines(form, _ON_A_SHEET):
        for symbol, value in numbers.items():
            above, below = value.as_integer_ratio()
            text = text.replace(symbol, str(above) if below == 1 else rf"\tfrac{{{above}}}{{{below}}}")
        text = text.replace("+ 1 Σ", "+ Σ")
        parts = text.split(",  ", 2) if form.family.has_targets else [text]
        rows += [Row("" if at else head, part, in_words=True) for at, part in enumerate(parts)]
    return rows


def _key(exercise: Exercise) -> Iterator[Block]:
    yield Heading(f"Key to problem {exercise.number}", 1)
    yield _picture(exercise, "key-pictures", "geometry", "The points and the answer")
    yield from key_blocks(exercise.proof)


def _picture(exercise: Exercise, folder: str, kind: str, description: str) -> Picture:
    from svmqp.display.plots.canvas import Axes, rendered

    def draw(ax: Axes) -> None:
        exercise.solution.plot(kind, ax=ax, numbered=True)
        if kind == "data":  # with room for the student's drawing
            (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
            ax.set(xlim=(left - 1, right + 1), ylim=(bottom - 1, top + 1))
        # On a sheet x₁ is the first point, and a target is y.
        is_curve = exercise.solution.family.has_targets
        ax.set_xlabel("x" if is_curve else "first coordinate")
        ax.set_ylabel("y" if is_curve else "second coordinate")

    return Picture(f"{folder}/{exercise.stem}.png", rendered(draw, "png"), description)
