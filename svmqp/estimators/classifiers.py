"""SVC and NuSVC: the soft or hard margin and `nu_svc`, with scikit-learn's parameters and attributes."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from svmqp.data.arrays import EPS, Indices, Labels, LabelsLike, Matrix, MatrixLike, Vector, VectorLike, dense
from svmqp.engine.small_fits import NO_POINTS, Classes, Pair, ProgramOf, soft_margin
from svmqp.errors import InputError, NotSeparableError, SvmqpWarning, unknown_name
from svmqp.estimators.base import KernelEstimator, KernelLike, slack_penalties
from svmqp.formulations.keywords import read_nu
from svmqp.kernels import Linear, Precomputed
from svmqp.kernels.higher_precision import PreciseSum
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import Pairs, Predictor, pairs_of
from svmqp.optimality.program import Program
from svmqp.solving.one_against_one import (
    PairFit,
    fault,
    fit_together,
    joint_certificate,
    lay_out,
    require_certified_scores,
    signs_of,
)
from svmqp.solving.solution import Solution

_CONSTANT = (
    "w = 0, so the model is a constant: every point gets the same label. "
    "Try another kernel, or class_weight='balanced'."
)


class Classifier(ClassifierMixin, KernelEstimator):
    """What every classifier shares: its classes, and the names of their pairs."""

    def _read_classes(self, y: Labels, weights: Vector) -> tuple[Indices, Vector]:
        """Each row's class by number, and its weight with its class's. Weight 0 removes a row: it gets −1."""
        # scikit-learn's two checks take as long as a small solve, so they run where they can find something.
        if y.dtype.kind not in "biuU":
            check_classification_targets(y)
        classes = np.unique(y)
        if y.dtype.kind in "biuU" and 2 * len(classes) > len(y):
            check_classification_targets(y)
        codes, class_weight = classes.searchsorted(y), np.ones(len(classes))
        if (given := getattr(self, "class_weight", None)) is not None:
            class_weight = compute_class_weight(given, classes=classes, y=y)
        if not np.all((class_weight >= 0) & np.isfinite(class_weight)):
            raise InputError("class_weight must be finite, and zero or positive.")
        weights = weights * class_weight[codes]
        present = np.bincount(codes[weights > 0]).nonzero()[0]
        if len(present) < 2:
            raise InputError(f"A classifier needs two classes with weight, but y has {len(present)} class.")
        self.classes_, self.class_weight_ = classes[present], class_weight[present]
        return np.where(weights > 0, np.searchsorted(present, codes), -1), weights

    def _named(self, pair: Pair) -> str:
        return "{!r} and {!r}".format(*self.classes_[list(pair)].tolist())


class _PairwiseClassifier(Classifier):
    """What SVC and NuSVC share: LIBSVM's attributes, and the scores of every pair."""

    _precise: tuple[tuple[int, PreciseSum], ...] = ()  # the pairs that score with 31 digits, by number

    def decision_function(self, X: MatrixLike) -> Matrix:
        """One score for two classes. Otherwise one for each class ("ovr"), or for each pair ("ovo")."""
        points = self._read_points(X)
        if len(self.classes_) == 2:
            return self._scores_of(points)[:, 0]
        if self.decision_function_shape == "ovo":
            return -self._scores_of(points)
        return self._predictor.votes(points)

    def predict(self, X: MatrixLike) -> Labels:
        """The class that wins the most pairs."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        points = self._read_points(X)
        return self.classes_[self._predictor.votes(points, break_ties=self.break_ties).argmax(axis=1)]

    @property
    def coef_(self) -> Matrix:
        """w for each pair, under the linear kernel."""
        self._require_linear("coef_")
        return self._read_only(self._sign * self._w)

    @property
    def primal_coef_(self) -> Matrix:
        """For each pair, w as coefficients of the support vectors: y_i α_i times the certificate's factor."""
        check_is_fitted(self)
        return self._read_only(self._sign * self._coefficients.toarray())

    @property
    def _sign(self) -> int:
        """With several classes, scikit-learn's attributes are positive for the first class of a pair."""
        return 1 if len(self.classes_) == 2 else -1

    def _check_options(self) -> None:
        if self.probability not in (False, "deprecated"):
            raise InputError(
                "probability=True cannot be honoured: probabilities are a second model, which no certificate "
                "covers. Use sklearn.calibration.CalibratedClassifierCV(SVC(), ensemble=False)."
            )
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise unknown_name("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))

    def _fit_together(
        self, X: Matrix, codes: Indices, penalties: Vector, program_of: ProgramOf = soft_margin
    ) -> dict[Classes, PairFit]:
        if self.verbose:  # pairs that are solved together have no summary
            return {}
        return fit_together(self._kernel, X, codes, penalties, self._control(), program_of)

    def _keep(self, X: Matrix, codes: Indices, fits: list[PairFit]) -> None:
        support, table, self._coefficients = lay_out(fits, codes, len(self.classes_))
        self._keep_support(X, support, self._sign * table + 0.0)
        self._w: Matrix = np.array([fit.w for fit in fits]) if isinstance(self._kernel, Linear) else None
        self._precise = tuple((at, fit.precise) for at, fit in enumerate(fits) if fit.precise is not None)
        self.n_support_ = np.bincount(codes[support], minlength=len(self.classes_)).astype(np.int32)
        self.intercept_ = self._sign * np.array([fit.b for fit in fits])
        self.n_iter_ = np.array([fit.iterations for fit in fits], np.int32)
        self.certificates_ = [fit.certificate for fit in fits]
        for (_, second), fit in zip(pairs_of(len(self.classes_)), fits, strict=True):
            if len(fit.support) and (fit.signed_alpha[0] > 0) != (codes[fit.support[0]] == second):
                raise fault("its two classes have changed places")
        require_certified_scores(self._predictor, X, codes, fits)

    @property
    def _predictor(self) -> Predictor:
        """Made when it is needed, as a released pickle has only the attributes."""
        kernel, offsets = self._kernel, self._sign * self.intercept_
        shared = Predictor(Family.ONE_AGAINST_ONE, kernel, self.shape_fit_[1], 0.0)
        if isinstance(kernel, Precomputed):
            shared = replace(shared, columns=self.support_.astype(np.intp))
        elif self._w is None:
            vectors = self.support_vectors_
            shared = replace(shared, vectors=sparse.csr_array(vectors) if self._sparse else vectors)
        own = {}
        for at, precise in self._precise:
            assert shared.vectors is not None
            row = self._coefficients[[at]]
            one = replace(shared, family=Family.CLASSIFIER, offset=float(offsets[at]), precise=precise)
            own[at] = replace(one, coefficients=row.data, vectors=shared.vectors[row.indices])
        table = self._coefficients if self._w is None else self._w
        return replace(shared, pairs=Pairs(len(self.classes_), table, offsets, own))

    def _as_solution(self) -> Solution:
        shared = self._predictor
        pairs = shared.pairs
        assert pairs is not None
        if pairs.classes > 2:
            pairs = replace(pairs, rule="votes and scores" if self.break_ties else "votes")
            return self._solution_with(replace(shared, pairs=pairs), self.certificates_)
        row = dense(pairs.table)[0]
        one = replace(shared, family=Family.CLASSIFIER, offset=float(pairs.offsets[0]), pairs=None)
        one = replace(one, coefficients=row) if self._w is None else replace(one, w=row)
        return self._solution_with(pairs.own.get(0, one))

    def _scores_of(self, X: Matrix) -> Matrix:
        """A column for each pair, positive for its second class."""
        return np.vstack(list(self._predictor.pair_blocks(X)))


class SVC(_PairwiseClassifier):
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
        penalties = None if math.inf == self.C else slack_penalties(Family.CLASSIFIER, self.C, weights)
        together = {} if penalties is None else self._fit_together(points, codes, penalties)
        pairs = pairs_of(len(self.classes_))
        fits = [together.get(pair) or self._fit_pair(points, codes, weights, pair) for pair in pairs]
        self._keep(points, codes, fits)
        if self._w is not None and penalties is not None:
            self._note_rounded_intercepts(points, codes, penalties)
        self.certificate_ = joint_certificate(self.certificates_)
        self._warn_if_short(self.certificates_)
        self._warn_if_constant(*(_CONSTANT if fit.is_constant else None for fit in fits))
        return self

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


class NuSVC(_PairwiseClassifier):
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
        together = self._fit_together(points, codes, weights / weights.max(), partial(_nu_dual, nus))
        together = {pair: fit for pair, fit in together.items() if fit.rho > 0}
        fits = [together.get(pair) or self._fit_pair(points, codes, weights, pair, nus[pair]) for pair in nus]
        self._keep(points, codes, [fit.divided(fit.rho or 1.0) for fit in fits])
        self.rho_ = np.array([fit.rho for fit in fits])
        self.certificate_ = joint_certificate(self.certificates_)
        self._warn_if_short(self.certificates_)
        if flat := [
            f"classes {self._named(pair)}" for pair, fit in zip(nus, fits, strict=True) if not fit.rho
        ]:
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

    def _fit_pair(self, X: Matrix, codes: Indices, weights: Vector, pair: Pair, nu: float) -> PairFit:
        signs, rows = signs_of(codes, pair)
        solution, iterations = self._solve("nu_svc", X, signs, rows, nu=nu, sample_weight=weights)
        return PairFit.of(solution, X, rows, signs, iterations)


def _nu_dual(nus: dict[Pair, float], pair: Classes, signs: Vector, weights: Vector) -> Program:
    """The dual of `nu_svc`. Its offsets are b − ρ and b + ρ."""
    half, groups = nus[pair[0], pair[1]] / 2, (signs < 0).astype(np.int8)
    upper = weights / weights.sum()
    return Program(NO_POINTS, signs, np.zeros(len(signs)), upper, (half, -half), groups=groups)


def _rounded_down(value: float) -> str:
    """To six digits, so that the printed value is feasible too."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 5)
    return f"{math.floor(value / unit * (1 + 1e-14)) * unit:.6g}"
