"""`luxloop capacity`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import click

from luxloop.host import defaults
from luxloop.host.cli import choices, hardware
from luxloop.host.cli import options as shared
from luxloop.host.cli.data_options import _names, table_arguments, table_options
from luxloop.host.cli.figure_format import figure_format_option
from luxloop.host.cli.output import echo, note, print_json, print_table, status
from luxloop.spec.errors import InputError
from luxloop.support.files import check_writable
from luxloop.support.outputs import keeping_results

if TYPE_CHECKING:
    from luxloop.host.evaluation.capacity import Capacity

_FOR_A_TABLE = ("inputs", "states", "time", "decimal", "date_order", "sheet")
_FOR_BOTH = ("table", "degree", "lags", "plot", "figure_format")


@click.command()
@click.argument("table", required=False, type=hardware.FILE)
@click.option("--inputs", multiple=True, metavar="COLUMN,...", help="The drive's columns in TABLE.")
@click.option(
    "--states",
    multiple=True,
    metavar="COLUMN,...",
    help="The states' columns.  [default: all other numbers but time and counters]",
)
@click.option("--time", metavar="COLUMN|none", help="What orders its rows.  [default: as found]")
@table_options
@click.option("--degree", default=5, help="The highest degree that is tried.")
@click.option("--lags", type=int, help="How far back.  [default: twice the states, or 100]")
@click.option("--steps", default=20_000, help="Of the random drive on a board.")
@click.option("--reservoir", type=click.Choice(defaults.RESERVOIRS[:-1]), default="delay")
@shared.reservoir_options
@hardware.board_option
@hardware.bench_options
@hardware.calibration_option
@hardware.digital_delay_option
@shared.plot_option("the capacities and the rank")
@figure_format_option
@shared.json_option
def capacity(as_json: bool, **options: Any) -> None:
    """Measure what a reservoir remembers and computes, by degree and lag, and its states' rank.

    It drives a reservoir on a board with random input. Or it reads TABLE, which has a row for each
    step: the drive in the column that --inputs names, and measured states in the others.
    """
    from luxloop.host.figures import save_figure
    from luxloop.support.progress import show_progress

    started, files = time.perf_counter(), []
    if options["plot"]:
        check_writable(options["plot"] / "plot")
    with show_progress():
        result, source = (_of_table if options["table"] else _on_board)(options)
    if options["plot"]:
        stem = f"{options['table'].stem}-" if options["table"] else ""
        path = options["plot"] / f"{stem}capacity.{options['figure_format']}"
        with keeping_results():
            files.append(str(save_figure(path, result.plot(f"Capacity of {source}"))))
    if as_json:
        seconds = time.perf_counter() - started
        print_json(result.summary() | {"source": source, "files": files, "seconds": seconds})
    else:
        _print_tables(result, source)
    status(*(f"Wrote {name}" for name in files))


def _on_board(options: hardware.Options) -> tuple[Capacity, str]:
    from luxloop.host.evaluation.capacity import capacity_on_board

    if unused := choices.given(*_FOR_A_TABLE):
        raise InputError(f"{unused[0]} is for a table of states, and none is named")
    sizes = {name: options[name] for name in ("steps", "degree", "lags")}
    result, setup = capacity_on_board(choices.parameters(options, of_series=True), **sizes)
    return result, f"{setup.reservoir.kind} {setup.reservoir.describe()} on {setup.site.name}"


def _of_table(options: hardware.Options) -> tuple[Capacity, str]:
    from luxloop.host.data.series_file import read_series_file
    from luxloop.host.evaluation.capacity import capacity
    from luxloop.tables.table import Dialect

    path, drive, named = options["table"], _names(options, "inputs"), _names(options, "states")
    if unused := choices.given(*(n for n in options if n not in (*_FOR_A_TABLE, *_FOR_BOTH))):
        raise InputError(f"{unused[0]} has no effect with a table, whose states are measured")
    if not drive:
        raise InputError(f"{path}: name the drive's column with --inputs")
    dialect, needed = Dialect(**table_arguments(options)), [*drive, *(named or ())]
    file = read_series_file(path, dialect, time=options["time"], needed=needed, others=not named)
    note(*file.notes)
    drive = file.names(drive)
    if not (states := [name for name in file.names(named) if name not in drive]):
        raise InputError(f"{path}: holds no states beside the drive")
    values = file.values(drive), file.values(states)
    try:
        return capacity(*values, degree=options["degree"], lags=options["lags"]), path.name
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _print_tables(result: Capacity, source: str) -> None:
    rows = {
        "Linear": f"{result.linear:.2f}",
        "Nonlinear": f"{result.nonlinear:.2f}",
        "Total": f"{result.total:.2f}",
        "States": f"{result.states}, of rank {result.rank}",
    }
    print_table((f"Capacity of {source}", ""), rows.items())
    echo()
    degrees = [
        (str(degree), f"{row.sum():.2f}", str(row.nonzero()[0].max()) if row.any() else "-")
        for degree, row in enumerate(result.table, 1)
    ]
    print_table(("Degree", "Capacity", "Oldest lag"), degrees)
