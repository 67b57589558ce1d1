"""`luxloop verify`."""

import time
from contextlib import closing
from dataclasses import asdict, replace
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
    from luxloop.host.learning.inputs.layouts import Columns
    from luxloop.host.learning.running.runner import open_runner
    from luxloop.host.learning.settings.resolve import resolve_for_labels, resolve_for_series
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    is_series = data in defaults.TASKS
    fpga = fpga_named(options["build"])
    asked = choices.parameters(options | {"board": fpga.twin}, of_series=is_series)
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
        if is_series:
            setup = resolve_for_series(asked, training.x, {"task": data})
        else:
            setup = resolve_for_labels(replace(asked, copies=0), training.x)
        with open_runner(setup) as runner:
            with naming(chosen):
                runner.draw(setup.reservoir, chosen.x)
            mapped, _ = runner.fit_feature_map(training.x, Columns(training.x[0].shape[1]), 0.0)
            inputs = list(map(mapped.taps.apply, mapped.scaler.apply(chosen.x)))
            with closing(open_board(fpga.rtl, setup.site.bench, setup.site.calibration)) as rtl:
                assert isinstance(runner.board, Driver) and isinstance(rtl, Driver)
                assert mapped.experiment is not None
                result = compare_boards(
                    runner.board, rtl, mapped.experiment, inputs, seed=setup.seed
                )
                cycles = rtl.link.transport.cycles  # type: ignore[attr-defined]

    # A cell's state crosses the frame port in one cycle.
    node_cycles = result.words * setup.reservoir.get_params().get("samples_per_node", 1)
    if as_json:
        timing = {"utterances": result.sequences, "cycles": cycles, "node_cycles": node_cycles}
        print_json(asdict(result) | timing | {"seconds": time.perf_counter() - started})
    else:
        size = setup.reservoir.describe()
        echo(f"{data}: {size}, {fpga.simulation}, twin against the Verilog under Verilator")
        counts = (result.sequences, result.words, result.mismatches, cycles, node_cycles)
        header = ("Sequences", "State words", "Mismatches", "Cycles", "Node cycles")
        print_table(header, [[f"{number:,}" for number in counts]])
        echo(result.first_mismatch or "Every state word of the Verilog equals the twin's.")
    if result.mismatches:
        raise SystemExit(FAILED)
