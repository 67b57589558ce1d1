"""Recursive listing of the files in a user's data folder."""

from collections.abc import Iterator
from pathlib import Path

from luxloop.spec.errors import InputError
from luxloop.support.outputs import OutputKind, json_of_format, npz_with
from luxloop.tables.wording import natural_order

_SYSTEM_NAMES = frozenset(
    {"__macosx", "thumbs.db", "desktop.ini", "icon\r", "$recycle.bin", "@eadir", "__pycache__"}
)
# Users save these beside their data: models and scope traces, and the headers of run folders.
_OUTPUT_ARRAYS = [
    OutputKind("output", npz_with(*arrays))
    for arrays in (("header", "weights"), ("format_version", "detector", "alphas"))
]
_RUN_HEADERS = {
    "search.json": OutputKind("search", json_of_format("luxloop-run")),
    "reproduction.json": OutputKind("reproduction", json_of_format("luxloop-reproduction")),
}


def list_files(folder: Path) -> list[Path]:
    """List the files below ``folder``, except hidden files, system files and luxloop's outputs.

    The order is natural: ``2`` comes before ``10``. Links to folders are followed, and a folder
    that is reached twice is listed once. A broken link is listed, so that its reader reports it.
    """
    return list(_walk(folder, set()))


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in visited:
        return
    visited.add(real)
    try:
        entries = [(entry, entry.is_dir()) for entry in folder.iterdir() if _is_visible(entry.name)]
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed: {error.strerror}") from error
    for entry, is_folder in sorted(entries, key=lambda pair: natural_order(pair[0].name)):
        if is_folder and not any(kind.holds(entry / name) for name, kind in _RUN_HEADERS.items()):
            yield from _walk(entry, visited)
        elif not is_folder and not _is_output(entry):
            yield entry


def _is_output(file: Path) -> bool:
    return file.suffix.casefold() == ".npz" and any(kind.holds(file) for kind in _OUTPUT_ARRAYS)


def _is_visible(name: str) -> bool:
    # Office marks an open document with a "~$" lock file of the same suffix.
    return not name.startswith((".", "~$")) and name.casefold() not in _SYSTEM_NAMES
