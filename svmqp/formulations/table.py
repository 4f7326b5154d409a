"""The table of formulations. Reading it does not load CVXPY."""

from svmqp.errors import unknown_name
from svmqp.formulations.formulation import ElzingaHearn, Formulation, MaxMargin, SvddDual, Variant
from svmqp.optimality.families import Family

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
        Variant("squared_hinge", _CLASSIFIER, "slack that is squared", _PRICED),
        Variant("least_squares", _CLASSIFIER, "equalities for the margin", _PRICED),
        Variant("penalized_bias", _CLASSIFIER, "b penalised like w", _PRICED),
        Variant("no_bias", _CLASSIFIER, "a hyperplane through 0", _PRICED),
        Variant("nu_svc", _CLASSIFIER, "the margin as a variable", _NU),
        Variant("l1_margin", _CLASSIFIER, "the 1-norm of w", _PRICED),
        Variant("epsilon_svr", _REGRESSION, "regression within a tube", (*_PRICED, "epsilon")),
        Variant("nu_svr", _REGRESSION, "the tube as a variable", (*_PRICED, "nu")),
        Variant("svdd_negatives", Family.SPHERE_CLASSIFIER, "a sphere around one class", _PRICED),
    )
}


def catalogue(*, variants: bool = False) -> list[str]:
    """The names of the formulations, in teaching order.

    Parameters
    ----------
    variants : bool, default False
        Whether the nine variants follow the sixteen course formulations.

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
    25
    """
    return [*FORMULATIONS, *(VARIANTS if variants else ())]


def can_move(formulation: Formulation) -> bool:
    """Whether moving every point by one vector is known to move the model with them."""
    has_free_bias = formulation.user is None and formulation.name not in ("penalized_bias", "no_bias")
    return formulation.family.can_move and has_free_bias


def formulation_named(name: object) -> Formulation:
    known = FORMULATIONS | VARIANTS
    if not isinstance(name, str) or name not in known:
        raise unknown_name("formulation", name if isinstance(name, str) else type(name).__name__, known)
    return known[name]
