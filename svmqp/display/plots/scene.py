"""An answer laid out point by point, with each point's role. Points of weight 0 are no part of it.

It reads only the answer's fields, its decision function and its data, so it suits any formulation.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svmqp.data.arrays import Dense, Indices, Matrix, Vector, dense
from svmqp.display.summary import CLEAR, ON, SHORT, WRONG, View, view_of
from svmqp.document import shortened
from svmqp.kernels import Gaussian, Linear, Polynomial
from svmqp.kernels.sample import Sample
from svmqp.optimality.answer import Answer
from svmqp.optimality.task import Task

SYMBOLS = {"C": "C", "nu": "ν", "epsilon": "ε"}
_ON_THE_MARGIN = 1e-7


@dataclass(frozen=True, eq=False)
class Scene:
    answer: Answer
    task: Task
    numbered: bool = False

    @cached_property
    def sample(self) -> Sample:
        """A file's column names are given to the answer after it is solved."""
        return replace(self.task.sample, feature_names=self.answer.feature_names)

    @cached_property
    def rows(self) -> Indices:
        return np.flatnonzero(self.sample.weights)

    @property
    def X(self) -> Dense:
        """In the solver's coordinates, which `standardize` changes."""
        return dense(self.sample.X[self.rows])

    @property
    def signs(self) -> Vector:
        return self.sample.signs[self.rows]

    @property
    def targets(self) -> Vector | None:
        targets = self.sample.targets
        return None if targets is None else targets[self.rows]

    @property
    def alpha(self) -> Vector:
        assert self.answer.alpha is not None
        return self.answer.alpha[self.rows]

    @property
    def view(self) -> View:
        return view_of(self.answer)

    @property
    def has_classes(self) -> bool:
        return self.answer.classes is not None

    @property
    def level(self) -> float:
        return 0.0 if self.answer.predictor.mixed else self.view.level(self.answer)

    @property
    def has_margin(self) -> bool:
        return self.view.has_margin and self.level > 0

    @property
    def is_linear(self) -> bool:
        return isinstance(self.answer.kernel, Linear)

    @cached_property
    def direction(self) -> Vector | None:
        """w, or a sphere's centre, in the solver's coordinates. None under a kernel."""
        answer, standardization = self.answer, self.sample.standardization
        if answer.center is not None:
            return standardization.apply(answer.center[None])[0] if standardization else answer.center
        return answer.w * standardization.scale if standardization and answer.w is not None else answer.w

    @cached_property
    def is_flat(self) -> bool:
        """w = 0, so every point has the same score."""
        answer = self.answer
        if answer.radius is not None:
            return False
        if answer.w is not None:
            return not answer.w.any()
        return bool((self.scores == (-(answer.rho or 0.0) if answer.b is None else answer.b)).all())

    @cached_property
    def penalties(self) -> Vector | None:
        """The u_i of Σ u_i ξ_i and 0 ≤ α ≤ u. None where the formulation need not have that form."""
        if self.answer.primal_variables is not None:
            return None
        task = self.task
        return (task.penalty if task.membership is None else task.penalty * task.membership)[self.rows]

    @cached_property
    def scores(self) -> Vector:
        return self.scores_at(self.sample.X)[self.rows]

    def scores_at(self, points: Matrix) -> Vector:
        """The scores of points given in the solver's coordinates."""
        sample = self.sample
        predictor = self.answer.predictor
        given = points if sample.standardization is None else sample.standardization.undo(points)
        return predictor.decisions(given, points.diagonal() if predictor.needs_given_diagonal else None)

    @cached_property
    def room(self) -> Vector:
        """By how much each point meets its constraint without slack. It is negative where it does not."""
        if self.targets is not None:
            return self.level - np.abs(self.targets - self.scores)
        return self.signs * self.scores - self.level

    @cached_property
    def roles(self) -> Indices:
        answer, room = self.answer, self.room
        if self.penalties is not None:
            on = (self.alpha > 0) | (room <= _ON_THE_MARGIN * self.level)
            short = answer.slack[self.rows] > 0
        else:  # under another loss, α ≠ 0 and slack do not say on which side a point is
            sizes = np.ptp(self.scores), self.level, abs(answer.rho or 0), (answer.radius or 0) ** 2
            size = self.level if self.has_margin else max(sizes)
            near = size * np.clip(np.sqrt(abs(answer.certificate.gap)), 1e-6, 1e-3)
            on, short = room <= near, room < -near
        wrong = ((self.scores >= 0) != (self.signs > 0)) & (self.targets is None)
        if self.penalties is None and not self.view.has_margin:
            wrong &= short
        return np.select([wrong, short, on], [WRONG, SHORT, ON], CLEAR)

    @property
    def role_names(self) -> dict[int, str]:
        """A stated score has no known margin."""
        is_plain = self.answer.predictor.mixed and self.view.has_margin
        return (View() if is_plain else self.view).roles(self.answer)

    @property
    def score_name(self) -> str:
        if mixed := self.answer.predictor.mixed:
            return "predict(f(x))" if mixed.predict else "min f(x)" if mixed.width > 1 else "f(x)"
        return self.view.score.format(x="x" if self.is_linear else "φ(x)")

    @property
    def margin_name(self) -> str:
        return "f(x) = ±1" if self.level == 1 else "f(x) = ±ρ"

    @property
    def title(self) -> str:
        parameters = self.answer.parameters
        given = {name: parameters[key] for key, name in SYMBOLS.items() if key in parameters}
        settings = [
            f"{name} = {value:.6g}" for name, value in given.items() if isinstance(value, int | float)
        ]
        return ", ".join([shortened(self.answer.formulation, 40), *settings, *setting_words(self.answer)])

    @property
    def evidence(self) -> str:
        answer = self.answer
        gap = f"{answer.certificate.gap:.0e}"
        assumed = answer.certificate.assumption
        facts = [
            f"value {answer.objective:.6g}",
            f"gap {gap}, under an assumption" if assumed else f"certified gap {gap}",
        ]
        if answer.margin is not None:
            facts.insert(0, f"margin {answer.margin:.4g}")
        return " · ".join(facts)


def setting_words(answer: Answer) -> list[str]:
    """What differs from the defaults, for a title."""
    kernel = answer.kernel
    match kernel:
        case Linear():
            words = []
        case Gaussian():
            words = [f"Gaussian σ = {kernel.sigma:.3g}"]
        case Polynomial():
            words = [f"degree {kernel.degree}"]
            words += [f"{name} = {x:.3g}" for name, x in (("c", kernel.c), ("γ", kernel.gamma)) if x != 1]
        case _:
            words = [shortened(repr(kernel).removesuffix("()").replace("Precomputed", "precomputed"), 30)]
    summed = ["reduction = sum"] * (answer.parameters.get("reduction") == "sum")
    return summed + words + ["standardised"] * bool(answer.parameters["standardize"])
