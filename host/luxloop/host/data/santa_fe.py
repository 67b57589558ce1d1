"""Set A of the Santa Fe competition, with its continuation: a chaotic far-infrared laser.

Hübner, Abraham and Weiss measured it (1989). No licence is stated for it, so it is not shipped, but
downloaded on first use from ReservoirPy's repository.
"""

import hashlib
from pathlib import Path

import numpy as np

from luxloop.host.data.builtin import download
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

URL = (
    "https://raw.githubusercontent.com/reservoirpy/reservoirpy/"
    "1fc11351bfba7f4b9a35464a1b99d804a5d6ccea/reservoirpy/datasets/santafe_laser.npy"
)
SHA256 = "8c07281200935596f8e28bc94e1bb25e9964ab7d7f63c5e27ac87b810ac3b33a"


def santa_fe_location() -> Path:
    """Return the file's path in the data folder, whether or not it exists yet."""
    return download.data_folder() / "santafe" / "santafe_laser.npy"


def santa_fe_intensities(url: str = URL, sha256: str = SHA256) -> Floats:
    """Return the 10,093 samples. Their file is downloaded if absent, and its hash is checked."""
    path = santa_fe_location()
    with download.folder_errors(path, f"santafe/{path.name}"):
        if not path.exists():
            with download.fetch(url, path, "the Santa Fe series", f"save it as {path}") as fetched:
                if _digest(fetched) != sha256:
                    raise download.DownloadError("it is not the expected file")
                fetched.replace(path)
        elif _digest(path) != sha256:
            raise InputError(
                f"{path}: this is not the Santa Fe series; move it away to have it downloaded again"
            )
        return np.asarray(np.load(path, allow_pickle=False), np.float64).ravel()


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
