import json
from dataclasses import asdict

import numpy as np
import pytest
import soundfile
import soxr

from luxloop.host.audio import front_end as front_end_module
from luxloop.host.audio.cochlea import ear, feature_cache
from luxloop.host.audio.front_end import FrontEnd
from luxloop.spec.errors import InputError


def assert_alike(ours, expected):
    assert ours.shape == expected.shape
    assert abs(ours - expected).max() < 0.02 * expected.max()


@pytest.fixture
def heard_by_ear(monkeypatch):
    """Gains an item for each recording that was computed, and not taken from the cache."""
    heard, run_ear = [], ear.run_ear
    monkeypatch.setattr(ear, "run_ear", lambda batch: heard.extend(batch) or run_ear(batch))
    return heard


def test_survives_json_and_marks_what_it_hears(voice):
    front_end = FrontEnd(compression=np.float32(0.25), bandwidth=4000)
    assert FrontEnd(**json.loads(json.dumps(asdict(front_end)))) == front_end
    heard = front_end.hear(voice(), 16_000)
    assert (heard.front_end, heard.shape, heard.dtype) == (front_end, (12, 86), np.float32)


@pytest.mark.parametrize(
    ("name", "value"),
    [("compression", 0), ("compression", "0.5"), ("level", np.nan), ("bandwidth", 9000)],
)
def test_refuses_bad_settings(name, value):
    with pytest.raises(InputError, match=name):
        FrontEnd(**{name: value})


CHANGES = {
    "quiet": lambda x: x * 1e-200,
    "integers": lambda x: (x * 2**30).astype(np.int32),
    "offset": lambda x: x + 0.5,
    "stereo": lambda x: np.c_[x, x],
    "left silent": lambda x: np.c_[0 * x + 0.1, x],
    "antiphase": lambda x: np.c_[x, -1.01 * x],
    "six channels": lambda x: np.outer(x, [1, 0.5, 0, -1, -0.5, 0]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_level_and_channels_do_not_matter(voice, change):
    assert_alike(
        FrontEnd().hear(CHANGES[change](voice()), 16_000), FrontEnd().hear(voice(), 16_000)
    )


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 96_000])
def test_sample_rate_does_not_matter(voice, rate):
    assert_alike(FrontEnd().hear(voice(rate=rate), rate), FrontEnd().hear(voice(), 16_000))


def test_a_round_trip_through_another_rate_leaves_no_mark(voice):
    # A whistle at 3.88 kHz, which each pass through a resampler weakens.
    original = voice(rate=8000) + 0.05 * np.hanning(1600) * np.sin(0.97 * np.pi * np.arange(1600))
    front_end = FrontEnd(bandwidth=4000)
    converted = front_end.hear(soxr.resample(original, 8000, 44_100), 44_100)
    assert_alike(converted, front_end.hear(original, 8000))


def test_sound_that_the_training_rate_could_not_hold_is_not_heard(voice, record):
    front_end = FrontEnd.suited_to(record("wide.wav", rate=48_000) + record("phone.wav", rate=8000))
    wide = voice(rate=48_000)
    wide += 0.1 * np.hanning(len(wide)) * np.sin(2 * np.pi / 8 * np.arange(len(wide)))
    assert_alike(front_end.hear(wide, 48_000), front_end.hear(voice(rate=8000), 8000))


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros(0), 16_000, "empty"),
        (np.full(4000, 0.1), 16_000, "silent"),
        (np.arange(255), 16_000, "too short"),
        (np.r_[np.arange(500), np.nan], 16_000, "sample 500 is not a finite"),
        (np.eye(2, 4000), 16_000, r"\(samples, channels\)"),
        (np.arange(4000), 16, "sample rate"),
    ],
)
def test_refuses_bad_samples(samples, rate, cause):
    with pytest.raises(InputError, match=cause):
        FrontEnd().hear(samples, rate)


def test_files_come_back_in_order_whatever_the_batches(record, monkeypatch):
    monkeypatch.setattr(front_end_module, "_BATCH_RECORDINGS", 4)
    monkeypatch.setattr(feature_cache, "_MAX_WAITING", 4000)
    paths = record(*(f"{index}.wav" for index in range(11)))
    for path, heard in zip(paths, FrontEnd().read(paths), strict=True):
        np.testing.assert_array_equal(heard, FrontEnd().hear(*soundfile.read(path)))
    assert FrontEnd().read([]) == []


def test_the_cache_goes_by_content(record, heard_by_ear):
    first, second = record("first.wav", "second.wav")
    before = FrontEnd(compression=1).read([first, second])
    first.write_bytes(second.read_bytes())
    np.testing.assert_array_equal(FrontEnd().read([first])[0], np.sqrt(before[1]))
    assert len(heard_by_ear) == 2
    FrontEnd(level=0.01).read([first])
    FrontEnd(bandwidth=4000).read([first])
    soundfile.write(first, soundfile.read(first)[0], 8000)
    FrontEnd().read([first])
    assert len(heard_by_ear) == 5


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-4], lambda b: b[:-1] + b"\x7f"])
def test_a_damaged_cache_entry_is_replaced(voice, cache, heard_by_ear, damage):
    expected = FrontEnd().hear(voice(), 16_000)
    (entry,) = cache.glob("cochleagrams/*/*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(FrontEnd().hear(voice(), 16_000), expected)
    assert len(heard_by_ear) == 2


def test_works_without_a_usable_cache(voice, tmp_path, monkeypatch):
    expected = FrontEnd().hear(voice(), 16_000)
    (tmp_path / "file").touch()
    monkeypatch.setenv("LUXLOOP_CACHE", str(tmp_path / "file"))
    np.testing.assert_array_equal(FrontEnd().hear(voice(), 16_000), expected)


def test_the_cache_keeps_to_its_limit_and_drops_what_was_used_longest_ago(
    voice, cache, heard_by_ear, monkeypatch
):
    monkeypatch.setenv("LUXLOOP_CACHE_MB", "1")
    favourite = voice(0, seconds=2)
    for seed in range(1, 40):
        for sound in (favourite, voice(seed, seconds=2)):
            FrontEnd().hear(sound, 16_000)
        assert sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) <= 1e6
    FrontEnd().hear(voice(38, seconds=2), 16_000)
    assert len(heard_by_ear) == 40
    FrontEnd().hear(voice(1, seconds=2), 16_000)
    assert len(heard_by_ear) == 41
    monkeypatch.setenv("LUXLOOP_CACHE_MB", "2 GB")
    with pytest.raises(InputError, match="whole number of megabytes"):
        FrontEnd().read([])


def test_a_word_is_found_in_a_loud_room(voice):
    word, random = voice(seconds=0.4), np.random.default_rng(0)
    room = np.pad(word, 16_000) + 0.3 * word.std() * random.standard_normal(len(word) + 32_000)
    assert 15 <= len(FrontEnd(denoise=True).hear(room, 16_000)) <= 32
