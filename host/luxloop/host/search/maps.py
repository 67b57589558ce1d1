"""Maps of a search over two settings, or over each pair of three."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy.interpolate import griddata

from luxloop.host.figures import new_figure
from luxloop.host.learning.reservoirs.axes import Axis
from luxloop.host.search.run_folder import Record
from luxloop.spec.arrays import Floats

LOSS = "Cross-validated squared error"
# The worst of the points would use up the colours, and hide the differences that matter.
_COLOURED = 0.8
_PIXELS = 120


def values_on(axis: Axis, records: Sequence[Record]) -> Floats:
    return np.array([np.mean(axis.read(record["settings"])) for record in records])


def label_axis(panel: Any, side: str, axis: Axis, values: Floats) -> None:
    """Name one side of a plot, and give it round ticks."""
    drawn = getattr(panel, f"{side}axis")
    drawn.set_label_text(axis.name.replace("_", " "))
    if axis.logarithmic and values.min() > 0:
        getattr(panel, f"set_{side}scale")("log")
        _round_ticks(drawn, values.max() / values.min())


def setting_map(records: Sequence[Record], across: Axis, up: Axis, *, is_grid: bool) -> Figure:
    """The loss over two settings. Off a grid, each place has the loss of the nearest evaluation."""
    inside = [
        r for r in records if all(a.low <= values_on(a, [r])[0] <= a.high for a in (across, up))
    ]
    x, y, losses = (
        values_on(across, inside),
        values_on(up, inside),
        np.array([r["loss"] for r in inside]),
    )
    places = np.linspace(0, 1, round(len(records) ** 0.5) if is_grid else _PIXELS)
    points = [(across.position(a), up.position(b)) for a, b in zip(x, y, strict=True)]
    filled = griddata(np.array(points), losses, tuple(np.meshgrid(places, places)), "nearest")
    figure = new_figure(5.6, 4.4)
    panel = figure.subplots()
    low = max(losses.min(), 1e-12)
    high = max(np.quantile(losses, _COLOURED), 1.001 * low)
    colours = LogNorm(low, high) if high > 4 * low else Normalize(low, high)
    mesh = _mesh(panel, across, up, filled, norm=colours)
    bar = figure.colorbar(mesh, label=LOSS, extend="max")
    if isinstance(colours, LogNorm):
        _round_ticks(bar.ax.yaxis, high / low)
    if not is_grid:
        panel.plot(x, y, "w.", ms=4, label="Evaluated")
    best = losses.argmin()
    label = f"Best: {x[best]:.3g}, {y[best]:.3g}; loss {losses[best]:.3g}"
    panel.plot(x[best], y[best], "*", color="C3", mec="white", ms=15, clip_on=False, label=label)
    figure.legend(loc="outside upper center", ncols=2, facecolor="0.85", edgecolor="none")
    return figure


def sweep_maps(fractions: Floats, settings: Sequence[Axis]) -> Figure:
    """For each pair of three settings, the mean and the variance of the error over the third."""
    measures: dict[str, Callable[..., Any]] = {
        "Mean error, %": np.mean,
        "Variance of the error, %²": np.var,
    }
    pairs = list(combinations(range(3), 2))
    figure = new_figure(13, 7.3)
    for panels, (title, measure) in zip(figure.subplots(2, 3), measures.items(), strict=True):
        maps = [measure(100 * fractions, axis=3 - sum(pair)) for pair in pairs]
        colours = Normalize(np.min(maps), np.max(maps))
        for panel, (up, across), values in zip(panels, pairs, maps, strict=True):
            mesh = _mesh(panel, settings[across], settings[up], values, norm=colours)
        figure.colorbar(mesh, ax=panels, label=title)
    return figure


def _mesh(panel: Any, across: Axis, up: Axis, values: Floats, **style: Any) -> Any:
    """A cell for each of ``values``, which run evenly from end to end of each axis."""
    halves = np.clip((np.arange(len(values) + 1) - 0.5) / (len(values) - 1), 0, 1)
    x, y = (np.array([axis.exact(half) for half in halves]) for axis in (across, up))
    label_axis(panel, "x", across, x)
    label_axis(panel, "y", up, y)
    return panel.pcolormesh(x, y, values, rasterized=True, **style)


def _round_ticks(drawn: Any, ratio: float) -> None:
    """On a logarithmic scale that spans ``ratio``."""
    steps = LogLocator(subs=(1, 2, 5) if ratio < 1000 else (1,))
    drawn.set_major_locator(steps if ratio > 4 else MaxNLocator(5))
    drawn.set_major_formatter("{x:g}")
    drawn.set_minor_formatter(NullFormatter())
