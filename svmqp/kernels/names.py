"""From a user's name, object or function to a kernel, and from a kernel back to words."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from svmqp.data.arrays import Matrix, Vector
from svmqp.data.totals import moments
from svmqp.errors import InputError, unknown_name
from svmqp.kernels.base import Kernel
from svmqp.kernels.formulas import Gaussian, Linear, Polynomial, Precomputed
from svmqp.kernels.function import FunctionKernel

KERNELS: dict[str, type[Kernel]] = {
    "linear": Linear,
    "polynomial": Polynomial,
    "gaussian": Gaussian,
    "precomputed": Precomputed,
}
_ALIASES = {"poly": "polynomial", "rbf": "gaussian"}
_PARAMETERS = {"polynomial": ("degree", "c", "gamma"), "gaussian": ("sigma", "gamma")}


def named_kernel(name: str, /, **parameters: object) -> Kernel:
    key = _ALIASES.get(name.lower(), name.lower())
    if key not in KERNELS:
        raise unknown_name("kernel", name, KERNELS)
    for parameter in parameters:
        if parameter not in _PARAMETERS.get(key, ()):
            takers = " or ".join(kind for kind, known in _PARAMETERS.items() if parameter in known)
            hint = f" It belongs to the {takers} kernel." if takers else ""
            raise InputError(f"The {key} kernel has no parameter {parameter!r}.{hint}")
    return KERNELS[key](**parameters)


KernelLike: TypeAlias = str | Kernel | Callable[..., ArrayLike]


def as_kernel(kernel: object, X: Matrix | None, weights: Vector | None = None) -> Kernel:
    """The name "gaussian" takes its width from the points X."""
    if kernel is None:
        return Linear()
    if isinstance(kernel, Kernel) and not _has_new_formula(kernel):
        return kernel
    if isinstance(kernel, Precomputed):
        raise InputError(
            f"{type(kernel).__name__} gives Precomputed a formula. Pass it as a function instead."
        )
    if isinstance(kernel, str):
        named = named_kernel(kernel)
        return _gaussian_for(X, weights) if isinstance(named, Gaussian) and X is not None else named
    if isinstance(kernel, type) and kernel in KERNELS.values():
        return kernel()
    if callable(kernel):
        return FunctionKernel.probed(kernel, X)
    raise InputError(
        f"kernel must be a kernel, its name or a function, not {type(kernel).__name__}. "
        "To use a kernel matrix, pass it as X with kernel='precomputed'."
    )


def _gaussian_for(X: Matrix, weights: Vector | None) -> Gaussian:
    """2σ² is the mean of ‖x − x̄‖². On d standardised columns that is γ = 1/d, as in LIBSVM."""
    _, deviations = moments(X, np.ones(X.shape[0]) if weights is None else weights)
    variance = float(deviations @ deviations)
    return Gaussian(gamma=1 / variance) if variance > 1e-300 else Gaussian()  # equal points have no scale


def _has_new_formula(kernel: Kernel) -> bool:
    """Such a subclass is used as a function: the shortcuts of its parent would ignore the formula."""
    own = type(kernel)
    parents = [parent for parent in KERNELS.values() if isinstance(kernel, parent)]
    return own.__call__ is not Kernel.__call__ or any(own.matrix is not parent.matrix for parent in parents)


def describe_kernel(kernel: Kernel) -> str:
    match kernel:
        case Linear() | Precomputed():
            return f"{type(kernel).__name__.lower()} kernel"
        case Gaussian():
            return f"Gaussian kernel (σ = {kernel.sigma:.6g}, γ = {kernel.gamma:.6g})"
        case Polynomial():
            return f"polynomial kernel (degree {kernel.degree}, c = {kernel.c:g}, γ = {kernel.gamma:g})"
    return f"kernel {kernel!r}"
