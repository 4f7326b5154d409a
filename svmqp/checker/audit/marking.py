"""Marking: is each number that was written that of an optimum, exactly or to n decimals?

w is unique, the optimal offsets form an interval, and the optimal α a polytope. Each is optimal together with
any of the others, so the parts are marked one by one.

Given one optimal α*, the point α* + δ is optimal exactly if it is within its bounds and δ changes nothing:

    Σ y_i δ_i = 0,    Σ y_i δ_i φ(x_i) = 0,    Σ q_i δ_i = 0

where q is the linear term of the dual.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from svmqp.checker.audit.assessment import AuditReport, best_solution, normalising_factor, not_normalised
from svmqp.checker.audit.submission import Written, claimed_task, fractions_of
from svmqp.checker.report import Check, Verdict
from svmqp.data.arrays import LabelsLike, MatrixLike
from svmqp.data.exact_input import exact_value
from svmqp.errors import InputError, keyword
from svmqp.optimality.task import Task
from svmqp.proof.exact_problem import read_exactly, read_penalties
from svmqp.proof.proof import Proof
from svmqp.proof.prove import prove
from svmqp.proof.rationals import Budget, as_fraction, dot, rational
from svmqp.solving.solution import Solution

_SHOWN = 8
_WORST_FIRST: tuple[Verdict, ...] = ("refuted", "inconclusive", "confirmed")
Range: TypeAlias = tuple[Fraction, Fraction]
_MOST_POINTS = 1000  # the linear program is dense


@dataclass(frozen=True, eq=False)
class _Key:
    """The answer key: exact values if there are any, and else floats whose w is within `distance` of w*."""

    values: Proof | Solution
    distance: float
    penalties: list[Fraction] | None
    decimals: int | None

    def accepted(self, value: Fraction) -> Range:
        """The numbers that round as `value` does. A tie may go either way."""
        if self.decimals is None:
            return value, value
        unit, half = Fraction(1, 10**self.decimals), Fraction(1, 2)
        return (math.ceil(value / unit - half) - half) * unit, (math.floor(value / unit + half) + half) * unit

    def verdict(self, fits: bool | None, doubt: float) -> Verdict:
        if fits is not None and not fits:
            return "refuted"
        return "confirmed" if fits and doubt <= 0.01 / 10 ** (self.decimals or 0) else "inconclusive"


def mark(
    written: Written,
    report: AuditReport,
    X: MatrixLike,
    y: LabelsLike | None,
    *,
    decimals: int | None,
    insist: bool,
    time_limit: float,
) -> AuditReport:
    """`report` with marks in place of its checks. Without an exact optimum, only `insist` replaces them."""
    task, penalties = written.submission.task, _exact_penalties(written)
    if penalties is not None and "class_weight" in written.keywords:
        # `prove` knows of no class weights, so they go into the points' own.
        keywords = {"C": 1, "reduction": "sum", "sample_weight": penalties, "kernel": task.sample.kernel}
        task = claimed_task(X, y, keywords, task.family)
    solution = best_solution(task, 1e-10, time_limit)
    proof = None if solution is None else prove(solution, time_limit=time_limit)
    exact = proof if proof is not None and proof.alpha is not None else None
    if solution is None or (exact is None and decimals is None):
        reason = (
            "The time ran out." if proof is None else proof.reason or "This kernel's values are irrational."
        )
        note = f"The optimum was not found in fractions. {reason}"
        if not insist:
            return replace(report, notes=(*report.notes, f"{note} The answer is judged to {keyword('tol')}."))
        check = Check("optimality", "the answer is optimal", "inconclusive", detail=note)
        return replace(report, checks=(check,), failing_rows={})
    point = solution.training("audit")[1]
    distance = 0.0 if exact else math.sqrt(2 * abs(point.certificate.upper - point.certificate.lower))
    key = _Key(exact or solution, distance, penalties, decimals)
    how = "exactly" if decimals is None else f"to {decimals} decimal{'s' * (decimals != 1)}"
    checks = []
    for name, part in written.parts.items():
        marker = _alpha if name == "alpha" else _vector if name == task.family.direction else _offset
        verdict, optimum = marker(key, task, name, fractions_of(part))
        details = {"refuted": optimum, "inconclusive": "the optimum is not known to so many decimals"}
        checks.append(Check(name, f"{name} is optimal {how}", verdict, detail=details.get(verdict, "")))
    worst = min((check.verdict for check in checks), key=_WORST_FIRST.index)
    headline = (
        f"The answer is {dict(zip(_WORST_FIRST, ('not right', 'not judged', 'right'), strict=True))[worst]}"
    )
    headline += (
        f", {how}." if worst == "confirmed" else f" {'when read exactly' if decimals is None else how}."
    )
    factor = normalising_factor(written.submission, point, 1e-7 if decimals is None else 1e-3)
    if factor is not None and worst == "refuted":
        headline = not_normalised(written.submission, factor)
    return replace(
        report,
        checks=(Check("optimality", f"the whole answer is optimal {how}", worst), *checks),
        parameters=report.parameters | {"decimals": decimals, "exact": decimals is None},
        notes=(headline, *(written.submission.notes if worst != "confirmed" else ())),
        failing_rows={},
    )


def _exact_penalties(written: Written) -> list[Fraction] | None:
    """u_i for every point, or None where there is no slack."""
    task, given = written.submission.task, written.keywords
    if task.program.hard:
        if len(task.rows) < len(task.sample):
            raise InputError("To mark a problem without slack, leave out the points of weight 0.")
        return None
    by_row = dict(zip(task.rows.tolist(), map(as_fraction, read_penalties(task, [])), strict=True))
    by_class = [exact_value(given.get("class_weight", {}).get(c, 1)) for c in task.sample.classes or (0, 1)]
    return [by_row.get(row, 0) * by_class[int(sign > 0)] for row, sign in enumerate(task.sample.signs)]


def _vector(key: _Key, task: Task, name: str, given: list[Fraction]) -> tuple[Verdict, str]:
    optimum = getattr(key.values, name)
    pairs = zip(map(key.accepted, given), optimum, strict=True)
    fits = all(_meet(accepted, (best, best), key.distance) for accepted, best in pairs)
    return key.verdict(fits, key.distance), f"the optimum has {name} = {_listed(optimum)}"


def _offset(key: _Key, task: Task, name: str, given: list[Fraction]) -> tuple[Verdict, str]:
    (low, high), optimum = key.accepted(given[0]), getattr(key.values, task.family.interval)
    if name == "radius":
        low, high, name = max(low, Fraction(0)) ** 2, high**2, "radius_squared"
    # An offset is a quantile of the scores, so it is no less certain than they are.
    longest = math.sqrt(task.sample.space(centre=False).diagonal.max())
    doubt = task.family.scale**2 * longest * key.distance
    ends = [_text(end) for end in optimum]
    where = f"= {ends[0]}" if ends[0] == ends[1] else f"anywhere in [{ends[0]}, {ends[1]}]"
    return key.verdict(_meet((low, high), optimum, doubt), doubt), f"the optimum has {name} {where}"


def _alpha(key: _Key, task: Task, name: str, given: list[Fraction]) -> tuple[Verdict, str]:
    optimum = [Fraction(value) for value in getattr(key.values, name)]
    fits: bool | None
    if key.decimals is None:
        fits = _is_optimal_alpha(task, given, optimum)
    else:
        ranges = [key.accepted(value) for value in given]
        fits = _has_optimal_alpha(task, ranges, optimum, key.penalties, key.distance)
    return key.verdict(fits, key.distance), f"one optimal α is {_listed(getattr(key.values, name))}"


def _meet(accepted: Range, optimum: tuple[Fraction | float, Fraction | float], doubt: float) -> bool:
    return accepted[0] - Fraction(doubt) <= optimum[1] and optimum[0] <= accepted[1] + Fraction(doubt)


def _listed(values: Sequence[Fraction | float]) -> str:
    return f"({', '.join(map(_text, values[:_SHOWN]))}{', …' * (len(values) > _SHOWN)})"


def _text(value: Fraction | float) -> str:
    short = isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) < 10**8
    return str(value) if short else f"{float(value):.8g}"


def _is_optimal_alpha(task: Task, alpha: list[Fraction], optimum: list[Fraction]) -> bool:
    """In exact arithmetic: whether it is feasible, and δ = α − α* changes nothing."""
    if alpha == optimum:
        return True
    if np.delete(np.array(alpha, object), task.rows).any():
        return False
    problem = read_exactly(task, Budget(math.inf))
    dual, scale, rows = problem.dual, problem.shape.alpha_scale, task.rows.tolist()
    given, best = (
        [sign * rational(values[row] / scale) for sign, row in zip(dual.signs, rows, strict=True)]
        for values in (alpha, optimum)
    )
    if not dual.is_feasible(given):
        return False
    change = [new - old for new, old in zip(given, best, strict=True)]
    return not dot(dual.gain, change) and not dot(change, problem.gram.scores(change))


def _has_optimal_alpha(
    task: Task,
    ranges: list[Range],
    optimum: list[Fraction],
    penalties: list[Fraction] | None,
    distance: float,
) -> bool | None:
    """Whether an optimal α lies in the ranges, or None if that cannot be told. `distance` bounds ‖w − w*‖."""
    from scipy.optimize import linprog

    limits = penalties or [high for _, high in ranges]
    # δ is measured in widths of a range, so that the solver's tolerance means the same for any decimals.
    unit = min(high - low for low, high in ranges)
    room = [
        ((max(low, Fraction(0)) - best) / unit, (min(high, limit) - best) / unit)
        for (low, high), best, limit in zip(ranges, optimum, limits, strict=True)
    ]
    if any(low > high for low, high in room):
        return False
    if all(low <= 0 <= high for low, high in room):
        return True
    if len(task.rows) > _MOST_POINTS:
        return None
    program, bounds = task.program, np.array(room, dtype=float)[task.rows]
    K = program.space.gram() * np.outer(program.signs, program.signs)
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-13 * values.max()
    # The dual's slope stands in for q: along δ they agree, and the slope is small where α may move.
    alpha = np.array(optimum, dtype=float)[task.rows] / task.alpha_scale
    size = np.abs(program.linear_term).max() + (np.abs(K) @ alpha).max() or 1.0
    matrix = np.vstack([vectors.T[kept], program.signs, (program.linear_term - K @ alpha) / size])
    allowed = np.concatenate([distance / np.sqrt(values[kept]), [0, distance**2 / size]]) / float(unit)
    allowed += 1e-12 * np.abs(bounds).sum()
    # Minimise the violation t. Asked only for feasibility, the solver can miss a set with no interior.
    rows = np.column_stack([np.vstack([matrix, -matrix]), -np.ones(2 * len(matrix))])
    found = linprog(np.append(np.zeros(len(K)), 1), rows, np.tile(allowed, 2), bounds=[*bounds, (0, None)])
    return bool(found.fun <= 1e-6) if found.success else None
