"""Claims about kernels."""

import math
from dataclasses import replace

import numpy as np

from svmqp.checker.claims.claim import Evidence, claim
from svmqp.checker.claims.setting import FACTOR_ROWS, Setting, standardised
from svmqp.checker.report import Comparison, compare
from svmqp.data.arrays import EPS, Matrix, Vector, dense
from svmqp.kernels import FunctionKernel, Gaussian, Kernel, Linear, Polynomial, gram
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import KernelSpace, LinearSpace
from svmqp.optimality.families import Family

_TRIAL_COLUMNS = 20
_PAIRS = 1000
_NEW_POINTS = 10


def _kernel_samples(setting: Setting) -> tuple[list[Sample], str]:
    """The user's kernel, and trial kernels that have something to show where it has not."""
    sample = setting.sample.subset(setting.rows(matrix=True, most=FACTOR_ROWS))
    if sample.is_precomputed:
        return [sample], "the given matrix"
    narrow = standardised(replace(sample, X=sample.X[:, :_TRIAL_COLUMNS]))
    d = narrow.X.shape[1]
    columns = f"{'the' if d == sample.X.shape[1] else f'the first {d}'} standardised columns"
    # c = 1 would hide a misplaced c.
    trials = [replace(narrow, kernel=Polynomial(2, 0.5, 1 / d))]
    if isinstance(sample.kernel, Linear):
        gaussian = replace(narrow, kernel=Gaussian(math.sqrt(d)))
        return [*trials, gaussian], f"degree-2 and Gaussian kernels on {columns}"
    return [*trials, sample], f"the given kernel, and degree 2 on {columns}"


@claim(
    "kernel-psd",
    "the kernel matrix K is symmetric and positive semidefinite, so it has a factor F with FFᵀ = K; and "
    "(FFᵀ)_ij equals k(x_i, x_j), computed from the kernel's formula",
    r"K = K^\top \succeq 0,\quad (F F^\top)_{ij} = k(x_i, x_j)",
    uses=(),
    needs_solver=False,
)
def kernel_psd(setting: Setting) -> Evidence:
    samples, detail = _kernel_samples(setting)
    changes = setting.subsampling(samples[0])
    return Evidence(detail, [comparison for sample in samples for comparison in _validity(sample)], changes)


def _validity(sample: Sample) -> list[Comparison]:
    kernel, m = sample.kernel, len(sample)
    K = KernelSpace(kernel, sample.X).gram()
    F, scale = gram.factor(K), np.abs(K).max() or 1.0
    tolerance = 64 * EPS * kernel.rounding(sample.X)
    if sample.is_precomputed or isinstance(kernel, FunctionKernel):
        tolerance = gram.rounding_tolerance(K)
    pairs = np.random.default_rng(0).integers(m, size=(_PAIRS, 2))
    X = dense(sample.X)
    exact = [X[i, j] if sample.is_precomputed else _by_formula(kernel, X[i], X[j]) for i, j in pairs]
    products = np.einsum("ij,ij->i", F[pairs[:, 0]], F[pairs[:, 1]])
    return [
        compare("symmetry", np.abs(K - K.T).max(), 10 * tolerance * scale, scale),
        compare("the smallest eigenvalue", gram.negative_part(K), tolerance, 1),
        compare("FFᵀ", products - exact, m * tolerance * scale, scale),
    ]


def _by_formula(kernel: Kernel, x: Vector, z: Vector) -> float:
    """The definitions again, sharing no code with the kernels' matrices."""
    match kernel:
        case Gaussian():
            return math.exp(-(math.dist(x, z) ** 2) / (2 * kernel.sigma**2))
        case Polynomial():
            return (kernel.gamma * math.fsum(x * z) + kernel.c) ** kernel.degree
    return float(kernel(x[None], z[None])[0, 0])


@claim(
    "linear-kernel",
    "with G_ij = y_i y_j ⟨x_i, x_j⟩, the dual written with αᵀGα has the same value as the dual written "
    "with ‖Σ α_i y_i x_i‖²",
    r"\alpha^\top G \alpha = \|\sum_i \alpha_i y_i x_i\|^2",
)
def linear_kernel(setting: Setting) -> Evidence:
    data = setting.as_given(Family.CLASSIFIER)
    if not isinstance(setting.sample.kernel, Linear):
        data = data.varied("on the kernel's explicit features", space=LinearSpace(data.arrays.space.features))
    by_matrix, by_rows = data.solve("kernel_dual"), data.solve("dual")
    return Evidence(
        f"value {data.shown(by_matrix.value)}", [data.same_value(by_matrix, by_rows)], data.changes
    )


@claim(
    "kernel-trick",
    "the dual with a kernel k has the value of the soft margin on explicit features φ(x) with ⟨φ(x), "
    "φ(z)⟩ = k(x, z), and gives new points the same scores",
    r"\sum_i \alpha_i y_i k(x_i, x) = \langle w, \varphi(x) \rangle",
)
def kernel_trick(setting: Setting) -> Evidence:
    samples, detail = _kernel_samples(setting)
    changes = setting.subsampling(samples[0])
    return Evidence(
        detail, [comparison for sample in samples for comparison in _trick(setting, sample)], changes
    )


def _trick(setting: Setting, sample: Sample) -> list[Comparison]:
    m = len(sample)
    K, features = _with_new_points(sample)
    implicit = setting.scaled(Family.CLASSIFIER, sample)
    explicit, unit = implicit.varied(space=LinearSpace(features[:m])), implicit.unit
    dual, primal = implicit.solve("kernel_dual"), explicit.solve("soft_margin")
    new = features[m:] / unit
    difference = K[m:, :m] @ (sample.signs * dual["alpha"]) / unit**2 - new @ primal["w"]
    length = np.linalg.norm(new, axis=1).max() or 1.0
    scale = length * explicit.vector_scale(primal, primal["w"])
    scores = compare("the new points' scores", difference, (primal.distance + dual.distance) * length, scale)
    return [explicit.same_value(dual, primal), scores]


def _with_new_points(sample: Sample) -> tuple[Matrix, Matrix]:
    """The kernel matrix and the explicit features of the sample followed by some mixes of its points."""
    mixes = np.random.default_rng(0).dirichlet(np.full(len(sample), 2 / len(sample)), _NEW_POINTS)
    extend = np.vstack([np.eye(len(sample)), mixes])
    if sample.is_precomputed:  # there is no input space, so they are mixed in feature space
        K = extend @ sample.X @ extend.T
        return K, gram.factor(K)
    points, kernel = extend @ dense(sample.X), sample.kernel
    K = kernel(points)
    if isinstance(kernel, Polynomial) and gram.monomial_count(kernel, points.shape[1]) <= FACTOR_ROWS:
        return K, gram.monomials(kernel, points)
    return K, gram.factor(K)
