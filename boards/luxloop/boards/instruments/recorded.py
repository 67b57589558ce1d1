"""The results of a shot, kept beside its trace, so that any later run finds them by their keys."""

import hashlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from luxloop.boards.instruments.cutting import Result
from luxloop.spec.errors import InputError
from luxloop.support.files import write_atomically

RESULTS = "results.npz"
_VERSION = 1
_SAMPLED_BYTES = 1 << 20


def fingerprint(trace: Path) -> str:
    """Its size and its middle. Two recordings differ there, and a copy does not."""
    with trace.open("rb") as file:
        size = file.seek(0, 2)
        file.seek(max(size - _SAMPLED_BYTES, 0) // 2)
        return f"{size} {hashlib.sha256(file.read(_SAMPLED_BYTES)).hexdigest()}"


def write_results(path: Path, results: dict[str, Result], trace: str) -> None:
    """``trace`` is the `fingerprint` of the file that they were cut from."""
    shared = next(iter(results.values()))
    with write_atomically(path) as file:
        np.savez(
            file,
            format_version=_VERSION,
            trace=trace,
            keys=list(results),
            counts=[len(each.values) for each in results.values()],
            values=np.concatenate([each.values for each in results.values()]),
            gain=shared.gain,
            level=shared.level,
            notes=np.array(shared.notes, str),
        )


def read_keys(path: Path) -> list[str]:
    """Empty if the file is damaged: the trace is then cut again."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            version, keys = int(stored["format_version"]), stored["keys"].tolist()
    except (BadZipFile, KeyError, ValueError):
        return []
    if version > _VERSION:
        raise InputError(f"{path}: was written by a later luxloop: upgrade luxloop")
    return list(keys)


def read_results(path: Path, trace: Path | None) -> dict[str, Result]:
    """Nothing if the file is damaged, or if ``trace`` has since been recorded anew."""
    try:
        with np.load(path) as stored:
            if trace is not None and str(stored["trace"]) != fingerprint(trace):
                return {}
            values = np.split(stored["values"], np.cumsum(stored["counts"])[:-1])
            shared = float(stored["gain"]), float(stored["level"]), tuple(stored["notes"].tolist())
            keys = stored["keys"].tolist()
    except (BadZipFile, KeyError, ValueError):
        return {}
    return {key: Result(each, *shared) for key, each in zip(keys, values, strict=True)}
