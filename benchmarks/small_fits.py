"""Small fits and searches beyond the soft margin: python benchmarks/small_fits.py DATA [PATTERN]

The estimators and scikit-learn's are called in turn, so that both meet the machine's changes of speed. A
search is `svmqp.tune` on 9 values × 5 σ × 5 folds of 2,000 points, against `GridSearchCV` on every core with
the same folds. A variant that scikit-learn lacks is compared with a search of `SVC`. DATA is as for run.py.
"""

import argparse
import math
import timeit
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from everyday import bundled, subsample
from scipy.spatial.distance import pdist
from sklearn import svm
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import svmqp
from problems import phoneme, spam, standardized
from svmqp import estimators
from svmqp.engine.small_solver import choose_compiled


def friedman(rows, _folders):
    X, y = make_friedman1(rows, noise=1, random_state=0)
    return standardized(X), (y - y.mean()) / y.std()


def wave(rows, _folders):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, 2))
    return X, np.sin(2 * X[:, 0]) + 0.2 * random.standard_normal(rows)


def two_prices(X, y, C):
    """A user's primal, with the loss C (ξ + ξ²)."""
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    objective = cp.sum_squares(w) / 2 + C * cp.sum(xi) + C * cp.sum_squares(xi)
    return cp.Problem(cp.Minimize(objective), [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0])


DIABETES = partial(subsample, partial(bundled, "diabetes"), 300)
CANCER = partial(subsample, partial(bundled, "breast_cancer", scaled=True), 300)
FITS = {
    "svr-friedman": ("SVR", {}, partial(friedman, 300)),
    "svr-friedman-C100": ("SVR", {"C": 100}, partial(friedman, 300)),
    "svr-diabetes": ("SVR", {}, DIABETES),
    "svr-wave": ("SVR", {}, partial(wave, 300)),
    "svr-linear": ("SVR", {"kernel": "linear"}, partial(friedman, 300)),
    "nusvr-friedman": ("NuSVR", {}, partial(friedman, 300)),
    "nusvr-diabetes": ("NuSVR", {}, DIABETES),
    "nusvc-cancer": ("NuSVC", {}, CANCER),
    "one-class-cancer": ("OneClassSVM", {}, CANCER),
    "one-class-cancer-nu0.1": ("OneClassSVM", {"nu": 0.1}, CANCER),
}

PENALTIES, NUS = {"C": np.logspace(-1, 3, 9)}, {"nu": np.linspace(0.1, 0.5, 9)}
REGRESSION = {"C": np.logspace(-2, 2, 9)}
PHONEME, SPAM = partial(subsample, phoneme, 2000), partial(subsample, spam, 2000)
SEARCHES = {
    "tune-svr-friedman": ("epsilon_svr", "SVR", REGRESSION | {"epsilon": [0.1]}, partial(friedman, 2000)),
    "tune-svr-wave": ("epsilon_svr", "SVR", REGRESSION | {"epsilon": [0.1]}, partial(wave, 2000)),
    "tune-nusvr-friedman": ("nu_svr", "NuSVR", REGRESSION | {"nu": [0.5]}, partial(friedman, 2000)),
    "tune-nusvc-phoneme": ("nu_svc", "NuSVC", NUS, PHONEME),
    "tune-nusvc-spam": ("nu_svc", "NuSVC", NUS, SPAM),
    "tune-squared-phoneme": ("squared_hinge", "SVC", PENALTIES, PHONEME),
    "tune-squared-spam": ("squared_hinge", "SVC", PENALTIES, SPAM),
    "tune-own-spam": (two_prices, "SVC", PENALTIES, SPAM),
}


def fit_seconds(name, settings, X, y):
    calls = [partial(getattr(package, name)(**settings).fit, X, y) for package in (estimators, svm)]
    return np.median([[timeit.timeit(call, number=1) for call in calls] for _ in range(50)], axis=0)


def widths(X):
    return np.median(pdist(X[:200])) * 2.0 ** np.arange(-3, 2)


def tune(formulation, grid, X, y):
    keywords = (
        {"params": grid} if callable(formulation) else grid | ({"reduction": "sum"} if "C" in grid else {})
    )
    return svmqp.tune(X, y, formulation=formulation, sigma=widths(X), progress=False, **keywords)


def grid_search(name, grid, X, y):
    folds = (KFold if name.endswith("R") else StratifiedKFold)(5, shuffle=True, random_state=0)
    return GridSearchCV(
        getattr(svm, name)(), grid | {"gamma": 0.5 / widths(X) ** 2}, cv=folds, n_jobs=-1
    ).fit(X, y)


def search_seconds(formulation, peer, grid, X, y):
    searches = partial(tune, formulation, grid), partial(grid_search, peer, grid)
    for search, rows in zip(searches, (1100, 100), strict=True):
        search(X[:rows], y[:rows])
    return [timeit.timeit(partial(search, X, y), number=1) for search in searches]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("pattern", nargs="?", default="*")
    arguments = parser.parse_args()
    choose_compiled(math.inf, math.inf)
    print("| Problem | svmqp, seconds | `svc` × svmqp |\n|---|--:|--:|")
    for seconds, problems in ((fit_seconds, FITS), (search_seconds, SEARCHES)):
        for label, (*settings, load) in problems.items():
            if fnmatch(label, arguments.pattern):
                ours, theirs = seconds(*settings, *load(arguments))
                print(f"| {label} | {ours:.3g} | {theirs / ours:.2f} |", flush=True)
