"""`solve` on a Dask collection: a task and its shape on each block, the linear engine, and one answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Number
from operator import attrgetter, methodcaller
from typing import cast

import numpy as np

from svmqp.cluster.answer import WrittenInBlocks, joined_solution, with_text
from svmqp.cluster.blocks import Collection, DaskBlocks
from svmqp.cluster.program import TaskInBlocks, witness_in_blocks
from svmqp.cluster.sample import SampleInBlocks, read_blocks
from svmqp.data.arrays import Vector
from svmqp.data.blocks import each, gather
from svmqp.data.totals import with_totals
from svmqp.engine import newton, reduction
from svmqp.engine.control import Control
from svmqp.errors import InputError
from svmqp.formulations.keywords import (
    KERNEL_MATRIX,
    class_parameters,
    own_parameters,
    priced_task,
    read_parameters,
    require_labels_to_fit,
    shape_of,
    weighs_classes,
)
from svmqp.formulations.memberships import default_membership
from svmqp.formulations.table import Formulation
from svmqp.kernels import KERNELS, Linear, as_kernel
from svmqp.kernels.sample import Points, Sample, require_flag
from svmqp.kernels.space import LinearSpace, Scores
from svmqp.optimality.certificate import Certified
from svmqp.optimality.families import Form
from svmqp.optimality.predictor import Score
from svmqp.optimality.program import Program
from svmqp.optimality.recovery import Optimum, answer_fields, optimum_at
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.route import Attempt, Route, not_separable
from svmqp.solving.solution import Solution


def dask_route(
    formulation: Formulation, X: Collection, y: object, keywords: Parameters, solver: str
) -> Route:
    """`keywords` have been through `accepted_keywords`."""
    given = dict(keywords)
    _require_linear_engine(given.pop("kernel", None), solver)
    require_labels_to_fit(formulation, y)
    has_points = any(isinstance(value, Points) for value in given.values())
    has_several_targets = formulation.user and formulation.family.has_targets and shape_of(y)[1:] > (1,)
    if formulation.family.has_many_classes or has_several_targets or has_points:
        raise InputError(
            "Many classes, several targets and Points need all the rows in memory. Pass X.compute()."
        )
    standardize = require_flag(given.pop("standardize", False), "standardize")
    vectors = _per_point(formulation, given)
    sample = read_blocks(X, y, vectors, formulation, standardize=standardize)
    tasks, parameters = _tasks(formulation, sample, given, vectors)
    if not formulation.is_derived:
        return DaskRoute(TaskInBlocks.of(formulation.name, sample, tasks), WrittenInBlocks(), parameters)
    from svmqp.cluster.formulas import derived_in_blocks  # this loads CVXPY

    task, written, substitution = derived_in_blocks(formulation, sample, tasks, parameters)
    return DaskRoute(task, written, parameters, substitution=substitution)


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


def _per_point(formulation: Formulation, given: Parameters) -> Parameters:
    """The keywords that have a value for each row."""
    if formulation.user is None:
        return {name: given[name] for name in ("sample_weight", "membership") if name in given}
    values = {name: item.default for name, item in formulation.user.keywords.items()} | given
    return {k: v for k, v in values.items() if isinstance(v, list | tuple) or getattr(v, "ndim", None) == 1}


def _tasks(
    formulation: Formulation, sample: SampleInBlocks, given: Parameters, vectors: Parameters
) -> tuple[DaskBlocks[Task], Parameters]:
    """The task on each block, and the parameters of the whole."""
    class_weight = given.get("class_weight") if weighs_classes(formulation) else None
    if class_weight is not None and (formulation.user or "sample_weight" in given):
        raise InputError(
            "On Dask, class_weight goes with neither sample_weight nor your own primal. "
            "Multiply sample_weight by the weight of each point's class."
        )
    if formulation.user is None:
        parameters = read_parameters(formulation, sample.mean.weight, given, sample.samples)
        total = sample.mean.weight
        if class_weight is not None:
            parameters |= class_parameters(formulation, class_weight, sample.classes or (), sample.samples)
            factors = np.array(parameters["class_weight"])
            total = sum(gather(lambda block: float(factors[block.codes].sum()), sample.samples))
        membership = each(methodcaller("get", "membership"), sample.vectors)
        if "membership" in formulation.keywords and "membership" not in given:
            membership = default_membership(sample.points, sample.samples, sample.classes)
        return each(priced_task, formulation, sample.samples, parameters, membership, total), parameters
    if KERNEL_MATRIX in formulation.user.required:
        raise InputError(f"{formulation.name} needs the whole kernel matrix K, so X must be in memory.")
    parameters = own_parameters(formulation, given | dict.fromkeys(vectors, 0), sample.starts[-1])
    # The workers get only numbers and formulas: they may be unable to import the user's function.
    numbers = {name: value for name, value in parameters.items() if isinstance(value, Number)}
    form = Form(formulation.name, formulation.family)
    return each(_own_task, form, sample.samples, numbers, sample.vectors), parameters | vectors


def _own_task(form: Form, sample: Sample, numbers: Parameters, vectors: Parameters) -> Task:
    return Task(form, sample, np.ones(len(sample)), numbers | vectors)


@dataclass(eq=False)
class DaskRoute(Route):
    task: TaskInBlocks
    written: WrittenInBlocks
    parameters: Parameters
    _alpha: Vector | None = field(default=None, init=False)  # where the engine ended, in blocks

    def solvers(self, solver: str) -> list[str]:
        return ["engine"]

    def _unsubstituted(self, solution: Solution) -> Solution:
        return with_text(super()._unsubstituted(solution)) if self.substitution else solution

    def require_solvable(self, *, quick: bool) -> None:
        if self.task.is_hard_margin and (witness := witness_in_blocks(self.task, self._alpha)) is not None:
            raise not_separable(witness)

    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        task, written = self.task, self.written
        program = task.program.as_program()
        point = (
            newton.solve(program, control, in_features=True)
            if program.loss
            else reduction.solve(program, control)
        )
        self._alpha, points = point.alpha, self._on_each_block(point)
        if not written.can_use(point):
            return
        optima = with_totals(optimum_at, task.tasks, points, task.longest)
        score = written.score(task, optima, is_certified=point.certificate.gap <= control.tol)
        answers = cache(lambda: each(_answer, task.tasks, optima, score, task.features))
        yield Attempt(
            gather(attrgetter("certificate"), optima)[0],
            lambda: joined_solution(task, answers(), written.per_point, self.parameters),
            lambda solution: written.put_back(solution, score, task, answers(), points),
        )

    def _on_each_block(self, point: Certified) -> DaskBlocks[Certified]:
        """With each block's own α and scores."""
        task = self.task
        alpha, scores = cast("list[DaskBlocks[object]]", [point.alpha, point.scores])
        shared = replace(point, alpha=np.empty(0), scores=Scores(np.empty(0), np.empty(0), 0.0, 0.0))
        points = each(_own_part, shared, alpha, scores)
        if idle := sorted(set(range(len(task.counted))) - set(task.active)):
            points = points.merged(task.active, each(_without_alpha, shared, task.programs.chosen(idle)))
        return points


def _own_part(point: Certified, alpha: Vector, scores: Scores) -> Certified:
    return replace(point, alpha=alpha, scores=scores)


def _without_alpha(point: Certified, block: Program) -> Certified:
    assert isinstance(block.space, LinearSpace)
    assert point.w is not None
    return replace(point, scores=block.space.scores_of(point.w))


def _answer(task: Task, optimum: Optimum, score: Score | str, features: int) -> Solution:
    fields = answer_fields(task, optimum, score)
    fields["predictor"] = replace(fields["predictor"], n_features=features)
    fields["parameters"] = {"standardize": fields["parameters"]["standardize"]}  # the client has the others
    return Solution(**fields, solver="engine")
