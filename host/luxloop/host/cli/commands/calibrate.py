"""`luxloop calibrate`."""

import math
import time
from contextlib import closing
from typing import Any

import click

from luxloop.host import defaults
from luxloop.host.cli import hardware
from luxloop.host.cli import options as shared
from luxloop.host.cli.figure_format import figure_format_option
from luxloop.host.cli.output import echo, note, print_json, print_table
from luxloop.physics.bench import Bench


@click.command()
@hardware.board_option
@hardware.bench_options
@click.option("--nodes", default=defaults.NODES, help="Check the delay against this layer size.")
@click.option(
    "--samples-per-node",
    default=defaults.SAMPLES_PER_NODE,
    type=click.IntRange(1),
    help="Likewise.",
)
@click.option("--seed", default=0, type=click.IntRange(0), help="Of the test signals.")
@click.option("--out", type=hardware.FILE, help="[default: calibration-DATE-TIME.json]")
@figure_format_option
@shared.json_option
def calibrate(as_json: bool, **options: Any) -> None:
    """Measure the bench through the board, and save what train, tune and predict need of it.

    The plots go beside the file.
    """
    from luxloop.boards.opening import open_board
    from luxloop.driver.calibration import CALIBRATION_FILE
    from luxloop.host.lab import resonance
    from luxloop.host.lab.calibration import measure
    from luxloop.host.lab.plots import calibration_figure
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    out = hardware.output_path(options, CALIBRATION_FILE, ".json")
    board = open_board(options["board"], **hardware.hardware(options), uncalibrated=True)
    with closing(board), show_progress():
        result, evidence = measure(board, seed=options["seed"])

    bench, slot = result.bench, options["samples_per_node"]
    avoid = resonance.bad_node_counts(bench, slot)
    advice = resonance.advice(bench, slot, options["nodes"])
    plant: Any = bench.plant
    reach = 0 if plant.is_fixed else abs(bench.loop_gain)
    alphas = [a / 10 for a in range(1, 10) if a / 10 <= reach]
    if advice:
        note(f"Warning: {advice}")

    def report(files: list[str]) -> None:
        if not as_json:
            _print_tables(bench, board.name, avoid, alphas)
            return
        derived = {
            "delay_samples": bench.delay_samples,
            "v_pi_codes": math.pi * bench.dac_codes_per_radian if plant.is_sine else None,
            "settle": plant.settle(bench),
            "misfit": plant.misfit,
            "has_twin": plant.has_twin,
            "decibels": {str(alpha): bench.attenuation(alpha) for alpha in alphas},
            "bad_node_counts": avoid,
            "advice": advice,
            "board": board.name,
            "files": files,
            "seconds": time.perf_counter() - started,
        }
        print_json(bench.as_stored() | {"plant": plant.name} | derived)

    figure = calibration_figure(result, evidence)
    hardware.save_and_report(result.save, figure, out, options["figure_format"], report)


def _print_tables(bench: Bench, board: str, avoid: list[int], alphas: list[float]) -> None:
    plant: Any = bench.plant
    codes = bench.dac_codes_per_radian
    curve = {
        "Curve": f"not a sine; a unit of drive is {codes:.0f} DAC codes",
        "Bias": f"DAC code {plant.mid_slope(bench) * codes:.0f}",
        "A unit of state": f"{bench.adc_codes_per_unit:.0f} ADC codes",
    }
    if plant.is_sine:
        curve = {
            "V-pi": f"{math.pi * codes:.0f} DAC codes",
            "Bias at code 0": f"{bench.phase:+.3f} rad from quadrature",
            "Swing of the light": f"±{bench.adc_codes_per_unit:.0f} ADC codes",
        }
    verdict = "of a recording that was not fitted" if plant.has_twin else "so there is no twin"
    rows = {
        "Converter latency": f"{bench.latency} samples",
        "A step rises in": f"{plant.settle(bench)} samples",
        **curve,
        "Loop gain, fixed" if plant.is_fixed else "Loop gain at 0 dB": f"{bench.loop_gain:+.3f}",
        "Delay": f"{bench.delay_samples:.2f} samples, {1e6 * bench.delay:.4f} µs",
        "Coupling corner": f"{bench.coupling / 1e3:.4g} kHz" if bench.coupling else "DC",
        "State noise": f"{bench.noise:.2g} rms",
        "Misfit beyond the noise": f"{plant.misfit:.1%}, {verdict}",
        "Nodes a layer to avoid": ", ".join(map(str, avoid)) or "none",
    }
    print_table((f"Measured on {board}", ""), rows.items())
    if alphas:
        echo()
        decibels = (f"{bench.attenuation(alpha):.2f}" for alpha in alphas)
        print_table(("Alpha", *map(str, alphas)), [("dB", *decibels)])
