"""The Free Spoken Digit Dataset: its folder, and its download on first use.

It is the work of Zohar Jackson and contributors, under CC BY-SA 4.0.
"""

import hashlib
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from luxloop.host.data.builtin import download
from luxloop.spec.errors import InputError

_NAME = re.compile(r"[0-9]_[a-z]+_[0-9]+\.wav")
_MAX_UNPACKED_BYTES = 200_000_000


@dataclass(frozen=True)
class Release:
    """A ZIP archive with a folder ``recordings``, and the `content_digest` of that folder."""

    url: str
    digest: str


# GitHub does not promise to keep the bytes of an archive the same, only the files in it.
RELEASE = Release(
    url="https://github.com/Jakobovski/free-spoken-digit-dataset/archive/"
    "26eb9aaf76e81b692f806f9140c2d2777410d7a1.zip",
    digest="997e451901d158bdf09dde66b240f3f19310fdbf4d9c056ebd806254df4a672c",
)


def fsdd_location() -> Path:
    """Return the path of ``fsdd`` in the data folder, whether or not it exists yet."""
    return download.data_folder() / "fsdd"


def fsdd_folder(release: Release = RELEASE) -> Path:
    """Return the folder of recordings. It is downloaded if absent, and its hash is checked."""
    folder = fsdd_location()
    with download.folder_errors(folder, "fsdd/*.wav"):
        if not (present := _recording_names(folder)):
            _install(release, folder)
        elif content_digest(folder) != release.digest:
            raise InputError(
                f"{folder}: these {len(present)} recordings are not the expected release of the "
                "Free Spoken Digit Dataset; move the folder away to have it downloaded again"
            )
    return folder


def content_digest(folder: Path) -> str:
    """Return the SHA-256 of the recordings' names and bytes. Other files are ignored."""
    digest = hashlib.sha256()
    for name in _recording_names(folder):
        content = (folder / name).read_bytes()
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()


def _recording_names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("*.wav") if _NAME.fullmatch(path.name))


def _install(release: Release, folder: Path) -> None:
    """Download, unpack and validate the release, then move it to ``folder`` atomically."""
    remedy = f"put the files of its recordings/ folder in {folder}"
    with download.fetch(release.url, folder, "the spoken digits", remedy) as archive:
        unpacked = archive.with_name("fsdd")
        try:
            _unpack(archive, unpacked)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise download.DownloadError(f"the archive is damaged ({error})") from error
        if content_digest(unpacked) != release.digest:
            raise download.DownloadError("it does not hold the expected recordings")
        try:
            unpacked.replace(folder)
        except OSError:
            # Another process may have finished first.
            if content_digest(folder) != release.digest:
                raise


def _unpack(archive: Path, folder: Path) -> None:
    """Extract the recordings. Only plain names are written, so none can escape ``folder``."""
    folder.mkdir()
    with zipfile.ZipFile(archive) as zipped:
        if sum(member.file_size for member in zipped.infolist()) > _MAX_UNPACKED_BYTES:
            raise zipfile.BadZipFile("too large")
        for member in zipped.infolist():
            name = member.filename.partition("/recordings/")[2]
            if _NAME.fullmatch(name):
                (folder / name).write_bytes(zipped.read(member))
