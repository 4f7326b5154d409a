"""The table of formulations. Reading it does not load CVXPY."""

import ast
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module, resources
from typing import Any

from svmqp.errors import unknown_name
from svmqp.optimality.task import Family

_PRICED = ("C", "reduction", "sample_weight")
_NU = ("nu", "sample_weight")
COMMON_KEYWORDS = ("kernel", "standardize")


@dataclass(frozen=True)
class Formulation:
    name: str
    family: Family
    summary: str
    keywords: tuple[str, ...] = ()
    quadratic_constraints: bool = False

    @property
    def has_slack(self) -> bool:
        return bool(self.keywords)

    @property
    def declare(self) -> Any:
        return import_module(f"svmqp.formulations.{self.name}").declare

    @cached_property
    def arguments(self) -> list[str]:
        """The names of the arrays that `declare` takes."""
        function = ast.parse(self.source).body[0]
        assert isinstance(function, ast.FunctionDef)
        return [argument.arg for argument in function.args.args]

    @property
    def mathematics(self) -> str:
        return ast.get_docstring(ast.parse(self._file())) or ""

    @property
    def source(self) -> str:
        text = self._file()
        return text[text.index("def declare") :]

    def _file(self) -> str:
        return resources.files("svmqp.formulations").joinpath(f"{self.name}.py").read_text("utf-8")


FORMULATIONS = {
    row.name: row
    for row in (
        Formulation("hard_margin", Family.CLASSIFIER, "the widest separating band"),
        Formulation("max_margin", Family.CLASSIFIER, "the margin, maximised directly", (), True),
        Formulation("hard_margin_dual", Family.CLASSIFIER, "the hard margin's dual"),
        Formulation("soft_margin", Family.CLASSIFIER, "the margin with slack", _PRICED),
        Formulation("hinge", Family.CLASSIFIER, "slack as the hinge loss", _PRICED),
        Formulation("dual", Family.CLASSIFIER, "the soft margin's dual", _PRICED),
        Formulation("kernel_dual", Family.CLASSIFIER, "the dual on a kernel matrix", _PRICED),
        Formulation("fuzzy", Family.CLASSIFIER, "slack priced by membership", (*_PRICED, "membership")),
        Formulation("enclosing_sphere", Family.SPHERE, "the smallest enclosing sphere", (), True),
        Formulation("elzinga_hearn", Family.SPHERE, "the sphere as a QP"),
        Formulation("sphere_dual", Family.SPHERE, "the sphere's dual"),
        Formulation("svdd", Family.SPHERE, "the sphere with slack", _PRICED, True),
        Formulation("svdd_dual", Family.SPHERE, "SVDD's dual", _PRICED),
        Formulation("hard_one_class", Family.ONE_CLASS, "all points against the origin"),
        Formulation("one_class", Family.ONE_CLASS, "the one-class SVM", _NU),
        Formulation("one_class_dual", Family.ONE_CLASS, "the one-class dual", _NU),
    )
}


def catalogue() -> list[str]:
    """The names of the formulations, in teaching order."""
    return list(FORMULATIONS)


def formulation_named(name: Any) -> Formulation:
    if not isinstance(name, str) or name not in FORMULATIONS:
        raise unknown_name(
            "formulation", name if isinstance(name, str) else type(name).__name__, FORMULATIONS
        )
    return FORMULATIONS[name]
