"""Creates and saves figures, with no window and without touching pyplot's state."""

from io import BytesIO
from itertools import chain, count
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from luxloop.support.outputs import OutputKind

# Keyword arguments for Matplotlib.
Style = dict[str, Any]
# Labels and file names are users' text, in which a dollar sign does not start a formula.
PLAIN: Style = {"parse_math": False}

_MARK = "luxloop-figure"
_FIGURE = OutputKind("figure", lambda path: _MARK.encode() in path.read_bytes())


class _NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """Create a figure with constrained layout. The size is in inches."""
    return _NotebookFigure(figsize=(width, height), layout="constrained")


def save_figure(path: Path, figure: Figure) -> Path:
    """Write a PNG, PDF or SVG, by the suffix, and return its name.

    That is ``path``, or ``NAME-2`` and so on if ``path`` is a file that luxloop did not draw.
    """
    others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    path, kind = next(filter(_FIGURE.may_replace, chain([path], others))), path.suffix[1:].lower()
    with _FIGURE.writing(path) as file:
        metadata = {"Software" if kind == "png" else "Creator": _MARK}
        figure.savefig(file, format=kind, dpi=130, metadata=metadata)
    return path
