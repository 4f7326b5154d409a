"""How a name from Python is printed: xi_star is ξ*, and C_pos is C₊."""

import re
import unicodedata

from svmqp.duality.problem import spoken

GREEK = {
    name: unicodedata.lookup(f"GREEK SMALL LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")
    for name in (
        *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "kappa", "lambda"),
        *("mu", "nu", "xi", "pi", "rho", "sigma", "tau", "phi", "chi", "psi", "omega"),
    )
}
_COMMANDS = {letter: f"\\{name} " for name, letter in GREEK.items()} | {
    **{"ε": r"\varepsilon ", "φ": r"\varphi ", "−": "-", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne "},
    **{"‖": r"\Vert ", "⟨": r"\langle ", "⟩": r"\rangle ", "∞": r"\infty ", "±": r"\pm ", "…": r"\dots "},
    **{"²": "^2", "½": r"\tfrac{1}{2}", "∂": r"\partial ", "⇒": r"\Rightarrow ", "·": r"\cdot "},
}
_MARKS = {"star": ("*", "^*"), "prime": ("′", "'")}
_CLASSES = {"pos": "+", "plus": "+", "neg": "-", "minus": "-"}
_SPECIAL = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
}


def as_latex(formula: str) -> str:
    spaced = formula.translate(str.maketrans(_COMMANDS))
    return re.sub(r"(\\[a-zA-Z]+) +(?=[ _^}),]|$)", r"\1", spaced)


def escaped(text: str) -> str:
    """Users' text, for pdflatex."""
    text = text.encode("ascii", "backslashreplace").decode()
    return "".join(_SPECIAL.get(c, f"\\{c}" if c in "#$%&_{}" else c) for c in text)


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
        safe = re.sub(r"[^\w+-]", "", text.encode("ascii", "backslashreplace").decode()).replace("_", r"\_")
        return (
            text if text in _COMMANDS else safe if len(safe) < 2 or safe.isdigit() else rf"\mathrm{{{safe}}}"
        )

    below = ",".join(filter(None, (word(suffix), indices)))
    return word(base) + mark + (f"_{{{below}}}" if len(below) > 1 else f"_{below}" * bool(below))
