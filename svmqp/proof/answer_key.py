"""A proof as an answer key, which finds the optimum as a lecturer would.

It writes out the dual, guesses which multipliers are at a bound, solves the linear system for the others, and
checks the guess. The guess is the proved optimum's. A `Board` holds the notation and the numbers.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from flint import fmpq, fmpq_mat

from svmqp.data.arrays import Label
from svmqp.document import BREAK, Block, Heading, Row, Table, as_markdown, verbatim
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial, Precomputed
from svmqp.optimality.families import Form
from svmqp.proof.blackboard import (
    ONE,
    Affine,
    Condition,
    Multiplier,
    Numbers,
    Point,
    problem_rows,
    textbook_board,
)
from svmqp.proof.exact_dual import Bound, ExactDual, Offsets
from svmqp.proof.exact_gram import RationalMatrix, gram_of
from svmqp.proof.rationals import ZERO, Budget, as_fraction, decimal_text, dot, rational

if TYPE_CHECKING:
    from svmqp.duality.shape import Recovery
    from svmqp.duality.values import Values
    from svmqp.proof.proof import Proof

MOST_WRITTEN_OUT = 12  # points, coordinates, or free multipliers
_MOST_DIGITS = 9  # above or below the line of a fraction
_LINE, _BLOCK = 60, 1000  # characters
_ABOUT = r"{\approx}"
Term: TypeAlias = tuple[fmpq, str]  # a number times a formula, which is "" for 1


class Decision(NamedTuple):
    """With v = multiple × the primal's vector, f(x) is ⟨v, x⟩ + offset, or 2⟨v, x⟩ − ‖x‖² + offset."""

    multiple: fmpq
    offset: fmpq


@dataclass(frozen=True, eq=False)
class Found:
    """The optimum, in the primal's terms."""

    point: Point
    intervals: list[Offsets]
    scores: list[fmpq]  # ⟨w, φ(x_i)⟩
    vector: list[fmpq] | None
    numbers: Numbers
    decision: Decision | None


@dataclass(frozen=True, eq=False, kw_only=True)
class AnswerKey:
    """What a proof keeps for its key. It covers the points of positive weight, `rows`."""

    form: Form
    kernel: Kernel
    conditional: bool
    classes: tuple[Label, ...] | None
    standardized: bool
    rows: list[int]
    table: RationalMatrix
    labels: list[fmpq] | None
    parameters: dict[str, float]
    dual: ExactDual
    mass: fmpq
    derivation: "tuple[Recovery, Values] | None"
    found: Found | None
    is_rounded: bool  # whether the kernel's values are
    substitution: str = ""  # what made the primal convex

    def document(self, proof: "Proof", most_points: float = math.inf) -> list[Block]:
        """With more than `most_points` points, the tables are left out."""
        page = _Page(self)
        sections = {"Problem": page.problem(proof), "Gram matrix": page.matrix(), "Dual": page.dual()}
        if self.found is not None:
            method = _Method(page, self.found)
            sections |= {"Support vectors": method.guess(), "Linear system": method.system()}
            sections |= {"Check": method.check(), "Answer": method.answer(proof)}
        else:
            sections["Answer"] = iter([_value(proof)])
        blocks = [block for title, own in sections.items() for block in (Heading(title, 3), *own)]
        if len(self.rows) > most_points:
            left_out = f"The table is in {verbatim('to_markdown()')}."
            blocks = [left_out if isinstance(block, Table) else block for block in blocks]
        if r"\approx" in as_markdown(blocks):
            blocks.append(r"Where $\approx$ stands, numbers are rounded for printing.")
        if not proof.proved:
            warning = "This is the true optimum. The solution that was checked does not agree with it."
            blocks.insert(0, warning)
        return blocks


class _Page:
    """The part of a key that needs no answer."""

    def __init__(self, key: AnswerKey) -> None:
        self.key, self.labels = key, [str(row + 1) for row in key.rows]
        self.gram = gram_of(key.kernel, key.table, Budget(math.inf), conditional=key.conditional)
        self.is_linear, self.is_built_in = isinstance(key.kernel, Linear), not getattr(key.form, "user", None)
        point = key.found.point if key.found else None
        if key.derivation is None:
            self.board = textbook_board(key.form, key.dual, key.mass, self.labels, self.image("x_i"), point)
        else:
            from svmqp.proof.derived_board import DerivedBoard

            data = (*key.derivation, self.gram.diagonal(), self.labels)
            derived = DerivedBoard(*data, kernel=not self.is_linear, built_in=self.is_built_in)
            self.board = derived.board(point, key.found.numbers if key.found else {})

    def image(self, x: str) -> str:
        return x if self.is_linear else f"φ({x})"

    def entries(self, points: Sequence[int]) -> dict[tuple[int, int], fmpq]:
        K = self.gram.block(points, points)
        places = [*enumerate(points)]
        return {(i, j): fmpq(K[r, c], self.gram.denominator) for r, i in places for c, j in places}

    def problem(self, proof: "Proof") -> Iterator[Block]:
        key, board, name = self.key, self.board, verbatim(proof.formulation)
        if key.substitution:
            yield f"The primal is made convex with {key.substitution}. What follows is about the convex form."
        yield f"The primal problem of {name} is"
        yield board.primal
        own = {
            {"nu": "ν"}.get(name, name): [rational(v)]
            for name, v in key.parameters.items()
            if self.is_built_in
        }
        given = own | board.given
        same = {name: values[0] for name, values in given.items() if len(set(values)) == 1}
        same = {"m": fmpq(len(key.rows))} | same
        stated = (_equals(name + self._origin(name, same), _number(value)) for name, value in same.items())
        yield " ".join([f"with {_listed(stated)}.", *board.remarks])
        if key.classes and key.classes != (-1, 1):
            negative, positive = map(verbatim, key.classes)
            yield f"The class {negative} has $y_i = -1$, and the class {positive} has $y_i = +1$."
        if key.standardized:
            yield "The points are standardised, and rounded to floats."
        rows = (
            [fmpq(cell, key.table.unit) for cell in row[: MOST_WRITTEN_OUT + 1]] for row in key.table.cells
        )
        columns = {"$y_i$": _cells(key.labels)} if key.labels else {}
        columns |= {f"${name}$": _cells(values) for name, values in given.items() if name not in same}
        heading = "row $i$ of $K$" if isinstance(key.kernel, Precomputed) else "$x_i$"
        yield Table({"$i$": self.labels, heading: [f"${_vector(row)}$" for row in rows], **columns})

    def _origin(self, name: str, given: Numbers) -> str:
        """The formula of the penalty, where every point has the same."""
        if name != "u_i" or not self.is_built_in:
            return ""
        m, C, nu = given["m"], given.get("C", ZERO), given.get("ν", ONE)
        formulas = {"C/m": C / m, "C": C, "1/m": 1 / m, "1/(νm)": 1 / (nu * m)}
        return next((f" = {text}" for text, value in formulas.items() if value == given[name]), "")

    def matrix(self) -> Iterator[Block]:
        inner, kernel = "⟨x_i, x_j⟩", self.key.kernel
        formula = "the given matrix"
        if isinstance(kernel, Polynomial):
            base = _sum([(rational(kernel.gamma), inner), (rational(kernel.c), "")]).replace(BREAK, "")
            formula = "$" + _equals("k(x_i, x_j)", rf"\left({base}\right)^{{{kernel.degree}}}") + "$"
        elif isinstance(kernel, Gaussian):
            power = _sum([(-rational(kernel.gamma), "‖x_i − x_j‖²")])
            formula = "$" + _equals("k(x_i, x_j)", rf"\exp\left({power}\right)") + "$"
        yield (
            f"Its entries are $K_ij = {inner}$:"
            if self.is_linear
            else f"Its entries are $K_ij = k(x_i, x_j) = ⟨φ(x_i), φ(x_j)⟩$, with {formula}:"
        )
        shown = range(min(len(self.labels), MOST_WRITTEN_OUT))
        K = self.entries(shown)
        while sum(2 + max(_width(_number(K[i, j])) for i in shown) for j in shown) > _LINE * 5 // 4:
            shown = shown[:-1]
        columns = {self.labels[j]: _cells([K[i, j] for i in shown]) for j in shown}
        yield Table({"$K_ij$": self.labels[: len(shown)], **columns})
        if len(shown) < len(self.labels):
            yield f"This is its corner. The whole matrix has {len(self.labels)} rows."
        if self.key.is_rounded:
            yield "This kernel's values are not fractions, so only the bounds at the end are proved."

    def dual(self) -> Iterator[Block]:
        board = self.board
        yield f"Stationarity gives ${board.vector} = {board.expansion}$, and the dual is"
        yield board.dual
        if board.assumptions:
            yield " ".join(board.assumptions)
        if len(self.labels) > MOST_WRITTEN_OUT or _width(objective := self._objective()) > 3 * _BLOCK // 2:
            yield "Call its objective $D$. With the numbers, it is too long to write out."
            return
        boxes = _grouped((_between(item.lower, "<>", item.upper), item.name) for item in board.multipliers)
        constraints = [box.replace("<>", f",{BREAK} ".join(names)) for box, names in boxes.items() if box]
        constraints += [_relation(tie.form, "=" if tie.is_equality else "≤") for tie in board.ties]
        constraints += [_relation(_upright(form)) for form in board.equalities.values()]
        yield "With the numbers:"
        yield problem_rows("maximise", _equals("D", objective), constraints)

    def _objective(self) -> str:
        """A sum such as α_1 − α*_1 stays in its bracket."""
        board, K = self.board, self.entries(range(len(self.labels)))
        weights = {i: _factored(form) for i, form in enumerate(board.weights) if form.terms or form.constant}
        size, products = max(abs(factor) for factor, _ in weights.values()), []
        for (i, (a, first)), (j, (b, second)) in combinations_with_replacement(weights.items(), 2):
            product = _squared(first) if i == j else f"{first} {second}".strip()
            products.append(((2 - (i == j)) * a * b * K[i, j] / size**2, product))
        terms, outer = _terms(board.linear), board.curvature * size**2 / 2
        if any(a for a, _ in products):
            terms.append((-outer, rf"\bigl[{_sum(products)}\bigr]"))
        for item in board.squares:
            factor, body = (ONE, f"[{_sum(_terms(item.form))}]₊") if item.is_kinked else _factored(item.form)
            terms.append((-item.weight * factor**2, _squared(body)))
        return _sum(terms)


class _Method:
    """From a guess to the answer."""

    def __init__(self, page: _Page, found: Found) -> None:
        board = page.board
        self.page, self.board, self.found = page, board, found
        self.slopes = board.slopes(found.scores)
        self.values, self.ties = dict(board.values), dict[str, Affine]()
        for point, form, share in board.binding(self.slopes):
            name = f"{board.spare}_{{{page.labels[point]}}}"
            name = next(text for count in range(9) if (text := name + "'" * count) not in self.ties)
            self.ties[name], self.values[name] = form, share
            for own, a in form.terms.items():
                self.slopes[own] -= a * share
        self.kinds: dict[Condition, list[Multiplier]] = {}
        for item in board.multipliers:
            self.kinds.setdefault(item.condition, []).append(item)

    def guess(self) -> Iterator[Block]:
        board, free = self.board, dict.fromkeys(item.name for item in self.board.free)
        if any("∂" in condition.level for condition in self.kinds):
            yield "Give each equality of the dual a multiplier, and each tight inequality one that is $≥ 0$:"
            parts = [(ONE, name, form) for name, form in board.equalities.items()]
            parts += [(-ONE, name, form) for name, form in self.ties.items()]
            terms = [(sign, f"{name} ({_sum(_terms(form), cut=True)})") for sign, name, form in parts]
            yield _lines([_equals("L", _sum([(ONE, "D"), *terms], cut=True))])
        yield "A multiplier is free if it is strictly between its bounds. Complementary slackness asks:"
        rows = []
        for condition, items in self.kinds.items():
            rows += [
                Row(case, f"⇒  {condition.level} {_needs(condition, side)}")
                for side, case in _cases(condition.multiplier, items)
            ]
        yield rows
        yield (
            "Guess which case holds for each multiplier; a picture of the points helps. If the guess leads "
            "to a value outside the bounds, or fails the check, change it and solve again. A right guess is:"
        )
        others = (item.name for item in board.multipliers if item.name not in free)
        fixed = _grouped((_number(self.values[name]), name) for name in others)
        rows = [Row("free", _some([*free], ", ") if free else r"\text{none}", "", True)]
        rows += [Row("at a bound", _equals(_some(names, " = "), v), "", True) for v, names in fixed.items()]
        rows += [Row("positive", _sum(_terms(s.form)), "", True) for s in board.curved if s.is_kinked]
        rows += [Row("tight", _relation(form), "", True) for form in self.ties.values()]
        yield rows[:MOST_WRITTEN_OUT] + [Row("", "…", "", True)] * (len(rows) > MOST_WRITTEN_OUT)
        support = sorted({m.point for m in board.multipliers if m.point is not None and self.values[m.name]})
        numbers = _some([self.page.labels[point] for point in support], "$, $") or r"\text{none}"
        yield f"The support vectors are the points with a multiplier that is not 0: ${numbers}$."

    def system(self) -> Iterator[Block]:
        board, offsets = self.board, [*self.board.equalities]
        product = _equals(f"⟨{board.vector}, {self.page.image('x_i')}⟩", board.product)
        yield " ".join([f"By stationarity, ${product}$.", *board.definitions])
        unknowns = [*(item.name for item in board.free), *offsets, *self.ties]
        if len(board.free) > MOST_WRITTEN_OUT:
            yield (
                f"Each of the {len(board.free)} free multipliers gives an equation, and so does each "
                "equality of the dual. This system is too large to write out, so only its solution is given."
            )
            yield from _formulas(self._stated(offsets))
            return
        equations = [*self._equations(unknowns)]
        if equations:
            more = ", and so does each equality of the dual" * any(not label for label, _ in equations)
            yield f"Put in the values at a bound. Each free multiplier gives an equation{more}:"
            rows = [*dict.fromkeys(Row(label, _relation(form), "", True) for label, form in equations)]
            # Aligned lines cannot go on to the next page.
            yield from [rows] if sum(_width(row.body) for row in rows) <= _BLOCK else ([row] for row in rows)
        known = _determined([form for _, form in equations], unknowns)
        unsettled = [name for name in unknowns if name not in known]
        if not equations:
            yield "No multiplier is free, so there is no system to solve."
        elif not unsettled:
            yield "Its solution is"
        else:
            yield (
                f"This system is singular: it leaves {_listed(unsettled)} open. All its solutions give the "
                f"same ${board.vector}$.{' It does give' * bool(known)}"
            )
        yield from _formulas(self._stated(known))
        if {*unsettled} & {*offsets}:
            yield from self._intervals()
        if unsettled:
            yield "Any such choice that keeps all the bounds and passes the check is optimal. We take"
            yield from _formulas(self._stated(unsettled))

    def _stated(self, names: Iterable[str]) -> list[str]:
        return [_equals(name, _number(self.values[name])) for name in names]

    def _equations(self, unknowns: list[str]) -> Iterator[tuple[str, Affine]]:
        """Each is 0 at the optimum. That of a free multiplier is −∂L/∂α, and has its point as a label."""
        board = self.board
        weights = {
            item.name: board.weights[item.point].terms for item in board.free if item.point is not None
        }
        K = self.page.entries(sorted({item.point for item in board.free if item.point is not None}))
        for item in board.free:
            terms = {name: -form.terms.get(item.name, ZERO) for name, form in board.equalities.items()}
            terms |= {name: form.terms.get(item.name, ZERO) for name, form in self.ties.items()}
            for other in board.free:
                pairs = ((square.weight, square.form.terms) for square in board.curved)
                rates = [
                    2 * c * a[item.name] * a[other.name]
                    for c, a in pairs
                    if item.name in a and other.name in a
                ]
                if item.point is not None and other.point is not None:
                    a, b = (weights[own.name].get(own.name, ZERO) for own in (item, other))
                    rates.append(board.curvature * a * b * K[item.point, other.point])
                terms[other.name] = sum(rates, ZERO)
            if (
                left := self._through_the_optimum(item, Affine({n: terms[n] for n in unknowns if terms[n]}))
            ).terms:
                yield "" if item.point is None else f"point {self.page.labels[item.point]}:", left
        for form in (*map(_upright, board.equalities.values()), *self.ties.values()):
            if (left := form.only_in(unknowns, self.values)).terms:
                yield "", left

    def _through_the_optimum(self, item: Multiplier, rates: Affine) -> Affine:
        """−∂L/∂α, from its rates of change and its value at the optimum."""
        return Affine(rates.terms, -self.slopes[item.name] - rates(self.values))

    def _intervals(self) -> Iterator[Block]:
        board, rows = self.board, []
        for item in board.multipliers if len(self.page.labels) <= MOST_WRITTEN_OUT and not board.ties else ():
            rates = {name: -a for name, form in board.equalities.items() if (a := form.terms.get(item.name))}
            if rates and item.point is not None and (side := self._side(item)):
                lead = next(iter(rates.values()))
                form = self._through_the_optimum(item, Affine(rates)).times(1 / lead)
                label = f"point {self.page.labels[item.point]}:"
                rows.append(Row(label, _relation(form, "≤" if side * lead > 0 else "≥"), "", True))
        if rows:
            yield f"Now ${board.vector}$ is known, so each multiplier at a bound gives an inequality:"
            yield rows
        ranges = []
        for form, ends in zip(board.offsets, self.found.intervals, strict=True):
            lead = next(a for a in form.terms.values() if a)
            low, high = [None if end is None else end / lead for end in ends][:: 1 if lead > 0 else -1]
            ranges.append(_between(low, _sum(_terms(form.times(1 / lead))), high))
        if any(ranges):
            yield f"Together{board.proviso}, the conditions say"
            yield from _formulas([*filter(None, ranges)])

    def _side(self, item: Multiplier) -> int | None:
        """−1 at the lower bound, +1 at the upper, 0 between them, and None if the two are equal."""
        low, high = (self.values[item.name] == end for end in (item.lower, item.upper))
        return None if low and high else high - low

    def check(self) -> Iterator[Block]:
        board, found = self.board, self.found
        yield "Every multiplier is within its bounds, and meets its condition:"
        for condition, items in self.kinds.items():
            points = [item.point for item in items if item.point is not None]
            slopes = [self.slopes[item.name] for item in items]
            known = {"0": ZERO, "1": ONE} | {name.split(" =")[0]: value for name, value in board.numbers}
            columns = {"$i$": [self.page.labels[point] for point in points]} if points else {}
            columns[f"${condition.multiplier}$"] = _cells([self.values[item.name] for item in items])
            if points and not condition.places:
                columns[f"$⟨{board.vector}, {self.page.image('x_i')}⟩$"] = _cells(found.scores)
            columns[f"${condition.level}$"] = _cells(
                [known[condition.bound] + condition.sign * g for g in slopes]
            )
            sides = map(self._side, items)
            columns["must be"] = ["anything" if s is None else f"${_needs(condition, s)}$" for s in sides]
            if condition.slack:
                columns[f"${condition.slack}$"] = _cells([max(g, ZERO) for g in slopes])
            if condition.places:
                columns["position"] = [condition.places[(g >= 0) + (g > 0)] for g in slopes]
            yield Table(columns)
        yield "So the KKT conditions hold, and the guess was right."

    def answer(self, proof: "Proof") -> Iterator[Block]:
        board, found, page = self.board, self.found, self.page
        weights = {
            i: a for i, form in zip(page.labels, board.weights, strict=True) if (a := form(self.values))
        }
        vector = _sum([(a, page.image(f"x_{{{i}}}")) for i, a in weights.items()], cut=True)
        numbers = [(f"‖{board.vector}‖²", found.point.norm_squared), *board.numbers]
        if page.key.derivation is None and page.key.form.family.has_classes and found.point.norm_squared:
            numbers.append((r"\text{margin}^2 = 4/‖w‖²", 4 / found.point.norm_squared))
        lines = [f"{board.vector} = {_equals(board.expansion, vector)}"]
        lines += [_equals(board.vector, _vector(found.vector))] if found.vector else []
        yield _lines([*lines, f",  {BREAK}".join(_equals(name, _number(value)) for name, value in numbers)])
        if found.decision is not None:
            yield from self._decision(found.decision, weights)
        yield from self._from_the_proof(proof)
        yield " ".join([*self._values(), _value(proof)])

    def _values(self) -> Iterator[str]:
        board, key, point = self.board, self.page.key, self.found.point
        value = board.linear(self.values) - board.curvature * point.norm_squared / 2
        value -= sum((item.weight * item.form(self.values) ** 2 for item in board.curved), ZERO)
        yield f"The dual has the value ${_equals('D', _number(value))}$."
        if key.derivation is None and (penalties := board.given.get("u_i")):
            paid = dot(penalties, [max(self.slopes[item.name], ZERO) for item in board.multipliers])
            fixed = key.form.family.scale * (point.norm_squared / 2 + dot(key.dual.sums, point.offsets))
            parts = f"{_number(fixed)} + {_number(paid)}"
            yield f"So has the primal: ${_equals(board.primal[0].body, parts)}$."

    def _decision(self, decision: Decision, weights: Numbers) -> Iterator[Block]:
        (multiple, offset), family, vector = decision, self.page.key.form.family, self.found.vector
        factor, is_sphere = multiple * family.scale, family.is_sphere
        if vector is None:
            terms = [(factor * a, f"k(x_{{{i}}}, x)") for i, a in weights.items()]
        else:
            terms = [
                (factor * a, f"x^{{({k})}}" if len(vector) > 1 else "x") for k, a in enumerate(vector, 1)
            ]
        own = [(-ONE, "k(x, x)" if vector is None else "‖x‖²")] * is_sphere
        use = {"classification": "gets the sign of", "regression": "gets the value"}
        use_of = use.get(family.task, "is normal if $f(x) ≥ 0$, where")
        coordinates = ", with coordinates $x^{(k)}$," * (len(vector or ()) > 1)
        yield f"A new point $x${coordinates} {use_of}"
        has_radius = any(name.startswith("R²") for name, _ in self.board.numbers)
        left = "f(x)" + f" = R² − ‖{self.page.image('x')} − c‖²" * has_radius
        yield _lines([_equals(left, _sum([*_cut(terms), *own, (offset, "")]))])
        if is_sphere and not has_radius:
            squared = _number(offset + multiple**2 * self.found.point.norm_squared)
            centre = _sum([(multiple, self.board.vector)])
            yield f"So $f(x) ≥ 0$ in the sphere with the centre ${centre}$ and ${_equals('R²', squared)}$."

    def _from_the_proof(self, proof: "Proof") -> Iterator[Block]:
        """What the proof says in the user's own coordinates and variables."""
        key = self.page.key
        for name, value in (proof.variables or {}).items():
            if isinstance(value, Fraction) and name not in self.found.numbers:
                yield f"In the primal as it was written, {verbatim(name)} is ${_number(value)}$."
        fields = {"w": proof.w, "c": proof.center, "b": proof.b, "ρ": proof.rho, "R²": proof.radius_squared}
        if key.standardized and self.found.vector and (proof.w or proof.center):
            yield "All this is in the standardised coordinates. In the original ones:"
            yield from _formulas(
                [
                    _equals(name, _vector(value) if isinstance(value, tuple) else _number(value))
                    for name, value in fields.items()
                    if value is not None and not (proof.center and name in "wρ")
                ]
            )
        intervals = {"b": proof.b_interval, "ρ": proof.rho_interval, "R²": proof.radius_squared_interval}
        for name, (low, high) in ((name, ends) for name, ends in intervals.items() if ends):
            if low != high and key.derivation is None:
                ends = (None if isinstance(end, float) else rational(end) for end in (low, high))
                yield f"Each ${name}$ with ${_between(next(ends), name, next(ends))}$ is optimal."


def _value(proof: "Proof") -> str:
    assert proof.lower is not None
    assert proof.upper is not None
    if proof.objective is None:
        ends = _decimal(proof.lower, 17, ROUND_FLOOR), _decimal(proof.upper, 17, ROUND_CEILING)
        value = f"lies between ${ends[0]}$ and ${ends[1]}$"
    else:
        value = f"is ${_number(proof.objective)}$"
    return f"The optimal value of {verbatim(proof.formulation)} {value}."


def _determined(equations: list[Affine], unknowns: list[str]) -> list[str]:
    """The unknowns that have the same value in every solution."""
    if not equations:
        return []
    reduced, _ = fmpq_mat([[form.terms.get(name, ZERO) for name in unknowns] for form in equations]).rref()
    held = ([name for name, a in zip(unknowns, row, strict=True) if a] for row in reduced.tolist())
    return [names[0] for names in held if len(names) == 1]


def _cases(name: str, items: list[Multiplier]) -> Iterator[tuple[int, str]]:
    """Each side of one kind of multiplier, with its bounds as numbers if all the points have the same."""
    bounds = {(item.lower, item.upper) for item in items}
    (low, high), in_words = next(iter(bounds)), len(bounds) > 1
    if any(item.lower is not None for item in items):
        yield -1, rf"{name} \text{{ at its lower bound}}" if in_words else _between(low, name, low)
    free = "" if in_words else _between(low, name, high).replace("≤", "<").replace("≥", ">")
    yield 0, free if free and low != high else rf"{name} \text{{ free}}"
    if any(item.upper is not None for item in items):
        yield 1, rf"{name} \text{{ at its upper bound}}" if in_words else _between(high, name, high)


def _needs(condition: Condition, side: int) -> str:
    return f"{'=≥≤'[side * condition.sign]} {condition.bound}"


def _upright(form: Affine) -> Affine:
    """With the sign that form = 0 usually has: Σ α_i y_i = 0, or Σ α_i = 1."""
    return form if form.constant < 0 else form.times(-1)


def _relation(form: Affine, sign: str = "=") -> str:
    """form = 0, with its constant on the right."""
    if sign == "=" and all(a < 0 for a in form.terms.values()):
        form = form.times(-1)
    left, right = _sum(_terms(Affine(form.terms))), _number(-form.constant)
    return _equals(left, right) if sign == "=" else f"{left} {sign} {right}"


def _between(low: Bound, middle: str, high: Bound) -> str:
    if low is None or high is None:
        end, sign = (high, "≤") if low is None else (low, "≥")
        return "" if end is None else f"{middle} {sign} {_number(end)}"
    return _equals(middle, _number(low)) if low == high else f"{_number(low)} ≤ {middle} ≤ {_number(high)}"


def _terms(form: Affine) -> list[Term]:
    return [*((a, name) for name, a in form.terms.items()), (form.constant, "")]


def _factored(form: Affine) -> Term:
    """As a number times one unknown, or times a bracket."""
    terms = [term for term in _terms(form) if term[0]] or [(ZERO, "")]
    lead = terms[0][0]
    return (
        terms[0]
        if len(terms) == 1
        else (lead, f"({_sum([(a / lead, name) for a, name in terms])})".replace(BREAK, ""))
    )


def _squared(body: str) -> str:
    return body and (f"({body})²" if "^" in body and body[0] not in "([" else f"{body}²")


def _cut(terms: list[Term]) -> list[Term]:
    terms = [term for term in terms if term[0]]
    return terms if len(terms) <= MOST_WRITTEN_OUT + 1 else [*terms[:4], (ONE, "…"), terms[-1]]


def _sum(terms: list[Term], *, cut: bool = False) -> str:
    """Terms that are 0 are left out."""
    parts = [
        f"{BREAK} {'−' if a < 0 else '+'} "
        + (body if body and abs(a) == 1 else f"{_number(abs(a))} {body}".strip())
        for a, body in (_cut(terms) if cut else terms)
        if a
    ]
    text = "".join(parts)
    return text[2].strip("+") + text[4:] if text else "0"


def _some(names: Sequence[str], between: str) -> str:
    shown = names if len(names) <= 2 * MOST_WRITTEN_OUT else [*names[:MOST_WRITTEN_OUT], "…", names[-1]]
    count = rf"  \text{{({len(names)} in all)}}" * (len(shown) < len(names) and "," in between)
    return f"{between}{BREAK}".join(shown) + count


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, name in pairs:
        groups.setdefault(key, []).append(name)
    return groups


def _listed(formulas: Iterable[str]) -> str:
    *first, last = (f"${formula}$" for formula in formulas)
    return f"{', '.join(first)} and {last}" if first else last


def _number(value: fmpq | Fraction) -> str:
    exact = as_fraction(value) if isinstance(value, fmpq) else value
    above, below = exact.as_integer_ratio()
    if max(abs(above), below) >= 10**_MOST_DIGITS:
        return f"{_ABOUT}{{{_decimal(exact, 7, ROUND_HALF_EVEN)}}}"
    return str(above) if below == 1 else rf"{'-' * (above < 0)}\frac{{{abs(above)}}}{{{below}}}"


def _vector(values: Sequence[fmpq | Fraction]) -> str:
    shown = [*map(_number, values[:MOST_WRITTEN_OUT])]
    while _width(",".join(shown)) > _LINE * 3 // 4:
        shown.pop()
    shown += [r"\dots"] * (len(shown) < len(values))
    return shown[0] if len(values) == 1 else rf"\left({', '.join(shown)}\right)"


def _cells(values: Sequence[fmpq]) -> list[str]:
    return [f"${_number(value)}$" for value in values]


def _decimal(value: Fraction, digits: int, rounding: str) -> str:
    return re.sub(r"e\+?(.*)", r" \\cdot 10^{\1}", decimal_text(value, digits, rounding))


def _equals(left: str, right: str) -> str:
    """With one sign ≈ for all the rounded numbers."""
    sign = r"\approx" if _ABOUT in left + right else "="
    return f"{left} {sign} {right}".replace(_ABOUT, "")


def _lines(formulas: Iterable[str]) -> list[Row]:
    return [Row("", formula, "", True) for formula in formulas]


def _formulas(equations: Sequence[str]) -> Iterator[Block]:
    """Side by side, as far as they fit."""
    if equations:
        yield _lines([f",  {BREAK}".join(equations)])


def _width(formula: str) -> int:
    return len(re.sub(r"\\[a-zA-Z]+|[{}_^ ]", "", formula))
