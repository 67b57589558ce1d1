"""Writes build folders. A manifest in each lists luxloop's files, so no others are overwritten."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from luxloop.spec.errors import InputError
from luxloop.support.files import write_atomically, write_json
from luxloop.support.outputs import OutputKind, json_of_format

RECORD = ".luxloop-build.json"
_FORMAT = "luxloop build"
_RECORD_KIND = OutputKind("record of a build", json_of_format(_FORMAT))


def write_build_files(folder: Path, sources: Mapping[str, bytes], products: Iterable[str]) -> None:
    """Write ``sources``, and reserve the names of the ``products`` that tools will make of them.

    Nothing is written if a name is taken by a file that luxloop did not write, or by a source
    that has been edited since.
    """
    _RECORD_KIND.check(record := folder / RECORD)
    # A source has its digest there, and a product has None.
    known = json.loads(record.read_bytes())["files"] if _RECORD_KIND.holds(record) else {}
    reserved = dict.fromkeys([*sources, *products])
    for name in reserved:
        if (path := folder / name).exists() and not (
            name in known and known[name] in (None, path.is_file() and _digest(path.read_bytes()))
        ):
            raise InputError(
                f"{path}: exists, and is not as luxloop wrote it: "
                "choose another folder, or remove it"
            )
    # First with no digests, so that a build that is cut short can be run again.
    write_json(record, {"format": _FORMAT, "version": 1, "files": known | reserved})
    for name, content in sources.items():
        with write_atomically(folder / name) as file:
            file.write(content)
        reserved[name] = _digest(content)
    write_json(record, {"format": _FORMAT, "version": 1, "files": known | reserved})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
