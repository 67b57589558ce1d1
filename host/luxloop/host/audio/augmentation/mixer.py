"""Mixing of babble, or of excerpts of a noise file, into standardised waveforms."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from luxloop.host.audio.augmentation import room
from luxloop.host.audio.augmentation.noise import Noise
from luxloop.host.audio.front_end import FrontEnd
from luxloop.host.audio.source import hash_samples
from luxloop.host.audio.waveform import rms
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

MIN_SOURCES = 4
MAX_SOURCES = 200

_VOICES = 8
_MAX_SOURCE_SAMPLES = 1 << 25
# An excerpt this far below its source's rms is a pause, which no gain would turn into noise.
_MIN_EXCERPT_RMS = 0.01
_ATTEMPTS = 100


class Mixer:
    """Adds a `Noise`, drawn from its file or from a seeded choice of ``babble`` recordings."""

    def __init__(self, noise: Noise, front_end: FrontEnd, babble: Sequence[Path]) -> None:
        self._noise, front_end = noise, replace(front_end, denoise=False)
        if noise.path is not None:
            self._sources = {noise.path: replace(front_end, trim=False).waveform(noise.path)}
            return
        if len(babble) < MIN_SOURCES:
            raise InputError(
                f"babble needs {MIN_SOURCES} recordings that are not under test, and the data "
                f"can spare {len(babble)}; give a noise file (--noise) instead"
            )
        self._sources = {}
        total_samples = 0
        for index in np.random.default_rng(noise.seed).permutation(len(babble))[:MAX_SOURCES]:
            self._sources[babble[index]] = source = front_end.waveform(babble[index])
            total_samples += len(source)
            if total_samples > _MAX_SOURCE_SAMPLES and len(self._sources) > _VOICES:
                break

    def noise_for(self, part: str, paths: Sequence[Path]) -> list["MixedNoise"]:
        """Return each path's noise, seeded by the noise's seed, the part's name and the index."""
        seed = self._noise.seed, zlib.crc32(part.encode())
        return [MixedNoise(self, path, (*seed, index)) for index, path in enumerate(paths)]

    def key(self, recording: Path) -> tuple[object, ...]:
        """Return the cache key of `mix`, apart from its waveform and random state."""
        left_out = recording in self._sources and list(self._sources).index(recording)
        return self._digest, float(self._noise.snr), self._noise.path is None, left_out

    def mix(self, recording: Path, waveform: Floats, random: np.random.Generator) -> Floats:
        """Add noise at the requested SNR, and normalise the sum to rms 1."""
        noise = self._draw(recording, len(waveform), random)
        noisy: Floats = waveform + 10 ** (-self._noise.snr / 20) * noise
        return noisy / rms(noisy)

    @cached_property
    def _digest(self) -> str:
        return hash_samples((np.concatenate(list(self._sources.values())), len(self._sources)))

    def _draw(self, recording: Path, length: int, random: np.random.Generator) -> Floats:
        """Draw ``length`` samples of noise with rms 1. Babble excludes ``recording`` itself."""
        is_babble = self._noise.path is None
        sources = [s for path, s in self._sources.items() if not is_babble or path != recording]
        for _ in range(_ATTEMPTS):
            voices = [sources[n] for n in random.permutation(len(sources))[:_VOICES]]
            noise = room.babble(voices, length, random)
            noise -= noise.mean()
            if (level := rms(noise)) > _MIN_EXCERPT_RMS:
                return noise / level
        raise InputError(
            f"{self._noise.path or 'the babble'}: mostly silent, so of no use as noise"
        )


@dataclass(frozen=True, eq=False)
class MixedNoise:
    """A mixer bound to one recording and seed. Implements `AddedNoise`."""

    mixer: Mixer
    recording: Path
    seed: tuple[int, ...]

    @property
    def key(self) -> tuple[object, ...]:
        return self.mixer.key(self.recording), tuple(map(int, self.seed))

    def add(self, waveform: Floats, random: np.random.Generator | None = None) -> Floats:
        return self.mixer.mix(self.recording, waveform, random or np.random.default_rng(self.seed))
