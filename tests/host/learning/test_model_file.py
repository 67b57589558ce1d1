import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from luxloop.host import DelayReservoir, NoReservoir, ReservoirClassifier, ReservoirRegressor
from luxloop.spec.errors import InputError
from support import QUICK_BENCH, ROOT, tones

X, Y = tones()


@pytest.fixture
def saved(tmp_path):
    ReservoirClassifier(DelayReservoir(2, 10)).fit(X, Y).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


@pytest.mark.parametrize(
    "model",
    [
        ReservoirClassifier(DelayReservoir(np.int64(2), 10), seed=np.int64(4)),
        ReservoirClassifier(DelayReservoir(1, 9, masks="binary"), board="ideal", readout="mean"),
        ReservoirClassifier(
            DelayReservoir(2, 3, beta=[0.1, 0.4], masks=["random", np.eye(3)], gap=1e-5, settle=3),
            readout="vote",
            ridge=0.01,
            bench=QUICK_BENCH,
        ),
        ReservoirClassifier(NoReservoir()),
    ],
)
def test_a_reloaded_model_scores_and_retrains_the_same(model, tmp_path):
    model.fit(X, Y).save(tmp_path / "no suffix")
    loaded = ReservoirClassifier.load(tmp_path / "no suffix")
    for copy in (loaded, clone(loaded).fit(X, Y)):
        np.testing.assert_array_equal(copy.class_scores(X[:5]), model.class_scores(X[:5]))
    assert loaded.provenance_ == model.provenance_
    assert loaded.classes_.tolist() == ["high", "low"]


def test_a_new_process_gives_the_same_scores(saved):
    script = f"""
import json, support
from luxloop.host import ReservoirClassifier
print(json.dumps(ReservoirClassifier.load({str(saved)!r}).class_scores(support.tones()[0]).tolist()))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "tests")
    assert json.loads(printed) == ReservoirClassifier.load(saved).class_scores(X).tolist()


def test_a_file_of_format_version_1_still_opens():
    model = ReservoirClassifier.load(Path(__file__).with_name("model_v1.npz"))
    assert (model.reservoir.layers, model.reservoir.nodes, model.readout) == (2, 10, "pooled")
    assert model.score(*tones(seed=1)) == 1


def test_mixed_labels_are_saved_without_a_pickle(tmp_path):
    labels = [("a", 1) if label == "low" else 7 for label in Y]
    ReservoirClassifier(NoReservoir()).fit(X, labels).save(tmp_path / "m.npz")
    assert ReservoirClassifier.load(tmp_path / "m.npz").predict(X).tolist() == labels


def test_a_failed_save_leaves_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(InputError, match="cannot be saved without a pickle"):
        ReservoirClassifier(NoReservoir()).fit(X, [Path(label) for label in Y]).save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


def test_a_truncated_or_damaged_file_is_never_misread(saved):
    content, scores = saved.read_bytes(), ReservoirClassifier.load(saved).class_scores(X[:2])
    for length in range(0, len(content), 397):
        saved.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"model\.npz: .*truncated or damaged"):
            ReservoirClassifier.load(saved)
    for place in range(0, len(content), 23):
        saved.write_bytes(content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :])
        try:
            model = ReservoirClassifier.load(saved)
        except InputError:
            continue
        np.testing.assert_array_equal(model.class_scores(X[:2]), scores)


def test_newer_foreign_and_pickled_files_are_refused(saved):
    arrays = dict(np.load(saved))
    newer = json.dumps(json.loads(str(arrays["header"])) | {"version": 99})
    for change, message in [
        ({"header": newer}, "format version 99.*upgrade luxloop"),
        ({"header": "{}"}, "this is not a luxloop model"),
        ({"classes": np.array([print, len])}, "damaged"),
    ]:
        np.savez(saved, **(arrays | change))
        with pytest.raises(InputError, match=message):
            ReservoirClassifier.load(saved)


def impossible(values):
    """Other arrays in its place, none of which a training could give."""
    with_nan = np.array(values, float)
    with_nan.flat[-1] = np.nan
    yield with_nan
    yield values.astype(str)
    yield np.stack([values, values], axis=-1)
    if values.ndim:
        yield np.concatenate([values, values], axis=-1)


@pytest.mark.parametrize("kind", [ReservoirClassifier, ReservoirRegressor])
def test_a_file_with_impossible_numbers_is_refused(kind, tmp_path):
    series = np.random.default_rng(0).normal(size=(300, 2)).cumsum(axis=0)
    data = (X, Y) if kind is ReservoirClassifier else (series[:-1], series[1:])
    kind(DelayReservoir(2, 24)).fit(*data).save(path := tmp_path / "model.npz")
    arrays = dict(np.load(path))
    names = [name for name, values in arrays.items() if values.dtype.kind == "f"]
    assert {"weights", "bias", "mask1", "spread"} < set(names)
    changes = [{name: each} for name in names for each in impossible(arrays[name])]
    changes += [{"weights": arrays["weights"][1:]}, {"spread": 0 * arrays["spread"]}]
    changes += [{"weights": np.full_like(arrays["weights"], np.inf)}]
    changes += [{"weights": 1e200 * arrays["weights"]}, {"range": arrays["range"][::-1]}]
    header = json.loads(str(arrays["header"]))
    header["reservoir"]["settings"]["alpha"] = float("nan")
    for change in [*changes, {"header": json.dumps(header)}]:
        np.savez(path, **(arrays | change))
        with pytest.raises(InputError, match=r"model\.npz: .*damaged"):
            kind.load(path)
