"""A dual with its numbers, in the notation of its derivation: what an answer key works on.

    maximise  D = linear − (curvature/2) ‖w‖² − Σ squares,   where w = Σ_i weights_i φ(x_i)

Each unknown is known by its printed name. `textbook_board` fills a `Board` for a course formulation, and
derived_board.py for any other primal.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, TypeAlias

from flint import fmpq, fmpq_mat

from svmqp.document import Row
from svmqp.optimality.families import Family, Form
from svmqp.proof.exact_dual import Bound, ExactDual
from svmqp.proof.rationals import ZERO, rational

Numbers: TypeAlias = Mapping[str, fmpq]
ONE = fmpq(1)


@dataclass(frozen=True)
class Affine:
    """Σ coefficient × unknown + constant."""

    terms: Numbers
    constant: fmpq = ZERO

    def __call__(self, values: Numbers) -> fmpq:
        return sum((a * values[name] for name, a in self.terms.items()), self.constant)

    def times(self, factor: fmpq | int) -> "Affine":
        return Affine({name: factor * a for name, a in self.terms.items()}, factor * self.constant)

    def only_in(self, unknowns: Iterable[str], values: Numbers) -> "Affine":
        """With the values of all the others put in."""
        kept = Affine({name: a for name in unknowns if (a := self.terms.get(name))})
        return Affine(kept.terms, self(values) - kept(values))


class Condition(NamedTuple):
    """What complementary slackness asks of one kind of multiplier: `level` = `bound` + sign × ∂L/∂α."""

    multiplier: str
    level: str
    bound: str = "0"
    sign: int = 1
    places: tuple[str, ...] = ()  # a point with room, with none, and one that needs slack
    slack: str = ""  # the variable that is max(∂L/∂α, 0)


class Multiplier(NamedTuple):
    name: str
    condition: Condition
    point: int | None
    lower: Bound
    upper: Bound


class Square(NamedTuple):
    """D holds −weight × form². If it `is_kinked`, only where the form is positive."""

    form: Affine
    weight: fmpq
    is_kinked: bool = False


class Tie(NamedTuple):
    """A constraint on several multipliers of one point: form ≤ 0, or form = 0."""

    form: Affine
    is_equality: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Board:
    primal: list[Row]
    dual: list[Row]
    given: dict[str, list[fmpq]]  # the other data, with one value or with one for each point
    remarks: list[str]  # on the primal
    vector: str  # w or c
    expansion: str  # that vector as a sum over the points,
    product: str  # and its inner product with the point i as a sum of K_ij
    multipliers: list[Multiplier]
    linear: Affine
    weights: list[Affine]
    curvature: fmpq
    equalities: dict[str, Affine]  # each by its own multiplier, such as b. The Lagrangian is D + Σ b × form
    offsets: list[Affine]  # those of the common shape, in these multipliers
    values: Numbers  # of all the unknowns at the optimum; empty if only its value is known
    squares: list[Square] = field(default_factory=list)
    ties: list[Tie] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)  # that lead from `dual` to the one that is solved
    definitions: list[str] = field(default_factory=list)  # of unknowns that are no variable of the primal
    numbers: list[tuple[str, fmpq]] = field(default_factory=list)  # the primal's variables but the vector
    proviso: str = ""  # what else limits the offsets, as part of a sentence
    spare: str = "η"  # a letter that nothing else has

    @cached_property
    def free(self) -> list[Multiplier]:
        return [item for item in self.multipliers if self.values[item.name] not in (item.lower, item.upper)]

    @cached_property
    def curved(self) -> list[Square]:
        """The squares that count near the optimum."""
        return [item for item in self.squares if not item.is_kinked or item.form(self.values) > 0]

    def slopes(self, scores: Sequence[fmpq]) -> dict[str, fmpq]:
        """∂L/∂α at the optimum, from the ⟨w, φ(x_i)⟩."""
        parts = [
            (self.linear, ONE),
            *((weight, -self.curvature * score) for weight, score in zip(self.weights, scores, strict=True)),
            *((item.form, -2 * item.weight * item.form(self.values)) for item in self.curved),
            *((form, self.values[name]) for name, form in self.equalities.items()),
        ]
        slopes: dict[str, fmpq] = defaultdict(fmpq)
        for form, factor in parts:
            for name, a in form.terms.items():
                slopes[name] += factor * a
        return slopes

    def binding(self, slopes: Numbers) -> list[tuple[int, Affine, fmpq]]:
        """The ties whose own multiplier is not 0: each with its point, its form and that multiplier."""
        by_name, normals = (
            {item.name: item for item in self.multipliers},
            defaultdict[int, list[Affine]](list),
        )
        for form, is_equality in (tie for tie in self.ties if not tie.form(self.values)):
            normals[by_name[min(form.terms)].point or 0] += [form, form.times(-1)][: 1 + is_equality]
        found = []
        for point, tight in normals.items():
            names = sorted({name for form in tight for name in form.terms})
            for item in map(by_name.__getitem__, names):
                ends = ((item.lower, -ONE), (item.upper, ONE))
                tight += [Affine({item.name: way}) for end, way in ends if end == self.values[item.name]]
            shares = _in_the_cone(tight, {name: slopes[name] for name in names})
            found += [(point, form, share) for form, share in shares if len(form.terms) > 1]
        return found


def _in_the_cone(normals: list[Affine], target: Numbers) -> list[tuple[Affine, fmpq]]:
    """The fewest normals of which `target` is a sum with positive weights. At an optimum there are some."""
    for count in range(len(target) + 1):
        for chosen in combinations(normals, count):
            rows = [[*(form.terms.get(name, ZERO) for form in chosen), target[name]] for name in target]
            reduced, rank = fmpq_mat(rows).rref()
            if rank == count and all(reduced[at, at] == 1 and reduced[at, count] > 0 for at in range(count)):
                return [(form, reduced[at, count]) for at, form in enumerate(chosen)]
    raise AssertionError("The point does not meet the KKT conditions.")


def problem_rows(goal: str, objective: str, constraints: Iterable[str]) -> list[Row]:
    rows = (Row("" if at else "subject to", text, "", True) for at, text in enumerate(constraints))
    return [Row(goal, objective, "", True), *rows]


@dataclass(frozen=True)
class _Wording:
    """In the formulas, <x> is the point i in feature space."""

    objective: str
    dual: str
    condition: Condition
    offset: str  # the multiplier of the dual's equality,
    rate: int  # which is this multiple of the offset of the common shape
    vector: str = "w"
    label: str = ""
    scale: int = 1  # D, over the value of the common shape


_SUMS, _IN_SPHERE = "Σ_i Σ_j α_i α_j", ("inside", "on the sphere", "outside")
_PLANE = _Wording(
    "½‖w‖² − ρ",
    f"−½{_SUMS} K_ij",
    Condition("α_i", "⟨w, <x>⟩", "ρ", -1, ("normal", "on the boundary", "anomaly")),
    "ρ",
    -1,
)
_WORDING = {
    Family.CLASSIFIER: _Wording(
        "½‖w‖²",
        f"Σ_i α_i − ½{_SUMS} y_i y_j K_ij",
        Condition(
            "α_i",
            "y_i (⟨w, <x>⟩ + b)",
            "1",
            -1,
            ("beyond the margin", "on the margin", "violates the margin"),
        ),
        "b",
        1,
        label=" y_i",
    ),
    Family.ONE_CLASS: _PLANE,
    Family.SPHERE: _Wording(
        "R²",
        f"Σ_i α_i K_ii − {_SUMS} K_ij",
        Condition("α_i", "‖<x> − c‖²", "R²", 1, _IN_SPHERE),
        "λ",
        2,
        vector="c",
        scale=2,
    ),
}
_SPHERE_AS_PLANE = replace(
    _PLANE,
    dual=f"½Σ_i α_i K_ii − ½{_SUMS} K_ij",
    condition=Condition("α_i", "⟨w, <x>⟩ − ½‖<x>‖²", "ρ", -1, _IN_SPHERE),
)


class Point(NamedTuple):
    """An optimum of the common shape."""

    alpha: list[fmpq]
    offsets: list[fmpq]
    norm_squared: fmpq  # of the primal's vector


def textbook_board(
    form: Form, dual: ExactDual, mass: fmpq, labels: Sequence[str], x: str, point: Point | None
) -> Board:
    """`labels` number the points, and `x` is the point i. `mass` is Σu for a collapsed sphere, and else 1."""
    family = form.family
    words = _SPHERE_AS_PLANE if form.value_scale != family.scale else _WORDING[family]
    names, penalties = [f"α_{{{i}}}" for i in labels], [u if u is None else mass * u for u in dual.upper]
    is_soft, is_ball, mean = penalties[0] is not None, words.offset == "λ", r"\frac{1}{Σ_i u_i} " * (mass < 1)
    condition = words.condition._replace(level=words.condition.level.replace("<x>", x), slack="ξ_i" * is_soft)
    relation, sign = ("≤", "+") if condition.sign > 0 else ("≥", "−")
    constraints = [f"{condition.level} {relation} {condition.bound}" + f" {sign} ξ_i" * is_soft]
    constraints = [f"{text},   i = 1, …, m" for text in constraints + ["ξ_i ≥ 0"] * is_soft]
    constraints += ["R² ≥ 0"] * (is_soft and is_ball)
    box = "0 ≤ α_i ≤ u_i" if is_soft else "α_i ≥ 0"
    total = "Σ_i u_i" if mean else str(rational(family.balance))
    balance = Affine(dict(zip(names, map(fmpq, dual.signs), strict=True)), -mass * dual.sums[0])
    values, numbers = {}, []
    if point is not None:
        offset = words.rate * point.offsets[0]
        values = {name: mass * a for name, a in zip(names, point.alpha, strict=True)} | {words.offset: offset}
        numbers = [("R² = λ + ‖c‖²", offset + point.norm_squared) if is_ball else (words.offset, offset)]
    return Board(
        primal=problem_rows("minimise", words.objective + " + Σ_i u_i ξ_i" * is_soft, constraints),
        dual=problem_rows(
            "maximise",
            words.dual.replace("− ", f"− {mean}"),
            [f"{box},   i = 1, …, m", f"Σ_i α_i{words.label} = {total}"],
        ),
        given={"u_i": [u for u in penalties if u is not None]} if is_soft else {},
        remarks=[
            r"This is the problem of the widest margin, with $w$ and $b$ scaled so that the nearest points "
            r"have $y_i f(x_i) = 1$. The margin is then $2/‖w‖$."
        ]
        * form.is_width
        + ["Each $u_i$ includes the membership $μ_i$ of its point as a factor."] * (form.name == "fuzzy"),
        assumptions=[
            "Here $Σ_i u_i < 1$, so the sphere shrinks to the weighted mean of the points: $R² = 0$, and "
            "$α_i = u_i$ for every point."
        ]
        * bool(mean),
        definitions=[
            "Also $‖<x> − c‖² = K_ii − 2⟨c, <x>⟩ + ‖c‖²$. With the unknown $λ = R² − ‖c‖²$, the equations "
            "are linear.".replace("<x>", x)
        ]
        * is_ball,
        proviso=f" with $R² {'=' if mean else '≥'} 0$" * is_ball,
        vector=words.vector,
        expansion=f"{mean}Σ_i α_i{words.label} {x}",
        product=f"{mean}Σ_j α_j{words.label.replace('i', 'j')} K_ij",
        multipliers=[Multiplier(name, condition, at, ZERO, penalties[at]) for at, name in enumerate(names)],
        linear=Affine(dict(zip(names, dual.linear_term, strict=True))).times(words.scale),
        weights=[Affine({name: sign / mass}) for name, sign in zip(names, dual.signs, strict=True)],
        curvature=words.scale * mass,
        equalities={words.offset: balance.times(fmpq(-words.scale, words.rate))},
        offsets=[Affine({words.offset: fmpq(1, words.rate)})],
        values=values,
        numbers=numbers,
    )
