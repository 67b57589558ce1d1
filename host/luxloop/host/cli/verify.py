"""`luxloop verify`."""

import time
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from luxloop.host import defaults
from luxloop.host.cli import choices
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import FAILED, note, print_json, print_table


@click.command()
@click.argument("data", default="vowels")
@click.option(
    "--utterances",
    type=click.IntRange(1),
    help="Play this many, spread over the test part if it has enough.  [default: all]",
)
@click.option("--reservoir", type=click.Choice(["delay", "cellular"]), default="delay")
@click.option("--build", type=click.Choice(["vc707", "ulx3s"]), default="vc707", help="Whose core.")
@shared.reservoir_options
@shared.bench_options
@shared.calibration_option
@shared.json_option
def verify(data: str, utterances: int | None, as_json: bool, **options: Any) -> None:
    """Play DATA through the twin and through the Verilog, and compare every state word.

    The exit status is 1 if any differs. Verilator is installed on first use if it is missing.
    """
    import numpy as np

    from luxloop.boards.opening import open_board
    from luxloop.driver.comparison import compare_boards
    from luxloop.driver.driver import Driver
    from luxloop.host.data.dataset import Dataset
    from luxloop.host.data.load import load_dataset
    from luxloop.host.data.series import load_series
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.evaluation import naming
    from luxloop.host.learning.reservoirs import DelayReservoir
    from luxloop.host.learning.scaling import Scaler
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    is_series = data in defaults.TASKS
    delay = partial(DelayReservoir.for_series, data) if is_series else None
    names = [kind + ":ulx3s" * (options["build"] == "ulx3s") for kind in ("twin", "rtl")]
    model = ReservoirClassifier(
        choices.reservoir(options, delay),
        board=names[0],
        seed=options["seed"],
        **choices.hardware(options),
    )
    if is_series and options["match_clock"] is None:
        options["match_clock"] = True
    model = choices.with_clock(model, options)
    with show_progress():
        training, test = (
            (Dataset([load_series(data)[0].x], None, [data]), None)
            if is_series
            else load_dataset(data)
        )
        note(*training.notes)
        pool = training if test is None else training.joined(test)
        if test is not None and utterances is not None and utterances <= len(test):
            pool = test
        count = min(utterances or len(pool), len(pool))
        chosen = pool.take(np.arange(count) * len(pool) // count)
        with naming(chosen):
            experiment = model.check(chosen.x)
        assert experiment is not None
        inputs = Scaler.fit(training.x).apply(chosen.x)
        twin, rtl = (open_board(name, model.bench, model.calibration) for name in names)
        assert isinstance(twin, Driver) and isinstance(rtl, Driver)
        with closing(twin), closing(rtl):
            result = compare_boards(twin, rtl, experiment, inputs, seed=options["seed"])
            cycles = rtl.link.transport.cycles  # type: ignore[attr-defined]

    # A cell's state crosses the frame port in one cycle.
    node_cycles = result.words * getattr(experiment, "samples_per_node", 1)
    if as_json:
        timing = {"cycles": cycles, "node_cycles": node_cycles}
        print_json(asdict(result) | timing | {"seconds": time.perf_counter() - started})
    else:
        size = choices.describe(model)[0]
        how = "through the UART's pins" if options["build"] == "ulx3s" else "noise on"
        click.echo(f"{data}: {size}, {how}, twin against the Verilog under Verilator")
        counts = (result.utterances, result.words, result.mismatches, cycles, node_cycles)
        header = ("Utterances", "State words", "Mismatches", "Cycles", "Node cycles")
        print_table(header, [[f"{number:,}" for number in counts]])
        click.echo(result.first_mismatch or "Every state word of the Verilog equals the twin's.")
    if result.mismatches:
        raise SystemExit(FAILED)
