"""The default model on all the digits, for one seed. `benchmarks/speech.py` has the figures."""

import pytest

from luxloop.host import Noise, ReservoirClassifier, evaluate, load_dataset

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fsdd")]


def test_clean_digits_and_digits_in_babble():
    train, test = load_dataset("digits")
    model = ReservoirClassifier().fit(train.x, train.y)
    assert model.score(test.x, test.y) >= 0.99
    assert model.classify(test.x).unknown.mean() <= 0.05
    assert model.score(load_dataset("digits", noise=Noise(10))[1].x, test.y) >= 0.94


def test_new_speakers():
    result = evaluate(ReservoirClassifier(), load_dataset("digits-500")[0], folds="speaker")
    assert result.error <= min(0.18, result.baseline_error)
