"""Certificates against optima in exact fractions. No solver is accurate enough to check their last digits."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
from flint import fmpq

from svmqp.checker.comparison import Comparison, compare
from svmqp.data.arrays import Vector
from svmqp.kernels import Linear, Polynomial
from svmqp.kernels.space import space_of
from svmqp.optimality.certificate import certify
from svmqp.optimality.program import Program
from svmqp.proof.exact_dual import ExactDual, Optimum
from svmqp.proof.exact_gram import RationalMatrix, gram_of
from svmqp.proof.exact_search import search
from svmqp.proof.rationals import Budget, as_fraction

_SEEDS = 2
_SIGNS = np.array([-1.0, -1, -1, -1, 1, 1, 1])
_TWICE = np.array([0, 1, 2, 3, 0, 1, 2])  # each point of the second class is in the first too
_TIGHT = 1e-8  # the gap that the optimal α, once rounded, must reach


def exact_comparisons(seeds: int = _SEEDS) -> Iterator[Comparison]:
    for seed in range(seeds):
        for name, program, optimum in _solved(seed):
            alpha = program.signs * np.array(optimum.beta, float)
            w = np.array(optimum.w, float) if program.is_linear else None
            best = certify(program, alpha, w)
            wrong = certify(program, alpha * (1 + 1e-3 * np.cos(np.arange(len(alpha)))))
            value, bounds = as_fraction(optimum.value), best.certificate
            misses = [not _encloses(b.lower, value, b.upper) for b in (bounds, wrong.certificate)]
            yield compare(f"the bounds on an exact {name}", misses, 0, 1)
            yield compare(f"the gap of an exact {name}", bounds.gap, _TIGHT, 1)
            yield compare(
                f"the rounding of an exact {name}", not 0 <= bounds.rounding <= 2 * bounds.gap, 0, 1
            )


def _encloses(lower: float, value: Fraction, upper: float) -> bool:
    return float(lower) <= value <= float(upper)  # Python compares a float with a fraction exactly


@cache
def _solved(seed: int) -> list[tuple[str, Program, Optimum]]:
    """Each kind of loss and of equality, on whole numbers, which floats hold exactly."""
    rng, ones, budget = np.random.default_rng(seed), np.ones(len(_SIGNS)), Budget(np.inf)
    X = rng.integers(-9, 10, (len(_SIGNS), 2)).astype(float)
    apart, price = X + 10 * _SIGNS[:, None], rng.integers(2, 6, len(_SIGNS)) / 8
    problems = []
    # Far from the origin, the sums cancel several digits.
    for kernel, points in ((Linear(), X), (Linear(), X + 100), (Polynomial(2, 1, 1), X)):
        space = space_of(kernel, points, centre=False)
        soft = Program(space, _SIGNS, ones, price, (0.0,))
        hard = replace(soft, space=space_of(kernel, points + apart - X, centre=False), upper=np.inf * ones)
        shapes = {
            "soft margin": soft,
            "hard margin": hard,
            "soft margin at a large C": replace(hard, upper=2**20 * price),
            "soft margin with one costly class": replace(hard, upper=price * 2.0 ** (16 + 20 * _SIGNS)),
            "soft margin with w = 0": replace(soft, space=space.subset(_TWICE), upper=price[_TWICE]),
            "soft margin without b": replace(soft, sums=()),
            "sphere": Program(space, ones, space.diagonal / 2, price, (1.0,)),
            "one-class SVM": Program(space, ones, 0 * ones, price, (1.0,)),
            "squared hinge": replace(soft, upper=hard.upper, diagonal_term=1 / 8 + price),
            "regression": Program(space, ones, X[:, 0] ** 2 + _SIGNS, price, (0.0,), lower=-price),
            "ν-classifier": Program(
                hard.space, _SIGNS, 0 * ones, price, (-0.5, 0.5), groups=1 * (_SIGNS > 0)
            ),
        }
        for name, program in shapes.items():
            dual, gram = (
                _in_fractions(program),
                gram_of(kernel, RationalMatrix(program.space.X, budget), budget),
            )
            beta = search(dual, gram, dual.feasible_near(0 * ones), budget)
            problems.append((name, program, Optimum(dual, gram, beta)))
    return problems


def _in_fractions(program: Program) -> ExactDual:
    def exact(values: Vector | float) -> list[fmpq]:
        each = np.broadcast_to(values, len(program))
        return [fmpq(*value.as_integer_ratio()) for value in each[np.isfinite(each)].tolist()]

    return ExactDual(
        signs=program.signs.astype(int).tolist(),
        linear_term=exact(program.linear_term),
        lower=exact(program.least),
        upper=exact(program.upper) or [None] * len(program),
        diagonal_term=exact(0.0 if program.diagonal_term is None else program.diagonal_term),
        points=range(len(program)),
        groups=program.group_of.tolist(),
        sums=[fmpq(*total.as_integer_ratio()) for total in program.sums],
    )
