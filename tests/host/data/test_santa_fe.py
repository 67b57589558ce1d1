import hashlib
import io
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from luxloop.host import load_series
from luxloop.host.data.santa_fe import santa_fe_intensities, santa_fe_location
from luxloop.spec.errors import InputError


def test_the_last_fifth_is_tested_one_step_ahead(santa_fe):
    train, test = load_series("santa-fe")
    assert (len(train), len(test)) == (8074, 2018)
    assert train.x[:5, 0].tolist() == [86, 141, 95, 41, 22]  # as the competition's set A begins
    np.testing.assert_array_equal(test.y[:-1], test.x[1:, 0])


def test_it_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    content = io.BytesIO()
    np.save(content, np.arange(5)[:, None])
    (tmp_path / "laser.npy").write_bytes(content.getvalue())
    digest = hashlib.sha256(content.getvalue()).hexdigest()
    monkeypatch.setenv("LUXLOOP_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/laser.npy"
        for source, cause in (((url + "x", digest), "404"), ((url, "0"), "not the expected")):
            with pytest.raises(InputError, match=cause):
                santa_fe_intensities(*source)
            assert not list(santa_fe_location().parent.iterdir())
        santa_fe_intensities(url, digest)
        (tmp_path / "laser.npy").unlink()
        assert santa_fe_intensities(url, digest).tolist() == [0, 1, 2, 3, 4]
        with pytest.raises(InputError, match="move it away"):
            santa_fe_intensities(url, "0")
        server.shutdown()
