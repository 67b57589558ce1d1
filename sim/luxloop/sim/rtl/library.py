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

from filelock import FileLock

import luxloop.hdl
import luxloop.spec
from luxloop.hdl.toolchain import VERILATOR
from luxloop.spec.build import Build
from luxloop.spec.files import cache_folder, write_atomically

_HARNESS = Path(__file__).with_name("harness.cpp")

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
    """The Verilog of the assembled design."""

    def emit() -> bytes:
        from luxloop.hdl.top import Top
        from luxloop.hdl.verilog import to_verilog

        return to_verilog(Top(build=build)).encode()

    folders = [Path(package.__path__[0]) for package in (luxloop.spec, luxloop.hdl)]
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))]
    return _cached(".v", [*sources, repr(build), version("amaranth")], emit)


def shared_library(build: Build) -> Path:
    """The design and `harness.cpp`, compiled."""
    verilog = verilog_file(build)

    def compile_library() -> bytes:
        VERILATOR.ensure()
        print("Compiling the gateware with Verilator (once)", file=sys.stderr)
        with tempfile.TemporaryDirectory() as name:
            # Copies, since Verilator's makefiles cannot take a path with a space in it.
            folder = Path(name)
            shutil.copy(verilog, folder / "luxloop.v")
            shutil.copy(_HARNESS, folder)
            jobs = str(os.cpu_count() or 1)
            files = ["luxloop.v", _HARNESS.name, "-o", "board.so"]
            VERILATOR.run([*_FLAGS, "-j", jobs, *files], folder=folder)
            return (folder / "obj_dir" / "board.so").read_bytes()

    inputs = [verilog.read_bytes(), _HARNESS.read_bytes(), repr(_FLAGS), platform.machine()]
    return _cached(".so", inputs, compile_library)


def _cached(suffix: str, inputs: Sequence[object], make: Callable[[], bytes]) -> Path:
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]
    path = cache_folder() / "rtl" / f"{digest}{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            content = make()
            with write_atomically(path) as file:
                file.write(content)
    return path
