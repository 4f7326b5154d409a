"""Rigorous bounds on the optimum under the Gaussian kernel, whose values are not rational.

An exactly feasible α gives the lower bound, and a primal point the upper. Both are evaluated in Arb's balls,
which hold the true value whatever the rounding.
"""

from typing import Any

from flint import arb, arb_mat, ctx, fmpq

from svmqp.data.arrays import row_blocks
from svmqp.optimality.certificate import Certified
from svmqp.optimality.exact.budget import Budget, Unproved
from svmqp.optimality.exact.dual import Dual
from svmqp.optimality.exact.gram import Table
from svmqp.optimality.exact.optimum import value_scale
from svmqp.optimality.exact.rationals import decimal, dot, square_root
from svmqp.optimality.offset import midpoint
from svmqp.optimality.task import Task

_BITS = 128


def enclosure(
    task: Task, dual: Dual, table: Table, gamma: float, point: Certified, budget: Budget
) -> dict[str, Any]:
    """`lower` and `upper`, in the formulation's scale."""
    beta = dual.feasible_near(task.alpha_scale * point.alpha)
    with ctx.workprec(_BITS):
        scores = _scores(table, decimal(gamma), beta, budget)
        norm_squared = dot(scores, beta)
        lower = _exactly((dot(beta, dual.gain) - norm_squared / 2).lower())
        b = decimal(midpoint(point.offsets))
        upper = _exactly(_primal_value(dual, scores, norm_squared, decimal(point.scale), b).upper())
    if task.formulation != "max_margin":
        return {"lower": lower * value_scale(task, dual), "upper": upper * value_scale(task, dual)}
    if lower <= 0:
        raise Unproved("The solution is too inaccurate to bound the margin.")
    return {"lower": square_root(2 / upper)[0], "upper": square_root(2 / lower)[1]}


def _scores(table: Table, gamma: fmpq, beta: list[fmpq], budget: Budget) -> list[arb]:
    """Kβ. The squared distances are whole numbers, so nothing cancels before the exponential."""
    m, support = len(beta), [row for row, value in enumerate(beta) if value]
    if not support:
        return [arb(0)] * m
    job = f"enclosing {m:,} × {len(support):,} kernel values"
    budget.spend(job, m * len(support) * (2e-6 + 1e-10 * table.cells.shape[1] * table.bits))
    rate, norms = arb(gamma / table.unit**2), table.squared_norms
    column, column_norms = arb_mat([[beta[row]] for row in support]), [norms[row] for row in support]
    # Widening by this keeps a score like exp(−1e30) from becoming a rational of as many digits.
    floor = arb(0, (1, -4000))
    scores: list[arb] = []
    for rows in row_blocks(m, 16 * len(support)):
        budget.spend(job)
        for own, twice in zip(norms[rows], (2 * table.products(rows, support)).tolist(), strict=True):
            values = [
                (rate * (both - own - other)).exp() for both, other in zip(twice, column_norms, strict=True)
            ]
            scores.append((arb_mat(1, len(support), values) * column)[0, 0] + floor)
    return scores


def _primal_value(dual: Dual, scores: list[arb], norm_squared: arb, scale: fmpq, b: fmpq) -> arb:
    """The primal objective at w = scale · Σ β_i φ(x_i) and b, made feasible where there is no slack."""
    rows = zip(dual.signs, dual.gain, scores, strict=True)
    slack = [
        max(_exactly((sign * (gain - scale * score - b)).upper()), fmpq(0)) for sign, gain, score in rows
    ]
    energy, worst = scale**2 * norm_squared / 2, max(slack)
    if dual.total:
        # Raising b by the largest slack removes it all, which may cost less than paying for it.
        return energy + b + (worst if dual.price[0] is None else min(worst, dot(dual.price, slack)))
    if dual.price[0] is not None:
        return energy + dot(dual.price, slack)
    if worst >= 1:
        raise Unproved("The solution does not separate the classes.")
    return energy / (1 - worst) ** 2


def _exactly(end: arb) -> fmpq:
    mantissa, exponent = end.man_exp()
    return fmpq(mantissa) * fmpq(2) ** int(exponent)
