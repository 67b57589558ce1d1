"""Options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from luxloop.host import defaults
from luxloop.host.cli import hardware
from luxloop.host.cli.figure_format import figure_format_option

Command = Callable[..., Any]
FILE = hardware.FILE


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


def _steps(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    return text and [click.INT(part, parameter, context) for part in text.split(",")]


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


def plot_option(drawn: str) -> Callable[[Command], Command]:
    return click.option(
        "--plot",
        type=click.Path(file_okay=False, path_type=Path),
        is_flag=False,
        flag_value="plots",
        metavar="[FOLDER]",
        help=f"Draw {drawn}, in FOLDER or plots/.",
    )


def _defaulting(flag: str, kind: Any, text: str, default: object, **more: Any) -> Any:
    return click.option(flag, type=kind, help=f"{text}  [default: {default}]", **more)


reservoir_options = _group(
    _defaulting("--layers", int, "Layers.", f"{defaults.LAYERS}, or by data; others 1"),
    _defaulting("--nodes", int, "Nodes a layer.", f"{defaults.NODES}, or by data; others 64"),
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
    _defaulting(
        "--node-bias", float, "Draw a bias for each node, up to so many radians.", "by data"
    ),
    _defaulting("--taps", int, "Steps of input that the mask sees.", "by data"),
    _defaulting(
        "--tap-spacing",
        str,
        "Steps between taps; each of several gives a set of taps.",
        "1; for kernels, by data",
        callback=_steps,
        metavar="S[,S...]",
    ),
    _defaulting("--binning", int, "Average so many neighbouring channels.", "1; spectral 2"),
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
        "A FILE is an .npz with mask0, mask1, ... and node_bias; what it lacks is drawn.",
        "random; kernels for few channels, spectral for recordings; others binary",
        metavar="random|binary|kernels|spectral|FILE",
    ),
    click.option("--seed", default=0, type=click.IntRange(0), help="Of masks and noise."),
)

model_options = _group(
    click.option("--reservoir", type=click.Choice(defaults.RESERVOIRS), default="delay"),
    reservoir_options,
    click.option(
        "--readout", default="pooled", metavar="NAME", help="Such as pooled, mean or vote."
    ),
    click.option(
        "--direct/--no-direct",
        default=None,
        help="A linear path from past inputs.  [default: for your own series]",
    ),
    _defaulting(
        "--copies",
        click.IntRange(0, defaults.MAX_COPIES),
        "Noisy, echoing, faster or slower training copies of each recording; 0 for none.",
        "{} to {}, by the size of the data".format(*defaults.COPIES),
    ),
    click.option("--ridge", type=float, help="Ridge strength.  [default: cross-validated]"),
    hardware.board_option,
    hardware.bench_options,
    hardware.calibration_option,
    hardware.digital_delay_option,
)

result_options = _group(
    click.option(
        "--repeats",
        default=1,
        type=click.IntRange(1, defaults.MAX_REPEATS),
        help="Seeds to average over.",
    ),
    click.option(
        "--controls", is_flag=True, help="Test the same reservoir with its loop open too."
    ),
    worker_options,
    click.option("--out", type=FILE, help="Save the model here."),
    click.option("--export-states", type=FILE, help="Save all states as .npz or .mat."),
    figure_format_option,
)
