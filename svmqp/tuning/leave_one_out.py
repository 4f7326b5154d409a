"""Leave-one-out: each point, or each group, is scored by a model that was trained on all the others.

These are the models that any other folds would give. Where many of them are one problem less a point, that
problem is solved once, and only the points that matter to it are refitted. Every fold needs its own fit where
a point's leaving changes the others: their scaling, a default that follows them, or a user's function.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from svmqp.data.arrays import Dense, Indices, Label, Labels, Mask, Matrix, Vector
from svmqp.errors import InputError, NotConvergedError, NotSeparableError
from svmqp.formulations.keywords import on_rows, priced_task, task_on
from svmqp.kernels import Kernel
from svmqp.kernels.sample import Sample
from svmqp.optimality.predictor import by_first_class, pairs_of, tally
from svmqp.optimality.task import Task
from svmqp.solving.one_against_one import pair_task
from svmqp.solving.refits import may_matter, parameters_for, refits, scores_on, usable_fit
from svmqp.tuning.folds import Plan, score_folds
from svmqp.tuning.jobs import Stop, run_jobs
from svmqp.tuning.scores import Fitted, Judge
from svmqp.tuning.splits import Split, read_groups

_POINTS_IN_A_JOB, _MOST_JOBS = 600, 8  # each job that shares a problem solves it for itself
_FOLDS_IN_A_JOB = 16
_FAR = 1e300  # stands for an infinite score, which scikit-learn's metrics refuse


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Each point as it is seen by the model that was trained without it.

    Attributes
    ----------
    rows : ndarray
        The points' numbers, from 0. All are there but those of weight 0.
    y, predicted, scores : ndarray
        For each of `rows`: its label or target, its prediction, and its `decision_function`.
    misclassified : ndarray or None
        The numbers of the points whose prediction is wrong. None for a regression.
    refits : int
        How many folds needed a fit of their own.

    Notes
    -----
    Each point keeps its penalty, and the support vectors are refitted, in their own pairs of classes. So is
    a point with α = 0 at an end of the interval of b, since the midpoint moves without it. ν stays the same,
    and "balanced" counts the classes without the point. Every point is refitted that changes `standardize`,
    `impute`, the default ε or the default `membership`; with `groups`, every group is.

    One point has no AUC or R², so a scoring is computed once, from all the predictions. Your own scorer is
    called with all of X. Its model predicts only that X, and has no `solution`.

    A point leaves with all its weight, but an equal point stays: use `groups` to leave out both. The only
    point of a class is misclassified, and that class has the score −∞.
    """

    rows: Indices
    y: Labels
    predicted: Labels
    scores: Dense
    misclassified: Indices | None
    refits: int
    unit: str  # what a fold leaves out: a "point" or a "group"
    notes: list[str]

    def mistakes(self, lines: Indices | None = None, most: int | None = None) -> list[str]:
        """The misclassified points in words, by their `lines` in a file if those are given."""
        if (wrong := self.misclassified) is None:
            return []
        count = f"Misclassified when left out: {len(wrong):,} of {len(self.rows):,} points"
        where, numbers = ("counted from 0", wrong) if lines is None else ("by line of the file", lines[wrong])
        rest = f" and {len(wrong) - most:,} more" if most and len(wrong) > most else ""
        return [f"{count}, {where}: {', '.join(map(str, numbers[:most]))}{rest}" if len(wrong) else count]


class Predictions(NamedTuple):
    """Of some points, each by the model that left it out. A class is given by its place."""

    rows: Indices
    predicted: NDArray[Any]
    scores: Dense
    gaps: Vector
    is_refitted: Mask


Outcome = Predictions | str  # or why a fold has no model, which is empty if its fit was not certified
Outcomes = list[tuple[int, Outcome]]  # each with the place of its setting


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """The folds of an unscaled sample."""

    sample: Sample
    truth: Dense  # of every point: its target, or its place among `classes`
    classes: tuple[Label, ...] | None
    fold_of: Indices  # the fold that leaves each point out, or −1 if its group, or it alone, has no weight
    trains: Mask  # the rows that a model is given, unless they are left out. Some may have the weight 0
    unit: str

    @classmethod
    def of(
        cls, sample: Sample, truth: Dense, classes: tuple[Label, ...] | None, groups: object, *, normal: bool
    ) -> "LeaveOneOut":
        """With `normal`, a detector is trained on its normal points alone."""
        counts, unit, m = sample.weights > 0, "point" if groups is None else "group", len(sample)
        names = np.arange(m) if groups is None else read_groups(groups, m)
        scored = np.unique(names[counts])
        fold_of = np.where(np.isin(names, scored), scored.searchsorted(names), -1)
        trains = truth == 1 if normal else np.ones(m, bool)
        if len(np.unique(fold_of[trains & counts])) < 2:
            raise InputError(f"Leave-one-out needs at least two {unit}s that a model can be trained on.")
        return cls(sample, truth, classes, fold_of, trains, unit)

    @cached_property
    def rows(self) -> Indices:
        """Those that are scored."""
        return np.flatnonzero(self.sample.weights)

    @cached_property
    def lone_classes(self) -> dict[int, int]:
        """Those that are all in one fold, and that fold. It has no point of the class to train on."""
        codes = range(len(self.sample.classes or ()))
        folds = (np.unique(self.fold_of[self.rows[self.truth[self.rows] == code]]) for code in codes)
        return {code: int(own[0]) for code, own in enumerate(folds) if len(own) == 1}

    def split(self, fold: int) -> Split:
        leaves = self.fold_of == fold
        return np.flatnonzero(self.trains & ~leaves), self.rows[leaves[self.rows]]

    def predict(
        self, kernels: list[Kernel], plan: Plan, n_jobs: int | None, *, progress: bool
    ) -> list[list[Outcome]]:
        """For each setting and, within it, each kernel."""
        (families, others), settings = self._families(plan), range(len(plan.grid.settings))
        jobs, stop = list[tuple[int, Callable[[], Outcomes]]](), Stop()
        for column, kernel in enumerate(kernels):
            under = replace(self, sample=replace(self.sample, kernel=kernel))
            for rows in families:
                count = min(-(-len(rows) // _POINTS_IN_A_JOB), _MOST_JOBS)
                work = ((rows[first::count], at) for at in settings for first in range(count))
                jobs += [(column, partial(under._from_one_problem, *each, plan, stop)) for each in work]
            for first in range(0, len(others), _FOLDS_IN_A_JOB):
                folds = others[first : first + _FOLDS_IN_A_JOB]
                jobs.append((column, partial(under._one_by_one, folds, plan)))
        with stop:
            results = run_jobs([job for _, job in jobs], n_jobs, plan.threads, progress=progress)
        cells: list[list[list[Outcome]]] = [[[] for _ in kernels] for _ in settings]
        for (column, _), outcomes in zip(jobs, results, strict=True):
            for at, outcome in outcomes:
                cells[at][column].append(outcome)
        return [[_joined(cell) for cell in row] for row in cells]

    def score(self, cells: list[list[Outcome]], plan: Plan) -> tuple[Dense, Dense, Dense]:
        """Each cell's score, and for each of its folds the accuracy or mean absolute error, and the gap."""
        rows, scores = self.rows, np.full((len(cells), len(cells[0])), np.nan)
        fold_of, weights, truth = self.fold_of[rows], self.sample.weights[rows], self.truth[rows]
        fold_scores, gaps = np.full((2, *scores.shape, fold_of.max() + 1), np.nan)
        X = self.sample.X[rows]
        for at, column in np.ndindex(scores.shape):
            if isinstance(found := cells[at][column], str):
                continue
            scores[at, column] = plan.judge.score(_pooled(found, X, plan), X, rows, weights)
            own = found.predicted == truth if self.classes else np.abs(found.predicted - truth)
            own = own.reshape(len(rows), -1).mean(axis=1)
            fold_scores[at, column] = np.bincount(fold_of, weights * own) / np.bincount(fold_of, weights)
            gaps[at, column, fold_of] = found.gaps
        return scores, fold_scores, gaps

    def report(self, found: Outcome) -> LeftOut:
        assert not isinstance(found, str)
        y, predicted, wrong = self.truth[self.rows], found.predicted, None
        if self.classes is not None:
            wrong, labels = self.rows[y != predicted], np.array(self.classes)
            y, predicted = labels[y.astype(np.intp)], labels[predicted]
        notes = [
            f"Class {(self.classes or ())[code]!r} has only one {self.unit}. The model that leaves it out "
            "has never seen the class, and cannot predict it."
            for code in self.lone_classes
        ]
        count = len(np.unique(self.fold_of[self.rows[found.is_refitted]]))
        return LeftOut(self.rows, y, predicted, found.scores, wrong, count, self.unit, notes)

    def _families(self, plan: Plan) -> tuple[list[Indices], list[int]]:
        """Sets of points whose folds are one problem less that point; and the other folds."""
        form, sample, keywords = plan.formulation, self.sample, plan.grid.fixed | plan.grid.axes
        has_own_default = any(
            keywords.get(name) is None for name in {"epsilon", "membership"} & {*form.keywords}
        )
        is_named_margin = not (form.user or form.gives_probabilities)
        if not is_named_margin or plan.standardize or has_own_default or self.unit != "point":
            return [], list(range(self.fold_of.max() + 1))
        # Under ν or "balanced", the penalties depend on what is left of each class.
        by_class = isinstance(keywords.get("class_weight"), str) or ("nu" in form.keywords and sample.classes)
        codes = sample.codes * bool(by_class) if sample.classes else np.zeros(len(sample))
        weights = sample.weights * self.trains * ("nu" in form.keywords)
        families, others = defaultdict[object, list[int]](list), []
        for fold, row in enumerate(self.rows.tolist()):
            is_recoded = sample.encoder and (sample.encoded_by(self.split(fold)[0]).X != sample.X).any()
            if is_recoded or fold in self.lone_classes.values():
                others.append(fold)
            else:
                families[codes[row], weights[row]].append(row)
        others += [self.fold_of[rows[0]] for rows in families.values() if len(rows) == 1]
        return [np.array(rows) for rows in families.values() if len(rows) > 1], others

    def _from_one_problem(self, rows: Indices, at: int, plan: Plan, stop: Stop) -> Outcomes:
        keywords, trained = plan.grid.fixed | plan.grid.settings[at], self.rows[self.trains[self.rows]]
        try:
            whole, fold = (
                task_on(plan.formulation, self.sample.subset(own), **on_rows(keywords, own, len(self.sample)))
                for own in (trained, self.split(self.fold_of[rows[0]])[0])
            )
            if whole.is_pairwise:
                k, columns = len(self.classes or ()), []
                for pair in pairs_of(k):
                    task, own = pair_task(whole, pair)
                    task = _with_penalties_of(pair_task(fold, pair)[0], task)
                    columns.append(self._left_out(task, trained[own], rows, plan, stop))
                by_pair, gaps, is_refitted = (np.column_stack(each) for each in zip(*columns, strict=True))
                scores = tally(by_first_class(by_pair, k), len(rows), k, break_ties=True)
                gaps, is_refitted = gaps.max(axis=1), is_refitted.max(axis=1)
            else:
                task = _with_penalties_of(fold, whole)
                scores, gaps, is_refitted = self._left_out(task, trained, rows, plan, stop)
        except (InputError, NotSeparableError) as error:
            return [(at, str(error))]
        except NotConvergedError:
            return [(at, "")]
        if scores.ndim > 1:  # equal votes go to the first class
            predicted = (scores.round() if whole.is_pairwise else scores).argmax(axis=1)
        else:
            predicted = scores if whole.family.has_targets else (scores >= 0).astype(np.intp)
        return [(at, Predictions(rows, predicted, scores, gaps, is_refitted))]

    def _left_out(
        self, task: Task, trained: Indices, rows: Indices, plan: Plan, stop: Stop
    ) -> tuple[Dense, Vector, Mask]:
        """The scores, gaps and refits of these `rows`. The task's points are the rows `trained`."""
        full = usable_fit(task, plan.solver, plan.control)
        scores, gaps = scores_on(full, self.sample, rows, trained), np.full(len(rows), full.certificate.gap)
        is_refitted = np.isin(rows, trained[may_matter(full)])
        places = trained.searchsorted(rows[is_refitted])
        for row, score, gap in refits(full, places, plan.solver, plan.control):
            if stop.is_set():
                raise NotConvergedError("The search was stopped.")
            at = rows.searchsorted(trained[row])
            scores[at], gaps[at] = score, gap
        return scores, gaps, is_refitted

    def _one_by_one(self, folds: list[int], plan: Plan) -> Outcomes:
        lone = set(folds) & set(self.lone_classes.values())
        outcomes = _fitted(self.sample, [self.split(fold) for fold in folds if fold not in lone], plan)
        return outcomes + [each for fold in lone for each in self._without_classes(fold, plan)]

    def _without_classes(self, fold: int, plan: Plan) -> Outcomes:
        """The model of the other classes. One that it has never seen has the score −∞."""
        (train, test), labels, fixed = self.split(fold), self.classes or (), dict(plan.grid.fixed)
        present = np.delete(
            np.arange(len(labels)), [c for c, own in self.lone_classes.items() if own == fold]
        )
        classes, codes = tuple(labels[code] for code in present), present.searchsorted(self.sample.codes)
        train = train[np.isin(self.sample.codes[train], present)]
        if isinstance(weights := fixed.get("class_weight"), dict):
            fixed["class_weight"] = {label: weights[label] for label in classes if label in weights}
        has_codes = len(present) > 2 or plan.formulation.family.has_many_classes
        sample = replace(self.sample, signs=np.where(codes == len(present) - 1, 1.0, -1.0), classes=classes)
        sample = replace(sample, targets=cast(Vector, codes) if has_codes else None)
        if len(present) > 1:
            outcomes = _fitted(sample, [(train, test)], replace(plan, grid=replace(plan.grid, fixed=fixed)))
        else:
            zeros = np.zeros(len(test))
            constant = Predictions(test, zeros.astype(np.intp), zeros[:, None] + np.inf, zeros, zeros > 0)
            outcomes = [(at, constant) for at in range(len(plan.grid.settings))]

        def widened(found: Predictions) -> Predictions:
            scores, own = np.full((len(test), len(labels)), -np.inf), found.scores
            own = np.outer(own, [-0.5, 0.5]) if own.ndim == 1 and not has_codes else own
            if own.shape == (len(test), len(present)):  # a user's score may have other columns
                scores[:, present] = own
                own = scores if self.sample.targets is not None else scores[:, 1]
            return found._replace(predicted=present[found.predicted], scores=own)

        return [(at, each if isinstance(each, str) else widened(each)) for at, each in outcomes]


def _with_penalties_of(fold: Task, whole: Task) -> Task:
    """The problem on all the points of `whole` that becomes the `fold`'s when one point leaves."""
    return priced_task(whole.form, whole.sample, parameters_for(fold, whole.total_penalty), whole.membership)


@dataclass(frozen=True, eq=False)
class _Recorder(Judge):
    """Keeps a fold's predictions, and gives their place in `found` as its score."""

    found: list[tuple[Dense, Dense]] = field(default_factory=list)

    def score(self, model: Fitted, X: Matrix, rows: Any, weights: Vector) -> float:
        self.found.append((model.predicted(X), model.scores(X)))
        return len(self.found) - 1


def _fitted(sample: Sample, splits: list[Split], plan: Plan) -> Outcomes:
    """As any other folds are."""
    recorder, outcomes = _Recorder(**vars(plan.judge)), Outcomes()
    results = score_folds(sample, [sample.kernel], splits, replace(plan, judge=recorder), 1, progress=False)
    for (_, test), (table, refusals) in zip(splits, results, strict=True):
        ones = np.ones(len(test))
        for at, (place, gap) in enumerate(table.T):
            if np.isnan(place):
                outcomes.append((at, refusals.get(at, "")))
            else:
                outcomes.append((at, Predictions(test, *recorder.found[int(place)], gap * ones, ones > 0)))
    return outcomes


def _joined(outcomes: list[Outcome]) -> Outcome:
    pieces = [each for each in outcomes if not isinstance(each, str)]
    if len(pieces) < len(outcomes):
        return max(each for each in outcomes if isinstance(each, str))
    if len({(each.predicted.shape[1:], each.scores.shape[1:]) for each in pieces}) > 1:
        return "The model's scores have another number of columns than in the other folds."
    order = np.concatenate([each.rows for each in pieces]).argsort()
    return Predictions(*(np.concatenate(values)[order] for values in zip(*pieces, strict=True)))


class _NoSolution:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"leave-one-out scores the predictions of many models, and has no one {name}.")


def _pooled(found: Predictions, X: Matrix, plan: Plan) -> Fitted:
    """All the folds' models as one, which answers for each point with the model that left it out."""

    def known(values: Dense, points: Matrix) -> Dense:
        if points is not X and (np.shape(points) != X.shape or (points != X).sum()):
            raise ValueError("under leave-one-out, it predicts only the X that the scorer is given.")
        return values

    def predict_proba(points: Matrix) -> Dense:
        return known(softmax(scores if scores.ndim > 1 else np.outer(scores, [0, 1]), axis=1), points)

    scores, solution = np.clip(found.scores, -_FAR, _FAR), _NoSolution()
    if plan.formulation.gives_probabilities:
        vars(solution)["predict_proba"] = predict_proba
    return Fitted(partial(known, found.predicted), partial(known, scores), solution)
