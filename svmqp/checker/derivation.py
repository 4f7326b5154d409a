"""`derive`: from a primal to its dual, step by step, confirmed before it is returned."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from svmqp.checker.derivation_check import confirm
from svmqp.checker.derivation_params import read_grid
from svmqp.checker.equivalence import read_task
from svmqp.document import Block, Footnote, Heading, as_latex, as_markdown, verbatim
from svmqp.duality.derived import derive_dual
from svmqp.duality.dual_source import source_of
from svmqp.duality.kernel import obstacle
from svmqp.duality.named import as_function, require_in_range
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.reading.function import read
from svmqp.duality.steps import Step, steps_of
from svmqp.errors import InputError, encodable
from svmqp.formulations.table import formulation_named
from svmqp.formulations.user import UserFunction, read_function

if TYPE_CHECKING:
    import cvxpy as cp

    from svmqp.data.arrays import Vector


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

    def to_latex(self) -> str:
        """A whole document, which pdflatex compiles."""
        return as_latex(self._document(), standalone=True) + "\n"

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
    params: Mapping[str, object] | None = None,
) -> Derivation:
    """Derive the Lagrangian, the KKT conditions, the dual and the kernel form of a primal.

    The result is symbolic in the data, their size and the parameters. Before it is returned, a solver
    confirms the dual and the recovery rule on random samples.

    Parameters
    ----------
    primal : str or callable
        A formulation's name, or a function `primal(X, y, **params)` that returns a `cvxpy.Problem`.
    task : {"classification", "regression", "unlabelled"}, optional
        Whether y holds the labels ±1, holds real targets, or is None. For a function the default is
        "classification". A name brings its own task.
    params : dict, optional
        Values to check the dual with. A list holds several values to try, and a NumPy array marks a parameter
        that has one value for each point. A parameter that is left out gets a typical value.

    Returns
    -------
    Derivation

    Raises
    ------
    InputError
        If the primal is not convex, has no optimum, or uses an atom whose dual is not known here.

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
        user, task = read_function("primal", primal), read_task("classification" if task is None else task)
        name = getattr(primal, "__name__", "primal").replace("<lambda>", "primal")
    grid = read_grid(user, task, params)
    reading = read(user, task, grid[0])
    grid = [params for params in grid if reading.covers(params)]
    if not all(map(reading.agrees, grid[1:12])):
        raise OutsideClassError(
            f"{user.label} builds problems of different forms for the values in params. Derive one at a time."
        )
    try:
        derived = derive_dual(reading.problem, reading.taken)
        source = source_of(derived, reading)
    except OutsideClassError as error:
        raise OutsideClassError(f"{user.label} {error}.") from None
    draft = Derivation(name, task, [], source, not obstacle(reading.problem))
    dual, recover = read_function("dual", draft.dual), read_function("recover", draft.recover)
    found = confirm(reading, derived, dual, recover, grid)
    digits = min(int(-math.log10(max(found) + 1e-300)), 9)
    evidence = (
        f"Checked on {len(found)} random samples: the two optimal values agree to {digits} digits, and "
        "the "
        "recovered point is optimal."
    )
    return replace(draft, steps=steps_of(derived, reading), evidence=evidence)


def _by_name(name: str, task: str | None, params: Mapping[str, object]) -> tuple[UserFunction, str]:
    formulation = formulation_named(name)
    if task is not None and read_task(task) not in ("classification", formulation.family.task):
        raise InputError(f"The task of {name} is {formulation.family.task}, not {task!r}.")
    function = as_function(formulation, frozenset(params))
    require_in_range(params)
    return UserFunction(name, function), formulation.family.task
