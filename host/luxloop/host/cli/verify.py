"""`luxloop verify`."""

import time
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from luxloop.host.cli import choices
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import FAILED, note, print_json, print_table
from luxloop.host.learning import defaults


@click.command()
@click.argument("data", default="vowels")
@click.option(
    "--utterances",
    type=click.IntRange(1),
    help="Play this many, spread over the test part if it has enough.  [default: all]",
)
@click.option("--reservoir", type=click.Choice(["delay", "cellular"]), default="delay")
@shared.reservoir_options
@shared.bench_options
@shared.calibration_option
@shared.json_option
def verify(data: str, utterances: int | None, as_json: bool, **options: Any) -> None:
    """Play DATA through the twin and through the Verilog, and compare every state word.

    The exit status is 1 if any differs. Verilator is installed on first use if it is missing.
    """
    import numpy as np

    from luxloop.host.board.comparison import compare_boards
    from luxloop.host.board.opening import open_rtl, open_twin
    from luxloop.host.data.dataset import Dataset
    from luxloop.host.data.load import load_dataset
    from luxloop.host.data.series import load_series
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.evaluation import naming
    from luxloop.host.learning.reservoirs import DelayReservoir
    from luxloop.host.learning.scaling import Scaler
    from luxloop.host.progress import show_progress

    started = time.perf_counter()
    is_series = data in defaults.TASKS
    delay = partial(DelayReservoir.for_series, data) if is_series else None
    model = ReservoirClassifier(
        choices.reservoir(options, delay), seed=options["seed"], **choices.hardware(options)
    )
    if is_series and options["match_clock"] is None:
        options["match_clock"] = True
    model = choices.with_clock(model, options)
    bench, known = model.bench, model.calibration.bench if model.calibration else None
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
        with closing(open_twin(bench, known)) as twin, closing(open_rtl(bench, known)) as rtl:
            result = compare_boards(twin, rtl, experiment, inputs, seed=options["seed"])
            cycles = rtl.link.transport.cycles  # type: ignore[attr-defined]

    # A cell's state crosses the frame port in one cycle.
    node_cycles = result.words * getattr(experiment, "samples_per_node", 1)
    if as_json:
        timing = {"cycles": cycles, "node_cycles": node_cycles}
        print_json(asdict(result) | timing | {"seconds": time.perf_counter() - started})
    else:
        size = choices.describe(model)[0]
        click.echo(f"{data}: {size}, noise on, twin against the Verilog under Verilator")
        counts = (result.utterances, result.words, result.mismatches, cycles, node_cycles)
        header = ("Utterances", "State words", "Mismatches", "Cycles", "Node cycles")
        print_table(header, [[f"{number:,}" for number in counts]])
        click.echo(result.first_mismatch or "Every state word of the Verilog equals the twin's.")
    if result.mismatches:
        raise SystemExit(FAILED)
