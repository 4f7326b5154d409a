"""Kernels, their matrices and factors, and the training points in feature space."""

from svmqp.kernels.formulas import (
    KERNELS,
    FunctionKernel,
    Gaussian,
    Kernel,
    Linear,
    Polynomial,
    Precomputed,
    as_kernel,
    named_kernel,
)

__all__ = [
    "KERNELS",
    "FunctionKernel",
    "Gaussian",
    "Kernel",
    "Linear",
    "Polynomial",
    "Precomputed",
    "as_kernel",
    "named_kernel",
]
