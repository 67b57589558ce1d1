"""Plotting helpers that the reports share."""

from collections.abc import Callable, Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from luxloop.host.reproduce.report import mean_and_spread
from luxloop.host.reproduce.tasks import TITLES
from luxloop.host.search.run_folder import Record
from luxloop.spec.arrays import Floats

SHALLOW, DEEP = "#0072b2", "#e69f00"

Draw = Callable[[Axes, str, Record], None]


def new_panels(count: int, ylabel: str) -> Figure:
    """Return a figure with a row of ``count`` axes."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axes in figure.subplots(1, count, squeeze=False)[0]:
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel(ylabel)
    return figure


def plot_tasks(tasks: Record, draw: Draw, ylabel: str = "Test error, % (simulated)") -> Figure:
    """Return a figure with a panel for each task, which ``draw(axes, name, task)`` fills."""
    figure = new_panels(len(tasks), ylabel)
    for axes, (name, task) in zip(figure.axes, tasks.items(), strict=True):
        axes.set(title=TITLES[name], axisbelow=True)
        axes.grid(axis="y", color="0.92")
        draw(axes, name, task)
    return add_legend(figure)


def means_and_spreads(entries: Iterable[Record]) -> Floats:
    """Return two rows: each entry's mean test error and its spread over seeds, in per cent."""
    return np.transpose([mean_and_spread(entry["errors"]) for entry in entries])


def draw_baseline(axes: Axes, entry: Record, label: str, colour: str = "0.35") -> None:
    """Draw the error with no reservoir. Call it last, since it sets the vertical limits."""
    axes.axhline(mean_and_spread(entry["baseline"])[0], c=colour, ls="--", lw=1, label=label)
    axes.set_ylim(0, 1.06 * axes.dataLim.ymax or 1)


def add_legend(figure: Figure) -> Figure:
    """Add one legend below all panels, with the baselines and the paper's figures last."""
    by_label = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    labels = sorted(by_label, key=lambda label: label.startswith(("No ", "The ")))
    handles = [by_label[label] for label in labels]
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    return figure
