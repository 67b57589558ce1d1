import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from luxloop.host.data.fsdd import Release, content_digest, fsdd_folder
from luxloop.spec.errors import InputError


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


@pytest.fixture
def mirror(tmp_path, record, monkeypatch):
    """A loopback server with an archive of two recordings, and an empty folder to fetch it to."""
    paths = record("origin/0_ann_0.wav", "origin/1_ann_0.wav")
    members = {f"repo-1/recordings/{path.name}": path.read_bytes() for path in paths}
    state = SimpleNamespace(members=members, body=zipped(members), status=200, cut=0, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            self.send_response(state.status)
            self.send_header("Content-Length", str(len(state.body) + state.cut))
            self.end_headers()
            self.wfile.write(state.body)

    state.home = tmp_path / "data"
    monkeypatch.setenv("LUXLOOP_DATA", str(state.home))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/fsdd.zip"
        state.release = Release(url, content_digest(tmp_path / "origin"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield state
        server.shutdown()


def test_downloads_once_and_unpacks_only_recordings(tmp_path, mirror):
    extras = ["repo-1/README.md", "repo-1/recordings/../../../2_ann_0.wav", "3_ann_0.wav"]
    mirror.body = zipped(mirror.members | dict.fromkeys(extras, b"other"))
    assert fsdd_folder(mirror.release) == mirror.home / "fsdd"
    assert {path.name for path in mirror.home.rglob("*")} == {"fsdd", "0_ann_0.wav", "1_ann_0.wav"}
    assert not list(tmp_path.rglob("2_ann_0.wav"))
    (mirror.home / "fsdd/._0_ann_0.wav").touch()
    fsdd_folder(mirror.release)
    assert mirror.requests == 1


def test_the_default_place_is_the_cache(mirror, cache, monkeypatch):
    monkeypatch.delenv("LUXLOOP_DATA")
    assert fsdd_folder(mirror.release) == cache / "data/fsdd"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 404}, "answered 404"),
        ({"cut": 100}, "download failed"),
        ({"body": b"<html>Sign in</html>"}, "archive is damaged"),
        ({"body": zipped({"repo-1/recordings/0_ann_0.wav": b"other"})}, "expected recordings"),
    ],
)
def test_a_failed_download_leaves_nothing(mirror, fault, cause):
    vars(mirror).update(fault)
    with pytest.raises(InputError, match=cause):
        fsdd_folder(mirror.release)
    assert not list(mirror.home.iterdir())


def test_a_changed_copy_is_refused_and_left_alone(mirror):
    changed = fsdd_folder(mirror.release) / "0_ann_0.wav"
    content = changed.read_bytes()[::-1]
    changed.write_bytes(content)
    with pytest.raises(InputError, match="not the expected release"):
        fsdd_folder(mirror.release)
    assert changed.read_bytes() == content
