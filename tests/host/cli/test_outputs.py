"""No command loses a user's file, or a result."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from luxloop.host import NoReservoir, ReservoirClassifier
from luxloop.spec.errors import InputError
from luxloop.support.files import write_json
from support import luxloop, luxloop_json, tones

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
SMALL = ("--layers", 1, "--nodes", 10, "--workers", 1)
TUNE = ("--method", "random", "--budget", 2)


def write_tones(name, seed=0, names=("low", "high")):
    x, y = tones(40, seed)
    Path(name).parent.mkdir(exist_ok=True)
    labels = [names[label == "high"] for label in y]
    np.savez(name, x=np.concatenate(x), y=labels, lengths=list(map(len, x)))
    return name


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", [("train",), ("tune", *TUNE)])
@pytest.mark.parametrize("option", ["--out", "--export-states"])
@pytest.mark.parametrize("victim", ["d/data.npz", "masks.npz", "thesis.npz", "link.npz"])
def test_an_output_replaces_no_input_and_no_file_of_the_users(command, option, victim):
    write_tones("d/data.npz")
    np.savez("masks.npz", mask0=np.ones((10, 2)))
    Path("thesis.npz").write_text("three years")
    Path("link.npz").symlink_to("d/data.npz")
    before = everything()
    result = luxloop(*command, "d", *SMALL, "--masks", "masks.npz", option, victim)
    assert (result.exit_code, victim in result.stderr) == (2, True)
    assert everything() == before


def test_an_older_output_is_replaced_unless_the_run_reads_it():
    outputs = "--out", "m.npz", "--export-states", "states/s.npz"
    for _ in range(2):
        luxloop_json("train", write_tones("data.npz"), *SMALL, *outputs)
    before = everything()
    for arguments in (
        ("data.npz", "--masks", "m.npz", "--out", "m.npz"),
        ("states", "--reservoir", "none", "--export-states", "states/s.npz"),
        ("data.npz", "--out", "states/s.npz"),
    ):
        assert luxloop("train", *arguments).exit_code == 2
    assert everything() == before


def test_saving_from_python_is_as_careful():
    model = ReservoirClassifier(NoReservoir()).fit(*tones())
    with pytest.raises(InputError, match="not a model that luxloop wrote"):
        model.save(write_tones("data.npz"))


def test_plots_of_different_tasks_have_different_names_and_spare_a_users_picture():
    first, second = (
        luxloop_json("train", write_tones(f"{seed}/data.npz", seed), *SMALL, "--plot")["files"]
        for seed in (0, 1)
    )
    assert set(first).isdisjoint(second)
    Path(first[0]).write_text("my own")
    again = luxloop_json("train", "0/data.npz", *SMALL, "--plot")["files"]
    assert (again[0] != first[0], again[1] == first[1]) == (True, True)
    assert Path(first[0]).read_text() == "my own"


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_plots_can_be_vectors_and_are_drawn_again_in_place(kind, start):
    options = "--steps", 2000, "--plot", "--figure-format", kind
    (name,), again = (luxloop_json("train", "narma10", *options)["files"] for _ in range(2))
    assert again == [name] and Path(name).read_bytes().startswith(start)


@pytest.mark.parametrize("command", [("train",), ("tune", *TUNE)])
def test_results_are_printed_when_the_disk_is_full(command, monkeypatch):
    def fill_disk(file, **arrays):
        raise OSError(28, "No space left on device")

    data = write_tones("data.npz")
    monkeypatch.setattr(np, "savez", fill_disk)
    result = luxloop(*command, data, *SMALL, "--out", "m.npz", "--json")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["files"], printed["error"] < 0.2) == (2, [], True)
    assert "Error: m.npz: cannot be written: No space left on device" in printed["notes"]


def test_every_note_and_warning_is_in_the_json():
    result = luxloop("train", "vowels", *SMALL, "--beta", 9, "--json")
    notes = json.loads(result.stdout)["notes"]
    assert any("clipped" in line for line in notes)
    assert [line for line in result.stderr.splitlines() if "Compiling" not in line] == notes


def test_a_label_that_the_terminal_cannot_encode_is_escaped():
    luxloop_json("train", write_tones("a.npz", names=("低", "高")), *SMALL, "--out", "m.npz")
    command = [sys.executable, "-c", "from luxloop.host.cli import main; main()"]
    latin = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert rb"\u4f4e" in subprocess.check_output([*command, "predict", "m.npz", "a.npz"], env=latin)


@pytest.mark.parametrize("option", ["--budget", "--batch", "--repeats"])
def test_a_huge_count_is_refused_before_the_data_is_read(option):
    result = luxloop("tune", "nowhere", option, 10**9)
    assert (result.exit_code, option in result.stderr) == (2, True)


def test_a_finished_search_from_another_version_says_so():
    command = "tune", write_tones("data.npz"), *SMALL, *TUNE, "--run-dir", "run"
    assert not any("was begun by" in line for line in luxloop_json(*command)["notes"])
    header = json.loads(Path("run/search.json").read_text())
    header["provenance"]["versions"]["luxloop"] = "0.1.0"
    Path("run/search.json").write_text(json.dumps(header))
    assert any("begun by luxloop 0.1.0" in line for line in luxloop_json(*command)["notes"])


def test_the_next_write_clears_what_a_killed_one_left_and_spares_a_live_one(tmp_path):
    script = (
        "import sys, pathlib; from luxloop.support.files import write_atomically\n"
        "with write_atomically(pathlib.Path('states.npz')): print(flush=True); sys.stdin.read()"
    )
    folder, pipes = tmp_path / "out", dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    folder.mkdir()
    with subprocess.Popen([sys.executable, "-c", script], cwd=folder, **pipes) as writer:
        writer.stdout.readline()
        write_json(folder / "first.json", 1)
        assert len(list(folder.glob("*.partial"))) == 1
        writer.kill()
    write_json(folder / "second.json", 2)
    assert sorted(path.name for path in folder.iterdir()) == ["first.json", "second.json"]
