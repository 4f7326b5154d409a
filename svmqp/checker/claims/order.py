"""The claim that no declaration leaves out its first point or its last, or needs centred points."""

from dataclasses import replace

import numpy as np

from svmqp import engine
from svmqp.checker.claims.claim import EVERY_FORMULATION, Evidence, claim
from svmqp.checker.claims.scaled_data import ScaledData
from svmqp.checker.claims.setting import Setting
from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.formulations.table import FORMULATIONS, Formulation, catalogue
from svmqp.kernels.space import LinearSpace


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
        collapses = formulation.has_slack and family.collapses(few.as_given(family).price.sum())
        if primal == formulation.name or not collapses:  # SVDD's dual needs Σu ≥ 1
            found[formulation] = primal
    return found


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
