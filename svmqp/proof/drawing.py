"""Drawing small random problems, and keeping those that can be solved by hand.

Exact arithmetic alone decides which are kept, so no solver and no platform changes the sequence.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeVar, cast

import numpy as np
from flint import fmpq_mat
from numpy.typing import NDArray

from svmqp.errors import InputError, SvmqpError
from svmqp.formulations.keywords import read_task
from svmqp.formulations.table import Formulation
from svmqp.optimality.task import Parameters
from svmqp.proof.exact_dual import Optimum
from svmqp.proof.exact_gram import Gram
from svmqp.proof.exact_problem import read_exactly
from svmqp.proof.exact_search import search
from svmqp.proof.proof import Proof
from svmqp.proof.prove import prove
from svmqp.proof.rationals import ZERO, Budget, Unproved
from svmqp.solving.route import ShapeRoute
from svmqp.solving.solution import Solution
from svmqp.solving.solve import route_of, solve

T = TypeVar("T")
Whole = NDArray[np.int64]
POINTS, DENOMINATOR = 5, 20
_MOST_FREE = 3  # the size of the linear system that a student solves
_PATIENCE = 2000  # draws for one problem


class Drawn(NamedTuple):
    X: Whole
    y: Whole | None
    params: Parameters


def tidy_problems(form: Formulation, seed: int) -> Iterator[tuple[Drawn, Solution, Proof]]:
    """No two have the same points and labels, in any order."""
    if form.is_derived:
        _require_proofs(form)
    source = random.Random(f"{form.name} {seed}")
    seen: set[frozenset[tuple[int, ...]]] = set()
    while True:
        for _ in range(_PATIENCE):
            X, y, params = drawn = _draw(form, source)
            points = frozenset(map(tuple, (X if y is None else np.column_stack([X, y])).tolist()))
            if points in seen or not _has_tidy_dual(form, drawn):
                continue
            proof = prove(solution := solve(form.name, X, y, **params))
            if not proof:
                raise SvmqpError(f"The answer of problem {len(seen) + 1} was not proved. {proof.reason}")
            if _has_tidy_primal(proof):
                break
        else:
            raise InputError(f"Only {len(seen)} problems of {form.name} with a tidy answer were found.")
        seen.add(points)
        yield drawn, solution, proof


def _require_proofs(form: Formulation) -> None:
    if not (proof := prove(solve(form.name, [0, 2, 5, 6], [1, 1, -1, -1]))):
        raise InputError(f"{form.name} has no exercises, because their answers must be exact. {proof.reason}")


def _draw(form: Formulation, source: random.Random) -> Drawn:
    def one_of(values: Sequence[T]) -> T:
        # Of Python's and NumPy's methods, only random() is promised to stay the same between versions.
        return values[int(source.random() * len(values))]

    def distinct(values: Sequence[T], count: int) -> list[T]:
        return sorted(values, key=lambda _: source.random())[:count]

    family, y = form.family, None
    m = POINTS - (form.name == "least_squares")  # each of its points is a support vector
    if family.has_targets:
        X = np.array(sorted(distinct(range(7), m)))[:, None]
        slope = one_of((-2, -1, 1, 2))
        y = slope * (X[:, 0] - 3) // 2 + [one_of(range(2, 7)) for _ in range(m)]
    else:
        lowest = 0 if family.is_sphere or family.is_detector else -2
        X = np.array(distinct(list(itertools.product(range(lowest, lowest + 5), repeat=2)), m))
    if family.has_classes:
        # The classes lie on two sides of a line or a circle. With slack, one point may be on the wrong side.
        a = np.array([one_of(range(-2, 3)) for _ in range(2)])
        order = np.argsort(((X - 2) ** 2).sum(axis=1) if family.is_sphere else X @ a, kind="stable")
        y = np.full(m, -1)
        y[order[: one_of(range(2, m - 1))]] = 1
        if form.has_slack and one_of((False, True)):
            pair = distinct(range(m), 2)
            y[pair] = y[pair[::-1]]
    choices: dict[str, Sequence[int | Fraction]] = {
        "C": (2, 3) if family.is_detector else (m, 2 * m, Fraction(m, 2) if m % 2 else m // 2),
        "nu": (Fraction(1, 2), Fraction(3, 5)),
        "epsilon": (Fraction(1, 2), 1),
    }
    params: Parameters = {name: one_of(values) for name, values in choices.items() if name in form.keywords}
    if "membership" in form.keywords:
        params["membership"] = distinct([1, 1, 1, Fraction(1, 2), Fraction(1, 2)], m)
    return Drawn(X, y, params)


def _has_tidy_dual(form: Formulation, drawn: Drawn) -> bool:
    budget, route = Budget(math.inf), route_of(read_task(form, *drawn))
    if not isinstance(route, ShapeRoute):
        return False
    try:
        problem = read_exactly(route.task, budget)
        dual, gram = problem.dual, problem.gram
        optimum = Optimum(dual, gram, search(dual, gram, dual.feasible_near(np.zeros(len(dual))), budget))
    except Unproved:  # such as classes that no line separates
        return False
    return (
        any(optimum.w or ())
        and all(value.q <= DENOMINATOR for value in optimum.beta)
        and _has_each_kind(optimum)
        and _is_unique(optimum, gram)
    )


def _has_each_kind(optimum: Optimum) -> bool:
    """A multiplier at 0, a few free ones and one at its upper bound, if the problem has such bounds."""
    dual, sizes = optimum.dual, list(map(abs, optimum.beta))
    if 0 not in dual.lower:
        return True
    at_bound = any(size == upper for size, upper in zip(sizes, dual.upper, strict=True))
    return (
        0 < optimum.coefficients.count(ZERO) < POINTS - 1
        and 0 < len(dual.free(optimum.beta)) <= _MOST_FREE
        and (at_bound or all(upper is None for upper in dual.upper))
    )


def _is_unique(optimum: Optimum, gram: Gram) -> bool:
    """Only the free multipliers have their points on the margin, and their linear system has one solution."""
    dual, free = optimum.dual, sorted(optimum.dual.free(optimum.beta))
    offsets = [lower for lower, upper in optimum.offsets if lower is not None and lower == upper]
    if len(offsets) < len(dual.sums):
        return False
    if any(z == 0 for k, z in enumerate(dual.shortfalls(optimum.scores, offsets)) if k not in free):
        return False
    points, groups = [dual.points[k] for k in free], [dual.groups[k] for k in free]
    together = fmpq_mat([[int(first == second >= 0) for second in groups] for first in groups])
    return all(dual.diagonal_term) or bool((together + gram.block(points, points)).det())


def _has_tidy_primal(proof: Proof) -> bool:
    """The margin, the tube and the sphere must have some width."""
    widths = [proof.rho if proof.margin_squared is not None else None, proof.radius_squared]
    widths.append(cast(Fraction | None, (proof.variables or {}).get("epsilon")))
    values = [*(proof.w or proof.center or ()), proof.b, proof.rho, *widths, *(proof.slack or ())]
    return all(width > 0 for width in widths if width is not None) and all(
        value.denominator <= DENOMINATOR for value in values if value is not None
    )
