"""Runs `cocotb_cases.py` under Verilator. With WAVES=1, it writes build/waves.vcd."""

import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

from cocotb_test.simulator import run

from hdl.cocotb_bench import BUILD
from luxloop.sim.rtl.library import LINT_FLAGS, verilog_file
from luxloop.sim.toolchain import VERILATOR
from support import ROOT

HERE = Path(__file__).parent
WAVEFORM = ROOT / "build" / "waves.vcd"


def test_the_assembled_design(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", VERILATOR.search_path())
    monkeypatch.setenv("MAKEFLAGS", "")
    # VCD, since the FST that cocotb-test would choose needs zlib's headers to be installed.
    waves = os.environ.get("WAVES") == "1"
    if waves:
        WAVEFORM.parent.mkdir(exist_ok=True)
    results = run(
        simulator="verilator",
        verilog_sources=[shutil.copy(verilog_file(BUILD), tmp_path / "luxloop.v")],
        toplevel="luxloop",
        module="cocotb_cases",
        python_search=[str(HERE)],
        sim_build=str(tmp_path),
        timescale="1ps/1ps",
        compile_args=[*LINT_FLAGS, *["--trace"] * waves],
        plus_args=["--trace", "--trace-file", str(WAVEFORM)] * waves,
        # cocotb-test sets PYTHONHOME, which any other Python would trip over.
        make_args=["-j2", "OPT_FAST=-O1", "OPT_GLOBAL=-O0", f"PYTHON3={sys.executable}"],
        waves=False,
    )
    cases = list(ElementTree.parse(results).iter("testcase"))
    assert cases
    outcomes = {"failure", "error", "skipped"}
    assert [case.get("name") for case in cases if outcomes & {child.tag for child in case}] == []
