"""`luxloop tune`."""

import time
from pathlib import Path
from typing import Any

import click

from luxloop.host import defaults
from luxloop.host.cli import choices
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import error_over_seeds, note, print_json, print_table
from luxloop.host.cli.train import (
    baseline_row,
    check_outputs,
    load_data,
    what_was_tested,
    write_outputs,
)


@click.command()
@click.argument("data")
@click.option(
    "--method",
    type=click.Choice(defaults.METHODS),
    default="bayes",
    help="cma and gradient search masks; the others search settings.",
)
@click.option(
    "--over",
    metavar="NAME[=LOW:HIGH],...",
    help="Settings: alpha, beta, alphas and betas (one a layer), bias, "
    "samples-per-node, sample-rate; "
    "of cells: template, diagonal, lateral, self, and a limit on gain. "
    "Masks: input, interlayer, masks (all), mask0, mask1, ...  "
    "[default: alpha,beta; template; or interlayer]",
)
@click.option("--budget", type=int, help="Most runs of the board.  [default: by method]")
@click.option("--batch", type=int, help="Candidates proposed at once.  [default: by method]")
@click.option(
    "--run-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Record the search here, and resume from here.  [default: under runs/]",
)
@shared.data_options
@shared.model_options
@shared.repeat_options
@shared.output_options
@shared.json_option
def tune(data: str, as_json: bool, **options: Any) -> None:
    """Search for better settings or masks on training data, then test the start and the result.

    After an interruption, the same command resumes.
    """
    from luxloop.host.data.load import load_tuning_set
    from luxloop.host.search import tuning
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    check_outputs(options, sources=[data, options["test"]])
    model = choices.classifier(options)
    names = ("method", "over", "budget", "batch", "folds", "repeats", "run_dir")
    with show_progress():
        training, test = load_data(data, options)
        set_apart = None if test else load_tuning_set(data, noise=choices.noise(options))
        result = tuning.tune(
            model,
            training,
            test,
            tuning=set_apart,
            workers=options["workers"],
            scheduler=options["scheduler"],
            **{name: options[name] for name in names},
        )
        written = write_outputs(result.model, training, test, options)

    name, board = choices.describe(model)
    summary: dict[str, Any] = result.summary | {
        "method": options["method"],
        "board": board,
        "run_dir": str(result.run_dir),
        "files": [str(path) for path in (result.run_dir / "model.npz", *written)],
        "seconds": time.perf_counter() - started,
    }
    if as_json:
        print_json(summary)
        return
    click.echo(f"{data}: {summary['evaluations']} evaluations on {summary['searched_on']}")
    click.echo(what_was_tested(summary))
    rows = [
        (f"{name}, {stage}", board, summary["readout"], error_over_seeds(summary[key]))
        for stage, key in (("start", "start_errors"), ("tuned", "errors"))
    ]
    rows.append(baseline_row(summary))
    print_table(("Reservoir", "Board", "Readout", "Error"), rows)
    losses = summary["start_loss"], summary["loss"]
    verdict = "" if losses[1] < losses[0] else ": nothing beat the start"
    click.echo(f"Loss on training data {losses[0]:.5f} to {losses[1]:.5f}{verdict}")
    for repeat, settings in enumerate(summary["settings"]):
        if settings:
            click.echo(f"--seed {options['seed'] + repeat} {_flags(settings)}")
    note(f"The record and its plots are in {result.run_dir}")
    note(*(f"Wrote {path}" for path in summary["files"]))


def _flags(settings: dict[str, Any]) -> str:
    """The settings as `luxloop train` takes them."""
    listed = {name: v if isinstance(v, list) else [v] for name, v in settings.items()}
    return " ".join(
        f"--{name.replace('_', '-')} {','.join(f'{value:.12g}' for value in values)}"
        for name, values in listed.items()
    )
