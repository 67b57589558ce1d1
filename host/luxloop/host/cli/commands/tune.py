"""`luxloop tune`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from luxloop.host import defaults
from luxloop.host.cli import choices, training
from luxloop.host.cli import options as shared
from luxloop.host.cli.data_options import data_options, series_options
from luxloop.host.cli.hardware import Options
from luxloop.host.cli.output import echo, status

if TYPE_CHECKING:
    from luxloop.host.learning.settings.setup import Parameters, Setup


@click.command()
@click.argument("data")
@click.option(
    "--method",
    type=click.Choice(defaults.METHODS),
    help="cma, gradient and in-situ search masks; staged does settings and then masks; the others "
    "search settings.  [default: staged; with --over, bayes or gradient]",
)
@click.option(
    "--over",
    metavar="NAME[=LOW:HIGH],...",
    help="Settings: alpha, beta, alphas and betas (one a layer), bias, node-bias, "
    "samples-per-node, sample-rate; "
    "of cells: template, diagonal, lateral, self, and a limit on gain. "
    "Masks: input, interlayer, masks (all), mask0, mask1, ...; gradient also takes node-bias, "
    "alpha and beta.  [default: by method]",
)
@click.option(
    "--budget",
    type=click.IntRange(1, defaults.MAX_BUDGET),
    help="Most evaluations. A larger one continues a finished search.  [default: by method]",
)
@click.option(
    "--batch",
    type=click.IntRange(1, defaults.MAX_BATCH),
    help="Candidates proposed at once.  [default: by method]",
)
@click.option(
    "--run-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Record the search here, and resume from here.  [default: under runs/]",
)
@data_options
@series_options
@shared.model_options
@shared.result_options
@shared.json_option
def tune(data: str, as_json: bool, **options: Any) -> None:
    """Search for better settings or masks on training data, then test the start and the result.

    After an interruption, the same command resumes.
    """
    from luxloop.host.data.load import load_tuning_set
    from luxloop.host.search.tuning import model_name, tune_task
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    training.check_outputs(data, options)
    names = ("method", "over", "budget", "batch", "repeats", "controls", "run_dir", "figure_format")
    how = {name: options[name] for name in (*names, "workers", "scheduler")}
    with show_progress():
        parameters, task = training.open_task(data, options)
        heard = {"noise": training.noise(options), "denoise": options["denoise"]}
        set_apart = None if task.test else load_tuning_set(data, **heard)
        result = tune_task(parameters, task, set_apart, **how)
        files = [path for path in [result.run_dir / "model.npz"] if path.exists()]
        files += training.write_outputs(task, result.fitted, options)
    summary: Options = result.summary | {"run_dir": str(result.run_dir)}
    stages = {", start": summary["start_errors"], ", tuned": summary["errors"]}
    if not as_json:
        echo(f"{data}: {summary['evaluations']} evaluations on {summary['searched_on']}")
    training.report(data, result.fitted, summary, stages, files, as_json=as_json, started=started)
    if as_json:
        return
    losses = summary["start_loss"], summary["loss"]
    verdict = "" if losses[1] < losses[0] else ": nothing beat the start"
    echo(f"Loss on training data {losses[0]:.5g} to {losses[1]:.5g}{verdict}")
    with_masks = summary.get("masks_were_trained", ())
    for repeat, settings in enumerate(summary["settings"]):
        seed, flags = options["seed"] + repeat, _flags(settings, parameters, result.fitted.setup)
        if any(with_masks[repeat : repeat + 1]):
            flags = f"--masks {result.run_dir / model_name(repeat, seed)}"
        if flags:
            echo(f"--seed {seed} {flags}")
    status(f"The record and its plots are in {result.run_dir}")


def _flags(settings: Options, asked: Parameters, tuned: Setup) -> str:
    """The settings as `luxloop train` takes them. A clock that was searched must not be matched."""
    in_use, bench = tuned.reservoir.get_params(), tuned.site.known_bench
    unmatched = asked.match_clock and bool({"sample_rate", "samples_per_node"} & set(settings))
    if unmatched and bench:
        settings = {
            "sample_rate": bench.sample_rate,
            "samples_per_node": in_use["samples_per_node"],
        } | settings
    if "bias" in settings:  # a series whose bias is given gets neither of these by default
        own = {name: in_use.get(name) for name in ("node_bias", "taps")}
        settings = {n: v for n, v in own.items() if isinstance(v, int | float)} | settings
    return "--no-match-clock " * unmatched + choices.flags(settings)
