"""`luxloop reproduce`."""

from pathlib import Path

from luxloop.host.cli.options import Options
from luxloop.host.cli.output import format_table, note, report, status
from luxloop.host.reproduce.report import claim_rows
from luxloop.host.reproduce.run import reproduce
from luxloop.support.progress import show_progress


def run(options: Options) -> None:
    """Run or resume a paper's experiments, and print the verdict on each claim."""
    paper, out = options.pop("paper"), options.pop("out")
    name = paper + "-own-data" * (options["data"] is not None) + "-quick" * options["quick"]
    folder = out or Path("runs", name)
    status(f"{'Going on with' if any(folder.glob('*.json')) else 'Starting'} the run in {folder}")
    with show_progress():
        result = reproduce(paper, folder, **options)

    note(*(line for task in result.results["tasks"].values() for line in task["notes"]))
    if options["quick"]:
        note("A quick run is too small to judge a claim: leave --quick out for verdicts.")
    headline, claims = result.report.headline, result.report.claims
    summary = {
        "paper": paper,
        "quick": options["quick"],
        "errors": result.report.sheets["errors"],
        "claims": claim_rows(claims),
        "files": [str(path) for path in result.files],
    }
    lines = [
        *format_table(headline.header, headline.rows),
        "",
        *format_table(("In simulation", "Claim"), [(each.verdict, each.text) for each in claims]),
    ]
    remarks = [f"Wrote {page}, with its plots and tables beside it" for page in result.files[:1]]
    report(summary, lines, remarks)
