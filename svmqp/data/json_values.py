"""Results as plain Python values, fit for strict JSON."""

import math
from typing import Any

import numpy as np


def json_ready(value: Any) -> Any:
    """JSON has no infinity, so one becomes the text "inf" or "-inf", which `float` reads back."""
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return json_ready(value.tolist())
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, int) else str(value)
