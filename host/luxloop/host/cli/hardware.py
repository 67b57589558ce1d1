"""The options that choose a board and a bench, and their reading."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from luxloop.host.cli.output import status
from luxloop.spec.errors import InputError
from luxloop.support.outputs import OutputKind, keeping_results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Options = dict[str, Any]
FILE = click.Path(dir_okay=False, path_type=Path)

board_option = click.option(
    "--board",
    default="twin",
    metavar="BOARD",
    help="What runs it: twin, rtl, ideal, chip, twin:ulx3s, rtl:ulx3s, xdma:N, serial:PORT, awg, "
    "files:FOLDER or visa:FILE.",
)
calibration_option = click.option("--calibration", type=FILE, help="From `luxloop calibrate`.")
digital_delay_option = click.option(
    "--digital-delay",
    is_flag=True,
    help="Shut the attenuator, and close the loop through the FPGA's delay line.",
)


def bench_options(command: Callable[..., Any]) -> Callable[..., Any]:
    limit = "The most of its full scale that the DAC may give.  [default: 1; a real board has none]"
    for flag, kind, metavar, text in (
        ("--dac-limit", float, "SHARE", limit),
        ("--sample-rate", float, "HZ", "The clock.  [default: 205e6]"),
        ("--bench", FILE, None, "The simulated bench's plant and true values, as TOML or JSON."),
    ):
        command = click.option(flag, type=kind, metavar=metavar, help=text)(command)
    return command


def hardware(options: Options, stored: Options | None = None) -> Options:
    """``bench`` and ``calibration``, as the estimators and `open_board` take them.

    ``stored`` are those of a saved model. A file that the options name replaces both.
    """
    from luxloop.boards.opening import changed_bench
    from luxloop.driver.calibration import Calibration, read_bench

    bench = options["bench"] and read_bench(options["bench"])
    measured = options.get("calibration") and Calibration.load(options["calibration"])
    if stored and not (bench or measured):
        bench, measured = stored["bench"], stored["calibration"]
    changes = {n: options[n] for n in ("sample_rate", "dac_limit") if options[n] is not None}
    if options.get("digital_delay"):
        changes["loop_gain"] = 0.0
        measured = measured and replace(measured, bench=replace(measured.bench, loop_gain=0.0))
    if changes:
        bench = changed_bench(bench, measured, **changes)
    return {"bench": bench, "calibration": measured}


def output_path(options: Options, kind: OutputKind, suffix: str) -> Path:
    """``--out``, or else a name that holds the time."""
    out = options["out"] or Path(time.strftime(f"{kind.name.split()[0]}-%Y%m%d-%H%M%S{suffix}"))
    if out.suffix.casefold() != suffix:
        raise InputError(f"{out}: the name must end in {suffix}")
    kind.check(out, reading=map(options.get, ("bench", "calibration", "waveform")))
    return out


def save_and_report(
    save: Callable[[Path], None],
    figure: Figure,
    out: Path,
    figure_format: str,
    report: Callable[[list[str]], None],
) -> None:
    """Write a file and its picture. ``report`` gets those that were written, even if one fails."""
    from luxloop.host.figures import save_figure

    files = []
    with keeping_results():
        save(out)
        files.append(str(out))
        files.append(str(save_figure(out.with_suffix(f".{figure_format}"), figure)))
    report(files)
    status(*(f"Wrote {name}" for name in files))
