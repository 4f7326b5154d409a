"""Python loops over the points or the features, rolled up into sums and into families of constraints."""

from fractions import Fraction
from functools import partial
from itertools import combinations, product

import numpy as np

from svmqp.duality.algebra import Poly, sum_of
from svmqp.duality.problem import Constraint, OutsideClassError
from svmqp.duality.reading.constants import Ledger
from svmqp.duality.symbols import Monomial, indices_of, kind_of


def numbered(poly: Poly) -> list[str]:
    return [index for index in poly.free if "#" in index]


def rolled(poly: Poly, ledger: Ledger) -> Poly:
    """ξ[0] + ξ[1] + … becomes Σ ξ_i, and likewise for a double sum."""
    sizes = {axis: size for size, axis in ledger.sizes.items()}
    tried: set[Poly] = set()
    while len(numbered(poly)) >= min(sizes["i"], sizes["k"]):
        patterns: dict[Poly, tuple[Monomial, Fraction, list[str]]] = {}
        for monomial, value in poly.terms.items():
            own = sorted(index for index in indices_of(monomial) if "#" in index)
            for chosen in (part for count in (2, 1) for part in combinations(own, count)):
                names = {index: f"{kind_of(index)}_{at}" for at, index in enumerate(chosen)}
                patterns.setdefault(
                    Poly([(monomial, 1)]).renamed(names), (monomial, value, [*names.values()])
                )
            if len(patterns) > len(tried) + 8:
                break
        waiting = sorted((p for p in patterns if p not in tried), key=lambda p: -len(patterns[p][2]))
        if not waiting:
            break
        for pattern in waiting:
            tried.add(pattern)
            monomial, value, indices = patterns[pattern]
            ranges = [[f"{index[0]}#{at}" for at in range(sizes[index[0]])] for index in indices]
            if monomial not in poly.terms or len(poly.terms) < np.prod(list(map(len, ranges))) / 2:
                continue
            unrolled = sum_of(pattern.renamed(dict(zip(indices, at, strict=True))) for at in product(*ranges))
            times = value / unrolled.terms[monomial]
            rest = poly - Poly((m, c * times) for m, c in unrolled.terms.items())
            if len(rest.terms) <= len(poly.terms) - len(unrolled.terms) + (len(indices) - 1) * len(ranges[0]):
                poly, tried = rest + pattern.sum(*indices) * times, set()
                break
    return poly


def families(constraints: list[tuple[Constraint, str]], ledger: Ledger) -> list[tuple[Constraint, str]]:
    """Constraints with their axes. Those that a loop made become one, on the axis that the loop covers."""
    members: dict[tuple[Constraint, str], set[int]] = {}
    for constraint, axis in constraints:
        own = numbered(constraint.poly)
        if len(own) > 1 or (own and axis):
            raise OutsideClassError("has a constraint that ties particular points or features together")
        names = {index: f"{kind_of(index)}0" for index in own}
        general = constraint.map(partial(Poly.renamed, names=names))
        found = members.setdefault((general, axis or "".join(map(kind_of, own))), set())
        found.update(int(index[2:]) for index in own)
    covers = {frozenset(range(size)): axis for size, axis in ledger.sizes.items() if axis in ("i", "k")}
    if ledger.y is not None:
        covers |= {frozenset(np.flatnonzero(s * ledger.y > 0)): a for s, a in ((1, "i+"), (-1, "i-"))}
    if any(found and frozenset(found) not in covers for found in members.values()):
        raise OutsideClassError("has a constraint on some of the points or features, but not on all")
    return [(item, covers.get(frozenset(found), axis)) for (item, axis), found in members.items()]
