"""Named arrays out of `.npz` and `.mat` files. No pickle is ever loaded."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from luxloop.host.data.wording import abridge
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

_SAVE_AS_V7 = "in MATLAB or Octave, load it and save it again with save(file, '-v7')"


class Arrays:
    """The arrays of one file, by lower-case name. An array is loaded when it is asked for."""

    def __init__(self, path: Path, names: Iterable[str], load: Callable[[str], NDArray[Any]]):
        self.path = path
        self.unread = list(names)
        self._names = tuple(self.unread)
        self._load = load

    def __contains__(self, name: str) -> bool:
        return bool(self._spellings(name))

    def __getitem__(self, name: str) -> NDArray[Any]:
        spellings = self._spellings(name)
        if not spellings and {"header", "weights"} <= set(self._names):
            raise InputError(f"{self.path}: is a saved model, not data")
        if not spellings:
            holds = abridge(self._names) or "nothing"
            raise InputError(f"{self.path}: no array is named {name!r}; the file holds {holds}")
        if len(spellings) > 1:
            raise InputError(f"{self.path}: holds both {' and '.join(spellings)}; keep one")
        self.unread = [other for other in self.unread if other != spellings[0]]
        return self._load(spellings[0])

    def _spellings(self, name: str) -> list[str]:
        return [stored for stored in self._names if stored.casefold() == name]


@contextmanager
def load_npz(path: Path) -> Iterator[Arrays]:
    """Open a file that `numpy.savez` wrote."""

    def load(name: str) -> NDArray[Any]:
        with _decoding(f"{path}, array {name!r}", "damaged"):
            try:
                return np.asarray(archive[name])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise InputError(
                    f"{path}: {name!r} is an object array, which cannot be loaded safely; save "
                    "sequences as x=np.concatenate(sequences), lengths=[len(s) for s in "
                    "sequences], and text as np.array(values, dtype=str)"
                ) from error

    with ExitStack() as stack:
        with _decoding(str(path), "cut short, damaged or not written by numpy.savez"):
            file = stack.enter_context(path.open("rb"))
            archive = stack.enter_context(np.lib.npyio.NpzFile(file, allow_pickle=False))
        yield Arrays(path, archive.files, load)


def load_mat(path: Path) -> Arrays:
    """Load a MATLAB file of any version before 7.3."""
    from scipy.io import matlab
    from scipy.sparse import issparse

    fault = f"cut short, damaged or not a MATLAB file; if it is whole, {_SAVE_AS_V7}"
    with _decoding(str(path), fault), path.open("rb") as file, warnings.catch_warnings():
        if matlab.matfile_version(file)[0] == 2:
            raise InputError(f"{path}: a MATLAB v7.3 file, which is HDF5 inside; {_SAVE_AS_V7}")
        # scipy only warns of a variable that it cannot read.
        warnings.filterwarnings("error", "Unreadable variable")
        warnings.simplefilter("ignore", matlab.MatReadWarning)
        stored = matlab.loadmat(file)
    # scipy loses the names of these, so one of them might be the labels or the split.
    if any(isinstance(value, matlab.MatlabOpaque) for value in stored.values()):
        raise InputError(
            f"{path}: holds a MATLAB string, categorical, table or other object; save only "
            "numeric and cell arrays, with text as cellstr(y)"
        )

    def load(name: str) -> NDArray[Any]:
        if issparse(stored[name]):
            raise InputError(f"{path}: {name!r} is sparse; save full({name})")
        return np.asarray(stored[name])

    return Arrays(path, (name for name in stored if not name.startswith("__")), load)


def as_floats(array: NDArray[Any], place: str) -> Floats:
    """Real numbers as a C-ordered array of single or double precision."""
    if array.dtype.kind not in "fiub":
        kinds = {"c": "complex numbers", "U": "text", "S": "text", "V": "a struct", "O": "cells"}
        found = kinds.get(array.dtype.kind, str(array.dtype))
        raise InputError(f"{place}: holds {found}, where real numbers are needed")
    is_single = array.dtype.kind == "f" and array.dtype.itemsize == 4
    return np.asarray(array, dtype=np.float32 if is_single else np.float64, order="C")


@contextmanager
def _decoding(place: str, fault: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # On a damaged file, the decoders raise anything from zlib.error to IndexError.
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{place}: cannot be read: {error.strerror}") from error
        raise InputError(f"{place}: {fault} ({error})") from error
