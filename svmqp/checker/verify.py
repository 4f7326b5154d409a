"""verify(): every claim that fits the data, checked on the declarations' raw answers."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.checker.claims import CLAIMS
from svmqp.checker.claims.claim import Claim
from svmqp.checker.claims.setting import Setting
from svmqp.checker.report import Check, Report
from svmqp.data.examples import built_in_samples
from svmqp.errors import InputError, unknown_name
from svmqp.formulations.keywords import price_parameters, price_rows, read_membership, unknown_keyword
from svmqp.kernels.formulas import describe_kernel
from svmqp.kernels.sample import read_sample
from svmqp.optimality.task import Family
from svmqp.solving.solvers import TESTED, read_solver

_PRICING = ("C", "reduction", "nu")
_READING = ("kernel", "sample_weight", "standardize")
_WORST_FIRST = ("refuted", "inconclusive", "confirmed", "not applicable")


def verify(
    X: Any = None,
    y: Any = None,
    *,
    solver: str = "auto",
    claims: str | Iterable[str] | None = None,
    **keywords: Any,
) -> Report:
    """Check the claimed equivalences between the formulations, on these data or on built-in samples.

    Without y, the claims about classifiers are not applicable. `solver` solves the quadratic programs, and
    `claims` names a subset. The keywords are `C`, `reduction`, `nu`, `sample_weight`, `membership`, `kernel`
    and `standardize`, as for `solve`.
    """
    chosen, solver = _read_claims(claims), _read_solver(solver)
    known = (*_PRICING, *_READING, "membership")
    for keyword in keywords:
        if keyword not in known:
            raise unknown_keyword(keyword, (*known, "solver", "claims"))
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    if X is not None:
        return _verify(X, y, solver, chosen, given)
    if y is not None or "sample_weight" in given or "membership" in given:
        raise InputError("X is missing.")
    reports = {name: _verify(*data, solver, chosen, given) for name, data in built_in_samples().items()}
    # Swapped labels turn the sign of b, and unequal weights tell each row's price from their mean.
    X, y = built_in_samples()["separable"]
    weighted = given | {"sample_weight": 0.25 + np.arange(len(y)) % 4 / 2}
    reports["weighted"] = _verify(X, -y, solver, chosen, weighted)
    first = next(iter(reports.values()))
    checks = tuple(_worst({name: report[claim.name] for name, report in reports.items()}) for claim in chosen)
    return replace(
        first, title=first.title.replace("Claims on", "Claims on three built-in samples of"), checks=checks
    )


def _verify(X: Any, y: Any, solver: str, claims: list[Claim], given: dict[str, Any]) -> Report:
    sample = read_sample(X, y, **{key: given[key] for key in _READING if key in given})
    pricing = {key: given[key] for key in _PRICING if key in given}
    family = Family.SPHERE if y is None else Family.CLASSIFIER
    total = float(sample.weights.sum())
    prices = price_parameters(family, total, **pricing)
    nu = price_parameters(Family.ONE_CLASS, total, **pricing)["nu"]
    rows, membership = np.flatnonzero(sample.weights), None
    if "membership" in given:
        if y is None:
            raise InputError("membership belongs to the fuzzy classifier, so it needs the labels y.")
        membership = read_membership(given["membership"], sample)[rows]
    setting = Setting(
        sample if len(rows) == len(sample) else sample.subset(rows), solver, pricing, membership
    )
    (m, d), standardised = sample.X.shape, sample.standardization is not None
    data = f"{m:,} rows" + ("" if sample.is_precomputed else f" × {d:,}") + ", standardised" * standardised
    conic = "clarabel" if solver == "osqp" else solver
    notes = ["; ".join(f"{name} {text}" for name, text in price_rows(prices)) + f"; nu {nu:g}"]
    if conic != solver:
        notes.append(f"{solver} cannot take quadratic constraints, so {conic} solves those three problems.")
    shape = {"rows": m, "features": d, "kernel": repr(sample.kernel), "standardize": standardised}
    return Report(
        title=f"Claims on {data}, {describe_kernel(sample.kernel)}, solved by {solver}",
        checks=tuple(claim.check(setting) for claim in claims),
        parameters=shape | prices | {"nu": nu, "solver": solver},
        notes=tuple(notes),
    )


def _worst(by_sample: dict[str, Check]) -> Check:
    name, check = min(by_sample.items(), key=lambda item: _WORST_FIRST.index(item[1].verdict))
    return replace(check, detail=f"{name}: {check.detail}")


def _read_claims(claims: Any) -> list[Claim]:
    if claims is None:
        return list(CLAIMS.values())
    names = list(claims) if isinstance(claims, Iterable) and not isinstance(claims, str) else [claims]
    if not names:
        raise InputError("claims is empty. Leave it out to check them all.")
    for name in names:
        if not isinstance(name, str) or name not in CLAIMS:
            raise unknown_name("claim", name, CLAIMS)
    return [claim for name, claim in CLAIMS.items() if name in names]


def _read_solver(solver: Any) -> str:
    name = read_solver(solver)
    if name not in ("auto", *TESTED):
        raise InputError(
            f"verify sets its limits from a solver's residuals on the declarations. "
            f"{name} gives none: use {', '.join(TESTED)}."
        )
    return "clarabel" if name == "auto" else name
