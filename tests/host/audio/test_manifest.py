import pytest

from luxloop.host.data.load import load_dataset, load_inputs
from luxloop.spec.errors import InputError


@pytest.fixture
def manifest(tmp_path, record):
    record("x/a.wav", "x/b.wav", "y/c.wav")

    def write(text, name="list.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "path,label,speaker,split\nx/b.wav,07,ann,train\ny/c.wav,sí,bo,train\nx/a.wav,sí,cy,test\n",
        "\ufeffWords\n\nSplit;Speaker;Class;File;Room\nTrain;ann;07;x\\b.wav;1\n;;;;\n"
        "training; bo ;sí;./y/c.wav;\nTEST;cy;si\u0301;x/a.wav;2",
    ],
    ids=["plain", "from a spreadsheet"],
)
@pytest.mark.parametrize("by_folder", [False, True])
def test_gives_labels_speakers_and_split(tmp_path, manifest, text, by_folder):
    path = manifest(text)
    train, test = load_dataset(tmp_path if by_folder else path)
    assert train.names == [str(tmp_path / "x/b.wav"), str(tmp_path / "y/c.wav")]
    assert (list(train.y), list(train.speakers)) == (["07", "sí"], ["ann", "bo"])
    assert (list(test.y), list(test.speakers)) == (["sí"], ["cy"])


def test_unlisted_recordings_are_noted_in_training_and_classified_in_prediction(tmp_path, manifest):
    path = manifest("path,label\ny/c.wav,no\nx/a.wav,yes\n")
    assert "not in the manifest: b.wav" in load_dataset(tmp_path)[0].notes[-1]
    assert (len(load_inputs(tmp_path)), load_inputs(tmp_path).y) == (3, None)
    assert list(load_inputs(path).y) == ["no", "yes"]


def test_prediction_needs_no_label_column(manifest):
    inputs = load_inputs(manifest("path\ny/c.wav\nx/a.wav\n"))
    assert (len(inputs), inputs.y) == (2, None)


def test_train_and_test_folders_split_a_manifest_without_the_column(manifest, record):
    record("train/a.wav", "train/b.wav", "test/c.wav")
    train, test = load_dataset(manifest("path,label\ntrain/a.wav,1\ntest/c.wav,1\ntrain/b.wav,2\n"))
    assert (list(train.y), list(test.y)) == (["1", "2"], ["1"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\nx/a.wav,1\nx/z.wav,2", r"line 3: there is no file .*z\.wav"),
        ("path,label\nx/a.wav,1\nx/b.wav,", "line 3: no label"),
        ("path,label\nx/a.wav,1\nx/b.wav,#N/A", "line 3: no label"),
        ("path,label\nx/a.wav,1\ny/../x/a.wav,2", "line 3: .* already listed on line 2"),
        ("path,label\nx/a.wav,yes\nx/b.wav,Yes", "line 3: the label 'Yes' is 'yes' in line 2"),
        ("path,label\nx/a.wav,7\nx/b.wav,7.0", "line 3: the label '7.0' is '7'"),
        ("path,label,split\nx/a.wav,1,train\nx/b.wav,2,tset", "line 3: the split is 'tset'"),
        ("path,label,split\nx/a.wav,1,train\nx/b.wav,2,val", "no 'test' rows"),
        ("path,speaker\nx/a.wav,ann", "line 1: no column is named 'label'"),
        ("path,word,digit\nx/a.wav,one,1", "either 'word' or 'digit'"),
        ("path,label\nx/a.wav,one\0", "line 2: .* control character"),
        ("file_name,label\n", "no rows"),
    ],
)
def test_names_the_line_and_the_cause(tmp_path, manifest, text, message):
    for source in (manifest(text), tmp_path):
        with pytest.raises(InputError, match=rf"list\.csv.*{message}"):
            load_dataset(source)


def test_speakers_are_used_only_if_all_are_known(manifest):
    data, _ = load_dataset(manifest("path,label,speaker\nx/a.wav,1,ann\nx/b.wav,2,\n"))
    assert data.speakers is None
    assert "line 3: no speaker" in data.notes[-1]


def test_two_manifests_are_not_chosen_between(tmp_path, manifest):
    manifest("path,label\nx/a.wav,1\n", "old.csv")
    manifest("path,label\nx/a.wav,2\n", "new.csv")
    with pytest.raises(InputError, match="more than one manifest"):
        load_dataset(tmp_path)
