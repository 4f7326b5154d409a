"""svmqp and its peers, each at its defaults. A solver returns its α and its w, or None for one it lacks."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy import sparse

import svmqp
from svmqp.formulations.keywords import read_task
from svmqp.optimality.certificate import certify

PEER_CACHE_MB = 4000


def engine(problem, X, y):
    keywords = {"solver": "engine", "cache_mb": problem.cache_mb, "progress": False, **problem.keywords}
    solution = svmqp.solve(problem.formulation, X, y, **keywords)
    return solution.alpha, solution.w


def literal(solver, problem, X, y):
    declared = svmqp.build(problem.formulation, X, y, **problem.keywords)
    declared.problem.solve(solver=solver.upper())
    return declared.constraints["inside" if y is None else "margin"].dual_value, declared.variables["w"].value


def svc(package, problem, X, y):
    kernel = problem.keywords.get("kernel")
    shape = {"kernel": "linear"} if kernel is None else {"gamma": kernel.gamma}
    model = import_module(f"{package}.svm").SVC(C=problem.keywords["C"], cache_size=PEER_CACHE_MB, **shape)
    return _multipliers(model.fit(sparse.csr_matrix(X) if sparse.issparse(X) else X, y), X), None


def linear_svc(problem, X, y):
    from sklearn.svm import LinearSVC

    return None, LinearSVC(C=problem.keywords["C"], loss="hinge", random_state=0).fit(X, y).coef_[0]


def one_class_svm(problem, X, _y):
    from sklearn.svm import OneClassSVM

    nu = problem.keywords.get("nu") or 1 / problem.keywords["C"]
    model = OneClassSVM(nu=nu, gamma=problem.keywords["kernel"].gamma, cache_size=PEER_CACHE_MB).fit(X)
    return _multipliers(model, X) / (nu * X.shape[0]), None


def _multipliers(model, X):
    alpha, signed = np.zeros(X.shape[0]), model.dual_coef_
    alpha[model.support_] = np.abs(signed.toarray() if sparse.issparse(signed) else signed).ravel()
    return alpha


# The package that each needs, and the call.
SOLVERS = {
    "svmqp": ("svmqp", engine),
    "clarabel": ("clarabel", partial(literal, "clarabel")),
    "ecos": ("ecos", partial(literal, "ecos")),
    "osqp": ("osqp", partial(literal, "osqp")),
    "svc": ("sklearn", partial(svc, "sklearn")),
    "onedal": ("sklearnex", partial(svc, "sklearnex")),
    "linearsvc": ("sklearn", linear_svc),
    "oneclasssvm": ("sklearn", one_class_svm),
}


def is_installed(name):
    is_built_in = name in ("kernel_dual", "lbfgs", "newton-cg", "newton-cholesky")  # in svmqp or scikit-learn
    return is_built_in or find_spec(SOLVERS[name][0]) is not None


def reached_gap(formulation, keywords, X, y, alpha, w=None):
    """The gap that svmqp's certificate finds in an answer."""
    program = read_task(formulation, X, y, keywords).program
    if w is not None and y is None:
        w = w - program.space.origin  # a sphere's centre moves with the centred data
    return certify(program, alpha, w).certificate.gap
