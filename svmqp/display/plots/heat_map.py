"""Cross-validated scores over two parameters, such as C and σ."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from svmqp.display.plots.scene import SYMBOLS
from svmqp.tuning.scores import Sheet

_MOST_LABELS = 12  # along an axis; past this the figures no longer fit in their cells


def plot_heat_map(sheet: Sheet, title: str, *, ax: Axes | None = None) -> Axes:
    """The sheet's rows go across, and lighter is better. A fit that was not certified is grey."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    scores, (across, up), best = sheet.scoring.as_shown(sheet.matrix), sheet.labels, sheet.best_place
    colours = colormaps["viridis_r" if sheet.scoring.is_error else "viridis"].with_extremes(bad="lightgrey")
    image = ax.imshow(scores.T, cmap=colours, origin="lower", aspect="auto" if up else "equal")
    ax.figure.colorbar(image, ax=ax, orientation="vertical" if up else "horizontal")
    ax.add_patch(Rectangle((best[0] - 0.5, best[1] - 0.5), 1, 1, fill=False, ec="red", lw=2, clip_on=False))
    if max(scores.shape) <= _MOST_LABELS:
        _write_scores(ax, sheet)
    ax.set_xticks(*_ticks(across), rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    ax.set_yticks(*_ticks(up), parse_math=False)
    xlabel, ylabel = ((SYMBOLS | {"sigma": "σ"}).get(name, name) for name in sheet.names)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.set_title(title, parse_math=False)
    ax.grid(False)
    return ax


def _ticks(labels: list[str]) -> tuple[range, list[str]]:
    places = range(0, len(labels), 1 + (max(len(labels), 1) - 1) // _MOST_LABELS)
    return places, [labels[place] for place in places]


def _write_scores(ax: Axes, sheet: Sheet) -> None:
    warmth = sheet.warmth
    for (across, up), score in np.ndenumerate(sheet.matrix):
        failed = np.isnan(score)
        ink = "black" if failed or warmth[across, up] > 0.55 else "white"
        text = "failed" if failed else sheet.scoring.text(score, 1)
        ax.text(across, up, text, ha="center", va="center", c=ink, size=8)
