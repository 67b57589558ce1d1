"""What a release stored still opens, and gives what it gave.

Each folder here was written by the release that it is named for, and is never written again.
`outputs.json` holds what that release computed with the models beside it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from luxloop.host import (
    Calibration,
    DelayReservoir,
    Noise,
    ReservoirClassifier,
    ReservoirRegressor,
    load_dataset,
    load_tuning_set,
    read_run,
    tune,
)
from luxloop.host.reproduce.run import reproduce
from luxloop.spec.errors import InputError

STORED = Path(__file__).with_name("0.2.0")
OUTPUTS = json.loads((STORED / "outputs.json").read_text())


@pytest.mark.parametrize("name", ["model", "model-calibrated", "model-cellular", "run/model"])
def test_a_classifier_scores_as_it_did_and_again_once_saved(name, vowels, tmp_path):
    model, x = ReservoirClassifier.load(STORED / f"{name}.npz"), vowels[1].x[::20]
    np.testing.assert_allclose(model.class_scores(x), OUTPUTS[name], atol=1e-9)
    model.save(tmp_path / "again.npz")
    again = ReservoirClassifier.load(tmp_path / "again.npz")
    np.testing.assert_allclose(again.class_scores(x), OUTPUTS[name], atol=1e-9)


def test_a_regressor_predicts_as_it_did_and_again_once_saved(tmp_path):
    model = ReservoirRegressor.load(STORED / "regressor.npz")
    x = np.random.RandomState(0).uniform(0, 0.5, (60, 1))
    np.testing.assert_allclose(model.predict(x), OUTPUTS["regressor"], atol=1e-9)
    model.save(tmp_path / "again.npz")
    again = ReservoirRegressor.load(tmp_path / "again.npz")
    np.testing.assert_allclose(again.predict(x), OUTPUTS["regressor"], atol=1e-9)


def test_a_regressor_refuses_a_row_at_a_time():
    with pytest.raises(InputError, match="stream"):
        ReservoirRegressor.load(STORED / "regressor.npz").predict([[0.2]])


def test_a_calibration_has_its_values():
    bench = Calibration.load(STORED / "calibration.json").bench
    assert (bench.latency, round(bench.delay_samples, 1)) == (140, 1086.5)
    assert bench.loop_gain == pytest.approx(-2.982, abs=1e-3)


def test_a_run_folder_reads_and_gives_its_result(vowels, tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    stored = json.loads((folder / "result.json").read_text())
    assert len(read_run(folder).evaluations) == 3
    start = ReservoirClassifier(DelayReservoir(1, 20))
    result = tune(start, *vowels, method="random", budget=3, run_dir=folder, workers=1)
    assert (result.error, result.baseline_error) == (stored["error"], stored["baseline_error"])


def test_a_search_and_a_model_of_recordings_outlast_the_new_defaults(fsdd, tmp_path):
    folder = shutil.copytree(STORED / "run-digits", tmp_path / "run")
    start, words = ReservoirClassifier(DelayReservoir(1, 10)), load_dataset("digits-200")[0]
    model = ReservoirClassifier.load(folder / "model.npz")
    expected = json.loads((STORED / "run-digits-scores.json").read_text())
    np.testing.assert_allclose(model.class_scores(words.x[::50]), expected, atol=1e-9)
    assert not model.classify(words.x[:3]).unknown.any()

    stored = json.loads((folder / "result.json").read_text())
    (folder / "result.json").unlink()
    data, tuning = (
        load_dataset("digits-200", noise=Noise(10))[0],
        load_tuning_set("digits-200", noise=Noise(10)),
    )
    result = tune(start, data, tuning=tuning, method="random", budget=2, run_dir=folder, workers=1)
    assert (result.error, result.baseline_error) == (stored["error"], stored["baseline_error"])


def test_a_scope_trace_has_the_arrays_that_the_docs_name():
    with np.load(STORED / "trace.npz") as trace:
        assert (trace["format_version"], trace["detector"].shape) == (1, (1, 512))
        assert {"time", "drive", "alphas", "bias", "sample_rate", "board"} <= set(trace)


def test_a_reproduction_is_reported_again_with_no_new_measurement(fsdd, tmp_path):
    folder = shutil.copytree(STORED / "reproduction", tmp_path / "reproduction")
    done = reproduce("cellular", folder, quick=True, workers=1)
    assert {claim.verdict for claim in done.report.claims} == {"no verdict", "not testable here"}
    assert done.files[0].exists() and not (folder / "searches").exists()
    assert (folder / "results.json").read_bytes() == (
        STORED / "reproduction/results.json"
    ).read_bytes()
