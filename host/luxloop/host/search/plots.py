"""The pictures of a search: how it converged, and the landscape that it saw."""

from collections.abc import Callable
from itertools import combinations, groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from luxloop.host.figures import save_figure
from luxloop.host.search.run_folder import Record
from luxloop.host.search.settings import SettingSearch, Sweep
from luxloop.host.search.space import Axis
from luxloop.spec.arrays import Floats

_LOSS = "Cross-validated squared error"
_PANELS_A_ROW = 3


def plot_search(folder: Path, records: list[Record], method: object, board: str) -> None:
    seeds = [list(group) for _, group in groupby(records, key=lambda record: record["seed"])]
    if isinstance(method, Sweep) and len(method.space.axes) in (2, 3):
        grid = [method.steps] * len(method.space.axes)
        landscape = sweep_maps(_column(seeds[0][1:], "error").reshape(grid), method.space.axes)
    elif isinstance(method, SettingSearch):
        landscape = _setting_landscape(seeds[0], method.space.axes)
    else:
        landscape = _mask_landscape(seeds[0])
    landscape.suptitle(f"Seed {seeds[0][0]['seed']}, on training data ({board})")
    save_figure(folder / "landscape.png", landscape)
    save_figure(folder / "convergence.png", _convergence(seeds, board))


def _column(records: list[Record], key: str) -> Any:
    return np.array([record.get(key, 0.0) for record in records])


def _checks(records: list[Record]) -> list[Record]:
    return [record for record in records if "held_out_loss" in record]


def _convergence(seeds: list[list[Record]], board: str) -> Figure:
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for records in seeds:
        first = records is seeds[0]
        weight: dict[str, Any] = {} if first else {"alpha": 0.3, "linewidth": 1}

        def named(text: str, first: bool = first) -> str | None:
            return text if first else None

        runs, losses = _column(records, "number") + 1, _column(records, "loss")
        if first:
            axes.plot(runs, losses, ".", color="0.7", label="Each evaluation")
        lowest = np.minimum.accumulate(losses)
        axes.step(runs, lowest, "C0", where="post", label=named("Lowest so far"), **weight)
        if checks := _checks(records):
            runs, held_out = _column(checks, "number") + 1, _column(checks, "held_out_loss")
            axes.plot(runs, held_out, "C1", label=named("Held out"), **weight)
            kept = held_out.argmin()
            axes.plot(runs[kept], held_out[kept], "C3*", ms=11, label=named("Kept"), **weight)
    others = "; faint lines are other seeds" if len(seeds) > 1 else ""
    axes.set(xlabel="Runs of the board", ylabel=_LOSS, title=f"On training data ({board}){others}")
    axes.legend()
    return figure


def _setting_landscape(records: list[Record], settings: list[Axis]) -> Figure:
    def values(axis: Axis) -> Any:
        return np.array([np.mean(axis.read(record["settings"])) for record in records])

    def label(axis: Axis, set_label: Callable[..., Any], set_scale: Callable[..., Any]) -> None:
        set_label(axis.name)
        set_scale("log" if axis.logarithmic and values(axis).min() > 0 else "linear")

    has_plane = 2 <= len(settings) <= 5
    losses, count = _column(records, "loss"), len(settings) + has_plane
    best, columns = losses.argmin(), min(count, _PANELS_A_ROW)
    rows = -(-count // columns)
    figure = Figure(figsize=(1 + 4 * columns, 0.4 + 3.4 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for panel, axis in zip(panels, settings, strict=False):
        panel.plot(values(axis), losses, "C0.", ms=6 if len(losses) < 300 else 1.5)
        panel.plot(values(axis)[0], losses[0], "ko", fillstyle="none", ms=9, label="Start")
        panel.plot(values(axis)[best], losses[best], "C3*", ms=11, label="Lowest")
        label(axis, panel.set_xlabel, panel.set_xscale)
    panels[0].set_ylabel(_LOSS)
    panels[0].legend()
    if has_plane:
        plane, (across, up) = panels[-1], map(values, settings[:2])
        # The worst few would use up the colours, and hide the differences that matter.
        dots = plane.scatter(across, up, c=losses, vmax=np.quantile(losses, 0.85), s=50)
        plane.plot(across[best], up[best], "C3*", ms=11)
        label(settings[0], plane.set_xlabel, plane.set_xscale)
        label(settings[1], plane.set_ylabel, plane.set_yscale)
        figure.colorbar(dots, label=_LOSS, extend="max")
    return figure


def sweep_maps(fractions: Floats, settings: list[Axis]) -> Figure:
    """For each pair of settings, the mean and the variance of the error over any third."""
    errors, steps = 100 * fractions, len(fractions)
    pairs = list(combinations(range(len(settings)), 2))
    measures: dict[str, Callable[..., Any]] = {"Mean error, %": np.mean}
    if len(settings) > 2:
        measures["Variance of the error, %²"] = np.var
    figure = Figure(figsize=(1 + 4 * len(pairs), 0.5 + 3.4 * len(measures)), layout="constrained")
    grid = figure.subplots(len(measures), len(pairs), squeeze=False)
    for panels, (title, measure) in zip(grid, measures.items(), strict=True):
        maps = [measure(errors, axis=tuple(set(range(errors.ndim)) - set(p))) for p in pairs]
        shared: dict[str, Any] = {"vmin": np.min(maps), "vmax": np.max(maps), "origin": "lower"}
        for panel, (up, across), values in zip(panels, pairs, maps, strict=True):
            image = panel.imshow(values, **shared)
            for side, axis in ((panel.xaxis, settings[across]), (panel.yaxis, settings[up])):
                places = range(0, steps, -(-steps // 5))
                side.set_ticks(places, [f"{axis.value(n / (steps - 1)):.3g}" for n in places])
                side.set_label_text(axis.name)
        figure.colorbar(image, ax=panels, label=title)
    return figure


def _mask_landscape(records: list[Record]) -> Figure:
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes, checks = figure.subplots(), _checks(records)
    runs = _column(records, "number") + 1
    dots = axes.scatter(_column(records, "mask_change"), _column(records, "loss"), c=runs, s=12)
    figure.colorbar(dots, label="Run of the board")
    axes.plot(
        _column(checks, "mask_change"), _column(checks, "held_out_loss"), "C1", label="Held out"
    )
    axes.set(xlabel="Distance from the start: rms change of a mask weight", ylabel=_LOSS)
    axes.legend()
    return figure
