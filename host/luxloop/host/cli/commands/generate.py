"""`luxloop generate`."""

from __future__ import annotations

import time
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import click

from luxloop.host.cli import choices, hardware
from luxloop.host.cli import options as shared
from luxloop.host.cli.data_options import table_arguments, table_options
from luxloop.host.cli.figure_format import figure_format_option
from luxloop.host.cli.output import note, print_json, print_table, status
from luxloop.spec.errors import InputError, SequenceError
from luxloop.support.files import check_writable
from luxloop.support.outputs import keeping_results

if TYPE_CHECKING:
    from luxloop.host.evaluation.generation import ValidTimes
    from luxloop.host.evaluation.task import Summary


@click.command()
@click.argument("model_path", metavar="MODEL", type=shared.FILE)
@click.argument("data")
@click.option("--steps", type=click.IntRange(min=1), default=500, help="Steps to generate.")
@click.option(
    "--starts",
    type=click.IntRange(0, 1000),
    default=20,
    help="Forecasts within DATA that measure the valid time.",
)
@click.option("--board", metavar="BOARD", help="[default: the one it was trained on]")
@hardware.bench_options
@hardware.calibration_option
@hardware.digital_delay_option
@table_options
@shared.plot_option("the attractor")
@figure_format_option
@shared.json_option
def generate(model_path: Path, data: str, steps: int, as_json: bool, **options: Any) -> None:
    """Carry the series DATA on, by feeding a saved MODEL's outputs back as its inputs.

    MODEL must forecast its own inputs a step ahead, as those of lorenz, mackey-glass and
    --horizon 1 do. DATA is a file, or the built-in series, whose training part is carried on.
    """
    import numpy as np

    from luxloop.host.evaluation import generation
    from luxloop.host.figures import save_figure
    from luxloop.host.learning.files.inputs import load_steps
    from luxloop.host.learning.fitted.regressor import FittedRegressor
    from luxloop.host.learning.realtime.generation import generate
    from luxloop.host.learning.running.runner import open_runner

    started = time.perf_counter()
    if options["plot"]:
        check_writable(options["plot"] / "plot")
    model, setup = choices.load_model(model_path, options)
    if not isinstance(model, FittedRegressor):
        raise InputError(f"{model_path}: a classifier cannot generate a series")
    series, _ = load_steps(model, data, **table_arguments(options))
    note(*series.notes)
    history = series.x if series.lead is None else series.lead
    whole = history if series.lead is None else np.concatenate([history, series.x])
    times, first = None, len(whole) // 2 if series.lead is None else len(history)
    with open_runner(setup, model.feature_map) as runner:
        try:
            given, on_fpga = generate(model, runner, history, steps)
        except SequenceError as error:
            raise InputError(f"{data}: the series {error.problem}") from None
        if options["starts"] and not (
            times := generation.valid_times(model, runner, whole, first, options["starts"])
        ):
            note("No valid time is given: too little of the series is new to the model.")
    names = series.channels or tuple(f"channel {n + 1}" for n in range(given.shape[1]))
    summary, lines = _valid_time(times, model.recipe.get("task"))
    files = []
    if options["plot"]:
        figure = generation.attractor_figure(whole, given, names, "\n".join(lines[:2]))
        path = options["plot"] / f"{model_path.stem}-attractor.{options['figure_format']}"
        with keeping_results():
            files.append(save_figure(path, figure))
    if as_json:
        ran_on = choices.board_used(model, setup)
        print_json(
            {"predictions": given.tolist(), "channels": list(names), **summary, "board": ran_on}
            | {"on_fpga": on_fpga, "files": list(map(str, files))}
            | {"seconds": time.perf_counter() - started}
        )
        return
    rows = ([str(step), *(f"{v:.8g}" for v in row)] for step, row in enumerate(given, start=1))
    print_table(("Step", *names), rows)
    status(*lines, *(f"Wrote {path}" for path in files))


def _valid_time(times: ValidTimes | None, task: str | None) -> tuple[Summary, list[str]]:
    """For JSON, and in words."""
    from luxloop.host.data.builtin.tasks import LYAPUNOV_STEPS

    if times is None:
        return dict.fromkeys(("valid_steps", "baseline_valid_steps", "valid_lyapunov_times")), []
    ours, rivals = median(times.model), median(times.rivals[times.baseline])
    unit = LYAPUNOV_STEPS.get(task or "")

    def words(steps: float) -> str:
        text = f"{'at least ' * (steps == times.horizon)}{steps:g} steps"
        return text + (f", or {steps / unit:.1f} Lyapunov times" if unit else "")

    summary = {
        "valid_steps": ours,
        "baseline_valid_steps": rivals,
        "valid_lyapunov_times": unit and ours / unit,
        "starts": times.model,
        "controls": {name: median(each) for name, each in times.rivals.items()},
    }
    return summary, [
        f"Median valid time over {len(times.model)} starts: {words(ours)}",
        f"With no reservoir ({times.baseline}): {words(rivals)}",
    ]
