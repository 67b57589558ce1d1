"""Users' own masks, from a NumPy archive. A model file is one such archive."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from luxloop.spec.errors import InputError


def read_masks(path: Path, *, layers: int, otherwise: str) -> list[str | ArrayLike]:
    """``mask0``, ``mask1`` and so on, with ``otherwise`` for each layer that the file lacks."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; masks are random, binary, or an .npz file")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            found = {name: archive[name] for name in archive if re.fullmatch(r"mask\d+", name)}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path}: not an .npz file of plain arrays ({error})") from None
    names = [f"mask{layer}" for layer in range(layers)]
    if not found or not found.keys() <= set(names):
        held = ", ".join(found) or "none of them"
        raise InputError(f"{path}: {layers} layers take mask0 to {names[-1]}, but it holds {held}")
    return [found.get(name, otherwise) for name in names]
