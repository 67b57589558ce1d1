"""Speech from files to labels. These need the spoken digits."""

import re
import shutil

import numpy as np
import pytest
import soundfile
import soxr

from support import luxloop, luxloop_json

DEEP = ("--layers", 6, "--nodes", 100, "--copies", 0)


def test_digits_and_the_same_recordings_in_another_format(fsdd, tmp_path):
    model = tmp_path / "digits.npz"
    trained = luxloop_json("train", "digits", *DEEP, "--out", model)
    assert trained["test_count"] == 300
    assert trained["error"] <= 0.03

    originals = sorted(fsdd.glob("*_[0-4].wav"))
    copies = [tmp_path / f"{number}.FLAC" for number in range(len(originals))]
    for original, copy in zip(originals, copies, strict=True):
        samples, rate = soundfile.read(original)
        quiet = soxr.resample(samples, rate, 44_100) / 4
        soundfile.write(copy, np.column_stack([quiet, quiet]), 44_100, "PCM_24", format="FLAC")
    model = shutil.move(model, tmp_path.parent)
    before = luxloop_json("predict", model, *originals)["predictions"]
    after = luxloop_json("predict", model, tmp_path)["predictions"]
    assert np.mean(np.array(before) == np.array(after)) >= 0.98

    random = np.random.default_rng(0)
    for original, copy in zip(originals, copies, strict=True):
        samples, rate = soundfile.read(original)
        padded = np.pad(samples / abs(samples).max(), rate // 2)
        soundfile.write(copy, padded / 2 + 0.002 * random.standard_normal(len(padded)), rate)
    in_a_room = luxloop_json("predict", model, tmp_path)["predictions"]
    assert np.mean(np.array(before) == np.array(in_a_room)) >= 0.95


def test_digits_by_vote(fsdd):
    assert luxloop_json("train", "digits", *DEEP, "--readout", "vote")["error"] <= 0.07


@pytest.mark.parametrize(("layers", "nodes"), [(6, 100), (1, 600)])
def test_twin_and_rtl_agree_on_cochleagrams(fsdd, layers, nodes):
    result = luxloop_json(
        "verify", "digits-200", "--layers", layers, "--nodes", nodes, "--utterances", 4
    )
    assert result["mismatches"] == 0
    assert result["words"] > 4 * 600 * 10


def test_babble_makes_the_task_harder(fsdd):
    clean, noisy = (
        luxloop_json("train", "digits-200", "--layers", 1, "--copies", 0, *noise)
        for noise in ([], ["--snr", 3])
    )
    assert clean["protocol"] == "5 folds, the data's own"
    assert noisy["error"] > clean["error"] + 0.03


def test_class_folders_train_and_a_long_recording_is_played_in_passes(fsdd, tmp_path):
    for digit, word in ((1, "one"), (2, "two")):
        (tmp_path / "words" / word).mkdir(parents=True)
        for take in range(10):
            shutil.copy(
                fsdd / f"{digit}_theo_{take}.wav", tmp_path / "words" / word / f"{take}.wav"
            )
    model = tmp_path / "words.npz"
    assert luxloop_json("train", tmp_path / "words", *DEEP, "--out", model)["test_count"] == 20
    table = luxloop("predict", model, fsdd / "2_theo_30.wav").stdout.splitlines()
    assert (table[0].split(), table[1].split()[1]) == (["Input", "Label", "Margin"], "two")

    samples, rate = soundfile.read(fsdd / "2_theo_30.wav")
    soundfile.write(tmp_path / "long.wav", np.resize(samples, 5 * rate), rate)
    assert luxloop_json("predict", model, tmp_path / "long.wav")["predictions"] == ["two"]
    shutil.copy(tmp_path / "long.wav", tmp_path / "words" / "two")
    refusal = luxloop("train", tmp_path / "words", "--layers", 1, "--nodes", 600, "--alpha", 0.99)
    assert re.search(r"long.wav: has 3\d\d frames.*cut the recording", refusal.stderr)
    assert "trained on recordings" in luxloop("predict", model, "vowels").stderr
