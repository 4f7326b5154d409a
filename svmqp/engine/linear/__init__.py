"""The engine for few features: an interior-point method whose steps are sums over blocks of rows."""

from svmqp.engine.linear.rounds import solve, suits

__all__ = ["solve", "suits"]
