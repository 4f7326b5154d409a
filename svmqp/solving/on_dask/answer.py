"""From a certified point in blocks to a `Solution`, whose per-row fields are lazy Dask arrays."""

from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, Self

import dask.array as da
import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.blocks import each, gather
from svmqp.data.dask_blocks import DaskBlocks
from svmqp.errors import InputError
from svmqp.kernels.space import Scores
from svmqp.optimality.answer import NOT_A_RESULT
from svmqp.optimality.certificate import Certified
from svmqp.optimality.program import Program
from svmqp.optimality.recovery import recover
from svmqp.optimality.task import Task
from svmqp.solving.on_dask.program import Prices
from svmqp.solving.on_dask.sample import Blocking
from svmqp.solving.solution import Solution

_PER_ROW = {"alpha": 0.0, "slack": 0.0, "membership": 1.0}  # each with its value on a row of weight 0
_LOST = (ValueError, CancelledError)  # from Dask, for a result on a cluster that it cannot reach


@dataclass(frozen=True, eq=False, kw_only=True)
class _BlockTask(Task):
    """One block's share of a task, whose program and total price are those of the whole."""

    block: Program
    whole_price: float

    @property
    def program(self) -> Program:
        return self.block

    @property
    def total_price(self) -> float:
        return self.whole_price


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _SpreadSolution(Solution):
    """A solution that can outlive the cluster that holds its per-row fields."""

    _text: str = field(metadata=NOT_A_RESULT)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> Any:
        try:
            return super()._repr_html_()
        except _LOST:
            return None  # a notebook then shows the text

    def _computed(self) -> Self:
        try:
            return super()._computed()
        except _LOST as error:
            raise InputError(
                "alpha, slack and support were held by a Dask cluster that is no longer connected. "
                "Call save or to_dict before the client closes."
            ) from error


def spread_solution(
    outline: Task, blocking: Blocking, program: Any, prices: DaskBlocks, point: Any
) -> Solution:
    starts = [0, *accumulate(blocking.lengths)]
    first_rows = prices.deal([starts[block] for block in blocking.counted])
    shared = replace(point, alpha=None, scores=None)
    answers = each(_recovered, program, prices, point.alpha, point.scores, first_rows, outline, shared)
    summaries = gather(_summary, answers)
    # The blocks differ only in how near to 0 a score must be to count as 0, and the widest serves them all.
    fields = max(summaries, key=lambda summary: summary["predictor"].boundary)
    counts = [summary["support"] for summary in summaries]
    lazy = {"support": da.concatenate(answers.arrays("support", counts, np.intp))}
    for name, filler in _PER_ROW.items():
        if fields[name] is not None:
            lazy[name] = _laid_out(answers, name, blocking, filler)
    fields = fields | lazy | {"solver": "engine"}
    return _SpreadSolution(**fields, _text=repr(Solution(**fields)))


def _recovered(
    block: Program,
    prices: Prices,
    alpha: Vector,
    scores: Scores,
    first_row: int,
    outline: Task,
    point: Certified,
) -> dict[str, Any]:
    sample = replace(outline.sample, signs=prices.signs)  # recovery reads the rows from `block`
    task = _BlockTask(
        outline.form,
        sample,
        prices.price,
        outline.parameters,
        prices.membership,
        block=block,
        whole_price=outline.total_price,
    )
    fields = recover(task, replace(point, alpha=alpha, scores=scores))
    return fields | {"support": first_row + fields["support"]}


def _summary(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields, with each per-row vector replaced by its length."""
    return fields | {name: len(fields[name]) for name in (*_PER_ROW, "support") if fields[name] is not None}


def _laid_out(answers: DaskBlocks, name: str, blocking: Blocking, filler: float) -> da.Array:
    held = dict(
        zip(
            blocking.counted,
            answers.arrays(name, [blocking.lengths[at] for at in blocking.counted]),
            strict=True,
        )
    )
    if name == "membership":
        held |= blocking.idle_memberships
    return da.concatenate([held.get(at, da.full(n, filler)) for at, n in enumerate(blocking.lengths) if n])
