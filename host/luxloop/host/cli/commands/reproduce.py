"""`luxloop reproduce`."""

import time
from pathlib import Path
from typing import Any

import click

from luxloop.host.cli import options as shared
from luxloop.host.cli.output import echo, note, print_json, print_table, status


@click.command()
@click.argument("paper", type=click.Choice(["photonic", "cellular", "depth"]))
@click.option("--quick", is_flag=True, help="Fewer sizes and seeds, and short searches.")
@click.option("--data", metavar="DATA", help="Spoken words in place of FSDD's, such as TI-46.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Record the run here, and resume from here.  [default: under runs/]",
)
@shared.worker_options
@shared.json_option
def reproduce(paper: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """Run a paper's experiments in simulation, and report which of its claims they support.

    depth puts the photonic paper's main claim again: in babble, with a gain for each layer, trained
    masks and more seeds.

    A full run takes half an hour to an hour of processor time, and a quick one about 80 s.
    After an interruption, the same command resumes.
    """
    from luxloop.host.reproduce import run
    from luxloop.host.reproduce.report import claim_rows
    from luxloop.support.progress import show_progress

    started = time.perf_counter()
    name = paper + "-own-data" * (options["data"] is not None) + "-quick" * options["quick"]
    folder = out or Path("runs", name)
    status(f"{'Going on with' if any(folder.glob('*.json')) else 'Starting'} the run in {folder}")
    with show_progress():
        done = run.reproduce(paper, folder, **options)

    report = done.report
    note(*dict.fromkeys(line for task in done.results["tasks"].values() for line in task["notes"]))
    if options["quick"]:
        note("A quick run is too small to judge a claim: leave --quick out for verdicts.")
    if as_json:
        print_json(
            {
                "paper": paper,
                "quick": options["quick"],
                "errors": report.sheets["errors"],
                "claims": claim_rows(report.claims),
                "files": [str(path) for path in done.files],
                "seconds": time.perf_counter() - started,
            }
        )
        return
    print_table(report.headline.header, report.headline.rows)
    echo()
    print_table(("In simulation", "Claim"), [(each.verdict, each.text) for each in report.claims])
    status(*(f"Wrote {page}, with its plots and tables beside it" for page in done.files[:1]))
