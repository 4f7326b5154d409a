"""NuSVC: `nu_svc`, with scikit-learn's parameters and attributes."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from svmqp.data.arrays import Indices, LabelsLike, Matrix, MatrixLike, Vector, VectorLike
from svmqp.errors import InputError, SvmqpWarning
from svmqp.estimators.one_against_one import PairFit, joint_certificate, pairs_of, points_of
from svmqp.estimators.pairwise import PairwiseClassifier
from svmqp.estimators.parameters import KernelLike
from svmqp.formulations.keywords import read_nu


class NuSVC(PairwiseClassifier):
    """scikit-learn's `NuSVC`, with a certificate for every fit. Several classes are fitted one against one.

    Parameters
    ----------
    nu : float in (0, 1], default 0.5
        The largest fraction of a pair's points inside its margin. It cannot exceed twice the share of the
        pair's smaller class.
    class_weight : dict or "balanced", optional
        A factor on the penalty of each class's slack. Only the ratios count. scikit-learn ignores it.
    kernel, degree, gamma, coef0, tol, cache_size, verbose, max_iter, decision_function_shape, break_ties
        As in `SVC`.
    shrinking, probability, random_state
        For compatibility, as in `SVC`.

    Attributes
    ----------
    certificate_ : Certificate
        Bounds on the optimum of `nu_svc`. With several classes, on the sum over all pairs.
    certificates_ : list of Certificate
        One for each pair of classes.
    rho_ : array
        Each pair's ρ in `nu_svc`. As in scikit-learn, the scores and coefficients are divided by it, which
        puts the margin at ±1.
    kernel_, sample_weight_
        The kernel and the weights (or None) of the fit. The other attributes are scikit-learn's.

    Examples
    --------
    >>> from svmqp.estimators import NuSVC
    >>> model = NuSVC(kernel="linear", nu=0.4).fit([[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.decision_function([[1], [3]]).round(6).tolist()
    [-1.0, 1.0]
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-8,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: object = None,
    ) -> None:
        self.nu, self.class_weight = nu, class_weight
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.verbose, self.max_iter = tol, cache_size, verbose, max_iter
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.shrinking, self.probability, self.random_state = shrinking, probability, random_state

    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: VectorLike | None = None) -> Self:
        """Solve for each pair of classes. A point of `sample_weight` 2 counts as two points."""
        self._check_options()
        points, labels, weights = self._read_training(X, y, sample_weight)
        codes, weights = self._read_classes(labels, weights)
        nus = self._nu_of_pairs(np.bincount(codes + 1, weights)[1:].astype(float))
        fits, rhos = zip(*(self._fit_nu(points, codes, weights, *each) for each in nus.items()), strict=True)
        self._keep(points, codes, list(fits))
        self.rho_, self.certificate_ = np.array(rhos), joint_certificate(self.certificates_)
        self._warn_if_short(self.certificates_)
        if flat := [self._named(pair) for pair, rho in zip(nus, rhos, strict=True) if rho == 0]:
            message = f"nu={self.nu:g} is too small for the overlap of {flat[0]}: w = 0, so every score is 0."
            warnings.warn(f"{message} Raise nu, or use a narrower kernel.", SvmqpWarning, stacklevel=2)
        return self

    def _named(self, pair: tuple[int, int]) -> str:
        return "classes {!r} and {!r}".format(*self.classes_[list(pair)].tolist())

    def _nu_of_pairs(self, totals: Vector) -> dict[tuple[int, int], float]:
        """The ν of `nu_svc` for each pair, given each class's total weight.

        Under class weights c₊ and c₋, its ν bounds the weight of the margin errors. Counting each point at
        the harmonic mean of c₊ and c₋ makes `self.nu` bound their number.
        """
        nu, counts = read_nu(self.nu), totals / self.class_weight_
        pairs = pairs_of(len(totals))
        counted = counts[pairs].sum(axis=1) / np.mean(1 / self.class_weight_[pairs], axis=1)
        largest = 2 * totals[pairs].min(axis=1) / counted
        if nu > largest.min() * (1 + 1e-13):
            raise InputError(
                f"nu={nu:g} is infeasible for {self._named(pairs[largest.argmin()])}, which are too unequal "
                f"in size or weight. The largest feasible nu is {_rounded_down(largest.min())}."
            )
        shares = np.minimum(nu, largest) * counted / totals[pairs].sum(axis=1)
        return dict(zip(pairs, np.minimum(shares, 1).tolist(), strict=True))

    def _fit_nu(
        self, X: Matrix, codes: Indices, weights: Vector, pair: tuple[int, int], nu: float
    ) -> tuple[PairFit, float]:
        """The pair's model divided by its ρ, unless that is 0, and ρ."""
        X, rows, signs = points_of(X, codes, pair, precomputed=self._is_precomputed)
        solution, iterations = self._solve("nu_svc", X, signs, nu=nu, sample_weight=weights[rows])
        assert solution.rho is not None
        rho = max(solution.rho, 0.0)
        return PairFit.of(solution, X, rows, signs, iterations).divided(rho or 1.0), rho


def _rounded_down(value: float) -> str:
    """To six digits, so that the printed value is feasible too."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 5)
    return f"{math.floor(value / unit * (1 + 1e-14)) * unit:.6g}"
