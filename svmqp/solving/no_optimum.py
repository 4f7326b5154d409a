"""Evidence that a primal is infeasible or unbounded. A solver's word for it is never enough."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmqp.data.arrays import Indices, Matrix, dense, is_sparse, seeded_rows
from svmqp.duality.shape import DerivedShape
from svmqp.errors import InputError
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.substitution import substitution_of
from svmqp.kernels import Gaussian, Linear, Polynomial, gram
from svmqp.kernels.sample import Sample
from svmqp.optimality.conic import shows_infeasible, shows_unbounded
from svmqp.optimality.families import Form
from svmqp.optimality.program import Program, reachable_sums
from svmqp.optimality.task import Parameters, Task
from svmqp.optimality.witness import row_keys
from svmqp.solving.cvxpy_solvers import Raw, conic_tries
from svmqp.solving.function import declared_on
from svmqp.solving.solvers import options

Ray: TypeAlias = Literal["infeasible", "unbounded"]
_MOST_POINTS, _MOST_ENTRIES = 600, 40_000


def require_optimum(name: str, declaration: Declaration) -> None:
    if (ray := ray_of(declaration)) is not None:
        raise no_optimum(name, ray, declaration)
    # The objective's cones can blur the evidence, and feasibility does not depend on them.
    bare = Declaration(cp.Minimize(0), declaration.constraints)
    if declaration.constraints and ray_of(bare) == "infeasible":
        raise no_optimum(name, "infeasible", declaration)


def ray_of(declaration: Declaration) -> Ray | None:
    """If Clarabel finds evidence that the problem has no optimum, and the evidence holds."""
    tries = islice(conic_tries(declaration, "clarabel", lambda _: options("clarabel", 1e-9)), 2)
    return next(filter(None, map(ray_in, tries)), None)


def ray_in(raw: Raw) -> Ray | None:
    if raw.conic is not None and raw.status.startswith("infeasible") and shows_infeasible(raw.conic):
        return "infeasible"
    if raw.conic is not None and raw.status.startswith("unbounded") and shows_unbounded(raw.conic):
        return "unbounded"
    return None


def no_optimum(name: str, ray: Ray, declaration: Declaration) -> InputError:
    if ray == "unbounded" and (relaxed := [r for r in substitution_of(declaration).radii if r.centre]):
        return relaxed[0].refusal(name)
    if ray == "infeasible":
        return InputError(f"{name} is infeasible on these data: no point meets all of its constraints.")
    return InputError(
        f"{name} is unbounded on these data: its objective improves without limit. "
        "Look for a missing constraint, a wrong sign, or a parameter outside its range."
    )


def reach_of(program: Program) -> float:
    """The largest multiple of the equalities' right sides that the bounds on α allow."""
    ends = zip(program.sums, reachable_sums(program), strict=True)
    reach = [
        np.inf if least <= total <= most else (most if total > most else least) / total if total else 0.0
        for total, (least, most) in ends
    ]
    return float(min(reach, default=np.inf))


def require_bounded(task: Task, reach: float) -> None:
    """Along a ray of such a primal w stays fixed, so the points play no part in it."""
    if ray_of(declared := declared_on(task, np.zeros((task.points.shape[0], 1)))) == "unbounded":
        too_large = infeasible_nu(task.form, task.parameters, reach)
        raise too_large or no_optimum(task.formulation, "unbounded", declared)


def infeasible_nu(form: Form, parameters: Parameters, reach: float) -> InputError | None:
    nu = parameters.get("nu")
    if not (isinstance(nu, float) and form.family.has_classes and reach > 0):
        return None
    return InputError(
        f"nu = {nu:g} is infeasible: {form.name} is then unbounded. "
        f"The largest feasible nu on these labels is {np.floor(nu * reach * 1e6 + 1e-6) / 1e6:g}."
    )


def require_feasible(task: Task, shape: DerivedShape, *, quick: bool) -> None:
    """Raise if the constraints without slack cannot all hold on a few of the points.

    In the common shape these are the multipliers with an infinite bound and no diagonal term. The engine
    would raise them for ever, and the whole primal may be too large for CVXPY.
    """
    dual, n = shape.dual, len(task.whole)
    at_least, at_most = (np.isinf(end) & (dual.diagonal_term == 0) for end in (dual.upper, dual.least))
    if dual.loss is not None or not np.any(is_hard := at_least | at_most):
        return
    mixing = shape.combinations.mixing if shape.combinations else sparse.eye_array(n, format="csr")
    mixing = mixing[np.asarray(dual.points)]  # the weights of the points and the means, for each multiplier
    subsamples = list(_subsamples(task.whole, quick))
    is_pair = is_hard & (np.asarray(dual.points) >= n) & (np.diff(mixing[:, n:].indptr) == 0)
    if quick and is_pair.any():  # a cycle of pairs is infeasible whatever scores its points get
        paired = np.union1d(mixing[is_pair].indices, [0])
        paired = paired[seeded_rows(len(paired), _MOST_POINTS)]
        subsamples.append((paired, sparse.eye_array(len(paired), format="csr")))
    for points, features in subsamples:
        if shape.can_move(task) and not is_sparse(features):
            features = features - features.mean(axis=0)  # far from the origin, a margin looks like rounding
        weights = mixing[:, points]
        is_known = np.diff(weights.indptr) == np.diff(mixing.indptr)
        w = cp.Variable(features.shape[1])
        # A group has its offset. The last, for the multipliers in no group, is 0.
        offsets = cp.hstack([cp.Variable(2), 0])
        scores = features @ w + (cp.Variable() if shape.kernel_constant else 0)
        constraints = {}
        for sign, hard in ((1, at_least), (-1, at_most)):
            if len(at := np.flatnonzero(hard & is_known)):
                level = weights[at] @ scores + offsets[dual.group_of[at]]
                constraints[str(sign)] = (
                    cp.multiply(sign * dual.signs[at], level) >= sign * dual.linear_term[at]
                )
        if constraints:
            require_optimum(task.formulation, Declaration(cp.Minimize(0), constraints))


def _subsamples(sample: Sample, quick: bool) -> Iterator[tuple[Indices, Matrix]]:
    """Some points, with features that can give them every score that the kernel can."""
    X, kernel, (m, d) = sample.X, sample.kernel, sample.X.shape
    if not quick:
        # Distinct points are linearly independent under a Gaussian kernel, whatever rounding makes of it.
        if not isinstance(kernel, Gaussian) and not sample.conditional:
            yield (points := seeded_rows(m, _MOST_POINTS)), sample.subset(points).space().features
        return
    keys = row_keys(X)
    order = np.argsort(keys)
    ties = np.flatnonzero(np.diff(keys[order]) == 0)[:_MOST_POINTS]
    if len(repeated := order[np.union1d(ties, ties + 1)]):
        kinds = np.unique(dense(X[repeated]), axis=0, return_inverse=True)[1].ravel()
        yield repeated, sparse.eye_array(len(repeated), format="csr")[kinds]
    width = d if isinstance(kernel, Linear) else np.inf
    width = gram.monomial_count(kernel, d) if isinstance(kernel, Polynomial) else width
    if width**2 < _MOST_ENTRIES / 2:
        points = seeded_rows(m, min(_MOST_POINTS, _MOST_ENTRIES // int(width)))
        some = dense(X[points])
        yield points, gram.monomials(kernel, some) if isinstance(kernel, Polynomial) else some
