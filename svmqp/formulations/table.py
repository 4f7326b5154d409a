"""The table of formulations: each one's keywords, its declaration, and how a solver's answer is read back.

Reading the table does not load CVXPY.
"""

import ast
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from svmqp.data.arrays import Matrix, Vector, is_sparse, squared_norms
from svmqp.errors import InputError, unknown_name
from svmqp.kernels.space import LinearSpace, Space
from svmqp.optimality.families import Family, Form, Geometry, Level, Width
from svmqp.optimality.finish import multipliers_from_primal

if TYPE_CHECKING:
    from svmqp.formulations.declaration import Declaration
    from svmqp.formulations.user import UserFunction


@dataclass(frozen=True, eq=False)
class ProblemData:
    """The arrays that a declaration may ask for. The points are measured in multiples of `unit`."""

    space: Space
    y: Vector
    price: Vector
    membership: Vector | None = None
    unit: float = 1.0

    @property
    def X(self) -> Matrix:
        return self.space.features / self.unit

    @property
    def K(self) -> Matrix:
        K = self.space.gram()
        return (K + K.T) / (2 * self.unit**2)

    @property
    def squared_norms(self) -> Vector:
        return squared_norms(self.X)


ByName = Mapping[str, Vector]


@dataclass(frozen=True, eq=False)
class Formulation(Form):
    """A row of the table. The file of the same name holds the declaration, and loads CVXPY."""

    summary: str
    keywords: tuple[str, ...] = ()
    quadratic_constraints: bool = False
    holds: Literal["points", "dense points", "kernel matrix"] = "points"  # what CVXPY has to store
    user: "UserFunction | None" = None  # a user's primal has this in place of a file
    free_bias: bool = False  # of a variant: whether b or c takes up any shift of the points, at no cost

    package = "svmqp.formulations"
    default_nu = 0.1

    @property
    def is_derived(self) -> bool:
        """Whether its shape comes from its derived dual, and is not the textbook's."""
        return self.user is not None

    @property
    def has_slack(self) -> bool:
        return bool(self.keywords)

    @property
    def for_many_classes(self) -> "Formulation":
        """What is solved on more than two classes. A formulation for two is solved on each pair."""
        return self

    @property
    def module(self) -> str:
        return self.name

    @property
    def declare(self) -> Callable[..., "Declaration"]:
        return import_module(f"{self.package}.{self.module}").declare

    @property
    def arguments(self) -> list[str]:
        """The names of the arrays that `declare` takes."""
        return list(inspect.signature(self.declare).parameters)

    @property
    def mathematics(self) -> str:
        return ast.get_docstring(ast.parse(self._file())) or ""

    @property
    def source(self) -> str:
        text = self._file()
        return text[text.index("def declare") :]

    def _file(self) -> str:
        # Read as text, so that showing a formulation does not wait for CVXPY to load.
        spec = find_spec(f"{self.package}.{self.module}")
        assert spec is not None
        return Path(str(spec.origin)).read_text("utf-8")

    def entries(self, space: Space) -> int:
        """How many numbers the literal problem holds."""
        m = len(space)
        if not isinstance(space, LinearSpace) or self.holds == "kernel matrix":
            return m * m
        if is_sparse(space.X) and self.holds == "points":
            return int(space.X.nnz + sum(space.X.shape))
        return m * int(space.X.shape[1])

    def read_back(
        self, data: ProblemData, variables: ByName, multipliers: ByName
    ) -> tuple[Vector, Vector | None] | None:
        """α, and w or c if there is one, from a solver's answer to the declaration on `data`."""
        w = variables.get("w", variables.get("c"))
        if "alpha" in variables:
            return np.ravel(variables["alpha"]), w
        if multipliers:
            return np.ravel(multipliers["margin" if "margin" in multipliers else "inside"]), w
        return multipliers_from_primal(data.X, data.y, data.price, variables["w"], float(variables["b"])), w


class Variant(Formulation):
    """A formulation that is written as a primal only."""

    package = "svmqp.formulations.variants"
    default_nu = 0.5

    @property
    def is_derived(self) -> bool:
        return True


class Logistic(Variant):
    gives_probabilities = True

    @property
    def for_many_classes(self) -> Formulation:
        return replace(self, family=Family.MULTICLASS)

    @property
    def module(self) -> str:
        return "multinomial" if self.family.has_many_classes else self.name

    def geometry(self, level: Level) -> Geometry:
        """The loss has no kink at y f(x) = 1, so there is no margin."""
        return super().geometry(level) | {"margin": None}


class MaxMargin(Width, Formulation):
    """With ‖w‖ ≤ 1 and the margin δ as a variable. Its answer is reported in the hard margin's scale."""

    def read_back(
        self, data: ProblemData, variables: ByName, multipliers: ByName
    ) -> tuple[Vector, Vector | None] | None:
        delta = float(variables["delta"])
        if delta <= 0:
            return None
        # In the hard margin's scale Σα = ‖w‖² = 1/δ²; here the multipliers sum to 2.
        return np.ravel(multipliers["margin"]) / (2 * delta**2), variables["w"] / delta


class ElzingaHearn(Formulation):
    """A sphere whose value is R²/2, with the variables w = c and ρ = (‖c‖² − R²)/2."""

    @property
    def value_scale(self) -> float:
        return 1

    @property
    def fields(self) -> tuple[str, ...]:
        return (*super().fields, "w", "rho", "rho_interval")

    def geometry(self, level: Level) -> Geometry:
        sphere = super().geometry(level)
        centre, norm_squared = level.centre()
        rho = (norm_squared - float(np.min(np.asarray(sphere["radius_squared_interval"])))) / 2
        return sphere | {"w": centre, "rho": rho, "rho_interval": (rho, rho)}


class SvddDual(Formulation):
    """The textbook's dual has Σα = 1, so it covers only the case Σu ≥ 1 of its primal."""

    def require_feasible(self, total_penalty: float) -> None:
        if self.family.collapses(total_penalty):
            raise InputError(
                f"{self.name} is infeasible: the penalties u_i sum to {total_penalty:.6g}, so Σα = 1 cannot "
                "hold with α ≤ u. Raise C, or solve svdd, whose sphere then shrinks to the weighted mean."
            )


_CLASSIFIER, _SPHERE, _ONE_CLASS = Family.CLASSIFIER, Family.SPHERE, Family.ONE_CLASS
_REGRESSION = Family.REGRESSION
_PRICED = ("C", "reduction", "sample_weight")
_NU = ("nu", "sample_weight")
COMMON_KEYWORDS = ("kernel", "standardize")

FORMULATIONS = {
    row.name: row
    for row in (
        Formulation("hard_margin", _CLASSIFIER, "the largest margin"),
        MaxMargin("max_margin", _CLASSIFIER, "the margin, maximised directly", (), True),
        Formulation("hard_margin_dual", _CLASSIFIER, "the hard margin's dual", holds="kernel matrix"),
        Formulation("soft_margin", _CLASSIFIER, "the margin with slack", _PRICED),
        Formulation("hinge", _CLASSIFIER, "slack as the hinge loss", _PRICED),
        Formulation("dual", _CLASSIFIER, "the soft margin's dual", _PRICED),
        Formulation(
            "kernel_dual", _CLASSIFIER, "the dual on a kernel matrix", _PRICED, holds="kernel matrix"
        ),
        Formulation("fuzzy", _CLASSIFIER, "slack weighted by membership", (*_PRICED, "membership")),
        Formulation("enclosing_sphere", _SPHERE, "the smallest enclosing sphere", (), True, "dense points"),
        ElzingaHearn("elzinga_hearn", _SPHERE, "the sphere as a QP"),
        Formulation("sphere_dual", _SPHERE, "the sphere's dual", holds="kernel matrix"),
        Formulation("svdd", _SPHERE, "the sphere with slack", _PRICED, True, "dense points"),
        SvddDual("svdd_dual", _SPHERE, "SVDD's dual", _PRICED, holds="kernel matrix"),
        Formulation("hard_one_class", _ONE_CLASS, "all points far from the origin"),
        Formulation("one_class", _ONE_CLASS, "the one-class SVM", _NU),
        Formulation("one_class_dual", _ONE_CLASS, "the one-class dual", _NU, holds="kernel matrix"),
    )
}
VARIANTS: dict[str, Formulation] = {
    row.name: row
    for row in (
        Variant("squared_hinge", _CLASSIFIER, "slack that is squared", _PRICED, free_bias=True),
        Variant("least_squares", _CLASSIFIER, "equalities for the margin", _PRICED, free_bias=True),
        Variant("penalized_bias", _CLASSIFIER, "b penalised like w", _PRICED),
        Variant("no_bias", _CLASSIFIER, "a hyperplane through 0", _PRICED),
        Variant("nu_svc", _CLASSIFIER, "the margin as a variable", _NU, free_bias=True),
        Variant("l1_margin", _CLASSIFIER, "the 1-norm of w", _PRICED, free_bias=True),
        Variant(
            "epsilon_svr", _REGRESSION, "regression within a tube", (*_PRICED, "epsilon"), free_bias=True
        ),
        Variant("nu_svr", _REGRESSION, "the tube as a variable", (*_PRICED, "nu"), free_bias=True),
        Variant(
            "svdd_negatives", Family.SPHERE_CLASSIFIER, "a sphere around one class", _PRICED, free_bias=True
        ),
        Logistic("logistic", _CLASSIFIER, "a smooth loss, and probabilities", _PRICED, free_bias=True),
        Variant("crammer_singer", Family.MULTICLASS, "many classes, one slack a point", _PRICED),
        Variant("weston_watkins", Family.MULTICLASS, "many classes, one slack a rival", _PRICED),
    )
}
PRIMAL_OF = {
    "hard_margin_dual": "hard_margin",
    "dual": "soft_margin",
    "kernel_dual": "soft_margin",
    "sphere_dual": "enclosing_sphere",
    "svdd_dual": "svdd",
    "one_class_dual": "one_class",
}


def catalogue(*, variants: bool = False) -> list[str]:
    """The names of the formulations, in teaching order.

    Parameters
    ----------
    variants : bool, default False
        Whether the variants follow the sixteen course formulations.

    Returns
    -------
    list of str
        Names that `solve` and `build` take.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.catalogue()[:2]
    ['hard_margin', 'max_margin']
    >>> len(svmqp.catalogue(variants=True))
    28
    """
    return [*FORMULATIONS, *(VARIANTS if variants else ())]


def can_move(formulation: Formulation) -> bool:
    """Whether moving every point by one vector is known to move the model with them."""
    return formulation.family.can_move and (formulation.free_bias or not formulation.is_derived)


def formulation_named(name: object) -> Formulation:
    known = FORMULATIONS | VARIANTS
    if not isinstance(name, str) or name not in known:
        raise unknown_name("formulation", name if isinstance(name, str) else type(name).__name__, known)
    return known[name]
