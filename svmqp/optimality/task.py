"""One formulation on one sample: what is to be solved, with every keyword resolved."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, Indices, Vector
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import Space, space_of
from svmqp.optimality.program import Program


class Family(StrEnum):
    CLASSIFIER = "classifier"
    SPHERE = "sphere"
    ONE_CLASS = "one-class"


@dataclass(frozen=True, eq=False)
class Task:
    formulation: str
    family: Family
    sample: Sample
    price: Vector  # of every row as given, before any membership; infinite where there is no slack
    parameters: dict[str, Any] = field(default_factory=dict)  # C, reduction, nu, and price per unit weight
    membership: Vector | None = None

    @cached_property
    def rows(self) -> Indices:
        """The rows that count: weight 0 removes a row."""
        return np.flatnonzero(self.price > 0)

    @cached_property
    def total_price(self) -> float:
        return float(self.price.sum())

    @property
    def collapsed(self) -> bool:
        """SVDD with Σu < 1: slack is so cheap that the sphere shrinks to the weighted mean."""
        return self.family is Family.SPHERE and self.total_price < 1 - 64 * EPS

    @property
    def alpha_scale(self) -> float:
        """The textbook's α over the program's. A collapsed SVDD is Σu times the one with Σu = 1."""
        return self.total_price if self.collapsed else 1.0

    @cached_property
    def program(self) -> Program:
        """The common shape, over `rows`."""
        sample = self.sample if len(self.rows) == len(self.sample) else self.sample.subset(self.rows)
        # One-class measures from the origin, so its data cannot move.
        space = space_of(sample.kernel, sample.X, centre=self.family is not Family.ONE_CLASS)
        price = self.price if self.membership is None else self.price * self.membership
        return program_of(self.family, space, sample.signs, price[self.rows] / self.alpha_scale)

    def on_every_row(self, values: Vector) -> Vector:
        """Values over `rows`, laid out over every row as given."""
        every = np.zeros(len(self.sample))
        every[self.rows] = values
        return every


def program_of(family: Family, space: Space, signs: Vector, price: Vector) -> Program:
    ones = np.ones(len(space))
    if family is Family.CLASSIFIER:
        return Program(space, signs, ones, price, 0.0)
    return Program(space, ones, space.diagonal / 2 if family is Family.SPHERE else 0 * ones, price, 1.0)
