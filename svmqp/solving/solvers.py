"""The CVXPY solvers: which can take what, and their options."""

import time
from importlib.util import find_spec
from typing import TypeAlias

from svmqp.engine.control import Control
from svmqp.errors import InputError, unknown_name
from svmqp.formulations.table import Formulation

Options: TypeAlias = dict[str, float | str]

TESTED = ("clarabel", "ecos", "osqp")
_QP_ONLY = {"osqp", "highs", "piqp", "proxqp", "daqp", "qpalm"}
_TIME_OPTION = {"clarabel": "time_limit", "osqp": "time_limit", "scs": "time_limit_secs"}
_ITERATION_OPTION = {"clarabel": "max_iter", "osqp": "max_iter", "ecos": "max_iters", "scs": "max_iters"}


def read_solver(solver: object, formulation: Formulation | None = None) -> str:
    """The solver's name in lower case, once it is known to be installed and able to take the problem."""
    name = str(solver).lower()
    if name in ("auto", "engine"):
        return name
    if name == "ecos" and not is_installed("ecos"):
        raise InputError(
            "ECOS is not installed: it has no wheels for ARM, or from Python 3.13 on. Install svmqp's "
            "`ecos` extra (it needs a C compiler), or use solver='clarabel'."
        )
    if name not in TESTED:
        import cvxpy as cp

        installed = [option.lower() for option in cp.installed_solvers()]
        if name not in installed:
            raise unknown_name("solver", solver, ["auto", "engine", *TESTED, *installed])
    if formulation is not None and not can_take(name, formulation):
        raise InputError(
            f"{name} cannot take {formulation.name}, which has quadratic constraints. "
            "These can: clarabel, ecos, engine."
        )
    return name


def is_installed(solver: str) -> bool:
    return find_spec(solver) is not None


def can_take(solver: str, formulation: Formulation) -> bool:
    return not (formulation.quadratic_constraints and solver in _QP_ONLY)


def options(
    solver: str, accuracy: float, max_iter: int | None = None, seconds: float | None = None
) -> Options:
    """Every option each time, because solvers remember those of the last call."""
    chosen = _accuracy_options(solver, accuracy)
    if max_iter is not None and solver in _ITERATION_OPTION:
        chosen[_ITERATION_OPTION[solver]] = min(max_iter, 2**31 - 1)
    if seconds is not None and solver in _TIME_OPTION:
        chosen[_TIME_OPTION[solver]] = max(seconds, 1e-6)
    return chosen


def options_within(solver: str, control: Control, accuracy: float) -> Options:
    """With what is left of the control's limits."""
    seconds = control.time_limit and control.started + control.time_limit - time.monotonic()
    return options(solver, accuracy, control.max_iter, seconds)


def _accuracy_options(solver: str, accuracy: float) -> Options:
    match solver:
        case "clarabel":
            return {"tol_gap_abs": accuracy, "tol_gap_rel": accuracy, "tol_feas": accuracy, "max_iter": 200}
        case "ecos":
            return {"abstol": accuracy, "reltol": accuracy, "feastol": accuracy, "max_iters": 200}
        case "osqp":
            # A first-order method: the last digits come from its polishing, not from iterating.
            loose = 1000 * accuracy
            return {"eps_abs": loose, "eps_rel": loose, "max_iter": 20_000, "polishing": True}
        case "scs":
            return {"eps_abs": 1000 * accuracy, "eps_rel": 1000 * accuracy}
    return {}
