"""The cochlear model's responses, kept on disk under a hash of their input."""

import hashlib
import secrets
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from luxloop.host.audio import ear
from luxloop.host.audio.ear_design import CHANNELS
from luxloop.spec.arrays import Floats
from luxloop.support.files import cache_folder

# Raise this with any change to what `waveform.py`, `silence.py` or `ear.py` computes.
_VERSION = 1
_STORED_TYPE = np.dtype("<f4")
# The model runs as soon as this many samples are waiting for it, which bounds their memory.
_MOST_WAITING = 1 << 23


@dataclass(frozen=True)
class Sound:
    """Samples, the way to make the model's input from them, and every setting that this uses."""

    samples: Floats
    prepare: Callable[[], Floats]
    settings: tuple[float, ...]

    def key(self) -> str:
        about = (self.samples.dtype.str, self.samples.shape, self.settings, soxr.__version__)
        return hashlib.sha256(repr(about).encode() + self.samples.tobytes()).hexdigest()


def cached_responses(sounds: Iterable[Sound]) -> list[Floats]:
    """The cochlear model's response to each sound. Only those not yet on disk are computed."""
    folder = cache_folder() / "cochleagrams" / f"v{_VERSION}"
    entries = []
    responses: dict[Path, Floats] = {}
    waiting: dict[Path, Floats] = {}
    samples_waiting = 0
    for sound in sounds:
        key = sound.key()
        entries.append(entry := folder.joinpath(key[:2], key[2:]))
        if (stored := _load(entry)) is not None:
            responses[entry] = stored
            continue
        waiting[entry] = sound.prepare()
        samples_waiting += len(waiting[entry])
        if samples_waiting >= _MOST_WAITING:
            responses |= _compute(waiting)
            waiting, samples_waiting = {}, 0
    responses |= _compute(waiting)
    return [responses[entry] for entry in entries]


def _compute(waveforms: dict[Path, Floats]) -> dict[Path, Floats]:
    responses = dict(zip(waveforms, ear.run_ear(list(waveforms.values())), strict=True))
    # A full or read-only cache costs only time.
    with suppress(OSError):
        for entry, response in responses.items():
            _store(entry, response)
    return responses


def _checksum(entry: Path, values: bytes) -> bytes:
    return zlib.crc32(entry.name.encode() + values).to_bytes(4, "little")


def _load(entry: Path) -> Floats | None:
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    checksum, values = stored[:4], stored[4:]
    if checksum != _checksum(entry, values):
        return None
    return np.frombuffer(values, _STORED_TYPE).reshape(-1, CHANNELS)


def _store(entry: Path, response: Floats) -> None:
    # Not `write_atomically`, whose wait for the disk can outlast the model. The checksum catches
    # an entry that a power cut has torn.
    values = response.astype(_STORED_TYPE).tobytes()
    entry.parent.mkdir(parents=True, exist_ok=True)
    partial = entry.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        partial.write_bytes(_checksum(entry, values) + values)
        partial.replace(entry)
    finally:
        partial.unlink(missing_ok=True)
