"""Everything between a recording and the input of a reservoir."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numba import config
from numpy.typing import ArrayLike

from luxloop.host.audio.cochleagram import Cochleagram
from luxloop.host.audio.ear_design import SAMPLE_RATE
from luxloop.host.audio.feature_cache import Sound, cached_responses
from luxloop.host.audio.recording import read_recording, read_sample_rate
from luxloop.host.audio.waveform import LOWEST_SAMPLE_RATE, standard_waveform
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError
from luxloop.support.progress import track

# Takes a recording's index and its standard waveform, and returns another standard waveform.
Alteration = Callable[[int, Floats], Floats]

_BATCH_RECORDINGS = 256

_RANGES = {
    "compression": (0.01, 1),
    "level": (1e-6, 1),
    "bandwidth": (LOWEST_SAMPLE_RATE // 2, SAMPLE_RATE // 2),
}


class BrokenRecordingsError(InputError):
    """Recordings that cannot be used. ``problems`` has a message for each path."""

    def __init__(self, problems: dict[Path, str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        heading = [f"{len(self.problems)} recordings cannot be used:"] * (len(self.problems) > 1)
        return "\n".join([*heading, *self.problems.values()])


@dataclass(frozen=True)
class FrontEnd:
    """Mix to mono, resample to 16 kHz, trim, set the level, run the cochlear model, and compress.

    The result has 86 float32 channels, highest frequency first, and a frame every 16 ms.

    Attributes
    ----------
    compression : the power to which the model's output is raised; 1 leaves it as it is.
    level : the rms to which every recording is scaled, where full scale is 1.
    bandwidth : sound above this many hertz is removed. A model that was trained on 8 kHz
        recordings has met nothing above 4 kHz, and must not meet it in a later recording.
    trim : whether to cut away the quiet before the first sound and after the last.
    """

    compression: float = 0.5
    level: float = 0.05
    bandwidth: float = SAMPLE_RATE / 2
    trim: bool = True

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
            if not (is_number and least <= value <= most):
                raise InputError(
                    f"the front end's {name} must be a number from {least} to {most}, not {value!r}"
                )
            object.__setattr__(self, name, float(value))
        if not isinstance(self.trim, bool):
            raise InputError(f"the front end's trim must be True or False, not {self.trim!r}")

    @classmethod
    def suited_to(cls, paths: Iterable[Path]) -> "FrontEnd":
        """The default front end, narrowed to the band that all these recordings have."""
        lowest = SAMPLE_RATE
        for path in paths:
            with suppress(InputError):  # `read` lists the broken ones
                lowest = min(lowest, read_sample_rate(path))
        return cls(bandwidth=max(lowest, LOWEST_SAMPLE_RATE) / 2)

    def hear(self, samples: ArrayLike, sample_rate: float) -> Cochleagram:
        """The cochleagram of a ``(samples,)`` or ``(samples, channels)`` array of any scale."""
        array = np.asarray(samples)
        standardise = partial(standard_waveform, array, sample_rate, self.bandwidth, trim=self.trim)
        return self._respond([self._sound(array, sample_rate, standardise)])[0]

    def read(
        self, paths: Iterable[str | os.PathLike[str]], *, alter: Alteration | None = None
    ) -> list[Cochleagram]:
        """The cochleagram of each file, using every core. ``alter`` is the way in for noise.

        Files that cannot be used are all named in one `BrokenRecordingsError`.
        """
        if isinstance(paths, str | os.PathLike):
            raise InputError(f"{paths}: `read` takes a list of files, not a single one")
        numbered = list(enumerate(map(Path, paths)))
        threads: int = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        size = min(_BATCH_RECORDINGS, math.ceil(len(numbered) / threads)) or 1
        batches = [numbered[start : start + size] for start in range(0, len(numbered), size)]
        pool = ThreadPoolExecutor(threads)
        try:
            results = chain.from_iterable(pool.map(partial(self._read_batch, alter), batches))
            features = list(track(results, "Computing cochleagrams", len(numbered)))
        finally:
            pool.shutdown(cancel_futures=True)
        if broken := {numbered[n][1]: f for n, f in enumerate(features) if isinstance(f, str)}:
            raise BrokenRecordingsError(broken)
        return [each for each in features if not isinstance(each, str)]

    def waveform(self, path: Path) -> Floats:
        """A file's standard waveform: mono, 16 kHz, of rms 1, within the bandwidth."""
        return self._standardise(path, *read_recording(path))

    def _standardise(self, path: Path, samples: Floats, sample_rate: int) -> Floats:
        try:
            return standard_waveform(samples, sample_rate, self.bandwidth, trim=self.trim)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def _read_batch(
        self, alter: Alteration | None, batch: Sequence[tuple[int, Path]]
    ) -> Sequence[Cochleagram | str]:
        """A cochleagram for each file, or what is wrong with it."""
        try:
            return self._respond(self._read_sound(alter, index, path) for index, path in batch)
        except InputError as error:
            if len(batch) == 1:
                return [str(error)]
        return [self._read_batch(alter, [one])[0] for one in batch]

    def _read_sound(self, alter: Alteration | None, index: int, path: Path) -> Sound:
        if alter:
            altered = alter(index, self.waveform(path))
            # With no settings but the level, so that it cannot share a key with a recording.
            return Sound(altered, lambda: self.level * altered, (self.level,))
        samples, rate = read_recording(path)
        return self._sound(samples, rate, partial(self._standardise, path, samples, rate))

    def _sound(self, samples: Floats, rate: float, standardise: Callable[[], Floats]) -> Sound:
        settings = (self.level, self.bandwidth, self.trim, float(rate))
        return Sound(samples, lambda: self.level * standardise(), settings)

    def _respond(self, sounds: Iterable[Sound]) -> list[Cochleagram]:
        responses = cached_responses(sounds)
        return [Cochleagram(response**self.compression, self) for response in responses]
