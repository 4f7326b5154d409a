"""Kernels, their matrices and factors, and the training points in feature space."""

from svmqp.kernels.base import Kernel
from svmqp.kernels.formulas import Gaussian, Linear, Polynomial, Precomputed
from svmqp.kernels.function import FunctionKernel
from svmqp.kernels.names import KERNELS, as_kernel, named_kernel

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
