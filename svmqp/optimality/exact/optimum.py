"""The proof itself: check a proposed point against every KKT condition, and read off the answer key."""

import math
from typing import Any

from flint import fmpq

from svmqp.optimality.exact.budget import Unproved
from svmqp.optimality.exact.dual import Bound, Dual
from svmqp.optimality.exact.gram import Gram, LinearGram
from svmqp.optimality.exact.rationals import decimals, dot, square_root
from svmqp.optimality.task import Family, Task


class Optimum:
    """Constructing one is the check: it raises Unproved unless β is exactly optimal."""

    def __init__(self, task: Task, dual: Dual, gram: Gram, beta: list[fmpq]) -> None:
        self.task, self.dual, self.beta = task, dual, beta
        scores = gram.scores(beta)
        self.kinks = dual.kinks(scores)
        self.norm_squared = dot(beta, scores)
        self.value = dot(beta, dual.gain) - self.norm_squared / 2
        self.w = gram.combine(beta).entries() if isinstance(gram, LinearGram) else None
        self.offsets = dual.offsets(beta, self.kinks)
        if not (dual.is_feasible(beta) and self._primal_value(_middle(self.offsets)) == self.value):
            raise Unproved("The point found does not meet the KKT conditions exactly.")

    def _slack(self, b: fmpq) -> list[fmpq]:
        return [
            max(sign * (kink - b), fmpq(0)) for sign, kink in zip(self.dual.signs, self.kinks, strict=True)
        ]

    def _primal_value(self, b: fmpq) -> Bound:
        """None if (w, b) is infeasible. Equal primal and dual values are complementary slackness."""
        value, slack = self.norm_squared / 2 + self.dual.total * b, self._slack(b)
        if self.dual.price[0] is None:
            return None if any(slack) else value
        return value + dot(self.dual.price, slack)

    def fields(self, tie: Bound = None) -> dict[str, Any]:
        """The textbook's quantities, named and scaled as in an `Answer`.

        With `tie`, an α that is relatively so near to a bound counts as at it, which can widen the offsets.
        """
        task, dual = self.task, self.dual
        offsets = dual.offsets(self.beta, self.kinks, tie * max(map(abs, self.beta))) if tie else self.offsets
        offsets = self._with_radius(offsets, collapsed=dual.scale < 1 - (tie or 0))
        stretch = 2 if task.family is Family.SPHERE else 1
        objective = self.value * value_scale(task, dual)
        lower, upper = square_root(2 / objective) if task.formulation == "max_margin" else (objective,) * 2
        return {
            "objective": lower if lower == upper else None,
            "lower": lower,
            "upper": upper,
            "alpha": self._spread([dual.scale * abs(value) for value in self.beta]),
            "slack": self._spread([stretch * xi for xi in self._slack(_middle(offsets))]),
            **self._geometry(offsets),
        }

    def _with_radius(self, offsets: tuple[Bound, Bound], *, collapsed: bool) -> tuple[Bound, Bound]:
        """A sphere has R² = ‖c‖² + 2b ≥ 0. Only where Σu ≤ 1 is b otherwise unbounded below."""
        if self.task.family is not Family.SPHERE:
            return offsets
        no_radius = -self.norm_squared / 2
        return no_radius if offsets[0] is None else offsets[0], no_radius if collapsed else offsets[1]

    def _spread(self, values: list[fmpq]) -> list[fmpq]:
        by_row = dict(zip(self.task.rows.tolist(), values, strict=True))
        return [by_row.get(row, fmpq(0)) for row in range(len(self.task.sample))]

    def _geometry(self, offsets: tuple[Bound, Bound]) -> dict[str, Any]:
        if self.task.family is Family.SPHERE:
            return self._sphere(offsets)
        w, shift, standardization = self.w, fmpq(0), self.task.sample.standardization
        if w is not None and standardization is not None:
            w = [value / scale for value, scale in zip(w, decimals(standardization.scale), strict=True)]
            shift = -dot(w, decimals(standardization.mean))
        b = _middle(offsets) + shift
        lower = -math.inf if offsets[0] is None else offsets[0] + shift
        upper = math.inf if offsets[1] is None else offsets[1] + shift
        if self.task.family is Family.ONE_CLASS:
            return {"w": w, "rho": -b, "rho_interval": (-upper, -lower)}
        margin_squared = 4 / self.norm_squared if self.norm_squared else None
        return {"w": w, "b": b, "b_interval": (lower, upper), "margin_squared": margin_squared}

    def _sphere(self, offsets: tuple[Any, Any]) -> dict[str, Any]:
        squares = tuple(self.norm_squared + 2 * end for end in offsets)
        center, standardization = self.w, self.task.sample.standardization
        if center is not None and standardization is not None:
            columns = zip(
                center, decimals(standardization.scale), decimals(standardization.mean), strict=True
            )
            center = [value * scale + mean for value, scale, mean in columns]
        sphere = {"center": center, "radius_squared": sum(squares) / 2, "radius_squared_interval": squares}
        if self.task.formulation == "elzinga_hearn":
            sphere |= {"w": center, "rho": -offsets[0], "rho_interval": (-offsets[1], -offsets[0])}
        return sphere


def value_scale(task: Task, dual: Dual) -> fmpq:
    """The formulation's value over the common dual's, `max_margin` apart."""
    return dual.scale * (2 if task.family is Family.SPHERE and task.formulation != "elzinga_hearn" else 1)


def _middle(interval: tuple[Bound, Bound]) -> fmpq:
    ends = [end for end in interval if end is not None]
    return sum(ends, fmpq(0)) / len(ends)
