"""What every answer key has: the kernel, the data and the optimal value."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR

from flint import fmpq

from svmqp.display.key.document import Block, Heading, Table, Verbatim
from svmqp.display.key.numbers import MOST_COORDINATES, cells, decimal, number, vector
from svmqp.kernels import Gaussian, Linear, Polynomial, Precomputed
from svmqp.proof.proof import Proof, Working
from svmqp.proof.rationals import rational


def kernel_definition(working: Working) -> str:
    inner, features = r"\langle x_i, x_j \rangle", r"K_{ij} = \langle \varphi(x_i), \varphi(x_j) \rangle"
    match kernel := working.kernel:
        case Linear():
            return f"$K_{{ij}} = {inner}$"
        case Polynomial():
            gamma, c = "" if kernel.gamma == 1 else number(rational(kernel.gamma)), number(rational(kernel.c))
            return rf"${features} = \left({gamma} {inner} + {c}\right)^{{{kernel.degree}}}$"
        case Gaussian():
            gamma = number(rational(kernel.gamma))
            return rf"${features} = \exp\left(-{gamma} \lVert x_i - x_j \rVert^2\right)$"
    return "the given kernel matrix $K$"


def data_section(working: Working, more: dict[str, list[str]]) -> Iterator[Block]:
    yield Heading("Data")
    if working.classes and working.classes != (-1, 1):
        negative, positive = (Verbatim(label) for label in working.classes)
        yield ["The class ", negative, " has $y_i = -1$, and the class ", positive, " has $y_i = +1$."]
    if working.standardized:
        yield ["The points are standardised, and rounded to floats."]
    table = working.table
    points = [
        f"${vector([fmpq(cell, table.unit) for cell in row[: MOST_COORDINATES + 1]])}$" for row in table.cells
    ]
    heading = "row $i$ of $K$" if isinstance(working.kernel, Precomputed) else "$x_i$"
    labels = {"$y_i$": cells(working.labels)} if working.labels else {}
    yield Table({"$i$": [str(row + 1) for row in working.rows], heading: points, **labels, **more})


def value_section(proof: Proof) -> Iterator[Block]:
    if proof.working is None or proof.lower is None or proof.upper is None:
        return
    yield Heading("Optimum")
    if proof.objective is None:
        ends = decimal(proof.lower, 17, ROUND_FLOOR), decimal(proof.upper, 17, ROUND_CEILING)
        value = f"lies between ${ends[0]}$ and ${ends[1]}$"
    else:
        value = f"is ${number(proof.objective)}$"
    yield ["The optimal value of ", Verbatim(proof.formulation), f" {value}."]
    if proof.working.optimum is None:
        yield ["The values of this kernel are not fractions, so the proof gives only these bounds."]
