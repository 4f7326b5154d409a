"""Helpers that several test files share."""

import tomllib
from pathlib import Path

import numpy as np

import svmqp
from svmqp.formulations.table import FORMULATIONS
from svmqp.solving.solvers import TESTED, can_take, is_installed

ROOT = Path(__file__).resolve().parents[2]
CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text("utf-8"))
SOLVERS = [solver for solver in TESTED if is_installed(solver)]
CLASSIFIERS = [name for name, row in FORMULATIONS.items() if row.family == "classifier"]


def solvers_for(name):
    return [solver for solver in SOLVERS if can_take(solver, FORMULATIONS[name])]


def case_keywords(case):
    keywords = dict(case.get("params", {}))
    if "kernel" in keywords:
        ((kind, parameters),) = keywords["kernel"].items()
        keywords["kernel"] = getattr(svmqp, kind)(**parameters)
    return keywords


def blobs(seed=0, m=30, d=2, gap=1.5):
    """Two lopsided classes away from the origin. A gap of 8 separates them."""
    rng = np.random.default_rng(seed)
    y = np.where(np.arange(m) % 3 == 0, 1, -1)
    X = rng.normal(size=(m, d)) + 3
    X[:, 0] += gap * (y > 0)
    return X, y


def labels_for(name, y):
    return y if name in CLASSIFIERS else None
