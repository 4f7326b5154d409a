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
    given = dict(keywords)
    _require_linear_engine(given.pop("kernel", None), solver)
    require_labels_to_fit(formulation, y)
    standardize = require_flag(given.pop("standardize", False), "standardize")
    vectors: Parameters
    if formulation.user is None:
        vectors = {name: given[name] for name in ("sample_weight", "membership") if name in given}
    else:
        defaults = {name: item.default for name, item in formulation.user.keywords.items()}
        vectors = {name: value for name, value in (defaults | given).items() if _is_vector(value)}
    sample = read_blocks(X, y, vectors, formulation, standardize=standardize)
    if not formulation.is_derived:
        return course_route(formulation, sample, given)
    from svmqp.solving.on_dask.derived import derived_route  # it loads CVXPY

    return derived_route(formulation, sample, given, vectors)


def _is_vector(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1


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
