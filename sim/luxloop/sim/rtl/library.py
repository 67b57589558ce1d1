"""Emits the Verilog and compiles it into a shared library, once for each version of the sources."""

import hashlib
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

from filelock import FileLock

import luxloop.hdl
import luxloop.spec
from luxloop.sim.toolchain import VERILATOR, fpga_extra
from luxloop.spec.build import Build
from luxloop.spec.registers import constants
from luxloop.support.files import cache_folder, write_atomically

_HERE = Path(__file__).parent

# The length of a bit on a simulated UART. A real rate would make each byte cost 650 cycles or more.
SIMULATED_BIT_CYCLES = 4

# Amaranth's Verilog relies on implicit width extension, which Verilator would refuse.
LINT_FLAGS = ["-Wno-fatal", "-Wno-lint", "-Wno-style"]
# With its own C++ runtime, the library loads whichever one Python has already loaded.
_STATIC_RUNTIME = "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"
_FLAGS = [
    *("--cc", "--exe", "--build", "-O3", "--x-assign", "fast", "--x-initial", "fast"),
    *("--no-timing", "--prefix", "Vluxloop", "--top-module", "luxloop", *LINT_FLAGS),
    *("-CFLAGS", "-fPIC -fno-semantic-interposition", "-MAKEFLAGS", "OPT_FAST=-O2"),
    *("-LDFLAGS", f"-shared {_STATIC_RUNTIME if sys.platform == 'linux' else ''}"),
]


def verilog_file(build: Build) -> Path:
    """Return the path of the Verilog of `Top`."""
    return _emit_verilog("luxloop.hdl.top:Top", build)


def two_links_verilog(build: Build) -> Path:
    """Return the path of the Verilog of `TwoLinks`, which `Rtl` simulates."""
    return _emit_verilog("luxloop.sim.rtl.design:TwoLinks", build, bit_cycles=SIMULATED_BIT_CYCLES)


def standalone_verilog(build: Build) -> Path:
    """Return the path of the Verilog of `Standalone`, with the fastest UART."""
    design = "luxloop.hdl.standalone:Standalone"
    return _emit_verilog(design, build, clock_rate=SIMULATED_BIT_CYCLES, baud=1)


def shared_library(sources: Sequence[Path], harness: str) -> Path:
    """Compile Verilog with top module ``luxloop`` and a C++ harness, and return the path."""
    files = [*sources, _HERE / harness, _HERE / "uart.h"]

    def compile_library() -> bytes:
        VERILATOR.ensure()
        print("Compiling the gateware with Verilator (once)", file=sys.stderr)
        with tempfile.TemporaryDirectory() as name:
            # Copies, since Verilator's makefiles cannot take a path with a space in it.
            folder = Path(name)
            for file in files:
                shutil.copy(file, folder)
            names = [file.name for file in files if file.suffix != ".h"]
            jobs = str(os.cpu_count() or 1)
            VERILATOR.run([*_FLAGS, "-j", jobs, *names, "-o", "board.so"], folder=folder)
            return (folder / "obj_dir" / "board.so").read_bytes()

    inputs = [*map(Path.read_bytes, files), repr(_FLAGS), platform.machine()]
    return _cached(".so", inputs, compile_library)


@fpga_extra()
def _emit_verilog(design: str, build: Build, **options: int) -> Path:
    """Emit a design's Verilog unless it is cached, and return the path.

    ``design`` names a class, so that Amaranth is not imported on a cache hit.
    """

    def emit() -> bytes:
        from luxloop.hdl.verilog import to_verilog

        return to_verilog(resolve_name(design)(build=build, **options)).encode()

    folders = [Path(package.__path__[0]) for package in (luxloop.spec, luxloop.hdl)]
    files = [path for each in folders for path in sorted(each.rglob("*.py"))]
    sources = map(Path.read_bytes, [*files, _HERE / "design.py"])
    sizes = [*map(int, constants(build).values())]
    inputs = [*sources, design, sizes, options, version("amaranth")]
    return _cached(".v", inputs, emit)


def _cached(suffix: str, inputs: Sequence[object], make: Callable[[], bytes]) -> Path:
    """Return the cache file keyed by ``inputs``, calling ``make`` to fill it on a miss."""
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]
    path = cache_folder() / "rtl" / f"{digest}{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            content = make()
            with write_atomically(path) as file:
                file.write(content)
    return path
