"""Where a cochleagram's sound came from, so that it can be altered or heard another way."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from luxloop.host.audio.reading.recording import read_recording
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

Samples = tuple[Floats, float]  # with their rate


class AddedNoise(Protocol):
    """The noise that one recording gets. ``key`` tells it from any other."""

    @property
    def key(self) -> Hashable: ...

    def add(self, waveform: Floats, random: np.random.Generator | None = None) -> Floats:
        """From one standard waveform to another. With ``random``, it is another draw."""


@dataclass(eq=False)
class AudioSource:
    """A file, which is read again when needed so that it takes no memory; or else samples."""

    origin: Path | Samples
    digest: str
    noise: AddedNoise | None = None

    def hold(self) -> None:
        """Keep the samples from now on, so that they reach a worker that cannot see the file."""
        self.origin = self.read()

    def read(self) -> Samples:
        if not isinstance(self.origin, Path):
            return self.origin
        try:
            samples = read_recording(self.origin)
            if digest_of(samples) != self.digest:
                raise InputError(f"{self.origin}: has changed since it was loaded")
        except InputError as error:
            raise InputError(
                f"{error}. A recording is read again to make training copies, or for a model with "
                "another front end: load it anew, or leave it in place"
            ) from None
        return samples


def digest_of(samples: Samples) -> str:
    array, rate = samples
    about = repr((array.dtype.str, array.shape, float(rate)))
    return hashlib.sha256(about.encode() + array.tobytes()).hexdigest()
