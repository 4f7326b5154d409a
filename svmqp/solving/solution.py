"""What `solve` returns."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from svmqp.data.arrays import Label, Number, VectorLike
from svmqp.data.blocks import is_dask
from svmqp.errors import InputError
from svmqp.optimality.answer import NOT_A_RESULT, Answer
from svmqp.optimality.certificate import Certified
from svmqp.optimality.recovery import Fields, recover
from svmqp.optimality.task import Task, Variables

if TYPE_CHECKING:
    from svmqp.display.plots.canvas import Axes
    from svmqp.files.dataset import Layout
    from svmqp.formulations.substitution import Substitution


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Answer):
    """A certified answer, and the model that it defines. Print it for a summary.

    A field that does not belong to the formulation is None. docs/reference.md lists them all.

    Attributes
    ----------
    objective : float
        The formulation's value.
    certificate : Certificate
        Bounds on the optimum.
    alpha, slack, support : array
        The multipliers α, the slacks ξ, and the numbers of the support vectors, counted from 0. They cover
        the points of X, and not further `Points`. With a vector for each class, α_i and ξ_i are sums over
        the rival classes, and `alpha` is None unless the engine solved it. A smooth loss that is never 0
        has no slack. For a dual of your own, α gives w = Σ α_i y_i x_i, even if your variables have another
        scale.
    variables : dict
        By `name=`, or else by the name in Python. With many classes, the columns of "W" are the w_c, under
        the linear kernel. With `standardize`, they are for the standardised points.
    w, b, margin
        Of a classifier. `margin` is the full width 2/‖w‖, and `w` is None under a non-linear kernel.
        `max_margin` has the w, b and α of `hard_margin`. For your own primal, these fields and the next
        are None unless its score is one plane or one sphere, with no `predict`.
    center, radius
        Of a sphere.
    rho : float
        The offset of a one-class model.
    pairs, certificates
        One against one: the pairs of labels, whose second is +1, and a certificate for each, within `tol`.
        `objective` and `certificate` are then sums over the pairs, `alpha` and `slack` are each point's sums
        over its pairs, `variables` have a row for each pair, and `w`, `b` and `margin` are None.

    Examples
    --------
    >>> solution = svmqp.solve("hard_margin", [0, 2], ["no", "yes"])
    >>> round(solution.margin, 6), solution.support.tolist(), solution.predict([3]).tolist()
    (2.0, [0, 1], ['yes'])
    """

    # A model file holds no training data, so these two are None once it is saved and loaded.
    task: Task | None = field(default=None, metadata=NOT_A_RESULT)
    point: Certified | None = field(default=None, metadata=NOT_A_RESULT)
    layout: "Layout | None" = field(default=None, metadata=NOT_A_RESULT)  # how the training file was read
    substituted: "Substitution | None" = field(default=None, metadata=NOT_A_RESULT)  # for `prove` to undo

    @cached_property
    def multipliers(self) -> Variables:
        """The Lagrange multipliers by name, in the scale of the objective as it is written.

        The names are those that `derive` prints, such as "alpha" and "beta". A problem that CVXPY solved as
        written has one entry for each constraint, by its label or else its position, such as "0". A bound
        that is an attribute of a variable has none there. With a vector for each of k classes, "alpha" is an
        m × k table. For `logistic` it holds u_i times the probability of each class.
        """
        if self.known_multipliers is not None:
            return dict(self.known_multipliers)
        if self.pairs is not None:
            raise InputError("Each pair of classes has its own multipliers: use pair(a, b).multipliers.")
        if self.task is None or self.point is None:
            holder = "A solution on Dask" if is_dask(self.slack) else "This model's file"
            raise InputError(
                f"{holder} keeps no multipliers but `alpha`. Solve the problem on arrays for the rest."
            )
        task, found = self.task, self.task.shape.multipliers(self.task, self.point)
        return {
            name: task.on_every_row(np.asarray(v)) if np.ndim(v) else float(v) for name, v in found.items()
        }

    def pair(self, first: Label, second: Label) -> "Solution":
        """One against one, the solution for these two classes, on their rows alone. It is solved again."""
        from svmqp.engine.control import Control
        from svmqp.solving.one_against_one import pair_task
        from svmqp.solving.solve import solve_task

        if self.pairs is None:
            raise InputError(f"This solution of {self.formulation} is not made of pairs of classes.")
        task, classes = self.task or self.training("solve")[0], list(self.classes or ())
        if first == second or first not in classes or second not in classes:
            raise InputError(f"A pair is two different classes of y, which {first!r} and {second!r} are not.")
        a, b = sorted([classes.index(first), classes.index(second)])
        control = Control(tol=max(Control().tol, *(each.gap for each in self.certificates or ())))
        solution = solve_task(pair_task(task, (a, b))[0], "auto", control)
        return replace(solution, feature_names=self.feature_names)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `svmqp.load` reads. If that fails, the old file is unchanged.

        Labels must be text, numbers or booleans, and keep their type. A read-only file is never replaced.
        """
        from svmqp.files.model_file import write_model

        answer = (
            self
            if self.point is None or self.task is None
            else replace(self, known_multipliers=self.multipliers)
        )
        write_model(path, answer._computed(), self.layout)

    def export_libsvm(self, path: str | PathLike[str]) -> None:
        """Write a classifier (c_svc), a regression (epsilon_svr) or a one-class model in LIBSVM's format.

        Features are numbered from 1, or from 0 if the LIBSVM training file was. Under the linear kernel each
        w is one support vector, in your own units. Under a precomputed kernel the support vectors are
        positions, from 1. With categories or `impute`, the features are those that `read_data` gives.

        Labels that are not 32-bit integers become -1 and 1, or 0, 1, 2, ... in sorted order, with a warning.
        After `positive` they are -1 and 1 too, unless the file had two whole numbers, which are kept.

        A one-class model keeps svmqp's scores; one that LIBSVM trains has νm times as much. Its ρ is lowered
        a little, because a score of 0 is positive here and negative in LIBSVM. A model that needs 31 digits
        is refused if 16 would change its scores by more than 0.01% of their spread.
        """
        from svmqp.files.libsvm_model import write_libsvm_model

        write_libsvm_model(path, self, self.layout)

    def plot(
        self,
        kind: str = "auto",
        *,
        ax: "Axes | None" = None,
        numbered: bool = False,
        line: tuple[VectorLike | Number, Number] | None = None,
    ) -> "Axes":
        """Draw the answer with its training points.

        Parameters
        ----------
        kind : {"auto", "geometry", "scores", "kkt", "offset", "hulls", "data"}
            "data" draws the points with no answer, for a question sheet. docs/pictures.md has the others.
            "geometry" and "data" need features, not a precomputed kernel. "kkt" needs α, and shows α/u if
            the penalties u differ. "offset" and "hulls" (reduced by α ≤ u) are for the course formulations,
            and "offset" needs C or ν. Many classes or targets have none of these three. A model that cannot
            predict has only "data".
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure. The legend lies below the axes, so give your own figure
            layout="constrained".
        numbered : bool
            Write each point's number beside it, counting from 1. There may be at most 200.
        line : (w, b), optional
            Also draw the line ⟨w, x⟩ + b = 0, such as a student's answer, in the units of your data. For a
            regression it is t = wx + b.

        Returns
        -------
        matplotlib.axes.Axes

        Notes
        -----
        A slack is a segment, of length ξ/‖w‖. Under a kernel the contours are f = 0 and f = ±1, or ±ρ if ρ
        is a variable. Your own primal's margin is drawn only if the answer shows one: a point lies on it, the
        slacks end at it, or α = 0 beyond it. `Points` are grey stars. With `standardize`, the ticks are in
        your units, but the margin and the radius are in standard deviations.

        For many classes, "scores" shows each point's own score minus the largest other. With `predict=` it
        shows one score with its thresholds, or else the true class against the predicted one.

        Limits: 5,000 points of a class with one marker, 150 slack segments, 30 classes in the legend, and 24
        characters in a label (50 in a column's name). Points of weight 0 are not drawn. Contours come from a
        grid of at most 260 × 260 scores, so a smaller region is missed. Characters that matplotlib's font
        lacks, such as Chinese ones, need its `font.family`, except in a report or an .svg from --plot.

        Examples
        --------
        >>> import svmqp
        >>> from matplotlib.figure import Figure
        >>> solution = svmqp.solve("hard_margin", [[0, 0], [2, 2]], [-1, 1])
        >>> ax = solution.plot(ax=Figure().add_subplot(), numbered=True, line=([1, 0], -1))
        >>> ax.get_title("left")
        'hard_margin'
        """
        from svmqp.display.plots.choice import plot_solution

        task = self.task or self.training("plot")[0]  # a picture needs the data, but no certified point
        return plot_solution(self, task, kind=kind, ax=ax, numbered=numbered, line=line)

    def training(self, purpose: str) -> tuple[Task, Certified]:
        if self.task is None or self.point is None:
            if self.task is not None and self.pairs is not None:
                raise InputError(
                    f"There is one problem for each pair of classes. Choose one to {purpose}: "
                    "solution.pair(a, b) in Python, or a file with two classes."
                )
            if is_dask(self.alpha):
                raise InputError(f"Dask holds the training points, so there are none here to {purpose}.")
            raise InputError(f"A loaded model has no training points to {purpose}. Solve the problem again.")
        return self.task, self.point

    def _repr_html_(self) -> str | None:
        from svmqp.display.html import answer_html

        return answer_html(self)

    def __repr__(self) -> str:
        from svmqp.display.summary import summary_text

        return summary_text(self)


def solution_of(task: Task, point: Certified, solver: str) -> Solution:
    return with_task(recover(task, point), task, point, solver)


def with_task(fields: Fields, task: Task, point: Certified | None, solver: str) -> Solution:
    """A user's primal may have turned out to be a sphere."""
    if fields["family"] is not task.family:
        task = task.keeping(form=replace(task.form, family=fields["family"]))
    return Solution(**fields, solver=solver, task=task, point=point)


def undo_substitution(solution: Solution, substitution: "Substitution | None") -> Solution:
    """From the convex problem's answer to the variables and the objective that the user wrote."""
    if not substitution:
        return solution
    name, values, lengths = solution.formulation, solution.variables, {}
    for radius in (radius for radius in substitution.radii if radius.centre):
        if radius.centre not in values:  # under a kernel only its length is known
            lengths[radius.centre] = _length(solution, float(np.sum(values[radius.new])))
        shift = radius.shift(values | lengths)
        if not np.sum(values[radius.new]) + shift >= -1e-7 * shift:
            raise radius.refusal(name)
    values = {key: v for key, v in substitution.written(values | lengths).items() if key not in lengths}
    solution = replace(solution, primal_variables=values, substitution=str(substitution))
    if (objective := substitution.objective) is not None:
        bounds = objective.bounds(solution.certificate)
        if objective.exponent < 0 and solution.certificate.lower <= 0 and solution.certificate.gap < 1:
            raise InputError(
                f"{name} is unbounded on these data: its constraints allow {objective.solved} = 0, where "
                f"{objective.written} is infinite. Look for a missing constraint, or slack with no penalty."
            )
        solution = replace(solution, objective=objective.value(solution.objective), certificate=bounds)
    return replace(solution, substituted=substitution)


def _length(solution: Solution, difference: float) -> float:
    """‖c‖ in feature space, for a sphere with R² − ‖c‖² = `difference`."""
    if (task := solution.task) is not None and solution.point is not None:
        return abs(task.shape.multiple) * math.sqrt(task.shape.weights(task, solution.point).norm_squared)
    if solution.radius is None:
        raise InputError(f"The score of {solution.formulation} is no sphere, so its radius is not known.")
    return math.sqrt(max(solution.radius**2 - difference, 0)) if solution.radius else 0.0
