"""Many classes from one classifier for each pair. `solve` and the estimators share all but `PairsRoute`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from svmqp.data.arrays import EPS, Indices, Matrix, Sparse, Vector, is_sparse
from svmqp.engine.control import Control
from svmqp.engine.small_fits import Answer, Classes, Pair, ProgramOf, soft_margin, solve_pairs
from svmqp.errors import InputError, NotConvergedError, NotSeparableError, SvmqpError, keyword
from svmqp.formulations.keywords import on_rows, require_divisible, task_on
from svmqp.formulations.table import Formulation
from svmqp.kernels import Kernel, Linear
from svmqp.kernels.higher_precision import PreciseSum
from svmqp.optimality.certificate import Certificate, enclose, midpoint
from svmqp.optimality.families import Family, Level
from svmqp.optimality.predictor import Pairs, Predictor, pairs_of
from svmqp.optimality.task import Task, Variables
from svmqp.solving.refits import usable_best
from svmqp.solving.solution import Solution

_CHECKED_CLASSES = 32
# These share the program that `solve_pairs` solves. Each has the value of one of its two bounds.
_SOFT_MARGINS = {"soft_margin": "upper", "hinge": "upper", "dual": "lower", "kernel_dual": "lower"}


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
    slack: Vector | None = None  # 1 − y f(x) over the support, from the method for small problems
    rho: float = 0.0  # of `nu_svc`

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
            rho=max(solution.rho or 0.0, 0.0),
        )

    @classmethod
    def of_answer(cls, answer: Answer, first: Indices, second: Indices) -> "PairFit":
        support, point, decisions = answer.beta.nonzero()[0], answer.point, answer.decisions
        signed, split = answer.beta[support], len(first)
        rows = np.concatenate([first, second])[support]
        return cls(
            rows,
            signed,
            point.scale * signed,
            point.w,
            answer.b,
            point.certificate,
            answer.rounds,
            [(decisions[at], point.scores.error[at]) for at in (0, split - 1, split, -1)],
            is_constant=False,  # that method does not accept w = 0
            slack=1 - np.sign(signed) * decisions[support],
            rho=(midpoint(point.intervals[-1]) - midpoint(point.intervals[0])) / 2,  # two offsets are b ∓ ρ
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


def fit_together(
    kernel: Kernel,
    X: Matrix,
    codes: Indices,
    penalties: Vector,
    control: Control,
    program_of: ProgramOf = soft_margin,
) -> dict[Classes, PairFit]:
    """The pairs that the method for small fits certifies. A point with the code −1 is left out."""
    members = [(codes == code).nonzero()[0] for code in range(codes.max() + 1)]
    order, sizes = np.concatenate(members), [len(rows) for rows in members]
    answers = solve_pairs(kernel, X, order, sizes, penalties[order], control, program_of)
    return {(a, b): PairFit.of_answer(answer, members[a], members[b]) for (a, b), answer in answers.items()}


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


def require_certified_scores(predictor: Predictor, X: Matrix, codes: Indices, fits: list[PairFit]) -> None:
    """The model as it is stored, with the kernel's plain formula, must give the certified scores."""
    assert predictor.pairs is not None
    count, lost = predictor.width, 0.0
    classes = range(0, count, count // _CHECKED_CLASSES + 1)
    points = X[np.concatenate([(codes == code).nonzero()[0][[0, -1]] for code in classes])]
    diagonal = np.zeros(points.shape[0]) if predictor.needs_given_diagonal else None
    scores = np.vstack(list(predictor.pair_blocks(points, diagonal))).tolist()
    if isinstance(predictor.kernel, Linear):
        lost = EPS * float((abs(points) @ np.abs(predictor.pairs.table).T).max())
    for column, ((a, b), fit) in enumerate(zip(pairs_of(count), fits, strict=True)):
        for code, end, (certified, error) in zip((a, a, b, b), (0, 1, 0, 1), fit.probes, strict=False):
            if code in classes:
                found = scores[2 * classes.index(code) + end][column]
                if not abs(found - certified) <= 1e-10 * (1 + abs(certified)) + 1000 * (error + lost):
                    raise fault(f"a point has the score {found:.12g}, not {certified:.12g}")


def fault(what: str) -> SvmqpError:
    return SvmqpError(f"The fit failed its last check: {what}. This is a fault in svmqp, not in your input.")


def pair_task(task: Task, pair: Pair) -> tuple[Task, Indices]:
    """The task on two of the classes, and its rows. Each point keeps the penalty that it has in the whole."""
    sample, form, m = task.sample, task.form, len(task.sample)
    assert isinstance(form, Formulation)
    assert sample.classes is not None
    signs, rows = signs_of(_codes(task), pair)
    classes = tuple(sample.classes[code] for code in pair)
    part = replace(sample.subset(rows), signs=signs[rows], targets=None, classes=classes)
    given = on_rows(task.parameters, rows, m)
    if form.user is None:
        given |= {"C": given["price"], "reduction": "sum"} if "C" in given else {}
        if "class_weight" in given:  # "balanced" has counted all the classes
            labels, factors = task.sample.classes or (), task.parameters["class_weight"]
            given["class_weight"] = {labels[at]: factors[at] for at in pair}
        given |= {} if task.membership is None else {"membership": task.membership[rows]}
    return task_on(form, part, **given), rows


def _codes(task: Task) -> Indices:
    return np.where(task.sample.weights > 0, task.sample.y, -1).astype(np.intp)


@dataclass(eq=False)
class PairsRoute:
    """Solves a task that `is_pairwise`. `solve_task` solves the task of one pair."""

    task: Task
    solve_task: Callable[..., Solution]
    # Of the pairs that were solved one by one: each solution without its points, and its rows.
    solved: dict[Pair, tuple[Solution, Indices]] = field(default_factory=dict)
    own: dict[Pair, Predictor] = field(default_factory=dict)
    shortfall: str | None = None  # of the first pair that missed tol

    def solve(
        self, solver: str, control: Control, start: Vector | None = None, *, engine_first: bool = True
    ) -> Solution:
        """The engine is always first, as the pairs are many. `time_limit` is for them all."""
        task, sample, form = self.task, self.task.sample, self.task.form
        assert isinstance(form, Formulation)
        require_divisible(form, sample, task.parameters)
        is_soft = form.user is None and form.name in _SOFT_MARGINS and solver in ("auto", "engine")
        is_centred = isinstance(sample.kernel, Linear) and not is_sparse(sample.X)
        origin = np.average(sample.X, 0, sample.weights) if is_centred else None
        X = sample.X if origin is None else sample.X - origin
        together = fit_together(sample.kernel, X, _codes(task), task.penalty, control) if is_soft else {}
        fits = [
            together.get(pair) or self._fit(pair, self._solution(pair, solver, control), origin)
            for pair in pairs_of(len(sample.classes or ()))
        ]
        solution = self._joined(fits, self._predictor(fits, origin))
        if self.shortfall is not None:
            raise NotConvergedError(self.shortfall, solution, max(fit.certificate.gap for fit in fits))
        return solution

    def _solution(self, pair: Pair, solver: str, control: Control) -> Solution:
        labels, rows = self.task.sample.classes or (), signs_of(_codes(self.task), pair)[1]
        where = f"For classes {labels[pair[0]]!r} and {labels[pair[1]]!r}:"
        try:
            task = pair_task(self.task, pair)[0]
            solution = self.solve_task(task, solver, replace(control, memory=None), engine_first=True)
        except NotSeparableError as error:
            weights = np.zeros(len(self.task.sample))
            weights[rows] = error.witness.weights
            raise NotSeparableError(f"{where} {error}", replace(error.witness, weights=weights)) from None
        except NotConvergedError as error:
            if (best := usable_best(error)) is None:
                raise NotConvergedError(f"{where} {error}", None, error.gap) from None
            solution, self.shortfall = best, self.shortfall or f"{where} {error}"
        except InputError as error:
            hint = ""
            if getattr(self.task.form, "user", None) is not None:
                many, real = (keyword("task", name) for name in ("multiclass", "regression"))
                hint = f" If y holds real targets, set {real}. For a primal of many classes, set {many}."
            raise InputError(f"{where} {error}{hint}") from error
        self.solved[pair] = replace(solution, task=None, point=None), rows
        return solution

    def _fit(self, pair: Pair, solution: Solution, origin: Vector | None) -> PairFit:
        """Its row of the table if its score is one plane over the training points, or else an empty row."""
        X, rows, none = self.task.sample.X, self.solved[pair][1], np.empty(0)
        own = replace(solution.predictor, standardization=None, feature_names=None, encoder=None)
        if own.columns is not None:
            own = replace(own, columns=rows[own.columns], n_features=X.shape[1])
        if own.width > 1 and own.mixed is not None and own.mixed.predict is None:
            fact = f"The score of {solution.formulation} has {own.width} columns"
            own = replace(own, refusal=f"{fact}, and a pair of classes needs one or predict=.")
        support = rows[:0] if solution.support is None or own.w is not None else rows[solution.support]
        is_plane = not (own.needs_diagonal or own.mixed or own.precise or own.refusal)
        if own.coefficients is not None:
            assert solution.task is not None
            is_plane &= len(own.coefficients) == len(support) and not solution.task.more_points
        if not is_plane:
            self.own[pair], w = own, np.zeros(X.shape[1]) if isinstance(own.kernel, Linear) else None
            return PairFit(rows[:0], none, none, w, 0.0, solution.certificate, 0, [], False)
        b, coefficients = own.offset, none if own.coefficients is None else own.coefficients
        if own.w is not None:
            b += float(np.sum(own.w * (_or_zero(origin) - _or_zero(own.origin))))
        codes = _codes(self.task)[rows]
        ends = X[[rows[codes == code][end] for code in pair for end in (0, -1)]]
        scores = own.scores(ends)
        error = 1e-9 * max(float(np.abs(scores).max()), abs(b)) + EPS * float(np.abs(coefficients).sum())
        probes = [(score, error) for score in scores]
        return PairFit(support, coefficients, coefficients, own.w, b, solution.certificate, 0, probes, False)

    def _predictor(self, fits: list[PairFit], origin: Vector | None) -> Predictor:
        sample, codes, k = self.task.sample, _codes(self.task), len(self.task.sample.classes or ())
        predictor = Predictor(Family.ONE_AGAINST_ONE, sample.kernel, sample.X.shape[1], 0.0, origin=origin)
        if isinstance(sample.kernel, Linear):
            table = np.array([fit.w for fit in fits])
        else:
            support, _, table = lay_out(fits, codes, k)
            predictor = (
                replace(predictor, columns=support)
                if sample.is_precomputed
                else replace(predictor, vectors=sample.X[support])
            )
        own = {at: self.own[pair] for at, pair in enumerate(pairs_of(k)) if pair in self.own}
        refusal = next((each.refusal for each in own.values() if each.refusal), None)
        pairs = Pairs(k, table, np.array([fit.b for fit in fits]), own)
        predictor = replace(predictor, pairs=pairs, refusal=refusal)
        if refusal is None:
            require_certified_scores(predictor, sample.X, codes, fits)
        return replace(
            predictor,
            standardization=sample.standardization,
            feature_names=sample.feature_names,
            encoder=sample.encoder,
        )

    def _joined(self, fits: list[PairFit], predictor: Predictor) -> Solution:
        """The objective, and each point's α and slack, are sums over the pairs."""
        task, sample = self.task, self.task.sample
        (alpha, slack), objective, variables = np.zeros((2, len(sample))), 0.0, []
        membership = np.ones(len(sample))
        for pair, fit in zip(pairs_of(predictor.width), fits, strict=True):
            if pair in self.solved:
                solution, rows = self.solved[pair]
                alpha[rows] += 0 if solution.alpha is None else solution.alpha
                slack[rows] += solution.slack
                membership[rows] = 1 if solution.membership is None else solution.membership
                objective += solution.objective
                found = solution.variables.items()
                variables.append({n: v for n, v in found if n in ("w", "c") or np.shape(v)[:1] != rows.shape})
            else:
                assert fit.slack is not None
                size = np.abs(fit.signed_alpha)
                alpha[fit.support] += size
                pays = (size >= task.penalty[fit.support]) & (fit.slack > fit.certificate.gap)
                slack[fit.support[pays]] += fit.slack[pays]
                objective += getattr(fit.certificate, _SOFT_MARGINS[task.formulation])
                variables.append(_plane(fit, predictor))
        alone = [solution for solution, _ in self.solved.values()]
        has_alpha = all(solution.alpha is not None for solution in alone)
        solvers = [solution.solver for solution in alone] + ["engine"] * (len(alone) < len(fits))
        certificates, parameters = [fit.certificate for fit in fits], dict(task.parameters)
        if "C" not in parameters and getattr(task.form, "user", None) is None:
            parameters.pop("price", None)  # under ν it differs from pair to pair
        return Solution(
            formulation=task.formulation,
            family=Family.ONE_AGAINST_ONE,
            kernel=sample.kernel,
            parameters=parameters | {"standardize": sample.standardization is not None},
            solver=" and ".join(sorted(set(solvers))),
            objective=objective,
            certificate=joint_certificate(certificates),
            certificates=tuple(certificates),
            alpha=alpha if has_alpha else None,
            support=np.flatnonzero(alpha) if has_alpha else None,
            slack=slack,
            classes=sample.classes,
            feature_names=sample.feature_names,
            membership=membership if alone and alone[0].membership is not None else None,
            predictor=predictor,
            primal_variables=_stacked(variables),
            substitution=alone[0].substitution if alone else None,
            task=task,
        )


def _or_zero(origin: Vector | None) -> Vector | float:
    return 0.0 if origin is None else origin


def _plane(fit: PairFit, predictor: Predictor) -> Variables:
    """w and b in the user's coordinates."""
    level = Level(fit.w, 0.0, (fit.b, fit.b), predictor.origin, predictor.standardization)
    w, (b, _) = level.hyperplane()
    return {"b": b} if w is None else {"w": w, "b": b}


def _stacked(variables: list[Variables]) -> Variables:
    """Those that every pair has in one shape, with a row for each pair."""
    return {
        name: np.array([each[name] for each in variables])
        for name, first in variables[0].items()
        if all(name in each and np.shape(each[name]) == np.shape(first) for each in variables)
    }
