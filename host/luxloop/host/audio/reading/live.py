"""Sound as it arrives from a pipe or a microphone, as blocks with their sample rate."""

import os
import warnings
from collections.abc import Iterator
from queue import Queue
from stat import S_ISREG
from threading import Thread
from typing import Any

import numpy as np
import soundfile

from luxloop.host.audio.cochlea.ear_design import FRAME_SECONDS
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError, LuxloopWarning

Blocks = Iterator[tuple[Floats, int]]

_RAW = {"format": "RAW", "subtype": "PCM_16", "endian": "LITTLE", "channels": 1}
_HEADERS = (b"RIFF", b"RF64", b"fLaC", b"OggS", b".snd", b"FORM", b"NIST", b"ID3\3", b"ID3\4")
_PLAIN_SAMPLES = frozenset({"PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"})
# What may wait while a word is being labelled: in the sound system, and from a pipe.
_BUFFERED_SECONDS, _BUFFERED_BLOCKS = 0.5, 1000


def pipe_blocks(descriptor: int, name: str, raw_rate: int | None = None) -> Blocks:
    """WAV, AU or Ogg; or, with a ``raw_rate``, one channel of 16-bit little-endian samples."""
    arrived: Queue[Any] = Queue(_BUFFERED_BLOCKS)

    def fetch() -> None:
        try:
            for block in _read_pipe(descriptor, name, raw_rate):
                arrived.put(block)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    # libsndfile waits through a Ctrl-C, so it must not wait on the main thread.
    Thread(target=fetch, daemon=True).start()
    while (item := arrived.get()) is not None:
        if isinstance(item, Exception):
            raise item
        yield item


def _read_pipe(descriptor: int, name: str, raw_rate: int | None) -> Blocks:
    layout: dict[str, Any] = {}
    if raw_rate is not None:
        layout = _RAW | {"samplerate": raw_rate}
        if (start := b"".join(os.read(descriptor, 1) for _ in range(4))) in _HEADERS:
            raise InputError(f"{name}: has a header, and so its own sample rate: leave --rate out")
        if S_ISREG(os.fstat(descriptor).st_mode):
            os.lseek(descriptor, 0, os.SEEK_SET)
        else:
            yield np.frombuffer(start, "<i2", len(start) // 2)[:, None] / 2**15, raw_rate
    try:
        # libsndfile closes the descriptor that it is given, even when it fails.
        with soundfile.SoundFile(os.dup(descriptor), **layout) as sound:
            yield from _blocks(sound)
            layout = {key: getattr(sound, key) for key in ("subtype", "channels", "samplerate")}
            goes_on = sound.format == "WAV" and sound.subtype in _PLAIN_SAMPLES
            goes_on = goes_on and not sound.seekable()
        if goes_on:  # the writer to a pipe had to guess the length
            with soundfile.SoundFile(os.dup(descriptor), **_RAW | layout) as rest:
                yield from _blocks(rest)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise InputError(
            f"{name}: is empty, or is not WAV, AU or Ogg ({cause}). Name another format as FILE; "
            "for samples with no header, give --rate"
        ) from error


def _blocks(sound: soundfile.SoundFile) -> Blocks:
    """No more is asked for than the header promises, since libsndfile would drop the excess."""
    size, left = round(FRAME_SECONDS * sound.samplerate) or 1, sound.frames
    while left and len(block := sound.read(min(size, left), always_2d=True)):
        left -= len(block)
        yield block, sound.samplerate


def microphone_blocks(device: str | None = None) -> Blocks:
    """From the input with that number or part of a name, or else the system's usual one."""
    try:
        import sounddevice
    except ImportError:
        raise InputError("a microphone needs sounddevice: install luxloop[microphone]") from None
    except OSError:
        raise InputError(
            "a microphone needs PortAudio: install it, such as libportaudio2"
        ) from None
    chosen = int(device) if device and device.isdecimal() else device
    try:
        rate = round(sounddevice.query_devices(chosen, "input")["default_samplerate"])
        size = round(FRAME_SECONDS * rate)
        with sounddevice.InputStream(rate, size, chosen, 1, latency=_BUFFERED_SECONDS) as stream:
            while True:
                block, overflowed = stream.read(size)
                if overflowed:
                    message = "some sound was lost, since labelling fell behind the microphone"
                    warnings.warn(message, LuxloopWarning, stacklevel=1)
                yield block, rate
    except (sounddevice.PortAudioError, ValueError) as error:
        raise InputError(
            f"the microphone cannot be read ({error}); `python -m sounddevice` lists the devices"
        ) from None
