import shutil
import subprocess
import sys

import numpy as np
import pytest

from luxloop.host.data.formats.export import export_states
from luxloop.host.data.formats.read import read_sequences
from luxloop.host.data.formats.sources import holds_sequences
from luxloop.spec.errors import InputError
from support import ROOT

FRAMES = "sequence,label,c\n1,a,5\n"
MANIFEST = "File,label\none.WAV,a\ntwo.flac,b\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        *[(name, "", True) for name in ("a.TS", "a.npz", "a.Mat", "ae.test", "ae.train.txt")],
        *[(name, "", False) for name in ("a.wav", "README", "size_ae.test")],
        ("a.csv", FRAMES, True),
        ("a.csv", MANIFEST, False),
        ("a.csv", "path,label\nragged.wav\n", False),
        ("a.csv", "sequence,path,label\n1,one.wav,a\n2,two.wav,b\n", False),
        ("a.csv", "sequence,file,label,c\n1,one.wav,a,5\n1,one.wav,a,6\n", True),
    ],
)
def test_a_file_and_its_folder_are_recognised_alike(write, name, text, expected):
    path = write(name, text)
    assert holds_sequences(path) == holds_sequences(path.parent) == expected


def test_recordings_outrank_stray_data_files(write, tmp_path):
    for name in ("yes/1.WAV", "features.npz", "results.csv"):
        write(name, FRAMES)
    assert not holds_sequences(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ("Toy_TRAIN.csv", "Toy_TEST.csv"),
        ("toyTraining.csv", "toyTesting.tsv"),
        ("train/latest.csv", "test/latest.csv"),
    ],
)
def test_names_give_the_split(write, tmp_path, names):
    write(names[0], FRAMES)
    write(names[1], FRAMES.replace(",a,", ",b,"))
    write("valid.csv", FRAMES)
    train, test = read_sequences(tmp_path, need_labels=True)
    assert (train.y.tolist(), test.y.tolist()) == (["a"], ["b"])
    assert train.notes[0] == f"{tmp_path}: left out valid.csv"


def test_a_stray_table_does_no_harm(write, tmp_path):
    write("data.csv", FRAMES)
    write("results.csv", "error,seconds\n0.1,3\n")
    data, test = read_sequences(tmp_path, need_labels=True)
    assert (data.y.tolist(), test) == (["a"], None)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": FRAMES, "a copy.csv": FRAMES}, r"several data files \(a copy\.csv, a\.csv\)"),
        ({"train.csv": FRAMES, "test.csv": ""}, r"test\.csv: no header"),
        ({"train.csv": FRAMES, "test.csv": "id,label,split,c\n1,a,train,5"}, "its name says"),
        ({"README": ""}, r"holds no \.csv"),
    ],
)
def test_doubtful_folders_are_refused(write, tmp_path, files, message):
    for name, text in files.items():
        write(name, text)
    with pytest.raises(InputError, match=message):
        read_sequences(tmp_path, need_labels=True)


@pytest.mark.parametrize("name", ["a.csv", "a.ts", "a.npz", "a.mat", "ae.train"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: cannot be read: No such file"):
        read_sequences(tmp_path / name, need_labels=True)


def test_matlab_support_loads_only_when_needed():
    code = "import sys, luxloop.host.data.formats.read; sys.exit('scipy.io' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "sequence,label,c\n1,{0},5\n"), ("a.ts", "@classLabel true {0}\n@data\n5:{0}\n")],
)
def test_accents_are_composed_in_labels(write, name, text):
    data, _ = read_sequences(write(name, text.format("ze\u0301ro")), need_labels=True)
    assert data.y.tolist() == ["z\u00e9ro"]


def test_luxloops_own_outputs_do_not_spoil_a_folder(write, tmp_path):
    write("data.csv", FRAMES)
    released = ROOT / "tests/released" / "0.2.0"
    shutil.copytree(released, tmp_path, dirs_exist_ok=True)
    shutil.copy(released / "model.npz", tmp_path / "test.npz")
    write("reproduction/table.csv", FRAMES)
    write("confusion.png", "")
    for name in ("states.npz", "train-states.mat"):
        export_states(tmp_path / name, [np.ones((2, 3))], labels=["b"], names=["one"])
    for need_labels in (True, False):
        data, test = read_sequences(tmp_path, need_labels=need_labels)
        assert (data.y.tolist(), test) == (["a"], None)
    assert data.notes[0] == f"{tmp_path}: left out states.npz, train-states.mat"


def test_labels_that_differ_in_case_are_refused_in_an_archive(write):
    path = write("a.ts", "@classLabel true up\n@data\n5:Up\n6:up\n")
    with pytest.raises(InputError, match="the label 'up' is 'Up'"):
        read_sequences(path, need_labels=True)
