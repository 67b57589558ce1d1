"""The recording behind a cochleagram, kept for augmentation and for recomputing features."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from luxloop.host.audio.reading.recording import read_recording
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

Samples = tuple[Floats, float]  # the array and its sample rate


class AddedNoise(Protocol):
    """The noise added to one recording. ``key`` identifies it in the feature cache."""

    @property
    def key(self) -> Hashable: ...

    def add(self, waveform: Floats, random: np.random.Generator | None = None) -> Floats:
        """Add the noise to a standardised waveform. With ``random``, draw a new excerpt."""


@dataclass(eq=False)
class AudioSource:
    """A recording: samples in memory, or a file that is read again on demand to save memory."""

    origin: Path | Samples
    digest: str
    noise: AddedNoise | None = None

    def hold(self) -> None:
        """Load the samples into memory, for workers that cannot access the file."""
        self.origin = self.read()

    def read(self) -> Samples:
        """Return the samples. Raise `InputError` if the file is gone or has changed."""
        if not isinstance(self.origin, Path):
            return self.origin
        try:
            samples = read_recording(self.origin)
            if hash_samples(samples) != self.digest:
                raise InputError(f"{self.origin}: has changed since it was loaded")
        except InputError as error:
            raise InputError(
                f"{error}. A recording is read again to make training copies, or for a model with "
                "another front end: load it anew, or leave it in place"
            ) from None
        return samples


def hash_samples(samples: Samples) -> str:
    """Return the SHA-256 of the samples, with their type, shape and rate."""
    array, rate = samples
    header = repr((array.dtype.str, array.shape, float(rate)))
    return hashlib.sha256(header.encode() + array.tobytes()).hexdigest()
