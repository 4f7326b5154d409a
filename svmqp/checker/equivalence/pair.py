"""A primal, its dual, and the rule that joins them."""

from dataclasses import dataclass
from typing import Any

from svmqp.formulations.user import UserFunction, read_function


@dataclass(frozen=True)
class Pair:
    """`negated` says that the dual is written with the opposite sign, as a minimisation."""

    primal: UserFunction
    dual: UserFunction
    recover: UserFunction | None = None
    negated: bool = False


def read_pair(primal: Any, dual: Any, recover: Any = None) -> Pair:
    rule = None if recover is None else read_function("recover", recover)
    return Pair(read_function("primal", primal), read_function("dual", dual), rule)
