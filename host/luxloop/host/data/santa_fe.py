"""Set A of the Santa Fe competition, with its continuation: a chaotic far-infrared laser.

Hübner, Abraham and Weiss measured it (1989). No licence is stated for it, so it is not shipped, but
downloaded on first use from ReservoirPy's repository.
"""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from luxloop.host.data.builtin.download import data_folder, download
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

URL = (
    "https://raw.githubusercontent.com/reservoirpy/reservoirpy/"
    "1fc11351bfba7f4b9a35464a1b99d804a5d6ccea/reservoirpy/datasets/santafe_laser.npy"
)
SHA256 = "8c07281200935596f8e28bc94e1bb25e9964ab7d7f63c5e27ac87b810ac3b33a"


def santa_fe_location() -> Path:
    """The file in ``$LUXLOOP_DATA`` or the cache, whether or not it is there yet."""
    return data_folder() / "santafe" / "santafe_laser.npy"


def santa_fe_intensities(url: str = URL, sha256: str = SHA256) -> Floats:
    """The 10,093 samples, once their file is checked; it is downloaded if absent."""
    path = santa_fe_location()
    try:
        if not path.exists():
            _install(url, sha256, path)
        elif _digest(path) != sha256:
            raise InputError(
                f"{path}: this is not the Santa Fe series; move it away to have it downloaded again"
            )
        return np.asarray(np.load(path, allow_pickle=False), np.float64).ravel()
    except OSError as error:
        raise InputError(
            f"{error.filename or path}: {error.strerror}; LUXLOOP_DATA must name a folder that "
            f"holds santafe/{path.name}, or one that it can be downloaded to"
        ) from error


def _install(url: str, sha256: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".santafe-", dir=path.parent) as scratch:
        fetched = Path(scratch, path.name)
        failure = download(url, fetched, "the Santa Fe series")
        if failure or _digest(fetched) != sha256:
            raise InputError(
                f"{url}: {failure or 'it is not the expected file'}. Try again, or fetch it by "
                f"other means and save it as {path}"
            )
        fetched.replace(path)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
