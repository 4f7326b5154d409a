"""An answer laid out row by row, with each row's role. Rows of weight 0 are no part of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svmqp.data.arrays import Indices, Matrix, Vector
from svmqp.display.text import shortened
from svmqp.kernels import Gaussian, Linear, Polynomial
from svmqp.kernels.sample import Sample
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certified
from svmqp.optimality.recovery import anchor_shift
from svmqp.optimality.task import Family, Task

CLEAR, ON, SHORT, WRONG = range(4)
SYMBOLS = {"C": "C", "nu": "ν"}
_ON_THE_MARGIN = 1e-7


@dataclass(frozen=True, eq=False)
class Scene:
    answer: Answer
    task: Task
    point: Certified

    @cached_property
    def sample(self) -> Sample:
        """A file's column names are given to the answer after it is solved."""
        return replace(self.task.sample, feature_names=self.answer.feature_names)

    @property
    def is_classifier(self) -> bool:
        return self.task.family is Family.CLASSIFIER

    @property
    def is_linear(self) -> bool:
        return isinstance(self.answer.kernel, Linear)

    @property
    def is_flat(self) -> bool:
        """w = 0, so every point has the same score."""
        return self.task.family is not Family.SPHERE and self.point.scores.norm_squared <= 0

    @property
    def signs(self) -> Vector:
        return self.task.program.signs

    @property
    def alpha(self) -> Vector:
        return self.answer.alpha[self.task.rows]

    @property
    def price(self) -> Vector:
        return self.task.program.price * self.task.alpha_scale

    @cached_property
    def scores(self) -> Vector:
        predictor = self.answer.predictor
        scores = self.point.scores.values + predictor.offset - anchor_shift(self.task, self.point)
        if self.task.family is Family.SPHERE:
            scores = 2 * scores - self.task.program.space.diagonal
        return np.where(np.abs(scores) <= predictor.boundary, 0.0, scores)

    @property
    def threshold(self) -> float:
        """What the constraints ask of y·score."""
        return 1.0 if self.is_classifier else 0.0

    @cached_property
    def roles(self) -> Indices:
        room = self.signs * self.scores - self.threshold
        on = (self.alpha > 0) | (room <= _ON_THE_MARGIN * self.threshold)
        short = self.answer.slack[self.task.rows] > 0
        wrong = (self.scores >= 0) != (self.signs > 0)
        return np.select([wrong, short, on], [WRONG, SHORT, ON], CLEAR)

    @property
    def score_name(self) -> str:
        x = "x" if self.is_linear else "φ(x)"
        names = {Family.SPHERE: f"R² − ‖{x} − c‖²", Family.ONE_CLASS: f"⟨w, {x}⟩ − ρ"}
        return names.get(self.task.family, "f(x)")

    def scores_at(self, points: Matrix) -> Vector:
        """The scores of points given in the solver's coordinates, not rounded to the boundary."""
        return replace(self.answer.predictor, standardization=None, boundary=0.0).scores(points)

    @property
    def title(self) -> str:
        parameters = self.answer.parameters
        settings = [f"{name} = {parameters[key]:.6g}" for key, name in SYMBOLS.items() if key in parameters]
        return ", ".join([self.answer.formulation, *settings, *setting_words(self.answer)])

    @property
    def evidence(self) -> str:
        answer = self.answer
        facts = [f"value {answer.objective:.6g}", f"certified gap {answer.certificate.gap:.0e}"]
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
