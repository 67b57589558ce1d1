"""Reads the bench and the calibration that a command's options name."""

from dataclasses import replace

from luxloop.boards.opening import bench_with
from luxloop.driver.calibration import Calibration, read_bench
from luxloop.host.cli.options import Options


def bench_arguments(options: Options, saved: Options | None = None) -> Options:
    """Return the arguments ``bench`` and ``calibration`` of `Parameters` and `open_board`.

    ``saved`` holds those of a saved model. Either --bench or --calibration replaces both.
    """
    bench = options["bench"] and read_bench(options["bench"])
    measured = options.get("calibration") and Calibration.load(options["calibration"])
    if saved and not (bench or measured):
        bench, measured = saved["bench"], saved["calibration"]
    changes = {n: options[n] for n in ("sample_rate", "dac_limit") if options[n] is not None}
    if options.get("digital_delay"):
        changes["loop_gain"] = 0.0
        measured = measured and replace(measured, bench=replace(measured.bench, loop_gain=0.0))
    if changes:
        bench = bench_with(bench, measured, **changes)
    return {"bench": bench, "calibration": measured}
