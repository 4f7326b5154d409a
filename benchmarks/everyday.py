"""Everyday work: small fits, several classes and grid searches, against the class that svmqp replaces."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from itertools import combinations

import numpy as np
from scipy.spatial.distance import pdist
from solvers import reached_gap

import svmqp
from problems import fashion_images, letter, letters, noisy_plane, phoneme, six_clusters, spam, standardized
from svmqp.engine.small_solver import choose_compiled

_PACKAGES = {"svmqp": "svmqp.estimators", "svc": "sklearn.svm", "onedal": "sklearnex.svm"}


@dataclass(frozen=True)
class Fit:
    """`SVC(**settings).fit`, with every other parameter at its default."""

    load: Callable
    settings: dict = field(default_factory=dict)
    peers: tuple[str, ...] = ("svc", "onedal")

    def warm_up(self, solver, X, y):
        """svmqp is timed with its compiled steps loaded. Large problems have code of their own."""
        if solver == "svmqp":
            choose_compiled(math.inf, math.inf)
        few = slice(None, None, len(X) // 600 + 1)
        for _ in range(2):
            self.run(solver, X[few], y[few])
        if solver == "svmqp" and len(np.unique(y)) == 2:
            self.run(solver, X, y)

    def run(self, solver, X, y):
        return import_module(_PACKAGES[solver]).SVC(**self.settings).fit(X, y)

    def gap(self, X, y, model):
        """The worst of up to twelve pairs, by the general certificate, whoever fitted the model."""
        gamma = 1 / (X.shape[1] * X.var()) if model.gamma == "scale" else model.gamma
        is_rbf = model.kernel == "rbf"
        kernel = svmqp.Gaussian(gamma=gamma) if is_rbf else svmqp.Polynomial(model.degree, model.coef0, gamma)
        keywords, gaps = {"C": model.C, "reduction": "sum", "kernel": kernel}, []
        pairs = list(combinations(enumerate(model.classes_), 2))
        for (a, first), (b, second) in pairs[:: len(pairs) // 12 + 1]:
            alpha, rows = np.zeros(len(y)), (y == first) | (y == second)
            alpha[model.support_] = np.abs(
                np.where(y[model.support_] == first, *model.dual_coef_[[b - 1, a]])
            )
            gaps.append(reached_gap("soft_margin", keywords, X[rows], y[rows], alpha[rows]))
        return max(gaps)


@dataclass(frozen=True)
class Grid(Fit):
    """GridSearchCV over `settings`, with five folds, on one core."""

    def run(self, solver, X, y):
        from sklearn.model_selection import GridSearchCV

        return GridSearchCV(import_module(_PACKAGES[solver]).SVC(), self.settings).fit(X, y).best_estimator_


@dataclass(frozen=True)
class Tune(Fit):
    """`svmqp.tune` on 9 C × 5 σ × 5 folds, against GridSearchCV on every core, with the same folds."""

    peers: tuple[str, ...] = ("svc",)

    def warm_up(self, solver, X, y):
        few = slice(None, 1100 if solver == "svmqp" else 50)
        self.run(solver, X[few], y[few])

    def run(self, solver, X, y):
        from sklearn.model_selection import GridSearchCV, StratifiedKFold

        C, sigma = np.logspace(-1, 3, 9), np.median(pdist(X[:200])) * 2.0 ** np.arange(-3, 2)
        if solver == "svmqp":
            return svmqp.tune(X, y, C=C, sigma=sigma, reduction="sum", progress=False)
        grid, folds = {"C": C, "gamma": 0.5 / sigma**2}, StratifiedKFold(5, shuffle=True, random_state=0)
        search = GridSearchCV(import_module(_PACKAGES[solver]).SVC(), grid, cv=folds, n_jobs=-1)
        return search.fit(X, y).best_estimator_

    def gap(self, X, y, model):
        if isinstance(model, svmqp.Tuning):
            return max(model.fold_gaps.max(), model.solution.certificate.gap)
        return super().gap(X, y, model)


def bundled(name, _folders, *, scaled=False):
    X, y = getattr(import_module("sklearn.datasets"), f"load_{name}")(return_X_y=True)
    return standardized(X) if scaled else X, y


def first_images(folders):
    images, labels = fashion_images(folders)
    return images[:10_000] / 255, labels[:10_000].astype(int)


def subsample(load, rows, folders):
    X, y = load(folders)
    chosen = np.random.default_rng(0).permutation(len(y))[:rows]
    return X[chosen], y[chosen]


_CUBIC = {"kernel": "poly", "coef0": 1}
EVERYDAY = {
    "everyday-iris": Fit(partial(bundled, "iris"), peers=("svc",)),
    "everyday-cancer": Fit(partial(bundled, "breast_cancer", scaled=True)),
    "everyday-digits": Fit(partial(bundled, "digits"), {"gamma": 0.001}),
    "everyday-spam": Fit(spam, {"C": 10, "gamma": 1 / 57}),
    "everyday-plane": Fit(partial(noisy_plane, 3200, 200), {"C": 10}),
    "everyday-clusters-3-of-6": Fit(partial(six_clusters, 3)),
    "everyday-clusters-6": Fit(partial(six_clusters, None)),
    "everyday-letter": Fit(letters, {"C": 10, "gamma": 1 / 4}),
    "everyday-fashion": Fit(first_images, {"C": 10, "gamma": 0.02}),
    "everyday-cubic-1-of-6": Fit(partial(six_clusters, 1), _CUBIC),
    "everyday-cubic-3-of-6": Fit(partial(six_clusters, 3), _CUBIC),
    "everyday-grid-wine": Grid(
        partial(bundled, "wine", scaled=True), {"C": [0.1, 1, 10, 100], "gamma": [0.01, 0.1, 1]}, ("svc",)
    ),
    "everyday-tune-letter-850": Tune(partial(subsample, letter, 850)),
    "everyday-tune-phoneme-2000": Tune(partial(subsample, phoneme, 2000)),
    "everyday-tune-spam-2000": Tune(partial(subsample, spam, 2000)),
}
