"""luxloop works outside the checkout. These tests install packages, so they need their registry."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT

UV = shutil.which("uv", path=ROOT / ".uv" / "bin") or shutil.which("uv")
OUTSIDE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
NEED_THE_EXTRA = ["build vc707", "build ulx3s", "verify", "train vowels --board rtl"]


def wheel(folder):
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.skipif(UV is None, reason="uv is missing: run `make setup`")
@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.slow)])
def test_it_trains_when_installed_and_verifies_with_the_fpga_extra(source, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=OUTSIDE)

    install = UV, "pip", "install", "--quiet", "--python", "env/bin/python"
    run(UV, "venv", "--quiet", "--python", sys.executable, "env")
    run(*install, package := source(tmp_path))
    assert not list(tmp_path.glob("env/lib/*/site-packages/amaranth*"))
    assert json.loads(run("env/bin/luxloop", "train", "vowels", "--json"))["error"] < 0.03
    run("env/bin/python", "-c", "import luxloop.boards.vc707.bringup")
    for command in NEED_THE_EXTRA:
        result = subprocess.run(
            ["env/bin/luxloop", *command.split()],
            cwd=tmp_path,
            env=OUTSIDE,
            capture_output=True,
            text=True,
        )
        assert result.returncode in (1, 2), command
        assert "pip install 'luxloop[fpga]'" in result.stderr, command
        assert "Traceback" not in result.stderr, command

    run(*install, f"luxloop[fpga] @ {package}")
    verified = json.loads(run("env/bin/luxloop", "verify", "--utterances", "2", "--json"))
    assert verified["mismatches"] == 0 < verified["words"]
