"""The steps of a derivation, in the order of a lecture."""

from dataclasses import dataclass, field

from svmqp.document import Prose, as_latex, as_markdown, as_text
from svmqp.duality.derived import Derived
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.writing import eliminating, from_the_dual, recovering, to_the_dual, with_a_kernel
from svmqp.duality.writing.formulas import Printer
from svmqp.duality.writing.writer import Writer
from svmqp.errors import encodable

_STEPS = {
    "Primal": to_the_dual.primal,
    "Slack variables": to_the_dual.slack_variables,
    "Lagrangian": to_the_dual.lagrangian,
    "Stationarity": to_the_dual.stationarity,
    "Substitution": to_the_dual.substitution,
    "Elimination": eliminating.elimination,
    "Dual": from_the_dual.dual,
    "Complementary slackness": from_the_dual.complementary_slackness,
    "Recovery": recovering.recovery,
    "Kernel": with_a_kernel.kernel,
}


@dataclass(frozen=True, repr=False)
class Step:
    """One step of a derivation.

    Attributes
    ----------
    title : str
    text : str
        Its sentences and formulas, in Unicode.
    latex : str
        The same for the body of a LaTeX document. It needs the package amsmath.
    markdown : str
        The same, with the formulas between dollar signs.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.derive("hard_margin").steps[1].title
    'Lagrangian'
    """

    title: str
    text: str
    blocks: list[Prose] = field(compare=False)  # with their formulas in LaTeX

    @property
    def latex(self) -> str:
        return as_latex(self.blocks, standalone=False)

    @property
    def markdown(self) -> str:
        return as_markdown(self.blocks)

    def _repr_markdown_(self) -> str:
        return f"**{self.title}**\n\n{self.markdown}"

    def __repr__(self) -> str:
        return encodable(f"{self.title}\n\n{self.text}")


def steps_of(derived: Derived, reading: TracedFunction) -> list[Step]:
    """A step that has nothing to do is left out."""
    printers = [Printer(typeset) for typeset in (False, True)]
    # Vectors cannot show a weight for each feature, or a number that is added to each coordinate.
    slopes = [item.slope for item in derived.lagrangian.stationary if item.variable.axes == "k"]
    mixed = any(not term.free for slope in slopes for term in slope.each())
    if mixed or any(symbol.axes == "k" for symbol in derived.primal.having("data")):
        printers = [printer.by_coordinate for printer in printers]
    text, latex = (Writer(derived, reading, printer) for printer in printers)
    steps = (Step(title, as_text([*write(text)]), [*write(latex)]) for title, write in _STEPS.items())
    return [step for step in steps if step.blocks]
