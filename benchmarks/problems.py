"""The benchmark problems: public data sets, and seeded synthetic ones for scale."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from solvers import SOLVERS, reached_gap

import svmqp

CVXPY = ("clarabel", "ecos", "osqp")


@dataclass(frozen=True)
class Folders:
    data: Path
    fashion: Path


@dataclass(frozen=True)
class Problem:
    formulation: str
    load: Callable[[Folders], tuple]
    keywords: dict[str, object] = field(default_factory=dict)
    peers: tuple[str, ...] = ()
    cache_mb: float | None = None

    def warm_up(self, solver, X, y):
        few = np.linspace(0, X.shape[0] - 1, 1500).astype(int)  # enough for svmqp to load its compiled code
        self.run(solver, X[few], None if y is None else y[few])

    def run(self, solver, X, y):
        return SOLVERS[solver][1](self, X, y)

    def gap(self, X, y, answer):
        """An answer without α borrows svmqp's lower bound."""
        alpha, w = answer
        alpha = self.run("svmqp", X, y)[0] if alpha is None else alpha
        return reached_gap(self.formulation, self.keywords, X, y, alpha, w)


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def _signs(positive):
    return np.where(positive, 1.0, -1.0)


def spam(folders):
    data = svmqp.read_data(folders.data / "spam.csv", label="type")
    return standardized(data.X), _signs(data.y == "spam")


def phoneme(folders):
    table = np.loadtxt(folders.data / "phoneme.csv", delimiter=",")
    return table[:, :-1].copy(), _signs(table[:, -1] == 1)


def letters(folders):
    data = svmqp.read_data(folders.data / "letter.csv", label="lettr")
    return standardized(data.X), data.y


def letter(folders):
    X, y = letters(folders)
    return X, _signs(y <= "M")


def unlabelled_letter(folders):
    return letter(folders)[0], None


def a9a(folders):
    data = svmqp.read_data(folders.data / "a9a")
    X = sparse.csr_array(data.X)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # as scikit-learn needs
    return X, _signs(data.y > 0)


def fashion_images(folders):
    def read(name, header):
        content = gzip.decompress((folders.fashion / f"train-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def fashion(folders):
    """T-shirts against shirts."""
    images, labels = fashion_images(folders)
    kept = np.isin(labels, (0, 6))
    return images[kept] / 255, _signs(labels[kept] == 0)


def noisy_plane(rows, features, _folders):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, features))
    noise = np.sqrt(0.08 * features)
    return X, _signs(X @ random.standard_normal(features) + noise * random.standard_normal(rows) > 0)


def six_clusters(positive, _folders):
    """They overlap in six hidden coordinates, which are mixed into 36 noisy features.

    The first `positive` of them are one class. With None, each is a class.
    """
    random = np.random.default_rng(0)
    cluster = random.integers(6, size=6400)
    hidden = 1.2 * random.standard_normal((6, 6))[cluster] + random.standard_normal((6400, 6))
    X = hidden @ random.standard_normal((6, 36)) + 0.5 * random.standard_normal((6400, 36))
    return standardized(X), cluster if positive is None else _signs(cluster < positive)


def curved_sheet(rows, features, _folders):
    """Eight hidden coordinates with a curved, noisy boundary, turned into more features."""
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.standard_normal((features, 8)))[0]
    hidden = random.standard_normal((rows, 8))
    level = hidden[:, 0] * hidden[:, 1] + np.sin(2 * hidden[:, 2]) + hidden[:, 3]
    return hidden @ turn.T, _signs(level + 0.3 * random.standard_normal(rows) > 0)


def wide_sparse(rows, _folders):
    random = np.random.default_rng(0)
    X = sparse.random_array((rows, 50_000), density=0.001, rng=random, format="csr")
    return X, _signs(X @ random.standard_normal(50_000) + 0.5 * random.standard_normal(rows) > 0)


def _linear(load, peers=(*CVXPY, "svc", "linearsvc")):
    return Problem("soft_margin", load, {"C": 1, "reduction": "sum"}, peers)


def _gaussian(load, gamma, C, peers=("svc", "onedal"), cache_mb=None):
    keywords = {"C": C, "reduction": "sum", "kernel": svmqp.Gaussian(gamma=gamma)}
    return Problem("kernel_dual", load, keywords, peers, cache_mb)


_WIDE = svmqp.Gaussian(gamma=1 / 16)
PROBLEMS = {
    "linear-spam": _linear(spam),
    "linear-letter": _linear(letter),
    "linear-a9a": _linear(a9a),
    "gaussian-spam": _gaussian(spam, 1 / 57, 10),
    "gaussian-phoneme": _gaussian(phoneme, 1, 10),
    "gaussian-plane": _gaussian(partial(noisy_plane, 3200, 200), 1 / 200, 10),
    "gaussian-clusters": _gaussian(partial(six_clusters, 3), 1 / 36, 1),
    "gaussian-letter": _gaussian(letter, 1 / 4, 10),
    "gaussian-fashion": _gaussian(fashion, 0.02, 10),
    "gaussian-a9a": _gaussian(a9a, 0.05, 1),
    "one-class-letter": Problem(
        "one_class", unlabelled_letter, {"nu": 0.1, "kernel": _WIDE}, ("oneclasssvm",)
    ),
    # Under a Gaussian kernel, SVDD with C = 1/ν has the one-class SVM's α.
    "svdd-letter": Problem("svdd", unlabelled_letter, {"C": 10, "kernel": _WIDE}, ("oneclasssvm",)),
    "sphere-letter": Problem("elzinga_hearn", unlabelled_letter, {}, CVXPY),
    "scale-linear-100k": _linear(partial(noisy_plane, 100_000, 50), ()),
    "scale-linear-1m": _linear(partial(noisy_plane, 1_000_000, 50), ()),
    "scale-gaussian-10k": _gaussian(partial(curved_sheet, 10_000, 20), 0.1, 1, (), 200),
    "scale-gaussian-100k": _gaussian(partial(curved_sheet, 100_000, 20), 0.1, 1, (), 200),
    "scale-cached-10k": _gaussian(partial(curved_sheet, 10_000, 128), 0.1, 1, (), 200),
    "scale-cached-100k": _gaussian(partial(curved_sheet, 100_000, 128), 0.1, 1, (), 200),
    "scale-sparse-2k": _linear(partial(wide_sparse, 2_000), ("svc", "linearsvc")),
    "scale-sparse-20k": _linear(partial(wide_sparse, 20_000), ("linearsvc",)),
}
