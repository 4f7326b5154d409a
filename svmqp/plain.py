"""Results as plain Python values, fit for strict JSON."""

import math
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """JSON has no infinity, so one becomes the text "inf" or "-inf", which `float` reads back."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, int) else str(value)
