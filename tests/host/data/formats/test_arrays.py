import hdf5storage
import numpy as np
import pytest
from scipy.io import savemat

from luxloop.host.data.formats.read import read_sequences
from luxloop.spec.errors import InputError

PADDED = np.arange(24.0).reshape(2, 4, 3)
SEQUENCES = [PADDED[0], PADDED[1, :2]]
FLAT = np.concatenate(SEQUENCES)
GOOD = {"x": FLAT, "lengths": [4, 2], "y": [7, 8]}


def cells(*values):
    array = np.empty(len(values), dtype=object)
    for index, value in enumerate(values):
        array[index] = value
    return array


def save(path, **arrays):
    arrays = {name: value for name, value in arrays.items() if value is not None}
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        savemat(path, arrays)
    return path


@pytest.fixture(params=["data.npz", "data.mat"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"x": PADDED}, list(PADDED)),
        ({"X": PADDED.astype(np.int16)}, list(PADDED)),
        ({"x": np.where(PADDED < 18, PADDED, np.nan), "lengths": [4, 2]}, SEQUENCES),
        ({"x": FLAT, "lengths": [[4.0], [2.0]]}, SEQUENCES),
    ],
)
def test_layouts(path, arrays, expected):
    data, test = read_sequences(save(path, **arrays, y=["up", "down"]), need_labels=True)
    np.testing.assert_equal(data.x, expected)
    assert (data.x[0].dtype, data.y.tolist(), test) == (np.float64, ["up", "down"], None)


def test_a_split_array_divides_every_column(path):
    save(path, **GOOD, split=["test", "train"], names=["p", "q"], speakers=[3, 4], rate=8000)
    train, test = read_sequences(path, need_labels=True)
    assert (train.y.tolist(), train.names, train.speakers.tolist()) == ([8], ["q"], [4])
    assert (test.y.tolist(), test.names, len(test.x[0])) == ([7], ["p"], 4)
    assert train.notes == (f"{path}: left out the arrays rate",)


def test_parts_may_have_arrays_of_their_own(path):
    save(path, X_train=PADDED, y_train=[1, 2], X_test=FLAT, lengths_test=[4, 2])
    train, test = read_sequences(path, need_labels=False)
    np.testing.assert_equal((train.x, test.x), (list(PADDED), SEQUENCES))
    assert (train.y.tolist(), test.y) == ([1, 2], None)


@pytest.mark.parametrize(
    ("y", "expected"),
    [([7.0, 8.0], ["7", "8"]), (cells(7.0, 8.0), ["7", "8"]), (cells("a", "bé"), ["a", "bé"])],
)
def test_cell_arrays_and_doubles_as_matlab_saves_them(tmp_path, y, expected):
    data, _ = read_sequences(save(tmp_path / "a.mat", x=cells(*SEQUENCES), y=y), need_labels=True)
    np.testing.assert_equal(data.x, SEQUENCES)
    assert list(map(str, data.y)) == expected


def test_transposed_cells_are_refused(tmp_path):
    path = save(tmp_path / "a.mat", x=cells(*(x.T for x in SEQUENCES)), y=[1, 2])
    with pytest.raises(InputError, match=r"sequence 2: 2 channels.*swapped"):
        read_sequences(path, need_labels=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lengths": None}, r"shape \(6, 3\) does not say where"),
        ({"lengths": [4, 3]}, "6 rows, but the lengths add up to 7"),
        ({"lengths": [6, 0]}, "sequence 2 has length 0"),
        ({"lengths": [3.5, 2.5]}, "sequence 1 has length 3.5"),
        ({"x": FLAT.T}, "transpose it"),
        ({"x": PADDED.transpose(0, 2, 1)}, r"not \(sequences, frames, channels\)"),
        ({"x": np.where(FLAT == 16, np.inf, FLAT)}, "sequence 2: frame 2, channel 2 is inf"),
        ({"x": FLAT * 1j}, "complex"),
        ({"x": np.empty((0, 3))}, "empty"),
        ({"x": None, "states": FLAT}, "no array is named 'x'; .*states"),
        ({"x_train": FLAT}, "both 'x' and 'x_train'"),
        ({"y": None}, "no labels"),
        ({"y": [1, 2, 3]}, "3 values for 2 sequences"),
        ({"y": np.eye(2)}, "one row or column"),
        ({"y": [1, np.nan]}, "sequence 2 is missing"),
        ({"split": [0, 1]}, "sequence 1: split is '0'"),
        ({"format_version": 2}, "version 2 is newer"),
    ],
)
def test_faults_are_named(path, change, message):
    with pytest.raises(InputError, match=rf"{path.name}.*{message}"):
        read_sequences(save(path, **GOOD | change), need_labels=True)


def test_labels_of_two_types_are_refused(path):
    save(path, x_train=PADDED, y_train=[1, 2], x_test=PADDED, y_test=["1", "2"])
    with pytest.raises(InputError, match="labels are text here"):
        read_sequences(path, need_labels=True)


def test_object_arrays_are_never_unpickled(tmp_path):
    with pytest.raises(InputError, match=r"'x': is an object array.*np\.concatenate"):
        read_sequences(save(tmp_path / "a.npz", x=cells(*SEQUENCES)), need_labels=False)


def test_a_file_cut_anywhere_is_named(path):
    whole = save(path, **GOOD).read_bytes()
    for size in range(0, len(whole), 8):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=path.name):
            read_sequences(path, need_labels=True)


@pytest.mark.parametrize(
    ("x", "more", "expected"),
    [
        (FLAT, {"lengths": np.array([4.0, 2.0])}, SEQUENCES),
        (cells(*SEQUENCES), {}, SEQUENCES),
        (cells(PADDED[0], PADDED[1, :1]), {}, [PADDED[0], PADDED[1, :1]]),
        (cells(FLAT[:4, :1], FLAT[4:, :1]), {}, [FLAT[:4, :1], FLAT[4:, :1]]),
        (PADDED[:, :, :1], {}, list(PADDED[:, :, :1])),
    ],
)
def test_matlab_7_3(tmp_path, x, more, expected):
    path = tmp_path / "a.mat"
    hdf5storage.savemat(
        str(path), {"x": x, "y": cells("up", "a"), **more}, store_python_metadata=False
    )
    assert path.read_bytes().startswith(b"MATLAB 7.3")
    data, _ = read_sequences(path, need_labels=True)
    np.testing.assert_equal(data.x, expected)
    assert data.y.tolist() == ["up", "a"]


def test_an_npy_file_holds_sequences_to_classify(tmp_path):
    np.save(tmp_path / "a.npy", PADDED)
    np.testing.assert_equal(
        read_sequences(tmp_path / "a.npy", need_labels=False)[0].x, list(PADDED)
    )


def test_a_sentinel_is_named(path):
    x = np.random.default_rng(0).normal(size=(4, 20, 3)).astype("f4")
    x[2, 5, 1] = -999.9
    with pytest.raises(InputError, match=r"sequence 3, frame 6, channel 2: -999\.9 looks like"):
        read_sequences(save(path, x=x, y=[1, 2, 1, 2]), need_labels=True)


def test_labels_are_spelled_in_one_way(path):
    data, _ = read_sequences(save(path, x=PADDED, y=["s\u00ed", "si\u0301"]), need_labels=True)
    assert data.y.tolist() == ["s\u00ed"] * 2
    with pytest.raises(InputError, match="the label 'wave' is 'Wave'"):
        read_sequences(save(path, x=PADDED, y=["Wave", "wave"]), need_labels=True)
