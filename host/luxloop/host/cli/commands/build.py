"""`luxloop build`."""

import time
from pathlib import Path
from typing import Any

import click

from luxloop.host.cli import choices
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import echo, print_json, print_table, status
from luxloop.spec.errors import InputError
from luxloop.spec.serial import BAUD
from luxloop.support.files import check_writable


@click.command()
@click.argument("board", metavar="vc707|ulx3s")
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
    from luxloop.boards.fpga import fpga_named

    started, folder, fpga = time.perf_counter(), out or Path("build", board), fpga_named(board)
    if unused := choices.given(*(name for name in options if name not in fpga.build_options)):
        raise InputError(f"{unused[0]} has no effect on {board}")
    check_writable(folder / "luxloop.bit")
    report, lines = fpga.build(folder, status, **options)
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
        echo()
    echo("\n".join(lines))
