"""Pictures as files and as bytes. No display is needed, and pyplot's figures are left alone."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from svmqp.errors import InputError, SvmqpWarning, filtering_warnings
from svmqp.files.atomic import FilePath, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Without a date, the same picture is the same file.
_METADATA: dict[str, dict[str, None]] = {
    "png": {"Software": None},
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None},
}
_GLYPH = "Glyph .* missing from"  # matplotlib warns once for each character
_NO_GLYPHS = "The font lacks characters of a name or a label, so they show as boxes. An .svg file keeps them."
Draw = Callable[["Axes"], object]


def picture_format(path: FilePath) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in _METADATA:
        raise InputError(f"Cannot draw {path}: a picture's name must end in .png, .svg or .pdf.")
    return suffix


def save_picture(path: FilePath, draw: Draw) -> None:
    """Write what `draw(ax)` draws. If it fails, an older file stays whole."""
    content = rendered(draw, picture_format(path))
    with replacing(path) as stream:
        stream.write(content)


def rendered(draw: Draw, suffix: str) -> bytes:
    from matplotlib import rc_context, rcParams
    from matplotlib.figure import Figure

    from svmqp.display.plots.style import FIGURE

    figure, stream = Figure(**FIGURE), io.BytesIO()
    # In this order, the filter's lock also covers matplotlib's settings, which threads share too.
    with filtering_warnings("ignore", _GLYPH), rc_context({"svg.hashsalt": "svmqp", "text.usetex": False}):
        draw(ax := figure.add_subplot())
        if _lacks_glyphs(ax):
            rcParams["svg.fonttype"] = "none"  # as text, for the viewer's fonts to draw
            if suffix != "svg":
                warnings.warn(_NO_GLYPHS, SvmqpWarning, stacklevel=2)
        figure.savefig(stream, format=suffix, dpi=150, bbox_inches="tight", metadata=_METADATA[suffix])
    return stream.getvalue()


def _lacks_glyphs(ax: "Axes") -> bool:
    """In the texts that hold the user's names and labels."""
    from matplotlib.textpath import text_to_path

    legend = ax.get_legend()
    try:
        with filtering_warnings("error", _GLYPH):
            for text in (ax.xaxis.label, ax.yaxis.label, *(legend.get_texts() if legend else ())):
                line = text.get_text().replace("\n", " ")
                text_to_path.get_text_width_height_descent(line, text.get_fontproperties(), ismath=False)
    except UserWarning:
        return True
    return False


def quick_png(draw: Draw) -> bytes:
    """With fixed margins, which take one pass to draw and keep a changing picture still."""
    from matplotlib.figure import Figure

    figure, stream = Figure(figsize=(7.2, 6.0)), io.BytesIO()
    draw(figure.add_axes((0.11, 0.26, 0.85, 0.64)))
    figure.savefig(stream, format="png", dpi=100, pil_kwargs={"compress_level": 1})
    return stream.getvalue()
