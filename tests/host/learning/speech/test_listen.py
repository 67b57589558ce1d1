"""Words in continuous sound: from arrays, files, a pipe and a microphone."""

import io
import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr

from luxloop.host import ReservoirClassifier, listen
from luxloop.host.audio.reading.live import pipe_blocks
from luxloop.spec.errors import InputError, LuxloopWarning
from support import luxloop, luxloop_json

RATE = 8000


def spoken(paths, noise=0.1, seed=0):
    """Words of rms 1 with pauses of 0.3 to 1 s, scaled to fit a file; and each one's place."""
    random, parts, truth, length = np.random.default_rng(seed), [], [], 0
    for path in paths:
        word, pause = soundfile.read(path)[0], np.zeros(int(random.uniform(0.3, 1) * RATE))
        parts += [pause, word / word.std()]
        length += len(pause) + len(word)
        truth.append((path.name[0], (length - len(word)) / RATE, length / RATE))
    sound = np.concatenate([*parts, np.zeros(RATE // 2)])
    return (sound + noise * random.standard_normal(len(sound))) / 20, truth


@pytest.fixture(scope="module")
def few(words):
    """Words that the model was trained on, so that any fault is in the listening."""
    return spoken(map(Path, words.names[::41]))


def labels(words):
    return [word["label"] if isinstance(word, dict) else word.label for word in words]


@pytest.mark.parametrize("noise", [0, 0.1])
def test_each_word_is_found_in_its_place_and_soon(model, new_takes, noise):
    sound, truth = spoken(new_takes[::2], noise)
    words = list(listen(model, sound, RATE, keep_unknown=True))
    assert len(words) == len(truth)
    for word, (_, start, end) in zip(words, truth, strict=True):
        assert start - 0.05 < word.start < word.end < end + 0.05
        assert word.found <= end + 0.3
    assert sum(w.unknown or w.label != t[0] for w, t in zip(words, truth, strict=True)) <= 4


def test_the_blocks_do_not_matter(model, few):
    whole = list(listen(model, few[0], RATE))
    cuts = np.sort(np.random.default_rng(0).integers(len(few[0]), size=900))
    assert list(listen(model, iter(np.split(few[0], cuts)), RATE)) == whole
    assert labels(whole) == [label for label, *_ in few[1]]


def test_a_recording_of_one_trimmed_word_gives_that_word(model, new_takes):
    found = [labels(listen(model, path)) == [path.name[0]] for path in new_takes[::4]]
    assert np.mean(found) >= 0.85


@pytest.mark.filterwarnings("ignore:sounds of over")
def test_tones_clicks_and_a_lasting_hum_are_passed_over(model, few):
    random, time = np.random.default_rng(0), np.arange(20 * RATE) / RATE
    other = 0.005 * random.standard_normal(len(time))
    other += 0.1 * np.sin(2 * np.pi * 1000 * time) * (abs(time - 2) < 0.2)
    other += 0.1 * random.standard_normal(len(time)) * (abs(time - 4) < 0.2)
    other += 0.1 * np.sin(2 * np.pi * 200 * time) * (abs(time - 11) < 4)
    other[6 * RATE] = 0.9
    with pytest.warns(LuxloopWarning, match="sounds of over 3 s are passed over"):
        list(listen(model, few[0], RATE, pause=1.2))
    words = listen(model, np.r_[few[0], other, few[0]], RATE)
    assert labels(words) == 2 * [label for label, *_ in few[1]]


def test_memory_does_not_grow_with_the_sound(model):
    def peak(seconds):
        random = np.random.default_rng(0)
        tracemalloc.start()
        assert not list(listen(model, (random.normal(size=RATE) for _ in range(seconds)), RATE))
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(80)[0] < 1.2 * peak(10)[0]


def test_a_file_of_any_rate_and_channels_on_any_board(model_file, few, tmp_path):
    sound, truth = few
    wide = soxr.resample(sound, RATE, 44_100)
    soundfile.write(path := tmp_path / "room.flac", np.c_[wide, -wide] + 0.1, 44_100)
    result = luxloop_json("listen", model_file, path)
    assert labels(result["words"]) == [label for label, *_ in truth]
    assert result["duration"] == pytest.approx(len(sound) / RATE, abs=1e-3)
    soundfile.write(path, sound[: int((truth[0][2] + 0.3) * RATE)], RATE)
    twin, rtl = (luxloop_json("listen", model_file, path, "--board", b) for b in ("twin", "rtl"))
    assert twin["words"] == rtl["words"] != []


@pytest.mark.parametrize("options", [[], ["-", "--rate", str(RATE)]], ids=["WAV", "raw"])
def test_a_word_is_printed_while_the_pipe_is_still_open_and_ctrl_c_ends_it(
    model_file, few, options
):
    sound, ((label, _, end), *_) = few
    soundfile.write(
        stream := io.BytesIO(), sound, RATE, "PCM_16", format="RAW" if options else "WAV"
    )
    command = [sys.executable, "-c", "from luxloop.host.cli import main; main()", "listen"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([*command, model_file, *options], **pipes) as process:
        process.stdin.write(stream.getvalue()[: 2 * int((end + 0.3) * RATE)])
        process.stdin.flush()
        with ThreadPoolExecutor() as pool:
            line = pool.submit(process.stdout.readline)
            try:
                assert line.result(timeout=120).split()[2].decode() == label
                process.send_signal(signal.SIGINT)
                process.wait(timeout=60)
            finally:
                process.stdin.close()
    assert process.returncode == 0


def with_length(wav, length):
    return wav[:40] + length.to_bytes(4, "little") + wav[44:]


@pytest.mark.parametrize("length", [0, 400, 8000, 0x7FFF_FFFF, 0xFFFF_FFFF, "raw", "raw file"])
def test_a_pipe_is_read_to_its_end_whatever_its_header_says(length, tmp_path):
    samples = np.random.default_rng(0).integers(-9000, 9000, 4000, np.int16)
    soundfile.write(wav := io.BytesIO(), samples, RATE, format="WAV")
    is_raw, (reading, writing) = isinstance(length, str), os.pipe()
    os.write(writing, samples.tobytes() if is_raw else with_length(wav.getvalue(), length))
    os.close(writing)
    samples.tofile(tmp_path / "raw")
    with os.fdopen(reading) as pipe, (tmp_path / "raw").open() as file:
        given = file if length == "raw file" else pipe
        blocks = [each for each, _ in pipe_blocks(given.fileno(), "it", RATE if is_raw else None)]
    np.testing.assert_array_equal(np.concatenate(blocks)[:, 0] * 2**15, samples)


def test_a_microphone_is_read_until_ctrl_c(model_file, few, monkeypatch):
    class InputStream:
        """As sounddevice's manual has it: `read` gives float32 rows, and whether any were lost."""

        def __init__(self, samplerate, blocksize, device, channels, **_):
            assert (samplerate, device, channels) == (RATE, 2, 1)
            self.rest = few[0].astype("f4")[:, None]

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def read(self, frames):
            block, self.rest = self.rest[:frames], self.rest[frames:]
            if len(block) < frames:
                raise KeyboardInterrupt
            return block, len(self.rest) < frames

    module = SimpleNamespace(
        InputStream=InputStream,
        PortAudioError=OSError,
        query_devices=lambda device, kind: {"default_samplerate": float(RATE)},
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    result = luxloop_json("listen", model_file, "--microphone", 2)
    assert labels(result["words"]) == [label for label, *_ in few[1]]
    assert "sound was lost" in result["notes"][0]
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert "luxloop[microphone]" in luxloop("listen", model_file, "--microphone").stderr


def test_what_cannot_be_listened_to_is_refused(model, model_file, few, vowels, tmp_path):
    soundfile.write(path := tmp_path / "cut.wav", few[0], RATE)
    path.write_bytes(path.read_bytes()[:-5000])
    (tmp_path / "zero.wav").write_bytes(with_length(path.read_bytes(), 0))
    ReservoirClassifier().fit(vowels[0].x[::9], vowels[0].y[::9]).save(tmp_path / "vowels.npz")
    for arguments, cause in (
        ([model_file, path], "cut.wav: truncated"),
        ([model_file, tmp_path / "none.wav"], "none.wav: cannot be read"),
        ([model_file, path, "--rate", 8000], "leave --rate out"),
        ([model_file, tmp_path / "zero.wav"], "header gives a length of 0"),
        ([model_file, path, "--pause", 0], "a pause must be from"),
        ([tmp_path / "vowels.npz", path], "trained on recordings"),
    ):
        refusal = luxloop("listen", *arguments)
        assert (refusal.exit_code, cause in refusal.stderr) == (2, True), cause
    with pytest.raises(InputError, match="sample 101 is not a finite"):
        list(listen(model, [np.ones(100), [0, np.nan]], RATE))


def test_a_word_at_the_very_start_is_not_late(model, words):
    for name in words.names[::25]:
        sound, ((label, start, end),) = spoken([Path(name)])
        (word,) = listen(model, np.r_[sound[int(start * RATE) :], sound[:2000], sound[:2000]], RATE)
        assert word.label == label and word.found <= end - start + 0.3


def test_a_word_that_the_sound_cuts_off_gets_no_label(model, new_takes):
    wrong = 0
    for path in new_takes[::3]:
        sound, ((_, start, end),) = spoken([path], 0.03)
        middle = int((0.6 * start + 0.4 * end) * RATE)
        for part in (sound[:middle], sound[middle:]):
            wrong += sum(word.label != path.name[0] for word in listen(model, part, RATE))
    assert wrong <= 1
    zero = spoken(new_takes[:1], 0.03)
    half = zero[0][: int(sum(zero[1][0][1:]) / 2 * RATE)]
    (word,) = listen(model, half, RATE, keep_unknown=True)
    assert (word.label, word.reason, word.unknown) == (None, "cut off", True)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_words_with_no_pause_between_them_get_no_label(model, new_takes, count):
    random, labelled = np.random.default_rng(count), 0
    for _ in range(40):
        takes = [soundfile.read(path)[0] for path in random.choice(new_takes, count)]
        sound = np.pad(np.concatenate([take / take.std() for take in takes]), RATE)
        words = listen(model, sound + 0.03 * random.normal(size=len(sound)), RATE)
        labelled += sum(w.end - w.start > max(map(len, takes)) / RATE + 0.05 for w in words)
    assert labelled <= 1


def test_listen_says_how_much_it_passed_over(model, model_file, few, new_takes, tmp_path):
    takes = [soundfile.read(path)[0] for path in new_takes[:3]]
    run = np.concatenate([take / take.std() for take in takes]) / 20
    hum = 0.1 * np.sin(2 * np.pi * 200 * np.arange(int(3.5 * RATE)) / RATE)
    soundfile.write(path := tmp_path / "run.wav", np.r_[few[0], run, few[0], hum, few[0]], RATE)
    result = luxloop_json("listen", model_file, path)
    assert labels(result["words"]) == 3 * [label for label, *_ in few[1]]
    # A hum counts until it has become the background.
    assert len(run) / RATE + 1.5 < result["passed_over_seconds"] < (len(run) + len(hum)) / RATE
    reasons = [(each["label"], each["reason"]) for each in result["passed_over"]]
    assert reasons == [(None, "several words"), (None, "too long")]
    assert "s of sound were passed over" in luxloop("listen", model_file, path).stderr
    with pytest.warns(LuxloopWarning, match="s of sound were passed over"):
        list(listen(model, path))


def test_a_long_recording_is_not_taken_for_one_word(model, model_file, new_takes, tmp_path):
    soundfile.write(path := tmp_path / "many.wav", spoken(new_takes[:60])[0], RATE)
    result = luxloop_json("predict", model_file, path, new_takes[0])
    assert result["unknown"] == [True, False]
    assert any("luxloop listen" in line for line in result["notes"])
    for call in (model.predict, model.predict_proba, model.class_scores):
        with pytest.raises(InputError, match=r"too long to be one .*`listen`"):
            call(model.front_end_.read([path]))


def test_a_reader_that_leaves_ends_it_quietly(model_file, few, tmp_path):
    soundfile.write(path := tmp_path / "words.wav", few[0], RATE)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-c", "from luxloop.host.cli import main; main()", "listen"]
    ended = subprocess.run([*command, model_file, path], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ended.returncode, b"Error" in ended.stderr) == (0, False)
