"""`solve` on a Dask collection: the same tasks, engine, certificate and recovery, block by block."""

from svmqp.data.dask_input import Collection
from svmqp.errors import InputError
from svmqp.formulations.formulation import Formulation
from svmqp.formulations.keywords import require_labels_to_fit
from svmqp.kernels import KERNELS, Linear, as_kernel
from svmqp.kernels.sample import require_flag
from svmqp.optimality.task import Parameters
from svmqp.solving.on_dask.course import course_route
from svmqp.solving.on_dask.sample import read_blocks
from svmqp.solving.route import Route


def dask_route(
    formulation: Formulation, X: Collection, y: object, keywords: Parameters, solver: str
) -> Route:
    """`keywords` have been through `accepted_keywords`."""
    if formulation.is_derived:
        raise InputError(f"{formulation.name} needs all the points in memory: pass X.compute().")
    given = dict(keywords)
    _require_linear_engine(given.pop("kernel", None), solver)
    require_labels_to_fit(formulation, y)
    standardize = require_flag(given.pop("standardize", False), "standardize")
    columns = {"y": y} | {name: given.get(name) for name in ("sample_weight", "membership")}
    sample = read_blocks(X, columns, has_classes=formulation.family.has_classes, standardize=standardize)
    return course_route(formulation, sample, given)


def _require_linear_engine(kernel: object, solver: str) -> None:
    is_function = callable(kernel) and type(kernel) not in KERNELS.values() and kernel not in KERNELS.values()
    if is_function or not isinstance(as_kernel(kernel, None), Linear):
        raise InputError(
            "Dask input takes only the linear kernel: any other needs values between all pairs of rows, so "
            "every block would have to travel to every other. Map the rows to explicit features block by "
            "block (scikit-learn's Nystroem, say), or solve in memory on X.compute() or on a sample of it."
        )
    if solver not in ("auto", "engine"):
        raise InputError(f"{solver} needs all the rows in memory. Leave solver out, or pass X.compute().")
