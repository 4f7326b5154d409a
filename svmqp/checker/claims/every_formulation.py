"""Claims about every course formulation: its derived dual, the order of its points, and its certificate."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache

import numpy as np
from flint import fmpq

from svmqp import engine
from svmqp.checker.claims.claim import EVERY_FORMULATION, Evidence, claim
from svmqp.checker.claims.setting import ScaledData, Setting
from svmqp.checker.report import Comparison, Decided, compare
from svmqp.data.arrays import Vector
from svmqp.duality.algebra import POINT, Poly, Symbol
from svmqp.duality.analysis import analyse
from svmqp.duality.comparison import compare as compare_formulas
from svmqp.duality.derived import Derived, derive_dual, is_distance_between_hulls
from svmqp.duality.named import from_declare
from svmqp.duality.problem import Problem
from svmqp.duality.reading.function import TracedFunction
from svmqp.engine.control import Control
from svmqp.errors import InputError
from svmqp.formulations.table import FORMULATIONS, Formulation, catalogue
from svmqp.kernels import Linear, Polynomial
from svmqp.kernels.space import LinearSpace, space_of
from svmqp.optimality.certificate import certify
from svmqp.optimality.program import Program
from svmqp.proof.exact_dual import ExactDual, Optimum
from svmqp.proof.exact_gram import RationalMatrix, gram_of
from svmqp.proof.exact_search import search
from svmqp.proof.rationals import Budget, as_fraction

_PENALTY, _MEMBERSHIP = (Symbol(name, axes=POINT, sign=1) for name in ("price", "membership"))
_MISTAKES = (0.003, 0.3)  # relative errors put into α
_UNREFINED = 1e-5  # how far below the optimum the value of a solver's α may be, beyond that solver's error
_SEEDS = 2
_SIGNS = np.array([-1.0, -1, -1, -1, 1, 1, 1])
_TWICE = np.array([0, 1, 2, 3, 0, 1, 2])  # each point of the second class is in the first too
_TIGHT = 1e-8  # the gap that the optimal α, once rounded, must reach


@claim(
    "derived-duals",
    "the dual that is derived from each of the ten primals is the hand-written one, term by term; for "
    "max_margin it is the distance between the two convex hulls",
    r"\max_{\alpha \ge 0} \min_{w, b, \xi} L(w, b, \xi, \alpha) = \text{the dual as it is declared}",
    uses=(),
    needs_solver=False,
)
def derived_duals(setting: Setting) -> Evidence:
    """The formulas are compared, so the data play no part."""
    try:
        found = _differences(tuple(formulation.declare for formulation in FORMULATIONS.values()))
    except InputError as error:
        raise Decided("inconclusive", f"a declaration could not be read: {error}") from error
    detail = found[0] if found else "the same formulas, so equal for all data (SVDD where Σ u_i ≥ 1)"
    return Evidence(detail, [compare("the formulas", len(found), 0, 1)])


@lru_cache(maxsize=1)
def _differences(_: tuple[object, ...]) -> list[str]:
    """Worked out once for these declarations, as it is the same on every sample."""
    found = []
    for primal, dual, written in _pairs():
        derived = _derived(primal)
        match = compare_formulas(derived, written) if written.minimises != derived.primal.minimises else None
        differences = match.differences if match else ("it has other variables, or the other sense",)
        found += [f"{dual}, as the dual of {primal}: {difference}" for difference in differences]
    if not is_distance_between_hulls(_derived("max_margin")):
        found.append("the dual of max_margin is not the distance between the hulls")
    return found


def _read(name: str) -> TracedFunction:
    formulation = FORMULATIONS[name]
    params = {"price": np.array([0.5, 2.0]), "membership": np.array([0.2, 1.0])}
    analysis = analyse(from_declare(formulation.declare), formulation.family.task, params)
    if analysis.reading is None:
        raise InputError(analysis.refusal)
    return analysis.reading


def _derived(name: str) -> Derived:
    reading = _read(name)
    return derive_dual(reading.problem, reading.taken)


def _pairs() -> list[tuple[str, str, Problem]]:
    """Each primal, with a hand-written dual as that primal's own file describes it."""
    names = ("hard_margin_dual", "dual", "kernel_dual", "sphere_dual", "svdd_dual", "one_class_dual")
    duals = {name: _read(name).problem for name in names}
    sphere, one_class = duals["sphere_dual"], duals["one_class_dual"]
    unboxed = tuple(item for item in one_class.constraints if _PENALTY not in item.poly.symbols)
    same = {
        "hard_margin": "hard_margin_dual",
        "soft_margin": "dual",
        "hinge": "kernel_dual",
        "enclosing_sphere": "sphere_dual",
        "svdd": "svdd_dual",
        "one_class": "one_class_dual",
    }
    return [
        *((primal, dual, duals[dual]) for primal, dual in same.items()),
        ("fuzzy", "dual", duals["dual"].substitute({_PENALTY: Poly.of(_PENALTY) * _MEMBERSHIP})),
        ("elzinga_hearn", "sphere_dual", replace(sphere, objective=sphere.objective * Fraction(1, 2))),
        ("hard_one_class", "one_class_dual", replace(one_class, constraints=unboxed)),
    ]


@claim(
    "point-order",
    "no formulation's optimal value v depends on the order of the points, even when the point with the "
    "largest multiplier α_i comes first or last; nor, except for the one-class SVM, on the origin",
    r"v(x_1, \dots, x_m) = v(x_{\pi(1)}, \dots, x_{\pi(m)})\ \text{for every order } \pi",
    uses=("C", "nu"),
    samples=EVERY_FORMULATION,
)
def point_order(setting: Setting) -> Evidence:
    few, comparisons = setting.few(standardize=setting.standardize), []
    formulations = solvable(setting, few)
    for formulation in formulations:
        data = few.data_for(formulation)
        order = np.argsort(_multipliers(data, formulation))
        forwards, backwards = (replace(data.on_rows(rows), quick=True) for rows in (order, order[::-1]))
        if formulation.family.can_move:  # every other claim centres the points, which can hide a mistake
            shift = 3 * data.lengths.max() * np.eye(1, data.X.shape[1])
            backwards = backwards.varied(space=LinearSpace((backwards.X + shift) * data.unit))
        last, first = forwards.solve(formulation.name), backwards.solve(formulation.name)
        comparisons.append(data.same_value(first, last, f"the value of {formulation.name}"))
    return Evidence(f"{len(formulations)} formulations", comparisons, setting.subsampling(few.given))


def _multipliers(data: ScaledData, formulation: Formulation) -> Vector:
    """Roughly, and from the engine: a declaration that leaves a point out would give that point none."""
    return engine.solve(data.task(formulation).program, Control(tol=1e-4, max_iter=100), None).alpha


@claim(
    "weak-duality",
    "every feasible α gives a lower bound on the minimum v, and every w an upper bound; so the certificate "
    "of a wrong α still encloses v, and its gap shows how wrong α is",
    r"\text{lower}(\alpha) \le v \le \text{upper}(w),\quad "
    r"\text{gap} = \frac{\text{upper} - \text{lower}}{\max(|\text{lower}|, |\text{upper}|)}",
    uses=("C", "nu"),
    samples=EVERY_FORMULATION,
)
def weak_duality(setting: Setting) -> Evidence:
    few = setting.few(standardize=setting.standardize)
    formulations = solvable(setting, few)
    comparisons = [comparison for row in formulations for comparison in _bounds(few.data_for(row), row)]
    comparisons += exact_comparisons()
    return Evidence(f"{len(formulations)} formulations", comparisons, setting.subsampling(few.given))


def _bounds(data: ScaledData, formulation: Formulation) -> list[Comparison]:
    name, task = formulation.name, data.task(formulation)
    solved = data.solve(name)
    found = formulation.read_back(data.arrays, solved.raw.variables, solved.raw.multipliers)
    if found is None:
        raise Decided("refuted", f"α cannot be read from the answer to {name}")
    alpha, scale = found[0] / task.alpha_scale, data.value_scale(solved.value)
    bounds = task.shape.value(task, certify(task.program, alpha))[1]
    from_alpha = bounds.upper if formulation.is_width else bounds.lower
    limit = 4 * solved.error + _UNREFINED * scale
    comparisons = [compare(f"the α read from {name}", from_alpha - solved.value, limit, scale)]
    noise = np.random.default_rng(0).uniform(-1, 1, (2, len(alpha)))
    for mistake in _MISTAKES:
        wrong = alpha * (1 + mistake * noise[0]) + mistake * alpha.mean() * noise[1]
        point = certify(task.program, wrong)
        bounds = task.shape.value(task, point)[1]
        beyond = [max(bounds.lower - solved.value, 0), max(solved.value - bounds.upper, 0)]
        comparisons.append(compare(f"the bounds on {name}", beyond, solved.error, scale))
        # Near 0 the gap has another divisor, and an infeasible w gives no upper bound.
        if scale / 2 < (size := max(abs(bounds.lower), abs(bounds.upper))) < np.inf:
            gap = (bounds.upper - bounds.lower) / size
            comparisons.append(compare(f"the gap of {name}", bounds.gap - gap, 1e-9, 1))
    return comparisons


def exact_comparisons(seeds: int = _SEEDS) -> Iterator[Comparison]:
    """Certificates against optima in exact fractions, as no solver is accurate to their last digits."""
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
    apart, penalty = X + 10 * _SIGNS[:, None], rng.integers(2, 6, len(_SIGNS)) / 8
    problems = []
    # Far from the origin, the sums cancel several digits.
    for kernel, points in ((Linear(), X), (Linear(), X + 100), (Polynomial(2, 1, 1), X)):
        space = space_of(kernel, points, centre=False)
        soft = Program(space, _SIGNS, ones, penalty, (0.0,))
        hard = replace(soft, space=space_of(kernel, points + apart - X, centre=False), upper=np.inf * ones)
        shapes = {
            "soft margin": soft,
            "hard margin": hard,
            "soft margin at a large C": replace(hard, upper=2**20 * penalty),
            "soft margin with one costly class": replace(hard, upper=penalty * 2.0 ** (16 + 20 * _SIGNS)),
            "soft margin with w = 0": replace(soft, space=space.subset(_TWICE), upper=penalty[_TWICE]),
            "soft margin without b": replace(soft, sums=()),
            "sphere": Program(space, ones, space.diagonal / 2, penalty, (1.0,)),
            "one-class SVM": Program(space, ones, 0 * ones, penalty, (1.0,)),
            "squared hinge": replace(soft, upper=hard.upper, diagonal_term=1 / 8 + penalty),
            "regression": Program(space, ones, X[:, 0] ** 2 + _SIGNS, penalty, (0.0,), lower=-penalty),
            "ν-classifier": Program(
                hard.space, _SIGNS, 0 * ones, penalty, (-0.5, 0.5), groups=1 * (_SIGNS > 0)
            ),
        }
        for name, program in shapes.items():
            dual, gram = (
                ExactDual.of(program, lambda value: fmpq(*value.as_integer_ratio())),
                gram_of(kernel, RationalMatrix(program.space.X, budget), budget),
            )
            beta = search(dual, gram, dual.feasible_near(0 * ones), budget)
            problems.append((name, program, Optimum(dual, gram, beta)))
    return problems


def solvable(setting: Setting, few: Setting) -> dict[Formulation, str]:
    """Each formulation that has an optimum on `few` of the points, with the name of its primal."""
    found = {}
    primals: dict[object, str] = {}
    for formulation in (FORMULATIONS[name] for name in catalogue()):
        family = formulation.family
        if family.has_classes and (
            setting.given.classes is None or (not formulation.has_slack and setting.witness is not None)
        ):
            continue
        primal = primals.setdefault((family, formulation.keywords), formulation.name)
        collapses = formulation.has_slack and family.collapses(few.as_given(family).penalty.sum())
        if primal == formulation.name or not collapses:  # SVDD's dual needs Σu ≥ 1
            found[formulation] = primal
    return found
