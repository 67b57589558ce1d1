"""What `train` and `tune` share: their data, their outputs and their table of results."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from luxloop.host.cli import choices
from luxloop.host.cli.data_options import dataset_arguments, series_arguments
from luxloop.host.cli.hardware import Options
from luxloop.host.cli.output import echo, note, print_json, print_table, status
from luxloop.spec.errors import InputError
from luxloop.support.outputs import keeping_results

if TYPE_CHECKING:
    from luxloop.host.audio.augmentation.noise import Noise
    from luxloop.host.evaluation.classification import Classification
    from luxloop.host.evaluation.regression import Regression
    from luxloop.host.evaluation.task import AnyTask, Summary
    from luxloop.host.learning.files.parameters import Fitted
    from luxloop.host.learning.settings.setup import Parameters, Setup

_OF_SERIES = (
    "target",
    "time",
    "horizon",
    "test_share",
    "steps",
    "lags",
    "washout",
    "direct",
)
_OF_LABELS = ("folds", "noise", "copies", "denoise")
# Further errors that a summary may have, each beside that of the rival.
_REMARKS = {
    "balanced_error": "Balanced error, as the classes are uneven",
    "new_speaker_error": "Error on new speakers",
}


def check_outputs(data: str, options: Options) -> None:
    """Refuse, before any work, an output that would replace an input or a file of the user's."""
    from luxloop.host.data.formats.export import check_export_path
    from luxloop.host.learning.fitted.model_file import MODEL_FILE
    from luxloop.host.search.run_folder import begun_in

    out, states = options["out"], options["export_states"]
    reading = [data, *map(options.get, ("test", "noise", "bench", "calibration", "masks"))]
    if out and states and out.resolve() == states.resolve():
        raise InputError("--out and --export-states name the same file")
    if out:
        MODEL_FILE.check(out, reading=reading)
        if out.name.startswith("model") and begun_in(out.parent):
            raise InputError(
                f"{out}: that name belongs to the search in {out.parent}: choose another"
            )
    if states:
        check_export_path(states, reading=reading)


def open_task(data: str, options: Options) -> tuple[Parameters, AnyTask]:
    """What the options ask for, and the task on the data that they name."""
    from luxloop.host.data.series import is_series

    of_series = bool(options["target"]) or options["horizon"] is not None or is_series(data)
    if of_series and (
        unused := choices.given(*_OF_LABELS, *["readout"] * (options["readout"] != "step"))
    ):
        raise InputError(f"{unused[0]} has no effect with a series, which is split in time")
    if not of_series and (unused := choices.given(*_OF_SERIES)):
        raise InputError(f"{unused[0]} is for a series: a built-in one, or --target or --horizon")
    parameters = choices.parameters(options, of_series=of_series)
    task = _series_task(data, options, parameters) if of_series else _labelling_task(data, options)
    return parameters, task


def noise(options: Options) -> Noise | None:
    from luxloop.host.audio.augmentation.noise import Noise

    if options["snr"] is None and options["noise"] is not None:
        raise InputError("--noise needs --snr, which says how loud to make it")
    return (
        None if options["snr"] is None else Noise(options["snr"], options["noise"], options["seed"])
    )


def write_outputs(task: AnyTask, model: Fitted, options: Options) -> list[Path]:
    written = []
    for name, write in (
        ("out", model.save),
        ("export_states", lambda path: task.export_states(path, model)),
    ):
        if options[name]:
            with keeping_results():
                write(options[name])
                written.append(options[name])
    return written


def task_name(data: str, task: AnyTask) -> str:
    """For the names of plots: the data's own name, and a hash of what was asked of it."""
    stem = re.sub(r"[^\w.-]", "_", Path(data).absolute().stem)[:40]
    return f"{stem}-{task.fingerprint(*task.parts)[:6]}"


def chosen(setup: Setup) -> str | None:
    """The options that give the same reservoir, if the data chose its taps."""
    from luxloop.host.learning.settings.setup import Origin

    if Origin.DATA not in map(setup.origins.get, ("taps", "tap_spacing", "binning", "node_bias")):
        return None
    settings = setup.reservoir.given_settings().items()
    return choices.flags({name: value for name, value in settings if not setup.is_given(name)})


def report(
    data: str,
    model: Fitted,
    summary: Summary,
    stages: dict[str, Sequence[float]],
    files: Sequence[Path],
    *,
    as_json: bool,
    started: float,
) -> None:
    """Print a summary. ``stages`` are the model's rows of the table, by what follows its name."""
    from luxloop.host.evaluation.metrics import METRICS
    from luxloop.host.learning.fitted.regressor import FittedRegressor

    reservoir, bench, metric = (
        model.setup.reservoir,
        model.feature_map.bench,
        METRICS[summary["metric"]],
    )
    name, board, settings = (
        reservoir.describe(),
        model.feature_map.board_name,
        reservoir.get_params(),
    )
    slot = settings.get("samples_per_node")
    clock = (bench.sample_rate, slot, bench.delay_samples / slot) if bench and slot else (None,) * 3
    direct = model.direct if isinstance(model, FittedRegressor) else None
    if as_json:
        print_json(
            summary
            | dict(zip(("sample_rate", "samples_per_node", "delay_slots"), clock, strict=True))
            | {"board": board, "direct_window": direct and direct.window}
            | {"files": list(map(str, files)), "seconds": time.perf_counter() - started}
        )
        return
    if clock[0] and abs(clock[2] - settings["nodes"] - 1) < 1:
        status(
            "Clock: {:.4f} MHz, {} samples a node, a delay of {:.2f} slots".format(
                clock[0] / 1e6, *clock[1:]
            )
        )
    unit = "steps" if model.readout.by_frame else "sequences"
    echo(f"{data}: {summary['test_count']} {unit} tested ({summary['protocol']})")
    readout, errors = (
        summary["readout"] + (f", after {direct}" if direct else ""),
        summary["controls"],
    )
    rows = [(name + stage, board, readout, metric.text(each)) for stage, each in stages.items()]
    if "open_loop" in errors:
        rows.append((f"{name}, open loop", board, readout, metric.text([errors["open_loop"]])))
    if name == "none" and "no_reservoir" in errors:
        rows = []
    rows += [
        ("none", "-", words, metric.text([errors[key]])) for key, words in summary["rivals"].items()
    ]
    print_table(("Reservoir", "Board", "Readout", metric.heading), rows)
    for key, words in _REMARKS.items():
        if key in summary and (key != "balanced_error" or summary["uneven"]):
            ours, rivals = (metric.text([summary[prefix + key]]) for prefix in ("", "baseline_"))
            echo(f"{words}: {ours}; with no reservoir {rivals}")
    if "capacity" in summary:
        echo(
            f"Memory capacity, of {summary['lags']} lags: {summary['capacity']:.1f}; "
            f"with no reservoir {summary['baseline_capacity']:.1f}"
        )
    if summary.get("copies"):
        count, weight = summary["copies"], summary.get("copy_weight", 1)
        echo(f"Training copies of each recording: {count}, with a weight of {weight:g}")
    if summary.get("chosen"):
        echo(f"Chosen for this data: {summary['chosen']}")
    status(*(f"Wrote {path}" for path in files))


def _labelling_task(data: str, options: Options) -> Classification:
    from luxloop.host.data.load import load_dataset
    from luxloop.host.evaluation.classification import Classification
    from luxloop.host.learning.inputs.recordings import front_end_of

    if options["test"] is not None and options["folds"] is not None:
        raise InputError("give --test or --folds, not both")
    training, test = load_dataset(
        data, noise=noise(options), denoise=options["denoise"], **dataset_arguments(options)
    )
    if choices.given("denoise") and front_end_of(training.x[0]) is None:
        raise InputError(f"{data}: only recordings are denoised, and this is not audio")
    if test and options["folds"] and options["snr"] is not None and options["noise"] is None:
        raise InputError(
            f"{data}: babble is drawn from its training part, which --folds would test on: "
            "leave --folds out, or give a --noise file"
        )
    note(*training.notes)
    return Classification.of_loaded(data, training, test, options["folds"])


def _series_task(data: str, options: Options, parameters: Parameters) -> Regression:
    from luxloop.host.data.series import load_series
    from luxloop.host.evaluation.regression import Regression, lags_to_recall

    given = series_arguments(options)
    if data == "memory-capacity" and given["lags"] is None:
        given["lags"] = lags_to_recall(parameters.reservoir)
    train, test = load_series(data, seed=options["seed"], **given)
    note(*train.notes)
    return Regression(train, test, parameters.washout)
