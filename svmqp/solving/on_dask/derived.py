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
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.reading.samples import is_vector
from svmqp.duality.reading.samples import sample as random_sample
from svmqp.engine.control import Control
from svmqp.errors import InputError
from svmqp.formulations.formulation import Formulation
from svmqp.formulations.keywords import priced_task, read_parameters
from svmqp.formulations.own import own_parameters
from svmqp.formulations.parts import Values
from svmqp.formulations.user import OWN, Trial, declare
from svmqp.kernels.sample import Sample
from svmqp.optimality.certificate import Certified
from svmqp.optimality.families import Family
from svmqp.optimality.form import Form
from svmqp.optimality.predictor import Score
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.on_dask.answer import joined_solution
from svmqp.solving.on_dask.program import TaskInBlocks
from svmqp.solving.on_dask.put_back import put_back_in_blocks
from svmqp.solving.on_dask.route import DaskRoute
from svmqp.solving.on_dask.sample import SampleInBlocks
from svmqp.solving.primal.call import function_of
from svmqp.solving.primal.derived_route import infeasible_nu, reach_of
from svmqp.solving.primal.model import Found, primal_solution, require_same_scores
from svmqp.solving.primal.put_back import NOT_AS_READ, is_as_read
from svmqp.solving.primal.score import own_score, textbook_score
from svmqp.solving.primal.shaped import ShapedTask
from svmqp.solving.route import Attempt
from svmqp.solving.solution import Solution

_COMPARED_ROWS, _MOST_LOOPED = 200, 2000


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
    form = Form(name, formulation.family)
    tasks = each(_task, form, sample.samples, numbers, sample.vectors, user is None)
    measured = each(_measured, tasks, sample.points, _COMPARED_ROWS // len(sample.counted) + 2)
    few = _joined(gather(itemgetter(1), measured), parameters)
    matching, reading = _matching(formulation, few, m)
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
    return _DerivedRoute(task, matching, parameters, few, reading if user else None)


def _refusal(name: str, reason: str) -> InputError:
    return InputError(f"{name} cannot be solved on Dask input. {reason} Solve it in memory, on X.compute().")


def _task(form: Form, sample: Sample, numbers: Parameters, vectors: Parameters, is_variant: bool) -> Task:
    """Its parameters are what the primal is called with."""
    if not is_variant:
        return Task(form, sample, np.ones(len(sample)), numbers | vectors)
    task = priced_task(form, sample, numbers)
    return replace(task, parameters=numbers | {"price": task.price})


def _measured(task: Task, X: Dense, most: int) -> tuple[Vector, Trial]:
    """The ‖x_i‖², and a few points: some of each class, and those at which a number is least or largest."""
    classes = (np.flatnonzero(task.sample.signs == sign) for sign in (-1, 1))
    norms, vectors = squared_norms(X), {k: value for k, value in task.parameters.items() if is_vector(value)}
    ends = [
        end(values) for values in (norms, task.sample.y, *vectors.values()) for end in (np.argmin, np.argmax)
    ]
    rows = np.unique(
        np.concatenate([ends, *(members[seeded_rows(len(members), most)] for members in classes)])
    )
    own = {name: value[rows] for name, value in vectors.items()}
    return norms, Trial(OWN, task.family.task, X[rows], task.sample.y[rows], own)


def _joined(few: list[Trial], parameters: Parameters) -> Trial:
    vectors = {name: np.concatenate([own.params[name] for own in few]) for name in few[0].params}
    y = None if few[0].task == "unlabelled" else np.hstack([np.asarray(own.y) for own in few])
    return replace(few[0], X=np.vstack([own.X for own in few]), y=y, params=parameters | vectors)


def _matching(formulation: Formulation, few: Trial, m: int) -> tuple[Matching, TracedFunction]:
    """The function is read as formulas, which are compared with an ordinary call on some of the real rows."""
    function, is_own = function_of(formulation), formulation.user is not None
    declared = declare(function, few) if is_own else None
    analysis = analyse(function.function, few.task, few.params, built_in=not is_own)
    if isinstance(matching := analysis.matching(), str):
        raise _refusal(formulation.name, matching)
    assert analysis.reading is not None
    if declared is not None and not is_as_read(analysis.reading, declared, few, None):
        raise _refusal(formulation.name, "The function chooses its problem by the values of the data.")
    # A loop can treat a late point in its own way, as with costs[i]. Only a call at full size shows it.
    sizes = (max(2, m // 2), max(2, m - m // 2), 2), (2, 3, d := few.X.shape[1])
    is_looped = is_own and analysis.reading.looped
    if is_looped and not (max(m, d) <= _MOST_LOOPED and analysis.reading.agrees(analysis.params, sizes)):
        raise _refusal(
            formulation.name, "It has a Python loop over the points or features. Write it with arrays."
        )
    return matching, analysis.reading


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
    few: Trial
    reading: TracedFunction | None  # of a user's function

    def attempt(self, point: Certified, points: DaskBlocks[Certified], control: Control) -> Iterator[Attempt]:
        if not np.isfinite(point.certificate.gap):
            return
        task, found = self.task, with_totals(_found, self.task.tasks, points)
        if point.certificate.gap <= control.tol and not any(gather(itemgetter(1), found)):
            raise _refusal(task.formulation, "Its dual has an inequality that is not tight.")
        shapes: Mapping[str, tuple[int, ...]] = {
            unknown.name: tuple(1 if axis == "1" else -1 for axis in unknown.axes)
            for unknown in self.matching.unknowns
            if unknown.symbol.axes == "i"
        }
        family, shared = gather(_shared, task.tasks, found, list(shapes))[0]
        score = self._score(family, shared)
        answers = each(_answer, task.tasks, found, score, self.few.X.shape[1])

        def check(solution: Solution) -> None:
            put_back_in_blocks(solution, task, answers, points)
            if isinstance(score, Score):
                X = self.few.X[score.rows]
                require_same_scores(solution, score, X, squared_norms(X))

        yield Attempt(
            gather(attrgetter("certificate"), answers)[0],
            lambda: joined_solution(task, answers, shapes, self.parameters),
            check,
        )

    def _score(self, family: Family, shared: Values) -> Score | str:
        """From the variables that do not belong to the points, and the few points that are here."""
        few, reading = self.few, self.reading
        vectors = [unknown.name for unknown in self.matching.unknowns if unknown.symbol.axes == "k"]
        if reading is None:
            return textbook_score(family, shared, few.X, vectors)
        declared = declare(reading.user, few)
        slacks = {name: np.zeros(variable.shape) for name, variable in declared.variables.items()}
        if not is_as_read(reading, declared, few, slacks | dict(shared)):
            raise _refusal(self.task.formulation, NOT_AS_READ)
        score = own_score(reading.user, declared, few, shared, few.X, vectors, is_linear=True)
        if declared.model is None or isinstance(score, str):
            return score
        # A number such as the mean of y would be that of these few points. Others show whether there is one.
        other = random_sample(few.task, few.params, (5, 6, few.X.shape[1]), np.random.default_rng(0))
        again = own_score(
            reading.user, declare(reading.user, other), other, shared, few.X, vectors, is_linear=True
        )
        if isinstance(again, str) or not np.allclose(_outputs(score, few.X), _outputs(again, few.X), 1e-9, 0):
            raise _refusal(
                self.task.formulation,
                "Its score or its predict uses a number that it computes from X or y. Compute that number "
                "first, and pass it as a parameter.",
            )
        return score


def _outputs(score: Score, X: Dense) -> Vector:
    columns = score.columns
    scores = score.expected if columns.code is None else columns.code(X[score.rows])
    return np.append(scores, columns.predict(scores) if columns.predict else [])


def _found(task: ShapedTask, point: Certified) -> tuple[Found, bool]:
    """And whether it meets the bounds that the dual left out."""
    found = task.found(point)
    return found, task.shape.holds({name: np.asarray(value) for name, value in found.variables.items()})


def _shared(task: ShapedTask, found: tuple[Found, bool], per_point: list[str]) -> tuple[Family, Values]:
    return task.family, {name: value for name, value in found[0].variables.items() if name not in per_point}


def _answer(task: ShapedTask, found: tuple[Found, bool], score: Score | str, d: int) -> Solution:
    answer = primal_solution(task, found[0], score, "engine")
    return replace(
        answer,
        predictor=replace(answer.predictor, n_features=d),
        parameters={"standardize": task.sample.standardization is not None},
        task=None,
        point=None,
    )
