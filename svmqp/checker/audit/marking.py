"""Marking: is each part of an answer that of an optimum, and if not, which mistake explains it?

A written number stands for a range, those that round to it. A mistake explains an answer only if the answer
is right once that mistake is allowed for.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from numbers import Integral
from typing import Literal, NamedTuple, TypeAlias

from svmqp.checker.audit.answers import SYMBOLS, Entry, Parts, root
from svmqp.checker.audit.assessment import not_normalised
from svmqp.checker.audit.optimal_set import OptimalSet, Range, Ranges, signed_root, signed_square
from svmqp.checker.report import Check, Verdict
from svmqp.errors import InputError, SvmqpError, keyword
from svmqp.formulations.keywords import task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.optimality.task import Task

# So many decimals; exactly; each number to its own digits; or as near as a solver comes.
Precision: TypeAlias = int | Literal["exact", "digits", "solver"]
_FEWEST_DECIMALS = 2  # or 1 would pass for 2/3. A spreadsheet also drops the zeros of 0.50
_MOST_DIGITS = 12  # a spreadsheet's own last digits are not rounded rightly
_NOISE = Fraction(1, 10**6)  # of the largest entry: nor are a solver's
_FLOAT_DECIMALS = 4  # that are compared where the optimum is irrational
_SHOWN = 12
_WORST_FIRST: tuple[Verdict, ...] = ("refuted", "inconclusive", "confirmed")


class Diagnosis(NamedTuple):
    """`hint` is for the student, and holds no number."""

    cause: str
    hint: str
    advice: str = ""  # for somebody who may have stated the problem wrongly


_SIGNS = Diagnosis(
    "All the signs are flipped, as if the labels were exchanged.", "Check the signs against those of y."
)
_THE_MARGIN = "Check the definition of the margin."
_A_SQUARE = "Check whether a length or its square is asked for."
# The parts that a slip changes, the function that undoes it, and what to say. The first part must be given.
_SLIPS: list[tuple[tuple[str, ...], Callable[[Fraction], Fraction], Diagnosis]] = [
    (("w", "b"), lambda x: -x, _SIGNS),
    (("w", "rho"), lambda x: -x, _SIGNS),
    (
        ("b",),
        lambda x: -x,
        Diagnosis("b has the opposite sign, as for ⟨w, x⟩ − b.", "Check how b enters the function f."),
    ),
    (
        ("rho",),
        lambda x: -x,
        Diagnosis("ρ has the opposite sign.", "Check how ρ enters the constraints."),
    ),
    (
        ("margin",),
        lambda x: 2 * x,
        Diagnosis("This is half the margin, which is the whole width.", _THE_MARGIN),
    ),
    (("margin",), signed_root, Diagnosis("This is the square of the margin.", _A_SQUARE)),
    (("radius_squared",), signed_square, Diagnosis("This is R, where R² is asked for.", _A_SQUARE)),
    (("radius",), signed_root, Diagnosis("This is R², where R is asked for.", _A_SQUARE)),
    (("radius",), lambda x: x / 2, Diagnosis("This is the diameter.", "Check the definition of R.")),
    (("norm",), signed_root, Diagnosis("This is ‖w‖², where ‖w‖ is asked for.", _A_SQUARE)),
    (
        ("objective",),
        lambda x: -x,
        Diagnosis("The objective has the opposite sign.", "Check whether you minimise or maximise."),
    ),
    (
        ("objective",),
        lambda x: x / 2,
        Diagnosis("This is twice the objective.", "Check the factors in the objective."),
    ),
    (
        ("alpha", "alpha_star"),
        lambda x: -x,
        Diagnosis("Each α_i has the opposite sign.", "Check the signs in the Lagrangian."),
    ),
    (
        ("support",),
        lambda x: x + 1,
        Diagnosis("These are the support vectors, numbered from 0.", "The points are numbered from 1."),
    ),
]


@dataclass(frozen=True)
class Marks:
    """A check for each part. The `detail` of a wrong one gives a right value."""

    checks: tuple[Check, ...]
    diagnoses: tuple[Diagnosis, ...]

    @property
    def verdict(self) -> Verdict:
        return min((check.verdict for check in self.checks), key=_WORST_FIRST.index, default="confirmed")


def read_precision(decimals: object, exact: object) -> Precision:
    if exact is not None and not isinstance(exact, bool):
        raise InputError(f"exact must be True or False, not {exact!r}.")
    if decimals is None:
        return "exact" if exact else "digits"
    if isinstance(decimals, bool) or not isinstance(decimals, Integral) or not 0 <= int(decimals) <= 15:
        raise InputError(f"{keyword('decimals')} must be a whole number from 0 to 15, not {decimals!r}.")
    if exact:
        raise InputError(f"Give {keyword('decimals')} or {keyword('exact')}, not both.")
    return int(decimals)


class Marker:
    """Marks any number of answers to one problem, which it solves once."""

    def __init__(self, task: Task, precision: Precision, time_limit: float) -> None:
        self.task, self.precision, self.time_limit = task, precision, time_limit
        self.optima = OptimalSet(task, time_limit, in_fractions=precision != "solver")

    @property
    def how(self) -> str:
        if isinstance(self.precision, int):
            return f"to {self.precision} decimal{'s' * (self.precision != 1)}"
        return "exactly" if self.precision == "exact" else "to the digits given"

    def mark(self, parts: Parts) -> Marks:
        ranges, optima = self._ranges(parts), self.optima
        checks = []
        for name in parts:
            # α and α* are read together, since α alone may have another meaning.
            partner = {f"{name}_star": [None] * len(parts[name])} if f"{name}_star" in parts else {}
            fits = optima.meets({name: ranges[name], **partner})
            decimals = self.precision if isinstance(self.precision, int) else _FEWEST_DECIMALS
            is_sure = optima.is_exact or (
                self.precision != "exact" and optima.error(name) <= 0.01 / 10**decimals
            )
            verdict: Verdict = (
                "refuted" if fits is False else "confirmed" if fits and is_sure else "inconclusive"
            )
            details = {
                "refuted": self._right(name, parts),
                "inconclusive": "the optimum is not known so well",
            }
            checks.append(
                Check(name, f"{name} is optimal {self.how}", verdict, detail=details.get(verdict, ""))
            )
        wrong = {check.name for check in checks if check.verdict == "refuted"}
        if not wrong and optima.meets(ranges) is False:
            detail = "each part belongs to an optimum, but not all to the same one"
            checks.append(Check("together", "the parts belong to one optimum", "refuted", detail=detail))
        return Marks(tuple(checks), tuple(self._diagnoses(parts, ranges, wrong)))

    def _ranges(self, parts: Parts, fewest: int = _FEWEST_DECIMALS) -> dict[str, list[Range | None]]:
        found: dict[str, list[Range | None]] = {}
        for name, entries in parts.items():
            if name == "support":
                found[name] = [(each.value, each.value) for each in entries if each]
            else:
                size = max(abs(each.value) for each in entries if each)
                found[name] = [self._range(each, size, fewest) if each else None for each in entries]
        return found

    def _range(self, entry: Entry, size: Fraction, fewest: int) -> Range:
        """The numbers that round as the entry does. A tie may go either way."""
        value, decimals = entry.value, entry.decimals
        if isinstance(self.precision, int):
            decimals = self.precision
        elif self.precision == "exact" or (decimals == 0 and not value):
            decimals = None
        elif decimals is not None:
            decimals = max(min(decimals, _MOST_DIGITS - len(str(int(abs(value))))), fewest)
        if not (self.optima.is_exact or isinstance(self.precision, int)):
            decimals = _FLOAT_DECIMALS if decimals is None else min(decimals, _FLOAT_DECIMALS)
        if decimals is None:
            return value - entry.error, value + entry.error
        unit, half = Fraction(1, 10**decimals), Fraction(1, 2)
        if isinstance(self.precision, int):
            low = (math.ceil(value / unit - half) - half) * unit
            high = (math.floor(value / unit + half) + half) * unit
        else:
            error = max(unit / 2, size * _NOISE * bool(entry.decimals))
            if self.precision == "solver":
                error = max(size / 1000, error * bool(entry.decimals))
            low, high = value - error, value + error
        if entry.is_cut:
            uncut = value + Fraction(1 if value >= 0 else -1, 10 ** max(entry.decimals or 0, decimals))
            low, high = min(low, uncut), max(high, uncut)
        return low, high

    def _right(self, name: str, parts: Parts) -> str:
        optima = self.optima
        shown = {"radius": "radius_squared", "norm": "norm_squared", "margin_squared": "margin"}.get(
            name, name
        )
        is_net = f"{name}_net" in optima.table and f"{name}_star" not in parts
        values = [each.value for each in optima.table[f"{name}_net" if is_net else shown]]
        if name == "support":
            return f"one optimum has the support vectors {{{self._listed(values)[1:-1]}}}"
        if name.startswith("alpha"):
            return f"one optimal {'α − α*' if is_net else SYMBOLS[name]} is {self._listed(values)}"
        if not values:
            return "the optimum has w = 0, and so no margin"
        if name.startswith("slack"):
            return f"one optimum has {'ξ + ξ*' if is_net else SYMBOLS[name]} = {self._listed(values)}"
        if len(values) > 1 or name in ("w", "center"):
            return f"the optimum has {name} = {self._listed(values)}"
        low, high = map(self._text, optima.span(shown))
        return f"the optimum has {shown} " + (f"= {low}" if low == high else f"anywhere in [{low}, {high}]")

    def _listed(self, values: Sequence[Fraction]) -> str:
        return f"({', '.join(map(self._text, values[:_SHOWN]))}{', …' * (len(values) > _SHOWN)})"

    def _text(self, value: Fraction) -> str:
        if abs(value) > 10**100:
            return "inf" if value > 0 else "-inf"
        if max(abs(value.numerator), value.denominator) < 10**8:
            return str(value)
        square = (value**2).limit_denominator(10**8)
        if self.optima.is_exact and abs(root(square) - value) < 1e-25:
            return f"√{square if square.denominator == 1 else f'({square})'} ≈ {float(value):.6g}"
        return f"{float(value):.8g}"

    def _diagnoses(self, parts: Parts, ranges: Ranges, wrong: set[str]) -> Iterator[Diagnosis]:
        """Each wrong part gets at most one."""
        for names, undone, diagnosis in self._slips(parts, ranges):
            if names[0] in wrong and self.optima.meets(undone):
                wrong = wrong - set(names)
                yield diagnosis
        if not wrong:
            return
        for optima, diagnosis in self._other_problems:
            if optima.meets(ranges):
                yield diagnosis
                return
        for names in (("w", "b", "rho"), ("alpha", "b")):
            if names[0] in wrong and (found := self._multiple(names, parts, ranges, wrong)):
                wrong = wrong - set(names)
                yield found
        left = {name: parts[name] for name in wrong}
        written = {each.decimals for entries in left.values() for each in entries if each}
        if self.precision == "digits" and 1 in written and self.optima.meets(self._ranges(left, fewest=1)):
            yield Diagnosis("It is right to one decimal only.", "Give fractions, or more decimals.")
        cut = {
            name: [each and replace(each, is_cut=bool(each.decimals)) for each in left[name]] for name in left
        }
        if left and self.optima.meets(self._ranges(cut)):
            yield Diagnosis("A last digit is cut off, not rounded.", "Check how you round.")

    def _slips(self, parts: Parts, ranges: Ranges) -> Iterator[tuple[Sequence[str], Ranges, Diagnosis]]:
        """The parts that each slip changes, and their ranges with it undone."""
        for names, undo, diagnosis in _SLIPS:
            if names[0] in ranges:
                yield names, {n: _mapped(ranges[n], undo) for n in names if n in ranges}, diagnosis
        if "alpha" in ranges and self.task.family.has_classes:
            pairs = zip(ranges["alpha"], self.task.sample.signs, strict=True)
            signed = [ends and (ends if sign > 0 else (-ends[1], -ends[0])) for ends, sign in pairs]
            cause = "These values are y_i α_i, where α_i is asked for."
            yield ["alpha"], {"alpha": signed}, Diagnosis(cause, "Check the bounds on α in the dual.")
        if ranges.keys() >= {"alpha", "alpha_star"}:
            exchanged = {"alpha": ranges["alpha_star"], "alpha_star": ranges["alpha"]}
            hint = "Check which constraint each multiplier belongs to."
            yield list(exchanged), exchanged, Diagnosis("α and α* are exchanged.", hint)
        if "support" in ranges:
            inside = {
                Fraction(row + 1) for row, each in enumerate(self.optima.table["slack"]) if each.value > 0
            }
            given = {each.value for each in parts["support"] if each}
            if given and not given & inside:
                cause = "The support vectors that have slack are left out."
                found = Diagnosis(cause, "Check the definition of a support vector.")
                yield ["support"], {"support": [(point, point) for point in sorted(given | inside)]}, found

    def _multiple(
        self, names: Sequence[str], parts: Parts, ranges: Ranges, wrong: set[str]
    ) -> Diagnosis | None:
        """If one factor makes these parts right. One number alone is always a multiple of another."""
        first, family = names[0], self.task.family
        given = [name for name in names if name in parts and (first == "w" or name in wrong)]
        pairs = [(a.value, b.value) for a, b in zip(parts[first], self.optima.table[first], strict=True) if a]
        own, best = max(pairs, key=lambda pair: abs(pair[0]))
        count = sum(each is not None for name in given for each in parts[name])
        if family.has_targets or count < 2 or own * best <= 0 or abs((factor := best / own) - 1) < 0.05:
            return None
        error = abs(best) / 10**9 * (first == "w")  # of a multiple that was computed in floats
        scaled = {
            name: [ends and (factor * ends[0] - error, factor * ends[1] + error) for ends in ranges[name]]
            for name in given
        }
        if not self.optima.meets(scaled):
            return None
        cause = not_normalised([SYMBOLS[name] for name in given], float(factor))
        return Diagnosis(cause, f"Check the scale of {SYMBOLS[first]}: which constraints hold with equality?")

    @cached_property
    def _other_problems(self) -> list[tuple[OptimalSet, Diagnosis]]:
        """The problems that are solved by mistake."""
        task, parameters, tasks = self.task, self.task.parameters, []
        if "reduction" in parameters:
            m, is_mean = float(task.sample.weights.sum()), parameters["reduction"] == "mean"
            used, meant, other, factor = ("C", "C/m", "sum", m) if is_mean else ("C/m", "C", "mean", 1 / m)
            changed = parameters | {"reduction": other, "price": parameters["price"] * factor}
            diagnosis = Diagnosis(
                f"This is the optimum for the penalty {used}, but the problem has {meant}.",
                "Check the penalty on each slack in the objective.",
                f"If {used} is meant, give {keyword('reduction', other)}.",
            )
            mistaken = Task(task.form, task.sample, task.penalty * factor, changed, task.membership)
            tasks.append((mistaken, diagnosis))
            if task.family.has_classes and task.formulation in FORMULATIONS:
                cause = "This is the optimum of the hard margin, but the problem allows slack."
                diagnosis = Diagnosis(cause, "Check the upper bound on α.")
                tasks.append((task_on(FORMULATIONS["hard_margin"], task.sample), diagnosis))
        found = []
        for mistaken, diagnosis in tasks:
            with suppress(SvmqpError):  # it may have no optimum
                found.append(
                    (OptimalSet(mistaken, self.time_limit, in_fractions=self.optima.is_exact), diagnosis)
                )
        return found


def _mapped(ranges: Sequence[Range | None], change: Callable[[Fraction], Fraction]) -> list[Range | None]:
    return [ends and (min(map(change, ends)), max(map(change, ends))) for ends in ranges]
