"""When a classifier does not trust itself, and how sure it says it is."""

import numpy as np
import pytest
import soundfile
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from luxloop.host import DelayReservoir, NoReservoir, ReservoirClassifier
from support import luxloop, luxloop_json


def tones_and_noises(random, count):
    for number in range(count):
        time = np.arange(random.integers(2000, 6000)) / 8000
        tone = np.sin(2 * np.pi * random.uniform(150, 3000) * time)
        yield random.normal(size=len(time)) if number % 2 else tone


def test_tones_and_noises_are_unknown_and_words_are_not(model, new_takes):
    sounds = [(each, 8000) for each in tones_and_noises(np.random.default_rng(0), 60)]
    assert model.classify(model.front_end_.hear_uncached(sounds)).unknown.mean() >= 0.9
    assert model.classify(model.front_end_.read(new_takes)).unknown.mean() <= 0.08


def test_predict_marks_a_tone(model_file, new_takes, tmp_path):
    soundfile.write(tone := tmp_path / "tone.wav", 0.3 * np.sin(np.pi / 4 * np.arange(4000)), 8000)
    result = luxloop_json("predict", model_file, new_takes[0], tone)
    assert result["unknown"] == [False, True]
    assert 0.9 < result["probabilities"][0] <= 1
    table = luxloop("predict", model_file, new_takes[0], tone).stdout.splitlines()
    assert [row.split()[3] for row in table] == ["Unknown", "no", "yes"]


@pytest.mark.parametrize("readout", ["pooled", "mean", "vote"])
def test_a_speaker_who_was_left_out_is_unknown_more_often(vowels, readout, tmp_path):
    (train, test), known = vowels, np.unique(vowels[0].y)[:-2]
    kept = train.take(np.flatnonzero(np.isin(train.y, known)))
    trained = ReservoirClassifier(DelayReservoir(2, 50), readout=readout).fit(kept.x, kept.y)
    trained.save(tmp_path / "model.npz")
    found, is_known = (
        ReservoirClassifier.load(tmp_path / "model.npz").classify(test.x),
        np.isin(test.y, known),
    )
    assert found.unknown[is_known].mean() <= 0.08
    assert found.unknown[~is_known].mean() >= 0.25
    np.testing.assert_array_equal(found.probabilities, trained.predict_proba(test.x))


def test_probabilities_are_as_good_as_those_of_the_true_model():
    """Gaussian classes that overlap, for which logistic regression is right."""
    random = np.random.default_rng(0)
    y, centres = random.integers(4, size=5000), random.normal(size=(4, 6)) * 0.7
    x = centres[y] + random.normal(size=(5000, 6))
    model = ReservoirClassifier(NoReservoir(), readout="mean").fit(x[:2000, None], y[:2000])
    ours = model.predict_proba(x[2000:, None])
    best = LogisticRegression().fit(x[:2000], y[:2000]).predict_proba(x[2000:])
    assert log_loss(y[2000:], ours) < 1.08 * log_loss(y[2000:], best)
    is_right = ours.argmax(axis=1) == y[2000:]
    for members in np.array_split(np.argsort(ours.max(axis=1)), 4):
        assert ours[members].max(axis=1).mean() == pytest.approx(is_right[members].mean(), abs=0.05)


def test_a_model_of_frames_answers_for_each_frame():
    random = np.random.default_rng(0)
    x = [random.normal(size=(length, 2)) for length in (200, 300, 250, 220, 240)]
    model = ReservoirClassifier(NoReservoir()).fit(x, [(each[:, 0] > 0) for each in x])
    found = model.classify([x[0][:5], np.array([[0.8, 0], [9, 0]])])
    assert [each.shape for each in found.probabilities] == [(5, 2), (2, 2)]
    assert found.unknown[1].tolist() == [False, True]
