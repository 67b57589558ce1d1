import subprocess
import sys

import pytest

from luxloop.host.audio.front_end import FrontEnd
from luxloop.host.data.load import load_dataset, load_inputs
from luxloop.spec.errors import InputError


def test_vowels_loads_no_audio_library():
    script = (
        "import sys; from luxloop.host.data.load import load_dataset; load_dataset('vowels');"
        "print(sorted({'soundfile', 'soxr', 'pooch', 'luxloop.host.audio.ear'} & {*sys.modules}))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_inputs_of_a_built_in_set_are_its_test_part():
    assert load_inputs("vowels").names == load_dataset("vowels")[1].names


def test_each_source_gives_its_own_side_of_a_split(tmp_path, record):
    trained = record("one/train/a/0.wav", "one/train/b/0.wav", "one/test/a/1.wav")[:2]
    tested = record("two/train/a/0.wav", "two/test/b/0.wav", "two/test/c/0.wav", rate=8000)[1:]
    train, test = load_dataset(tmp_path / "one", test=tmp_path / "two")
    assert (train.names, test.names) == ([*map(str, trained)], [*map(str, tested)])
    assert test.x[0].front_end == train.x[0].front_end == FrontEnd()
    assert train.notes[-1].endswith("count as errors: c.")


def test_testing_on_the_training_data_is_pointed_out(tmp_path, record):
    record("a/0.wav", "b/0.wav")
    assert "2 test recordings are also" in load_dataset(tmp_path, test=tmp_path)[0].notes[-1]


def test_a_given_front_end_is_used(tmp_path, record):
    record("a/0.wav", "b/0.wav", rate=8000)
    front_end = FrontEnd(compression=1)
    assert load_dataset(tmp_path, front_end=front_end)[0].x[0].front_end == front_end
    assert load_inputs(tmp_path, front_end=front_end).x[0].front_end == front_end


def test_labels_from_two_sources_get_one_type(tmp_path):
    channels = ":".join(["0.1,0.2,0.3"] * 12)
    (tmp_path / "more.ts").write_text(f"@classLabel true 1 x\n@data\n{channels}:1\n{channels}:x\n")
    train, test = load_dataset("vowels", test=tmp_path / "more.ts")
    assert test.y[0] == train.y[0] == "1"


def test_a_folder_does_not_hide_a_built_in_name(tmp_path, record, monkeypatch):
    record("vowels/a/0.wav", "vowels/e/0.wav")
    monkeypatch.chdir(tmp_path)
    built_in, _ = load_dataset("vowels")
    assert (len(built_in), len(load_dataset("./vowels")[0])) == (270, 2)
    assert "./vowels" in built_in.notes[-1]


@pytest.mark.parametrize(
    ("source", "test", "message"),
    [
        ("digit", None, "digit: no such file .*digits-500"),
        ("", None, "no such file"),
        ("empty", None, "holds no recordings"),
        ("words", "vowels", "words is audio and vowels is not"),
        ("words", "numbers", "none in common"),
    ],
)
def test_refuses_what_it_cannot_use(tmp_path, record, monkeypatch, source, test, message):
    record("words/one/a.wav", "words/two/a.wav", "numbers/1_ann_0.wav")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        load_dataset(source, test=test)
