"""Adds babble, or excerpts of a noise file, to standard waveforms."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from luxloop.host.audio.front_end import Alteration, FrontEnd
from luxloop.host.audio.noise import Noise
from luxloop.host.audio.waveform import rms
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

FEWEST_SOURCES = 4
MOST_SOURCES = 200

_VOICES = 8
_MOST_SOURCE_SAMPLES = 1 << 25
# An excerpt this far below its source's rms is a pause, which no gain would turn into noise.
_PAUSE = 0.01
_ATTEMPTS = 100


class Mixer:
    """Holds the sources of a noise: its file, or a seeded choice of ``babble`` recordings."""

    def __init__(self, noise: Noise, front_end: FrontEnd, babble: Sequence[Path]) -> None:
        self._noise = noise
        if noise.path is not None:
            self._sources = {noise.path: replace(front_end, trim=False).waveform(noise.path)}
            return
        if len(babble) < FEWEST_SOURCES:
            raise InputError(
                f"babble needs {FEWEST_SOURCES} recordings that are not under test, and the data "
                f"can spare {len(babble)}; give a noise file (--noise) instead"
            )
        self._sources = {}
        held = 0
        for index in np.random.default_rng(noise.seed).permutation(len(babble))[:MOST_SOURCES]:
            self._sources[babble[index]] = source = front_end.waveform(babble[index])
            held += len(source)
            if held > _MOST_SOURCE_SAMPLES and len(self._sources) > _VOICES:
                break

    def alteration(self, part: str, paths: Sequence[Path]) -> Alteration:
        """Noise for ``paths``, which depends only on the seed, the part's name and the index."""

        def add_noise(index: int, waveform: Floats) -> Floats:
            random = np.random.default_rng([self._noise.seed, zlib.crc32(part.encode()), index])
            noise = self._draw(paths[index], len(waveform), random)
            noisy: Floats = waveform + 10 ** (-self._noise.snr / 20) * noise
            return noisy / rms(noisy)

        return add_noise

    def _draw(self, recording: Path, length: int, random: np.random.Generator) -> Floats:
        """``length`` samples of rms 1, none of them babble from ``recording`` itself."""
        is_babble = self._noise.path is None
        sources = [s for path, s in self._sources.items() if not is_babble or path != recording]
        for _ in range(_ATTEMPTS):
            noise = np.zeros(length, np.float32)
            for voice in random.permutation(len(sources))[:_VOICES]:
                start = random.integers(len(sources[voice]))
                noise += sources[voice].take(np.arange(start, start + length), mode="wrap")
            noise -= noise.mean()
            if (level := rms(noise)) > _PAUSE:
                return noise / level
        raise InputError(
            f"{self._noise.path or 'the babble'}: mostly silent, so of no use as noise"
        )
