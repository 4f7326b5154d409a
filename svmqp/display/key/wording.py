"""What an answer key says about each family: its problem, its conditions and where a point can lie."""

from dataclasses import dataclass

from svmqp.optimality.families import Family

_NORM = r"\tfrac12 \lVert w \rVert^2"


@dataclass(frozen=True)
class Wording:
    """In the formulas, <x> is a point in feature space. <+xi> and <-xi> are there only if there is slack."""

    objective: str
    constraint: str
    dual: str
    balance: str  # the left side of the dual's equality
    direction: str
    offset: str
    weight: str  # a point's coefficient in the direction
    level: str  # what the constraint measures
    room: str  # by how much the constraint holds
    places: tuple[str, str, str]  # a point with room, with none, and one that needs slack
    definition: str = ""


WORDING = {
    Family.CLASSIFIER: Wording(
        objective=_NORM,
        constraint=r"y_i f(x_i) \ge 1<-xi>",
        dual=r"\sum_i \alpha_i - \tfrac12 \sum_{i,j} \alpha_i \alpha_j y_i y_j K_{ij}",
        balance=r"\sum_i \alpha_i y_i",
        direction="w",
        offset="b",
        weight=r"\alpha_i y_i",
        level="y_i f(x_i)",
        room="y_i f(x_i) - 1<+xi>",
        places=("beyond the margin", "on the margin", "violates the margin"),
        definition=r"f(x_i) = \langle w, <x> \rangle + b",
    ),
    Family.ONE_CLASS: Wording(
        objective=rf"{_NORM} - \rho",
        constraint=r"\langle w, <x> \rangle \ge \rho<-xi>",
        dual=r"-\tfrac12 \sum_{i,j} \alpha_i \alpha_j K_{ij}",
        balance=r"\sum_i \alpha_i",
        direction="w",
        offset=r"\rho",
        weight=r"\alpha_i",
        level=r"\langle w, <x> \rangle",
        room=r"\langle w, <x> \rangle - \rho<+xi>",
        places=("normal", "on the boundary", "anomaly"),
    ),
    Family.SPHERE: Wording(
        objective="R^2",
        constraint=r"\lVert <x> - c \rVert^2 \le R^2<+xi>",
        dual=r"\sum_i \alpha_i K_{ii} - \sum_{i,j} \alpha_i \alpha_j K_{ij}",
        balance=r"\sum_i \alpha_i",
        direction="c",
        offset="R^2",
        weight=r"\alpha_i",
        level=r"\lVert <x> - c \rVert^2",
        room=r"R^2<+xi> - \lVert <x> - c \rVert^2",
        places=("inside", "on the sphere", "outside"),
    ),
}
