"""How each family of models is shown: its words, its levels and its pictures. This needs no matplotlib."""

import math

from svmqp.optimality.answer import Answer
from svmqp.optimality.families import Family

CLEAR, ON, SHORT, WRONG = range(4)  # a point meets its constraint with room, just, or not; or is misjudged


class View:
    """What families have in common. A new family overrides what differs, and joins `_VIEWS`."""

    score = "f(x)"  # {x} stands for x, or for φ(x) under a kernel
    drawings = "boundary"  # which set of pictures in plots/solution.py it takes
    most_features = 2  # that the picture "geometry" can show
    when_flat = "score, so there is no boundary"
    has_margin = False  # whether a band lies around the boundary
    size = ("rho", "ρ")  # the field that `plot_path` follows, and its symbol
    # For the picture of the objective against the offset:
    offset, direction = "b", "w"
    offset_sign = 1.0  # what one unit of the offset adds to a score
    offset_cost = 0.0  # and to the objective, slack aside
    least_offset = -math.inf

    def level(self, answer: Answer) -> float:
        """The value of the constraints' bound: 1 in y f(x) ≥ 1 − ξ, and ε in |t − f(x)| ≤ ε + ξ."""
        return 0.0

    def roles(self, answer: Answer) -> dict[int, str]:
        """The legend's name for each role. A role that has none is drawn as the one before it."""
        if answer.classes:
            return {CLEAR: "on its own side", ON: "on the boundary", WRONG: "misclassified"}
        return {CLEAR: "normal", ON: "on the boundary", WRONG: "anomaly"}

    def constant(self, answer: Answer) -> str:
        """What a model with w = 0 says of every point."""
        is_positive = bool(answer.predictor.offset >= -answer.predictor.boundary)
        if answer.classes:
            return f"every point gets the label {answer.classes[is_positive]!r}"
        return "every point is normal" if is_positive else "every point is an anomaly"

    def summary(self, answer: Answer) -> dict[str, str]:
        """Lines of the printed summary that only this family has."""
        return {}


class _ClassifierView(View):
    has_margin = True
    size = ("margin", "margin")

    def level(self, answer: Answer) -> float:
        return 1.0 if answer.rho is None else answer.rho

    def roles(self, answer: Answer) -> dict[int, str]:
        return {
            CLEAR: "beyond the margin",
            ON: "on the margin",
            SHORT: "inside the margin",
            WRONG: "misclassified",
        }

    def summary(self, answer: Answer) -> dict[str, str]:
        if answer.margin is not None:
            return {"margin": f"{answer.margin:.7g}"}
        return {"margin": "undefined, as w = 0"} if answer.is_constant else {}


class _SphereView(View):
    score, size = "R² − ‖{x} − c‖²", ("radius", "radius")
    offset, direction, offset_cost, least_offset = "R²", "c", 1.0, 0.0


class _OneClassView(View):
    score = "⟨w, {x}⟩ − ρ"
    offset, offset_sign, offset_cost = "ρ", -1.0, -1.0


class _RegressionView(View):
    drawings, most_features, when_flat, size = "tube", 1, "prediction", ("epsilon", "ε")

    def level(self, answer: Answer) -> float:
        return answer.epsilon or 0.0

    def roles(self, answer: Answer) -> dict[int, str]:
        if not self.level(answer):
            return {ON: "fitted exactly", SHORT: "with a residual"}
        return {CLEAR: "inside the tube", ON: "on its edge", SHORT: "outside the tube"}

    def constant(self, answer: Answer) -> str:
        return f"every prediction is {answer.predictor.offset + 0.0:.7g}"

    def summary(self, answer: Answer) -> dict[str, str]:
        return {} if answer.epsilon is None else {"epsilon": f"{answer.epsilon:.7g}"}


_VIEWS = {
    Family.CLASSIFIER: _ClassifierView(),
    Family.SPHERE: _SphereView(),
    Family.SPHERE_CLASSIFIER: _SphereView(),
    Family.ONE_CLASS: _OneClassView(),
    Family.REGRESSION: _RegressionView(),
}


def view_of(answer: Answer) -> View:
    return _VIEWS[answer.family]
