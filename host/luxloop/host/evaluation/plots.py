"""Plots of an evaluation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from luxloop.host.data.dataset import Dataset
from luxloop.host.evaluation.metrics import recall
from luxloop.host.figures import PLAIN, Style, new_figure
from luxloop.host.learning.fitted.classifier import FittedClassifier
from luxloop.host.learning.running.runner import states_of
from luxloop.spec.arrays import Floats, Indices, Labels

_MAX_LABELLED_CLASSES = 30
_MAX_NAMED_CHANNELS = 12
_STEPS_SHOWN, _TARGETS_SHOWN = 200, 4
_RIVAL: Style = {"label": "No reservoir", "color": "0.7"}
_PREDICTED: Style = {"label": "Predicted", "color": "C0"}
_TARGET: Style = {"label": "Target", "color": "black", "linestyle": ":"}


def confusion_figure(classes: Labels, counts: Indices, title: str) -> Figure:
    """Plot a confusion matrix, coloured by the share of each true class."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(4.5 + 0.2 * len(classes), 11)
    figure = new_figure(side + 1, side)
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="Share of the true class", shrink=0.8)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.set_title(title, **PLAIN)
    if len(classes) <= _MAX_LABELLED_CLASSES:
        names = [str(label) for label in classes]
        rotation = 90 if max(map(len, names)) > 3 else 0
        axes.set_xticks(range(len(names)), names, rotation=rotation, **PLAIN)
        axes.set_yticks(range(len(names)), names, **PLAIN)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    return figure


def states_figure(model: FittedClassifier, data: Dataset) -> Figure:
    """Plot the first sequence of ``data`` above its states."""
    frames, (states,) = data.x[0], states_of(model, data.x[:1])
    figure = new_figure(8, 7)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[1, 2])
    is_audio = model.front_end is not None
    style: Style = {"aspect": "auto", "interpolation": "nearest"}
    shown = frames if is_audio else model.feature_map.scaler.apply([frames])[0]
    figure.colorbar(top.imshow(shown.T, cmap="magma" if is_audio else "viridis", **style))
    top.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if 0 < len(data.channels) <= _MAX_NAMED_CHANNELS:
        top.set_yticks(range(len(data.channels)), data.channels, **PLAIN)
    what = "Cochleagram" if is_audio else "Scaled input"
    top.set_title(f"{what} of {Path(data.names[0]).name}", **PLAIN)
    top.set_ylabel("Channel, high to low" if is_audio else "Channel")
    peak = np.abs(states).max()
    figure.colorbar(bottom.imshow(states.T, cmap="RdBu_r", vmin=-peak, vmax=peak, **style))
    bottom.set(xlabel="Frame", ylabel="Node")
    if (experiment := model.feature_map.experiment) is not None:
        bottom.set_title(f"States ({model.feature_map.board_name})", **PLAIN)
        for layer in range(1, experiment.layers):
            bottom.axhline(layer * experiment.nodes - 0.5, color="black", linewidth=0.6)
    return figure


def series_figure(
    targets: Floats,
    given: Floats,
    rival: Floats,
    names: Sequence[str],
    times: Labels | None,
    title: str,
) -> Figure:
    """Plot the first steps of the first targets. ``times`` are dates, numbers or None."""
    count = min(targets.shape[1], _TARGETS_SHOWN)
    figure = new_figure(9, 2 + 2.2 * count)
    panels = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
    across = (np.arange(len(targets)) if times is None else times)[:_STEPS_SHOWN]
    for column, axes in enumerate(panels):
        for values, style in ((rival, _RIVAL), (given, _PREDICTED), (targets, _TARGET)):
            axes.plot(across, values[:_STEPS_SHOWN, column], **style)
        axes.set_ylabel(names[column] if names else f"Target {column + 1}", **PLAIN)
    if across.dtype.kind == "M":
        panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
    panels[0].set_title(title, **PLAIN)
    panels[-1].set_xlabel("Step of the test part" if times is None else "Time of the input")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def recall_figure(targets: Floats, given: Floats, rival: Floats, title: str) -> Figure:
    """Plot the memory function: the squared correlation at each lag."""
    figure = new_figure(9, 4.2)
    axes = figure.subplots()
    for values, style in ((rival, _RIVAL), (given, _PREDICTED)):
        axes.plot(np.arange(targets.shape[1]) + 1, recall(targets, values), **style)
    axes.set(xlabel="Lag, in steps", ylabel="Squared correlation")
    axes.set_title(title, **PLAIN)
    axes.legend()
    return figure
