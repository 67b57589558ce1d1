"""Cuts continuous sound into words as it arrives, in constant memory."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from luxloop.host.audio import activity
from luxloop.host.audio.activity import MIN_FRAMES, Bands
from luxloop.host.audio.cochlea.ear_design import FRAME_SECONDS
from luxloop.host.audio.source import Samples
from luxloop.spec.arrays import Floats, Indices

_STEP_FRAMES = 2  # between one look at the sound and the next
_BACKGROUND_SECONDS = 5.0
_LASTING_FRAMES = 60  # after which a sound that stops standing out is reported
_REMNANT = 0.03  # of a word's peak power
# The rest were chosen on FSDD's takes 10 to 19. A word was cut off if the first or the last seconds
# of the sound have these shares of its peak power.
_CUT_START, _CUT_END = (0.005, 10 ** (-8 / 10)), (0.032, 10 ** (-15 / 10))
_POWER_SECONDS = 0.032
# Words that run together may meet at a dip of so many decibels, and last at least these seconds.
_DIP_DECIBELS, _SHORTEST_WORD = 6.0, 0.15

CUT_OFF, TOO_LONG = "cut off", "too long"


class Segment(NamedTuple):
    """A sound with a margin. Times are in seconds; by ``found`` it was known to have ended.

    ``fault`` says why it cannot be a whole word. One that is `TOO_LONG` has no samples.
    """

    sound: Samples
    start: float
    end: float
    found: float
    fault: str | None = None

    def syllables(self) -> list[Samples]:
        """The sound, cut at each deep dip of its power."""
        samples, rate = self.sound
        shortest = round(_SHORTEST_WORD * rate)
        level = -10 * np.log10(_power(samples, rate) + 1e-300)
        dips = find_peaks(level, prominence=_DIP_DECIBELS, distance=shortest)[0]
        cuts = dips[(dips >= shortest) & (dips <= len(samples) - shortest)]
        return [(part, rate) for part in np.split(samples, cuts)]


class WordFinder:
    """A word is a sound that a ``pause`` follows, and that lasts at most ``longest``, in seconds.

    The words are the same however the sound is cut into blocks.
    """

    def __init__(self, sample_rate: float, bandwidth: float, *, pause: float, longest: float):
        self._rate, self._bands = sample_rate, Bands(sample_rate, bandwidth)
        self._pause, self._longest = (math.ceil(t / FRAME_SECONDS) for t in (pause, longest))
        # Most of this must be background, even around the longest word.
        self._memory = max(round(_BACKGROUND_SECONDS / FRAME_SECONDS), 2 * self._longest)
        self._memory += self._pause
        self._samples: Floats | None = None
        self._powers: Floats | None = None
        # Frames, counted from the start: the first that is held, the first that may yet be part of
        # a word, and the first that has not been looked at.
        self._first = self._open = self._seen = 0
        self._long: tuple[int, int] | None = None  # the ends so far of a sound that is too long
        self._going: tuple[int, int] | None = None  # and those of one that may yet be a word
        self._last: tuple[int, float] | None = None  # the latest sound's end and its peak power

    def push(self, block: Floats) -> Iterator[Segment]:
        """The words that end within ``(samples, channels)`` more of the sound."""
        hop = self._bands.hop
        self._samples = block if self._samples is None else np.concatenate([self._samples, block])
        held = 0 if self._powers is None else len(self._powers)
        if len(self._samples) // hop - 1 <= held:
            return
        new = self._bands.powers(self._samples[held * hop :])
        self._powers = new if self._powers is None else np.concatenate([self._powers, new])
        while self._seen + _STEP_FRAMES <= self._first + len(self._powers):
            self._seen += _STEP_FRAMES
            yield from self._look(self._pause)
        spent = max(self._seen - self._memory - self._first, 0)
        self._samples, self._powers = self._samples[spent * hop :], self._powers[spent:]
        self._first += spent

    def finish(self) -> Iterator[Segment]:
        """Any word that the end of the sound cuts short of its pause."""
        if self._powers is not None:
            self._seen = self._first + len(self._powers)
            yield from self._look(0)
            yield from self._end_long_sound()
            # A recording that was trimmed to its word has no background to stand out from.
            is_one = self._last is None and MIN_FRAMES <= self._seen <= self._longest
            if is_one and self._powers.any():
                yield self._segment(np.arange(self._seen))

    def _look(self, silence: int) -> Iterator[Segment]:
        """The sounds that ended ``silence`` frames ago or more."""
        assert self._powers is not None
        recent = self._powers[: self._seen - self._first][-self._memory :]
        background = activity.background_of(recent)
        self._open = max(self._open, self._seen - len(recent))
        if self._open == self._seen:
            return
        earliest = self._seen - len(recent)
        frames = earliest + activity.sounding(recent, background, self._open - earliest)
        runs = activity.split_at_pauses(frames, self._pause)
        going, self._going = self._going, None
        if going and not (runs and runs[0][0] <= going[1]):  # it has become the background
            self._long = (self._long or going)[0], going[1]
        if not runs or runs[0][0] - self._open >= self._pause:
            yield from self._end_long_sound()
        for run in runs:
            if (is_long := run[-1] - run[0] >= self._longest) or self._long:
                self._long = (self._long or run)[0], run[-1]
            if self._seen - 1 - run[-1] < silence:
                if is_long:
                    self._open = self._seen - self._pause
                elif run[-1] - run[0] >= _LASTING_FRAMES:
                    self._going = run[0], run[-1]
                return
            peak = float(recent[run - earliest].sum(axis=1).max())
            if len(run) >= MIN_FRAMES and not self._is_remnant(run, peak):
                self._last = int(run[-1]), peak
                if not self._long:
                    yield self._segment(run)
            self._open = run[-1] + 1 + silence
            yield from self._end_long_sound()
        # At the start, a word is its own background until a pause has come.
        patience = self._longest if self._seen < self._memory else 0
        self._open = max(self._open, self._seen - self._pause - patience)

    def _end_long_sound(self) -> Iterator[Segment]:
        if self._long:
            ends, self._long = self._long, None
            yield Segment((np.empty(0), self._rate), *self._times(*ends), TOO_LONG)

    def _is_remnant(self, run: Indices, peak: float) -> bool:
        """Whether it is only the breath or the echo of the sound before."""
        end, loudest = self._last or (0, 0.0)
        return bool(run[0] - end <= self._pause + 2 * _STEP_FRAMES and peak < _REMNANT * loudest)

    def _segment(self, run: Indices) -> Segment:
        assert self._samples is not None
        hop, first, last = self._bands.hop, int(run[0]), int(run[-1])
        start = max(first - activity.FRAMES_BEFORE - self._first, 0)
        end = min(last + 1 + activity.FRAMES_AFTER, self._seen) + 1 - self._first
        sound, edges = self._samples[start * hop : end * hop], []
        if first == 0:
            edges.append((sound, *_CUT_START))
        if last == self._seen - 1:
            edges.append((sound[::-1], *_CUT_END))
        is_cut = any(self._starts_loud(*edge) for edge in edges)
        return Segment((sound, self._rate), *self._times(first, last), CUT_OFF if is_cut else None)

    def _starts_loud(self, sound: Floats, seconds: float, share: float) -> bool:
        edge = (sound - sound.mean(axis=0))[: round(seconds * self._rate)]
        return bool(np.square(edge).sum(axis=1).mean() > share * _power(sound, self._rate).max())

    def _times(self, first: int, last: int) -> tuple[float, float, float]:
        frames = int(first), int(last), self._seen
        start, end, found = (self._bands.hop * (frame + 1) / self._rate for frame in frames)
        return start, end, found


def _power(samples: Floats, rate: float) -> Floats:
    """The short-time power of ``(samples, channels)``, at each sample."""
    squares = np.square(samples - samples.mean(axis=0)).sum(axis=1)
    return np.asarray(uniform_filter1d(squares, round(_POWER_SECONDS * rate)).clip(0))
