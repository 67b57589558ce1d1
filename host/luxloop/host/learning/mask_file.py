"""Users' own masks, from a NumPy archive."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from luxloop.spec.errors import InputError


def read_masks(path: Path) -> dict[str, Any]:
    """The entries ``mask0``, ``mask1`` and so on, and any ``node_bias``."""
    if not path.is_file():
        raise InputError(
            f"{path}: no such file; masks are random, binary, kernels, or an .npz file"
        )
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {n: archive[n] for n in archive if re.fullmatch(r"mask\d+|node_bias", n)}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path}: not an .npz file of plain arrays ({error})") from None


def by_layer(path: Path, found: dict[str, Any], layers: int, otherwise: str) -> list[Any]:
    """The masks that were ``found``, with ``otherwise`` for each layer that the file lacks."""
    names = [f"mask{layer}" for layer in range(layers)]
    if not found or not found.keys() <= set(names):
        held = ", ".join(found) or "none of them"
        raise InputError(f"{path}: {layers} layers take mask0 to {names[-1]}, but it holds {held}")
    return [found.get(name, otherwise) for name in names]
