"""Streaming segmentation of continuous sound into words, in constant memory."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from luxloop.host.audio import activity
from luxloop.host.audio.activity import MIN_FRAMES, MelBands
from luxloop.host.audio.cochlea.ear_design import FRAME_SECONDS
from luxloop.host.audio.source import Samples
from luxloop.spec.arrays import Floats, Indices

_STEP_FRAMES = 2  # between runs of the detector
_BACKGROUND_SECONDS = 5.0
_SUSTAINED_FRAMES = 60  # a sound this long is reported even if it merges into the background
_TAIL_POWER_RATIO = 0.03  # of a word's peak power
# The rest were chosen on FSDD's takes 10 to 19. A word was cut off if the first or the last seconds
# of the sound have these shares of its peak power.
_CUT_START, _CUT_END = (0.005, 10 ** (-8 / 10)), (0.032, 10 ** (-15 / 10))
_POWER_SECONDS = 0.032
# Words that run together may meet at a dip of so many decibels, and last at least these seconds.
_DIP_DECIBELS, _SHORTEST_WORD = 6.0, 0.15

CUT_OFF, TOO_LONG = "cut off", "too long"


class Segment(NamedTuple):
    """A detected sound, with a margin. Times are in seconds; ``found`` is when it was detected.

    ``fault`` says why it cannot be a whole word. One that is `TOO_LONG` has no samples.
    """

    sound: Samples
    start: float
    end: float
    found: float
    fault: str | None = None

    def split_at_dips(self) -> list[Samples]:
        """Split the sound at each deep dip in its power."""
        samples, rate = self.sound
        shortest = round(_SHORTEST_WORD * rate)
        level = -10 * np.log10(_short_time_power(samples, rate) + 1e-300)
        dips = find_peaks(level, prominence=_DIP_DECIBELS, distance=shortest)[0]
        cuts = dips[(dips >= shortest) & (dips <= len(samples) - shortest)]
        return [(part, rate) for part in np.split(samples, cuts)]


class WordFinder:
    """Finds words: sounds of at most ``longest`` seconds, followed by ``pause`` seconds of quiet.

    The result does not depend on how the stream is divided into blocks.
    """

    def __init__(self, sample_rate: float, bandwidth: float, *, pause: float, longest: float):
        self._rate, self._bands = sample_rate, MelBands(sample_rate, bandwidth)
        self._pause, self._longest = (math.ceil(t / FRAME_SECONDS) for t in (pause, longest))
        # Frames for estimating the noise floor. Most must be background, even with a long word.
        self._history = max(round(_BACKGROUND_SECONDS / FRAME_SECONDS), 2 * self._longest)
        self._history += self._pause
        self._samples: Floats | None = None
        self._powers: Floats | None = None
        # Frame indices from the start of the stream: the first in the buffer, the first that may
        # still belong to a word, and the first that is not yet analysed.
        self._first = self._pending = self._analysed = 0
        self._overlong: tuple[int, int] | None = None  # first and last frame of a sound too long
        self._ongoing: tuple[int, int] | None = None  # the same, of a sound still in progress
        self._previous: tuple[int, float] | None = None  # the last sound's end and peak power

    def push(self, block: Floats) -> Iterator[Segment]:
        """Append a ``(samples, channels)`` block, and yield the words that it completes."""
        hop = self._bands.hop
        self._samples = block if self._samples is None else np.concatenate([self._samples, block])
        buffered = 0 if self._powers is None else len(self._powers)
        if len(self._samples) // hop - 1 <= buffered:
            return
        new = self._bands.powers(self._samples[buffered * hop :])
        self._powers = new if self._powers is None else np.concatenate([self._powers, new])
        while self._analysed + _STEP_FRAMES <= self._first + len(self._powers):
            self._analysed += _STEP_FRAMES
            yield from self._detect(self._pause)
        expired = max(self._analysed - self._history - self._first, 0)
        self._samples, self._powers = self._samples[expired * hop :], self._powers[expired:]
        self._first += expired

    def finish(self) -> Iterator[Segment]:
        """End the stream, and yield any word that was still waiting for its pause."""
        if self._powers is not None:
            self._analysed = self._first + len(self._powers)
            yield from self._detect(0)
            yield from self._flush_overlong()
            # A recording that was trimmed to its word has no background to stand out from.
            is_word_length = MIN_FRAMES <= self._analysed <= self._longest
            if self._previous is None and is_word_length and self._powers.any():
                yield self._make_segment(np.arange(self._analysed))

    def _detect(self, silence: int) -> Iterator[Segment]:
        """Yield the sounds that ended at least ``silence`` frames ago."""
        assert self._powers is not None
        recent = self._powers[: self._analysed - self._first][-self._history :]
        background = activity.estimate_background(recent)
        self._pending = max(self._pending, self._analysed - len(recent))
        if self._pending == self._analysed:
            return
        earliest = self._analysed - len(recent)
        frames = earliest + activity.active_frames(recent, background, self._pending - earliest)
        runs = activity.split_at_gaps(frames, self._pause)
        ongoing, self._ongoing = self._ongoing, None
        if ongoing and not (runs and runs[0][0] <= ongoing[1]):  # it has become the background
            self._overlong = (self._overlong or ongoing)[0], ongoing[1]
        if not runs or runs[0][0] - self._pending >= self._pause:
            yield from self._flush_overlong()
        for run in runs:
            if (is_long := run[-1] - run[0] >= self._longest) or self._overlong:
                self._overlong = (self._overlong or run)[0], run[-1]
            if self._analysed - 1 - run[-1] < silence:
                if is_long:
                    self._pending = self._analysed - self._pause
                elif run[-1] - run[0] >= _SUSTAINED_FRAMES:
                    self._ongoing = run[0], run[-1]
                return
            peak = float(recent[run - earliest].sum(axis=1).max())
            if len(run) >= MIN_FRAMES and not self._is_tail(run, peak):
                self._previous = int(run[-1]), peak
                if not self._overlong:
                    yield self._make_segment(run)
            self._pending = run[-1] + 1 + silence
            yield from self._flush_overlong()
        # At the start, a word is its own background until a pause has come.
        grace = self._longest if self._analysed < self._history else 0
        self._pending = max(self._pending, self._analysed - self._pause - grace)

    def _flush_overlong(self) -> Iterator[Segment]:
        """Yield the pending `TOO_LONG` segment, if there is one."""
        if self._overlong:
            ends, self._overlong = self._overlong, None
            yield Segment((np.empty(0), self._rate), *self._times(*ends), TOO_LONG)

    def _is_tail(self, run: Indices, peak: float) -> bool:
        """Return whether ``run`` is only the breath or echo of the previous sound."""
        end, loudest = self._previous or (0, 0.0)
        is_adjacent = int(run[0]) - end <= self._pause + 2 * _STEP_FRAMES
        return is_adjacent and peak < _TAIL_POWER_RATIO * loudest

    def _make_segment(self, run: Indices) -> Segment:
        """Extract the frames of ``run`` with a margin, and check whether the sound was cut off."""
        assert self._samples is not None
        hop, first, last = self._bands.hop, int(run[0]), int(run[-1])
        start = max(first - activity.FRAMES_BEFORE - self._first, 0)
        end = min(last + 1 + activity.FRAMES_AFTER, self._analysed) + 1 - self._first
        sound, edges = self._samples[start * hop : end * hop], []
        if first == 0:
            edges.append((sound, *_CUT_START))
        if last == self._analysed - 1:
            edges.append((sound[::-1], *_CUT_END))
        is_cut = any(self._starts_loud(*edge) for edge in edges)
        return Segment((sound, self._rate), *self._times(first, last), CUT_OFF if is_cut else None)

    def _starts_loud(self, sound: Floats, seconds: float, share: float) -> bool:
        """Return whether the first ``seconds`` exceed ``share`` of the sound's peak power."""
        edge = (sound - sound.mean(axis=0))[: round(seconds * self._rate)]
        peak = _short_time_power(sound, self._rate).max()
        return bool(np.square(edge).sum(axis=1).mean() > share * peak)

    def _times(self, first: int, last: int) -> tuple[float, float, float]:
        """Return a segment's start, end and detection time, in seconds."""
        frames = int(first), int(last), self._analysed
        start, end, found = (self._bands.hop * (frame + 1) / self._rate for frame in frames)
        return start, end, found


def _short_time_power(samples: Floats, rate: float) -> Floats:
    """Return the moving average of the power of ``(samples, channels)``, at each sample."""
    squares = np.square(samples - samples.mean(axis=0)).sum(axis=1)
    return np.asarray(uniform_filter1d(squares, round(_POWER_SECONDS * rate)).clip(0))
