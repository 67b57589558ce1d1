"""`luxloop predict`."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from luxloop.host.cli import choices, series
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import note, percent, print_json, print_table
from luxloop.physics.bench import Bench
from luxloop.spec.errors import InputError

if TYPE_CHECKING:
    from luxloop.host.data.dataset import Dataset
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.estimator import ReservoirEstimator
    from luxloop.spec.arrays import Labels


@click.command()
@click.argument("model_path", metavar="MODEL", type=shared.FILE)
@click.argument("data", nargs=-1, required=True)
@click.option("--board", metavar="BOARD", help="[default: the one it was trained on]")
@shared.bench_options
@shared.calibration_option
@shared.json_option
def predict(
    model_path: Path, data: tuple[str, ...], board: str | None, as_json: bool, **options: Any
) -> None:
    """Label each sequence in DATA, which are files or folders, with a saved MODEL.

    The margin is the winning score less the next. If DATA has labels, the error is reported too.
    A model of a series gives its targets for each row of one CSV file.
    """
    from luxloop.host.data.dataset import Dataset
    from luxloop.host.data.inputs import decisions, is_by_frame
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.estimator import load_model
    from luxloop.host.learning.evaluation import naming
    from luxloop.host.learning.regressor import ReservoirRegressor
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    model = load_model(model_path, board=board)
    _move_to_bench(model, options)
    if isinstance(model, ReservoirRegressor):
        series.predict(model, data, as_json=as_json, started=started)
        return
    assert isinstance(model, ReservoirClassifier)
    with show_progress():
        parts = [_load(model, source) for source in data]
        inputs = reduce(Dataset.joined, parts)
        with naming(inputs):
            given, margins = model.predict_with_margin(inputs.x)
    note(*inputs.notes)

    by_frame = is_by_frame(given)
    true = inputs.y if inputs.y is not None and is_by_frame(inputs.y) == by_frame else None
    labels = None if true is None else _true_labels(model, decisions(true))
    predictions, margins = [str(label) for label in decisions(given)], decisions(margins)
    names = inputs.names
    if by_frame:
        names = [
            f"{n}, step {s + 1}"
            for n, x in zip(names, inputs.x, strict=True)
            for s in range(len(x))
        ]
    wrong = labels and sum(a != b for a, b in zip(predictions, labels, strict=True))
    if as_json:
        print_json(
            {
                "predictions": predictions,
                "margins": margins.tolist(),
                "names": names,
                "labels": labels,
                "error": None if not isinstance(wrong, int) else wrong / len(names),
                "board": "none" if model.experiment_ is None else model.board,
                "seconds": time.perf_counter() - started,
            }
        )
        return
    columns = {"Input": names, "Label": predictions, "Margin": [f"{m:.3f}" for m in margins]}
    if labels:
        columns["True"] = labels
    print_table(list(columns), zip(*columns.values(), strict=True))
    if isinstance(wrong, int):
        note(f"{wrong} of {len(names)} wrong: {percent(wrong / len(names))}")


def _move_to_bench(model: ReservoirEstimator, options: choices.Options) -> None:
    """A bench or a calibration that is named replaces both of the model's own."""
    if options["bench"] is not None or options["calibration"] is not None:
        model.set_params(**choices.hardware(options))
    elif changes := choices.bench_changes(options):
        choices.check_dac_limit(changes, model.calibration)
        model.bench = replace(model.bench or model.known_bench or Bench(), **changes)


def _true_labels(model: ReservoirClassifier, true: Labels) -> list[str] | None:
    from luxloop.host.data.labels import as_named_by
    from luxloop.host.data.wording import abridge

    labels = as_named_by(model.classes_, true)
    unknown = sorted(set(labels) - set(map(str, model.classes_)))
    # Folders such as monday/ and tuesday/ look like labels, but name no class of the model.
    if len(unknown) == len(set(labels)):
        note(f"No error is given, since the model has none of these classes: {abridge(unknown)}.")
        return None
    if unknown:
        note(f"Labels that the model lacks, and that count as errors: {abridge(unknown)}.")
    return labels


def _load(model: ReservoirClassifier, source: str) -> Dataset:
    from luxloop.host.data.load import load_inputs

    inputs = load_inputs(source, front_end=model.front_end_)
    is_audio = getattr(inputs.x[0], "front_end", None) is not None
    if is_audio != (model.front_end_ is not None):
        trained_on = "recordings" if model.front_end_ else "arrays of numbers"
        found = "recordings" if is_audio else "arrays of numbers"
        raise InputError(f"{source}: holds {found}, but the model was trained on {trained_on}")
    inputs.check_channels(model.channels_, source=source, of="the training data")
    return inputs
