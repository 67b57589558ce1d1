"""`luxloop train` and `luxloop predict`, for a series."""

from __future__ import annotations

import csv
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

import click

from luxloop.host.cli import choices
from luxloop.host.cli.output import note, print_json, print_table
from luxloop.host.defaults import TASKS
from luxloop.spec.errors import InputError

if TYPE_CHECKING:
    from luxloop.host.data.series import Series
    from luxloop.host.learning.regressor import ReservoirRegressor
    from luxloop.host.learning.series_evaluation import SeriesEvaluation

OPTIONS = ("target", "inputs", "time", "horizon", "test_share", "steps", "lags", "washout")
_MEMORY = "memory-capacity"
_MOST_LAGS = 400
_HEADINGS = {"nmse": "NMSE", "ser": "Symbol error rate"}


def is_asked_for(data: str, options: choices.Options) -> bool:
    return data in TASKS or bool(options["target"]) or options["horizon"] is not None


def train(data: str, options: choices.Options, *, as_json: bool, started: float) -> None:
    from luxloop.host.learning.series_evaluation import evaluate_series
    from luxloop.support.progress import show_progress

    if unused := choices.given("folds", "noise", *["readout"] * (options["readout"] != "step")):
        raise InputError(f"{unused[0]} has no effect with a series, which is split in time")
    model = choices.regressor(options, data if data in TASKS else None)
    how = {name: options[name] for name in ("repeats", "workers", "scheduler")}
    with show_progress():
        training, test = _load(data, options, model)
        note(*training.notes)
        result = evaluate_series(model, training, test, **how)
        written = _write_outputs(result, training, test, options)

    name, board = choices.describe(model)
    summary: dict[str, Any] = {
        "metric": result.metric,
        "error": result.error,
        "errors": result.errors,
        "spread": result.spread,
        "baseline_error": result.baseline_error,
        "test_count": len(result.targets),
        "protocol": f"{'test file' if options['test'] else 'the end of the series'}, "
        f"after training on {len(training)}",
        "readout": "step",
        "ridge": result.model.readout_.strength,
        "board": board,
        **choices.clock(model),
        "files": [str(path) for path in written],
        "seconds": time.perf_counter() - started,
    }
    heading, figures, baseline = _HEADINGS[result.metric], result.errors, result.baseline_error
    if data == _MEMORY:
        heading = f"Memory capacity, of {len(test.targets)} lags"
        figures, baseline = result.capacities, result.baseline_capacity
        summary |= {"capacity": fmean(figures), "capacities": figures}
        summary |= {"baseline_capacity": baseline, "lags": len(test.targets)}
    if as_json:
        print_json(summary)
        return
    note(*choices.clock_notes(model))
    click.echo(f"{data}: {summary['test_count']} steps tested ({summary['protocol']})")
    rows = [] if name == "none" else [(name, board, _over_seeds(figures))]
    print_table(("Reservoir", "Board", heading), [*rows, ("none", "-", _over_seeds([baseline]))])
    note(*(f"Wrote {path}" for path in written))


def predict(
    model: ReservoirRegressor, data: Sequence[str], *, as_json: bool, started: float
) -> None:
    import numpy as np

    from luxloop.host.data.series import load_series_inputs
    from luxloop.host.learning import series_evaluation as scoring
    from luxloop.support.progress import show_progress

    if len(data) > 1:
        raise InputError(f"a model of a series takes one file at a time, not {len(data)}")
    recipe = model.recipe_ or {"inputs": model.channels_}
    with show_progress():
        series, times = load_series_inputs(data[0], recipe)
        note(*series.notes)
        if not recipe.get("inputs") and len(series.channels) > 1:
            note(f"The model names no inputs; they are taken as {', '.join(series.channels)}.")
        given = scoring.predict_after_lead(model, series)
    first, metric, error = scoring.unscored(model, series), scoring.metric_of(series), None
    known = series.y.reshape(len(series.y), given.shape[1])[first:]
    if len(known) > 1 and np.ptp(known, axis=0).all():
        error = scoring.error_of(metric, known, given[first : first + len(known)])
    targets = series.targets or [f"target {number + 1}" for number in range(given.shape[1])]
    horizon = recipe.get("horizon", 0)
    if as_json:
        print_json(
            {
                "predictions": (given[:, 0] if model.flat_ else given).tolist(),
                "targets": list(targets),
                "horizon": horizon,
                "times": times,
                "washout": first,
                "metric": metric,
                "error": error,
                "board": "none" if model.experiment_ is None else model.board,
                "seconds": time.perf_counter() - started,
            }
        )
        return
    header = [f"{name} (+{horizon})" if horizon else name for name in targets]
    steps = times or map(str, range(1, len(given) + 1))
    rows = ([step, *(f"{v:.8g}" for v in row)] for step, row in zip(steps, given, strict=True))
    print_table(["Time" if times else "Step", *header], rows)
    if first:
        note(f"The first {first} rows are the washout, in which the reservoir warms up.")
    if error is not None:
        note(f"{_HEADINGS[metric]} over {len(known)} steps: {_over_seeds([error])}")


def _load(data: str, options: choices.Options, model: ReservoirRegressor) -> tuple[Series, Series]:
    from luxloop.host.data.series import load_series

    given = {name: options[name] for name in (*OPTIONS, "snr") if name != "washout"}
    for name in ("target", "inputs"):
        given[name] = [each for row in csv.reader(given[name]) for each in row] or None
    if data == _MEMORY and given["lags"] is None and options["reservoir"] != "none":
        chosen: Any = model.reservoir
        layers, nodes = chosen.size()
        given["lags"] = min(2 * layers * nodes, _MOST_LAGS)
    return load_series(data, test=options["test"], seed=options["seed"], **given)


def _write_outputs(
    result: SeriesEvaluation, training: Series, test: Series, options: choices.Options
) -> list[Path]:
    model, written = result.model, []
    if options["out"]:
        model.save(options["out"])
        written.append(options["out"])
    if options["export_states"]:
        from luxloop.host.data.export import export_states

        parts = ["train", "test"]
        states = [model.states(part.x).astype("f4") for part in (training, test)]
        targets = [training.y, test.y]
        export_states(options["export_states"], states, labels=targets, names=parts, split=parts)
        written.append(options["export_states"])
    if options["plot"]:
        from luxloop.host.series_plots import plot_series

        written.append(plot_series(options["plot"], result, test))
    return written


def _over_seeds(figures: Sequence[float]) -> str:
    mean = f"{fmean(figures):#.4g}"
    if len(figures) == 1:
        return mean
    return f"{mean} ± {stdev(figures):#.2g} (sd of {len(figures)} seeds)"
