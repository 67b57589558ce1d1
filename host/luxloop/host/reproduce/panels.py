"""What the plots of both papers share."""

from typing import Any

from matplotlib.figure import Figure

from luxloop.host.reproduce.report import mean_and_spread
from luxloop.host.reproduce.tasks import TITLES
from luxloop.host.search.run_folder import Record


def panels_by_task(results: Record, quantity: str) -> tuple[Figure, list[tuple[str, Record, Any]]]:
    """A figure, and for each task its name, its results and its panel."""
    tasks = results["tasks"]
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    row = figure.subplots(1, len(tasks), squeeze=False)[0]
    row[0].set_ylabel(quantity)
    for name, axes in zip(tasks, row, strict=True):
        axes.set(title=TITLES[name], axisbelow=True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
    return figure, list(zip(tasks, tasks.values(), row, strict=True))


def draw_baseline(axes: Any, entry: Record, label: str, colour: str = "0.35") -> None:
    """Draw it last: it sets the scale, from 0 to a little above all that is shown."""
    axes.axhline(mean_and_spread(entry["baseline"])[0], c=colour, ls="--", lw=1, label=label)
    axes.set_ylim(0, 1.06 * axes.dataLim.ymax or 1)


def add_legend(figure: Figure) -> Figure:
    """One for all panels, below them."""
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    labels = sorted(handles, key=lambda label: label.startswith(("No ", "The ")))
    figure.legend(
        [handles[label] for label in labels],
        labels,
        loc="outside lower center",
        ncols=3,
        frameon=False,
    )
    return figure
