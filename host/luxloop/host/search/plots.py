"""Plots of a search: its convergence and its loss landscape."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure

from luxloop.host.figures import PLAIN, Style, new_figure
from luxloop.host.learning.reservoirs.axes import Axis
from luxloop.host.search.maps import LOSS_LABEL, axis_values, label_axis, setting_map, sweep_maps
from luxloop.host.search.run_folder import Record
from luxloop.spec.arrays import Floats

_PANELS_PER_ROW = 3


def search_figures(
    records: list[Record], settings: Sequence[Axis], board: str, *, is_grid: bool
) -> dict[str, Figure]:
    """Return the plots by name, the main one first. Only the convergence shows every seed."""
    seeds = [list(group) for _, group in groupby(records, key=lambda record: record["seed"])]
    first, figures = seeds[0], {}
    if settings:  # drop the records of any later stage, which trained masks
        first = [record for record in first if "held_out_loss" not in record]
    if len(settings) == 2:
        figures["map"] = setting_map(first[is_grid:], *settings, is_grid=is_grid)
    figures["convergence"] = _convergence(seeds, board)
    if is_grid and len(settings) == 3 and "error" in first[0]:
        errors = _column(first[1:], "error")
        steps = round(len(errors) ** (1 / 3))
        figures["landscape"] = sweep_maps(errors.reshape(steps, steps, steps), settings)
    elif settings:
        figures["landscape"] = _setting_landscape(first, settings)
    else:
        figures["landscape"] = _mask_landscape(first)
    figures["landscape"].suptitle(f"Seed {first[0]['seed']}, on training data ({board})", **PLAIN)
    return figures


def _column(records: list[Record], key: str) -> Floats:
    return np.array([record.get(key, 0.0) for record in records])


def _validated(records: list[Record]) -> list[Record]:
    """Return the records that have a held-out loss."""
    return [record for record in records if "held_out_loss" in record]


def _convergence(seeds: list[list[Record]], board: str) -> Figure:
    figure = new_figure(7.5, 4.5)
    axes = figure.subplots()
    for records in seeds:
        first = records is seeds[0]
        style: Style = {} if first else {"alpha": 0.3, "linewidth": 1}
        runs, losses = _column(records, "number") + 1, _column(records, "loss")
        if first:
            axes.plot(runs, losses, ".", color="0.7", label="Each evaluation")
        lowest = np.minimum.accumulate(losses)
        axes.step(runs, lowest, "C0", where="post", label="Lowest so far", **style)
        if checks := _validated(records):
            runs, held_out = _column(checks, "number") + 1, _column(checks, "held_out_loss")
            axes.plot(runs, held_out, "C1", label="Held out", **style)
            kept = held_out.argmin()
            axes.plot(runs[kept], held_out[kept], "C3*", ms=11, label="Kept", **style)
        if first:  # the legend lists only the lines drawn so far
            axes.legend()
    others = "; faint lines are other seeds" if len(seeds) > 1 else ""
    axes.set(
        xlabel="Runs of the board", ylabel=LOSS_LABEL, title=f"On training data ({board}){others}"
    )
    return figure


def _setting_landscape(records: list[Record], settings: Sequence[Axis]) -> Figure:
    """Plot the loss against each setting."""
    losses, columns = _column(records, "loss"), min(len(settings), _PANELS_PER_ROW)
    best, rows = losses.argmin(), -(-len(settings) // columns)
    figure = new_figure(1 + 4 * columns, 0.4 + 3.4 * rows)
    for number, axis in enumerate(settings):
        panel, values = figure.add_subplot(rows, columns, number + 1), axis_values(axis, records)
        panel.plot(values, losses, "C0.", ms=6 if len(losses) < 300 else 1.5)
        panel.plot(values[0], losses[0], "ko", fillstyle="none", ms=9, label="Start")
        panel.plot(values[best], losses[best], "C3*", ms=11, label="Lowest")
        label_axis(panel, "x", axis, values)
    figure.axes[0].set_ylabel(LOSS_LABEL)
    figure.axes[0].legend()
    return figure


def _mask_landscape(records: list[Record]) -> Figure:
    """Plot the loss against the masks' distance from the start."""
    figure = new_figure(7.5, 4.5)
    axes, checks = figure.subplots(), _validated(records)
    runs = _column(records, "number") + 1
    dots = axes.scatter(_column(records, "mask_change"), _column(records, "loss"), c=runs, s=12)
    figure.colorbar(dots, label="Run of the board")
    distances = _column(checks, "mask_change")
    axes.plot(distances, _column(checks, "held_out_loss"), "C1", label="Held out")
    axes.set(xlabel="Distance from the start: rms change of a mask weight", ylabel=LOSS_LABEL)
    axes.legend()
    return figure
