"""`luxloop generate`."""

from statistics import median

import numpy as np

from luxloop.host.cli.data_options import table_arguments
from luxloop.host.cli.models import board_name, load_model
from luxloop.host.cli.options import Options
from luxloop.host.cli.output import format_table, format_written, note, report
from luxloop.host.cli.saving import check_plot_folder, save_plots
from luxloop.host.data.builtin.tasks import LYAPUNOV_STEPS
from luxloop.host.evaluation.generation import ValidTimes, attractor_figure, valid_times
from luxloop.host.evaluation.task import Summary
from luxloop.host.learning.files.inputs import load_steps
from luxloop.host.learning.fitted.regressor import FittedRegressor
from luxloop.host.learning.realtime.generation import generate
from luxloop.host.learning.running.runner import open_runner
from luxloop.spec.errors import InputError, SequenceError


def run(options: Options) -> None:
    """Continue a series in closed loop, and measure how long such forecasts stay valid."""
    model_path, data = options["model_path"], options["data"]
    check_plot_folder(options)
    model, setup = load_model(options)
    if not isinstance(model, FittedRegressor):
        raise InputError(f"{model_path}: a classifier cannot generate a series")
    series, _ = load_steps(model, data, **table_arguments(options))
    note(*series.notes)
    history = series.x if series.lead is None else series.lead
    whole = history if series.lead is None else np.concatenate([history, series.x])
    first_start = len(whole) // 2 if series.lead is None else len(history)
    times = None
    with open_runner(setup, model.feature_map) as runner:
        try:
            generated, on_fpga = generate(model, runner, history, options["steps"])
        except SequenceError as error:
            raise InputError(f"{data}: the series {error.problem}") from None
        if options["starts"]:
            times = valid_times(model, runner, whole, first_start, options["starts"])
            if not times:
                note("No valid time is given: too little of the series is new to the model.")
    names = series.channels or tuple(f"channel {n + 1}" for n in range(generated.shape[1]))
    validity, remarks = _summarise_valid_times(times, model.recipe.get("task"))
    files = []
    if options["plot"]:
        figure = attractor_figure(whole, generated, names, "\n".join(remarks))
        files = save_plots(options, f"{model_path.stem}-", lambda: {"attractor": figure})
    summary = {"predictions": generated.tolist(), "channels": list(names), **validity}
    summary |= {"board": board_name(model, setup), "on_fpga": on_fpga, "files": files}
    rows = ([str(step), *(f"{v:.8g}" for v in row)] for step, row in enumerate(generated, start=1))
    report(summary, format_table(("Step", *names), rows), remarks + format_written(files))


def _summarise_valid_times(times: ValidTimes | None, task: str | None) -> tuple[Summary, list[str]]:
    """Return the model's and the baseline's median valid times, for JSON and as lines of text."""
    if times is None:
        return dict.fromkeys(("valid_steps", "baseline_valid_steps", "valid_lyapunov_times")), []
    valid, baseline = median(times.model), median(times.rivals[times.baseline])
    lyapunov_steps = LYAPUNOV_STEPS.get(task or "")

    def describe(steps: float) -> str:
        text = f"{'at least ' * (steps == times.horizon)}{steps:g} steps"
        return f"{text}, or {steps / lyapunov_steps:.1f} Lyapunov times" if lyapunov_steps else text

    summary = {
        "valid_steps": valid,
        "baseline_valid_steps": baseline,
        "valid_lyapunov_times": lyapunov_steps and valid / lyapunov_steps,
        "starts": times.model,
        "controls": {name: median(each) for name, each in times.rivals.items()},
    }
    return summary, [
        f"Median valid time over {len(times.model)} starts: {describe(valid)}",
        f"With no reservoir ({times.baseline}): {describe(baseline)}",
    ]
