import os
from pathlib import Path

import pytest


@pytest.fixture
def write(tmp_path):
    """Write text, byte for byte, to a file below the test's folder."""

    def write_text(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write_text


@pytest.fixture
def vowels_folder():
    folder = Path(os.environ.get("LUXLOOP_DATA", "")) / "vowels"
    if "LUXLOOP_DATA" not in os.environ or not folder.is_dir():
        pytest.skip("needs the UCI files in $LUXLOOP_DATA/vowels")
    return folder
