from pathlib import Path

import pytest

from luxloop.host.data.load import load_dataset, load_inputs
from luxloop.spec.errors import InputError

LAYOUTS = {
    "class folders": ("no/a.wav yes/b.WAV yes/more/c.wav", "no yes yes", None, "class folder"),
    "inside a wrapper": ("zip/no/a.wav zip/yes/b.wav", "no yes", None, "class folder"),
    "a class named train": ("car/a.wav train/b.wav", "car train", None, "class folder"),
    "FSDD": ("3_ann_0.wav 7_bo_li_1.wav", "3 7", "ann bo_li", "file name"),
    "FSDD's folder": ("audio/3_ann_0.wav audio/7_bo_1.wav", "3 7", "ann bo", "file name"),
    "the word in the middle": ("3_three_0001.wav 7_seven_0013.wav", "3 7", None, "file name"),
    "a German word": ("3_drei_1.wav 3_drei_2.wav 7_sieben_1.wav", "3 3 7", None, "file name"),
    "accents apart": (
        "si\u0301/a.wav s\u00ed/b.wav z/c.wav",
        "s\u00ed s\u00ed z",
        None,
        "class folder",
    ),
    "AudioMNIST": ("data/01/3_01_0.wav data/02/7_02_0.wav", "3 7", "01 02", "file name"),
    "both agree": ("one/1_ann_0.wav two/2_bo_0.wav", "one two", "ann bo", "class folder"),
    "TI-46": ("f1/00f1set0.wav m2/09M2S8T1.WAV", "0 9", "f1 m2", "TI-46"),
    "TI-46 letters": ("f1/0af1set0.wav f1/0zf1set0.wav", "a z", "f1 f1", "TI-46"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_labels_follow_the_layout(tmp_path, record, layout):
    names, labels, speakers, scheme = LAYOUTS[layout]
    paths = record(*names.split())
    data, test = load_dataset(tmp_path)
    assert test is None
    assert data.names == [str(path) for path in paths]
    assert " ".join(data.y) == labels
    assert (None if data.speakers is None else " ".join(data.speakers)) == speakers
    assert scheme in data.notes[0]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("a.wav b.wav", "nothing gives the labels"),
        ("One/a.wav one/b.wav two/c.wav", "'One' and 'one' would be two classes"),
        ("no/a.wav yes/b.wav c.wav", r"c\.wav: lies outside"),
        ("ann/no/a.wav bo/yes/b.wav", "could be 'ann' or 'no'"),
        ("odd/1_ann_0.wav odd/3_ann_0.wav even/2_ann_0.wav", "neither digit nor speaker"),
        ("01/1_01_0.wav 02/2_02_0.wav 02/copy.wav", r"copy\.wav: not named DIGIT"),
        ("00f1set0.wav 01f1set0.wav other.wav", r"other\.wav: not named as in TI-46"),
        ("train/no/a.wav test/no/b.wav extra/no/c.wav", r"c\.wav: .* in neither"),
    ],
)
def test_doubtful_labels_stop_training_but_not_prediction(tmp_path, record, names, message):
    paths = record(*names.split())
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path)
    inputs = load_inputs(tmp_path)
    assert inputs.y is None
    assert set(inputs.names) == set(map(str, paths))


def test_top_level_folders_are_a_split(tmp_path, record):
    record("Train/no/a.wav", "Train/yes/b.wav", "test/yes/c.wav", "val/no/d.wav")
    train, test = load_dataset(tmp_path)
    assert (list(train.y), list(test.y)) == (["no", "yes"], ["yes"])
    assert "validation part: d.wav" in train.notes[-1]
    assert list(load_inputs(tmp_path).y) == ["yes", "no", "yes", "no"]


def test_the_whole_ti46_corpus_gives_its_digits(tmp_path, record):
    record("ti20/train/f1/00f1set0.wav", "ti20/train/f1/01f1set0.wav", "ti20/train/f1/10f1set0.wav")
    record("ti20/test/m1/01m1s1t0.wav", "ti_alpha/train/f1/0af1set0.wav")
    train, test = load_dataset(tmp_path)
    assert (list(train.y), list(test.y), list(test.speakers)) == (["0", "1"], ["1"], ["m1"])
    assert "left out 2 recordings" in train.notes[1]
    assert sorted(load_inputs(tmp_path).y) == ["0", "1", "1", "10", "a"]


def test_stray_files_do_no_harm(tmp_path, record):
    record("no/a.wav", "yes/b.wav", "__MACOSX/no/a.wav")
    for name in (".DS_Store", "no/._a.wav", "README", "yes/notes.txt", "scores.csv"):
        (tmp_path / name).write_text("not,audio")
    data, _ = load_dataset(tmp_path)
    assert list(data.y) == ["no", "yes"]
    assert data.notes[-1].endswith("not audio: scores.csv, notes.txt.")


@pytest.mark.parametrize("load", [load_dataset, load_inputs])
def test_one_broken_recording_is_named(tmp_path, record, load):
    broken = record("no/a.wav", "yes/b.wav", "yes/c.wav")[1]
    broken.write_bytes(broken.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"b\.wav: truncated"):
        load(tmp_path)


def test_inputs_come_in_natural_order_and_a_lone_folder_is_no_class(tmp_path, record):
    record("new/take10.wav", "new/take2.wav", "new/Take3.wav")
    inputs = load_inputs(tmp_path)
    assert [Path(name).stem for name in inputs.names] == ["take2", "Take3", "take10"]
    assert inputs.y is None


def test_one_file_is_an_input(record):
    plain, named = record("yes/word.wav", "4_ann_0.wav")
    assert (load_inputs(plain).names, load_inputs(plain).y) == ([str(plain)], None)
    assert list(load_inputs(named).y) == ["4"]
