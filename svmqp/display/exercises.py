"""exercises: a small problem for each student, with its question sheet, its key and its problem file."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Integral
from pathlib import Path

from svmqp.data.arrays import as_count
from svmqp.display.html import document_html
from svmqp.document import (
    Block,
    Heading,
    PageBreak,
    Picture,
    Row,
    Table,
    as_latex,
    as_markdown,
)
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.files.atomic import FilePath, replacing
from svmqp.files.problem_file import problem_text
from svmqp.formulations.table import Formulation, formulation_named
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
_PRIMALS = {
    "max_margin": "hard_margin",
    "hard_margin_dual": "hard_margin",
    "hinge": "soft_margin",
    "dual": "soft_margin",
    "kernel_dual": "soft_margin",
    "sphere_dual": "enclosing_sphere",
    "svdd_dual": "svdd",
    "one_class_dual": "one_class",
}
# From the shorthand of a formulation's docstring to a formula on a sheet.
_SPELLED_OUT = {
    r"\bt\b": "R²",
    r"\b([αu]|ξ\*?)(?= [≤≥]|,|$)": r"\1_i",
    r"\*": "^*",
    r"αᵀGα": "Σ_{i,j} α_i α_j y_i y_j ⟨x_i, x_j⟩",
    r"αᵀKα": "Σ_{i,j} α_i α_j ⟨x_i, x_j⟩",
    r"K_ii": "‖x_i‖²",
    r"Σ ": "Σ_i ",
}
_SYMBOLS = {"center": "c", "radius_squared": "R²", "rho": "ρ", "epsilon": "ε", "nu": "ν"}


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
        others = list(self.proof.variables or [family.offset])[bool(self.proof.variables) :]
        return [family.direction, *(["radius_squared"] if family.is_sphere else sorted(others))]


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

    Each has five points with whole coordinates: two of them, or one for a regression. (`least_squares` has
    four points.) Its answer is unique, with denominators of at most 20. Some multipliers are 0, up to three
    are free, and some are at their upper bound, as far as the formulation has such bounds.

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
    columns += [*others, *(f"alpha{i + 1}" for i in range(m))]
    rows = [["student", "problem", *columns], *(["", each.stem, *[""] * len(columns)] for each in sheet)]
    return "".join(",".join(row) + "\n" for row in rows)


def _question(exercise: Exercise) -> Iterator[Block]:
    form = formulation_named(exercise.formulation)
    primal = formulation_named(_PRIMALS.get(form.name, form.name))
    points = [f"$({', '.join(map(str, x))})$" if len(x) > 1 else f"${x[0]}$" for x in exercise.X.tolist()]
    rows = {"$x_i$": points}
    for symbol, values in (("y_i", exercise.y), ("μ_i", exercise.params.get("membership"))):
        if values is not None:
            signed = symbol == "y_i" and form.family.has_classes
            rows[f"${symbol}$"] = [f"${value:+}$" if signed else f"${value}$" for value in values]
    yield Heading(f"Problem {exercise.number}", 1)
    yield f"Here are $m = {len(points)}$ points."
    yield Table(
        {"$i$": list(rows), **{f"${i + 1}$": list(c) for i, c in enumerate(zip(*rows.values(), strict=True))}}
    )
    yield _picture(exercise, "pictures", "data", "The points, with their numbers")
    yield f"{_settings(exercise, form)}he problem is"
    yield _stated(primal, exercise)
    if primal is not form:
        yield "Its dual is" if form.name.endswith("dual") else "Another way to write it is"
        yield _stated(form, exercise)
    yield from _tasks(exercise, primal)


def _penalty(exercise: Exercise) -> tuple[str, Fraction]:
    """The formula of u, and its value."""
    params, m = exercise.params, len(exercise.X)
    if "C" in params:
        return "C/m", Fraction(params["C"], m)
    if exercise.solution.family.is_detector:
        return "1/(νm)", 1 / (params.get("nu", Fraction(1)) * m)
    return "1/m", Fraction(1, m)


def _settings(exercise: Exercise, form: Formulation) -> str:
    if not form.has_slack:
        return "T"
    given = [f"${_SYMBOLS.get(k, k)} = {v}$" for k, v in exercise.params.items() if k != "membership"]
    formula, u = _penalty(exercise)
    return f"Take {' and '.join(given)}, so that the penalty is $u = {formula} = {u}$. T"


def _stated(form: Formulation, exercise: Exercise) -> list[Row]:
    """The problem in the formulation's docstring, with this exercise's numbers."""

    def typeset(value: int | Fraction) -> str:
        above, below = value.as_integer_ratio()
        return str(above) if below == 1 else rf"\tfrac{{{above}}}{{{below}}}"

    numbers = {_SYMBOLS[k]: typeset(v) for k, v in exercise.params.items() if k in _SYMBOLS}
    u = typeset(_penalty(exercise)[1])
    numbers |= {"Σ_i (μ_i )?u_i": ("" if u == "1" else u) + r" Σ_i \1", "u_i": u}
    rows = []
    for head, text in re.findall(r"^ *(minimise|maximise|subject to)  +(.*)", form.mathematics, re.MULTILINE):
        for old, new in (_SPELLED_OUT | numbers).items():
            text = re.sub(old, new.replace(r"\t", r"\\t"), text)
        rows += [
            Row("" if at else head, part, in_words=True)
            for at, part in enumerate(re.split(r",  (?=[^ξεRΣ‖])", text))
        ]
    return rows


def _tasks(exercise: Exercise, primal: Formulation) -> Iterator[Block]:
    family = primal.family
    direction, *others = (_SYMBOLS.get(name, name) for name in exercise.unknowns)
    unknowns = " and ".join(
        filter(
            None, [", ".join(f"${s}$" for s in [direction, *others][:-1]), f"${[direction, *others][-1]}$"]
        )
    )
    if family.has_targets:
        meaning = "the multiplier of its first constraint minus that of its second"
    else:
        meaning = "the multiplier of its constraint"
    weight = "α_i y_i" if family.has_classes else "α_i"
    yield Heading("Questions", 3)
    yield (f"(a) Find $α_i$ for each point $i$. It is {meaning}, so that ${direction} = Σ_i {weight} x_i$.")
    yield f"(b) Find {unknowns}. Give exact fractions."
    yield "(c) Check the KKT conditions at each point, and draw your answer on the picture."


def _key(exercise: Exercise) -> Iterator[Block]:
    yield Heading(f"Key to problem {exercise.number}", 1)
    yield _picture(exercise, "key-pictures", "geometry", "The points and the answer")
    yield from key_blocks(exercise.proof)


def _picture(exercise: Exercise, folder: str, kind: str, description: str) -> Picture:
    from svmqp.display.plots.canvas import rendered

    png = rendered(lambda ax: exercise.solution.plot(kind, ax=ax, numbered=True), "png")
    return Picture(f"{folder}/{exercise.stem}.png", png, description)
