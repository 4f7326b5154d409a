"""Going past `tol` where the value says little about w.

At a low price nearly all of the value is a constant cost of slack. A gap of 1e-8 then still allows any w,
because ‖w − w*‖² ≤ 2 (upper − lower) is no bound once the right side exceeds ‖w‖².
"""

from svmqp.engine.control import Control
from svmqp.optimality.certificate import Certified
from svmqp.optimality.polish import polish
from svmqp.optimality.program import Program


def with_accurate_w(program: Program, point: Certified, control: Control) -> Certified:
    """The point after a full active-set finish, if it meets `tol` and yet leaves w in doubt."""
    bounds = point.certificate
    in_doubt = bounds.upper - bounds.lower > 1000 * control.tol * point.scores.norm_squared
    if any(program.sums) or bounds.gap > control.tol or not in_doubt:
        return point
    finished = polish(program, point, control.out_of_time)
    return finished if finished.certificate.gap <= max(bounds.gap, 2 * bounds.rounding) else point
