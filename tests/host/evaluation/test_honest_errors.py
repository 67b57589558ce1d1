"""An error is of data that was not trained on, and hides no class and no speaker."""

from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pytest
import soundfile

from luxloop.host import (
    CellularReservoir,
    Dataset,
    DelayReservoir,
    EchoStateReservoir,
    NoReservoir,
    ReservoirClassifier,
    evaluate,
)
from luxloop.host.evaluation.classification import Classification
from luxloop.host.evaluation.folds import assign_folds
from luxloop.host.learning.inputs.input_range import RangeError
from luxloop.host.search.splits import Splits
from luxloop.spec.errors import DataWarning, InputError
from support import QUICK_BENCH, luxloop, luxloop_json, tone_data, tones

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
SMALL = ("--layers", 1, "--nodes", 50)


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 15, 3))


def twice(count=100):
    """Noise with random labels, and a copy of each sequence somewhere else."""
    random = np.random.default_rng(1)
    order = random.permutation(np.tile(np.arange(count), 2))
    return Dataset(noise(count)[order], random.integers(2, size=count)[order]), order


def test_copies_of_noise_are_classified_at_chance():
    data, _ = twice()
    np.savez("copies.npz", x=data.x, y=data.y)
    result = luxloop_json("train", "copies.npz")
    assert result["error"] > 0.35
    assert any("100 sequences duplicate" in line for line in result["notes"])


def test_the_ridges_own_folds_keep_copies_together():
    data, _ = twice()
    assert ReservoirClassifier().fit(data.x, data.y).readout_.fit.loss > 0.9


@pytest.mark.parametrize("folds", [None, 3, "speaker"])
def test_copies_share_a_fold_and_a_side_of_a_search(folds):
    data, origins = twice()
    data = replace(data, speakers=np.arange(200) // 25, folds=np.arange(200) % 4)
    with pytest.warns(DataWarning, match="duplicate"):
        assigned = assign_folds(data, folds)[1]
        splits = Splits.of(Classification(data, None, folds))
    assert len(set(zip(origins, assigned, strict=True))) == 100
    searching = splits.tested.search_data(splits.tuning, holds_out=True)
    searched, held = np.split(np.array(searching.sequences), [searching.searched])
    parts = [{x.tobytes() for x in part} for part in (searched, held, splits.tested.train.x)]
    assert all(parts) and len(set.union(*parts)) == sum(map(len, parts))


def test_test_items_that_were_trained_on_are_not_scored():
    train, new = tone_data(24), tone_data(10, seed=1)
    model = ReservoirClassifier(NoReservoir())
    with pytest.warns(DataWarning, match="6 test sequences are also in the training data"):
        result = evaluate(model, train, new.joined(train.take(np.arange(6))))
    assert len(result.labels) == 10
    with pytest.raises(InputError, match="every test sequence is also in the training data"):
        evaluate(model, train, train)


def test_predict_scores_only_what_was_not_trained_on():
    x, y = noise(120), np.arange(120) % 2
    np.savez("some.npz", x=x[:60], y=y[:60])
    np.savez("all.npz", x=x, y=y)
    luxloop_json("train", "some.npz", *SMALL, "--ridge", 1e-8, "--out", "m.npz")
    result = luxloop_json("predict", "m.npz", "all.npz")
    assert (len(result["predictions"]), result["test_count"]) == (120, 60)
    assert result["error"] > 0.35
    assert luxloop_json("predict", "m.npz", "some.npz")["error"] is None


def test_uneven_classes_get_the_balanced_error_too():
    np.savez("uneven.npz", x=noise(400), y=np.arange(400) < 20)
    result = luxloop_json("train", "uneven.npz", *SMALL)
    assert (result["error"], result["balanced_error"]) == (0.05, 0.5)
    assert "Never predicted: True." in result["notes"]
    assert "uneven: 50.00 %" in luxloop("train", "uneven.npz", *SMALL).stdout


def test_data_that_names_speakers_gets_the_error_on_new_ones_too():
    """Each speaker says one word, in a voice of their own, so the word is learned by the voice."""
    speakers = np.arange(200) // 20
    x = 0.3 * noise(200) + np.random.default_rng(2).normal(size=(10, 1, 3))[speakers]
    np.savez("speakers.npz", x=x, y=speakers % 2, speakers=speakers)
    result = luxloop_json("train", "speakers.npz", *SMALL)
    by_speaker = luxloop_json("train", "speakers.npz", *SMALL, "--folds", "speaker")
    assert result["error"] < 0.05 < 0.2 < result["new_speaker_error"] == by_speaker["error"]
    assert result["baseline_new_speaker_error"] == by_speaker["baseline_error"]
    assert "new_speaker_error" not in by_speaker


@pytest.mark.parametrize(
    ("closed", "opened"),
    [
        (DelayReservoir(1, 9, alpha=0.8, optical_alpha=0.5), DelayReservoir(1, 9, alpha=0)),
        (CellularReservoir(3, 3), CellularReservoir(3, 3, template=[0, 0, 0])),
        (EchoStateReservoir(1, 9), EchoStateReservoir(1, 9, alpha=0)),
    ],
)
def test_the_control_is_the_same_reservoir_with_no_feedback(closed, opened):
    data = tone_data(40, noise=1.5), tone_data(300, seed=1, noise=1.5)
    models = [ReservoirClassifier(each, bench=QUICK_BENCH) for each in (closed, opened)]
    result = evaluate(models[0], *data, controls=True, workers=1)
    expected = evaluate(models[1], *data)
    assert result.controls == {"no_reservoir": result.baseline_error, "open_loop": expected.error}
    np.testing.assert_array_equal(result.open_loop.predictions, expected.predictions)
    assert (result.predictions[0] != expected.predictions[0]).any()


def test_input_in_other_units_is_refused_by_row_and_column():
    x, y = tones()
    model = ReservoirClassifier(DelayReservoir(1, 10)).fit(x, y, channels=["a", "b"])
    wild = [x[0], x[1] * [1, 1000]]
    with pytest.raises(RangeError, match="sequence 1 at row 0, column 'b'"):
        model.predict(wild)
    with pytest.warns(DataWarning, match="predict would refuse it"):
        assert len(evaluate(model, Dataset(x[2:], y[2:]), Dataset(wild, y[:2])).labels) == 2


def test_copies_of_a_recording_are_found_under_any_name_format_and_noise():
    random = np.random.default_rng(0)
    soundfile.write("hum.wav", 0.1 * random.normal(size=8000), 8000)
    for number in range(8):
        (folder := Path("words", "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        samples = np.round(3000 * random.normal(size=3000)).astype(np.int16)
        for name in (f"first{number}.wav", f"again{number}.flac"):
            soundfile.write(folder / name, samples, 8000)
    for noise_options in ((), ("--snr", 20, "--noise", "hum.wav")):
        notes = luxloop_json("train", "words", "--reservoir", "none", *noise_options)["notes"]
        assert any("8 sequences duplicate" in line for line in notes)


def test_two_unicode_forms_of_a_label_are_one_class():
    x, y = tones()
    forms = [normalize(form, "café") for form in ("NFC", "NFD")]
    mixed = ["tea" if label == "low" else forms[n // 2 % 2] for n, label in enumerate(y)]
    model = ReservoirClassifier(DelayReservoir(1, 10))
    assert model.fit(x, mixed).classes_.tolist() == [forms[0], "tea"]
    assert model.score(x, mixed) == model.score(x, [each.upper() for each in mixed]) == 1
    assert evaluate(model, Dataset(x, mixed)).error == 0
    decomposed = [normalize("NFD", label) for label in mixed]
    assert model.fit(x, decomposed).predict(x).tolist() == decomposed


def test_two_spellings_of_a_label_are_refused_as_in_a_file():
    x, y = tones()
    y[4] = "Low"
    for call in (lambda model: model.fit(x, y), lambda model: evaluate(model, Dataset(x, y))):
        with pytest.raises(InputError, match="the label 'low' is 'Low'"):
            call(ReservoirClassifier(NoReservoir()))


def test_a_classifier_names_far_input_when_it_scores_and_refuses_a_sentinel():
    x, y = tones()
    model = ReservoirClassifier(DelayReservoir(1, 10)).fit(x, y)
    with pytest.warns(DataWarning, match="sequence 1 at row 0, column 1.*predict would refuse"):
        model.score([x[0], x[1] * [1, 50]], y[:2])
    x[1][3, 0] = -9999
    with pytest.raises(InputError, match=r"X\[1\], row 3, column 0: -9999 looks like a code"):
        model.score(x, y)
