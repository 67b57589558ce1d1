"""`luxloop verify`."""

from contextlib import closing
from dataclasses import asdict, replace

import numpy as np

from luxloop.boards.fpga import get_fpga
from luxloop.boards.opening import open_board
from luxloop.driver.comparison import compare_boards
from luxloop.driver.driver import Driver
from luxloop.host import defaults
from luxloop.host.cli.dispatch import FAILED
from luxloop.host.cli.models import read_parameters
from luxloop.host.cli.options import Options
from luxloop.host.cli.output import format_table, note, report
from luxloop.host.data.dataset import Dataset
from luxloop.host.data.load import load_dataset
from luxloop.host.data.series import load_series
from luxloop.host.evaluation.classification import errors_with_names
from luxloop.host.learning.inputs.layouts import Columns
from luxloop.host.learning.running.runner import open_runner
from luxloop.host.learning.settings.resolve import resolve_for_labels, resolve_for_series
from luxloop.support.progress import show_progress


def run(options: Options) -> None:
    """Compare the twin's state words with the Verilog's, and exit with 1 if any differs."""
    data, fpga = options["data"], get_fpga(options["build"])
    is_series = data in defaults.TASKS
    parameters = read_parameters(options | {"board": fpga.twin}, for_series=is_series)
    with show_progress():
        if is_series:
            training, test = Dataset([load_series(data)[0].x], None, [data]), None
            setup = resolve_for_series(parameters, training.x, {"task": data})
        else:
            training, test = load_dataset(data)
            note(*training.notes)
            setup = resolve_for_labels(replace(parameters, copies=0), training.x)
        played = _select_sequences(training, test, options["sequences"])
        with open_runner(setup) as runner:
            with errors_with_names(played):
                runner.draw(setup.reservoir, played.x)
            mapping, _ = runner.fit_feature_map(training.x, Columns(training.x[0].shape[1]), 0.0)
            inputs = list(map(mapping.taps.apply, mapping.scaler.apply(played.x)))
            twin, experiment = runner.board, mapping.experiment
            with closing(open_board(fpga.rtl, setup.site.bench, setup.site.calibration)) as rtl:
                assert isinstance(twin, Driver) and isinstance(rtl, Driver)
                assert experiment is not None
                result = compare_boards(twin, rtl, experiment, inputs, seed=setup.seed)
                cycles = rtl.link.transport.cycles  # type: ignore[attr-defined]

    # A cell's state crosses the frame port in one cycle.
    node_cycles = result.words * setup.reservoir.get_params().get("samples_per_node", 1)
    counts = (result.sequences, result.words, result.mismatches, cycles, node_cycles)
    header = ("Sequences", "State words", "Mismatches", "Cycles", "Node cycles")
    size = setup.reservoir.describe()
    lines = [
        f"{data}: {size}, {fpga.simulation}, twin against the Verilog under Verilator",
        *format_table(header, [[f"{number:,}" for number in counts]]),
        result.first_mismatch or "Every state word of the Verilog equals the twin's.",
    ]
    timing = {"utterances": result.sequences, "cycles": cycles, "node_cycles": node_cycles}
    report(asdict(result) | timing, lines)
    if result.mismatches:
        raise SystemExit(FAILED)


def _select_sequences(training: Dataset, test: Dataset | None, count: int | None) -> Dataset:
    """Return ``count`` evenly spaced sequences, or all. Prefer the test part if it has enough."""
    pool = training if test is None else training.joined(test)
    if test is not None and count is not None and count <= len(test):
        pool = test
    count = min(count or len(pool), len(pool))
    return pool.take(np.arange(count) * len(pool) // count)
