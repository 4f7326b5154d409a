"""One formulation on one sample: what is to be solved, with every keyword resolved."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from svmqp.data.arrays import Indices, Vector
from svmqp.kernels.sample import Sample
from svmqp.optimality.families import Family
from svmqp.optimality.form import Form
from svmqp.optimality.program import Program

Parameters: TypeAlias = dict[str, Any]  # a user's formulation may take values of any type


@dataclass(frozen=True, eq=False)
class Task:
    form: Form
    sample: Sample
    price: Vector  # of every row as given, before any membership; infinite where there is no slack
    parameters: Parameters = field(default_factory=dict)  # C, reduction, nu, and price per unit weight
    membership: Vector | None = None
    whole_price: float | None = None  # Σ price over all the blocks, if this task is one of several

    @property
    def formulation(self) -> str:
        return self.form.name

    @property
    def family(self) -> Family:
        return self.form.family

    @cached_property
    def rows(self) -> Indices:
        """The rows that count: weight 0 removes a row."""
        return np.flatnonzero(self.price > 0)

    @cached_property
    def counted(self) -> Sample:
        """The sample over `rows`."""
        return self.sample if len(self.rows) == len(self.sample) else self.sample.subset(self.rows)

    @cached_property
    def total_price(self) -> float:
        return self.whole_price or float(self.price.sum())

    @property
    def is_hard_margin(self) -> bool:
        return self.family.has_classes and bool(np.isinf(self.price).all())

    @property
    def collapsed(self) -> bool:
        return self.family.collapses(self.total_price)

    @property
    def alpha_scale(self) -> float:
        """The textbook's α over the program's. A collapsed SVDD is Σu times the one with Σu = 1."""
        return self.total_price if self.collapsed else 1.0

    @cached_property
    def program(self) -> Program:
        """The common shape, over `rows`."""
        sample = self.counted
        space = sample.space(centre=self.family.can_move)
        price = self.price if self.membership is None else self.price * self.membership
        return self.family.program(space, sample.signs, price[self.rows] / self.alpha_scale)

    def on_every_row(self, values: Vector) -> Vector:
        """Values over `rows`, laid out over every row as given."""
        every = np.zeros(len(self.sample))
        every[self.rows] = values
        return every
