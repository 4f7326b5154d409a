"""The model's own primal point, evaluated as it stands: nothing is re-optimised or repaired."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmqp.checker.audit.claim import Claim
from svmqp.data.arrays import EPS, Vector, dense
from svmqp.kernels.space import LinearSpace, Scores, space_of
from svmqp.optimality.offset import midpoint, offset_interval


@dataclass(frozen=True, eq=False)
class OwnPoint:
    shortfall: Vector  # q_i − y_i f(x_i), on every row as given
    value: float
    error: float


def own_point(claim: Claim) -> OwnPoint:
    task, program, scores = claim.task, claim.task.program, _scores(claim)
    b = midpoint(offset_interval(program, scores.values[task.rows])) if claim.b is None else claim.b
    shortfall = (1 - program.total) - task.sample.signs * (scores.values + b)
    counted, doubt = shortfall[task.rows], scores.error[task.rows] + EPS * (1 - program.total + abs(b))
    value, least, most = (
        _value(claim, scores.norm_squared + way * scores.norm_squared_error, b, counted + way * doubt)
        for way in (0, -1, 1)
    )
    error = max(most - value, value - least) + 8 * EPS * (abs(scores.norm_squared) + abs(value))
    return OwnPoint(shortfall, value, error if math.isfinite(value) else 0.0)


def _value(claim: Claim, norm_squared: float, b: float, shortfall: Vector) -> float:
    program = claim.task.program
    if program.hard:
        # The same hyperplane, scaled until it is feasible.
        worst = max(float(shortfall.max()), 0.0)
        return norm_squared / 2 / (1 - worst) ** 2 if worst < 1 else math.inf
    return norm_squared / 2 + program.total * b + float(program.price @ np.maximum(shortfall, 0))


def _scores(claim: Claim) -> Scores:
    sample = claim.task.sample
    if claim.w is not None:
        return LinearSpace(sample.X).scores_of(claim.w)
    if claim.expansion is not None:
        coefficients, vectors = claim.expansion
        both = (
            sparse.vstack([sample.X, vectors], "csr")
            if sparse.issparse(sample.X)
            else np.vstack([sample.X, dense(vectors)])
        )
        m = len(sample)
        scores = space_of(sample.kernel, both).scores(np.concatenate([np.zeros(m), coefficients]))
        return replace(scores, values=scores.values[:m], error=scores.error[:m])
    assert claim.alpha is not None
    return space_of(sample.kernel, sample.X).scores(sample.signs * claim.alpha)
