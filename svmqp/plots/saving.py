"""Pictures as files and as bytes. No display is needed, and pyplot's figures are left alone."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from svmqp.errors import InputError
from svmqp.files.atomic import FilePath, replacing

# Without a date, the same picture is the same file.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None},
}
Draw = Callable[[Any], object]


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
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from svmqp.plots.style import FIGURE

    figure, stream = Figure(**FIGURE), io.BytesIO()
    with rc_context({"svg.hashsalt": "svmqp", "text.usetex": False}):
        draw(figure.add_subplot())
        figure.savefig(stream, format=suffix, dpi=150, bbox_inches="tight", metadata=_METADATA[suffix])
    return stream.getvalue()


def quick_png(draw: Draw) -> bytes:
    """With fixed margins, which take one pass to draw and keep a changing picture still."""
    from matplotlib.figure import Figure

    figure, stream = Figure(figsize=(7.2, 6.0)), io.BytesIO()
    draw(figure.add_axes((0.11, 0.26, 0.85, 0.64)))
    figure.savefig(stream, format="png", dpi=100, pil_kwargs={"compress_level": 1})
    return stream.getvalue()
