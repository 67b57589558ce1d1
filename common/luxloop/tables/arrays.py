"""Named arrays out of `.npz`, `.npy` and `.mat` files. No pickle is ever loaded."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError
from luxloop.tables.wording import abridge

ARRAY_SUFFIXES = (".npz", ".npy", ".mat")

_MATLAB_CLASSES = r"double|single|u?int\d+|logical|char|cell|struct|sparse"
_MATLAB_OBJECT = (
    "holds a MATLAB string, categorical, table or other object; save only numeric and cell arrays, "
    "with text as cellstr(y)"
)


class Arrays:
    """The arrays of one file, looked up by case-insensitive name and loaded on demand."""

    def __init__(self, path: Path, stored: Mapping[str, Any]):
        self.path, self.unread, self._stored = path, list(stored), stored
        if {"header", "weights"} <= set(stored):
            raise InputError(f"{path}: is a saved model, not data")

    def __contains__(self, name: str) -> bool:
        return bool(self._matching_names(name))

    def __getitem__(self, name: str) -> NDArray[Any]:
        matches = self._matching_names(name)
        if not matches:
            holds = abridge(self._stored) or "nothing"
            raise InputError(f"{self.path}: no array is named {name!r}; the file holds {holds}")
        if len(matches) > 1:
            raise InputError(f"{self.path}: holds both {' and '.join(matches)}; keep one")
        self.unread = [other for other in self.unread if other != matches[0]]
        with decoding(f"{self.path}, array {name!r}", "damaged"):
            array = self._stored[matches[0]]
        if hasattr(array, "toarray"):
            raise InputError(f"{self.path}: {name!r} is sparse; save full({name})")
        return np.asarray(array)

    def _matching_names(self, name: str) -> list[str]:
        return [stored for stored in self._stored if stored.casefold() == name.casefold()]


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    """Open a file that NumPy or MATLAB saved. The one array of an `.npy` file is named ``x``."""
    with ExitStack() as stack:
        stored: Mapping[str, Any]
        with decoding(str(path), f"cut short, damaged or not a {path.suffix} file"):
            file = stack.enter_context(path.open("rb"))
            if path.suffix.casefold() == ".mat":
                stored = _read_mat(path, file)
            elif path.suffix.casefold() == ".npy":
                stored = {"x": np.lib.format.read_array(file, allow_pickle=False)}
            else:
                stored = stack.enter_context(np.lib.npyio.NpzFile(file, allow_pickle=False))
        yield Arrays(path, stored)


def _read_mat(path: Path, file: BinaryIO) -> dict[str, Any]:
    from scipy.io import matlab

    with warnings.catch_warnings():
        # Both libraries only warn of a variable that they cannot read. It might be the labels.
        warnings.filterwarnings("error", "Unreadable variable")
        warnings.simplefilter("ignore", matlab.MatReadWarning)
        stored = _read_hdf5(path) if matlab.matfile_version(file)[0] == 2 else matlab.loadmat(file)
    if any(isinstance(value, matlab.MatlabOpaque) for value in stored.values()):
        raise InputError(f"{path}: {_MATLAB_OBJECT}")
    return {name: value for name, value in stored.items() if not name.startswith("__")}


def _read_hdf5(path: Path) -> dict[str, Any]:
    """Read a MATLAB 7.3 file, restoring the axes of length one that pymatreader drops."""
    from pymatreader import read_mat, whosmat

    found = {name: (shape, kind) for name, shape, kind in whosmat(path) if name[0] != "#"}
    if not all(re.fullmatch(_MATLAB_CLASSES, kind) for _, kind in found.values()):
        raise InputError(f"{path}: {_MATLAB_OBJECT}")
    stored: dict[str, Any] = read_mat(path, variable_names=list(found))
    for name, (shape, kind) in found.items():
        if kind == "cell":
            cells = stored[name] if math.prod(shape) > 1 else [stored[name]]
            stored[name] = np.fromiter(_as_matrices(cells), object).reshape(shape[::-1]).T
        elif kind not in ("char", "struct", "sparse"):
            stored[name] = np.reshape(stored[name], shape)
    return stored


def _as_matrices(cells: list[Any]) -> Iterator[NDArray[Any]]:
    """Yield each cell as a matrix.

    A vector is one frame if it is as long as the other cells are wide, and otherwise one channel.
    """
    widths = {np.shape(cell)[1] for cell in cells if np.ndim(cell) == 2}
    for cell in map(np.asarray, cells):
        yield cell if cell.ndim > 1 else cell.reshape((1, -1) if cell.size in widths else (-1, 1))


def as_floats(array: NDArray[Any], place: str) -> Floats:
    """Convert real numbers to a C-ordered float array. ``place`` names them in an error."""
    if array.dtype.kind not in "fiub":
        kinds = {"c": "complex numbers", "U": "text", "S": "text", "V": "a struct", "O": "cells"}
        found = kinds.get(array.dtype.kind, str(array.dtype))
        raise InputError(f"{place}: holds {found}, where real numbers are needed")
    is_single = array.dtype.kind == "f" and array.dtype.itemsize == 4
    return np.asarray(array, dtype=np.float32 if is_single else np.float64, order="C")


@contextmanager
def decoding(place: str, fault: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{place}: cannot be read: {error.strerror}") from error
        if "allow_pickle" in str(error):
            raise InputError(
                f"{place}: is an object array, which cannot be loaded safely; save sequences as "
                "x=np.concatenate(sequences), lengths=[len(s) for s in sequences], and text as "
                "np.array(values, dtype=str)"
            ) from error
        raise InputError(f"{place}: {fault} ({error})") from error
