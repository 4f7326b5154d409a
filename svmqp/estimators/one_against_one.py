"""Several classes from one classifier per pair, in LIBSVM's order: (0, 1), (0, 2), ..., (1, 2), ..."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from svmqp.data.arrays import EPS, Indices, Labels, Matrix, MatrixLike, Sparse, Vector, dense, row_blocks
from svmqp.engine.small_fits import Pair, PairAnswer
from svmqp.errors import InputError, SvmqpError, unknown_name
from svmqp.estimators.base import KernelEstimator
from svmqp.kernels import Linear, Precomputed
from svmqp.kernels.higher_precision import PreciseSum
from svmqp.optimality.certificate import Certificate, enclose
from svmqp.solving.solution import Solution

_CHECKED_CLASSES = 32


@dataclass(frozen=True, eq=False)
class PairFit:
    """What is kept of one pair's solution. Its scores are positive for the pair's second class."""

    support: Indices  # rows of the whole training set
    signed_alpha: Vector
    coefficients: Vector  # of the certified primal point, which may be a hair longer than Σ α_i y_i φ(x_i)
    w: Vector | None
    b: float
    certificate: Certificate
    iterations: int
    # The certified score and its error at each class's first and last point, where loops go wrong.
    probes: list[tuple[float, float]]
    is_constant: bool
    precise: PreciseSum | None = None  # replaces the sum over the support, where that cancels

    @classmethod
    def of(cls, solution: Solution, X: Matrix, rows: Indices, signs: Vector, iterations: int) -> "PairFit":
        """The solution is for these rows of X and of `signs`."""
        support, alpha = solution.support_and_alpha()
        signed = signs[rows[support]] * alpha
        _, point = solution.training("keep")
        assert solution.b is not None
        ends = [rows[signs[rows] == sign][end] for sign in (-1, 1) for end in (0, -1)]
        error = float(point.scores.error.max())
        return cls(
            rows[support],
            signed,
            point.scale * signed,
            solution.w,
            solution.b,
            solution.certificate,
            iterations,
            [(score, error) for score in solution.decision_function(X[ends])],
            solution.is_constant,
            solution.predictor.precise,
        )

    @classmethod
    def of_answer(cls, answer: PairAnswer, first: Indices, second: Indices) -> "PairFit":
        support, verdict = answer.beta.nonzero()[0], answer.verdict
        signed, split = answer.beta[support], len(first)
        return cls(
            np.concatenate([first, second])[support],
            signed,
            verdict.scale * signed,
            answer.w,
            answer.b,
            verdict.certificate,
            answer.rounds,
            [(answer.decisions[at], answer.errors[at]) for at in (0, split - 1, split, -1)],
            answer.is_constant,
        )

    def divided(self, unit: float) -> "PairFit":
        return replace(
            self,
            signed_alpha=self.signed_alpha / unit,
            coefficients=self.coefficients / unit,
            w=None if self.w is None else self.w / unit,
            b=self.b / unit,
            probes=[(score / unit, error / unit) for score, error in self.probes],
            precise=self.precise and self.precise.times(1 / unit),
        )


def pairs_of(classes: int) -> list[Pair]:
    return [(first, second) for first in range(classes) for second in range(first + 1, classes)]


def lay_out(fits: list[PairFit], codes: Indices, classes: int) -> tuple[Indices, Matrix, Sparse]:
    """The support grouped by class, LIBSVM's table of y_i α_i, and a sparse row of coefficients per pair.

    A support vector's column in the table has a row for each other class, in order.
    """
    rows, counts = np.concatenate([fit.support for fit in fits]), [len(fit.support) for fit in fits]
    support = np.bincount(rows).nonzero()[0]
    support = support[codes[support].argsort(kind="stable")]
    place = np.zeros(len(codes), np.intp)
    place[support] = np.arange(len(support))
    columns, (first, second) = place[rows], np.array(pairs_of(classes)).repeat(counts, axis=0).T
    table = np.zeros((classes - 1, len(support)))
    signed = np.concatenate([fit.signed_alpha for fit in fits])
    table[np.where(codes[rows] == first, second - 1, first), columns] = signed
    starts = np.array([0, *counts]).cumsum()
    values = np.concatenate([fit.coefficients for fit in fits])
    return support, table, sparse.csr_array((values, columns, starts), shape=(len(fits), len(support)))


def joint_certificate(certificates: list[Certificate]) -> Certificate:
    """For the sum of the pairs' problems, which is one problem in independent parts."""
    if len(certificates) == 1:
        return certificates[0]
    lower, upper = sum(each.lower for each in certificates), sum(each.upper for each in certificates)
    joint = enclose(lower, upper, sum(each.rounding * abs(each.upper) for each in certificates))
    assumption = next((each.assumption for each in certificates if each.assumption), None)
    # Optima of 0, or of both signs, leave the sum no scale of its own. Each part is then measured by its own.
    gap = min(joint.gap, max(each.gap for each in certificates))
    return Certificate(lower, upper, gap, min(joint.rounding, gap), assumption)


def signs_of(codes: Indices, pair: Pair) -> tuple[Vector, Indices]:
    """+1 for each point of the pair's second class and −1 for the others, and the pair's rows."""
    return np.where(codes == pair[1], 1.0, -1.0), np.flatnonzero(np.isin(codes, pair))


def by_first_class(scores: Matrix, classes: int) -> list[Matrix]:
    """The columns of the pairs (0, ·), then those of (1, ·), and so on."""
    return np.split(scores, np.arange(classes - 1, 1, -1).cumsum(), axis=1)


def tally(groups: Iterable[Matrix], rows: int, classes: int, *, break_ties: bool) -> Matrix:
    """How many of its pairs each class wins. `groups` has the pairs' scores, by their first class.

    Ties are broken by a summed score that is squeezed to within a third of a vote.
    """
    votes, lead = np.zeros((2, rows, classes))
    for first, scores in enumerate(groups):
        won = scores >= 0
        votes[:, first] += (~won).sum(axis=1)
        votes[:, first + 1 :] += won
        if break_ties:
            lead[:, first] -= scores.sum(axis=1)
            lead[:, first + 1 :] += scores
    return votes + lead / (3 * (1 + np.abs(lead)))


class OneAgainstOne(ClassifierMixin, KernelEstimator):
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


class PairwiseClassifier(OneAgainstOne):
    """What SVC and NuSVC share: LIBSVM's attributes, and the scores of every pair."""

    _precise: tuple[tuple[int, PreciseSum], ...] = ()  # the pairs that score with 31 digits, by number

    def decision_function(self, X: MatrixLike) -> Matrix:
        """One score for two classes. Otherwise one for each class ("ovr"), or for each pair ("ovo")."""
        points = self._read_points(X)
        if len(self.classes_) == 2:
            return self._scores_of(points)[:, 0]
        if self.decision_function_shape == "ovo":
            return -self._scores_of(points)
        return np.vstack(list(self._tallies(points, break_ties=True)))

    def predict(self, X: MatrixLike) -> Labels:
        """The class that wins the most pairs."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        tallies = self._tallies(self._read_points(X), break_ties=self.break_ties)
        winners = np.concatenate([votes.argmax(axis=1) for votes in tallies])
        return self.classes_[winners]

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

    def _keep(self, X: Matrix, codes: Indices, fits: list[PairFit]) -> None:
        support, table, self._coefficients = lay_out(fits, codes, len(self.classes_))
        self._keep_support(X, support, self._sign * table + 0.0)
        self._w: Matrix = np.array([fit.w for fit in fits]) if isinstance(self._kernel, Linear) else None
        self._precise = tuple((at, fit.precise) for at, fit in enumerate(fits) if fit.precise is not None)
        self.n_support_ = np.bincount(codes[support], minlength=len(self.classes_)).astype(np.int32)
        self.intercept_ = self._sign * np.array([fit.b for fit in fits])
        self.n_iter_ = np.array([fit.iterations for fit in fits], np.int32)
        self.certificates_ = [fit.certificate for fit in fits]
        self._require_certified_scores(X, codes, fits)

    def _require_certified_scores(self, X: Matrix, codes: Indices, fits: list[PairFit]) -> None:
        """The model as it is stored, with the kernel's plain formula, must give the certified scores."""
        count = len(self.classes_)
        classes = range(0, count, count // _CHECKED_CLASSES + 1)
        points = X[np.concatenate([(codes == code).nonzero()[0][[0, -1]] for code in classes])]
        scores = self._scores_of(points).tolist()
        lost = 0.0 if self._w is None else EPS * float((abs(points) @ np.abs(self._w).T).max())
        for column, ((a, b), fit) in enumerate(zip(pairs_of(count), fits, strict=True)):
            if len(fit.support) and (fit.signed_alpha[0] > 0) != (codes[fit.support[0]] == b):
                raise _fault("its two classes have changed places")
            for code, end, (certified, error) in zip((a, a, b, b), (0, 1, 0, 1), fit.probes, strict=True):
                if code in classes:
                    found = scores[2 * classes.index(code) + end][column]
                    if not abs(found - certified) <= 1e-10 * (1 + abs(certified)) + 1000 * (error + lost):
                        raise _fault(f"a point has the score {found:.12g}, not {certified:.12g}")

    def _tallies(self, X: Matrix, *, break_ties: bool) -> Iterator[Matrix]:
        """The votes, for a block of rows at a time: 200 classes give each row 19,900 scores."""
        classes = len(self.classes_)
        for scores in self._score_blocks(X):
            yield tally(by_first_class(scores, classes), len(scores), classes, break_ties=break_ties)

    def _scores_of(self, X: Matrix) -> Matrix:
        return np.vstack(list(self._score_blocks(X)))

    def _score_blocks(self, X: Matrix) -> Iterator[Matrix]:
        """A column for each pair, positive for its second class. The pairs share their kernel values."""
        width = max(len(self.intercept_), len(self.support_) if self._w is None else 0)
        for rows in row_blocks(X.shape[0], width):
            with np.errstate(over="ignore", invalid="ignore"):
                if self._w is not None:
                    products = X[rows] @ self._w.T
                else:
                    products = (self._coefficients @ self._values(X[rows]).T).T
                for at, precise in self._precise:
                    products[:, at] = precise(X[rows])
            if (lost := np.isnan(products).any(axis=1)).any():
                raise InputError(f"The score of row {rows.start + lost.argmax()} of X overflows.")
            yield products + self._sign * self.intercept_

    def _values(self, points: Matrix) -> Matrix:
        if isinstance(self._kernel, Precomputed):
            return dense(points[:, self.support_])
        vectors = self.support_vectors_
        return self._kernel.matrix(points, sparse.csr_array(vectors) if self._sparse else vectors)


def _fault(what: str) -> SvmqpError:
    return SvmqpError(f"The fit failed its last check: {what}. This is a fault in svmqp, not in your input.")
