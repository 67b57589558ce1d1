"""`luxloop scope`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from luxloop.host.cli import choices, hardware
from luxloop.host.cli import options as shared
from luxloop.host.cli.figure_format import figure_format_option
from luxloop.host.cli.output import echo, print_json
from luxloop.spec.errors import InputError

_MAX_ALPHAS = 1000
_MAX_SAMPLES = 1 << 16


def _alphas(context: click.Context, parameter: click.Parameter, text: str) -> list[float]:
    numbers = [click.FLOAT(part, parameter, context) for part in text.split(":")]
    if len(numbers) == 1:
        return numbers
    if len(numbers) != 3 or numbers[2] not in range(2, _MAX_ALPHAS + 1):
        raise click.BadParameter(f"give one alpha, or LOW:HIGH:STEPS with 2 to {_MAX_ALPHAS} steps")
    low, high, steps = numbers
    return [low + (high - low) * step / (steps - 1) for step in range(int(steps))]


@click.command()
@click.option(
    "--waveform",
    metavar="SHAPE|FILE",
    help="pulse, square, sine, ramp, noise or zero; or a .npy or text file of radians.  "
    "[default: pulse; zero for several alphas]",
)
@click.option("--amplitude", default=0.5, help="Of a shape, in radians.")
@click.option("--period", default=64, type=click.IntRange(1), help="Of a shape, in samples.")
@click.option("--samples", default=8192, type=click.IntRange(1, _MAX_SAMPLES), help="Of a shape.")
@click.option(
    "--alpha",
    default="0.5",
    callback=_alphas,
    metavar="A|LOW:HIGH:STEPS",
    help="Feedback gain, of any size. Several give a bifurcation diagram.",
)
@click.option("--bias", default=0.0, help="Radians from quadrature.")
@click.option("--warm-up", default=200, type=click.IntRange(0), help="Round trips before it plays.")
@hardware.board_option
@hardware.bench_options
@hardware.calibration_option
@click.option("--seed", default=0, type=click.IntRange(0), help="Of the simulated noise.")
@click.option("--out", type=hardware.FILE, help="[default: scope-DATE-TIME.npz]")
@figure_format_option
@shared.json_option
def scope(as_json: bool, **options: Any) -> None:
    """Play a waveform into the loop, and record the detector at sample rate.

    The plot goes beside the file.
    """
    from luxloop.boards.opening import open_board
    from luxloop.host.lab import scope as lab
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    out = hardware.output_path(options, lab.TRACE_FILE, ".npz")
    waveform = options["waveform"] or ("pulse" if len(options["alpha"]) == 1 else "zero")
    if waveform in lab.SHAPES:
        drive = options["amplitude"] * lab.shaped(waveform, options["samples"], options["period"])
    elif unused := choices.given("amplitude", "period", "samples"):
        raise InputError(f"{unused[0]} is for a shape, and has no effect on a file")
    else:
        drive = lab.read_waveform(Path(waveform))
    board = open_board(options["board"], **hardware.hardware(options), uncalibrated=True)
    with closing(board), show_progress():
        settings = {name: options[name] for name in ("alpha", "bias", "warm_up", "seed")}
        trace = lab.scope(board, drive, **settings)

    def report(files: list[str]) -> None:
        if as_json:
            recorded = {"samples": len(drive), "alphas": options["alpha"], "board": board.name}
            print_json(recorded | {"files": files, "seconds": time.perf_counter() - started})
        else:
            low, high = trace.detector.min(), trace.detector.max()
            echo(f"{len(drive):,} samples on {board.name}, from {low:+.3f} to {high:+.3f}")

    hardware.save_and_report(trace.save, trace.plot(), out, options["figure_format"], report)
