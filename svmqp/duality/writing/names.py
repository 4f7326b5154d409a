"""How a name from Python is printed: xi_star is ξ*, and C_pos is C₊."""

import re

from svmqp.document import GREEK, name_in_formula
from svmqp.duality.problem import spoken

_MARKS = {"star": ("*", "^*"), "prime": ("′", "'")}
_CLASSES = {"pos": "+", "plus": "+", "neg": "-", "minus": "-"}


def printed(name: str, indices: str, latex: bool) -> str:
    base, _, suffix = spoken(name).partition("_")
    if found := re.fullmatch(r"(\D+)(\d+)", base if not suffix else ""):
        base, suffix = spoken(found[1]), found[2]
    mark = _MARKS.get(suffix, ("", ""))[latex]
    suffix = "" if mark else _CLASSES.get(suffix, suffix)
    base = GREEK.get(base, base)
    if not latex:
        small = suffix.translate(str.maketrans("+-0123456789", "₊₋₀₁₂₃₄₅₆₇₈₉"))
        return (
            base + mark + (f"_{suffix}" if small == suffix != "" else small) + f"_{indices}" * bool(indices)
        )

    def word(text: str) -> str:
        if text in GREEK.values():
            return text
        safe = name_in_formula(ascii(text)[1:-1].replace("\\", ""))  # pdflatex has no other letters here
        return safe if len(safe) < 2 or safe.isdigit() else rf"\mathrm{{{safe}}}"

    below = ",".join(filter(None, (word(suffix), indices)))
    return word(base) + mark + (f"_{{{below}}}" if len(below) > 1 else f"_{below}" * bool(below))
