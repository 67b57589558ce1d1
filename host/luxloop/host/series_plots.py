"""The picture of a regressor's evaluation."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from luxloop.host.data.series import Series
from luxloop.host.figures import save_figure
from luxloop.host.learning.series_evaluation import SeriesEvaluation, recall

_STEPS_SHOWN, _TARGETS_SHOWN = 200, 4


def plot_series(folder: Path, result: SeriesEvaluation, test: Series) -> Path:
    """The first seed's predictions over the targets; or how well each lag is recalled."""
    model, is_memory = result.model, test.task == "memory-capacity"
    source = "no reservoir" if model.experiment_ is None else model.provenance_["board"]
    count = 1 if is_memory else min(result.targets.shape[1], _TARGETS_SHOWN)
    figure = Figure(figsize=(9, 1.8 + 2.2 * count), layout="constrained")
    panels = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
    lines: list[tuple[Any, dict[str, Any]]] = [
        (result.baseline_predictions, {"label": "No reservoir", "color": "0.7"}),
        (result.predictions[0], {"label": f"Predicted ({source})", "color": "C0"}),
    ]
    if is_memory:
        for given, style in lines:
            recalled = recall(result.targets, given)
            panels[0].plot(np.arange(len(recalled)) + 1, recalled, **style)
        title = f"Memory capacity {result.capacities[0]:.1f}"
        panels[0].set(xlabel="Lag, in steps", ylabel="Squared correlation", title=title)
    else:
        lines.append((result.targets, {"label": "Target", "color": "black", "linestyle": ":"}))
        for column, axes in enumerate(panels):
            for values, style in lines:
                axes.plot(values[:_STEPS_SHOWN, column], **style)
            axes.set_ylabel(test.targets[column], parse_math=False)
        errors = f"{result.errors[0]:.3g}; no reservoir {result.baseline_error:.3g}"
        panels[0].set_title(f"{result.metric.upper()} {errors}")
        panels[-1].set_xlabel("Step of the test part")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return save_figure(folder / "series.png", figure)
