"""The step that removes multipliers, with a sentence for each rule."""

from collections.abc import Iterable, Iterator

from svmqp.document import Prose
from svmqp.duality.elimination import Move
from svmqp.duality.problem import Constraint
from svmqp.duality.writing.writer import Writer, listed


def elimination(w: Writer) -> Iterator[Prose]:
    for move in w.derived.moves:
        yield from _move(w, move)


def _move(w: Writer, move: Move) -> Iterator[Prose]:
    subject, value = w.show(move.subject), w.show(move.value)

    def stated(constraints: Iterable[Constraint]) -> list[str]:
        return [f"${text}$" for text, _ in w.statements(constraints)]

    removed = stated(item for item in move.removed if not item.equality)
    added = stated(item for item in move.added if not item.equality)
    becomes = (
        f" Then {listed(removed)} become{'s' * (len(removed) == 1)} {listed(added)}."
        if removed and added
        else ""
    )
    only = f"${subject}$ occurs only in one sum, which the dual wants as near to 0 as possible."
    if move.rule == "solved":
        values = {move.subject.symbols[0]: move.value}
        used = stated(item for item in move.removed if not item.poly.substitute(values))
        result = f"${subject} = {value}$"
        reason = used[0] if used and used[0] != result else "Stationarity"
        yield f"{reason} gives {result}, so ${subject}$ can be removed.{becomes}"
    elif move.rule == "merged":
        pair = move.value.having("multiplier")
        own = (item for item in move.removed if item.poly.axes == pair[0].axes)
        limits = stated(item for item in own if {*item.unknowns} <= {*pair})
        left = stated(item for item in move.added if item.origin == move.subject.symbols[0])
        yield (
            f"{listed(map(w.inline, pair))} act only through ${subject} = {value}$, so use ${subject}$ in "
            "their "
            f"place. The conditions {listed(limits)} then become "
            f"{listed(left) if left else 'no limit at all'}."
        )
    elif move.rule == "unused" and not move.value:
        yield f"{only} No term of that sum is negative, so ${subject} = 0$."
    elif move.rule == "unused":
        yield (f"{only} As ${subject} ≥ 0$, it can cancel only the negative values: ${subject} = {value}$.")
    elif move.rule == "clipped":
        yield (
            f"{only} As {removed[0]}, it can cancel only a part of each coordinate: "
            f"${subject} = {value}$. Here "
            "$S(a, r)$ moves each coordinate of $a$ towards 0 by $r$, and stops at 0."
        )
    elif move.rule == "shifted":
        yield f"Use ${subject} = {value}$ as the multiplier, so that the sums hold no constant.{becomes}"
    elif move.rule in ("least", "smallest"):
        yield (
            f"A smaller ${subject}$ is always better, so it equals its lower bound: "
            f"${subject} = {value}$.{becomes * (move.rule != 'least')}"
        )
    elif move.rule == "separated":
        square = f" Then $({subject} + {value})²$ is the sum of the two squares."
        yield (
            f"Lowering ${subject}$ and ${value}$ by the same amount keeps every constraint and never "
            "lowers the "
            f"objective. So there is an optimum at which one of the two is 0 for each $i$.{becomes or square}"
        )
    else:
        yield f"The constraints give ${subject} = {value}$, so put that in the denominator."
