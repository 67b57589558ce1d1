import os
from pathlib import Path

import pytest


@pytest.fixture
def vowels_folder():
    folder = Path(os.environ.get("LUXLOOP_DATA", "")) / "vowels"
    if "LUXLOOP_DATA" not in os.environ or not folder.is_dir():
        pytest.skip("needs the UCI files in $LUXLOOP_DATA/vowels")
    return folder
