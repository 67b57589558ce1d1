"""Options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from luxloop.host import defaults
from luxloop.host.cli.choices import TAKEN_BY

Command = Callable[..., Any]
FILE = click.Path(dir_okay=False, path_type=Path)


def _group(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    numbers = [click.FLOAT(part, parameter, context) for part in text.split(",")]
    return numbers[0] if len(numbers) == 1 else numbers


def _window(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([0-9]+)x([0-9]+)(?:\+([0-9]+)\+([0-9]+))?", text)):
        raise click.BadParameter(f"{text!r} is not like 8x8, or like 6x10+0+20")
    names = ("rows", "columns", "top", "left")
    return {name: int(number) for name, number in zip(names, match.groups(), strict=True) if number}


def _folds(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None or text == "speaker":
        return text
    if not text.isdecimal():
        raise click.BadParameter(f"{text!r} is neither a number of folds nor 'speaker'")
    return int(text)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
worker_options = _group(
    click.option("--workers", type=int, help="Local processes.  [default: one a core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster in their place."),
)


def _defaulting(flag: str, kind: Any, text: str, default: object, **more: Any) -> Any:
    return click.option(flag, type=kind, help=f"{text}  [default: {default}]", **more)


reservoir_options = _group(
    _defaulting("--layers", int, "Layers.", f"{defaults.LAYERS}; others, and for a series, 1"),
    _defaulting("--nodes", int, "Nodes a layer.", f"{defaults.NODES}; others 64"),
    _defaulting(
        "--alpha",
        str,
        "Feedback gain below 1, for all layers or for each; the spectral radius of an esn.",
        f"{defaults.ALPHA}; esn {defaults.SPECTRAL_RADIUS}; for a series, by task",
        callback=_numbers,
        metavar="A[,A...]",
    ),
    _defaulting(
        "--beta",
        str,
        "Input gain; one for all layers, or one for each.",
        f"{defaults.BETA} radians; others {defaults.INPUT_WEIGHT}; for a series, by task",
        callback=_numbers,
        metavar="B[,B...]",
    ),
    _defaulting(
        "--bias",
        float,
        "Radians from quadrature; of cells, a constant input.",
        f"{defaults.BIAS}; cells 0; for a series, by task",
    ),
    _defaulting("--samples-per-node", int, "Slot length.", defaults.SAMPLES_PER_NODE),
    click.option(
        "--match-clock/--no-match-clock",
        default=None,
        help="Make the delay nodes + 1 slots.  [default: for a series]",
    ),
    click.option(
        "--cancel/--no-cancel",
        default=None,
        help="Cancel each pass's echoes, or wait for them.  [default: cancel]",
    ),
    _defaulting("--optical-alpha", float, "Hold the attenuator here.", "the strongest alpha"),
    _defaulting(
        "--window",
        str,
        "The cells in use.",
        "8x8, at the centre",
        callback=_window,
        metavar="ROWSxCOLUMNS[+TOP+LEFT]",
    ),
    _defaulting(
        "--template",
        str,
        "Nine weights row by row, or the diagonal, lateral and self weights.",
        ",".join(map(str, defaults.TEMPLATE)),
        callback=_numbers,
        metavar="W,W,W...",
    ),
    _defaulting("--array", click.Choice(defaults.ARRAYS), "Where the cells are.", "chip"),
    _defaulting(
        "--masks",
        str,
        "A FILE is an .npz with mask0, mask1, ...; layers that it lacks are drawn.",
        "random; others binary",
        metavar="random|binary|FILE",
    ),
    click.option("--seed", default=0, type=click.IntRange(0), help="Of masks and noise."),
)

board_option = click.option(
    "--board",
    default="twin",
    metavar="BOARD",
    help="What runs it: twin, rtl, ideal, chip, twin:ulx3s, rtl:ulx3s, xdma:N or serial:PORT.",
)
calibration_option = click.option("--calibration", type=FILE, help="From `luxloop calibrate`.")
bench_options = _group(
    click.option("--bench", type=FILE, help="The simulated bench's true values, as TOML or JSON."),
    _defaulting("--sample-rate", float, "The clock.", "205e6", metavar="HZ"),
    _defaulting("--dac-limit", float, "The most of its full scale that the DAC may give.", 1),
)

model_options = _group(
    click.option("--reservoir", type=click.Choice(list(TAKEN_BY)), default="delay"),
    reservoir_options,
    click.option("--readout", type=click.Choice(defaults.READOUTS), default="pooled"),
    click.option("--ridge", type=float, help="Ridge strength.  [default: cross-validated]"),
    board_option,
    bench_options,
    calibration_option,
)

data_options = _group(
    click.option("--test", metavar="DATA", help="Test on this data."),
    click.option(
        "--folds",
        callback=_folds,
        metavar="K|speaker",
        help="Cross-validate all the data in K folds, or leave one speaker out at a time.",
    ),
    click.option(
        "--snr",
        type=float,
        metavar="DB",
        help="Add babble at this SNR; or the noise of channel-equalisation, by default at 20.",
    ),
    click.option("--noise", type=FILE, help="Add this recording in place of babble."),
)

series_options = _group(
    click.option("--target", multiple=True, metavar="COLUMN,...", help="Of a series in CSV."),
    click.option(
        "--inputs", multiple=True, metavar="COLUMN,...", help="Its inputs.  [default: the rest]"
    ),
    _defaulting("--time", str, "What orders its rows.", "found by name", metavar="COLUMN|none"),
    _defaulting("--horizon", int, "Forecast this many steps ahead.", "0; mackey-glass 1"),
    _defaulting("--test-share", float, "The end of a series that is tested.", "0.2, or by task"),
    _defaulting("--washout", int, "First steps not trained on.", "a tenth, to 100; tasks 200"),
    _defaulting("--steps", int, "The length of a built-in series.", "by task"),
    _defaulting("--lags", int, "How far back memory-capacity asks.", "twice the nodes, to 400"),
)

repeat_options = _group(
    click.option("--repeats", default=1, type=click.IntRange(1), help="Seeds to average over."),
    worker_options,
)

output_options = _group(
    click.option("--out", type=FILE, help="Save the model here."),
    click.option("--export-states", type=FILE, help="Save all states as .npz or .mat."),
)
