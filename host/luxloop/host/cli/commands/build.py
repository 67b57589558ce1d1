"""`luxloop build`."""

from pathlib import Path

from luxloop.boards.fpga import get_fpga
from luxloop.host.cli.options import Options, reject_options
from luxloop.host.cli.output import format_table, report, status
from luxloop.support.files import check_writable


def run(options: Options) -> None:
    """Build a board's gateware, and print the FPGA resources that it uses."""
    board, out = options.pop("board"), options.pop("out")
    folder, fpga = out or Path("build", board), get_fpga(board)
    unused = [name for name in options if name not in fpga.build_options]
    reject_options(unused, f"has no effect on {board}")
    check_writable(folder / "luxloop.bit")
    summary, lines = fpga.build(folder, status, **options)
    if resources := summary.get("resources"):
        rows = (
            (name, f"{each['used']:,}", f"{each['of']:,}", f"{each['used'] / each['of']:.1%}")
            for name, each in resources.items()
        )
        lines = [*format_table(("Resource", "Used", "Of", "Share"), rows), "", *lines]
    report({"board": board, "folder": str(folder)} | summary, lines)
