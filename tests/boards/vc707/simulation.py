"""Runs a module of cocotb cases on `bench.sv`, under Verilator."""

import sys
from pathlib import Path
from xml.etree import ElementTree

from cocotb_test.simulator import run

from luxloop.boards.vc707.project import NetlistPlatform
from luxloop.sim.rtl.library import LINT_FLAGS
from luxloop.sim.toolchain import VERILATOR
from luxloop.spec.build import Build, Converters

HERE = Path(__file__).parent
SMALL = Build(
    lanes=8,
    max_inputs=8,
    max_layers=2,
    max_nodes=16,
    max_deep_nodes=8,
    operand_rows=256,
    state_words=256,
    feedback_depth=64,
    max_classes=2,
    converters=Converters.FMC151,
)
# The waveforms are the same, and the real rates would take most of the time.
FAST_I2C, FAST_BAUD = 4e6, 15_625_000


def side_by_side(values, bits=16):
    return sum(int(value) << bits * place for place, value in enumerate(values))


def simulate(design, module, cases, *, defines, folder, monkeypatch):
    monkeypatch.setenv("PATH", VERILATOR.search_path())
    monkeypatch.setenv("MAKEFLAGS", "")
    monkeypatch.setenv("COCOTB_TEST_FILTER", cases)
    # Verilator would work all logic out at every step, if a test could reach all of it.
    sources = {"public.vlt": '`verilator_config\npublic_flat_rw -module "bench" -var "*"\n'}
    sources["luxloop.v"] = NetlistPlatform().prepare(design, "luxloop")
    sources |= {path.name: path.read_text() for path in HERE.glob("*.sv")}
    for name, text in sources.items():
        (folder / name).write_text(text)
    results = run(
        simulator="verilator",
        verilog_sources=[str(folder / name) for name in sources],
        toplevel="bench",
        module=module,
        python_search=[str(HERE)],
        sim_build=str(folder),
        defines=defines,
        timescale="1ps/1ps",
        compile_args=[*LINT_FLAGS, "--timing", "--assert", "--no-public-flat-rw"],
        make_args=["-j2", "OPT_FAST=-O1", "OPT_GLOBAL=-O0", f"PYTHON3={sys.executable}"],
        waves=False,
    )
    outcomes = {
        case.get("name"): {child.tag for child in case}
        for case in ElementTree.parse(results).iter("testcase")
    }
    assert outcomes
    assert [name for name, tags in outcomes.items() if tags & {"failure", "error", "skipped"}] == []
