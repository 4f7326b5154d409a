"""verify(): every claim that fits the data, checked on the declarations' raw answers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, cast

import numpy as np

from svmqp.checker.claims import CLAIMS
from svmqp.checker.claims.claim import Claim, decide, worst
from svmqp.checker.claims.setting import Penalties, Setting
from svmqp.checker.report import Check, Report
from svmqp.data.arrays import Label, LabelsLike, MatrixLike, Number, Vector, VectorLike, as_matrix
from svmqp.data.examples import control_samples
from svmqp.data.labels import distinct_labels, read_weights, require_classes
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.formulations.keywords import price_parameters, price_rows, unknown_keyword
from svmqp.formulations.memberships import read_membership
from svmqp.kernels.formulas import Kernel, KernelFunction, describe_kernel
from svmqp.kernels.sample import read_sample, require_flag
from svmqp.optimality.families import Family
from svmqp.solving.solvers import TESTED, read_solver

_BUILT_IN = (
    "The samples are two classes that overlap, two that are separable, and the separable ones again with "
    "swapped labels and unequal weights. Each line names the sample with the worst verdict."
)


def verify(
    X: MatrixLike | None = None,
    y: LabelsLike | None = None,
    *,
    solver: str = "auto",
    claims: str | Iterable[str] | None = None,
    pair: Sequence[Label] | None = None,
    C: Number | None = None,
    reduction: Literal["mean", "sum"] | None = None,
    nu: Number | None = None,
    sample_weight: VectorLike | None = None,
    membership: VectorLike | None = None,
    kernel: Kernel | KernelFunction | str | None = None,
    standardize: bool | None = False,
    **unknown: object,
) -> Report:
    """Check the theorems that join the formulations, and the fields that `solve` returns.

    Parameters
    ----------
    X : array of shape (m, d), optional
        The points. Left out, built-in samples are used.
    y : array of shape (m,), optional
        The classes. Without them, the claims about classifiers are not applicable.
    solver : {"auto", "clarabel", "ecos", "osqp"}
        Solves the declarations. "auto" is Clarabel.
    claims : str or list of str, optional
        Only these claims, by name.
    pair : two labels, optional
        The claims are about two classes. If y has more, these are checked: by default the first two.
        Each point keeps the penalty that it has in the whole.
    C, reduction, nu, sample_weight, membership, kernel, standardize
        As for `solve`. The penalty of a point is C/m, or C with ``reduction="sum"``.

    Returns
    -------
    Report
        One check for each claim. Where the data as given are beyond the solver, a claim is checked after a
        change such as standardising, and its `detail` says so.

    Notes
    -----
    The limit for a value is about L = 4 (g + Σ |λ_j r_j|) + 10⁻¹², where g is the solver's own gap, and r_j
    is its residual in the condition with the multiplier λ_j. For w it is √(2L). A claim with several
    comparisons shows the one that is nearest to failing.

    A claim that is not confirmed is tried on the built-in samples, and is refuted if it fails there. So is
    every claim if a value is above 100, or a column's range is below 0.01. Otherwise your data are made
    simpler until it is confirmed: standardised, then with the default penalties, then replaced by their
    ranks or by the kernel's features. Your data alone can refute only `kernel-psd`, which needs no solver.

    To meet its condition, a claim may rescale the penalties, scale the points to norm 1, add a constant
    feature, or try other kernels. `variants` chooses its own ν, ε, targets and solver.

    Large data are sampled with a fixed seed. The linear soft margin takes 400,000/d points, but between 300
    and 20,000. Other linear claims take 600, classifiers under a kernel 300, detectors under a kernel or
    with over 150 features 150, and the claims about every formulation 60.

    Examples
    --------
    >>> import svmqp
    >>> report = svmqp.verify([0, 4, 5, 6], [-1, 1, -1, 1], claims="strong-duality")
    >>> report.ok, report["strong-duality"].detail
    (True, 'primal 2.388889, dual 2.388889')
    """
    chosen, solver = _read_claims(claims), _read_solver(solver)
    for name in unknown:
        raise unknown_keyword(name, list(verify.__kwdefaults__ or ()))
    if X is None and not (y is None and sample_weight is None and membership is None and pair is None):
        raise InputError("X is missing.")
    given = {"C": C, "reduction": reduction, "nu": nu}
    penalties = cast(Penalties, {name: value for name, value in given.items() if value is not None})
    standardize = require_flag(False if standardize is None else standardize, "standardize")
    built_in = control_samples()
    controls = {
        name: Setting(read_sample(points, labels, sample_weight=weights), solver, Penalties())
        for name, (points, labels, weights) in built_in.items()
    }

    def read(X: MatrixLike, y: LabelsLike | None, weights: VectorLike | None) -> Setting:
        sample = read_sample(X, y, kernel=kernel, sample_weight=weights, standardize=standardize)
        rows = np.flatnonzero(sample.weights)
        if membership is not None and y is None:
            raise InputError("membership belongs to the fuzzy classifier, so it needs the labels y.")
        memberships = None if membership is None else read_membership(membership, sample)[rows]
        sample = replace(sample, X=as_matrix(X), standardization=None) if standardize else sample
        sample = sample if len(rows) == len(sample) else sample.subset(rows)
        return Setting(sample, solver, penalties, memberships, standardize)

    if X is not None:
        notes, named = [], {}
        if y is not None or pair is not None:
            weights = read_weights(sample_weight, as_matrix(X).shape[0])
            if found := _one_pair(y, weights, pair):
                y, sample_weight, note = found
                notes, named = [note], {"pair": np.unique(np.asarray(y)).tolist()}
                if C is not None:  # a point keeps its penalty
                    price = price_parameters(Family.CLASSIFIER, float(weights.sum()), **penalties)["price"]
                    penalties |= {"C": price, "reduction": "sum"}
        setting = read(X, y, sample_weight)
        report = _report(setting, chosen, [decide(claim, setting, controls) for claim in chosen])
        return replace(report, notes=(*notes, *report.notes), parameters=report.parameters | named)
    unchanged = not penalties and kernel is None and not standardize
    settings = controls if unchanged else {name: read(*sample) for name, sample in built_in.items()}
    decided = [worst(claim, settings, controls) for claim in chosen]
    report = _report(settings["overlapping"], chosen, decided)
    title = report.title.replace("Claims on", "Claims on built-in samples of")
    return replace(report, title=title, notes=(*report.notes, _BUILT_IN))


def _one_pair(y: object, weights: Vector, pair: object) -> tuple[LabelsLike, Vector, str] | None:
    """Labels and weights that leave two of many classes, and a note that names them."""
    labels, classes = (np.empty(0), []) if y is None else distinct_labels(y, len(weights))
    if pair is None and len(classes) <= 2:
        return None
    named = list(pair) if isinstance(pair, list | tuple | np.ndarray) else []
    both = classes[:2] if pair is None else [each for each in classes if each in named]
    if len(both) != 2 or len(named) > 2:
        raise InputError(f"{keyword('pair')} must be two different labels of y, not {pair!r}.")
    require_classes(np.unique(labels, return_inverse=True)[1], classes)
    inside = np.isin(labels, np.array(both, labels.dtype))
    note = (
        f"The claims are about two classes, so only the points of {both[0]!r} and {both[1]!r} were used, of "
        f"{len(classes):,} classes. Choose others with {keyword('pair')}."
    )
    return np.where(inside, labels, labels[inside][0]), weights * inside, note


def _report(setting: Setting, claims: list[Claim], decided: list[tuple[Check, Setting]]) -> Report:
    sample, solver = setting.given, setting.solver
    family = Family.SPHERE if sample.classes is None else Family.CLASSIFIER
    total = float(sample.weights.sum())
    prices = price_parameters(family, total, **setting.penalties)
    nu = price_parameters(Family.ONE_CLASS, total, **setting.penalties)["nu"]
    shown = {"C": "; ".join(f"{name} {text}" for name, text in price_rows(prices)), "nu": f"nu {nu:g}"}
    notes = ["; ".join(text for name, text in shown.items() if any(name in claim.uses for claim in claims))]
    if solver == "osqp":
        notes.append("osqp cannot take quadratic constraints, so clarabel solves those three problems.")
    if changed := sum(bool(version.changes) for _, version in decided):
        notes.append(
            f"For {changed} of the claims, the data as given are beyond the accuracy of {solver}, as with "
            "ids, dates or a very large C. Each was checked after a change, which its line states."
        )
    m, d = sample.X.shape
    data = f"{m:,} points" + f" in dimension {d:,}" * (not sample.is_precomputed)
    data += ", standardised" * setting.standardize
    shape = {"rows": m, "features": d, "kernel": repr(sample.kernel), "standardize": setting.standardize}
    return Report(
        title=f"Claims on {data}, {describe_kernel(sample.kernel)}, solved by {solver}",
        checks=tuple(check for check, _ in decided),
        parameters=shape | prices | {"nu": nu, "solver": solver},
        notes=tuple(filter(None, notes)),
    )


def _read_claims(claims: object) -> list[Claim]:
    if claims is None:
        return list(CLAIMS.values())
    names = list(claims) if isinstance(claims, Iterable) and not isinstance(claims, str) else [claims]
    if not names:
        raise InputError("claims is empty. Leave it out to check them all.")
    for name in names:
        if not isinstance(name, str) or name not in CLAIMS:
            raise unknown_name("claim", name, CLAIMS)
    return [claim for name, claim in CLAIMS.items() if name in names]


def _read_solver(solver: object) -> str:
    name = read_solver(solver)
    if name not in ("auto", *TESTED):
        raise InputError(
            f"verify sets its limits from a solver's residuals on the declarations, so it cannot use {name}. "
            f"Use {', '.join(TESTED)}."
        )
    return "clarabel" if name == "auto" else name
