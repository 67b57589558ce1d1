"""`luxloop doctor`."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.util import find_spec
from typing import Any

import click

from luxloop.host.cli import hardware
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import FAILED, print_json, print_table
from luxloop.physics.bench import Bench
from luxloop.spec.errors import InputError, LuxloopError
from luxloop.support.files import cache_folder, check_writable

OK, LATER, ABSENT, BROKEN, SKIPPED = "ok", "on first use", "not installed", "FAILED", "skipped"
Finding = tuple[str, str]


@click.command()
@click.option("--install", is_flag=True, help="Fetch Verilator and Yosys now, if they are missing.")
@click.option("--board", metavar="BOARD", help="Check this board instead, step by step.")
@hardware.bench_options
@shared.json_option
def doctor(install: bool, board: str | None, as_json: bool, **options: Any) -> None:
    """Check this installation, or a board. The exit status is 1 if something is broken."""
    if board is None and any(value is not None for value in options.values()):
        raise InputError("--bench, --sample-rate and --dac-limit need --board")
    if board is not None and install:
        raise InputError("--install checks the installation, so leave --board out")
    findings = (
        _installation(install)
        if board is None
        else _board(board, hardware.hardware(options)["bench"])
    )
    healthy = all(status != BROKEN for status, _ in findings.values())
    if as_json:
        details = {name: {"status": s, "detail": d} for name, (s, d) in findings.items()}
        print_json({"ok": healthy, "checks": details})
    else:
        print_table(("Check", "Status", "Detail"), ((n, *found) for n, found in findings.items()))
    if not healthy:
        raise SystemExit(FAILED)


def _installation(install: bool) -> dict[str, Finding]:
    checks: dict[str, Callable[[], Finding]] = {
        "versions": _versions,
        "cache": _cache,
        "vowels": _vowels,
        "digits": _digits,
        "audio": _audio,
        "twin": _twin,
        "fpga": _fpga_extra,
        "verilator": lambda: _tool("verilator", install),
        "yosys": lambda: _tool("yosys", install),
    }
    findings = {}
    for name, check in checks.items():
        try:
            findings[name] = check()
        except Exception as error:  # whatever is broken, reporting it is this command's job
            findings[name] = BROKEN, f"{type(error).__name__}: {error}"
    return findings


def _board(name: str, bench: Bench | None) -> dict[str, Finding]:
    """Each check rests on those before it, so none is run after a failure."""
    from luxloop.boards.kind import Request
    from luxloop.boards.opening import kind_of

    findings, failed = {}, False
    with ExitStack() as opened:
        for title, check in kind_of(name).checks(Request(name, bench), opened):
            try:
                findings[title] = (SKIPPED, "") if failed else (OK, check())
            except LuxloopError as error:
                findings[title], failed = (BROKEN, str(error)), True
    return findings


def _versions() -> Finding:
    from luxloop.support.provenance import versions

    return OK, ", ".join(f"{name} {number}" for name, number in versions().items())


def _cache() -> Finding:
    check_writable(cache_folder() / "probe")
    return OK, str(cache_folder())


def _vowels() -> Finding:
    from luxloop.host.data.builtin.vowels import load_vowels

    train, test = load_vowels()
    return OK, f"{len(train)} training and {len(test)} test sequences"


def _digits() -> Finding:
    from luxloop.host.data.fsdd import fsdd_location

    folder = fsdd_location()
    return (OK, str(folder)) if folder.is_dir() else (LATER, f"will be downloaded to {folder}")


def _audio() -> Finding:
    import soundfile

    return OK, f"libsndfile {soundfile.__libsndfile_version__}"


def _twin() -> Finding:
    from luxloop.boards.checkup import check_test_pattern
    from luxloop.boards.opening import open_twin

    with closing(open_twin()) as twin:
        check_test_pattern(twin)
        build = twin.link.build
    return OK, f"plays a test pattern; {build.max_nodes} nodes, {build.max_layers} layers"


def _fpga_extra() -> Finding:
    if find_spec("amaranth") is None:
        return ABSENT, "only rtl, verify and build need it: install luxloop[fpga]"
    return OK, "Amaranth and the FPGA tools are installed"


def _tool(name: str, install: bool) -> Finding:
    if _fpga_extra()[0] == ABSENT:
        return ABSENT, "needs luxloop[fpga]"
    from luxloop.sim.toolchain import TOOLS, version_of

    tool = TOOLS[name]
    program = tool.ensure() if install else tool.find()
    if program is None:
        return LATER, f"will be installed from conda-forge into {tool.prefix}"
    return OK, f"{version_of(program)} at {program}"
