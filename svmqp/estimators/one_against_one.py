"""scikit-learn's attributes and scores, for several classes from one classifier for each pair."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from svmqp.data.arrays import Indices, Labels, Matrix, MatrixLike, Vector, dense
from svmqp.engine.small_fits import Pair
from svmqp.errors import InputError, unknown_name
from svmqp.estimators.base import KernelEstimator
from svmqp.kernels import Linear, Precomputed
from svmqp.kernels.higher_precision import PreciseSum
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import Pairs, Predictor, pairs_of
from svmqp.solving.one_against_one import PairFit, fault, lay_out, require_certified_scores
from svmqp.solving.solution import Solution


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
