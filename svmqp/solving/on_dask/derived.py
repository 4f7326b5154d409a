"""A variant or a user's primal on Dask. Its dual is derived once, and matched to the shape on every block."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Number
from operator import attrgetter, itemgetter

import numpy as np

from svmqp.data.arrays import Dense, Vector, seeded_rows, squared_norms
from svmqp.data.blocks import each, gather
from svmqp.data.dask_blocks import DaskBlocks
from svmqp.data.totals import with_totals
from svmqp.duality.block_values import BlockError, BlockValues
from svmqp.duality.bridge import Matching, analyse
from svmqp.duality.reading.samples import is_vector
from svmqp.engine.control import Control
from svmqp.errors import InputError
from svmqp.formulations.formulation import Formulation
from svmqp.formulations.keywords import priced_task, read_parameters
from svmqp.formulations.own import own_parameters
from svmqp.formulations.user import OWN, Trial
from svmqp.kernels.sample import Sample
from svmqp.optimality.certificate import Certified
from svmqp.optimality.form import Form
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.on_dask.answer import joined_solution
from svmqp.solving.on_dask.program import TaskInBlocks
from svmqp.solving.on_dask.put_back import put_back_in_blocks
from svmqp.solving.on_dask.route import DaskRoute
from svmqp.solving.on_dask.sample import SampleInBlocks
from svmqp.solving.primal.call import function_of
from svmqp.solving.primal.derived_route import infeasible_nu, reach_of
from svmqp.solving.primal.model import primal_solution
from svmqp.solving.primal.naming import misnaming
from svmqp.solving.primal.shaped import ShapedTask
from svmqp.solving.route import Attempt
from svmqp.solving.solution import Solution

_COMPARED_ROWS = 200


def derived_route(
    formulation: Formulation, sample: SampleInBlocks, given: Parameters, vectors: Parameters
) -> DaskRoute:
    """`vectors` are those of the keywords `given` that have a value for each row."""
    name, user = formulation.name, formulation.user
    m, d = sum(gather(len, sample.samples)), len(sample.mean.point)
    if user is None:
        parameters = read_parameters(formulation, sample.mean.weight, given, sample.samples)
    else:
        parameters = own_parameters(formulation, user, given | dict.fromkeys(vectors, 0), m) | vectors
    # The workers get only numbers and formulas: they may be unable to import the user's function.
    numbers = {key: value for key, value in parameters.items() if isinstance(value, Number)}
    stand_ins = parameters | dict.fromkeys(vectors, np.ones(1))
    fault = misnaming(user, formulation.family.task, stand_ins) if user else None
    form = Form(name, formulation.family, misnaming=fault)
    tasks = each(_task, form, sample.samples, numbers, sample.vectors, user is None)
    measured = each(_measured, tasks, sample.points, _COMPARED_ROWS // len(sample.counted) + 2)
    matching = _matching(formulation, parameters, tasks, gather(itemgetter(1), measured), m, d)
    try:
        tasks = with_totals(_shaped, tasks, measured, matching, m, d)
    except BlockError as error:
        raise _refusal(name, f"It cannot be split into blocks, because {error}.") from None
    active = np.flatnonzero(gather(_multipliers, tasks)).tolist()
    if not active:
        raise _refusal(name, "Every multiplier of its dual is 0.")
    centre = gather(attrgetter("structure.can_move"), tasks)[0]
    task = TaskInBlocks.of(name, sample, tasks, active, centre=centre)
    if (reach := reach_of(task.program.as_program())) < 1 - 1e-12:
        too_large = None if user else infeasible_nu(formulation, parameters, reach)
        raise too_large or _refusal(name, "It is unbounded, or its dual has an inequality that is not tight.")
    return _DerivedRoute(task, matching, parameters, d)


def _refusal(name: str, reason: str) -> InputError:
    return InputError(f"{name} cannot be solved on Dask input. {reason} Solve it in memory, on X.compute().")


def _task(form: Form, sample: Sample, numbers: Parameters, vectors: Parameters, is_variant: bool) -> Task:
    """Its parameters are what the primal is called with."""
    if not is_variant:
        return Task(form, sample, np.ones(len(sample)), numbers | vectors)
    task = priced_task(form, sample, numbers)
    return replace(task, parameters=numbers | {"price": task.price})


def _measured(task: Task, X: Dense, most: int) -> tuple[Vector, Trial]:
    """The ‖x_i‖², and a few points of each class."""
    classes = (np.flatnonzero(task.sample.signs == sign) for sign in (-1, 1))
    rows = np.sort(np.concatenate([members[seeded_rows(len(members), most)] for members in classes]))
    vectors = {name: value[rows] for name, value in task.parameters.items() if is_vector(value)}
    return squared_norms(X), Trial(OWN, task.family.task, X[rows], task.sample.y[rows], vectors)


def _matching(
    formulation: Formulation,
    parameters: Parameters,
    tasks: DaskBlocks[Task],
    few: list[Trial],
    m: int,
    d: int,
) -> Matching:
    """The function is read as formulas, which are compared with an ordinary call on some of the real rows."""
    positives, blocks = zip(*gather(_extremes, tasks), strict=True)
    # Of a vector, the derivation needs only the least and the largest entry.
    extremes = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    analysis = analyse(function_of(formulation).function, formulation.family.task, parameters | extremes)
    matching = analysis.matching(m, d, sum(positives) / m)
    if isinstance(matching, str):
        raise _refusal(formulation.name, matching)
    vectors = {name: np.concatenate([own.params[name] for own in few]) for name in extremes}
    y = None if formulation.family.is_detector else np.hstack([np.asarray(own.y) for own in few])
    trial = replace(few[0], X=np.vstack([own.X for own in few]), y=y, params={**analysis.params, **vectors})
    if analysis.reading is None or not analysis.reading.agrees_on(trial, np.random.default_rng(0)):
        raise _refusal(formulation.name, "The function chooses its problem by the values of the data.")
    return matching


def _extremes(task: Task) -> tuple[int, dict[str, Vector]]:
    vectors = {name: np.array([v.min(), v.max()]) for name, v in task.parameters.items() if is_vector(v)}
    return int(np.count_nonzero(task.sample.signs > 0)), vectors


def _shaped(task: Task, measured: tuple[Vector, Trial], matching: Matching, m: int, d: int) -> ShapedTask:
    y = None if task.family.is_detector else task.sample.y
    shape = matching.shape(BlockValues(task.sample.X, y, task.parameters, m, d), measured[0])
    if isinstance(shape, str):
        raise _refusal(task.formulation, shape)
    shaped = ShapedTask(task.form, task.sample, task.price, task.parameters, shape=shape)
    return replace(shaped, whole=shaped.structure)


def _multipliers(task: ShapedTask) -> int:
    return len(task.active)


@dataclass(eq=False)
class _DerivedRoute(DaskRoute):
    matching: Matching
    parameters: Parameters
    d: int

    def attempt(self, point: Certified, points: DaskBlocks[Certified], control: Control) -> Iterator[Attempt]:
        if not np.isfinite(point.certificate.gap):
            return
        task, found = self.task, with_totals(_answer, self.task.tasks, points, self.d)
        answers = each(itemgetter(0), found)
        if point.certificate.gap <= control.tol and not any(gather(itemgetter(1), found)):
            raise _refusal(task.formulation, "Its dual has an inequality that is not tight.")
        shapes: Mapping[str, tuple[int, ...]] = {
            unknown.name: tuple(1 if axis == "1" else -1 for axis in unknown.axes)
            for unknown in self.matching.unknowns
            if unknown.symbol.axes == "i"
        }
        yield Attempt(
            gather(attrgetter("certificate"), answers)[0],
            lambda: joined_solution(task, answers, shapes, self.parameters),
            lambda solution: put_back_in_blocks(solution, task, answers, points),
        )


def _answer(task: ShapedTask, point: Certified, d: int) -> tuple[Solution, bool]:
    """And whether it meets the bounds that the dual left out."""
    found, standardize = task.found(point), {"standardize": task.sample.standardization is not None}
    answer = primal_solution(task, task.program.space, found, "engine")
    answer = replace(
        answer,
        predictor=replace(answer.predictor, n_features=d),
        parameters=standardize,
        task=None,
        point=None,
    )
    return answer, task.shape.holds({name: np.asarray(value) for name, value in found.variables.items()})
