"""`luxloop train`."""

import time
from typing import Any

import click

from luxloop.host.cli import online, training
from luxloop.host.cli import options as shared
from luxloop.host.cli.data_options import data_options, series_options
from luxloop.support.files import check_writable
from luxloop.support.outputs import keeping_results


@click.command()
@click.argument("data", required=False, metavar="DATA")
@data_options
@series_options
@shared.model_options
@online.online_options
@shared.result_options
@shared.plot_option("the errors, and a classifier's states")
@shared.json_option
def train(data: str | None, as_json: bool, **options: Any) -> None:
    """Train on DATA, and report the error on held-out data beside that of simple rivals.

    DATA is vowels, digits, digits-500, digits-200, waveform, a file or a folder. Data with no
    split of its own, and no --test, is cross-validated; the saved model then learns from all of it.

    DATA may also be a series, whose end is tested: narma10, santa-fe, mackey-glass,
    lorenz, channel-equalisation, drifting-channel, memory-capacity, or a file with --target or
    --horizon.
    """
    from luxloop.host.evaluation.result import run_task, workers_for
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    if data is None:
        taken = f" {options['plot']} was taken for --plot's folder." if options["plot"] else ""
        raise click.UsageError(f"Missing argument 'DATA'.{taken}")
    training.check_outputs(data, options)
    if options["plot"]:
        check_writable(options["plot"] / "plot")
    with show_progress():
        parameters, task = training.open_task(data, options)
        task = online.with_learning(task, options)
        setups = task.resolve(parameters).seeded(options["repeats"])
        task.check(setups[0])
        with workers_for(setups[0], task, options["workers"], options["scheduler"]) as workers:
            result = run_task(task, setups, workers, controls=options["controls"])
        summary, trained = result.summary(), result.fitted
        if task.test is None and any(options[name] for name in ("out", "plot", "export_states")):
            trained = task.fit(setups[0])
        stages = online.stages(task, result, summary)
        files = training.write_outputs(task, trained, options)
        if options["plot"]:
            from luxloop.host.figures import save_figure

            stem, suffix = training.task_name(data, task), options["figure_format"]
            with keeping_results():
                for name, figure in result.plots(trained).items():
                    files.append(save_figure(options["plot"] / f"{stem}-{name}.{suffix}", figure))
    summary["ridge"] = trained.readout.fit.strength
    summary["chosen"] = training.chosen(trained.setup)
    training.report(data, trained, summary, stages, files, as_json=as_json, started=started)
