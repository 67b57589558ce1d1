"""Pictures of an evaluation. They are drawn with no window, and leave pyplot's state alone."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from luxloop.host.audio.cochleagram import Cochleagram
from luxloop.host.data.dataset import Dataset
from luxloop.host.figures import PLAIN, save_figure
from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.learning.evaluation import Evaluation

_MOST_LABELLED_CLASSES = 30
_MOST_NAMED_CHANNELS = 12


def plot_evaluation(
    folder: Path, result: Evaluation, model: ReservoirClassifier, data: Dataset
) -> list[Path]:
    """Draw the confusion matrix, and the first sequence of ``data`` with its states."""
    source = "no reservoir" if model.experiment_ is None else model.provenance_["board"]
    return [
        save_figure(folder / "confusion.png", _confusion(result, source)),
        save_figure(folder / "states.png", _states(model, data, source)),
    ]


def _confusion(result: Evaluation, source: str) -> Figure:
    classes, counts = result.confusion()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(4.5 + 0.2 * len(classes), 11)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="Share of the true class", shrink=0.8)
    seeds = f", {len(result.errors)} seeds" if len(result.errors) > 1 else ""
    axes.set(
        xlabel="Predicted",
        ylabel="True",
        title=f"Error {result.error:.2%} ({source}{seeds}); "
        f"no reservoir {result.baseline_error:.2%}\n{result.protocol}",
    )
    if len(classes) <= _MOST_LABELLED_CLASSES:
        names = [str(label) for label in classes]
        turned = 90 if max(map(len, names)) > 3 else 0
        axes.set_xticks(range(len(names)), names, rotation=turned, **PLAIN)
        axes.set_yticks(range(len(names)), names, **PLAIN)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    return figure


def _states(model: ReservoirClassifier, data: Dataset, source: str) -> Figure:
    frames, (states,) = data.x[0], model.states(data.x[:1])
    figure = Figure(figsize=(8, 7), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[1, 2])
    heard = isinstance(frames, Cochleagram)
    style: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
    shown = frames if heard else model.scaler_.apply([frames])[0]
    figure.colorbar(top.imshow(shown.T, cmap="magma" if heard else "viridis", **style))
    top.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if 0 < len(data.channels) <= _MOST_NAMED_CHANNELS:
        top.set_yticks(range(len(data.channels)), data.channels, **PLAIN)
    top.set_title(
        f"{'Cochleagram' if heard else 'Scaled input'} of {Path(data.names[0]).name}", **PLAIN
    )
    top.set_ylabel("Channel, high to low" if heard else "Channel")
    reach = np.abs(states).max()
    figure.colorbar(bottom.imshow(states.T, cmap="RdBu_r", vmin=-reach, vmax=reach, **style))
    bottom.set(title=f"States ({source})", xlabel="Frame", ylabel="Node")
    if (experiment := model.experiment_) is not None:
        for layer in range(1, experiment.layers):
            bottom.axhline(layer * experiment.nodes - 0.5, color="black", linewidth=0.6)
    return figure
