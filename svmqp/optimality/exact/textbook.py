"""From the exact optimum of the common shape to the textbook's quantities, named as in a `Proof`."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from flint import fmpq

from svmqp.optimality.exact.budget import Unproved
from svmqp.optimality.exact.dual import Offsets, middle
from svmqp.optimality.exact.optimum import Optimum
from svmqp.optimality.exact.problem import Problem
from svmqp.optimality.exact.proof import Working
from svmqp.optimality.exact.rationals import ZERO, dot, rational, rationals, square_root

Fields: TypeAlias = dict[str, fmpq | Sequence[fmpq | float] | None]


def value_fields(problem: Problem, lower: fmpq, upper: fmpq) -> Fields:
    """The formulation's own value, from bounds on that of the common shape."""
    form = problem.task.form
    if not form.is_width:
        lower, upper = (problem.alpha_scale * rational(form.value_scale) * end for end in (lower, upper))
    elif lower > 0:
        lower, upper = square_root(2 / upper)[0], square_root(2 / lower)[1]
    else:
        raise Unproved("The solution is too inaccurate to bound the margin.")
    return {"objective": lower if lower == upper else None, "lower": lower, "upper": upper}


def optimal_offsets(problem: Problem, optimum: Optimum, tie: fmpq = ZERO) -> Offsets:
    """With `tie`, an α that is relatively so near to a bound counts as at it, which can widen the offsets."""
    ((lower, upper),) = problem.dual.offsets(optimum.beta, optimum.slopes, tie * max(map(abs, optimum.beta)))
    if not problem.task.family.needs_diagonal:
        return lower, upper
    # A sphere has R² = ‖c‖² + 2b ≥ 0. Only where Σu ≤ 1 is b otherwise unbounded below.
    no_radius = -optimum.norm_squared / 2
    return no_radius if lower is None else lower, no_radius if problem.alpha_scale < 1 - tie else upper


def fields(problem: Problem, optimum: Optimum, tie: fmpq = ZERO) -> Fields:
    task, dual, offsets = problem.task, problem.dual, optimal_offsets(problem, optimum, tie)
    shortfalls = dual.shortfalls(optimum.scores, [middle(offsets)])
    return {
        **value_fields(problem, optimum.value, optimum.value),
        "alpha": _on_every_row(problem, [problem.alpha_scale * abs(value) for value in optimum.beta]),
        "slack": _on_every_row(problem, [task.family.scale * max(z, ZERO) for z in shortfalls]),
        **_GEOMETRY[task.family.offset](problem, optimum, offsets),
    }


def working(problem: Problem, optimum: Optimum | None) -> Working:
    task, sample = problem.task, problem.task.sample
    return Working(
        form=task.form,
        kernel=sample.kernel,
        classes=sample.classes,
        standardized=sample.standardization is not None,
        rows=task.rows.tolist(),
        table=problem.gram.table,
        labels=None if task.family.is_detector else rationals(sample.signs[task.rows]),
        dual=problem.dual,
        alpha_scale=problem.alpha_scale,
        optimum=optimum,
        offsets=[] if optimum is None else [middle(optimal_offsets(problem, optimum))],
    )


def _on_every_row(problem: Problem, values: list[fmpq]) -> list[fmpq]:
    by_row = dict(zip(problem.task.rows.tolist(), values, strict=True))
    return [by_row.get(row, ZERO) for row in range(len(problem.task.sample))]


def _hyperplane(
    problem: Problem, optimum: Optimum, offsets: Offsets, sign: int = 1, name: str = "b"
) -> Fields:
    """w, and sign · b with its interval, in the user's coordinates."""
    w, shift, standardization = optimum.w, ZERO, problem.task.sample.standardization
    if w is not None and standardization is not None:
        w = [value / scale for value, scale in zip(w, rationals(standardization.scale), strict=True)]
        shift = -dot(w, rationals(standardization.mean))
    ends = [
        sign * way * math.inf if end is None else sign * (end + shift)
        for end, way in zip(offsets, (-1, 1), strict=True)
    ]
    return {"w": w, name: sign * (middle(offsets) + shift), f"{name}_interval": ends[::sign]}


def _with_bias(problem: Problem, optimum: Optimum, offsets: Offsets) -> Fields:
    has_margin = "margin" in problem.task.form.fields and optimum.norm_squared
    margin_squared = 4 / optimum.norm_squared if has_margin else None
    return _hyperplane(problem, optimum, offsets) | {"margin_squared": margin_squared}


def _with_rho(problem: Problem, optimum: Optimum, offsets: Offsets) -> Fields:
    return _hyperplane(problem, optimum, offsets, -1, "rho")


def _sphere(problem: Problem, optimum: Optimum, offsets: Offsets) -> Fields:
    ends = [end for end in offsets if end is not None]
    squares = [optimum.norm_squared + 2 * end for end in ends]
    center, standardization = optimum.w, problem.task.sample.standardization
    if center is not None and standardization is not None:
        columns = zip(center, rationals(standardization.scale), rationals(standardization.mean), strict=True)
        center = [value * scale + mean for value, scale, mean in columns]
    sphere: Fields = {
        "center": center,
        "radius_squared": sum(squares, ZERO) / 2,
        "radius_squared_interval": squares,
    }
    if "rho" in problem.task.form.fields:
        sphere |= {"w": center, "rho": -ends[0], "rho_interval": (-ends[1], -ends[0])}
    return sphere


_GEOMETRY = {"b": _with_bias, "rho": _with_rho, "radius": _sphere}  # by the name of the family's offset
