"""Every classic SVM formulation as a literal CVXPY problem, solved by name and certified.

The names in `__init__.pyi`, and `svmqp.estimators`, are the public interface. Each loads on first use.
"""

import lazy_loader

from svmqp import migrations

__version__ = "0.1.0"

migrations.install()

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# `from svmqp import *` must not put modules in place of a user's own `errors` or `kernels`.
__all__ = [name for name in _names if name not in ("errors", "estimators", "kernels")]


def __dir__() -> list[str]:
    return [*_names, "__version__"]
