"""The photonic paper's figures, with a panel for each task."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from luxloop.host.reproduce.panels import add_legend, draw_baseline, panels_by_task
from luxloop.host.reproduce.photonic.claims import PAPERS_ERROR, PAPERS_SIZE
from luxloop.host.reproduce.photonic.protocol import our_name, size_name
from luxloop.host.reproduce.report import mean_and_spread
from luxloop.host.reproduce.tasks import DIGITS
from luxloop.host.search.run_folder import Record

_ERROR = "Test error, % (simulated)"
SHALLOW, DEEP, _OURS = "#0072b2", "#e69f00", "#009e73"


def two_layer_rivals(nodes: int) -> dict[str, str]:
    """The entries of the comparison of masks, by their titles."""
    return {
        "Shallow": size_name(1, 2 * nodes),
        "Random mask": size_name(2, nodes),
        "CMA-ES mask": "cma",
        "Gradient mask": "gradient",
        "Ours, pooled": our_name(2 * nodes),
    }


def error_against_nodes(results: Record) -> Figure:
    figure, panels = panels_by_task(results, _ERROR)
    depths = range(1, results["protocol"]["most_layers"] + 1)
    for name, task, axes in panels:
        nodes, entries = task["nodes"], task["entries"]
        totals = [depth * nodes for depth in depths]
        curves: dict[str, tuple[list[str], dict[str, Any]]] = {
            "Shallow, vote readout": (
                [size_name(1, n) for n in totals],
                {"c": SHALLOW, "fmt": "o-"},
            ),
            "Deep, vote readout": (
                [size_name(depth, nodes) for depth in depths],
                {"c": DEEP, "fmt": "s-"},
            ),
            "Ours, pooled readout": (
                [our_name(n) for n in totals if our_name(n) in entries],
                {"c": _OURS, "fmt": "D"},
            ),
        }
        for label, (names, style) in curves.items():
            sizes = [entries[n]["layers"] * entries[n]["nodes"] for n in names]
            means, spreads = zip(
                *(mean_and_spread(entries[n]["errors"]) for n in names), strict=True
            )
            axes.errorbar(sizes, means, spreads, label=label, capsize=3, ms=5, **style)
        if name == DIGITS and (total := int(np.prod(PAPERS_SIZE))) in totals:
            label = "The paper: deep, on TI-46 digits"
            axes.plot(total, 100 * PAPERS_ERROR, "kx", label=label, clip_on=False, zorder=4)
        _baselines(axes, task)
        axes.set(xlabel="Nodes in all", xticks=totals)
    return add_legend(figure)


def two_layers(results: Record) -> Figure:
    figure, panels = panels_by_task(results, _ERROR)
    for _, task, axes in panels:
        rivals = two_layer_rivals(task["nodes"])
        means, spreads = zip(
            *(mean_and_spread(task["entries"][n]["errors"]) for n in rivals.values()), strict=True
        )
        titles = [title.replace(" ", "\n") for title in rivals]
        colours = SHALLOW, DEEP, "#d55e00", "#cc79a7", _OURS
        axes.bar(titles, means, yerr=spreads, capsize=3, color=colours)
        axes.tick_params("x", labelsize=9)
        _baselines(axes, task)
        axes.set_xlabel(f"{2 * task['nodes']} nodes in all")
    return add_legend(figure)


def convergence(results: Record) -> Figure:
    figure, panels = panels_by_task(results, "Held-out squared error")
    for _, task, axes in panels:
        for losses in task["entries"]["cma"]["held_out_losses"]:
            axes.plot(losses, c="#d55e00", alpha=0.6, lw=1, label="CMA-ES, one seed")
            axes.plot(np.argmin(losses), min(losses), "k*", label="The mask that is kept", zorder=3)
        axes.set_xlabel("Generation")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return add_legend(figure)


def _baselines(axes: Any, task: Record) -> None:
    for entry, colour in zip(with_each_readout(task), ("0.35", _OURS), strict=True):
        draw_baseline(axes, entry, f"No reservoir, {entry['readout']} readout", colour)


def with_each_readout(task: Record) -> Iterator[Record]:
    """An entry with the paper's readout, and one with ours."""
    return (task["entries"][name] for name in ("cma", our_name(2 * task["nodes"])))
