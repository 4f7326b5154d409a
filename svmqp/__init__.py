"""Every classic SVM formulation as a literal CVXPY problem, solved by name and certified.

The names listed here, and `svmqp.estimators`, are the public interface. Each loads on first use.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "errors": "SvmqpError InputError NotSeparableError NotConvergedError SvmqpWarning",
    "kernels": "Linear Polynomial Gaussian Precomputed",
    "optimality.certificate": "Certificate",
    "optimality.witness": "Witness",
    "formulations.table": "catalogue",
    "formulations.building": "build",
    "formulations.declaration": "Declaration",
    "files.data": "read_data Dataset Layout",
    "solving.solve": "solve",
    "solving.solution": "Solution",
    "checker.verify": "verify",
    "checker.report": "Report Check",
    "checker.equivalence": "check_equivalence",
    "checker.kkt": "check_kkt",
    "checker.misstatements": "refute",
    "checker.audit": "audit",
    "checker.prove": "prove",
    "files.loading": "load",
    "display.plot_hulls": "plot_hulls",
    "display.plots.along": "plot_path",
    "tuning.path": "path",
    "tuning.tune": "tune",
    "tuning.result": "Tuning",
    "display.explorer": "explore",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name == "estimators":
        return import_module("svmqp.estimators")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'svmqp' has no attribute {name!r}")
    return getattr(import_module(f"svmqp.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
