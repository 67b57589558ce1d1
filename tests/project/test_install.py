"""luxloop works outside the checkout. These tests install packages, so they need their registry."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv", path=ROOT / ".uv" / "bin") or shutil.which("uv")


def wheel(folder):
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.skipif(UV is None, reason="uv is missing: run `make setup`")
@pytest.mark.parametrize("source", [wheel, git_url])
def test_train_and_verify_work_when_installed(source, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path)

    run(UV, "venv", "--quiet", "--python", sys.executable, "env")
    run(UV, "pip", "install", "--quiet", "--python", "env/bin/python", source(tmp_path))
    assert json.loads(run("env/bin/luxloop", "train", "vowels", "--json"))["error"] < 0.03
    verified = json.loads(run("env/bin/luxloop", "verify", "--utterances", "2", "--json"))
    assert verified["mismatches"] == 0 < verified["words"]
