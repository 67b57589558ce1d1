"""`luxloop build`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from luxloop.host.cli import choices
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import print_json, print_table, status
from luxloop.spec.errors import InputError
from luxloop.spec.serial import BAUD
from luxloop.support.files import check_writable

Report = dict[str, Any]

_NOT_FOR = {"vc707": ("seed",), "ulx3s": ("sample_rate", "fmc", "no_vivado")}


@click.command()
@click.argument("board", type=click.Choice(list(_NOT_FOR)))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to build in.  [default: build/BOARD]",
)
@click.option("--baud", default=BAUD, help="Of the serial link.")
@click.option("--sample-rate", default=205e6, metavar="HZ", help="vc707: of the converters.")
@click.option("--fmc", default=1, type=click.IntRange(1, 2), help="vc707: the card's connector.")
@click.option("--no-vivado", is_flag=True, help="vc707: use Yosys even if Vivado is on PATH.")
@click.option("--seed", default=1, type=click.IntRange(1, 1 << 30), help="ulx3s: of the placer.")
@shared.json_option
def build(board: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """Build the gateware for a board. The exit status is 1 if timing fails.

    vc707 writes a Vivado project, and runs it if Vivado is on PATH. ulx3s needs no other program.
    """
    started, folder = time.perf_counter(), out or Path("build", board)
    if unused := choices.given(*_NOT_FOR[board]):
        raise InputError(f"{unused[0]} has no effect on {board}")
    check_writable(folder / "luxloop.bit")
    report, words = (_vc707 if board == "vc707" else _ulx3s)(folder, options)
    if as_json:
        timing = {"seconds": time.perf_counter() - started}
        print_json({"board": board, "folder": str(folder)} | report | timing)
        return
    if resources := report.get("resources"):
        rows = (
            (name, f"{each['used']:,}", f"{each['of']:,}", f"{each['used'] / each['of']:.1%}")
            for name, each in resources.items()
        )
        print_table(("Resource", "Used", "Of", "Share"), rows)
        click.echo()
    click.echo("\n".join(words))


def _vc707(folder: Path, options: choices.Options) -> tuple[Report, list[str]]:
    from luxloop.boards.vc707 import project
    from luxloop.boards.vc707.estimate import estimate
    from luxloop.spec.card import LINK_RATE

    chosen = project.Options(options["sample_rate"], options["fmc"], options["baud"])
    status(f"Writing the Vivado project into {folder}")
    project.write_project(folder, chosen)
    reason = "--no-vivado was given" if options["no_vivado"] else "Vivado is not on PATH"
    if project.find_vivado() and not options["no_vivado"]:
        status(f"Running Vivado; its log is {folder / project.LOG}")
        bitstream = project.run_vivado(folder)
        return {"bitstream": str(bitstream)}, [f"Wrote {bitstream}, which met timing in Vivado."]

    status(f"Yosys synthesises it, since {reason} (about a minute)")
    found, rates = estimate(folder), {"sample": chosen.sample_rate, "link": LINK_RATE}
    clocks = {
        name: {"logic_ns": 1e9 * found.paths[name].seconds, "period_ns": 1e9 / rate}
        for name, rate in rates.items()
    }
    words = [
        f"Longest path on the {name} clock: {each['logic_ns']:.2f} ns of logic, "
        f"in a period of {each['period_ns']:.2f} ns."
        for name, each in clocks.items()
    ]
    words += [
        "These are Yosys's figures. They leave out routing and the XDMA core, and prove no timing.",
        f"There is no bitstream, since {reason}. To make one, run",
        f"`vivado -mode batch -source {project.SCRIPT}` in {folder}.",
    ]
    return {"bitstream": None, "resources": _named(found.resources), "clocks": clocks}, words


def _ulx3s(folder: Path, options: choices.Options) -> tuple[Report, list[str]]:
    from luxloop.boards.ulx3s.flow import build_bitstream

    routed = build_bitstream(folder, baud=options["baud"], seed=options["seed"])
    report = {
        "bitstream": str(routed.bitstream),
        "resources": _named(routed.resources),
        "clock_hz": routed.clock_rate,
        "highest_hz": routed.highest_rate,
    }
    return report, [
        f"Timing is met at {routed.clock_rate / 1e6:g} MHz; by nextpnr, it would be up to "
        f"{routed.highest_rate / 1e6:.1f} MHz.",
        f"Wrote {routed.bitstream}. Load it with `openFPGALoader -b ulx3s {routed.bitstream}`.",
    ]


def _named(resources: Mapping[str, tuple[int, int]]) -> dict[str, dict[str, int]]:
    return {name: {"used": used, "of": total} for name, (used, total) in resources.items()}
