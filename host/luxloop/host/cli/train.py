"""`luxloop train`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from luxloop.host.cli import options as shared
from luxloop.host.cli.output import note, percent, print_json, print_table
from luxloop.spec.errors import InputError
from luxloop.spec.files import check_writable

if TYPE_CHECKING:
    from luxloop.host.data.dataset import Dataset
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.evaluation import Evaluation


def _folds(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    return text if text in (None, "speaker") else click.INT(text, parameter, context)


@click.command()
@click.argument("data")
@shared.data_options
@click.option(
    "--folds",
    callback=_folds,
    metavar="K|speaker",
    help="Cross-validate all the data in K folds, or leave one speaker out at a time.",
)
@shared.model_options
@click.option("--repeats", default=1, type=click.IntRange(1), help="Seeds to average over.")
@click.option("--out", type=shared.FILE, help="Save the model here.")
@click.option(
    "--plot",
    type=click.Path(file_okay=False, path_type=Path),
    is_flag=False,
    flag_value="plots",
    metavar="[FOLDER]",
    help="Draw the confusion matrix, an input and its states, in FOLDER or plots/.",
)
@click.option("--export-states", type=shared.FILE, help="Save all states as .npz or .mat.")
@shared.json_option
def train(data: str, as_json: bool, **options: Any) -> None:
    """Train on DATA, and report the error on held-out data.

    DATA is vowels, digits, digits-500, digits-200, a file or a folder. Data with no split of its
    own, and no --test, is cross-validated; the model that is saved is then trained on all of it.
    """
    from luxloop.host.learning.evaluation import evaluate
    from luxloop.host.progress import show_progress

    started = time.perf_counter()
    _check_outputs(options, sources=[data, options["test"]])
    model = shared.classifier(options)
    with show_progress():
        training, test = _load(data, options)
        result = evaluate(model, training, test, folds=options["folds"], repeats=options["repeats"])
        written = _write_outputs(model, result, training, test, options)

    plain = options["reservoir"] == "none"
    summary = {
        "error": result.error,
        "errors": result.errors,
        "spread": result.spread,
        "baseline_error": result.baseline_error,
        "test_count": len(result.labels),
        "protocol": result.protocol,
        "readout": options["readout"],
        "board": "none" if plain else options["board"],
        "files": [str(path) for path in written],
        "seconds": time.perf_counter() - started,
    }
    if as_json:
        classes, counts = result.confusion()
        print_json(summary | {"classes": list(map(str, classes)), "confusion": counts.tolist()})
        return
    error = percent(result.error)
    if result.spread is not None:
        error += f" ± {100 * result.spread:.2f} (sd of {len(result.errors)} seeds)"
    size = f"{options['layers']} x {options['nodes']}"
    rows = [] if plain else [(size, options["board"], options["readout"], error)]
    rows.append(("none", "-", options["readout"], percent(result.baseline_error)))
    click.echo(f"{data}: {len(result.labels)} utterances tested ({result.protocol})")
    print_table(("Reservoir", "Board", "Readout", "Error"), rows)
    note(*(f"Wrote {path}" for path in written))


def _load(data: str, options: shared.Options) -> tuple[Dataset, Dataset | None]:
    from luxloop.host.data.load import load_dataset

    if options["test"] is not None and options["folds"] is not None:
        raise InputError("give --test or --folds, not both")
    training, test = load_dataset(data, test=options["test"], noise=shared.noise(options))
    note(*training.notes)
    if test is None or options["folds"] is None:
        return training, test
    if options["snr"] is not None and options["noise"] is None:
        raise InputError(
            f"{data}: babble is drawn from its training part, which --folds would test on: "
            "leave --folds out, or give a --noise file"
        )
    return training.joined(test), None


def _check_outputs(options: shared.Options, *, sources: list[str | None]) -> None:
    from luxloop.host.data.export import check_export_path

    files = [options[name] for name in ("out", "export_states") if options[name]]
    for path in files:
        check_writable(path, keeping=[*sources, options["noise"]])
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("--out and --export-states name the same file")
    if options["export_states"]:
        check_export_path(options["export_states"])
    if options["plot"]:
        check_writable(options["plot"] / "confusion.png")


def _write_outputs(
    model: ReservoirClassifier,
    result: Evaluation,
    training: Dataset,
    test: Dataset | None,
    options: shared.Options,
) -> list[Path]:
    from luxloop.host.data.export import export_states

    if not any(options[name] for name in ("out", "plot", "export_states")):
        return []
    model = result.model or model.fit(training.x, training.y, training.channels)
    written = []
    if options["out"]:
        model.save(options["out"])
        written.append(options["out"])
    if options["plot"]:
        from luxloop.host.plots import plot_evaluation

        written += plot_evaluation(options["plot"], result, model, test or training)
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
