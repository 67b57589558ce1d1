from pathlib import Path

import pytest

_STRICT = pytest.mark.filterwarnings(
    "error::luxloop.spec.errors.LuxloopWarning", "ignore:.* has no calibration"
)


def pytest_itemcollected(item):
    """Any note that a test here does not expect is a false alarm, and fails it."""
    if Path(__file__).parent in item.path.parents:
        item.add_marker(_STRICT, append=False)
