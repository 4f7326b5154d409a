"""What the estimators share: reading their input, calling the solver, and the common attributes."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from svmqp.data.arrays import (
    Indices,
    Labels,
    LabelsLike,
    Matrix,
    MatrixLike,
    Vector,
    VectorLike,
    as_positive,
    common_frame,
    is_sparse,
    row_blocks,
)
from svmqp.data.labels import read_weights
from svmqp.engine.control import Control
from svmqp.engine.small_fits import Answer, solve_small, suits
from svmqp.errors import InputError, NotConvergedError, SvmqpWarning, unknown_name
from svmqp.formulations.keywords import (
    on_rows,
    price_parameters,
    read_formulation,
    read_task,
    with_fixed_defaults,
)
from svmqp.formulations.table import Formulation
from svmqp.kernels import FunctionKernel, Gaussian, Kernel, Linear, Polynomial, Precomputed, as_kernel
from svmqp.kernels.sample import require_usable_size
from svmqp.kernels.space import Space, space_of
from svmqp.optimality.certificate import Certificate, midpoint
from svmqp.optimality.families import Family, Form, Geometry, Level
from svmqp.optimality.predictor import Predictor
from svmqp.optimality.program import Program
from svmqp.optimality.recovery import Accuracy
from svmqp.solving.one_against_one import fault
from svmqp.solving.refits import usable_best
from svmqp.solving.solution import Solution
from svmqp.solving.solve import gap_display, read_control, solve_task, why_constant

KernelLike: TypeAlias = str | Kernel | Callable[..., ArrayLike]

NO_LABELS = "no_validation"  # as `validate_data` spells it
_NAMES = ("linear", "poly", "rbf", "precomputed")
_NOT_CONVEX = "is not positive semidefinite, so the problem is not convex and no answer could be certified"


class Model(NamedTuple):
    """What a regression or a detector keeps of its fit."""

    support: Indices
    alpha: Vector  # signed, in a regression
    predictor: Predictor
    certificate: Certificate
    stretch: float  # the certified w over the one that α gives
    geometry: Geometry  # such as b, ρ or the radius
    iterations: int
    constant_reason: str | None = None

    @classmethod
    def of(cls, solution: Solution, iterations: int, rows: Indices | None = None) -> "Model":
        """The solution is for these rows."""
        support, alpha = solution.support_and_alpha()
        support = support if rows is None else rows[support]
        stretch = solution.point.scale if solution.point else 1.0
        geometry = {name: getattr(solution, name) for name in ("b", "epsilon", "rho", "center", "radius")}
        predictor, certificate, reason = solution.predictor, solution.certificate, constant_reason(solution)
        return cls(support, alpha, predictor, certificate, stretch, geometry, iterations, reason)


class KernelEstimator(BaseEstimator):
    certificate_: Certificate

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        tags.input_tags.sparse = not self._is_precomputed
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    @property
    def kernel_(self) -> Kernel:
        """The kernel of the fit, with gamma="scale" or "auto" worked out."""
        check_is_fitted(self)
        return self._kernel

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `svmqp.load` and `svmqp predict` read. It holds no code."""
        check_is_fitted(self)
        solution = self._as_solution()
        names = tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        replace(
            solution, feature_names=names, predictor=replace(solution.predictor, feature_names=names)
        ).save(path)

    def _as_solution(self) -> Solution:
        return self._solution_with(self._predictor)

    def _solution_with(self, predictor: Predictor, certificates: Sequence[Certificate] = ()) -> Solution:
        """The fitted attributes hold no α or slack for each point. `certificates` are the pairs'."""
        numbers = {
            name: v for name, v in self.get_params(deep=False).items() if name in ("C", "nu", "epsilon")
        }
        return Solution(
            formulation=type(self).__name__,
            family=predictor.family,
            kernel=predictor.kernel,
            parameters={name: v for name, v in numbers.items() if v is not None} | {"standardize": False},
            solver="svmqp",
            objective=self.certificate_.upper,
            certificate=self.certificate_,
            certificates=tuple(certificates) or None,
            alpha=None,
            support=None,
            slack=np.empty(0),
            classes=tuple(self.classes_.tolist()) if predictor.family.has_labels else None,
            predictor=predictor,
            primal_variables={},
        )

    @property
    def _is_precomputed(self) -> bool:
        kernel = self.kernel
        return isinstance(kernel, Precomputed) or (isinstance(kernel, str) and kernel == "precomputed")

    def _read_training(
        self, X: MatrixLike, y: LabelsLike, sample_weight: VectorLike | None
    ) -> tuple[Matrix, Labels, Vector]:
        """Validate the data, and settle the kernel. y is NO_LABELS for a detector."""
        self.__dict__.pop("certificate_", None)  # a fit that fails must not leave half of the last model
        # A kernel matrix is checked to the precision that it came in.
        dtype = [np.float64, np.float32] if self._is_precomputed else np.float64
        checked = self._validated(X, y, dtype=dtype, reset=True)
        points, labels = checked if isinstance(checked, tuple) else (checked, np.empty(0))
        m = points.shape[0]
        if self._is_precomputed and points.shape != (m, m):
            raise InputError(f"A precomputed kernel matrix must be square, but X has shape {points.shape}.")
        self._sparse = is_sparse(points)
        if self._sparse:
            points = sparse.csr_array(points, copy=True)
            points.sum_duplicates()
        else:  # a frame's values lie by column, and sums in another order have other last bits
            points = np.ascontiguousarray(points)
        if not self._is_precomputed:
            require_usable_size(max(points.max(), -points.min()))  # before gamma="scale" squares the values
        weights = read_weights(np.full(m, sample_weight) if np.isscalar(sample_weight) else sample_weight, m)
        self.sample_weight_ = None if sample_weight is None else weights
        if is_sparse(X) and callable(self.kernel) and not isinstance(self.kernel, Kernel | type):
            self._kernel = given_sparse(self.kernel, type(X), points)
        else:
            self._kernel = read_kernel(self.kernel, self.degree, self.gamma, self.coef0, points, weights)
        return points, labels, weights

    def _read_points(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self)
        points = self._validated(X, NO_LABELS, dtype=np.float64, reset=False)
        return sparse.csr_array(points) if is_sparse(points) else points

    def _validated(self, X: MatrixLike, y: LabelsLike, *, dtype: object, reset: bool) -> Matrix:
        """X, or X and y. scikit-learn's checks take as long as a small fit, so clean arrays pass by them."""
        clean = type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and X.size > 0
        if isinstance(y, str):
            clean = clean and y == NO_LABELS
        else:
            clean = (
                clean
                and type(y) is np.ndarray
                and y.shape == np.asarray(X).shape[:1]
                and (y.dtype.kind in "biuU" or (y.dtype == np.float64 and bool(np.isfinite(y).all())))
            )
        if clean and np.isfinite(np.asarray(X)).all():
            if not reset:
                return validate_data(self, X, y, reset=False, skip_check_array=True)
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = np.asarray(X).shape[1]
            return X if isinstance(y, str) else (X, y)
        several = {"multi_output": True} if self._takes_targets(y) else {}
        return validate_data(
            self, common_frame(X), y, reset=reset, accept_sparse="csr", dtype=dtype, **several
        )

    def _takes_targets(self, y: LabelsLike) -> bool:
        """Whether y is a table of several targets, and this estimator can fit one."""
        return False

    def _control(self) -> Control:
        unlimited = isinstance(self.max_iter, Integral) and self.max_iter == -1
        return read_control(
            tol=self.tol,
            max_iter=None if unlimited else self.max_iter,
            cache_mb=as_positive(self.cache_size, "cache_size"),
        )

    def _solve(
        self,
        name: str | Formulation,
        X: Matrix,
        y: Labels | None = None,
        rows: Indices | None = None,
        /,
        **keywords: object,
    ) -> tuple[Solution, int]:
        """The certified solution on these `rows`, and the engine's count of iterations.

        Its multipliers follow `rows`, but it scores points in the form of X. Follow it with `_warn_if_short`.
        """
        control, formulation, m = self._control(), read_formulation(name), X.shape[0]
        if rows is not None and not np.array_equal(rows, np.arange(m)):
            X = X[np.ix_(rows, rows)] if self._is_precomputed else X[rows]
            y, keywords = None if y is None else y[rows], on_rows(keywords, rows, m)
        keywords = with_fixed_defaults(formulation, keywords, X.shape[0])
        task = read_task(formulation, X, y, keywords | {"kernel": self._kernel})
        try:
            with gap_display(task.formulation, control, enabled=bool(self.verbose)):
                solution = solve_task(task, "auto", control, engine_first=True)
        except NotConvergedError as failure:
            if (best := usable_best(failure)) is None:
                message = self._shortfall(failure.gap, stopped=control.stopped_by is not None)
                raise NotConvergedError(message, failure.best, failure.gap) from None
            solution = best
        if self.verbose:
            print(solution)
        if rows is not None and (columns := solution.predictor.columns) is not None:  # a precomputed kernel's
            predictor = replace(solution.predictor, columns=rows[columns], n_features=m)
            solution = replace(solution, predictor=predictor)
        # The starting point counts, as it may already be the answer.
        return solution, max(control.iterations, 1)

    def _solve_small(
        self, family: Family, X: Matrix, weights: Vector, program_of: Callable[[Space, Indices], Program]
    ) -> Model | None:
        """By the method for small fits, if it certifies the program on the rows that have weight.

        Reading a formulation and putting its answer back would take ten times as long as this solve.
        """
        if self.verbose or not suits(self._kernel):
            return None
        rows, kernel = np.flatnonzero(weights), self._kernel
        X = X if len(rows) == len(weights) else X[rows]
        space = space_of(kernel, X, centre=family.can_move)
        with np.errstate(all="ignore"):
            answer = solve_small(program := program_of(space, rows), self._control())
        if answer is None:
            return None
        point, support = answer.point, np.flatnonzero(answer.beta)
        offsets = tuple(map(midpoint, point.intervals))
        origin, alpha = getattr(space, "origin", None), answer.beta[support]
        terms: dict[str, Any] = {"w": point.w, "origin": origin}
        if point.w is None:
            terms = {"coefficients": point.scale * alpha, "vectors": X[support]}
        level = Level(point.w, point.scores.norm_squared, (answer.b, answer.b), origin)
        if family.is_detector:
            accuracy = Accuracy.of(program, point, offsets)
            terms["boundary"] = family.scale * accuracy.boundary(program, point)
            level = replace(level, rounding=accuracy.rounding)
        predictor, geometry = Predictor(family, kernel, X.shape[1], answer.b, **terms), family.geometry(level)
        if len(offsets) == 2:  # they are b ± ε
            geometry["epsilon"] = (offsets[0] - offsets[1]) / 2
        _require_certified_scores(predictor, X, space, answer)
        certificate = Form("", family).bounds(point.certificate)
        return Model(rows[support], alpha, predictor, certificate, point.scale, geometry, answer.rounds)

    def _warn_if_short(self, certificates: Sequence[Certificate]) -> None:
        """One warning a fit, once the model is whole."""
        gap = max(certificate.gap for certificate in certificates)
        if gap > self.tol:
            message = self._shortfall(gap, stopped=0 < self.max_iter <= np.max(self.n_iter_))
            kept = "The model can be used, and certificate_ has its true gap."
            warnings.warn(f"{message} {kept}", ConvergenceWarning, stacklevel=3)

    def _warn_if_constant(self, *reasons: str | None) -> None:
        """There is a reason for each solution that is a constant. One such pair of many classes is normal."""
        if reasons[0] and all(reasons):
            warnings.warn(reasons[0], SvmqpWarning, stacklevel=3)

    def _shortfall(self, gap: float, *, stopped: bool) -> str:
        """What was reached, with advice that names only this estimator's parameters."""
        reached = f"reached a gap of {gap:.1e}, not tol={self.tol:g}" if gap < np.inf else "found no answer"
        if stopped:
            advice = [f"raise max_iter={self.max_iter}"]
        else:
            advice = [] if self._is_precomputed else ["scale X with StandardScaler"]
            if (C := self.get_params().get("C")) is not None:
                advice.append("use a finite C" if np.isinf(C) else "lower C")
            if getattr(self, "class_weight", None) is not None or self.sample_weight_ is not None:
                advice.append("use less extreme weights")
            if self.kernel in ("poly", "polynomial"):
                advice.append("lower gamma or degree")
        if gap < 0.05:
            advice.append(f"set tol={1.5 * gap:.0e}")
        return f"{type(self).__name__} {reached}. You can {', or '.join(advice or ['scale the kernel'])}."

    def _keep_support(self, X: Matrix, support: Indices, dual_coef: Matrix) -> None:
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self._is_precomputed else self._like_input(X[support])
        self.dual_coef_ = self._like_input(dual_coef)
        self.shape_fit_, self.fit_status_ = X.shape, 0

    def _like_input(self, matrix: Matrix) -> Matrix:
        """scikit-learn's attributes are sparse when the training data were."""
        if not self._sparse:
            return matrix
        as_array = get_config().get("sparse_interface") == "sparray"
        return (sparse.csr_array if as_array else sparse.csr_matrix)(matrix)

    def _read_only(self, matrix: Matrix) -> Matrix:
        """For an attribute that is computed on demand, so that a change to it would be lost in silence."""
        matrix = self._like_input(matrix)
        (matrix.data if is_sparse(matrix) else matrix).flags.writeable = False
        return matrix

    def _require_linear(self, attribute: str) -> None:
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear):
            raise AttributeError(f"{attribute} exists only under the linear kernel.")


def _require_certified_scores(predictor: Predictor, X: Matrix, space: Space, answer: Answer) -> None:
    """The model as it is stored, with the kernel's plain formula, must give the certified scores."""
    probes, family = [0, len(space) // 2, len(space) - 1], predictor.family
    own = space.diagonal[probes] if family.is_sphere else 0.0
    found, certified = predictor.block_scores(X[probes], None), family.score(answer.decisions[probes], own)
    error = 1e-10 * (np.abs(certified) + abs(answer.b) + own) + 1000 * answer.point.scores.error[probes]
    for at in np.flatnonzero(~(np.abs(found - certified) <= error)):
        raise fault(f"a point has the score {found[at]:.12g}, not {certified[at]:.12g}")


def slack_penalties(family: Family, C: object, weights: Vector) -> Vector:
    """The u_i of scikit-learn's C, which is not divided by m."""
    return price_parameters(family, weights.sum(), C=C, reduction="sum")["price"] * weights


def constant_reason(solution: Solution) -> str | None:
    if solution.is_constant and solution.family.is_detector:  # in the estimators' names
        return "w = 0: the data surround the origin, so nothing is an anomaly. Use SVDD or kernel='rbf'."
    return why_constant(solution) if solution.is_constant else None


# From scikit-learn's kernel parameters to a kernel.


def read_kernel(
    kernel: object, degree: int, gamma: object, coef0: float, X: Matrix, weights: Vector
) -> Kernel:
    """As in scikit-learn, a kernel takes the parameters that it has, so that one grid can hold several."""
    if callable(kernel):
        return as_kernel(kernel, X)
    match kernel if isinstance(kernel, str) else None:
        case "linear":
            return Linear()
        case "precomputed":
            return Precomputed()
        case "rbf" | "gaussian":
            return Gaussian(gamma=_gamma(gamma, X, weights))
        case "poly" | "polynomial":
            if isinstance(coef0, Real) and float(coef0) < 0:
                raise InputError(f"The polynomial kernel with coef0 < 0 {_NOT_CONVEX}.")
            return Polynomial(degree, as_positive(coef0, "coef0", or_zero=True), _gamma(gamma, X, weights))
        case "sigmoid":
            raise InputError(f"The sigmoid kernel {_NOT_CONVEX}. Use kernel='rbf'.")
    raise unknown_name("kernel", kernel, _NAMES)


def given_sparse(function: Callable[..., ArrayLike], container: type, X: Matrix) -> Kernel:
    """A function gets sparse X in the class that it came in. One that cannot take that gets dense rows."""
    kernel = FunctionKernel(function, takes_tables=True, container=container)
    try:
        # Two unlike sizes, so that a function of two points does not fit by accident.
        kernel.matrix(X[np.arange(2) % X.shape[0]], X[np.arange(3) % X.shape[0]])
    except InputError:
        return as_kernel(function, X)
    return kernel


def _gamma(gamma: object, X: Matrix, weights: Vector) -> float:
    if gamma is None or (isinstance(gamma, str) and gamma not in ("scale", "auto")):
        raise InputError(f"gamma must be 'scale', 'auto' or a positive number, not {gamma!r}.")
    if not isinstance(gamma, str):
        return as_positive(gamma, "gamma")
    if gamma == "auto":
        return 1 / X.shape[1]
    variance = _variance(X, weights / weights.sum())
    return 1 / (X.shape[1] * variance) if variance > 0 else 1.0


def _variance(X: Matrix, shares: Vector) -> float:
    """Of all the cells together, each row counting for its share."""
    m, d = X.shape
    mean = float((shares @ X).sum()) / d
    if is_sparse(X):
        stored = np.diff(X.indptr)
        squares = np.repeat(shares, stored) @ (X.data - mean) ** 2 + shares @ (d - stored) * mean**2
    else:
        squares = sum((shares[block] @ (X[block] - mean) ** 2).sum() for block in row_blocks(m, d))
    # Constant data leave only the rounding of their mean.
    return float(squares) / d if squares / d > (1e-14 * mean) ** 2 else 0.0
