"""SVC and NuSVC: the soft or hard margin and `nu_svc`, with scikit-learn's parameters and attributes."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from svmqp.data.arrays import EPS, Indices, LabelsLike, Matrix, MatrixLike, Vector, VectorLike
from svmqp.engine.small_fits import NO_POINTS, Classes, Pair, solve_pairs
from svmqp.errors import InputError, NotSeparableError, SvmqpWarning
from svmqp.estimators.base import KernelLike
from svmqp.estimators.one_against_one import PairwiseClassifier
from svmqp.formulations.keywords import price_parameters, read_nu
from svmqp.optimality.certificate import midpoint
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import pairs_of
from svmqp.optimality.program import Program
from svmqp.solving.one_against_one import PairFit, fit_pairs, joint_certificate, signs_of

_CONSTANT = (
    "w = 0, so the model is a constant: every point gets the same label. "
    "Try another kernel, or class_weight='balanced'."
)


class SVC(PairwiseClassifier):
    """scikit-learn's `SVC`, with a certificate for every fit. Several classes are fitted one against one.

    Parameters
    ----------
    C : float, default 1
        The penalty on each point's slack, not divided by m. `math.inf` is the hard margin.
    kernel : str, kernel or function, default "rbf"
        "linear", "poly", "rbf", "precomputed", a kernel such as `svmqp.Gaussian(2)`, or a function of two
        tables that returns the matrix of their values.
    degree : int, default 3
        Of the kernel "poly": (gamma ⟨x, z⟩ + coef0)^degree.
    gamma : float, "scale" or "auto", default "scale"
        Of "poly" and "rbf". With d features, "auto" is 1/d and "scale" is 1/(d × the variance of X).
    coef0 : float, default 0
        Of "poly". It cannot be negative.
    tol : float, default 1e-8
        The relative gap to certify. A fit that misses it warns if its gap is at most 1e-3, and raises
        NotConvergedError otherwise.
    cache_size : float, default 200
        The size of the kernel cache, in MB.
    verbose : bool, default False
        Print a summary of each solution.
    max_iter : int, default -1
        The most iterations of the engine, or -1 for no limit.
    class_weight : dict or "balanced", optional
        A factor on C for each class.
    decision_function_shape : "ovr" or "ovo", default "ovr"
        With several classes: one score for each class, or one for each pair.
    break_ties : bool, default False
        Use the scores if the votes are equal. It needs "ovr".
    shrinking, probability, random_state
        For compatibility: `probability=True` is refused, and the other two have no effect.

    Attributes
    ----------
    certificate_ : Certificate
        Bounds on the optimum. With several classes, on the sum over all pairs.
    certificates_ : list of Certificate
        One for each pair of classes.
    kernel_, sample_weight_
        The kernel and the weights (or None) of the fit.
    primal_coef_ : array
        For each pair, the v_i of the certified w = Σ v_i φ(x_i): the dual's coefficients times a factor that
        is usually 1 or just above. The other attributes are scikit-learn's.

    Notes
    -----
    A point of weight 0 is removed, and so is a class with no weight left, but `support_` numbers the rows as
    given. Sparse X gives sparse `support_vectors_`, `dual_coef_` and `coef_`. Under a kernel function,
    `support_vectors_` holds the points, and the function gets sparse X as it is, or dense if it fails on
    that. With several classes, w = 0 gives a warning only if it holds for every pair. There is no `probA_`
    or `probB_`.

    Under the linear kernel, far from the origin, rounding can put the model's objective above the bounds,
    which still hold for the optimum. Each certificate's `assumption` says so. Centre X to avoid it.

    Examples
    --------
    >>> from svmqp.estimators import SVC
    >>> model = SVC(kernel="linear").fit([[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.predict([[1.5], [2.5]]).tolist()
    ['no', 'yes']
    >>> bool(model.certificate_.gap <= 1e-8)
    True
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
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
        self.C, self.class_weight = C, class_weight
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.cache_size, self.verbose, self.max_iter = tol, cache_size, verbose, max_iter
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.shrinking, self.probability, self.random_state = shrinking, probability, random_state

    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: VectorLike | None = None) -> Self:
        """Solve for each pair of classes. A point's `sample_weight` multiplies its C."""
        self._check_options()
        if not isinstance(self.C, Real):
            raise InputError(f"C must be a number, not {self.C!r}.")
        points, labels, weights = self._read_training(X, y, sample_weight)
        codes, weights = self._read_classes(labels, weights)
        penalties = None if math.inf == self.C else self._penalties(weights)
        together = None if self.verbose else penalties  # pairs that are solved together have no summary
        fits = fit_pairs(
            self._kernel,
            points,
            codes,
            together,
            self._control(),
            lambda pair: self._fit_pair(points, codes, weights, pair),
        )
        self._keep(points, codes, fits)
        if self._w is not None and penalties is not None:
            self._note_rounded_intercepts(points, codes, penalties)
        self.certificate_ = joint_certificate(self.certificates_)
        self._warn_if_short(self.certificates_)
        self._warn_if_constant(*(_CONSTANT if fit.is_constant else None for fit in fits))
        return self

    def _penalties(self, weights: Vector) -> Vector:
        parameters = price_parameters(Family.CLASSIFIER, weights.sum(), C=self.C, reduction="sum")
        return parameters["price"] * weights

    def _note_rounded_intercepts(self, X: Matrix, codes: Indices, penalties: Vector) -> None:
        """The certified w and b are those of centred points. Far from the origin, b cannot hold them."""
        uppers = np.array([certificate.upper for certificate in self.certificates_])
        most = EPS * max(X.max(), -X.min()) * np.abs(self._w).sum(axis=1) * penalties.sum()
        pairs = pairs_of(len(self.classes_))
        for at in np.flatnonzero(most > self.tol * uppers):
            signs, rows = signs_of(codes, pairs[at])
            points, w, b = X[rows], self._w[at], self._sign * self.intercept_[at]
            errors = EPS * (abs(points) @ np.abs(w))
            own = w @ w / 2 + penalties[rows] @ np.maximum(1 - signs[rows] * (points @ w + b) + errors, 0)
            if own - uppers[at] > self.tol * uppers[at] > 0:
                caution = (
                    "the model stands for the optimum, although rounding, far from the origin, moves its "
                    f"scores by up to {errors.max():.0e} and may put its own objective "
                    f"{float(f'{100 * (own / uppers[at] - 1):.1g}'):g}% beyond the bounds"
                )
                self.certificates_[at] = replace(self.certificates_[at], assumption=caution)

    def _fit_pair(self, X: Matrix, codes: Indices, weights: Vector, pair: Pair) -> PairFit:
        signs, rows = signs_of(codes, pair)
        penalties = {"C": self.C, "reduction": "sum", "sample_weight": weights}
        name, keywords = ("hard_margin", {}) if math.inf == self.C else ("soft_margin", penalties)
        try:
            solution, iterations = self._solve(name, X, signs, rows, **keywords)
        except NotSeparableError as error:
            combination = np.zeros(len(codes))
            combination[rows] = error.witness.weights
            message = f"Classes {self._named(pair)} cannot be separated, as C=inf asks. Use a finite C."
            raise NotSeparableError(message, replace(error.witness, weights=combination)) from None
        return PairFit.of(solution, X, rows, signs, iterations)


class NuSVC(PairwiseClassifier):
    """scikit-learn's `NuSVC`, with a certificate for every fit. Several classes are fitted one against one.

    Parameters
    ----------
    nu : float in (0, 1], default 0.5
        The largest fraction of a pair's points inside its margin. It cannot exceed twice the share of the
        pair's smaller class. At least this fraction are support vectors. If ν is so small that w = 0 and
        ρ = 0, there is a warning, and that pair scores 0 everywhere.
    class_weight : dict or "balanced", optional
        A factor on the penalty of each class's slack. Only the ratios count. scikit-learn ignores it.
        With "balanced" and two classes, every ν is allowed.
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
        small = {} if self.verbose else self._fit_together(points, codes, weights, nus)
        fits, rhos = zip(
            *(small.get(pair) or self._fit_nu(points, codes, weights, pair, nus[pair]) for pair in nus),
            strict=True,
        )
        self._keep(points, codes, list(fits))
        self.rho_, self.certificate_ = np.array(rhos), joint_certificate(self.certificates_)
        self._warn_if_short(self.certificates_)
        if flat := [f"classes {self._named(pair)}" for pair, rho in zip(nus, rhos, strict=True) if rho == 0]:
            message = f"nu={self.nu:g} is too small for the overlap of {flat[0]}: w = 0, so every score is 0."
            warnings.warn(f"{message} Raise nu, or use a narrower kernel.", SvmqpWarning, stacklevel=2)
        return self

    def _nu_of_pairs(self, totals: Vector) -> dict[Pair, float]:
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
                f"nu={nu:g} is infeasible for classes {self._named(pairs[largest.argmin()])}, which are too "
                f"unequal in size or weight. The largest feasible nu is {_rounded_down(largest.min())}."
            )
        shares = np.minimum(nu, largest) * counted / totals[pairs].sum(axis=1)
        return dict(zip(pairs, np.minimum(shares, 1).tolist(), strict=True))

    def _fit_together(
        self, X: Matrix, codes: Indices, weights: Vector, nus: dict[Pair, float]
    ) -> dict[Classes, tuple[PairFit, float]]:
        """As `_fit_nu`, for the pairs that the method for small fits certifies."""

        def dual(pair: Classes, signs: Vector, own: Vector) -> Program:
            """Of `nu_svc`. The offsets are b − ρ and b + ρ."""
            half, groups = nus[pair[0], pair[1]] / 2, (signs < 0).astype(np.int8)
            return Program(
                NO_POINTS, signs, np.zeros(len(signs)), own / own.sum(), (half, -half), groups=groups
            )

        members, found = [np.flatnonzero(codes == code) for code in range(len(self.classes_))], {}
        order, sizes = np.concatenate(members), [len(rows) for rows in members]
        answers = solve_pairs(
            self._kernel, X, order, sizes, weights[order] / weights.max(), self._control(), dual
        )
        for pair, answer in answers.items():
            below, above = map(midpoint, answer.point.intervals)
            if (rho := (above - below) / 2) > 0:
                found[pair] = PairFit.of_answer(answer, *(members[code] for code in pair)).divided(rho), rho
        return found

    def _fit_nu(
        self, X: Matrix, codes: Indices, weights: Vector, pair: Pair, nu: float
    ) -> tuple[PairFit, float]:
        """The pair's model divided by its ρ, unless that is 0, and ρ."""
        signs, rows = signs_of(codes, pair)
        solution, iterations = self._solve("nu_svc", X, signs, rows, nu=nu, sample_weight=weights)
        assert solution.rho is not None
        rho = max(solution.rho, 0.0)
        return PairFit.of(solution, X, rows, signs, iterations).divided(rho or 1.0), rho


def _rounded_down(value: float) -> str:
    """To six digits, so that the printed value is feasible too."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 5)
    return f"{math.floor(value / unit * (1 + 1e-14)) * unit:.6g}"
