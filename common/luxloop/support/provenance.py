"""What is recorded beside every stored result."""

from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from platform import python_version
from typing import Any

Provenance = dict[str, Any]


@cache
def versions() -> dict[str, str]:
    packages = (
        "luxloop",
        "numpy",
        "numba",
        "scipy",
        "scikit-learn",
        "cma",
        "bayesian-optimization",
    )
    return {"python": python_version()} | {name: version(name) for name in packages}


def provenance() -> Provenance:
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": dict(versions()),
    }
