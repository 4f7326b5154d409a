"""How a formulation's own value and variables relate to those of its family's program."""

import math
from dataclasses import dataclass, replace

from svmqp.data.arrays import EPS
from svmqp.optimality.certificate import Certificate, enclose
from svmqp.optimality.families import Family, Geometry, Level


@dataclass(frozen=True, eq=False)
class Form:
    """The part of a formulation that needs no CVXPY."""

    name: str
    family: Family

    is_width = False  # whether the value is the margin 2/‖w‖, in place of a multiple of the program's

    @property
    def value_scale(self) -> float:
        """The formulation's value over the program's."""
        return self.family.scale

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the result's fields that this formulation fills."""
        family = self.family
        return (family.direction, family.offset, family.interval, *(["margin"] if family.has_classes else []))

    def value(self, program_value: float) -> float:
        return self.value_scale * program_value

    def bounds(self, certificate: Certificate) -> Certificate:
        return replace(certificate, lower=self.value(certificate.lower), upper=self.value(certificate.upper))

    def geometry(self, level: Level) -> Geometry:
        return self.family.geometry(level)

    def require_feasible(self, total_penalty: float) -> None:
        """Raise an InputError if these penalties leave the formulation with no feasible point."""


class Width(Form):
    """A formulation whose value is the margin 2/‖w‖, where the program's is ½‖w‖²."""

    is_width = True

    def value(self, program_value: float) -> float:
        return math.sqrt(2 / program_value) if program_value > 0 else math.inf

    def bounds(self, certificate: Certificate) -> Certificate:
        lower, upper = self.value(certificate.upper), self.value(certificate.lower)
        bounds = enclose(lower * (1 - 2 * EPS), upper * (1 + 2 * EPS))
        return replace(bounds, rounding=certificate.rounding / 2, assumption=certificate.assumption)
