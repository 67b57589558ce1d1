"""Cuts continuous sound into words as it arrives, in constant memory."""

import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from luxloop.host.audio import activity
from luxloop.host.audio.activity import FEWEST_FRAMES, FRAME_SECONDS, Bands
from luxloop.host.audio.source import Samples
from luxloop.spec.arrays import Floats, Indices
from luxloop.spec.errors import LuxloopWarning

_STEP_FRAMES = 2  # between one look at the sound and the next
_BACKGROUND_SECONDS = 5.0
_REMNANT = 0.03  # of a word's peak power


class Segment(NamedTuple):
    """A sound with a margin. Times are in seconds; by ``found`` it was known to have ended."""

    sound: Samples
    start: float
    end: float
    found: float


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
        self._is_in_long_sound = False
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
            # A recording that was trimmed to its word has no background to stand out from.
            is_one = self._last is None and FEWEST_FRAMES <= self._seen <= self._longest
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
        if not runs or runs[0][0] - self._open >= self._pause:
            self._is_in_long_sound = False
        for run in runs:
            if is_long := run[-1] - run[0] >= self._longest:
                self._warn_of_long_sound()
            if self._seen - 1 - run[-1] < silence:
                if is_long:
                    self._open, self._is_in_long_sound = self._seen - self._pause, True
                return
            peak = float(recent[run - earliest].sum(axis=1).max())
            if len(run) >= FEWEST_FRAMES and not self._is_remnant(run, peak):
                self._last = int(run[-1]), peak
                if not (is_long or self._is_in_long_sound):
                    yield self._segment(run)
            self._open, self._is_in_long_sound = run[-1] + 1 + silence, False
        # At the start, a word is its own background until a pause has come.
        patience = self._longest if self._seen < self._memory else 0
        self._open = max(self._open, self._seen - self._pause - patience)

    def _warn_of_long_sound(self) -> None:
        message = (
            f"sounds of over {self._longest * FRAME_SECONDS:.2g} s are passed over: words need "
            f"pauses of {self._pause * FRAME_SECONDS:.2g} s between them"
        )
        warnings.warn(message, LuxloopWarning, stacklevel=1)

    def _is_remnant(self, run: Indices, peak: float) -> bool:
        """Whether it is only the breath or the echo of the sound before."""
        end, loudest = self._last or (0, 0.0)
        return bool(run[0] - end <= self._pause + 2 * _STEP_FRAMES and peak < _REMNANT * loudest)

    def _segment(self, run: Indices) -> Segment:
        assert self._samples is not None
        hop, first, last = self._bands.hop, int(run[0]), int(run[-1])
        start = max(first - activity.FRAMES_BEFORE - self._first, 0)
        end = min(last + 1 + activity.FRAMES_AFTER, self._seen) + 1 - self._first
        times = (hop * frame / self._rate for frame in (first + 1, last + 1, self._seen + 1))
        return Segment((self._samples[start * hop : end * hop], self._rate), *times)
