"""All that exists only so that what users stored still opens: the estimators that a release pickled.

A pickle names each class by the module that held it. If you move or rename one, change its row in `HOMES`.
The fields of these classes must keep their names. Nothing here loads a module that was not asked for.
"""

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

TYPE_CHECKING = False  # loading `typing` would slow `import svmqp`
if TYPE_CHECKING:
    from importlib.abc import Loader
    from typing import Any

# What a released pickle names: where that is today. A public name holds wherever its class moves.
HOMES = {
    "svmqp.estimators.detectors.EnclosingSphere": "svmqp.estimators.EnclosingSphere",
    "svmqp.estimators.detectors.OneClassSVM": "svmqp.estimators.OneClassSVM",
    "svmqp.estimators.detectors.SVDD": "svmqp.estimators.SVDD",
    "svmqp.estimators.formulations.FormulationClassifier": "svmqp.estimators.FormulationClassifier",
    "svmqp.estimators.formulations.FormulationDetector": "svmqp.estimators.FormulationDetector",
    "svmqp.estimators.formulations.FormulationRegressor": "svmqp.estimators.FormulationRegressor",
    "svmqp.estimators.nu_svc.NuSVC": "svmqp.estimators.NuSVC",
    "svmqp.estimators.regressors.NuSVR": "svmqp.estimators.NuSVR",
    "svmqp.estimators.regressors.SVR": "svmqp.estimators.SVR",
    "svmqp.estimators.svc.SVC": "svmqp.estimators.SVC",
    "svmqp.kernels.FunctionKernel": "svmqp.kernels.FunctionKernel",
    "svmqp.kernels.Gaussian": "svmqp.kernels.Gaussian",
    "svmqp.kernels.Linear": "svmqp.kernels.Linear",
    "svmqp.kernels.Polynomial": "svmqp.kernels.Polynomial",
    "svmqp.kernels.Precomputed": "svmqp.kernels.Precomputed",
    "svmqp.kernels.formulas.Gaussian": "svmqp.kernels.Gaussian",
    "svmqp.kernels.formulas.Linear": "svmqp.kernels.Linear",
    "svmqp.kernels.formulas.Polynomial": "svmqp.kernels.Polynomial",
    "svmqp.kernels.formulas.Precomputed": "svmqp.kernels.Precomputed",
    "svmqp.kernels.function.FunctionKernel": "svmqp.kernels.FunctionKernel",
    "svmqp.kernels.sample.Standardization": "svmqp.kernels.sample.Standardization",
    "svmqp.optimality.certificate.Certificate": "svmqp.Certificate",
    "svmqp.optimality.families.Family": "svmqp.optimality.families.Family",
    "svmqp.optimality.predictor.Predictor": "svmqp.optimality.predictor.Predictor",
    "svmqp.optimality.task.Family": "svmqp.optimality.families.Family",
    "svmqp.solving.solution.Solution": "svmqp.Solution",
}


class ReleasedModules:
    """An import hook, since `pickle.load` finds a class by importing its module and asking for its name."""

    def __init__(self, loader: "Loader | None" = None) -> None:
        self.loader = loader  # of the module that has the name today, if any has

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("svmqp.") or not any(old.startswith(f"{name}.") for old in HOMES):
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        spec.loader = ReleasedModules(spec.loader)  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own kind of module will do."""

    def exec_module(self, module: ModuleType) -> None:
        if self.loader is not None and module.__spec__ is not None:
            module.__loader__ = module.__spec__.loader = self.loader
            self.loader.exec_module(module)
        for name, value in vars(module).items():
            if f"{module.__name__}.{name}" in HOMES:
                _adapt(value, name)
        vars(module).setdefault("__getattr__", partial(_moved, module.__name__))


def _moved(module: str, name: str) -> type:
    """The class that has left this module."""
    old = f"{module}.{name}"
    if HOMES.get(old, old) == old:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, today = HOMES[old].rpartition(".")
    found: type = getattr(importlib.import_module(home), today)
    _adapt(found, name)
    return found


def _adapt(cls: "Any", name: str) -> None:
    """Let a class take what a release stored for the class of this name."""
    if name == "Family":
        cls.__new__ = staticmethod(partial(_family, cls))


def _family(base: type, cls: type[str], name: str) -> str:
    """A release stored a family as the call Family("sphere")."""
    return getattr(base, name.upper().replace("-", "_")) if cls is base else str.__new__(cls, name)


def install() -> None:
    sys.meta_path.insert(0, ReleasedModules())
