"""The array type of the cochlear model's output, which records how it was computed."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from luxloop.spec.arrays import Floats

if TYPE_CHECKING:
    from luxloop.host.audio.front_end import FrontEnd
    from luxloop.host.audio.source import AudioSource


class Cochleagram(np.ndarray[Any, np.dtype[np.floating[Any]]]):
    """A ``(frames, channels)`` array whose channels are places along one cochlea.

    They share one unit, so they are scaled together. Slices and copies are cochleagrams too.
    Arithmetic gives a plain array, since its result is no longer what the front end makes.

    Attributes
    ----------
    front_end : the `FrontEnd` that made it from a recording, or None if it came ready-made.
    original : if noise was added, the content key of the clean version, for finding duplicates.
    """

    front_end: FrontEnd | None = None
    original: bytes | None = None
    _made_from: tuple[AudioSource, int] | None = None

    # Below that of a plain array, so that `np.dot` and `np.concatenate` give plain arrays.
    __array_priority__ = -1.0

    def __new__(
        cls,
        array: ArrayLike,
        front_end: FrontEnd | None = None,
        original: bytes | None = None,
        source: AudioSource | None = None,
    ) -> Cochleagram:
        cochleagram = np.asarray(array).view(cls)
        cochleagram.front_end, cochleagram.original = front_end, original
        cochleagram._made_from = (source, cochleagram._checksum()) if source else None
        return cochleagram

    @property
    def source(self) -> AudioSource | None:
        """The recording that it was computed from, or None once it is sliced or modified."""
        source, checksum = self._made_from or (None, None)
        return source if source and checksum == self._checksum() else None

    def _checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self, np.float32).data)

    def __array_finalize__(self, parent: object) -> None:
        if isinstance(parent, Cochleagram):
            self.front_end, self._made_from = parent.front_end, parent._made_from

    def __array_wrap__(
        self, array: Floats, context: object = None, return_scalar: bool = False
    ) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> tuple[object, ...]:
        return Cochleagram, (np.asarray(self), self.front_end, self.original, self.source)
