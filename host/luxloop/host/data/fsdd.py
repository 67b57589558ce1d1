"""The Free Spoken Digit Dataset: where it lies, and its download on first use.

It is the work of Zohar Jackson and contributors, under CC BY-SA 4.0.
"""

import hashlib
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from luxloop.host.data.builtin.download import data_folder, download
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
    """The folder ``fsdd`` in ``$LUXLOOP_DATA`` or the cache, whether or not it is there yet."""
    return data_folder() / "fsdd"


def fsdd_folder(release: Release = RELEASE) -> Path:
    """`fsdd_location`, once its content is checked; downloaded if absent."""
    folder = fsdd_location()
    try:
        present = _recordings(folder)
        if not present:
            _install(release, folder)
        elif content_digest(folder) != release.digest:
            raise InputError(
                f"{folder}: these {len(present)} recordings are not the expected release of the "
                "Free Spoken Digit Dataset; move the folder away to have it downloaded again"
            )
    except OSError as error:
        raise InputError(
            f"{error.filename or folder}: {error.strerror}; LUXLOOP_DATA must name a folder that "
            "holds fsdd/*.wav, or one that it can be downloaded to"
        ) from error
    return folder


def content_digest(folder: Path) -> str:
    """SHA-256 over the names and bytes of the recordings, whatever else lies beside them."""
    digest = hashlib.sha256()
    for name in _recordings(folder):
        content = (folder / name).read_bytes()
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()


def _recordings(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("*.wav") if _NAME.fullmatch(path.name))


def _install(release: Release, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".fsdd-", dir=folder.parent) as scratch:
        archive, unpacked = Path(scratch, "fsdd.zip"), Path(scratch, "fsdd")
        if failure := download(release.url, archive, "the spoken digits"):
            raise _not_installed(release, folder, failure)
        try:
            _unpack(archive, unpacked)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise _not_installed(release, folder, f"the archive is damaged ({error})") from error
        if content_digest(unpacked) != release.digest:
            raise _not_installed(release, folder, "it does not hold the expected recordings")
        try:
            unpacked.replace(folder)
        except OSError:
            # Another process may have finished first.
            if content_digest(folder) != release.digest:
                raise


def _unpack(archive: Path, folder: Path) -> None:
    """Only plain names are written, so no member can reach outside ``folder``."""
    folder.mkdir()
    with zipfile.ZipFile(archive) as zipped:
        if sum(member.file_size for member in zipped.infolist()) > _MAX_UNPACKED_BYTES:
            raise zipfile.BadZipFile("too large")
        for member in zipped.infolist():
            name = member.filename.partition("/recordings/")[2]
            if _NAME.fullmatch(name):
                (folder / name).write_bytes(zipped.read(member))


def _not_installed(release: Release, folder: Path, cause: str) -> InputError:
    return InputError(
        f"{release.url}: {cause}. Try again, or fetch it by other means and put the files of its "
        f"recordings/ folder in {folder}"
    )
