"""The claim that ties the hand-written duals to the derived ones."""

from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from svmqp.checker.claims.claim import Evidence, claim
from svmqp.checker.claims.setting import Setting
from svmqp.checker.comparison import Decided
from svmqp.checker.comparison import compare as compare_numbers
from svmqp.duality.algebra import Poly
from svmqp.duality.bridge import analyse, from_declare
from svmqp.duality.comparison import compare
from svmqp.duality.derived import Derived, derive_dual
from svmqp.duality.problem import Problem
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.slackness import is_distance_between_hulls
from svmqp.duality.symbols import Symbol
from svmqp.errors import InputError
from svmqp.formulations.table import FORMULATIONS

_PRICE, _MEMBERSHIP = (Symbol(name, axes="i", sign=1) for name in ("price", "membership"))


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
    unboxed = tuple(item for item in one_class.constraints if _PRICE not in item.poly.symbols)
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
        ("fuzzy", "dual", duals["dual"].substitute({_PRICE: Poly.of(_PRICE) * _MEMBERSHIP})),
        ("elzinga_hearn", "sphere_dual", replace(sphere, objective=sphere.objective * Fraction(1, 2))),
        ("hard_one_class", "one_class_dual", replace(one_class, constraints=unboxed)),
    ]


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
    return Evidence(detail, [compare_numbers("the formulas", len(found), 0, 1)])


@lru_cache(maxsize=1)
def _differences(_: tuple[object, ...]) -> list[str]:
    """Worked out once for these declarations, as it is the same on every sample."""
    found = []
    for primal, dual, written in _pairs():
        derived = _derived(primal)
        match = compare(derived, written) if written.minimises != derived.primal.minimises else None
        differences = match.differences if match else ("it has other variables, or the other sense",)
        found += [f"{dual}, as the dual of {primal}: {difference}" for difference in differences]
    if not is_distance_between_hulls(_derived("max_margin")):
        found.append("the dual of max_margin is not the distance between the hulls")
    return found
