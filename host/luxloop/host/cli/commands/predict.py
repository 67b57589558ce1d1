"""`luxloop predict`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from luxloop.host.cli import choices, hardware
from luxloop.host.cli import options as shared
from luxloop.host.cli.data_options import table_arguments, table_options
from luxloop.host.cli.hardware import Options
from luxloop.host.cli.output import note, print_json, print_table, status
from luxloop.spec.errors import InputError, SequenceError

if TYPE_CHECKING:
    from luxloop.host.data.dataset import Dataset
    from luxloop.host.evaluation.task import Summary
    from luxloop.host.learning.fitted.classifier import FittedClassifier
    from luxloop.host.learning.fitted.regressor import FittedRegressor
    from luxloop.host.learning.settings.setup import Setup
    from luxloop.spec.arrays import Labels


@dataclass(frozen=True)
class _Answers:
    """For JSON; as a table's columns, by heading; and lines that give the error."""

    summary: Summary
    columns: Sequence[tuple[str, Sequence[str]]]
    lines: Sequence[str]


@click.command()
@click.argument("model_path", metavar="MODEL", type=shared.FILE)
@click.argument("data", nargs=-1, required=True)
@click.option("--board", metavar="BOARD", help="[default: the one it was trained on]")
@hardware.bench_options
@hardware.calibration_option
@hardware.digital_delay_option
@table_options
@shared.json_option
def predict(model_path: Path, data: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Label each sequence in DATA, which are files or folders, with a saved MODEL.

    The margin is the winning score less the next. An input that is unlike the training data is
    marked as unknown. A model of a series gives its targets for each row of one file. If DATA has
    the answers, the error is reported on all that was not trained on.
    """
    from luxloop.host.learning.fitted.classifier import FittedClassifier
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    model, setup = choices.load_model(model_path, options)
    with show_progress():
        if isinstance(model, FittedClassifier):
            answers = _label(model, setup, data, options)
        else:
            answers = _forecast(model, setup, data, options)
    if as_json:
        ran_on = choices.board_used(model, setup)
        print_json(answers.summary | {"board": ran_on, "seconds": time.perf_counter() - started})
        return
    headings, columns = zip(*answers.columns, strict=True)
    print_table(headings, zip(*columns, strict=True))
    status(*answers.lines)


def _label(
    model: FittedClassifier, setup: Setup, sources: Sequence[str], options: Options
) -> _Answers:
    import numpy as np

    from luxloop.host.data.inputs import decisions, is_by_frame
    from luxloop.host.evaluation import metrics
    from luxloop.host.evaluation.classification import naming
    from luxloop.host.learning.files.inputs import load_sequences
    from luxloop.host.learning.inputs.overlaps import overlaps_any
    from luxloop.host.learning.running.feature_map import refuse
    from luxloop.host.learning.running.runner import open_runner

    inputs = load_sequences(model, sources, skip_broken=True, **table_arguments(options))
    note(*inputs.notes)
    with naming(inputs), open_runner(setup, model.feature_map) as runner:
        scaled = model.read(inputs.x, refuse, marks_unknown=True)
        (given, margins, probabilities, unknown), _ = model.classify(runner, scaled)
    _note_limits(model, inputs)
    names, by_frame = inputs.names, is_by_frame(given)
    is_new = ~overlaps_any(inputs.x, model.trained_on)
    if by_frame:
        lengths = list(map(len, inputs.x))
        names = [
            f"{n}, step {s + 1}"
            for n, steps in zip(names, lengths, strict=True)
            for s in range(steps)
        ]
        is_new = np.repeat(is_new, lengths)
    predictions, margins = [str(label) for label in decisions(given)], decisions(margins)
    unknown, chances = decisions(unknown), None
    if probabilities is not None:
        chances = decisions(probabilities).max(axis=1).tolist()
    has_labels = inputs.y is not None and is_by_frame(inputs.y) == by_frame
    labels = _true_labels(model, decisions(inputs.y)) if has_labels else None  # type: ignore[arg-type]
    summary = {
        "predictions": predictions,
        "margins": margins.tolist(),
        "probabilities": chances,
        "unknown": unknown.tolist(),
        "names": names,
        "labels": labels,
        "broken": list(inputs.broken),
        "error": None,
    }
    columns = [("Input", names), ("Label", predictions), ("Margin", [f"{m:.3f}" for m in margins])]
    if unknown.any():
        columns.append(("Unknown", ["yes" if each else "no" for each in unknown]))
    if labels is None:
        return _Answers(summary, columns, [])
    if not is_new.all():
        note(
            f"{(~is_new).sum()} of these were trained on, whole or in part, and are left out of "
            "the score."
        )
    true, found = np.array(labels)[is_new], np.array(predictions)[is_new]
    lines, text = [], metrics.ERROR_RATE.text
    if len(true):
        rate, balanced = metrics.error_rate(true, found), metrics.balanced_error_rate(true, found)
        summary |= {"error": rate, "balanced_error": balanced}
        lines = [f"{(true != found).sum()} of {len(true)} wrong: {text([rate])}"]
        lines += [f"Balanced error: {text([balanced])}"] * metrics.is_uneven(true)
    return _Answers(summary | {"test_count": len(true)}, [*columns, ("True", labels)], lines)


def _note_limits(model: FittedClassifier, inputs: Dataset) -> None:
    if model.confidence is None:
        note("This model cannot tell unknown inputs, so none is marked: train it again.")
    if max(map(len, inputs.x)) > model.longest_word:
        note("A recording is too long to be one word: `luxloop listen` labels each of its words.")


def _forecast(
    model: FittedRegressor, setup: Setup, sources: Sequence[str], options: Options
) -> _Answers:
    import numpy as np

    from luxloop.host.evaluation import regression
    from luxloop.host.learning.files.inputs import load_steps
    from luxloop.host.learning.running.feature_map import refuse
    from luxloop.host.learning.running.runner import open_runner

    if len(sources) > 1:
        raise InputError(f"a model of a series takes one file at a time, not {len(sources)}")
    series, times = load_steps(model, sources[0], **table_arguments(options))
    note(*series.notes)
    if series.channels != model.feature_map.columns.names and len(series.channels) > 1:
        note(f"The inputs of the model are taken to be {', '.join(series.channels)}.")
    if first := regression.unsettled_steps(series, setup.washout, model.warm_up, sources[0]):
        note(f"The first {first} rows are the washout, in which the reservoir warms up.")
    try:
        inputs = model.read(regression.with_lead(series, setup.washout), refuse)
        with open_runner(setup, model.feature_map) as runner:
            table = model.predict(runner, inputs)[0][-len(series) :]
    except SequenceError as error:
        raise InputError(regression.locate_in_series(series, setup.washout, error)) from None
    given, metric = table[:, 0] if model.is_flat else table, regression.metric_of(series)
    scored = np.flatnonzero(regression.scored_steps(series, first, model.trained_on))
    known, error_found, lines = series.y.reshape(len(series.y), table.shape[1])[scored], None, []
    if len(known) > 1 and np.ptp(known, axis=0).all():
        error_found = metric.of(known, table[scored])
        lines = [f"{metric.heading} over {len(known)} steps: {metric.text([error_found])}"]
    targets = series.targets or [f"target {number + 1}" for number in range(table.shape[1])]
    horizon = model.recipe.get("horizon", 0)
    summary = {
        "predictions": given.tolist(),
        "targets": list(targets),
        "horizon": horizon,
        "times": times,
    }
    summary |= {
        "washout": first,
        "metric": metric.name,
        "error": error_found,
        "test_count": len(known),
    }
    columns = [("Time", times) if times else ("Step", [str(n + 1) for n in range(len(table))])]
    for name, values in zip(targets, table.T, strict=True):
        columns.append((f"{name} (+{horizon})" if horizon else name, [f"{v:.8g}" for v in values]))
    return _Answers(summary, columns, lines)


def _true_labels(model: FittedClassifier, true: Labels) -> list[str] | None:
    from luxloop.host.data.labels import as_named_by
    from luxloop.host.data.wording import abridge

    labels = as_named_by(model.classes, true)
    unknown = sorted(set(labels) - set(map(str, model.classes)))
    # Folders such as monday/ and tuesday/ look like labels, but name no class of the model.
    if len(unknown) == len(set(labels)):
        note(f"No error is given, since the model has none of these classes: {abridge(unknown)}.")
        return None
    if unknown:
        note(f"Labels that the model lacks, and that count as errors: {abridge(unknown)}.")
    return labels
