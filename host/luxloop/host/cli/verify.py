"""`luxloop verify`."""

import time
from contextlib import closing
from dataclasses import asdict
from typing import Any

import click

from luxloop.host import defaults
from luxloop.host.cli import choices, hardware
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import FAILED, echo, note, print_json, print_table


@click.command()
@click.argument("data", default="vowels")
@click.option(
    "--sequences",
    "--utterances",
    "wanted",
    type=click.IntRange(1),
    help="Play this many, spread over the test part if it has enough.  [default: all]",
)
@click.option("--reservoir", type=click.Choice(["delay", "cellular"]), default="delay")
@click.option("--build", metavar="vc707|ulx3s", default="vc707", help="Whose core.")
@shared.reservoir_options
@hardware.bench_options
@hardware.calibration_option
@hardware.digital_delay_option
@shared.json_option
def verify(data: str, wanted: int | None, as_json: bool, **options: Any) -> None:
    """Play DATA through the twin and through the Verilog, and compare every state word.

    The exit status is 1 if any differs. Verilator is installed on first use if it is missing.
    """
    import numpy as np

    from luxloop.boards.fpga import fpga_named
    from luxloop.boards.opening import open_board
    from luxloop.driver.comparison import compare_boards
    from luxloop.driver.driver import Driver
    from luxloop.host.data.dataset import Dataset
    from luxloop.host.data.load import load_dataset
    from luxloop.host.data.series import load_series
    from luxloop.host.evaluation.classification import naming
    from luxloop.host.learning.scaling import Scaler
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    is_series = data in defaults.TASKS
    fpga = fpga_named(options["build"])
    model = choices.estimator(options | {"board": fpga.twin}, of_series=is_series)
    if is_series:
        model.set_params(reservoir=model.reservoir_for(data))
    model = choices.with_clock(model, options)
    with show_progress():
        training, test = (
            (Dataset([load_series(data)[0].x], None, [data]), None)
            if is_series
            else load_dataset(data)
        )
        note(*training.notes)
        pool = training if test is None else training.joined(test)
        if test is not None and wanted is not None and wanted <= len(test):
            pool = test
        count = min(wanted or len(pool), len(pool))
        chosen = pool.take(np.arange(count) * len(pool) // count)
        model, scaler = model.pinned(training.x), Scaler.fit(training.x)
        size, taps = model.reservoir.describe(), model.reservoir.input_taps()
        model.reservoir = model.reservoir.fitted_to(scaler.apply(training.x), model.seed)
        with naming(chosen):
            experiment = model.check(chosen.x)
        inputs = list(map(taps.apply, scaler.apply(chosen.x)))
        twin, rtl = (
            open_board(name, model.bench, model.calibration) for name in (fpga.twin, fpga.rtl)
        )
        assert isinstance(twin, Driver) and isinstance(rtl, Driver)
        with closing(twin), closing(rtl):
            result = compare_boards(twin, rtl, experiment, inputs, seed=options["seed"])
            cycles = rtl.link.transport.cycles  # type: ignore[attr-defined]

    # A cell's state crosses the frame port in one cycle.
    node_cycles = result.words * getattr(experiment, "samples_per_node", 1)
    if as_json:
        timing = {"utterances": result.sequences, "cycles": cycles, "node_cycles": node_cycles}
        print_json(asdict(result) | timing | {"seconds": time.perf_counter() - started})
    else:
        echo(f"{data}: {size}, {fpga.simulation}, twin against the Verilog under Verilator")
        counts = (result.sequences, result.words, result.mismatches, cycles, node_cycles)
        header = ("Sequences", "State words", "Mismatches", "Cycles", "Node cycles")
        print_table(header, [[f"{number:,}" for number in counts]])
        echo(result.first_mismatch or "Every state word of the Verilog equals the twin's.")
    if result.mismatches:
        raise SystemExit(FAILED)
