"""`derive`: from a primal to its dual, step by step, confirmed before it is returned."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from svmqp.checker.equivalence import read_task
from svmqp.checker.primal_and_dual import Side, difference, scale_of
from svmqp.data.arrays import as_matrix, as_positive, dense
from svmqp.document import BREAK, Block, Footnote, Heading, as_latex, as_markdown, verbatim
from svmqp.duality.algebra import ZERO
from svmqp.duality.derived import Derived, derive_dual, free_points, with_names
from svmqp.duality.dual_source import source_of
from svmqp.duality.kernel_form import obstacle
from svmqp.duality.lines import Line
from svmqp.duality.named import as_function
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.reading.function import (
    Params,
    TracedFunction,
    read,
    require_a_sample,
    with_defaults,
)
from svmqp.duality.reading.samples import Layout
from svmqp.duality.reading.tree import point_of
from svmqp.duality.steps import Step, steps_of
from svmqp.duality.values import Array, Values
from svmqp.errors import InputError, SvmqpError, encodable, filtering_warnings, keyword
from svmqp.formulations.cvxpy_adapter import violations
from svmqp.formulations.keywords import read_nu
from svmqp.formulations.table import formulation_named
from svmqp.formulations.user import OWN, Trial, UserFunction, declare, read_function, settings
from svmqp.kernels.sample import Points

if TYPE_CHECKING:
    import cvxpy as cp
    from numpy.typing import ArrayLike

    from svmqp.data.arrays import MatrixLike, Vector

# For a parameter with no value. 0.4 suits a fraction such as ν, and SVDD with negatives needs a large C.
_PENALTY, _OTHER, _VECTOR = 4.0, 0.4, np.array([0.5, 1.5])
_VECTOR_NAMES = ("weight", "membership", "price", "cost")
_MOST_COMBINATIONS = 500
# Positive points, negative points and features: none is a size that is traced.
_SIZES = ((6, 6, 2), (5, 4, 3), (7, 8, 4))
# Of the data. The solver is reliable on the first, and the formulas need no solver.
_SOLVED_SCALES, _COMPARED_SCALES = (1, 1, 16, 1 / 16, 1), (1e-6, 1e6)
_LARGE, _LARGE_FOR_A_LOOP = (1300, 1200, 2), (110, 100, 2)
_VALUES, _POINT = 1e-7, 1e-5  # relative; a point is less accurate than its value
_TOO_ROUGH = 1e-5  # a solver's error above this decides nothing
_LEAST_SCALE = 1e-3  # for an optimum of 0
_LARGEST_EXAMPLE = 2500  # points or features; of a larger one, only the shapes are used
_ENOUGH, _MOST = 4, 6


@dataclass(frozen=True, eq=False, repr=False)
class Derivation:
    """A primal's dual, with the steps that lead to it. It prints as text, and typesets in a notebook.

    Attributes
    ----------
    name : str
        The formulation's name, or the function's.
    task : str
    steps : list of Step
        Each has `title`, `text` and `latex`.
    source : str
        Python that defines `dual` and `recover`, and needs only CVXPY and NumPy.
    dual : callable
        `dual(X, y, **params)` returns the dual as a `cvxpy.Problem`.
    recover : callable
        `recover(X, y, alpha, ..., **params)` takes the dual's variables by name, and returns the primal's.
        It finds b from a small linear program, so no multiplier need be strictly between its bounds.
    kernelizable : bool
        Whether there is a kernel form. The last step says why.
    evidence : str
        How the dual was confirmed.

    Examples
    --------
    >>> derivation = svmqp.derive("hard_margin")
    >>> X, y = np.array([[1.0], [3.0]]), np.array([-1.0, 1.0])
    >>> problem = derivation.dual(X, y)
    >>> print(round(problem.solve(), 6))
    0.5
    >>> point = derivation.recover(X, y, alpha=problem.var_dict["alpha"].value)
    >>> print(point["w"].round(4), point["b"].round(4))
    [1.] -2.0
    """

    name: str
    task: str
    steps: list[Step]
    source: str
    kernelizable: bool
    evidence: str = ""

    @cached_property
    def _defined(self) -> dict[str, Callable]:
        defined: dict = {"__name__": "__svmqp_derived__"}
        exec(compile(self.source, "<derived dual>", "exec"), defined)
        return defined

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_defined"}

    @property
    def dual(self) -> "Callable[..., cp.Problem]":
        return self._defined["dual"]

    @property
    def recover(self) -> "Callable[..., dict[str, Vector]]":
        return self._defined["recover"]

    def _document(self) -> list[Block]:
        blocks: list[Block] = [Heading(f"The dual of {verbatim(self.name)}", 1)]
        for at, step in enumerate(self.steps, 1):
            blocks += [Heading(f"{at}. {step.title}", 2), *step.blocks]
        return [*blocks, Footnote(self.evidence)]

    def to_latex(self, *, standalone: bool = True) -> str:
        """A whole A4 document for pdflatex. If not `standalone`, a part for yours, which loads `amsmath`."""
        return as_latex(self._document(), standalone=standalone) + "\n"

    def to_markdown(self) -> str:
        """Markdown, with the formulas between dollar signs."""
        return as_markdown(self._document()) + "\n"

    def to_html(self) -> str:
        """One page, which needs no network and no script."""
        from svmqp.display.html import document_html

        return document_html(f"The dual of {self.name}", self._document())

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def __repr__(self) -> str:
        steps = (f"{at}. {step.title}\n\n{step.text}" for at, step in enumerate(self.steps, 1))
        return encodable("\n\n".join([f"The dual of {self.name}", *steps, self.evidence]))


def derive(
    primal: str | Callable[..., object],
    task: str | None = None,
    *,
    X: "MatrixLike | None" = None,
    y: "ArrayLike | None" = None,
    params: Mapping[str, object] | None = None,
    multipliers: Mapping[str, str] | None = None,
) -> Derivation:
    """Derive the Lagrangian, the KKT conditions, the dual and the kernel form of a primal.

    The result is symbolic in the data, their size and the parameters. Before it is returned, a solver
    confirms the dual and the recovery rule on random samples.

    Parameters
    ----------
    primal : str or callable
        A formulation's name, or a function `primal(X, y, **params)` that returns a `cvxpy.Problem`.
    task : {"classification", "multiclass", "regression", "unlabelled"}, optional
        Whether y holds the labels ±1, holds the classes 0, 1, 2, …, holds real targets, or is None. For a
        function the default is "classification", or "unlabelled" if it takes no y. A name has its own.
    X, y : arrays, optional
        Example data. Their shapes show which axes of the arrays in `params` run over the points, the features
        or the classes. The derivation holds for all data, and not only for the example. Above 2,500 points or
        features, only its shapes are used.
    params : dict, optional
        Values to check the dual with. A list holds several values to try. Without example data, a NumPy array
        has one value for each point. With them, a list of tuples is an array too. A parameter that is left
        out gets 4 if its name begins with C, a vector for a name such as `weights`, and otherwise 0.4. A
        named formulation has u_i = C/m, unless `params` holds `reduction`, `sample_weight` or `membership`.
    multipliers : dict, optional
        Names for the multipliers, such as `{"alpha": "a"}`. A key is the usual name, or the label of a CVXPY
        constraint. A label that is a letter, as in `.set_label("mu")`, names its multiplier by itself. A
        letter is Latin or Greek, with any suffix, as in `mu2` or `alpha_star`, and names no variable or
        parameter.

    Returns
    -------
    Derivation

    Raises
    ------
    InputError
        If the primal is not convex, has no optimum, or uses an atom whose dual is not known here.

    Notes
    -----
    A parameter keeps its given value if that is ≤ 0, is not a number, or chooses the form, like p in
    ``norm(w, p)``. `dual` refuses other values, and data that take another branch of an ``if``. A vector such
    as ``np.log(y)`` gets a name, and its code is shown. A loop may not treat some points differently.

    A smooth loss may be in a constraint only to bound a slack that the objective sums. In a maximum with a
    square, the terms must be lines and squares of one score, in an order that the data do not decide. f(x) is
    shown only if the constraints leave no doubt about it: not if the function centres X, or fits log y.

    The formula that was read is compared with ordinary calls, on data of size 10⁻⁶ to 10⁶ and on up to 2,500
    points (210 with a loop or a further index set). The optimal values p and d must then satisfy
    |p − d| ≤ 10⁻⁷ |p| + 10 e, where e is the solver's error. The recovered point must be optimal, and the
    formulas in the steps must hold. Their words are not checked. A derivation that fails is an error.

    Examples
    --------
    >>> import cvxpy as cp
    >>> def primal(X, y, C):
    ...     w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    ...     loss = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    ...     return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * loss))
    >>> derivation = svmqp.derive(primal)
    >>> "0 ≤ α_i ≤ C" in derivation.steps[6].text, derivation.kernelizable
    (True, True)
    """
    if isinstance(primal, str):
        user, task = _by_name(primal, task, params if isinstance(params, Mapping) else {})
        name = primal
    else:
        user = read_function("primal", primal)
        task = user.default_task if task is None else task
        task = task if task == "multiclass" else read_task(task)
        user.require_task(task)
        name = getattr(primal, "__name__", "primal").replace("<lambda>", "primal")
    given = (
        {key: _as_array(key, v, X is not None) for key, v in params.items()}
        if isinstance(params, Mapping)
        else {}
    )
    points = frozenset(key for key in given if params and isinstance(params[key], Points))
    example = _example(task, X, y)
    layout = Layout.of(task, example, given, points)
    grid = read_grid(user, task, given or params, layout)
    reading = read(user, task, grid[0], layout)
    if example and max(example.X.shape) <= _LARGEST_EXAMPLE:
        _require_read_as_given(reading, replace(example, X=dense(example.X), params={**grid[0]}))
    grid = [params for params in grid if reading.covers(params)]
    if not all(map(reading.agrees, grid[1:12])):
        raise OutsideClassError(
            f"{user.label} builds problems of different forms for the values in params. Derive one at a time."
        )
    try:
        derived = derive_dual(reading.problem, reading.taken)
        derived = with_names(derived, {} if multipliers is None else multipliers, reading.taken)
        source = source_of(derived, reading)
    except OutsideClassError as error:
        raise OutsideClassError(f"{user.label} {error}.") from None
    draft = Derivation(name, task, [], source, not obstacle(reading.problem))
    dual, recover = read_function("dual", draft.dual), read_function("recover", draft.recover)
    steps, lines = steps_of(derived, reading)
    found = confirm(reading, derived, dual, recover, grid, lines)
    digits = min(int(-math.log10(max(found) + 1e-300)), 9)
    evidence = (
        f"Checked on {len(found)} random samples: the two optimal values agree to {digits} digits, "
        "the recovered point is optimal, and the printed lines hold."
    )
    return replace(draft, steps=steps, evidence=evidence)


def _as_array(name: str, value: object, has_example: bool) -> object:
    if isinstance(value, Points):
        return dense(as_matrix(value.points, name))
    if sparse.issparse(value):
        raise InputError(f"A dual cannot be derived with the sparse matrix {name}. Pass {name}.toarray().")
    lengths = {len(row) if isinstance(row, tuple) else 0 for row in value} if isinstance(value, list) else {0}
    is_table = has_example and len(lengths) == 1 and 0 not in lengths  # such as a list of pairs
    return np.asarray(value) if len(getattr(value, "shape", ())) or is_table else value


def _example(task: str, X: "MatrixLike | None", y: "ArrayLike | None") -> Trial | None:
    """With the labels as the function gets them from `solve`."""
    if X is None:
        if y is not None:
            raise InputError("The example needs X too, and not only y.")
        return None
    points = as_matrix(X, "X")
    if task == "unlabelled":
        return Trial(OWN, task, points, None, {})
    labels = np.asarray(y)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.shape[:1] != points.shape[:1] or labels.ndim > 1 + (task == "regression"):
        raise InputError(
            f"For {keyword('task', task)}, the example needs y with one entry for each point of X."
        )
    if task == "regression":
        return Trial(OWN, task, points, dense(as_matrix(labels, "y")).reshape(labels.shape), {})
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2 or (len(classes) > 2 and task == "classification"):
        raise InputError(
            f"The example's y has {len(classes)} different values. {keyword('task', 'classification')} needs "
            f"two, and {keyword('task', 'multiclass')} two or more."
        )
    coded: np.ndarray = codes if task == "multiclass" else 2.0 * codes - 1
    return Trial(OWN, task, points, coded, {})


def _require_read_as_given(reading: TracedFunction, example: Trial) -> None:
    """The formulas come from small samples, but must state the user's problem on the user's data."""
    declare(reading.user, example)
    for test in reading.failed_guards(reading.values(example)):
        raise OutsideClassError(
            f"{reading.user.label} cannot be derived for your data. The test {test} has another result on "
            "them than on a small sample."
        )
    if not reading.agrees_on(example, np.random.default_rng(0)):
        raise OutsideClassError(
            f"{reading.user.label} cannot be read as one formula for all data: on yours it builds "
            "another problem."
        )


def _by_name(name: str, task: str | None, params: Mapping[str, object]) -> tuple[UserFunction, str]:
    formulation = formulation_named(name)
    formulation = formulation.for_many_classes if task == "multiclass" else formulation
    if task not in (None, own := formulation.family.task) and read_task(task) not in ("classification", own):
        raise InputError(f"The task of {name} is {own}, not {task!r}.")
    function = as_function(formulation, frozenset(params))
    for key in params.keys() & {"C", "nu", "epsilon"}:  # the limits that `solve` sets
        for value in np.ravel(np.array(params[key], dtype=object)):
            read_nu(value) if key == "nu" else as_positive(value, key, or_zero=key == "epsilon")
    return UserFunction(name, function), formulation.family.task


def confirm(
    reading: TracedFunction,
    derived: Derived,
    dual: UserFunction,
    recover: UserFunction,
    grid: list[Params],
    lines: Sequence[Line] = (),
) -> list[float]:
    """Run the derived source, and compare it with the user's own function by a solver. Any failure raises.

    The result is the relative difference of the two values on each sample that has an optimum.
    """
    _require_general(reading, grid[0])
    checks = (_Check(reading, derived, dual, recover, trial, lines).run() for trial in _trials(reading, grid))
    enough = max(_ENOUGH, min(len(grid), _MOST))
    differences = list(islice((found for found in checks if found is not None), enough))
    if len(differences) < 2:
        values = reading.values(reading.sample(grid[0], _SIZES[0], np.random.default_rng(0)))
        weights = [
            *(s.curvature for s in derived.dual.squares),
            *(s.weight for s in derived.lagrangian.smooth),
        ]
        if any(weight.is_data and not values(weight).all() for weight in weights):
            raise OutsideClassError(
                f"{reading.user.label} gives some of its squares or smooth losses the weight 0, and the dual "
                "would divide by that. Leave them out with an index, as in f[mask]."
            )
        given = f" with {', '.join(settings(dict(grid[0])))}" if grid[0] else ""
        raise InputError(
            f"{reading.user.label} is infeasible, unbounded or badly scaled on the samples that were "
            f"tried{given}, so its dual cannot be confirmed. Check its signs and constraints, or give other "
            f"{keyword('params')}."
        )
    return differences


def _require_general(reading: TracedFunction, params: Params) -> None:
    """The primal's formula must also hold for tiny, huge and many data, wherever its guards do."""
    rng = np.random.default_rng(3)
    trials = [_scaled(reading.sample(params, _SIZES[0], rng), scale) for scale in _COMPARED_SCALES]
    trials.append(
        reading.sample(params, _LARGE if reading.is_basic and not reading.looped else _LARGE_FOR_A_LOOP, rng)
    )
    for trial in trials:
        try:
            with np.errstate(all="raise", under="ignore"):
                differs = _is_covered(reading, trial) and not reading.agrees_on(trial, rng)
        except (InputError, FloatingPointError):
            continue  # these data are outside the function's domain
        if differs:
            raise OutsideClassError(
                f"{reading.user.label} cannot be read as one formula for all data: on {trial}, with "
                f"entries up to {np.abs(trial.X).max():.0e}, it builds another problem."
            )


def _is_covered(reading: TracedFunction, trial: Trial) -> bool:
    values = reading.values(trial)
    return reading.passes_guards(values) and all(values.sizes.values())


def _scaled(trial: Trial, scale: float) -> Trial:
    y = scale * trial.y if trial.task == "regression" and trial.y is not None else trial.y
    return replace(trial, X=scale * trial.X, y=y)


def _trials(reading: TracedFunction, grid: list[Params]) -> Iterator[Trial]:
    """Classes that overlap and that are apart, in turn. C = 1 would hide a misplaced C, so values vary."""
    rng = np.random.default_rng(2)
    for at in range(max(12, len(grid))):
        params, size = grid[at % len(grid)], _SIZES[at % len(_SIZES)]
        moved = reading.scaled(params, (1, 0.83, 1, 0.83, 4.1, 0.21)[at // len(grid) % 6])
        trial = reading.sample(moved if reading.covers(moved) else params, size, rng)
        if trial.y is not None and reading.task == "classification" and at % 2:
            trial.X[:, 0] += trial.y * (np.ptp(trial.X[:, 0]) / 2 + 0.2)
        if trial.y is not None and reading.task == "regression" and at % 2:
            trial.y[:] -= np.median(trial.y) + 0.1  # targets of both signs
        if _is_covered(reading, trial := _scaled(trial, _SOLVED_SCALES[at % len(_SOLVED_SCALES)])):
            yield trial


@dataclass(frozen=True)
class _Check:
    """One solver's doubt is enough to withhold a derivation, where it takes two to refute a user's dual."""

    reading: TracedFunction
    derived: Derived
    dual: UserFunction
    recover: UserFunction
    trial: Trial
    lines: Sequence[Line]

    def run(self) -> float | None:
        """The relative difference of the values, or None if the sample decides nothing."""
        try:
            with np.errstate(all="ignore"):
                primal = Side(declare(self.reading.user, self.trial))
        except InputError:
            return None  # a parameter or a target was moved out of its range
        try:
            with np.errstate(all="ignore"):
                return self._compare(primal, Side(declare(self.dual, self.trial)))
        except InputError as error:
            raise self._failure(str(error)) from error

    def _compare(self, primal: Side, dual: Side) -> float | None:
        found, p, d = difference(primal, dual, "clarabel", _VALUES), primal.best, dual.best
        scale = max(_LEAST_SCALE, scale_of(p.value, d.value))
        accurate = sum(raw.has_point and raw.error <= _TOO_ROUGH * scale for raw in (p, d))
        if accurate == 1 and scale < 1e4 and {p.status, d.status} & {"infeasible", "unbounded"}:
            raise self._failure(f"the primal is {p.status} and the dual is {d.status}")
        if accurate == 2 and found.differ:
            raise self._failure(f"the primal's value is {p.value:.9g} and the dual's is {d.value:.9g}")
        if accurate < 2 or not found.agree:
            return None
        self._require_recovery(primal, dual, scale)
        return abs(p.value - d.value) / scale

    def _require_recovery(self, primal: Side, dual: Side, scale: float) -> None:
        """The derived rule gives every variable, so its point goes straight into the primal."""
        answer, optimum, error = dual.best.variables, primal.best.value, primal.best.error + dual.best.error
        with filtering_warnings("ignore", "Solution may be inaccurate"):  # the point is checked below
            point = self.recover(self.trial, **answer)
        point = self.reading.substitution.solved(point, {})
        largest = max([1.0, *(np.abs(value).max() for value in point.values())])
        limit = (_POINT + 10 * math.sqrt(error / scale)) * largest * (1 + np.abs(self.trial.X).max())
        if missing := primal.declaration.variables.keys() - point.keys():
            raise self._failure(f"the recovered point has no {min(missing)}")
        if not (excess := np.max([0.0, *violations(primal.declaration, point).values()])) <= limit:
            raise self._failure(f"the recovered point breaks a constraint by {excess:.3g}")
        values = self.reading.values(self.trial)
        values.known |= {symbol: answer[symbol.name] for symbol in self.derived.dual.multipliers}
        # An error in a constraint costs as much as its multiplier.
        multipliers = [*answer.values(), *map(values, self.derived.dual.eliminated.values())]
        cost = scale + max(np.abs(value).max() for value in multipliers)
        if not abs((found := primal.declaration.objective.value) - optimum) <= limit * cost:
            raise self._failure(f"the recovered point has the value {found:.9g}, not {optimum:.9g}")
        self._require_printed_rule(values, point, 20 * limit)

    def _require_printed_rule(self, values: Values, point: dict[str, Array], limit: float) -> None:
        """The steps give b from one point whose multiplier is between its bounds. Their lines hold too."""
        values.known |= point_of(self.reading.unknowns, point, self.trial.y, len(self.trial.X))
        for free in free_points(self.derived):
            alpha = values.known[free.multiplier]
            ends = [ZERO, *(end for end in (free.low, free.high) if end is not None)]
            room = np.min([abs(alpha - values(end, free.multiplier.axes)) for end in ends], axis=0)
            inside = room > 0.05 * max(np.abs(alpha).max(), _LEAST_SCALE)
            if not np.abs(values(free.equation, free.multiplier.axes)[inside]).max(initial=0) <= limit:
                raise self._failure("a point between its bounds does not meet its equation")
        for line in (line for line in self.lines if not line.holds(values, limit)):
            raise self._failure(f"the printed line {line.text.replace(BREAK, '')} is wrong")

    def _failure(self, finding: str) -> SvmqpError:
        return SvmqpError(
            f"The derivation failed its own check, so it is not shown. On {self.trial}, {finding}."
        )


def read_grid(user: UserFunction, task: str, params: object, layout: Layout | None = None) -> list[Params]:
    """Every combination of the values. A list holds values to try, and an array has one value for each point.

    If the function fails on a number from a list, that list is tried as an array.
    """
    params = {} if params is None else params
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise InputError(f"{keyword('params')} must be a dictionary such as {{'C': 2}}, not {params!r}.")
    for name in params:
        if not user.takes(name):
            raise InputError(
                f"{user.label} has no parameter {name!r}. It takes "
                f"{', '.join(user.keywords) or 'only X and y'}."
            )
    readings = {name: _readings(name, value) for name, value in params.items()}
    readings |= {name: _guesses(name) for name in user.required if name not in readings}
    errors = []
    for choices in _alternatives(readings):
        if np.prod([len(values) for values in choices.values()]) > _MOST_COMBINATIONS:
            raise InputError(
                f"{keyword('params')} has more than {_MOST_COMBINATIONS} combinations of values."
            )
        grid = [
            with_defaults(user, dict(zip(choices, values, strict=True)))
            for values in product(*choices.values())
        ]
        # A parameter can stay a symbol only if it is positive, so such values go first.
        grid.sort(key=lambda params: sum(isinstance(v, Real) and v <= 0 for v in params.values()))
        try:
            require_a_sample(user, task, grid[0], layout or Layout())
        except InputError as error:
            errors.append(error)
        else:
            return [*grid]
    raise errors[0]


def _guesses(name: str) -> list[list[object]]:
    both: list[list[object]] = [[_PENALTY if name.startswith("C") else _OTHER], [_VECTOR]]
    return both[::-1] if name.removeprefix("sample_").removesuffix("s") in _VECTOR_NAMES else both


def _readings(name: str, value: object) -> list[list[object]]:
    """The lists of values that it may mean, the likelier first."""
    is_list = isinstance(value, list | tuple | range)
    is_array = len(getattr(value, "shape", ())) == 1
    values = list(value) if (is_list or is_array) and isinstance(value, Iterable) else [value]
    numbers = [item for item in values if isinstance(item, Real)]
    if not values or not all(map(np.isfinite, map(float, numbers))):
        raise InputError(
            f"{keyword('params')} needs {'finite values' if values else 'a value'} for {name!r}."
        )
    if is_array:
        return [[np.asarray(value)]]
    return [values, [np.array(values)]] if is_list and len(numbers) == len(values) else [values]


def _alternatives(readings: dict[str, list[list[object]]]) -> Iterator[dict[str, list[object]]]:
    likeliest = {name: found[0] for name, found in readings.items()}
    yield likeliest
    for name, found in reversed(readings.items()):
        yield from (likeliest | {name: other} for other in found[1:])
