"""Cross-validated scores over C and σ."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

_MOST_LABELS = 12  # along an axis; past this the figures no longer fit in their cells


def plot_heat_map(
    scores: NDArray[np.float64],
    C: Sequence[float],
    sigma: Sequence[float] | None,
    best: tuple[int, int],
    title: str,
    *,
    ax: Axes | None = None,
) -> Axes:
    """`scores` has a row for each C. A NaN, which stands for a fit that was not certified, is grey."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    colours = colormaps["viridis"].with_extremes(bad="lightgrey")
    image = ax.imshow(100 * scores.T, cmap=colours, origin="lower", aspect="auto" if sigma else "equal")
    ax.figure.colorbar(image, ax=ax, orientation="vertical" if sigma else "horizontal")
    ax.add_patch(Rectangle((best[0] - 0.5, best[1] - 0.5), 1, 1, fill=False, ec="red", lw=2, clip_on=False))
    if max(scores.shape) <= _MOST_LABELS:
        _write_scores(ax, 100 * scores)
    ax.set_xticks(*_ticks(C), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(*_ticks(sigma or ()))
    ax.set(xlabel="C", ylabel="σ" if sigma else "", title=title)
    ax.grid(False)
    return ax


def _ticks(values: Sequence[float]) -> tuple[range, list[str]]:
    places = range(0, len(values), 1 + (max(len(values), 1) - 1) // _MOST_LABELS)
    return places, [f"{values[place]:g}" for place in places]


def _write_scores(ax: Axes, scores: NDArray[np.float64]) -> None:
    light = np.nanmin(scores) + 0.55 * (np.nanmax(scores) - np.nanmin(scores))
    for (across, up), score in np.ndenumerate(scores):
        failed = np.isnan(score)
        ink = "black" if failed or score > light else "white"
        ax.text(across, up, "failed" if failed else f"{score:.1f}", ha="center", va="center", c=ink, size=8)
