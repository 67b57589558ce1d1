"""The picture of a capacity."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from luxloop.host.figures import PLAIN, new_figure
from luxloop.spec.arrays import Floats


def capacity_figure(table: Floats, singular_values: Floats, rank: int, title: str) -> Figure:
    """``table`` has a row for each degree, and a column for each lag."""
    figure = new_figure(12, 3.8)
    figure.suptitle(title, **PLAIN)
    by_degree, by_lag, spectrum = figure.subplots(1, 3, width_ratios=[1, 2, 1])
    degrees, colours = np.arange(len(table)) + 1, [f"C{n}" for n in range(len(table))]
    by_degree.bar(degrees, table.sum(axis=1), color=colours)
    by_degree.set(xlabel="Degree", ylabel="Capacity", title=f"Total {table.sum():.2f}")

    shown = table[:, : np.flatnonzero(table.any(axis=0)).max(initial=5) + 3]
    for degree, row, top in zip(degrees, shown, shown.cumsum(axis=0), strict=True):
        by_lag.bar(np.arange(len(row)), row, 1, top - row, label=f"Degree {degree}")
    by_lag.set(xlabel="Lag of the oldest input, in steps", ylabel="Capacity")
    by_lag.legend()

    spectrum.semilogy(np.arange(len(singular_values)) + 1, singular_values.clip(1e-9), ".")
    name = f"Rank {rank} of {len(singular_values)}"
    spectrum.set(xlabel="Component of the states", ylabel="Singular value, relative", title=name)
    for axes in (by_degree, by_lag, spectrum):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
