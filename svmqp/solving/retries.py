"""Rescaling a problem, solving it and trying again. Every answer is in the original units."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmqp.formulations.building import declare
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.formulation import Formulation
from svmqp.formulations.problem_data import ProblemData
from svmqp.kernels.space import Space
from svmqp.optimality.conic import Units, made_feasible
from svmqp.solving.raw import Raw, reduce, solve_declaration
from svmqp.solving.solvers import Options

# After the first try: the accuracy to ask for; the multiple of the balanced unit of length to use, if any;
# and whether to bring the objective to an ordinary size.
_RETRIES = ((1e-12, 1, False), (1e-13, None, True), (1e-10, 2, False), (1e-9, None, False))
# For a standard form: its units, where "fitted" is to the last answer, and the accuracy to ask for.
_CONIC_TRIES = (
    ("written", 1e-11),
    ("equilibrated", 1e-11),
    ("fitted", 1e-12),
    ("fitted", 1e-13),
    ("fitted", 1e-10),
    ("written", 1e-13),
    ("fitted", 1e-12),
    ("written", 1e-9),
)


@dataclass(frozen=True, eq=False)
class AsWritten:
    """A problem whose units are unknown, so that only its objective can be rescaled."""

    declaration: Declaration

    def balanced_unit(self, best: Raw, size: float) -> float:
        return 1.0

    def solve(self, solver: str, options: Options, unit: float, weight: float) -> Raw:
        return _solve_weighted(self.declaration, solver, options, weight)


@dataclass(frozen=True, eq=False)
class OnData:
    """A formulation on data. Its family says how each quantity changes with the unit of length."""

    formulation: Formulation
    data: ProblemData

    def balanced_unit(self, best: Raw, size: float) -> float:
        """The unit of length that would bring near 1 what is known: w, the value, or the penalties."""
        if self.formulation.family.is_detector:
            unit = math.sqrt(size)
        elif self.formulation.is_width:
            unit = math.sqrt(min(size, 1))
        elif not best.has_point:
            # Halfway, in digits, to penalties near 1. Without slack, a thin margin makes w long.
            unit = self.data.price.max() ** -0.25 if self.formulation.has_slack else 1 / 1024
        else:
            unit = 1 / max(float(np.linalg.norm(best.variables.get("w", math.sqrt(size)))), 1e-3)
        return 2.0 ** round(math.log2(unit))

    def solve(self, solver: str, options: Options, unit: float, weight: float) -> Raw:
        """Solve with the points divided by `unit`, and undo that."""
        price = self.data.price / unit ** self.power("alpha")
        declaration = declare(
            self.formulation.name, replace(self.data, unit=self.data.unit * unit, price=price)
        )
        raw = _solve_weighted(declaration, solver, options, weight)
        # A constraint has the units of α in a dual, and of a score in a primal.
        constraint = unit ** self.power("alpha" if "alpha" in raw.variables else "score")
        raw = _rescaled(raw, unit ** self.power("value"), constraint)
        variables = {name: value * unit ** self.power(name) for name, value in raw.variables.items()}
        return replace(raw, variables=variables)

    def power(self, quantity: str) -> int:
        """A quantity's units, as a power of the unit of length. Offsets and slacks are scores."""
        w = 0 if self.formulation.is_width else self.formulation.family.unit_power
        value = 1 if self.formulation.is_width else 2 * w
        return {"value": value, "alpha": w - 1, "w": w, "c": w}.get(quantity, w + 1)


def natural_unit(space: Space) -> float:
    """The power of two nearest to the points' typical length. Dividing by it loses no digit."""
    length_squared = float(np.mean(space.diagonal))
    return 2.0 ** round(math.log2(length_squared) / 2) if length_squared > 0 else 1.0


def tries(
    problem: AsWritten | OnData, solver: str, options_for: Callable[[float], Options], accuracy: float
) -> Iterator[Raw]:
    """One solver's answers, each scaled by what the best so far shows. The caller stops when content."""
    best = problem.solve(solver, options_for(accuracy), 1.0, 1.0)
    yield best
    for accuracy, stretch, reweight in _RETRIES:
        # Solvers mix absolute and relative tests, so they do best when the answer is of ordinary size.
        size = abs(best.value) if best.has_point and abs(best.value) > 1e-9 else 1.0
        unit = 1.0 if stretch is None else stretch * problem.balanced_unit(best, size)
        raw = problem.solve(solver, options_for(accuracy), unit, 16 / size if reweight else 1.0)
        yield raw
        best = raw if raw.error < best.error else best


def conic_tries(
    declaration: Declaration, solver: str, options_for: Callable[[float], Options]
) -> Iterator[Raw]:
    """Answers for the conic certificate, in one set of units after another."""
    with np.errstate(all="ignore"):
        reduced = reduce(declaration, solver, options_for(1e-11))
    if reduced is None:
        yield Raw(solver, "refused")
        return
    form, last = reduced.rotated[0], None
    units = written = Units(sparse.eye_array(len(form.b)), np.ones(len(form.c)))
    for choice, accuracy in _CONIC_TRIES:
        with np.errstate(all="ignore"):
            if choice != "fitted":
                units = written if choice == "written" else form.equilibrated()
            elif last is not None:
                units = units.then(last.form.fitted(last.x, last.z))
            raw = reduced.solve_in(units, options_for(accuracy))
            last = raw.conic if raw.has_point else None
            if raw.status.startswith("unbounded"):  # a ray shows that only if some point is feasible
                start = reduced.solve_in(units, options_for(accuracy), feasibility=True)
                if not (start.has_point and start.conic and made_feasible(start.conic)):
                    raw = start if start.status.startswith("infeasible") else Raw(solver, "solver_error")
        yield raw


def most_accurate(answers: Iterable[Raw], enough: float) -> Raw:
    """Stops at the relative error `enough`. Accuracy alone chooses, never agreement with anything else."""
    best = None
    for raw in answers:
        if best is not None and not raw.error < best.error / 2:
            enough *= 4  # probably at the limit that rounding sets
        best = raw if best is None or raw.error < best.error else best
        if best.error <= enough * abs(best.value) or best.error <= 1e-15:
            break
    assert best is not None
    return best


def _solve_weighted(declaration: Declaration, solver: str, options: Options, weight: float) -> Raw:
    if weight != 1:
        declaration = Declaration(weight * declaration.objective, declaration.constraints)
    return _rescaled(solve_declaration(declaration, solver, options), 1 / weight, 1.0)


def _rescaled(raw: Raw, value: float, constraint: float) -> Raw:
    """The answer with its objective multiplied by `value`, and its constraints by `constraint`."""
    return replace(
        raw,
        value=raw.value * value,
        error=raw.error * value,
        multipliers={name: found * (value / constraint) for name, found in raw.multipliers.items()},
        infeasibility=raw.infeasibility * constraint,
        residual=raw.residual * max(1, value, constraint, value / constraint),
    )
