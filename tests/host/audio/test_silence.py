import numpy as np
import pytest

from luxloop.host import FrontEnd
from luxloop.host.audio.silence import trim_silence

RATE = 16_000


def in_a_room(word, decibels, seconds=0.5):
    padded = np.pad(word, round(seconds * RATE))
    hiss = np.random.default_rng(0).standard_normal(len(padded))
    return padded + 10 ** (decibels / 20) * abs(word).max() * hiss


@pytest.mark.parametrize("decibels", [-np.inf, -60, -40, -32])
@pytest.mark.parametrize("seconds", [0.3, 20])
def test_the_quiet_around_a_word_does_not_matter(voice, decibels, seconds):
    word = voice(seconds=0.5)
    kept = trim_silence(in_a_room(word, decibels, seconds))
    assert 0.8 < len(kept) / len(trim_silence(word)) < 1.05
    assert (kept**2).sum() == pytest.approx((word**2).sum(), rel=0.03)


def test_a_click_far_from_the_word_is_cut_away(voice):
    quiet = in_a_room(voice(), -60)
    clicked = quiet.copy()
    clicked[500:510] = abs(quiet).max()
    np.testing.assert_array_equal(trim_silence(clicked), trim_silence(quiet))


def test_a_pause_between_two_words_is_kept(voice):
    phrase = np.concatenate([voice(0), np.zeros(RATE), voice(1)])
    assert len(trim_silence(np.pad(phrase, RATE))) == pytest.approx(len(phrase), abs=1000)


def test_a_steady_sound_is_kept_whole():
    hum = np.random.default_rng(0).standard_normal(RATE)
    assert len(trim_silence(hum)) == RATE


def test_the_front_end_trims_unless_told_not_to(voice):
    recording = in_a_room(voice(), -60)
    assert len(FrontEnd().hear(recording, RATE)) <= 13
    assert len(FrontEnd(trim=False).hear(recording, RATE)) == 75
