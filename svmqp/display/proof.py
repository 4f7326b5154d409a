"""A proof as an answer key: the problem, the data, the optimum and the KKT conditions point by point."""

import math

from svmqp.display.key.course import CourseKey
from svmqp.display.key.derived import derived_key
from svmqp.display.key.document import Block, Table, Verbatim, as_latex, as_markdown
from svmqp.errors import InputError
from svmqp.proof.proof import Proof


def key_latex(proof: Proof, *, standalone: bool) -> str:
    return as_latex(_answer_key(proof, math.inf), standalone=standalone)


def key_markdown(proof: Proof, *, most_points: float = math.inf) -> str:
    """With more than `most_points` points, the tables are left out."""
    return as_markdown(_answer_key(proof, most_points))


def _answer_key(proof: Proof, most_points: float) -> list[Block]:
    if proof.working is None:
        raise InputError(f"There is no answer key, because the optimum was not found. {proof.reason}")
    working = proof.working
    blocks = (
        [*derived_key(proof, working, working.derived)]
        if working.derived
        else CourseKey(proof, working).blocks()
    )
    if len(proof.working.rows) > most_points:
        left_out = ["The table of the points is in ", Verbatim("to_markdown()"), "."]
        blocks = [left_out if isinstance(block, Table) else block for block in blocks]
    if r"{\approx}" in repr(blocks):
        blocks.append([r"A number after $\approx$ is rounded for printing. The proof uses all its digits."])
    if not proof.proved:
        blocks.insert(0, ["This is the true optimum. The solution that was checked does not agree with it."])
    return blocks
