"""Models that are solved from their primals: one typed by a user, some variants, and SVR, NuSVR and NuSVC."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import cvxpy as cp
import numpy as np
from everyday import subsample
from solvers import PEER_CACHE_MB

import svmqp
from problems import a9a, letter, letters, phoneme, spam
from svmqp.optimality.certificate import certify


def squared_hinge(X, y, C):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    loss = cp.sum_squares(cp.pos(1 - cp.multiply(y, X @ w + b)))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * loss))


def hinge_and_square(X, y, C):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    xi = cp.pos(1 - cp.multiply(y, X @ w + b))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi) + cp.sum_squares(xi)))


def reject_option(X, y, C):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    z = cp.multiply(y, X @ w + b)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.maximum(0, 1 - z, 1 - 4 * z))))


def fair_svm(X, y, C, z):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    f = X @ w + b
    objective = cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, f)))
    return cp.Problem(cp.Minimize(objective), [cp.abs((z - z.mean()) @ f / len(y)) <= 0.05])


def ranking_svm(X, y, C, pairs):
    w = cp.Variable(X.shape[1], name="w")
    loss = cp.sum(cp.pos(1 - (X[pairs[:, 0]] - X[pairs[:, 1]]) @ w))
    return svmqp.Model(cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * loss)), score=lambda Z: Z @ w)


def random_pairs(X, y):
    """30,000 pairs of a positive point and a negative one."""
    rng = np.random.default_rng(0)
    return np.column_stack([rng.choice(np.flatnonzero(y == label), 30_000) for label in (1, -1)])


FURTHER_DATA = {fair_svm: {"z": lambda X, y: (X[:, 0] > 0.3) + 0.0}, ranking_svm: {"pairs": random_pairs}}


@dataclass(frozen=True)
class Typed:
    """A primal above under a Gaussian kernel. The warm-up derives its dual.

    Clarabel gets the squared hinge's dual on the kernel matrix, its smallest form in CVXPY.
    `kernel_dual` is the built-in soft margin with the same data, kernel and C.
    """

    load: Callable
    gamma: float
    C: float
    peers: tuple[str, ...] = ("kernel_dual", "clarabel")
    primal: Callable = squared_hinge

    def warm_up(self, solver, X, y):
        few = slice(None, None, 40 if solver == "clarabel" else 1)
        self.run(solver, X[few], y[few])

    def run(self, solver, X, y):
        kernel = svmqp.Gaussian(gamma=self.gamma)
        if solver == "svmqp":
            params = {"C": self.C} | {
                name: of(X, y) for name, of in FURTHER_DATA.get(self.primal, {}).items()
            }
            return svmqp.solve(self.primal, X, y, params=params, kernel=kernel, progress=False)
        if solver == "kernel_dual":
            return svmqp.solve(solver, X, y, C=self.C, reduction="sum", kernel=kernel, progress=False)
        alpha = cp.Variable(len(y), nonneg=True)
        Q = np.outer(y, y) * kernel.matrix(X, X) + np.eye(len(y)) / (2 * self.C)
        value = cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2
        cp.Problem(cp.Maximize(value), [y @ alpha == 0]).solve(solver=solver.upper())
        return alpha.value

    def gap(self, X, y, answer):
        if isinstance(answer, svmqp.Solution):
            return answer.certificate.gap
        return certify(self.run("svmqp", X, y).task.program, answer).certificate.gap


@dataclass(frozen=True)
class Model:
    """One of svmqp's estimators against scikit-learn's of that name, which gets a large cache."""

    name: str
    load: Callable
    settings: dict
    peers: tuple[str, ...] = ("svc",)

    def warm_up(self, solver, X, y):
        few = slice(None, None, 1 if solver == "svmqp" else 20)
        self.run(solver, X[few], y[few])

    def run(self, solver, X, y):
        if solver == "svmqp":
            return getattr(import_module("svmqp.estimators"), self.name)(**self.settings).fit(X, y)
        kind = getattr(import_module("sklearn.svm"), self.name)
        return kind(**self.settings, cache_size=PEER_CACHE_MB).fit(X, y)

    def gap(self, X, y, model):
        if hasattr(model, "certificate_"):
            return model.certificate_.gap
        return svmqp.audit(model, X, y).certificate.gap


@dataclass(frozen=True)
class Logistic:
    """Against scikit-learn's solvers at tol=1e-8. Under a Gaussian kernel they get a Cholesky factor of K."""

    load: Callable
    gamma: float | None
    C: float
    peers: tuple[str, ...] = ("lbfgs", "newton-cg", "newton-cholesky")

    def warm_up(self, solver, X, y):
        few = slice(None, None, 3 if solver == "svmqp" else 20)
        self.run(solver, X[few], y[few])

    def run(self, solver, X, y):
        from sklearn.linear_model import LogisticRegression

        kernel = self.gamma and svmqp.Gaussian(gamma=self.gamma)
        if solver == "svmqp":
            return svmqp.solve("logistic", X, y, C=self.C, reduction="sum", kernel=kernel, progress=False)
        F = np.linalg.cholesky(kernel.matrix(X, X) + 1e-10 * np.eye(len(y))) if kernel else X
        model = LogisticRegression(C=self.C, solver=solver, tol=1e-8, max_iter=10_000).fit(F, y)
        return np.sum(model.coef_**2) / 2 + self.C * np.logaddexp(0, -y * model.decision_function(F)).sum()

    def gap(self, X, y, answer):
        if isinstance(answer, svmqp.Solution):
            return answer.certificate.gap
        return abs(1 - self.run("svmqp", X, y).certificate.lower / answer)


@dataclass(frozen=True)
class Classes:
    """`crammer_singer` under a Gaussian kernel, beside scikit-learn's one against one: another problem."""

    load: Callable
    gamma: float
    C: float
    peers: tuple[str, ...] = ("svc",)

    def warm_up(self, solver, X, y):
        self.run(solver, X[::4], y[::4])

    def run(self, solver, X, y):
        if solver == "svmqp":
            keywords = {"C": self.C, "reduction": "sum", "kernel": svmqp.Gaussian(gamma=self.gamma)}
            return svmqp.solve("crammer_singer", X, y, **keywords, progress=False)
        return (
            import_module("sklearn.svm").SVC(C=self.C, gamma=self.gamma, cache_size=PEER_CACHE_MB).fit(X, y)
        )

    def gap(self, X, y, answer):
        return answer.certificate.gap if isinstance(answer, svmqp.Solution) else float("nan")


def first_letters(folders):
    X, y = letters(folders)
    return X[:5000], y[:5000]


def letter_width(folders):
    """The width of a letter's box, standardised, from its other 15 features."""
    X, _ = letters(folders)
    return np.delete(X, 2, axis=1), X[:, 2].copy()


def friedman(rows, _folders):
    from sklearn.datasets import make_friedman1

    return make_friedman1(rows, noise=1, random_state=0)


PRIMALS = {
    "primal-typed-spam": Typed(spam, 1 / 57, 10),
    "primal-logistic-spam": Logistic(spam, 1 / 57, 10, ("lbfgs", "newton-cg")),
    "primal-logistic-letter": Logistic(letter, 1 / 4, 10, ()),
    "primal-logistic-a9a": Logistic(a9a, None, 1),
    "primal-crammer-singer-letter-5k": Classes(first_letters, 1 / 4, 10),
    "primal-pieces-both-spam": Typed(spam, 1 / 57, 10, ("kernel_dual",), hinge_and_square),
    "primal-pieces-reject-spam": Typed(spam, 1 / 57, 10, ("kernel_dual",), reject_option),
    "primal-pieces-fair-spam": Typed(spam, 1 / 57, 10, ("kernel_dual",), fair_svm),
    "primal-ranking-spam": Typed(spam, 1 / 57, 1, ("kernel_dual",), ranking_svm),
    "primal-svr-friedman-5k": Model("SVR", partial(friedman, 5000), {"C": 10, "epsilon": 0.5}),
    "primal-svr-friedman-20k": Model("SVR", partial(friedman, 20_000), {"C": 10, "epsilon": 0.5}),
    "primal-svr-letter-5k": Model("SVR", partial(subsample, letter_width, 5000), {}),
    "primal-svr-letter-20k": Model("SVR", letter_width, {}),
    "primal-nusvr-letter-20k": Model("NuSVR", letter_width, {}),
    "primal-nusvc-phoneme": Model("NuSVC", phoneme, {"nu": 0.3, "gamma": 1}),
    "primal-nusvc-letter-5k": Model("NuSVC", partial(subsample, letter, 5000), {}),
    "primal-nusvc-letter-20k": Model("NuSVC", letter, {"nu": 0.1, "gamma": 1 / 4}),
}
