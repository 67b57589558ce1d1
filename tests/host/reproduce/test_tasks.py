"""A user's words are shared out so that no search, and no babble, holds one that is tested."""

from pathlib import Path

import numpy as np
import pytest

from luxloop.host.reproduce import tasks
from luxloop.host.reproduce.tasks import spoken_digits


@pytest.fixture
def voices(monkeypatch):
    heard = []

    def mixer(noise, front_end, babble, real=tasks.Mixer):
        heard.extend(map(str, babble))
        return real(noise, front_end, babble)

    monkeypatch.setattr(tasks, "Mixer", mixer)
    return heard


def test_a_whole_corpus_is_cut_to_the_papers_shape(corpus):
    (words,) = spoken_digits(corpus, speakers=2, folds=10, noisy=False)
    tested, tuning = words.splits.tested.train, words.splits.tuning
    assert (len(tested), len(tuning), set(tested.speakers)) == (40, 40, {"f1", "f2"})
    assert [Path(name).stem[-4:] for name in tested.names] == [f"set{n}" for n in tested.folds]
    assert words.describe()["tested_by"] == "10 folds, the data's own"
    assert words.describe()["is_ti46"]


@pytest.mark.parametrize(("inside", "count"), [(".", 60), ("ti20/train", 46)])
def test_the_same_words_are_tested_in_babble_and_none_is_searched(corpus, voices, inside, count):
    clean, noisy = spoken_digits(corpus / inside, speakers=5, folds=10, noisy=True)
    tested = clean.splits.tested.train
    assert (len(tested), noisy.splits.tested.train.names) == (count, tested.names)
    assert voices
    assert not {*clean.splits.tuning.names, *noisy.splits.tuning.names, *voices} & {*tested.names}
    for before, after in (
        (tested, noisy.splits.tested.train),
        (clean.splits.tuning, noisy.splits.tuning),
    ):
        assert not any(map(np.array_equal, before.x, after.x))


def test_data_that_is_not_audio_keeps_its_split_and_gets_no_babble():
    (words,) = spoken_digits("vowels", speakers=5, folds=10, noisy=True)
    assert words.splits.tuning is words.splits.tested.train
    assert [words.describe()[key] for key in ("test_count", "is_ti46")] == [370, False]
