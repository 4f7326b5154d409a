"""The working-set method: for kernels, and for the linear kernel with many features."""

from svmqp.engine.kernel.method import solve

__all__ = ["solve"]
