"""Solve on rows that Dask holds, and return only what the certificate has accepted."""

from typing import Any

import numpy as np

from svmqp.engine import linear
from svmqp.engine.control import Control
from svmqp.errors import InputError
from svmqp.formulations.keywords import require_labels_to_fit, task_on
from svmqp.formulations.table import Formulation
from svmqp.kernels import KERNELS, Linear, as_kernel
from svmqp.kernels.sample import Sample, require_flag
from svmqp.optimality.task import Task
from svmqp.solving.failures import not_converged, not_separable
from svmqp.solving.on_dask.answer import spread_solution
from svmqp.solving.on_dask.program import spread_program
from svmqp.solving.on_dask.sample import Blocking, SpreadSample, read_spread_sample
from svmqp.solving.on_dask.witness import spread_witness
from svmqp.solving.solution import Solution

_MOST_FEATURES = 5000  # a summary is then 200 MB


def solve_spread(
    formulation: Formulation, X: Any, y: Any, keywords: dict[str, Any], solver: str, control: Control
) -> Solution:
    """`keywords` have been through `accepted_keywords`."""
    if formulation.is_derived:
        raise InputError(f"{formulation.name} needs all the points in memory: pass X.compute().")
    given = dict(keywords)
    _require_linear_engine(given.pop("kernel", None), solver)
    require_labels_to_fit(formulation, y)
    standardize = require_flag(given.pop("standardize", False), "standardize")
    membership = given.pop("membership", None)
    sample = read_spread_sample(X, y, given.pop("sample_weight", None), membership)
    outline, blocking = _outline(formulation, sample, given, standardize=standardize), sample.blocking
    by_distance = membership is None and "membership" in formulation.keywords
    program, prices = spread_program(sample, outline, by_distance=by_distance)
    del sample  # the workers need only the centred rows from here on
    _require_separable(outline, blocking, program)
    point = linear.solve(program, control)
    if point.certificate.gap <= control.tol:
        return spread_solution(outline, blocking, program, prices, point)
    if not control.stopped_by:
        _require_separable(outline, blocking, program, point.alpha)
    best = spread_solution(outline, blocking, program, prices, point)
    raise not_converged(outline, ["engine"], control, (best, point.certificate))


def _require_linear_engine(kernel: Any, solver: str) -> None:
    is_function = callable(kernel) and type(kernel) not in KERNELS.values() and kernel not in KERNELS.values()
    if is_function or not isinstance(as_kernel(kernel, None), Linear):
        raise InputError(
            "Dask input takes only the linear kernel: any other needs values between all pairs of rows, so "
            "every block would have to travel to every other. Map the rows to explicit features block by "
            "block (scikit-learn's Nystroem, say), or solve in memory on X.compute() or on a sample of it."
        )
    if solver not in ("auto", "engine"):
        raise InputError(f"{solver} needs all the rows in memory. Leave solver out, or pass X.compute().")


def _outline(
    formulation: Formulation, sample: SpreadSample, given: dict[str, Any], *, standardize: bool
) -> Task:
    """The task on one row that carries all the weight, which has the same prices and the same faults."""
    if len(sample.mean) > _MOST_FEATURES:
        raise InputError(
            f"X has {len(sample.mean):,} columns. With Dask input every step sends a d × d matrix from each "
            f"block, so the limit is {_MOST_FEATURES:,}. Solve in memory, where sparse rows stay sparse."
        )
    row = Sample(
        sample.mean[None],
        np.ones(1),
        np.array([sample.total_weight]),
        Linear(),
        sample.classes,
        sample.feature_names,
        sample.standardization() if standardize else None,
    )
    return task_on(formulation, row, **given, membership=[1.0])


def _require_separable(outline: Task, blocking: Blocking, program: Any, alpha: Any = None) -> None:
    if outline.family.has_classes and program.hard:
        witness = spread_witness(outline, blocking, program, alpha)
        if witness is not None:
            raise not_separable(witness)
