"""An answer in a few labelled lines, and each family's `View`, which the pictures use too."""

import math

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.blocks import is_dask
from svmqp.document import printable, shortened
from svmqp.errors import encodable
from svmqp.formulations.keywords import described, price_rows
from svmqp.kernels.formulas import describe_kernel
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certificate, Interval
from svmqp.optimality.families import Family

_COORDINATES = 6
CLEAR, ON, SHORT, WRONG = range(4)  # a point meets its constraint with room, just, or not; or is misjudged


def summary_text(answer: Answer) -> str:
    rows = summary_rows(answer)
    width = max(len(name) for name, _ in rows)
    lines = [summary_title(answer), *(f"  {name:<{width}}  {text}" for name, text in rows)]
    return encodable("\n".join(map(printable, lines)))


def summary_title(answer: Answer) -> str:
    standardised = ", standardised" if answer.parameters["standardize"] else ""
    data = f" on {len(answer.slack):,} points{standardised}" if len(answer.slack) else ""
    if (encoder := answer.predictor.encoder) and (count := int(encoder.is_category.sum())):
        data += f", {count} column{'s' * (count > 1)} of categories as indicators"
    return f"{answer.formulation}{data}, {describe_kernel(answer.kernel)}, solved by {answer.solver}"


def summary_rows(answer: Answer) -> list[tuple[str, str]]:
    certificate = answer.certificate
    rows = [("objective", f"{answer.objective:.10g}"), ("certificate", bounds_text(certificate))]
    if each := answer.certificates:
        worst = max(bounds.gap for bounds in each)
        rows.append(("pairs", f"these are sums over {len(each):,} pairs; the largest gap is {worst:.1e}"))
    if certificate.assumption:
        rows.append(("caution", f"these bounds rest on an assumption: {certificate.assumption}"))
    if answer.substitution:
        rows.append(("solved with", answer.substitution))
    rows += price_rows(answer.parameters)
    if answer.classes and answer.family.has_many_classes:
        labels = [shortened(repr(label), 24) for label in answer.classes[:_COORDINATES]]
        is_coded = answer.classes != tuple(range(k := len(answer.classes))) and answer.pairs is None
        codes = f", coded 0 to {k - 1}" * is_coded
        rows.append(("classes", _listed(labels, len(answer.classes)) + codes))
    elif answer.classes and answer.classes != (-1, 1):
        rows.append(("classes", f"the label {answer.classes[0]!r} is −1, and {answer.classes[1]!r} is +1"))
    counts = [] if answer.alpha is None else [f"{int(np.count_nonzero(answer.alpha)):,} support vectors"]
    with_slack = int(np.count_nonzero(answer.slack))
    if with_slack or ("price" in answer.parameters and not answer.predictor.gives_probabilities):
        counts.append(f"{with_slack:,} with slack")
    found = list(_geometry(answer).items())
    if answer.is_constant:
        found.append(("model", f"a constant: {view_of(answer).constant(answer)}"))
    if answer.predictor.refusal is not None:
        found.append(("model", answer.predictor.refusal))
    elif rule := view_of(answer).rule(answer):
        found.append(("model", rule))
    return [*rows, *found, *([("points", ", ".join(counts))] if counts else [])]


def bounds_text(certificate: Certificate) -> str:
    return f"{certificate.lower:.12g} ≤ optimum ≤ {certificate.upper:.12g}, gap {certificate.gap:.1e}"


def _geometry(answer: Answer) -> dict[str, str]:
    """The fields that the answer has, then the other variables of its primal, but for those of each point."""
    rows = {}
    if answer.center is not None:
        rows["center"] = _vector(answer.center)
    elif answer.w is not None:
        rows["w"] = _vector(answer.w)
    if answer.b is not None:
        rows["b"] = _offset(answer.b, answer.b_interval)
    rows |= view_of(answer).summary(answer)
    if answer.radius is not None:
        squares = answer.radius_squared_interval
        rows["radius"] = _offset(answer.radius, squares and (np.sqrt(squares[0]), np.sqrt(squares[1])))
    if answer.rho is not None:
        rows["rho"] = _offset(answer.rho, answer.rho_interval)
    for name, value in (answer.primal_variables or {}).items():
        if value is not None and np.ndim(value) == 0:
            rows.setdefault(name, f"{float(value):.7g}")
        elif value is not None and not is_dask(value) and np.size(value) not in (0, len(answer.slack)):
            entries = np.ravel(value)
            if not any(
                np.array_equal(entries, shown) for shown in (answer.w, answer.center) if shown is not None
            ):
                is_vector = len(entries) in np.shape(value)
                rows.setdefault(name, _vector(entries) if is_vector else described(value))
    return rows


def _vector(values: Vector) -> str:
    rounding = 1e-14 * np.abs(values).max()
    shown = [f"{value if abs(value) > rounding else 0:.5g}" for value in values[:_COORDINATES]]
    return _listed(shown, len(values))


def _listed(shown: list[str], count: int) -> str:
    more = [f"... {count:,} in all"] if count > len(shown) else []
    return f"[{', '.join(shown + more)}]"


def _offset(value: float, interval: Interval | None) -> str:
    lower, upper = interval or (value, value)
    if upper - lower <= 1e-7 * max(abs(value), 1e-6):
        return f"{value:.7g}"
    return f"{value:.7g} (any value in [{lower:.7g}, {upper:.7g}] is optimal)"


class View:
    """What families have in common. A new family overrides what differs, and joins `_VIEWS`."""

    score = "f(x)"  # {x} stands for x, or for φ(x) under a kernel
    drawings = "boundary"  # which set of pictures in plots/choice.py it takes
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
        """The value of the constraints' bound: 1 in y f(x) ≥ 1 − ξ, and ε in |y − f(x)| ≤ ε + ξ."""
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

    def rule(self, answer: Answer) -> str | None:
        """How the scores become a prediction, unless it is as in the textbook."""
        mixed = answer.predictor.mixed
        if mixed is None or mixed.predict is None:
            return None
        return f"your predict, applied to {_scores(answer)}"


def _scores(answer: Answer) -> str:
    width = answer.predictor.width
    return "one score" if width == 1 else f"{width:,} scores"


class _MulticlassView(View):
    drawings = "regions"

    def roles(self, answer: Answer) -> dict[int, str]:
        return {CLEAR: "classified correctly", WRONG: "misclassified"}

    def rule(self, answer: Answer) -> str | None:
        if stated := super().rule(answer):
            return stated
        if answer.predictor.width == (k := len(answer.classes or ())):
            return f"the class with the largest of {_scores(answer)}"
        return f"{_scores(answer)} for {k:,} classes: to predict, give predict= to svmqp.Model"


class _VotesView(_MulticlassView):
    def rule(self, answer: Answer) -> str | None:
        return "one against one: the class that wins the most pairs"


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
        if answer.epsilon is None or ("epsilon", f"{answer.epsilon:g}") in price_rows(answer.parameters):
            return {}  # a parameter has its own row
        return {"epsilon": f"{answer.epsilon:.7g}"}

    def rule(self, answer: Answer) -> str | None:
        width = answer.predictor.width
        return super().rule(answer) or (f"{width:,} predictions for each point" if width > 1 else None)


_VIEWS = {
    Family.CLASSIFIER: _ClassifierView(),
    Family.SPHERE: _SphereView(),
    Family.SPHERE_CLASSIFIER: _SphereView(),
    Family.ONE_CLASS: _OneClassView(),
    Family.REGRESSION: _RegressionView(),
    Family.MULTICLASS: _MulticlassView(),
    Family.ONE_AGAINST_ONE: _VotesView(),
}


def view_of(answer: Answer) -> View:
    return _VIEWS[answer.family]
