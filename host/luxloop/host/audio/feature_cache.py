"""The ear's responses, kept on disk under the hash of the waveform that it heard."""

import hashlib
import secrets
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from luxloop.host.audio import ear
from luxloop.host.audio.ear_design import CHANNELS, FRAME_SAMPLES
from luxloop.spec.arrays import Floats
from luxloop.spec.files import cache_folder

_STORED_TYPE = np.dtype("<f4")


def cached_responses(waveforms: list[Floats]) -> list[Floats]:
    """What `run_ear` returns for float32 waveforms, computing only those not yet on disk."""
    folder = cache_folder() / "cochleagrams" / f"ear-{ear.VERSION}"
    entries = [_entry(folder, waveform) for waveform in waveforms]
    responses: dict[Path, Floats] = {}
    missing: dict[Path, Floats] = {}
    for entry, waveform in zip(entries, waveforms, strict=True):
        stored = _load(entry, len(waveform) // FRAME_SAMPLES)
        if stored is None:
            missing[entry] = waveform
        else:
            responses[entry] = stored
    for entry, response in zip(missing, ear.run_ear(list(missing.values())), strict=True):
        responses[entry] = response
        # A full or read-only cache costs only time.
        with suppress(OSError):
            _store(entry, response)
    return [responses[entry] for entry in entries]


def _entry(folder: Path, waveform: Floats) -> Path:
    key = hashlib.sha256(waveform.tobytes()).hexdigest()
    return folder / key[:2] / key[2:]


def _checksum(entry: Path, values: bytes) -> bytes:
    return zlib.crc32(entry.name.encode() + values).to_bytes(4, "little")


def _load(entry: Path, frames: int) -> Floats | None:
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    checksum, values = stored[:4], stored[4:]
    complete = len(values) == frames * CHANNELS * _STORED_TYPE.itemsize
    if not complete or checksum != _checksum(entry, values):
        return None
    return np.frombuffer(values, _STORED_TYPE).reshape(frames, CHANNELS)


def _store(entry: Path, response: Floats) -> None:
    # Not `write_atomically`, whose wait for the disk can outlast the ear. The checksum catches
    # an entry that a power cut has torn.
    values = response.astype(_STORED_TYPE).tobytes()
    entry.parent.mkdir(parents=True, exist_ok=True)
    partial = entry.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        partial.write_bytes(_checksum(entry, values) + values)
        partial.replace(entry)
    finally:
        partial.unlink(missing_ok=True)
