"""The random samples on which a function is traced, and on which its reading is tested."""

from collections.abc import Mapping

import numpy as np

from svmqp.duality.evaluation import Array
from svmqp.formulations.user import Trial, UserFunction

Params = Mapping[str, object]
Size = tuple[int, int, int]  # positive points, negative points and features


def is_vector(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1


def sample(task: str, params: Params, size: Size, rng: np.random.Generator) -> Trial:
    """Random data. A vector among the parameters is drawn afresh, with one entry for each point."""
    positives, negatives, d = size
    signs = rng.permutation(np.repeat([1.0, -1.0], [positives, negatives]))
    X = rng.normal(size=(len(signs), d)) + 0.5 * signs[:, None] + rng.uniform(0.5, 1.5, d)
    targets = X @ rng.normal(size=d) + 1 + rng.normal(size=len(X))
    targets += max(0, 0.5 - targets.min())  # so that they have a logarithm and a root
    params = {name: drawn(np.asarray(v), len(X), rng) if is_vector(v) else v for name, v in params.items()}
    return Trial("random", task, X, {"classification": signs, "regression": targets}.get(task), params)


def drawn(vector: Array, count: int, rng: np.random.Generator) -> Array:
    """Floats from the vector's range. Truth values, whole numbers and names are taken from its entries."""
    if vector.dtype.kind != "f":
        return rng.permutation(np.resize(rng.permutation(np.unique(vector)), count))
    finite = vector[np.isfinite(vector)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    return rng.uniform(low if low < 0 else max(low, high / 4) * 0.9, high or 1.0, count)


def with_defaults(user: UserFunction, params: Params) -> dict[str, object]:
    defaults = {name: item.default for name, item in user.keywords.items() if item.default is not item.empty}
    given = defaults | {name: value for name, value in params.items() if user.takes(name)}
    return {name: given[name] for name in (*user.keywords, *given) if name in given}
