"""`luxloop train`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from luxloop.host.cli import choices, series
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import error_over_seeds, note, percent, print_json, print_table
from luxloop.spec.errors import InputError
from luxloop.support.files import check_writable

if TYPE_CHECKING:
    from luxloop.host.data.dataset import Dataset
    from luxloop.host.learning.classifier import ReservoirClassifier


@click.command()
@click.argument("data", required=False, metavar="DATA")
@shared.data_options
@shared.series_options
@shared.model_options
@shared.repeat_options
@shared.output_options
@click.option(
    "--plot",
    type=click.Path(file_okay=False, path_type=Path),
    is_flag=False,
    flag_value="plots",
    metavar="[FOLDER]",
    help="Draw the errors, and a classifier's states, in FOLDER or plots/.",
)
@shared.json_option
def train(data: str | None, as_json: bool, **options: Any) -> None:
    """Train on DATA, and report the error on held-out data.

    DATA is vowels, digits, digits-500, digits-200, waveform, a file or a folder. Data with no
    split of its own, and no --test, is cross-validated; the saved model then learns from all of it.

    DATA may also be a series, whose end is tested: narma10, mackey-glass, channel-equalisation,
    memory-capacity, or a CSV file with --target or --horizon.
    """
    started = time.perf_counter()
    if data is None:
        taken = f" {options['plot']} was taken for --plot's folder." if options["plot"] else ""
        raise click.UsageError(f"Missing argument 'DATA'.{taken}")
    check_outputs(options, sources=[data, options["test"]])
    if options["plot"]:
        check_writable(options["plot"] / "confusion.png")
    if series.is_asked_for(data, options):
        series.train(data, options, as_json=as_json, started=started)
    else:
        _train_classifier(data, options, as_json=as_json, started=started)


def _train_classifier(
    data: str, options: choices.Options, *, as_json: bool, started: float
) -> None:
    from luxloop.host.learning.evaluation import evaluate
    from luxloop.support.progress import show_progress

    if unused := choices.given(*series.OPTIONS):
        raise InputError(f"{unused[0]} is for a series: a built-in one, or --target or --horizon")
    model = choices.classifier(options)
    if options["match_clock"]:
        note(*choices.clock_notes(model))
    how = {name: options[name] for name in ("folds", "repeats", "workers", "scheduler")}
    with show_progress():
        training, test = load_data(data, options)
        result = evaluate(model, training, test, **how)
        if any(options[name] for name in ("out", "plot", "export_states")):
            model = result.model or model.fit(training.x, training.y, training.channels)
        written = write_outputs(model, training, test, options)
        if options["plot"]:
            from luxloop.host.plots import plot_evaluation

            written += plot_evaluation(options["plot"], result, model, test or training)

    name, board = choices.describe(model)
    summary = {
        "error": result.error,
        "errors": result.errors,
        "spread": result.spread,
        "baseline_error": result.baseline_error,
        "test_count": len(result.labels),
        "protocol": result.protocol,
        "readout": result.readout,
        "board": board,
        "files": [str(path) for path in written],
        "seconds": time.perf_counter() - started,
    }
    if as_json:
        classes, counts = result.confusion()
        print_json(summary | {"classes": list(map(str, classes)), "confusion": counts.tolist()})
        return
    error = error_over_seeds(result.errors)
    rows = [] if name == "none" else [(name, board, result.readout, error)]
    rows.append(baseline_row(summary))
    click.echo(f"{data}: {what_was_tested(summary)}")
    print_table(("Reservoir", "Board", "Readout", "Error"), rows)
    note(*(f"Wrote {path}" for path in written))


def what_was_tested(summary: dict[str, Any]) -> str:
    unit = "steps" if summary["readout"] == "step" else "sequences"
    return f"{summary['test_count']} {unit} tested ({summary['protocol']})"


def baseline_row(summary: dict[str, Any]) -> tuple[str, str, str, str]:
    readout = summary["readout"].replace("diffusion", "mean")
    return "none", "-", readout, percent(summary["baseline_error"])


def load_data(data: str, options: choices.Options) -> tuple[Dataset, Dataset | None]:
    from luxloop.host.data.load import load_dataset

    if options["test"] is not None and options["folds"] is not None:
        raise InputError("give --test or --folds, not both")
    training, test = load_dataset(data, test=options["test"], noise=choices.noise(options))
    note(*training.notes)
    if test is None or options["folds"] is None:
        return training, test
    if options["snr"] is not None and options["noise"] is None:
        raise InputError(
            f"{data}: babble is drawn from its training part, which --folds would test on: "
            "leave --folds out, or give a --noise file"
        )
    return training.joined(test), None


def check_outputs(options: choices.Options, *, sources: list[str | None]) -> None:
    from luxloop.host.data.export import check_export_path
    from luxloop.host.learning.model_file import MODEL_FILE

    out, states = options["out"], options["export_states"]
    reading = [*sources, *map(options.get, ("noise", "bench", "calibration", "masks"))]
    if out and states and out.resolve() == states.resolve():
        raise InputError("--out and --export-states name the same file")
    if out:
        MODEL_FILE.check(out, reading=reading)
    if states:
        check_export_path(states, reading=reading)


def write_outputs(
    model: ReservoirClassifier,
    training: Dataset,
    test: Dataset | None,
    options: choices.Options,
) -> list[Path]:
    from luxloop.host.data.export import export_states

    written = []
    if options["out"]:
        model.save(options["out"])
        written.append(options["out"])
    if options["export_states"]:
        parts = {"train": training} if test is None else {"train": training, "test": test}
        everything = training if test is None else training.joined(test)
        export_states(
            options["export_states"],
            [s.astype("f4") for part in parts.values() for s in model.stream_states(part.x)],
            labels=everything.y,
            names=everything.names,
            speakers=everything.speakers,
            split=None if test is None else [name for name, part in parts.items() for _ in part.x],
        )
        written.append(options["export_states"])
    return written
