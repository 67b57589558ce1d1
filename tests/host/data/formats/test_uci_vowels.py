import numpy as np
import pytest

from luxloop.host.data.builtin.vowels import load_vowels
from luxloop.host.data.formats.read import read_sequences
from luxloop.spec.errors import InputError

ONES = "1.0 " * 12 + "\r\n"


def as_text(utterances, end):
    return "".join(
        "".join(" ".join(map(str, frame)) + " \n" for frame in utterance.tolist()) + end
        for utterance in utterances
    )


@pytest.fixture
def utterances():
    rng = np.random.default_rng(0)
    return [rng.normal(size=(frames, 12)) for frames in (2, 3, 1)]


@pytest.mark.parametrize("layout", ["uci", "ones-separator"])
def test_published_files_equal_the_bundled_set(vowels_folder, layout):
    parts = read_sequences(vowels_folder / layout, need_labels=True)
    for read, bundled in zip(parts, load_vowels(), strict=True):
        np.testing.assert_equal(read.x, bundled.x)
        np.testing.assert_array_equal(read.y, bundled.y, strict=True)


@pytest.mark.parametrize("end", ["\n", "\n\n", ONES, "\n" + ONES + "\n"])
def test_the_size_file_gives_the_labels(write, utterances, end):
    write("SIZE_AE.TRAIN", "1 2\n")
    data, _ = read_sequences(write("AE.TRAIN", as_text(utterances, end).strip()), need_labels=True)
    np.testing.assert_equal(data.x, utterances)
    assert data.y.tolist() == [1, 2, 2]


def test_published_counts_need_the_published_shape(write):
    train, _ = load_vowels()
    data, _ = read_sequences(write("ae.train", as_text(train.x, ONES)), need_labels=True)
    np.testing.assert_array_equal(data.y, train.y)
    shorter = write("ae.train", as_text([*train.x[:-1], train.x[-1][:-1]], ONES))
    assert read_sequences(shorter, need_labels=False)[0].y is None
    with pytest.raises(InputError, match=r"\(270, 4273, 12\).*size_ae\.train"):
        read_sequences(shorter, need_labels=True)


@pytest.mark.parametrize(
    ("tail", "sizes", "message"),
    [
        ("", "2 2", "holds 3 utterances, but the counts in size_ae.test add up to 4"),
        ("", "1.5 1.5", "1.5 is not a count"),
        ("0.1 0.2", "2 2", "line 10: 2 numbers, where the first row has 12"),
        ("0.1 0,2", "2 2", "line 10, number 2: '0,2' is not"),
    ],
)
def test_faults_are_named(write, utterances, tail, sizes, message):
    write("size_ae.test", sizes)
    with pytest.raises(InputError, match=message):
        read_sequences(write("ae.test", as_text(utterances, "\n") + tail), need_labels=True)
