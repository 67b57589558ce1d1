"""The cellular paper's maps, and pictures of its table and of the chip's effect."""

import numpy as np
from matplotlib.figure import Figure

from luxloop.host.learning.reservoirs.axes import Axis
from luxloop.host.learning.reservoirs.cellular import SYMMETRIC
from luxloop.host.reproduce.cellular.claims import PAPERS_ERRORS, RESERVOIRS, sweep_of
from luxloop.host.reproduce.cellular.protocol import CHIP, IDEAL, QUIET_CHIP
from luxloop.host.reproduce.panels import add_legend, draw_baseline, panels_by_task
from luxloop.host.reproduce.report import mean_and_spread
from luxloop.host.reproduce.tasks import TITLES
from luxloop.host.search.maps import sweep_maps
from luxloop.host.search.run_folder import Record

_BOARDS = {
    IDEAL: ("the simulated lattice", "#0072b2", "-"),
    CHIP: ("the chip's model", "#e69f00", "-"),
    QUIET_CHIP: ("the chip's model with no noise", "#d55e00", ":"),
}


def template_maps(results: Record, task: str, board: str) -> Figure:
    sweep = sweep_of(results, task, board)
    figure = sweep_maps(sweep.mean(axis=0), [Axis(name, -1.0, 1.0) for name in SYMMETRIC])
    figure.suptitle(f"{TITLES[task]}, on {_BOARDS[board][0]}: over the third weight")
    return figure


def errors(results: Record) -> Figure:
    figure, panels = panels_by_task(results, "Test error, % (simulated)")
    for name, task, axes in panels:
        entries = [task["entries"][reservoir] for reservoir in RESERVOIRS]
        means, spreads = zip(*(mean_and_spread(entry["errors"]) for entry in entries), strict=True)
        titles = list(RESERVOIRS.values())
        axes.bar(titles, means, 0.6, yerr=spreads, capsize=3, color="#56b4e9", label="Our runs")
        papers = [100 * PAPERS_ERRORS[name][reservoir] for reservoir in RESERVOIRS]
        label = "The paper, whose digits are TI-46"
        axes.plot(np.arange(len(papers)) + 0.15, papers, "kx", label=label, clip_on=False, zorder=4)
        draw_baseline(axes, entries[0], "No reservoir")
    return add_legend(figure)


def template_shares(results: Record) -> Figure:
    figure, panels = panels_by_task(results, "Share of templates at or below")
    for name, _, axes in panels:
        for board, (title, colour, line) in _BOARDS.items():
            swept = 100 * sweep_of(results, name, board).ravel()
            axes.ecdf(swept, c=colour, ls=line, label=f"On {title}")
        axes.set_xlabel("Cross-validated error, %")
    return add_legend(figure)
