"""The options that say which data to read and how, and the loaders' arguments that they give."""

import csv
from collections.abc import Mapping
from typing import Any

import click

from luxloop.host.cli.options import FILE, _defaulting, _folds, _group

_MARKS = {"point": ".", "comma": ","}
_OF_SERIES = ("time", "horizon", "test_share", "steps", "lags", "snr")

table_options = _group(
    _defaulting("--decimal", click.Choice(list(_MARKS)), "A table's decimal mark.", "as found"),
    _defaulting(
        "--date-order", click.Choice(["dmy", "mdy", "ymd"]), "Of dates like 01/02/03.", "as found"
    ),
    _defaulting("--sheet", str, "A workbook's sheet.", "the one with data", metavar="NAME"),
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
    click.option(
        "--denoise/--no-denoise",
        default=None,
        help="Suppress steady noise in recordings.  [default: unless they are steady sounds]",
    ),
    click.option(
        "--inputs",
        multiple=True,
        metavar="COLUMN,...",
        help="A table's input columns.  [default: all numbers but time, counters and targets]",
    ),
    table_options,
)

series_options = _group(
    click.option("--target", multiple=True, metavar="COLUMN,...", help="Of a series in a file."),
    _defaulting("--time", str, "What orders its rows.", "as found", metavar="COLUMN|none"),
    _defaulting("--horizon", int, "Forecast this many steps ahead.", "0; mackey-glass 1"),
    _defaulting("--test-share", float, "The end of a series that is tested.", "0.2, or by task"),
    _defaulting("--washout", int, "First steps not trained on.", "a tenth, to 100; tasks 200"),
    _defaulting("--steps", int, "The length of a built-in series.", "by task"),
    _defaulting("--lags", int, "How far back memory-capacity asks.", "twice the nodes, to 400"),
)


def table_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """From `table_options`: for `load_inputs` and `load_series_inputs`."""
    given = {name: options[name] for name in ("date_order", "sheet")}
    return given | {"decimal": _MARKS.get(options["decimal"])}


def dataset_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """From `data_options`: for `load_dataset`, all but ``noise``."""
    return table_arguments(options) | {"test": options["test"], "inputs": _names(options, "inputs")}


def series_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """From `data_options` and `series_options`: for `load_series`, all but ``seed``."""
    given = {name: options[name] for name in _OF_SERIES}
    return dataset_arguments(options) | given | {"target": _names(options, "target")}


def _names(options: Mapping[str, Any], option: str) -> list[str] | None:
    return [name for row in csv.reader(options[option]) for name in row] or None
