"""The claim on which every certificate rests."""

import numpy as np

from svmqp.checker.claims.claim import EVERY_FORMULATION, Evidence, claim
from svmqp.checker.claims.order import solvable
from svmqp.checker.claims.rounding import exact_comparisons
from svmqp.checker.claims.scaled_data import ScaledData
from svmqp.checker.claims.setting import Setting
from svmqp.checker.comparison import Comparison, Decided, compare
from svmqp.formulations.table import Formulation
from svmqp.optimality.certificate import certify

_MISTAKES = (0.003, 0.3)  # relative errors put into α
_UNREFINED = 1e-5  # how far below the optimum the value of a solver's α may be, beyond that solver's error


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
