import numpy as np
import pytest
from scipy.io import loadmat

from luxloop.host.data.formats import export
from luxloop.host.data.formats.export import check_export_path, export_states
from luxloop.host.data.formats.read import read_sequences
from luxloop.spec.errors import InputError, WriteError

NAMES = ["one.wav", "zwölf.wav", "three.wav"]


@pytest.fixture
def states():
    rng = np.random.default_rng(0)
    return [rng.normal(size=(frames, 4)).astype(np.float32) for frames in (3, 1, 2)]


@pytest.mark.parametrize("name", ["states.npz", "new/states.mat", "STATES.NPZ"])
@pytest.mark.parametrize("labels", [[4, 5, 6], np.array(["07", "sí", "down"], dtype=object)])
def test_states_read_back_exactly(tmp_path, states, name, labels):
    split = ["train", "train", "test"]
    path = tmp_path / name
    export_states(path, states, labels=labels, names=NAMES, speakers=list("abc"), split=split)
    train, test = read_sequences(path, need_labels=True)
    np.testing.assert_equal(train.x + test.x, states)
    assert train.x[0].dtype == np.float32
    assert list(map(str, [*train.y, *test.y])) == list(map(str, labels))
    assert (train.names + test.names, test.speakers.tolist(), train.notes) == (NAMES, ["c"], ())


@pytest.mark.parametrize("name", ["states.npz", "states.mat"])
def test_one_unlabelled_sequence_of_one_node(tmp_path, name):
    export_states(tmp_path / name, [np.ones((3, 1))], labels=None, names=["only"])
    data, test = read_sequences(tmp_path / name, need_labels=False)
    assert (data.x[0].shape, data.y, data.names, test) == ((3, 1), None, ["only"], None)


def test_matlab_gets_columns_of_doubles_and_cells(tmp_path, states):
    export_states(tmp_path / "states.mat", states, labels=[4, 5, 6], names=NAMES)
    stored = loadmat(tmp_path / "states.mat")
    np.testing.assert_array_equal(stored["lengths"], [[3.0], [1.0], [2.0]], strict=True)
    assert (stored["names"].dtype, stored["names"].shape) == (object, (3, 1))
    assert (stored["x"].shape, stored["format_version"].item()) == ((6, 4), 1)


def test_a_full_disk_leaves_the_old_file(tmp_path, states, monkeypatch):
    def fill_disk(file, **arrays):
        file.write(b"partial")
        raise OSError(28, "No space left on device")

    export_states(path := tmp_path / "states.npz", states, labels=None, names=NAMES)
    old = path.read_bytes()
    monkeypatch.setattr(np, "savez", fill_disk)
    with pytest.raises(WriteError, match=r"states\.npz: cannot be written: No space left"):
        export_states(path, states, labels=None, names=NAMES)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)


def test_too_much_for_matlab_points_to_npz(tmp_path, states, monkeypatch):
    monkeypatch.setattr(export, "_MAT_VARIABLE_BYTES", 95)
    with pytest.raises(InputError, match=r"export to \.npz"):
        export_states(tmp_path / "states.mat", states, labels=None, names=NAMES)


def test_columns_must_match_the_states(tmp_path, states):
    with pytest.raises(InputError, match="2 values of y for 3 sequences"):
        export_states(tmp_path / "states.npz", states, labels=[1, 2], names=NAMES)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.csv", r"\.npz or \.mat"), ("folder.mat", "is a folder"), ("file/a.npz", "not a writable")],
)
def test_bad_paths_are_refused_before_a_run(tmp_path, name, message):
    (tmp_path / "folder.mat").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        check_export_path(tmp_path / name)
