"""`luxloop doctor`."""

from collections.abc import Callable
from contextlib import closing

import click

from luxloop.host.cli import options as shared
from luxloop.host.cli.output import FAILED, print_json, print_table
from luxloop.spec.errors import BoardError
from luxloop.spec.files import cache_folder, check_writable

OK, LATER, BROKEN = "ok", "on first use", "FAILED"
Finding = tuple[str, str]


@click.command()
@click.option("--install", is_flag=True, help="Fetch Verilator and Yosys now, if they are missing.")
@shared.json_option
def doctor(install: bool, as_json: bool) -> None:
    """Check this installation. The exit status is 1 if something is broken."""
    checks: dict[str, Callable[[], Finding]] = {
        "versions": _versions,
        "cache": _cache,
        "vowels": _vowels,
        "digits": _digits,
        "audio": _audio,
        "twin": _twin,
        "verilator": lambda: _tool("verilator", install),
        "yosys": lambda: _tool("yosys", install),
    }
    findings = {}
    for name, check in checks.items():
        try:
            findings[name] = check()
        except Exception as error:  # whatever is broken, reporting it is this command's job
            findings[name] = BROKEN, f"{type(error).__name__}: {error}"
    healthy = all(status != BROKEN for status, _ in findings.values())
    if as_json:
        details = {name: {"status": s, "detail": d} for name, (s, d) in findings.items()}
        print_json({"ok": healthy, "checks": details})
    else:
        print_table(("Check", "Status", "Detail"), ((n, *found) for n, found in findings.items()))
    if not healthy:
        raise SystemExit(FAILED)


def _versions() -> Finding:
    from luxloop.host.provenance import versions

    return OK, ", ".join(f"{name} {number}" for name, number in versions().items())


def _cache() -> Finding:
    check_writable(cache_folder() / "probe")
    return OK, str(cache_folder())


def _vowels() -> Finding:
    from luxloop.host.data.vowels import load_vowels

    train, test = load_vowels()
    return OK, f"{len(train)} training and {len(test)} test utterances"


def _digits() -> Finding:
    from luxloop.host.data.fsdd import fsdd_location

    folder = fsdd_location()
    return (OK, str(folder)) if folder.is_dir() else (LATER, f"will be downloaded to {folder}")


def _audio() -> Finding:
    import soundfile

    return OK, f"libsndfile {soundfile.__libsndfile_version__}"


def _twin() -> Finding:
    """Without feedback, a state must be the sine of its drive."""
    import numpy as np

    from luxloop.host.board.opening import open_twin
    from luxloop.spec.experiment import DelayExperiment

    phases = np.tile([[1.0], [-1.0], [0.3], [-0.3]], (4, 1))
    experiment = DelayExperiment((np.ones((1, 1)),), (1.0,), 0.0, 0.0, 8, 2)
    with closing(open_twin()) as twin:
        (states,) = twin.run(experiment, [phases], seed=0)
        build = twin.link.build
    if (error := np.abs(states - np.sin(phases)).max()) > 0.05:
        raise BoardError(f"a test pattern came back {error:.2f} away from its sine")
    return OK, f"plays a test pattern; {build.max_nodes} nodes, {build.max_layers} layers"


def _tool(name: str, install: bool) -> Finding:
    from luxloop.hdl.toolchain import TOOLS, version_of

    tool = TOOLS[name]
    program = tool.ensure() if install else tool.find()
    if program is None:
        return LATER, f"will be installed from conda-forge into {tool.prefix}"
    return OK, f"{version_of(program)} at {program}"
