"""What 0.3.0 stored still opens, and gives what it gave.

That release wrote the folder, and `outputs.json` holds what it computed from `released_inputs`.
"""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from luxloop.host import (
    Calibration,
    DelayReservoir,
    ReservoirClassifier,
    ReservoirRegressor,
    load_series,
    open_board,
    read_run,
    tune,
)
from luxloop.host.reproduce.run import reproduce
from released_inputs import circle, noise_series, ramp, shot_job, whistles
from support import QUICK_BENCH

STORED = Path(__file__).with_name("0.3.0")
OUTPUTS = json.loads((STORED / "outputs.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::luxloop.spec.errors.LuxloopWarning")


@pytest.fixture(params=["as stored", "saved again"])
def load(request, tmp_path):
    def loaded(kind, name, **options):
        model = kind.load(STORED / f"{name}.npz", **options)
        if request.param == "as stored":
            return model
        model.save(tmp_path / "again.npz")
        return kind.load(tmp_path / "again.npz", **options)

    return loaded


def assert_classifies_as_stored(model, x, name):
    found, expected = model.classify(x), OUTPUTS[name]
    np.testing.assert_allclose(model.class_scores(x), expected["scores"], atol=1e-9)
    np.testing.assert_allclose(found.probabilities, expected["probabilities"], atol=1e-9)
    assert found.unknown.tolist() == expected["unknown"]


@pytest.mark.parametrize("name", ["model", "model-calibrated", "model-cellular", "model-kernels"])
def test_a_classifier(name, load, vowels):
    assert_classifies_as_stored(load(ReservoirClassifier, name), vowels[1].x[::40], name)


def test_a_classifier_around_a_users_plant(load, vowels):
    plant = runpy.run_path(str(STORED.parents[2] / "examples/own_plant.py"))["TanhLoop"]()
    model = load(ReservoirClassifier, "model-own-plant", board=open_board("twin", plant=plant))
    assert_classifies_as_stored(model, vowels[1].x[::40], "model-own-plant")


def test_a_classifier_of_recordings(load):
    model = load(ReservoirClassifier, "model-recordings")
    x = [model.front_end_.hear(sound, 8000) for sound in whistles(6, 1)[0]]
    # The front end's last bits depend on the processor, and they seed the twin's noise.
    np.testing.assert_allclose(
        model.class_scores(x), OUTPUTS["model-recordings"]["scores"], atol=0.02
    )
    assert model.copies_ == 2


def test_a_regressor_predicts_streams_and_goes_on_learning(load):
    model, x = load(ReservoirRegressor, "regressor"), noise_series()
    np.testing.assert_allclose(model.predict(x), OUTPUTS["regressor"], atol=1e-9)
    np.testing.assert_allclose(model.stream().push(x), OUTPUTS["regressor-stream"], atol=1e-9)
    test = load_series("narma10", steps=1500, test_share=0.3)[1]
    assert model.partial_fit(test.x, test.y).score(test.x, test.y) > 0.7


def test_a_regressor_generates(load):
    generated = load(ReservoirRegressor, "regressor-generator").generate(circle(600), 30)
    np.testing.assert_allclose(generated, OUTPUTS["regressor-generator"], atol=1e-9)


def test_a_regressor_follows_its_trend(load):
    predicted = load(ReservoirRegressor, "regressor-trend").predict(ramp(700))
    np.testing.assert_allclose(predicted, OUTPUTS["regressor-trend"], atol=1e-9)


def test_a_calibration_has_its_values():
    bench = Calibration.load(STORED / "calibration.json").bench
    assert [bench.latency, bench.delay_samples, bench.loop_gain] == OUTPUTS["calibration"]


@pytest.mark.parametrize("name", ["run", "run-series"])
def test_a_run_folder_resumes_to_the_same_result(name, vowels, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    stored = read_run(folder).result
    (folder / "result.json").unlink()
    start, data = ReservoirClassifier(DelayReservoir(1, 20)), vowels
    if name == "run-series":
        start = ReservoirRegressor(DelayReservoir(nodes=20))
        data = load_series("narma10", steps=1500, test_share=0.3)
    result = tune(start, *data, method="random", budget=3, run_dir=folder, workers=1)
    expected = stored["error"], stored["baseline_error"]
    assert (result.error, result.baseline_error) == pytest.approx(expected, rel=1e-6)


def test_a_scope_trace_has_the_arrays_that_the_docs_name():
    with np.load(STORED / "trace.npz") as trace:
        assert (trace["format_version"], trace["detector"].shape) == (1, (1, 512))
        assert {"time", "drive", "alphas", "bias", "sample_rate", "board"} <= set(trace)


@pytest.mark.parametrize("keeps_results", [True, False])
def test_a_recorded_shot_is_not_asked_for_again(keeps_results, tmp_path):
    folder = shutil.copytree(STORED / "shots", tmp_path / "shots")
    if not keeps_results:
        next(folder.glob("*/results.npz")).unlink()
    board = open_board(f"files:{folder}", QUICK_BENCH, dac_limit=1.0, uncalibrated=True)
    states = board.run(DelayReservoir(1, 8).draw(3, 0), shot_job(), seed=0)
    np.testing.assert_allclose(np.concatenate(list(states)), OUTPUTS["shots"], atol=1e-5)


def test_a_reproduction_is_reported_again_with_no_new_measurement(fsdd, tmp_path):
    folder = shutil.copytree(STORED / "reproduction", tmp_path / "reproduction")
    done = reproduce("cellular", folder, quick=True, workers=1)
    assert done.files[0].exists() and not (folder / "searches").exists()
    stored = STORED / "reproduction/results.json"
    assert (folder / "results.json").read_bytes() == stored.read_bytes()
